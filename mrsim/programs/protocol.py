"""The lines that pass between mrsim and a program. docs/languages.md describes them.

Inside mrsim an attempt is stored as an array, to keep traces small. Here every field has a name, so
each message that holds an attempt has a twin, whose name starts with `Json`.
"""

import msgspec
from msgspec import UNSET, Struct, UnsetType

from mrsim.core import messages as m
from mrsim.core.log import MapOutput
from mrsim.core.names import Attempt, JobSpec, Kind, Task
from mrsim.errors import abridged

VERSION = 1


class _Strict(Struct, frozen=True, forbid_unknown_fields=True):
    """A misspelt field in an answer is an error, and not a field left out."""


class _Typed(_Strict, frozen=True, tag=lambda name: name.removeprefix("Json")):
    pass


class JsonTask(_Strict, frozen=True):
    kind: Kind
    index: int


class JsonAttempt(_Strict, frozen=True):
    task: JsonTask
    number: int
    epoch: int


class JsonMapOutput(_Strict, frozen=True):
    attempt: JsonAttempt
    worker: str


class JsonProgress(_Strict, frozen=True):
    attempt: JsonAttempt
    progress: float


class JsonTiming(_Strict, frozen=True):
    heartbeat_s: float
    timeout_s: float


class JsonJob(_Strict, frozen=True):
    maps: int
    reduces: int
    epoch: int
    max_attempts: int
    timing: JsonTiming
    replicas: tuple[tuple[str, ...], ...]
    split_bytes: tuple[int, ...]
    racks: dict[str, str]
    slow_start: float
    skip_bad_records: bool


# Events


class JsonHeartbeat(_Typed, frozen=True):
    worker: str
    incarnation: int
    rack: str
    map_slots: int
    reduce_slots: int
    running: list[JsonProgress]


class JsonDone(_Typed, frozen=True):
    worker: str
    attempt: JsonAttempt
    counters: dict[str, int]
    digest: str


class JsonFailed(_Typed, frozen=True):
    worker: str
    attempt: JsonAttempt
    error: str
    by_user: bool
    record: int | None


class JsonFetchFailed(_Typed, frozen=True):
    worker: str
    attempt: JsonAttempt
    outputs: list[JsonAttempt]


JsonEvent = m.Tick | JsonHeartbeat | JsonDone | JsonFailed | JsonFetchFailed | m.Restarted


# Commands


class JsonRun(_Typed, frozen=True):
    worker: str
    attempt: JsonAttempt
    outputs: tuple[JsonMapOutput, ...] = ()
    skip: tuple[int, ...] = ()


class JsonAnnounce(_Typed, frozen=True):
    worker: str
    attempt: JsonAttempt
    outputs: tuple[JsonMapOutput, ...]


class JsonKill(_Typed, frozen=True):
    worker: str
    attempt: JsonAttempt
    reason: str = ""


class JsonCommit(_Typed, frozen=True):
    attempt: JsonAttempt


class JsonRevoke(_Typed, frozen=True):
    attempt: JsonAttempt
    reason: str = ""


JsonCommand = (
    JsonRun | JsonAnnounce | JsonKill | JsonCommit | JsonRevoke
    | m.MarkFailed | m.Checkpoint | m.Finish | m.Fail
)  # fmt: skip
COMMAND_NAMES = [kind.__name__.removeprefix("Json") for kind in JsonCommand.__args__]


# Requests, each of which gets one answer


class JsonHello(_Typed, frozen=True):
    version: int = VERSION


class JsonStart(_Typed, frozen=True):
    master: int
    job: JsonJob


class JsonHandle(_Typed, frozen=True):
    master: int
    now: float
    event: JsonEvent


class JsonCopy(_Typed, frozen=True):
    master: int
    to: int


class JsonFingerprint(_Typed, frozen=True):
    master: int


JsonRequest = JsonHello | JsonStart | JsonHandle | JsonCopy | JsonFingerprint


class JsonAnswer(_Strict, frozen=True):
    commands: tuple[JsonCommand, ...] = ()
    error: str | UnsetType = UNSET
    not_written: str | UnsetType = UNSET
    version: int | UnsetType = UNSET
    can_copy: bool = False
    fingerprint: str | UnsetType = UNSET


json_line = msgspec.json.Encoder().encode
_answers = msgspec.json.Decoder(JsonAnswer)


def decode_answer(line: bytes) -> JsonAnswer:
    try:
        return _answers.decode(line)
    except msgspec.ValidationError as error:  # which quotes an unknown name, however long
        raise msgspec.ValidationError(abridged(str(error), 300)) from None


def start_line(master: int, job: JobSpec) -> bytes:
    return json_line(JsonStart(master, msgspec.convert(job, JsonJob, from_attributes=True)))


def handle_line(master: int, now: float, event: m.Event) -> bytes:
    return json_line(JsonHandle(master, now, _json_event(event)))


def _json_event(e: m.Event) -> JsonEvent:
    if isinstance(e, m.Heartbeat):
        running = [JsonProgress(_json_attempt(attempt), share) for attempt, share in e.running]
        return JsonHeartbeat(e.worker, e.incarnation, e.rack, e.map_slots, e.reduce_slots, running)
    if isinstance(e, m.Tick | m.Restarted):
        return e
    attempt = _json_attempt(e.attempt)
    if isinstance(e, m.Done):
        return JsonDone(e.worker, attempt, e.counters, e.digest)
    if isinstance(e, m.Failed):
        return JsonFailed(e.worker, attempt, e.error, e.by_user, e.record)
    return JsonFetchFailed(e.worker, attempt, list(map(_json_attempt, e.outputs)))


def _json_attempt(attempt: Attempt) -> JsonAttempt:
    task = attempt.task
    return JsonAttempt(JsonTask(task.kind, task.index), attempt.number, attempt.epoch)


def command_from(c: JsonCommand) -> m.Command:
    if isinstance(c, JsonRun):
        return m.Run(c.worker, _attempt(c.attempt), tuple(map(_output, c.outputs)), c.skip)
    if isinstance(c, JsonCommit):
        return m.Commit(_attempt(c.attempt))
    if isinstance(c, JsonKill):
        return m.Kill(c.worker, _attempt(c.attempt), c.reason)
    if isinstance(c, JsonAnnounce):
        return m.Announce(c.worker, _attempt(c.attempt), tuple(map(_output, c.outputs)))
    if isinstance(c, JsonRevoke):
        return m.Revoke(_attempt(c.attempt), c.reason)
    return c


def _attempt(given: JsonAttempt) -> Attempt:
    return Attempt(Task(given.task.kind, given.task.index), given.number, given.epoch)


def _output(given: JsonMapOutput) -> MapOutput:
    return MapOutput(_attempt(given.attempt), given.worker)
