"""Grading a whole class: a folder of submissions in, one table out."""

import csv
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Executor
from functools import partial
from pathlib import Path
from statistics import median

from mrsim.errors import MrsimError
from mrsim.grading.grader import grade
from mrsim.grading.lab import find_lab
from mrsim.grading.report import MISSING, UNJUDGED, Report, printable
from mrsim.parallel import spread


def find_uploads(folder: Path) -> tuple[list[Path], list[str]]:
    """Each student's folder, and the names of whatever else is there."""
    if not folder.is_dir():
        raise MrsimError(f"{folder} is not a folder. Give one with a folder for each student.")
    entries = [
        path
        for path in sorted(folder.resolve().iterdir())
        if not path.name.startswith(".") and path.name not in ("__MACOSX", "__pycache__")
    ]
    if not (uploads := [path for path in entries if path.is_dir()]):
        raise MrsimError(f"{folder} holds no folders. Unpack each submission into one of its own.")
    return uploads, [path.name for path in entries if not path.is_dir()]


def grade_uploads(
    lab: str, uploads: list[Path], seed: str | None, pool: Executor | None
) -> Iterator[tuple[str, Report]]:
    """Each student's name and report, as they finish."""
    for index, report in spread(partial(grade_upload, find_lab(lab).address, seed), uploads, pool):
        yield uploads[index].name, report


def grade_upload(lab: str, seed: str | None, upload: Path) -> Report:
    report = grade(lab, find_lab(lab).locate(upload), seed=seed, shown_as=".")
    for test in report.tests:
        test.trace = None  # a class's traces would fill the memory
    return report


def write_csv(reports: dict[str, Report], path: Path) -> None:
    tests = [test.name for test in next(iter(reports.values())).tests]
    # With a byte order mark, Excel reads names as UTF-8.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["submission", "score", "max_score", *tests])
        for name, report in reports.items():
            points = [report.score, report.max_score, *(test.score for test in report.tests)]
            formula = name.lstrip().startswith(("=", "+", "-", "@"))
            writer.writerow(
                [printable(f"'{name}" if formula else name), *map("{:g}".format, points)]
            )


def write_feedback(reports: dict[str, Report], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, report in reports.items():
        (folder / f"{name}.txt").write_text(report.text(explain=None) + "\n", encoding="utf-8")


def overview(reports: dict[str, Report]) -> str:
    """The spread of the scores, and what to go over again in class."""
    scores = [report.score for report in reports.values()]
    failed = Counter(test.name for report in reports.values() for test in report.failures)
    hardest = ", ".join(f"{name} ({count})" for name, count in failed.most_common(5))
    spread_of = f"lowest {min(scores):g}, median {median(scores):g}, highest {max(scores):g}"
    lines = [f"{len(scores)} graded: {spread_of}."]
    if failed:
        lines.append(f"Failed most often: {hardest}")
    for mark, why in ((UNJUDGED, "a test raised an error"), (MISSING, "a file is missing")):
        names = [
            name
            for name, report in reports.items()
            if any(test.output.startswith(mark) for test in report.tests)
        ]
        if names:
            lines.append(printable(f"Check by hand, since {why}: {', '.join(names)}"))
    return "\n".join(lines)
