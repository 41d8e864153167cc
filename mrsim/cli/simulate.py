from typing import Annotated, Any

import typer

from mrsim.cli.common.guards import guarded
from mrsim.cli.common.options import Json, takes, typed, with_settings
from mrsim.cli.common.output import print_result, progress_bars
from mrsim.settings import DataSettings

_NOT_OFFERED = DataSettings.names() | {
    "max_attempts", "save_workload", "checkpoint", "resume", "blocks", "worker", "spark_master",
}  # fmt: skip


@with_settings(_NOT_OFFERED)
def command(
    workload: Annotated[str, typer.Argument(help="sort, grep, wordcount or a workload file.")],
    input_size: Annotated[str, takes("SIZE", "Such as 1TB.")] = "10GB",
    backend: Annotated[str, takes("NAME", "sim, or tcp to emulate it on real workers.")] = "sim",
    as_json: Json = False,
    **settings: Any,
) -> None:
    """Simulate a job from its sizes alone, with no data."""
    from mrsim.runtime.simulation import simulate

    with guarded(), progress_bars() as listeners:
        result = simulate(
            workload, input_size, backend=backend, listeners=listeners, **typed(settings)
        )
    print_result(result, as_json)
