"""The things that an attempt can wait for. None ends within the call that starts it."""

from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Protocol

import simpy

from mrsim_sim.flows import Flow, Resume, Uses

if TYPE_CHECKING:
    from mrsim_sim.machine import SimMachine


class Operation(Protocol):
    def start(self, resume: Resume) -> None: ...

    def cancel(self) -> None: ...

    def progress(self) -> float: ...


class Delay:
    __slots__ = ("_timeout",)

    def __init__(self, env: simpy.Environment, duration_s: float) -> None:
        self._timeout = env.timeout(duration_s)

    def start(self, resume: Resume) -> None:
        self._timeout.callbacks.append(lambda _: resume(True))

    def cancel(self) -> None:
        self._timeout.callbacks.clear()

    def progress(self) -> float:
        return 0.0


class Copy(Flow):
    """Bytes that pass along `path` and through `disks`. It fails if its owner loses a peer."""

    __slots__ = ("_owner", "_path")

    def __init__(
        self,
        owner: "SimMachine",
        path: list["SimMachine"],
        disks: list["SimMachine"],
        size: float,
        meter: str,
    ) -> None:
        self._owner, self._path = owner, path
        world, crossings = owner.world, 0
        uses: Uses = {}
        for machine in disks:
            uses[machine.disk] = uses.get(machine.disk, 0) + 1
        for source, target in pairwise(path):
            for link, share in world.network.route(source.spec, target.spec).items():
                uses[link] = uses.get(link, 0) + share
            crossings += source.rack != target.rack
        super().__init__(world.flows, size, uses, meter, crossings)

    def check(self, suspects: Sequence["SimMachine"]) -> None:
        owner = self._owner
        for peer in self._path:
            if not owner.world.reaches(owner, peer):
                self.cancel()
                self.resume(False)
                return
