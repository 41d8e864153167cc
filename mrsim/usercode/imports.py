"""The user's own modules: finding their files, and giving each job its own `import helper`.

Python keeps one module for each name in a process, and never looks at its file again. Here two
jobs may each have a `helper`, and a file may be edited between two runs. So while the user's
code runs, `Imports` puts that code's own modules in `sys.modules`, and takes them out afterwards.
"""

import sys
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import resolve_name, spec_from_file_location
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from mrsim.usercode.variables import import_root, instructions, is_mrsims, is_users, is_users_file

_ANY = "*"  # stands for a name that is worked out as the code runs


class ModuleFile(NamedTuple):
    path: str
    text: bytes

    def code(self) -> CodeType:
        """Python's own cache would miss an edit made within a second of the last."""
        try:
            return compile_file(self.text, self.path)
        except (SyntaxError, ValueError) as error:
            if b"\0" in self.text or self.text.decode(errors="ignore").encode() != self.text:
                error.add_note(f"{self.path} is not UTF-8 text. Save it again as UTF-8.")
            raise


@lru_cache(maxsize=64)  # a grader loads one file for hundreds of runs
def compile_file(text: bytes, path: str) -> CodeType:
    return compile(text, path, "exec", dont_inherit=True)


def find_file(name: str, folders: Iterable[str | Path]) -> ModuleFile | None:
    """The file of a module as it is now, if the module is the user's."""
    top, *inner = name.split(".")
    loaded = sys.modules.get(top)
    if top in sys.stdlib_module_names or is_mrsims(top) or (loaded and not is_users(loaded)):
        return None
    places = [Path(folder, top).absolute() for folder in folders]
    regular = [place for place in places if _file_at(place)]
    # A folder without an `__init__.py` is a package only where no module has its name.
    if not regular and any(_file_at(Path(folder, top)) for folder in sys.path):
        return None
    for place in regular[:1] or places:
        file = _file_at(place := place.joinpath(*inner))
        if file and is_users_file(name, str(file)):
            return ModuleFile(str(file), file.read_bytes())
        if not file and place.is_dir() and is_users_file(name, str(place)):
            return ModuleFile(str(place / "__init__.py"), b"")
    return None


def _file_at(place: Path) -> Path | None:
    return next(filter(Path.is_file, (place / "__init__.py", Path(f"{place}.py"))), None)


def imported_inside(function: FunctionType, known: Container[str] = ()) -> dict[str, ModuleFile]:
    """The user's modules that a function imports when it runs, and those that they import.

    What the `known` modules import is left out.
    """
    if not _imported_names(function.__code__):
        return {}
    namespace = function.__globals__
    found: dict[str, ModuleFile] = {}
    file = namespace.get("__file__")
    folder = import_root(str(namespace.get("__name__")), Path(file)) if file else Path.cwd()
    waiting = [(function.__code__, namespace.get("__package__"))]
    while waiting:
        for name in _absolute(*waiting.pop(), folder, file):
            if name in found or not (module := find_file(name, [folder, *sys.path])):
                continue
            found[name] = module
            is_package = module.path.endswith("__init__.py")
            with suppress(SyntaxError, ValueError):  # the import will say so
                if name not in known:
                    waiting.append((module.code(), name if is_package else name.rpartition(".")[0]))
    return found


def _absolute(code: CodeType, package: str | None, folder: Path, own: str | None) -> Iterator[str]:
    """Each module that the code may import, after the packages that it is in."""
    for name in _imported_names(code):
        if name == _ANY:
            files = {*folder.glob("*.py"), *folder.glob("*/*.py")} - {Path(own or "").absolute()}
            names = [".".join(file.relative_to(folder).with_suffix("").parts) for file in files]
        else:
            try:
                names = [resolve_name(name, package)]
            except ImportError:  # a relative import outside a package, which will say so
                continue
        for parts in sorted(each.removesuffix(".__init__").split(".") for each in names):
            yield from (".".join(parts[: n + 1]) for n in range(len(parts)))


@lru_cache(maxsize=1024)
def _imported_names(code: CodeType) -> list[str]:
    names: list[str] = []
    before: list[Any] = [0, None]
    for step in instructions(code):
        if step.opname == "IMPORT_NAME":
            level, attributes = before
            module = "." * level + step.argval
            inside = f"{module}." if step.argval else module  # `from a import b` may mean `a.b`
            names += [module, *(inside + name for name in attributes or () if name != "*")]
        elif step.argval in ("import_module", "__import__"):
            names.append(_ANY)
        if step.opname != "EXTENDED_ARG":
            before = [before[1], step.argval]
    return names


class Imports(MetaPathFinder, Loader):
    """Inside `with`, `names` are these `modules` or else imported anew, whatever they are outside.

    `find` gives the files to import. What is imported joins `modules`.
    """

    def __init__(
        self,
        find: Callable[[str], ModuleFile | None],
        names: Iterable[str],
        modules: dict[str, Any],
    ) -> None:
        self._find, self._names, self.modules = find, {*names, *modules}, modules
        self._outer: list[dict[str, Any]] = []

    def __enter__(self) -> None:
        self._outer.append({n: sys.modules.pop(n) for n in self._names if n in sys.modules})
        sys.modules.update(self.modules)
        sys.meta_path.insert(0, self)

    def __exit__(self, *_: object) -> None:
        sys.meta_path.remove(self)
        self.modules = {n: sys.modules.pop(n) for n in self._names if n in sys.modules}
        sys.modules.update(self._outer.pop())

    def imported(self) -> list[ModuleType]:
        """Inside `with`: its modules so far."""
        return [sys.modules[name] for name in self._names if name in sys.modules]

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if not (file := self._find(name)):
            return None
        inside = [str(Path(file.path).parent)] if file.path.endswith("__init__.py") else None
        spec = spec_from_file_location(
            name, file.path, loader=self, submodule_search_locations=inside
        )
        assert spec
        spec.loader_state = file
        return spec

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        self._names.add(module.__name__)
        exec(module.__spec__.loader_state.code(), vars(module))
