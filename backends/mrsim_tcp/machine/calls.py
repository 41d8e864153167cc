"""What passes between a worker and one of its runners: calls by pipe, and three shared numbers."""

import mmap
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Literal

from msgspec import Struct

from mrsim.datapath.receipt import Receipt

CUSTOM_DISK = "disk"  # beside the attempts' folders: the one that the user's own worker writes in
STUCK_AT = "stuck-at"  # in an attempt's folder: its lines of code, while it makes no progress


class LoadJob(Struct, tag=True):
    program: str
    watch_records: bool
    folder: str | None  # the runner's working directory
    import_path: list[str]


class RunTask(Struct, tag=True):
    """One map or reduce. A map has a pickled `split` or a `block`, and a reduce `segments`."""

    index: int
    attempt: str
    folder: str
    skip: tuple[int, ...]
    split: bytes = b""
    block: str = ""
    segments: list[tuple[str, int, int]] | None = None
    fetch_timeout_s: float = 0.0  # for a reduce that the user wrote


class FetchCall(Struct):
    """From a reduce that the user wrote, while it runs: one step of a download."""

    verb: Literal["open", "read", "close"]
    number: int  # of the download
    map: int
    offset: int
    timeout_s: float | None


class FetchAnswer(Struct):
    size: int = 0
    data: bytes = b""
    error: str = ""
    timed_out: bool = False


Ask = Callable[[FetchCall], FetchAnswer]  # in the runner
Relay = Callable[[FetchCall], Awaitable[FetchAnswer]]  # in the worker


class RunnerReply(Struct, omit_defaults=True):
    receipt: Receipt | None = None
    log: str = ""
    error: str = ""
    record: int | None = None
    errno: int | None = None  # if the machine failed, rather than the user's code
    fetch: FetchCall | None = None  # the task goes on once this is answered
    gave_up: int | None = None  # the map whose output the user's reduce could not fetch


# The attempt's progress, the record that it is at, and the share of the CPU that it may use.
PROGRESS, RECORD, CPU_SHARE = range(3)
SHARED_BYTES = 3 * 8


def open_shared(path: Path) -> "memoryview[float]":
    """Shared memory, so that the worker still knows the record after a runner crashes (§4.6)."""
    with path.open("r+b") as file:
        return memoryview(mmap.mmap(file.fileno(), SHARED_BYTES)).cast("d")
