"""The student's code in the grader's own process, for a browser, which can start no other.

Trials and their results are still copied, as if they crossed a pipe, and Python is put back as it
was after each. But nothing limits memory or fixes the hash seed, and the code can reach the grader.
"""

import pickle
import time
from contextlib import chdir
from pathlib import Path

from mrsim.exploration.isolation import OwnRandom
from mrsim.grading.student.answering import answer
from mrsim.grading.student.deadline import Deadline
from mrsim.grading.student.submission import Submission
from mrsim.grading.student.workspace import copy_submission
from mrsim.grading.trial import TrialRequest, TrialRun, decode_run
from mrsim.runtime.backend import find_backend
from mrsim.system.abilities import cpu_times_s
from mrsim.system.scratch import new_scratch
from mrsim.usercode.shipping import pack


class SameProcess:
    def __init__(self, folder: Path, deadline: Deadline) -> None:
        self._deadline, self._scratch = deadline, new_scratch()
        copy_submission(folder, workspace := self._scratch.path / "work")
        find_backend("sim")  # now, so that no trial is charged for the import
        self._submission = Submission(folder, workspace)

    def close(self) -> None:
        self._submission.forget_helpers()
        self._scratch.remove()

    def ask(self, request: TrialRequest) -> TrialRun:
        start_cpu_s, start_s = cpu_times_s()[0], time.monotonic()
        copy = pickle.loads(pack(request, "The trial"))
        with chdir(self._scratch.path), OwnRandom():
            reply = answer(self._submission, copy, give_up=lambda _: None)
        self._deadline.spend(cpu_times_s()[0] - start_cpu_s, time.monotonic() - start_s)
        return decode_run(reply)
