"""Finding the work in one student's upload, and noting what a person should check."""

import io
import re
import shutil
import tarfile
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from pathlib import Path
from typing import IO, Any

from mrsim.grading.course.notebooks import code_cells, written_files
from mrsim.grading.lab import Lab, saved_lines
from mrsim.grading.student.workspace import is_clutter
from mrsim.programs.languages import language_of
from mrsim.units import format_bytes

MAX_UPLOAD_BYTES = 1_000_000_000  # unpacked
MAX_ARCHIVE_DEPTH = 3
MAX_NAMED = 4  # files in one doubt

ARCHIVE = re.compile(r"\.(zip|tar|tgz|tar\.(gz|bz2|xz))$", re.IGNORECASE)
# A browser saves a second copy as `mean (1).py`, and Canvas as `mean-1.py`.
_COPY_NUMBER = re.compile(r"(?: ?\(\d+\)|-\d+)(?=\.\w+$)")


@dataclass
class Upload:
    student: str
    parts: list[tuple[str, Path]] = field(default_factory=list)  # each with its name in the upload
    doubts: list[str] = field(default_factory=list)


def unpack_upload(upload: Upload, lab: Lab, root: Path) -> tuple[Path, Lab, list[str]]:
    """Copy an upload into `root`.

    Returns the folder to grade, the lab in the upload's language, and what a person should check.
    """
    unpacker = _Unpacker(root)
    for name, path in upload.parts:
        unpacker.copy(path, root / name, within=path.resolve())
    unpacker.write_from_notebooks()
    doubts = [*upload.doubts, *unpacker.doubts]
    files = [path for path in sorted(root.rglob("*")) if path.is_file()]
    lab, passed_over = lab.in_language_of((_unnumbered(p.name)[-1], p) for p in files)
    doubts += passed_over
    copies = _work_in(files, lab)
    folders: dict[Path, set[str]] = defaultdict(set)
    for path, name in copies.items():
        folders[path.parent].add(name)
    folder = min(folders, key=lambda f: (-len(folders[f]), len(f.parts), f), default=root)
    chosen: dict[str, Path] = {}
    for path in sorted(copies, key=lambda p: (p in unpacker.notebooks, p.name != copies[p])):
        if path.parent == folder:
            chosen.setdefault(copies[path], path)
    edited = {name: path for name, path in chosen.items() if not was_handed_out(path, lab)}
    words = set(re.findall(rb"\w+", b" ".join(path.read_bytes() for path in edited.values())))
    others = [path for path in files if copies.get(path) not in chosen]
    unused = [path for path in others if not _is_helper_or_test(path, lab, words)]
    for path, name in (copies | _other_versions(unused, edited, lab)).items():
        if name in chosen and saved_lines(path) != saved_lines(chosen[name]):
            graded, other = unpacker.label(chosen[name]), unpacker.label(path)
            doubts.append(f"graded {graded}, but {other} differs")
            break
    if doubt := _work_elsewhere(lab, edited, unused, unpacker):
        doubts.append(doubt)
    for path in others:  # a download may have numbered helpers and data files too
        name = _unnumbered(path.name)[-1]
        if path.parent == folder and path.name not in lab.files and not (folder / name).exists():
            if path.suffix == ".py" or language_of(path):
                path.replace(folder / name)
            else:  # `part-1.txt` may be the name that the code opens
                shutil.copyfile(path, folder / name)
    for name, path in chosen.items():
        path.replace(folder / name)
        # `Wordcount.py` is now `wordcount.py`, and another file may say `import Wordcount`.
        stem = Path(_unnumbered(path.name)[-1]).stem
        if name.endswith(".py") and stem.encode() in words and not (folder / f"{stem}.py").exists():
            shutil.copyfile(folder / name, folder / f"{stem}.py")
    return folder, lab, doubts


def _work_in(files: list[Path], lab: Lab) -> dict[Path, str]:
    """Each copy of a lab's file, with its right name. Starters count only if nothing else does."""
    names = {name.lower(): name for name in lab.files}
    copies = {
        path: name
        for path in files
        if (name := next(filter(None, map(names.get, _unnumbered(path.name.lower()))), None))
    }
    work = {path: name for path, name in copies.items() if not was_handed_out(path, lab)}
    return work or copies


def _is_helper_or_test(path: Path, lab: Lab, words: set[bytes]) -> bool:
    """A helper is a file whose name is among the `words` of the graded files."""
    name = _unnumbered(path.name)[-1]
    is_helper = name.lower() not in lab.files and Path(name).stem.encode() in words
    return is_helper or name.lower().startswith("test_")


def _other_versions(unused: list[Path], edited: dict[str, Path], lab: Lab) -> dict[Path, str]:
    """Files such as `mean_final.py`, each with the lab's file that it is named after."""
    return {
        path: name
        for path, name in product(unused, edited)
        if name.endswith(".py") and ".py" in map(str.lower, path.suffixes)
        if Path(name).stem.lower() in path.name.lower() and not was_handed_out(path, lab)
    }


