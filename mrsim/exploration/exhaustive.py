"""Every schedule of one small job with up to N faults.

A schedule with k + 1 faults is one with k faults, and one more at a later step. So the search goes
level by level, and the first counterexample has the fewest faults. Two things keep it small:

- A run that reaches a state that has been seen stops there, since the rest has been tried.
- A fault is tried only just before a step that it can affect. A worker that crashes while a
  message goes to another worker might as well crash a step later.
"""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from mrsim.core import messages as m
from mrsim.exploration.candidate import Candidate
from mrsim.exploration.schedule import Shape, WorldStep
from mrsim.exploration.world import BareWorld, Broken


def durations(shape: Shape) -> tuple[int, int]:
    """In heartbeats: the shortest, and one that outlasts a timeout and the answer to it."""
    return 1, shape.timeout_beats + 2


@dataclass
class Exhaustion:
    """How far a search got."""

    shape: Shape
    faults: int = -1  # every schedule with up to this many has been tried
    schedules: int = 0
    merged: int = 0  # of those, how many ran into a state that had been seen
    states: int = 0
    stopped: bool = False  # by the limit on schedules
    broken: Broken | None = None


def exhaust(
    candidate: Candidate,
    shape: Shape,
    kinds: Collection[str],
    max_faults: int,
    waived: Collection[str] = (),
    max_schedules: float = math.inf,
) -> Exhaustion:
    result = Exhaustion(shape)
    world = BareWorld(shape, candidate, waived)
    seen: set[tuple[int, int]] = set()
    broken_s = math.inf

    def run_on() -> None:
        """To the end, to a known state, or until no shorter counterexample can come of it."""
        nonlocal broken_s
        result.schedules += 1
        while not world.over and world.now < broken_s:
            world.run(world.beat + 1)
            if not world.over:
                if (state := world.fingerprint()) in seen:
                    result.merged += 1
                    break
                seen.add(state)
        if world.breach and world.now < broken_s:
            result.broken, broken_s = world.broken(), world.now

    if world.over:
        result.schedules, result.broken = 1, world.broken()
        return result
    start = world.save()
    run_on()
    runs = [(0, world.steps)]  # of the last level, each with the step at which it became new
    for level in range(1, max_faults + 1):
        if result.broken is not None:
            break
        result.faults, parents, runs = level - 1, runs, []
        for first, steps in parents:
            world.restore(start)
            for number, step in enumerate(steps):
                # A step that cannot be taken again shows that the coordinator is not repeatable.
                if world.now >= broken_s or world.against(step):
                    break
                if result.schedules >= max_schedules:
                    result.stopped, result.states = True, len(seen)
                    return result
                if number >= first and (faults := [f for f in _faults(world) if f.action in kinds]):
                    here, depth = world.save(), len(world.steps)
                    for fault in faults:
                        world.take(fault)
                        run_on()
                        if level < max_faults:
                            runs.append((depth + 1, world.steps))
                        world.restore(here)
                world.take(step)
    if result.broken is None:
        result.faults = max_faults
    result.states = len(seen)
    return result


def _faults(world: BareWorld) -> Iterator[WorldStep]:
    """The faults that can affect the usual next step."""
    beats = durations(world.shape)
    name, message = world.in_flight[0] if world.in_flight else ("", None)
    to_worker = isinstance(message, m.Order)
    steps: list[WorldStep] = []
    if name:
        steps.append(WorldStep("drop"))
        steps += [WorldStep(fate, beats=n) for n in (0, *beats) for fate in ("delay", "repeat")]
    for worker in world.machines:
        # A partition shows only in fetches, which take place as time passes. A failure sends a
        # report, whose place among the other messages matters.
        touched = message is None or (to_worker and worker == name)
        steps += [
            step
            for step in world.worker_faults(worker, beats)
            if step.attempt or message is None or (touched and step.action != "partition")
        ]
    if not to_worker:
        steps += [WorldStep("master-crash", beats=each) for each in beats]
    return (step for step in steps if not world.against(step))
