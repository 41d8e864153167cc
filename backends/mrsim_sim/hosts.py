"""Cores that several workers share, and work that keeps several resources busy at once."""

import math
from functools import partial

import simpy

from mrsim_sim.flows import Resume
from mrsim_sim.operations import Operation
from mrsim_sim.processor import Processor


class Host:
    """When its processes want more cores than it has, all of them slow down alike."""

    def __init__(self, cores: float) -> None:
        self._cores = cores
        self.processes: list[Processes] = []

    def share(self) -> None:
        busy = [processes for processes in self.processes if processes.running]
        wanted = sum(processes.cores_wanted() for processes in busy)
        granted = self._cores / max(self._cores, wanted)
        for processes in busy:
            processes.grant(granted)


class Processes(Processor):
    """Computations on a host: one process each, or all in `threads` between them.

    One that is throttled, or that waits for part of its time, leaves that much of a core free.
    """

    def __init__(
        self,
        env: simpy.Environment,
        host: Host,
        speed: float,
        threads: float = math.inf,
        waiting_share: float = 0.0,
    ) -> None:
        super().__init__(env, threads, speed)
        self._host, self._full_speed, self._waiting_share = host, speed, waiting_share
        host.processes.append(self)

    def share(self) -> None:
        self._host.share()

    def cores_wanted(self) -> float:
        awake = (1 - self._waiting_share) * self._speed / self._full_speed
        return min(len(self.running), self._cores) * awake

    def grant(self, share: float) -> None:
        rate = self._speed * share * min(1, self._cores / len(self.running))
        for compute in self.running:
            if compute.rate != rate:
                compute.set_rate(rate)


class Together:
    """Operations that run side by side. It ends with the last of them, or when one fails."""

    def __init__(self, *operations: Operation) -> None:
        self._operations = list(operations)

    def start(self, resume: Resume) -> None:
        self._resume = resume
        for operation in self._operations:
            operation.start(partial(self._ended, operation))

    def cancel(self) -> None:
        while self._operations:
            self._operations.pop().cancel()

    def progress(self) -> float:
        return min((operation.progress() for operation in self._operations), default=1.0)

    def _ended(self, operation: Operation, worked: bool) -> None:
        self._operations.remove(operation)
        if not worked:
            self.cancel()
        if not self._operations:
            self._resume(worked)
