"""Telling whether two runs are the same run, so that a saved one is never reused wrongly."""

import hashlib
import os
import platform
import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec

from mrsim import __version__
from mrsim.experiments.design import label
from mrsim.parallel import pack

# cloudpickle tags each class that it copies with a fresh UUID.
_CLASS_TAG = re.compile(rb"\x8c\x20[0-9a-f]{12}4[0-9a-f]{3}[89ab][0-9a-f]{15}")


def digest(value: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:16]


def describe(value: Any) -> Any:
    """Plain data that changes whenever the value does: a file's bytes, an object's code."""
    if isinstance(value, str | os.PathLike):
        path = Path(re.sub(r"\.py:\w+$", ".py", str(value)))
        return describe_file(path, str(value)) if path.is_absolute() and path.is_file() else value
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if isinstance(value, dict):
        return {str(key): describe(item) for key, item in value.items()}
    if isinstance(value, msgspec.Struct):
        return msgspec.to_builtins(value)
    code = _CLASS_TAG.sub(b"", pack(value))
    return {"object": label(value), "sha256": hashlib.sha256(code).hexdigest()}


def describe_file(path: Path, name: str | None = None) -> dict[str, str]:
    with path.open("rb") as file:
        return {
            "file": name or str(path),
            "sha256": hashlib.file_digest(file, "sha256").hexdigest(),
        }


@cache
def code_digest() -> str:
    """Of mrsim's own source, which a student may be editing between two runs."""
    whole = hashlib.sha256()
    for package in ("mrsim", "mrsim_sim", "mrsim_tcp"):
        spec = find_spec(package)
        for folder in (spec and spec.submodule_search_locations) or ():
            for path in sorted(Path(folder).rglob("*.py")):
                whole.update(path.read_bytes())
    return whole.hexdigest()[:16]


def environment() -> dict[str, str]:
    return {
        "mrsim": __version__,
        "source": code_digest(),
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.machine()}",
    }
