"""From settings to the cluster that they describe."""

import math
from os import PathLike
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from mrsim.cluster.checks import check_cluster
from mrsim.cluster.graphs import cluster_from_graph
from mrsim.cluster.model import Cluster
from mrsim.cluster.presets import PRESETS
from mrsim.cluster.storage import read_cluster
from mrsim.errors import MrsimError
from mrsim.files import suggest
from mrsim.settings import Settings


def make_cluster(settings: Settings) -> Cluster:
    given = "default" if settings.cluster is None else settings.cluster
    size = {name: value for name in ("machines", "racks") if (value := getattr(settings, name))}
    if isinstance(given, str) and (preset := PRESETS.get(given.strip().lower())):
        cluster = preset(**size)
    else:
        cluster = _resized(_load(given), **size)
    if (settings.racks or 1) > len(cluster.machines):
        raise MrsimError(f"{settings.racks} racks need as many machines. Lower --racks.")
    if cluster.links and settings.oversubscription:
        raise MrsimError("This cluster gives each link's rate. Leave out --oversubscription.")
    cluster = adjust(cluster, settings)
    check_cluster(cluster)
    return cluster


def _load(given: Any) -> Cluster:
    if isinstance(given, str | PathLike):
        if not Path(given).suffix and not Path(given).is_file():
            remedy = suggest(str(given), PRESETS)
            raise MrsimError(f"There is no cluster {str(given)!r}. {remedy} Or give a TOML file.")
        return read_cluster(Path(given))
    if isinstance(given, Cluster):
        return given
    if hasattr(given, "is_multigraph"):
        return cluster_from_graph(given)
    raise MrsimError(
        f"{given!r} is not a cluster. Give a name, a file, a mrsim.Cluster or a networkx graph."
    )


def _resized(cluster: Cluster, machines: int | None = None, racks: int | None = None) -> Cluster:
    """More or fewer of the same machines, in the same proportions and in racks as large."""
    had, had_racks = len(cluster.machines), len(cluster.racks())
    if not had or (machines in (None, had) and racks in (None, had_racks)):
        return cluster
    if cluster.links:
        raise MrsimError("This cluster has links of its own. Leave out --machines and --racks.")
    machines = machines or had
    places = Cluster.uniform(machines, racks or math.ceil(machines * had_racks / had)).machines
    members = (
        replace(cluster.machines[n * had // machines], name=place.name, rack=place.rack)
        for n, place in enumerate(places)
    )
    return replace(cluster, machines=tuple(members))


def adjust(cluster: Cluster, settings: Settings) -> Cluster:
    """The cluster with the slots, replicas and clocks that the settings give."""

    def given(*names: str) -> dict[str, Any]:
        return {name: value for name in names if (value := getattr(settings, name)) is not None}

    clocks = given("heartbeat_s", "timeout_s", "task_timeout_s", "stall_s")
    timing = replace(cluster.timing, **clocks)
    # Whichever of these clocks was left alone makes room for those that were set.
    if "heartbeat_s" not in clocks and "timeout_s" in clocks:
        timing = replace(timing, heartbeat_s=min(timing.heartbeat_s, timing.timeout_s / 3))
    if "timeout_s" not in clocks and "heartbeat_s" in clocks:
        timing = replace(timing, timeout_s=max(timing.timeout_s, timing.heartbeat_s * 3))
    if "stall_s" not in clocks:
        least_s = max(timing.timeout_s * 10, 2 * (cluster.job_startup_s + cluster.rollout_s))
        timing = replace(timing, stall_s=max(timing.stall_s, least_s))
    if not 0.01 <= timing.heartbeat_s < timing.timeout_s <= 1000 * timing.heartbeat_s:
        raise MrsimError(
            f"A heartbeat every {timing.heartbeat_s:g} s does not suit a timeout of "
            f"{timing.timeout_s:g} s. Make --heartbeat-s at least 0.01, and --timeout-s "
            "more than 1 and at most 1,000 times as long."
        )
    machines = cluster.machines
    if slots := given("map_slots", "reduce_slots"):
        machines = tuple(replace(machine, **slots) for machine in machines)
    return replace(
        cluster, machines=machines, timing=timing, **given("replicas", "oversubscription")
    )
