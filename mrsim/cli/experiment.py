import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from mrsim.cli.common.guards import guarded
from mrsim.cli.common.options import (
    Json,
    Overwrite,
    Params,
    Processes,
    Scheduler,
    parse_params,
    takes,
    with_settings,
)
from mrsim.cli.common.output import print_json, progress_count
from mrsim.errors import MrsimError
from mrsim.settings import RecordSettings

RESULTS = Path("mrsim-results")
_WHAT = (
    "failures (the default), granularity, locality, backups, combiner, sharing, late, paper, or a "
    "TOML file."
)


@with_settings(RecordSettings.names() | {"checkpoint", "resume", "spark_master"})
def command(
    source: Annotated[str | None, typer.Argument(metavar="NAME|FILE", help=_WHAT)] = None,
    backend: Annotated[
        str, takes("NAME", "sim, or tcp to predict each run and then measure it.")
    ] = "sim",
    job: Annotated[str | None, takes("NAME|FILE", "The job. By default wordcount.")] = None,
    param: Params = None,
    input: Annotated[
        list[str] | None, takes("PATH", "Files, folders, globs. By default made-up text.")
    ] = None,
    input_size: Annotated[
        str | None, takes("SIZE", "The size that the input stands for in a simulation.")
    ] = None,
    sharing: Annotated[
        str | None, takes("NAME|FILE", "Where arms run a queue: fifo, fair, fixed, or a file.")
    ] = None,
    seeds: Annotated[
        str | None, takes("N", "Runs of each arm. By default as many as the findings need.")
    ] = None,
    time_limit_s: Annotated[
        str | None, takes("SECONDS", "Without --seeds, add no more seeds after this long.")
    ] = None,
    full: Annotated[
        bool, typer.Option("--full", help="Print every table, even past one screen.")
    ] = False,
    output: Annotated[
        Path | None, takes("DIR", f"By default a folder in {RESULTS}.", "--output", "-o")
    ] = None,
    overwrite: Overwrite = False,
    processes: Processes = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
    **settings: Any,
) -> None:
    """Compare arms over many seeds: a table, a CSV and a figure."""
    from mrsim.experiments.api import experiment

    settings |= {"job": job, "params": parse_params(param) or None, "input_size": input_size}
    settings |= {"sharing": sharing, "seeds": seeds, "time_limit_s": time_limit_s}
    settings["input"] = input[0] if input and len(input) == 1 else input or None
    try:
        with guarded(), progress_count("runs") as progress:
            result = experiment(
                source,
                backend=backend,
                output=output,
                under=RESULTS,
                overwrite=overwrite,
                scheduler=scheduler,
                processes=processes,
                progress=progress,
                **settings,
            )
    except KeyboardInterrupt:
        print("Stopped. The same command goes on from the finished runs.", file=sys.stderr)
        raise
    if as_json:
        print_json(result.to_json())
    else:
        print(f"{result.text(full)}\nSaved in {result.folder}: runs.csv, figure.png, report.html")
    if not result.ok:
        raise MrsimError("not every run finished correctly. See the notes.")
