"""A bare cluster: real `Worker`s, the messages in flight, and a clock that counts heartbeats.

There is no data, no network model and no chance. Whatever could go one way or another is a step
that the caller picks, so a list of steps repeats a run. With no faults, the next step is always to
deliver the oldest message, or to wait one heartbeat when none is left. Messages take no time.

    world = BareWorld(shape, candidate)
    world.take(WorldStep("drop"))  # the first heartbeat is lost
    world.run()                    # all else goes well

The monitor judges each event as the coordinator answers it. The world adds the one rule that
no deadline covers: the job ends, once the faults have stopped.
"""

import math
from collections.abc import Collection, Container, Iterator, Sequence
from itertools import takewhile
from typing import Any, NamedTuple, get_args

import msgspec
from msgspec import Struct

from mrsim.core import messages as m
from mrsim.core import steps as s
from mrsim.core.log import MapOutput
from mrsim.core.names import Attempt
from mrsim.core.worker import Worker
from mrsim.errors import MrsimError
from mrsim.exploration.candidate import Candidate, Foresight, NoAnswer
from mrsim.exploration.monitor import Monitor
from mrsim.exploration.rules import PROMPT_BEATS, Breach
from mrsim.exploration.schedule import (
    ATTEMPT_FAULTS,
    DELIVER,
    MESSAGE_FAULTS,
    WAIT,
    WORKER_FAULTS,
    Schedule,
    Shape,
    WorkerShape,
    WorldStep,
)
from mrsim.exploration.states import SavedState
from mrsim.trace.retelling import in_words

NEVER = 10**9

# A worker's name with a report from it or an order to it. A Tick has the empty name.
InFlight = tuple[str, m.Report | m.Order | m.Tick]

_TICK: InFlight = ("", m.Tick())
_ORDERS = frozenset(get_args(m.Order))
_REPORTS = frozenset(get_args(m.Report))
_IDLE = s.Beat({})


class BareMachine(Struct, array_like=True):
    """Each `until` is the first beat at which that condition is over."""

    name: str
    shape: WorkerShape
    down_until: int
    incarnation: int = 0
    worker: Worker | None = None  # None while it is down
    paused_until: int = 0
    cut_off_until: int = 0
    partitioned_until: int = 0
    computing: dict[Attempt, tuple[int, int]] = {}  # the beats that are done, and all
    fetching: dict[Attempt, tuple[int, s.Fetch]] = {}  # the beats that are left
    disk: list[Attempt] = []


class Broken(NamedTuple):
    """A schedule, and the rule that it breaks."""

    schedule: Schedule
    breach: Breach


