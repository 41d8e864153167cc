"""The one way in which a world reaches the coordinator that it tests.

A search goes back to earlier states all the time, so a candidate can save and restore its state.
`Copying` does that by copying the object. `Replaying` needs only to make new masters, and feeds
them the events again, which works for any coordinator but is slower.

`Recording` and `Playback` let a search be checked by someone who does not trust the process that
it ran in: only the coordinator's answers are handed over, and the search is made again from them.
"""

import random
from collections.abc import Callable, Container, Iterable, Sequence
from contextlib import suppress
from copy import deepcopy
from typing import Any, Protocol

import msgspec

from mrsim.core import messages as m
from mrsim.core.log import LogPrefix
from mrsim.core.names import JobSpec
from mrsim.core.validation import BadCommand, validate
from mrsim.errors import MrsimError, escaped
from mrsim.exploration.states import SavedState, state_hash
from mrsim.runtime.masters import MasterFactory
from mrsim.trace.replay import decode_outputs
from mrsim.usercode.errors import user_traceback

MAX_ANSWERS = 200_000  # that `Replaying` remembers


class NoAnswer(Exception):
    """The coordinator raised an error, or said something that is no command."""


# A candidate may have a method `foresee`. It gets the time, the event that `handle` is about to
# get, and those that are sure to follow unless the job ends, so that it can ask for all at once.
Foresight = Callable[[float, Any, Iterable[Any]], None]
Call = tuple[float, m.Event, list[m.Command]]  # of `handle`, with its answer


class Candidate(Protocol):
    def start(self, job: JobSpec) -> None:
        """Put a new master in place of the present one. It may raise NoAnswer."""

    def handle(self, now: float, event: m.Event) -> list[m.Command]:
        """Well-formed commands that will not change. It may raise NoAnswer."""

    def save(self) -> Any:
        """What `restore` needs to come back to the present state, any number of times."""

    def restore(self, saved: Any) -> None: ...

    def fingerprint(self) -> int:
        """Two states with the same fingerprint answer all events alike."""


class Copying:
    """For a coordinator that keeps all its state in its object. It may raise CannotCopy."""

    def __init__(self, make: MasterFactory, workers: Container[str] | None = None) -> None:
        """`workers` are those that commands may name, by default the ones in the job's `racks`."""
        self._make, self._workers = make, workers

    def start(self, job: JobSpec) -> None:
        self.job = job
        random.seed(job.epoch)  # so that a coordinator that picks at random does the same each time
        try:
            self.master = self._make(job)
        except (Exception, SystemExit) as error:
            raise NoAnswer(f"{user_traceback(error)}\nThe master could not be made.") from None

    def handle(self, now: float, event: m.Event) -> list[m.Command]:
        # The master may change what it is given, and the event may be needed again.
        if type(event) is m.Done:
            event = msgspec.structs.replace(event, counters=dict(event.counters))
        elif type(event) is m.Restarted:
            event = m.Restarted(deepcopy(event.checkpoints))
        try:
            given = self.master.handle(now, event)
            if not given:
                return []
            commands = validate(given, self.job, self._workers or self.job.racks)
            for position, command in enumerate(commands):
                if type(command) is m.Checkpoint:
                    commands[position] = m.Checkpoint(_through_json(command.data))
                elif type(getattr(command, "outputs", None)) is LogPrefix:
                    outputs = tuple(command.outputs)  # type: ignore[union-attr]
                    commands[position] = msgspec.structs.replace(command, outputs=outputs)
            return commands
        except (Exception, SystemExit) as error:
            what = error if isinstance(error, BadCommand | MrsimError) else user_traceback(error)
            raise NoAnswer(f"{what}\nThe master was handling {event}.") from None

    def start_again(self, job: JobSpec, calls: Sequence[Call]) -> None:
        """Bring a new master to where an earlier one was after these calls."""
        # An error that is new this time comes of state outside the master. Any counterexample
        # that follows from it is checked against a fresh master.
        with suppress(NoAnswer):
            self.start(job)
            for now, event, _ in calls:
                self.handle(now, event)

    def save(self) -> Any:
        return self.job, SavedState(self.master), random.getstate()

    def restore(self, saved: Any) -> None:
        self.job, self.master = saved[0], saved[1].copy()
        random.setstate(saved[2])

    def fingerprint(self) -> int:
        return state_hash(self.master)


