"""A job's CPU cost: its own tasks are timed on samples of its input, and a `Cost` is fitted."""

import dataclasses
import os
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations, cycle
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import NamedTuple

from msgspec.structs import replace

from mrsim.calibration.drift import by_host
from mrsim.calibration.probes import Prober
from mrsim.cluster.model import Cluster, Machine
from mrsim.core.names import MAP, REDUCE, TASK_KINDS, Kind
from mrsim.datapath.blocks import Segment
from mrsim.datapath.plan import Plan
from mrsim.datapath.receipt import Receipt
from mrsim.datapath.tasks import Program, run_map, run_reduce
from mrsim.formats.splits import Split, pack_split
from mrsim.jobs.context import MAP_OUTPUT, TaskContext, current_task
from mrsim.jobs.cost import Cost
from mrsim.system.scratch import new_scratch

SAMPLE_S, SAMPLE_BYTES, PILOT_BYTES = 2.0, 48_000_000, 200_000  # the largest and smallest samples
MAX_SPLITS = 20_000  # that the input is cut into, to take samples from
# Each is a sample's share of the largest, its maps and its reduces. They differ so that the costs
# of a byte, a key, a task and a partition can be told apart, and so can a large table's.
# None has one map and one reduce, since such a job neither partitions nor merges.
SHAPES = (
    (1, 1, 2), (1, 12, 3), (1 / 2, 300, 2), (1 / 2, 3, 2),
    (1 / 8, 2, 1), (1 / 3, 12, 60), (1 / 8, 40, 6), (1 / 16, 2, 24),
)  # fmt: skip
# Each sample is repeated until it has taken about this long.
REPEAT_FOR_S, MOST_REPEATS = 0.3, 6
TASKS_WEIGHT = 0.3  # in the fit, of single tasks' times beside each sample's total


class TimedTask(NamedTuple):
    kind: Kind
    receipt: Receipt
    maps: int  # in its job
    cpu_s: float
    wall_s: float


def measure_cost(
    prober: Prober, cluster: Cluster, plan: Callable[..., Plan], total_bytes: int
) -> Cost:
    """`plan` cuts the job's input, of `total_bytes`, for any `maps` and `reduces`."""

    def sample(size: float, maps: int, reduces: int, repeats: int) -> Callable[[], list[TimedTask]]:
        count = min(MAX_SPLITS, max(maps, round(total_bytes * maps / size)))
        return sample_timer(plan(maps=count, reduces=reduces), maps, repeats)

    # One worker to a core: more would only make the tasks wait.
    hosts = by_host(cluster)
    machines = [m for each in hosts for m in each[: max(1, round(each[0].cores))]]
    (pilot,) = prober.call([(machines[0].name, sample(PILOT_BYTES, 1, 1, 3))])
    bytes_per_s = pilot[0].receipt.bytes_in / sum(task.wall_s for task in pilot)
    size = min(SAMPLE_BYTES, total_bytes, max(1, bytes_per_s * SAMPLE_S))

    def timer(share: float, maps: int, reduces: int) -> Callable[[], list[TimedTask]]:
        repeats = round(REPEAT_FOR_S * bytes_per_s / (size * share))
        return sample(size * share, maps, reduces, min(MOST_REPEATS, max(1, repeats)))

    placed = list(zip(cycle(machines), (timer(*shape) for shape in SHAPES)))
    answers = prober.call([(machine.name, call) for machine, call in placed], map_slots=1)
    cost = fit_cost(
        *(
            [t._replace(cpu_s=t.cpu_s * machine.speed, wall_s=t.wall_s * machine.speed) for t in ts]
            for (machine, _), ts in zip(placed, answers, strict=True)
        )
    )
    if cost.waiting_share:
        return cost
    again = timer(1 / 4, 2, 2)

    def cpu_s(slots: Sequence[Machine]) -> float:
        """The mean for one more sample, in all these slots of one host at once."""
        answers = prober.call([(machine.name, again) for machine in slots])
        return fmean(sum(task.cpu_s for task in tasks) for tasks in answers)

    return _with_company(cost, max(hosts, key=len), cpu_s)


def _with_company(
    cost: Cost, host: list[Machine], cpu_s: Callable[[Sequence[Machine]], float]
) -> Cost:
    """Tasks on one host slow one another even on separate cores, through its caches and memory."""
    cores = host[0].cores
    usual = host[: max(1, round(cores))]  # as when the prices were measured
    crowd = [machine for machine in host for _ in range(machine.map_slots)][: round(2 * cores)]
    is_crowd = len(crowd) > 1.2 * cores
    usual_s = cpu_s(usual) if is_crowd or usual[1:] else 0.0
    if usual_s and usual[1:]:
        cost = replace(cost, lone_speedup=max(0.0, usual_s / (cpu_s(usual[:1]) or usual_s) - 1))
    if usual_s and is_crowd:
        extra = max(0.0, cpu_s(crowd) / usual_s - 1)
        cost = replace(cost, crowding=extra / min(1, len(crowd) / cores - 1))
    return cost


def _priced_s(task: TimedTask, cost: Cost) -> float:
    receipt = task.receipt
    if task.kind == MAP:
        return receipt.map_s(cost) + receipt.map_fixed_s(cost)
    return receipt.reduce_s(cost) + receipt.reduce_fixed_s(cost, task.maps)


def sample_timer(plan: Plan, maps: int, repeats: int) -> Callable[[], list[TimedTask]]:
    """A function for a worker to call, which times a whole job on `maps` of the plan's splits."""
    return partial(_time_tasks, plan.program, _samples(plan, maps), repeats)


