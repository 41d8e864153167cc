"""An arm that runs many jobs on one cluster. It is judged by their mean response time."""

import os
import warnings
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from msgspec.structs import replace

from mrsim.core.sharing import DEFAULT_SHARING
from mrsim.datapath.plan import Plan
from mrsim.errors import MrsimError
from mrsim.experiments.metrics import Measures, measure
from mrsim.experiments.parts import Values
from mrsim.experiments.provenance import digest, files_named, identity_of, identity_of_file
from mrsim.experiments.spec import label
from mrsim.queueing.api import FaultsNotBegun, queue
from mrsim.queueing.listing import (
    QueuedJob,
    TraceWindow,
    is_made_up,
    is_trace,
    read_jobs,
    windows_of,
)
from mrsim.queueing.result import SMALL_MAPS, JobResult, QueueResult
from mrsim.runtime.backend import Backend
from mrsim.settings import Settings
from mrsim.units import format_seconds, plural


@dataclass(frozen=True)
class JobQueue:
    source: Any  # as for `mrsim.queue`
    options: Values  # its other keywords that are no settings
    title: str
    described: Values

    def run(self, backend: Backend, settings: Values) -> QueueResult:
        # A faster arm may end before some faults, by design.
        with warnings.catch_warnings(action="ignore", category=FaultsNotBegun):
            return queue(self.source, backend=backend, alone=False, **self.options, **settings)


def load_queue(values: Values, chosen: Settings, backend: Backend) -> tuple[JobQueue, list[Path]]:
    """An arm's queue, and the files that each run of it reads."""
    for key in ("job", "workload", "params", "combiner", "input_size"):
        if values.get(key) is not None:
            raise MrsimError(f"A queue lists its own jobs, so it takes no `{key}`. Leave one out.")
    source = values["queue"]
    if is_made_up(source) and values.get("input") is not None:
        source = values["input"]
    named = isinstance(source, str | os.PathLike)
    options = {key: values[key] for key in ("first", "pools") if values.get(key) is not None}
    options["sharing"] = values.get("sharing") or DEFAULT_SHARING
    files = [*files_named(source), *files_named(options["sharing"])]
    described = {"queue": identity_of(source), **identity_of(options)}
    title = label(source) if named else ""
    if is_made_up(source):
        title = "a made-up hour like Facebook's in 2009 (--input takes a trace)"
    elif is_trace(source) and (window_s := values.get("window_s")):
        source, described["window_s"] = TraceWindow(Path(source), window_s), window_s
        which = "a random" if windows_of(source, chosen.scale or 1.0)[1:] else "the same"
        title = f"{which} {format_seconds(window_s)} of {title} for each seed"
    jobs, _ = read_jobs(source, options.get("first"), chosen, lambda: backend.cluster(chosen), True)
    for job in jobs:
        if job.output:
            raise MrsimError(f"Every run would write {job.name}'s {job.output}. Give no `output`.")
        files += _files_of(job)
    described["files"] = digest([identity_of_file(path) for path in dict.fromkeys(files)])
    listed = () if is_made_up(source) or isinstance(source, TraceWindow) else jobs
    if listed:
        title = plural(len(listed), "job") + f" of {title}" * named
        described["jobs"] = digest([_identity_of_job(job) for job in listed])
    return JobQueue(source, options, title, described), files


def _files_of(job: QueuedJob) -> list[Path]:
    policies = (path for value in job.settings.values() for path in files_named(value))
    return [*policies, *(job.work.paths if isinstance(job.work, Plan) else ())]


def _identity_of_job(job: QueuedJob) -> Any:
    return identity_of(job.work.program.job if isinstance(job.work, Plan) else job.work.workload)


def measure_queue(result: QueueResult) -> tuple[Measures, dict[str, Measures]]:
    """Over all its jobs, and over those of each `job_size` that it has."""
    sizes: dict[str, list[JobResult]] = {}
    for job in result.jobs:
        sizes.setdefault("small" if job.maps <= SMALL_MAPS else "large", []).append(job)
    whole = _measured(result.jobs, result)
    alike = len(sizes) == 1
    return whole, {size: whole if alike else _measured(sizes[size], result) for size in sizes}


def _measured(jobs: list[JobResult], result: QueueResult) -> Measures:
    """Counts are totals. What belongs to the cluster is the whole queue's, and is counted once."""
    return replace(
        measure(*(job.trace for job in jobs)),
        job="queue",
        makespan_s=result.makespan_s,
        crashes=result.crashes,
        maps=sum(job.maps for job in jobs),
        reduces=sum(job.reduces for job in jobs),
        jobs=len(jobs),
        response_s=fmean(job.response_s for job in jobs),
        waiting_s=fmean(job.waiting_s for job in jobs),
    )
