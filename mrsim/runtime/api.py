"""`mrsim.run`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mrsim.core.names import MAP, REDUCE
from mrsim.jobs.job import Job
from mrsim.jobs.loading import load_job
from mrsim.jobs.plan import make_plan
from mrsim.jobs.store import OutputStore
from mrsim.runtime.backend import Backend, find_backend
from mrsim.runtime.driver import Listener
from mrsim.runtime.result import Result
from mrsim.runtime.submit import prepare, submit
from mrsim.settings import Settings


def run(
    job: Job | str | Path,
    input: Any,
    *,
    output: str | Path | None = None,
    overwrite: bool = False,
    backend: str | Backend = "sim",
    params: dict[str, str] | None = None,
    keep_pairs: bool = True,
    listeners: Iterable[Listener] = (),
    **settings: Any,
) -> Result:
    """Run one job, and return its output with its trace.

    `job` is a `Job`, a job file or a built-in name, the last two with their `params`. `input`
    is a path, a glob, a list of those, an earlier result or `mrsim.records([...])`. Each
    listener is called with every line of the trace as it is made. The other keywords are the
    options of `mrsim run`, such as `machines`, `maps`, `reduces`, `fail_rate` and `seed`.
    """
    chosen, engine = Settings.of(settings), find_backend(backend)
    if not isinstance(job, Job):
        job = load_job(str(job), params or {})
    cluster = engine.cluster(chosen)
    plan = make_plan(
        job,
        input,
        maps=chosen.maps,
        reduces=chosen.reduces,
        encoding=chosen.encoding,
        memory_bytes=chosen.memory,
        keep_pairs=keep_pairs,
    )
    submission = prepare(job.name, len(plan.splits), plan.program.reduces, engine, cluster, chosen)
    store = OutputStore(plan, None if output is None else Path(output), overwrite)
    submission.plan, submission.store = plan, store
    submission.listeners += listeners
    try:
        driver = submit(engine, submission)
        return Result(driver.trace, store.publish(driver.results(MAP), driver.results(REDUCE)))
    except BaseException:
        store.discard()
        raise
