"""The environment of the student's process, and its working folder: a copy of the submission.

Code may open `stopwords.txt` or write `debug.log` as it does under `mrsim run`, and grading still
changes nothing in the submission itself.
"""

import os
import shutil
from collections import deque
from contextlib import suppress
from pathlib import Path

HANDED_OUT = "mrsim-lab"  # in a student's folder, holds the copy of an instructor's own suite
MAX_COPIED_BYTES = 64 << 20
MAX_COPIED_FILES = 2000
SEED_VARIABLE = "MRSIM_SECRET_SEED"

_CLUTTER = ("__MACOSX", "__pycache__", "mrsim-feedback", HANDED_OUT, "site-packages")


def environment() -> dict[str, str]:
    """With one hash seed, even code that loops over a set does the same every time."""
    inherited = {name: value for name, value in os.environ.items() if name != SEED_VARIABLE}
    return inherited | {"PYTHONHASHSEED": "0", "OPENBLAS_NUM_THREADS": "1", "MPLBACKEND": "agg"}


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name in _CLUTTER


def _is_tooling(folder: Path) -> bool:
    return is_clutter(folder.name) or (folder / "pyvenv.cfg").exists()


def copy_submission(source: Path, target: Path) -> bool:
    """Returns whether all of it was within the limits.

    The folder may hold a large input too, so files near the top and small ones go first.
    """
    left_bytes, left_files, fits = MAX_COPIED_BYTES, MAX_COPIED_FILES, True
    folders = deque([source])
    while folders and left_files > 0:
        folder = folders.popleft()
        copy = target / folder.relative_to(source)
        left_files -= 1
        files = []
        with suppress(OSError):  # what we cannot read, the student's code could not either
            copy.mkdir()
            for path in sorted(folder.iterdir()):
                if path.is_file():
                    files.append((path.stat().st_size, path))
                elif path.is_dir() and path != target and not _is_tooling(path):
                    folders.append(path)
        fits &= len(files) <= left_files and sum(size for size, _ in files) <= left_bytes
        for size_bytes, path in sorted(files)[:left_files]:
            if size_bytes <= left_bytes:
                left_bytes, left_files = left_bytes - size_bytes, left_files - 1
                with suppress(OSError):
                    shutil.copy(path, copy)
    return fits and not folders
