"""A plain coordinator: no locality, no backups, no checkpoints, and a barrier between phases."""

from collections import Counter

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
    Tick,
)


class Coordinator:
    def __init__(self, job):
        self.job = job
        self.maps = [Task(MAP, i) for i in range(job.maps)]
        self.reduces = [Task(REDUCE, i) for i in range(job.reduces)]
        self.workers = {}  # name -> its latest Heartbeat, while it counts as alive
        self.heard = {}  # name -> the time of that heartbeat
        self.incarnations = {}
        self.running = {}  # attempt -> worker
        self.listed = {}  # attempt -> when it was given out, or last in a heartbeat
        self.done = {}  # task -> the Done report of its standing commit
        self.counters = {}  # task -> the counters of its last commit
        self.numbers = Counter()
        self.failures = Counter()

    def handle(self, now, event):
        self.out = []
        if isinstance(event, Heartbeat):
            self.on_heartbeat(now, event)
        elif isinstance(event, Tick):
            self.on_tick(now)
        elif isinstance(event, Done | Failed | FetchFailed) and event.attempt in self.running:
            self.on_report(event)
        if all(task in self.done for task in self.reduces or self.maps):
            total = Counter()
            for counters in self.counters.values():
                total.update(counters)
            self.out.append(Finish(dict(total)))
        elif isinstance(event, Tick | Done):
            self.assign(now)
        return self.out

    def on_heartbeat(self, now, beat):
        known = self.incarnations.get(beat.worker, beat.incarnation)
        if beat.incarnation < known:
            return
        if beat.incarnation > known:
            self.lose(beat.worker)
        self.incarnations[beat.worker] = beat.incarnation
        self.workers[beat.worker], self.heard[beat.worker] = beat, now
        for attempt, _progress in beat.running:
            if attempt in self.running:
                self.listed[attempt] = now
            else:
                self.out.append(Kill(beat.worker, attempt))

    def on_tick(self, now):
        timeout_s = self.job.timing.timeout_s
        for worker in list(self.workers):
            if now - self.heard[worker] > timeout_s:
                self.lose(worker)
        for attempt in list(self.running):
            if now - self.listed[attempt] > timeout_s:
                self.kill(attempt)

    def on_report(self, report):
        task = report.attempt.task
        if isinstance(report, Done):
            del self.running[report.attempt]
            self.done[task], self.counters[task] = report, report.counters
            self.out.append(Commit(report.attempt))
            return
        self.kill(report.attempt)
        if isinstance(report, FetchFailed):
            for attempt in report.outputs:
                if attempt.task in self.done and self.done[attempt.task].attempt == attempt:
                    self.revoke(attempt.task)
        elif report.by_user:
            self.failures[task] += 1
            if self.failures[task] >= self.job.max_attempts:
                self.out.append(Fail(report.error))

    def lose(self, worker):
        self.workers.pop(worker, None)
        for attempt in [attempt for attempt, where in self.running.items() if where == worker]:
            self.kill(attempt)
        if self.reduces:  # without reduces, a map's output is final and not on the worker
            for task in self.maps:
                if task in self.done and self.done[task].worker == worker:
                    self.revoke(task)

    def kill(self, attempt):
        self.out.append(Kill(self.running.pop(attempt), attempt))

    def revoke(self, task):
        self.out.append(Revoke(self.done.pop(task).attempt))

    def assign(self, now):
        mapped = all(task in self.done for task in self.maps)
        kind, tasks = (REDUCE, self.reduces) if mapped else (MAP, self.maps)
        reports = [self.done[task] for task in self.maps] if mapped else []
        outputs = [MapOutput(report.attempt, report.worker) for report in reports]
        busy = {attempt.task for attempt in self.running}
        used = Counter(where for a, where in self.running.items() if a.task.kind == kind)
        for task in tasks:
            if task in self.done or task in busy:
                continue
            free = [
                name
                for name, beat in self.workers.items()
                if used[name] < (beat.reduce_slots if mapped else beat.map_slots)
            ]
            if not free:
                return
            worker = min(free, key=used.__getitem__)
            used[worker] += 1
            self.numbers[task] += 1
            attempt = Attempt(task, self.numbers[task], self.job.epoch)
            self.running[attempt], self.listed[attempt] = worker, now
            self.out.append(Run(worker, attempt, outputs))
