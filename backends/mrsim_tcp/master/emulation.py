"""Fitting a modelled cluster on to real workers, by a faster clock and fewer bytes.

An emulation keeps every number of the model, such as a timeout of 30 s or a disk of 100 MB/s, and
changes the units. The job's clock runs `speedup` times as fast as the real one, and each real byte
stands for `shrink` bytes. So policies and fault schedules mean just what they do in a simulation,
and the trace is in the model's seconds and bytes.

Real work, such as a message, takes no less real time for that. The clock therefore runs no faster
than leaves the cores mostly idle.
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from mrsim.cluster.model import Cluster
from mrsim.core.names import MAP, REDUCE
from mrsim.errors import MrsimError
from mrsim.runtime.description import Description
from mrsim.system.cores import usable_cores
from mrsim.trace.records import Emulation
from mrsim.units import format_bytes
from mrsim.workloads.model import Sizes, TracedSizes
from mrsim_tcp.net import wire
from mrsim_tcp.settings import WALL_S, TcpSettings, tcp_settings

if TYPE_CHECKING:
    from mrsim.queueing.driver import QueueDriver

MOST_FULLY_CONNECTED = 32  # with more workers, a connection for each pair takes too much memory

# Rough CPU times, of master and workers together. They set the pace, and enter no prediction.
_ATTEMPT_S, _FETCH_S, _BEAT_S = 2e-3, 1e-3, 3e-4
_BUSY_SHARE = 0.4  # of the cores
_BETWEEN_TASKS_S, _IDLE_SHARE = 2e-3, 0.01  # a slot's wait for the master, and the most it may add
_LEAST_TIMEOUT_S = 0.25  # with less, a hiccup of the real machine would count as a failure
_BYTES_PER_CORE_S = 10e6  # written or sent, in the mean over the job
_MOST_BYTES, _LIMIT_BYTES = 2e9, 50e9  # on the workers' disks: by default, and at all


def fit_emulation(job: Description, local: bool) -> Emulation:
    assert isinstance(job.work, Sizes) and job.expected_s
    jobs = [(job.work, job.spec.maps, job.spec.reduces)]
    return _fit(jobs, job.cluster, tcp_settings(job.settings), job.expected_s, local)


def fit_queue_emulation(queue: "QueueDriver", local: bool) -> Emulation:
    assert queue.expected_s
    jobs = [(j.work, j.maps, j.reduces) for j in queue.listed if isinstance(j.work, Sizes)]
    return _fit(jobs, queue.cluster, tcp_settings(queue.settings), queue.expected_s, local)


def _fit(
    jobs: Sequence[tuple[Sizes, int, int]],
    cluster: Cluster,
    settings: TcpSettings,
    expected_s: float,
    local: bool,
) -> Emulation:
    """Each job comes with its M and R."""
    machines, timing = cluster.machines, cluster.timing
    beats = len(machines) * expected_s / timing.heartbeat_s
    cpu_s = sum((m + r) * _ATTEMPT_S + m * r * _FETCH_S for _, m, r in jobs)
    waves = sum(maps for _, maps, _ in jobs) / sum(machine.map_slots for machine in machines)
    wall_s = max(
        min(settings.wall_s or WALL_S, expected_s),
        (cpu_s + beats * _BEAT_S) / (_BUSY_SHARE * usable_cores()),
        waves * _BETWEEN_TASKS_S / _IDLE_SHARE,
        expected_s * _LEAST_TIMEOUT_S / timing.timeout_s,
    )
    speedup = float(f"{expected_s / wall_s:.3g}")
    size = sum(_bytes_stored(cluster, sizes, reduces) for sizes, _, reduces in jobs)
    if local:
        most = min(_MOST_BYTES, _BYTES_PER_CORE_S * usable_cores() * wall_s)
        shrink = settings.shrink or max(1, math.ceil(size / most))
    else:  # a real link keeps its rate, so the bytes must shrink as the time does
        modelled = machines[0].link_bytes_per_s
        shrink = speedup * modelled / (settings.real_link or modelled)
    if size / shrink > _LIMIT_BYTES:
        raise MrsimError(
            f"The workers would store {format_bytes(size / shrink)}, and the limit is "
            f"{format_bytes(_LIMIT_BYTES)}. Lower --input-size or --wall-s, or raise --shrink."
        )
    return Emulation(speedup, shrink, paced_links=local)


def _bytes_stored(cluster: Cluster, sizes: Sizes, reduces: int) -> float:
    if isinstance(sizes, TracedSizes):  # its ratios say nothing of a job that reads nothing
        written = sum(task.bytes_out for task in sizes.reduces or sizes.maps)
        shuffled = sum(task.bytes_in for task in sizes.reduces)
        return (
            sizes.input_bytes * cluster.replicas + 2 * shuffled + written * cluster.output_replicas
        )
    workload = sizes.workload
    copies: float = cluster.output_replicas  # of each byte that the maps write
    if reduces:  # it is written, fetched, and reduced
        copies = 2 + workload.output_ratio * copies
    return sizes.input_bytes * (cluster.replicas + workload.shuffle_ratio * copies)


def emulated_job(job: Description) -> wire.EmulatedJob:
    """What the workers need to know in place of a job's code and input."""
    assert isinstance(job.work, Sizes) and job.emulation
    workload, seed, cluster = job.work.workload, job.settings.seed, job.cluster
    sizes = job.work
    if isinstance(sizes, TracedSizes):
        shuffled = sum(task.bytes_in for task in sizes.reduces)
        shares = [task.bytes_in / (shuffled or 1) for task in sizes.reduces]
    else:
        shares = workload.partition_shares(job.spec.reduces, seed).tolist()
    return wire.EmulatedJob(
        emulation=job.emulation,
        workload=workload,
        split_bytes=list(job.spec.split_bytes),
        partition_shares=shares,
        traced={MAP: sizes.maps, REDUCE: sizes.reduces} if isinstance(sizes, TracedSizes) else {},
        task_startup_s=cluster.task_startup_s,
        output_replicas=cluster.output_replicas,
        machines=[machine.name for machine in cluster.shuffled(seed).machines],
        seed=seed,
        disk_bytes_per_s=min(machine.disk_bytes_per_s for machine in cluster.machines),
    )
