"""The log of completed maps as arrays, so that a fetch of any length costs the same to start."""

import math
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from mrsim_sim.network.levels import Floats, Ints, add_up

Positions = frozenset[int]


class OutputIndex:
    """For each position in a log: the output's machine, its bytes, and whether it is there."""

    def __init__(self) -> None:
        self.sources: list[int] = []
        self.sizes: list[float] = []
        self._sums = [0.0]
        self._on: defaultdict[int, list[int]] = defaultdict(list)
        self._lost: list[int] = []  # in order
        self._is_lost: set[int] = set()
        self._cache: dict[tuple[int, int, Positions], tuple[Positions, float]] = {}
        self._source, self._size, self._standing = np.zeros(0, np.int64), np.zeros(0), np.zeros(0)

    def append(self, machine: int, size: float | None) -> None:
        """Add the log's next output. It has no size if it is already lost."""
        position = len(self.sources)
        if size is None:
            machine, size = 0, 0.0
            self._lost.append(position)
            self._is_lost.add(position)
        else:
            self._on[machine].append(position)
        self.sources.append(machine)
        self.sizes.append(size)
        self._sums.append(self._sums[-1] + size)

    def on(self, machine: int, start: int, stop: int) -> list[int]:
        return _within(self._on[machine], start, stop)

    def standing(self, positions: set[int]) -> set[int]:
        return positions - self._is_lost

    def size(self, positions: Iterable[int]) -> float:
        return math.fsum(map(self.sizes.__getitem__, positions))

    def lose(self, machine: int) -> None:
        """The machine has crashed, and its outputs are gone."""
        positions = self._on.pop(machine, [])
        for position in positions:
            insort(self._lost, position)
        self._is_lost.update(positions)
        self.arrays()[2][positions] = 0
        self._cache.clear()

    def survey(self, start: int, stop: int, skip: Positions) -> tuple[Positions, float]:
        """Of the wanted outputs in a range: those that are lost, and the bytes of the others."""
        total = self._sums[stop] - self._sums[start]
        if not skip and not (self._lost and self._lost[-1] >= start):
            return skip, total
        key = (start, stop, skip)
        if key not in self._cache:  # reducers tend to ask for the same ranges
            if len(self._cache) >= 64:
                self._cache.clear()
            lost = frozenset(_within(self._lost, start, stop)) - skip
            self._cache[key] = lost, max(0.0, total - self.size(lost | skip))
        return self._cache[key]

    def arrays(self) -> tuple[Ints, Floats, Floats]:
        """Each output's machine, its bytes, and its bytes unless it is lost."""
        if (known := len(self._source)) < len(self.sources):
            sizes = np.array(self.sizes[known:], float)
            self._source = np.concatenate((self._source, self.sources[known:]))
            self._size = np.concatenate((self._size, sizes))
            self._standing = np.concatenate((self._standing, sizes))
        return self._source, self._size, self._standing


def _within(positions: list[int], start: int, stop: int) -> list[int]:
    return positions[bisect_left(positions, start) : bisect_left(positions, stop)]


def gather(
    ranges: list[tuple[OutputIndex, Ints, Ints]], machines: int, standing: bool = True
) -> tuple[Ints, Ints, Ints, Floats]:
    """Turn ranges of one or more logs into ranges of a single list of pieces, for `FetchArrays`.

    Returns the ranges' starts and stops, and the pieces' sources and sizes. With `standing`, a
    lost output has no bytes.
    """
    parts, offset = [], 0
    for outputs, start, stop in ranges:
        low, high = start[start.argmin()], stop[stop.argmax()]
        source, size, size_left = outputs.arrays()
        source, size = source[low:high], (size_left if standing else size)[low:high]
        start, stop = start - low, stop - low
        if len(size) > 4 * machines and len(size) > 2 * machines * len(
            cuts := np.bincount(np.concatenate([start, stop])).nonzero()[0]
        ):
            # No range begins or ends between two cuts, so there a machine's outputs act as one.
            first = np.repeat(np.arange(len(cuts) - 1) * machines, np.diff(cuts))
            size = add_up(first + source, size, (len(cuts) - 1) * machines)
            source = np.tile(np.arange(machines), len(cuts) - 1)
            start, stop = (np.searchsorted(cuts, ends) * machines for ends in (start, stop))
        if len(ranges) == 1:
            return start, stop, source, size
        parts.append((start + offset, stop + offset, source, size))
        offset += len(size)
    starts, stops, sources, sizes = map(np.concatenate, zip(*parts, strict=True))
    return starts, stops, sources, sizes
