"""The master's side of any backend: run the master, act on its commands, and keep the trace."""

from collections.abc import Callable, Iterable
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from mrsim.cluster.faults import Fault, MasterCrash, duration_s
from mrsim.core import messages as m
from mrsim.core.master import REVISION, Master
from mrsim.core.names import Attempt, Kind, Task
from mrsim.core.validation import BadCommand, validate
from mrsim.datapath.store import OutputStore
from mrsim.errors import MrsimError, escaped
from mrsim.runtime.description import Description
from mrsim.runtime.jobfaults import FaultTimer
from mrsim.runtime.watchdog import Ledger, Watchdog
from mrsim.trace import records as r
from mrsim.trace.replay import mishap, plain
from mrsim.trace.trace import Trace
from mrsim.usercode.errors import user_traceback
from mrsim.usercode.timeout import CallLimit, Interrupt

CALL_LIMIT_S = 30.0  # of CPU time, for one call of the user's coordinator or policy

Listener = Callable[[r.Header | r.Record], None]
Mail = list[tuple[str, m.Order]]  # orders, each with the worker that it is for


class Driver:
    def __init__(
        self,
        description: Description,
        store: OutputStore | None,
        listeners: Iterable[Listener],
        limit: CallLimit,
    ) -> None:
        self.description, self._limit = description, limit
        self.store = store  # where commits put their files. A workload has none.
        self.listeners = list(listeners)
        self.cpu_s: dict[str, float] = {}  # what each attempt really took, where time is simulated
        self.verdict: r.JobEnded | None = None
        self.ledger = Ledger()
        self._master: m.Coordinator | None = None

    def start(
        self,
        actual: Description | None = None,
        *,
        events: bool = False,
        earlier: Iterable[r.Record] = (),
        checkpoints: Iterable[bytes] = (),
        save_checkpoint: Callable[[bytes], None] | None = None,
    ) -> None:
        """Time 0: the job is submitted.

        `actual` describes the run on real machines as they turned out to be. With `events`, the
        trace gets the master's raw events even if the user did not ask for them. A resumed job
        has the `earlier` records and the `checkpoints` of the masters that were killed.
        """
        job = self.description = actual or self.description
        self._events = events or job.settings.events
        self._checkpoints = list(checkpoints)  # each a JSON document
        self._save_checkpoint = save_checkpoint
        header = r.Header(
            version=r.VERSION,
            job=escaped(job.name),
            backend=job.backend,
            simulated=job.simulated,
            has_master=job.has_master,
            scheduler=REVISION,
            spec=job.spec,
            cluster=job.cluster,
            faults=job.faults,
            settings=job.settings.plain(),
            emulation=job.emulation,
        )
        self.trace = Trace(header, [])
        for listener in self.listeners:
            listener(header)
        self.epoch = job.spec.epoch
        self._known = {machine.name for machine in job.cluster.machines}
        self._watchdog = Watchdog(job.spec, self.ledger)
        self._keep_checkpoints = any(isinstance(fault, MasterCrash) for fault in job.faults)
        self._faults = FaultTimer(job.faults, job.spec.maps + job.spec.reduces)
        self._new_master(0.0)
        for record in earlier:
            self._recall(record)

    def _recall(self, record: r.Record) -> None:
        self.record(record)
        match record:
            case r.NewEpoch():
                self.epoch = record.epoch
            case r.Joined():
                self._known.add(record.worker)
            case r.Committed():
                attempt = Attempt.parse(record.attempt)
                self.ledger.committed[attempt.task] = attempt
            case r.FaultBegan():
                self._faults.remove(record.fault)
        self._watchdog.excuse(record.t)

    def close(self, **details: Any) -> None:
        """Add the last record, with the `JobEnded` fields that only the backend knows."""
        assert self.verdict is not None
        self.record(replace(self.verdict, **details))

    def record(self, record: r.Record) -> None:
        self.trace.records.append(record)
        for listener in self.listeners:
            listener(record)

    def results(self, kind: Kind) -> list[str]:
        """The attempts whose files make the output, in task order."""
        tasks = (Task(kind, index) for index in range(self.description.spec.count(kind)))
        return [str(self.ledger.committed[task]) for task in tasks]

    # Faults

    @property
    def next_fault_s(self) -> float:
        return self._faults.next_s

    def due_faults(self, now: float) -> list[Fault]:
        """The faults to begin now. Ask at `next_fault_s`, and after each event."""
        due = self._faults.due(now, len(self.ledger.committed))
        if self.verdict:
            return []
        for fault in due:
            self.note_fault(now, fault, fault in self.description.inherited)
        return due

    def note_fault(self, now: float, fault: Fault, inherited: bool) -> None:
        self.record(r.FaultBegan(now, fault, inherited))
        self._watchdog.excuse(now + (duration_s(fault) or 0))

    def note_wait(self, time_s: float) -> None:
        """The job has waited this long for slots that other jobs held, which is no stall."""
        self._watchdog.postpone(time_s)

    def crash_master(self) -> None:
        self._master = None

    def restart_master(self, now: float) -> Mail:
        self.epoch += 1
        self.ledger.standing.clear()
        self.ledger.awaited.clear()
        self.record(r.NewEpoch(now, self.epoch))
        self._new_master(now)
        return self.handle(now, m.Restarted(tuple(map(msgspec.json.decode, self._checkpoints))))

    def _new_master(self, now: float) -> None:
        self._limit.follow_this_thread()  # a backend may run its master on a thread of its own
        try:
            spec = replace(self.description.spec, epoch=self.epoch)
            self._master = self.description.make_master(spec)
        except (Exception, SystemExit, Interrupt) as error:
            what = self._limit.problem() if isinstance(error, Interrupt) else user_traceback(error)
            self.end(now, "broken", f"{what}\nThe master could not be made.")

    # Events and commands

    def handle(self, now: float, event: m.Event) -> Mail:
        if self._master is None or self.verdict:
            if self._events and not self.verdict and isinstance(event, m.Report):
                self.record(mishap(now, event.worker, event, "lost"))
            return []
        if type(event) is m.Heartbeat:
            if now >= self._watchdog.listens_from_s:
                self.ledger.beats[event.worker] = (now, event)
            if event.worker not in self._known:
                self._known.add(event.worker)
                slots = event.map_slots, event.reduce_slots
                self.record(r.Joined(now, event.worker, event.rack, *slots))
        elif type(event) is not m.Done:
            self._note_trouble(now, event)
        try:
            given = self._master.handle(now, event)
            if not given and not self._events:
                return []
            if type(self._master) is Master:  # only the user's code can get the form wrong
                commands = list(given)
            else:
                commands = validate(given, self.description.spec, self._known)
            recorded = plain(commands) if self._events else []
        except (Exception, SystemExit, Interrupt) as error:
            cause = self._limit.problem() if isinstance(error, Interrupt) else error
            what = cause if isinstance(cause, BadCommand | MrsimError) else user_traceback(cause)
            text = f"{what}\nThe master was handling {event} at {now:.2f} s."
            about = (
                [event.attempt.task] if isinstance(event, m.Done | m.Failed | m.FetchFailed) else []
            )
            self.end(now, "broken", text, about)
            if self._events and self.verdict:
                self.verdict.unanswered = event
            return []
        if self._events:
            self.record(r.Exchange(now, event, recorded))
        return self.carry_out(now, commands)

    def _note_trouble(self, now: float, event: m.Event) -> None:
        ledger = self.ledger
        if isinstance(event, m.Failed):
            if ledger.stop_awaiting(event.attempt):
                ledger.errors[event.attempt.task] = now, event.error
                self._watchdog.failed(now, event)
        elif isinstance(event, m.FetchFailed):
            ledger.unfetchable[event.attempt] = event.outputs[:1]
        elif isinstance(event, m.Tick) and self._watchdog.stalled(now):
            self.end(now, "stalled", *self._watchdog.diagnosis(now))

    def carry_out(self, now: float, commands: Iterable[m.Command]) -> Mail:
        ledger = self.ledger
        mail: Mail = []
        for command in commands:
            if self.verdict:
                break
            if type(command) is m.Announce:  # `match` would take several times as long
                mail.append((command.worker, command))
            elif type(command) is m.Run:
                if self._assign(now, command):
                    mail.append((command.worker, command))
            elif type(command) is m.Checkpoint:
                self._checkpoint(now, command.data)
            elif type(command) is m.Commit:
                self._commit(now, command.attempt)
                if worker := ledger.workers.get(command.attempt):
                    mail.append((worker, command))
            elif type(command) is m.Kill:
                if ledger.stop_awaiting(command.attempt):
                    self.record(r.Killed(now, str(command.attempt), command.reason))
                mail.append((command.worker, command))
            elif type(command) is m.Revoke:
                if ledger.standing.get(command.attempt.task) == command.attempt:
                    del ledger.standing[command.attempt.task]
                self.record(r.Revoked(now, str(command.attempt), command.reason))
            elif type(command) is m.MarkFailed:
                self.record(r.WorkerFailed(now, command.worker, command.reason))
            elif type(command) is m.Finish:
                self.verdict = r.JobEnded(now, "finished", dict(command.counters))
            elif type(command) is m.Fail:
                self.end(now, "failed", command.reason, ledger.errors)
        return mail

    def end(
        self,
        now: float,
        outcome: Literal["failed", "stalled", "broken"],
        error: str,
        tasks: Iterable[Task] = (),
    ) -> None:
        ended = r.JobEnded(now, outcome, error=escaped(error), tasks=tuple(map(str, tasks)))
        self.verdict = self.verdict or ended

    def _assign(self, now: float, run: m.Run) -> bool:
        ledger, attempt = self.ledger, run.attempt
        if attempt in ledger.workers:
            if ledger.workers[attempt] != run.worker or attempt not in ledger.awaited.get(
                attempt.task, ()
            ):
                self.end(now, "broken", _REUSED.format(attempt), [attempt.task])
            return not self.verdict  # a master may repeat a Run, in case it was lost
        ledger.workers[attempt] = run.worker
        rivals = ledger.awaited.setdefault(attempt.task, [])
        self.record(r.Assigned(now, str(attempt), run.worker, bool(rivals)))
        rivals.append(attempt)
        return True

    def _commit(self, now: float, attempt: Attempt) -> None:
        ledger, task, name = self.ledger, attempt.task, str(attempt)
        if self.store:
            self.store.commit(name)
        if task not in ledger.committed:
            self._watchdog.excuse(now)
        elif ledger.committed[task] != attempt:
            self._watchdog.credit(now, attempt)
        ledger.stop_awaiting(attempt)
        ledger.errors.pop(task, None)
        ledger.standing[task] = ledger.committed[task] = attempt
        self.record(r.Committed(now, name))

    def _checkpoint(self, now: float, data: Any) -> None:
        if self._keep_checkpoints or self._save_checkpoint:
            try:
                document = msgspec.json.encode(data)
            except TypeError as error:
                remedy = "Use lists, numbers, strings and dicts with string keys."
                self.end(now, "broken", f"A Checkpoint has no JSON form: {error}. {remedy}")
                return
            self._checkpoints.append(document)
            if self._save_checkpoint:
                self._save_checkpoint(document)


def limit_on_calls(*more_callers: Callable[..., Any]) -> CallLimit:
    """To enclose the run of one or more drivers. An endless loop then breaks only its own job."""
    return CallLimit(CALL_LIMIT_S, Driver.handle, Driver._new_master, *more_callers)


_REUSED = (
    "The master ran {} twice. Give each attempt of a task a new number, and the job's epoch: "
    "Attempt(task, number, job.epoch)."
)
