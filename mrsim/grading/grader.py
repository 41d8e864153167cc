"""Running a lab's tests on one submission: `mrsim.grade`."""

import hashlib
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path

from mrsim.errors import MrsimError
from mrsim.grading.bench import Bench, Failure
from mrsim.grading.course.one_folder import find_work
from mrsim.grading.diagrams import failed_run
from mrsim.grading.lab import NAMES, Lab, Test, find_lab
from mrsim.grading.lesson import lesson_text, shown_trace
from mrsim.grading.report import Grade, TestResult, printable
from mrsim.grading.student.deadline import OutOfTime
from mrsim.grading.student.process import StudentProcess
from mrsim.programs.languages import check_tools, language_of
from mrsim.runtime.progress import notebook_bars
from mrsim.usercode.errors import user_traceback

UNJUDGED = "The test itself raised an error. Show this to your instructor."


def grade(
    lab: str | Path,
    folder: str | Path = ".",
    *,
    tests: Iterable[str] = (),
    seed: str | int | None = None,
    after_each: Callable[[Grade], None] = lambda grade: None,
) -> Grade:
    """Grade the submission in `folder`: all of it, or some tests or stages.

    A secret `seed` draws other scenarios than the ones that students practise on.
    `after_each` gets the grade so far, after each test.
    """
    found = find_lab(lab, folder if seed is None else None)  # a seed means that marks are at stake
    chosen = found.select([tests] if isinstance(tests, str) else tests)
    with closing(open_submission(folder, found)) as process, notebook_bars() as bars:

        def show(grade: Grade) -> None:
            after_each(grade)
            if bars:
                bars.count(len(grade.tests), len(chosen), "test")

        return run_tests(found, chosen, process, seed, str(folder), show)


def run_tests(
    lab: Lab,
    tests: Iterable[Test],
    process: StudentProcess,
    seed: str | int | None,
    place: str,
    after_each: Callable[[Grade], None],
) -> Grade:
    """`place` is what the feedback calls the submission's folder."""
    grade = Grade(lab.name, [])
    for test in tests:
        grade.tests.append(run_test(lab, test, process, seed, place))
        after_each(grade)
    # Points that were lost for these reasons say nothing of the work's quality.
    kinds = {
        "missing": [
            f for f in map(process.file_for, lab.files) if not (process.folder / f).is_file()
        ],
        "not loadable": process.unloadable,
    }
    for result in grade.tests:
        if result.unjudged:
            kinds.setdefault(result.unjudged, []).append(result.name)
    lost = [f"{what}: {', '.join(names)}" for what, names in kinds.items() if names]
    grade.doubts = process.doubts + lost
    return grade


def command_line(*words: object) -> str:
    """An mrsim command, quoted so that it can be pasted into this system's shell."""
    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    return join(["mrsim", *map(str, words)])


def open_submission(folder: str | Path, lab: Lab) -> StudentProcess:
    path = Path(folder).expanduser()
    if not path.is_dir():
        raise MrsimError(f"{folder} is not a folder. Give the one that holds the lab's files.")
    path = path.resolve()
    graded, as_done, doubts = find_work(path, lab)
    if language := language_of(Path(as_done.coordinator_file)):
        check_tools(language)  # or else the student would be told of a score of 0
    process = StudentProcess(graded, lab.cpu_limit_s, coordinator_file=as_done.coordinator_file)
    process.doubts, process.origin = doubts, path
    return process


def case_of(test: Test, seed: str | int | None) -> int:
    """The number that seeds a test's scenarios. It is a hash, so it does not reveal the seed."""
    if seed is not None and not str(seed).strip():
        raise MrsimError("The secret seed is empty. Give some text, or leave the seed out.")
    text = f"{'' if seed is None else seed}/{test.name}"
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:4])


def run_test(
    lab: Lab, test: Test, process: StudentProcess, seed: str | int | None, place: str
) -> TestResult:
    case, public = case_of(test, seed), seed is None and lab.address in NAMES
    result = TestResult(test.name, test.stage, test.claim, test.points, True, "")
    try:
        result.output = test.body(Bench(process, case, public)) or ""
    except Failure as failure:
        hidden = () if seed is None else ("--case", case)
        here = Path(place).expanduser().resolve() == process.origin
        called = lab.address if here and process.origin not in lab.folder.parents else lab.name
        replay = command_line("lab", "debug", called, place, test.name, *hidden)
        result.passed, result.trace = False, shown_trace(failure)
        result.met_limit = bool(failure.run and failure.run.cut_short and not process.unloadable)
        result.failed_run = failed_run(test, failure, process, replay)
        text = lesson_text(test, failure, replay)
        # The same words on every machine, and none of the instructor's paths.
        result.output = printable(text.replace(str(process.folder), place))
    except OutOfTime as error:
        result.passed, result.unjudged, result.output = False, "out of time", str(error)
    except MrsimError:
        raise
    except Exception as error:  # one odd submission must not stop the grading of a class
        result.passed, result.unjudged = False, "error in the test"
        result.output = printable(f"{UNJUDGED}\n{user_traceback(error)}")
    return result
