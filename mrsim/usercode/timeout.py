"""Stopping an endless loop in this process, where there is no runner to kill.

`AttemptTimer` stops an attempt that reports no progress, and `CallLimit` a call of a coordinator or
a policy. A watcher looks a few times a second. When the time is up, it notes where the code is, and
has Python raise an exception in that code's own thread. Python does so between two bytecodes, so
this cannot end one long call into C, such as a regular expression that backtracks.
"""

import signal
import sys
import threading
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any, Self, TypeVar

from mrsim.errors import MrsimError
from mrsim.system.abilities import cpu_times_s
from mrsim.system.watcher import Watcher, new_watcher, running_frame
from mrsim.usercode.errors import users_frames

T = TypeVar("T")

LOOK_S = 0.1
_LOOKS_TO_UNWIND = 5  # for an attempt to end after an exception, before it gets another
_FIND_LINE_S = 10.0  # to catch the user's code running: a loop that yields is often suspended
_DEBUGGERS = ("bdb", "pdb", "pydevd", "_pydevd_bundle")


class TaskTimeout(MrsimError):
    """It ends the job with no retry, since every further attempt would take as long again."""

    def __init__(self, message: str, attempt: str = "", log: str = "") -> None:
        super().__init__(message)
        self.attempt, self.log = attempt, log


class Interrupt(BaseException):
    """Ends a call that has taken too long."""


def interrupt_handlers(thread: int, *callers: Callable[..., Any]) -> None:
    """Raise `Interrupt` in the user's code that one of `callers` has called.

    It is raised again at the first line of a handler, so that a bare `except:` does not stop it.
    That sets the thread's trace function, which the caller must put back.
    """
    codes = [caller.__code__ for caller in callers]

    class Repeated(Interrupt):
        def __init__(self) -> None:  # Python calls this in the interrupted thread
            frame: FrameType | None = sys._getframe(1)
            while frame and frame.f_code not in codes:
                if _package(frame) != "mrsim":  # whose own clean-up must run
                    frame.f_trace = _raise_interrupt
                frame = frame.f_back
            if frame:
                sys.settrace(lambda *_: None)

    _raise_in(thread, Repeated)


def _raise_interrupt(frame: FrameType, event: str, argument: Any) -> Any:
    if event == "line":
        raise Interrupt
    return _raise_interrupt


class AttemptTimer:
    """Times one attempt. It counts looks, so a laptop's sleep or a Ctrl-Z adds no time."""

    def __init__(self, attempt: str, timeout_s: float) -> None:
        self._attempt, self._timeout_s = attempt, timeout_s
        self._thread = threading.get_ident()
        self._still_looks = self._late_looks = 0
        self._count_taken: Callable[[], int] = lambda: 0
        self._taken = 0
        self._message = ""  # once it has timed out

    def follow(self, count_taken: Callable[[], int]) -> None:
        self._count_taken = count_taken

    def progress(self, fraction: float) -> None:
        self._still_looks = 0
        if self._message:  # the user's code has caught the exception, and gone on
            raise Interrupt

    def run(self, task: Callable[[], T], log: Callable[[], str]) -> T:
        tracer = sys.gettrace()
        try:
            try:
                _watch(self)
                result = task()
            finally:
                self._stop()
        except BaseException:
            self._stop()  # the exception may have arrived in the middle of the first call
            if not self._message:
                raise
        if self._message:
            sys.settrace(tracer)
            raise TaskTimeout(self._message, self._attempt, log())
        return result

    def _stop(self) -> None:
        with _lock:
            _timers.discard(self)
            self._count_taken = lambda: 0  # a reference cycle would keep the task's records

    def look(self) -> None:
        before, self._taken = self._taken, self._count_taken()
        self._still_looks = self._still_looks + 1 if self._taken == before else 0
        overdue_s = (self._still_looks - 1) * LOOK_S - self._timeout_s
        if not self._message and overdue_s <= 0:
            return
        frames = frames_inside(AttemptTimer.run, self._thread)
        if any(_package(frame) in _DEBUGGERS for frame, _ in frames):
            self._still_looks = 0
            return
        if not self._message:
            lines = users_lines(frames)
            if not lines and overdue_s < _FIND_LINE_S:
                return
            self._message = (
                f"{self._attempt} made no progress for {self._timeout_s:g} s. Look for an endless "
                "loop, or raise the task timeout."
            ) + (f" It was at:\n{lines}" if lines else "")
            _raise_in(self._thread, Interrupt)
        self._late_looks += 1
        if self._late_looks % _LOOKS_TO_UNWIND == 0:
            interrupt_handlers(self._thread, AttemptTimer.run)
            _wake(self._thread)


