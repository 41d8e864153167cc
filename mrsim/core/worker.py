"""The worker: orders and outcomes in, steps and reports out, with no I/O and no clock.

    Run --> queued --> map:     StartMap ---------------------+--> Done or Failed, repeated
                       reduce:  Fetch ... Fetch, StartReduce -+    until Commit or Kill

A `Worker` lasts until its machine crashes. A restarted machine gets a new one, with a higher
incarnation. It never runs an attempt twice or more attempts than it has slots.
"""

from dataclasses import dataclass

from msgspec import UNSET
from msgspec.structs import replace

from mrsim.core.messages import (
    Announce,
    Commit,
    Done,
    Failed,
    FetchFailed,
    Heartbeat,
    Kill,
    Order,
    Report,
    Run,
)
from mrsim.core.names import MAP, REDUCE, SHUFFLE_SHARE, Attempt, Kind, Timing, reports_sizes
from mrsim.core.shuffle import Shuffle
from mrsim.core.steps import (
    Beat,
    Crashed,
    Fetch,
    Fetched,
    Finished,
    Outcome,
    StartMap,
    StartReduce,
    Step,
    Stop,
)


@dataclass(slots=True)
class Held:
    """An attempt that this worker has been given and has not ended."""

    run: Run
    shuffle: Shuffle | None  # until a reduce has all its input
    started: bool = False
    progress: float = 0.0
    still_beats: int = 0  # counted in beats, not seconds, so a pause does not count


