"""Keeping a coordinator's endless loops, prints and random numbers from the program around it."""

import io
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any

from mrsim.exploration.candidate import Copying
from mrsim.trace.retelling import PRINTED_CHARS
from mrsim.usercode.timeout import CallLimit

CALL_LIMIT_S = 2.0  # of CPU time


def stopping_endless_calls() -> CallLimit:
    return CallLimit(CALL_LIMIT_S, Copying.handle, Copying.start)


class OwnRandom:
    """Inside `with`, the `random` module has a state of its own, kept from one use to the next.

    Each master reseeds that module. Without this, the caller's random numbers would repeat too.
    """

    def __init__(self) -> None:
        self._state = random.getstate()

    def __enter__(self) -> None:
        self._swap()

    def __exit__(self, *_: object) -> None:
        self._swap()

    def _swap(self) -> None:
        state, self._state = self._state, random.getstate()
        random.setstate(state)


class OutputTail(io.BufferedIOBase):
    """What stands behind standard output. It keeps only the end of what is written."""

    name = "<stdout>"
    _kept = b""

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 1

    def close(self) -> None:
        """It outlives any wrapper that the student's code puts round it."""

    def write(self, data: Any) -> int:
        self._kept = (self._kept + bytes(data[-4 * PRINTED_CHARS :]))[-4 * PRINTED_CHARS :]
        return len(data)

    def text(self) -> str:
        return self._kept.decode(errors="replace")[-PRINTED_CHARS:]


@contextmanager
def unattended() -> Iterator[OutputTail]:
    """Hides prints and skips each `breakpoint`, since a search may meet them a million times."""
    printed = io.TextIOWrapper(
        tail := OutputTail(), "utf-8", "backslashreplace", "\n", write_through=True
    )
    hook, sys.breakpointhook = sys.breakpointhook, lambda *_, **__: None
    try:
        with redirect_stdout(printed), redirect_stderr(printed):
            yield tail
    finally:
        sys.breakpointhook = hook