class CallLimit:
    """Inside `with`, stops any one call of the user's code from `callers` after `limit_s` of CPU.

    A caller may catch the `Interrupt` and take the `problem`. Otherwise it ends the `with`, as
    an MrsimError.
    """

    def __init__(self, limit_s: float, *callers: Callable[..., Any]) -> None:
        self._limit_s, self._callers = limit_s, callers
        self._call: FrameType | None = None
        self._since_s = 0.0
        self._lines = ""  # where the call stood, once it has been stopped
        self.follow_this_thread()

    def follow_this_thread(self) -> None:
        self._thread, self._tracer = threading.get_ident(), sys.gettrace()

    def problem(self) -> MrsimError:
        if threading.get_ident() == self._thread:
            sys.settrace(self._tracer)
        lines, self._lines = self._lines, ""
        return MrsimError(
            f"One call of your code did not return in {self._limit_s:g} s of CPU time. Look for "
            f"an endless loop. It was at:\n{lines}"
        )

    def __enter__(self) -> Self:
        self._watcher = new_watcher(self._look, LOOK_S)
        self._watcher.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._watcher.stop()
        self._call = None
        if self._lines:
            raise self.problem() from None

    def _look(self) -> None:
        frames = max((frames_inside(caller, self._thread) for caller in self._callers), key=len)
        call, (now_s, _) = frames[-1][0] if frames else None, cpu_times_s()
        if call is None or call is not self._call:
            self._call, self._since_s = call, now_s
        elif now_s - self._since_s > self._limit_s and (lines := users_lines(frames)):
            self._lines, self._since_s = lines, now_s  # it has as long again to unwind
            interrupt_handlers(self._thread, *self._callers)


def frames_inside(function: Callable[..., Any], thread: int) -> list[tuple[FrameType, int]]:
    """What a thread is running inside its call of this function, if any, innermost first."""
    top = running_frame(thread)
    frames = list(traceback.walk_stack(top)) if top else []
    calls = (at for at, (frame, _) in enumerate(frames) if frame.f_code is function.__code__)
    return frames[: next(calls, 0)]


def users_lines(frames: list[tuple[FrameType, int]]) -> str:
    own = users_frames(traceback.StackSummary.extract(reversed(frames)))
    return "".join(traceback.format_list(own)).rstrip()


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _raise_in(thread: int, kind: type[BaseException]) -> None:
    if thread == threading.get_ident():
        raise kind
    import ctypes

    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(kind))


def _wake(thread: int) -> None:
    """End a sleep or a wait as Ctrl-C would. Python allows that only for the main thread."""
    frame = running_frame(thread)
    if sys.platform == "win32" and frame and frame.f_code is threading.Condition.wait.__code__:
        # There Ctrl-C does not end this wait, which events, queues and futures all use.
        condition = frame.f_locals["self"]
        if condition.acquire(blocking=False):
            condition.notify_all()
            condition.release()
    elif thread == threading.main_thread().ident and callable(signal.getsignal(signal.SIGINT)):
        if sys.platform == "win32":
            signal.raise_signal(signal.SIGINT)
        else:
            signal.pthread_kill(thread, signal.SIGINT)


_lock = threading.Lock()
_timers: set[AttemptTimer] = set()
_watcher: Watcher | None = None


def _watch(timer: AttemptTimer) -> None:
    global _watcher
    with _lock:
        _timers.add(timer)
        if not (_watcher and _watcher.is_running()):
            _watcher = new_watcher(_look_while_any_run, LOOK_S)
            _watcher.start()


def _look_while_any_run() -> None:
    with _lock:
        if _watcher and not _timers:
            _watcher.stop()
        for timer in _timers:
            timer.look()
