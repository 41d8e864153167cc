"""Looking inside a coordinator: its attributes as text, after each event of a trace.

A trace holds only events and commands. To see the attributes, a new coordinator is given the same
events again. If it then says other commands, its attributes are not those of the run, so they stop.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from enum import Enum
from inspect import isroutine
from itertools import islice
from types import ModuleType
from typing import Any

import msgspec
from msgspec import Struct

from mrsim.core import messages as m
from mrsim.core.log import MapOutput
from mrsim.core.names import Attempt, JobSpec, Task
from mrsim.errors import escaped
from mrsim.exploration.candidate import Copying, NoAnswer
from mrsim.exploration.isolation import unattended
from mrsim.programs.master import ProgramMaster
from mrsim.runtime.masters import MasterFactory, inside
from mrsim.trace import records as r
from mrsim.trace.replay import commands_from

MAX_ENTRIES = 300  # of one attribute
MAX_CHARS = 600  # of one entry
MAX_DEPTH = 5
MAX_OBJECTS = 20_000

CHANGED = (
    "Given the same events again, the code said something else here, so its attributes and its "
    "log stop. It has been edited since the run, or it depends on a clock, a file, or the order of "
    "a set or of a Go map."
)

_SCALARS = (type(None), bool, int, float, str, bytes, Task, Attempt, Enum)
_VALUES = (*_SCALARS, m.Message, MapOutput, JobSpec)  # they never change, so all holders are alike
_RARE_FIELDS = ("skip", "reason", "digest", "partition_bytes", "record")
_SEQUENCES = (list, tuple, deque, set, frozenset)


class Inspection(Struct, array_like=True):
    """What one event did inside a coordinator. One that shows only a log has no `changes`."""

    # Each is an attribute, a key in it ("" for the whole), and the new text (None if it is gone).
    changes: list[tuple[str, str, str | None]] | None = None
    printed: str = ""
    note: str = ""


def same_commands(said: Sequence[m.Command], recorded: list[Any]) -> bool:
    """Outputs are not compared, since a trace may hold only their number."""

    def gist(commands: Sequence[m.Command]) -> list[Any]:
        return [(type(c), getattr(c, "attempt", ""), getattr(c, "worker", "")) for c in commands]

    return gist(said) == gist(commands_from(recorded))


class EventFeeder:
    """Gives the events of a trace to new masters. Commands may name any worker that has spoken."""

    def __init__(self, make: MasterFactory, job: JobSpec) -> None:
        self._job, self._workers = job, set(job.racks)
        self.candidate = Copying(make, self._workers)
        self._epoch = job.epoch - 1

    def prepare(self, event: m.Event) -> None:
        """Make the master that is to hear this event. It may raise NoAnswer."""
        if isinstance(event, m.Heartbeat):
            self._workers.add(event.worker)
        starts = (self._epoch < self._job.epoch) + isinstance(event, m.Restarted)
        if starts:
            self._epoch += starts
            self.candidate.start(msgspec.structs.replace(self._job, epoch=self._epoch))

    def repeats(self, exchange: r.Exchange) -> bool:
        """Whether the master answers as it did in the trace. An error counts as no command."""
        try:
            self.prepare(exchange.event)
            said = self.candidate.handle(exchange.t, exchange.event)
        except NoAnswer:
            said = []
        return same_commands(said, exchange.commands)


def inspections(
    make: MasterFactory, job: JobSpec, exchanges: Sequence[r.Exchange]
) -> list[Inspection]:
    """One for each exchange, up to the first that does not repeat."""
    feeder, found = EventFeeder(make, job), list[Inspection]()
    before: dict[tuple[str, str], str] = {}
    for exchange in exchanges:
        with unattended() as printed:
            repeats = feeder.repeats(exchange)
        if not repeats:
            return [*found, Inspection(note=CHANGED)]
        if not hasattr(feeder.candidate, "master"):  # it could not be made
            break
        if isinstance(feeder.candidate.master, ProgramMaster):
            found.append(Inspection(printed=printed.text()))
            continue
        with inside(feeder.candidate.master) as master:
            after = attributes_of(master)
        changes: list[tuple[str, str, str | None]] = [
            *((*key, None) for key in before if key not in after),
            *((*key, text) for key, text in after.items() if before.get(key) != text),
        ]
        found.append(Inspection(changes, printed.text()))
        before = after
    return found


def attributes_of(master: object) -> dict[tuple[str, str], str]:
    """The text of each entry, by its attribute and its key."""
    tables = {  # those that are kept in the class, by design or by mistake
        name: value
        for name, value in vars(type(master)).items()
        if isinstance(value, dict | list | set | deque) and not name.startswith("__")
    }
    attributes = tables | _fields(master)
    writer, found = _Writer({id(master): 0}), {}
    with suppress(Exception):  # the attribute that raises it is named below
        writer.find_homes(master, attributes.values())
    for name, value in attributes.items():
        try:
            for attribute, key, text in writer.entries(name, value, master):
                found[escaped(attribute), escaped(_cut(key))] = escaped(_cut(text))
        except Exception as error:  # such as a `__repr__` with a bug in it
            found[name, ""] = f"(cannot be shown: {type(error).__name__})"
    return found


def as_text(value: Any) -> str:
    """Like `repr`, with tasks and attempts as they print, and the fields of any object."""
    return _Writer({}).text(value, None)


class _Writer:
    """An object that several others hold is written in full once, where it is nearest the top."""

    def __init__(self, homes: dict[int, int]) -> None:
        self._homes = homes  # for the id of each object, that of its holder

    def find_homes(self, master: object, attributes: Iterable[Any]) -> None:
        waiting = deque((each, id(master)) for each in attributes)
        while waiting and len(self._homes) < MAX_OBJECTS:
            value, holder = waiting.popleft()
            if not isinstance(value, _VALUES) and id(value) not in self._homes:
                self._homes[id(value)] = holder
                table = value if isinstance(value, Mapping) else _fields(value)
                parts = value if isinstance(value, _SEQUENCES) else table.values()
                waiting.extend((each, id(value)) for each in islice(parts, MAX_ENTRIES))

    def _is_home(self, value: Any, holder: Any) -> bool:
        return self._homes.get(id(value), id(holder)) == id(holder)

    def entries(self, name: str, value: Any, holder: Any) -> Iterator[tuple[str, str, str]]:
        """A table has an entry for each row, and an object an attribute for each of its own."""
        rows: Any = None
        if isinstance(value, Mapping):
            rows = ((self.text(key, value), each) for key, each in value.items())
        elif isinstance(value, list | deque) and not all(isinstance(v, _SCALARS) for v in value):
            rows = ((f"[{index}]", each) for index, each in enumerate(value))
        elif name.count(".") < 2 and self._is_home(value, holder):
            fields = {} if isinstance(value, _VALUES) else _fields(value)
            for field, each in fields.items():
                yield from self.entries(f"{name}.{field}", each, value)
            if fields:
                return
        if rows is None or not value:
            yield name, "", self.text(value, holder)
            return
        for key, each in islice(rows, MAX_ENTRIES):
            yield name, key, self.text(each, value)
        if len(value) > MAX_ENTRIES:
            yield name, "…", f"and {len(value) - MAX_ENTRIES:,} more"

    def text(self, value: Any, holder: Any, depth: int = 0) -> str:
        if isinstance(value, _SCALARS):
            if isinstance(value, float):
                return repr(round(value, 3))
            return str(value) if isinstance(value, Task | Attempt | Enum) else repr(value)
        if isinstance(value, JobSpec):
            return f"JobSpec(maps={value.maps}, reduces={value.reduces}, epoch={value.epoch}, …)"
        if depth > MAX_DEPTH:
            return "…"

        def part(each: Any) -> str:
            return self.text(each, value, depth + 1)

        if isinstance(value, Mapping):
            return f"{{{_joined(f'{part(k)}: {part(v)}' for k, v in value.items())}}}"
        if fields := _fields(value):
            named: Iterator[str] = (f"{name}={part(each)}" for name, each in fields.items())
            if not self._is_home(value, holder):
                first = next(iter(fields.values()))
                named = iter([part(first), "…"] if isinstance(first, _SCALARS) else ["…"])
            return f"{type(value).__name__}({_joined(named)})"
        if isinstance(value, set | frozenset):
            members = sorted(map(part, islice(value, MAX_ENTRIES)))
            return f"{{{_joined(iter(members))}}}" if value else "set()"
        if isinstance(value, _SEQUENCES):
            items = _joined(map(part, value))
            return f"({items})" if isinstance(value, tuple) else f"[{items}]"
        return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))


def _fields(value: Any) -> dict[str, Any]:
    if isinstance(value, (*_SCALARS, type, ModuleType)) or isroutine(value):
        return {}
    kind = type(value)
    names = getattr(kind, "__struct_fields__", None) or getattr(kind, "_fields", None)
    if isinstance(value, _SEQUENCES) and not names:
        return {}
    slots = (name for base in kind.__mro__ for name in vars(base).get("__slots__", ()))
    own = {n: getattr(value, n) for n in names or slots if n[:2] != "__" and hasattr(value, n)}
    if isinstance(value, m.Message):  # most coordinators never meet these
        return {name: each for name, each in own.items() if each or name not in _RARE_FIELDS}
    return own | getattr(value, "__dict__", {})


def _joined(texts: Iterator[str]) -> str:
    """It stops early, so that objects that refer to each other take little time."""
    joined = next(texts, "")
    while len(joined) <= MAX_CHARS and (text := next(texts, None)) is not None:
        joined += f", {text}"
    return joined


def _cut(text: str) -> str:
    return text if len(text) <= MAX_CHARS else f"{text[:MAX_CHARS]}…"
