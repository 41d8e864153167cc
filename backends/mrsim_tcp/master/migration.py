"""Telling whether a job is the one for which release 0.1.0 made a checkpoint.

That release's fingerprint is worked out here as it was then. It holds the names of mrsim's
modules, so a table gives the names of that time. It also holds the bytecode of the functions that
a built-in job's `job` makes.

A Streaming job is built from other classes now, so its fingerprint cannot be made again. It is
compared with the pickled job that the checkpoint's workers kept. That pickle also shows cached
functions, which the fingerprint missed.
"""

import hashlib
import inspect
import io
import pickle
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from random import Random
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, Self

from mrsim.formats.links import Links
from mrsim.formats.tables import Csv
from mrsim.jobs.builtin.join import TwoTables
from mrsim.jobs.cost import Cost
from mrsim.jobs.job import Job
from mrsim.usercode.copying import Snapshot
from mrsim.usercode.fingerprint import fingerprint
from mrsim.usercode.shipping import pack
from mrsim.usercode.variables import FILE_MODULE, is_mrsims, is_users

_MODULES = {
    r"mrsim\.formats\.(base|readers)": "mrsim.jobs.formats",
    r"mrsim\.jobs\.cost": "mrsim.jobs.receipt",
    r"mrsim\.runtime\.result": "mrsim.errors",
    r"mrsim\.(formats|datapath)\.": "mrsim.jobs.",
}
_NEW_PRICES = {"map_s_per_pair_out", "reduce_s_per_merge", "most_growth"}  # of a `Cost`
_NEW_PRICES |= {"map_s_per_growth", "reduce_s_per_growth", "reduce_s_per_fan_in"}
_NEW_PRICES |= {"map_s_per_sort", "reduce_s_per_sort", "lone_speedup"}


def digest_of_items(items: Iterable[Any]) -> str:
    whole = hashlib.sha256()
    for item in items:
        whole.update(item if isinstance(item, bytes) else ascii(item).encode())
    return whole.hexdigest()[:16]


def is_same_job(job: Job, mark: str, kept: Iterable[Path]) -> bool:
    """`mark` is the checkpoint's fingerprint, and `kept` are its workers' copies of the job."""
    then = None
    for file in kept:
        with suppress(Exception):  # a damaged copy
            then = then or _Contents(file.read_bytes())
    if is_streaming(job):
        now = _Contents(pack(job))
        return then is not None and then.streaming_options() == now.streaming_options()
    caches = {fingerprint(cache.__wrapped__.__code__) for cache in Snapshot(job).caches}
    return mark == old_fingerprint(job) and (then is None or then.cached <= caches)


class _StandIn:
    """Stands in for any of mrsim's classes and functions, and keeps an instance's fields."""

    made: list["_StandIn"]

    def __new__(cls, *_: Any) -> Self:
        cls.made.append(record := super().__new__(cls))
        return record

    def __getattr__(self, name: str) -> str:  # a bound method is pickled as a call of `getattr`
        if name.startswith("__"):
            raise AttributeError(name)
        return name


class _Contents(pickle.Unpickler):
    """What a pickled job holds, whichever release's classes it names."""

    def __init__(self, packed: bytes) -> None:
        super().__init__(io.BytesIO(packed))
        self.cached: set[str] = set()
        self._modules: set[str] = set()
        self._records: list[_StandIn] = []
        self.load()

    def find_class(self, module: str, name: str) -> Any:
        self._modules.add(module)
        if is_mrsims(module) and name == "_cached":
            return self._note_cached
        if not is_mrsims(module):
            return super().find_class(module, name)
        return type(name, (_StandIn,), {"made": self._records})

    def _note_cached(self, function: FunctionType, _: Any) -> FunctionType:
        self.cached.add(fingerprint(function.__code__))
        return function

    def streaming_options(self) -> list[Any]:
        """What the command line gave, in the fields that have kept their names."""
        found = [vars(record) for record in self._records]
        return [
            {f["role"]: [Path(word).name for word in f["words"]] for f in found if "words" in f},
            [sorted(f["files"].values()) for f in found if "files" in f],
            [(f["properties"], f["variables"]) for f in found if "properties" in f],
            [(f["separator"], f["suffix"]) for f in found if "suffix" in f],
            [f["partitioner"] == "partition" for f in found if "partitioner" in f],
            all(f["verbatim"] for f in found if "verbatim" in f),
            "mrsim.streaming.aggregate" in self._modules,
        ]


