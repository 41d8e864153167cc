"""The things that an attempt can wait for. None ends in the instant that it is started."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import TYPE_CHECKING, Protocol

from mrsim_sim.flows import Flow, Resource

if TYPE_CHECKING:
    from mrsim_sim.machine import SimMachine

Resume = Callable[[bool], None]


class Operation(Protocol):
    def start(self, resume: Resume) -> None:
        """Call `resume` later, with whether the operation worked."""
        ...

    def cancel(self) -> None: ...

    def progress(self) -> float: ...


class Delay:
    def __init__(self, machine: "SimMachine", duration_s: float) -> None:
        self._env, self._duration_s = machine.world.env, duration_s

    def start(self, resume: Resume) -> None:
        self._timeout = self._env.timeout(self._duration_s)
        self._timeout.callbacks.append(lambda _: resume(True))

    def cancel(self) -> None:
        self._timeout.callbacks.clear()

    def progress(self) -> float:
        return 0.0


class Use:
    """Work on one of the machine's own resources."""

    def __init__(
        self, machine: "SimMachine", resource: Resource, amount: float, limit: float = math.inf
    ) -> None:
        self._world = machine.world
        self._flow = Flow(amount, {resource: 1.0}, self._done, limit)

    def start(self, resume: Resume) -> None:
        self._resume = resume
        self._world.flows.start(self._flow)

    def _done(self) -> None:
        self._resume(True)

    def cancel(self) -> None:
        self._world.flows.stop(self._flow)

    def progress(self) -> float:
        return self._flow.progress(self._world.env.now)


class Copy:
    """Bytes that pass along `path` and through `disks`. It fails if its owner loses a peer."""

    def __init__(
        self,
        owner: "SimMachine",
        path: list["SimMachine"],
        disks: list["SimMachine"],
        size: float,
        meter: str,
    ) -> None:
        self._owner, self._world = owner, owner.world
        self._peers = [machine for machine in path if machine is not owner]
        uses: dict[Resource, float] = {}
        meters = [meter]
        for machine in disks:
            uses[machine.disk] = uses.get(machine.disk, 0) + 1
        for source, target in pairwise(path):
            for link in self._world.network.route(source.name, target.name):
                uses[link] = uses.get(link, 0) + 1
            if source.rack != target.rack:
                meters.append("cross_rack")
        self._flow = Flow(size, uses, self._done, meters=tuple(meters))

    def start(self, resume: Resume) -> None:
        self._resume = resume
        self._world.flows.start(self._flow)
        if self._peers:
            self._world.connections[self] = None

    def _done(self) -> None:
        self._world.connections.pop(self, None)
        self._resume(True)

    def cancel(self) -> None:
        self._world.connections.pop(self, None)
        self._world.flows.stop(self._flow)

    def progress(self) -> float:
        return self._flow.progress(self._world.env.now)

    def check(self) -> None:
        """A fault has begun."""
        if not all(self._world.reaches(self._owner, peer) for peer in self._peers):
            self.cancel()
            self._resume(False)
