"""`mrsim.queue`."""

import itertools
import math
import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from functools import cache, partial
from typing import Any, cast

from msgspec.structs import replace

from mrsim import units
from mrsim.cluster.model import Cluster
from mrsim.core.names import Kind
from mrsim.core.sharing import (
    DEFAULT_SHARING,
    SHARINGS,
    Fifo,
    FixedShares,
    QueueView,
    Sharing,
    Turn,
)
from mrsim.datapath.output import Output
from mrsim.errors import MrsimError
from mrsim.queueing.driver import QueueBackend, QueueDriver
from mrsim.queueing.listing import MAX_JOBS, JobSource, QueuedJob, pool_weights, read_jobs
from mrsim.queueing.result import JobResult, QueueResult
from mrsim.runtime.backend import PREDICTOR, Backend, find_backend
from mrsim.runtime.driver import limit_on_calls
from mrsim.runtime.jobfaults import faults_for
from mrsim.runtime.masters import instance, load_policy
from mrsim.settings import MAX_MACHINES, RecordSettings, Settings, flag_of
from mrsim.trace import Trace
from mrsim.usercode.copying import Snapshot
from mrsim.usercode.errors import user_traceback
from mrsim.usercode.timeout import Interrupt
from mrsim.workloads.model import Sizes

ALONE_TASKS = 50_000  # a longer queue is run a second time, for the slowdowns, only if asked


class FaultsNotBegun(UserWarning):
    """The queue ended before some of its faults were due."""


def queue(
    jobs: JobSource,
    *,
    sharing: Any = DEFAULT_SHARING,
    first: int | str | None = None,
    pools: Mapping[str, float] | None = None,
    alone: bool | None = None,
    overwrite: bool = False,
    backend: str | Backend = "sim",
    progress: Callable[[int, int], None] | None = None,
    **settings: Any,
) -> QueueResult:
    """Run many jobs on one cluster. A job that fails does so alone, and is in `result.failed`.

    `jobs` is a TOML file, a SWIM or Rumen trace, or a list with a dict for each job. `sharing` is
    `fifo`, `fair`, `fixed`, or your own file, class or instance. `pools` gives pools' weights.
    `alone` says whether to run each job by itself too, for its slowdown. The other keywords are
    the cluster, fault and policy options of `mrsim simulate`.

    A backend with real workers runs real jobs, or emulates workloads. Those are simulated first,
    as `result.predicted`.
    """
    engine = find_backend(backend)
    if not engine.runs_queues:
        raise MrsimError(f"The {engine.name} backend runs one job at a time. Use sim or tcp.")
    chosen = engine.settings(settings)
    for name in sorted(chosen.given().keys() & RecordSettings.names()):
        raise MrsimError(f"A queue takes no {flag_of(name)}. In Python, each job has a `trace`.")
    for name in sorted(chosen.given().keys() & {"checkpoint", "resume"}):
        raise MrsimError(f"A checkpoint holds one job, so a queue takes no {flag_of(name)}.")
    count = None if first is None else units.parsed(units.whole(1, MAX_JOBS), first, "--first")
    policy = _sharing(sharing)
    # Only made if a real job needs it, since an emulation's settings may not fit real workers.
    usual = cache(partial(engine.cluster, chosen))
    listed, of_file = read_jobs(jobs, count, chosen, usual, overwrite)
    weights = pool_weights(listed, of_file if pools is None else pools)
    emulated = not engine.simulated and _all_workloads(listed, engine, chosen)
    cluster = engine.cluster_for_workload(chosen) if emulated else usual()
    cluster = replace(cluster, rollout_s=0.0)  # its workers are up already
    run = partial(_run, listed, cluster, weights, overwrite)
    predicted = None
    if emulated:
        simulator, given = find_backend(PREDICTOR), chosen.given()
        common = simulator.settings({name: given[name] for name in given.keys() & Settings.names()})
        with warnings.catch_warnings(action="ignore", category=FaultsNotBegun):
            predicted = run(simulator, common, _sharing(sharing), alone=False)
    if alone is None:
        alone = engine.simulated and sum(job.maps + job.reduces for job in listed) <= ALONE_TASKS
    with engine.keep_workers(chosen) if alone else nullcontext():
        return run(engine, chosen, policy, alone, predicted, progress)


def _all_workloads(jobs: list[QueuedJob], engine: Backend, settings: Settings) -> bool:
    """Refuses what real workers cannot run."""
    first = {isinstance(job.work, Sizes): job for job in reversed(jobs)}
    if len(first) > 1:
        raise MrsimError(
            f"{first[False].name} has real data, and {first[True].name} is a workload, which real "
            "workers emulate on a faster clock. Make two queues, or use --backend sim."
        )
    for job in jobs:
        for name in sorted(job.settings.keys() & engine.refused(settings)):
            raise MrsimError(f"{job.name}: the {engine.name} backend takes no `{name}`. Remove it.")
    return True in first


