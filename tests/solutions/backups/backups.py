"""Back up a task only if a good worker would finish it sooner than the attempts that it has."""

from statistics import median

from mrsim.core import MAP, REDUCE


class Backups:
    def __init__(self):
        self.rates = {}  # worker -> {map attempt: its last rate}

    def choose(self, view, kind):
        for attempts in view.running(MAP).values():
            for attempt in attempts:
                if attempt.rate:
                    self.rates.setdefault(attempt.worker, {})[attempt.attempt] = attempt.rate
        if not self.rates or (kind == REDUCE and view.completed(MAP) < view.job.maps):
            return
        speeds = {worker: median(rates.values()) for worker, rates in self.rates.items()}
        typical = median(speeds.values())
        for task, attempts in view.running(kind).items():
            if all(speeds.get(a.worker, typical) < 0.45 * typical for a in attempts):
                free = [w for w in view.free_workers(kind) if speeds.get(w, 0) >= 0.7 * typical]
                if not free:
                    return
                worker = max(free, key=lambda w: (view.free_slots(w, kind), speeds[w]))
                slowness = speeds[attempts[-1].worker] / typical
                if 1 - attempts[-1].progress > slowness:
                    yield task, worker
