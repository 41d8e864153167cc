"""The master (§3.1 to §3.6): events in, commands out, with no I/O and no clock.

                 Run                      Done, then Commit
        idle ----------> in progress --------------------------> completed
          ^                   |                                      |
          +-------------------+ its last attempt failed,             | its output is lost
          |                     or was given up: Kill                | or outdated: Revoke
          +----------------------------------------------------------+

Its rules:

1. Only a report from an attempt that it is waiting for counts. One gate drops the rest.
2. A worker has failed if it is silent for `timeout_s`, or speaks with a new incarnation. Its
   attempts and its completed maps run again. Its completed reduces do not.
3. An attempt that heartbeats have not listed for `timeout_s` is given up, and one that they
   list and the master does not know is killed. That repairs every lost message.
4. An output that a reducer cannot fetch is made again, even if its worker seems well.
5. If a map's new output differs from its old one, every reduce starts over.
6. The first attempt to finish is committed, after a checkpoint of that decision.
7. Only failures of the user's code count towards the attempt limit.
"""

from collections import OrderedDict, defaultdict
from collections.abc import Iterable
from itertools import islice
from typing import Any

import msgspec

from mrsim.core.backups import BACKUPS, DEFAULT_BACKUPS
from mrsim.core.dispatch import Assignment, Dispatcher
from mrsim.core.log import MapOutput, OutputLog
from mrsim.core.messages import (
    Announce,
    Checkpoint,
    Command,
    Commit,
    Done,
    Event,
    Fail,
    Failed,
    FetchFailed,
    Finish,
    Heartbeat,
    Kill,
    MarkFailed,
    Restarted,
    Revoke,
    Run,
    Tick,
)
from mrsim.core.names import MAP, REDUCE, SHUFFLE_SHARE, Attempt, JobSpec, Task
from mrsim.core.placement import DEFAULT_PLACEMENT, PLACEMENTS
from mrsim.core.tables import Member, Phase, Running, Tables
from mrsim.core.view import Backups, Placement

# Telling every reducer of every map would take M x R messages. A job gets about this many, and
# two for each reducer. They hear the rest with their heartbeats and when the last map is done.
ANNOUNCEMENTS = 3_000

# Raise this when the master or a built-in policy answers the same events with other commands.
# A trace records it, so that a replay can tell an older scheduler from a wrong option.
REVISION = 2


