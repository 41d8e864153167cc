"""Fair rates for all flows at once, in NumPy.

A resource's *level* is the rate that it offers each stream, and a stream runs at the lowest
level on its path. In each round, every resource shares what the streams that are held back
elsewhere leave over among those that it holds back itself. The fixed point is max-min fair.

A merged fetch has no one path. Its streams visit many sources, and linger at the slow ones, so
their rate is the harmonic mean of the sources' levels, weighted by bytes.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

TINY = 1e-12  # in place of 0, which is divided by
MOST_ROUNDS = 12
TOLERANCE = 0.005  # the mean change of a rate in one round that counts as none

# On a small cluster the time goes to NumPy's calls, not their arithmetic. A call is quicker if it
# need not turn a Python number into an array first.
_ZERO, _ONE, _TINY, _TINIER, _JUST_OVER_ONE = map(np.array, (0.0, 1.0, TINY, TINY**3, 1 + 1e-9))
add_up: Any = np.bincount  # (indices, values, length): the sum of the values with each index


@dataclass
class Paths:
    """A sparse matrix: `owner[k]` passes through `resource[k]`, with `weight[k]`."""

    owner: Ints
    resource: Ints
    weight: Floats


@dataclass
class FetchArrays:
    """Fetch `k` is flow `slot[k]`, and reads the pieces from `start[k]` up to `stop[k]`.

    A piece is one map output, or several on one machine. A sum over any range of pieces is the
    difference of two running sums, so a long fetch costs no more than a short one.
    """

    slot: Ints
    streams: Floats
    start: Ints
    stop: Ints
    source: Ints  # of each piece: the machine that it lies on
    size: Floats  # of each piece

    def __post_init__(self) -> None:
        self._sums = np.zeros(len(self.size) + 1)
        self._total: Floats = np.maximum(self._sum(self.size), _TINY)
        self._divisor = np.where(self._total > _TINY, self._total, np.inf)

    def _sum(self, values: Floats) -> Floats:
        sums = self._sums
        np.add.accumulate(values, out=sums[1:])
        return sums[self.stop] - sums[self.start]

    def mean_level(self, levels: Floats) -> Floats:
        slowness: Floats = np.maximum(self._sum(self.size / levels.take(self.source)), _TINIER)
        return self._total / slowness

    def per_source(self, amounts: Floats, machines: int) -> Floats:
        """Each machine's part, if each fetch takes its amount from its pieces by their sizes."""
        density, length = amounts / self._divisor, len(self._sums)
        steps = add_up(self.start, density, length) - add_up(self.stop, density, length)
        sizes = np.add.accumulate(steps[:-1]) * self.size
        parts: Floats = np.maximum(add_up(self.source, sizes, machines), _ZERO)
        return parts


class Levels:
    """Each solution starts from the last, so a few rounds are enough."""

    def __init__(self, capacities: list[float], serving: Paths, machines: int) -> None:
        self.capacity = np.array(capacities, dtype=float)
        self._serving, self._machines = serving, machines  # each machine's path as a source
        self.clear()

    def clear(self) -> None:
        """Nothing flows."""
        self._level = self.capacity.copy()
        none = np.zeros(len(self.capacity))
        self._keep_offers(self.capacity.copy(), none, none)

    def _keep_offers(self, spare: Floats, offset: Floats, visitors: Floats) -> None:
        """Each resource's three figures for the provisional rates of flows that start later.

        `spare` is the capacity left for the streams that it limits. `offset` is the number of
        those, minus that of all streams on flows' own paths. `visitors` is the number of fetches'
        streams that it serves as a source. They are read one by one, which is faster in a view.
        """
        self.offers: tuple[Any, Any, Any] = spare.data, offset.data, visitors.data

    def solve(self, flows: Paths, slots: int, fetches: FetchArrays | None) -> Floats:
        """The rate of one stream of each flow. `flows.weight` counts all of a flow's streams."""
        capacity, serving, count = self.capacity, self._serving, len(self.capacity)
        owner, resource, weight, own = flows.owner, flows.resource, flows.weight, len(flows.owner)
        everyone = streams = add_up(resource, weight, count)
        if fetches:  # each machine's path as a source follows those of the flows
            owner = np.concatenate((owner, serving.owner + slots))
            resource = np.concatenate((resource, serving.resource))
            weight = np.concatenate((weight, serving.weight))
        unlimited = np.empty(slots + self._machines)
        unlimited.fill(np.inf)
        level, before = np.minimum(self._level, capacity), None
        for rounds in range(MOST_ROUNDS + 1):
            offers, rates = level[resource], unlimited.copy()
            np.minimum.at(rates, owner, offers)
            if fetches:
                sources = rates[slots:]
                fetching = np.minimum(rates[fetches.slot], fetches.mean_level(sources))
                rates[fetches.slot] = fetching
            taken = rates[owner]
            if before is not None and (
                rounds == MOST_ROUNDS
                or np.add.reduce(np.abs(taken[:own] / before - _ONE)) < TOLERANCE * own
            ):
                break
            before = taken[:own]
            if fetches:
                served = fetches.per_source(fetching * fetches.streams, self._machines)
                np.multiply((served / sources)[serving.owner], serving.weight, weight[own:])
                everyone = add_up(resource, weight, count)
            held_here = weight * (offers <= taken * _JUST_OVER_ONE)
            held = add_up(resource, held_here, count)
            spare = capacity - add_up(resource, (weight - held_here) * taken, count)
            # Where none is held back, the fastest stream could have what is left over, or
            # must give back what is overdrawn.
            fastest = np.zeros(count)
            np.maximum.at(fastest, resource, taken * (weight > _ZERO))
            level = np.where(held > _TINY, spare / np.maximum(held, _TINY), fastest + spare)
            level = np.minimum(np.maximum(level, capacity / np.maximum(everyone, _ONE)), capacity)
        self._level = level
        self._keep_offers(spare, held - streams, everyone - streams)
        return rates[:slots]
