"""The grader's end of the student's own process. Only JSON comes back, never code or a score."""

import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO, Any

import msgspec
import psutil

from mrsim.errors import MrsimError, escaped
from mrsim.grading.student.deadline import Deadline
from mrsim.grading.student.workspace import copy_submission, environment
from mrsim.grading.trial import (
    MEMORY_LIMIT_BYTES,
    OUT_OF_MEMORY,
    Trial,
    TrialRequest,
    TrialRun,
    decode_run,
)
from mrsim.programs.languages import PROGRAM_FILES
from mrsim.system.children import Child, module_command, signal_tree
from mrsim.system.scratch import new_scratch
from mrsim.usercode.shipping import pack

MAX_REPLY_BYTES = 32 << 20
GRACE_S = 2.0  # of CPU time past a trial's limit, in which the process can say where it stood
MAX_STUCK_LOOKS = 50  # in a row, at a bloated process that is asleep

_TOO_LARGE = (
    f"Your code used more than {MEMORY_LIMIT_BYTES >> 20} MB of memory. "
    "Look for an endless loop that adds to a list."
)


class SecondProcess:
    def __init__(self, folder: Path, first: Trial, deadline: Deadline, user_id: int | None) -> None:
        self._folder, self._deadline = folder, deadline
        # A container's /dev/shm lets no program run from it.
        self._scratch = new_scratch(None if first.file in PROGRAM_FILES else _in_memory())
        scratch = self._scratch.path
        workspace = self._code_folder = scratch / "work"
        copy_submission(folder, workspace)
        variables = environment()
        identity: dict[str, Any] = {}
        if user_id is None:
            self._code_folder = folder  # code may find its way from `__file__` to elsewhere
        else:
            for path in (scratch, *scratch.rglob("*")):
                shutil.chown(path, user_id, user_id)
            variables |= {"HOME": str(scratch), "GOCACHE": str(scratch / "go-build")}
            variables["TMPDIR"] = str(scratch)  # for a compiler
            identity = {"user": user_id, "group": user_id, "extra_groups": []}
        self.child = Child(
            [
                *module_command("mrsim.grading.student.child"),
                str(self._code_folder),
                str(workspace),
            ],
            stdout=subprocess.PIPE,
            cwd=scratch,
            env=variables,
            **identity,
        )
        self._replies: SimpleQueue[bytes] = SimpleQueue()
        threading.Thread(target=_read, args=(self.child.stdout, self._replies), daemon=True).start()
        try:
            if not self._replies.get():
                raise MrsimError("The grader's second process did not start. Install mrsim again.")
        except BaseException:  # such as Ctrl-C
            self.close()
            raise

    def close(self) -> None:
        if self.child.poll() is None:  # the student's code may have started other groups
            signal_tree(self.child.pid, "kill")
        self.child.stop()
        self._scratch.remove()

    def ask(self, request: TrialRequest) -> TrialRun:
        try:
            run = self._exchange(self.child, request)
        except (OSError, psutil.Error, msgspec.DecodeError):
            run = "Your code ended its process. Return from the function, and do not exit."
            with suppress(subprocess.TimeoutExpired):
                run = _TOO_LARGE if self.child.wait(1) == OUT_OF_MEMORY else run
        if isinstance(run, str):
            return TrialRun(error=run, cut_short=True, last=True)
        run.last |= _is_bloated(self.child.pid)
        return run

    def _exchange(self, child: Child, request: TrialRequest) -> TrialRun | str:
        """The reply, or the trial's limit that was passed first."""
        process = psutil.Process(child.pid)
        start_cpu_s, start_s, cpu_s = _cpu_s(process), time.monotonic(), 0.0
        child.send(pack(request, "The trial"))
        stuck_looks = 0
        try:
            while True:
                reply = None
                with suppress(Empty):
                    reply = self._replies.get(timeout=0.2)
                with suppress(psutil.Error):  # it may have replied and ended
                    cpu_s = _cpu_s(process) - start_cpu_s
                if reply is not None:
                    # Tracebacks name the submission, and not a copy with a random name.
                    return decode_run(
                        reply.replace(_in_json(self._code_folder), _in_json(self._folder))
                    )
                building = request.load_only and request.trial.file in PROGRAM_FILES
                if _memory_bytes(process) > MEMORY_LIMIT_BYTES * (4 if building else 1):
                    return _TOO_LARGE
                stuck = _is_bloated(child.pid) and process.status() == psutil.STATUS_SLEEPING
                stuck_looks = stuck_looks + 1 if stuck else 0
                if stuck_looks > MAX_STUCK_LOOKS and not building:
                    return _TOO_LARGE
                if cpu_s > request.trial.cpu_limit_s + GRACE_S:
                    return "Your code ran out of time. Look for an endless loop."
                self._deadline.check(cpu_s, time.monotonic() - start_s)
        finally:
            self._deadline.spend(cpu_s, time.monotonic() - start_s)


def _in_json(path: Path) -> bytes:
    return msgspec.json.encode(escaped(str(path)))[1:-1]


def _memory_bytes(child: psutil.Process) -> int:
    total = 0
    for process in (child, *child.children(recursive=True)):
        with suppress(psutil.Error):  # it has just ended
            total += process.memory_info().rss
    return total


def _is_bloated(pid: int) -> bool:
    """A MemoryError can end any thread of such a process, and leave the rest waiting for ever."""
    with suppress(psutil.Error):
        return psutil.Process(pid).memory_info().rss > MEMORY_LIMIT_BYTES // 2
    return False


def _in_memory() -> str | None:
    """Trials make thousands of tiny files, and on a busy disk that takes longer than all else."""
    if sys.platform != "linux":
        return None
    folder = "/dev/shm"
    return folder if os.access(folder, os.W_OK) and psutil.disk_usage(folder).free > 2**30 else None


def _cpu_s(child: psutil.Process) -> float:
    # On Windows a virtual environment's python.exe only launches the real one.
    family = [child, *child.children()] if sys.platform == "win32" else [child]
    return sum(sum(process.cpu_times()[:2]) for process in family)


def _read(pipe: IO[bytes], replies: "SimpleQueue[bytes]") -> None:
    with pipe:
        while (line := pipe.readline(MAX_REPLY_BYTES)).endswith(b"\n"):
            replies.put(line)
    replies.put(b"")
