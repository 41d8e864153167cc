"""What a command needs around users' code: a clean standard output, and a clean ending."""

import os
import signal
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout

CLEAN_UP_S = 5  # a second Ctrl-C is ignored for this long, so that clean-up can finish


@contextmanager
def guarded() -> Iterator[None]:
    warnings.showwarning = lambda message, *_, **__: print(f"Warning: {message}", file=sys.stderr)
    is_default = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    with _stray_output_to_stderr(), _one_interruption() if is_default else nullcontext():
        yield


@contextmanager
def _stray_output_to_stderr() -> Iterator[None]:
    """Keep what a job file or its subprocesses print out of the summary and the JSON."""
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)


@contextmanager
def _one_interruption() -> Iterator[None]:
    ignore_until_s = 0.0

    def interrupt(*_: object) -> None:
        nonlocal ignore_until_s
        if time.monotonic() >= ignore_until_s:
            ignore_until_s = time.monotonic() + CLEAN_UP_S
            raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:  # after a Ctrl-C the process is ending, and that is clean-up too
        if not ignore_until_s:
            signal.signal(signal.SIGINT, signal.default_int_handler)
