"""From settings to the cluster that they describe."""

from typing import Any

from msgspec.structs import replace

from mrsim.cluster.model import Cluster
from mrsim.errors import MrsimError
from mrsim.settings import Settings

DEFAULT_MACHINES = 20


def make_cluster(settings: Settings) -> Cluster:
    cluster = settings.cluster
    if cluster is None:
        machines = settings.machines or DEFAULT_MACHINES
        if (settings.racks or 1) > machines:
            raise MrsimError(f"{settings.racks} racks need as many machines. Lower --racks.")
        cluster = Cluster.uniform(machines, settings.racks)
    elif not isinstance(cluster, Cluster):
        raise MrsimError(f"{cluster!r} is not a cluster. Give a mrsim.Cluster.")
    return adjust(cluster, settings)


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
        timing = replace(timing, stall_s=max(timing.stall_s, timing.timeout_s * 10))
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
