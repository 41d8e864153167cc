"""Running one trial on the student's code, and encoding its result. It judges nothing."""

import io
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import msgspec

from mrsim.errors import MrsimError, escaped
from mrsim.exploration.isolation import unattended
from mrsim.grading.student.limits import CountedSleep, Runaway, TrialTimer
from mrsim.grading.student.submission import Refused, Submission, swap
from mrsim.grading.trial import TrialRequest, TrialRun, tagged
from mrsim.programs.process import ProgramStopped
from mrsim.system.abilities import HAS_CHILDREN
from mrsim.trace.records import Header, Record
from mrsim.usercode.errors import TaskError, error_observers, user_traceback

MAX_LINES = 60_000  # of a trial's trace; the labs' own solutions stay under a tenth of it


def _take_over(undo: ExitStack, submission: Submission) -> None:
    """Change what all code in this process sees, for the length of one trial."""
    submission.skip_leftover_runs(undo)
    submission.refuse_built_ins(undo)
    swap(undo, sys, "stdin", io.TextIOWrapper(io.BytesIO()))
    swap(undo, sys, "dont_write_bytecode", True)
    swap(undo, time, "sleep", CountedSleep(submission))


def answer(
    submission: Submission, request: TrialRequest, give_up: Callable[[bytes], None]
) -> bytes:
    """The `TrialRun` as JSON. If the code cannot be stopped, `give_up` gets that instead."""
    run, trial = TrialRun(), request.trial

    def listen(line: Header | Record) -> None:
        run.lines.append(line)
        if len(run.lines) > MAX_LINES:
            raise Runaway("The job went round in circles, and was stopped.")

    def note(error: BaseException) -> None:
        if isinstance(error, TaskError):
            run.blamed = error.function
        elif isinstance(error, ProgramStopped):
            run.cut_short = True
        else:
            run.to_do = str(error) if isinstance(error, NotImplementedError) else ""

    def reply() -> bytes:
        if timer.reason:
            run.error, run.cut_short, run.last = timer.reason, True, True
        run.printed = printed.text()
        try:
            return _encode(run)
        except (TypeError, ValueError, RecursionError) as error:
            return _encode(TrialRun(error=f"The output has no plain form: {error}."))

    timer = TrialTimer(submission, trial, lambda: give_up(reply()))
    with ExitStack() as undo, unattended() as printed:
        _take_over(undo, submission)
        swap(undo, submission, "trial_frame", sys._getframe())
        error_observers.append(note)
        undo.callback(error_observers.remove, note)
        timer.watcher.start()
        try:
            try:
                if request.load_only:
                    submission.load(trial)
                else:
                    run.value = trial.perform(submission.player(trial), listen)
            finally:
                timer.watcher.stop()
        except MrsimError as error:
            run.error = str(error)
        except (Refused, Runaway) as error:
            run.error, run.cut_short = str(error), True
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt) and not HAS_CHILDREN:
                raise  # a notebook's stop button, which a second process would never have heard
            run.error = user_traceback(error)
        return reply()


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else repr(value)  # NumPy's numbers


def _encodable(value: Any) -> Any:
    """Plain data, with each lone surrogate written as its escape: JSON cannot hold one."""
    if isinstance(value, dict):
        return {_encodable(key): _encodable(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_encodable, value))
    return escaped(value) if isinstance(value, str) else value


def _encode(run: TrialRun) -> bytes:
    run = msgspec.structs.replace(run, value=tagged(run.value))
    try:
        return msgspec.json.encode(run, enc_hook=_plain)
    except UnicodeEncodeError:
        return msgspec.json.encode(_encodable(msgspec.to_builtins(run, enc_hook=_plain)))
