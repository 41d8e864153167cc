"""`mrsim.drive`: a small job in which nothing happens until you say so."""

import os
import re
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from mrsim import display
from mrsim.core.messages import Commit
from mrsim.errors import MrsimError
from mrsim.exploration.api import job_of, master_makers, schedule_from, waived_rules, whole_number
from mrsim.exploration.candidate import Copying
from mrsim.exploration.debugger.diagram import MessageDiagram
from mrsim.exploration.debugger.scenes import Complaint
from mrsim.exploration.isolation import OwnRandom, stopping_endless_calls, unattended
from mrsim.exploration.replay import TracedWorld, take_steps
from mrsim.exploration.rules import Breach
from mrsim.exploration.schedule import WAIT, Schedule, WorldStep
from mrsim.files import writing
from mrsim.runtime.masters import inside
from mrsim.trace.retelling import in_words

_TEST = '''"""A schedule that was made by hand. It fails if the coordinator breaks a rule in it."""

from pathlib import Path

{imports}from mrsim.testing import replay

HERE = Path(__file__).parent


def {name}():
    replay({coordinator}, HERE / "{name}.json")
'''


def drive(
    coordinator: Any = None,
    *,
    machines: int = 2,
    maps: int = 2,
    reduces: int = 1,
    waive: str | Iterable[str] = (),
    schedule: str | Path | Schedule | None = None,
) -> "HandRun":
    """Start a small job in which you deliver each message, cause each fault and let time pass.

    `coordinator` is a file or a class, and without one it is mrsim's own master. With a saved
    `schedule`, the job is that one, and its steps have been taken.
    """
    if schedule is None:
        schedule = Schedule(shape=job_of(machines=machines, maps=maps, reduces=reduces))
    return HandRun(coordinator, schedule_from(schedule, waived_rules(waive, coordinator)))


