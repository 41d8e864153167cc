"""Where an instance of one of the user's classes keeps its state.

Many a working class cannot be unpickled: it has a `__getattr__`, a `__new__` with arguments or a
hash that needs its fields. Others close something in `__del__`. So an instance is never copied. It
stays itself, as its class does, and its attributes and items are variables.
"""

from collections import OrderedDict, deque
from enum import Enum
from functools import lru_cache
from types import BuiltinFunctionType, MemberDescriptorType
from typing import Any

from mrsim.usercode.variables import ATOMS, Unset, Variable, is_users

_CONTAINERS: tuple[Any, ...] = (OrderedDict, dict, list, deque, set)


class _Attribute(Variable):
    """Read and set past any `__getattr__` or `__setattr__` that the class has."""

    def get(self) -> Any:
        try:
            return object.__getattribute__(self.owner, self.name)
        except AttributeError:  # an empty slot
            return Unset

    def set(self, value: Any) -> None:
        if value is not Unset:
            object.__setattr__(self.owner, self.name, value)
        elif self.get() is not Unset:
            object.__delattr__(self.owner, self.name)


class _Items(Variable):
    """What a subclass of a built-in container holds, past any method that it overrides."""

    def get(self) -> Any:
        base = _container(type(self.owner))
        if issubclass(base, dict):
            return {key: dict.__getitem__(self.owner, key) for key in base.__iter__(self.owner)}
        return list(base.__iter__(self.owner))

    def set(self, value: Any) -> None:
        base = _container(type(self.owner))
        base.clear(self.owner)
        if issubclass(base, dict):
            for key, item in value.items():
                base.__setitem__(self.owner, key, item)
        else:
            (set.update if base is set else base.extend)(self.owner, value)


def _container(kind: type) -> Any:
    return next((base for base in _CONTAINERS if issubclass(kind, base)), None)


@lru_cache(maxsize=256)
def _attributes(kind: type) -> list[str] | None:
    """The names that hold an instance's state. None for a library's class, or state in C."""
    if issubclass(kind, type | Enum) or not is_users(kind):
        return None
    native = next(c for c in kind.__mro__ if type(vars(c).get("__new__")) is BuiltinFunctionType)
    if native not in (object, *ATOMS, *_CONTAINERS) and not issubclass(native, BaseException):
        return None
    names = [slot.__name__ for slot in slots(kind)]
    return [*names, "__dict__"] if kind.__dictoffset__ else names


def slots(kind: type) -> list[MemberDescriptorType]:
    slotted = (vars(base) for base in kind.__mro__ if "__slots__" in vars(base))
    return [v for each in slotted for v in each.values() if type(v) is MemberDescriptorType]


def stays_itself(value: Any) -> bool:
    kind: type = type(value)
    return _attributes(kind) is not None


def instance_variables(value: Any) -> list[Variable]:
    kind: type = type(value)
    found: list[Variable] = [_Attribute(value, name) for name in _attributes(kind) or ()]
    return [*found, _Items(value, "__items__")] if _container(kind) else found
