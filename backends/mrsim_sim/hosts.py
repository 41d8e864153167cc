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
        cores, wanted = self._cores, sum(processes.cores_wanted() for processes in busy)
        # A throttled process rests in proportion to its time awake, and while awake it competes
        # as a whole one. What it leaves is shared among the rest.
        spare, others = cores, wanted
        for processes in busy:
            if 0 < processes.throttle < 1:
                share = min(1, cores / (wanted + 1 - processes.throttle))
                processes.grant(share)
                spare -= share * processes.cores_wanted()
                others -= processes.cores_wanted()
        for processes in busy:
            if not 0 < processes.throttle < 1:
                processes.grant(spare / others if others > spare else 1)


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
        crowding: float = 0.0,
    ) -> None:
        super().__init__(env, threads, speed)
        self._host, self._full_speed, self._waiting_share = host, speed, waiting_share
        self._crowding = crowding
        host.processes.append(self)

    def share(self) -> None:
        self._host.share()

    @property
    def throttle(self) -> float:
        return self._speed / self._full_speed

    def cores_wanted(self) -> float:
        return min(len(self.running), self._cores) * (1 - self._waiting_share) * self.throttle

    def grant(self, share: float) -> None:
        rate = self._speed * share * min(1, self._cores / len(self.running))
        # Three processes on two cores crowd one of them, and four crowd both.
        rate /= 1 + self._crowding * min(1, 1 / share - 1)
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
