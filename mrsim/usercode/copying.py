"""Fresh copies of the user's state, so that no use of their code sees what another left.

A `Snapshot` pickles a value, and the values of all the variables that the user's code in it can
reach. Functions, classes, their instances and modules are not pickled. They stay themselves, so
`isinstance` and tracebacks work as ever. It also reads the files of the modules that are imported
in functions.

A `StateCopy` unpickles them. Inside `with copy:` the variables hold the copied values, and
outside it they hold the user's own again. A copy may be entered many times, and goes on with the
state that it was left in, except in large tables and in `functools` caches.
"""

import sys
import threading
from contextlib import ExitStack
from enum import Enum
from functools import cached_property
from types import FunctionType, ModuleType
from typing import Any, Generic, TypeVar

from mrsim.usercode.imports import Imports, ModuleFile, imported_inside
from mrsim.usercode.instances import instance_variables, stays_itself
from mrsim.usercode.pickler import StatePickler, is_library_function
from mrsim.usercode.process_state import ProcessState
from mrsim.usercode.read_only import only_reads
from mrsim.usercode.tables import SharedTable
from mrsim.usercode.variables import (
    CACHED,
    PROCESS,
    Unset,
    Variable,
    computed_names,
    instructions,
    is_special,
    is_users,
    variables,
    wrapped,
)

T = TypeVar("T")
_RANDOM_WORDS = {"random", "sample", "rvs"}  # pandas and SciPy draw from NumPy's generator

# A variable holds one copy's value at a time, so threads take turns. Masters have a lock of their
# own, since on `tcp` one runs in a thread while the caller waits inside another copy.
TURN, _MASTERS_TURN = threading.RLock(), threading.RLock()


class Snapshot(Generic[T]):
    """It can be shipped, and then needs none of the user's files."""

    def __init__(self, value: T, classes_only: bool = False) -> None:
        """With `classes_only`, globals, closures and modules stay shared."""
        self.value, self.classes_only = value, classes_only
        self.files: dict[str, ModuleFile] = {}  # of the modules that functions import
        self.imported: list[ModuleType] = []  # those of them that the code already holds
        self.process: ProcessState | None = None
        self._saved = _Saved(self, read_files=True)

    @classmethod
    def of_job(cls, job: T, is_run: bool = False) -> "Snapshot[T]":
        """A snapshot that also has the state of the process, which each copy sets for its task."""
        snapshot = cls(job)
        if functions := [code for code in snapshot.users_code if isinstance(code, FunctionType)]:
            steps = (step for function in functions for step in instructions(function.__code__))
            words = {step.argval for step in steps if isinstance(step.argval, str)}
            words |= {v for each in snapshot._saved.variables if type(v := each.get()) is str}
            snapshot.process = callers = ProcessState.of_caller({word.upper() for word in words})
            for state in filter(None, (each.__globals__.get(PROCESS) for each in functions)):
                snapshot.process |= state
            held = (each.get() for each in snapshot._saved.variables)
            if is_run and (words & _RANDOM_WORDS or any(map(is_library_function, held))):
                callers.move_on()
        return snapshot

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_saved"}

    @cached_property
    def _saved(self) -> "_Saved":
        return _Saved(self, read_files=False)  # where it was shipped to

    @property
    def users_code(self) -> list[Any]:
        """All the functions, classes and modules of the user's that the value reaches."""
        return self._saved.users_code

    @property
    def caches(self) -> list[Any]:
        """The user's functions among them that `functools` has cached."""
        return self._saved.caches

    def names_every_class(self) -> bool:
        """Whether workers pickle each class by its name, which a later run knows too."""
        named = {
            (each.owner.get("__name__"), each.name)
            for each in self._saved.variables
            if type(each.owner) is dict
        }
        classes = (code for code in self.users_code if isinstance(code, type))
        return all((kind.__module__, kind.__qualname__) in named for kind in classes)

    def is_same(self, later: "Snapshot[T]") -> bool:
        """Whether it is certain that nothing changed between two snapshots of the same objects."""
        hidden = self.files or self._saved.caches
        return not hidden and self._saved.pickler.is_same(later._saved.pickler)

    def copy(self, task: str | None = None) -> "StateCopy[T]":
        """`task`, such as "map 3", chooses the stream of a generator that was seeded."""
        return StateCopy(self._saved, self.process, task)


