import sys
from typing import Annotated, Any

import typer
from mrsim_tcp.settings import OF_EMULATION

from mrsim.cli.common.guards import guarded
from mrsim.cli.common.options import BackendName, Json, Overwrite, typed, with_settings
from mrsim.cli.common.output import print_result, progress_bars


@with_settings(OF_EMULATION | {"encoding", "skip_bad_records"})
def command(
    arguments: Annotated[
        list[str],
        typer.Argument(
            metavar="HADOOP_FLAGS",
            help="-input PATH -output DIR -mapper CMD -reducer CMD, and -combiner, -partitioner, "
            "-numReduceTasks, -files, -file, -archives, -cmdenv, -lazyOutput, -D NAME=VALUE.",
        ),
    ],
    overwrite: Overwrite = False,
    verbatim: Annotated[
        bool, typer.Option("--verbatim", help="Act as madoop does: add no tab, skip subfolders.")
    ] = False,
    check_order: Annotated[
        bool,
        typer.Option(
            "--check-order", help="Run each reducer twice, to see if it relies on sorted values."
        ),
    ] = False,
    backend: BackendName = "sim",
    as_json: Json = False,
    **settings: Any,
) -> None:
    """Run Hadoop Streaming scripts, with Hadoop's own flags.

    By default there is one reduce task, and a map task for each file or 10 MiB of one.
    """
    from mrsim.streaming import run
    from mrsim.streaming.errors import LaunchError

    try:
        with guarded(), progress_bars() as listeners:
            result = run(
                arguments,
                backend=backend,
                overwrite=overwrite,
                verbatim=verbatim,
                check_order=check_order,
                listeners=listeners,
                **typed(settings),
            )
    except LaunchError as error:
        print(f"Error: {error}", file=sys.stderr)
        raise typer.Exit(error.status) from None
    print_result(result, as_json)


command.context_settings = {"ignore_unknown_options": True}  # type: ignore[attr-defined]