class BareWorld:
    def __init__(self, shape: Shape, candidate: Candidate, waived: Collection[str] = ()) -> None:
        self.shape, self.candidate, self.job = shape, candidate, shape.spec()
        self.monitor = Monitor(self.job, waived)
        self.foresight: Foresight | None = getattr(candidate, "foresee", None)
        self.machines = {
            name: BareMachine(name, each, each.joins)
            for name, each in zip(self.job.racks, shape.workers, strict=True)
        }
        self.beat, self.now = -1, 0.0
        self.in_flight: list[InFlight] = []  # oldest first
        self.late: list[tuple[int, InFlight]] = []  # each with the beat at which it is due
        self.checkpoints: list[bytes] = []
        self.master_until = 0  # the master is down before this beat
        self.calm_from = max(each.joins for each in shape.workers)  # when the last fault is over
        self.steps: list[WorldStep] = []  # all that have been taken
        self.breach: Breach | None = None
        self.over = False  # the job has ended, or a rule is broken
        # Enough to run each task twice, one at a time, and to sit out several timeouts.
        slowness = max(each.slowness for each in shape.workers)
        tasks = (*shape.map_beats, *shape.reduce_beats)
        work = sum(tasks) * slowness + len(tasks) * (3 * PROMPT_BEATS + shape.fetch_beats)
        self._patience = 2 * work + 6 * (shape.timeout_beats + PROMPT_BEATS)
        self._start_master(0)
        if not self.over:
            self._wait()

    def schedule(self) -> Schedule:
        """The steps so far."""
        return Schedule(shape=self.shape, waived=self.monitor.waived, steps=tuple(self.steps))

    def broken(self) -> Broken | None:
        return Broken(self.schedule(), self.breach) if self.breach else None

    # Steps

    def usual_step(self) -> WorldStep:
        """What comes next if nothing goes wrong."""
        return DELIVER if self.in_flight else WAIT

    def run(self, until_beat: float = math.inf) -> None:
        """Take usual steps to the end of the job, or until the clock has just reached this beat."""
        steps = self.steps
        while not self.over and self.beat < until_beat:
            if self.in_flight:
                if self.foresight:
                    self.foresee()
                steps.append(DELIVER)
                self._deliver(self.in_flight.pop(0))
            else:
                steps.append(WAIT)
                self._wait()

    def foresee(self, uncertain: Container[type] = ()) -> None:
        """Tell the candidate what it will hear next, up to the first message of these types.

        The oldest message is about to be delivered, and no fault may come before those others.
        """
        if self.foresight and self.beat >= self.master_until:
            first, *rest = (message for _, message in self.in_flight)
            if type(first) not in _ORDERS:
                sure = takewhile(lambda message: type(message) not in uncertain, rest)
                self.foresight(self.now, first, (e for e in sure if type(e) not in _ORDERS))

    def take(self, step: WorldStep) -> None:
        if (step is not DELIVER or self.over or not self.in_flight) and (why := self.against(step)):
            raise MrsimError(f"The step `{step.action}` cannot be taken now: {why}.")
        if step.action == "wait":
            self.run(self.beat + 1)
            return
        self.steps.append(step)
        if step.action == "deliver":
            self._deliver(self.in_flight.pop(self.position(step.message)))
        else:
            self.calm_from = max(self.calm_from, self.beat + step.beats)
            self._strike(step)

    def position(self, words: str) -> int:
        """The index in `in_flight` of the oldest message that these words name, or -1."""
        if not words:
            return 0 if self.in_flight else -1
        named = (at for at, (_, message) in enumerate(self.in_flight) if in_words(message) == words)
        return next(named, -1)

    def against(self, step: WorldStep) -> str:
        """Why a step cannot be taken now, or the empty string if it can."""
        action = step.action
        if self.over:
            return "the run is over"
        if action == "deliver" or action in MESSAGE_FAULTS:
            if (position := self.position(step.message)) < 0:
                return f"no message {step.message!r} is in flight"
            if action != "deliver" and not self.in_flight[position][0]:
                return "a Tick does not cross the network"
        elif action == "master-crash":
            return "the master is down" if self.master_until > self.beat else ""
        elif action != "wait":
            machine = self.machines.get(step.worker)
            if machine is None or machine.worker is None:
                return f"no worker {step.worker!r} is up"
            if action == "crash" and sum(o.down_until < NEVER for o in self.machines.values()) < 2:
                return "no job can finish without a worker"
            if action in ATTEMPT_FAULTS and step.attempt not in map(str, self._failable(machine)):
                return f"{step.worker} is not computing {step.attempt!r}"
        return ""

    def worker_faults(self, name: str, beats: Sequence[int]) -> Iterator[WorldStep]:
        for action in WORKER_FAULTS:
            for each in (0,) if action == "crash" else beats:
                yield WorldStep(action, worker=name, beats=each)
        for attempt in self._failable(self.machines[name]):
            for failure in ATTEMPT_FAULTS:
                yield WorldStep(failure, worker=name, attempt=str(attempt))

    def _failable(self, machine: BareMachine) -> Collection[Attempt]:
        return () if machine.paused_until > self.beat else machine.computing

    def _strike(self, step: WorldStep) -> None:
        action, until = step.action, self.beat + max(step.beats, 1)
        if action in MESSAGE_FAULTS:
            message = self.in_flight.pop(self.position(step.message))
            if action != "drop" and step.beats:
                self.late.append((until, message))
            elif action != "drop":
                self.in_flight.append(message)
            if action == "repeat":
                self._deliver(message)
            return
        if action == "master-crash":
            self.master_until = until
            return
        machine = self.machines[step.worker]
        if action == "pause":
            machine.paused_until = max(machine.paused_until, until)
        elif action == "cut-off":
            machine.cut_off_until = max(machine.cut_off_until, until)
        elif action == "partition":
            machine.partitioned_until = max(machine.partitioned_until, until)
        elif action in ATTEMPT_FAULTS:
            attempt = next(a for a in machine.computing if str(a) == step.attempt)
            error = f"ValueError in {attempt}" if action == "fail" else f"OSError in {attempt}"
            crashed = s.Crashed(attempt, error, by_user=action == "fail")
            del machine.computing[attempt]
            self._tell(machine, crashed)
        else:
            machine.worker, machine.paused_until = None, 0
            machine.down_until = NEVER if action == "crash" else until
            machine.computing, machine.fetching, machine.disk = {}, {}, []

    # Time

    def _wait(self) -> None:
        beat = self.beat = self.beat + 1
        self.now = beat * self.shape.heartbeat_s
        if beat > self.calm_from + self._patience:
            self._end(self._stall())
            return
        if beat == self.master_until > 0:
            self._start_master(self.monitor.epoch + 1)
            if not self.over:
                self._ask(m.Restarted(tuple(map(msgspec.json.decode, self.checkpoints))))
        for machine in self.machines.values():
            if machine.worker is None:
                if beat < machine.down_until:
                    continue
                self._boot(machine)
            if beat >= machine.paused_until:
                self._work(machine)
        if self.late:
            self.in_flight += [message for due, message in self.late if due <= beat]
            self.late = [(due, message) for due, message in self.late if due > beat]
        self.in_flight.append(_TICK)

    def _boot(self, machine: BareMachine) -> None:
        machine.incarnation, machine.down_until = machine.incarnation + 1, 0
        slots = machine.shape.map_slots, machine.shape.reduce_slots
        job = self.job
        machine.worker = Worker(
            machine.name, machine.incarnation, "r0", *slots, job.maps, job.timing
        )

    def _work(self, machine: BareMachine) -> None:
        computing = machine.computing
        if not computing and not machine.fetching:
            self._tell(machine, _IDLE)
            return
        fetches, machine.fetching = machine.fetching, {}
        progress = {}
        for attempt, (done, beats) in list(computing.items()):
            if done + 1 < beats:
                computing[attempt], progress[attempt] = (done + 1, beats), (done + 1) / beats
            else:
                del computing[attempt]
                machine.disk.append(attempt)
                self._tell(machine, s.Finished(attempt, _counters(attempt)))
        for attempt, (left, fetch) in fetches.items():
            if left > 1:
                machine.fetching[attempt] = left - 1, fetch
                continue
            entries = fetch.wanted.log.entries
            failed = [p for p in fetch.wanted if not self._can_fetch(machine, entries[p])]
            self._tell(machine, s.Fetched(attempt, frozenset(failed)))
        self._tell(machine, s.Beat(progress))

    def _can_fetch(self, machine: BareMachine, output: MapOutput) -> bool:
        source = self.machines[output.worker]
        if output.attempt not in source.disk:
            return False
        return source is machine or self.beat >= max(
            source.paused_until,
            source.cut_off_until,
            source.partitioned_until,
            machine.cut_off_until,
            machine.partitioned_until,
        )

    # Messages

    def _deliver(self, sent: InFlight) -> None:
        name, message = sent
        if type(message) not in _ORDERS:
            if self.beat >= self.master_until:
                self._ask(message)  # type: ignore[arg-type]
            return
        machine = self.machines[name]
        if machine.worker is None or self.beat < machine.cut_off_until:
            return
        if self.beat < machine.paused_until:
            self.late.append((machine.paused_until, sent))
        else:
            self._tell(machine, message)  # type: ignore[arg-type]

    def _tell(self, machine: BareMachine, event: m.Order | s.Outcome) -> None:
        assert machine.worker is not None
        said: Any
        for said in machine.worker.handle(self.now, event):
            kind = type(said)
            if kind in _REPORTS:
                if self.beat >= machine.cut_off_until:
                    self.in_flight.append((machine.name, said))
            elif kind is s.Fetch:
                machine.fetching[said.attempt] = self.shape.fetch_beats, said
            elif kind is s.Stop:
                machine.computing.pop(said.attempt, None)
                machine.fetching.pop(said.attempt, None)
            else:
                beats = self.shape.beats(said.attempt.task) * machine.shape.slowness
                machine.computing[said.attempt] = 0, beats

    def _start_master(self, epoch: int) -> None:
        self.master_until = 0
        try:
            self.candidate.start(msgspec.structs.replace(self.job, epoch=epoch))
        except NoAnswer as error:
            self._end(Breach("commands", self.now, str(error)))

    def _ask(self, event: m.Event) -> list[m.Command] | None:
        """Give the master an event. Returns its commands, or None if it had no answer."""
        try:
            commands = self.candidate.handle(self.now, event)
        except NoAnswer as error:
            about = (str(event.attempt.task),) if hasattr(event, "attempt") else ()
            self._end(Breach("commands", self.now, str(error), about))
            return None
        monitor = self.monitor
        breach = monitor.observe(self.now, event, commands)
        if monitor.over:
            self._end(breach)
            return commands
        command: Any
        for command in commands:
            kind = type(command)
            if kind is m.Commit:
                self.in_flight.append((monitor.attempts[command.attempt].worker, command))
            elif kind in _ORDERS:
                self.in_flight.append((command.worker, command))
            elif kind is m.Checkpoint:
                self.checkpoints.append(msgspec.json.encode(command.data))
        return commands

    def _end(self, breach: Breach | None) -> None:
        self.over, self.breach = True, breach

    def _stall(self) -> Breach:
        calm_s = self.calm_from * self.shape.heartbeat_s
        text = f"The job has not ended, and there has been no fault since {calm_s:g} s."
        standing = self.monitor.standing.values()
        for machine in self.machines.values():
            for attempt, held in machine.worker.held.items() if machine.worker else ():
                told = [o.attempt for o in held.shuffle.log.entries] if held.shuffle else standing
                for output in standing:
                    if output.task.kind == "map" and output not in told:
                        text += (
                            f" {attempt} on {machine.name} is waiting to be told of {output}. "
                            "Give a reduce every output in its Run, or Announce the rest. "
                            "An Announce can be lost, so it has to be repeated."
                        )
                        return Breach("ends", self.now, text, (str(output.task), str(attempt.task)))
        last = max(self.monitor.attempts, key=lambda attempt: attempt.number, default=None)
        if last is None:
            return Breach("ends", self.now, f"{text} Nothing was ever run.")
        return Breach("ends", self.now, f"{text} It has got to {last}.", (str(last.task),))

    # States

    def save(self) -> Any:
        """What `restore` needs to come back to this moment, any number of times."""
        plain = self.beat, self.now, self.master_until, self.calm_from, self.breach, self.over
        lists = self.in_flight[:], self.late[:], self.checkpoints[:], self.steps[:]
        changing = SavedState((self.machines, self.monitor))
        return plain, lists, changing, self.candidate.save()

    def restore(self, saved: Any) -> None:
        plain, lists, changing, candidate = saved
        self.beat, self.now, self.master_until, self.calm_from, self.breach, self.over = plain
        self.in_flight, self.late, self.checkpoints, self.steps = map(list, lists)
        self.machines, self.monitor = changing.copy()
        self.candidate.restore(candidate)

    def fingerprint(self) -> tuple[int, int]:
        """Two moments with the same fingerprint have the same future, however they came about."""
        beat = self.beat
        for machine in self.machines.values():  # a condition that is over leaves no mark
            if machine.paused_until <= beat:
                machine.paused_until = 0
            if machine.cut_off_until <= beat:
                machine.cut_off_until = 0
            if machine.partitioned_until <= beat:
                machine.partitioned_until = 0
        state = beat, self.master_until, self.in_flight, self.late, self.checkpoints
        ours = hash(_encode((state, self.machines, self.monitor)))
        return ours, 0 if self.master_until > beat else self.candidate.fingerprint()


def _counters(attempt: Attempt) -> dict[str, int]:
    """They differ between attempts, so that a sum shows which one was counted."""
    task = attempt.task
    return {"records": 10 * (task.index + 1) + attempt.number % 10, f"{task.kind}s": 1}


def _attributes(value: Any) -> Any:
    """An object's attributes, to hash. A set's order differs between processes, so it is sorted."""
    return [
        sorted(map(msgspec.msgpack.encode, each)) if type(each) is set else each
        for name, each in vars(value).items()
        if name != "_out"  # a Worker's last answer
    ]


_encode = msgspec.msgpack.Encoder(enc_hook=_attributes).encode
