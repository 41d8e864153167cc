"""An arm made ready to run. All that can be checked without running it is checked here."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from mrsim.cluster.faults import Fault
from mrsim.cluster.model import Cluster
from mrsim.cluster.schedules import draw_faults, read_faults, resolve
from mrsim.datapath.inputs import RepeatedInput, records
from mrsim.datapath.plan import make_plan
from mrsim.errors import MrsimError
from mrsim.experiments import parts
from mrsim.experiments.parts import Values
from mrsim.experiments.provenance import digest, files_named, identity_of, identity_of_file
from mrsim.experiments.queues.work import JobQueue, load_queue
from mrsim.experiments.spec import QUEUE, WORK
from mrsim.jobs.chain import Chain, Steps
from mrsim.jobs.cost import Cost
from mrsim.jobs.job import Job
from mrsim.jobs.loading import builtin_names, load_job
from mrsim.queueing.listing import is_made_up
from mrsim.runtime.backend import Backend
from mrsim.runtime.masters import master_factory
from mrsim.runtime.result import Result
from mrsim.settings import OF_MASTER, Settings
from mrsim.system.scratch import Scratch, new_scratch
from mrsim.units import format_bytes
from mrsim.workloads import corpus
from mrsim.workloads.model import Workload, load_workload

_FAULTS = ("faults", "fail_rate", "rack_fail_rate", "straggler_rate")
_OF_OUTPUT = ("maps", "reduces", "encoding", "skip_bad_records")


@dataclass(frozen=True)
class JobWithInput:
    job: Job | Chain
    input: Any  # None for made-up text
    size_bytes: int
    words: int  # the made-up text's vocabulary
    built_in: bool  # and one job, whose maps give the same output in every run
    described: Values
    repeats: int = 1  # how often a run reads it

    def repeated(self, times: int) -> "JobWithInput":
        more = {"repeats": times} if times > 1 else {}
        return replace(self, repeats=times, described=self.described | more)

    @contextmanager
    def opened(self) -> Iterator[Any]:
        """The input, for `mrsim.run`."""
        with _input_or_corpus(self.input, self.size_bytes, self.words) as found:
            yield RepeatedInput(found, self.repeats) if self.repeats > 1 else found

    @property
    def folders(self) -> list[Path]:
        """The folders among the input."""
        given = self.input if isinstance(self.input, list) else [self.input]
        return [Path(p).resolve() for p in given if isinstance(p, str) and Path(p).is_dir()]


@dataclass(frozen=True)
class WorkloadWithSize:
    workload: Workload
    size_bytes: int

    @property
    def described(self) -> Values:
        return {"workload": identity_of(self.workload), "input_size": self.size_bytes}


@dataclass(frozen=True)
class Setup:
    work: JobWithInput | WorkloadWithSize | JobQueue
    settings: Values  # for `mrsim.run`, less the seed and the faults
    faults: tuple[Fault, ...] = ()  # those that every seed has
    fail_rate: float = 0.0
    straggler_rate: float = 0.0
    rack_fail_rate: float = 0.0
    cost: Cost | None = None  # as measured on real workers, in place of the job's own
    job_size: str | None = None  # which of a queue's jobs count; it changes no run

    @cached_property
    def described(self) -> Values:
        """Plain data that changes whenever the work, its files or the settings do."""
        return {**self.work.described, **identity_of(self.settings)}

    @cached_property
    def key(self) -> str:
        """It leaves out the faults, so that arms share a run when a seed draws them the same."""
        return digest([self.described, self.cost])

    @cached_property
    def reference(self) -> "Setup | None":
        """What gives the right output on the `local` backend."""
        if not isinstance(self.work, JobWithInput):
            return None
        return Setup(self.work, {k: v for k, v in self.settings.items() if k in _OF_OUTPUT})

    def cluster(self, backend: Backend) -> Cluster:
        return backend.cluster(backend.settings(self.settings))

    def faults_for(
        self, cluster: Cluster, seed: int, span_s: float | None = None
    ) -> tuple[Fault, ...]:
        """Its own, and those that the rates give for a seed, with crashes spread over `span_s`."""
        rates = self.fail_rate, self.straggler_rate
        return self.faults + draw_faults(cluster, seed, *rates, span_s, self.rack_fail_rate)

    @property
    def draws_crashes(self) -> bool:
        return bool(self.fail_rate or self.rack_fail_rate)


Setups = dict[str, Setup]  # by arm


class WatchedFiles:
    """The files that every run reads anew. An edit would mix two experiments in one table."""

    def __init__(self) -> None:
        self._states: dict[Path, tuple[int, int] | None] = {}

    def add(self, paths: Iterable[Path]) -> None:
        for path in paths:
            self._states.setdefault(path, _time_and_size(path))

    def check(self) -> None:
        for path, state in self._states.items():
            if _time_and_size(path) != state:
                raise MrsimError(
                    f"{path} changed while the experiment ran. Put it back as it was to go on "
                    "from the finished runs, or start again."
                )


def _time_and_size(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        status = path.stat()
        return status.st_mtime_ns, status.st_size
    return None


def make_setups(arms: dict[str, Values], backend: Backend, watched: WatchedFiles) -> Setups:
    """Each job and input is read once, however many arms share them."""
    loaded: dict[str, JobWithInput] = {}
    setups = {}
    _check_queue_keys(list(arms.values()))
    for arm, values in arms.items():
        plain = {key: v for key, v in values.items() if not (key in WORK or parts.is_dotted(key))}
        chosen = backend.settings(plain)
        master_factory(chosen)  # refuses a policy that cannot be loaded
        for key in ("cluster", *OF_MASTER):  # each run reads these files anew
            watched.add(files_named(getattr(chosen, key)))
        if changed := _changed_parts(values, chosen, backend):
            chosen = backend.settings(plain | changed)
            master_factory(chosen)
        settings = {key: v for key, v in chosen.given().items() if key not in _FAULTS}
        work: JobWithInput | WorkloadWithSize | JobQueue
        if values.get("queue") is not None:
            work, files = load_queue(values, chosen, backend)
            watched.add(files)
        elif values.get("workload") is not None:
            work = _load_workload(values)
        elif keys := parts.keys_of("workload", values):
            raise MrsimError(
                f"`workload.{next(iter(keys))}` changes a workload, and none is given. Name one, "
                'as in workload = "sort".'
            )
        else:
            wanted = {key: values.get(key) for key in WORK if key != "input_size"}
            name = repr(_with_ids([wanted, chosen.encoding]))
            work = loaded[name] = loaded.get(name) or _load_job(wanted, chosen.encoding, watched)
            if values.get("input_size"):
                settings.setdefault("scale", values["input_size"] / work.size_bytes)
        faults = read_faults(chosen.faults or ())
        resolve(faults, backend.cluster(chosen))  # refuses a machine that the cluster lacks
        rates = chosen.fail_rate, chosen.straggler_rate, chosen.rack_fail_rate
        setups[arm] = Setup(work, settings, faults, *rates, job_size=values.get("job_size"))
    return setups


def _check_queue_keys(arms: list[Values]) -> None:
    for values in (values for values in arms if values.get("queue") is None):
        for key in (key for key in QUEUE if values.get(key) is not None):
            raise MrsimError(f'`{key}` is for many jobs. Give a queue too, as queue = "facebook".')
    reading = [values.get("queue") for values in arms if values.get("input") is not None]
    if reading and not any(queue is None or is_made_up(queue) for queue in reading):
        raise MrsimError("This `queue` names its own jobs and their input. Leave --input out.")


def _changed_parts(values: Values, chosen: Settings, backend: Backend) -> Values:
    """The cluster and the policies, where an arm sets their keys or arguments."""
    changed: Values = {}
    if keys := parts.keys_of("cluster", values):
        changed["cluster"] = parts.changed_cluster(backend.cluster(chosen), keys)
    for part in parts.POLICIES:
        if arguments := parts.keys_of(part, values):
            policy = parts.policy_in_use(part, getattr(chosen, part), backend.cluster(chosen))
            changed[part] = parts.policy_with(part, policy, arguments)
    return changed


def _with_ids(value: Any) -> Any:
    """Plain data, with each other object's `id` in its place."""
    if isinstance(value, dict):
        return {key: _with_ids(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_ids(item) for item in value]
    return value if isinstance(value, str | int | float | None) else ("object", id(value))


def _load_workload(values: Values) -> WorkloadWithSize:
    for key in ("job", "input", "params", "combiner"):
        if values.get(key) is not None:
            raise MrsimError(
                f"A workload has sizes and no data, so it takes no `{key}`. Leave one out."
            )
    keys = parts.keys_of("workload", values)
    workload = parts.changed_workload(load_workload(values["workload"]), keys)
    return WorkloadWithSize(workload, values.get("input_size") or 10**10)


def _load_job(values: Values, encoding: str | None, watched: WatchedFiles) -> JobWithInput:
    source, given = values["job"] or "wordcount", values["input"]
    job = load_job(source, values["params"])
    if values["combiner"] is False:
        job = _without_combiners(job)
    elif values["combiner"] and isinstance(job, Job) and job.combiner is None:
        raise MrsimError(f"The job {job.name} has no combiner to turn on. Give it one.")
    if isinstance(given, Result):  # its files would be gone in another process
        given = records(given.pairs())
    size_bytes = values["corpus_size"] or corpus.DEFAULT_BYTES
    if size_bytes > corpus.MAX_BYTES:
        most = format_bytes(corpus.MAX_BYTES)
        raise MrsimError(f"The corpus is at most {most}. To simulate more, raise `input_size`.")
    words = values["corpus_words"] or corpus.DEFAULT_WORDS
    with _input_or_corpus(given, size_bytes, words) as found:
        first = job if isinstance(job, Job) else job.start()(None)[0]
        plan = make_plan(first, found, maps=1, reduces=0, encoding=encoding)
    if given is None:
        read: Any = {"corpus_size": size_bytes, "corpus_words": words}
    else:
        size_bytes = sum(split.size_bytes for split in plan.splits)
        if not size_bytes:
            raise MrsimError("The input is empty, so there is nothing to time. Check --input.")
        watched.add(plan.paths)
        read = [identity_of(given), *map(identity_of_file, plan.paths)]
    described = {
        "job": identity_of([source, job]),
        "params": identity_of(values["params"]),
        "input": read,
    }
    built_in = isinstance(job, Job) and source in builtin_names()
    return JobWithInput(job, given, size_bytes, words, built_in, described)


def _without_combiners(job: Job | Chain) -> Job | Chain:
    if isinstance(job, Job):
        return replace(job, combiner=None)

    def steps() -> Steps:
        advance = job.start()
        step, is_last = advance(None)
        while not is_last:
            step, is_last = advance((yield replace(step, combiner=None)))
        return replace(step, combiner=None)

    return replace(job, steps=steps)


@contextmanager
def _input_or_corpus(given: Any, size_bytes: int, words: int) -> Iterator[Any]:
    if given is not None:
        yield given
        return
    _folder, path = _corpus(size_bytes, words)  # the folder lasts while something refers to it
    yield path


@lru_cache(maxsize=4)
def _corpus(size_bytes: int, words: int) -> tuple[Scratch, Path]:
    """One file for all of a process's runs, so that the simulator measures its growth once."""
    folder = new_scratch()
    return folder, corpus.write_corpus(folder.path, size_bytes, words)
