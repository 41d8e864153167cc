"""A short probe of the cores, to tell whether a machine still runs as it did when calibrated."""

import time
from collections import defaultdict
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple

from mrsim.calibration.probes import Prober
from mrsim.cluster.model import Cluster, Machine
from mrsim.runtime.backend import Backend

BUSY_SHARE = 0.85  # a lone task that gets less of a core has rivals
PROBE_S = 0.1


class Spin(NamedTuple):
    rate: float  # rounds of plain Python for each second of CPU
    core_share: float


class Drift(NamedTuple):
    speed: float | None  # over that at calibration; None if the cluster does not have that
    core_share: float


def spin(time_s: float) -> Spin:
    rounds, began_s, cpu_s = 0, time.perf_counter(), time.process_time()
    while (wall_s := time.perf_counter() - began_s) < time_s:
        rounds += len({str(number): number for number in range(500)})
    cpu_s = max(time.process_time() - cpu_s, 1e-3)
    return Spin(rounds / cpu_s, min(1.0, cpu_s / wall_s))


def busy_note(who_is: str, core_share: float) -> str:
    """Empty if the machine was idle enough."""
    busy = f"{who_is} busy with other work: a lone task got {core_share:.0%} of a core."
    return f"{busy} Measure again when it is idle." if core_share < BUSY_SHARE else ""


def probe_here() -> Spin:
    return spin(PROBE_S / 3)


def probe_workers(backend: Backend, settings: dict[str, Any], cluster: Cluster) -> Drift:
    """One worker of each host spins."""
    machines = [each[0] for each in by_host(cluster)]
    prober = Prober(backend, settings | {"cluster": cluster})
    spins: list[Spin] = prober.call([(m.name, partial(spin, PROBE_S)) for m in machines])
    rate = fmean(found.rate / m.speed for found, m in zip(spins, machines, strict=True))
    before = cluster.overheads.probe_rate if cluster.overheads else 0
    return Drift(rate / before if before else None, min(found.core_share for found in spins))


def by_host(cluster: Cluster) -> list[list[Machine]]:
    hosts = defaultdict(list)
    for machine in cluster.machines:
        hosts[machine.host or machine.name].append(machine)
    return list(hosts.values())
