"""The things that an attempt can wait for. Computations and flows are operations too."""

from collections.abc import Callable
from functools import partial
from typing import Protocol

from mrsim_sim.clock import Clock

Resume = Callable[[bool], None]  # called with whether the operation worked


class Operation(Protocol):
    def start(self, resume: Resume) -> None:
        """Begin, and call `resume` at the end. That is never within this call."""

    def cancel(self) -> None:
        """Stop, and never call `resume`."""

    def progress(self) -> float:
        """From 0 to 1."""


class Delay:
    __slots__ = ("_alarm", "_duration_s", "_env")

    def __init__(self, env: Clock, duration_s: float) -> None:
        self._env, self._duration_s = env, duration_s

    def start(self, resume: Resume) -> None:
        self._alarm = self._env.after(self._duration_s, resume, True)

    def cancel(self) -> None:
        self._env.cancel(self._alarm)

    def progress(self) -> float:
        return 0.0


class Concurrent:
    """Operations that run side by side. It ends with the last of them, or when one fails."""

    def __init__(self, *operations: Operation) -> None:
        self._operations = list(operations)

    def start(self, resume: Resume) -> None:
        self._resume = resume
        for operation in self._operations:
            operation.start(partial(self._ended, operation))

    def cancel(self) -> None:
        while self._operations:
            self._operations.pop().cancel()

    def progress(self) -> float:
        return min((operation.progress() for operation in self._operations), default=1.0)

    def _ended(self, operation: Operation, worked: bool) -> None:
        self._operations.remove(operation)
        if not worked:
            self.cancel()
        if not self._operations:
            self._resume(worked)
