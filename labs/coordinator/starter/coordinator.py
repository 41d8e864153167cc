"""Your master. README.md describes every event and command, and the stages to work in."""

from mrsim.core import (  # noqa: F401 (you will need them all, or nearly)
    MAP,
    REDUCE,
    Announce,
    Attempt,
    Commit,
    Done,
    Fail,
    Failed,
    FetchFailed,
    Finish,
    Heartbeat,
    Kill,
    MapOutput,
    Revoke,
    Run,
    Task,
    Tick,
)


class Coordinator:
    def __init__(self, job):
        self.job = job
        self.maps = [Task(MAP, index) for index in range(job.maps)]
        self.reduces = [Task(REDUCE, index) for index in range(job.reduces)]

    def handle(self, now, event):
        """Take one event, and return a list of commands, which may be empty."""
        raise NotImplementedError(
            "Start with stage 1 of README.md: in `handle`, in coordinator.py, remember each "
            "Heartbeat's worker, and answer a Tick with a Run for each free map slot."
        )
