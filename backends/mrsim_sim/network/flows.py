"""Flows of bytes, and the disks and links that they share max-min fairly.

`exact.py` and `merged.py` are the two ways to find their rates.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from mrsim_sim.clock import Clock
from mrsim_sim.operations import Resume

METERS = ("input", "shuffle", "output", "cross_rack")  # the kinds of traffic in a trace


class Resource:
    """A disk, or one direction of a link."""

    __slots__ = ("capacity", "carried", "flows", "index", "is_limit", "load", "streams")

    def __init__(self, index: int, capacity: float) -> None:
        self.index, self.capacity = index, capacity
        self.carried = 0.0
        self.streams = 0.0  # all that use it; in the exact model, only those of open flows
        # The exact model also lists who uses it, and sums the rates of those that are not open.
        self.flows: dict[Flow, float] = {}
        self.load = 0.0
        self.is_limit = False


Uses = dict[Resource, float]  # how many times each byte passes through each resource


class Flow:
    """Bytes that pass through all of their resources at one rate."""

    __slots__ = (
        "amount", "crossings", "end_s", "flows", "left", "limit", "loads", "meter", "rate",
        "resume", "since_s", "slot", "streams", "uses",
    )  # fmt: skip

    # The exact model sets these when the flow starts.
    limit: Resource | None  # what holds it back
    loads: tuple[tuple[Resource, float], ...]  # the items of `uses`, which it goes through often
    end_s: float

    def __init__(
        self, flows: "Flows", amount: float, uses: Uses, meter: str = "", crossings: float = 0.0
    ) -> None:
        self.flows, self.uses, self.meter = flows, uses, meter
        self.crossings = crossings  # from one rack to another, for each byte
        self.amount = self.left = amount  # `left` is as of `since_s`
        self.rate = self.since_s = 0.0
        self.streams = 1.0  # how many fair shares it gets
        self.slot = -1  # its place in the merged model's arrays

    def start(self, resume: Resume) -> None:
        self.resume = resume
        self.flows.start(self)

    def cancel(self) -> None:
        if self in self.flows.active:
            self.flows.stop(self, self.flows.left(self))

    def progress(self) -> float:
        return 1.0 - self.flows.left(self) / self.amount if self.amount else 1.0

    def check(self, suspects: Sequence[int]) -> None:
        """A fault has begun, and may have put the machines with these indices out of reach."""


class Flows(ABC):
    """All flows under way. A subclass finds their rates, and resumes each when it ends."""

    name: ClassVar[str]

    def __init__(self, env: Clock) -> None:
        self.env = env
        self.active: dict[Flow, None] = {}
        self._moved = dict.fromkeys(METERS, 0.0)

    @abstractmethod
    def start(self, flow: Flow) -> None: ...

    @abstractmethod
    def stop(self, flow: Flow, left: float) -> None: ...

    @abstractmethod
    def set_capacity(self, resource: Resource, capacity: float) -> None: ...

    @abstractmethod
    def settle(self) -> None:
        """Update the rates. The clock calls this once for all the changes of an instant."""

    def left(self, flow: Flow) -> float:
        left = flow.left - flow.rate * (self.env.now - flow.since_s)
        return left if left > 0.0 else 0.0

    def read_meters(self) -> dict[str, float]:
        """The bytes moved under each meter since the job began."""
        moved = self._moved.copy()
        for flow in self.active:
            if flow.meter:
                size = flow.amount - self.left(flow)
                moved[flow.meter] += size
                moved["cross_rack"] += size * flow.crossings
        return moved

    def _retire(self, flow: Flow, left: float) -> float:
        """Returns the bytes to add to what its resources have `carried`."""
        del self.active[flow]
        flow.left, flow.rate = left, 0.0
        if not flow.meter:
            return 0.0
        size = flow.amount - left
        self._moved[flow.meter] += size
        if flow.crossings:
            self._moved["cross_rack"] += size * flow.crossings
        return size
