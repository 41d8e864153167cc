"""A master's whole vocabulary: `handle(now, event)` returns a list of commands.

Messages between master and workers may be late, lost or duplicated. No event says that a
worker crashed: the master only ever sees silence.
"""

from collections.abc import Iterable
from typing import Any, Protocol

from msgspec import UNSET, Struct, UnsetType

from mrsim.core.log import MapOutput
from mrsim.core.names import Attempt


class Message(Struct, frozen=True, tag=True):
    pass


# Events: what a master is told.


class Tick(Message, frozen=True):
    """Time has passed. One comes when the first workers have joined, then one a heartbeat."""


class Heartbeat(Message, frozen=True, gc=False):
    """A worker is alive. Its first heartbeat is how it joins."""

    worker: str
    incarnation: int  # grows when the worker restarts, with its map outputs gone
    rack: str
    map_slots: int
    reduce_slots: int
    running: tuple[tuple[Attempt, float], ...]  # each attempt it holds, with progress from 0 to 1


class Done(Message, frozen=True, gc=False, repr_omit_defaults=True):
    """An attempt finished. The worker repeats this for a while unless it hears Commit or Kill."""

    worker: str
    attempt: Attempt
    counters: dict[str, int]
    digest: str = ""  # of a map's output
    partition_bytes: tuple[int, ...] | UnsetType = UNSET  # of a map's output, if it reports them


class Failed(Message, frozen=True):
    """An attempt ended without a result."""

    worker: str
    attempt: Attempt
    error: str
    by_user: bool  # the job's own code failed, rather than a machine or the network
    record: int | None = None  # the record that it failed on, where known


class FetchFailed(Message, frozen=True):
    """A reduce attempt has tried to read these outputs, by default for `timeout_s`. It goes on."""

    worker: str
    attempt: Attempt
    outputs: tuple[Attempt, ...]


class Restarted(Message, frozen=True):
    """The first event of a new epoch: the data of every earlier Checkpoint, as JSON gives it."""

    checkpoints: tuple[Any, ...]


Report = Heartbeat | Done | Failed | FetchFailed
Event = Tick | Restarted | Report


# Commands: what a master can do.


class Run(Message, frozen=True):
    """Start an attempt. A reduce computes once it has fetched an output of every map."""

    worker: str
    attempt: Attempt
    outputs: Iterable[MapOutput] = ()
    skip: tuple[int, ...] = ()  # bad records to pass over


class Announce(Message, frozen=True):
    """Tell a running reduce of map outputs. Those that it knows of already do no harm."""

    worker: str
    attempt: Attempt
    outputs: Iterable[MapOutput]


class Kill(Message, frozen=True):
    """Stop an attempt and free its slot. It does no harm to one that has finished."""

    worker: str
    attempt: Attempt
    reason: str = ""


class Commit(Message, frozen=True):
    """Make a finished attempt its task's result. A new epoch starts with nothing committed."""

    attempt: Attempt


class Revoke(Message, frozen=True):
    """Take a commit back, so that the task can be committed again."""

    attempt: Attempt
    reason: str = ""


class MarkFailed(Message, frozen=True):
    """Note in the trace that the master has given up on a worker. It changes nothing."""

    worker: str
    reason: str = ""


class Checkpoint(Message, frozen=True):
    """Append to the record that outlives this master. `data` is anything with a JSON form."""

    data: Any


class Finish(Message, frozen=True):
    """Publish the committed output, with the job's counters."""

    counters: dict[str, int]


class Fail(Message, frozen=True):
    """End the job without output."""

    reason: str


Order = Run | Announce | Kill | Commit  # the commands that travel to a worker
Command = Order | Revoke | MarkFailed | Checkpoint | Finish | Fail


class Coordinator(Protocol):
    """What a backend needs of a master. It is made from a `JobSpec`."""

    def handle(self, now: float, event: Event) -> Iterable[Command]: ...
