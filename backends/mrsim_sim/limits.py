"""How long a job must take at least, and which jobs are too large to simulate."""

from mrsim.errors import MrsimError
from mrsim.runtime.driver import Submission
from mrsim_sim.work import Work

MAX_EXACT_TRANSFERS = 2_000_000
MAX_HEARTBEATS = 50_000_000  # about a quarter of an hour of real time


def map_phase_s(job: Submission, work: Work) -> float:
    """Roughly the least time in which the cluster could start and read the input."""
    cluster, maps = job.cluster, job.spec.maps
    size = sum(map(work.split_bytes, range(maps))) * work.scale
    slots = min(maps, sum(machine.map_slots for machine in cluster.machines))
    cpu_s = size * work.cost.map_s_per_byte / max(machine.speed for machine in cluster.machines)
    disks = sorted(machine.disk_bytes_per_s for machine in cluster.machines)
    busy_s = (maps * cluster.task_startup_s + cpu_s) / slots + size / sum(disks[-maps:])
    return cluster.job_startup_s + cluster.latency_s + busy_s


def check_limits(job: Submission, work: Work) -> None:
    machines, spec = job.cluster.machines, job.spec
    transfers = spec.maps * max(1, spec.reduces)
    if job.settings.flows == "exact" and transfers > MAX_EXACT_TRANSFERS:
        raise MrsimError(
            f"This job has {transfers:,} transfers, and --flows exact takes up to "
            f"{MAX_EXACT_TRANSFERS:,}. Leave that out, or lower --maps or --reduces."
        )
    least_s = map_phase_s(job, work)
    if job.sizes and spec.reduces:
        shuffled = job.sizes.input_bytes * job.sizes.workload.shuffle_ratio * work.scale
        size = shuffled / min(spec.reduces, sum(machine.reduce_slots for machine in machines))
        least_s += size / max(machine.disk_bytes_per_s for machine in machines)
        least_s += size * work.cost.reduce_s_per_byte / max(machine.speed for machine in machines)
    if least_s / spec.timing.heartbeat_s * len(machines) > MAX_HEARTBEATS:
        raise MrsimError(
            f"This job would last over {least_s:,.0f} simulated seconds, which is more than the "
            f"limit of {MAX_HEARTBEATS:,} heartbeats. Raise --heartbeat-s, --maps or --reduces, "
            "or lower the input's size or --scale."
        )
