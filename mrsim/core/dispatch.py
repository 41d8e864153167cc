"""Handing out work: ask the policies, and pass on only the advice that is sound."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import zip_longest

from mrsim.core.names import MAP, TASK_KINDS, Attempt, Kind, Task
from mrsim.core.placement import LocalityFirst
from mrsim.core.tables import Member, Phase, Running, Tables
from mrsim.core.view import AttemptView, Backups, Placement, View
from mrsim.errors import MrsimError

MAX_RESTARTS = 10  # how often a policy may stop a task's oldest attempt, so that every task ends

Assignment = tuple[Phase, int, Member]


class Dispatcher:
    """Yields assignments. The master opens each one before it asks for the next."""

    def __init__(self, tables: Tables, placement: Placement, backups: Backups) -> None:
        self._tables, self._view = tables, View(tables)
        self._placement, self._backups = placement, backups
        self._maps_ran_s = self._reduces_ran_s = 0.0
        self._declined = (0, 0)  # the idle reduces and free workers that the policy last left
        self._restarts: Counter[Task] = Counter()

    def maps(self, workers: Iterable[Member]) -> Iterable[Assignment]:
        tables, phase = self._tables, self._tables.maps
        if phase.running or not phase.idle:
            self._maps_ran_s = tables.now
        if not phase.idle or not (slots := _slots(phase, workers)):
            return ()
        policy = LocalityFirst() if self._overruled(self._maps_ran_s) else self._placement
        return self._sound(phase, policy.place(self._view, slots))

    def reduces(self, tick: bool) -> Iterable[Assignment]:
        tables, phase = self._tables, self._tables.reduces
        if phase.running or not tables.maps.complete:
            self._reduces_ran_s = tables.now
        if not phase.idle or not phase.free:
            return ()
        early = len(tables.maps.done) < tables.job.slow_start * tables.job.maps
        return () if early else self._place_reduces(phase, tick)

    def _place_reduces(self, phase: Phase, tick: bool) -> Iterator[Assignment]:
        place = getattr(self._placement, "place_reduces", None)
        if place is None or self._overruled(self._reduces_ran_s):
            while phase.idle and phase.free:
                for worker in _spread(list(phase.free.values()), len(phase.idle)):
                    yield phase, next(iter(phase.idle)), worker
        elif tick or self._declined != (len(phase.idle), len(phase.free)):
            yield from self._sound(phase, place(self._view, _slots(phase, phase.free.values())))
            self._declined = len(phase.idle), len(phase.free)

    def _sound(self, phase: Phase, advice: Iterable[object] | None) -> Iterator[Assignment]:
        for each in _each(advice):
            index, name = _placed(each, phase.kind)
            if index in phase.idle and name in phase.free:
                yield phase, index, phase.free[name]
                if phase.kind == MAP:
                    self._maps_ran_s = self._tables.now
            if not phase.idle or not phase.free:
                return

    def _overruled(self, ran_s: float) -> bool:
        """A policy may leave slots empty, but the default takes over if none is used for long."""
        return self._tables.now - ran_s > 3 * self._tables.job.timing.timeout_s

    def excuse(self, kind: Kind) -> None:
        """Hold the time until now against no policy."""
        if kind == MAP:
            self._maps_ran_s = self._tables.now
        else:
            self._reduces_ran_s = self._tables.now

    def stops(self) -> Iterator[Running]:
        """The attempts that the backup policy wants killed. The master kills each in turn."""
        if (stop := getattr(self._backups, "stop_attempts", None)) is None:
            return
        for kind, phase in self._tables.phases.items():
            for attempt in map(_stopped, _each(stop(self._view, kind) if phase.running else ())):
                run, task = self._tables.running.get(attempt), attempt.task
                if run is None or task.kind != kind:
                    continue
                if run is phase.running[task.index][0]:
                    if self._restarts[task] == MAX_RESTARTS:
                        continue
                    self._restarts[task] += 1
                yield run

    def backups(self, kinds: Iterable[Kind] = TASK_KINDS) -> Iterator[Assignment]:
        for kind in kinds:
            phase = self._tables.phases[kind]
            if not phase.running or not phase.free:
                continue
            for task, name in map(_chosen, _each(self._backups.choose(self._view, kind))):
                if task.kind == kind and (worker := self._backup_worker(phase, task.index, name)):
                    yield phase, task.index, worker
                if not phase.free:
                    break

    def _backup_worker(self, phase: Phase, index: int, name: str | None) -> Member | None:
        taken = {run.worker.name for run in phase.running.get(index, ())}
        if not taken:
            return None
        holders = self._tables.job.holders(index) if phase.kind == MAP else ()
        choices: tuple[Iterable[str], ...] = (holders, phase.free) if name is None else ([name],)
        sound = (n for names in choices for n in names if n in phase.free and n not in taken)
        return next((phase.free[n] for n in sound), None)


def _slots(phase: Phase, workers: Iterable[Member]) -> list[str]:
    """One slot of each worker before the second of any, so that few tasks spread out."""
    kind, free = phase.kind, phase.free
    each = [[w.name] * (w.slots[kind] - w.used[kind]) for w in workers if w.name in free]
    if len(each) == 1:
        return each[0]
    return [name for names in zip_longest(*each) for name in names if name is not None]


def _spread(workers: list[Member], count: int) -> list[Member]:
    """The first `count` workers, but no more of one rack than its share: they have one uplink."""
    if len(workers) == 1:
        return workers
    sizes, taken = Counter(worker.rack for worker in workers), Counter[str]()
    chosen = []
    for worker in workers:
        if taken[worker.rack] < count * sizes[worker.rack] / len(workers):
            taken[worker.rack] += 1
            chosen.append(worker)
    return chosen[:count]


# Advice of the wrong type is a bug in the policy, so it is an error. If it were ignored, the run
# would seem to measure a policy that in fact had no effect.


def _each(advice: Iterable[object] | None) -> Iterable[object]:
    if advice is not None and not hasattr(advice, "__iter__"):
        raise MrsimError(f"A policy returned {advice!r}. Write `yield` in place of `return`.")
    return advice or ()


def _placed(advice: object, kind: str) -> tuple[int, str]:
    match advice:
        case (index, worker) if isinstance(worker, str) and hasattr(index, "__index__"):
            return int(index), worker  # NumPy's integers too
    raise MrsimError(f"The placement policy gave {advice!r}. Yield ({kind} index, worker's name).")


def _chosen(advice: object) -> tuple[Task, str | None]:
    match advice:
        case Task():
            return advice, None
        case (Task() as task, (str() | None) as worker):
            return task, worker
    raise MrsimError(
        f"The backup policy gave {advice!r}. Yield a task of view.running(kind), "
        "or (task, worker's name)."
    )


def _stopped(advice: object) -> Attempt:
    match advice:
        case AttemptView():
            return advice.attempt
        case Attempt():
            return advice
    raise MrsimError(
        f"The backup policy's `stop_attempts` gave {advice!r}. Yield one of the attempts that "
        "view.running(kind) lists for a task."
    )
