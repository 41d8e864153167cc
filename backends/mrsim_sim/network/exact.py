"""The exact model: one flow for each transfer, with max-min fair rates after every change.

The rates come from progressive filling. Raise the rates of all *open* flows together. When a
resource fills, it becomes the `limit` of its open flows, and they keep the rate that they have.

A change opens only the flows that it can affect, which are about a third of those that it is
connected to. Where a flow starts or ends, the flows that its resources limit are opened. Those
may now take more or less of their other resources, so the flows that these limit are opened too,
and so on. All others keep their rates, unless a resource then fills at a rate below theirs. No
flow may be faster there than those that it limits, so they are opened after all.
"""

import math
from collections.abc import Iterable
from heapq import heapify, heappop, heappush
from operator import attrgetter

from mrsim_sim.clock import Alarm, Clock
from mrsim_sim.network.flows import Flow, Flows, Resource

_END_S = attrgetter("end_s")


class ExactFlows(Flows):
    name = "exact"

    def __init__(self, env: Clock) -> None:
        super().__init__(env)
        self._changed: dict[Resource, None] = {}
        self._open = 0  # how many flows have no limit
        self._alarm: Alarm | None = None

    def start(self, flow: Flow) -> None:
        self.active[flow] = None
        self._open += 1
        flow.limit, flow.end_s, flow.loads = None, math.inf, tuple(flow.uses.items())
        for resource, times in flow.loads:
            resource.flows[flow] = times
            resource.streams += times
            self._changed[resource] = None
        self.env.before_moving_on = self.settle

    def stop(self, flow: Flow, left: float) -> None:
        rate, limit = flow.rate, flow.limit
        size = self._retire(flow, left)
        for resource, times in flow.loads:
            resource.carried += size * times
            del resource.flows[flow]
            if not resource.flows:  # so that rounding errors do not add up
                resource.load, resource.streams, resource.is_limit = 0.0, 0.0, False
                continue
            if limit is None:
                resource.streams -= times
            else:
                resource.load -= rate * times
            self._changed[resource] = None
        self._open -= limit is None
        self.env.before_moving_on = self.settle

    def set_capacity(self, resource: Resource, capacity: float) -> None:
        limits = dict.fromkeys(flow.limit for flow in resource.flows if flow.limit)
        self._changed |= self._open_flows(limits)
        resource.capacity, resource.load = capacity, 0.0
        self.env.before_moving_on = self.settle

    def settle(self) -> None:
        changed, self._changed = self._changed, {}
        self._fill(self._open_flows(changed))
        if self._alarm is not None:
            self.env.cancel(self._alarm)
            self._alarm = None
        if self.active and (next_s := min(map(_END_S, self.active))) < math.inf:
            self._alarm = self.env.after(max(0.0, next_s - self.env.now), self._finish, next_s)

    def _open_flows(self, reached: dict[Resource, None]) -> dict[Resource, None]:
        """Open the flows that depend on these resources. Adds all that they use, and returns it."""
        limits = [resource for resource in reached if resource.is_limit]
        for limit in limits:
            limit.is_limit = False
        for limit in limits:  # the list grows
            for flow in limit.flows:
                if flow.limit is limit:
                    flow.limit, rate = None, flow.rate
                    self._open += 1
                    for resource, times in flow.loads:
                        resource.load -= rate * times
                        resource.streams += times
                        reached[resource] = None
                        if resource.is_limit:
                            resource.is_limit = False
                            limits.append(resource)
        return reached

    def _fill(self, resources: Iterable[Resource]) -> None:
        levels = _levels(resources)
        heapify(levels)
        while self._open:
            known, index, full = heappop(levels)
            if full.streams < 1e-9:
                continue
            # Limiting flows elsewhere only ever raises a resource's level, so it may be stale.
            if (level := (full.capacity - full.load) / full.streams) > known:
                heappush(levels, (level, index, full))
                continue
            fastest, its_limit = level * (1 + 1e-9), None
            for flow in full.flows:
                if flow.rate > fastest and flow.limit is not None:
                    fastest, its_limit = flow.rate, flow.limit
            if its_limit:
                for entry in _levels(self._open_flows({its_limit: None})):
                    heappush(levels, entry)
            else:
                self._limit(full, level)

    def _limit(self, full: Resource, rate: float) -> None:
        now, full.is_limit = self.env.now, True
        for flow in full.flows:
            if flow.limit is None:
                flow.limit = full
                self._open -= 1
                for resource, times in flow.loads:
                    resource.load += rate * times
                    resource.streams -= times
                left = flow.left - flow.rate * (now - flow.since_s)
                flow.left = left = left if left > 0.0 else 0.0
                flow.since_s, flow.rate = now, rate
                flow.end_s = now + left / rate if rate > 0.0 else math.inf

    def _finish(self, end_s: float) -> None:
        self._alarm = None
        due_s = max(self.env.now, end_s) * (1 + 1e-12)
        for flow in [flow for flow in self.active if flow.end_s <= due_s]:
            if flow in self.active:
                self.stop(flow, 0.0)
                flow.resume(True)


def _levels(resources: Iterable[Resource]) -> list[tuple[float, int, Resource]]:
    """The rate at which each resource's open flows would fill it."""
    return [((r.capacity - r.load) / r.streams, r.index, r) for r in resources if r.streams > 1e-9]
