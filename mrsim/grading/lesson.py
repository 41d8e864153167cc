"""A failure as a lesson: the rule, the fewest faults, the events that matter, and a picture."""

from mrsim.errors import abridged
from mrsim.grading.bench import Failure
from mrsim.grading.lab import Test
from mrsim.grading.trial import TrialRun
from mrsim.trace import Trace
from mrsim.trace import records as r
from mrsim.trace.retelling import printed_section, retell, section

NOT_WRITTEN = "Not written yet."


def lesson_text(test: Test, failure: Failure, replay: str) -> str:
    finding, run = failure.finding, failure.run
    if finding.to_do:
        return f"{NOT_WRITTEN} {finding.to_do}"
    text = abridged(finding.text)
    if failure.trial and (run is None or (run.error and not run.lines)):
        return "\n\n".join([text, *_printed(run)])  # no job ran
    when = "" if finding.t is None else f"At {finding.t:.2f} s: "
    heading = finding.heading or f"Broken rule: {finding.rule or test.claim}"
    parts = [f"{heading}\n{when}{text}"]
    if trace := _telling_trace(failure):
        parts += retell(trace, finding.tasks, finding.t, failure.faults_drawn, failure.fault_notes)
    parts += _printed(run)
    if test.hint:
        parts.append(f"Hint: {test.hint}")
    if failure.trial:
        parts.append(section("Replay it under the debugger:", replay))
    return "\n\n".join(parts)


def _telling_trace(failure: Failure) -> Trace | None:
    if not (failure.run and failure.run.lines) or failure.finding.to_do:
        return None
    trace, is_job = failure.run.trace, failure.trial is not None and failure.trial.role == "job"
    # How a job was scheduled says nothing of its answer, unless faults were needed to spoil it.
    return None if is_job and not trace.faults else trace


def shown_trace(failure: Failure) -> Trace | None:
    """The run to draw for a failure, if a picture would tell the student anything."""
    trace = _telling_trace(failure)
    return trace if trace and trace.attempts() else None


def _printed(run: TrialRun | None) -> list[str]:
    if run is None:
        return []
    logs = (line.log for line in run.lines if isinstance(line, r.Ended))  # of a job's tasks
    return printed_section("".join([run.printed, *logs]))
