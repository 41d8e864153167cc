"""Making an experiment's runs: each distinct run once, and none that is already saved.

A run is known by its key, a digest of its setup, backend, seed and faults. Arms that come to the
same key share the run, and a key that is in the folder's journal is not run again.

The runs come in batches of seeds, and each batch in two rounds:

1. Each comparison's first arm without faults, whose makespan is the span that crashes are spread
   over; and each job on the `local` backend, whose output is the reference.
2. The arms with their faults.

Traces are large, so only one seed's are kept. That seed is picked at the end, as the one most like
the first table, and is run again. On real workers it is picked beforehand.
"""

import copy
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

from mrsim.cluster.faults import Fault
from mrsim.experiments.design import Design
from mrsim.experiments.folder import ResultsFolder, trace_name
from mrsim.experiments.metrics import measure
from mrsim.experiments.provenance import digest
from mrsim.experiments.queues.work import JobQueue, measure_queue
from mrsim.experiments.records import RunOutcome, RunRecord
from mrsim.experiments.setups import Setup, Setups, WatchedFiles, WorkloadWithSize
from mrsim.jobs.job import Job
from mrsim.runtime.api import run
from mrsim.runtime.backend import Backend
from mrsim.runtime.local import LocalBackend
from mrsim.runtime.result import JobFailed, Result
from mrsim.runtime.simulation import simulate
from mrsim.runtime.taskcache import TaskCache
from mrsim.settings import OF_MASTER
from mrsim.system.collector import few_collections
from mrsim.trace import Trace, check
from mrsim.usercode.copying import Snapshot


@dataclass(frozen=True)
class PlannedRun:
    """All that another process needs to make one run."""

    setup: Setup
    backend: Backend
    seed: int = 0
    faults: tuple[Fault, ...] = ()
    traced: bool = False  # whether its trace is kept
    arm: str = ""  # one of the arms that share it, to name in an error
    explained: bool = False  # whether its outcome has its critical path

    @property
    def has_trace(self) -> bool:
        """A queue has one for each job, and none of them is kept."""
        return self.traced and not isinstance(self.setup.work, JobQueue)

    @property
    def settings(self) -> dict[str, Any]:
        return self.setup.settings | {"seed": self.seed, "faults": self.faults or None}

    @cached_property
    def key(self) -> str:
        return digest([self.setup.key, self.backend.name, self.seed, self.faults])


PlannedRuns = dict[tuple[str, int], PlannedRun]  # by arm and seed
EndedRuns = Iterator[tuple[int, tuple[RunOutcome, Trace | None]]]  # each with its index
OnProgress = Callable[[int, int], None]  # is told the runs done, and the runs in all
How = Callable[[list[PlannedRun]], EndedRuns]


class Planner:
    """Plans the runs of any arm and seed on one backend."""

    def __init__(self, setups: Setups, backend: Backend, explained: bool = False) -> None:
        self.setups, self.backend, self._explained = dict(setups), backend, explained
        self.traced_seed: int | None = None
        self._clusters = {arm: setup.cluster(backend) for arm, setup in setups.items()}

    def calm(self, arm: str, seed: int) -> PlannedRun:
        traced = seed == self.traced_seed
        return PlannedRun(self.setups[arm], self.backend, seed, (), traced, arm, self._explained)

    def with_faults(self, arm: str, seed: int, span_s: float | None = None) -> PlannedRun:
        faults = self.setups[arm].faults_for(self._clusters[arm], seed, span_s)
        return replace(self.calm(arm, seed), faults=faults)

    def seed_with_usual_faults(self, seeds: range) -> int:
        """Of the seeds that draw faults, the one whose number of them is nearest the mean."""
        drawing = (
            a for a, each in self.setups.items() if each.draws_crashes or each.straggler_rate
        )
        arm = next(drawing, next(iter(self.setups)))
        fixed = len(self.setups[arm].faults)
        counts = {seed: len(self.with_faults(arm, seed).faults) - fixed for seed in seeds}
        mean = sum(counts.values()) / len(counts)
        return min(counts, key=lambda seed: (not counts[seed], abs(counts[seed] - mean)))


