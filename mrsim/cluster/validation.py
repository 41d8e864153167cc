"""Validating a cluster, whether it came from a file, a graph or Python."""

import math
from collections import Counter
from typing import Any

from msgspec.structs import asdict

from mrsim.cluster.model import CORE, Cluster, Overheads
from mrsim.core.backups import BACKUPS
from mrsim.core.names import Timing
from mrsim.core.placement import PLACEMENTS
from mrsim.errors import MrsimError
from mrsim.files import suggest
from mrsim.jobs.cost import Cost
from mrsim.settings import MAX_MACHINES, MAX_SLOTS

_RATE, _SECONDS = (1, 1e21), (0, 1e5)
_RANGES = {
    "map_slots": (0, MAX_SLOTS),
    "reduce_slots": (0, MAX_SLOTS),
    "cores": (0.01, 10_000),
    "speed": (1e-4, 10_000),
    "disk_bytes_per_s": _RATE,
    "link_bytes_per_s": _RATE,
    "bytes_per_s": _RATE,
    "oversubscription": (1e-6, 1e6),
    "latency_s": (0, 60),
    "replicas": (1, 10),
    "output_replicas": (1, 10),
    "parallel_fetches": (1, 1000),
    "job_startup_s": _SECONDS,
    "rollout_s": _SECONDS,
    "task_startup_s": _SECONDS,
    "repair_s": _SECONDS,
    **dict.fromkeys(Timing.__struct_fields__, (1e-6, math.inf)),
    **dict.fromkeys((n for n in Overheads.__struct_fields__ if "_s" in n), _SECONDS),
    **dict.fromkeys(Cost.__struct_fields__, _SECONDS),
    "master_bytes_per_s": _RATE,
    "waiting_share": (0, 1),
}


def check_size(machines: int, where: str) -> None:
    if not 1 <= machines <= MAX_MACHINES:
        raise MrsimError(f"{where} has {machines:,} machines. Give from 1 to {MAX_MACHINES:,}.")


def check_cluster(cluster: Cluster, where: str = "The cluster") -> None:
    check_size(len(cluster.machines), where)
    _check_ranges(cluster, where)
    _check_ranges(cluster.timing, where)
    for machine in cluster.machines:
        _check_ranges(machine, f"{where}, machine {machine.name}")
    for link in cluster.links:
        _check_ranges(link, f"{where}, link {' to '.join(link.between)}")
    if cluster.overheads:
        _check_ranges(cluster.overheads, f"{where}, [overheads]")
    for job, cost in cluster.costs.items():
        _check_ranges(cost, f"{where}, [costs.{job}]")
    switches = {end for link in cluster.links for end in link.between}
    racks = list(cluster.racks())
    names = [machine.name for machine in cluster.machines]
    names += {*racks, *switches} if cluster.links else [*racks, CORE]
    if (common := Counter(names).most_common(1)[0])[1] > 1:
        raise MrsimError(
            f"{where} uses the name {common[0]!r} twice, among machines, racks and switches. "
            "Rename one."
        )
    for policy, known in ((cluster.placement, PLACEMENTS), (cluster.backups, BACKUPS)):
        if policy and policy not in known:  # never a file: a cluster file runs no code
            raise MrsimError(f"{where}: there is no policy {policy!r}. {suggest(policy, known)}")
    for slots in ("map_slots", "reduce_slots"):
        if not any(getattr(machine, slots) for machine in cluster.machines):
            raise MrsimError(f"{where} has no {slots}. Give at least one machine some.")
    if cluster.links:
        _check_links(cluster, racks, where)


def _check_ranges(part: Any, where: str) -> None:
    for name, value in asdict(part).items():
        if name in _RANGES and (name, value) != ("fetch_patience_s", None):
            low, high = _RANGES[name]
            if not isinstance(value, int | float) or not low <= value <= high:
                unit = ' of bytes, or a size such as "100MB"' if "bytes_per" in name else ""
                raise MrsimError(
                    f"{where}: {name} cannot be {value!r}. Give a number{unit} "
                    f"from {low:g} to {high:g}."
                )


def _check_links(cluster: Cluster, racks: list[str], where: str) -> None:
    import networkx as nx

    if len({frozenset(link.between) for link in cluster.links}) < len(cluster.links):
        raise MrsimError(f"{where} links two switches twice. Give one link with the summed rate.")
    reached = nx.node_connected_component(cluster.graph(), racks[0])
    for rack in racks:
        if rack not in reached:
            raise MrsimError(f"{where}: no links lead from {racks[0]} to {rack}. Add one.")
