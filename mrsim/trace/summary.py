"""A run in a few numbers, computed from its trace alone."""

from collections import Counter
from collections.abc import Iterable

from msgspec import Struct

from mrsim.trace.history import AttemptRow, History
from mrsim.trace.records import FaultBegan, Sample, WorkerDied


class Summary(Struct, frozen=True, kw_only=True):
    job: str
    backend: str
    simulated: bool
    model: str
    machines: int
    maps: int
    reduces: int
    makespan_s: float  # from submission to the last commit
    setup_s: float  # starting workers and placing blocks, before submission
    crashes: int  # of worker machines, while the job ran
    maps_rerun: int  # map attempts that were neither a task's first nor backups
    reduces_rerun: int
    backups: int
    backups_won: int
    local_fraction: float  # of the maps that count, those that read from their own disk
    work_s: float  # the time of all attempts, less reducers' waiting for maps
    wasted_fraction: float  # the share of `work_s` in attempts that do not count
    shuffle_bytes: float
    cross_rack_bytes: float
    skipped: tuple[str, ...]  # bad records
    counters: dict[str, int]


def summarise(trace: History) -> Summary:
    header, end = trace.header, trace.end
    rows = trace.attempts().values()
    counted = [row.ended for row in rows if row.counts and row.ended]
    localities = [ended.locality for ended in counted if ended.locality]
    backups = [row for row in rows if row.backup]
    work_s = sum([row.busy_s for row in rows])
    wasted_s = sum(row.busy_s for row in rows if not row.counts)
    faults = [began.fault for began in trace.of(FaultBegan) if not began.inherited]
    crashes = sum(len(f.victims(header.cluster)) for f in faults if f.effect == "down")
    crashes += len(list(trace.of(WorkerDied)))
    again = {row.task for row in rows if row.rerun}
    reruns = _reruns([row for row in rows if row.task in again] if again else ())
    samples = list(trace.of(Sample))
    return Summary(
        job=header.job,
        backend=header.backend,
        simulated=header.simulated,
        model=end.model if end else "",
        machines=len(trace.machines()),
        maps=header.spec.maps,
        reduces=header.spec.reduces,
        makespan_s=trace.duration_s,
        setup_s=end.setup_s if end else 0.0,
        crashes=crashes,
        maps_rerun=reruns["map"],
        reduces_rerun=reruns["reduce"],
        backups=len(backups),
        backups_won=sum(row.committed_s is not None for row in backups),
        local_fraction=localities.count("node") / len(localities) if localities else 1.0,
        work_s=work_s,
        wasted_fraction=wasted_s / work_s if work_s else 0.0,
        shuffle_bytes=sum(sample.shuffle_bytes for sample in samples),
        cross_rack_bytes=sum(sample.cross_rack_bytes for sample in samples),
        skipped=tuple(place for ended in counted if ended.skipped for place in ended.skipped),
        counters=end.counters if end else {},
    )


def _reruns(rows: Iterable[AttemptRow]) -> Counter[str]:
    """For each kind of task, the attempts that repeat an earlier one's work.

    An attempt that failed for want of its input or its disk did no work, so it is left out.
    """
    ran: set[str] = set()
    reruns: Counter[str] = Counter()
    for row in rows:
        if not (row.ended and row.ended.outcome == "failed" and not row.ended.by_user):
            task = row.task
            if task in ran and not row.backup:
                reruns[row.kind] += 1
            ran.add(task)
    return reruns
