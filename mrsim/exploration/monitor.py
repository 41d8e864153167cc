"""One judge for the whole handout, which sees only what the coordinator sees.

The monitor is given each event with the commands that answered it. It knows nothing of the faults
behind the events, so it never expects more than a coordinator could know. It keeps two sets:

- What the coordinator *may* do. Giving up an attempt or revoking an output needs a cause, such
  as a silence of `timeout_s`. It may still be acted on after the cause has gone.
- What it *must* do, and by when. A duty ends with the command that it asks for, or when its cause
  goes away, as when a silent worker speaks again.

Each command is checked against the first set, and the time of each event against the second.
Where the handout leaves room, the two differ. A coordinator may give a worker up once its
heartbeats have stopped for exactly `timeout_s`, and must do so only when nothing at all has come
from it for three heartbeats longer.

Commits and slots are judged in the order of the commands, because that is how they take effect.
Causes are judged once the call is over, since a `Kill` may come before the `Revoke` that allows it.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NoReturn

from msgspec import Struct

from mrsim.core import messages as m
from mrsim.core.log import MapOutput
from mrsim.core.names import MAP, REDUCE, TASK_KINDS, Attempt, JobSpec, Kind, Task
from mrsim.errors import abridged, escaped
from mrsim.exploration.rules import PROMPT_BEATS, Breach, CommandName, Duty, Permission, Target

ROUNDING_S = 1e-6


class KnownWorker(Struct, array_like=True):
    incarnation: int
    slots: dict[Kind, int]
    beat_s: float  # its last heartbeat
    spoke_s: float  # its last message of any kind
    confirmed: bool = True  # this master has heard this incarnation, and not just an earlier master
    mistaken: bool = False  # this master has so far heard only an incarnation that is over
    outdated: bool = False  # a heartbeat of an earlier incarnation has come since `beat_s`


class KnownAttempt(Struct, array_like=True):
    worker: str
    incarnation: int
    listed_s: float  # its Run, or the last heartbeat that listed it
    renewed_s: float  # the same, or any later sign of it
    may_kill: str = ""  # the cause, if there is one
    may_revoke: str = ""
    ended: bool = False  # its Done or Failed has come
    counters: dict[str, int] | None = None  # of its Done
    committed_in: int = -1  # an epoch
    killed_in: int = -1
    killed_s: float = 0.0  # its last Kill
    revoked: bool = False


class _Breached(Exception):
    pass


class Monitor:
    """Judges one job, through all of its masters. Rules named in `waived` are not judged."""

    def __init__(self, job: JobSpec, waived: Collection[str] = ()) -> None:
        self.job, self.waived = job, tuple(waived)
        self.epoch, self.now, self.over = job.epoch, 0.0, False
        self.workers: dict[str, KnownWorker] = {}
        self.attempts: dict[Attempt, KnownAttempt] = {}
        self.awaited: dict[Attempt, KnownAttempt] = {}  # neither committed, killed nor failed
        self.standing: dict[Task, Attempt] = {}
        self.inherited: dict[Task, Attempt] = {}  # an earlier master's commits, not yet made again
        self.latest: dict[Task, Attempt] = {}  # each task's last commit, standing or not
        self.errors: dict[Task, list[str]] = {}  # of every failure of a task's own code
        self.failures: dict[Task, int] = {}  # those of them that this master has to count
        self.duties: dict[tuple[str, Target], Duty] = {}  # by rule and target
        self._excusable: dict[Attempt, Attempt] = {}  # output -> the reduce whose Kill will do too
        self._idle: dict[Kind, Task] = {}  # for each kind, a task that has to be run
        self._tasks = tuple([Task(kind, i) for kind in TASK_KINDS for i in range(job.count(kind))])
        self._timeout_s = job.timing.timeout_s
        self._prompt_s = PROMPT_BEATS * job.timing.heartbeat_s
        self._restarted_s = 0.0
        self._take_stock()

    def observe(self, now: float, event: m.Event, commands: Sequence[m.Command]) -> Breach | None:
        """Take one call of `handle`. Returns the rule that it breaks, if any."""
        try:
            if now != self.now and type(event) is not m.Restarted:
                self._advance(now)
            if isinstance(event, m.Heartbeat):
                changed = self._on_heartbeat(event)
            elif isinstance(event, m.Tick):
                changed = False
            elif isinstance(event, m.Restarted):
                changed = self._on_restart(now)
            else:
                changed = self._on_report(event)
            if commands:
                changed |= self._on_commands(commands)
            if changed and not self.over:
                self._take_stock()
            if self._idle and type(event) is m.Heartbeat:
                self._offer_slots(event)
        except _Breached as broken:
            self.over = True
            breach: Breach = broken.args[0]
            return breach
        return None

    def must(self) -> list[Duty]:
        """What is required now, the most urgent first."""
        return sorted(self.duties.values(), key=lambda duty: duty.due_s)

    def may(self) -> list[Permission]:
        """What is allowed now, besides an Announce, a Checkpoint, or a Kill that stops no work."""
        return [] if self.over else list(self._permissions())

    def _permissions(self) -> Iterator[Permission]:
        running = {attempt.task for attempt in self.awaited}
        for task in self._tasks:
            kept = self.standing.get(task) or self.inherited.get(task)
            lost = kept and self.attempts[kept].may_revoke
            if kept and lost:
                yield Permission("Revoke", kept, lost)
            if (lost or not kept) and task not in running and not self._at_limit(task):
                yield Permission("Run", task, lost or "it has no commit and no attempt")
        for attempt, known in self.attempts.items():
            if attempt in self.awaited and known.may_kill:
                yield Permission("Kill", attempt, known.may_kill)
            if not self._against_commit(attempt):
                yield Permission("Commit", attempt, "it has finished")
        if self._uncommitted() is None:
            yield Permission("Finish", "", "every task is committed")
        for task, errors in self.errors.items():
            if len(errors) >= self.job.max_attempts:
                yield Permission("Fail", task, f"its code has failed {len(errors)} time(s)")

    # Time

    def _advance(self, now: float) -> None:
        self.now = now
        silent_s = now - self._timeout_s + ROUNDING_S
        for name, worker in self.workers.items():
            if worker.beat_s <= silent_s:
                self._on_silence(name, worker)
        for attempt, known in self.awaited.items():
            if known.listed_s <= silent_s and not known.may_kill:
                known.may_kill = f"no heartbeat has listed {attempt} for timeout_s"
        if self.inherited:
            self._drop_lost_inheritance()
        for duty in self.duties.values():
            if duty.due_s + ROUNDING_S < now:
                self._overdue(self.must()[0])

    def _on_silence(self, name: str, worker: KnownWorker) -> None:
        why = f"{name} has been silent for timeout_s"
        since_s = worker.spoke_s + self._timeout_s
        for attempt in self._held_by(name):
            self._excuse(attempt, why)
            if since_s < self.now:
                self._require_giving_up(attempt, "silence", "lost-output", why, since_s)
        self.duties.pop(("busy", name), None)

    def _drop_lost_inheritance(self) -> None:
        """A new master may wait for a worker's heartbeat before it commits that worker's maps."""
        for task, attempt in list(self.inherited.items()):
            if self.attempts[attempt].may_revoke:
                self.duties.pop(("checkpoints", attempt), None)
            if self.now > self._restarted_s + self._timeout_s + self._prompt_s:
                del self.inherited[task]
                self._take_stock()

    # Events. Each method returns whether tasks or slots may have changed hands.

    def _on_heartbeat(self, beat: m.Heartbeat) -> bool:
        name, now = beat.worker, self.now
        worker = self.workers.get(name)
        if worker is None:
            slots: dict[Kind, int] = {MAP: beat.map_slots, REDUCE: beat.reduce_slots}
            worker = self.workers[name] = KnownWorker(beat.incarnation, slots, now, now)
        elif beat.incarnation < worker.incarnation:
            worker.outdated = True
            if not worker.confirmed:  # this master cannot be expected to know better
                worker.mistaken, worker.spoke_s = True, now
                self._end_silence(name)
            return False
        elif beat.incarnation > worker.incarnation or not worker.confirmed:
            self._on_incarnation(worker, beat)
        worker.beat_s = worker.spoke_s = now
        worker.outdated = False
        if self.duties:
            self._end_silence(name)
            self._forget_strays(beat)
        changed, awaited = False, self.awaited
        for attempt, _ in beat.running:
            if known := awaited.get(attempt):
                known.listed_s = known.renewed_s = now
                if self.duties:
                    self.duties.pop(("unlisted", attempt), None)
            elif (known := self.attempts.get(attempt)) and not known.ended:
                changed |= self._on_stray(attempt, known, beat)
        unlisted_s = now - self._timeout_s - ROUNDING_S
        for attempt, known in awaited.items():
            if known.renewed_s < unlisted_s and known.worker == name and not known.ended:
                why = f"{name}'s heartbeats do not list {attempt}, and none has for timeout_s"
                self._require("unlisted", "Kill", attempt, why)
        return changed

    def _on_incarnation(self, worker: KnownWorker, beat: m.Heartbeat) -> None:
        why = f"{beat.worker} has restarted, as incarnation {beat.incarnation}"
        listed = [attempt for attempt, _ in beat.running]
        for attempt in self._held_by(beat.worker):
            known = self.attempts[attempt]
            if known.incarnation < beat.incarnation:
                self._excuse(attempt, why)
                if attempt in listed:  # its Run reached the new incarnation
                    known.incarnation = beat.incarnation
                elif not known.revoked:
                    self._require_giving_up(attempt, "restart", "restart", why, self.now)
        worker.incarnation, worker.confirmed, worker.mistaken = beat.incarnation, True, False
        worker.slots = {MAP: beat.map_slots, REDUCE: beat.reduce_slots}

    def _on_stray(self, attempt: Attempt, known: KnownAttempt, beat: m.Heartbeat) -> bool:
        if max(attempt.epoch, known.killed_in) < self.epoch and not self._has_work(attempt.task):
            # No command says that a master adopts an attempt. It has, unless it kills the attempt.
            known.may_kill, known.incarnation = "an earlier master started it", beat.incarnation
            known.listed_s = known.renewed_s = self.now
            self.awaited[attempt] = known
            return True
        # A heartbeat that comes just after a Kill may have been sent before the Kill arrived.
        crossed = self.now - known.killed_s + ROUNDING_S < self.job.timing.heartbeat_s
        if not crossed or known.killed_in < self.epoch:
            self._require_killing(attempt)
        return False

    def _forget_strays(self, beat: m.Heartbeat) -> None:
        for rule, target in list(self.duties):
            if rule == "strays" and isinstance(target, Attempt):
                gone = all(attempt != target for attempt, _ in beat.running)
                if gone and self.attempts[target].worker == beat.worker:
                    del self.duties[rule, target]

    def _on_report(self, report: m.Done | m.Failed | m.FetchFailed) -> bool:
        attempt = report.attempt
        known = self.attempts.get(attempt)
        if known is None or known.worker != report.worker:  # only a test by hand sends these
            return False
        known.renewed_s = self.workers[report.worker].spoke_s = self.now
        if self.duties:
            self._end_silence(report.worker)
            self.duties.pop(("unlisted", attempt), None)
        if isinstance(report, m.FetchFailed):
            self._on_fetch_failed(report, known)
            return False
        first, known.ended = not known.ended, True
        if self.duties:
            self.duties.pop(("strays", attempt), None)
        if isinstance(report, m.Done):
            known.counters = report.counters
            if attempt in self.awaited:
                self._require("results", "Commit", attempt, f"{attempt} has said Done")
            return False
        awaited = self.awaited.pop(attempt, None)
        self._discharge(attempt)
        if awaited and not report.by_user:
            self._pass_over(report.worker)
        if first and report.by_user:
            task = attempt.task
            self.errors.setdefault(task, []).append(report.error)
            if awaited and not known.may_kill:  # else the master may think of it as given up
                self.failures[task] = self.failures.get(task, 0) + 1
                if self._at_limit(task):
                    self._require("limit", "Fail", task, self._limit_reached(task))
        return awaited is not None

    def _on_fetch_failed(self, report: m.FetchFailed, known: KnownAttempt) -> None:
        reducer = report.attempt
        awaited = reducer in self.awaited
        if not awaited and reducer.epoch == self.epoch:
            return
        doomed, known.may_kill = known.may_kill, known.may_kill or "it cannot fetch its input"
        for output in report.outputs:
            why = f"{reducer} cannot fetch {output}"
            if (source := self.attempts.get(output)) is None:
                continue
            source.may_revoke = source.may_revoke or why
            if self.standing.get(output.task) == output:
                self._excuse_reduces(why, self.awaited)
                self._pass_over(source.worker)
                self._pass_over(report.worker)
                if awaited and ("fetch", output) not in self.duties:
                    self._require("fetch", "Revoke", output, why)
                    if doomed:
                        self._excusable[output] = reducer

    def _on_restart(self, now: float) -> bool:
        self.epoch += 1
        self.now = self._restarted_s = now
        self.inherited |= self.standing
        self.standing, self.awaited, self.duties = {}, {}, {}
        self.failures, self._excusable = {}, {}
        for worker in self.workers.values():
            worker.beat_s = worker.spoke_s = now
            worker.confirmed = worker.mistaken = False
        for attempt in self.inherited.values():
            if not self.attempts[attempt].may_revoke:
                why = f"{attempt} had been committed by an earlier master, and is not lost"
                self._require("checkpoints", "Commit", attempt, why, now + self._timeout_s)
        return True

    # Commands

    def _on_commands(self, commands: Iterable[m.Command]) -> bool:
        started: list[Attempt] = []
        killed: list[Attempt] = []
        changed = False
        for command in commands:
            if type(command) is m.Announce:
                self._check_outputs(command)
            elif type(command) is m.Run:
                if self._on_run(command):
                    started.append(command.attempt)
            elif type(command) is m.Commit:
                self._on_commit(command.attempt, killed)
                changed = True
            elif type(command) is m.Kill:
                if self._on_kill(command):
                    killed.append(command.attempt)
            elif type(command) is m.Revoke:
                self._on_revoke(command.attempt, killed)
                changed = True
            elif type(command) is m.Finish:
                return self._on_finish(command)
            elif type(command) is m.Fail:
                return self._on_fail(command)
        for attempt in started:
            self._check_start(attempt)
        for attempt in killed:
            self._check_kill(attempt)
        return changed or bool(started or killed)

    def _on_run(self, run: m.Run) -> bool:
        """Returns whether the attempt is new. To repeat a Run that may have been lost is fine."""
        attempt, name, now = run.attempt, run.worker, self.now
        if known := self.attempts.get(attempt):
            if known.worker != name or attempt not in self.awaited or attempt.epoch != self.epoch:
                self._break("attempts", f"The master ran {attempt} twice. {_NEW_ATTEMPT}", attempt)
            known.renewed_s = now
            self.duties.pop(("unlisted", attempt), None)
            self._check_outputs(run)
            return False
        if attempt.number < 0:
            self._break(
                "attempts", f"{attempt!r} has a negative number. Count from 1.", attempt.task
            )
        if attempt.epoch != self.epoch:
            text = f"{attempt} has epoch {attempt.epoch}, and job.epoch is {self.epoch}."
            self._break("attempts", f"{text} {_NEW_ATTEMPT}", attempt)
        worker, kind = self.workers.get(name), attempt.task.kind
        if worker is None:
            self._break("slots", f"{attempt} was given to {name}, which has not joined.", attempt)
        held = [
            other
            for other, its in self.awaited.items()
            if its.worker == name and other.task.kind == kind
            if not its.ended and other.epoch == self.epoch
        ]
        if len(held) >= worker.slots[kind]:
            text = (
                f"{attempt} was given to {name}, whose {worker.slots[kind]} {kind} slot(s) held "
                f"{', '.join(map(str, held))}, neither ended nor killed."
                if held
                else f"{attempt} was given to {name}, which has 0 {kind} slots."
            )
            if any(self.awaited[other].may_kill for other in held):
                text += " An attempt that you give up holds its slot until you say Kill."
            self._break("slots", text, *held[:1], attempt)
        if now - worker.spoke_s > self._timeout_s + self._prompt_s + ROUNDING_S:
            text = f"{attempt} was sent to {name}, long silent: since {worker.spoke_s:.2f} s."
            self._judge("silence", text + self._outdated(name), attempt)
        known = KnownAttempt(name, worker.incarnation, now, now)
        self.attempts[attempt] = self.awaited[attempt] = known
        self._doubt(attempt, worker)
        self._check_outputs(run)
        return True

    def _check_outputs(self, order: m.Run | m.Announce) -> None:
        output: MapOutput
        for output in order.outputs:
            known = self.attempts.get(output.attempt)
            if known is None or known.counters is None or output.attempt.task.kind != MAP:
                wrong = "which is no finished map"
            elif known.worker != output.worker:
                wrong = f"but it ran on {known.worker}"
            else:
                continue
            text = f"{order.attempt} was told of {output.attempt} on {output.worker}, {wrong}."
            self._break("outputs", text, output.attempt, order.attempt)

    def _on_kill(self, kill: m.Kill) -> bool:
        """Returns whether it gives up an attempt that was waited for."""
        attempt = kill.attempt
        known = self.attempts.get(attempt)
        if known is None:
            return False
        awaited = attempt in self.awaited
        if known.worker != kill.worker:
            if awaited:
                text = f"The Kill of {attempt} went to {kill.worker}, and it is on {known.worker}."
                self._break("attempts", text, attempt)
            return False
        known.killed_in, known.killed_s = self.epoch, self.now
        if awaited:
            del self.awaited[attempt]
            self._discharge(attempt)
            for output in [o for o, reducer in self._excusable.items() if reducer == attempt]:
                del self._excusable[output]
                self.duties.pop(("fetch", output), None)
        elif self.duties:
            self.duties.pop(("strays", attempt), None)
            self.duties.pop(("one-attempt", attempt), None)
        return awaited

    def _against_commit(self, attempt: Attempt) -> tuple[str, str] | None:
        known, task = self.attempts.get(attempt), attempt.task
        if known is None or known.counters is None:
            return "one-commit", f"{attempt} was committed, but it had not finished."
        if known.committed_in == self.epoch:
            return "one-commit", f"{attempt} was committed again."
        if other := self.standing.get(task):
            return "one-commit", f"{attempt} was committed while the commit of {other} still stood."
        other = self.inherited.get(task, attempt)
        if other != attempt and not self.attempts[other].may_revoke:
            return "checkpoints", f"{attempt} was committed, but the commit that stood was {other}."
        return None

    def _on_commit(self, attempt: Attempt, killed: list[Attempt]) -> None:
        if against := self._against_commit(attempt):
            self._break(*against, attempt)
        known, task = self.attempts[attempt], attempt.task
        known.committed_in = self.epoch
        self.standing[task] = self.latest[task] = attempt
        self.awaited.pop(attempt, None)
        if self.inherited:
            self.inherited.pop(task, None)
        self._discharge(attempt)
        for rival in (*self.awaited, *killed):
            if rival.task == task and rival != attempt:
                why = self.attempts[rival].may_kill = f"{attempt} has been committed"
                if self.awaited.pop(rival, None):
                    self._discharge(rival)
                    self._require("one-attempt", "Kill", rival, f"{why} while {rival} runs")
        worker = self.workers[known.worker]
        self._doubt(attempt, worker)
        if known.incarnation < worker.incarnation:
            why = f"{known.worker} has restarted, as incarnation {worker.incarnation}"
            self._excuse(attempt, why)
            if worker.confirmed and not known.revoked:
                self._require_giving_up(attempt, "restart", "restart", why, self.now)

    def _on_revoke(self, attempt: Attempt, killed: list[Attempt]) -> None:
        task = attempt.task
        commits = self.standing if task in self.standing else self.inherited
        if commits.get(task) != attempt:
            return  # it changes nothing
        known = self.attempts[attempt]
        if not known.may_revoke:
            self._judge("no-waste", f"{attempt} was revoked, but {self._safe(attempt)}", attempt)
        del commits[task]
        known.revoked = True
        self._discharge(attempt)
        self._excusable.pop(attempt, None)
        self._excuse_reduces(f"{attempt} has been revoked", (*self.awaited, *killed))

    def _check_start(self, attempt: Attempt) -> None:
        task = attempt.task
        if self.failures and self._at_limit(task):
            self._judge("limit", f"{attempt} was started, but {self._limit_reached(task)}.", task)
        kept = self.standing.get(task) or self.inherited.get(task)
        if kept and not self.attempts[kept].may_revoke:
            self._judge(
                "no-waste" if task in self.standing else "checkpoints",
                f"{attempt} was started, but {kept} had been committed, and {self._safe(kept)}",
                task,
            )
        if self.inherited:
            self.inherited.pop(task, None)
        for rival in [a for a in self.awaited if a.task == task and a != attempt]:
            known = self.awaited[rival]
            if rival.epoch < self.epoch:  # so it has not been adopted
                del self.awaited[rival]
                self._discharge(rival)
                if not known.ended:
                    self._require_killing(rival)
            elif known.may_kill:
                text = f"{attempt} was started, and {rival} on {known.worker} got no Kill."
                self._judge("one-attempt", text, task)
            else:
                text = f"{attempt} was started, but {self._well(rival)}"
                self._judge("one-attempt", text, task)

    def _check_kill(self, attempt: Attempt) -> None:
        if not self.attempts[attempt].may_kill and attempt.task not in self.standing:
            spare = "one-attempt" in self.waived and self._has_work(attempt.task)  # a backup
            if not spare:
                text = f"{attempt} was given up, but {self._well(attempt, 'it')}"
                self._judge("no-waste", text, attempt)

    def _on_finish(self, finish: m.Finish) -> bool:
        if task := self._uncommitted():
            self._break("all-committed", f"The master said Finish with no commit of {task}.", task)
        exact: Counter[str] = Counter()
        for attempt in self.latest.values():
            for name, count in (self.attempts[attempt].counters or {}).items():
                exact[name] += count
        for name in () if exact == finish.counters else sorted({*exact, *finish.counters}):
            if (given := finish.counters.get(name, 0)) != exact[name]:
                text = f"{name} is {given}, and the tasks' latest commits counted {exact[name]}."
                revoked = [a for a, known in self.attempts.items() if known.revoked]
                for last in [a for a in revoked if self.latest[a.task] == a][:1]:
                    text += f" They include {last}, which was revoked and never replaced."
                self._judge("counters", text, *revoked[:1] or list(self.latest)[:2])
        return self._end()

    def _on_fail(self, fail: m.Fail) -> bool:
        limit = self.job.max_attempts
        spent = [task for task, errors in self.errors.items() if len(errors) >= limit]
        if not spent:
            self._break(
                "ends",
                f"The master said Fail, but no task's own code had failed {limit} times. "
                f"Its reason was: {fail.reason}",
                *[a for a, known in self.attempts.items() if known.ended and not known.counters][
                    :2
                ],
            )
        if not any(escaped(e) in fail.reason for task in spent for e in self.errors[task]):
            text = f"The reason in Fail was {fail.reason!r}. Put the Failed event's error in it."
            self._judge("limit", text, spent[0])
        return self._end()

    def _end(self) -> bool:
        self.over, self.duties, self._idle = True, {}, {}
        return False

    # What waits for a slot

    def _take_stock(self) -> None:
        standing = self.standing
        running = {attempt.task for attempt in self.awaited}
        idle: dict[Kind, Task] = {}
        mapped, complete = True, True
        for task in self._tasks:
            if task in standing:
                continue
            if task.kind == MAP:
                mapped = False
            if task.kind == REDUCE or not self.job.reduces:
                complete = False
            waiting = task not in running and task not in self.inherited
            if waiting and task.kind not in idle and (mapped or task.kind == MAP):
                idle[task.kind] = task
        self._idle = {} if complete or (self.failures and self._failing()) else idle
        if complete:
            self._require("results", "Finish", "", "The last task has been committed")
        for rule, name in list(self.duties):
            if rule == "busy" and isinstance(name, str) and not self._wasted_slot(name):
                del self.duties[rule, name]

    def _offer_slots(self, beat: m.Heartbeat) -> None:
        """Only a heartbeat starts this clock, as a master may give work only in answer to one."""
        name = beat.worker
        if beat.incarnation == self.workers[name].incarnation and (
            task := self._wasted_slot(name, beat)
        ):
            why = f"{name} has a free {task.kind} slot while tasks such as {task} are idle"
            self._require("busy", "Run", name, why)

    def _pass_over(self, name: str) -> None:
        """A worker that has just had trouble may be left alone for a moment."""
        self.duties.pop(("busy", name), None)

    def _wasted_slot(self, name: str, beat: m.Heartbeat | None = None) -> Task | None:
        """An idle task that this worker has room for."""
        for kind, task in self._idle.items():
            free = self.workers[name].slots[kind]
            for attempt, known in self.awaited.items():
                free -= known.worker == name and attempt.task.kind == kind
            for attempt, _ in beat.running if beat and free > 0 else ():
                its = self.attempts.get(attempt)
                stray = attempt not in self.awaited and not (its and its.ended)
                free -= stray and attempt.task.kind == kind
            if free > 0:
                return task
        return None

    # Causes and duties

    def _held_by(self, name: str) -> list[Attempt]:
        held = (*self.awaited, *self.standing.values(), *self.inherited.values())
        return [attempt for attempt in held if self.attempts[attempt].worker == name]

    def _has_work(self, task: Task) -> bool:
        kept = task in self.standing or task in self.inherited
        return kept or any(attempt.task == task for attempt in self.awaited)

    def _on_disk(self, attempt: Attempt) -> bool:
        return attempt.task.kind == MAP and self.job.reduces > 0

    def _uncommitted(self) -> Task | None:
        for task in self._tasks:
            # Once every reduce is done, a map's lost output is no longer needed.
            needed = task.kind == REDUCE or not self.job.reduces
            if task not in (self.standing if needed else self.latest):
                return task
        return None

    def _at_limit(self, task: Task) -> bool:
        return self.failures.get(task, 0) >= self.job.max_attempts

    def _failing(self) -> bool:
        return any(map(self._at_limit, self.failures))

    def _doubt(self, attempt: Attempt, worker: KnownWorker) -> None:
        """If the master may count this worker as failed, it may give up this attempt too."""
        if worker.mistaken or worker.beat_s <= self.now - self._timeout_s + ROUNDING_S:
            self._excuse(attempt, f"{self.attempts[attempt].worker} may have failed")

    def _excuse(self, attempt: Attempt, why: str) -> None:
        """Allow a Kill, or a Revoke of its output, since the attempt's worker seems to be dead."""
        known = self.attempts[attempt]
        known.may_kill = known.may_kill or why
        if self._on_disk(attempt) and not known.may_revoke:
            known.may_revoke = why
            if known.counters is not None:
                self._excuse_reduces(why, self.awaited)

    def _excuse_reduces(self, why: str, attempts: Iterable[Attempt]) -> None:
        for attempt in attempts:
            if attempt.task.kind == REDUCE:
                known = self.attempts[attempt]
                known.may_kill = known.may_kill or why

    def _require(
        self,
        rule: str,
        command: CommandName,
        target: Target,
        why: str,
        since_s: float | None = None,
    ) -> None:
        if (rule, target) not in self.duties and rule not in self.waived:
            since_s = self.now if since_s is None else since_s
            duty = Duty(rule, command, target, why, since_s, since_s + self._prompt_s)
            self.duties[rule, target] = duty

    def _require_giving_up(
        self, attempt: Attempt, kill_rule: str, revoke_rule: str, why: str, since_s: float
    ) -> None:
        if attempt in self.awaited:
            self._require(kill_rule, "Kill", attempt, why, since_s)
        elif self._on_disk(attempt) and self.standing.get(attempt.task) == attempt:
            self._require(revoke_rule, "Revoke", attempt, why, since_s)

    def _require_killing(self, stray: Attempt) -> None:
        whose = "the old master started" if stray.epoch < self.epoch else "was given up"
        worker = self.attempts[stray].worker
        why = f"{stray}, which {whose}, still holds a slot on {worker}, whose heartbeats list it"
        if self.attempts[stray].killed_in == self.epoch:
            why += " after a Kill that was lost or late"
        self._require("strays", "Kill", stray, why)

    def _end_silence(self, name: str) -> None:
        for rule, target in list(self.duties):
            silent = rule in ("silence", "lost-output")
            if silent and isinstance(target, Attempt) and self.attempts[target].worker == name:
                del self.duties[rule, target]

    def _discharge(self, attempt: Attempt) -> None:
        if self.duties:
            self.duties = {key: duty for key, duty in self.duties.items() if key[1] != attempt}

    # Words

    def _limit_reached(self, task: Task) -> str:
        return f"{task}'s own code has failed {self.failures[task]} time(s), which is max_attempts"

    def _well(self, attempt: Attempt, called: str = "") -> str:
        known = self.attempts[attempt]
        if known.ended:
            return f"{called or attempt} had finished, and its worker {known.worker} was alive."
        return (
            f"{called or attempt} had not failed, and its worker was alive. Its Run or last "
            f"listing was {self.now - known.listed_s:.3g} s before, and {self._heard(known.worker)}"
        )

    def _safe(self, attempt: Attempt) -> str:
        if not self._on_disk(attempt):
            return "its output is in the shared store, not on the worker."
        return (
            "its worker was healthy for all that the master knew, and no reduce that it was "
            "waiting for had failed to fetch it. " + self._heard(self.attempts[attempt].worker)
        )

    def _heard(self, name: str) -> str:
        worker = self.workers[name]
        last = f"{name}'s last heartbeat" if worker.confirmed else "Restarted"
        ago_s = self.now - worker.beat_s
        heard = f"{last} came {ago_s:.3g} s before, where timeout_s is {self._timeout_s:g}."
        return heard + self._outdated(name)

    def _outdated(self, name: str) -> str:
        worker = self.workers[name]
        late = f" A late heartbeat from before {name}'s latest incarnation, {worker.incarnation},"
        return f"{late} is to be ignored." if worker.outdated else ""

    def _overdue(self, duty: Duty) -> NoReturn:
        target = duty.target
        undone = {
            "Run": f"{target}'s slots have not been filled",
            "Kill": f"the master has not said Kill for {target}",
            "Commit": f"the master has not said Commit for {target}",
            "Revoke": f"{target}'s commit still stands",
            "Finish": "the master has not said Finish",
            "Fail": "the master has not said Fail",
        }[duty.command]
        text = f"{duty.why}. That was known at {duty.since_s:.2f} s, and {undone}."
        if duty.rule in ("silence", "lost-output") and isinstance(target, Attempt):
            known = self.attempts[target]
            if duty.command == "Kill" and known.listed_s > duty.since_s:
                text += f" It was sent to {known.worker} when that was already silent."
            text += self._outdated(known.worker)
        elif not self.attempts:
            text += " Nothing was ever run. Does your code return (or yield) what it decides?"
        elif isinstance(target, str) and (task := target and self._wasted_slot(target)):
            held = [a for a in self._held_by(target) if a in self.awaited]
            count = sum(attempt.task.kind == task.kind for attempt in held)
            slots = self.workers[target].slots[task.kind]
            text += f" It has been given work for {count} of its {slots} {task.kind} slot(s)."
        about = self._idle.values() if duty.command == "Run" else [target]
        self._break(duty.rule, text, *about, t=duty.due_s)

    def _judge(self, rule: str, text: str, *about: Target) -> None:
        if rule not in self.waived:
            self._break(rule, text, *about)

    def _break(self, rule: str, text: str, *about: Target, t: float | None = None) -> NoReturn:
        tasks = [a.task if isinstance(a, Attempt) else a for a in about if not isinstance(a, str)]
        named = tuple(dict.fromkeys(map(str, tasks)))
        raise _Breached(Breach(rule, self.now if t is None else t, abridged(text), named))


_NEW_ATTEMPT = (
    "Give each attempt of a task a new number, and the job's epoch: "
    "Attempt(task, number, job.epoch)."
)
