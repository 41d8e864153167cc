"""Your backup policy. README.md describes `view`, and what earns points."""

from mrsim.core import MAP, REDUCE  # noqa: F401 (the two values of `kind`)


class Backups:
    def choose(self, view, kind):
        """Yield running tasks to back up, or (task, worker) pairs to say where."""
        raise NotImplementedError(
            "Start with stage 1 of README.md: in `choose`, in backups.py, yield the tasks that "
            "still run near the end of their phase."
        )
