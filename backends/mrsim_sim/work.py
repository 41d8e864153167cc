"""How much each task reads, computes and writes: from really running it, or from a workload."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Protocol

from msgspec.structs import replace

from mrsim.cluster.model import Cluster
from mrsim.core.names import MAP, Attempt, JobSpec, Task, reports_sizes
from mrsim.core.steps import StartMap, StartReduce
from mrsim.datapath.receipt import Receipt
from mrsim.jobs.cost import Cost
from mrsim.runtime.inprocess import InProcess
from mrsim.runtime.receipts import reruns_read
from mrsim.settings import Settings
from mrsim.usercode.errors import TaskError
from mrsim.usercode.timeout import TaskTimeout
from mrsim.workloads.model import Sizes, TracedSizes, TracedTask, Workload, receipt_of
from mrsim_sim.scaling import Scaling


class Work(Protocol):
    """Sizes are before scaling, and `cost` is the price of each with all that it stands for.

    `map` and `reduce` raise TaskError if the user's code fails.
    """

    cost: Cost
    scaling: Scaling
    is_timed: bool = False  # whether each task's time was measured, and stands in place of `cost`

    def measured_s(self, task: Task) -> float:
        return 0.0

    def split_bytes(self, index: int) -> float: ...

    def partition_bytes(self, sources: Iterable[Attempt], partition: int) -> float: ...

    def partition_share(self, partition: int) -> float | None:
        """Its share of a map's output, if that is the same for every map."""
        ...

    def map(self, step: StartMap) -> Receipt: ...

    def reduce(self, step: StartReduce) -> tuple[Receipt, tuple[str, ...] | None]:
        """The receipt, and the `reruns_read` of the attempt's line in the trace."""
        ...

    def deliver(self, attempt: Attempt) -> str:
        """Hand over the files of an attempt that has ended, and return what it printed."""
        ...


def map_phase_s(work: Work, cluster: Cluster, maps: int, speed: float, disks: list[float]) -> float:
    """Roughly the least time to start and read the input, given the fastest core and all disks."""
    size = sum(map(work.split_bytes, range(maps)))
    slots = min(maps, sum(machine.map_slots for machine in cluster.machines))
    cpu_s = size * work.cost.map_s_per_byte / speed
    size *= work.scaling.input
    busy_s = (maps * cluster.task_startup_s + cpu_s) / slots + size / sum(sorted(disks)[-maps:])
    return cluster.job_startup_s + cluster.latency_s + busy_s


class RealWork(Work):
    """Every attempt really runs, so a job that is not deterministic behaves like one."""

    def __init__(self, tasks: InProcess, scaling: Scaling, cost: Cost) -> None:
        self.on_timeout: Callable[[TaskTimeout], None] | None = None  # else it is raised
        self._timeout: TaskTimeout | None = None
        self._tasks, self.scaling, self.cost = tasks, scaling, scaling.applied_to(cost)

    def split_bytes(self, index: int) -> float:
        return self._tasks.plan.splits[index].size_bytes

    def partition_bytes(self, sources: Iterable[Attempt], partition: int) -> float:
        return sum(self._tasks.segment(source, partition).length for source in sources)

    def partition_share(self, partition: int) -> None:
        return None

    def map(self, step: StartMap) -> Receipt:
        with self._timeouts():
            return self._tasks.run_map(step.attempt, step.skip)

    def reduce(self, step: StartReduce) -> tuple[Receipt, tuple[str, ...] | None]:
        inputs = step.inputs()
        maps = [output.attempt for output in inputs]
        with self._timeouts():
            return self._tasks.run_reduce(step.attempt, maps, step.skip), reruns_read(inputs)

    @contextmanager
    def _timeouts(self) -> Iterator[None]:
        """In a queue, an endless loop must end only its own job. No more of its code runs."""
        if self._timeout:
            raise TaskError(str(self._timeout))
        try:
            yield
        except TaskTimeout as timeout:
            if not self.on_timeout:
                raise
            self._timeout = timeout
            self.on_timeout(timeout)
            raise TaskError(str(timeout)) from None

    def deliver(self, attempt: Attempt) -> str:
        self._tasks.deliver(attempt)
        return self._tasks.log(attempt)


