"""Candidates for a coordinator that is a program, in which each question costs a round trip.

The Go and Java starters can copy a master and hash its state, so a search goes back to an earlier
state with one request, and merges equal states as it does in Python. Any other program is given
the earlier events again, in batches.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from mrsim.core import messages as m
from mrsim.core.names import JobSpec
from mrsim.errors import MrsimError
from mrsim.exploration.candidate import Call, Copying, NoAnswer
from mrsim.exploration.states import CannotCopy
from mrsim.files import writing
from mrsim.programs import protocol
from mrsim.programs.languages import language_of
from mrsim.programs.master import CoordinatorProgram, ProgramMaster
from mrsim.programs.process import ProgramStopped
from mrsim.trace.records import Exchange

REQUESTS_FILE = "mrsim-feedback/requests.jsonl"
UNREPEATABLE = (
    "The same events did not get the same commands a second time. Keep all state in the "
    "coordinator and none in global or static variables. Use no clock and no chance, and in Go "
    "loop over SortedKeys(m), since `range m` takes a random order."
)


class CopyingProgram(Copying):
    master: ProgramMaster

    def __init__(self, program: CoordinatorProgram) -> None:
        super().__init__(program)
        self._program = program

    def start(self, job: JobSpec) -> None:
        self.job, self.master = job, self._program(job)

    def handle(self, now: float, event: m.Event) -> list[m.Command]:
        try:
            return super().handle(now, event)
        except NoAnswer:
            # That ends the search: to shrink it would wait for the same limit hundreds of times.
            if self.master.process.fault:
                raise ProgramStopped(self.master.process.fault) from None
            raise

    def start_again(self, job: JobSpec, calls: Sequence[Call]) -> None:
        self.start(job)
        self.master.send_ahead([call[:2] for call in calls])
        with suppress(MrsimError, NotImplementedError):
            if all(self.master.handle(now, event) == said for now, event, said in calls):
                return
        raise MrsimError(UNREPEATABLE)

    def save(self) -> Any:
        return self.job, _given(self.master.copy())

    def restore(self, saved: Any) -> None:
        self.job, self.master = saved[0], _given(saved[1].copy())

    def fingerprint(self) -> int:
        return hash((self.job.epoch, _given(self.master.fingerprint())))


class BatchingProgram(CopyingProgram):
    """Sends the events that are sure to come in one round trip, which saves about half of them."""

    def foresee(self, now: float, event: m.Event, following: Iterable[m.Event]) -> None:
        if not self.master.is_ahead and (more := list(following)):
            try:
                self.master.send_ahead([(now, each) for each in (event, *more)])
            except ProgramStopped:  # perhaps after the job's end, so search again without batches
                raise CannotCopy("the program stopped in a batch") from None


def _given(answer: Any) -> Any:
    if answer is None:
        raise CannotCopy("the program says so")
    return answer


def save_requests(program: Path, job: JobSpec, exchanges: Sequence[Exchange]) -> str:
    """Write a run's events beside a program, for its own debugger. Returns what to do with them."""
    lines = [protocol.json_line(protocol.JsonHello()), protocol.start_line(1, job)]
    for exchange in exchanges:
        if isinstance(exchange.event, m.Restarted):
            job = replace(job, epoch=job.epoch + 1)
            lines.append(protocol.start_line(1, job))
        lines.append(protocol.handle_line(1, exchange.t, exchange.event))
    with writing(program.parent / REQUESTS_FILE) as path:
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(b"\n".join(lines) + b"\n")
    when = f" The last is the one to look at, with now = {exchanges[-1].t!r}." if exchanges else ""
    how = "Give it to your program as its standard input."
    if language := language_of(program):
        how = (
            "Give that file to your program as its argument, under your debugger, or like this "
            f"in {program.parent}:\n  {language.by_hand} {REQUESTS_FILE}"
        )
    return f"The events so far are in {path}.{when}\n{how}"
