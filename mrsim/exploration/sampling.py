"""Random schedules on larger jobs.

With every kind of fault at once, nothing lasts long enough to go subtly wrong. So each schedule
switches on only a few kinds, a few types of message and a stretch of time, and is harsh within
those. This is known as swarm testing.
"""

from collections.abc import Collection, Sequence
from random import Random
from typing import TypeVar, get_args

from mrsim.core import messages as m
from mrsim.core.names import MAP, Task
from mrsim.exploration.candidate import Candidate
from mrsim.exploration.schedule import (
    ATTEMPT_FAULTS,
    DELIVER,
    MESSAGE_FAULTS,
    FaultName,
    Shape,
    WorkerShape,
    WorldStep,
)
from mrsim.exploration.world import BareWorld

MAX_WORKERS, MAX_MAPS, MAX_REDUCES = 6, 24, 4

_TYPES = get_args(m.Report | m.Order)
_CUES: dict[type, tuple[float, ...]] = {
    m.Tick: (0.1, 0.2, 0.5),
    m.Heartbeat: (0, 0, 0.1),
    **dict.fromkeys((m.Done, m.Failed, m.FetchFailed, m.Run, m.Kill, m.Commit), (0, 0, 0.2, 0.5)),
}
_FLAKY = Task(MAP, 0)

T = TypeVar("T")


def random_schedule(
    rng: Random,
    candidate: Candidate,
    kinds: Sequence[FaultName],
    max_reduces: int = MAX_REDUCES,
    waived: Collection[str] = (),
) -> BareWorld:
    """Returns the world when its run is over."""
    count = 0 if rng.random() < 0.03 else _pick(rng, (1, 2, 2, 3, 3, 4))
    chosen = rng.sample(kinds, min(len(kinds), count))
    world = BareWorld(_random_shape(rng, chosen, max_reduces), candidate, waived)
    if chosen:
        RandomFaults(rng, world, chosen).inject()
    world.run()
    return world


def _pick(rng: Random, choices: Sequence[T]) -> T:
    return choices[int(rng.random() * len(choices))]  # thrice as fast as rng.choice


def _random_shape(rng: Random, kinds: Collection[str], max_reduces: int) -> Shape:
    """Mostly the smallest in which these faults can do harm, as those run fast and read easily."""
    timeout_beats = _pick(rng, (3, 3.5, 4, 4.5, 5))
    long = int(timeout_beats) + 5
    beats = _pick(rng, ((1,), (1, 1, 2), (1, 2, 3), (1, 2, long), (1, long)))
    count, maps = _pick(rng, (1, 2, 2, 2, 2, 2, 3, 3)), _pick(rng, (1, 1, 2, 2, 3, 4))
    reduces = _pick(rng, (0, 1, 1, 1, 2, 2, 3))
    slots: Sequence[int] = (1, 1, 2, 3)
    if "partition" in kinds or "cut-off" in kinds:  # so that there are fetches between workers
        count, maps, reduces = max(count, 2), max(maps, 2), max(reduces, 1)
    elif "crash" in kinds and rng.random() < 0.15:  # so that many can die at once
        count, maps, slots = MAX_WORKERS, MAX_WORKERS + 1, (1,)
    elif not kinds and rng.random() < 0.2:  # more slots to fill than there are events
        count, maps, reduces, slots = 1, MAX_MAPS, _pick(rng, (0, MAX_REDUCES)), (12, 16)
    workers = [WorkerShape(_pick(rng, slots), _pick(rng, slots)) for _ in range(count)]
    if rng.random() < 0.2:
        odd = WorkerShape(joins=_pick(rng, (0, 1, 3, long)), slowness=_pick(rng, (1, 3)))
        workers[rng.randrange(count)] = odd
    heartbeat_s = _pick(rng, (0.5, 1.0, 2.0, 2.0, 2.0, 20.0))
    return Shape(
        workers=tuple(workers),
        map_beats=tuple([_pick(rng, beats) for _ in range(maps)]),
        reduce_beats=tuple([_pick(rng, beats) for _ in range(min(reduces, max_reduces))]),
        fetch_beats=_pick(rng, (1, 1, 2)),
        heartbeat_s=heartbeat_s,
        timeout_s=timeout_beats * heartbeat_s,
        max_attempts=_pick(rng, (1, 2, 2, 2, 2, 3, 4)),
    )


