"""What a command needs around users' code: a clean standard output, and a clean ending."""

import shutil
import signal
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from mrsim.cli.output import print_warnings_plainly, stray_output_to_stderr

CLEAN_UP_S = 5  # for this long after a Ctrl-C, another one is not heard


@contextmanager
def guarded(scratch: bool = True) -> Iterator[None]:
    """`scratch` is false where there is none, or where the backend looks after its own."""
    print_warnings_plainly()
    with ExitStack() as stack:
        stack.enter_context(stray_output_to_stderr())
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            stack.enter_context(_one_interruption())
        if scratch:
            stack.enter_context(_scratch_that_ends_with_us())
        yield


@contextmanager
def _one_interruption() -> Iterator[None]:
    deaf_until_s = 0.0

    def interrupt(*_: object) -> None:
        nonlocal deaf_until_s
        if time.monotonic() >= deaf_until_s:
            deaf_until_s = time.monotonic() + CLEAN_UP_S
            raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:  # after a Ctrl-C the process is ending, and that is clean-up too
        if not deaf_until_s:
            signal.signal(signal.SIGINT, signal.default_int_handler)


@contextmanager
def _scratch_that_ends_with_us() -> Iterator[None]:
    """All temporary files go in one folder, which is removed even if this process is killed."""
    from mrsim_tcp.launch import Janitor

    janitor, usual = Janitor(), tempfile.tempdir
    folder = tempfile.tempdir = tempfile.mkdtemp(prefix="mrsim-")
    janitor.answer_for(Path(folder))
    try:
        yield
    finally:
        tempfile.tempdir = usual
        shutil.rmtree(folder, ignore_errors=True)
        janitor.answer_for()
        janitor.hang_up()
        janitor.wait(time.monotonic() + CLEAN_UP_S)
