"""From settings and a launcher's hosts to the cluster that a job sees."""

import dataclasses

from msgspec.structs import replace

from mrsim.cluster.model import Cluster, Machine
from mrsim.core.names import Timing
from mrsim.errors import MrsimError
from mrsim.runtime.clusters import adjust, make_cluster
from mrsim.system.cores import usable_cores
from mrsim_tcp.launching.launch import usual_local_workers
from mrsim_tcp.launching.launchers import Launcher
from mrsim_tcp.master.pacing import check_is_tree, with_paced_rates
from mrsim_tcp.settings import TcpSettings

# A timeout that is too short only wastes work, but twelve missed beats is rare even under load.
TIMING = Timing(heartbeat_s=0.25, timeout_s=3.0, stall_s=60.0)
REPAIR_S = 2.0
MAX_LOCAL_WORKERS = 128  # each is three processes or more


def cluster_of_hosts(settings: TcpSettings, launcher: Launcher) -> Cluster:
    hosts, cores = launcher.hosts, usable_cores()
    if settings.cluster is not None:
        cluster = make_cluster(settings)
    else:
        count = settings.machines or len(hosts) or (usual_local_workers() if launcher.local else 1)
        if (settings.racks or 1) > count:
            raise MrsimError(f"{settings.racks} racks need as many machines. Lower --racks.")
        slots = max(1, cores // count) if launcher.local else 1
        cluster = Cluster.uniform(
            count,
            settings.racks or 1,
            name="tcp",
            map_slots=slots,
            reduce_slots=slots,
            cores=cores / count if launcher.local else 1,
            output_replicas=1,
            task_startup_s=0.001,
            repair_s=REPAIR_S,
            timing=TIMING,
        )
    return _on_hosts(cluster, settings, launcher, True)


def lay_out_emulated(settings: TcpSettings, launcher: Launcher) -> Cluster:
    """The cluster that a simulation would have, with the racks of the hosts if there are any."""
    for name in ("checkpoint", "resume", "blocks", "worker"):
        if getattr(settings, name):
            raise MrsimError(f"An emulated workload takes no --{name}. Leave it out.")
    if launcher.hosts and settings.cluster is None:
        count = settings.machines or len(launcher.hosts)
        settings = dataclasses.replace(settings, machines=count, racks=settings.racks or 1)
    # A measured cluster's overheads are those of running a job's code on shared cores.
    cluster = replace(_on_hosts(make_cluster(settings), settings, launcher, False), overheads=None)
    if launcher.local:
        check_is_tree(cluster, "An emulation")
    return cluster


def _on_hosts(
    cluster: Cluster, settings: TcpSettings, launcher: Launcher, slots_of_hosts: bool
) -> Cluster:
    hosts, count = launcher.hosts, len(cluster.machines)
    if hosts and count > len(hosts):
        raise MrsimError(
            f"{count} machines are asked for, and {len(hosts)} hosts are named. "
            "Lower --machines, or name a host twice to run two workers on it."
        )
    if launcher.local and count > MAX_LOCAL_WORKERS:
        raise MrsimError(
            f"{count:,} workers are too many for one machine. Lower --machines to "
            f"{MAX_LOCAL_WORKERS} or fewer, name --hosts, or use --backend sim."
        )
    machines = list(cluster.machines)
    for number, host in enumerate(hosts[:count]):
        slots = host.slots if slots_of_hosts else None
        machines[number] = fit(machines[number], settings, host.rack, slots)
    cluster = adjust(replace(cluster, machines=tuple(machines)), settings)
    return with_paced_rates(cluster, settings, launcher.local)


def reads_in_place(settings: TcpSettings, local: bool) -> bool:
    """By default, only on this machine, and only if no setting asks about placement or racks."""
    if settings.blocks:
        return settings.blocks == "in-place"
    asked = (settings.replicas, settings.racks, settings.placement, settings.cluster)
    return local and all(setting is None for setting in asked)


def fit(machine: Machine, settings: TcpSettings, rack: str | None, slots: int | None) -> Machine:
    """The machine with what is known of its host. Slots in the settings come first."""
    if slots:
        machine = replace(
            machine,
            map_slots=settings.map_slots or slots,
            reduce_slots=settings.reduce_slots or slots,
            cores=machine.cores if settings.cluster else slots,
        )
    return replace(machine, rack=rack) if rack else machine
