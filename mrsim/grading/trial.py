"""What the grader asks of the student's process, and what it gets back."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from msgspec import Struct, ValidationError, json

from mrsim.cluster.faults import Fault
from mrsim.datapath.inputs import records
from mrsim.runtime.api import run
from mrsim.runtime.simulation import simulate
from mrsim.trace import Trace
from mrsim.trace.records import Header, Record

MEMORY_LIMIT_BYTES = 512 << 20
OUT_OF_MEMORY = 75  # the exit status of a student's process that met the limit
TRIAL_THREAD = "trial"  # the name of a thread that a trial starts, and the student's code does not

Role = Literal["job", "coordinator", "placement", "backups", "sharing", "function", "worker"]

# The function that mrsim calls first, in the file that plays each role.
ENTRIES: dict[Role, str] = {
    "job": "mapper",
    "coordinator": "handle",
    "placement": "place",
    "backups": "choose",
    "sharing": "order",
    "function": "choose",
    "worker": "run_map",
}


@dataclass(frozen=True)
class Trial:
    """One run on the simulator, in which one of the student's files plays one role.

    `job` is a `mrsim.Job` that is run on `input`, or a workload that is simulated without any.
    `settings` are the other keywords of `mrsim.run` or `mrsim.simulate`. In the role "job" the
    student's file is the job. In the role "function" its `choose` is called with `input`.
    """

    file: str
    role: Role
    job: Any = None
    input: Any = None
    settings: dict[str, Any] = field(default_factory=dict)
    faults: tuple[Fault, ...] = ()
    params: dict[str, str] | None = None  # of the student's job
    cpu_limit_s: float = 4.0
    call_limit_s: float = 0.5  # of CPU time, for any one call of the student's code

    def with_events(self) -> "Trial":
        """The same run, with every event and command in its trace."""
        return replace(self, settings=self.settings | {"events": True})

    def perform(self, player: Any, listener: Callable[[Header | Record], None]) -> Any:
        """Run with `player` in the role. Returns the output's pairs, or the function's value."""
        if self.role == "function":
            return player(self.input)
        given = {"job": self.job, **self.settings, self.role: player}
        job, given["faults"], given["listeners"] = given.pop("job"), self.faults, [listener]
        if self.input is None:
            simulate(job, **given)
            return None
        return list(run(job, records(self.input), **given).pairs())


class TrialRun(Struct, dict=True):
    """The result of a trial. It crosses between processes as JSON."""

    lines: list[Header | Record] = []  # the traces of its jobs, end to end
    value: Any = None
    error: str = ""
    cut_short: bool = False  # by a limit or a refusal, rather than by the job's own end
    to_do: str = ""  # the message of a NotImplementedError that the student's code raised
    blamed: str = ""  # the job's function that failed last, such as "combiner"
    printed: str = ""  # the end of what the student's code printed
    last: bool = False  # the process is stuck or was interrupted, so do not ask it again

    @cached_property
    def traces(self) -> list[Trace]:
        traces: list[Trace] = []
        for line in self.lines:
            if isinstance(line, Header):
                traces.append(Trace(line, []))
            elif traces:
                traces[-1].records.append(line)
        return traces

    @property
    def trace(self) -> Trace:
        """The trace of the last job."""
        return self.traces[-1]


_TUPLE, _SET = "\0tuple", "\0set"


def tagged(value: Any) -> Any:
    """`value` with its tuples and sets marked, since JSON would make lists of both."""
    if isinstance(value, dict):
        return {key: tagged(each) for key, each in value.items()}
    if not isinstance(value, list | tuple | set | frozenset):
        return value
    items = list(map(tagged, value))
    if isinstance(value, list):
        return items
    return {_TUPLE if isinstance(value, tuple) else _SET: items}


def untagged(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(untagged, value))
    if not isinstance(value, dict):
        return value
    plain = {key: untagged(each) for key, each in value.items()}
    if _TUPLE in plain:
        return tuple(plain[_TUPLE])
    try:
        return set(plain[_SET]) if _SET in plain else plain
    except TypeError:  # its members were objects, and have come as dicts
        return plain[_SET]


def decode_run(reply: bytes) -> TrialRun:
    try:
        run = json.decode(reply, type=TrialRun)
    except ValidationError as error:
        why = f"The run's record is not well formed: {error}. Check your commands' fields."
        return TrialRun(error=why, cut_short=True, last=True)
    run.value = untagged(run.value)
    return run


class TrialRequest(Struct):
    trial: Trial
    load_only: bool = False  # see whether the file can be loaded, and run nothing
