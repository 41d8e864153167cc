import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mrsim.cli.common.guards import guarded
from mrsim.cli.common.options import (
    Json,
    Overwrite,
    Params,
    parse_params,
    takes,
    typed,
    with_settings,
)
from mrsim.cli.common.output import print_facts, print_json
from mrsim.settings import every_setting
from mrsim.units import format_bytes, plural

if TYPE_CHECKING:
    from mrsim.cluster.model import Cluster

_OFFERED = every_setting().cluster_names() - {"blocks", "status", "status_port"}


@with_settings(every_setting().names() - _OFFERED - {"encoding", "memory"})
def command(
    output: Annotated[Path, takes("FILE", "The cluster file to write.", "--output", "-o")] = Path(
        "cluster.toml"
    ),
    job: Annotated[str | None, typer.Argument(help="A job whose CPU cost to measure.")] = None,
    inputs: Annotated[
        list[str] | None, typer.Argument(metavar="INPUT", help="Input to take samples of.")
    ] = None,
    overwrite: Overwrite = False,
    param: Params = None,
    as_json: Json = False,
    **settings: Any,
) -> None:
    """Measure real workers into a cluster file, with which the simulator predicts them.

    With --cluster and a file from an earlier calibration, add one more job's cost to it.
    """
    from mrsim.calibration.api import PACED_NOTE, calibrate, is_paced

    with guarded():
        cluster, _ = calibrate(
            job,
            inputs or None,
            output=output,
            overwrite=overwrite,
            params=parse_params(param),
            keep_pairs=False,
            progress=lambda step: print(f"Calibrating: {step}", file=sys.stderr, flush=True),
            **typed(settings),
        )
    if as_json:
        print_json(cluster)
        return
    print_facts(_rows(cluster))
    if is_paced(settings):
        print(PACED_NOTE)
    print(f"Predict a run with: mrsim run {job or 'JOB'} INPUT -o DIR --cluster {output}")


def _rows(cluster: "Cluster") -> dict[str, str]:
    machines, costs = cluster.machines, cluster.overheads
    assert costs

    def rates(values: list[float]) -> str:
        ends = dict.fromkeys(format_bytes(value) for value in (min(values), max(values)))
        return " to ".join(ends) + "/s"

    def ms(time_s: float) -> str:
        return f"{time_s * 1000:.3g} ms"

    cores = {machine.host or machine.name: machine.cores for machine in machines}
    racks = len(cluster.racks())
    rows = {
        "workers": f"{len(machines):,} in {plural(racks, 'rack')}, on {plural(len(cores), 'host')} "
        f"with {sum(cores.values()):.3g} cores",
        "disks": rates([machine.disk_bytes_per_s for machine in machines]),
        "links": rates([machine.link_bytes_per_s for machine in machines]),
        "uplinks": rates([link.bytes_per_s for link in cluster.switch_links()]),
        "output": "renamed in place"
        if costs.output_by_rename
        else f"{rates([costs.master_bytes_per_s])} to the master",
        "a transfer": f"{ms(costs.request_s)} and {ms(costs.transfer_s_per_byte * 1e6)} a MB "
        "of CPU at each end",
        "a task": f"{ms(costs.task_s)} of the worker's CPU, {ms(costs.master_event_s)} of the "
        "master's",
        "start-up": f"a runner {ms(costs.runner_start_s)}, a worker {ms(costs.worker_start_s)}",
        "jobs": ", ".join(cluster.costs) or "none: name a job and its input to measure its cost",
    }
    return {name: text for name, text in rows.items() if name != "uplinks" or racks > 1}
