"""`mrsim.calibrate`."""

import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from mrsim.calibration.costs import measure_cost
from mrsim.calibration.links import master_rate, measure_links, shuffle_rates
from mrsim.calibration.machines import measure_machines
from mrsim.calibration.overheads import message_s, runner_start_s, task_costs, worker_start_s
from mrsim.calibration.probes import Prober
from mrsim.cluster.model import Cluster, Overheads
from mrsim.cluster.storage import write_cluster
from mrsim.datapath.plan import make_plan
from mrsim.errors import MrsimError
from mrsim.files import check_target
from mrsim.jobs.chain import Chain
from mrsim.jobs.cost import Cost
from mrsim.jobs.job import Job
from mrsim.jobs.loading import load_job
from mrsim.runtime.backend import Backend, find_backend
from mrsim.settings import Settings
from mrsim.trace.records import Header

T = TypeVar("T")

PACED_NOTE = (
    "Links or disks were paced in software on one machine, so agreement with a prediction checks "
    "the scheduler and not the hardware."
)
_READING = ("encoding", "memory")


class Calibration(NamedTuple):
    cluster: Cluster
    cost: Cost | None  # of the job, if one was given. The cluster holds it too.


def calibrate(
    job: Job | Chain | str | Path | None = None,
    input: Any = None,
    *,
    output: str | Path | None = None,
    overwrite: bool = False,
    backend: str | Backend = "tcp",
    params: Mapping[str, Any] | None = None,
    keep_pairs: bool = True,
    progress: Callable[[str], None] = lambda step: None,
    **settings: Any,
) -> Calibration:
    """Measure real workers, and what a job costs on them, into a cluster for the simulator.

    The settings say which workers, as for `mrsim.run`. If `cluster` is one that was measured
    before, only the job's cost is measured and added to it. `output` is a cluster file to write.
    """
    engine = find_backend(backend)
    chosen = engine.settings(settings)
    _check(chosen, engine, output, overwrite)
    loaded = _load(job, input, params)
    reading: dict[str, Any] = {"encoding": chosen.encoding, "memory_bytes": chosen.memory}
    plan = loaded and partial(make_plan, loaded, input, keep_pairs=keep_pairs, **reading)
    size_bytes = sum(split.size_bytes for split in plan(reduces=1).splits) if plan else 0
    if plan and not size_bytes:
        raise MrsimError("The input is empty, so there is no cost to measure. Give a real one.")
    cluster, cost = engine.cluster(chosen), None
    if cluster.overheads and not loaded:
        raise MrsimError(
            f"The cluster {cluster.name} is measured already. Give a job and its input to add "
            "their cost, or leave out --cluster to measure afresh."
        )
    prober = Prober(engine, {k: v for k, v in chosen.given().items() if k not in _READING})
    with engine.keep_workers(chosen):
        if not cluster.overheads:
            cluster = _measure_hardware(prober, progress)
        if loaded and plan:
            progress(f"the cost of {loaded.name}")
            cost = _rounded(measure_cost(prober, cluster, plan, size_bytes))
            cluster = replace(cluster, costs=cluster.costs | {loaded.name: cost})
    if output is not None:
        cluster = replace(cluster, name=Path(output).stem)
        note = f"\n{PACED_NOTE}" if is_paced(chosen.given()) else ""
        comment = f"Measured by `mrsim calibrate` on {time.strftime('%Y-%m-%d')}.{note}"
        write_cluster(cluster, Path(output).expanduser(), comment)
    return Calibration(cluster, cost)


def is_paced(settings: Mapping[str, Any]) -> bool:
    return bool(settings.get("pace") or settings.get("pace_disk"))


