"""Pickling the user's code for another process, which could not import it."""

import functools
import io
import marshal
import pickle
import struct
import sys
from collections.abc import Callable, Container
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from mrsim.errors import MrsimError
from mrsim.usercode.arrays import owner_of, reduce_view
from mrsim.usercode.copying import TURN
from mrsim.usercode.pickler import is_library_function
from mrsim.usercode.unpicklable import reduce_unpicklable
from mrsim.usercode.variables import (
    CACHED,
    FILE_MODULE,
    PROCESS,
    Variable,
    instructions,
    is_users,
    own_variables,
    variables,
)

_OF_MODULE = ("__name__", "__file__", "__package__", PROCESS)
_OF_FUNCTION = ("__name__", "__qualname__", "__module__", "__doc__", "__annotations__")
_DISPATCHER = functools.singledispatch(len).__code__  # type: ignore[attr-defined]


def pack(value: Any, what: str = "The job") -> bytes:
    """A pickle with the user's code whole, and all other code by name. `pickle.loads` reads it."""
    try:
        packer = _Packer(buffer := io.BytesIO())
        packer.dump(_Whole(value, packer.hooks))
        # A view is sent alone, which is smaller, unless another array shows the same memory.
        if joined := {owner for owner, arrays in packer.arrays.items() if len(arrays) > 1}:
            packer = _Packer(buffer := io.BytesIO(), joined)
            packer.dump(_Whole(value, packer.hooks))
    except MrsimError:
        raise
    except Exception as error:
        raise MrsimError(
            f"{what} cannot be sent to workers: {error}. Make such things, like open files and "
            "locks, inside the function that uses them."
        ) from None
    return buffer.getvalue()


def unpack(packed: bytes) -> Any:
    """Unpickling refills classes that are already here, so no attempt may run meanwhile."""
    with TURN:
        return pickle.loads(packed)


class _Whole:
    """Unpickles as the value. Its classes get their `__init_subclass__` last, since that has
    already run for each subclass, which would else be registered twice."""

    def __init__(self, value: Any, hooks: list[tuple[type, Any]]) -> None:
        self._value, self._hooks = value, hooks

    def __reduce__(self) -> Any:
        return _with_hooks, (self._value, self._hooks)


def _with_hooks(value: Any, hooks: list[tuple[Any, Any]]) -> Any:
    for kind, hook in hooks:
        kind.__init_subclass__ = hook
    return value


