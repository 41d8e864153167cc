"""Pickling state to copy it within this process, where much can be referred to and not copied.

`pickle` asks `persistent_id` about each object that it meets. If that gives an id, the pickle holds
only the id, and every copy gets the object itself. That is how copies share code, large tables, and
what cannot be copied, such as a lock.
"""

import io
import mmap
import pickle
import sys
import tempfile
import weakref
from collections.abc import Iterable
from functools import partial
from types import (
    BuiltinMethodType,
    FunctionType,
    GeneratorType,
    MethodType,
    ModuleType,
)
from typing import IO, Any

from mrsim.errors import MrsimError
from mrsim.usercode.arrays import owner_of, reduce_view
from mrsim.usercode.instances import stays_itself
from mrsim.usercode.tables import CONTAINERS, LEAST_ITEMS, SharedTable
from mrsim.usercode.unpicklable import is_unpicklable, reduce, reduce_unpicklable
from mrsim.usercode.variables import (
    ATOMS,
    CACHED,
    PROTOCOL,
    is_mrsims,
    is_users,
    wrapped,
)

_CODE = (FunctionType, type, ModuleType, CACHED)
_LARGE_BYTES = 1 << 20


class StatePickler(pickle.Pickler):
    """Takes many values, and then loads copies of them all. What two values share, copies share."""

    def __init__(self, share_tables: bool) -> None:
        self._file, self._count = io.BytesIO(), 0
        self._arrays: list[IO[bytes]] = []
        super().__init__(self._file, PROTOCOL, buffer_callback=partial(_in_band, self._arrays))
        weakref.finalize(self, _close, self._arrays)
        self.reached: list[Any] = []  # objects that are referred to, and may be or hold code
        self.tables: list[SharedTable] = []
        self._share_tables = share_tables
        self._shared: dict[int, Any] = {}
        self._copied: dict[int, Any] = {}  # holds each, so that its id is not reused

    def dump(self, value: Any, nested: bool = False) -> None:
        """With `nested`, a small value is searched too, as it may be the root of a large tree."""
        self._count += 1
        self._outermost, self._nested = value, nested
        try:
            super().dump(value)
        except RecursionError:
            raise MrsimError(
                "Your code holds data that is nested too deeply to copy, such as a long linked "
                "list. Keep it in a list or a dict, or build it inside a function."
            ) from None

    def reducer_override(self, value: Any) -> Any:
        if reduced := reduce_unpicklable(value):
            return reduced
        if owner_of(value) is not None:
            return reduce_view(value)
        if isinstance(value, tuple) and is_users(type(value)):  # whatever its `__new__` takes
            state = vars(value) if type(value).__dictoffset__ else None
            return _new_tuple, (type(value), tuple(value)), state
        return NotImplemented

    def finish(self) -> None:
        self.clear_memo()
        self._copied.clear()

    def is_same(self, later: "StatePickler") -> bool:
        same_pickle = self._file.getvalue() == later._file.getvalue()
        return same_pickle and not self._arrays and all(t.is_unchanged() for t in self.tables)

    def load(self) -> list[Any]:
        # The system copies only those pages of an array that are written to.
        arrays = [mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) for file in self._arrays]
        unpickler = SharingUnpickler(self._file.getvalue(), self._shared, arrays)
        return [unpickler.load() for _ in range(self._count)]

    def persistent_id(self, value: Any) -> int | None:
        kind, identity = type(value), id(value)
        if kind in ATOMS and not (kind in (str, bytes) and len(value) >= LEAST_ITEMS):
            return None
        if identity in self._shared:
            self._note_use(value)
            return identity
        if identity in self._copied:
            return None
        if self._is_shared(value):
            self._shared[identity] = value
            self._note_use(value)
            return identity
        self._copied[identity] = value
        return None

    def _note_use(self, value: Any) -> None:
        """`read_only.py` follows only variables, so a table that is held elsewhere has no proof."""
        for table in self.tables:
            if value is table.whole:
                table.depth = table.depth if value is self._outermost else None
            elif id(value) in table.parts:
                table.depth = None

    def _is_shared(self, value: Any) -> bool:
        kind = type(value)
        if kind in ATOMS or kind is pickle.PickleBuffer:
            return kind in ATOMS
        is_root = self._share_tables and self._nested and value is self._outermost
        if kind in CONTAINERS:
            is_large = self._share_tables and len(value) >= LEAST_ITEMS
            return (is_large or is_root) and self._share_table(value)
        if self._share_tables and stays_itself(value):
            if not (is_root and self._share_table(value)):
                self.reached.append(value)
            return True
        if kind is GeneratorType and self._share_tables and value.gi_frame:
            raise MrsimError(
                f"Your code holds the generator {value.__qualname__}, which cannot start afresh "
                "for each attempt. Make it a list, or make it inside the function that uses it."
            )
        if kind.__module__ == "itertools" and self._share_tables and not _can_copy(value):
            raise MrsimError(
                f"Your code holds an itertools.{kind.__name__}, which cannot start afresh for each "
                "attempt. Make it inside the function that uses it."
            )
        if isinstance(value, _CODE) or wrapped(value) or not _can_copy(value):
            self.reached.append(value)
            return True
        return False

    def _share_table(self, value: Any) -> bool:
        """Returns whether it is now shared. It cannot be if a part has been copied already."""
        table = SharedTable.of(value)
        if table is None or not table.parts.keys().isdisjoint(self._copied.keys()):
            return False
        for other in self.tables:
            if not table.parts.keys().isdisjoint(other.parts.keys()):
                table.depth = other.depth = None  # they share parts, so neither is proved read-only
        self._shared |= table.parts
        self.reached += table.code
        self.tables += [table] if table.parts else []
        return True


