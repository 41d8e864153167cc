"""The master's data structures (§3.2), indexed so that no decision scans all tasks or workers."""

from collections import OrderedDict, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from mrsim.core.messages import Done
from mrsim.core.names import MAP, REDUCE, TASK_KINDS, Attempt, JobSpec, Kind, Task


@dataclass(slots=True, eq=False)
class Running:
    """An attempt that the master is waiting for."""

    attempt: Attempt
    worker: "Member"
    started_s: float
    seen_s: float  # when a heartbeat last listed it
    progress: float = 0.0
    told: int = 0  # a reduce: how much of the log it has been sent
    missed: frozenset[int] = frozenset()  # a reduce: maps rerun because it could not fetch them


@dataclass(slots=True, eq=False)
class Member:
    """The master's record of one incarnation of a worker."""

    name: str
    incarnation: int
    heard_s: float
    rack: str = ""
    slots: dict[Kind, int] = field(default_factory=lambda: dict.fromkeys(TASK_KINDS, 0))
    used: dict[Kind, int] = field(default_factory=lambda: dict.fromkeys(TASK_KINDS, 0))
    running: dict[Attempt, Running] = field(default_factory=dict)
    outputs: dict[int, None] = field(default_factory=dict)  # completed maps on its disk
    completed: int = 0


class Phase:
    """The tasks of one kind. Each is in exactly one of `idle`, `held`, `running` and `done`."""

    def __init__(self, kind: Kind, count: int) -> None:
        self.kind, self.count = kind, count
        self.idle = OrderedDict.fromkeys(range(count))
        self.held: list[int] = []  # idle again at the next tick
        self.running: dict[int, list[Running]] = {}
        self.done: dict[int, Done] = {}
        self.attempts = [0] * count
        self.free: OrderedDict[str, Member] = OrderedDict()  # workers with a free slot
        self.busy_s = 0.0  # summed over `timed` successful attempts
        self.timed = 0

    @property
    def complete(self) -> bool:
        return len(self.done) == self.count


class Tables:
    def __init__(self, job: JobSpec) -> None:
        self.job = job
        self.now = 0.0
        self.maps, self.reduces = Phase(MAP, job.maps), Phase(REDUCE, job.reduces)
        self.phases: dict[Kind, Phase] = {MAP: self.maps, REDUCE: self.reduces}
        self.running: dict[Attempt, Running] = {}
        self.alive: OrderedDict[str, Member] = OrderedDict()  # longest silent first
        self.resting: dict[str, float] = {}  # workers that get no task until then
        self.slots: dict[Kind, int] = dict.fromkeys(TASK_KINDS, 0)
        self.partition_bytes: dict[int, tuple[int, ...]] = {}  # of each map that has reported them
        # Stacks of maps by where their splits lie. Maps that are not idle are dropped when met.
        self.on_worker: defaultdict[str, list[int]] = defaultdict(list)
        self.in_rack: defaultdict[str, list[int]] = defaultdict(list)
        self._index_by_place(reversed(range(job.maps)))

    def _index_by_place(self, maps: Iterable[int]) -> None:
        job, on_worker, in_rack = self.job, self.on_worker, self.in_rack
        for index in maps:
            for holder in job.holders(index):
                on_worker[holder].append(index)
                in_rack[job.racks.get(holder, "")].append(index)

    def workers(self) -> list[str]:
        return list(self.alive)

    def silent(self, worker: str) -> bool:
        member = self.alive.get(worker)
        return not member or self.now - member.heard_s > 1.5 * self.job.timing.heartbeat_s

    def make_idle(self, phase: Phase, index: int) -> None:
        """Put a task back, at the front: others may be waiting for it."""
        phase.idle[index] = None
        phase.idle.move_to_end(index, last=False)
        if phase is self.maps:
            self._index_by_place([index])

    def set_slots(self, worker: Member, slots: dict[Kind, int]) -> None:
        for kind in TASK_KINDS:
            self.slots[kind] += slots[kind] - worker.slots[kind]
        worker.slots = slots
        self.update_free(worker)

    def update_free(self, worker: Member) -> None:
        for kind, phase in self.phases.items():
            if worker.used[kind] < worker.slots[kind] and worker.name not in self.resting:
                phase.free[worker.name] = worker
            else:
                phase.free.pop(worker.name, None)

    def open(self, phase: Phase, index: int, worker: Member) -> Running:
        """Give a new attempt of a task one of the worker's slots."""
        phase.attempts[index] += 1
        attempt = Attempt(Task(phase.kind, index), phase.attempts[index], self.job.epoch)
        run = Running(attempt, worker, self.now, self.now)
        self.running[attempt] = worker.running[attempt] = run
        phase.idle.pop(index, None)
        phase.running.setdefault(index, []).append(run)
        self._occupy(run)
        return run

    def _occupy(self, run: Running) -> None:
        worker, kind = run.worker, run.attempt.task.kind
        worker.used[kind] += 1
        if worker.used[kind] < worker.slots[kind]:
            self.phases[kind].free.move_to_end(worker.name)
        else:
            del self.phases[kind].free[worker.name]

    def _vacate(self, run: Running) -> None:
        worker, kind = run.worker, run.attempt.task.kind
        worker.used[kind] -= 1
        if worker.slots[kind] and worker.name not in self.resting:
            self.phases[kind].free[worker.name] = worker

    def close(self, run: Running) -> bool:
        """Free an attempt's slot. Returns whether it was its task's last."""
        task = run.attempt.task
        del self.running[run.attempt], run.worker.running[run.attempt]
        self._vacate(run)
        running = self.phases[task.kind].running
        runs = running[task.index]
        runs.remove(run)
        if not runs:
            del running[task.index]
        return not runs
