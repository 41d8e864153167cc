"""What runs on Spark's executors: `run_map` and `run_reduce`, with bytes shuffled between them.

A map's report and files go through the shuffle too, as partition R. So whichever attempt Spark
settles on, its counters are counted with its data, once.
"""

import pickle
import re
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from pyspark import Broadcast

from mrsim.core.names import MAP, REDUCE, Attempt, Kind, Task
from mrsim.datapath.blocks import Segment
from mrsim.datapath.receipt import Receipt
from mrsim.datapath.tasks import Program, run_map, run_reduce
from mrsim.formats.splits import Split
from mrsim.jobs.context import MAP_OUTPUT, RESULT, TaskContext
from mrsim.runtime.logs import log_tail
from mrsim.usercode.errors import TaskError

_ITEM_BYTES = 1024 * 1024


class FinishedAttempt(NamedTuple):
    attempt: Attempt
    receipt: Receipt
    began_s: float  # by the executor's wall clock
    ended_s: float
    log: str


class ShuffleChunk(NamedTuple):
    """A chunk of one map's partition."""

    source: int
    partition_bytes: int
    offset: int
    data: bytes


class OutputChunk(NamedTuple):
    """A chunk of a file that is part of the job's output."""

    attempt: Attempt
    name: str
    offset: int
    data: bytes


Item = FinishedAttempt | ShuffleChunk | OutputChunk


class _EncodedFailure(Exception):
    """Takes a message through Spark, which wraps an error's text in two tracebacks."""

    def __init__(self, message: str) -> None:
        super().__init__(f"mrsim-failure:{message.encode(errors='backslashreplace').hex()}")


def decoded_failure(error: Exception) -> str | None:
    found = re.search(r"mrsim-failure:([0-9a-f]+)", str(error))
    return bytes.fromhex(found[1]).decode() if found else None


@dataclass(frozen=True)
class SparkTasks:
    program: "Broadcast[bytes]"
    skip_bad_records: bool

    def map(self, numbered: tuple[int, Split]) -> Iterator[tuple[int, Item]]:
        index, split = numbered
        program: Program = pickle.loads(self.program.value)
        for piece in split.pieces:
            if piece.data is None and not Path(piece.path).is_file():
                raise _EncodedFailure(
                    f"A Spark executor cannot see {piece.path}. Put input of this size on a file "
                    "system that every executor has, at the same path."
                )
        with TemporaryDirectory(prefix="mrsim-") as scratch:
            report, folder = self._attempt(MAP, index, scratch, partial(run_map, program, split))
            start = 0
            for partition, size_bytes in enumerate(report.receipt.partition_bytes):
                if size_bytes:
                    for offset, data in _chunks(folder / MAP_OUTPUT, start, size_bytes):
                        yield partition, ShuffleChunk(index, size_bytes, offset, data)
                start += size_bytes
            for item in _results(report, folder):
                yield program.reduces, item

    def reduce(self, index: int, received: Iterable[tuple[int, Item]]) -> Iterator[Item]:
        program: Program = pickle.loads(self.program.value)
        items = (item for _, item in received)
        if index == program.reduces:
            yield from items
            return
        with TemporaryDirectory(prefix="mrsim-") as scratch:
            segments = _gather(items, Path(scratch, "fetched"))
            run = partial(run_reduce, program, segments)
            yield from _results(*self._attempt(REDUCE, index, scratch, run))

    def _attempt(
        self, kind: Kind, index: int, scratch: str, run: Callable[[TaskContext], Receipt]
    ) -> tuple[FinishedAttempt, Path]:
        began_s, skip = time.time(), frozenset[int]()
        while True:
            attempt = Attempt(Task(kind, index), len(skip) + 1)
            folder = Path(scratch, str(attempt))
            try:
                receipt = run(TaskContext(index, str(attempt), folder, skip))
                return FinishedAttempt(
                    attempt, receipt, began_s, time.time(), log_tail(folder)
                ), folder
            except TaskError as error:
                if not self.skip_bad_records or error.record is None or error.record in skip:
                    raise _EncodedFailure(str(error)) from None
                skip |= {error.record}


def _chunks(path: Path, start: int, size_bytes: int) -> Iterator[tuple[int, bytes]]:
    for offset in range(0, max(1, size_bytes), _ITEM_BYTES):  # an empty file has one too
        yield offset, Segment(path, start + offset, min(_ITEM_BYTES, size_bytes - offset)).read()


def _results(report: FinishedAttempt, folder: Path) -> Iterator[Item]:
    yield report
    for path in sorted((folder / RESULT).glob("*")):
        for offset, data in _chunks(path, 0, path.stat().st_size):
            yield OutputChunk(report.attempt, path.name, offset, data)


def _gather(items: Iterable[Item], path: Path) -> list[Segment]:
    """Put chunks, which come in any order, back into one segment for each map."""
    segments: dict[int, Segment] = {}
    end = 0
    with path.open("wb") as file:
        for item in items:
            assert isinstance(item, ShuffleChunk)
            if item.source not in segments:
                segments[item.source] = Segment(path, end, item.partition_bytes)
                end += item.partition_bytes
            file.seek(segments[item.source].offset + item.offset)
            file.write(item.data)
    return [segments[source] for source in sorted(segments)]
