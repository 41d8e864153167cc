"""One task, what befalls it, and the files that it must leave."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby
from operator import itemgetter
from typing import Any, Literal
from zlib import crc32

from mrsim.core.names import MAP, Kind
from mrsim.datapath.custom.interface import map_file, part_file
from mrsim.jobs.job import Pair

TIMEOUT_S = 2.0
FetchFaultKind = Literal["error", "stall", "cut"]


def mapper(label: Any, line: str) -> Iterator[Pair]:
    """The label goes along as the value, so that a pair shows which record it came from."""
    for word in filter(None, line.split(" ")):
        yield word, label


def list_values(key: str, values: Iterable[Any]) -> Iterator[Pair]:
    yield key, list(values)


def keep_true_values(key: str, values: Iterable[Any]) -> Iterator[Pair]:
    """It yields no pair, one or many."""
    return ((key, value) for value in values if value)


def count_and_checksum(key: str, values: Iterable[Any]) -> Iterator[Pair]:
    count = checksum = 0
    for value in values:
        count, checksum = count + 1, crc32(str(value).encode(), checksum)
    yield key, {"count": count, "checksum": checksum}


@dataclass(frozen=True)
class FetchFault:
    """It strikes the first fetch of this map's output that gets as far as `at`."""

    map: int
    kind: FetchFaultKind
    at: int | None = None  # a byte of the file, or None for the call of `fetch` itself
    lasting: bool = False  # it strikes every later fetch too


@dataclass(frozen=True)
class CrashPoint:
    after: int  # operations
    unclosed: Literal["kept", "torn", "lost"] = "kept"  # what becomes of writes to open files


@dataclass(frozen=True, kw_only=True)
class TaskCase:
    kind: Kind
    index: int
    # A map has one input, its records. A reduce has the sorted pairs of each map.
    inputs: tuple[tuple[Pair, ...], ...]
    reduces: int = 1
    reducer: Callable[[str, Iterable[Any]], Iterable[Pair]] = list_values
    max_open: int = 16
    memory_bytes: int = 500_000
    limits_memory: bool = False  # to measure it is slow, so only large cases do
    tidy: bool = False  # whether an attempt must remove its temporary files
    done_before: bool = False  # an earlier attempt has left the whole output on the disk
    crash: CrashPoint | None = None  # of the first attempt; a second one then runs
    # With two attempts at once: after how many operations in all the turn passes to the other.
    switches: tuple[int, ...] | None = None
    fetch_faults: tuple[FetchFault, ...] = ()
    delay_s: float = 0.0  # of a healthy peer's answers

    def partition(self, key: str) -> int:
        return crc32(key.encode()[::-1]) % self.reduces

    def expected(self) -> dict[str, list[Pair]]:
        """The pairs of each file of the output."""
        if self.kind == MAP:
            pairs = by_key(pair for record in self.inputs[0] for pair in mapper(*record))
            return {
                map_file(self.index, n): [pair for pair in pairs if self.partition(pair[0]) == n]
                for n in range(self.reduces)
            }
        groups = groupby(by_key(chain(*self.inputs)), itemgetter(0))
        reduced = (self.reducer(key, map(itemgetter(1), group)) for key, group in groups)
        return {part_file(self.index): list(chain.from_iterable(reduced))}


def by_key(pairs: Iterable[Pair]) -> tuple[Pair, ...]:
    return tuple(sorted(pairs, key=itemgetter(0)))


json_text = json.JSONEncoder(ensure_ascii=False).encode


def as_file(pairs: Iterable[Pair]) -> bytes:
    return "".join(f"{json_text(pair)}\n" for pair in pairs).encode()
