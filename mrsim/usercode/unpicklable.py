"""Taking objects apart as `pickle` would, and also those of Python's own that it refuses."""

import ast
import copyreg
import gc
import itertools
import queue
import threading
import weakref
from operator import methodcaller
from types import MappingProxyType
from typing import Any

from mrsim.usercode.variables import PROTOCOL

# Each kind of view of a dict, and how to make one.
_VIEWS: dict[type, Any] = {
    MappingProxyType: MappingProxyType,
    **{type(getattr({}, name)()): methodcaller(name) for name in ("keys", "values", "items")},
}
_WEAK = (weakref.WeakKeyDictionary, weakref.WeakValueDictionary)
_QUEUES = (queue.Queue, queue.LifoQueue, queue.PriorityQueue)
_KINDS = {*_VIEWS, *_WEAK, *_QUEUES, queue.SimpleQueue}


def reduce(value: Any) -> Any:
    """An object taken apart, as `pickle` would."""
    reducer = copyreg.dispatch_table.get(type(value))
    return reducer(value) if reducer else value.__reduce_ex__(PROTOCOL)


def _reduce_count(counter: Any) -> Any:
    """From 3.14 on Python pickles no `itertools.count`, and only its text shows where it is."""
    return itertools.count, ast.literal_eval(f"({repr(counter).removeprefix('count(')[:-1]},)")


copyreg.pickle(itertools.count, _reduce_count)


def is_unpicklable(value: Any) -> bool:
    return type(value) in _KINDS or issubclass(type(value), threading.local)


def reduce_unpicklable(value: Any) -> Any:
    """A view, a weak dict, a queue or a thread-local, taken apart. None for anything else."""
    if not is_unpicklable(value):
        return None
    kind = type(value)
    if kind in _VIEWS:  # the copy of a view shows the copy of its dict, and so each change to that
        return _new_view, (kind.__name__, *gc.get_referents(value))
    if kind in _WEAK:
        return kind, (), None, None, iter(list(value.items()))
    if kind in _QUEUES:
        state = {"queue": value.queue, "unfinished_tasks": value.unfinished_tasks}
        return kind, (value.maxsize,), state
    if kind is queue.SimpleQueue:  # which shows its items only by giving them up
        items = [value.get() for _ in range(value.qsize())]
        _put_all(value, items)
        return kind, (), items, None, None, _put_all
    return _new_local, (kind,), dict(vars(value))  # as the submitting thread sees it


def _new_view(name: str, mapping: Any) -> Any:
    return next(make for kind, make in _VIEWS.items() if kind.__name__ == name)(mapping)


def _put_all(waiting: "queue.SimpleQueue[Any]", items: list[Any]) -> None:
    for item in items:
        waiting.put(item)


def _new_local(kind: type[threading.local]) -> threading.local:
    return threading.local.__new__(kind)
