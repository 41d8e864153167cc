"""How the grader has trials run on a submission: in a second process, wherever there can be one."""

from dataclasses import replace
from difflib import SequenceMatcher
from pathlib import Path
from typing import TYPE_CHECKING

from mrsim.grading.student.deadline import CPU_LIMIT_S, Deadline, OutOfTime
from mrsim.grading.trial import Trial, TrialRequest, TrialRun
from mrsim.programs.languages import PROGRAM_FILES, PYTHON_FILE
from mrsim.system.abilities import HAS_CHILDREN

if TYPE_CHECKING:
    from mrsim.grading.student.same_process import SameProcess
    from mrsim.grading.student.second_process import SecondProcess


class StudentProcess:
    """Starts at the first trial, and again after any trial that it does not survive."""

    def __init__(
        self,
        folder: Path,
        cpu_limit_s: float = CPU_LIMIT_S,
        wall_limit_s: float | None = None,
        user_id: int | None = None,
        coordinator_file: str = PYTHON_FILE,
    ) -> None:
        """With `user_id`, which only root may give, it runs as that user and never opens `folder`.

        A suite's trials name coordinator.py in any language. `coordinator_file` takes its place.
        """
        self.folder, self._user_id = folder, user_id
        self.origin = folder  # the student's own folder, where `folder` is a temporary copy
        self.coordinator_file = coordinator_file
        self.doubts: list[str] = []  # about which of the student's files are graded
        self._deadline = Deadline(cpu_limit_s, wall_limit_s)
        self._host: SecondProcess | SameProcess | None = None
        self._loads: dict[str, TrialRun] = {}

    @property
    def unloadable(self) -> list[str]:
        return [file for file, loaded in self._loads.items() if loaded.error]

    def file_for(self, name: str) -> str:
        return self.coordinator_file if name == PYTHON_FILE else name

    def run(self, trial: Trial) -> TrialRun:
        if self.file_for(trial.file) != trial.file:
            trial = replace(trial, file=self.coordinator_file)
        if not (self.folder / trial.file).is_file():
            others = ", ".join(_alike(trial.file, self.folder)[:8])
            advice = f"Add it, or rename one of these: {others}" if others else "Add it."
            return TrialRun(error=f"The submission has no {trial.file}. {advice}")
        # A file that cannot be loaded is tried once, however long that takes to find out.
        if trial.file not in self._loads:
            self._loads[trial.file] = self._ask(TrialRequest(trial, load_only=True))
        loaded = self._loads[trial.file]
        return loaded if loaded.error else self._ask(TrialRequest(trial))

    def close(self) -> None:
        if self._host is None:
            return
        host, self._host = self._host, None
        host.close()
        for file in PROGRAM_FILES:  # the next process has to build it again
            if file in self._loads and not self._loads[file].error:
                del self._loads[file]

    def _start(self, trial: Trial) -> "SecondProcess | SameProcess":
        if HAS_CHILDREN:
            from mrsim.grading.student.second_process import SecondProcess

            return SecondProcess(self.folder, trial, self._deadline, self._user_id)
        from mrsim.grading.student.same_process import SameProcess

        return SameProcess(self.folder, self._deadline)

    def _ask(self, request: TrialRequest) -> TrialRun:
        try:
            self._deadline.check()
            self._host = self._host or self._start(request.trial)
            run = self._host.ask(request)
        except OutOfTime:
            self.close()
            raise
        if run.last:
            self.close()
        return run


def _alike(file: str, folder: Path) -> list[str]:
    """The files that may have been meant as this one."""
    stem, suffix = Path(file.lower()).stem, Path(file.lower()).suffix
    return sorted(
        path.name
        for path in folder.iterdir()
        if suffix in (name := path.name.lower()) and not name.startswith(("test_", "."))
        if stem in name or SequenceMatcher(None, stem, name.partition(".")[0]).ratio() >= 0.75
    )
