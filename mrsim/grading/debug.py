"""Replaying a test's failure under pdb, stopped where it goes wrong."""

import bdb
import pdb
import pickle
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import cloudpickle

from mrsim.errors import MrsimError
from mrsim.grading.bench import Bench, Failure
from mrsim.grading.grader import case_of, open_submission
from mrsim.grading.lab import find_lab
from mrsim.grading.lesson import stop_event
from mrsim.grading.process import environment
from mrsim.grading.submission import Submission
from mrsim.grading.trial import ENTRIES, Trial


def debug(lab: str, folder: Path, name: str, case: int | None) -> None:
    for test in find_lab(lab).select([name]):
        with closing(open_submission(folder)) as process:
            try:
                test.body(Bench(process, case_of(test, None) if case is None else case))
            except Failure as failure:
                _replay(process.folder, failure)
                return
    print(f"{name} passes, so there is no failure to replay.")


def _replay(folder: Path, failure: Failure) -> None:
    trial, run = failure.trial, failure.run
    if trial is None or run is None:
        raise MrsimError(f"This failure has no run to replay. {failure.finding.text}")
    passed_over = stop_event(run.trace, failure.finding) if run.lines else 0
    print(failure.finding.text, flush=True)
    with TemporaryDirectory(prefix="mrsim-debug-") as scratch:
        saved = Path(scratch, "trial")
        saved.write_bytes(cloudpickle.dumps((folder, trial, passed_over)))
        # Another process, because only a new one can have the grader's hash seed.
        command = [sys.executable, "-P", "-m", "mrsim.grading.debug", str(saved)]
        subprocess.run(command, env=environment(), check=False)


def _run_under_pdb(folder: Path, trial: Trial, passed_over: int) -> None:
    submission, entry = Submission(folder), ENTRIES[trial.role]
    loaded = submission.load(trial)
    if trial.role == "job" and not hasattr(loaded, entry):
        entry = "steps"  # of a chain
    function = getattr(loaded, entry, loaded)
    code = getattr(function, "function", function).__code__  # a whole_task wraps its function
    debugger = pdb.Pdb(stdout=sys.stdout)  # a task's own prints go to its log
    debugger.set_break(code.co_filename, code.co_firstlineno, True, funcname=code.co_name)
    breakpoint_ = bdb.Breakpoint.bpbynumber[-1]
    assert breakpoint_ is not None
    breakpoint_.ignore = passed_over
    debugger.rcLines.append("continue")
    print(f"\nStopping in call {passed_over + 1} of `{code.co_name}`.")
    print("Type `args`, `n` (next line), `s` (step in), `p vars(self)`, `c` (go on) or `q`.")
    debugger.runcall(trial.perform, submission.player(trial), lambda line: None)


if __name__ == "__main__":
    try:
        _run_under_pdb(*pickle.loads(Path(sys.argv[1]).read_bytes()))
    except MrsimError as error:
        if "BdbQuit" not in str(error):
            sys.exit(str(error))
