"""What passes between a `Worker` and the machine under it, simulated or real.

A `Worker` decides what to do and does none of it. Its `handle` returns *steps*, and a backend
carries each one out: with processes and sockets, or by letting simulated time pass. When a step
ends, the backend hands the worker an *outcome*, and gets the next steps in return.

    step           its outcome
    StartMap       Finished or Crashed
    Fetch          Fetched, or Crashed if the attempt cannot go on
    StartReduce    Finished or Crashed
    Stop           none, and none for the step that it interrupts

An attempt has one step under way at a time. A map is a single `StartMap`. A reduce is a `Fetch`
for each batch of map outputs that it hears of, and then a `StartReduce` once it holds an output
of every map. A fetch may fail in part. The backend only says which outputs it could not copy;
the worker tries those again with each heartbeat, and tells the master if they stay out of reach.

`Beat` answers no step. The worker has no clock, so the backend sends one each `heartbeat_s`.
"""

from collections.abc import Callable, Mapping
from typing import final

from msgspec import Struct

from mrsim.core.log import MapOutput, Selection
from mrsim.core.names import Attempt

# Steps: what a worker has its machine do.


@final
class StartMap(Struct, frozen=True, gc=False):
    attempt: Attempt
    skip: tuple[int, ...]  # bad records to pass over


@final
class Fetch(Struct, frozen=True, gc=False):
    """Copy this reduce's partition of some map outputs. Answered by one `Fetched`."""

    attempt: Attempt
    wanted: Selection

    def sources(self) -> list[tuple[str, dict[int, Attempt]]]:
        """Each worker to ask, in turn, with the map attempts to ask it for by log position."""
        by_worker: dict[str, dict[int, Attempt]] = {}
        for position in self.wanted:
            output = self.wanted.log.entries[position]
            by_worker.setdefault(output.worker, {})[position] = output.attempt
        sources = list(by_worker.items())
        first = self.attempt.task.index % len(sources)  # so that reducers start at different ones
        return sources[first:] + sources[:first]


@final
class StartReduce(Struct, frozen=True, gc=False):
    attempt: Attempt
    skip: tuple[int, ...]
    # Lists the outputs that were fetched, in map order. A simulation without data never asks.
    inputs: Callable[[], list[MapOutput]]


@final
class Stop(Struct, frozen=True, gc=False):
    """End whatever the attempt is doing, drop its files, and say nothing more of it."""

    attempt: Attempt


Step = StartMap | Fetch | StartReduce | Stop


# Outcomes: what the machine tells its worker.


@final
class Beat(Struct, frozen=True, gc=False):
    """Time for a heartbeat. `progress` is that of each attempt's current step, from 0 to 1."""

    progress: Mapping[Attempt, float]


class Fetched(Struct, frozen=True, gc=False):
    attempt: Attempt
    failed: frozenset[int] = frozenset()  # the log positions of the outputs that were not copied


class Finished(Struct, frozen=True, gc=False):
    """The attempt's output is in place: a map's on this disk, a final one in the store."""

    attempt: Attempt
    counters: dict[str, int]
    digest: str = ""
    partition_bytes: tuple[int, ...] = ()  # a map's


class Crashed(Struct, frozen=True):
    """The attempt ended without a result."""

    attempt: Attempt
    error: str
    by_user: bool
    record: int | None = None


Outcome = Beat | Fetched | Finished | Crashed
