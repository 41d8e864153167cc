"""How a task fails, and how that is told to the user."""

import reprlib
import traceback
from pathlib import Path

from mrsim.errors import MrsimError


class TaskError(MrsimError):
    """The user's code or data failed. `record` is the ordinal to skip to get past the failure."""

    def __init__(self, message: str, record: int | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.record = record


class Slip(Exception):
    """A record or a pair has the wrong shape. The task that catches this adds the place."""


_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 120
brief = _brief.repr

_DATA_PATH = Path(__file__).parent


def users_traceback(error: BaseException) -> str:
    """The traceback from the user's outermost frame on, without the data path's frames."""
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if Path(frame.filename).parent != _DATA_PATH]
    return "".join(report.format()).rstrip()
