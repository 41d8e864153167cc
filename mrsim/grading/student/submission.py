"""Loading a student's files, in the student's process, without mrsim's own solutions."""

import builtins
import importlib
import os
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import fields
from functools import wraps
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any

from mrsim.core.backups import BACKUPS
from mrsim.core.master import Master
from mrsim.core.placement import PLACEMENTS
from mrsim.core.sharing import SHARINGS
from mrsim.datapath.custom.interface import worker_in
from mrsim.errors import MrsimError
from mrsim.grading.baselines import simulator_folders
from mrsim.grading.student.scripts import GUARD, Abandoned, OptionalStatement, ScriptCompiler
from mrsim.grading.trial import ENTRIES, Trial
from mrsim.jobs.job import Job
from mrsim.jobs.loading import load_job
from mrsim.programs.languages import PROGRAM_FILES
from mrsim.programs.master import CoordinatorProgram
from mrsim.usercode import imports
from mrsim.usercode.loading import class_in, modules_in, run_file

PROGRAM_CALL_LIMIT_S = 1.0  # of CPU time, with that of a runtime's own compiler and collector
BUILT_IN = (
    "mrsim.core.master",
    "mrsim.core.dispatch",
    "mrsim.core.tables",
    "mrsim.core.placement",
    "mrsim.core.backups",
    "mrsim.core.sharing",
    "mrsim.jobs.builtin",
)
# The functions of `mrsim` that start runs.
RUNNERS = (
    "run", "simulate", "check", "experiment", "calibrate", "grade", "explore", "drive", "queue",
    "playground", "plot_pairs",
)  # fmt: skip
_PACKAGES = tuple(f"{folder}{os.sep}" for folder in simulator_folders())


class Refused(BaseException):
    """Not an Exception, so that neither the job nor the student's code swallows it."""

    def __init__(self, what: str) -> None:
        super().__init__(
            f"The submission uses {what}, which is mrsim's own solution. Write your own, and "
            "import only from `mrsim` and `mrsim.core`."
        )


def swap(undo: ExitStack, owner: object, name: str, value: object) -> None:
    """Set an attribute of a module or a class until `undo` closes."""
    if name in vars(owner):
        undo.callback(setattr, owner, name, vars(owner)[name])
    else:
        undo.callback(delattr, owner, name)
    setattr(owner, name, value)