def fit_cost(*samples: Sequence[TimedTask]) -> Cost:
    """Each sample is the tasks of one job, and all samples count alike."""
    tasks = [task for sample in samples for task in sample]
    # Other load on the machine only ever lowers this share, so the calmest long task tells most.
    longest = sorted(tasks, key=lambda task: -task.wall_s)[: len(SHAPES) * 4]
    awake = max(t.cpu_s / t.wall_s for t in longest if t.wall_s > longest[0].wall_s / 20)
    waits = awake < 0.7
    sizes = (t.receipt.records_out if t.kind == MAP else t.receipt.records_in for t in tasks)
    free = Cost(**dict.fromkeys(Cost.__struct_fields__, 0.0) | {"most_growth": max(sizes) ** 0.5})
    fields = {"waiting_share": 1 - awake if waits else 0.0}
    for kind in TASK_KINDS:
        names = [name for name in Cost.__struct_fields__ if name.startswith(f"{kind}_s_per")]
        units = [replace(free, **{name: 1.0}) for name in names]
        amounts, times_s = [], []
        for sample in samples:
            if own := [task for task in sample if task.kind == kind]:
                amounts.append([[_priced_s(task, unit) for unit in units] for task in own])
                times_s.append([task.wall_s if waits else task.cpu_s for task in own])
        if amounts:
            fields |= dict(zip(names, _least_squares(amounts, times_s), strict=True))
    return replace(free, **fields)


def _least_squares(amounts: list[list[list[float]]], times_s: list[list[float]]) -> list[float]:
    """The prices that explain the times best, none negative, with no term that is not needed.

    Both lists go by sample, and then by task.
    """
    import numpy as np

    # A job's time follows its tasks' total, so that counts most. Single tasks are noisier, and
    # their errors count relative to their time, and by their share of that total.
    rows = []
    for each, each_s in zip(amounts, times_s, strict=True):
        table, total_s = np.column_stack([each, each_s]), max(sum(each_s), 1e-4)
        weights = TASKS_WEIGHT / np.sqrt(np.maximum(each_s, 1e-4) * total_s)
        rows += [table * weights[:, None], table.sum(axis=0, keepdims=True) / total_s]
    matrix, target = np.vstack(rows)[:, :-1], np.vstack(rows)[:, -1]
    count = matrix.shape[1]
    best, least = np.zeros(count), float(target @ target)
    for size in range(1, count + 1):
        bar = 0.95 * least  # what one more term must beat
        for chosen in map(list, combinations(range(count), size)):
            prices = np.linalg.lstsq(matrix[:, chosen], target, rcond=None)[0]
            error = float(np.sum((matrix[:, chosen] @ prices - target) ** 2))
            if prices.min() >= 0 and error < min(bar, least):
                best, least = np.zeros(count), error
                best[chosen] = prices
    return [float(price) for price in best]


def _samples(plan: Plan, count: int) -> list[tuple[Split, bytes]]:
    """Splits from all over the input, each with its bytes, for a worker that cannot see it."""
    count = min(count, len(plan.splits))
    chosen = [plan.splits[(2 * n + 1) * len(plan.splits) // (2 * count)] for n in range(count)]
    with new_scratch() as folder:
        block = folder / "block"
        return [(pack_split(split, block), block.read_bytes()) for split in chosen]


# These run on the workers.


def _time_tasks(
    program: Program, samples: list[tuple[Split, bytes]], repeats: int
) -> list[TimedTask]:
    """A whole job on the samples. Each task's times are the means over the repeats."""
    splits = []
    for number, (split, data) in enumerate(samples):
        block = current_task().path(f"block-{number}")
        block.write_bytes(data)
        splits.append(split.at(block))
    program = dataclasses.replace(program, maps=len(splits))
    runs = []
    for _ in range(repeats):
        with TemporaryDirectory(dir=current_task().context.folder) as folder:
            runs.append(_time_job(program, splits, Path(folder)))
    return [
        same[0]._replace(cpu_s=fmean(t.cpu_s for t in same), wall_s=fmean(t.wall_s for t in same))
        for same in zip(*runs, strict=True)
    ]


def _time_job(program: Program, splits: list[Split], folder: Path) -> list[TimedTask]:
    def timed(kind: Kind, index: int, task: Callable[[TaskContext], Receipt]) -> TimedTask:
        name = f"{kind}-{index}.1"
        context = TaskContext(index, name, folder / name, progress=lambda _: None)
        sleeps = process.num_ctx_switches().voluntary
        began_s, cpu_s = time.perf_counter(), _cpu_s()
        receipt = task(context)
        cpu_s, wall_s = _cpu_s() - cpu_s, time.perf_counter() - began_s
        if process.num_ctx_switches().voluntary == sleeps:
            wall_s = cpu_s or wall_s  # it never slept, so the rest went to other processes
        return TimedTask(kind, receipt, len(splits), cpu_s, wall_s)

    import psutil

    process = psutil.Process()
    maps = [timed(MAP, n, partial(run_map, program, split)) for n, split in enumerate(splits)]
    sizes = {
        folder / f"{MAP}-{n}.1" / MAP_OUTPUT: t.receipt.partition_bytes for n, t in enumerate(maps)
    }
    reduces = []
    for n in range(program.reduces):
        segments = [Segment(path, sum(each[:n]), each[n]) for path, each in sizes.items()]
        reduces.append(timed(REDUCE, n, partial(run_reduce, program, segments)))
    return maps + reduces


def _cpu_s() -> float:
    """With that of child processes, such as a Streaming job's scripts."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system
