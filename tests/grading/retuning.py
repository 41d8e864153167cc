"""Search for a built-in policy that passes a lab's contest once its parameters are retuned.

    python tests/grading/retuning.py locality|backups [SEEDS]

It prints what stops each one, and exits with 1 if any passes a test.
"""

import sys
from dataclasses import dataclass, field
from itertools import product

from mrsim.core.backups import HadoopBackups, LateBackups, PaperBackups
from mrsim.core.placement import fill
from mrsim.grading.bench import Bench, Failure
from mrsim.grading.grader import case_of
from mrsim.grading.lab import find_lab
from mrsim.grading.trial import TrialRun


@dataclass
class TwoWaits:
    """Delay scheduling with its two waits set apart. With both at 0 it is `locality`."""

    rack_s: float
    further_s: float
    since_s: dict = field(default_factory=dict)

    def place(self, view, slots):
        def local(worker):
            if maps := view.idle_maps(worker=worker):
                self.since_s.pop(worker, None)
            return maps

        def waited(slots, wait_s):
            return [w for w in slots if view.now - self.since_s.setdefault(w, view.now) >= wait_s]

        slots = waited((yield from fill(slots, local)), self.rack_s)
        slots = yield from fill(slots, lambda worker: view.idle_maps(rack=view.rack(worker)))
        yield from fill(waited(slots, self.rack_s + self.further_s), lambda _: view.idle_maps())


GRIDS = {
    "locality": {TwoWaits: ([0, 10, 23], [0, 10, 23, 35, 45, 60, 90, 150, 1e6])},
    "backups": {
        LateBackups: ([0, 0.1, 0.25, 0.4, 0.7], [0, 0.06, 0.1, 0.5]),
        HadoopBackups: ([0.03, 0.1, 0.2, 0.35], [0, 20, 40, 60]),
        PaperBackups: ([0, 0.1, 0.3, 1],),
    },
}


class InThisProcess:
    """Stands in for the student's process, so that a policy need not be written to a file."""

    folder = None

    def __init__(self, policy):
        self._policy = policy

    def run(self, trial):
        run = TrialRun()
        trial.perform(self._policy, run.lines.append)
        return run


def results(lab, policy, seed, stage="contest"):
    """For each test of the stage, or of all: its name, whether it passed, and what it said."""
    for test in find_lab(lab).tests:
        if stage in (None, test.stage):
            bench = Bench(InThisProcess(policy), case_of(test, seed))
            try:
                yield test.name, True, test.body(bench)
            except Failure as failure:
                yield test.name, False, failure.finding.text


if __name__ == "__main__":
    lab, seeds, passes = sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 3, 0
    for kind, grid in GRIDS[lab].items():
        for arguments, seed in product(product(*grid), range(seeds)):
            for name, passed, text in results(lab, kind(*arguments), seed):
                passes += passed
                said = " ".join(text.partition("That is over")[0].split())
                print(f"{kind.__name__}{arguments} {seed} {name}:", "PASSES" * passed, said)
    sys.exit(f"{passes} passed." if passes else 0)
