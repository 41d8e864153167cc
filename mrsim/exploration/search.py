"""A whole search: every schedule of some tiny jobs, then random ones, and what came of it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from random import Random
from typing import Any, TypeVar

import msgspec

from mrsim.errors import MrsimError
from mrsim.exploration.candidate import Candidate, Copying, Replaying
from mrsim.exploration.debugger.diagram import MessageDiagram
from mrsim.exploration.debugger.scenes import Complaint
from mrsim.exploration.exhaustive import Exhaustion, durations, exhaust
from mrsim.exploration.isolation import unattended
from mrsim.exploration.programs import BatchingProgram, CopyingProgram
from mrsim.exploration.replay import TracedWorld, follow
from mrsim.exploration.rules import RULES, Breach
from mrsim.exploration.sampling import MAX_MAPS, MAX_REDUCES, MAX_WORKERS, random_schedule
from mrsim.exploration.schedule import FaultName, Schedule, Shape, WorkerShape
from mrsim.exploration.shrinking import shrink
from mrsim.exploration.states import CannotCopy
from mrsim.exploration.world import Broken
from mrsim.programs.master import CoordinatorProgram
from mrsim.runtime.masters import MasterFactory
from mrsim.trace import Trace
from mrsim.trace.retelling import FaultNote, printed_section, retell, section

REDRAWS, ENOUGH_ALIKE = 300, 10  # schedules drawn to find a smaller counterexample, and kept
REPEATS = 50  # tries at showing a counterexample again

C = TypeVar("C", bound=Candidate)


def tiny_job(machines: int = 2, maps: int = 2, reduces: int = 1) -> Shape:
    """Maps take one heartbeat and two in turn, so that some are listed as running."""
    return Shape(
        workers=(WorkerShape(),) * machines,
        map_beats=tuple(1 + index % 2 for index in range(maps)),
        reduce_beats=(1,) * reduces,
    )


@dataclass(frozen=True)
class Search:
    """What to try."""

    kinds: tuple[FaultName, ...]
    shapes: tuple[Shape, ...] = ()  # of each, every schedule with up to `max_faults`
    max_faults: int = 1
    samples: int = 0  # random schedules
    seed: int = 0
    max_reduces: int = MAX_REDUCES  # in the random ones
    waived: tuple[str, ...] = ()
    max_schedules: float = math.inf  # of one shape


@dataclass
class Counterexample:
    schedule: Schedule
    breach: Breach
    trace: Trace | None = field(default=None, repr=False)  # None if it did not happen again
    faults: list[FaultNote] = field(default_factory=list)
    faults_drawn: int = 0  # before shrinking
    printed: str = ""  # the end of what the coordinator printed

    @property
    def rule(self) -> str:
        return self.breach.rule

    @property
    def text(self) -> str:
        return self.breach.text if self.trace else f"{self.breach.text}\n{_UNREPEATABLE}"

    def __str__(self) -> str:
        breach = self.breach
        parts = [str(msgspec.structs.replace(breach, text=self.text))]
        if self.trace:
            parts += retell(self.trace, breach.tasks, breach.t, self.faults_drawn, self.faults)
        parts += printed_section(self.printed)
        return "\n\n".join(parts)


_UNREPEATABLE = (
    "The same events did not get the same commands a second time. Use no clock, no file and no "
    "source of chance other than the `random` module's own functions."
)


@dataclass(repr=False)
class Exploration:
    """What was covered, and the counterexample if one was found."""

    search: Search
    exhausted: list[Exhaustion] = field(default_factory=list)
    sampled: int = 0
    counterexample: Counterexample | None = None
    replayed: int = 0  # 1 if a given schedule was followed, in place of a search
    notes: list[str] = field(default_factory=list)
    make: MasterFactory | None = None  # for the diagram's view of the coordinator's attributes

    @property
    def ok(self) -> bool:
        return self.counterexample is None

    @property
    def schedules(self) -> int:
        return sum(each.schedules for each in self.exhausted) + self.sampled + self.replayed

    def diagram(self, shell_command: str = "") -> MessageDiagram:
        """The counterexample's messages, to step through."""
        found = self.counterexample
        if found is None or found.trace is None:
            why = _UNREPEATABLE if found else "No rule is broken."
            raise MrsimError(f"There is no counterexample to draw. {why}")
        return MessageDiagram(
            found.trace,
            self.make,
            complaint=Complaint.of(found.breach),
            waived=found.schedule.waived,
            title="A counterexample",
            shell_command=shell_command,
        )

    def debug(self, step: int | None = None) -> None:
        """Stop in `handle` under the debugger, at this step of the diagram or where it broke."""
        self.diagram().debug(step)

    def _repr_html_(self) -> str | None:
        found = self.counterexample
        return self.diagram()._repr_html_() if found and found.trace else None

    def __repr__(self) -> str:
        return str(self)

    def __str__(self) -> str:
        verdict = self.counterexample or f"No rule is broken in {self.schedules:,} schedule(s)."
        return "\n\n".join([str(verdict), section("Covered:", "\n".join(self._coverage()))])

    def _coverage(self) -> Iterator[str]:
        search = self.search
        for each in self.exhausted:
            tried = f"{each.schedules:,} tried, {each.merged:,} of them merged into another"
            every = f"every schedule with up to {each.faults} fault(s)"
            covered = every if each.faults > 0 else "the schedule with no fault"
            more = (
                ", and some with more" if each.faults >= 0 and (each.broken or each.stopped) else ""
            )
            yield f"{each.shape}: {covered}{more}{f' ({tried})' * (each.schedules > 1)}."
            if each.stopped:
                yield f"  That search stopped at {each.schedules:,}: --max-schedules lets it go on."
        if self.exhausted and search.max_faults and search.kinds:
            shape = self.exhausted[0].shape
            short_s, long_s = (beats * shape.heartbeat_s for beats in durations(shape))
            yield (
                f"In those, a fault lasts {short_s:g} s or {long_s:g} s, and the timeout is "
                f"{shape.timeout_s:g} s. Only a delay changes messages' order."
            )
        if self.sampled:
            yield (
                f"{self.sampled:,} random schedule(s) from seed {search.seed}, with up to "
                f"{MAX_WORKERS} workers, M = {MAX_MAPS} and R = {search.max_reduces}."
            )
        yield "The schedule given." if self.replayed else f"Faults: {', '.join(search.kinds)}."
        if search.waived:
            yield f"Rules that were not judged: {', '.join(search.waived)}."
        yield from self.notes

    def plain(self) -> dict[str, Any]:
        found = self.counterexample
        return {
            "ok": self.ok,
            "schedules": self.schedules,
            "counterexample": found
            and {
                "rule": found.rule,
                "claim": RULES[found.rule],
                "t": found.breach.t,
                "text": found.text,
                "faults": [fault.text for fault in found.faults],
                "shape": msgspec.to_builtins(found.schedule.shape),
                "steps": msgspec.to_builtins(list(found.schedule.steps)),
            },
            "exhaustive": [
                {
                    "machines": len(each.shape.workers),
                    "maps": len(each.shape.map_beats),
                    "reduces": len(each.shape.reduce_beats),
                    "complete_to_faults": each.faults,
                    "schedules": each.schedules,
                    "merged": each.merged,
                    "states": each.states,
                }
                for each in self.exhausted
            ],
            "random": self.sampled,
            "kinds": list(self.search.kinds),
            "waived": list(self.search.waived),
            "notes": self.notes,
        }


