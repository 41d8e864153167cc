"""Finding the work in the folder given to `mrsim grade`, as `mrsim lab class` would."""

import re
from pathlib import Path

from mrsim.grading.course.uploads import Upload, unpack_upload, was_handed_out
from mrsim.grading.lab import Lab
from mrsim.grading.student.workspace import MAX_COPIED_BYTES, MAX_COPIED_FILES, copy_submission
from mrsim.programs.languages import language_of, sources
from mrsim.system.scratch import Scratch, new_scratch

_TOO_LARGE = (
    f"the folder is too large to search for the work, at over {MAX_COPIED_BYTES >> 20} MB or "
    f"{MAX_COPIED_FILES:,} files, so put the lab's files at its top"
)
_copies: list[Scratch] = []  # kept until Python ends, since a grade's diagrams are drawn from them


def find_work(folder: Path, lab: Lab) -> tuple[Path, Lab, list[str]]:
    """The folder to grade, the lab in its language, and what the student should check.

    That is `folder` itself, or an arranged copy if some work is under another name or place.
    """
    scratch = new_scratch()
    with new_scratch() as part:  # the folder may be a home folder, so only a part is searched
        fits = copy_submission(folder, part / "work")
        upload = Upload("", [("", part / "work")])
        graded, as_done, doubts = unpack_upload(upload, lab, scratch.path.resolve())
    if moved := _moved_work(folder, graded, as_done) or _moved_helpers(folder, graded, as_done):
        _copies.append(scratch)
        doubts.insert(0, f"found under another name or place: {', '.join(moved)}")
    else:
        scratch.remove()
        graded = folder
        as_done, doubts = lab.in_language_of((p.name, p) for p in folder.iterdir() if p.is_file())
    work = [graded / name for name in as_done.files]
    if not fits and not any(p.is_file() and not was_handed_out(p, as_done) for p in work):
        doubts.append(_TOO_LARGE)
    return graded, as_done, doubts


def _moved_work(folder: Path, copy: Path, lab: Lab) -> list[str]:
    """The lab's files that `copy` has and `folder` does not."""
    own = {path.name: path for path in folder.iterdir() if path.is_file()}
    return [
        name
        for name in lab.files
        if (copy / name).is_file()
        if name not in own or own[name].read_bytes() != (copy / name).read_bytes()
    ]


def _moved_helpers(folder: Path, copy: Path, lab: Lab) -> list[str]:
    """The other files that only `copy` has, and that the work uses."""
    known = {*(path.name for path in folder.iterdir()), *lab.files}
    texts = (p for p in copy.iterdir() if p.suffix == ".py" or p.name in lab.files)
    code = "\n".join(path.read_text("utf-8", "replace") for path in texts if path.is_file())
    new = (path for path in sorted(copy.iterdir()) if path.name not in known)
    program = copy / lab.coordinator_file
    built = sources(program) if language_of(program) and program.is_file() else []
    return [path.name for path in new if path in built or _is_used(path, code)]


def _is_used(path: Path, code: str) -> bool:
    """Whether the code imports it or names it."""
    imported = rf"^\s*(from|import)\b.*\b{re.escape(path.name.removesuffix('.py'))}\b"
    named = rf"""["'/]{re.escape(path.name)}["'/]"""
    return re.search(f"{imported}|{named}", code, re.MULTILINE) is not None