class Sweep:
    def __init__(
        self, folder: ResultsFolder | None, watched: WatchedFiles, progress: OnProgress | None
    ) -> None:
        self._folder, self._watched, self._progress = folder, watched, progress
        self._outcomes = folder.outcomes() if folder else {}
        self._saved = set(self._outcomes)
        self._expected = 0
        self.traces: dict[str, Trace] = {}
        self.done: set[str] = set()
        self.reused: set[str] = set()
        self.spent_s = 0.0  # on runs that were not saved already
        self.made = 0

    def simulate(
        self, design: Design, plan: Planner, seeds: dict[str, range], how: How, twice: bool
    ) -> PlannedRuns:
        """These seeds of each arm. With `twice`, the progress count includes the real runs."""
        batch = [
            (each, arm.name, seed)
            for each in design.comparisons
            for arm in each.arms
            for seed in seeds.get(arm.name, ())
        ]
        calm = {
            (each.arms[0].name, seed): plan.calm(each.arms[0].name, seed)
            for each, arm, seed in batch
            if plan.setups[arm].draws_crashes
        }
        first = [*filter(None, (_reference(plan.setups[arm]) for arm in seeds)), *calm.values()]
        keys = {plan.with_faults(arm, seed).key for _, arm, seed in batch} - self.done
        self._expected = len(self.done | keys | {run.key for run in first}) + len(keys) * twice
        self.make(first, how)
        spans_s = {at: self._outcomes[run.key].measures.makespan_s for at, run in calm.items()}
        runs = {
            (arm, seed): plan.with_faults(arm, seed, spans_s.get((each.arms[0].name, seed)))
            for each, arm, seed in batch
        }
        self.make(runs.values(), how)
        return runs

    def outcome(self, planned: PlannedRun) -> RunOutcome:
        return self._outcomes[planned.key]

    def make(self, runs: Iterable[PlannedRun], how: How) -> None:
        """Give `how` the runs that are still missing, and save each one as it ends."""
        distinct: dict[str, PlannedRun] = {}
        for planned in runs:
            traced = planned.traced or distinct.get(planned.key, planned).traced
            distinct[planned.key] = replace(planned, traced=traced)
        left = [planned for planned in distinct.values() if not self._recall(planned)]
        self._expected = max(self._expected, len(self.done | distinct.keys()))
        self._advance(distinct.keys() - {planned.key for planned in left})
        began_s = time.monotonic()
        for _, (outcome, trace) in how(left):
            self._watched.check()
            self._outcomes[outcome.key] = outcome
            if trace:
                self.traces[outcome.key] = trace
            if self._folder:
                self._folder.keep(outcome, trace)
            self._advance({outcome.key})
        self.spent_s += time.monotonic() - began_s
        self.made += len(left)

    def _recall(self, planned: PlannedRun) -> bool:
        """Whether its outcome is known already, and its trace too if that is wanted."""
        key, folder = planned.key, self._folder
        if key not in self._outcomes:
            return False
        if planned.has_trace and key not in self.traces:
            if not (folder and (trace := folder.trace(key, planned.backend.name))):
                return False
            self.traces[key] = trace
        if key in self._saved:
            self.reused.add(key)
        return True

    def _advance(self, keys: set[str]) -> None:
        repeated = bool(self.done) and keys <= self.done
        self.done |= keys
        if self._progress and not repeated:
            self._progress(len(self.done), self._expected)

    def records(self, design: Design, runs: PlannedRuns, predicted: PlannedRuns) -> list[RunRecord]:
        titles = {arm.name: each.title for each in design.comparisons for arm in each.arms}
        outcomes, records = self._outcomes, []
        for (arm, seed), planned in runs.items():
            outcome, reference = outcomes[planned.key], _reference(planned.setup)
            right = outcome.output == outcomes[reference.key].output if reference else None
            record = RunRecord(
                comparison=titles[arm],
                arm=arm,
                seed=seed,
                factors=design.factors[arm],
                correct=False if outcome.violation else right,
                makespan_s=outcome.makespan_s,
                predicted_s=outcomes[predicted[arm, seed].key].makespan_s if predicted else None,
                measures=outcome.measures_of(planned.setup.job_size),
                error=outcome.error,
                violation=outcome.violation,
                run=planned.key,
                trace=trace_name(planned.key, planned.backend.name) if planned.has_trace else "",
            )
            records.append(record)
        return records


