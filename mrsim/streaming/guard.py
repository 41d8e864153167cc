"""Seeing that no script, and nothing that it has started, outlives its task.

A task's process may die of a signal that it cannot catch. So a guard waits on a pipe from that
process, which the system closes however it dies, and then kills the scripts.
"""

import functools
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

_SILENT: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}

if sys.platform == "win32":

    @contextmanager
    def guarding(pid: int) -> Iterator[None]:
        command = f"more & taskkill /F /T /PID {pid}"
        with subprocess.Popen(command, shell=True, stdin=subprocess.PIPE, **_SILENT):
            yield

else:
    # Each line lists the groups that are running. It goes into the background, so that it is
    # not among the children that a worker kills along with a task.
    _GUARD = """exec 3<&0
    (while read line; do groups=$line; done <&3; kill -s KILL -- $groups) &"""
    _groups: set[int] = set()
    _lock = threading.Lock()

    @functools.cache
    def _pipe_to_guard() -> int:
        reading, writing = os.pipe()
        shell = ["/bin/sh", "-c", _GUARD]
        subprocess.call(shell, stdin=reading, cwd="/", start_new_session=True, **_SILENT)
        os.close(reading)
        return writing

    def _tell_guard(pid: int, is_running: bool) -> None:
        with _lock, suppress(BrokenPipeError):
            (_groups.add if is_running else _groups.discard)(pid)
            line = " ".join(f"-{group}" for group in _groups)
            os.write(_pipe_to_guard(), f"{line}\n".encode())

    @contextmanager
    def guarding(pid: int) -> Iterator[None]:
        """Kill the process group that `pid` leads when the block, or this process, ends."""
        try:
            _tell_guard(pid, is_running=True)
            yield
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(pid, signal.SIGKILL)
            _tell_guard(pid, is_running=False)
