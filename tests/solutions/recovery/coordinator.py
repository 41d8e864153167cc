"""A coordinator that survives its own crash.

It keeps one record for each task and each worker, starts reduces while maps still run, and takes
a late result if nothing better has come. Its checkpoints are a log of commits and revocations.
"""

from collections import Counter
from dataclasses import dataclass, field

from mrsim import core
from mrsim.core import MAP, REDUCE, Attempt, MapOutput, Task


@dataclass
class Worker:
    incarnation: int
    heard_s: float
    slots: dict = field(default_factory=dict)  # empty while it is failed, or not yet heard from
    given: set = field(default_factory=set)  # every attempt of this incarnation


@dataclass
class State:
    attempt: Attempt | None = None  # None while the task is idle
    worker: str = ""
    completed: bool = False
    seen_s: float = 0.0
    counters: dict = field(default_factory=dict)

    @property
    def running(self):
        return self.attempt is not None and not self.completed


class Coordinator:
    def __init__(self, job):
        self.job, self.workers, self.serial = job, {}, 0
        self.failures = Counter()
        self.tasks = {
            Task(kind, i): State() for kind in (MAP, REDUCE) for i in range(job.count(kind))
        }

    def of(self, kind):
        return [state for task, state in self.tasks.items() if task.kind == kind]

    def handle(self, now, event):
        self.now = now
        yield from getattr(self, f"on_{type(event).__name__.lower()}")(event)
        if all(state.completed for state in self.of(REDUCE) or self.of(MAP)):
            total = Counter()
            for state in self.tasks.values():
                total.update(state.counters)
            yield core.Finish(dict(total))
        elif not isinstance(event, core.Failed):
            yield from self.assign()

    def on_restarted(self, event):
        for entry in event.checkpoints:
            task = Task(*entry["task"])
            if "attempt" in entry:
                attempt = Attempt(task, *entry["attempt"])
                self.tasks[task] = State(attempt, entry["worker"], True, counters=entry["counters"])
                self.workers[entry["worker"]] = Worker(entry["incarnation"], self.now)
            else:
                self.tasks[task].attempt, self.tasks[task].completed = None, False
        for state in self.tasks.values():
            if state.completed:
                yield core.Commit(state.attempt)

    def on_heartbeat(self, beat):
        worker = self.workers.setdefault(beat.worker, Worker(beat.incarnation, self.now))
        if beat.incarnation < worker.incarnation:
            return
        if beat.incarnation > worker.incarnation:
            yield from self.give_up_on(beat.worker)
            worker = self.workers[beat.worker] = Worker(beat.incarnation, self.now)
        worker.heard_s, worker.slots = self.now, {MAP: beat.map_slots, REDUCE: beat.reduce_slots}
        for attempt, _ in beat.running:
            state = self.tasks[attempt.task]
            if state.attempt != attempt or state.completed:
                yield core.Kill(beat.worker, attempt)
                continue
            state.seen_s = self.now
            if attempt.task.kind == REDUCE:  # every time, since an Announce can be lost
                yield core.Announce(beat.worker, attempt, self.outputs())

    def on_tick(self, _):
        overdue_s = self.now - self.job.timing.timeout_s
        for name, worker in self.workers.items():
            if worker.heard_s < overdue_s:
                worker.slots = {}
                yield from self.give_up_on(name)
        for state in self.tasks.values():
            if state.running and state.seen_s < overdue_s:
                yield from self.make_idle(state)

    def on_done(self, done):
        attempt, worker = done.attempt, self.workers.get(done.worker)
        state = self.tasks[attempt.task]
        if state.completed or not worker or not worker.slots or attempt not in worker.given:
            return
        worker.given.remove(attempt)
        if state.running and state.attempt != attempt:
            yield from self.make_idle(state)
        self.tasks[attempt.task] = State(attempt, done.worker, True, counters=done.counters)
        yield core.Checkpoint(
            {
                "task": [attempt.task.kind, attempt.task.index],
                "attempt": [attempt.number, attempt.epoch],
                "worker": done.worker,
                "incarnation": worker.incarnation,
                "counters": done.counters,
            }
        )
        yield core.Commit(attempt)

    def on_failed(self, failed):
        state = self.tasks[failed.attempt.task]
        if state.running and state.attempt == failed.attempt:
            yield from self.make_idle(state)
            self.failures[failed.attempt.task] += failed.by_user
            if self.failures[failed.attempt.task] >= self.job.max_attempts:
                yield core.Fail(failed.error)

    def on_fetchfailed(self, report):
        reducer = self.tasks[report.attempt.task]
        if not reducer.running or reducer.attempt != report.attempt:
            return
        for attempt in report.outputs:
            if self.tasks[attempt.task].attempt == attempt:
                yield from self.make_idle(self.tasks[attempt.task])

    def give_up_on(self, name):
        for task, state in self.tasks.items():
            on_its_disk = state.completed and task.kind == MAP and self.job.reduces
            if state.worker == name and (state.running or on_its_disk):
                yield from self.make_idle(state)

    def make_idle(self, state):
        attempt = state.attempt
        if state.completed:
            yield core.Checkpoint({"task": [attempt.task.kind, attempt.task.index]})
            yield core.Revoke(attempt)
        else:
            yield core.Kill(state.worker, attempt)
        state.attempt, state.completed = None, False

    def outputs(self):
        return [MapOutput(state.attempt, state.worker) for state in self.of(MAP) if state.completed]

    def assign(self):
        for kind in (MAP, REDUCE):
            idle = [t for t, state in self.tasks.items() if t.kind == kind and not state.attempt]
            used = Counter(state.worker for state in self.of(kind) if state.running)
            for name, worker in self.workers.items() if idle else ():
                for _ in range(min(len(idle), worker.slots.get(kind, 0) - used[name])):
                    self.serial += 1
                    attempt = Attempt(idle.pop(), self.serial, self.job.epoch)
                    state = self.tasks[attempt.task]
                    state.attempt, state.worker, state.seen_s = attempt, name, self.now
                    worker.given.add(attempt)
                    yield core.Run(name, attempt, self.outputs() if kind == REDUCE else ())
