"""Running a Python file of the user's."""

import hashlib
import io
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from inspect import signature
from pathlib import Path
from types import ModuleType
from typing import Any

from mrsim.errors import MrsimError
from mrsim.usercode.copying import TURN
from mrsim.usercode.errors import user_traceback
from mrsim.usercode.imports import Imports, ModuleFile, find_file
from mrsim.usercode.process_state import ProcessState
from mrsim.usercode.variables import FILE_MODULE, PROCESS, is_mrsims

# What the handouts call the class that has each method.
_USUAL_NAMES = {
    "handle": "Coordinator",
    "place": "Placement",
    "choose": "Backups",
    "order": "Sharing",
}
_IMPORTS = "__imports__"  # the global in which a file's module keeps its `Imports`
_WORDS = "__words__"  # the global with a job file's words: any may name an environment variable
_helpers: dict[str, ModuleType] = {}  # modules that the latest files left in `sys.modules`
_folders: list[str] = []  # of the latest files, as added to `sys.path`


def run_file(given: str | Path, keep_earlier: bool = False, is_job: bool = False) -> ModuleType:
    """Run a file afresh, as a module that imports the files beside it as they are now.

    Its modules can be found by name, as results need, until a file is run without `keep_earlier`.
    What a job's file sets in the process, such as a seed, holds for that job alone.
    """
    path = Path(given).expanduser().resolve()
    try:
        source = path.read_bytes()
    except OSError as error:
        raise MrsimError(f"Cannot read {given}: {error.strerror}. Check the path.") from None
    name = FILE_MODULE + hashlib.sha256(source).hexdigest()[:8]
    folder = str(path.parent)
    _forget([folder] if keep_earlier else [*_folders, folder], keep_earlier)
    module = sys.modules[name] = ModuleType(name)  # dataclasses and pickles look their module up
    module.__file__ = str(path)
    if folder not in map(os.path.abspath, sys.path):
        _folders.append(folder)
        sys.path.append(folder)  # last, so that it shadows nothing for mrsim
    vars(module)[_IMPORTS] = _imports_beside(path.parent)
    if is_job:
        words = set(re.findall(r"\w+", source.decode(errors="replace").upper()))
        vars(module).update({PROCESS: ProcessState(), _WORDS: words})
    sys.path.insert(0, folder)  # as `python file.py` would
    stdin, sys.stdin = sys.stdin, io.TextIOWrapper(io.BytesIO())  # a Streaming script would wait
    try:
        with own_imports(module):
            exec(ModuleFile(str(path), source).code(), vars(module))
    except (Exception, SystemExit) as error:
        raise MrsimError(f"{user_traceback(error)}\n{given} could not be loaded.") from None
    finally:
        sys.stdin = stdin
        sys.path.remove(folder)
    return module


def _forget(folders: list[str], keep_earlier: bool) -> None:
    """Take earlier files' modules and folders out of Python's sight. The user's own stay."""
    for folder in folders:
        for name in modules_in(Path(folder), list(sys.modules)):
            if name.startswith(FILE_MODULE):  # it cannot be imported, and a result may need it
                continue
            if folder in _folders or sys.modules[name] is _helpers.get(name):
                del sys.modules[name]
        if folder in _folders:
            _folders.remove(folder)
            sys.path[:] = [each for each in sys.path if each != folder]
    while _helpers and not keep_earlier:
        name, helper = _helpers.popitem()
        if sys.modules.get(name) is helper:
            del sys.modules[name]


def _imports_beside(folder: Path) -> Imports:
    def find(name: str) -> ModuleFile | None:
        return find_file(name, [folder])

    beside = {path.stem for path in folder.glob("*")} & sys.modules.keys()
    taken = {name for name in beside - {"__main__"} if find(name)}
    names = [name for name in list(sys.modules) if name.partition(".")[0] in taken] if taken else []
    return Imports(find, names, {})


@contextmanager
def own_imports(code: Any, step: int = 0) -> Iterator[None]:
    """Run code of a file's, such as its `job` function, with the modules of that file.

    A job's file also has its own state of the process. `step` counts the jobs of its chain.
    """
    namespace = vars(code) if isinstance(code, ModuleType) else getattr(code, "__globals__", {})
    if (imports := namespace.get(_IMPORTS)) is None:
        yield
        return
    with TURN:
        with imports, _own_process(namespace, imports, step):
            yield
        for name, module in imports.modules.items():
            if sys.modules.setdefault(name, module) is module:
                _helpers[name] = module


@contextmanager
def _own_process(namespace: dict[str, Any], imports: Imports, step: int) -> Iterator[None]:
    if _WORDS not in namespace:
        yield
        return

    def keep(state: ProcessState) -> None:
        for each in (namespace, *map(vars, imports.imported())):
            each[PROCESS] = replace(state, step=step)

    with namespace[PROCESS].noting(namespace[_WORDS], keep):
        yield


def modules_in(folder: Path, names: Iterable[str]) -> list[str]:
    """Those of these loaded modules that were imported from this folder."""
    found = []
    for name in names:
        file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
        top = name.partition(".")[0]
        if not isinstance(file, str) or not file.endswith(".py") or top == "mrsim":
            continue
        if file.startswith(str(folder)) and (
            Path(file).parent == folder or Path(file).is_relative_to(folder / top)
        ):
            found.append(name)
    return found


def load_class(source: str | Path, method: str) -> Callable[..., Any]:
    """The class with this method in `FILE.py`, or the one named as `FILE.py:Class`."""
    file, _, name = str(source).rpartition(".py:")
    path = Path(f"{file}.py") if file else Path(source)
    module = run_file(path, keep_earlier=True)  # a job is loaded before its policies
    if not file:
        return class_in(module, method, path)
    if not (kind := _class_named(name, module, method)):
        raise MrsimError(f"{path} defines no class {name} with a method `{method}`. Add one.")
    return kind


def class_in(module: ModuleType, method: str, path: Path) -> type:
    """The file's only class with this method, not counting bases, or else the one that is meant."""
    kinds = {kind: None for kind in vars(module).values() if isinstance(kind, type)}
    own = [kind for kind in kinds if kind.__module__ == module.__name__ and hasattr(kind, method)]
    own = [kind for kind in own if not any(kind in other.__mro__[1:] for other in own)]
    found = [kind for kind in own if takes(getattr(kind, method), 3)]  # `self` and two more
    usual = _class_named(_USUAL_NAMES[method], module, method)
    if len(found) != 1 and usual and not is_mrsims(usual.__module__):
        found = [kind for kind in found if issubclass(kind, usual)]
        found = found if len(found) == 1 else [usual]
    found = found or own  # its call will show what is wrong with it
    if not found:
        raise MrsimError(f"{path} defines no class with a method `{method}`. Add one.")
    if len(found) > 1:
        last = found[-1].__name__
        raise MrsimError(
            f"{path} defines several classes with a method `{method}`. Name one with a last line "
            f"such as `{_USUAL_NAMES[method]} = {last}`, or outside a lab as in {path}:{last}"
        )
    return found[0]


def _class_named(name: str, module: ModuleType, method: str) -> type | None:
    kind = vars(module).get(name)
    return kind if isinstance(kind, type) and hasattr(kind, method) else None


def takes(function: Callable[..., Any], arguments: int) -> bool:
    try:
        signature(function).bind(*range(arguments))
    except TypeError:
        return False
    except ValueError:  # code in C, such as a dict's constructor, may not say what it takes
        pass
    return True
