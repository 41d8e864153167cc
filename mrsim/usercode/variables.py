"""Which code is the user's, and the variables in which it keeps values.

A function, a class or a module is more than its code: it also holds globals, closure cells,
default arguments or attributes. To copy, ship or fingerprint the user's code is to follow those
variables from one object to the next. Python, installed packages and mrsim are not followed,
since every process has them and knows them by name.
"""

import dis
import functools
import re
import sys
from collections.abc import Iterator, Mapping
from decimal import Decimal
from pathlib import Path
from types import CellType, CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any, NamedTuple

FILE_MODULE = "mrsim_user_"  # begins the module name of a file that mrsim ran
PROCESS = "__process_state__"  # where a job file's modules keep what it set in the process
ATOMS = frozenset({type(None), bool, int, float, complex, Decimal, str, bytes})  # immutable
PROTOCOL = 5
CACHED: Any = type(functools.cache(len))
_MRSIM = ("mrsim", "mrsim_sim", "mrsim_spark", "mrsim_tcp")
STANDARD_LIBRARY = Path(dis.__file__).parent
_GLOBAL_ACCESS = ("LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME")
_NO_OPERAND = ("PUSH_NULL", "PRECALL", "CALL", "LOAD_METHOD", "LOAD_ATTR", "EXTENDED_ARG")
_IPYTHONS = re.compile(r"In|Out|exit|quit|open|get_ipython|_+|_\d+|_i+\d*|_[iod]h|_exit_code")
_KEPT_SPECIALS = ("__all__", "__getattr__", "__version__")  # a module's others are Python's


class Unset:
    """Stands for the value of a variable that has none."""


class Variable(NamedTuple):
    owner: Any  # a module's dictionary, a closure's cell, a class or a function
    name: str

    def get(self) -> Any:
        owner, name = self
        if isinstance(owner, dict):
            return owner.get(name, Unset)
        if isinstance(owner, CellType):
            return Unset if owner == CellType() else owner.cell_contents
        return vars(owner).get(name, Unset) if isinstance(owner, type) else getattr(owner, name)

    def set(self, value: Any) -> None:
        owner, name = self
        if value is self.get():
            return
        if isinstance(owner, CellType):
            name = "cell_contents"
        if isinstance(owner, dict):
            owner.pop(name) if value is Unset else owner.update({name: value})
        else:
            delattr(owner, name) if value is Unset else setattr(owner, name, value)


def variables(code: FunctionType | type | ModuleType) -> list[Variable]:
    """A function's are the globals that it names, and its closure, defaults and attributes."""
    if isinstance(code, type):
        return [Variable(code, name) for name in vars(code)]
    if isinstance(code, ModuleType):
        own = (name for name in vars(code) if not is_special(name) or name in _KEPT_SPECIALS)
        return [Variable(vars(code), name) for name in own]
    # A file's `import helper` at its top and in a function mean one module. A notebook's cell may
    # have imported it long ago, so there the function's import reads the file again.
    names = _global_names(code.__code__, code.__globals__.get("__name__") != "__main__")
    if starts := computed_names(code.__code__):
        names = sorted({*names, *_globals_starting(starts, code.__globals__)})
    return [*(Variable(code.__globals__, name) for name in names), *own_variables(code)]


def own_variables(function: FunctionType) -> list[Variable]:
    names = ("__defaults__", "__kwdefaults__", "__dict__")
    return [*closure(function), *(Variable(function, name) for name in names)]


def closure(function: FunctionType) -> list[Variable]:
    return list(map(Variable, function.__closure__ or (), function.__code__.co_freevars))


def is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """The bytecode of this code, and of the functions, classes and comprehensions inside it."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from instructions(constant)


@functools.lru_cache(maxsize=1024)
def _global_names(code: CodeType, with_imports: bool) -> list[str]:
    access = (*_GLOBAL_ACCESS, "IMPORT_NAME") if with_imports else _GLOBAL_ACCESS
    names = {step.argval.partition(".")[0] for step in instructions(code) if step.opname in access}
    return sorted(names - {"__name__", "__file__", "__builtins__"})


@functools.lru_cache(maxsize=1024)
def computed_names(code: CodeType) -> tuple[str, ...]:
    """How each name starts that the code may find in `globals()`. "" stands for any name."""
    steps = [step for step in instructions(code) if not step.opname.startswith(_NO_OPERAND)]
    starts = []
    for at, step in enumerate(steps):
        if step.opname == "LOAD_GLOBAL" and step.argval == "globals":
            key = steps[at - 1] if steps[at + 1].opname == "CONTAINS_OP" else steps[at + 1]
            is_text = key.opname == "LOAD_CONST" and isinstance(key.argval, str)
            starts.append(re.split(r"\W", key.argval)[0] if is_text else "")
    return tuple(starts)


def _globals_starting(starts: tuple[str, ...], namespace: dict[str, Any]) -> list[str]:
    names = [name for name in namespace if name.startswith(starts) and not is_special(name)]
    if "get_ipython" in namespace:
        return [name for name in names if not _IPYTHONS.fullmatch(name)]
    return names


def is_users(thing: Any) -> bool:
    """Whether this is a function, class or module of the user's."""
    if isinstance(thing, FunctionType):
        return _is_users_namespace(thing.__globals__)
    if isinstance(thing, type):
        name = str(thing.__module__)
        module = sys.modules.get(name) or sys.modules.get(name.partition(".")[0])
        return module is None or _is_users_namespace(vars(module))
    return isinstance(thing, ModuleType) and _is_users_namespace(vars(thing))


def _is_users_namespace(namespace: Mapping[str, Any]) -> bool:
    name = str(namespace.get("__name__"))
    if name == "__main__" or name.startswith(FILE_MODULE):
        return True
    # A package without an `__init__.py` has only a folder.
    if place := namespace.get("__file__") or next(iter(namespace.get("__path__", ())), None):
        return is_users_file(name, str(place))
    # What `exec` made has no file. Nor has a module built into Python or into an extension.
    return not namespace.get("__spec__") and "." not in name


@functools.lru_cache(maxsize=4096)
def is_users_file(module: str, file: str) -> bool:
    """Whether a module is Python source that is neither installed nor part of Python or mrsim."""
    path = Path(file)
    if is_mrsims(module) or path.suffix not in (".py", "") or path.is_relative_to(STANDARD_LIBRARY):
        return False
    if {"site-packages", "dist-packages"} & set(path.parts):
        return False
    return not any(import_root(module, path).glob("*.dist-info"))  # as after `pip --target`


def is_mrsims(module: str) -> bool:
    return module.partition(".")[0] in _MRSIM


def import_root(module: str, file: Path) -> Path:
    """The folder from which a module with this file is imported."""
    depth = module.count(".") + (file.name == "__init__.py")
    return file.absolute().parents[min(depth, len(file.absolute().parents) - 1)]


def wrapped(thing: Any) -> list[Any]:
    """The code inside a descriptor or a library's decorator, where the user's may be."""
    if isinstance(thing, property):
        return [thing.fget, thing.fset, thing.fdel]
    if isinstance(thing, functools.cached_property):
        return [thing.func]
    if isinstance(thing, staticmethod | classmethod | CACHED):
        return [thing.__wrapped__]
    if isinstance(thing, functools.singledispatchmethod):
        return [thing.dispatcher]
    if isinstance(thing, FunctionType):
        registry = vars(thing).get("registry")  # of a `functools.singledispatch`
        if isinstance(registry, MappingProxyType):
            return [*registry, *registry.values()]
        return [value for cell in closure(thing) if callable(value := cell.get())]
    return []
