"""Telling whether two runs are the same run, so that a saved one is never reused wrongly."""

import ast
import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from mrsim.experiments.spec import label
from mrsim.programs.languages import is_program, sources
from mrsim.usercode.fingerprint import fingerprint
from mrsim.usercode.shipping import pack


def digest(value: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:16]


def identity_of(value: Any) -> Any:
    """Plain data that changes whenever the value does: a file's bytes, an object's code."""
    if isinstance(value, str | os.PathLike):
        files = files_named(value)
        return [str(value), *map(identity_of_file, files)] if files else str(value)
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, list | tuple):
        return [identity_of(item) for item in value]
    if isinstance(value, dict):
        return {str(key): identity_of(item) for key, item in value.items()}
    if isinstance(value, msgspec.Struct):
        return msgspec.to_builtins(value)
    pack(value, "The job or a policy")  # refuses what cannot be sent
    return {"object": label(value), "sha256": fingerprint(value)}


def files_named(value: Any) -> list[Path]:
    """The file that a setting names. With code, also what it uses from beside it."""
    if not isinstance(value, str | os.PathLike):
        return []
    path = Path(re.sub(r"\.py:\w+$", ".py", str(value)))
    found = [path] if path.is_absolute() and path.is_file() else []
    if found and is_program(path):
        return [path, *(file for file in sources(path) if file != path)]
    for file in found:
        for name in _imports(file) if file.suffix == ".py" else ():
            beside = [path.with_name(f"{name}.py"), *sorted(path.with_name(name).rglob("*.py"))]
            found += [each for each in beside if each.is_file() and each not in found]
    return found


def _imports(file: Path) -> list[str]:
    names = []
    with suppress(SyntaxError, ValueError):  # whoever loads it will say so
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.module:
                names.append(node.module)
    return [top for name in names if (top := name.partition(".")[0]) != "mrsim"]


def identity_of_file(path: Path) -> dict[str, str]:
    with path.open("rb") as file:
        return {"file": str(path), "sha256": hashlib.file_digest(file, "sha256").hexdigest()}
