"""The merged model: one flow for each fetch, and all rates solved once a tick.

The exact model has a flow for each transfer from a map to a reducer, and solves for the rates
whenever one starts or ends. The paper's sort has 60 million transfers, far too many for that.
This model makes two approximations, and its cost grows only with the number of tasks.

First, all transfers of one fetch become a single `FanInFlow`. On the reducer's side it is an
ordinary flow, which counts as several streams. On the other side it has no one source. It names
a range of the log of completed maps, and loads each machine in proportion to the bytes that the
machine holds in that range. `levels.py` finds the rates of such flows, all at once, in NumPy.

Second, the rates are solved only at ticks, each 1% of the time so far after the last. A flow
that starts between two ticks gets a provisional rate: the fair share of what the last solution
left on its path. For that purpose a fetch samples one of its sources, to stand for them all.
If the next tick shows that rate to have been far too high, the bytes moved too fast are taken
back. A flow that ends between ticks leaves its share unused by the older flows until the next.

So a flow is in one of two states. A new one is a Python object with a constant rate, and most
short flows end that way. One that is still under way at a tick gets a *slot*: an index into the
arrays that hold the bytes left and the rates of all such flows. A flow gets an alarm only
in the tick that it will end in, so a change of rate never has to cancel one.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable
from itertools import chain
from operator import attrgetter

import numpy as np
import simpy

from mrsim_sim.clock import Clock
from mrsim_sim.network.flows import Flow, Flows, Resource, Uses
from mrsim_sim.network.levels import TINY, FetchArrays, Levels, Paths
from mrsim_sim.network.outputs import OutputIndex, gather


class FanInFlow(Flow):
    """A flow that also loads the sources of a range of map outputs, each by its bytes."""

    __slots__ = ("outputs", "range", "sampled_source")

    outputs: OutputIndex
    range: tuple[int, int]
    sampled_source: Uses  # one source's path, which stands for them all until the next tick


class MergedFlows(Flows):
    name = "merged"

    def __init__(
        self,
        env: Clock,
        resources: list[Resource],
        serving: list[Uses],
        tick_s: Callable[[float], float],
    ) -> None:
        """`serving` is each machine's path as a source, and `tick_s(now)` a tick's length."""
        super().__init__(env)
        self._serving = serving
        paths = _paths(range(len(serving)), serving)
        self._levels = Levels([r.capacity for r in resources], paths, len(serving))
        self._fresh: list[Flow] = []  # started in this instant
        self._provisional: list[Flow] = []
        self._stale = False  # whether a capacity has changed since the last tick
        # Flows that have seen a tick, by slot.
        self._slots: list[Flow | None] = []
        self._free: list[int] = []
        self._freed: list[int] = []  # since the last tick, so still in the arrays
        self._left, self._rate, self._streams = np.zeros(0), np.zeros(0), np.zeros(0)
        self._paths = _paths([], [])
        # For each log, the fetches that have a slot: that, and the ends of their ranges.
        self._fan_ins: dict[OutputIndex, dict[FanInFlow, tuple[int, int, int]]] = {}
        self._tick_s = self._next_s = 0.0
        # The range and the bytes of each fetch that has ended, for `charge_sources`.
        self._served: defaultdict[OutputIndex, list[float]] = defaultdict(list)
        env.process(self._ticks(tick_s))

    def start(self, flow: Flow) -> None:
        if not self._fresh:
            self.env.before_moving_on = self.settle
        self.active[flow] = None
        self._fresh.append(flow)
        streams = flow.streams
        for resource, times in flow.uses.items():
            resource.streams += times * streams
        if isinstance(flow, FanInFlow):
            _load(flow.sampled_source, streams)

    def stop(self, flow: Flow, left: float) -> None:
        size, streams, slot = self._retire(flow, left), flow.streams, flow.slot
        for resource, times in flow.uses.items():
            resource.streams -= times * streams
            resource.carried += size * times
        if isinstance(flow, FanInFlow):
            start, stop = flow.range
            self._served[flow.outputs] += (start, stop, size)
            if slot < 0:
                _load(flow.sampled_source, -streams)
            else:
                del (of_log := self._fan_ins[flow.outputs])[flow]
                if not of_log:
                    del self._fan_ins[flow.outputs]
        if slot >= 0:
            self._slots[slot] = None
            self._freed.append(slot)
            flow.slot = -1

    def shorten(self, flow: Flow, size: float) -> None:
        """This many of its bytes will not come after all."""
        size = min(size, self.left(flow))
        flow.amount -= size
        flow.left -= size
        if flow.slot >= 0:
            self._left[flow.slot] -= size

    def set_capacity(self, resource: Resource, capacity: float) -> None:
        resource.capacity = capacity
        self._levels.capacity[resource.index] = max(capacity, TINY)
        self._stale = True

    def left(self, flow: Flow) -> float:
        if (slot := flow.slot) < 0:
            return Flows.left(self, flow)
        left: float = self._left.item(slot) - self._rate.item(slot) * (self.env.now - self._tick_s)
        return left if left > 0.0 else 0.0

    def settle(self) -> None:
        fresh, self._fresh = self._fresh, []
        now, active = self.env.now, self.active
        for flow in fresh:
            if flow not in active:
                continue
            rate = self._offer(flow.uses, 0.0, math.inf)
            if isinstance(flow, FanInFlow):
                rate = self._offer(flow.sampled_source, flow.streams - 1.0, rate) * flow.streams
            flow.rate, flow.since_s = rate, now
            if (left := flow.left) < rate * (self._next_s - now):
                self.env.after(left / rate, self._finish, flow)
            else:
                self._provisional.append(flow)

    def charge_sources(self) -> None:
        """Add what all merged fetches have moved to the links on their sources' side."""
        for outputs, served in self._served.items():
            start, stop, amounts = np.array(served).reshape(-1, 3).T
            ranges = start.astype(np.int64), stop.astype(np.int64)
            pieces = gather([(outputs, *ranges)], len(self._serving), standing=False)
            sent = FetchArrays(ranges[0], amounts, *pieces).per_source(amounts, len(self._serving))
            for uses, size in zip(self._serving, sent.tolist(), strict=True):
                for resource, times in uses.items():
                    resource.carried += size * times

    def forget(self, outputs: OutputIndex) -> None:
        """A job is over, and its sources will not be charged."""
        self._served.pop(outputs, None)

    def _offer(self, uses: Uses, absent: float, least: float) -> float:
        """The provisional rate of a stream on a path, not counting `absent` of its streams.

        Each resource offers the greater of an equal share of its capacity, and a share of what
        the last solution left for the streams that it limits, taking all newer ones to be such.
        `least` is the lowest offer on the rest of the stream's way.
        """
        spare, offset, visitors = self._levels.offers
        for resource in uses:
            index, capacity, streams = resource.index, resource.capacity, resource.streams - absent
            held = streams + offset[index]
            share = spare[index] / held if held > 1.0 else spare[index]
            if share < least or share > capacity:
                everyone = streams + visitors[index]
                equal = capacity / everyone if everyone > 1.0 else capacity
                if share < equal or share > capacity:
                    share = equal
                if share < least:
                    least = share
        return least

    def _finish(self, flow: Flow) -> None:
        if flow in self.active:
            self.stop(flow, 0.0)
            flow.resume(True)

    def _ticks(self, tick_s: Callable[[float], float]) -> Generator[simpy.Event, None, None]:
        # Ticks do not depend on when flows start. If they did, each would catch a brief flow, and
        # slow the others for a whole tick on its account.
        env = self.env
        while True:
            now = env.now
            length_s = tick_s(now)
            self._left -= self._rate * (now - self._tick_s)
            self._tick_s, self._next_s = now, now + length_s
            if self._stale or self._freed or self._provisional or self._fresh:
                begun = self._update_slots()
                self._solve()
                self._correct(begun)
            for slot in (self._left < self._rate * length_s).nonzero()[0].tolist():
                delay_s = self._left.item(slot) / self._rate.item(slot)
                env.after(delay_s if delay_s > 0.0 else 0.0, self._finish, self._slots[slot])
            yield env.timeout(length_s)

    def _update_slots(self) -> list[Flow]:
        """Drop the flows that have ended, and take in those that have begun."""
        active = self.active
        new = [flow for flow in self._provisional + self._fresh if flow in active]
        self._provisional, self._fresh, self._stale = [], [], False
        if (short := len(new) - len(self._free) - len(self._freed)) > 0:
            self._free += range(len(self._slots), len(self._slots) + short)
            self._slots += [None] * short
            self._left = np.concatenate((self._left, np.zeros(short)))
            self._streams = np.concatenate((self._streams, np.zeros(short)))
        if self._freed:
            self._free_slots()
        if new:
            self._take_slots(new)
        return new

    def _free_slots(self) -> None:
        freed, old = np.array(self._freed), self._paths
        self._streams[freed], self._left[freed] = 0.0, math.inf
        self._free += self._freed
        self._freed = []
        kept = self._streams[old.owner].nonzero()[0]
        self._paths = Paths(old.owner[kept], old.resource[kept], old.weight[kept])

    def _take_slots(self, new: list[Flow]) -> None:
        slots = []
        for flow in new:
            slots.append(slot := self._free.pop())
            self._left[slot], self._streams[slot] = Flows.left(self, flow), flow.streams
            flow.slot, self._slots[slot] = slot, flow
            if isinstance(flow, FanInFlow):
                _load(flow.sampled_source, -flow.streams)
                self._fan_ins.setdefault(flow.outputs, {})[flow] = slot, *flow.range
        old, added = self._paths, _paths(slots, [flow.uses for flow in new])
        self._paths = Paths(
            np.concatenate((old.owner, added.owner)),
            np.concatenate((old.resource, added.resource)),
            np.concatenate((old.weight, added.weight * self._streams[added.owner])),
        )

    def _correct(self, begun: list[Flow]) -> None:
        """A provisional rate may have missed a slow source. Take back what was moved too fast."""
        for flow in begun:
            if isinstance(flow, FanInFlow) and 2 * (rate := self._rate.item(flow.slot)) < flow.rate:
                self._left[flow.slot] = flow.left - rate * (self._tick_s - flow.since_s)

    def _solve(self) -> None:
        self._rate = np.zeros(len(self._slots))
        if not len(self._paths.owner):
            self._levels.clear()
            return
        rates = self._levels.solve(self._paths, len(self._slots), self._fetches())
        used = self._streams.nonzero()
        self._rate[used] = rates[used] * self._streams[used]

    def _fetches(self) -> FetchArrays | None:
        slots, ranges = [], []
        for outputs, rows in self._fan_ins.items():
            table = np.fromiter(chain.from_iterable(rows.values()), np.int64, 3 * len(rows))
            slots.append(table[::3])
            ranges.append((outputs, table[1::3], table[2::3]))
        if not slots:
            return None
        slot = np.concatenate(slots)
        return FetchArrays(slot, self._streams[slot], *gather(ranges, len(self._serving)))


def _load(uses: Uses, streams: float) -> None:
    for resource, times in uses.items():
        resource.streams += times * streams


def _paths(owners: Iterable[int], uses: list[Uses]) -> Paths:
    """The sparse matrix with a row for each owner, which has these uses."""
    counts = np.fromiter(map(len, uses), np.int64, len(uses))
    rows = np.fromiter(owners, np.int64, len(uses)).repeat(counts)
    resources = map(attrgetter("index"), chain.from_iterable(uses))
    times = chain.from_iterable(map(dict.values, uses))
    return Paths(rows, np.fromiter(resources, np.int64, len(rows)), np.fromiter(times, float))
