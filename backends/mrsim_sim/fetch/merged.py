"""A reducer's fetch in the merged model: one flow from all of its sources to its own disk.

`network/merged.py` explains how such a flow gets its rate. This module works out how many bytes
a fetch has and which outputs it fails to get, without visiting each output that it covers.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence

from mrsim.core.log import OutputLog
from mrsim.core.steps import Fetch
from mrsim_sim.hardware import Hardware
from mrsim_sim.machine import SimMachine, StoredOutputs
from mrsim_sim.network.flows import Flow, Uses
from mrsim_sim.network.merged import FanInFlow, MergedFlows
from mrsim_sim.network.outputs import OutputIndex
from mrsim_sim.work import Work


class MergedNetwork:
    """What all merged fetches on a cluster share.

    The route of a transfer is cut in two: the source's half and the reducer's half. Each half is
    the mean over all machines that could be at the other end.
    """

    def __init__(self, hardware: Hardware, reduces: int, tick_s: Callable[[float], float]) -> None:
        self.hardware = hardware
        topology, count = hardware.topology, len(hardware.machines)
        halves = {rack: topology.mean_halves(rack) for rack in topology.rack_shares}
        # One part in N stays on its machine. But with few reducers, most sources host none.
        received = 1 - 1 / count
        sent = 1.0 if reduces < count else received
        self.serving: list[Uses] = []  # each machine's half as a source
        self.receiving: list[Uses] = []  # and as a reducer
        for machine in hardware.machines:
            up, down = topology.machine_links(machine.spec)
            outward, inward = halves[machine.rack]
            self.serving.append({machine.disk: 1.0, up: sent} | outward)
            self.receiving.append({machine.disk: 1.0, down: received} | inward)
        self.flows = MergedFlows(hardware.env, topology.resources, self.serving, tick_s)
        hardware.flows = self.flows


class MergedShuffle:
    """What all merged fetches of a job share."""

    def __init__(self, network: MergedNetwork, work: Work, stored: StoredOutputs) -> None:
        self.hardware, self.flows = network.hardware, network.flows
        self.serving, self.receiving = network.serving, network.receiving
        self.work, self._stored = work, stored
        # Each master has a log of its own.
        self.indexes: defaultdict[OutputLog, OutputIndex] = defaultdict(OutputIndex)

    def index(self, log: OutputLog, stop: int) -> OutputIndex:
        """The index of a log, which covers at least the positions up to `stop`."""
        index = self.indexes[log]
        while (position := len(index.sources)) < stop:
            output = log.entries[position]
            if source := self.hardware.by_name.get(output.worker):
                index.append(source.index, self._stored[source].get(output.attempt))
            else:  # a student's coordinator may name any worker
                index.append(0, None)
        return index


class MergedFetch(FanInFlow):
    __slots__ = ("_cut_off", "_failed_first", "_failed_later", "_machine", "_shuffle", "_step")

    def __init__(self, shuffle: MergedShuffle, machine: SimMachine, step: Fetch) -> None:
        self._shuffle, self._machine, self._step = shuffle, machine, step
        hardware, work = shuffle.hardware, shuffle.work
        wanted, partition = step.wanted, step.attempt.task.index
        start, stop = wanted.start, wanted.stop
        outputs = self.outputs = shuffle.index(wanted.log, stop)
        # First the range as a whole, and then the exceptions to it.
        failed, size = outputs.survey(start, stop, wanted.skipped)
        if away := hardware.out_of_reach(machine):
            held = {p for source in away for p in outputs.on(source.index, start, stop)}
            held -= wanted.skipped
            failed |= held
            size -= outputs.size(held)
        if wanted.added:
            added, machines = set(wanted.added), hardware.machines
            there = {p for p in outputs.standing(added) if machines[outputs.sources[p]] not in away}
            failed |= added - there
            size += outputs.size(there)
            start = min([start, stop - 1, *there])
        if (share := work.partition_share(partition)) is not None:
            size = size * share if size > 0.0 else 0.0
        else:
            found = [wanted.log.entries[p].attempt for p in wanted if p not in failed]
            size = work.partition_bytes(found, partition)
        crossings = 1.0 - hardware.topology.rack_shares[machine.rack]
        uses = shuffle.receiving[machine.index]
        Flow.__init__(self, shuffle.flows, size * work.scaling.shuffle, uses, "shuffle", crossings)
        self.range = start, stop
        self.sampled_source = shuffle.serving[outputs.sources[start + partition % (stop - start)]]
        streams, count = hardware.cluster.parallel_fetches, len(hardware.machines)
        if stop - start < 4 * streams or count < streams:  # it may have fewer sources than streams
            streams = min(streams, len(set(outputs.sources[start:stop])))
        self.streams = float(streams)
        self._failed_first = failed  # often one set that many reducers share
        self._failed_later: list[int] = []
        self._cut_off: set[int] = set()  # the sources of those

    @property
    def failed(self) -> frozenset[int]:
        later = self._failed_later
        return self._failed_first.union(later) if later else self._failed_first

    def check(self, suspects: Sequence[int]) -> None:
        """Fail the outputs of each source that is cut off before its turn is over.

        A merged fetch visits its sources in no real order, so each is given a turn from 0 to 1,
        which is compared with the fetch's progress.
        """
        hardware, wanted, (start, stop) = self._shuffle.hardware, self._step.wanted, self.range
        machines, partition = hardware.machines, self._step.attempt.task.index
        under_way = self.streams / min(stop - start, len(machines))
        passed = self.progress() - under_way
        gone: set[int] = set()
        for source in suspects:
            # Irrational steps scatter the turns evenly over sources and reducers.
            turn = (source * 0.618034 + partition * 0.414214) % 1
            to_come = turn * (1 - under_way) >= passed and source not in self._cut_off
            if to_come and not hardware.reaches(self._machine, machines[source]):
                gone.update(self.outputs.on(source, start, stop))
                self._cut_off.add(source)
        if gone and (gone := wanted.among(gone) - self._failed_first):
            count = len(wanted) - len(self._failed_first) - len(self._failed_later)
            self._shuffle.flows.shorten(self, self.amount * len(gone) / count)
            self._failed_later += gone
