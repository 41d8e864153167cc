"""Stopping a trial that takes too long, from inside the student's process, and saying where.

A busy machine must not fail a correct solution, so nothing here reads the wall clock. Computing is
measured in CPU time. Sleeping is measured by what `time.sleep` is asked for, and any other waiting
by how often a second thread finds the student's code blocked.
"""

import _thread
import sys
import threading
import time
import traceback
from collections.abc import Callable
from types import FrameType

from mrsim.grading.student.submission import Submission
from mrsim.grading.trial import TRIAL_THREAD, Trial
from mrsim.system.abilities import cpu_times_s
from mrsim.system.watcher import WATCHER_THREAD, new_watcher, running_frame

if sys.platform == "linux":
    import psutil

LOOK_S = 0.05
MAX_BLOCKED_LOOKS = 30
LOOKS_TO_UNWIND = 10  # for the main thread to end its trial, once it is interrupted
MAX_SLEEP_S = 4.0  # in one trial

_WAITS = "Your code sleeps or waits. It must return at once: time is simulated."
_OWN_THREADS = 2  # besides watchers: the main thread, and the one that listens to the grader
_real_sleep = time.sleep


class Runaway(BaseException):
    """Ends a trial that passed a limit. Not an Exception, so that nothing swallows it."""


class CountedSleep:
    """Stands in for `time.sleep`. The student's sleeps are added up, and take no time."""

    def __init__(self, submission: Submission) -> None:
        self._submission = submission
        self.total_s = 0.0

    def __call__(self, seconds: float) -> None:
        caller = sys._getframe(1)
        # A thread of the student's may need the time to really pass.
        threads = sum(t.name not in (TRIAL_THREAD, WATCHER_THREAD) for t in threading.enumerate())
        if not self._submission.owns(caller) or threads > _OWN_THREADS:
            _real_sleep(seconds)
            return
        self.total_s += seconds
        if self.total_s > MAX_SLEEP_S:
            raise Runaway(_with_stack(_WAITS, list(self._submission.frames(caller))))


class TrialTimer:
    """Looks at the main thread now and then, and interrupts it at a limit."""

    def __init__(self, submission: Submission, trial: Trial, give_up: Callable[[], None]) -> None:
        self._submission, self._trial, self._give_up = submission, trial, give_up
        self.watcher = new_watcher(self._look, LOOK_S)
        self.reason = ""
        self._start_s = self._seen_s = cpu_times_s()[0]
        self._call: FrameType | None = None
        self._call_s = 0.0
        self._blocked_looks = self._late_looks = 0

    def _look(self) -> None:
        self.reason = self.reason or self._passed_limit()
        if not self.reason:
            return
        if threading.current_thread() is threading.main_thread():
            raise Runaway(self.reason)
        if self._late_looks == 0:
            _thread.interrupt_main()
        elif self._late_looks == LOOKS_TO_UNWIND:
            self._give_up()
        self._late_looks += 1

    def _passed_limit(self) -> str:
        now_s, user_s = cpu_times_s()  # a call is judged by user time, since paging is no loop
        top = running_frame(threading.main_thread().ident or 0)
        frames = list(self._submission.frames(top))
        importing = bool(frames) and _importing(top, frames[0])
        new_call = not frames or frames[-1] is not self._call or importing
        # Loading the file may build a table, and has the whole trial's time for it.
        if new_call or frames[-1].f_code.co_name == "<module>":
            self._call, self._call_s = frames[-1] if frames else None, user_s
        if sys.platform == "linux":
            # Linux tells a blocked thread from one that only waits for a core.
            idle = now_s - self._seen_s < LOOK_S / 2 and bool(frames) and not importing
            self._blocked_looks += idle and psutil.Process().status() == psutil.STATUS_SLEEPING
        else:
            idle = now_s - self._seen_s < LOOK_S / 25 and not new_call
            self._blocked_looks = self._blocked_looks + 1 if idle else 0
        self._seen_s = now_s
        if user_s - self._call_s > self._trial.call_limit_s:
            what = "One call of your code did not return. Look for an endless loop."
        elif self._blocked_looks > MAX_BLOCKED_LOOKS:
            what = _WAITS
        elif now_s - self._start_s > self._trial.cpu_limit_s:
            what = f"The run took more than {self._trial.cpu_limit_s:g} s of CPU time."
        else:
            return ""
        return _with_stack(what, frames)


def _with_stack(what: str, frames: list[FrameType]) -> str:
    stack = traceback.StackSummary.extract((f, f.f_lineno or 0) for f in frames[4::-1])
    return "\n".join([what, "".join(stack.format())]).rstrip()


def _importing(frame: FrameType | None, caller: FrameType) -> bool:
    """Whether the student's code is waiting for a library to load, which can take a second."""
    while frame and frame is not caller:
        if "importlib" in frame.f_code.co_filename:
            return True
        frame = frame.f_back
    return False
