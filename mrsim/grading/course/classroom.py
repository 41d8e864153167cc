"""Grading a whole class: a folder of submissions in, one table out."""

import csv
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median

from mrsim.errors import MrsimError
from mrsim.files import naming, never_a_formula
from mrsim.grading.course.likeness import known_solutions, like_classmates, like_solutions, own_work
from mrsim.grading.course.uploads import Upload, unpack_upload
from mrsim.grading.grader import run_tests
from mrsim.grading.lab import find_lab
from mrsim.grading.report import Grade, printable
from mrsim.grading.student.process import StudentProcess
from mrsim.programs.languages import RECIPE_FILE, check_tools, language_of
from mrsim.runtime.parallel import spread
from mrsim.system.scratch import new_scratch


def grade_uploads(
    lab: str, uploads: list[Upload], seed: str | None, pool: Executor | None
) -> Iterator[tuple[str, Grade]]:
    """Each student's name and report, as they finish."""
    for index, report in spread(partial(grade_upload, find_lab(lab).address, seed), uploads, pool):
        yield uploads[index].student, report


def grade_upload(
    lab: str,
    seed: str | None,
    upload: Upload,
    after_each: Callable[[Grade], None] = lambda grade: None,
    wall_limit_s: float | None = None,
    user_id: int | None = None,
) -> Grade:
    found = find_lab(lab)
    with new_scratch() as scratch:
        folder, as_done, doubts = unpack_upload(upload, found, scratch.resolve())
        file = as_done.coordinator_file
        if file == RECIPE_FILE:
            doubts.append(f"{file} names the command that was graded")
        try:
            if language := language_of(Path(file)):
                check_tools(language)
        except MrsimError as error:  # the rest of the class can still be graded
            doubts.append(f"not graded: {error}")
        work = own_work(folder, found)
        process = StudentProcess(folder, found.cpu_limit_s, wall_limit_s, user_id, file)
        process.doubts = doubts
        with closing(process):
            report = run_tests(as_done, found.tests, process, seed, ".", after_each)
    report.token_hashes = work
    for test in report.tests:
        test.trace = test.failed_run = None  # a class's traces would fill the memory
    return report


def note_likeness(lab: str, reports: dict[str, Grade], submissions: Path) -> None:
    solutions = known_solutions(find_lab(lab), apart_from=submissions.resolve())
    classmates = like_classmates({name: report.token_hashes for name, report in reports.items()})
    for name, report in reports.items():
        report.likeness = [*like_solutions(report.token_hashes, solutions), *classmates[name]]


def write_csv(reports: dict[str, Grade], path: Path) -> None:
    tests = [test.name for test in next(iter(reports.values())).tests]
    # With a byte order mark, Excel reads names as UTF-8.
    with naming(path), path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["submission", "score", "max_score", *tests, "check_by_hand"])
        for name, report in reports.items():
            points = [report.score, report.max_score, *(test.score for test in report.tests)]
            who, doubts = (printable(never_a_formula(text)) for text in (name, report.to_check()))
            writer.writerow([who, *map("{:g}".format, points), doubts])


def write_feedback(reports: dict[str, Grade], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, report in reports.items():
        text = "\n\n".join(filter(None, [report.caution(), report.text(explain=None)]))
        with naming(folder):
            (folder / f"{name}.txt").write_text(f"{text}\n", encoding="utf-8")


def overview(reports: dict[str, Grade]) -> str:
    """The spread of the scores, and what to go over again in class."""
    scores = [report.score for report in reports.values()]
    failed = Counter(test.name for report in reports.values() for test in report.failures)
    hardest = ", ".join(f"{name} ({count})" for name, count in failed.most_common(5))
    spread_of = f"lowest {min(scores):g}, median {median(scores):g}, highest {max(scores):g}"
    lines = [f"{len(scores)} graded: {spread_of}."]
    if failed:
        lines.append(f"Failed most often: {hardest}")
    if doubted := {name: text for name, report in reports.items() if (text := report.to_check())}:
        lines.append("Check by hand:")
        lines += [f"  {name}: {text}" for name, text in doubted.items()]
    return printable("\n".join(lines))
