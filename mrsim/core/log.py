"""The append-only log of completed maps.

The paper's sort has 60 million map-to-reducer transfers, too many to name one by one. So a
message names a prefix of this log, and a fetch names a range of it. When a map runs again,
its new entry supersedes the old one.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import islice

from msgspec import Struct

from mrsim.core.names import Attempt


class MapOutput(Struct, frozen=True, array_like=True, gc=False):
    """Where a committed map attempt's output lies."""

    attempt: Attempt
    worker: str


class Reruns(Struct, frozen=True):
    """The entries in a range of the log that concern a map with more than one."""

    # Positions that one who holds all before the range does not want: those with a later entry
    # for their map in the range, and those whose map also appears before it.
    unwanted: frozenset[int]
    replacing: dict[int, int]  # a map's last position before the range -> its last in the range


class OutputLog:
    def __init__(self, outputs: Iterable[MapOutput] = ()) -> None:
        self.entries: list[MapOutput] = []
        self._latest: dict[int, int] = {}  # map -> position
        self._repeats: list[tuple[int, int]] = []  # (position, that map's previous position)
        self._cache: dict[tuple[int, int, int], Reruns] = {}
        for output in outputs:
            self.append(output)

    def append(self, output: MapOutput) -> None:
        index, position = output.attempt.task.index, len(self.entries)
        if index in self._latest:
            self._repeats.append((position, self._latest[index]))
        self._latest[index] = position
        self.entries.append(output)

    def prefix(self) -> "LogPrefix":
        return LogPrefix(self, len(self.entries))

    def reruns(self, start: int, stop: int) -> Reruns:
        first, last = bisect_left(self._repeats, (start,)), bisect_left(self._repeats, (stop,))
        if first == last:
            return _NO_RERUNS
        # Reducers tend to ask for the same ranges at about the same time.
        key = (start, first, last)
        if key not in self._cache:
            if len(self._cache) >= 64:
                self._cache.clear()
            self._cache[key] = self._find_reruns(start, self._repeats[first:last])
        return self._cache[key]

    def _find_reruns(self, start: int, repeats: list[tuple[int, int]]) -> Reruns:
        replaced: dict[int, int] = {}  # the other way round from `replacing`
        for position, previous in repeats:
            if previous < start or previous in replaced:
                replaced[position] = replaced.pop(previous, previous)
        superseded = (previous for _, previous in repeats if previous >= start)
        return Reruns(
            frozenset((*superseded, *replaced)), {old: new for new, old in replaced.items()}
        )


_NO_RERUNS = Reruns(frozenset(), {})


class LogPrefix:
    """The log as it was at one moment. Making one copies nothing."""

    __slots__ = ("length", "log")

    def __init__(self, log: OutputLog, length: int) -> None:
        self.log, self.length = log, length

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[MapOutput]:
        return islice(self.log.entries, self.length)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, LogPrefix) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"<{self.length} map outputs>"
