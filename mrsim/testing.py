"""Tests of a coordinator in a few lines: send these events, and expect these commands.

    def test_a_silent_worker_is_given_up():
        master = Harness(Coordinator, maps=1, reduces=0)
        master.heartbeat("m0")
        master.tick()
        master.expect("Run map-0.1 on m0")
        master.wait(16, silent="m0")
        master.expect("Kill map-0.1")

The handout's rules are judged on every event too, so a test fails as soon as one is broken.
"""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NoReturn

import msgspec

from mrsim.core import messages as m
from mrsim.core.names import Attempt, JobSpec, Timing
from mrsim.errors import MrsimError
from mrsim.exploration.api import explore, master_makers
from mrsim.exploration.candidate import Copying, NoAnswer
from mrsim.exploration.isolation import OwnRandom
from mrsim.exploration.monitor import Monitor
from mrsim.runtime.masters import inside
from mrsim.trace.retelling import in_words, section

__all__ = ["Harness", "replay"]
__tracebackhide__ = True  # pytest then shows the line of the test, and none of this file

EVENTS_SHOWN = 12

_COMMANDS = {kind.__name__ for kind in m.Command.__args__}
_OPTIONAL = (m.Announce, m.Checkpoint, m.MarkFailed)  # designs differ too much in these


class Harness:
    """One coordinator, with you as its workers and its clock. Attempts may be given by name.

    Each method that sends an event returns the commands that answered it.
    """

    def __init__(
        self,
        coordinator: Any,
        maps: int = 1,
        reduces: int = 0,
        *,
        heartbeat_s: float = 2.0,
        timeout_s: float = 10.0,
        max_attempts: int = 4,
        rules: bool = True,
    ) -> None:
        """`coordinator` is a class or a file. With `rules=False`, only `expect` judges."""
        timing = Timing(heartbeat_s=heartbeat_s, timeout_s=timeout_s)
        self.job = JobSpec(maps=maps, reduces=reduces, timing=timing, max_attempts=max_attempts)
        self.now = 0.0
        self.checkpoints: list[Any] = []
        self._monitor = Monitor(self.job) if rules else None
        self._beats: dict[str, m.Heartbeat] = {}  # each worker's latest
        self._sent_to: dict[Attempt, str] = {}
        self._held: dict[Attempt, None] = {}  # given out, and neither ended nor killed
        self._unchecked: list[m.Command] = []
        self._lines: list[str] = []
        self._ended = False
        self._random = OwnRandom()
        self._candidate = Copying(master_makers(coordinator)[0], self._beats)
        self._start()

    @property
    def coordinator(self) -> Any:
        """Your object, to look inside."""
        with inside(self._candidate.master) as master:
            return master

    def send(self, *events: m.Event) -> list[m.Command]:
        """Any events, at the time `now`."""
        return [command for event in events for command in self._send(event)]

    def heartbeat(
        self,
        worker: str,
        running: Iterable[Attempt | str] | None = None,
        *,
        incarnation: int | None = None,
        map_slots: int | None = None,
        reduce_slots: int | None = None,
    ) -> list[m.Command]:
        """By default it lists what the worker has been given, and is otherwise like its last."""
        last = self._beats.get(worker) or m.Heartbeat(worker, 1, "r0", 1, 1, ())
        if incarnation is not None and incarnation > last.incarnation:
            self._held = {a: None for a in self._held if self._sent_to[a] != worker}
        if running is None:
            running = [attempt for attempt in self._held if self._sent_to[attempt] == worker]
        listed = [running] if isinstance(running, str | Attempt) else running
        beat = m.Heartbeat(
            worker,
            last.incarnation if incarnation is None else incarnation,
            last.rack,
            last.map_slots if map_slots is None else map_slots,
            last.reduce_slots if reduce_slots is None else reduce_slots,
            tuple((_attempt(attempt), 0.0) for attempt in listed),
        )
        return self._send(beat)

    def tick(self) -> list[m.Command]:
        return self._send(m.Tick())

    def wait(self, seconds: float, silent: str | Iterable[str] = ()) -> list[m.Command]:
        """Let time pass, with Ticks, and with heartbeats from each worker that is not silent."""
        quiet = {silent} if isinstance(silent, str) else set(silent)
        for name in sorted(quiet - self._beats.keys()):
            raise MrsimError(f"{name!r} has sent no heartbeat yet, so it cannot fall silent.")
        commands: list[m.Command] = []
        until_s, period_s = self.now + seconds, self.job.timing.heartbeat_s
        first, last = (int(time_s / period_s + 1e-9) for time_s in (self.now, until_s))
        for beat in range(first + 1, last + 1):
            self.now = beat * period_s
            for worker in list(self._beats):
                commands += [] if worker in quiet or self._ended else self.heartbeat(worker)
            commands += [] if self._ended else self.tick()
        self.now = max(self.now, until_s)
        return commands

    def done(
        self, attempt: Attempt | str, counters: dict[str, int] | None = None
    ) -> list[m.Command]:
        return self._send(m.Done(*self._sender(attempt), counters or {}))

    def failed(
        self, attempt: Attempt | str, error: str = "ValueError", by_user: bool = True
    ) -> list[m.Command]:
        return self._send(m.Failed(*self._sender(attempt), error, by_user))

    def fetch_failed(self, attempt: Attempt | str, *outputs: Attempt | str) -> list[m.Command]:
        return self._send(m.FetchFailed(*self._sender(attempt), tuple(map(_attempt, outputs))))

    def crash_master(self) -> list[m.Command]:
        """Make a new master, and send it Restarted with the checkpoints so far."""
        self.job = msgspec.structs.replace(self.job, epoch=self.job.epoch + 1)
        self._start()
        return self._send(m.Restarted(tuple(self.checkpoints)))

    def expect(self, *wanted: str | m.Command) -> list[m.Command]:
        """Since the last `expect`, it has said these commands in any order, and no others.

        Each is a command, or the start of its words: "Run", "Run map-0" or "Run map-0.1 on m0".
        Announce, Checkpoint and MarkFailed count only if you name them. Returns the commands that
        matched, in the order of `wanted`.
        """
        for each in wanted:
            if isinstance(each, str) and "".join(each.split()[:1]) not in _COMMANDS:
                raise MrsimError(f"{each!r} is no command. Write it like 'Run map-0.1 on m0'.")
        said, self._unchecked = self._unchecked, []
        left, found = list(said), dict[int, m.Command]()
        # The most exact go first, so that "Run" does not take the one that "Run map-0" needs.
        for at in sorted(range(len(wanted)), key=lambda at: -len(str(wanted[at]))):
            if (command := next((c for c in left if self._fits(wanted[at], c)), None)) is not None:
                left.remove(command)
                found[at] = command
        if len(found) < len(wanted) or any(not isinstance(c, _OPTIONAL) for c in left):
            exact = any(not isinstance(each, str) for each in wanted)
            words = [repr(c) if exact else in_words(c) for c in said]
            self._fail(f"Expected: {_listed(map(str, wanted))}\nIt said:  {_listed(words)}")
        return [found[at] for at in range(len(wanted))]

    def _fits(self, wanted: str | m.Command, command: m.Command) -> bool:
        if isinstance(wanted, m.Run | m.Announce):  # a list and a tuple of outputs are alike
            wanted = msgspec.structs.replace(wanted, outputs=tuple(wanted.outputs))
        if not isinstance(wanted, str):
            return wanted == command
        said = in_words(command)
        if isinstance(command, m.Commit):  # a diagram prints these two with their worker
            said += f" on {self._sent_to.get(command.attempt)}"
        elif isinstance(command, m.MarkFailed):
            said += f" {command.worker}"
        # A task's name stands for any of its attempts.
        words = r"(\.\S+)? ".join(map(re.escape, wanted.split()))
        return re.match(rf"{words}(\.\S+)?( |$)", said) is not None

    def _start(self) -> None:
        try:
            with self._random:
                self._candidate.start(self.job)
        except NoAnswer as error:
            self._fail(str(error))

    def _sender(self, given: Attempt | str) -> tuple[str, Attempt]:
        if (attempt := _attempt(given)) not in self._sent_to:
            self._fail(f"{attempt} cannot report, because the coordinator has not run it.")
        return self._sent_to[attempt], attempt

    def _send(self, event: m.Event) -> list[m.Command]:
        if self._ended:
            self._fail(f"The job has ended, so nothing is there to hear {in_words(event)}.")
        if isinstance(event, m.Heartbeat):
            if event.incarnation >= self._beats.get(event.worker, event).incarnation:
                self._beats[event.worker] = event
        elif isinstance(event, m.Done | m.Failed):
            self._held.pop(event.attempt, None)
        try:
            with self._random:
                commands = self._candidate.handle(self.now, event)
        except NoAnswer as error:
            self._fail(str(error))
        if commands or not isinstance(event, m.Tick | m.Heartbeat) or len(self._lines) < 2:
            answer = _listed(map(in_words, commands))
            self._lines.append(f"{self.now:7.2f} s  {in_words(event)} -> {answer}")
        for command in commands:
            self._note(command)
        if self._monitor and (breach := self._monitor.observe(self.now, event, commands)):
            self._fail(str(breach))
        return commands

    def _note(self, command: m.Command) -> None:
        self._unchecked.append(command)
        if isinstance(command, m.Run) and command.attempt not in self._sent_to:
            self._sent_to[command.attempt], self._held[command.attempt] = command.worker, None
        elif isinstance(command, m.Kill):
            self._held.pop(command.attempt, None)
        elif isinstance(command, m.Checkpoint):
            self.checkpoints.append(command.data)
        self._ended |= isinstance(command, m.Finish | m.Fail)

    def _fail(self, text: str) -> NoReturn:
        lines = self._lines[-EVENTS_SHOWN:]
        story = [section("The last events:", "\n".join(lines))] if lines else []
        raise AssertionError("\n\n".join([text, *story])) from None


def replay(coordinator: Any, schedule: str | Path) -> None:
    """Follow a schedule that was saved, and fail with its lesson if a rule breaks."""
    if found := explore(coordinator, replay=schedule).counterexample:
        raise AssertionError(str(found))


def _attempt(given: Attempt | str) -> Attempt:
    if isinstance(given, Attempt):
        return given
    if not re.fullmatch(r"(map|reduce)-\d+\.\d+(e\d+)?", str(given)):
        raise MrsimError(f"{given!r} is no attempt. Write it like 'map-0.1' or 'reduce-2.1e1'.")
    return Attempt.parse(given)


def _listed(words: Iterable[str]) -> str:
    return ", ".join(words) or "no command"
