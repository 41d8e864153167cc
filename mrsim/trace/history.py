"""A run's records in memory, and the basic queries on them.

The rules, the summary, the explanation and the story are all computed from a `History`. `Trace`
extends it with a method for each of those that users call, and with its file.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar, cast

import msgspec

from mrsim.cluster.faults import Crash, Fault, duration_s
from mrsim.cluster.model import Machine
from mrsim.trace.records import (
    Assigned,
    Committed,
    Ended,
    Exchange,
    FaultBegan,
    Header,
    JobEnded,
    Joined,
    Killed,
    NewEpoch,
    Record,
    Revoked,
    WorkerDied,
    WorkerReturned,
    kind_of,
    task_of,
)

T = TypeVar("T")
R = TypeVar("R", bound=Record)


class AttemptRow(msgspec.Struct, gc=False):
    """All that a trace says of one attempt."""

    attempt: str
    task: str
    kind: str
    worker: str
    assigned_s: float
    backup: bool
    rerun: bool  # not a backup, and not its task's first
    ended: Ended | None = None
    killed: Killed | None = None
    committed_s: float | None = None
    revoked: Revoked | None = None
    counts: bool = False  # it is its task's last commit, so the job's result uses its output
    # When and why it was cut short, if no record closes it: its master crashed, or the job ended.
    abandoned: Killed | None = None
    busy_s: float = 0.0  # the time that it worked, less any that it spent waiting for maps

    @property
    def running(self) -> bool:
        return not (self.ended or self.killed or self.abandoned) and self.committed_s is None

    def activity_s(self) -> dict[str, float]:
        """The time that it spent on each activity."""
        spent: dict[str, float] = {}
        for activity, start, end in self.ended.spans if self.ended else ():
            spent[activity] = spent.get(activity, 0.0) + end - start
        return spent


@dataclass(repr=False)
class History:
    header: Header
    records: list[Record]
    _derived: dict[Any, Any] = field(default_factory=dict, init=False, compare=False)

    def of(self, kind: type[R]) -> Iterator[R]:
        if self.end:
            return cast("Iterator[R]", iter(self.once(History._by_type).get(kind, ())))
        return (record for record in self.records if type(record) is kind)

    def _by_type(self) -> dict[type, list[Record]]:
        by_type: dict[type, list[Record]] = defaultdict(list)
        for record in self.records:
            by_type[type(record)].append(record)
        return by_type

    @property
    def faults(self) -> tuple[Fault, ...]:
        """The run's schedule, ready to be given again as `faults=`."""
        return self.header.faults

    @property
    def end(self) -> JobEnded | None:
        """None while the job runs, and in a trace that was cut short."""
        last = self.records[-1] if self.records else None
        return last if isinstance(last, JobEnded) else None

    @property
    def duration_s(self) -> float:
        return self.records[-1].t if self.records else 0.0

    def machines(self) -> dict[str, Machine]:
        """Those of the cluster, and those that joined later."""
        machines = {machine.name: machine for machine in self.header.cluster.machines}
        for new in self.of(Joined):
            machines[new.worker] = Machine(
                name=new.worker,
                rack=new.rack,
                map_slots=new.map_slots,
                reduce_slots=new.reduce_slots,
            )
        return machines

    def fault_times(self) -> list[tuple[Fault, float, float]]:
        """The faults that began, each with its start and its end, or the trace's.

        A real worker that died by itself is among them, as a crash.
        """
        end_s = self.duration_s
        times: list[tuple[Fault, float, float]] = [
            (began.fault, began.t, end_s if lasts_s is None else min(end_s, began.t + lasts_s))
            for began in self.of(FaultBegan)
            for lasts_s in [duration_s(began.fault)]
        ]
        returns = [(r.t, r.worker) for r in self.of(WorkerReturned)]
        for died in self.of(WorkerDied):
            back_s = next((t for t, name in returns if name == died.worker and t > died.t), None)
            crash = Crash(died.worker, None if back_s is None else min(back_s - died.t, 1e6))
            times.append((crash, died.t, back_s or end_s))
        return sorted(times, key=lambda each: each[1])

    def attempts(self) -> dict[str, AttemptRow]:
        """One row for each attempt, in the order of assignment."""
        return dict(self.once(History._join_attempts))

    def once(self, derive: Callable[[Self], T]) -> T:
        """`derive(self)`, cached if the run has ended, since its records no longer change."""
        if self.end is None:
            return derive(self)
        if derive not in self._derived:
            self._derived[derive] = derive(self)
        return cast(T, self._derived[derive])

    def _join_attempts(self) -> dict[str, AttemptRow]:
        rows: dict[str, AttemptRow] = {}
        last: dict[str, AttemptRow | None] = {}
        for record in self.records:
            if type(record) is Assigned:
                name, task = record.attempt, task_of(record.attempt)
                rerun = task in last and not record.backup
                last.setdefault(task, None)
                rows[name] = AttemptRow(
                    name, task, kind_of(task), record.worker, record.t, record.backup, rerun
                )
            elif (row := rows.get(getattr(record, "attempt", ""))) is None:
                continue
            elif type(record) is Ended:
                busy_s = 0.0
                for doing, start, end in record.spans:
                    if doing != "wait":
                        busy_s += end - start
                row.ended, row.busy_s = record, busy_s
            elif type(record) is Committed:
                last[row.task] = row
                if row.committed_s is None:
                    row.committed_s = record.t
            elif type(record) is Killed:
                row.killed = record
            elif type(record) is Revoked:
                row.revoked = record
        for row in filter(None, last.values()):
            row.counts = True
        if any(row.running for row in rows.values() if not row.ended):
            self._abandon(rows)
        return rows

    def _abandon(self, rows: dict[str, AttemptRow]) -> None:
        """Close the attempts that still seem to run when a new master begins or the job ends."""
        unclosed: list[AttemptRow] = []
        awake_s = 0.0  # when the master last gave a sign of life
        for record in self.records:
            if isinstance(record, Assigned) and rows[record.attempt].running:
                unclosed.append(rows[record.attempt])
            elif isinstance(record, NewEpoch | JobEnded):
                crashed = isinstance(record, NewEpoch)
                time_s, why = (
                    (awake_s, "its master crashed") if crashed else (record.t, "the job ended")
                )
                for row in unclosed:
                    row.abandoned = Killed(time_s, row.attempt, why)
                unclosed.clear()
            if isinstance(record, Assigned | Committed | Exchange) or (
                isinstance(record, FaultBegan) and record.fault.effect == "master down"
            ):
                awake_s = record.t

    def logs(self) -> dict[str, str]:
        """The end of what each task printed, in the attempt that counts."""
        counted = (row.ended for row in self.attempts().values() if row.counts)
        return {task_of(ended.attempt): ended.log for ended in counted if ended and ended.log}

    def committed_counters(self) -> dict[str, int]:
        """The counters of the attempts that count, added up. They hold each task once (§4.9)."""
        total: defaultdict[str, int] = defaultdict(int)
        for row in self.attempts().values():
            if row.counts and row.ended:
                for name, count in row.ended.counters.items():
                    total[name] += count
        return dict(sorted(total.items()))
