"""The faults that one job meets. The jobs of a chain share one clock and one cluster."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from mrsim.cluster.faults import Fault, Loss, duration_s
from mrsim.cluster.model import Cluster
from mrsim.cluster.schedules import draw_faults, read_faults, resolve
from mrsim.settings import Settings
from mrsim.trace import Trace
from mrsim.trace.records import FaultBegan


class JobFaults(NamedTuple):
    inherited: tuple[Fault, ...]  # under way since an earlier job, with the time they have left
    new: tuple[Fault, ...]


class FaultTimer:
    """The faults that have yet to begin, at a time or at a fraction of `tasks`."""

    def __init__(self, faults: Sequence[Fault], tasks: int) -> None:
        # Both lists end with the next fault to fire. A fraction fires before the last commit.
        self._by_time = [(f.at_s or 0.0, f) for f in faults if f.at_fraction is None]
        self._by_tasks = [
            (min(int(f.at_fraction * tasks), tasks - 1), f)
            for f in faults
            if f.at_fraction is not None
        ]
        for waiting in (self._by_time, self._by_tasks):
            waiting.sort(key=lambda pair: pair[0])
            waiting.reverse()

    @property
    def next_s(self) -> float:
        return self._by_time[-1][0] if self._by_time else math.inf

    def due(self, now: float, committed: int) -> list[Fault]:
        due = []
        while self._by_time and self._by_time[-1][0] <= now:
            due.append(self._by_time.pop()[1])
        while self._by_tasks and self._by_tasks[-1][0] <= committed:
            due.append(self._by_tasks.pop()[1])
        return due

    def remove(self, fault: Fault) -> None:
        self._by_time = [pair for pair in self._by_time if pair[1] != fault]
        self._by_tasks = [pair for pair in self._by_tasks if pair[1] != fault]


def faults_for(cluster: Cluster, settings: Settings, previous: Trace | None) -> JobFaults:
    """`previous` is the trace of the job before this one in a chain."""
    rates = {"fail_rate": settings.fail_rate, "rack_fail_rate": settings.rack_fail_rate}
    if previous is None:
        drawn = draw_faults(cluster, settings.seed, straggler_rate=settings.straggler_rate, **rates)
        return JobFaults((), resolve((*read_faults(settings.faults or ()), *drawn), cluster))
    end_s, began = previous.duration_s, list(previous.of(FaultBegan))
    inherited = [replace(f, at_s=0.0, at_fraction=None) for f in under_way(began, end_s)]
    waiting = Counter(previous.faults) - Counter(record.fault for record in began)
    later = [replace(f, at_s=max(0.0, f.at_s - end_s)) if f.at_s else f for f in waiting.elements()]
    # The stragglers are inherited, but each job is a new chance to crash.
    crashes = draw_faults(surviving(cluster, inherited), settings.seed, **rates)
    return JobFaults(tuple(inherited), (*later, *resolve(crashes, cluster)))


def under_way(faults: Iterable[FaultBegan], now: float) -> Iterator[Fault]:
    """Those that have not ended, each with the time that it has left."""
    for began in faults:
        if (lasts_s := duration_s(began.fault)) is None:
            yield began.fault
        elif (left_s := began.t + lasts_s - now) > 0:
            yield replace(began.fault, duration_s=min(left_s, lasts_s))


def surviving(cluster: Cluster, faults: Iterable[Fault]) -> Cluster:
    """The cluster without the machines that these faults take for good."""
    lost = {fault.machine for fault in faults if isinstance(fault, Loss)}
    alive = tuple(machine for machine in cluster.machines if machine.name not in lost)
    return replace(cluster, machines=alive) if lost and alive else cluster
