"""Which workers share a host, how many cores it really gives them, and their speed and disks."""

import os
import socket
import time
import warnings
from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

from msgspec.structs import replace

from mrsim.calibration.drift import busy_note, spin
from mrsim.calibration.probes import Prober
from mrsim.cluster.model import Machine
from mrsim.jobs.context import current_task

SPIN_S = 0.3
DISK_BYTES = 4 << 20


class HostFacts(NamedTuple):
    kernel: str  # containers and namespaces have names of their own, but one kernel's cores
    hostname: str
    cores: int
    pids: list[int]  # of the task's process, and then of its ancestors


class MeasuredMachines(NamedTuple):
    machines: tuple[Machine, ...]
    master_host: str
    started_here: bool  # whether the workers are the master's own processes
    in_this_process: bool  # whether the backend runs tasks in the master's process itself
    probe_rate: float  # on a core of speed 1
    core_share: float  # the least that a lone task got


def measure_machines(
    prober: Prober, machines: tuple[Machine, ...], disks: bool
) -> MeasuredMachines:
    facts: list[HostFacts] = prober.call([(m.name, _host_facts) for m in machines])
    by_kernel: defaultdict[str, list[int]] = defaultdict(list)
    for number, host in enumerate(facts):
        by_kernel[host.kernel].append(number)
    leaders = [machines[numbers[0]].name for numbers in by_kernel.values()]
    alone = prober.call([(name, partial(spin, SPIN_S)) for name in leaders])
    slots = [n for n, machine in enumerate(machines) for _ in range(machine.map_slots)]
    together = prober.call([(machines[n].name, partial(spin, SPIN_S)) for n in slots])
    measured, hosts = list(machines), dict[str, str]()
    for (kernel, numbers), (rate, share) in zip(by_kernel.items(), alone, strict=True):
        host = facts[numbers[0]]
        if note := busy_note(f"{host.hostname} is", share):
            warnings.warn(note, stacklevel=4)
        taken = host.hostname in hosts.values()
        hosts[kernel] = f"{host.hostname}-{len(hosts)}" if taken else host.hostname
        shares = [share for n, (_, share) in zip(slots, together, strict=True) if n in numbers]
        # Tasks that each got a whole core have not found the limit.
        cores = host.cores if sum(shares) > 0.9 * len(shares) else sum(shares)
        found = {"host": hosts[kernel], "cores": min(cores, host.cores)}
        for n in numbers:
            measured[n] = replace(machines[n], speed=rate / alone[0][0], **found)
    if disks:
        rates = prober.call([(machine.name, _disk_rate) for machine in machines])
        for numbers in by_kernel.values():
            rate = median(rates[n] for n in numbers)
            for n in numbers:
                measured[n] = replace(measured[n], disk_bytes_per_s=rate)
    here = _host_facts().kernel
    started_here = all(p.kernel == here and os.getpid() in p.pids for p in facts)
    in_this_process = any(p.kernel == here and p.pids[0] == os.getpid() for p in facts)
    places = hosts.get(here, ""), started_here, in_this_process
    return MeasuredMachines(tuple(measured), *places, alone[0][0], min(s for _, s in alone))


# These run on the workers.


def _host_facts() -> HostFacts:
    import psutil

    process, boot_id = psutil.Process(), Path("/proc/sys/kernel/random/boot_id")
    return HostFacts(
        boot_id.read_text() if boot_id.exists() else socket.gethostname(),
        socket.gethostname(),
        len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count() or 1,
        [each.pid for each in (process, *process.parents())],
    )


def _disk_rate() -> float:
    """Through the system's cache and with no flush, as tasks use the disk."""
    path, data, times_s = current_task().path("probe"), os.urandom(DISK_BYTES), []
    for _ in range(5):
        began_s = time.perf_counter()
        path.write_bytes(data)
        path.read_bytes()
        times_s.append(time.perf_counter() - began_s)
        path.unlink()
    return 2 * DISK_BYTES / median(times_s)
