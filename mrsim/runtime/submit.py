"""The steps of every run, with or without data: describe it, then see it through."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import gettempdir
from typing import Any

from msgspec.structs import replace

from mrsim.cluster.blocks import place_blocks
from mrsim.cluster.model import Cluster
from mrsim.core.names import JobSpec
from mrsim.datapath.plan import Plan
from mrsim.datapath.store import OutputStore
from mrsim.errors import MrsimError
from mrsim.files import naming
from mrsim.runtime.backend import Backend
from mrsim.runtime.description import Description
from mrsim.runtime.driver import Driver, Listener, limit_on_calls
from mrsim.runtime.jobfaults import faults_for, surviving
from mrsim.runtime.masters import master_factory
from mrsim.runtime.progress import notebook_bars
from mrsim.runtime.receipts import excerpt
from mrsim.runtime.result import JobFailed
from mrsim.settings import OF_MASTER, Settings
from mrsim.trace import Trace, check
from mrsim.trace.records import Ended
from mrsim.trace.trace import encode_lines
from mrsim.usercode.errors import DISK_FULL
from mrsim.usercode.timeout import TaskTimeout
from mrsim.workloads.model import Sizes, TracedSizes


def describe(
    name: str,
    work: Plan | Sizes,
    maps: int,
    reduces: int,
    backend: Backend,
    cluster: Cluster,
    settings: Settings,
    previous: Trace | None = None,
) -> Description:
    """`previous` is the trace of the job before this one in a chain."""
    inherited, new = faults_for(cluster, settings, previous)
    racks = {machine.name: machine.rack for machine in cluster.machines}
    return Description(
        work=work,
        name=name,
        backend=backend.name,
        simulated=backend.simulated,
        has_master=backend.schedules,
        settings=settings,
        cluster=cluster,
        spec=job_spec(work, maps, reduces, surviving(cluster, inherited), racks, settings),
        faults=(*inherited, *new),
        inherited=inherited,
        make_master=master_factory(settings, cluster),
    )


def job_spec(
    work: Plan | Sizes,
    maps: int,
    reduces: int,
    living: Cluster,
    racks: dict[str, str],
    settings: Settings,
) -> JobSpec:
    """The input is placed on the `living` machines. `racks` has the others too."""
    spec = JobSpec(
        maps=maps,
        reduces=reduces,
        replicas=place_blocks(living, maps, settings.seed),
        split_bytes=_split_bytes(work, maps, settings),
        racks=racks,
        timing=living.timing,
        max_attempts=settings.max_attempts,
        skip_bad_records=settings.skip_bad_records,
    )
    return spec if settings.slow_start is None else replace(spec, slow_start=settings.slow_start)


def _split_bytes(work: Plan | Sizes, maps: int, settings: Settings) -> tuple[int, ...]:
    if isinstance(work, TracedSizes):  # it was scaled as it was read
        return tuple(round(task.bytes_in) for task in work.maps)
    if isinstance(work, Sizes):
        sizes = work.workload.split_bytes(work.input_bytes, maps, settings.seed)
    else:
        sizes = [split.size_bytes for split in work.splits]
    return tuple(round(size * (settings.scale or 1)) for size in sizes)


def submit(
    backend: Backend, run: Description, store: OutputStore | None, listeners: Iterable[Listener]
) -> Driver:
    """Run the job to its end. Raises JobFailed unless its commits are fit to publish."""
    settings, limit = run.settings, limit_on_calls()
    driver = Driver(run, store, listeners, limit)
    with ExitStack() as stack:
        if settings.given().keys() & OF_MASTER:
            stack.enter_context(limit)
        if settings.trace:
            writer = _trace_writer(Path(settings.trace), live=not backend.simulated)
            driver.listeners.append(stack.enter_context(writer))
        if bars := stack.enter_context(notebook_bars()):
            driver.listeners.append(bars.listen)
        try:
            backend.execute(driver)
        except OSError as error:
            if error.errno not in DISK_FULL:
                raise
            raise MrsimError(
                f"The disk is full: {error.strerror} at {error.filename or gettempdir()}. "
                "Free some space, or point TMPDIR at a larger disk."
            ) from None
        except TaskTimeout as timeout:
            _end_at(timeout, driver)
    assert driver.verdict is not None
    if driver.verdict.outcome != "finished":
        raise _failure(driver.verdict.error, driver.trace)
    if settings.coordinator is not None and (broken := check(driver.trace)):
        raise JobFailed(f"The coordinator broke a rule. {broken[0]}", driver.trace)
    if isinstance(run.work, Plan):
        run.work.check_input()
    return driver


def _end_at(timeout: TaskTimeout, driver: Driver) -> None:
    """Close the trace of a backend that runs attempts in this process, and was stuck in one."""
    now, error = driver.trace.duration_s, str(timeout)
    driver.record(Ended(now, timeout.attempt, "failed", error=error, by_user=True, log=timeout.log))
    driver.end(now, "failed", error)
    driver.close()


def _failure(message: str, trace: Trace) -> JobFailed:
    """With a note of what the last attempt to fail had printed."""
    failure = JobFailed(message, trace)
    for ended in [ended for ended in trace.of(Ended) if ended.by_user][-1:]:
        if ended.log.strip() and ended.log.strip().splitlines()[-1] not in message:
            failure.add_note(excerpt(ended.attempt, ended.log))
    return failure


@contextmanager
def _trace_writer(path: Path, live: bool) -> Iterator[Listener]:
    try:
        if path.is_file() and path.stat().st_size and not Trace.is_stored_at(path):
            raise MrsimError(f"{path} exists and is no trace. Give --trace another name.")
        file = path.open("wb", buffering=0 if live else -1)
    except OSError as error:
        raise MrsimError(f"Cannot write {path}: {error.strerror}. Check --trace.") from None

    def write(record: Any) -> None:
        with naming(path):
            file.writelines([encode_lines([record])])

    try:
        yield write
    finally:
        with naming(path):
            file.close()
