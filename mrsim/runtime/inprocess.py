"""Running a plan's tasks in this process, as the `local` and `sim` backends both do."""

import shutil
import time
from collections.abc import Callable, Iterable
from functools import partial
from itertools import accumulate
from pathlib import Path

from mrsim.core.names import Attempt
from mrsim.datapath.blocks import Segment
from mrsim.datapath.plan import Plan
from mrsim.datapath.receipt import Receipt
from mrsim.datapath.store import OutputStore
from mrsim.datapath.tasks import run_map, run_reduce
from mrsim.jobs.context import MAP_OUTPUT, RESULT, TaskContext
from mrsim.runtime.logs import log_tail
from mrsim.usercode.timeout import AttemptTimer


class InProcess:
    def __init__(self, plan: Plan, store: OutputStore, scratch: Path) -> None:
        self.plan, self._store, self._scratch = plan, store, scratch
        self._outputs: dict[Attempt, tuple[Path, list[int]]] = {}  # with partitions' offsets
        self._begun: set[Attempt] = set()  # a map whose output was cached has no folder
        self.cpu_s: dict[str, float] = {}  # of each attempt that finished, for a profile only

    def run_map(self, attempt: Attempt, skip: Iterable[int] = ()) -> Receipt:
        split = self.plan.splits[attempt.task.index]
        receipt = self._run(attempt, skip, partial(run_map, self.plan.program, split))
        offsets = [0, *accumulate(receipt.partition_bytes)]
        self._outputs[attempt] = (self._scratch / str(attempt) / MAP_OUTPUT, offsets)
        return receipt

    def run_reduce(
        self, attempt: Attempt, maps: Iterable[Attempt], skip: Iterable[int] = ()
    ) -> Receipt:
        segments = [self.segment(source, attempt.task.index) for source in maps]
        return self._run(attempt, skip, partial(run_reduce, self.plan.program, segments))

    def segment(self, source: Attempt, partition: int) -> Segment:
        path, offsets = self._outputs[source]
        return Segment(path, offsets[partition], offsets[partition + 1] - offsets[partition])

    def deliver(self, attempt: Attempt) -> None:
        """Put a finished attempt's final files, if it has any, where a commit finds them."""
        if attempt in self._begun and (files := self._scratch / str(attempt) / RESULT).exists():
            shutil.move(files, self._store.pending(str(attempt)))

    def log(self, attempt: Attempt) -> str:
        return log_tail(self._scratch / str(attempt)) if attempt in self._begun else ""

    def _run(
        self, attempt: Attempt, skip: Iterable[int], task: Callable[[TaskContext], Receipt]
    ) -> Receipt:
        self._begun.add(attempt)
        name, began_s = str(attempt), time.perf_counter()
        timer, folder = AttemptTimer(name, self.plan.timeout_s), self._scratch / name
        context = TaskContext(
            attempt.task.index, name, folder, frozenset(skip), timer.progress, on_start=timer.follow
        )
        receipt = timer.run(partial(task, context), log=partial(log_tail, folder))
        self.cpu_s[name] = time.perf_counter() - began_s
        return receipt
