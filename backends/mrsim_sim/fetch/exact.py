"""A reducer's fetch in the exact model: one flow from each source's disk to its own."""

from collections import deque
from collections.abc import Collection
from functools import partial

from mrsim.core.steps import Fetch
from mrsim_sim.hardware import Copy, Hardware
from mrsim_sim.machine import SimMachine, StoredOutputs
from mrsim_sim.network.flows import Flow
from mrsim_sim.operations import Delay, Operation, Resume
from mrsim_sim.work import Work


class ExactFetch:
    """Copies from `parallel_fetches` sources at a time, until it has tried them all."""

    def __init__(
        self,
        hardware: Hardware,
        work: Work,
        stored: StoredOutputs,
        machine: SimMachine,
        step: Fetch,
    ) -> None:
        self._stored = stored
        self._hardware, self._work, self._machine, self._step = hardware, work, machine, step
        self.failed: list[int] = []  # positions in the log
        self._waiting = deque(step.sources())
        self._active: dict[str, tuple[Operation, Collection[int]]] = {}  # by source, with positions
        self._copied = 0
        self._request = Delay(hardware.env, hardware.cluster.latency_s)

    def start(self, resume: Resume) -> None:
        self._resume = resume
        self._request.start(self._start_copies)

    def cancel(self) -> None:
        for operation in [copy for copy, _ in self._active.values()] or [self._request]:
            operation.cancel()

    def progress(self) -> float:
        under_way = sum(copy.progress() * len(found) for copy, found in self._active.values())
        return (self._copied + under_way) / len(self._step.wanted)

    def _start_copies(self, _: bool = True) -> None:
        hardware, work = self._hardware, self._work
        while self._waiting and len(self._active) < hardware.cluster.parallel_fetches:
            name, found = self._waiting.popleft()
            source = hardware.by_name.get(name)
            there = (
                self._stored[source] if source and hardware.reaches(self._machine, source) else ()
            )
            for position, output in found.copy().items():
                if output not in there:
                    self.failed.append(position)
                    del found[position]
            if source and found:
                size = work.partition_bytes(found.values(), self._step.attempt.task.index)
                copy = self._copy(source, size * work.scaling.shuffle)
                self._active[name] = copy, found
                copy.start(partial(self._ended, name))
        if not self._active:
            self._resume(True)

    def _copy(self, source: SimMachine, size: float) -> Operation:
        hardware, machine = self._hardware, self._machine
        if not hardware.overheads:
            return Copy(hardware, machine, [source, machine], [source, machine], size, "shuffle")
        if source is machine:  # a real reduce reads these files in place
            return Flow(hardware.flows, size, {hardware.topology.in_place: 1.0}, "shuffle")
        return hardware.download(machine, source, size, "shuffle")

    def _ended(self, name: str, worked: bool) -> None:
        _, positions = self._active.pop(name)
        if worked:
            self._copied += len(positions)
        else:
            self.failed += positions
        self._start_copies()