def _through_json(data: Any) -> Any:
    try:
        return msgspec.json.decode(msgspec.json.encode(data))
    except TypeError as error:
        remedy = "Use lists, numbers, strings and dicts with string keys."
        raise BadCommand(f"A Checkpoint has no JSON form: {error}. {remedy}") from None


class Replaying:
    """Its state is the events that the present master has had, so only equal histories merge.

    It remembers answers, and makes the master again only when there is something new to ask.
    """

    def __init__(self, inner: Copying) -> None:
        self._inner = inner
        self._answers: dict[int, list[m.Command]] = {}  # by the hash of the events so far

    def start(self, job: JobSpec) -> None:
        if job.epoch == 0:  # a new world, whose job may be another
            self._answers.clear()
        self._job, self._calls, self._hash = job, list[Call](), job.epoch
        self._live: int | None = self._hash  # the history that the real master has had
        self._inner.start(job)

    def handle(self, now: float, event: m.Event) -> list[m.Command]:
        after = hash((self._hash, now, _encode(event)))
        if after not in self._answers:
            if self._live != self._hash:
                self._inner.start_again(self._job, self._calls)
            self._live = None  # an error leaves the master in no known state
            self._answers[after], self._live = self._inner.handle(now, event), after
        self._calls.append((now, event, self._answers[after]))
        self._hash = after
        return self._answers[after]

    def save(self) -> Any:
        return self._job, tuple(self._calls), self._hash

    def restore(self, saved: Any) -> None:
        self._job, self._calls, self._hash = saved[0], list(saved[1]), saved[2]
        if len(self._answers) > MAX_ANSWERS:
            self._answers.clear()

    def fingerprint(self) -> int:
        return self._hash


class Recording:
    """Keeps every answer of another candidate, in order, each as JSON."""

    def __init__(self, inner: Candidate) -> None:
        self._inner, self._answers = inner, list[bytes]()
        self.save, self.restore = inner.save, inner.restore
        self.foresee = getattr(inner, "foresee", None)

    def start(self, job: JobSpec) -> None:
        self._keep(self._inner.start, job)

    def handle(self, now: float, event: m.Event) -> list[m.Command]:
        commands: list[m.Command] = self._keep(self._inner.handle, now, event)
        return commands

    def fingerprint(self) -> int:
        found: int = self._keep(self._inner.fingerprint)
        return found

    def _keep(self, ask: Callable[..., Any], *question: Any) -> Any:
        try:
            answer = ask(*question)
        except NoAnswer as error:
            self._answers.append(_encode(escaped(str(error))))
            raise
        self._answers.append(_encode(answer))
        return answer

    def answers(self) -> bytes:
        return b"\n".join(self._answers)


class Playback:
    """Gives the answers of a Recording to a search that asks the same questions."""

    def __init__(self, answers: bytes) -> None:
        self._answers = iter(answers.split(b"\n"))

    def start(self, job: JobSpec) -> None:
        self._job = job
        self._next(type(None))

    def handle(self, now: float, event: m.Event) -> list[m.Command]:
        commands = self._next(list)
        try:
            return commands and validate(commands, self._job, self._job.racks)
        except BadCommand as error:
            raise NoAnswer(str(error)) from None

    def save(self) -> Any:
        return self._job

    def restore(self, saved: Any) -> None:
        self._job = saved

    def fingerprint(self) -> int:
        found: int = self._next(int)
        return found

    def _next(self, kind: type) -> Any:
        try:
            answer = _decode_answer(next(self._answers, b""))
        except msgspec.DecodeError as error:
            answer = f"{_ILL_FORMED}: {error}. Check your commands' fields."
        if type(answer) is kind:
            return answer
        raise NoAnswer(answer if isinstance(answer, str) else f"{_ILL_FORMED}.")


_ILL_FORMED = "The record of the coordinator's answers is not well formed"
_encode = msgspec.json.Encoder(enc_hook=repr).encode
_Answer = list[m.Command] | int | str | None
_decode_answer = msgspec.json.Decoder(_Answer, dec_hook=decode_outputs).decode