def _work_elsewhere(
    lab: Lab, edited: dict[str, Path], unused: list[Path], unpacker: "_Unpacker"
) -> str:
    """If a lab's file is absent or untouched, names the files in which its work may be."""
    # What the student has no starter for, such as a measurement, is reported as missing.
    lacking = [path.name for path in lab.starter_files() if path.name in lab.files]
    lacking = [name for name in lacking if name not in edited]
    if not lacking:
        return ""
    sources = {Path(name).suffix for name in lacking} | {".ipynb"}
    suspects = []
    for path in unused:
        name = path.name.lower()
        if path in unpacker.notebooks.values():
            continue
        # A PDF or a .rar counts too, if it has a lab file's name or there is nothing else.
        likely = path.suffix.lower() in sources or any(Path(n).stem in name for n in lacking)
        if (likely or not edited) and not was_handed_out(path, lab):
            suspects.append((not likely, unpacker.label(path)))
    if not suspects:
        return ""
    names = [label for _, label in sorted(suspects)]
    more = f" and {len(names) - MAX_NAMED} more" if len(names) > MAX_NAMED else ""
    return f"no work in {', '.join(lacking)}, but not graded: {', '.join(names[:MAX_NAMED])}{more}"


def was_handed_out(path: Path, lab: Lab) -> bool:
    """Whether it is one of the files that the student was given, with no change."""
    read = code_cells if path.suffix == ".ipynb" else saved_lines
    for given in (*lab.starter_files(), *lab.documents()):
        with suppress(ValueError):
            same_kind = given.suffix == path.suffix.lower()
            if same_kind and path.stat().st_size < 10 << 20 and read(given) == read(path):
                return True
    return False


def _unnumbered(name: str) -> list[str]:
    """A name, then with one copy number fewer each time: a lab's file may be `part-1.py`."""
    names = [name]
    while _COPY_NUMBER.search(names[-1]):
        names.append(_COPY_NUMBER.sub("", names[-1]))
    return names


class _Unpacker:
    """Copies files and unpacks archives. What it cannot read is noted in `doubts`, and skipped."""

    def __init__(self, root: Path) -> None:
        self._root, self._left_bytes = root, MAX_UPLOAD_BYTES
        self.doubts: list[str] = []
        self.notebooks: dict[Path, Path] = {}  # for a file that a cell writes, its notebook

    def label(self, path: Path) -> str:
        if path in self.notebooks:
            return f"{_unnumbered(path.name)[-1]} in {self.label(self.notebooks[path])}"
        return path.relative_to(self._root).as_posix()

    @contextmanager
    def _reading(self, target: Path) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each kind of archive has errors of its own
            why = str(getattr(error, "strerror", None) or error).partition("\n")[0]
            self.doubts.append(f"{self.label(target)} is unread: {why}")

    def copy(self, source: Path, target: Path, within: Path, depth: int = 0) -> None:
        with self._reading(target):
            # Or a link to the grader's own files would be copied with the grader's rights.
            if not source.resolve().is_relative_to(within):
                raise OSError("it is a link that leads out of the upload")
            if source.is_dir():
                for path in sorted(source.iterdir()):
                    if not is_clutter(path.name) and not (path.is_symlink() and path.is_dir()):
                        self.copy(path, target / path.name, within, depth)
            elif ARCHIVE.search(source.name):
                if depth == MAX_ARCHIVE_DEPTH:
                    raise OSError("it lies in too many archives")
                self._extract(source, self._free(target), depth)
            elif source.is_file():
                with source.open("rb") as file:
                    self._write(file, source.stat().st_size, self._free(target))

    def _extract(self, source: Path, target: Path, depth: int) -> None:
        for name, size_bytes, open_entry in _entries(source):
            # PowerShell 5 writes backslashes. A name with `..` in it counts as clutter.
            parts = [part for part in re.split(r"[/\\:]", name) if part not in ("", ".")]
            if parts and not any(map(is_clutter, parts)):
                path = target.joinpath(*parts)
                with open_entry() as file:
                    self._write(file, size_bytes, path)
                if ARCHIVE.search(path.name):
                    self.copy(path, path.with_suffix(""), path.resolve(), depth + 1)
                    path.unlink()

    def write_from_notebooks(self) -> None:
        for notebook in sorted(self._root.rglob("*.[iI][pP][yY][nN][bB]")):
            with self._reading(notebook):
                for place, text in written_files(notebook).items():
                    path, content = self._free(notebook.parent / place), text.encode()
                    self._write(io.BytesIO(content), len(content), path)
                    self.notebooks[path] = notebook

    def _write(self, file: IO[bytes], size_bytes: int, target: Path) -> None:
        if size_bytes > self._left_bytes:
            raise OSError(f"the upload is over {format_bytes(MAX_UPLOAD_BYTES)}")
        self._left_bytes -= size_bytes
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("wb") as copy:
            shutil.copyfileobj(file, copy)

    @staticmethod
    def _free(path: Path) -> Path:
        """One file of an upload never replaces another."""
        while path.exists():
            path = path.with_stem(f"{path.stem} (1)")
        return path


def _entries(path: Path) -> Iterator[tuple[str, int, Callable[[], Any]]]:
    """Each plain file of an archive: its name, its size, and a function that opens it."""
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            for entry in archive.infolist():
                if not entry.filename.endswith(("/", "\\")):
                    yield entry.filename, entry.file_size, partial(archive.open, entry)
    else:
        with tarfile.open(path) as tar:
            for member in filter(tarfile.TarInfo.isfile, tar):
                yield member.name, member.size, partial(tar.extractfile, member)
