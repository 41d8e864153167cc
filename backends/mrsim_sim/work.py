"""Where the simulator gets its receipts."""

from typing import Protocol

from mrsim.core.names import Attempt
from mrsim.core.steps import StartMap, StartReduce
from mrsim.jobs.receipt import Cost, Receipt
from mrsim.runtime.inprocess import InProcess
from mrsim.runtime.receipts import reruns_read


class Work(Protocol):
    """Sizes are before scaling. `map` and `reduce` raise TaskError if the user's code fails."""

    cost: Cost
    scale: float

    def split_bytes(self, index: int) -> float: ...

    def partition_bytes(self, source: Attempt, partition: int) -> float: ...

    def map(self, step: StartMap) -> Receipt: ...

    def reduce(self, step: StartReduce) -> tuple[Receipt, tuple[str, ...] | None]:
        """The receipt, and the `reruns_read` of the attempt's line in the trace."""
        ...

    def deliver(self, attempt: Attempt) -> str:
        """Hand over the files of an attempt that has ended, and return what it printed."""
        ...


class RealWork:
    """Every attempt really runs, so a job that is not deterministic behaves like one."""

    def __init__(self, tasks: InProcess, scale: float) -> None:
        self._tasks, self.scale = tasks, scale
        self.cost = tasks.plan.program.job.cost or Cost()

    def split_bytes(self, index: int) -> float:
        return self._tasks.plan.splits[index].size_bytes

    def partition_bytes(self, source: Attempt, partition: int) -> float:
        return self._tasks.segment(source, partition).length

    def map(self, step: StartMap) -> Receipt:
        return self._tasks.run_map(step.attempt, step.skip)

    def reduce(self, step: StartReduce) -> tuple[Receipt, tuple[str, ...] | None]:
        inputs = step.inputs()
        maps = [output.attempt for output in inputs]
        return self._tasks.run_reduce(step.attempt, maps, step.skip), reruns_read(inputs)

    def deliver(self, attempt: Attempt) -> str:
        self._tasks.deliver(attempt)
        return self._tasks.log(attempt)