def _reference(setup: Setup) -> PlannedRun | None:
    return PlannedRun(setup.reference, LocalBackend()) if setup.reference else None


# These run in the pool's processes.


@few_collections()
def make_run(planned: PlannedRun, **more: Any) -> tuple[RunOutcome, Trace | None]:
    """`more` are further settings for `mrsim.run`."""
    if isinstance(planned.setup.work, JobQueue):
        return _queue_outcome(planned, planned.setup.work), None
    settings, output, error = planned.settings, "", ""
    try:
        # No run sees what another left in a policy's class or globals, whichever process makes it.
        with Snapshot({k: v for k, v in settings.items() if k in OF_MASTER}).copy() as code:
            result, output = _result_and_output(planned, settings | code | more)
    except JobFailed as failure:
        # That faults stop a job is a result. An error in a job or a policy is a mistake to mend.
        end = failure.trace and failure.trace.end
        if not (planned.faults and failure.trace and end) or end.outcome in ("failed", "broken"):
            raise _mistake(str(failure), planned) from None
        result, error = Result(failure.trace), str(failure)
    traces = *result.earlier, result.trace
    broken = (each for trace in traces if trace.header.has_master for each in check(trace))
    # That a job did not end is in `error` already.
    violation = next((str(each) for each in broken if not (error and each.rule == "ends")), "")
    facts = measure(*traces), output, error, violation
    parts = result.explain().parts if planned.explained and not error else {}
    causes_s = {cause: round(time_s, 4) for cause, time_s in parts.items() if time_s}
    outcome = RunOutcome(planned.key, planned.seed, planned.faults, *facts, causes_s=causes_s)
    return outcome, result.trace if planned.traced else None


def _mistake(error: str, planned: PlannedRun) -> JobFailed:
    where = f'\nThat was in the arm "{planned.arm}", with seed {planned.seed}.'
    return JobFailed(error + where * bool(planned.arm))


def _queue_outcome(planned: PlannedRun, work: JobQueue) -> RunOutcome:
    result, error = work.run(planned.backend, planned.settings), ""
    for job in reversed(result.failed):
        error = f"{job.name}: {job.error}"
        if not planned.faults or job.outcome in ("failed", "broken"):
            raise _mistake(error, planned)
    broken = (str(each) for each in result.check() if not (error and each.rule == "ends"))
    measures, by_size = measure_queue(result)
    facts = measures, "", error, next(broken, "")
    return RunOutcome(planned.key, planned.seed, planned.faults, *facts, by_size=by_size)


def _result_and_output(planned: PlannedRun, settings: dict[str, Any]) -> tuple[Result, str]:
    setup, work, backend = planned.setup, planned.setup.work, planned.backend
    if isinstance(work, WorkloadWithSize):
        return simulate(work.workload, work.size_bytes, backend=backend, **settings), ""
    assert not isinstance(work, JobQueue)
    # A built-in job is known to be deterministic, so no task runs twice on the same input.
    if work.built_in and setup.reference and backend.simulated:
        backend = copy.copy(backend)  # other threads share the original
        backend.task_cache = _task_cache(
            setup.reference.key, settings.get("memory"), threading.get_ident()
        )
    with work.opened() as found:
        job = work.job
        job = replace(job, cost=setup.cost) if setup.cost and isinstance(job, Job) else job
        result = run(job, found, backend=backend, keep_pairs=False, **settings)
    return result, result.output.digest()


@lru_cache(maxsize=16)  # batches come back to each arm in turn
def _task_cache(plan: str, memory: Any, thread: int) -> TaskCache:
    """`memory` does not change a job's output, but it can change what its maps write."""
    return TaskCache()
