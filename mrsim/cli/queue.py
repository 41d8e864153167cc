from typing import TYPE_CHECKING, Annotated, Any

import typer

from mrsim.cli.common.guards import guarded
from mrsim.cli.common.options import Json, Overwrite, takes, typed, with_settings
from mrsim.cli.common.output import print_caveats, print_facts, print_json, progress_count
from mrsim.display import in_columns
from mrsim.errors import MrsimError
from mrsim.settings import RecordSettings
from mrsim.units import format_seconds, plural

if TYPE_CHECKING:
    from mrsim.queueing.result import QueueResult

JOBS_SHOWN, FAILURES_SHOWN = 30, 5
_OF_ONE_JOB = {"checkpoint", "resume", "status", "status_port"}


@with_settings(RecordSettings.names() | _OF_ONE_JOB)
def command(
    file: Annotated[
        str, typer.Argument(help="A TOML list of jobs, a SWIM or Rumen trace, or `facebook`.")
    ],
    sharing: Annotated[str, takes("NAME|FILE", "fifo, fair, fixed, fixed:N, or a file.")] = "fifo",
    first: Annotated[str | None, takes("N", "Only the first N jobs.")] = None,
    alone: Annotated[
        bool | None,
        typer.Option(help="Run each job alone too, for its slowdown. By default in a short queue."),
    ] = None,
    overwrite: Overwrite = False,
    backend: Annotated[str, takes("NAME", "sim, or tcp for real workers.")] = "sim",
    as_json: Json = False,
    **settings: Any,
) -> None:
    """Run many jobs on one cluster."""
    from mrsim.queueing.api import queue

    options: dict[str, Any] = {"alone": alone, "overwrite": overwrite, "backend": backend}
    with guarded(), progress_count("jobs", quiet_s=5) as progress:
        options |= typed(settings)
        result = queue(file, sharing=sharing, first=first, progress=progress, **options)
    if as_json:
        print_json(result.to_dict())
    else:
        _print_tables(result)
    print_caveats(*(job.trace.header for job in result.jobs))
    if failed := result.failed:
        lines = [f"{job.name}: {job.error}" for job in failed[:FAILURES_SHOWN]]
        total = plural(len(result.jobs), "job")
        raise MrsimError("\n".join([f"{len(failed):,} of {total} did not finish.", *lines]))


def _print_tables(result: "QueueResult") -> None:
    header = result.jobs[0].trace.header
    jobs, machines = (
        plural(len(result.jobs), "job"),
        plural(len(header.cluster.machines), "machine"),
    )
    facts = {"queue": f"{jobs} on {machines}, shared by {result.sharing}"}
    facts["makespan"] = f"{result.makespan_s:,.2f} s ({header.clock})"
    if result.predicted:
        facts["predicted"] = _prediction(result, result.predicted)
    facts |= {"crashes": f"{result.crashes:,}", "local reads": f"{result.local_fraction:.1%}"}
    print_facts(facts)
    if len(result.jobs) <= JOBS_SHOWN:
        rows = [["job", "maps", "submitted", "waiting", "response", "slowdown", "local"]]
        for job in result.jobs:
            times = map(format_seconds, (job.submitted_s, job.waiting_s, job.response_s))
            slowdown = _ratio(job.slowdown) if job.finished else job.outcome
            rows.append([job.name, f"{job.maps:,}", *times, slowdown, f"{job.local_fraction:.0%}"])
        print("", *in_columns(rows), sep="\n")
    rows = [["maps", "jobs", "mean wait", "mean response", "median", "95%", "slowdown", "local"]]
    for row in result.by_size():
        times = map(format_seconds, (row[name] for name in row if name.endswith("_s")))
        shares = _ratio(row["mean_slowdown"]), f"{row['local_fraction']:.0%}"
        rows.append([row["maps"], f"{row['jobs']:,}", *times, *shares])
    print("", *in_columns(rows), sep="\n")


def _prediction(result: "QueueResult", predicted: "QueueResult") -> str:
    if predicted.failed or result.failed:  # the time of a job that failed compares with nothing
        return f"{predicted.makespan_s:,.2f} s, with {plural(len(predicted.failed), 'job')} failing"
    error = predicted.makespan_s / result.makespan_s - 1
    simulated, emulated = (sum(job.response_s for job in each.jobs) for each in (predicted, result))
    responses = f"mean response {simulated / emulated - 1:+z.1%}"
    return f"{predicted.makespan_s:,.2f} s ({error:+z.1%}), {responses}"


def _ratio(value: float | None) -> str:
    return "-" if value is None else f"{value:,.2f}"
