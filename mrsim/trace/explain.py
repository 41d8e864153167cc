"""Why a job took as long as it did: its critical path, with every second given one cause.

Most attempts of a job could have run a little longer without delaying it. The critical path is the
chain of those that could not: the attempt that committed last, whatever that one had to wait for,
whatever that waited for, and so on back to the job's submission. A trace does not record who waited
for whom, so this module works it out from the times of the records.

The walk starts at the end of the job and moves a cursor, `now_s`, back to 0. Each move adds one
`Step` with one cause, so the steps leave no gap and the causes add up to the makespan. The walk
goes back through one attempt at a time, and then asks what held that attempt up:

- A reducer that had nothing to fetch was waiting for a map. The walk leaves the reducer at that
  map's commit, and goes on through the map.
- A backup ran because an earlier attempt was slow. The time from that attempt's start to the
  backup's is put down to a straggler.
- A rerun ran because an earlier attempt, or its output, was lost. The time from the fault until
  the master gave that attempt up is "noticing a failure", and the walk goes on through the lost
  attempt. If its output was lost long after it finished, it delayed nothing in between, so the walk
  goes on through whichever attempt was running at the fault. After an attempt fails through no
  fault of the job's code, the master waits up to a heartbeat to retry. That is "redone work".
- Any other attempt waited only for a free slot, and before that for the job to start.

A job that failed has no last commit. Its walk starts at the failed attempt that ended it, and not
at whichever healthy attempt happened to be running. One that stalled was waiting for nothing that
ran, so the time since it last got anywhere is "noticing a failure".

Inside an attempt, `explain_attempt.AttemptCauses` divides the time among the causes.

The result says where the time went. It does not say how much a change would save: without its
largest cause, a job has another critical path, which may be almost as long.
"""

from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter

from msgspec.structs import replace

from mrsim import display
from mrsim.cluster.faults import MasterCrash
from mrsim.core.names import MAP, REDUCE
from mrsim.trace.explain_attempt import (
    CAUSES,
    NOTICING,
    REDONE,
    SLOT,
    START_UP,
    STRAGGLER,
    AttemptCauses,
    PathStep,
    plain_cause,
)
from mrsim.trace.history import AttemptRow, History
from mrsim.trace.records import NewEpoch
from mrsim.units import format_seconds

_ENDINGS = {
    "finished": "",
    "failed": " to fail",
    "stalled": " to be given up as stalled",
    "broken": " until the master broke",
    "": " so far",
}


@dataclass(frozen=True, repr=False)
class Explanation:
    path: tuple[PathStep, ...]  # from submission to the end, with no gap
    outcome: str = "finished"  # that of `JobEnded`, or "" if the trace stops before the job's end

    @property
    def ending(self) -> str:
        """What the path leads to, as words to follow its length. Empty if the job finished."""
        return _ENDINGS[self.outcome]

    @property
    def makespan_s(self) -> float:
        return self.path[-1].end_s if self.path else 0.0

    @cached_property
    def parts(self) -> dict[str, float]:
        """The seconds of every cause, largest first. They add up to the makespan."""
        parts = dict.fromkeys(CAUSES, 0.0)
        for step in self.path:
            parts[step.cause] = parts.get(step.cause, 0.0) + (step.end_s - step.start_s)
        return dict(sorted(parts.items(), key=lambda part: -part[1]))

    @property
    def main_cause(self) -> str:
        return next(iter(self.parts))

    def rows(self) -> list[tuple[str, float, float, str]]:
        """The causes that matter: each with its seconds, its share, and its longest step's note."""
        steps = sorted(self.path, key=lambda step: step.end_s - step.start_s)
        notes = {step.cause: step.note for step in steps}
        return [
            (cause, time_s, time_s / self.makespan_s, notes[cause])
            for cause, time_s in self.parts.items()
            if time_s > 0
        ]

    def __repr__(self) -> str:
        lines = [f"The critical path takes {format_seconds(self.makespan_s)}{self.ending}:"]
        for cause, time_s, share, note in self.rows():
            lines.append(f"  {cause:<20}{format_seconds(time_s):>9} {share:4.0%}  {note}")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return display.html("fragment", "causes", self)


def explain(*traces: History) -> Explanation:
    """Several traces are the jobs of a chain, one after another."""
    path: list[PathStep] = []
    for trace in traces:
        offset_s = path[-1].end_s if path else 0.0
        for step in _Walk(trace).steps():
            step = replace(step, start_s=step.start_s + offset_s, end_s=step.end_s + offset_s)
            if path and (path[-1].cause, path[-1].note) == (step.cause, step.note):
                step = replace(step, start_s=path.pop().start_s)
            path.append(step)
    end = traces[-1].end
    return Explanation(tuple(path), end.outcome if end else "")


