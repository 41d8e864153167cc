"""A master built on leases, written from the lab's handout.

Workers and attempts each hold a lease that a heartbeat renews. An event only updates the tables;
`settle` then ends the leases that ran out, and hands out whatever is neither done nor running.
"""

from collections import Counter
from dataclasses import dataclass

from mrsim.core import (
    MAP,
    REDUCE,
    Attempt,
    Commit,
    Done,
    Fail,
    Failed,
    FetchFailed,
    Finish,
    Heartbeat,
    Kill,
    MapOutput,
    Revoke,
    Run,
    Task,
)


@dataclass
class Lease:
    worker: str
    renewed_s: float


class Coordinator:
    def __init__(self, job):
        self.job = job
        self.maps = [Task(MAP, index) for index in range(job.maps)]
        self.reduces = [Task(REDUCE, index) for index in range(job.reduces)]
        self.beats = {}  # worker: its latest Heartbeat, kept when it is given up
        self.alive = {}  # worker: when it was last heard
        self.leases = {}  # attempt that is waited for: Lease
        self.commits = {}  # task: MapOutput
        self.counters = {}  # task: those of its latest commit
        self.started = Counter()
        self.failures = Counter()

    def handle(self, now, event):
        if isinstance(event, Heartbeat):
            yield from self.hear(now, event)
        elif isinstance(event, Done | Failed | FetchFailed) and event.attempt in self.leases:
            self.alive[event.worker] = now
            task = event.attempt.task
            if isinstance(event, Done):
                del self.leases[event.attempt]
                self.commits[task] = MapOutput(event.attempt, event.worker)
                self.counters[task] = event.counters
                yield Commit(event.attempt)
            else:
                yield self.drop(event.attempt)
            if isinstance(event, FetchFailed):
                yield from self.revoke(lambda output: output.attempt in event.outputs)
            if isinstance(event, Failed) and event.by_user:
                self.failures[task] += 1
                if self.failures[task] >= self.job.max_attempts:
                    yield Fail(f"{task} keeps failing: {event.error}")
                    return
        yield from self.settle(now)

    def hear(self, now, beat):
        known = self.beats.get(beat.worker, beat).incarnation
        if beat.incarnation < known:
            return
        if beat.incarnation > known:
            yield from self.bury(beat.worker)
        self.beats[beat.worker] = beat
        self.alive[beat.worker] = now
        for attempt, _ in beat.running:
            if attempt in self.leases:
                self.leases[attempt].renewed_s = now
            else:
                yield Kill(beat.worker, attempt)

    def drop(self, attempt):
        return Kill(self.leases.pop(attempt).worker, attempt)

    def revoke(self, is_lost):
        for task in self.maps if self.reduces else ():
            if task in self.commits and is_lost(self.commits[task]):
                yield Revoke(self.commits.pop(task).attempt)

    def bury(self, worker):
        self.alive.pop(worker, None)
        yield from [
            self.drop(a) for a, lease in list(self.leases.items()) if lease.worker == worker
        ]
        yield from self.revoke(lambda output: output.worker == worker)

    def all_committed(self, tasks):
        return all(task in self.commits for task in tasks)

    def settle(self, now):
        if self.all_committed(self.reduces or self.maps):
            total = Counter()
            for counters in self.counters.values():
                total.update(counters)
            yield Finish(dict(total))
            return
        oldest_s = now - self.job.timing.timeout_s
        for worker in [worker for worker, heard_s in self.alive.items() if heard_s < oldest_s]:
            yield from self.bury(worker)
        for attempt in [a for a, lease in self.leases.items() if lease.renewed_s < oldest_s]:
            yield self.drop(attempt)
        if self.all_committed(self.maps):
            outputs = [self.commits[task] for task in self.maps]
            yield from self.assign(now, REDUCE, self.reduces, outputs)
        else:
            yield from self.assign(now, MAP, self.maps, ())

    def assign(self, now, kind, tasks, outputs):
        running = {attempt.task for attempt in self.leases}
        idle = [task for task in tasks if task not in self.commits and task not in running]
        used = Counter(lease.worker for a, lease in self.leases.items() if a.task.kind == kind)
        free = []
        for worker in self.alive:
            beat = self.beats[worker]
            free += [worker] * (
                (beat.map_slots if kind == MAP else beat.reduce_slots) - used[worker]
            )
        for task, worker in zip(idle, free, strict=False):
            self.started[task] += 1
            attempt = Attempt(task, self.started[task], self.job.epoch)
            self.leases[attempt] = Lease(worker, now)
            yield Run(worker, attempt, outputs)
