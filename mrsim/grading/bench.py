"""What a lab's test is given: a seeded random generator, and a way to run and judge trials."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from random import Random
from typing import Any, NoReturn, TypeVar

from mrsim.cluster.faults import Fault
from mrsim.exploration.rules import RULES
from mrsim.grading.baselines import baseline
from mrsim.grading.student.process import StudentProcess
from mrsim.grading.trial import Trial, TrialRun
from mrsim.trace import Summary, Trace, check
from mrsim.trace.retelling import FaultNote
from mrsim.trace.rules import TRACE_RULES

T = TypeVar("T")


@dataclass(frozen=True)
class Finding:
    """One thing that was wrong with a run."""

    text: str
    t: float | None = None  # when it went wrong, if at one moment
    rule: str = ""  # in plain words, if it is not the test's own property
    tasks: tuple[str, ...] = ()  # or attempts, such as `map-3.1`: the lesson shows their events
    to_do: str = ""  # what to write first, if the student has not started on this part
    heading: str = ""  # in place of "Broken rule: ...", where that is not how people would put it


Judge = Callable[[TrialRun], Iterable[Finding]]


@dataclass
class Failure(Exception):
    """Raised to fail a test. If it has a trial, the failure can be shown and replayed."""

    finding: Finding
    trial: Trial | None = None
    run: TrialRun | None = None
    faults_drawn: int = 0  # before shrinking
    fault_notes: Sequence[FaultNote] | None = None  # where the trace's own records will not do


class Bench:
    def __init__(self, process: StudentProcess, case: int, public: bool = False) -> None:
        """`public` is for a built-in lab with no secret seed, whose trials never change."""
        self._process, self._public = process, public
        self.folder = process.folder
        self.rng = Random(case)  # a test takes all its random choices from here

    def run(self, trial: Trial, *judges: Judge, may_fail: bool = False) -> TrialRun:
        """Run a trial. Fails the test unless the job ends well, by the rules and by each judge."""

        def verdict(trial: Trial) -> tuple[TrialRun, int, Finding | None]:
            run = self._process.run(trial)
            return (run, *_first_finding(trial, run, judges, may_fail))

        run, judge, finding = verdict(trial)
        if finding is None:
            return run
        drawn = len(trial.faults)
        if run.lines and not run.cut_short:
            kind = (judge, finding.rule)

            def still_fails(faults: tuple[Fault, ...]) -> bool:
                _, judge, found = verdict(replace(trial, faults=faults))
                return found is not None and (judge, found.rule) == kind

            trial = replace(trial, faults=fewest_faults(trial.faults, still_fails))
            if trial.role == "coordinator":
                trial = trial.with_events()
            again, _, found = verdict(trial)
            run, finding = (again, found) if found else (run, finding)
        raise Failure(finding, trial, run, drawn)

    def baseline(self, trial: Trial, player: Any, kind: Any = Summary) -> Any:
        """The same trial with `player` in the student's place, run by the grader itself.

        It gives a summary of the trace. For a trial with a value and no trace, name its `kind`.
        """
        return baseline(trial, player, self._public, kind)

    def fail(self, text: str, trial: Trial | None = None, run: TrialRun | None = None) -> NoReturn:
        """Fail the test for a reason that no single run shows, with a run as the example."""
        raise Failure(Finding(text), trial, run, len(trial.faults) if trial else 0)

    def not_written(self, to_do: str) -> NoReturn:
        """Fail the test because the student has not started on this part, and say how to."""
        raise Failure(Finding(to_do, to_do=to_do))


def fewest_faults(faults: tuple[T, ...], fails: Callable[[tuple[T, ...]], bool]) -> tuple[T, ...]:
    """The fewest faults that still fail, if two or fewer do. Else a set with none to spare."""
    for size in range(min(3, len(faults))):
        if (few := next(filter(fails, combinations(faults, size)), None)) is not None:
            return few
    while len(faults) > 3 and (
        fewer := next(filter(fails, combinations(faults, len(faults) - 1)), None)
    ):
        faults = fewer
    return faults


def _first_finding(
    trial: Trial, run: TrialRun, judges: Sequence[Judge], may_fail: bool
) -> tuple[int, Finding | None]:
    """The earliest finding, which is nearest the cause, and its judge's index (-1 for a rule)."""
    found = [(-1, finding) for trace in run.traces if (finding := _broken_rule(trace, trial, run))]
    if not found and run.error and not (may_fail and run.lines and _gave_up(run.trace)):
        rule, end = "Your code runs to its end, within the limits.", run.lines and run.trace.end
        found = [(-1, Finding(run.error, None, rule, end.tasks if end else (), run.to_do))]
    if not found or (trial.role == "coordinator" and run.lines and not _raised(run)):
        found += [(number, each) for number, judge in enumerate(judges) for each in judge(run)]
    return min(found, key=lambda f: math.inf if f[1].t is None else f[1].t, default=(0, None))


def _raised(run: TrialRun) -> bool:
    end = run.trace.end
    return run.cut_short or end is None or end.outcome == "broken"


def _gave_up(trace: Trace) -> bool:
    return trace.end is not None and trace.end.outcome == "failed"


def _broken_rule(trace: Trace, trial: Trial, run: TrialRun) -> Finding | None:
    for violation in check(trace):
        text, rule = violation.detail, TRACE_RULES[violation.rule]
        if violation.rule == "ends" and trace.end:
            if trace.end.outcome == "broken" and trial.role != "coordinator":
                rule = "Your policy yields what the handout describes, and raises no error."
            elif trace.end.outcome == "broken":
                rule = RULES["commands"]
            elif trace.end.outcome == "stalled" and not trace.attempts():
                text += "\nNothing was ever run. Does your code return (or yield) what it decides?"
            elif trace.end.outcome == "failed":
                limit = trace.header.spec.max_attempts
                text = (
                    f"The master said Fail, but no task's own code had failed {limit} times. "
                    f"Its reason was: {text}"
                )
        to_do = run.to_do if violation.rule == "ends" else ""
        return Finding(text, violation.t, rule, violation.attempts, to_do)
    return None
