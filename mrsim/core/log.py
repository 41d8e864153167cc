"""The log of completed maps, and cheap ways to name a part of it.

Every reducer needs one output of every map. The paper's sort has 15,000 maps and 4,000
reducers, so to name each transfer would take 60 million entries in messages and in memory.
Instead the master appends each map output that it commits to one log. An entry never moves or
changes, so its position is a name for it, and two numbers can name thousands of outputs.

The master tells a reducer what is ready with a `LogPrefix`: the first so many entries. The
reducer keeps a cursor into the log, and fetches the range from its cursor to the end of the
prefix. Where both run in one process, as in the simulator, they share the log and copy nothing.

Reruns are the one complication. A map whose output was lost runs again and gets a second
entry, but a reducer must read exactly one output of each map:

    position   0        1        2        3        4
    entry      map-0.1  map-1.1  map-2.1  map-0.2  map-2.2

A reducer with its cursor at 2 fetches the range from 2 up to 5. It skips 3, since it has map 0
already, and it skips 2, since 4 is a newer output of the same map. If it had failed to fetch
position 0, it would add 3 after all. So a fetch is a `Selection`: a range, minus the positions
that are skipped, plus those that are added. What is skipped depends only on the range, so
thousands of reducers share one set, and only what is added belongs to a single reducer.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from msgspec import Struct

from mrsim.core.names import Attempt


class MapOutput(Struct, frozen=True, array_like=True, gc=False):
    """Where a committed map attempt's output is stored."""

    attempt: Attempt
    worker: str


class Reruns(Struct, frozen=True):
    """What a reducer must know about the maps that ran again, to fetch a range of the log."""

    # Positions in the range whose map has another entry before the range, or later in it.
    skipped: frozenset[int]
    replacing: dict[int, int]  # a map's last position before the range -> its last in the range


class OutputLog:
    """Committed map outputs, oldest first. It only grows."""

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

    def latest(self, index: int) -> MapOutput:
        return self.entries[self._latest[index]]

    def prefix(self) -> "LogPrefix":
        return LogPrefix(self, len(self.entries))

    def reruns(self, start: int, stop: int) -> Reruns:
        if not self._repeats or self._repeats[-1][0] < start:
            return _NO_RERUNS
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


class Selection(Struct, frozen=True, gc=False):
    """A set of positions in a log: those from `start` up to `stop`, minus `skipped`, plus `added`.

    Use it through `len` and iteration. Only code that must not visit each position, such as the
    simulator's merged model, needs the fields.
    """

    log: OutputLog
    start: int
    stop: int
    skipped: frozenset[int]  # all within the range
    added: tuple[int, ...]  # each is before the range, or in `skipped`

    def __len__(self) -> int:
        return self.stop - self.start - len(self.skipped) + len(self.added)

    def __iter__(self) -> Iterator[int]:
        if not self.skipped and not self.added:  # the usual case
            return iter(range(self.start, self.stop))
        earlier = (position for position in self.added if position < self.start)
        return chain(earlier, sorted(self.among(set(range(self.start, self.stop)))))

    def among(self, positions: set[int]) -> set[int]:
        """Those of the given positions that are selected."""
        start, stop = self.start, self.stop
        in_range = {position for position in positions - self.skipped if start <= position < stop}
        return in_range | positions.intersection(self.added)
