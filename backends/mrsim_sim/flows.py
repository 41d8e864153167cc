"""Max-min fair sharing of CPUs, disks and links, solved exactly after every change."""

import heapq
import math
from collections.abc import Callable

import simpy


class Resource:
    """A disk, a CPU, or one direction of a link."""

    __slots__ = ("capacity", "carried", "flows", "name")

    def __init__(self, name: tuple[str, str], capacity: float) -> None:
        self.name, self.capacity = name, capacity
        self.flows: dict[Flow, float] = {}  # with how many times each passes through
        self.carried = 0.0


class Flow:
    """An amount that passes through all of its resources at one rate, of at most `limit`."""

    __slots__ = ("amount", "done", "end_s", "left", "limit", "meters", "rate", "since_s", "uses")

    def __init__(
        self,
        amount: float,
        uses: dict[Resource, float],
        done: Callable[[], None],
        limit: float = math.inf,
        meters: tuple[str, ...] = (),
    ) -> None:
        self.amount = self.left = amount
        self.uses, self.done, self.limit, self.meters = uses, done, limit, meters
        self.rate, self.since_s, self.end_s = 0.0, 0.0, math.inf

    def progress(self, now: float) -> float:
        left = self.left - self.rate * (now - self.since_s)
        return min(1.0, 1 - left / self.amount) if self.amount else 1.0


class ExactFlows:
    name = "exact"

    def __init__(self, env: simpy.Environment) -> None:
        self._env = env
        self._flows: dict[Flow, None] = {}
        self._changed: dict[Resource, None] = {}
        self._moved: dict[str, float] = {}
        self._alarm: simpy.Event | None = None

    def start(self, flow: Flow) -> None:
        flow.since_s = self._env.now
        self._flows[flow] = None
        for resource, times in flow.uses.items():
            resource.flows[flow] = times
            self.touch(resource)

    def stop(self, flow: Flow) -> None:
        if flow in self._flows:
            self._advance(flow)
            del self._flows[flow]
            for resource, times in flow.uses.items():
                del resource.flows[flow]
                resource.carried += (flow.amount - flow.left) * times
                self.touch(resource)

    def touch(self, resource: Resource) -> None:
        """Its capacity or its flows have changed. All changes of one instant are solved at once."""
        if not self._changed:
            self._env.timeout(0).callbacks.append(self._solve)
        self._changed[resource] = None

    def read_meters(self) -> dict[str, float]:
        """The amount moved under each meter since the last reading."""
        for flow in self._flows:
            self._advance(flow)
        moved, self._moved = self._moved, {}
        return moved

    def _advance(self, flow: Flow) -> None:
        now = self._env.now
        moved = flow.left if now >= flow.end_s else flow.rate * (now - flow.since_s)
        flow.left -= moved
        flow.since_s = now
        for meter in flow.meters:
            self._moved[meter] = self._moved.get(meter, 0.0) + moved

    def _solve(self, _: simpy.Event) -> None:
        resources, self._changed = list(self._changed), {}
        # Only flows that share a resource with a change, however indirectly, can be affected.
        seen, flows = set(resources), dict[Flow, None]()
        for resource in resources:
            for flow in resource.flows:
                if flow not in flows:
                    flows[flow] = None
                    self._advance(flow)
                    for other in flow.uses:
                        if other not in seen:
                            seen.add(other)
                            resources.append(other)
        now = self._env.now
        for flow, rate in fair_rates(resources, list(flows)).items():
            flow.rate = rate
            flow.end_s = now + flow.left / rate if rate > 0 else math.inf
        next_s = min((flow.end_s for flow in self._flows), default=math.inf)
        self._alarm = None
        if next_s < math.inf:
            self._alarm = self._env.timeout(max(0.0, next_s - now), next_s)
            self._alarm.callbacks.append(self._finish)

    def _finish(self, alarm: simpy.Event) -> None:
        if alarm is not self._alarm:
            return
        due_s = max(self._env.now, alarm.value) * (1 + 1e-12)  # type: ignore[type-var,operator]
        for flow in [flow for flow in self._flows if flow.end_s <= due_s]:
            if flow in self._flows:
                flow.end_s = self._env.now
                self.stop(flow)
                flow.done()


def fair_rates(resources: list[Resource], flows: list[Flow]) -> dict[Flow, float]:
    """Progressive filling: raise all rates together, and fix those of each resource that fills."""
    spare = {resource: resource.capacity for resource in resources}
    users = {resource: sum(resource.flows.values()) for resource in resources}
    limits: list[tuple[float, int, Resource | Flow]] = [
        (r.capacity / users[r], n, r) for n, r in enumerate(resources) if r.flows
    ]
    limits += [(f.limit, -1 - n, f) for n, f in enumerate(flows) if f.limit < math.inf]
    heapq.heapify(limits)
    rates: dict[Flow, float] = {}
    while len(rates) < len(flows):
        level, order, what = heapq.heappop(limits)
        if isinstance(what, Resource):
            if users[what] < 1e-9:
                continue
            # Fixing flows elsewhere only ever raises a resource's level, so it may be stale.
            if (actual := spare[what] / users[what]) > level * (1 + 1e-12):
                heapq.heappush(limits, (actual, order, what))
                continue
        for flow in what.flows if isinstance(what, Resource) else (what,):
            if flow not in rates:
                rates[flow] = level
                for resource, times in flow.uses.items():
                    spare[resource] -= level * times
                    users[resource] -= times
    return rates
