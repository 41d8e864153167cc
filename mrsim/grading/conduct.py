"""Holding a student's coordinator to the handout: on the simulator, and in searches of schedules.

A search asks the coordinator a hundred thousand questions, too many to send between processes one
by one. So it runs in the student's process, which sends back nothing but the coordinator's answers.
The grader then makes the same search itself, with those answers in the coordinator's place.
"""

import base64
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from mrsim.core import Coordinator, JobSpec
from mrsim.exploration.candidate import Copying, Playback, Recording
from mrsim.exploration.monitor import Monitor
from mrsim.exploration.rules import RULES, Breach
from mrsim.exploration.sampling import MAX_REDUCES
from mrsim.exploration.schedule import FaultName, Shape
from mrsim.exploration.search import Search, replayed, run_search, search_coordinator
from mrsim.grading.bench import Bench, Failure, Finding
from mrsim.grading.scenarios import Scenario, scenario
from mrsim.grading.trial import Trial, TrialRun
from mrsim.trace.records import Exchange, Header, Record
from mrsim.trace.replay import commands_from

SEARCH_LIMIT_S = 30.0  # of CPU time; the labs' own solutions need about a fiftieth of it
MAX_ANSWER_BYTES = 128 << 20


def keeps_the_rules(run: TrialRun) -> Iterator[Finding]:
    """The judge of every rule of the handouts. The trace must have the master's events."""
    monitor = Monitor(run.trace.header.spec)
    for exchange in run.trace.of(Exchange):
        if breach := monitor.observe(exchange.t, exchange.event, commands_from(exchange.commands)):
            yield _finding(breach, breach.text)
        if monitor.over:
            return


def _finding(breach: Breach, text: str, to_do: str = "") -> Finding:
    return Finding(text, breach.t, RULES[breach.rule], breach.tasks, to_do)


def judged_scenario(bench: Bench, *arguments: Any, **keywords: Any) -> Scenario:
    """A `scenario`, with every run of it judged by `keeps_the_rules`."""
    made = scenario(bench, *arguments, **keywords)
    return replace(made, trial=made.trial.with_events(), always=(keeps_the_rules,))


def search_schedules(
    bench: Bench,
    kinds: Sequence[FaultName],
    samples: int,
    shapes: Sequence[Shape] = (),
    max_faults: int = 1,
    max_reduces: int = MAX_REDUCES,
) -> None:
    """Fail the test if a rule is broken in any schedule of these shapes, or in a random one."""
    seed = bench.rng.getrandbits(32)
    search = Search(tuple(kinds), tuple(shapes), max_faults, samples, seed, max_reduces)
    trial = SearchTrial("coordinator.py", "coordinator", search, cpu_limit_s=SEARCH_LIMIT_S)
    run = bench.run(trial)
    try:
        packed, printed = msgspec.convert(run.value, tuple[str, str])
        answers = zlib.decompressobj().decompress(base64.b64decode(packed), MAX_ANSWER_BYTES)
    except (ValueError, msgspec.ValidationError, zlib.error):
        bench.fail("The search sent back no record of your coordinator's answers.")
    if found := run_search(Playback(answers), search).counterexample:
        lines = [found.trace.header, *found.trace.records] if found.trace else []
        raise Failure(
            _finding(found.breach, found.text, run.to_do if found.rule == "commands" else ""),
            ScheduleTrial("coordinator.py", "coordinator", found.schedule),
            TrialRun(lines=lines, printed=printed),
            found.faults_drawn,
            found.faults,
        )


@dataclass(frozen=True)
class SearchTrial(Trial):
    """Its `job` is a Search. Its value is the answers, and what a counterexample printed."""

    def perform(self, player: Any, listener: Callable[[Header | Record], None]) -> Any:
        kinds: list[type] = []

        def quick(job: JobSpec) -> Coordinator:
            """Makes a master of the first one's class, without loading the file again."""
            master: Coordinator = kinds[0](job) if kinds else player(job)
            kinds[:] = [type(master)]
            return master

        result, recording = search_coordinator(self.job, player, quick, Recording)
        packed = base64.b64encode(zlib.compress(recording.answers(), 1)).decode()
        return [packed, result.counterexample.printed if result.counterexample else ""]


@dataclass(frozen=True)
class ScheduleTrial(Trial):
    """Its `job` is a Schedule, to follow under the debugger."""

    def perform(self, player: Any, listener: Callable[[Header | Record], None]) -> Any:
        replayed(Copying(player), self.job)
