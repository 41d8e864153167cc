"""Keys: which ones are equal, how they are ordered, and which partition each goes to.

The order is None, then numbers (NaN last), then strings by code point, then bytes, then tuples
item by item. Wherever Python can compare two keys it agrees, NaN apart, so sorting tries Python's
own comparison first.
"""

import math
from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import Any
from zlib import crc32

from mrsim.usercode.errors import RecordError, brief

SortKey = Callable[[Any], Any] | None  # a `key=` for sorting; None is Python's own comparison
PLAIN = frozenset({str, int, bytes, bool, type(None)})  # types that need no second look
_BATCH = 512  # keys hashed at a time, so that they stay in the processor's cache


def canonical(key: Any) -> Any:
    """The key in built-in types, with every NaN the same object so that a dict finds it."""
    kind = type(key)
    if kind in PLAIN:
        return key
    if isinstance(key, tuple):
        return tuple(map(canonical, key))
    if isinstance(key, float):
        return float(key) if key == key else math.nan
    if kind.__module__ == "numpy" and getattr(key, "shape", None) == ():
        value = key.item()
        if type(value) in PLAIN or type(value) is float:
            return canonical(value)
    if isinstance(key, str):
        return str.__str__(key)
    if isinstance(key, int):
        return int(key)
    remedy = {
        "list": "tuple(key)",
        "ndarray": "tuple(key)",
        "dict": "tuple(sorted(key.items()))",
        "set": "tuple(sorted(key))",
        "frozenset": "tuple(sorted(key))",
    }.get(kind.__name__, "str(key) or a tuple of its fields")
    raise RecordError(
        f"A {kind.__name__} cannot be a key or a part of one: {brief(key)}. Keys are None, bool, "
        f"int, float, str, bytes and tuples of them; try {remedy}."
    )


def holds_nan(key: Any) -> bool:
    """Whether a canonical key holds a NaN, which Python sorts wrongly and without an error."""
    return key is math.nan or (type(key) is tuple and any(map(holds_nan, key)))


def rank(key: Any) -> tuple[Any, ...]:
    """A stand-in for the key that can be compared with any other key's."""
    kind = type(key)
    if kind is str:
        return (3, key)
    if kind is tuple:
        return (5, *map(rank, key))
    if kind is bytes:
        return (4, key)
    if key is None:
        return (0,)
    return (1, key) if key == key else (2,)


def order_for(sort_key: SortKey, any_nan: bool) -> SortKey:
    if sort_key:
        return lambda key: (sort_key(key), rank(key))  # distinct keys never tie
    return rank if any_nan else None


def positions_in_order(keys: list[Any], order: SortKey) -> list[int]:
    """The keys' positions, sorted by key. Equal keys stay in the order given."""
    compared = list(map(order, keys)) if order else keys
    try:
        return sorted(range(len(keys)), key=compared.__getitem__)
    except TypeError:
        if order:
            raise
        return positions_in_order(keys, rank)


def in_order(keys: Iterable[Any], order: SortKey) -> list[Any]:
    """Sort a collection of keys."""
    listed = list(keys)
    return [listed[n] for n in positions_in_order(listed, order)]


def stable_hash(key: Any) -> int:
    """Like hash(), equal for equal keys; unlike it, the same in every process and version."""
    kind = type(key)
    if kind is str:
        return crc32(key.encode("utf-8", "surrogatepass"))
    if kind is tuple:
        return crc32(b"%d," * len(key) % tuple(map(stable_hash, key)))
    if kind is bytes:
        return crc32(key)
    if key is None:
        return 0
    if kind is float and not key.is_integer():
        return crc32(key.hex().encode())
    return crc32(b"%x" % int(key))


def _stable_hashes(keys: list[Any]) -> list[int]:
    """`stable_hash` of each key. Keys that are alike need no Python call each."""
    try:
        return list(map(crc32, map(str.encode, keys)))
    except (TypeError, UnicodeEncodeError):  # not all ordinary strings
        pass
    if set(map(type, keys)) == {tuple} and set(map(len, keys)) == {width := len(keys[0])} != {0}:
        columns = [_stable_hashes(list(map(itemgetter(n), keys))) for n in range(width)]
        return list(map(crc32, map((b"%d," * width).__mod__, zip(*columns, strict=True))))
    return list(map(stable_hash, keys))


def hash_partitions(keys: list[Any], reduces: int) -> list[int]:
    """The paper's `hash(key) mod R`, for each key."""
    batches = (keys[start : start + _BATCH] for start in range(0, len(keys), _BATCH))
    return [code % reduces for batch in batches for code in _stable_hashes(batch)]