class HandRun:
    """Each action returns the run, which shows itself: as text, or in a notebook with buttons.

    A message is named by the start of its words, such as "Done map-0". By default it is the oldest.
    Time is counted in heartbeats of 2 s, and the timeout is 9 s.
    """

    def __init__(self, coordinator: Any, start: Schedule) -> None:
        self._given, self._shape, self._waived = coordinator, start.shape, sorted(start.waived)
        self._make = master_makers(coordinator)[0]
        self._actions = [[step] for step in start.steps]  # what each call has added, for `undo`
        self.on_change: list[Callable[[], None]] = []
        self._start_again()

    # Messages

    def deliver(self, message: str = "") -> "HandRun":
        return self._take(WorldStep("deliver", self._named(message)))

    def drop(self, message: str = "") -> "HandRun":
        return self._take(WorldStep("drop", self._named(message)))

    def delay(self, message: str = "", beats: int = 1) -> "HandRun":
        return self._take(WorldStep("delay", self._named(message), beats=_beats(beats, 0)))

    def repeat(self, message: str = "", beats: int = 0) -> "HandRun":
        """It arrives now, and a copy is in flight that many heartbeats later."""
        return self._take(WorldStep("repeat", self._named(message), beats=_beats(beats, 0)))

    # Machines

    def crash(self, worker: str) -> "HandRun":
        """The worker crashes, and never comes back."""
        return self._take(WorldStep("crash", worker=worker))

    def restart(self, worker: str, beats: int = 1) -> "HandRun":
        """It crashes, and comes back with an empty disk."""
        return self._take(WorldStep("restart", worker=worker, beats=_beats(beats)))

    def pause(self, worker: str, beats: int = 7) -> "HandRun":
        return self._take(WorldStep("pause", worker=worker, beats=_beats(beats)))

    def cut_off(self, worker: str, beats: int = 7) -> "HandRun":
        """It works on, and reaches nobody."""
        return self._take(WorldStep("cut-off", worker=worker, beats=_beats(beats)))

    def partition(self, worker: str, beats: int = 7) -> "HandRun":
        """It reaches the master, and no other worker."""
        return self._take(WorldStep("partition", worker=worker, beats=_beats(beats)))

    def fail(self, attempt: str, by_user: bool = True) -> "HandRun":
        """An attempt that is computing, such as "map-0.1", says Failed."""
        name = self._among(str(attempt), self.computing, "No attempt {!r} is computing")
        worker = self.computing[name]
        return self._take(WorldStep("fail" if by_user else "io-error", worker=worker, attempt=name))

    def crash_master(self, beats: int = 1) -> "HandRun":
        return self._take(WorldStep("master-crash", beats=_beats(beats)))

    # Time

    def wait(self, beats: int = 1) -> "HandRun":
        """All that is in flight arrives, and time passes. The last reports are then in flight."""
        return self._take(*[WAIT] * _beats(beats))

    def finish(self) -> "HandRun":
        """Run to the end of the job, with no more faults."""
        self._refuse_if_over()
        return self._act(self._world.run)

    def undo(self) -> "HandRun":
        if not self._actions:
            raise MrsimError("There is nothing to undo.")
        self._actions.pop()
        return self.reload()

    def reload(self) -> "HandRun":
        """Take the same steps again, with the coordinator's file as it is now."""
        self._start_again()
        return self._changed()

    # Looking

    @property
    def now(self) -> float:
        return self._world.now

    @property
    def in_flight(self) -> list[str]:
        """Oldest first."""
        return [] if self.over else [_words(*sent) for sent in self._world.in_flight]

    @property
    def workers(self) -> list[str]:
        """The workers that are up."""
        return [name for name, machine in self._world.machines.items() if machine.worker]

    @property
    def computing(self) -> dict[str, str]:
        """Each attempt that is computing, with its worker."""
        machines = self._world.machines.values()
        return {str(attempt): each.name for each in machines for attempt in each.computing}

    @property
    def over(self) -> bool:
        return self._world.over

    @property
    def breach(self) -> Breach | None:
        """The rule that has been broken, if any."""
        return self._world.breach

    @property
    def can_undo(self) -> bool:
        return bool(self._actions)

    @property
    def coordinator(self) -> Any:
        """Your object, to look inside."""
        with inside(self._candidate.master) as master:
            return master

    @property
    def status(self) -> str:
        if self.breach:
            return str(self.breach)
        end = self._world.trace().end
        return f"At {self.now:g} s" + (f" the job has {end.outcome}." if end else ".")

    def diagram(self) -> MessageDiagram:
        world = self._world
        complaint = Complaint.of(world.breach) if world.breach else None
        diagram = MessageDiagram(
            world.trace(), self._make, complaint=complaint, waived=self._waived, title="By hand"
        )
        if not world.over:
            diagram.scenes.add_in_flight(world.now, world.in_flight)
        return diagram

    def debug(self, step: int | None = None) -> None:
        """Stop in `handle` under the debugger, at this step of the diagram or at the last."""
        self.diagram().debug(step)

    def __repr__(self) -> str:
        waiting = "".join(f"\n  {words}" for words in self.in_flight) or " nothing"
        present = [] if self.over else [f"{self.status} In flight:{waiting}"]
        ending = [self.status] if self.over and not self.breach else []
        return "\n\n".join(filter(None, [repr(self.diagram()), *present, *ending]))

    def _ipython_display_(self) -> None:
        display.show("show_controls", self)

    # Saving

    def schedule(self) -> Schedule:
        return self._world.schedule()

    def save_test(self, path: str | Path) -> Path:
        """Write `test_NAME.py`, for pytest, and the schedule beside it. Returns the first."""
        path = Path(path).expanduser()
        words = re.sub(r"\W+", "_", path.name.removesuffix(".py"), flags=re.ASCII).strip("_")
        if not (words := re.sub("^test(_|$)", "", words.lower())):
            raise MrsimError("Give the test a name, such as lost_run.")
        test = path.with_name(f"test_{words}.py")
        imports, coordinator = self._as_code(test.parent)
        text = _TEST.format(name=test.stem, imports=imports, coordinator=coordinator)
        data = test.with_suffix(".json")
        if test.exists() and test.read_bytes().splitlines() != text.encode().splitlines():
            raise MrsimError(f"{test} exists, and would be lost. Give another name.")
        if data.exists() and not Schedule.is_stored_at(data):
            raise MrsimError(f"{data} exists, and would be lost. Give another name.")
        self.schedule().save(data)
        with writing(test) as file:
            file.write_text(text, encoding="utf-8")
        return test

    def _as_code(self, folder: Path) -> tuple[str, str]:
        """How a test in this folder imports the coordinator, and what it calls it."""
        given = self._given
        if given is None:
            return "", "None"
        if not isinstance(given, str | Path):
            file = getattr(sys.modules.get(given.__module__), "__file__", None)
            if given.__module__.startswith("mrsim."):
                return f"from {given.__module__} import {given.__name__}\n", given.__name__
            if file is None or given.__name__ != given.__qualname__:
                raise MrsimError(
                    f"A test cannot import {given.__name__}. Put the class in a file, such as "
                    "coordinator.py, and drive that."
                )
            given = f"{file}:{given.__name__}"
        path = Path(given).expanduser().absolute()
        with suppress(ValueError):  # on Windows, no relative path leads to another drive
            path = Path(os.path.relpath(path, folder))
        return "", f"HERE / {path.as_posix()!r}"

    # Steps

    def _start_again(self) -> None:
        candidate, self._random = Copying(self._make), OwnRandom()
        with self._random, unattended(), stopping_endless_calls():
            world = TracedWorld(self._shape, candidate, self._waived)
            take_steps(world, [step for action in self._actions for step in action])
        self._world, self._candidate = world, candidate

    def _take(self, *steps: WorldStep) -> "HandRun":
        self._refuse_if_over()
        if why := self._world.against(steps[0]):
            raise MrsimError(f"That cannot be done: {why}.")
        return self._act(lambda: take_steps(self._world, steps))

    def _act(self, action: Callable[[], None]) -> "HandRun":
        before = len(self._world.steps)
        try:
            with self._random, stopping_endless_calls():
                action()
        except BaseException:  # an endless loop, or an interrupt, has left the step half taken
            self._start_again()
            raise
        self._actions.append(self._world.steps[before:])
        return self._changed()

    def _changed(self) -> "HandRun":
        for listener in self.on_change:
            listener()
        return self

    def _refuse_if_over(self) -> None:
        if self.over:
            why = "A rule is broken" if self.breach else "The job has ended"
            raise MrsimError(f"{why}, so the run is over. Undo a step to go on from before it.")

    def _named(self, start: str) -> str:
        self._refuse_if_over()
        known = {_words(*sent): in_words(sent[1]) for sent in self._world.in_flight}
        if not known:
            raise MrsimError("No message is in flight. Wait, and the workers will report.")
        return known[self._among(start, known, "No message {!r} is in flight")]

    @staticmethod
    def _among(start: str, known: dict[str, str], lacking: str) -> str:
        """The first name that starts with these words. A task stands for any of its attempts."""
        pattern = r"(\.\S+)?,? ".join(map(re.escape, str(start).replace(",", "").split()))
        exact = [name for name in known if name == start]
        fitting = [n for n in known if not pattern or re.match(rf"{pattern}\b", n, re.IGNORECASE)]
        if not fitting:
            raise MrsimError(f"{lacking.format(start)}. There is: {'; '.join(known) or 'none'}.")
        return (exact or fitting)[0]


def _words(worker: str, message: Any) -> str:
    words = in_words(message)
    return f"{words} on {worker}" if isinstance(message, Commit) else words


def _beats(beats: Any, least: int = 1) -> int:
    return whole_number("beats", beats, least, 1000)
