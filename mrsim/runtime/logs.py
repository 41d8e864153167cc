"""Reading what an attempt printed. A task's own process needs this, so it imports little."""

from pathlib import Path

from mrsim.jobs.context import LOG

LOG_TAIL_BYTES = 4000


def log_tail(folder: Path) -> str:
    """The end of the log in an attempt's folder."""
    return file_tail(folder / LOG)


def file_tail(path: Path) -> str:
    try:
        with path.open("rb") as file:
            file.seek(max(0, file.seek(0, 2) - LOG_TAIL_BYTES))
            return file.read().decode(errors="replace")
    except FileNotFoundError:
        return ""