class Submission:
    def __init__(self, folder: Path, workspace: Path) -> None:
        """Code is loaded from `folder`, and runs with `workspace` as its working folder."""
        self.folder, self._workspace = folder, workspace
        self._prefixes = tuple(f"{path}{os.sep}" for path in (folder, workspace))
        self._ours = set(sys.modules)
        self._loading = False
        self._in_own_run = False  # one that the student's file needs in order to load
        self._programs: dict[str, CoordinatorProgram | MrsimError] = {}
        self._compiler = ScriptCompiler(
            [
                "job",
                *(f.name for f in fields(Job) if f.name != "name"),
                *ENTRIES.values(),
                *map(str.capitalize, ENTRIES),
            ]
        )
        # Frames outside this one are not the trial's, even if their files lie in the folder.
        self.trial_frame: FrameType | None = None

    def owns(self, frame: FrameType) -> bool:
        return self._owns_file(frame.f_code.co_filename)

    def _owns_file(self, name: str) -> bool:
        """The folder may also hold a virtual environment, or mrsim itself."""
        prefix = next(filter(name.startswith, self._prefixes), None)
        return (
            prefix is not None
            and "site-packages" not in name[len(prefix) :]
            and not name.startswith(_PACKAGES)
        )

    def frames(self, frame: FrameType | None) -> Iterator[FrameType]:
        """The student's part of a stack, innermost first."""
        while frame and frame is not self.trial_frame:
            if self.owns(frame):
                yield frame
            frame = frame.f_back

    def build(self, trial: Trial) -> CoordinatorProgram | MrsimError | None:
        """The trial's program or why there is none, worked out once. None for Python."""
        if trial.file not in PROGRAM_FILES:
            return None
        if trial.file not in self._programs:
            try:
                built = CoordinatorProgram(self._workspace / trial.file, PROGRAM_CALL_LIMIT_S)
                self._programs[trial.file] = built
            except MrsimError as error:
                self._programs[trial.file] = error
        return self._programs[trial.file]

    def player(self, trial: Trial) -> Any:
        """What plays the trial's role. Nothing is left over from an earlier trial."""
        random.seed(0)
        if trial.role == "worker":  # loaded anew for each attempt, which is a process of its own
            return lambda: self.load(trial)
        if trial.role != "coordinator" or trial.file in PROGRAM_FILES:
            return self.load(trial)
        # Loaded anew for each master, so that a crash takes the module's variables too.
        return lambda spec: self.load(trial)(spec)

    def load(self, trial: Trial) -> Any:
        if built := self.build(trial):
            if isinstance(built, MrsimError):
                raise built
            return built.started()
        self.forget_helpers()
        os.chdir(self._workspace)  # the last load may have moved it
        self._loading = True
        try:
            return self._load(self.folder / trial.file, trial)
        finally:
            self._loading = False

    def forget_helpers(self) -> None:
        for helper in modules_in(self._workspace, sys.modules.keys() - self._ours):
            del sys.modules[helper]  # `run_file` forgets only the modules beside the file

    def _load(self, path: Path, trial: Trial) -> Any:
        if trial.role == "job":
            job = load_job(path, trial.params)
            if getattr(job, "total_order", False):
                raise Refused("total_order=True")
            return job
        module, entry = run_file(path), ENTRIES[trial.role]
        if trial.role == "worker":
            return worker_in(module)
        if trial.role != "function":
            return class_in(module, entry, path)
        if not hasattr(module, entry):
            raise MrsimError(f"{path} defines no function `{entry}`. Add one.")
        return getattr(module, entry)

    def skip_leftover_runs(self, undo: ExitStack) -> None:
        """Have the student's files compiled as `scripts.py` describes."""
        real_get_code = SourceFileLoader.get_code

        def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
            if not self._owns_file(loader.path):
                return real_get_code(loader, name)
            return self._compiler.compile(loader.get_data(loader.path), loader.path)

        swap(undo, SourceFileLoader, "get_code", get_code)
        swap(undo, imports, "compile_file", self._compiler.compile)
        swap(undo, builtins, GUARD, OptionalStatement)
        package = sys.modules["mrsim"]
        for name in RUNNERS:
            swap(undo, package, name, self._runner(package, name))

    def _runner(self, package: ModuleType, name: str) -> Callable[..., Any]:
        def start(*arguments: Any, **keywords: Any) -> Any:
            if OptionalStatement.depth:
                raise Abandoned
            real = package.__getattr__(name)  # imports it, and puts it in the package
            setattr(package, name, start)
            before, self._in_own_run = self._in_own_run, self._loading
            try:
                return real(*arguments, **keywords)
            finally:
                self._in_own_run = before

        return start

    def refuse_built_ins(self, undo: ExitStack) -> None:
        """Refuse to import mrsim's solutions, and to make their classes, however reached."""
        real_import, real_import_module = builtins.__import__, importlib.import_module

        def guarded_import(
            name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
        ) -> Any:
            if self.owns(sys._getframe(1)):
                self._vet_imports(name, *(f"{name}.{part}" for part in fromlist or ()))
            return real_import(name, globals, locals, fromlist, level)

        def guarded_import_module(name: str, package: str | None = None) -> Any:
            if any(self.frames(sys._getframe(1))):
                self._vet_imports(name)
            return real_import_module(name, package)

        swap(undo, builtins, "__import__", guarded_import)
        swap(undo, importlib, "import_module", guarded_import_module)
        kinds: list[Any] = [Master, *PLACEMENTS.values(), *BACKUPS.values(), *SHARINGS.values()]
        for kind in kinds:
            swap(undo, kind, "__init__", self._guarded(kind, kind.__init__))

    def _vet_imports(self, *names: str) -> None:
        for name in names:
            if name.startswith(BUILT_IN):
                raise Refused(name)

    def _guarded(self, kind: type, init: Callable[..., None]) -> Callable[..., None]:
        @wraps(init)
        def guarded(instance: object, *args: Any, **kwargs: Any) -> None:
            inherited = not type(instance).__module__.startswith("mrsim.core.")
            if inherited or (any(self.frames(sys._getframe(1))) and not self._in_own_run):
                raise Refused(f"{kind.__module__}.{kind.__name__}")
            init(instance, *args, **kwargs)

        return guarded