class _Saved:
    """The pickled values of a snapshot, and the variables that they came from.

    Pickling a value meets code, and that code has variables with more values. The two alternate
    until nothing new is reached. The pickler loads its values in the order of `variables`.
    """

    def __init__(self, snapshot: Snapshot[Any], read_files: bool) -> None:
        self.files, self.classes_only = snapshot.files, snapshot.classes_only
        self.turn = _MASTERS_TURN if self.classes_only else TURN
        self.pickler = StatePickler(share_tables=not self.classes_only)
        self.variables: list[Variable] = []
        self.users_code: list[Any] = []
        self.caches: list[Any] = []
        self.modules: dict[str, Any] = {}  # that the user's code is from, by name
        self._followed: set[int] = set()
        self._known: set[tuple[int, str]] = set()
        with self.turn:
            self.pickler.dump(snapshot.value)
            self.pickler.reached += snapshot.imported
            while self.pickler.reached:
                self._save_reached()
                if read_files:
                    self._read_files(snapshot.imported)
            tables = self.pickler.tables
            tables[:] = [table for table in tables if not self._is_read_only(table)]
            for table in tables:
                table.watch()
        self.pickler.finish()
        # These can gain attributes, which then belong to the copy too.
        self.scopes: list[Any] = [c for c in self.users_code if isinstance(c, type | ModuleType)]
        for code in self.users_code:
            if isinstance(code, FunctionType) and computed_names(code.__code__):
                self.scopes.append(_view_of(code.__globals__))

    def _is_read_only(self, table: SharedTable) -> bool:
        names = {each.name for each in self.variables if each.get() is table.whole}
        if table.depth is None or self.files or not names or any(map(is_special, names)):
            return False
        codes = [code.__code__ for code in self.users_code if isinstance(code, FunctionType)]
        taken = {each.name for each in self.variables if each.get() is not Unset}
        return all(only_reads(codes, name, table.depth, taken) for name in names)

    def _save_reached(self) -> None:
        while self.pickler.reached:
            for variable in self._follow(self.pickler.reached.pop()):
                if (key := (id(variable.owner), variable.name)) not in self._known:
                    self._known.add(key)
                    self.variables.append(variable)
                    self.pickler.dump(variable.get(), nested=not stays_itself(variable.owner))

    def _follow(self, code: Any) -> list[Variable]:
        """The variables of this code that are to be copied."""
        if id(code) in self._followed or (self.classes_only and not isinstance(code, type)):
            return []
        self._followed.add(id(code))
        if stays_itself(code):
            self.pickler.reached.append(type(code))
            return instance_variables(code)
        if not is_users(code):
            self.pickler.reached += wrapped(code)
            if isinstance(code, CACHED) and is_users(code.__wrapped__):
                self.caches.append(code)
            return []
        self.users_code.append(code)
        if isinstance(code, ModuleType):
            self.modules[code.__name__] = code
        if isinstance(code, FunctionType) and (module := _module_of(code.__globals__)):
            self.modules.setdefault(module.__name__, module)
        if not isinstance(code, type):
            return variables(code)
        self.pickler.reached += code.__bases__
        data = not issubclass(code, Enum)  # whose members are constants
        methods = not self.classes_only
        return [v for v in variables(code) if (methods if _is_method(v) else data and _is_data(v))]

    def _read_files(self, imported: list[ModuleType]) -> None:
        """A module that the code holds is used whole. Any other is imported from its file."""
        held = {name: m for name, m in self.modules.items() if isinstance(m, ModuleType)}
        for code in self.users_code:
            if isinstance(code, FunctionType):
                self.files.update(imported_inside(code, held) | self.files)
        new = [held[name] for name in self.files if name in held and held[name] not in imported]
        imported += new
        self.pickler.reached += new


class _ModuleView:
    """Stands for a module of which only the globals are at hand."""


def _module_of(namespace: dict[str, Any]) -> Any:
    """What `pickle` must find in `sys.modules` to send a function to a `multiprocessing.Pool`."""
    if "__name__" not in namespace:
        return None
    loaded = sys.modules.get(namespace["__name__"])
    if loaded and (vars(loaded) is namespace or not is_users(loaded)):
        return loaded if is_users(loaded) else None
    return _view_of(namespace)


def _view_of(namespace: dict[str, Any]) -> _ModuleView:
    view = _ModuleView()
    view.__dict__ = namespace
    return view


def _is_method(attribute: Variable) -> bool:
    return bool(isinstance(value := attribute.get(), FunctionType) or wrapped(value))


def _is_data(attribute: Variable) -> bool:
    return not (is_special(attribute.name) or hasattr(type(attribute.get()), "__get__"))


class StateCopy(Generic[T]):
    def __init__(self, saved: _Saved, process: ProcessState | None, task: str | None) -> None:
        self._process, self._task = process, task
        self._undo: list[ExitStack] = []
        self._saved, self._variables = saved, list(saved.variables)
        self.value: T
        self.value, *self._values = saved.pickler.load()
        self.has_variables = bool(saved.users_code or saved.pickler.tables)
        modules = {
            name: module
            for name, module in saved.modules.items()
            if isinstance(module, ModuleType) or name not in saved.files
        }
        self._imports = Imports(saved.files.get, saved.files, modules)
        self._names: list[set[str]] = []

    def __enter__(self) -> T:
        if self.has_variables:
            with ExitStack() as undo:
                undo.enter_context(self._saved.turn)
                if self._process is not None:
                    undo.enter_context(self._process.for_task(self._task))
                self._undo.append(undo.pop_all())
            self._swap()
            self._names = [set(vars(scope)) for scope in self._saved.scopes]
            if not self._saved.classes_only:
                self._imports.__enter__()
        return self.value

    def __exit__(self, *_: object) -> None:
        if not self.has_variables:
            return
        with self._undo.pop():
            if not self._saved.classes_only:
                self._imports.__exit__()
            for scope, names in zip(self._saved.scopes, self._names, strict=True):
                self._adopt(scope, vars(scope).keys() - names)
            self._swap()
            for table in self._saved.pickler.tables:
                table.restore()

    def _adopt(self, scope: Any, names: set[str]) -> None:
        """Names that the code has made belong to this copy, and are unset outside it."""
        owner = scope if isinstance(scope, type) else vars(scope)
        for name in names:
            known = any(each.owner is owner and each.name == name for each in self._variables)
            if not (known or is_special(name)):
                self._variables.append(Variable(owner, name))
                self._values.append(Unset)

    def _swap(self) -> None:
        """Exchange the variables' values with the stored ones, on the way both in and out."""
        for index, variable in enumerate(self._variables):
            held = variable.get()
            variable.set(self._values[index])
            self._values[index] = held
        for cache in self._saved.caches:
            cache.cache_clear()
