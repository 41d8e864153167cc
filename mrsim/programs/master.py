"""A program as a maker of masters, which is all that the rest of mrsim asks of a coordinator."""

import threading
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from msgspec import UNSET

from mrsim.core import messages as m
from mrsim.core.names import JobSpec
from mrsim.errors import MrsimError, abridged
from mrsim.programs import protocol
from mrsim.programs.languages import build, language_of, sources
from mrsim.programs.process import ProgramProcess
from mrsim.system.scratch import new_scratch

CALL_LIMIT_S = 5.0  # of CPU time


class ProgramMaster:
    """One of the masters in a process, which knows it by its number."""

    def __init__(self, process: ProgramProcess) -> None:
        self.process, self._number = process, process.new_number()
        self._started = protocol.JsonAnswer()
        self._ahead: list[tuple[m.Event, protocol.JsonAnswer]] = []  # the next one is last

    def __del__(self) -> None:
        self.process.unused.append(self._number)

    def start(self, job: JobSpec) -> None:
        """An error is kept for the first event, where every caller expects one."""
        self._started = self.process.ask(protocol.start_line(self._number, job))

    def handle(self, now: float, event: m.Event) -> list[m.Command]:
        _commands(self._started)
        if not self._ahead:
            return _commands(self.process.ask(protocol.handle_line(self._number, now, event)))
        expected, answer = self._ahead.pop()
        assert expected == event
        return _commands(answer)

    @property
    def is_ahead(self) -> bool:
        return bool(self._ahead)

    def send_ahead(self, calls: Sequence[tuple[float, m.Event]]) -> None:
        """Get in one batch the answers to the next calls of `handle`, which must be these."""
        answers = self.process.ask_all([protocol.handle_line(self._number, *c) for c in calls])
        self._ahead = [(c[1], answer) for c, answer in zip(calls, answers, strict=True)][::-1]

    def copy(self) -> "ProgramMaster | None":
        """None if the program cannot copy this one."""
        twin = ProgramMaster(self.process)
        request = protocol.json_line(protocol.JsonCopy(self._number, twin._number))
        return twin if self.process.can_copy and self.process.ask(request).error is UNSET else None

    def fingerprint(self) -> str | None:
        found = self.process.ask(protocol.json_line(protocol.JsonFingerprint(self._number)))
        return None if found.fingerprint is UNSET else found.fingerprint


def _commands(answer: protocol.JsonAnswer) -> list[m.Command]:
    if answer.not_written is not UNSET:
        raise NotImplementedError(abridged(answer.not_written))
    if answer.error is not UNSET:
        raise MrsimError(abridged(answer.error.rstrip()))
    return [protocol.command_from(command) for command in answer.commands]


class CoordinatorProgram:
    """It is built once, and its process then serves one job after another."""

    def __init__(self, path: Path, call_limit_s: float = CALL_LIMIT_S) -> None:
        self.path, self._call_limit_s = path, call_limit_s
        self._scratch = new_scratch()
        self._command, self._folder = build(path, self._scratch.path)
        self._processes: dict[int, ProgramProcess] = {}
        self._lock = threading.Lock()

    def started(self) -> "CoordinatorProgram":
        """Start it now, so that a program that breaks the protocol is refused before any job."""
        self._process(0)
        return self

    def __call__(self, job: JobSpec) -> ProgramMaster:
        # Two processes take turns, so that a master's crash takes its global variables too.
        master = ProgramMaster(self._process(job.epoch % 2))
        master.start(job)
        return master

    def _process(self, turn: int) -> ProgramProcess:
        with self._lock:
            if turn not in self._processes or self._processes[turn].fault:
                has_hung = any(each.has_hung for each in self._processes.values())
                started = ProgramProcess(self._command, self._folder, self._call_limit_s, has_hung)
                self._processes[turn] = started
            return self._processes[turn]


def load_program(source: str | Path) -> CoordinatorProgram:
    """The same one as last time, if mrsim knows its sources and they have not changed."""
    path = Path(source).expanduser().absolute()
    files = sources(path)
    built = (
        _built(path, *map(Path.read_bytes, files))
        if language_of(path)
        else CoordinatorProgram(path)
    )
    return built.started()


@lru_cache(maxsize=4)
def _built(path: Path, *_sources: bytes) -> CoordinatorProgram:
    return CoordinatorProgram(path)