def _busy_s(predicted: QueueResult) -> float:
    busy_s = until_s = 0.0
    for job in predicted.jobs:
        busy_s += max(0.0, job.ended_s - max(until_s, job.submitted_s))
        until_s = max(until_s, job.ended_s)
    return max(busy_s, 1e-3)


def _run(
    listed: list[QueuedJob],
    cluster: Cluster,
    weights: Mapping[str, float],
    overwrite: bool,
    engine: Backend,
    chosen: Settings,
    sharing: tuple[str, Sharing],
    alone: bool,
    predicted: QueueResult | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> QueueResult:
    policy_name, policy = sharing
    results: dict[int, JobResult] = {}
    make = partial(QueueDriver, engine, cluster, chosen, pools=weights, overwrite=overwrite)
    limit = limit_on_calls(_UsersSharing.order)
    make = partial(make, limit=limit, expected_s=_busy_s(predicted) if predicted else None)

    def execute(driver: QueueDriver) -> QueueDriver:
        try:
            with limit:
                cast(QueueBackend, engine).execute_queue(driver)
        finally:
            driver.discard()
        return driver

    def keep(job: QueuedJob, trace: Trace, output: Output | None) -> None:
        results[id(job)] = JobResult(job, trace, output)
        if progress:
            progress(len(results), len(listed))

    faults = faults_for(cluster, chosen, None).new
    shared = execute(make(listed, keep, sharing=policy, faults=faults))
    if unfired := len(faults) - len(shared.faults_begun):
        warnings.warn(
            f"The queue ended before {units.plural(unfired, 'fault')} could begin. Give a lower "
            "at_s, or an at_fraction.",
            FaultsNotBegun,
            stacklevel=3,
        )
    if shared.overruled and isinstance(policy, _UsersSharing):
        warnings.warn(
            f"{policy_name} left the cluster at a standstill, so `fifo` gave out some slots. Have "
            "`order` yield a waiting job when no map is running.",
            stacklevel=3,
        )
    if alone:
        undisturbed = not faults and not isinstance(policy, FixedShares | _UsersSharing)
        again = _not_yet_alone(listed, results, undisturbed)
        done = itertools.count(len(listed) + 1)

        def keep_time(job: QueuedJob, trace: Trace, _: Output | None) -> None:
            if trace.end and trace.end.outcome == "finished":
                results[id(job)].alone_s = trace.duration_s
            if progress:
                progress(next(done), len(listed) + len(again))

        if again:
            execute(make(listed, keep_time, sharing=Fifo(), one_by_one=again))
    down = (began.fault for began in shared.faults_begun if began.fault.effect == "down")
    crashes = sum(len(fault.victims(cluster)) for fault in down)
    ended = [results[id(job)] for job in listed]
    return QueueResult(ended, policy_name, engine.name, crashes, predicted)


def _not_yet_alone(
    jobs: list[QueuedJob], results: dict[int, JobResult], undisturbed: bool
) -> list[QueuedJob]:
    """The jobs to run again by themselves. One that ran alone and undisturbed needs no more."""
    again, busy_s = [], -math.inf
    for job, next_s in zip(jobs, [*(job.submitted_s for job in jobs[1:]), math.inf], strict=True):
        result = results[id(job)]
        if undisturbed and busy_s <= job.submitted_s and result.ended_s <= next_s:
            result.alone_s = result.response_s if result.finished else None
        elif result.finished:
            again.append(job)
        busy_s = max(busy_s, result.ended_s)
    return again


def _sharing(given: Any) -> tuple[str, Sharing]:
    if parts := re.fullmatch(r"fixed[:= ](.*)", str(given).strip().lower()):
        count = units.parsed(units.whole(1, MAX_MACHINES), parts[1], "The N of --sharing fixed:N")
        return parts[0], FixedShares(count)
    found = load_policy(DEFAULT_SHARING if given is None else given, SHARINGS, "sharing", "order")
    for name, kind in SHARINGS.items():
        if found is kind:
            return name, kind()
    return getattr(found, "__name__", type(found).__name__), _UsersSharing(found)


class _UsersSharing:
    """A copy of the user's policy, so that no run sees another's state."""

    def __init__(self, policy: Any) -> None:
        self._copy = Snapshot(policy, classes_only=True).copy()
        self._policy: Sharing | None = None

    def order(self, view: QueueView, kind: Kind) -> Iterable[Turn]:
        try:
            with self._copy as copied:
                if self._policy is None:
                    self._policy = instance(copied)
                advice = self._policy.order(view, kind)
                return list(advice) if isinstance(advice, Iterable) else advice
        except (Exception, SystemExit, Interrupt) as error:
            # After an Interrupt, `CallLimit` replaces this error with one that names the limit.
            raise MrsimError(
                f"{user_traceback(error)}\nThe sharing policy failed at {view.now:.2f} s."
            ) from None
