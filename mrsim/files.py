"""Reading and writing the small files that people handle, such as TOML settings."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from mrsim.errors import MrsimError, abridged

T = TypeVar("T")


def suggest(word: str, known: Iterable[str]) -> str:
    """The remedy for an unknown name."""
    import difflib

    names = sorted(known)
    close = difflib.get_close_matches(word.lower().replace("-", "_"), names, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(names)}."


def read_text(path: str | Path) -> str:
    try:
        return Path(path).expanduser().read_text(encoding="utf-8-sig")
    except OSError as error:
        raise MrsimError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise MrsimError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None


def read_toml(path: str | Path, version: int) -> dict[str, Any]:
    """A TOML file's table, less its optional `version`, which may not be past `version`."""
    import tomllib

    try:
        table = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise MrsimError(f"{path} is not valid TOML: {error}.") from None
    found = table.pop("version", version)
    if not isinstance(found, int):
        raise MrsimError(f"{path}: the version cannot be {found!r}. Write version = {version}.")
    if found > version:
        raise MrsimError(
            f"{path} has format version {found!r}, and this mrsim reads up to {version}. "
            "Upgrade mrsim."
        )
    return table


@contextmanager
def writing(path: str | Path) -> Iterator[Path]:
    """A path that the user gave for a result. A failure to write it gets a remedy."""
    try:
        yield Path(path).expanduser()
    except OSError as error:
        remedy = "Check the path, and close the file if it is open."
        raise MrsimError(f"Cannot write {path}: {error.strerror}. {remedy}") from None


def check_target(path: Path, overwrite: bool) -> None:
    """Refuse, before the work, a file that could not be written after it."""
    if path.exists() and not overwrite:
        raise MrsimError(f"{path} already exists. Choose another, or pass --overwrite.")
    if path.is_dir() or not path.parent.is_dir():
        raise MrsimError(f"Cannot write {path}. Name a file in a folder that exists.")
    if path.is_file():  # on Windows, a spreadsheet that has it open would stop us only at the end
        with writing(path):
            path.open("ab").close()


@contextmanager
def naming(path: str | Path) -> Iterator[None]:
    """Add the path to an OSError that has none, as when a write finds the disk full."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename is None:
            error.filename = str(path)
        raise


def never_a_formula(cell: T) -> T | str:
    """A cell for a CSV file. A spreadsheet takes one that starts with an apostrophe for text."""
    risky = isinstance(cell, str) and re.match(r"\s*[-=+@\t\r\n]", cell)
    return f"'{cell}" if risky else cell


def write_toml(path: str | Path, table: dict[str, Any], comment: str = "") -> None:
    heading = "".join(f"# {line}\n" for line in comment.splitlines())
    with writing(path) as file:
        file.write_bytes(heading.encode() + msgspec.toml.encode(table))


def convert(table: Any, kind: type[T], where: str) -> T:
    """Check plain data against a Struct, and say in plain words what does not fit."""
    try:
        return msgspec.convert(table, kind, strict=False)
    except msgspec.ValidationError as error:
        if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", str(error)):
            names = [field.encode_name for field in msgspec.structs.fields(kind)]  # type: ignore[arg-type]
            problem = f"unknown key {unknown[1]!r}. {suggest(unknown[1], names)}"
        else:
            problem = f"{error}.".replace("$.", "").replace("Object missing", "missing")
        raise MrsimError(f"{where}: {abridged(problem, 600)}") from None
    except UnicodeEncodeError:  # JSON can spell half of a surrogate pair
        raise MrsimError(
            f"{where}: it holds a \\u escape that is no character. Remove it."
        ) from None
