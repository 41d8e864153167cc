"""Keeping a coordinator's endless loops, prints and random numbers from the program around it."""

import os
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path

from mrsim.exploration.candidate import Copying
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


@contextmanager
def unattended() -> Iterator[None]:
    """A `print` or a `breakpoint` that is left in would be met a million times."""
    hook, sys.breakpointhook = sys.breakpointhook, lambda *_, **__: None
    try:
        nowhere = Path(os.devnull).open("w", encoding="utf-8", errors="replace")  # noqa: SIM115
        with nowhere, redirect_stdout(nowhere), redirect_stderr(nowhere):
            yield
    finally:
        sys.breakpointhook = hook