def run_search(candidate: Candidate, search: Search) -> Exploration:
    """It is a function of the candidate's answers, so a recording of those repeats it."""
    result = Exploration(search)
    broken: Broken | None = None
    for shape in search.shapes:
        # After a counterexample, only one with fewer faults is of interest.
        faults = broken.schedule.faults - 1 if broken else search.max_faults
        if faults >= 0:
            tried = exhaust(
                candidate, shape, search.kinds, faults, search.waived, search.max_schedules
            )
            result.exhausted.append(tried)
            broken = tried.broken or broken
    drawn = 0
    rng = Random(search.seed)
    while not broken and result.sampled < search.samples:
        result.sampled += 1
        world = random_schedule(rng, candidate, search.kinds, search.max_reduces, search.waived)
        if broken := world.broken():
            drawn, broken = _smallest(candidate, search, rng, broken)
    if broken:
        result.counterexample = _repeated(candidate, broken) or Counterexample(*broken)
        result.counterexample.faults_drawn = drawn
    return result


def _repeated(candidate: Candidate, broken: Broken) -> Counterexample | None:
    """A run from the start that breaks the same rule, with what the coordinator prints in it.

    It may take several tries, since Go loops over a map in a random order.
    """
    for _ in range(REPEATS):
        with unattended() as printed:
            again = replayed(candidate, broken.schedule)
        if again and again.rule == broken.breach.rule:
            again.printed = printed.text()
            return again
    return None


