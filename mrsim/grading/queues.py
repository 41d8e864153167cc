"""Grading a sharing policy: a trial that is a queue of jobs, and a contest of response times."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean, geometric_mean
from typing import Any, Literal

import msgspec
from msgspec import Struct

from mrsim.core.names import TASK_KINDS, Kind
from mrsim.errors import MrsimError
from mrsim.grading.bench import Bench
from mrsim.grading.trial import Trial
from mrsim.queueing.api import queue
from mrsim.queueing.result import SMALL_MAPS, JobResult
from mrsim.queueing.slots import slot_uses
from mrsim.trace.records import Header, Record, kind_of
from mrsim.units import format_seconds

COLUMNS, JOBS_SHOWN = 50, 6  # of the chart in a lesson

JobSize = Literal["small", "large"]


class JobTimes(Struct, frozen=True):
    name: str
    maps: int
    submitted_s: float
    response_s: float
    held: dict[Kind, str]  # its slots over the queue's time, as a line of text

    @property
    def size(self) -> JobSize:
        return "small" if self.maps <= SMALL_MAPS else "large"


@dataclass(frozen=True)
class QueueTrial(Trial):
    """Its `job` is a list of jobs for `mrsim.queue`, and its value has each one's `JobTimes`."""

    def perform(self, player: Any, listener: Callable[[Header | Record], None]) -> Any:
        result = queue(self.job, sharing=player, alone=False, **self.settings)
        for job in result.failed:
            raise MrsimError(f"{job.name} did not finish. {job.error}")
        return [
            JobTimes(
                job.name, job.maps, job.submitted_s, job.response_s, _held(job, result.makespan_s)
            )
            for job in result.jobs
        ]


def _held(job: JobResult, until_s: float) -> dict[Kind, str]:
    step_s = until_s / COLUMNS
    slots: dict[str, list[float]] = {kind: [0.0] * COLUMNS for kind in TASK_KINDS}

    def columns(start_s: float, end_s: float) -> range:
        return range(int(start_s / step_s), min(COLUMNS, int(end_s / step_s) + 1))

    for use in slot_uses(job.trace, job.submitted_s):
        for n in columns(use.start_s, use.end_s):
            time_s = min(use.end_s, (n + 1) * step_s) - max(use.start_s, n * step_s)
            slots[kind_of(use.attempt)][n] += time_s / step_s
    present = columns(job.submitted_s, job.ended_s)

    def mark(held: float) -> str:
        return "." if held <= 0 else "#" if held >= 9.5 else str(max(1, round(held)))

    return {
        kind: "".join(mark(held) if n in present else " " for n, held in enumerate(slots[kind]))
        for kind in TASK_KINDS
        if any(slots[kind])
    }


class QueueContest:
    def __init__(self, bench: Bench, trials: Sequence[QueueTrial], title: str) -> None:
        self._bench, self._trials, self._notes = bench, trials, [f"{title}:"]
        self._runs = [bench.run(trial) for trial in trials]
        self._yours = [msgspec.convert(run.value, list[JobTimes]) for run in self._runs]

    def require(self, size: JobSize, at_most: float, name: str, why: str) -> None:
        """Fail unless these jobs take at most this many times as long as under a built-in policy.

        Small jobs count by their mean, and large ones by the worst, so that none can be given up.
        `why` is the likely cause of a miss.
        """
        theirs = [self._bench.baseline(t, name, list[JobTimes]) for t in self._trials]
        pairs = [
            [(job, other) for job, other in zip(*both, strict=True) if job.size == size]
            for both in zip(self._yours, theirs, strict=True)
        ]
        if size == "large":
            pairs = [[max(jobs, key=lambda p: p[0].response_s / p[1].response_s)] for jobs in pairs]
        times_s = [[fmean(p[side].response_s for p in jobs) for jobs in pairs] for side in (0, 1)]
        mine_s, best_s = map(geometric_mean, times_s)
        who = "Small jobs take" if size == "small" else "The worst-hit large job takes"
        self._notes.append(
            f"{who} {format_seconds(mine_s)}: {mine_s / best_s:.2f} times `{name}`'s "
            f"{format_seconds(best_s)} (at most {at_most:g})."
        )
        if mine_s > at_most * best_s:
            worst = max(range(len(pairs)), key=lambda n: times_s[0][n] / times_s[1][n])
            chart = _chart(self._yours[worst], theirs[worst], name)
            self._bench.fail(f"{self}\n{why}\n\n{chart}", self._trials[worst], self._runs[worst])

    def __str__(self) -> str:
        return "\n".join(self._notes)


def _chart(yours: list[JobTimes], theirs: list[JobTimes], name: str) -> str:
    """The large jobs, and the small ones that took longest."""
    ranked = sorted(yours, key=lambda job: (job.size, -job.response_s))
    shown, end_s = ranked[:JOBS_SHOWN], max(job.submitted_s + job.response_s for job in yours)
    lines = [
        f"From your worst queue, of {len(yours)} jobs: the slots that each held until "
        f"{format_seconds(end_s)} (. is none, # is 10 or more).",
        f"  {'maps':>4} {'yours':>7} {name:>7}",
    ]
    for job, other in zip(yours, theirs, strict=True):
        head = f"{job.maps:>4} {job.response_s:>5.0f} s {other.response_s:>5.0f} s"
        for kind, held in job.held.items() if job in shown else ():
            lines.append(f"  {head:<20} {kind:<6} |{held}|")
            head = ""
    return "\n".join(lines)
