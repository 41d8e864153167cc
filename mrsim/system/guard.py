"""Running a program that is not ours, such as a Streaming script, so that it ends with its parent.

Such a program does not call `follow_parent`, and needs its standard input for data. So a shell,
the guard, waits for the end of a pipe from the parent, and then kills the program's group. On
Windows the program joins a job object, whose processes are killed when its last handle closes.
"""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from mrsim.system.abilities import need_children

if sys.platform == "win32":
    from contextlib import closing

    import psutil

    from mrsim.system.job_objects import JobObject, tied_to_parent

    _SUSPENDED = 0x4

    @contextmanager
    def start_guarded(arguments: list[str], **options: Any) -> Iterator["subprocess.Popen[bytes]"]:
        with closing(JobObject()) as job:
            with tied_to_parent():  # suspended, so that it starts nothing before it has joined
                script = subprocess.Popen(arguments, creationflags=_SUSPENDED, **options)
            try:
                job.add(vars(script)["_handle"])
                psutil.Process(script.pid).resume()
            except BaseException:
                script.kill()
                raise
            yield script

else:
    _SILENT: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    # It kills its own process group, and the one that the script may have made for itself. It
    # goes into the background, so that it is not among the children that a worker kills.
    _GUARD = """exec 3<&0
    (read script <&3; read end <&3; kill -s KILL -- ${script:+-$script}; kill -s KILL 0) &"""

    @contextmanager
    def start_guarded(arguments: list[str], **options: Any) -> Iterator["subprocess.Popen[bytes]"]:
        """Start a script, and kill all that it has started when the block or this process ends."""
        need_children()
        # The guard comes first and the script joins its group, so no moment is unguarded.
        guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD], 0, stdin=subprocess.PIPE, cwd="/", process_group=0, **_SILENT
        )
        assert guard.stdin
        guard.wait()
        groups = [guard.pid]
        try:
            script = subprocess.Popen(arguments, process_group=guard.pid, **options)
            groups.append(script.pid)
            with suppress(BrokenPipeError):  # a script may kill its own group
                guard.stdin.write(f"{script.pid}\n".encode())
            yield script
        finally:
            for group in groups:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(group, signal.SIGKILL)
            guard.stdin.close()
