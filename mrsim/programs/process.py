"""One running program: lines in and lines out, with a limit on every way in which it can fail.

The caller reads and writes the pipes itself, since a search makes 200,000 exchanges and a thread in
between would double their cost. A second thread only watches. It ends a call that is stuck by
killing the program, which works on every system.

Standard error goes to a file. After each answer, what is new there is written to `sys.stderr`. So
the log belongs to the event that caused it, and is captured wherever a Python `print` would be.
"""

import os
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, NoReturn

import msgspec

from mrsim.errors import MrsimError
from mrsim.programs import protocol
from mrsim.system.guard import start_guarded
from mrsim.usercode.errors import observed

MAX_LINE_BYTES = 64 << 20  # an Announce of 15,000 outputs takes 1.4 MB
MAX_LOG_BYTES = 8 << 20  # in one call
START_LIMIT_S = 10.0  # of CPU time, before the answer to Hello
LOOK_S = 0.1
IDLE_LOOKS, IDLE_LOOKS_AT_START = 15, 40
# A program that has hung will probably hang in each test of a lab, so it gets less time from then
# on. Only Linux can tell that quickly whether it sleeps, or just waits for a core.
SHARE_AGAIN = 0.1  # of the limit on CPU time
IDLE_LOOKS_AGAIN = 3 if sys.platform == "linux" else IDLE_LOOKS
IDLE_CPU_S = 0.03  # an idle runtime's own threads take less than this, in all those looks
SHOWN_CHARS = 300  # of a line
LOG_TAIL_BYTES = 1500

_MAY_HAVE_ENDED = suppress(OSError)
_PIPE_BYTES = 4000  # every system's pipes hold this much
_LOG_TO_STDERR = "Standard output is only for answers, one a line. Log to standard error."


class ProgramStopped(MrsimError):
    """The program has ended or had to be ended, and all its masters with it."""


