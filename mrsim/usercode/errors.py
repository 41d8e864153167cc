"""How the user's code fails, and how that is told without mrsim's own frames."""

import errno
import reprlib
import traceback
from collections.abc import Callable
from itertools import dropwhile
from pathlib import Path
from types import TracebackType

from mrsim.errors import MrsimError, escaped
from mrsim.usercode.variables import STANDARD_LIBRARY

_PACKAGE = Path(__file__).parents[1]
_BUILT_IN_JOBS = _PACKAGE / "jobs" / "builtin"
_LIKE_THE_USERS = (_BUILT_IN_JOBS, _PACKAGE / "_labs")

# Each is called with every error that is blamed on the user's code. Traces and messages hold an
# error only as text, and the grader needs its type and fields.
error_observers: list[Callable[[BaseException], None]] = []


def observed(error: BaseException) -> BaseException:
    for observer in error_observers:
        observer(error)
    return error


def user_traceback(error: BaseException) -> str:
    """The traceback from the user's outermost frame on."""
    observed(error)
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = users_frames(report.stack)
    return "".join(report.format()).rstrip()


def users_traceback_of(error: BaseException) -> TracebackType | None:
    """The live traceback with only the user's frames, for a debugger."""
    entries, entry = [], error.__traceback__
    while entry:
        entries.append(entry)
        entry = entry.tb_next
    own = None
    for entry in reversed(entries):
        frame = traceback.FrameSummary(entry.tb_frame.f_code.co_filename, 0, "", lookup_line=False)
        if users_frames([frame]):
            own = TracebackType(own, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return own


def users_frames(frames: list[traceback.FrameSummary]) -> list[traceback.FrameSummary]:
    return list(dropwhile(_is_python, (f for f in frames if not _is_ours(Path(f.filename)))))


def _is_our_own_io(error: BaseException) -> bool:
    frames = traceback.extract_tb(error.__traceback__)
    return isinstance(error, OSError) and not users_frames(frames)


def _is_refusal_by_built_in_job(error: BaseException) -> bool:
    """A built-in job raises ValueError for input that it cannot take. No code needs mending."""
    last = traceback.extract_tb(error.__traceback__)[-1:]
    return type(error) is ValueError and any(
        Path(f.filename).parent == _BUILT_IN_JOBS for f in last
    )


def _is_ours(path: Path) -> bool:
    return path.is_relative_to(_PACKAGE) and not any(map(path.is_relative_to, _LIKE_THE_USERS))


def _is_python(frame: traceback.FrameSummary) -> bool:
    path = Path(frame.filename)
    installed = "site-packages" in path.parts or "dist-packages" in path.parts
    in_library = path.is_relative_to(STANDARD_LIBRARY) and not installed
    return in_library or frame.filename.startswith("<frozen")


class TaskError(MrsimError):
    """The user's code or data failed. `record` is the ordinal to skip to get past the failure."""

    def __init__(self, message: str, record: int | None = None, function: str = "") -> None:
        self.message = escaped(message)
        super().__init__(self.message)
        self.record = record
        self.function = function  # the field of the Job that is to blame, such as "combiner"


class RecordError(Exception):
    """A record or a pair has the wrong shape. The task that catches this adds the place."""


_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 120
_brief.maxdict = 12  # enough to show the columns of most tables
brief = _brief.repr


DISK_FULL = (errno.ENOSPC, errno.EDQUOT)
_MACHINES_FAULT = (
    *DISK_FULL, errno.EFBIG, errno.EIO, errno.EROFS, errno.EMFILE, errno.ENFILE, errno.ENOMEM
)  # fmt: skip


def _cause_among(error: BaseException | None, codes: tuple[int, ...]) -> OSError | None:
    """An OSError with one of these codes, even if the user's code has raised another from it."""
    seen = set()
    while error is not None and id(error) not in seen:
        if isinstance(error, OSError) and error.errno in codes:
            return error
        seen.add(id(error))
        error = error.__cause__ or error.__context__
    return None


def may_be_the_records_fault(error: BaseException) -> bool:
    """Whether skipping a record could be the remedy. It is none for a full or failing disk."""
    if isinstance(error, TaskError) or _is_our_own_io(error):
        return False
    return not _cause_among(error, _MACHINES_FAULT)


def failure(
    error: BaseException, where: str, record: int | None = None, function: str = ""
) -> BaseException:
    """The error to raise in place of one caught around the user's code."""
    if isinstance(error, TaskError):
        return error
    if isinstance(error, RecordError) or _is_refusal_by_built_in_job(error):
        return observed(TaskError(f"In {where}:\n{error}", record, function))
    if _is_our_own_io(error):
        return error  # the machine's failure, and not the user's
    if full := _cause_among(error, DISK_FULL):
        return full
    record = record if may_be_the_records_fault(error) else None
    return observed(TaskError(f"{user_traceback(error)}\nIn {where}.", record, function))