class _Globals:
    """Unpickles as an empty module, which all the functions from one module then share."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self._about = {name: namespace[name] for name in _OF_MODULE if name in namespace}
        if "__path__" in namespace:
            self._about["__path__"] = list(namespace["__path__"])

    def __reduce__(self) -> Any:
        return _new_module, (self._about,)


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    """cloudpickle builds classes. It would give functions and their module separate globals, and
    each function its own closure, so those are built here: first empty, then filled."""

    def __init__(self, file: io.BytesIO, joined: Container[int] = ()) -> None:
        super().__init__(file)
        self.arrays: dict[int, list[Any]] = {}  # by the id of the array that owns their memory
        self._joined = joined
        self._modules: dict[int, _Globals] = {}
        self._cells: dict[int, _EmptyCell] = {}
        self.hooks: list[tuple[type, Any]] = []

    def reducer_override(self, value: Any) -> Any:
        if type(value) is CodeType:  # cloudpickle drops the file's name, which tracebacks need
            return marshal.loads, (marshal.dumps(value),)
        if isinstance(value, CACHED) and is_users(value.__wrapped__):
            return _cached, (value.__wrapped__, value.cache_parameters())
        if (owner := owner_of(value)) is not None:
            self.arrays.setdefault(id(owner), []).append(value)
            return reduce_view(value) if id(owner) in self._joined else NotImplemented
        if remade := _remade(value):
            return remade
        if is_library_function(value):  # else each attempt would draw the same random numbers
            return getattr, (sys.modules[type(value.__self__).__module__], value.__name__)
        # cloudpickle also takes the functions that a library's decorator made from the user's.
        is_named = isinstance(value, type | FunctionType)
        if is_named and is_users(module := sys.modules.get(value.__module__)):
            cloudpickle.register_pickle_by_value(module)
        if isinstance(value, type) or not is_users(value):
            reduced = super().reducer_override(value)
            if isinstance(value, type) and is_users(value) and reduced is not NotImplemented:
                attributes = reduced[2][0]
                if hook := attributes.pop("__init_subclass__", None):
                    self.hooks.append((value, hook))
            return reduced
        if isinstance(value, ModuleType):
            values = {each.name: each.get() for each in variables(value)}
            return _same, (self._globals(vars(value)),), values, None, None, _fill_module
        cells = tuple(self._cells.setdefault(id(c), _EmptyCell()) for c in value.__closure__ or ())
        empty = value.__code__, self._globals(value.__globals__), cells
        about = {name: getattr(value, name) for name in _OF_FUNCTION}
        names = {v.name: v.get() for v in variables(value) if v.owner is value.__globals__}
        state = about, names, [each.get() for each in own_variables(value)], _submodules(value)
        return _new_function, empty, state, None, None, _fill_function

    def _globals(self, namespace: dict[str, Any]) -> _Globals:
        return self._modules.setdefault(id(namespace), _Globals(namespace))


def _remade(value: Any) -> Any:
    """How to make anew what ordinary code holds and `pickle` refuses. None for anything else."""
    kind = type(value)
    if reduced := reduce_unpicklable(value):
        return reduced
    if kind is functools.cached_property:  # it holds a lock
        return kind, (value.func,), {"attrname": value.attrname}
    if kind is functools.singledispatchmethod:
        return kind, (value.func,), {"dispatcher": value.dispatcher}
    if kind is FunctionType and value.__code__ is _DISPATCHER and _dispatches_to_user(value):
        default, registry = value.__wrapped__, dict(value.registry)
        return functools.singledispatch, (default,), registry, None, None, _register
    if kind is struct.Struct:
        return kind, (value.format,)
    if isinstance(value, io.IOBase) and value.closed:  # as `with open(...) as file` leaves one
        return _closed_file, ()
    return None


def _dispatches_to_user(dispatcher: Any) -> bool:
    default = dispatcher.__wrapped__
    return is_users(getattr(default, "__func__", default))


def _register(dispatcher: Any, registry: dict[type, Any]) -> None:
    for kind, function in registry.items():
        dispatcher.register(kind, function)


def _closed_file() -> io.StringIO:
    with io.StringIO() as file:
        return file


def _submodules(function: FunctionType) -> list[ModuleType]:
    """The installed modules that it reaches as attributes, as after `import xml.dom.minidom`."""
    steps = instructions(function.__code__)
    names = {step.argval for step in steps if step.opname == "LOAD_ATTR"}
    found = [value for each in variables(function) if isinstance(value := each.get(), ModuleType)]
    for package in found:
        inside = (sys.modules.get(f"{package.__name__}.{name}") for name in sorted(names))
        found += [module for module in inside if module and module not in found]
    return found


class _EmptyCell:
    def __reduce__(self) -> Any:
        return _new_cell, ()


def _new_cell() -> CellType:
    return CellType()


def _new_module(about: dict[str, Any]) -> ModuleType:
    module = ModuleType(about.get("__name__", FILE_MODULE))
    vars(module).update(about)
    return module


def _same(module: ModuleType) -> ModuleType:
    return module


def _fill_module(module: ModuleType, values: dict[str, Any]) -> None:
    vars(module).update(values)


def _new_function(code: CodeType, module: ModuleType, cells: tuple[CellType, ...]) -> FunctionType:
    return FunctionType(code, vars(module), closure=cells)


def _fill_function(function: FunctionType, state: tuple[Any, ...]) -> None:
    about, names, values, _imported = state
    for name, value in about.items():
        setattr(function, name, value)
    for name, value in names.items():
        Variable(function.__globals__, name).set(value)
    for variable, value in zip(own_variables(function), values, strict=True):
        variable.set(value)


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)
