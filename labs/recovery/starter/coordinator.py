"""Replace this file with your coordinator.py from the coordinator lab, then follow README.md."""

from mrsim.core import Checkpoint, Restarted  # noqa: F401 (the two words that are new)


class Coordinator:
    def __init__(self, job):
        self.job = job

    def handle(self, now, event):
        raise NotImplementedError(
            "Start by copying your coordinator.py from the coordinator lab over this one. Then go "
            "on with stage 1 of README.md."
        )
