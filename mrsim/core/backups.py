"""Backup policies: which running tasks get a second attempt (§3.6)."""

import math
from collections.abc import Callable, Iterator

from mrsim.core.names import MAP, REDUCE, Kind, Task
from mrsim.core.view import Backups, View


class NoBackups:
    """Wait for stragglers."""

    def choose(self, view: View, kind: Kind) -> Iterator[Task]:
        yield from ()


class PaperBackups:
    """The paper's rule: when a phase is close to its end, back up all that is still running."""

    def __init__(self, tail: float = 0.1) -> None:
        self.tail = tail

    def choose(self, view: View, kind: Kind) -> Iterator[Task]:
        total, done = view.job.count(kind), view.completed(kind)
        if view.idle(kind) or not done or total - done > max(1, self.tail * total):
            return
        if kind == REDUCE and view.completed(MAP) < view.job.maps:
            return  # a second attempt would wait for the same maps
        yield from (task for task, attempts in view.running(kind).items() if len(attempts) == 1)


class HadoopBackups:
    """Early Hadoop: back up a task that has run a minute and lags 0.2 behind its phase's mean."""

    def __init__(self, lag: float = 0.2, after_s: float = 60.0) -> None:
        self.lag, self.after_s = lag, after_s

    def choose(self, view: View, kind: Kind) -> Iterator[Task]:
        if view.idle(kind):
            return
        running = view.running(kind)
        under_way = sum(max(a.progress for a in attempts) for attempts in running.values())
        mean = (view.completed(kind) + under_way) / view.job.count(kind)
        for task, (first, *backups) in running.items():
            old = view.now - first.started_s >= self.after_s
            if not backups and old and first.progress < mean - self.lag:
                yield task


class LateBackups:
    """LATE (Zaharia et al., OSDI 2008): back up the slow task that will end last, on a fast worker.

    Tasks and workers are slow if they are in the lowest `slow` share, by rate of progress and by
    work done. Backups take at most `cap` of the slots.
    """

    def __init__(self, slow: float = 0.25, cap: float = 0.1) -> None:
        self.slow, self.cap = slow, cap

    def choose(self, view: View, kind: Kind) -> Iterator[tuple[Task, str]]:
        if view.idle(kind) or (kind == REDUCE and view.completed(MAP) < view.job.maps):
            return
        running = view.running(kind).values()
        room = max(1, int(self.cap * view.slots(kind))) - sum(len(runs) > 1 for runs in running)
        # A rate means little until the attempt has been heard of for a while.
        settled_s = view.job.timing.heartbeat_s
        rated = [a for runs in running for a in runs if a.reported_s - a.started_s >= settled_s]
        rates = [attempt.rate for attempt in rated]
        if mean_s := view.mean_duration_s(kind):
            rates += [1 / mean_s] * min(view.completed(kind), view.slots(kind))
        if room <= 0 or not rated:
            return
        slow_rate, alone = _quantile(rates, self.slow), {r[0] for r in running if len(r) == 1}
        late = [attempt for attempt in rated if attempt in alone and attempt.rate < slow_rate]
        if not late:
            return
        late.sort(key=lambda a: a.rate / max(1 - a.progress, 1e-9))  # longest time left first
        work = {worker: view.work_done(worker) for worker in view.workers()}
        slow_work = _quantile(list(work.values()), self.slow)
        fast = [worker for worker in view.free_workers(kind) if work[worker] >= slow_work]
        for attempt in late[:room]:
            free = (w for w in fast if w != attempt.worker and view.free_slots(w, kind))
            if worker := next(free, None):
                yield attempt.attempt.task, worker


def _quantile(values: list[float], share: float) -> float:
    return sorted(values)[min(math.ceil(share * len(values)), len(values) - 1)]


BACKUPS: dict[str, Callable[[], Backups]] = {
    "none": NoBackups,
    "paper": PaperBackups,
    "hadoop": HadoopBackups,
    "late": LateBackups,
}
DEFAULT_BACKUPS = "late"  # the best in benchmarks/policies.py