class _Walk:
    """One walk along the critical path. Its methods move `now_s` back, and add to `backwards`."""

    def __init__(self, trace: History) -> None:
        self.trace, self.now_s = trace, trace.duration_s
        self.rows = list(trace.attempts().values())
        self.tasks: dict[str, list[AttemptRow]] = defaultdict(list)
        for row in self.rows:
            self.tasks[row.task].append(row)
        self.causes = AttemptCauses(trace, self.rows, self.tasks)
        self.commits = [row for row in self.rows if row.committed_s is not None]
        self.commits.sort(key=_committed_s)
        self.maps = [row for row in self.commits if row.kind == MAP]
        self.faults = trace.fault_times()
        self.epochs_s = [record.t for record in trace.of(NewEpoch)]
        cluster = trace.header.cluster
        first_s = self.rows[0].assigned_s if self.rows else self.now_s
        self.started_s = max(first_s, cluster.job_startup_s + cluster.rollout_s)
        self.backwards: list[PathStep] = []

    def steps(self) -> list[PathStep]:
        row, seen = self.last_attempt(), set()
        while row and (row.attempt, self.now_s) not in seen:
            seen.add((row.attempt, self.now_s))
            row = self.through(row)
        self.wait(self.started_s, None)
        self.back_to(0.0, START_UP, None, "the job starts, and its workers join")
        return self.backwards[::-1]

    def last_attempt(self) -> AttemptRow | None:
        """Go back from the end to the attempt that decided when, and how, the job ended."""
        end = self.trace.end
        if end and end.outcome == "finished" and self.commits:
            return self.commits[-1]
        if not end or end.outcome not in ("failed", "stalled"):
            return self.running_attempt()
        marks = [
            (row.ended.t, row)
            for row in self.rows
            if row.ended and row.ended.outcome == "failed"
            if not end.tasks or row.task in end.tasks
        ]
        note = "the master has yet to give the job up"
        if end.outcome == "stalled":
            marks += [(_committed_s(row), row) for row in self.commits]
            note = f"the job gets no further{': it lacks ' + end.tasks[0] if end.tasks else ''}"
        elif not marks:
            return self.running_attempt()
        time_s, row = max(marks, key=itemgetter(0), default=(self.started_s, None))
        self.back_to(time_s, NOTICING, None, note)
        return row

    def back_to(self, time_s: float, cause: str, row: AttemptRow | None, note: str) -> None:
        """Put the time from `time_s` to the cursor down to `cause`, and move the cursor there."""
        if time_s < self.now_s:
            attempt, worker = (row.attempt, row.worker) if row else ("", "")
            self.backwards.append(PathStep(time_s, self.now_s, cause, attempt, worker, note))
            self.now_s = time_s

    def through(self, row: AttemptRow) -> AttemptRow | None:
        """Go back through an attempt, and return the one that held it up."""
        awaited = self.awaited_map(row) if row.kind == REDUCE else None
        since_s = _committed_s(awaited) if awaited else row.assigned_s
        for step in reversed(self.causes.steps(row, self.now_s)):
            self.back_to(max(step.start_s, since_s), step.cause, row, step.note)
        if awaited:
            return awaited
        attempts = self.tasks[row.task]
        if earlier := attempts[: attempts.index(row)]:
            return (
                self.before_backup(row, earlier)
                if row.backup
                else self.before_rerun(row, earlier[-1])
            )
        if row.kind == REDUCE and (awaited := self.last_map(self.now_s)):
            self.wait(_committed_s(awaited), row)
            return awaited
        self.wait(self.started_s, row)
        return None

    def awaited_map(self, row: AttemptRow) -> AttemptRow | None:
        """The map that ended a reducer's last wait. From then on it always had work."""
        spans = row.ended.spans if row.ended else ()
        waits_s = [end for what, start, end in spans if what == "wait" and start < self.now_s]
        if not waits_s and any(what == "shuffle" for what, _, _ in spans):
            return None
        awaited = self.last_map(min(self.now_s, waits_s[-1]) if waits_s else self.now_s)
        return awaited if awaited and _committed_s(awaited) > row.assigned_s else None

    def last_map(self, by_s: float) -> AttemptRow | None:
        count = bisect_right(self.maps, by_s, key=_committed_s)
        return self.maps[count - 1] if count else None

    def before_backup(self, backup: AttemptRow, earlier: list[AttemptRow]) -> AttemptRow | None:
        """Go back from a backup's start, through its rival: the attempt that it raced."""
        rivals = (row for row in earlier if self.given_up_s(row) > backup.assigned_s)
        rival = next(rivals, earlier[-1])
        if self.first_fault(rival, backup.assigned_s) or rival.ended is None:
            return self.before_rerun(backup, rival)
        if rival.ended.outcome == "lost":  # the rival's machine went down: it was no straggler
            return rival
        # Without the straggler the task would have run once, from the rival's start.
        awaited = self.awaited_map(rival) if rival.kind == REDUCE else None
        note = f"{rival.attempt} is slow on {rival.worker}, until a backup starts"
        self.back_to(_committed_s(awaited) if awaited else rival.assigned_s, STRAGGLER, rival, note)
        return awaited or rival

    def before_rerun(self, row: AttemptRow, lost: AttemptRow) -> AttemptRow | None:
        """Go back from a rerun's start to the fault or failure that made it necessary."""
        noticed_s = min(self.given_up_s(lost), self.now_s)
        if lost.ended and lost.ended.outcome == "failed" and not lost.ended.by_user:
            self.wait(noticed_s + self.trace.header.spec.timing.heartbeat_s, row)
            why = "no replica of its split is in reach" if lost.ended.no_replica else "it failed"
            self.back_to(noticed_s, REDONE, lost, f"{lost.task} waits to be tried again: {why}")
        self.wait(noticed_s, row)
        if fault := self.first_fault(lost, noticed_s):
            failed_s, what = fault
        elif lost.ended:
            failed_s, what = (noticed_s if lost.revoked else lost.ended.t), f"{lost.attempt} fails"
        else:
            failed_s, what = lost.assigned_s, f"{lost.worker} does not answer"
        self.back_to(failed_s, NOTICING, lost, f"{what}, and {lost.task} is not run again yet")
        # An output that was lost long after it was made held nothing up in between.
        return (
            lost
            if lost.committed_s is None or lost.committed_s >= self.now_s
            else self.running_attempt()
        )

    def given_up_s(self, row: AttemptRow) -> float:
        times_s = [record.t for record in (row.killed, row.revoked) if record]
        if row.ended and row.ended.outcome == "failed":
            times_s.append(row.ended.t)
        if row.committed_s is None:
            times_s += [epoch_s for epoch_s in self.epochs_s if epoch_s > row.assigned_s]
        return min(times_s, default=self.trace.duration_s)

    def first_fault(self, row: AttemptRow, by_s: float) -> tuple[float, str] | None:
        """When, and how, the first fault stopped this attempt or took its output away."""
        for fault, start_s, end_s in self.faults:
            if start_s <= by_s and end_s > row.assigned_s and fault.effect != "slow":
                if row.worker in fault.victims(self.trace.header.cluster):
                    how = "is cut off" if fault.effect == "cut off" else "falls silent"
                    return max(start_s, row.assigned_s), f"{row.worker} {how}"
                if isinstance(fault, MasterCrash) and row.committed_s is None:
                    return max(start_s, row.assigned_s), "the master crashes"
        return None

    def running_attempt(self) -> AttemptRow | None:
        """An attempt that was running at the cursor: a map if any, and of those the last to end."""

        def rank(row: AttemptRow) -> tuple[float, bool, float]:
            last = row.ended or row.killed or row.abandoned
            end_s = last.t if last else self.trace.duration_s
            return min(end_s, self.now_s), row.kind == MAP, end_s

        row = max((row for row in self.rows if row.assigned_s < self.now_s), key=rank, default=None)
        if row:
            self.wait(rank(row)[0], None)
        return row

    def slots_busy_with(self, kind: str, since_s: float) -> str:
        """Words for what the slots were doing while a task waited for one."""
        spent_s: dict[str, float] = defaultdict(float)
        for row in self.rows:
            if row.kind == kind and row.ended and row.assigned_s < self.now_s:
                for activity, start_s, end_s in row.ended.spans:
                    if (time_s := min(end_s, self.now_s) - max(start_s, since_s)) > 0:
                        spent_s[REDONE if row.rerun else plain_cause(row, activity)] += time_s
        total_s = sum(spent_s.values())
        most = sorted(spent_s, key=spent_s.__getitem__, reverse=True)[:2]
        most = [cause for cause in most if spent_s[cause] > total_s / 20]
        shares = ", ".join(f"{spent_s[cause] / total_s:.0%} {cause}" for cause in most)
        return f"; in the slots meanwhile: {shares}" if most else ""

    def wait(self, since_s: float, row: AttemptRow | None) -> None:
        """Go back through a wait for a slot. Any of it with the master down has its own cause."""
        note = "no task runs"
        if row and self.now_s - since_s > self.trace.duration_s / 200:
            note = f"{row.task} waits{self.slots_busy_with(row.kind, since_s)}"
        elif row:
            note = f"{row.task} waits"
        for fault, start_s, end_s in reversed(self.faults):
            if isinstance(fault, MasterCrash) and start_s < self.now_s and end_s > since_s:
                self.back_to(end_s, SLOT, None, note)
                self.back_to(max(start_s, since_s), NOTICING, None, "the master is down")
        self.back_to(since_s, SLOT, None, note)


def _committed_s(row: AttemptRow) -> float:
    return row.committed_s or 0.0
