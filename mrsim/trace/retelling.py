"""A run that went wrong, in a few lines of text: its faults, the events that matter, a picture."""

from collections.abc import Iterable, Sequence
from textwrap import indent
from typing import NamedTuple

from mrsim.cluster.faults import Fault, MasterCrash, Messages, describe_fault, duration_s
from mrsim.core import messages as m
from mrsim.core.names import Attempt
from mrsim.trace import records as r
from mrsim.trace.history import History
from mrsim.trace.replay import commands_from

STORY_LINES = 16
MAX_FAULTS_SHOWN = 8
MAX_COMMANDS_SHOWN = 4
WIDTH = 72
MAX_LANES = 20
PRINTED_LINES, PRINTED_CHARS = 15, 1500  # of what a student's code prints, the end is shown


class FaultNote(NamedTuple):
    position: int  # how many of the trace's records come before it
    t: float
    text: str


class EventLine(NamedTuple):
    text: str
    is_fault: bool = False


def retell(
    trace: History,
    tasks: Iterable[str],
    until_s: float | None,
    faults_drawn: int = 0,
    faults: Sequence[FaultNote] | None = None,
) -> list[str]:
    """The paragraphs. `faults_drawn` is how many faults there were before shrinking."""
    faults = _fault_notes(trace) if faults is None else faults
    parts = [_job_and_faults(trace, faults, faults_drawn)]
    lines = _events_that_matter(trace, tasks, until_s, faults)
    if not all(line.is_fault for line in lines):  # those are listed already
        parts.append(section("The events that matter:", "\n".join(line.text for line in lines)))
    if picture := text_timeline(trace):
        parts.append(section(f"Timeline ({LEGEND}):", picture))
    return parts


def section(title: str, body: str) -> str:
    return f"{title}\n{indent(body, '  ')}"


def printed_section(printed: str) -> list[str]:
    """The end of what the code printed, or no section if it printed nothing."""
    shown = "\n".join(printed[-PRINTED_CHARS:].strip("\n").split("\n")[-PRINTED_LINES:])
    return [section("The last that your code printed:", shown)] if shown else []


def _fault_notes(trace: History) -> list[FaultNote]:
    return [
        FaultNote(position, record.t, describe_fault(record.fault))
        for position, record in enumerate(trace.records)
        if isinstance(record, r.FaultBegan)
    ]


def _job_and_faults(trace: History, faults: Sequence[FaultNote], drawn: int) -> str:
    spec = trace.header.spec
    job = f"The job: M = {spec.maps}, R = {spec.reduces}, {len(trace.machines())} machine(s)."
    if not faults:
        return f"{job} {'It goes wrong with no fault at all.' if drawn else 'It has no faults.'}"
    shrunk = f", shrunk from {drawn} to {len(faults)}" if drawn > len(faults) else ""
    lines = [f"{fault.t:7.2f} s  {fault.text}" for fault in faults[:MAX_FAULTS_SHOWN]]
    if len(faults) > len(lines):
        lines.append(f"           and {len(faults) - len(lines)} more")
    return section(f"{job} Its faults{shrunk}:", "\n".join(lines))


# The events


def _events_that_matter(
    trace: History, about: Iterable[str], until_s: float | None, faults: Sequence[FaultNote]
) -> list[EventLine]:
    """What the master heard and said of the first two of these tasks, or else of any task."""
    tasks = set(list(dict.fromkeys(map(r.task_of, about)))[:2])
    until_s = trace.duration_s if until_s is None else until_s
    # A trace without the master's events tells of attempts' starts and ends instead.
    followed = set() if any(trace.of(r.Exchange)) else tasks
    lines: list[EventLine] = []
    said: set[str] = set()
    beats: dict[str, tuple[int, list[Attempt] | None]] = {}
    waiting = list(reversed(faults))
    for position, record in enumerate(trace.records):
        while waiting and waiting[-1].position <= position and waiting[-1].t <= until_s:
            fault = waiting.pop()
            lines.append(EventLine(f"{fault.t:7.2f} s  FAULT: {fault.text}", is_fault=True))
        if record.t > until_s:
            break
        answer, news = "", False
        if isinstance(record, r.Exchange):
            text, answer, news = _exchange(record, tasks, beats)
        else:
            text = _happening(record, tasks, followed)
        # Workers repeat themselves, and that is of interest only if the master acts on it.
        if text and (text not in said or news):
            said.add(text)
            lines.append(EventLine(f"{record.t:7.2f} s  {text}{answer}"))
    if len(lines) > STORY_LINES:
        lines[4 : 5 - STORY_LINES] = [EventLine("      ...")]
    return lines if tasks else lines[-6:]


def _about(attempt: object, tasks: set[str]) -> bool:
    """Whether this is an attempt of one of the tasks. With no tasks, any attempt counts."""
    return attempt is not None and (not tasks or r.task_of(str(attempt)) in tasks)


def _happening(record: r.Record, tasks: set[str], followed: set[str]) -> str:
    match record:
        case r.NewEpoch():
            return f"a new master starts, in epoch {record.epoch}"
        case r.Ended() if record.outcome == "lost" and _about(record.attempt, tasks):
            return f"{record.attempt} is lost with its machine"
        case r.Assigned() if r.task_of(record.attempt) in followed:
            return f"{record.attempt} starts on {record.worker}"
        case r.Ended() if r.task_of(record.attempt) in followed:
            return f"{record.attempt} ends: {record.outcome}"
    return ""