class ModelWork(Work):
    """No data flows: the receipts are worked out from a workload's ratios."""

    def __init__(self, sizes: Sizes, spec: JobSpec, settings: Settings) -> None:
        workload = self._workload = sizes.workload
        self.scaling = Scaling.even(settings.scale or 1.0)
        self.cost = self.scaling.applied_to(_cost_of(workload))
        self._splits = workload.split_bytes(sizes.input_bytes, spec.maps, settings.seed)
        self._shuffle_bytes = sizes.input_bytes * workload.shuffle_ratio
        self._shares: list[float] = workload.partition_shares(spec.reduces, settings.seed).tolist()
        self._receipt = lru_cache(maxsize=16)(receipt_of)  # equal tasks share one
        self._partitions = _Partitions(spec.maps, self._shares)

    def split_bytes(self, index: int) -> float:
        return self._splits[index]

    def partition_bytes(self, sources: Iterable[Attempt], partition: int) -> float:
        read = 0
        for source in sources:  # there is mostly one, for which `sum` would be slow
            read += self._splits[source.task.index]
        return read * self._workload.shuffle_ratio * self._shares[partition]

    def partition_share(self, partition: int) -> float:
        return self._shares[partition]

    def map(self, step: StartMap) -> Receipt:
        index = step.attempt.task.index
        receipt = self._receipt("map", self._splits[index], self._workload.shuffle_ratio)
        return self._partitions.reported(index, receipt)

    def reduce(self, step: StartReduce) -> tuple[Receipt, None]:
        size = self._shuffle_bytes * self._shares[step.attempt.task.index]
        return self._receipt("reduce", size, self._workload.output_ratio), None

    def deliver(self, attempt: Attempt) -> str:
        return ""


class TracedWork(Work):
    """A job of a published trace, which gives each task's sizes and perhaps its time."""

    def __init__(self, sizes: TracedSizes) -> None:
        self._maps, self._reduces = sizes.maps, sizes.reduces
        self.scaling, self.cost = Scaling.even(1.0), _cost_of(sizes.workload)
        self.is_timed = sizes.maps[0].time_s is not None
        shuffled = sum(task.bytes_in for task in sizes.reduces)
        self._shares = [task.bytes_in / (shuffled or 1) for task in sizes.reduces]
        self._receipt = lru_cache(maxsize=16)(TracedTask.receipt)
        self._partitions = _Partitions(len(sizes.maps), self._shares)

    def measured_s(self, task: Task) -> float:
        return (self._maps if task.kind == MAP else self._reduces)[task.index].time_s or 0.0

    def split_bytes(self, index: int) -> float:
        return self._maps[index].bytes_in

    def partition_bytes(self, sources: Iterable[Attempt], partition: int) -> float:
        return sum(self._maps[s.task.index].bytes_out for s in sources) * self._shares[partition]

    def partition_share(self, partition: int) -> float:
        return self._shares[partition]

    def map(self, step: StartMap) -> Receipt:
        index = step.attempt.task.index
        return self._partitions.reported(index, self._receipt(self._maps[index], "map"))

    def reduce(self, step: StartReduce) -> tuple[Receipt, None]:
        return self._receipt(self._reduces[step.attempt.task.index], "reduce"), None

    def deliver(self, attempt: Attempt) -> str:
        return ""


class _Partitions:
    """The output of every map is divided among the reduces in the same shares."""

    def __init__(self, maps: int, shares: list[float]) -> None:
        self._maps, self._reduces = maps, len(shares)
        self._sizes = lru_cache(16)(lambda size: tuple([round(size * share) for share in shares]))

    def reported(self, index: int, receipt: Receipt) -> Receipt:
        """A map's receipt, with its partitions' sizes if it tells the master of them."""
        if not reports_sizes(index, self._maps, self._reduces):
            return receipt
        return replace(receipt, partition_bytes=self._sizes(receipt.bytes_out))


def _cost_of(workload: Workload) -> Cost:
    return Cost(
        **dict.fromkeys(Cost.__struct_fields__, 0.0)
        | {"map_s_per_byte": workload.map_s_per_mb / 1e6}
        | {"reduce_s_per_byte": workload.reduce_s_per_mb / 1e6}
    )