def is_streaming(job: Job) -> bool:
    return type(job.output_format).__module__.startswith("mrsim.streaming")


def old_fingerprint(job: Job) -> str:
    return digest_of_items(_OldWalk(job).describe(job, {}))


class _OldWalk:
    def __init__(self, job: Job) -> None:
        parts = [getattr(job, field.name) for field in fields(job)]
        parts = [getattr(part, "function", getattr(part, "func", part)) for part in parts]
        modules = [sys.modules.get(getattr(part, "__module__", "")) for part in parts]
        modules += [module for name, module in sys.modules.items() if name.startswith(FILE_MODULE)]
        files = [getattr(module, "__file__", "cell") for module in modules if is_users(module)]
        self._folders = {Path(file).absolute().parent for file in files}

    def _was_shipped(self, name: str) -> bool:
        """Only modules beside the job counted by their code."""
        if name == "__main__" or not is_users(module := sys.modules.get(name)):
            return name == "__main__"
        file, top = Path(getattr(module, "__file__", None) or "/"), name.partition(".")[0]
        return any(file.parent == f or file.is_relative_to(f / top) for f in self._folders)

    def describe(self, thing: Any, seen: dict[int, Any]) -> Iterator[Any]:
        if isinstance(thing, Links) and not thing.edges:  # the graph jobs read plain lines then
            thing = "lines"
        elif thing is TwoTables:
            thing = Csv
        if thing is None or isinstance(thing, str | bytes | int | float | complex):
            yield thing
        elif isinstance(thing, set | frozenset):
            yield sorted(digest_of_items(self.describe(item, {})) for item in thing)
        elif isinstance(thing, tuple) or id(thing) not in seen:
            seen[id(thing)] = thing
            for part in self._parts(thing):
                yield from self.describe(part, seen)

    def _parts(self, thing: Any) -> Iterable[Any]:
        if isinstance(thing, tuple | list):
            return thing
        if isinstance(thing, dict):
            return thing.items()
        if isinstance(thing, CodeType):
            return thing.co_code, thing.co_consts, thing.co_names
        if isinstance(thing, ModuleType):
            if not (self._was_shipped(thing.__name__) and (file := vars(thing).get("__file__"))):
                return [_old_module(thing.__name__)]
            kinds = ModuleType | FunctionType | type
            code = (value for value in vars(thing).values() if isinstance(value, kinds))
            return [Path(file).read_bytes(), *map(inspect.getmodule, code)]
        if isinstance(thing, FunctionType | type):
            module, name = thing.__module__, thing.__qualname__
            if not self._was_shipped(module) and "<" not in name:
                return _old_module(module), name
            if isinstance(thing, type):
                return [value for name, value in vars(thing).items() if not name.startswith("_abc")]
            used = [thing.__globals__.get(name) for name in _names(thing.__code__)]
            return thing.__code__, thing.__defaults__, thing.__kwdefaults__, used, thing.__closure__
        if isinstance(thing, Cost):
            rebuild, (kind, prices) = _taken_apart(thing)
            return rebuild, (kind, {n: v for n, v in prices.items() if v or n not in _NEW_PRICES})
        return () if isinstance(thing, Random) else _taken_apart(thing)


def _taken_apart(thing: Any) -> list[Any]:
    try:
        if isinstance(thing, CellType):
            return [thing.cell_contents]
        return [list(p) if isinstance(p, Iterator) else p for p in thing.__reduce_ex__(4)]
    except Exception:
        return [type(thing).__name__, getattr(thing, "pattern", None)]


def _old_module(name: str) -> str:
    for now, then in _MODULES.items():
        name = re.sub(f"^{now}", then, name)
    return name


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
