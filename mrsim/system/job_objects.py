"""Windows's job objects. The processes in one are killed when its owner closes it, or dies."""

import ctypes
import functools
import struct
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes.wintypes import HANDLE

assert sys.platform == "win32"

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateJobObjectW.restype = _kernel.GetCurrentProcess.restype = HANDLE

_KILL_ON_CLOSE, _CHILDREN_MAY_LEAVE, _CHILDREN_STAY_OUT = 0x2000, 0x800, 0x1000
_EXTENDED_LIMITS = 9
_LIMITS_BYTES = 144 if sys.maxsize > 2**32 else 112  # of a JOBOBJECT_EXTENDED_LIMIT_INFORMATION


def _checked(result: int) -> int:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result


class JobObject:
    def __init__(self) -> None:
        self._handle = HANDLE(_checked(_kernel.CreateJobObjectW(None, None)))
        self.set_flags(0)

    def set_flags(self, flags: int) -> None:
        limits = struct.pack("16xI", _KILL_ON_CLOSE | flags).ljust(_LIMITS_BYTES, b"\0")
        _checked(
            _kernel.SetInformationJobObject(self._handle, _EXTENDED_LIMITS, limits, len(limits))
        )

    def add(self, process_handle: int) -> None:
        _checked(_kernel.AssignProcessToJobObject(self._handle, HANDLE(process_handle)))

    def close(self) -> None:
        _kernel.CloseHandle(self._handle)


_lock = threading.Lock()
_starting = 0  # children, in all threads


@functools.cache
def _own_job() -> JobObject:
    job = JobObject()
    job.add(_kernel.GetCurrentProcess())
    return job


def _count_starting(change: int) -> None:
    global _starting
    with _lock:
        _starting += change
        _own_job().set_flags(_CHILDREN_MAY_LEAVE | (0 if _starting else _CHILDREN_STAY_OUT))


@contextmanager
def tied_to_parent() -> Iterator[None]:
    """A child that is started in this block is killed when this process ends.

    Windows makes a process suspended, and its parent then resumes it. If the parent dies between
    the two, the child never runs, and so never sees its pipe end. Only a job object that it is
    born into can end it. So this process is in one, which its children inherit while in this block.
    What the user's own program starts at other times stays out.
    """
    _count_starting(1)
    try:
        yield
    finally:
        _count_starting(-1)
