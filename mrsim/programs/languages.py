"""Which files are programs, and how each is built into a command to run."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryFile

import msgspec

from mrsim.errors import MrsimError
from mrsim.system.guard import start_guarded

BUILD_LIMIT_S = 180.0  # Go's first build on a machine compiles its standard library too
MAX_MESSAGE_BYTES = 2000  # of a compiler's; the first errors are the ones that matter
SUPPORT = Path(__file__).with_name("support")
PYTHON_FILE, RECIPE_FILE = "coordinator.py", "coordinator.toml"

# Tests, and second copies such as `coordinator (1).go`, would break a build.
_NO_SOURCE = re.compile(r"^[._]|(_test|Tests?|\(\d+\)|-\d+| [-Cc ]+opy)\.\w+$")


@dataclass(frozen=True)
class Language:
    """A language that has a starter. Its commands run in a copy of the sources."""

    file: str  # the one that a student writes
    support: tuple[str, ...]  # those that mrsim provides, in `SUPPORT`
    build: str  # the names of the sources follow
    run: str
    by_hand: str  # how a student runs it on a file of requests
    install: str
    apt: tuple[str, ...]  # on Gradescope, the first of these packages that exists is installed
    environment: Mapping[str, str] = field(default_factory=dict)

    def support_files(self) -> list[Path]:
        return [SUPPORT / name for name in self.support]


LANGUAGES = {
    "go": Language(
        file="coordinator.go",
        support=("mrsim.go", "mrsim_state.go", "go.mod"),
        build="go build -o coordinator.exe",  # Windows needs the suffix
        run="./coordinator.exe",
        by_hand="go run .",
        install="Install Go 1.18 or later, from go.dev/dl or as the package golang-go.",
        apt=("golang-go",),
        environment={"GOPROXY": "off", "GOTOOLCHAIN": "local", "GOWORK": "off"},
    ),
    "java": Language(
        file="Coordinator.java",
        support=("Mrsim.java", "MrsimJson.java", "MrsimState.java"),
        # The quick compiler and the simplest collector, since these processes are short and small.
        build="javac -J-XX:TieredStopAtLevel=1 -J-XX:+UseSerialGC -J-Xmx256m -J-Xshare:auto "
        "-J-Dfile.encoding=UTF-8 -encoding UTF-8 -proc:none -g -cp . -d .",
        run="java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xms16m -Xmx256m -XX:-UsePerfData "
        "-XX:-OmitStackTraceInFastThrow -Xlog:disable -ea -cp . Mrsim",
        by_hand="javac -g -d classes *.java\n  java -ea -cp classes Mrsim",
        install="Install a JDK, version 17 or later, from adoptium.net or as the package "
        "default-jdk-headless.",
        apt=("openjdk-21-jdk-headless", "openjdk-17-jdk-headless", "default-jdk-headless"),
    ),
}
# What may be handed in for coordinator.py.
PROGRAM_FILES = (*(language.file for language in LANGUAGES.values()), RECIPE_FILE)


class Recipe(msgspec.Struct, forbid_unknown_fields=True):
    """A coordinator.toml, for any other language. Its commands run in its folder."""

    run: str | list[str]
    build: str | list[str] = ""


def language_of(path: Path) -> Language | None:
    suffix = path.suffix.lower()
    return next((each for each in LANGUAGES.values() if Path(each.file).suffix == suffix), None)


def is_program(path: Path) -> bool:
    """Whether it is a source file, a recipe or an executable, and so no Python."""
    if path.suffix.lower() in ("", ".exe"):
        return path.is_file() and os.access(path, os.X_OK)
    return path.suffix.lower() == ".toml" or language_of(path) is not None


def sources(path: Path) -> list[Path]:
    """The files that go into the program, as far as mrsim can know."""
    if not path.is_file():
        raise MrsimError(f"{path} does not exist. Give the coordinator's file.")
    if not (language := language_of(path)):
        return [path]
    beside = path.parent.glob(f"*{Path(language.file).suffix}")
    return sorted({path, *(p for p in beside if p.is_file() and not _NO_SOURCE.search(p.name))})


def check_tools(language: Language) -> None:
    for tool in (language.build.split()[0], language.run.split()[0]):
        if "/" not in tool and not shutil.which(tool):
            raise MrsimError(f"There is no `{tool}` on the PATH. {language.install}")


def build(path: Path, scratch: Path) -> tuple[list[str], Path]:
    """Returns the command that runs the program, and its working folder."""
    if language := language_of(path):
        check_tools(language)
        # The student's own copy of a support file is used, if it is there.
        files = {p.name: p for p in (*language.support_files(), *sources(path))}
        for name, source in files.items():
            text = source.read_text("utf-8-sig", "replace")  # javac refuses a byte order mark
            if "\0" in text:  # as in UTF-16
                raise MrsimError(f"{name} is not UTF-8 text. Save it again as UTF-8.")
            (scratch / name).write_text(text, "utf-8")
        names = [name for name in files if language_of(Path(name))]
        _compile(path, [*language.build.split(), *names], scratch, language.environment)
        return _located(language.run, scratch), scratch
    if path.suffix.lower() != ".toml":
        return [str(path)], path.parent
    try:
        recipe = msgspec.toml.decode(path.read_text("utf-8-sig", "replace"), type=Recipe)
        run, first = _words(recipe.run), _words(recipe.build)
        if not run:
            raise ValueError("`run` is empty")
    except (msgspec.DecodeError, ValueError) as error:
        example = 'It needs a line such as run = "node coordinator.js", and may have a `build`.'
        raise MrsimError(f"{path}: {error}. {example}") from None
    if first:
        _compile(path, first, path.parent, {})
    return _located(run, path.parent), path.parent


def _words(command: str | list[str]) -> list[str]:
    """Split at spaces outside quotes. A backslash escapes nothing: Windows has it in paths."""
    if not isinstance(command, str):
        return command
    words = shlex.shlex(command, posix=True)
    words.whitespace_split, words.escape, words.commenters = True, "", ""
    return list(words)


def _located(command: str | list[str], folder: Path) -> list[str]:
    """The command with its tool's full path: systems differ in where they look for a tool."""
    tool, *arguments = _words(command)
    is_file = "/" in tool or os.sep in tool
    if found := shutil.which(str(folder / tool) if is_file else tool):
        return [found, *arguments]
    if is_file:
        raise MrsimError(f"{tool} is no executable file. Check `run` and `build` in {RECIPE_FILE}.")
    raise MrsimError(f"There is no `{tool}` on the PATH. Install it, or correct {RECIPE_FILE}.")


def _compile(path: Path, command: list[str], folder: Path, environment: Mapping[str, str]) -> None:
    with TemporaryFile() as log:
        options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, "cwd": folder}
        try:
            with start_guarded(
                _located(command, folder), env={**os.environ, **environment}, **options
            ) as compiler:
                if compiler.wait(BUILD_LIMIT_S) == 0:
                    return
        except subprocess.TimeoutExpired:
            raise MrsimError(f"{path.name} was not built in {BUILD_LIMIT_S:g} s.") from None
        except OSError as error:
            raise MrsimError(f"Cannot start {command[0]}: {error.strerror}.") from None
        log.seek(0)
        lines = log.read(MAX_MESSAGE_BYTES).decode(errors="replace").splitlines()
    said = "\n".join(line for line in lines if line != "# command-line-arguments")
    language = language_of(path)
    if language and any(f"{name}:" in said for name in language.support):
        said += f"\nKeep the starter's names, which mrsim's files use. Or else: {language.install}"
    raise MrsimError(f"{path.name} does not build. `{command[0]}` says:\n{said}")
