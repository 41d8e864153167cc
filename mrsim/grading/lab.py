"""A lab is a folder: a handout `README.md`, a `starter`, and a `suite.py` that defines `lab`."""

import inspect
import json
import shutil
import sys
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Literal

from mrsim.errors import MrsimError
from mrsim.files import suggest
from mrsim.grading.bench import Bench
from mrsim.grading.student.deadline import CPU_LIMIT_S
from mrsim.grading.student.workspace import HANDED_OUT
from mrsim.programs.languages import LANGUAGES, PROGRAM_FILES, PYTHON_FILE, language_of
from mrsim.usercode.loading import modules_in, run_file

NAMES = (
    "jobs",
    "coordinator",
    "worker",
    "recovery",
    "granularity",
    "locality",
    "backups",
    "sharing",
    "hardware",
)

Body = Callable[[Bench], str | None]

_PYTEST_NAME = "test_lab.py"
_PYTEST_FILE = '''"""The lab's graded suite, for `pytest`. `mrsim grade` runs the same tests."""

from pathlib import Path

from mrsim.grading.testing import suite

TestLab = suite({lab}, Path(__file__).parent)
'''


@dataclass(frozen=True)
class Test:
    __test__ = False  # pytest would take it for one of its own

    name: str
    stage: str
    points: float
    claim: str  # the one property that it checks
    hint: str
    body: Body


@dataclass
class Lab:
    summary: str
    hours: str
    files: tuple[str, ...]  # what a submission consists of
    hand_out: tuple[str, ...] = ()  # files beside suite.py that it needs, and students may read
    private: tuple[str, ...] = ()  # files beside suite.py that it needs, and students may not read
    cpu_limit_s: float = CPU_LIMIT_S  # for the student's process, over all the tests
    tests: list[Test] = field(default_factory=list)
    folder: Path = field(default_factory=Path)
    imported: tuple[Path, ...] = ()  # what the suite imports from its folder, and itself
    coordinator_file: str = PYTHON_FILE  # or the program that takes its place in `files`

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def address(self) -> str:
        """What to call it on a command line."""
        return self.name if self.folder.parent == shipped("labs") else str(self.folder)

    @property
    def max_score(self) -> float:
        return sum(test.points for test in self.tests)

    def test(self, stage: str, points: float) -> Callable[[Body], Body]:
        """Add a test. Its docstring is the property, then a blank line, then a hint."""

        def add(body: Body) -> Body:
            claim, _, hint = (inspect.getdoc(body) or "").partition("\n\n")
            name = body.__name__.replace("_", "-")
            claim, hint = " ".join(claim.split()), " ".join(hint.split())
            self.tests.append(Test(name, stage, points, claim, hint, body))
            return body

        return add

    def in_each_language(self) -> list["Lab"]:
        """Itself, and if it asks for a coordinator, itself with each program in that place."""
        if PYTHON_FILE not in self.files:
            return [self]
        others = [file for file in self.files if file != PYTHON_FILE]
        return [
            self,
            *(replace(self, files=(f, *others), coordinator_file=f) for f in PROGRAM_FILES),
        ]

    def in_language_of(self, files: Iterable[tuple[str, Path]]) -> tuple["Lab", list[str]]:
        """The lab as the student did it, from their files by name, and any doubt about that."""
        files = [(name.lower(), path) for name, path in files]
        held, edited = list[Lab](), list[Lab]()
        for lab in self.in_each_language():
            if paths := [path for name, path in files if name == lab.coordinator_file.lower()]:
                held.append(lab)
                starters = [p for p in lab.starter_files() if p.name == lab.coordinator_file]
                if any(saved_lines(path) not in map(saved_lines, starters) for path in paths):
                    edited.append(lab)
        chosen = [*edited, *held, self][0]
        passed_over = [lab.coordinator_file for lab in edited[1:]]
        return chosen, [f"graded {chosen.coordinator_file}, and not {f}" for f in passed_over]

    def starter_languages(self) -> dict[str, "Lab"]:
        """The lab in each language that has a starter, such as `starter-go`, by the language."""
        labs = {lab.coordinator_file: lab for lab in self.in_each_language()}
        return {"python": self} | {
            name: labs[language.file]
            for name, language in LANGUAGES.items()
            if language.file in labs and labs[language.file].starter_folder.is_dir()
        }

    @property
    def starter_folder(self) -> Path:
        named = (name for name, each in LANGUAGES.items() if each.file == self.coordinator_file)
        return self.folder / "-".join(["starter", *named])

    def documents(self) -> list[Path]:
        """The handout and the notebook."""
        notebooks = shipped("notebooks") / "labs" if self.address in NAMES else self.folder
        paths = [self.folder / "README.md", notebooks / f"{self.name}.ipynb"]
        return [path for path in paths if path.is_file()]

    def starter_files(self) -> list[Path]:
        language = language_of(Path(self.coordinator_file))
        return _files_in(self.starter_folder) + (language.support_files() if language else [])

    def suite_files(self) -> list[Path]:
        """What a student needs to run the suite. The rest of the folder may be solutions."""
        files = [self.folder / "suite.py", *self.named_files("hand_out")]
        if kept := [p.relative_to(self.folder).as_posix() for p in self.imported if p not in files]:
            raise MrsimError(
                f"The suite imports {', '.join(kept)}, which students would lack. If they may "
                f"read all of that, write Lab(..., hand_out={tuple(kept)!r}) in suite.py."
            )
        return files

    def grader_files(self) -> list[Path]:
        """What an autograder needs. The rest of an instructor's folder may be solutions."""
        if self.address in NAMES:
            return _files_in(self.folder)
        named = [*self.named_files("hand_out"), *self.named_files("private"), *self.imported]
        for lab in self.starter_languages().values():
            named += _files_in(lab.starter_folder)
        return sorted({self.folder / "suite.py", *named, *self.documents()})

    def left_out(self) -> list[Path]:
        """The files of its folder that no autograder gets."""
        return sorted({*_files_in(self.folder)} - {*self.grader_files()})

    def named_files(self, option: Literal["hand_out", "private"]) -> list[Path]:
        names, files = getattr(self, option), []
        for name in [names] if isinstance(names, str) else names:
            path = self.folder / name
            if ".." in path.parts or self.folder not in path.parents or not path.exists():
                raise MrsimError(f"{option} names {name}, which is not in {self.folder}.")
            files += _files_in(path) if path.is_dir() else [path]
        return files

    def select(self, names: Iterable[str]) -> list[Test]:
        """The tests with these names or in these stages; all of them if none is given."""
        wanted = set(map(_spelled, names))
        known = {_spelled(name) for test in self.tests for name in (test.name, test.stage)}
        for name in sorted(wanted - known):
            raise MrsimError(f"{self.name} has no test or stage {name!r}. {suggest(name, known)}")
        return [
            t for t in self.tests if not wanted or wanted & {_spelled(t.name), _spelled(t.stage)}
        ]