class RandomFaults:
    """The faults of one schedule."""

    def __init__(self, rng: Random, world: BareWorld, kinds: Sequence[FaultName]) -> None:
        self._rng, self._world = rng, world
        timeout = world.shape.timeout_beats
        self._beats = (1, 1, 2, timeout - 1, timeout + 1, timeout + 3, 2 * timeout + 3)
        self._length = timeout * _pick(rng, (1, 2, 4, 6))
        self._of_messages = [kind for kind in kinds if kind in MESSAGE_FAULTS]
        self._others = [kind for kind in kinds if kind not in MESSAGE_FAULTS]
        self._flaky = "fail" in kinds and rng.random() < 0.5
        # The chance that a message of each type is disturbed.
        self._chances = {
            kind: _pick(rng, (0, 0, 0.2, 0.5, 0.9)) if self._of_messages else 0 for kind in _TYPES
        }
        # The chance that another fault comes just before it. Subtle bugs are near decisions.
        self._cues = {
            kind: _pick(rng, chances) if self._others else 0 for kind, chances in _CUES.items()
        }

    def inject(self) -> None:
        """Run the world for a stretch of time, with faults among its steps."""
        rng, world = self._rng, self._world
        if world.job.reduces and rng.random() < 0.5:  # spare the maps, and strike in the shuffle
            while not world.over and len(world.monitor.latest) < world.job.maps:
                self._maybe_fail_first_map()
                world.take(world.usual_step())
            if self._others and not world.over:
                self._strike(_pick(rng, self._others))
        last_beat = world.beat + self._length
        strikes = _pick(rng, (1, 2, 3, 4, 6))
        # The types of message at which a fault may change what the master hears.
        cued = disturbed = {kind for kind, chance in self._chances.items() if chance}
        if "master-crash" in self._others:
            cued = disturbed | {kind for kind, chance in self._cues.items() if chance}
        while not world.over and world.beat <= last_beat:
            if not world.in_flight:
                self._maybe_fail_first_map()
                world.take(world.usual_step())
                continue
            kind = type(world.in_flight[0][1])
            if strikes and rng.random() < self._cues.get(kind, 0):
                strikes -= self._strike(_pick(rng, self._others))
            if rng.random() < self._chances.get(kind, 0):
                fault = _pick(rng, self._of_messages)
                beats = 0 if fault == "drop" else _pick(rng, (0, *self._beats))
                world.take(WorldStep(fault, beats=beats))
            else:
                if world.foresight:
                    world.foresee(cued if strikes else disturbed)
                world.take(DELIVER)

    def _maybe_fail_first_map(self) -> None:
        """It is always the same map, since only one task's failures can reach `max_attempts`."""
        world = self._world
        for machine in world.machines.values() if self._flaky and not world.in_flight else ():
            for attempt, (done, _) in list(machine.computing.items()):
                if attempt.task == _FLAKY and not done and self._rng.random() < 0.5:
                    step = WorldStep("fail", worker=machine.name, attempt=str(attempt))
                    if not world.against(step):
                        world.take(step)

    def _strike(self, kind: FaultName) -> bool:
        rng, world = self._rng, self._world
        beats = 0 if kind == "crash" else _pick(rng, self._beats)
        if kind == "master-crash":
            steps = [WorldStep(kind, beats=beats)]
        elif kind in ATTEMPT_FAULTS:
            steps = [
                WorldStep(kind, worker=name, attempt=str(attempt))
                for name, machine in world.machines.items()
                for attempt in machine.computing
            ]
        else:
            beats += world.shape.timeout_beats * (kind == "partition")  # or nobody would notice
            steps = [WorldStep(kind, worker=name, beats=beats) for name in world.machines]
        rng.shuffle(steps)
        taken = len(world.steps)
        # Now and then it strikes nearly all at once, as when a rack loses power.
        for step in steps[1:] if len(steps) > 2 and rng.random() < 0.4 else steps[:1]:
            if not world.against(step):
                world.take(step)
        return len(world.steps) > taken
