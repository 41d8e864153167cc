"""For tests that need a part of Windows that wine lacks. They still run on Windows itself."""

import ctypes
import sys

import pytest

UNDER_WINE = sys.platform == "win32" and hasattr(ctypes.cdll.ntdll, "wine_get_version")


def wine_lacks(what):
    return pytest.mark.skipif(UNDER_WINE, reason=f"wine lacks {what}")
