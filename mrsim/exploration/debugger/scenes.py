"""A trace told one step at a time: who sent what, what became of it, and what the rules say.

A scene is one step of a message diagram: an event with the commands that answered it, a fault, or
a message that went astray. Each of its arrows takes one row of the picture.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import islice
from typing import Literal

from msgspec import Struct

from mrsim.cluster import faults as f
from mrsim.core import messages as m
from mrsim.exploration.debugger.attributes import as_text
from mrsim.exploration.monitor import ROUNDING_S, Monitor
from mrsim.exploration.replay import ONE_MESSAGE_S
from mrsim.exploration.rules import RULES, Breach, Duty
from mrsim.exploration.states import SavedState
from mrsim.exploration.world import InFlight
from mrsim.trace import Trace
from mrsim.trace import records as r
from mrsim.trace.replay import commands_from, message_of
from mrsim.trace.retelling import in_words

MAX_EVENTS = 10_000
MAX_DETAIL_CHARS = 1000
MASTER = ""  # its lane's name, which no worker can have

_RULE_NAMES = {claim: name for name, claim in RULES.items()}


class Complaint(Struct, frozen=True):
    """What went wrong in a run."""

    claim: str  # what should have held
    text: str
    t: float | None = None
    tasks: tuple[str, ...] = ()
    hint: str = ""
    heading: str = ""  # in place of "Broken rule: ..."

    @staticmethod
    def of(breach: Breach) -> "Complaint":
        return Complaint(RULES[breach.rule], breach.text, breach.t, breach.tasks)

    @property
    def rule(self) -> str:
        """Its name in the handout, if it has one."""
        return _RULE_NAMES.get(self.claim, "")

    @property
    def title(self) -> str:
        return self.heading or f"Broken rule: {self.claim}"


class Arrow(Struct):
    """A message, or with the way `local` something that happens in one lane."""

    number: int  # counted through the whole diagram
    way: Literal["report", "order", "local"]
    lane: str  # the worker, or MASTER
    label: str
    detail: str = ""
    tasks: list[str] = []
    fate: str = ""  # a `Fate`, or "in flight". A late one only sets out in this row.
    since: int | None = None  # in the row where it arrives: the arrow in whose row it set out
    lost: bool = False
    guilty: bool = False


class Scene(Struct):
    t: float
    kind: Literal["event", "message", "fault", "end"]
    title: str
    arrows: list[Arrow]  # of an event: itself, and then its commands
    quiet: bool = False  # it is like an earlier one, and may be folded away
    remark: str = ""  # a row of its own, under the arrows
    unjudged: bool = False  # a rule is broken by now, though the complaint is of something later
    event: int | None = None  # its number among the master's events, from 0
    # These two are None where they are as in the scene before.
    may: list[tuple[str, str]] | None = None  # each with its reason
    must: list[tuple[str, str, str, float]] | None = None  # words, reason, rule and deadline


class Outage(Struct):
    """The scenes during which a lane is not well."""

    lane: str
    effect: str
    first: int
    until_s: float | None


class Scenes:
    """Reads a trace up to the first thing that goes wrong, which is `complaint` if one is given."""

    def __init__(self, trace: Trace, waived: Collection[str], complaint: Complaint | None) -> None:
        self.trace, self.complaint = trace, complaint
        self.all: list[Scene] = []
        self.outages: list[Outage] = []
        self.exchanges: list[r.Exchange] = []  # with the one that got no answer, if any
        self.cause: int | None = None  # the scene in which a duty arose that was not met
        self.stop: int | None = None  # the scene in which it is best to look at the code
        self._waived, self._monitor = waived, Monitor(trace.header.spec, waived)
        self._until_s = math.inf if complaint is None or complaint.t is None else complaint.t
        self._unjudged = False
        self._arrows = 0
        self._orders: dict[tuple[str, str], list[Arrow]] = defaultdict(list)  # not yet astray
        self._under_way: dict[tuple[str, str, str, float], list[Arrow]] = defaultdict(list)
        self._arriving: tuple[m.Message, Arrow] | None = None  # what the last record brought
        self._arrived: dict[str, list[Arrow]] = defaultdict(list)  # reports, by their repr
        self._seen: set[object] = set()
        self._heard_s: dict[str, float] = {}
        self._losing: set[str] = set()  # the workers whose last heartbeat was lost
        self._arose: dict[Duty, int] = {}
        self._rules: tuple[object, object] = None, None
        self._read()

    def _read(self) -> None:
        for record in self.trace.records:
            if record.t > self._until_s + ROUNDING_S:
                break
            if len(self.exchanges) == MAX_EVENTS:
                self._local(record.t, "end", MASTER, f"Only {MAX_EVENTS:,} events are drawn")
                return
            if isinstance(record, r.Exchange) and not self._exchange(record):
                break
            if isinstance(record, r.Mishap):
                self._mishap(record)
            elif isinstance(record, r.FaultBegan):
                self._fault(record)
            elif isinstance(record, r.JobEnded):
                self._ended(record)
        if self.complaint and self.stop is None:
            self._unmet(self.complaint)

    def add_in_flight(self, now: float, messages: Sequence[InFlight]) -> None:
        """Mark what has been sent, and has not arrived yet."""
        reports = []
        for name, message in messages:
            if isinstance(message, m.Order):
                if (waiting := self._orders[name, in_words(message)]) and not waiting[-1].fate:
                    waiting.pop().fate = "in flight"
            elif name and not self._is_under_way(name, message):
                reports.append(self._arrow(name, message, "in flight"))
        if reports:
            self.all.append(Scene(now, "message", "On their way to the master", reports))

    def _is_under_way(self, name: str, message: m.Event) -> bool:
        key = name, in_words(message)
        return any(arrows for each, arrows in self._under_way.items() if each[:2] == key)

    # Events

    def _exchange(self, exchange: r.Exchange) -> bool:
        """Returns whether the run goes on."""
        event, commands = exchange.event, commands_from(exchange.commands)
        breach = None if self._unjudged else self._monitor.observe(exchange.t, event, commands)
        if breach and self.complaint and breach.t < self._until_s - ROUNDING_S:
            self._unjudged, breach = True, None
        if self._unjudged:
            scene = self._event_scene(exchange, commands)
            scene.unjudged, scene.quiet = True, not self._is_news(exchange.t, event, scene)
            return True
        if breach:
            self.complaint = self.complaint or Complaint.of(breach)
            self._monitor = self._monitor_before(exchange.t, event)
            if self._monitor.over:  # a deadline had passed before this event came
                return False
        scene = self._event_scene(exchange, commands)
        news = self._note_rules(scene)
        if breach:
            self.stop = len(self.all) - 1
            scene.arrows[self._guilty(exchange, commands, breach)].guilty = True
        else:
            scene.quiet = not self._is_news(exchange.t, event, scene) and not news
        return not self._monitor.over and not breach

    def _event_scene(self, exchange: r.Exchange, commands: Sequence[m.Command]) -> Scene:
        event, self._arriving = exchange.event, None  # so a later loss is of another message
        waiting = self._arrived[repr(event)]
        arrow = waiting.pop(0) if waiting else self._arrow(getattr(event, "worker", MASTER), event)
        scene = Scene(exchange.t, "event", in_words(event), [arrow], event=len(self.exchanges))
        for command in commands:
            known = self._monitor.attempts.get(command.attempt) if type(command) is m.Commit else 0
            worker = getattr(known or command, "worker", MASTER)
            scene.arrows.append(self._arrow(worker, command))
            if scene.arrows[-1].way == "order":
                self._orders[worker, in_words(command)].append(scene.arrows[-1])
        self.exchanges.append(exchange)
        self.all.append(scene)
        return scene

    def _monitor_before(self, now: float, event: m.Event | None) -> Monitor:
        """A monitor that has had the events so far, and perhaps one more with no commands yet."""
        monitor = Monitor(self.trace.header.spec, self._waived)
        for earlier in self.exchanges:
            monitor.observe(earlier.t, earlier.event, commands_from(earlier.commands))
        if event:
            monitor.observe(now, event, ())
        return monitor

    def _guilty(self, exchange: r.Exchange, commands: Sequence[m.Command], breach: Breach) -> int:
        """How few of the commands break the rule in the same way. The last of them is to blame."""
        last = self.exchanges.pop()
        saved = SavedState(self._monitor_before(exchange.t, None))
        self.exchanges.append(last)
        counts = range(1, len(commands))
        same = (
            n for n in counts if saved.copy().observe(last.t, last.event, commands[:n]) == breach
        )
        return next(same, len(commands))

    def _note_rules(self, scene: Scene) -> bool:
        """Returns whether something is required that was not before."""
        reasons: dict[tuple[str, str], list[str]] = defaultdict(list)
        for each in self._monitor.may():
            reasons[each.command, each.why].append(str(each.target))
        may = [(f"{said} {', '.join(who)}".strip(), why) for (said, why), who in reasons.items()]
        must, new = self._must(), [duty for duty in self._monitor.must() if duty not in self._arose]
        self._arose |= dict.fromkeys(new, len(self.all) - 1)
        scene.may = None if may == self._rules[0] else may
        scene.must = None if must == self._rules[1] else must
        self._rules = may, must
        return bool(new)

    def _must(self) -> list[tuple[str, str, str, float]]:
        return [(_duty_words(d), d.why, d.rule, d.due_s) for d in self._monitor.must()]

    def _is_news(self, now: float, event: m.Event, scene: Scene) -> bool:
        said = tuple(arrow.detail for arrow in scene.arrows[1:])
        key: object = scene.title, said
        if isinstance(event, m.Heartbeat):
            key = event.worker, event.incarnation, said
            self._losing.discard(event.worker)
            before_s, self._heard_s[event.worker] = self._heard_s.get(event.worker, now), now
            if now - before_s > 1.5 * self.trace.header.spec.timing.heartbeat_s:
                self._seen.discard(key)
        known = key in self._seen or (isinstance(event, m.Tick) and not said)
        self._seen.add(key)
        return not known or scene.arrows[0].since is not None

    # Faults

    def _mishap(self, record: r.Mishap) -> None:
        message, name, now = message_of(record), record.worker, record.t
        words, is_order = in_words(message), isinstance(message, m.Order)
        arriving, self._arriving = self._arriving, None
        if record.sent_s is not None:
            arrow = self._arrow(name, message, record.fate)
            starts = self._under_way[name, words, record.fate, record.sent_s]
            arrow.since = starts.pop(0).number if starts else None
            arrow.detail += f", sent at {record.sent_s:.2f} s"
            self._arriving = message, arrow
            if is_order:
                what = "a second time" if record.fate == "repeated" else "late"
                self.all.append(Scene(now, "message", f"{words} arrives {what}", [arrow]))
            else:
                self._arrived[repr(message)].append(arrow)
            return
        if record.fate == "lost" and arriving and arriving[0] == message:
            arriving[1].lost = True
            if not is_order:
                self._arrived[repr(message)].pop()
                self.all.append(Scene(now, "message", "", [arriving[1]]))
            self.all[-1].title = f"{words} is lost"
            return
        sent = self._orders[name, words] if is_order else []
        if sent and record.fate == "repeated":  # the first copy has the command's own arrow
            arrow = sent[-1]
        elif sent:
            arrow = sent[-1] if record.fate == "late" else sent.pop()
            arrow.fate, arrow.lost = record.fate, record.fate == "lost"
        else:
            arrow = self._arrow(name, message, record.fate)
            arrow.lost = record.fate == "lost"
            what = {"lost": "is lost", "late": "is held up", "repeated": "is copied"}[record.fate]
            scene = Scene(now, "message", f"{words} {what}", [arrow])
            if arrow.lost:  # show only the first lost heartbeat of a long silence
                beat = isinstance(message, m.Heartbeat)
                scene.quiet = name in self._losing if beat else ("lost", words) in self._seen
                self._seen.add(("lost", words))
                self._losing |= {name} if beat else set()
            self.all.append(scene)
        if record.fate != "lost":
            self._under_way[name, words, record.fate, now].append(arrow)

    def _fault(self, began: r.FaultBegan) -> None:
        fault, lasts_s = began.fault, f.duration_s(began.fault)
        if isinstance(fault, f.Messages) and lasts_s == ONE_MESSAGE_S:
            return  # it stands for one message, whose own record follows
        down = isinstance(fault, f.MasterCrash)
        lanes = [MASTER] if down else fault.victims(self.trace.header.cluster)
        until_s = None if lasts_s is None else began.t + lasts_s
        self.outages += [Outage(lane, fault.effect, len(self.all), until_s) for lane in lanes]
        self._local(began.t, "fault", lanes[0] if lanes else MASTER, f.describe_fault(fault))

    # The end

    def _ended(self, ended: r.JobEnded) -> None:
        if ended.outcome in ("broken", "stalled") and not self.complaint:
            claim = RULES["commands" if ended.outcome == "broken" else "ends"]
            self.complaint = Complaint(claim, ended.error, ended.t, ended.tasks)
        if ended.unanswered:
            monitor = self._monitor_before(ended.t, ended.unanswered)
            self._monitor = self._monitor if monitor.over else monitor
            scene = self._event_scene(r.Exchange(ended.t, ended.unanswered), ())
            self._note_rules(scene)
            scene.arrows[0].guilty, self.stop = True, len(self.all) - 1

    def _unmet(self, complaint: Complaint) -> None:
        """No command is to blame, so the diagram ends with what did not happen."""
        events = [at for at, scene in enumerate(self.all) if scene.event is not None]
        ticks = [at for at in events if self.all[at].title == "Tick"]
        now = max(complaint.t or 0.0, self.all[-1].t if self.all else 0.0)
        # A deadline is found to have passed only at the next event, which is not drawn.
        following = next(islice(self.trace.of(r.Exchange), len(self.exchanges), None), None)
        following_s = following.t if following else self.trace.duration_s
        if not self._monitor.over and not self._unjudged and following_s > now:
            monitor = self._monitor_before(following_s, m.Tick())
            self._monitor = monitor if monitor.over else self._monitor
        late = [d for d in self._monitor.must() if complaint.text.startswith(d.why)]
        label, self.stop = "What went wrong", max(events, default=None)
        if late or (self.trace.end and self.trace.end.outcome == "stalled"):
            label, self.stop = "The job does not end", max(ticks or events, default=None)
        if late:
            label, self.cause = f"Too late: {_duty_words(late[0])}", self._arose.get(late[0])
            if self.cause is not None:
                due = f"{_duty_words(late[0])} is now due, by {late[0].due_s:.2f} s"
                self.all[self.cause].remark = due
            # Where time alone brought the duty, the last Tick shows the state in which it stuck.
            if late[0].rule not in ("busy", "silence", "lost-output", "unlisted"):
                self.stop = self.stop if self.cause is None else self.cause
        if self.stop is not None:
            self.all[self.stop].quiet = False
        arrow = self._local(now, "end", MASTER, label)
        arrow.guilty, arrow.tasks = True, list(map(r.task_of, complaint.tasks))
        self.all[-1].must = self._must()

    # Arrows

    def _local(self, now: float, kind: Literal["fault", "end"], lane: str, label: str) -> Arrow:
        self._arrows += 1
        arrow = Arrow(self._arrows, "local", lane, label)
        self.all.append(Scene(now, kind, label, [arrow]))
        return arrow

    def _arrow(self, lane: str, message: m.Message, fate: str = "") -> Arrow:
        way: Literal["report", "order", "local"] = "local"
        if lane and isinstance(message, m.Report | m.Order):
            way = "report" if isinstance(message, m.Report) else "order"
        named = [getattr(message, "attempt", None)]
        if isinstance(message, m.Heartbeat):
            named = [attempt for attempt, _ in message.running]
        elif isinstance(message, m.FetchFailed):
            named += message.outputs
        tasks = [str(attempt.task) for attempt in named if attempt]
        self._arrows += 1
        lane = MASTER if way == "local" else lane
        detail = as_text(message)[:MAX_DETAIL_CHARS]
        return Arrow(self._arrows, way, lane, _label(message), detail, tasks, fate)


def _duty_words(duty: Duty) -> str:
    return (
        f"Run on {duty.target}"
        if duty.command == "Run"
        else f"{duty.command} {duty.target}".strip()
    )


def _label(message: m.Message) -> str:
    """Shorter than `in_words`, since the arrow shows the worker."""
    name = type(message).__name__
    if isinstance(message, m.Heartbeat):
        life = f", incarnation {message.incarnation}" if message.incarnation > 1 else ""
        listed = [str(attempt) for attempt, _ in message.running]
        more = " …" if listed[3:] else ""
        return f"{name}{life} [{' '.join(listed[:3])}{more}]"
    if isinstance(message, m.FetchFailed):
        return in_words(message)
    return f"{name} {getattr(message, 'attempt', None) or getattr(message, 'worker', '')}".strip()
