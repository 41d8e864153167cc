"""Replaying a test's failure under pdb, stopped where it goes wrong."""

import bdb
import inspect
import os
import pdb
import pickle
import sys
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from mrsim.errors import MrsimError
from mrsim.exploration.debugger.diagram import PDB_HELP
from mrsim.exploration.debugger.scenes import Scenes
from mrsim.exploration.programs import save_requests
from mrsim.exploration.states import steady_hashes
from mrsim.grading.bench import Bench, Failure
from mrsim.grading.diagrams import failed_run
from mrsim.grading.grader import case_of, open_submission
from mrsim.grading.lab import Test, find_lab
from mrsim.grading.student.deadline import OutOfTime
from mrsim.grading.student.process import StudentProcess
from mrsim.grading.student.submission import Submission
from mrsim.grading.student.workspace import copy_submission, environment
from mrsim.grading.trial import ENTRIES, Trial
from mrsim.grading.worker.trial import WorkerTrial
from mrsim.jobs.chain import Chain
from mrsim.programs.languages import PROGRAM_FILES
from mrsim.system.children import module_command, run_in_terminal
from mrsim.system.scratch import new_scratch
from mrsim.trace.records import Exchange
from mrsim.usercode.errors import error_observers
from mrsim.usercode.shipping import pack


def refuse_in_notebook(call: str) -> None:
    """A command that a cell starts cannot be typed to, so its debugger would wait for ever."""
    if "JPY_PARENT_PID" in os.environ:  # Jupyter sets it for kernels, and not for its terminals
        in_cell = f", or this in a cell: {call}" if call else "."
        raise MrsimError(
            "A notebook's cell cannot type to a command's debugger. Run the command in a terminal "
            f"(File > New > Terminal){in_cell}"
        )


def debug(lab: str, folder: Path, name: str, case: int | None, step: int | None = None) -> None:
    found = find_lab(lab, folder)
    call = f"mrsim.grade({lab!r}, {str(folder)!r}, tests={name!r}).debug({step or ''})"
    refuse_in_notebook(call if "coordinator.py" in found.files else "")
    for test in found.select([name]):
        with closing(open_submission(folder, found)) as process:
            try:
                test.body(Bench(process, case_of(test, None) if case is None else case))
            except Failure as failure:
                _replay(process, test, failure, step)
                return
            except OutOfTime as error:
                raise MrsimError(str(error)) from None
    print(f"{name} passes, so there is no failure to replay.")


def _replay(process: StudentProcess, test: Test, failure: Failure, step: int | None) -> None:
    trial, run = failure.trial, failure.run
    if trial is None or run is None:
        raise MrsimError(f"This failure has no run to replay. {failure.finding.text}")
    if run.cut_short and trial.role == "coordinator":
        run = process.run(trial.with_events())  # to learn which event it is stuck in
    if isinstance(trial, WorkerTrial):
        trial = replace(trial, may_hang=run.cut_short)
    drawn = failed_run(test, failure, process, "")
    if step is not None and drawn is None:
        raise MrsimError("This failure has no message diagram, so it has no steps. Drop --step.")
    if drawn and (step is not None or not run.cut_short):
        passed_over = drawn.diagram().event_at(step)
    else:  # stop at the call that got no answer, or at the first of a policy or a job
        passed_over = sum(isinstance(line, Exchange) for line in run.lines)
    print(failure.finding.text, flush=True)
    if (file := process.file_for(trial.file)) in PROGRAM_FILES:
        if run.lines:  # or else it did not build, or did not survive a search
            exchanges = Scenes(run.trace, (), None).exchanges[: passed_over + 1]
            print(save_requests(process.origin / file, run.trace.header.spec, exchanges))
        return
    entry = run.blamed if run.blamed and trial.role == "job" else ENTRIES[trial.role]
    with new_scratch() as scratch:
        saved, workspace = scratch / "trial", scratch / "work"
        copy_submission(process.folder, workspace)
        saved.write_bytes(pack((process.folder, workspace, trial, entry, passed_over), "The trial"))
        # Another process, because only a new one can have the grader's hash seed.
        run_in_terminal([*module_command("mrsim.grading.debug"), str(saved)], environment())


def _run_under_pdb(
    folder: Path, workspace: Path, trial: Trial, entry: str, passed_over: int
) -> None:
    submission = Submission(folder, workspace)
    submission.skip_leftover_runs(ExitStack())  # until this process ends
    if isinstance(trial, WorkerTrial):
        trial.debug(submission.player(trial))
        return
    loaded = submission.load(trial)
    if isinstance(loaded, Chain):  # any of its jobs may be the one to blame
        (loaded, _), entry = loaded.start()(None), ENTRIES[trial.role]
    function = getattr(loaded, entry, loaded)
    function = getattr(function, "function", function)  # a whole_task wraps its function
    code = (function if inspect.isfunction(function) else function.__call__).__code__
    debugger = pdb.Pdb(stdout=sys.stdout)  # a task's own prints go to its log
    debugger.set_break(code.co_filename, code.co_firstlineno, True, funcname=code.co_name)
    breakpoint_ = bdb.Breakpoint.bpbynumber[-1]
    assert breakpoint_ is not None
    breakpoint_.ignore = passed_over
    debugger.rcLines.append("continue")
    print(f"\nStopping in call {passed_over + 1} of `{code.co_name}`.")
    print(PDB_HELP)
    debugger.runcall(trial.perform, submission.player(trial), lambda line: None)


if __name__ == "__main__":
    steady_hashes()
    raised: list[BaseException] = []
    error_observers.append(raised.append)
    try:
        _run_under_pdb(*pickle.loads(Path(sys.argv[1]).read_bytes()))
    except MrsimError as error:
        if not any(isinstance(each, bdb.BdbQuit) for each in raised):  # the student typed `q`
            sys.exit(str(error))
