"""`mrsim.simulate`."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from mrsim.errors import MrsimError
from mrsim.runtime.backend import PREDICTOR, Backend, find_backend
from mrsim.runtime.description import Description
from mrsim.runtime.driver import Listener
from mrsim.runtime.result import JobFailed, Result
from mrsim.runtime.submit import describe, submit
from mrsim.settings import MAX_MAPS, MAX_REDUCES, DataSettings, RecordSettings, Settings, flag_of
from mrsim.trace import Trace
from mrsim.units import format_bytes, parsed, size_bytes
from mrsim.usercode.copying import Snapshot
from mrsim.workloads.model import Sizes, Workload, load_workload

SPLIT_BYTES = 64 * 2**20  # §3.4
PARTITION_BYTES = 250e6  # as in the paper's sort
MAX_INPUT_BYTES = 10**15
NEED_DATA = DataSettings.names() | {"save_workload"}


def simulate(
    workload: str | Path | Workload | Mapping[str, Any],
    input_size: str | float = "10GB",
    *,
    backend: str | Backend = "sim",
    listeners: Iterable[Listener] = (),
    expected_s: float | None = None,
    **settings: Any,
) -> Result:
    """Simulate a job from its sizes alone, with no data.

    `workload` is `sort`, `grep`, `wordcount`, a workload file, a `Workload` or a dict of its
    fields. `input_size` is in bytes, or text such as `"1TB"`. The other keywords are the options
    of `mrsim simulate`, such as `cluster`, `machines`, `maps`, `reduces` and `fail_rate`.

    A backend with real workers emulates the run. It is simulated first, as `result.predicted`,
    unless `expected_s` gives the makespan that was predicted already.
    """
    engine = find_backend(backend)
    if not engine.runs_workloads:
        raise MrsimError(f"The {engine.name} backend runs jobs on real data. Use `mrsim run`.")
    chosen, model = engine.settings(settings), load_workload(workload)
    for name in sorted(chosen.given().keys() & NEED_DATA):
        raise MrsimError(
            f"{flag_of(name)} has no meaning without data. Leave it out, or use `run`."
        )
    sizes, maps, reduces = workload_shape(model, input_size, chosen)
    cluster = engine.cluster_for_workload(chosen)
    description = describe(model.name, sizes, maps, reduces, engine, cluster, chosen)
    predicted = None
    if not engine.simulated and expected_s is None:
        predicted = _predict(description)
        expected_s = predicted.duration_s
    description = replace(description, expected_s=expected_s)
    return Result(submit(engine, description, None, listeners).trace, predicted=predicted)


def workload_shape(
    model: Workload, input_size: str | float, chosen: Settings
) -> tuple[Sizes, int, int]:
    """The workload on its input, with M and R."""
    size = parsed(size_bytes, input_size, "--input-size")
    if not 1 <= size * (chosen.scale or 1) <= MAX_INPUT_BYTES:
        raise MrsimError(
            f"The input must be from 1 B to {format_bytes(MAX_INPUT_BYTES)}. "
            "Change --input-size or --scale."
        )
    maps = chosen.maps or math.ceil(size / SPLIT_BYTES)
    if maps > MAX_MAPS:
        raise MrsimError(
            f"{format_bytes(size)} makes {maps:,} splits of 64 MiB, and the limit is "
            f"{MAX_MAPS:,}. Lower --input-size, or give --maps."
        )
    reduces = 0 if chosen.reduces is None and model.map_only else chosen.reduces
    if reduces is None:
        reduces = min(max(1, math.ceil(size * model.shuffle_ratio / PARTITION_BYTES)), MAX_REDUCES)
    return Sizes(model, size), maps, reduces


def _predict(run: Description) -> Trace:
    """The same run on the simulator, with its own copy of the user's policies."""
    simulator = find_backend(PREDICTOR)
    shared = Settings.names() - RecordSettings.names()
    given = {name: value for name, value in run.settings.given().items() if name in shared}
    with Snapshot(given).copy() as settings:
        shape = run.spec.maps, run.spec.reduces, simulator, run.cluster
        description = describe(run.name, run.work, *shape, simulator.settings(settings))
        try:
            return submit(simulator, description, None, ()).trace
        except JobFailed as failure:  # the real workers will show whether they fail too
            end = failure.trace and failure.trace.end
            if failure.trace is None or not end or end.outcome == "broken":
                raise  # an error in the user's code needs no workers to show it
            return failure.trace