def _exchange(
    exchange: r.Exchange, tasks: set[str], beats: dict[str, tuple[int, list[Attempt] | None]]
) -> tuple[str, str, bool]:
    """The event and its commands as text, and whether they are news. Empty if irrelevant.

    `beats` has what each worker's last heartbeat said: its incarnation, and what it listed.
    """
    event, everything = exchange.event, commands_from(exchange.commands)
    commands = [
        command
        for command in everything
        if _about(getattr(command, "attempt", None), tasks) or type(command) in (m.Finish, m.Fail)
    ]
    named = [getattr(event, "attempt", None), *getattr(event, "outputs", ())[:3]]
    news = isinstance(event, m.Restarted)
    if isinstance(event, m.Heartbeat):
        listed = tuple([pair for pair in event.running if tasks and _about(pair[0], tasks)])
        event = m.Heartbeat(event.worker, event.incarnation, "", 0, 0, listed)
        says = event.incarnation, [attempt for attempt, _ in listed]
        before, beats[event.worker] = beats.get(event.worker, (1, [])), says
        # That a worker no longer lists an attempt is no news once the attempt has ended.
        news = says != before and (bool(listed) or before[0] != event.incarnation)
    for command in commands:
        if isinstance(command, m.Kill) and command.worker in beats:
            beats[command.worker] = beats[command.worker][0], None
    if not commands and not news and not any(_about(each, tasks) for each in named):
        return "", "", False
    shown = commands[:MAX_COMMANDS_SHOWN]
    more = " ..." if len(shown) < len(everything) else ""
    answer = ", ".join(map(in_words, shown)) or ("" if more else "no command")
    news = news or any(not isinstance(command, m.Announce) for command in commands)
    return in_words(event), f" -> {answer}{more}", news


def in_words(message: m.Event | m.Command) -> str:
    """An event or a command in a few words, such as `Run map-0.1 on m1`."""
    name = type(message).__name__
    match message:
        case m.Heartbeat():
            listed = _attempts([attempt for attempt, _ in message.running])
            listing = f", listing {listed}" if listed else ""
            return f"Heartbeat from {message.worker}, incarnation {message.incarnation}{listing}"
        case m.Done():
            return f"Done {message.attempt} from {message.worker}"
        case m.Failed():
            return f"Failed {message.attempt} from {message.worker}, by_user={message.by_user}"
        case m.FetchFailed():
            return f"FetchFailed {message.attempt}, for {_attempts(message.outputs)}"
        case m.Restarted():
            return f"Restarted, with {len(message.checkpoints)} checkpoint(s)"
        case m.Run() | m.Announce():
            outputs = len(list(message.outputs))
            told = f" with {outputs} output(s)" if outputs else ""
            return f"{name} {message.attempt} on {message.worker}{told}"
        case m.Kill():
            return f"Kill {message.attempt} on {message.worker}"
        case m.Commit() | m.Revoke():
            return f"{name} {message.attempt}"
    return name


def _attempts(attempts: Sequence[Attempt]) -> str:
    return " ".join(map(str, attempts[:3])) + (" ..." if len(attempts) > 3 else "")


# The picture

LEGEND = "m map, r reduce, - waiting, x work that did not count, ! fault"


def text_timeline(trace: History) -> str:
    """One lane for each slot that was used, in characters, for wherever no image can go."""
    rows = trace.attempts().values()
    if not rows or len(trace.machines()) > MAX_LANES // 2:
        return ""
    hung = trace.end is not None and trace.end.outcome == "stalled"
    last_s = max(row.committed_s or row.assigned_s for row in rows)
    end_s = min(trace.duration_s, 1.5 * last_s + 20) if hung else trace.duration_s
    per_s = WIDTH / max(end_s, 1e-3)

    def cells(start_s: float, stop_s: float) -> range:
        first = min(int(start_s * per_s), WIDTH - 1)
        return range(first, max(first + 1, min(int(stop_s * per_s), WIDTH)))

    lanes: dict[str, list[dict[int, str]]] = {name: [] for name in ("master", *trace.machines())}
    for row in rows:
        mark = row.kind[0] if row.counts else "x"
        drawn: dict[int, str] = {}
        for activity, start_s, stop_s in row.ended.spans if row.ended else ():
            drawn |= dict.fromkeys(cells(start_s, stop_s), "-" if activity == "wait" else mark)
        if drawn:
            first = min(drawn)
            drawn[first] = drawn[first].upper()
            own = lanes[row.worker]
            if (free := next((lane for lane in own if max(lane) <= first), None)) is None:
                own.append(free := {})
            free |= drawn
    faulty: dict[str, dict[int, str]] = {}
    for began in trace.of(r.FaultBegan):
        struck = cells(began.t, began.t + (duration_s(began.fault) or end_s))
        for name in _lanes_struck(began.fault, trace):
            faulty.setdefault(name, {}).update(dict.fromkeys(struck, "!"))
    for name, marks in faulty.items():
        lanes[name].append(marks)
    lines = [
        f"{'' if number else name:<7}|{''.join(lane.get(i, ' ') for i in range(WIDTH))}|"
        for name, own in lanes.items()
        for number, lane in enumerate(own or ([] if name == "master" else [{}]))
    ]
    return "\n".join([*lines[:MAX_LANES], f"{'':<7}0{f'{end_s:.0f} s':>{WIDTH + 1}}"])


def _lanes_struck(fault: Fault, trace: History) -> list[str]:
    if isinstance(fault, Messages):
        return [str(fault.machine or "master")]
    return ["master"] if isinstance(fault, MasterCrash) else fault.victims(trace.header.cluster)
