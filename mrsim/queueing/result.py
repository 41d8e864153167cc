"""How each job of a queue fared, from the jobs' traces alone."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean, median
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from mrsim import display
from mrsim.datapath.output import Output
from mrsim.errors import MrsimError
from mrsim.files import suggest
from mrsim.queueing.listing import QueuedJob
from mrsim.queueing.slots import blame_other_jobs, check_slots
from mrsim.trace import Trace, Violation, check
from mrsim.trace.explain import Explanation
from mrsim.trace.records import Assigned, Committed, Ended, task_of
from mrsim.units import format_seconds, plural

if TYPE_CHECKING:
    from mrsim.figure import NotebookFigure

_FIGURES = {"slots": "plot_slots", "responses": "plot_responses"}
SIZES = {"1-2": 2, "3-20": 20, "21-150": 150, "151-1500": 1500, "over 1500": math.inf}  # in maps
SMALL_MAPS = SIZES["3-20"]  # nine in ten of Facebook's jobs have no more
_FIELDS = (
    "name", "pool", "outcome", "error", "submitted_s", "waiting_s", "response_s", "alone_s",
    "slowdown", "maps", "reduces", "input_bytes", "local_fraction", "backups",
)  # fmt: skip


class JobResult:
    def __init__(self, job: QueuedJob, trace: Trace, output: Output | None) -> None:
        assert trace.end
        self.name, self.pool, self.submitted_s = job.name, job.pool, job.submitted_s
        self.maps, self.reduces, self.input_bytes = job.maps, job.reduces, job.input_bytes
        self.trace, self._output = trace, output  # the trace counts from the job's submission
        self.outcome, self.error = trace.end.outcome, trace.end.error
        self.counters = trace.end.counters
        self.response_s = self.waiting_s = trace.duration_s  # until it ends, and its first attempt
        self.alone_s: float | None = None  # its response on the empty, healthy cluster
        self.backups = 0
        read: dict[str, bool] = {}
        counted: dict[str, bool] = {}
        for record in trace.records:
            if type(record) is Assigned:
                self.waiting_s = min(self.waiting_s, record.t)
                self.backups += record.backup
            elif type(record) is Ended and record.locality:
                read[record.attempt] = record.locality == "node"
            elif type(record) is Committed and record.attempt in read:
                counted[task_of(record.attempt)] = read[record.attempt]
        self.maps_done, self.local_maps = len(counted), sum(counted.values())
        self._queue: list[JobResult] = []

    @property
    def finished(self) -> bool:
        return self.outcome == "finished"

    @property
    def ended_s(self) -> float:
        return self.submitted_s + self.response_s

    @property
    def slowdown(self) -> float | None:
        return self.response_s / self.alone_s if self.finished and self.alone_s else None

    @property
    def local_fraction(self) -> float:
        return _local_fraction([self])

    @property
    def size(self) -> str:
        return next(name for name, most in SIZES.items() if self.maps <= most)

    @property
    def output(self) -> Output:
        if self._output is None:
            why = "it is a workload, with no data" if self.finished else self.error
            raise MrsimError(f"{self.name} has no output: {why}")
        return self._output

    def pairs(self) -> Iterator[tuple[Any, Any]]:
        return iter(self.output.pairs())

    def explain(self) -> Explanation:
        """Its critical path, which may include waiting for other jobs."""
        others = (
            (job.trace, job.submitted_s)
            for job in self._queue
            if job is not self and job.submitted_s < self.ended_s and job.ended_s > self.submitted_s
        )
        return blame_other_jobs(self.trace, self.submitted_s, others)

    def __repr__(self) -> str:
        return f"<{self.name}: {self.outcome} after {format_seconds(self.response_s)}>"


@dataclass(repr=False)
class QueueResult:
    jobs: list[JobResult]  # in the order of arrival
    sharing: str
    backend: str
    crashes: int = 0
    predicted: "QueueResult | None" = None  # of workloads on real workers: the same, simulated

    def __post_init__(self) -> None:
        for job in self.jobs:
            job._queue = self.jobs

    def __iter__(self) -> Iterator[JobResult]:
        return iter(self.jobs)

    def __getitem__(self, name: str) -> JobResult:
        for job in self.jobs:
            if job.name == name:
                return job
        names = [job.name for job in self.jobs[:20]]
        raise MrsimError(f"There is no job {name!r}. {suggest(str(name), names)}")

    @property
    def makespan_s(self) -> float:
        """From time 0 until the last job ends."""
        return max(job.ended_s for job in self.jobs)

    @property
    def local_fraction(self) -> float:
        return _local_fraction(self.jobs)

    @property
    def failed(self) -> list[JobResult]:
        return [job for job in self.jobs if not job.finished]

    def by_size(self) -> list[dict[str, Any]]:
        """A row for each range of M, over the jobs that finished."""
        rows = []
        for size in SIZES:
            if jobs := [job for job in self.jobs if job.finished and job.size == size]:
                times = sorted(job.response_s for job in jobs)
                slowdowns = [job.slowdown for job in jobs if job.slowdown]
                rows.append(
                    {
                        "maps": size,
                        "jobs": len(jobs),
                        "mean_waiting_s": fmean(job.waiting_s for job in jobs),
                        "mean_response_s": fmean(times),
                        "median_response_s": median(times),
                        "p95_response_s": times[math.ceil(0.95 * len(times)) - 1],
                        "mean_slowdown": fmean(slowdowns) if slowdowns else None,
                        "local_fraction": _local_fraction(jobs),
                    }
                )
        return rows

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        header = self.jobs[0].trace.header
        return {
            "backend": self.backend,
            "simulated": header.simulated,
            "sharing": self.sharing,
            "machines": len(header.cluster.machines),
            "makespan_s": self.makespan_s,
            "local_fraction": self.local_fraction,
            "crashes": self.crashes,
            "failed": len(self.failed),
            "by_size": self.by_size(),
            "jobs": [{name: getattr(job, name) for name in _FIELDS} for job in self.jobs],
            "predicted": self.predicted.to_dict() if self.predicted else None,
        }

    def check(self) -> list[Violation]:
        """Every broken rule, of each job and across them, on the queue's clock."""
        found = check_slots([(job.trace, job.submitted_s) for job in self.jobs])
        for job in self.jobs:
            for each in check(job.trace):
                time_s, detail = job.submitted_s + each.t, f"{job.name}: {each.detail}"
                found.append(replace(each, t=time_s, detail=detail))
        return sorted(found, key=lambda violation: violation.t)

    def plot(self, figure: str = "slots") -> "NotebookFigure":
        """A matplotlib figure: `slots` over time by job, or the distribution of `responses`."""
        if figure not in _FIGURES:
            raise MrsimError(f"There is no figure {figure!r}. {suggest(figure, _FIGURES)}")
        return display.figure(_FIGURES[figure], self)

    def __repr__(self) -> str:
        failed = f", {len(self.failed):,} failed" if self.failed else ""
        jobs, time = plural(len(self.jobs), "job"), format_seconds(self.makespan_s)
        return f"<Queue of {jobs} under {self.sharing}: {time}{failed}>"


def _local_fraction(jobs: list[JobResult]) -> float:
    done = sum(job.maps_done for job in jobs)
    return sum(job.local_maps for job in jobs) / done if done else 1.0