def _files_in(folder: Path) -> list[Path]:
    """All files but caches and history, which may hold a solution that was since deleted."""
    earlier = {"__pycache__", ".ipynb_checkpoints", ".git"}
    paths = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return [path for path in paths if earlier.isdisjoint(path.relative_to(folder).parts)]


def saved_lines(path: Path) -> list[bytes]:
    """A file's lines, without the byte order mark and the spaces that an editor may change."""
    return [line.rstrip() for line in path.read_bytes().removeprefix(BOM_UTF8).strip().splitlines()]


def _spelled(name: str) -> str:
    return name.strip().lower().replace("_", "-")


def shipped(name: str) -> Path:
    """A folder that is inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).resolve().parents[1]
    return package / f"_{name}" if (package / f"_{name}").is_dir() else package.parent / name


def find_lab(lab: str | Path, student: str | Path | None = None) -> Lab:
    """A built-in lab by its name, or an instructor's own by its folder.

    Failing those, the copy that was handed out in the `student` folder, which they can edit.
    """
    name = str(lab).strip().lower()
    folder = shipped("labs") / name if name in NAMES else Path(lab).expanduser().resolve()
    copies = [] if student is None else [Path(student).expanduser() / HANDED_OUT / lab]
    for place in (folder, *copies):
        if (place / "suite.py").is_file():
            return _load(place.resolve(), *map(Path.read_bytes, sorted(place.glob("[!.]*.py"))))
    if (folder / _PYTEST_NAME).is_file():
        raise MrsimError(f"{lab} is your own folder. Name the lab before it: {', '.join(NAMES)}.")
    raise MrsimError(f"{lab} is no lab, nor a folder with a suite.py. {suggest(name, NAMES)}")


@cache
def _load(folder: Path, *_sources: bytes) -> Lab:
    """The sources are there for the cache: a suite that has been edited is loaded again."""
    suite = folder / "suite.py"
    before = dict(sys.modules)
    lab = getattr(run_file(suite), "lab", None)
    if not isinstance(lab, Lab) or not lab.tests:
        raise MrsimError(f"{suite} defines no `lab = Lab(...)` with a `@lab.test`. Add them.")
    new = [name for name, module in dict(sys.modules).items() if module is not before.get(name)]
    modules = (sys.modules[name] for name in modules_in(folder, new))
    lab.folder, lab.imported = folder, tuple(sorted({Path(str(m.__file__)) for m in modules}))
    return lab


def start_lab(lab: str | Path, folder: str | Path, language: str = "python") -> list[Path]:
    """Hand out a lab: its handout, starter, tests and notebook. No file is ever replaced."""
    found, folder = find_lab(lab), Path(folder).expanduser()
    starters = found.starter_languages()
    if _spelled(language) not in starters:
        raise MrsimError(
            f"{found.name} has no starter in {language!r}. It has: {', '.join(starters)}."
        )
    found = starters[_spelled(language)]
    built_in = found.address in NAMES
    if not built_in and found.name.lower() in NAMES:
        raise MrsimError(f"To students, {found.name} means the built-in lab. Rename {lab}.")
    copies = {folder / source.name: source for source in found.documents()}
    if found.coordinator_file != PYTHON_FILE:  # the notebook's cells write Python
        copies.pop(folder / f"{found.name}.ipynb", None)
    address = json.dumps(found.name, ensure_ascii=False)
    if not built_in:
        address = f'Path(__file__).parent / "{HANDED_OUT}" / {address}'
        for source in found.suite_files():
            copies[folder / HANDED_OUT / source.relative_to(found.folder.parent)] = source
    for source in found.starter_files():
        within = found.starter_folder if found.starter_folder in source.parents else source.parent
        copies[folder / source.relative_to(within)] = source
    tests = folder / _PYTEST_NAME
    for path in (*copies, tests):
        if path.exists():
            raise MrsimError(f"{path} exists, and may hold your work. Choose a new folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, source in copies.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, path)
        tests.write_text(_PYTEST_FILE.format(lab=address), encoding="utf-8")
    except OSError as error:
        raise MrsimError(f"Cannot write in {folder}: {error.strerror}. Choose another.") from None
    return [*copies, tests]