class Master:
    def __init__(
        self,
        job: JobSpec,
        placement: Placement | None = None,
        backups: Backups | None = None,
        tables: Tables | None = None,
    ) -> None:
        self.job = job
        self.tables = tables or Tables(job)
        self.log = OutputLog()
        self._ready = self.log.prefix()  # all of it: what reducers are told
        self._dispatcher = Dispatcher(
            self.tables,
            placement or PLACEMENTS[DEFAULT_PLACEMENT](),
            backups or BACKUPS[DEFAULT_BACKUPS](),
        )
        self._results: dict[Task, Done] = {}  # each task's last commit, even if revoked
        self._incarnations: dict[str, int] = {}
        self._shuffling: OrderedDict[Attempt, Running] = OrderedDict()  # least recently told first
        self._failures: dict[Task, list[int | None]] = {}  # the records that a task failed on
        self._skip: dict[Task, tuple[int, ...]] = {}
        self._budget = 0.0  # announcements that it may still send
        self._requeued = False
        self._ended = False
        self._out: list[Command] = []

    def handle(self, now: float, event: Event) -> list[Command]:
        tables = self.tables
        tables.now, self._out = now, []
        if self._ended:
            return []
        if type(event) is Heartbeat:
            self._on_heartbeat(event)
            if not self._requeued:
                return self._out
        freed: list[Member] = []
        if isinstance(event, (Done, Failed, FetchFailed)):
            run = tables.running.get(event.attempt)
            if run is None:  # rule 1
                return []
            freed = [run.worker]
            if isinstance(event, Done):
                self._on_done(run, event)
            elif isinstance(event, Failed):
                self._on_failed(run, event)
            else:
                self._on_fetch_failed(run, event)
        elif isinstance(event, Tick):
            self._on_tick()
        elif isinstance(event, Restarted):
            self._on_restart(event.checkpoints)
        if (tables.reduces if self.job.reduces else tables.maps).complete:
            self._finish()
        if not self._ended:
            self._dispatch(freed, type(event) is Tick)
            self._requeued = False
        return self._out

    def _dispatch(self, freed: list[Member], tick: bool) -> None:
        offered = self.tables.maps.free.values() if self._requeued else freed
        self._assign(self._dispatcher.maps(offered))
        self._assign(self._dispatcher.reduces(tick))
        if tick:
            self._assign(self._dispatcher.backups())

    # Events

    def _on_heartbeat(self, beat: Heartbeat) -> None:
        tables = self.tables
        now, worker = tables.now, tables.alive.get(beat.worker)
        if worker is None or worker.incarnation != beat.incarnation:
            worker = self._member(beat.worker, beat.incarnation)
            if worker is None:
                return
        worker.heard_s = now
        tables.alive.move_to_end(worker.name)
        if not worker.rack:
            worker.rack = beat.rack
            tables.set_slots(worker, {MAP: beat.map_slots, REDUCE: beat.reduce_slots})
        unlisted = len(worker.running)
        for attempt, progress in beat.running:
            if run := worker.running.get(attempt):
                if attempt in self._shuffling:
                    self._on_shuffle_progress(run, progress)
                run.seen_s, run.progress = now, progress
                unlisted -= 1
            else:  # rule 3
                self._out.append(Kill(worker.name, attempt, "the master is not waiting for it"))
        if unlisted > 0:
            for run in list(worker.running.values()):
                if now - run.seen_s > self.job.timing.timeout_s:
                    self._give_up(run, "heartbeats do not list it")

    def _on_shuffle_progress(self, run: Running, progress: float) -> None:
        if progress > SHUFFLE_SHARE:
            del self._shuffling[run.attempt]
        elif run.told < self._ready.length:
            self._announce(run)
        elif progress <= run.progress and self.tables.maps.complete:
            self._announce(run)  # again, since it may have been lost

    def _on_done(self, run: Running, done: Done) -> None:
        task = done.attempt.task
        phase = self.tables.phases[task.kind]
        phase.busy_s += self.tables.now - run.started_s
        phase.timed += 1
        self._close(run)
        while task.index in phase.running:
            self._kill(phase.running[task.index][0], "another attempt finished first")
        self._out.append(Checkpoint((run.worker.incarnation, done)))  # rule 6
        self._commit(run.worker, done)
        if task.kind == MAP:
            waiting = len(self._shuffling)
            self._budget = min(waiting, self._budget + (ANNOUNCEMENTS + 2 * waiting) / phase.count)
            if count := waiting if phase.complete else int(self._budget):
                for reducer in list(islice(self._shuffling.values(), count)):
                    self._announce(reducer)
            self._budget %= 1

    def _on_failed(self, run: Running, failed: Failed) -> None:
        task = run.attempt.task
        if not failed.by_user:  # rule 7: try again in a moment, and elsewhere
            self._rest(run.worker)
            if self._kill(run, "it failed"):
                self.tables.phases[task.kind].held.append(task.index)
            return
        records = self._failures.setdefault(task, [])
        records.append(failed.record)
        if self.job.skip_bad_records and failed.record is not None:
            if records.count(failed.record) > 1:  # §4.6
                self._skip[task] = (*self._skip.get(task, ()), failed.record)
                records.clear()
        elif len(records) >= self.job.max_attempts:
            how_often = f"{len(records)} times" if len(records) > 1 else "once"
            self._end(Fail(f"{failed.error}\n{task} failed {how_often}."))
            return
        self._give_up(run, "it failed")

    def _on_fetch_failed(self, run: Running, report: FetchFailed) -> None:
        maps = self.tables.maps
        lost = [
            done
            for attempt in report.outputs
            if (done := maps.done.get(attempt.task.index)) and done.attempt == attempt
        ]
        indices = frozenset(done.attempt.task.index for done in lost)
        if indices & run.missed:  # a second copy is out of reach too: suspect the reducer
            self._rest(run.worker)
            self._give_up(run, "it cannot reach the map outputs")
            return
        run.missed |= indices
        for done in lost:  # rule 4
            self._rest(self.tables.alive[done.worker])
            self._revoke(maps, done.attempt.task.index, f"{run.attempt} cannot fetch it")

    def _on_tick(self) -> None:
        tables, now = self.tables, self.tables.now
        self._requeued = True
        self._find_silent()
        for name in [name for name, until_s in tables.resting.items() if until_s <= now]:
            del tables.resting[name]
            if name in tables.alive:
                tables.update_free(tables.alive[name])
        for phase in tables.phases.values():
            while phase.held:
                tables.make_idle(phase, phase.held.pop())
        for run in self._dispatcher.stops():
            if self._kill(run, "the policy stopped it"):  # so it starts again, and elsewhere
                self._rest(run.worker)
                self._requeue(run.attempt.task)

    def _on_restart(self, checkpoints: Iterable[Any]) -> None:
        """Make the earlier commits again in their order, and repeat those that still stand."""
        for incarnation, done in msgspec.convert(checkpoints, list[tuple[int, Done]]):
            task = done.attempt.task
            phase = self.tables.phases[task.kind]
            worker = self._member(done.worker, incarnation)
            assert worker is not None  # no commit follows one by a later life of its worker
            if task.index in phase.done:
                self._revoke(phase, task.index, "")
            del phase.idle[task.index]
            self._commit(worker, done)
        phases = self.tables.phases.values()
        self._out = [Commit(done.attempt) for phase in phases for done in phase.done.values()]

    # Workers

    def _member(self, name: str, incarnation: int) -> Member | None:
        """The record of this life of a worker, or None if that life is known to be over."""
        worker = self.tables.alive.get(name)
        if worker is not None and worker.incarnation == incarnation:
            return worker
        if incarnation < self._incarnations.get(name, incarnation):
            return None
        if worker is not None:
            self._lose(worker, "it restarted")
        self._incarnations[name] = incarnation
        worker = self.tables.alive[name] = Member(name, incarnation, self.tables.now)
        return worker

    def _find_silent(self) -> None:
        tables = self.tables
        while tables.alive:
            worker = next(iter(tables.alive.values()))
            if tables.now - worker.heard_s <= self.job.timing.timeout_s:
                break
            self._lose(worker, "it is silent")

    def _lose(self, worker: Member, reason: str) -> None:
        """Rule 2."""
        self._out.append(MarkFailed(worker.name, reason))
        self.tables.set_slots(worker, {MAP: 0, REDUCE: 0})
        for run in list(worker.running.values()):
            self._give_up(run, f"{worker.name} failed")
        for index in list(worker.outputs):
            self._revoke(self.tables.maps, index, f"{worker.name} failed")
        del self.tables.alive[worker.name]

    def _rest(self, worker: Member) -> None:
        """Pass a worker over for a moment, so that what it could not do goes to another."""
        self.tables.resting[worker.name] = self.tables.now + 1.5 * self.job.timing.heartbeat_s
        self.tables.update_free(worker)

    # Tasks

    def _assign(self, assignments: Iterable[Assignment]) -> None:
        for phase, index, worker in assignments:
            run = self.tables.open(phase, index, worker)
            skip = self._skip.get(run.attempt.task, ())
            if phase.kind == MAP:
                self._out.append(Run(worker.name, run.attempt, (), skip))
            else:
                self._shuffling[run.attempt], run.told = run, self._ready.length
                self._out.append(Run(worker.name, run.attempt, self._ready, skip))

    def _announce(self, run: Running) -> None:
        run.told = self._ready.length
        self._shuffling.move_to_end(run.attempt)
        self._out.append(Announce(run.worker.name, run.attempt, self._ready))

    def _commit(self, worker: Member, done: Done) -> None:
        tables, task = self.tables, done.attempt.task
        earlier, self._results[task] = self._results.get(task), done
        tables.phases[task.kind].done[task.index] = done
        worker.completed += 1
        if task.kind == MAP and self.job.reduces:  # else its output is final, not on the worker
            if earlier is not None and earlier.digest != done.digest:  # rule 5
                reason = f"{task} gave a different output when run again"
                for index in list(tables.reduces.done):
                    self._revoke(tables.reduces, index, reason)
                for run in [run for runs in tables.reduces.running.values() for run in runs]:
                    self._give_up(run, reason)
            worker.outputs[task.index] = None
            if done.partition_bytes:
                tables.partition_bytes.setdefault(task.index, done.partition_bytes)
            self.log.append(MapOutput(done.attempt, worker.name))
            self._ready = self.log.prefix()
        self._out.append(Commit(done.attempt))

    def _revoke(self, phase: Phase, index: int, reason: str) -> None:
        done = phase.done.pop(index)
        if phase.kind == MAP and self.job.reduces:
            del self.tables.alive[done.worker].outputs[index]
        self._out.append(Revoke(done.attempt, reason))
        self._requeue(done.attempt.task)

    def _close(self, run: Running) -> bool:
        self._shuffling.pop(run.attempt, None)
        return self.tables.close(run)

    def _kill(self, run: Running, reason: str) -> bool:
        """Returns whether the task is left with no attempt."""
        self._out.append(Kill(run.worker.name, run.attempt, reason))
        return self._close(run)

    def _give_up(self, run: Running, reason: str) -> None:
        if self._kill(run, reason):
            self._requeue(run.attempt.task)

    def _requeue(self, task: Task) -> None:
        self.tables.make_idle(self.tables.phases[task.kind], task.index)
        self._requeued = True

    def _finish(self) -> None:
        counters: defaultdict[str, int] = defaultdict(int)
        for done in self._results.values():  # §4.9: each task once
            for name, count in done.counters.items():
                counters[name] += count
        self._end(Finish(dict(sorted(counters.items()))))

    def _end(self, last: Finish | Fail) -> None:
        for run in list(self.tables.running.values()):
            self._kill(run, "the job is over")
        self._out.append(last)
        self._ended = True
