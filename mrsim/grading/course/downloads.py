"""Sorting a class's download by student: folders, archives, and a course site's loose files."""

import re
from collections import defaultdict
from pathlib import Path

from mrsim.errors import MrsimError
from mrsim.formats.paths import shared_length
from mrsim.grading.course.uploads import ARCHIVE, Upload
from mrsim.grading.student.workspace import is_clutter

# Each site puts its own words before a file's name.
# Canvas: the student's name, their number and the file's number.
_CANVAS = re.compile(r"([^_]+(?:_LATE)?_\d+)_\d+_(.+)", re.IGNORECASE)
# Short numbers may be a date, as in lab_2024_01_al.zip, so they count only for one who sent code.
_SURELY_CANVAS = re.compile(r".*_\d{3,}_\d{5,}_.+|.*\.(py|ipynb|go|java)", re.IGNORECASE)
# Moodle: the student's name, their number and the kind of submission, such as `onlinetext`.
_MOODLE = re.compile(r"(.+_\d+)_assignsubmission_[a-z]+(?:_(.*))?")
# Blackboard: the assignment, the user name, "attempt" in the site's language, and the time.
# What has no file name after that is Blackboard's own receipt.
_BLACKBOARD = re.compile(r"(.+_.+?)_[^\W\d_]+_(\d{4}(?:-\d\d){5})(?:_(.+)|\.txt)")
# A loose file of these kinds is someone's work, whether or not it can be opened.
_WORK = re.compile(r"\.(ipynb|rar|7z)$", re.IGNORECASE)


def find_uploads(folder: Path) -> tuple[list[Upload], list[str]]:
    """Each student's upload, and the names of the files that belong to none."""
    if not folder.is_dir():
        raise MrsimError(f"{folder} is not a folder. Unpack the download, and give its folder.")
    paths = [path for path in sorted(folder.resolve().iterdir()) if not is_clutter(path.name)]
    from_blackboard = [p for p in paths if p.is_file() and _BLACKBOARD.fullmatch(p.name)]
    uploads = {upload.student: upload for upload in _blackboard_uploads(from_blackboard)}
    paths = sorted({*paths} - {*from_blackboard})
    sure = (_CANVAS.fullmatch(path.name) for path in paths if _SURELY_CANVAS.fullmatch(path.name))
    from_canvas = {canvas[1] for canvas in sure if canvas}
    strays = []
    for path in paths:
        moodle, canvas = _MOODLE.fullmatch(path.name), _CANVAS.fullmatch(path.name)
        if path.is_dir():
            student, name = moodle[1] if moodle else path.name, ""
        elif moodle and moodle[2]:
            student, name = moodle.groups()
        elif canvas and canvas[1] in from_canvas:
            student, name = canvas.groups()
        elif suffix := ARCHIVE.search(path.name) or _WORK.search(path.name):
            student, name = path.name[: suffix.start()], path.name
        else:
            strays.append(path.name)
            continue
        uploads.setdefault(student, Upload(student)).parts.append((name, path))
    if not uploads:
        raise MrsimError(
            f"{folder} holds no submissions. Give each student a folder or a zip file in it. "
            "To grade one student, use `mrsim grade`."
        )
    return list(uploads.values()), strays


def _blackboard_uploads(paths: list[Path]) -> list[Upload]:
    """Each student's last attempt that has files."""
    attempts: dict[str, dict[str, list[tuple[str, Path]]]] = defaultdict(dict)
    for path in paths:
        match = _BLACKBOARD.fullmatch(path.name)
        assert match
        owner, time, name = match.groups()
        by_time = attempts[owner]
        if name:
            by_time.setdefault(time, []).append((name, path))
    # The assignment and the user name may both hold a `_`, but only the first is common to all.
    start = next(iter(attempts), "").rfind("_", 0, shared_length(list(attempts))) + 1
    uploads = []
    for owner, by_time in attempts.items():
        upload = Upload(owner[start:], by_time[max(by_time)] if by_time else [])
        if len(by_time) > 1:
            upload.doubts.append(f"graded the last of {len(by_time)} attempts")
        uploads.append(upload)
    return uploads