def _smallest(
    candidate: Candidate, search: Search, rng: Random, first: Broken
) -> tuple[int, Broken]:
    """A counterexample like the first, shrunk, with how many faults it had before.

    Shrinking only takes away, so it may end at a large schedule. But it shows which kinds of fault
    matter, and with those alone a better one to start from is soon drawn.
    """
    shrunk = [(first.schedule.faults, shrink(candidate, first))]
    used = {step.action for step in shrunk[0][1].schedule.steps}
    if used & {"drop", "delay"} and shrunk[0][1].schedule.faults > 2:
        used.add("cut-off")  # one of these may do what many lost messages did
    kinds = [kind for kind in search.kinds if kind in used]
    alike: list[Broken] = []
    for _ in range(REDRAWS if kinds else 0):
        other = random_schedule(rng, candidate, kinds, search.max_reduces, search.waived).broken()
        if other and other.breach.rule == first.breach.rule:
            alike.append(other)
        if len(alike) == ENOUGH_ALIKE:
            break
    if alike:
        shortest = min(alike, key=_size)
        shrunk.append((shortest.schedule.faults, shrink(candidate, shortest)))
    return min(shrunk, key=lambda pair: _size(pair[1]))


def _size(broken: Broken) -> tuple[int, int]:
    return broken.schedule.faults, len(broken.schedule.steps)


def replayed(candidate: Candidate, schedule: Schedule) -> Counterexample | None:
    world = TracedWorld(schedule.shape, candidate, schedule.waived)
    follow(world, schedule)
    if world.breach is None:
        return None
    return Counterexample(world.schedule(), world.breach, world.trace(), world.faults)


def search_coordinator(
    search: Search, fresh: MasterFactory, quick: MasterFactory, wrap: Callable[[Candidate], C]
) -> tuple[Exploration, C]:
    """Search in the fastest way that suits this coordinator.

    `fresh` makes masters that share nothing, as by loading their file again. Those of `quick` may
    share their module and class. So a counterexample counts only if a fresh master has it too.
    """
    slower = "Equal states were not merged, because the coordinator"
    inexact = f"{slower} cannot be copied exactly."
    ways: list[tuple[Candidate, str]] = [
        (Copying(quick), ""),
        (Replaying(Copying(quick)), inexact),
        (Replaying(Copying(fresh)), f"{slower} keeps state outside its object."),
    ]
    if isinstance(fresh, CoordinatorProgram):
        by_replay = Replaying(CopyingProgram(fresh)), inexact
        ways = [(BatchingProgram(fresh), ""), (CopyingProgram(fresh), ""), by_replay]
    for way, note in ways:
        candidate = wrap(way)
        try:
            result = run_search(candidate, search)
        except CannotCopy:
            continue
        result.notes = [note] if note and search.shapes else []
        found = result.counterexample
        if found is None or (found.trace and isinstance(fresh, CoordinatorProgram)):
            break
        with unattended():
            again = replayed(Copying(fresh), found.schedule)
        if found.trace and again and again.breach == found.breach:
            break
    return result, candidate
