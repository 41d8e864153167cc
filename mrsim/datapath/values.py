"""Values: copying them at the `yield`, estimating their size, and pickling them."""

import io
import pickle
from gc import get_referents
from types import FunctionType
from typing import Any
from weakref import WeakValueDictionary

from mrsim.usercode.errors import RecordError, brief
from mrsim.usercode.variables import ATOMS, PROTOCOL

OBJECT_BYTES = 56  # about what Python spends on a small object and a pointer to it
FIXED_SIZE = ATOMS - {str, bytes}  # the types that count as OBJECT_BYTES, whatever their value
CONTAINER_BYTES: dict[type, int] = {tuple: 56, list: 72, dict: 200, set: 220}
_MAX_DEPTH = 20
_UNPICKLABLE = (pickle.PicklingError, AttributeError, TypeError, ValueError, RecursionError)


def dumps(value: Any, flat: bool = False) -> bytes:
    """Pickle a value. `flat` says that it shares no mutable objects, which is faster."""
    buffer = io.BytesIO()
    pickler = pickle.Pickler(buffer, PROTOCOL)
    pickler.fast = flat
    try:
        pickler.dump(value)
    except _UNPICKLABLE:  # a lambda, say, or a class that was shipped with the job
        import cloudpickle

        try:
            return bytes(cloudpickle.dumps(value, PROTOCOL))
        except _UNPICKLABLE as error:
            raise _unpicklable(value, error) from None
    return buffer.getvalue()


def _unpicklable(value: Any, error: Exception) -> RecordError:
    return RecordError(
        f"The value {brief(value)} cannot be pickled ({error}). "
        "Emit plain data, such as a list in place of a generator."
    )


_code: WeakValueDictionary[int, Any] = WeakValueDictionary()


def _same_code(identity: int) -> Any:
    return _code[identity]


class _SameProcessPickler(pickle.Pickler):
    """Pickles for this process alone: classes and functions are referred to, not copied."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType) and value is not _same_code:
            # The pickle's length decides when values are combined, so it must be the same in
            # every process. An address takes four to six bytes, and this number always six.
            identity = 2**46 + id(value) // 8
            _code[identity] = value
            return _same_code, (identity,)
        return NotImplemented


class _NeedsPickle(Exception):
    """A value has a part that only pickle copies rightly, such as one list in two places."""


def snapshot(value: Any, seen: set[int] | None = None, depth: int = 0) -> tuple[Any, int]:
    """A copy that the user's later changes cannot reach, and about its bytes in memory.

    `seen` and `depth` are given for a part of a larger value.
    """
    kind = type(value)
    if kind in CONTAINER_BYTES:
        size_bytes = CONTAINER_BYTES[kind] + OBJECT_BYTES * len(value)
        # A dict's referents are its values, and also its keys unless they are all strings.
        for item in get_referents(value) if kind is dict else value:
            if type(item) is int:
                continue
            if type(item) is str or type(item) is bytes:
                size_bytes += len(item)
            elif type(item) not in FIXED_SIZE:
                break
        else:  # flat, so a shallow copy will do
            return (value if kind is tuple else value.copy()), size_bytes
        if seen:
            return _copy_nested(value, seen, depth)
        try:
            return _copy_nested(value, {id(value)}, 0)
        except _NeedsPickle:
            pass
    elif kind in FIXED_SIZE:
        return value, OBJECT_BYTES
    elif kind is str or kind is bytes:
        return value, OBJECT_BYTES + len(value)
    elif _is_flat_named_tuple(value):
        return value, snapshot(tuple(value))[1]
    elif seen:
        raise _NeedsPickle
    buffer = io.BytesIO()
    try:
        _SameProcessPickler(buffer, PROTOCOL).dump(value)
    except _UNPICKLABLE as error:
        raise _unpicklable(value, error) from None
    return pickle.loads(buffer.getbuffer()), 4 * (OBJECT_BYTES + buffer.tell())


def _copy_nested(value: Any, seen: set[int], depth: int) -> tuple[Any, int]:
    """Copy a container part by part. For a small one that is far faster than pickling it."""
    kind = type(value)
    if kind is set or depth > _MAX_DEPTH:
        raise _NeedsPickle
    size_bytes = CONTAINER_BYTES[kind] + OBJECT_BYTES * len(value)
    copy: Any = value.copy() if kind is dict else list(value)
    for at, item in value.items() if kind is dict else enumerate(value):
        if type(at) is str:
            size_bytes += len(at)
        elif type(at) is not int:
            same, key_bytes = snapshot(at, seen, depth + 1)
            if same is not at:
                raise _NeedsPickle
            size_bytes += key_bytes
        if type(item) is str:
            size_bytes += len(item)
        elif type(item) not in FIXED_SIZE:
            if id(item) in seen:
                raise _NeedsPickle
            seen.add(id(item))
            copy[at], item_bytes = snapshot(item, seen, depth + 1)
            size_bytes += item_bytes
    return (tuple(copy) if kind is tuple else copy), size_bytes


def _is_flat_named_tuple(value: Any) -> bool:
    return (
        isinstance(value, tuple)
        and hasattr(value, "_fields")
        and not hasattr(value, "__dict__")
        and ATOMS.issuperset(map(type, value))
    )