def _new_tuple(kind: type[tuple[Any, ...]], items: tuple[Any, ...]) -> Any:
    return tuple.__new__(kind, items)


def _in_band(arrays: list[IO[bytes]], buffer: pickle.PickleBuffer) -> bool:
    if buffer.raw().nbytes < _LARGE_BYTES:
        return True
    arrays.append(file := tempfile.TemporaryFile())  # noqa: SIM115 (closed with its pickler)
    file.write(buffer.raw())
    file.flush()
    return False


def _close(files: list[IO[bytes]]) -> None:
    for file in files:
        file.close()


def _can_copy(value: Any) -> bool:
    """An open file or a lock cannot be copied, nor can a library's object that holds one."""
    kind = type(value)
    if kind is object or is_library_function(value) or _is_library_constant(value):
        return False
    if is_unpicklable(value) or owner_of(value) is not None:
        return True
    try:
        if is_users(kind) or is_mrsims(str(kind.__module__)) or kind in (partial, MethodType):
            return not isinstance(reduce(value), str)
        _TrialPickler(io.BytesIO(), PROTOCOL, buffer_callback=lambda _: None).dump(value)
    except Exception:
        return False
    return True


def is_library_function(value: Any) -> bool:
    """Whether this is a method that a library offers as a function, as `random.choice` is."""
    if not isinstance(value, MethodType | BuiltinMethodType):
        return False
    if isinstance(value.__self__, ModuleType):  # a plain function, written in C
        return False
    library = sys.modules.get(type(value.__self__).__module__)
    return not is_users(library) and getattr(library, value.__name__, None) is value


def _is_library_constant(value: Any) -> bool:
    """Whether a library keeps this very object, and may know it by identity, like a sentinel."""
    library = sys.modules.get(type(value).__module__)
    return bool(library) and not is_users(library) and id(value) in map(id, vars(library).values())


class _TrialPickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        return (int, ()) if isinstance(value, _CODE) and value is not int else NotImplemented


class SharingUnpickler(pickle.Unpickler):
    """`shared` has the objects for which the pickle holds only an id."""

    def __init__(self, pickled: bytes, shared: dict[int, Any], arrays: Iterable[Any] = ()) -> None:
        super().__init__(io.BytesIO(pickled), buffers=arrays)
        self._shared = shared

    def persistent_load(self, identity: int) -> Any:
        return self._shared[identity]
