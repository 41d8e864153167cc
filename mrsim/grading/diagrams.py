"""The message diagram of a failed test. The student's code runs only in the student's process."""

from collections.abc import Callable, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from mrsim.core import Coordinator, JobSpec
from mrsim.exploration.debugger.attributes import Inspection, inspections
from mrsim.exploration.debugger.diagram import MessageDiagram
from mrsim.exploration.debugger.scenes import Complaint
from mrsim.grading.bench import Failure
from mrsim.grading.lab import Test
from mrsim.grading.student.deadline import OutOfTime
from mrsim.grading.student.process import StudentProcess
from mrsim.grading.trial import Trial
from mrsim.programs.languages import PROGRAM_FILES
from mrsim.trace import Trace
from mrsim.trace.records import Exchange, Header, Record
from mrsim.usercode.loading import load_class

LOOK_LIMIT_S = 20.0  # of CPU time


@dataclass(frozen=True)
class InspectionTrial(Trial):
    """Its `job` is a JobSpec, and its `input` the exchanges of a run that is over."""

    def perform(self, player: Any, listener: Callable[[Header | Record], None]) -> Any:
        return inspections(player, self.job, self.input)


@dataclass(frozen=True)
class FailedRun:
    """What it takes to draw a failure later. Most gradings never ask for the picture."""

    trace: Trace = field(repr=False)
    complaint: Complaint
    folder: Path
    file: str
    title: str
    shell_command: str

    def diagram(self, process: StudentProcess | None = None) -> MessageDiagram:
        """Several diagrams can share one `process`, if they are drawn before it is closed."""

        def look(job: JobSpec, exchanges: Sequence[Exchange]) -> list[Inspection]:
            trial = InspectionTrial(
                self.file, "coordinator", job, exchanges, cpu_limit_s=LOOK_LIMIT_S
            )
            with nullcontext(process) if process else closing(StudentProcess(self.folder)) as own:
                try:
                    run = own.run(trial)
                    return msgspec.convert(run.value, list[Inspection])
                except OutOfTime as error:
                    why = str(error)
                except msgspec.ValidationError as error:
                    why = run.error or str(error)
            return [Inspection(note=f"The attributes could not be read. {why}")]

        def make(job: JobSpec) -> Coordinator:
            master: Coordinator = load_class(self.folder / self.file, "handle")(job)
            return master

        return MessageDiagram(
            self.trace,
            None if self.file in PROGRAM_FILES else make,
            complaint=self.complaint,
            look=look,
            title=self.title,
            shell_command=self.shell_command,
            debug_call=f"grade.debug({self.title!r}, ",
        )


def failed_run(
    test: Test, failure: Failure, process: StudentProcess, replay: str
) -> FailedRun | None:
    """None unless it is a coordinator that failed, in a run that has its events."""
    trial, run, finding = failure.trial, failure.run, failure.finding
    if not (trial and trial.role == "coordinator" and run and run.lines) or finding.to_do:
        return None
    trace = run.trace
    if not any(trace.of(Exchange)) and not (trace.end and trace.end.unanswered):
        return None
    folder, file = process.folder, process.file_for(trial.file)
    claim, text = finding.rule or test.claim, finding.text.replace(f"{folder}", ".")
    complaint = Complaint(claim, text, finding.t, finding.tasks, test.hint, finding.heading)
    return FailedRun(trace, complaint, folder, file, test.name, f"{replay} --step")
