"""What the framework costs when tasks do nothing: starting processes, tasks and transfers."""

import os
import time
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

import psutil

from mrsim.calibration.probes import Prober
from mrsim.cluster.faults import Crash
from mrsim.cluster.model import Cluster
from mrsim.core.names import MAP, REDUCE
from mrsim.jobs.context import current_task
from mrsim.jobs.job import Job
from mrsim.trace.records import Exchange

TASKS = 200
RESTARTS = 3
DOWN_S = 0.02


class TaskCosts(NamedTuple):
    task_s: float
    master_event_s: float
    request_s: float
    latency_s: float


def task_costs(prober: Prober, cluster: Cluster) -> TaskCosts:
    """Empty maps on one worker, one after another, and then reduces that each make one request."""
    first, last = cluster.machines[0].name, cluster.machines[-1].name
    job = Job(_one_pair, partitioner=lambda key, reduces: key, name="probe")
    one_by_one = {"map_slots": 1, "reduce_slots": 1, "keep_pairs": False}
    reading = prober.run(job, [(first, 1)] * TASKS, [first], **one_by_one)
    trace, maps = reading.result.trace, reading.finished(MAP)
    task_s = median(ended.worker_cpu_s for ended in maps)
    event_s = reading.master_cpu_s / sum(1 for _ in trace.of(Exchange))
    # Between two tasks a report goes to the master, and an order comes back.
    gap_s = median(b.spans[0][1] - a.spans[-1][2] for a, b in pairwise(maps))
    latency_s = max(0.0, gap_s - event_s - task_s) / 2

    count = TASKS // 2
    reading = prober.run(job, [(last, count)], [first] * count, **one_by_one)
    reduce_s = median(ended.worker_cpu_s for ended in reading.finished(REDUCE))
    return TaskCosts(task_s, event_s, max(0.0, reduce_s - task_s) / 2, latency_s)


def runner_start_s(prober: Prober, cluster: Cluster) -> float:
    """Each task ends its runner once, and its next attempt finds what the new one has cost."""
    maps = [(cluster.machines[0].name, 1)] * RESTARTS
    reading = prober.run(Job(_die_once, name="probe"), maps, map_slots=1)
    return median(float(cpu_s) for _, cpu_s in reading.result.pairs())


def worker_start_s(prober: Prober, cluster: Cluster) -> float:
    """What a worker has cost by its first task after a crash."""
    names = [machine.name for machine in cluster.machines[:RESTARTS]]
    crashes = [Crash(name, DOWN_S, at_s=0) for name in names]
    return float(median(prober.call([(name, _workers_cpu_s) for name in names], faults=crashes)))


# These run on the workers.


def _one_pair(_: int, partitions: int) -> Sequence[tuple[int, None]]:
    return [(partition, None) for partition in range(partitions)]


def _die_once(number: int, _: int) -> Iterator[tuple[int, float]]:
    if current_task().attempt.endswith(".1"):
        os._exit(1)
    yield number, time.process_time()


def _workers_cpu_s() -> float:
    times = psutil.Process(os.getppid()).cpu_times()
    return times.user + times.system