class Worker:
    def __init__(
        self,
        name: str,
        incarnation: int,
        rack: str,
        map_slots: int,
        reduce_slots: int,
        maps: int,
        timing: Timing,
        free: dict[Kind, int] | None = None,
    ) -> None:
        """Where jobs share a machine each has a `Worker`, and all share its `free` slots."""
        self.name, self.incarnation = name, incarnation
        self.idle_heartbeat = Heartbeat(name, incarnation, rack, map_slots, reduce_slots, ())
        self.maps, self.timing = maps, timing
        self.held: dict[Attempt, Held] = {}
        self._free: dict[Kind, int] = free or {MAP: map_slots, REDUCE: reduce_slots}
        self._seen: set[Attempt] = set()
        self._unanswered: dict[Attempt, tuple[Done | Failed, float]] = {}
        self._out: list[Step | Report] = []

    def handle(self, now: float, event: Order | Outcome) -> list[Step | Report]:
        out = self._out = []
        if type(event) is Beat:  # `match` would take several times as long
            self._on_beat(now, event)
            return out
        attempt = event.attempt
        held = self.held.get(attempt)
        if type(event) is Announce and held and held.shuffle:
            held.shuffle.learn(event.outputs)
            self._shuffle(held)
        elif type(event) is Fetched and held and held.shuffle:
            held.shuffle.fetched(now, event.failed)
            self._shuffle(held)
        elif type(event) is Run and attempt not in self._seen:
            self._seen.add(attempt)
            shuffle = Shuffle(self.maps) if attempt.task.kind == REDUCE else None
            if shuffle:
                shuffle.learn(event.outputs)
            self.held[attempt] = Held(event, shuffle)
            self._start_queued()
        elif type(event) is Finished and held:
            self._report(now, self._done(event))
            self._release(held)
        elif type(event) is Commit:
            self._unanswered.pop(attempt, None)
        elif type(event) is Kill:
            self._seen.add(attempt)  # its Run may still be on the way
            self._unanswered.pop(attempt, None)
            if held:
                self._stop(held)
        elif type(event) is Crashed and held:
            self._report(now, Failed(self.name, attempt, event.error, event.by_user, event.record))
            self._release(held)
        return out

    @property
    def busy(self) -> bool:
        """Whether a heartbeat would list anything."""
        return bool(self.held or self._unanswered)

    @property
    def lacks_slots(self) -> bool:
        return not all(held.started for held in self.held.values())

    def use_free_slots(self) -> list[Step | Report]:
        """Another job's worker may have freed a slot."""
        self._out = []
        self._start_queued()
        return self._out

    def give_up_slots(self) -> None:
        """Its job is over, and the machine has stopped its attempts."""
        for attempt, held in self.held.items():
            self._free[attempt.task.kind] += held.started
        self.held.clear()
        self._unanswered.clear()

    def _done(self, event: Finished) -> Done:
        attempt, sizes = event.attempt, event.partition_bytes
        told = sizes and reports_sizes(attempt.task.index, self.maps, len(sizes))
        return Done(self.name, attempt, event.counters, event.digest, sizes if told else UNSET)

    def _on_beat(self, now: float, beat: Beat) -> None:
        if self._unanswered:
            self._repeat_reports(now)
        running = []
        for attempt, held in self.held.copy().items():
            if held.started:
                progress = beat.progress.get(attempt, 0.0)
                if held.shuffle:
                    held.progress = SHUFFLE_SHARE * held.shuffle.progress(progress)
                    if held.shuffle.missing:
                        self._retry(now, held, held.shuffle)
                else:
                    if attempt.task.kind == REDUCE:
                        progress = SHUFFLE_SHARE + (1.0 - SHUFFLE_SHARE) * progress
                    if progress != held.progress:
                        held.progress, held.still_beats = progress, 0
                    elif self._times_out(now, held):
                        continue
            running.append((attempt, held.progress))
        if self._unanswered:
            running += [(attempt, 1.0) for attempt in self._unanswered]
        self._out.append(replace(self.idle_heartbeat, running=tuple(running)))

    def _repeat_reports(self, now: float) -> None:
        for attempt, (report, ended_s) in list(self._unanswered.items()):
            if now - ended_s >= self.timing.heartbeat_s:
                self._out.append(report)
            if now - ended_s > 3 * self.timing.timeout_s:
                del self._unanswered[attempt]

    def _retry(self, now: float, held: Held, shuffle: Shuffle) -> None:
        """Fetch the missing outputs again, and report those that have been missing for long."""
        patience_s = self.timing.fetch_patience_s or self.timing.timeout_s
        if outputs := shuffle.failing_since(now - patience_s):
            self._out.append(FetchFailed(self.name, held.run.attempt, outputs))
        self._shuffle(held, retry=True)

    def _times_out(self, now: float, held: Held) -> bool:
        """It has stood still for one more beat. After too many it fails."""
        attempt, timing = held.run.attempt, self.timing
        held.still_beats += 1
        if held.still_beats * timing.heartbeat_s <= timing.task_timeout_s:
            return False
        error = (
            f"{attempt} made no progress for {timing.task_timeout_s:g} s. Look for an "
            "endless loop, or raise the task timeout."
        )
        self._report(now, Failed(self.name, attempt, error, by_user=True))
        self._stop(held)
        return True

    def _start_queued(self) -> None:
        for held in self.held.values():
            if not held.started and self._free[kind := held.run.attempt.task.kind]:
                held.started = True
                self._free[kind] -= 1
                if kind == MAP:
                    self._out.append(StartMap(held.run.attempt, held.run.skip))
                else:
                    self._shuffle(held)

    def _shuffle(self, held: Held, retry: bool = False) -> None:
        shuffle = held.shuffle
        if shuffle is None or shuffle.current is not None or not held.started:
            return
        if shuffle.complete:
            held.shuffle = None
            self._out.append(StartReduce(held.run.attempt, held.run.skip, shuffle.inputs))
        elif (wanted := shuffle.next_fetch(retry)) is not None:
            self._out.append(Fetch(held.run.attempt, wanted))

    def _report(self, now: float, report: Done | Failed) -> None:
        self._unanswered[report.attempt] = (report, now)
        self._out.append(report)

    def _stop(self, held: Held) -> None:
        if held.started:
            self._out.append(Stop(held.run.attempt))
        self._release(held)

    def _release(self, held: Held) -> None:
        del self.held[held.run.attempt]
        if held.started:
            self._free[held.run.attempt.task.kind] += 1
            self._start_queued()
