"""Backup policies: which running tasks get a second attempt (§3.6)."""

from collections.abc import Callable, Iterator

from mrsim.core.names import MAP, REDUCE, Kind, Task
from mrsim.core.view import Backups, View


class NoBackups:
    """Wait for stragglers."""

    def choose(self, view: View, kind: Kind) -> Iterator[Task]:
        yield from ()


class PaperBackups:
    """The paper's rule: when a phase is close to its end, back up all that is still running."""

    def __init__(self, tail: float = 0.1) -> None:
        self.tail = tail

    def choose(self, view: View, kind: Kind) -> Iterator[Task]:
        total, done = view.job.count(kind), view.completed(kind)
        if view.idle(kind) or not done or total - done > max(1, self.tail * total):
            return
        if kind == REDUCE and view.completed(MAP) < view.job.maps:
            return  # a second attempt would wait for the same maps
        yield from (task for task, attempts in view.running(kind).items() if len(attempts) == 1)


BACKUPS: dict[str, Callable[[], Backups]] = {"none": NoBackups, "paper": PaperBackups}
DEFAULT_BACKUPS = "paper"