def _check(chosen: Settings, engine: Backend, output: str | Path | None, overwrite: bool) -> None:
    if engine.simulated or not engine.schedules:
        raise MrsimError(f"The {engine.name} backend has no workers to measure. Use tcp.")
    usable = {*chosen.cluster_names(), *_READING, "task_timeout_s"}
    for name in chosen.given().keys() - usable:
        raise MrsimError(f"`{name}` belongs to one run, not to a cluster. Leave it out.")
    if output is None:
        return
    path = Path(output).expanduser()
    adds = isinstance(chosen.cluster, str | Path) and Path(chosen.cluster).expanduser().resolve()
    check_target(path, overwrite or adds == path.resolve())


def _load(job: Any, input: Any, params: Mapping[str, Any] | None) -> Job | None:
    if (job is None) != (input is None):
        raise MrsimError("A job's cost is measured on its input. Give both, or neither.")
    loaded = None if job is None else load_job(job, params)
    if isinstance(loaded, Chain):
        raise MrsimError(f"{loaded.name} is a chain of jobs. Calibrate each job on its own input.")
    return loaded


def measure_network(backend: Backend, settings: dict[str, Any]) -> Cluster:
    """The workers with their racks and the rates of their links, and nothing else measured."""
    prober = Prober(backend, settings)
    return _rounded(measure_links(prober, _first_header(prober).cluster)[0])


def _first_header(prober: Prober) -> Header:
    """Only a job's trace has the racks and slots that the workers turn out to have."""
    first = prober.backend.cluster(prober.backend.settings(prober.settings)).machines[0].name
    return prober.run(Job(lambda n, _: [(n, n)], name="probe"), [(first, 0)]).result.trace.header


def _measure_hardware(prober: Prober, progress: Callable[[str], None]) -> Cluster:
    progress("starting workers")
    header = _first_header(prober)
    cluster, given = header.cluster, header.settings  # an open cluster's settings among them
    progress("cores and disks")
    found = measure_machines(prober, cluster.machines, disks=not given.get("pace_disk"))
    cluster = replace(cluster, machines=found.machines)
    by_rename = found.started_here and not is_paced(given)
    progress("links")
    if given.get("pace"):  # what is paced has the rate that it was given
        ends = cluster.machines[0], cluster.machines[-1]
        byte_s = shuffle_rates(prober, [ends, ends[::-1]]).cpu_s_per_byte
    else:
        cluster, byte_s = measure_links(prober, cluster)
    to_master = sum(machine.link_bytes_per_s for machine in cluster.machines)
    if not by_rename and not given.get("pace"):
        to_master = master_rate(prober, cluster)
    progress("tasks and start-up")
    tasks, runner_s, worker_s = task_costs(prober, cluster), 0.0, 0.0
    if not found.in_this_process:  # these probes end the process that runs them
        runner_s = runner_start_s(prober, cluster)
        # The master cannot crash a worker that it did not start.
        worker_s = runner_s if given.get("by_hand") else worker_start_s(prober, cluster)
    overheads = Overheads(
        task_s=tasks.task_s,
        message_s=message_s(prober, cluster),
        output_s=tasks.output_s,
        request_s=tasks.request_s,
        transfer_s_per_byte=byte_s,
        runner_start_s=runner_s,
        worker_start_s=worker_s,
        master_event_s=tasks.master_event_s,
        master_host=found.master_host,
        master_bytes_per_s=to_master,
        disks_cached=not given.get("pace_disk"),
        output_by_rename=by_rename,
        probe_rate=found.probe_rate,
        core_share=found.core_share,
    )
    fixed = {"job_startup_s": 0, "rollout_s": 0, "task_startup_s": 0, "output_replicas": 1}
    return _rounded(replace(cluster, overheads=overheads, latency_s=tasks.latency_s, **fixed))


def _rounded(measured: T) -> T:
    """To four figures, which is more than any of them is good for."""
    decoder = msgspec.json.Decoder(float_hook=lambda text: float(f"{float(text):.4g}"))
    return msgspec.convert(decoder.decode(msgspec.json.encode(measured)), type(measured))
