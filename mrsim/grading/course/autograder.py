"""What runs on Gradescope: one submission in, `results/results.json` out, whatever happens."""

import json
import os
import sys
import threading
import time
import traceback
from pathlib import Path
from typing import Any

import msgspec

from mrsim.errors import MrsimError
from mrsim.grading.course.classroom import grade_upload
from mrsim.grading.course.likeness import TokenHashes, like_solutions
from mrsim.grading.course.uploads import Upload
from mrsim.grading.report import VERSION, Grade, printable

SETTINGS_FILE = "autograder.json"
NOBODY = 65534  # a user, and a group, that every Linux has and that owns no file
# Gradescope ends a run after ten minutes by default, and then shows no results.
TIME_LIMIT_S = 540.0
PRACTICE_SHARE, STUDENT_SHARE = 0.25, 0.9  # of that, for the student's code


class AutograderSettings(msgspec.Struct):
    lab: str
    seed: str | None
    solutions: dict[str, TokenHashes]
    time_limit_s: float = TIME_LIMIT_S
    version: int = VERSION


class ResultsFile:
    """It is written again after each test, so that it is there if the run is cut short."""

    def __init__(self, path: Path, hidden: bool) -> None:
        self._path, self._hidden = path, hidden
        self._start_s, self._lock = time.monotonic(), threading.RLock()
        self._practice = self._graded = Grade("", [])

    def practised(self, grade: Grade) -> None:
        self._practice = grade
        self.write(_UNFINISHED)

    def graded(self, grade: Grade) -> None:
        self._graded = grade
        self.write(_UNFINISHED)

    def write_and_exit(self) -> None:
        with self._lock:
            self.write(_UNFINISHED)
            os._exit(0)  # the student's process follows

    def write(self, note: str = "") -> None:
        practice, graded = self._practice, self._graded
        if self._hidden:
            # No text that is shown at once comes from the hidden scenarios.
            lines = [_PRACTICE.format(practice.score, practice.max_score), practice.caution()]
            shown = _tests(practice, " (practice)", "visible")
            tests = [test | {"score": 0, "max_score": 0} for test in shown]
            tests += _tests(graded, "", "after_published")
        else:
            lines, tests = [graded.caution()], _tests(graded, "", "visible")
        results = {
            "score": graded.score,
            "execution_time": round(time.monotonic() - self._start_s),
            "output": " ".join(filter(None, [note, *lines])),
            "stdout_visibility": "hidden",
            "extra_data": {"check_by_hand": graded.to_check()},
            "tests": tests,
        }
        with self._lock:
            draft = self._path.with_suffix(".part")
            draft.write_text(json.dumps(results, indent=1), encoding="utf-8")
            draft.replace(self._path)


_PRACTICE = (
    "Practice scenarios: {:g} of {:g}. Your grade comes from the same tests on other scenarios, "
    "and is shown when grades are published."
)
_UNFINISHED = "Grading did not finish, so some tests have no points. Tell your instructor."


def _tests(grade: Grade, suffix: str, visibility: str) -> list[dict[str, Any]]:
    return [
        {
            "name": f"{test.stage}: {test.name}{suffix}",
            "score": test.score,
            "max_score": test.max_score,
            "status": "passed" if test.passed else "failed",
            "output": f"{test.claim}\n\n{test.output}".strip(),
            "visibility": visibility,
        }
        for test in grade.tests
    ]


def main(root: Path) -> None:
    (root / "results").mkdir(exist_ok=True)
    # The metadata holds the results of earlier submissions, with their hidden tests.
    for name in ("source", "results", "submission_metadata.json"):
        if (root / name).exists():
            (root / name).chmod((root / name).stat().st_mode & 0o700)
    os.chdir(root / "source")
    settings = msgspec.json.decode(Path(SETTINGS_FILE).read_bytes(), type=AutograderSettings)
    results = ResultsFile(root / "results" / "results.json", hidden=settings.seed is not None)
    results.write(_UNFINISHED)
    last_resort = threading.Timer(settings.time_limit_s, results.write_and_exit)
    last_resort.daemon = True
    last_resort.start()
    try:
        _grade(settings, Upload("", [("", root / "submission")]), results)
    except Exception:  # the results so far stand, and the instructor sees this
        traceback.print_exc()


def _grade(settings: AutograderSettings, upload: Upload, results: ResultsFile) -> None:
    """With a secret seed the points come from hidden scenarios, and public ones are practice."""
    lab, seed, limit_s = settings.lab, settings.seed, settings.time_limit_s
    user_id = NOBODY if sys.platform != "win32" and os.geteuid() == 0 else None
    if user_id is None and seed is not None:
        raise MrsimError("Start run_autograder as root, or students' code could read the seed.")
    end_s = time.monotonic() + STUDENT_SHARE * limit_s
    if seed is not None:  # practice goes first, so its feedback cannot leak the hidden scenarios
        wall_s = PRACTICE_SHARE * limit_s
        results.practised(grade_upload(lab, None, upload, results.practised, wall_s, user_id))
    grade = grade_upload(lab, seed, upload, results.graded, end_s - time.monotonic(), user_id)
    grade.likeness = like_solutions(grade.token_hashes, settings.solutions)
    results.graded(grade)
    results.write()
    if grade.to_check():  # only instructors see standard output
        print(printable(f"Check by hand: {grade.to_check()}"))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
