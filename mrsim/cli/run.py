import gc
from pathlib import Path
from typing import Annotated, Any

from mrsim_tcp.settings import OF_EMULATION

from mrsim.cli.common.guards import guarded
from mrsim.cli.common.options import (
    BackendName,
    Inputs,
    JobName,
    Json,
    Overwrite,
    Params,
    parse_params,
    takes,
    typed,
    with_settings,
)
from mrsim.cli.common.output import print_result, progress_bars


@with_settings(OF_EMULATION)
def command(
    job: JobName,
    inputs: Inputs,
    output: Annotated[Path, takes("DIR", "A new folder.", "--output", "-o")],
    overwrite: Overwrite = False,
    backend: BackendName = "sim",
    param: Params = None,
    as_json: Json = False,
    **settings: Any,
) -> None:
    """Run one job on real data."""
    from mrsim.runtime.api import run
    from mrsim.runtime.backend import find_backend

    engine = find_backend(backend)
    gc.freeze()  # as in `main`, but before the job loads: its files must still close at exit
    with guarded(), progress_bars() as listeners:
        result = run(
            job,
            inputs,
            output=output,
            overwrite=overwrite,
            backend=engine,
            params=parse_params(param),
            keep_pairs=False,
            listeners=listeners,
            **typed(settings),
        )
    print_result(result, as_json)
