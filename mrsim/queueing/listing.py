"""The jobs of a queue: from a TOML file, a list of dicts, or a published trace."""

import glob
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from functools import lru_cache
from itertools import islice
from pathlib import Path
from random import Random
from typing import Any

from mrsim import units
from mrsim.cluster.model import Cluster
from mrsim.datapath.plan import Plan, make_plan
from mrsim.datapath.store import check_output
from mrsim.errors import MrsimError
from mrsim.files import read_toml, suggest
from mrsim.formats.paths import matching
from mrsim.jobs.job import Job
from mrsim.jobs.loading import load_job
from mrsim.runtime.simulation import workload_shape
from mrsim.settings import OF_MASTER, DataSettings, Settings, TaskSettings, flag_of
from mrsim.workloads import facebook
from mrsim.workloads.model import Sizes, load_workload
from mrsim.workloads.traces import TracedJob, read_trace

VERSION = 1
MAX_JOBS = 100_000
MAX_TASKS = 2_000_000  # each keeps about a kilobyte of trace


@dataclass(frozen=True)
class TraceWindow:
    """A trace is cut into windows of this length, and the seed picks one that has jobs."""

    path: Path
    length_s: float


JobSource = str | os.PathLike[str] | TraceWindow | Iterable[Mapping[str, Any]]

_OWN_SETTINGS = TaskSettings.names() - {"task_timeout_s"} | OF_MASTER | {"slow_start", "scale"}
_COMMON = _OWN_SETTINGS | {"name", "submitted_s", "pool", "weight"}
_KEYS = {
    "workload": _COMMON | {"workload", "input_size"},
    "job": _COMMON | DataSettings.names() | {"job", "input", "params", "output"},
}


@dataclass(frozen=True, kw_only=True)
class QueuedJob:
    name: str
    submitted_s: float
    work: Plan | Sizes
    maps: int
    reduces: int
    pool: str = ""
    weight: float = 1.0
    settings: Mapping[str, Any] = field(default_factory=dict)  # in place of the queue's
    output: Path | None = None
    seed: int = 0

    @property
    def input_bytes(self) -> int:
        if isinstance(self.work, Sizes):
            return self.work.input_bytes
        return sum(split.size_bytes for split in self.work.splits)


def own_settings(settings: Settings, own: Mapping[str, Any]) -> Settings:
    """A job that names a coordinator or a policy does not get the queue's other choice."""
    cleared = OF_MASTER if "coordinator" in own else {"coordinator"} if OF_MASTER & {*own} else ()
    changes: dict[str, Any] = {**dict.fromkeys(cleared), **own}
    return replace(settings, **changes) if changes else settings


def is_made_up(source: object) -> bool:
    return isinstance(source, str) and source.strip().lower() == facebook.NAME


