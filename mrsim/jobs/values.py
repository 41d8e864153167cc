"""Values: copying them as they were at the `yield`, weighing them, and pickling them."""

import io
import pickle
from typing import Any

from mrsim.jobs.errors import Slip, brief

PROTOCOL = 5
ATOMS = frozenset({str, int, float, bytes, bool, type(None)})
OBJECT_BYTES = 56  # about what Python spends on a small object and a pointer to it
_UNPICKLABLE = (pickle.PicklingError, AttributeError, TypeError, ValueError, RecursionError)


def dumps(value: Any) -> bytes:
    """Pickle so that equal data gives equal bytes, whichever of its objects are shared."""
    buffer = io.BytesIO()
    pickler = pickle.Pickler(buffer, PROTOCOL)
    pickler.fast = True  # no memo of identities
    try:
        pickler.dump(value)
    except _UNPICKLABLE:  # a cycle, a lambda, or a class that was shipped with the job
        return _dumps_anything(value)
    return buffer.getvalue()


def _dumps_anything(value: Any) -> bytes:
    import cloudpickle

    try:
        return bytes(cloudpickle.dumps(value, PROTOCOL))
    except _UNPICKLABLE as error:
        raise Slip(
            f"The value {brief(value)} cannot be pickled ({error}). "
            "Emit plain data, such as a list in place of a generator."
        ) from None


def snapshot(value: Any) -> tuple[Any, int]:
    """A copy that the user's later changes cannot reach, and about its bytes in memory."""
    kind = type(value)
    if kind is str or kind is bytes:
        return value, OBJECT_BYTES + len(value)
    if kind in ATOMS:
        return value, OBJECT_BYTES
    if kind is tuple or kind is list or kind is dict:
        size_bytes = 4 * OBJECT_BYTES if kind is dict else OBJECT_BYTES
        for item in value.values() if kind is dict else value:
            if type(item) is str or type(item) is bytes:
                size_bytes += len(item)
            elif type(item) not in ATOMS:
                break
        else:  # flat, so a shallow copy will do
            size_bytes += OBJECT_BYTES * len(value)
            return (value if kind is tuple else value.copy()), size_bytes
    try:
        data = pickle.dumps(value, PROTOCOL)
    except _UNPICKLABLE:
        data = _dumps_anything(value)
    return pickle.loads(data), 4 * (OBJECT_BYTES + len(data))
