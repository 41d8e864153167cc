"""Temporary folders that never outlive this process, even if it is killed outright.

A killed process can run no clean-up, so the first folder starts a janitor that waits for our end.
A browser needs none, since its temporary files are in memory.
"""

import atexit
import errno
import functools
import os
import shutil
import subprocess
import sys
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path

from mrsim.system.abilities import HAS_CHILDREN
from mrsim.system.children import Child

_lent = False


class Scratch:
    """Removes a folder at `remove()`, the end of a `with`, or when nothing refers to it."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        janitor = _janitor() if HAS_CHILDREN and not _lent else None
        if janitor:
            janitor.send(("add", str(self.path)))
        self.remove = weakref.finalize(self, _remove, janitor, self.path)

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            error.filename = error.filename or str(self.path)  # a failed write names no path
        self.remove()


def new_scratch(parent: str | Path | None = None, prefix: str = "mrsim-") -> Scratch:
    # Not mkdtemp: the janitor must know of a folder before it exists.
    scratch = Scratch(Path(parent or tempfile.gettempdir(), prefix + os.urandom(6).hex()))
    scratch.path.mkdir(0o700)
    return scratch


def work_inside(folder: str | Path) -> None:
    """Keep all temporary files in a folder that another process removes, and start no janitor."""
    global _lent
    tempfile.tempdir, _lent = str(folder), True


def _remove(janitor: Child | None, path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    if janitor:
        janitor.send(("forget", str(path)))


@functools.cache
def _janitor() -> Child:
    script, silent = Path(__file__).with_name("janitor.py"), subprocess.DEVNULL
    command = [sys.executable, "-I", "-S", str(script)]
    janitor = Child(command, cleans_up=True, stdout=silent, stderr=silent, cwd=script.parent)
    atexit.register(_dismiss, janitor)
    return janitor


def _dismiss(janitor: Child) -> None:
    janitor.send(("done", ""))  # hanging up is not enough if a fork of ours holds the pipe open
    janitor.hang_up()
    with suppress(subprocess.TimeoutExpired):
        janitor.wait(1)
