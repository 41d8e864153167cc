"""The simulated cluster without a job: its machines, who can reach whom, and copies between them.

A calibrated cluster has `overheads`, and moves data as the `tcp` backend does. Each difference
from the paper's machines is one `if overheads`, here or in the modules above.
"""

from collections.abc import Sequence
from itertools import pairwise

from mrsim.cluster.conditions import Conditions
from mrsim.cluster.model import CORE, Cluster
from mrsim.jobs.cost import Cost
from mrsim_sim.clock import Clock
from mrsim_sim.cpu import Computation, Processor, SharedCores
from mrsim_sim.machine import SimMachine
from mrsim_sim.network.exact import ExactFlows
from mrsim_sim.network.flows import Flow, Flows, Uses
from mrsim_sim.network.topology import Topology
from mrsim_sim.operations import Concurrent, Operation, Resume


class Hardware:
    def __init__(self, env: Clock, cluster: Cluster, seed: int, cost: Cost) -> None:
        cluster = cluster.shuffled(seed)
        self.env, self.cluster, self.overheads = env, cluster, cluster.overheads
        self.conditions = Conditions(cluster, seed)
        self.topology = Topology(cluster)
        self.flows: Flows = ExactFlows(env)  # a large job puts merged flows in their place
        hosts = {m.host or m.name: SharedCores(m.cores) for m in cluster.machines if self.overheads}
        self.machines = [
            SimMachine(env, m, n, self.topology.disks[m.name], hosts.get(m.host or m.name), cost)
            for n, m in enumerate(cluster.machines)
        ]
        self.by_name = {machine.name: machine for machine in self.machines}
        self.names = list(self.by_name)
        if self.overheads:
            self.master_cpu = Processor(env, 1, 1, hosts.get(self.overheads.master_host))
        self._paused: set[SimMachine] = set()
        for machine in self.machines:
            machine.disk.capacity = self._disk_rate(machine, 1.0)

    def apply_conditions(self, machine: SimMachine) -> None:
        """Give a machine the speeds that the faults now under way leave it."""
        spec, conditions = machine.spec, self.conditions
        machine.paused = conditions.paused(spec.name)
        if machine.paused:
            self._paused.add(machine)
        else:
            self._paused.discard(machine)
            machine.given_up_by.clear()
        cpu, disk, link = (
            0.0 if machine.paused else conditions.speed(spec.name, part)
            for part in ("cpu", "disk", "link")
        )
        for processor in (machine.worker_cpu, machine.starting_cpu):
            processor.set_throttle(0 if machine.paused else 1)
        machine.cpu.set_throttle(cpu)  # a slow CPU slows only the job's code
        machine.timed_cpu.set_throttle(cpu)
        self.flows.set_capacity(machine.disk, self._disk_rate(machine, disk))
        for direction in self.topology.machine_links(spec):
            self.flows.set_capacity(direction, spec.link_bytes_per_s * link)

    def _disk_rate(self, machine: SimMachine, share: float) -> float:
        """A cached disk takes no time unless it is slowed: the job's cost includes the copying."""
        if self.overheads and self.overheads.disks_cached and share == 1:
            return self.topology.in_place.capacity
        return machine.spec.disk_bytes_per_s * share

    def reaches(self, machine: SimMachine, peer: SimMachine) -> bool:
        if peer is machine:
            return True
        # A real process that is paused refuses no connection, so others first wait for it.
        if peer.paused and (not self.overheads or machine in peer.given_up_by):
            return False
        return peer.up and self.conditions.connected(machine.name, peer.name)

    def out_of_reach(self, machine: SimMachine) -> set[SimMachine]:
        """The machines that may hold map outputs, but that this one cannot read from now."""
        if not self.conditions.partitioned:
            return self._paused
        return {peer for peer in self.machines if not self.reaches(machine, peer)}

    def download(
        self, target: SimMachine, source: SimMachine, size: float, meter: str
    ) -> Operation:
        """A copy between two workers of a calibrated cluster."""
        ends = [source, target]
        copy = Download(self, target, ends, ends, size, meter)
        return self._with_cpu(copy, source.worker_cpu, target.worker_cpu)

    def upload(self, machine: SimMachine, size: float) -> Operation:
        """Final output on a calibrated cluster goes to the master, which is at the core switch."""
        assert self.overheads
        copy = Copy(self, machine, [machine], [machine], size, "output")
        slowed = any(self.conditions.speed(machine.name, part) < 1 for part in ("disk", "link"))
        if self.overheads.output_by_rename and not slowed:
            return copy
        links, rack = self.topology.links, machine.rack
        route = links[machine.name, rack], self.topology.to_master, links.get((rack, CORE))
        copy.uses.update({link: 1.0 for link in route if link})
        return self._with_cpu(copy, machine.worker_cpu, self.master_cpu)

    def _with_cpu(self, copy: Flow, *ends: Processor) -> Operation:
        """Each end spends CPU on the request, and on TLS and the kernel for each byte."""
        assert self.overheads
        cpu_s = self.overheads.request_s + copy.amount * self.overheads.transfer_s_per_byte
        return Concurrent(copy, *(Computation(end, cpu_s) for end in ends))


class Copy(Flow):
    """Bytes that pass along `path` and through `disks`.

    It fails if `owner`, the machine that waits for it, can no longer reach all of the path.
    """

    __slots__ = ("_hardware", "_owner", "_path")

    def __init__(
        self,
        hardware: Hardware,
        owner: SimMachine,
        path: list[SimMachine],
        disks: list[SimMachine],
        size: float,
        meter: str,
    ) -> None:
        self._hardware, self._owner, self._path = hardware, owner, path
        uses: Uses = {}
        crossings = 0.0
        for machine in disks:
            uses[machine.disk] = uses.get(machine.disk, 0.0) + 1.0
        for source, target in pairwise(path):
            route = hardware.topology.route(source.spec, target.spec)
            if source is not path[0]:  # it may cross a link again
                route = {link: uses.get(link, 0.0) + share for link, share in route.items()}
            uses |= route
            if source.rack != target.rack:
                crossings += 1.0
        Flow.__init__(self, hardware.flows, size, uses, meter, crossings)

    def check(self, suspects: Sequence[int]) -> None:
        for peer in self._path:
            if not self._hardware.reaches(self._owner, peer):
                self.cancel()
                self.resume(False)
                return


class Download(Copy):
    """A copy that waits `timeout_s` for a paused source before it fails."""

    __slots__ = ()

    def start(self, resume: Resume) -> None:
        super().start(resume)
        self._watch()

    def check(self, suspects: Sequence[int]) -> None:
        super().check(suspects)
        self._watch()

    def _watch(self) -> None:
        if self._path[0].paused:
            self._hardware.env.after(self._hardware.cluster.timing.timeout_s, self._give_up)

    def _give_up(self, _: None) -> None:
        if self in self.flows.active and self._path[0].paused:
            self._path[0].given_up_by.add(self._owner)
            super().check(())