class ProgramProcess:
    def __init__(
        self, command: list[str], folder: Path, call_limit_s: float, has_hung: bool
    ) -> None:
        stack = ExitStack()
        self.stop = weakref.finalize(self, stack.close)
        self._log = TemporaryFile(buffering=0)  # noqa: SIM115 (it is read after the program's end)
        self._lock = threading.Lock()
        self.fault = ""  # why it can no longer be used
        self.has_hung = has_hung  # in this process or an earlier one
        self._calls, self._in_call = 0, False
        self._limits = START_LIMIT_S, IDLE_LOOKS_AT_START
        self._numbers = count(1)
        self.unused: list[int] = []  # the numbers of masters that are no longer needed
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._log}
        try:
            reaping = stack.enter_context(ExitStack())  # after the guard has killed it
            self._child = stack.enter_context(start_guarded(command, cwd=folder, **pipes))
        except OSError as error:
            raise MrsimError(f"Cannot start {command[0]}: {error.strerror}.") from None
        reaping.callback(self._child.wait)
        weakref.finalize(self, _close, self._child.stdin, self._child.stdout, self._log)
        threading.Thread(target=_watch, args=(weakref.ref(self),), daemon=True).start()
        self.can_copy = self._greet()
        self._limits = call_limit_s, IDLE_LOOKS
        if has_hung:  # a runtime that starts slowly, as Java's does, is slow in its first calls too
            start_s, _ = _activity(self._child.pid)
            self._limits = min(call_limit_s, SHARE_AGAIN * call_limit_s + start_s), IDLE_LOOKS_AGAIN

    def _greet(self) -> bool:
        hello = self.ask(protocol.json_line(protocol.JsonHello()))
        if hello.version != protocol.VERSION:
            self.stop()
            raise MrsimError(
                f'The program must answer Hello with {{"version": {protocol.VERSION}}}, the '
                f"protocol that this mrsim speaks. It said {_shown(protocol.json_line(hello))}"
            )
        return hello.can_copy

    def new_number(self) -> int:
        """A number that is used again replaces its old master, so the program holds only a few."""
        try:
            return self.unused.pop()
        except IndexError:
            return next(self._numbers)

    def ask(self, request: bytes) -> protocol.JsonAnswer:
        with self._lock:
            return self._decode(request, self._exchange([request])[0])

    def ask_all(self, requests: Sequence[bytes]) -> list[protocol.JsonAnswer]:
        """Send them in batches that fit in a pipe. A larger batch could block both sides."""
        batches: list[list[bytes]] = []
        size = _PIPE_BYTES
        for request in requests:
            if (size := size + len(request) + 1) > _PIPE_BYTES:
                batches.append([])
                size = len(request) + 1
            batches[-1].append(request)
        with self._lock:
            return [a for batch in batches for a in map(self._decode, batch, self._exchange(batch))]

    def _exchange(self, requests: list[bytes]) -> list[bytes]:
        child, lines = self._child, list[bytes]()
        assert child.stdin and child.stdout
        if self.fault:
            raise observed(ProgramStopped(self.fault))
        self._calls += 1
        self._in_call = True
        try:
            with _MAY_HAVE_ENDED:  # and have said something first
                child.stdin.write(b"\n".join(requests) + b"\n")
                child.stdin.flush()
            for request in requests:
                lines.append(child.stdout.readline(MAX_LINE_BYTES))
                if not lines[-1].endswith(b"\n"):
                    self._fail(self.fault or self._why_cut(lines[-1]), request, lines[-1])
        except KeyboardInterrupt:  # its late answer would be taken for the next one
            self.give_up("The program was interrupted.")
            raise
        finally:
            self._in_call = False
        if log := self._take_log(MAX_LOG_BYTES):
            sys.stderr.write(log)
        return lines

    def _why_cut(self, line: bytes) -> str:
        if len(line) >= MAX_LINE_BYTES:
            return f"The program floods its output: one line is over {MAX_LINE_BYTES >> 20} MB."
        try:
            how = f"ended, with status {self._child.wait(2)}"
        except subprocess.TimeoutExpired:
            how = "closed its output"
        return f"The program {how}. It must answer every line until its input ends, and not exit."

    def _decode(self, request: bytes, line: bytes) -> protocol.JsonAnswer:
        try:
            return protocol.decode_answer(line)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            problem = str(error)
        try:
            said = msgspec.json.decode(line)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            self._fail(f"The program printed what is not JSON. {_LOG_TO_STDERR}", request, line)
        if not isinstance(said, dict) or "commands" not in said:
            self._fail(f"The program printed no answer: {problem}. {_LOG_TO_STDERR}", request, line)
        if problem.endswith("].type`"):
            problem += f". The commands are {', '.join(protocol.COMMAND_NAMES)}"
        # It is still one line for one request, so the program can go on.
        return protocol.JsonAnswer(
            error=f"The answer is not well formed: {problem}.\nIt printed: {_shown(line)}"
        )

    def _take_log(self, most_bytes: int) -> str:
        """The end of what is new. We share the file's position with the program, and rewind it."""
        if not (size := self._log.tell()):
            return ""
        self._log.seek(start := max(0, size - most_bytes))
        text = self._log.read(size - start).decode(errors="replace")
        self._log.seek(0)
        return text.replace("\r\n", "\n")

    def _fail(self, why: str, request: bytes, line: bytes) -> NoReturn:
        self.give_up(why)
        parts = [why, f"It was asked: {_shown(request)}"]
        if line:
            parts.append(f"It printed: {_shown(line)}")
        if self._log.tell() > 2 * LOG_TAIL_BYTES:  # a crash puts its cause first
            size = self._log.tell()
            self._log.seek(0)
            parts.append(f"Its log begins:\n{self._log.read(500).decode(errors='replace')}")
            self._log.seek(size)
        if log := self._take_log(LOG_TAIL_BYTES).strip():
            parts.append(f"Its log ends:\n{log}")
        self.fault = "\n".join(parts)
        raise observed(ProgramStopped(self.fault)) from None

    def give_up(self, why: str) -> None:
        self.fault = why
        self.stop()

    def stuck(self, call: int) -> str:
        """Watch a call until it ends. Limits are on CPU time, so a busy machine fails no one."""
        limit_s, most_looks = self._limits
        start_s, _ = _activity(self._child.pid)
        active_s, looks = start_s, 0
        while self._in_call and self._calls == call:
            cpu_s, runnable = _activity(self._child.pid)
            looks += 1
            if runnable or cpu_s - active_s > IDLE_CPU_S:
                active_s, looks = cpu_s, 0
            if os.fstat(self._log.fileno()).st_size > MAX_LOG_BYTES:
                return f"The program floods its log: over {MAX_LOG_BYTES >> 20} MB in one call."
            if cpu_s - start_s > limit_s:
                when = "in time, again" if self.has_hung else f"in {limit_s:g} s of CPU time"
                self.has_hung = True
                return f"The program gave no answer {when}. {_LOOP}"
            if looks > most_looks:
                self.has_hung = True
                return f"The program waits, and gives no answer. {_FLUSH}"
            time.sleep(LOOK_S)
        return ""

    def look(self, earlier: int) -> int:
        """Returns the number of the latest call. One that two looks have seen is watched."""
        call = self._calls
        if self._in_call and call == earlier and (why := self.stuck(call)) and self._calls == call:
            self.give_up(why)
        return call


_LOOP = "Look for an endless loop."
_FLUSH = "It must not sleep or block, and must end each answer with a newline and flush it."


def _watch(reference: "weakref.ref[ProgramProcess]") -> None:
    call = 0
    while (process := reference()) and process.stop.alive:
        call = process.look(call)
        del process  # so that one that nobody uses can end
        time.sleep(LOOK_S)


def _activity(pid: int) -> tuple[float, bool]:
    """The CPU time of a process and its children, and whether Linux says that any wants more."""
    import psutil

    cpu_s, runnable = 0.0, False
    with suppress(psutil.Error):
        root = psutil.Process(pid)
        for process in (root, *root.children(recursive=True)):
            cpu_s += sum(process.cpu_times()[:4])
            if sys.platform == "linux":
                states = {psutil.Process(thread.id).status() for thread in process.threads()}
                runnable |= bool(states & {psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP})
    return cpu_s, runnable


def _close(*files: Any) -> None:
    for file in files:
        with suppress(OSError):
            file.close()


def _shown(line: bytes) -> str:
    text = line[: SHOWN_CHARS + 2].decode(errors="replace").rstrip()
    return (text if len(text) <= SHOWN_CHARS else f"{text[:SHOWN_CHARS]}...") or "an empty line"
