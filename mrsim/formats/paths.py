"""Finding the input: from files, folders and globs to a list of files, each with a name."""

import glob
import os
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from itertools import takewhile
from pathlib import Path

from mrsim.errors import MrsimError
from mrsim.usercode.errors import brief

SUCCESS = "_SUCCESS"  # an empty file that marks a folder as a job's finished output


def _is_hidden(name: str) -> bool:
    return name.startswith(("_", ".")) or name.lower() in ("thumbs.db", "desktop.ini")


def _files_under(folder: Path, parts_only: bool) -> Iterator[Path]:
    for path in sorted(folder.iterdir(), key=lambda path: path.name):
        if _is_hidden(path.name):
            continue
        if not path.is_dir():
            if not parts_only or path.name.startswith("part-") or not (folder / SUCCESS).exists():
                yield path
        # A job's output inside an input folder is input only when asked for, and a link
        # to a folder above would never end.
        elif (parts_only or not (path / SUCCESS).exists()) and not (
            folder.resolve().is_relative_to(path.resolve())
        ):
            yield from _files_under(path, parts_only)


def matching(given: str | os.PathLike[str]) -> list[Path]:
    """The files and folders that a path or a glob names, in order of name."""
    path = Path(given).expanduser()
    if path.exists():
        return [path]
    # A folder that exists is meant as it is spelled, even with [ ] in its name.
    root = next(filter(os.path.isdir, path.parents), Path())
    pattern = Path(glob.escape(str(root)), *path.parts[len(root.parts) :])
    found = map(Path, sorted(glob.glob(str(pattern), recursive=True)))  # noqa: PTH207
    asked = list(filter(_is_hidden, path.parts))  # such as _old or _2004*

    def is_meant(match: Path) -> bool:
        hidden = filter(_is_hidden, match.parts[len(root.parts) :])
        return all(any(fnmatch(name, part) for part in asked) for name in hidden)

    return list(filter(is_meant, found))


def find_files(given: str | os.PathLike[str], parts_only: bool) -> list[Path]:
    """The files that a path or a glob stands for, in order of name."""
    if not os.fspath(given):
        raise MrsimError("The input's name is empty. Give a file, a folder or a glob.")
    matches = matching(given)
    if not matches:
        raise MrsimError(
            f"No input matches {brief(os.fspath(given))}. Check the path; "
            "for data in memory, use mrsim.records([...])."
        )
    files = [f for m in matches for f in (_files_under(m, parts_only) if m.is_dir() else [m])]
    if not files:
        raise MrsimError(
            f"{given} holds no input files. Names that start with _ or . are skipped, "
            "and so are the output folders of jobs inside it."
        )
    for file in files:
        if not file.is_file():
            raise MrsimError(f"{file} is not a regular file. Save its data to a file first.")
        file.open("rb").close()
    return list(dict.fromkeys(files))  # `**` matches a folder and also its files


def short_names(paths: list[Path]) -> dict[Path, str]:
    """Each file's bare name, or where two share one, its path below their common folder."""
    if len({path.name for path in paths}) == len(set(paths)):
        return {path: path.name for path in paths}
    whole = {path: Path(os.path.normpath(path.absolute())).parts for path in paths}
    shared = shared_length([parts[:-1] for parts in whole.values()])
    return {path: "/".join(parts[shared:]) for path, parts in whole.items()}


def shared_length(names: Sequence[Sequence[str]]) -> int:
    """How many leading letters or folders all the names have in common."""
    places = zip(*names, strict=False)
    return len(list(takewhile(lambda place: len(set(place)) == 1, places)))