def is_trace(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() != ".toml"


def read_jobs(
    source: JobSource,
    first: int | None,
    settings: Settings,
    cluster: Callable[[], Cluster],
    overwrite: bool,
) -> tuple[list[QueuedJob], Mapping[str, Any]]:
    """The source's `first` jobs, sorted by their arrival, and the weights that it gives pools."""
    pools: Mapping[str, Any] = {}
    found: Iterator[QueuedJob]
    if isinstance(source, TraceWindow) or is_trace(source):
        found = _traced(source, settings)
    elif not isinstance(source, str | os.PathLike):
        if not isinstance(source, Iterable) or isinstance(source, Mapping):
            raise MrsimError("Give a queue as a file, or as a list with a dict for each job.")
        found = _listed(_counted(source, first), "Job", Path(), settings, cluster, overwrite)
    else:
        table = read_toml(path := Path(units.path(source)), VERSION)
        tables, pools = table.pop("job", []), table.pop("pools", {})
        if table or not isinstance(tables, list):
            raise MrsimError(
                f"{path}: unexpected {next(iter(table), '[job]')!r}. Start each job with a line "
                "that says [[job]], and give the cluster's settings as options."
            )
        tables = _counted(tables, first)
        found = _listed(tables, f"{path}, job", path.parent, settings, cluster, overwrite)
    jobs, tasks = list[QueuedJob](), 0
    for job in islice(found, first):
        tasks += job.maps + job.reduces
        if tasks > MAX_TASKS or len(jobs) == MAX_JOBS:
            remedy = f"Run the start of it with --first {len(jobs)}." if jobs else "Use simulate."
            raise MrsimError(
                f"A queue holds up to {MAX_JOBS:,} jobs and {MAX_TASKS:,} tasks, and this one is "
                f"past that at {job.name}. {remedy}"
            )
        # Each job draws its own places for its input. The first has those of a run by itself.
        jobs.append(replace(job, seed=(settings.seed + len(jobs) * 1_000_000_007) % 2**63))
    if not jobs and is_trace(source):
        raise MrsimError(
            f"{source} has no jobs of a SWIM or Rumen trace. If it lists your own jobs, write a "
            "[[job]] table for each, and end its name in .toml."
        )
    if not jobs:
        raise MrsimError(
            "The queue has no jobs. Give a .toml file with a [[job]] table for each, or a SWIM or "
            "Rumen trace."
        )
    _check_outputs(jobs)
    return sorted(jobs, key=lambda job: job.submitted_s), pools


def _counted(tables: Iterable[Any], first: int | None) -> list[Any]:
    """Too long a list is refused before any job is loaded."""
    taken = list(islice(tables, first or MAX_JOBS + 1))
    if len(taken) > MAX_JOBS:
        raise MrsimError(f"A queue holds up to {MAX_JOBS:,} jobs. Run fewer with --first.")
    return taken


def pool_weights(jobs: list[QueuedJob], given: object) -> dict[str, float]:
    if not isinstance(given, Mapping):
        raise MrsimError("Give the pools as a table of names and weights, such as research = 2.")
    weights = dict.fromkeys((job.pool for job in jobs), 1.0)
    for name, weight in given.items():
        weights[name] = units.parsed(units.positive, weight, f"The weight of the pool {name!r}")
    for job in jobs:
        if given and job.pool and job.pool not in given:
            raise MrsimError(f"{job.name} names an unknown pool. {suggest(job.pool, given)}")
    return weights


def _check_outputs(jobs: list[QueuedJob]) -> None:
    folders = sorted((job.output.resolve(), job.name) for job in jobs if job.output)
    for (folder, name), (later, other) in zip(folders, folders[1:], strict=False):  # noqa: RUF007
        if later.is_relative_to(folder):
            raise MrsimError(
                f"{name} and {other} both write in {folder}. Give each its own output."
            )
    read = {
        p.resolve(): job.name for job in jobs if isinstance(job.work, Plan) for p in job.work.paths
    }
    for folder, name in folders:
        for path in (path for path in read if path.is_relative_to(folder)):
            raise MrsimError(f"{name} would replace {path}, which {read[path]} reads. Move one.")


def _traced(source: Any, settings: Settings) -> Iterator[QueuedJob]:
    for name in sorted(settings.given().keys() & {"maps", "reduces"}):
        raise MrsimError(f"A trace gives each job's sizes. Leave out {flag_of(name)}.")
    scale = settings.scale or 1.0
    jobs: Iterable[TracedJob]
    if is_made_up(source):
        jobs = facebook.made_up_hour(settings.seed, scale)
    elif isinstance(source, TraceWindow):
        jobs = Random(f"{settings.seed}/window").choice(windows_of(source, scale))
    else:
        jobs = read_trace(Path(units.path(source)), scale)
    for name, at_s, sizes, pool in jobs:
        maps, reduces = len(sizes.maps), len(sizes.reduces)
        yield QueuedJob(
            name=name, submitted_s=at_s, work=sizes, maps=maps, reduces=reduces, pool=pool
        )


def windows_of(source: TraceWindow, scale: float) -> list[list[TracedJob]]:
    changed_ns = source.path.stat().st_mtime_ns if source.path.is_file() else 0
    return _windows(source, scale, changed_ns)


@lru_cache(maxsize=2)  # an experiment comes back for each seed
def _windows(source: TraceWindow, scale: float, changed_ns: int) -> list[list[TracedJob]]:
    """Each counts from its own start."""
    windows: dict[float, list[TracedJob]] = {}
    for job in read_trace(source.path, scale):
        number, at_s = divmod(job.submitted_s, source.length_s)
        windows.setdefault(number, []).append(job._replace(submitted_s=at_s))
    if len(windows) > 1:
        # SWIM's days run a few seconds into a 25th hour, whose two jobs are no sample of an hour.
        last = max(windows)
        if max(job.submitted_s for job in windows[last]) < source.length_s / 2:
            del windows[last]
    return list(windows.values()) or [[]]


def _listed(
    tables: list[Any],
    where: str,
    folder: Path,
    settings: Settings,
    cluster: Callable[[], Cluster],
    overwrite: bool,
) -> Iterator[QueuedJob]:
    names: set[str] = set()
    for number, table in enumerate(tables, 1):
        try:
            job = _job(table, folder, settings, cluster, overwrite)
        except MrsimError as error:
            cause = _waits_for_output(table, tables, folder) or error
            raise MrsimError(f"{where} {number}: {cause}") from None
        if job.name in names and "name" in table:
            raise MrsimError(f"{where} {number}: another is called {job.name!r}. Rename one.")
        while job.name in names:
            job = replace(job, name=f"{job.name}-{number}")
        names.add(job.name)
        yield job


def _waits_for_output(table: Any, tables: list[Any], folder: Path) -> str:
    """What to say if an input is missing because another job is to write it."""
    inputs = table.get("input") if isinstance(table, Mapping) else None
    for given in inputs if isinstance(inputs, list) else [inputs]:
        if not isinstance(given, str | Path) or matching(wanted := _located(str(given), folder)):
            continue
        for number, other in enumerate(tables, 1):
            if isinstance(other, Mapping) and other is not table and "output" in other:
                output = _output_of(other, folder).resolve()
                parts = zip(output.parts, Path(wanted).expanduser().resolve().parts, strict=False)
                if all(name == pattern or fnmatch(name, pattern) for name, pattern in parts):
                    return (
                        f"its input {given} is the output of job {number}, and the jobs of a queue "
                        "do not wait for one another. Put it in a later queue, or run both as a "
                        "mrsim.Chain."
                    )
    return ""


def _output_of(table: Mapping[str, Any], folder: Path) -> Path:
    return folder / Path(str(table["output"])).expanduser()


def _job(
    table: Any, folder: Path, shared: Settings, cluster: Callable[[], Cluster], overwrite: bool
) -> QueuedJob:
    kinds = [kind for kind in _KEYS if isinstance(table, Mapping) and kind in table]
    if len(kinds) != 1:
        raise MrsimError("give either a `workload` with its `input_size`, or a `job` and `input`.")
    for key in table.keys() - _KEYS[kinds[0]]:
        raise MrsimError(f"unknown key {key!r}. {suggest(str(key), _KEYS[kinds[0]])}")
    own = {key: table[key] for key in table.keys() & Settings.names()}
    own |= {key: _beside(own[key], folder) for key in own.keys() & OF_MASTER}
    settings, output = own_settings(shared, own), None
    work: Plan | Sizes
    if "workload" in table:
        model = load_workload(_beside(table["workload"], folder))
        work, maps, reduces = workload_shape(model, table.get("input_size", "10GB"), settings)
        name = model.name
    else:
        name, work = _plan(table, folder, settings, cluster)
        maps, reduces = len(work.splits), work.program.reduces
        if "output" in table:
            output = _output_of(table, folder)
            check_output(output, overwrite, work.paths)
    submitted_s = units.parsed(units.number, table.get("submitted_s", 0), "submitted_s")
    if not 0 <= submitted_s <= 1e9:
        raise MrsimError(f"submitted_s cannot be {table['submitted_s']!r}. Give seconds from 0.")
    return QueuedJob(
        name=str(table.get("name", name)),
        submitted_s=submitted_s,
        work=work,
        maps=maps,
        reduces=reduces,
        pool=str(table.get("pool", "")),
        weight=units.parsed(units.positive, table.get("weight", 1), "weight"),
        settings=own,
        output=output,
    )


def _plan(
    table: Mapping[str, Any], folder: Path, settings: Settings, cluster: Callable[[], Cluster]
) -> tuple[str, Plan]:
    if "input" not in table or not isinstance(table.get("params", {}), Mapping):
        raise MrsimError("a `job` needs an `input`, and any `params` as a table.")
    job = load_job(_beside(table["job"], folder), table.get("params"))
    if not isinstance(job, Job):
        raise MrsimError(f"{job.name} is a chain of jobs, which a queue cannot hold. Use `run`.")
    given = table["input"]
    return job.name, make_plan(
        job,
        [_located(g, folder) for g in given]
        if isinstance(given, list)
        else _located(given, folder),
        maps=settings.maps,
        reduces=settings.reduces,
        encoding=settings.encoding,
        memory_bytes=settings.memory,
        keep_pairs=True,
        timeout_s=cluster().timing.task_timeout_s,
    )


def _located(given: Any, folder: Path) -> Any:
    """A path or a glob is taken from the queue's folder."""
    if not isinstance(given, str) or folder == Path():
        return given
    whole = folder / units.path(given)
    return str(whole if whole.exists() else glob.escape(str(folder)) / Path(units.path(given)))


def _beside(given: Any, folder: Path) -> Any:
    """A file is found from the queue's folder. Anything else is a built-in name or an object."""
    is_file = isinstance(given, str) and (Path(given).suffix or "/" in given)
    return str(folder / units.path(given)) if is_file else given
