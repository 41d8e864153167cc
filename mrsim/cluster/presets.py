"""Clusters by name. Each can be built at any size."""

import math
from collections.abc import Callable
from random import Random
from statistics import NormalDist
from typing import Any

from msgspec.structs import replace

from mrsim.cluster.model import Cluster
from mrsim.core.names import Timing

GIGABIT = 125e6  # in bytes a second
HEARTBEATS_PER_S = 200  # all that a master takes: in a larger cluster, each worker beats less often


def default(machines: int = 20, racks: int | None = None) -> Cluster:
    return _paced(Cluster.uniform(machines, racks))


def modern(machines: int = 100, racks: int | None = None) -> Cluster:
    """Round figures for today's servers: 32 cores, NVMe disks and 25 Gb/s links."""
    cluster = Cluster.uniform(
        machines,
        racks or math.ceil(machines / 20),
        name="modern",
        cores=32,
        map_slots=24,
        reduce_slots=8,
        disk_bytes_per_s=4e9,
        link_bytes_per_s=25 * GIGABIT,
        oversubscription=3.0,
        latency_s=0.0002,
        output_replicas=3,
        timing=Timing(heartbeat_s=1.0),
    )
    return _paced(cluster)


def paper(
    machines: int = 1800,
    racks: int | None = None,
    *,
    speed: float = 0.1,
    speed_spread: float = 0.1,
    straggler_speed: float = 0.12,
    rollout_s: float = 45.0,
    **fields: Any,
) -> Cluster:
    """The cluster of §5.1. The keywords were fitted, and docs/paper.md says how."""
    cluster = Cluster.uniform(
        machines,
        racks or math.ceil(machines / 40),
        name="paper",
        cores=2,
        map_slots=2,
        reduce_slots=1,
        disk_bytes_per_s=2 * 30e6,
        link_bytes_per_s=GIGABIT,
        oversubscription=1800 / 150,  # 150 Gb/s at the root
        output_replicas=2,
        job_startup_s=48.0,
        rollout_s=rollout_s,
        task_startup_s=1.0,
        timing=Timing(heartbeat_s=10.0, timeout_s=30.0),
        **fields,
    )
    # Other programs share the machines, so speeds differ, and five in 1,800 are far behind.
    quantiles = (NormalDist().inv_cdf((n + 0.5) / machines) for n in range(machines))
    speeds = [speed * math.exp(speed_spread * quantile) for quantile in quantiles]
    stragglers = round(machines * 5 / 1800)
    speeds[:stragglers] = [speed * straggler_speed] * stragglers
    chance = Random(2004).random
    speeds.sort(key=lambda _: chance())
    members = (replace(m, speed=round(s, 5)) for m, s in zip(cluster.machines, speeds, strict=True))
    return _paced(replace(cluster, machines=tuple(members)))


def _paced(cluster: Cluster) -> Cluster:
    heartbeat_s = max(cluster.timing.heartbeat_s, len(cluster.machines) / HEARTBEATS_PER_S)
    timeout_s = max(cluster.timing.timeout_s, 3 * heartbeat_s)
    timing = replace(cluster.timing, heartbeat_s=heartbeat_s, timeout_s=timeout_s)
    return replace(cluster, timing=timing)


PRESETS: dict[str, Callable[..., Cluster]] = {"default": default, "paper": paper, "modern": modern}
