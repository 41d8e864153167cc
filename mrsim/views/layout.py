"""Where each attempt and fault lies on a timeline: the same for figures, pages and Perfetto."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from heapq import nlargest
from statistics import median_high

from msgspec import Struct

from mrsim.cluster.faults import describe_fault
from mrsim.cluster.model import Machine
from mrsim.core.names import MAP, REDUCE, TASK_KINDS
from mrsim.trace import AttemptRow, Trace
from mrsim.trace.explain_attempt import SLOWER
from mrsim.trace.records import STREAMS, NewEpoch, Sample, Span, WorkerFailed
from mrsim.views.palette import INK, ORANGE, ROLES, RULE, STATES, tint

_SPEEDS = {"speed": "CPU", "disk_bytes_per_s": "disk", "link_bytes_per_s": "link"}
_STATE_OF_EFFECT = {"down": "down", "slow": "slow", "paused": "cut", "cut off": "cut"}


class Bar(Struct, gc=False):
    row: AttemptRow
    role: str  # a key of palette.ROLES
    machine: int
    lane: int  # the machine's slot: those for maps, then those for reduces
    start_s: float
    end_s: float
    spans: Sequence[Span] = ()

    def pieces(self, finest_s: float = 0.0) -> list[tuple[str, float, float]]:
        """The bar cut into `wait`, `shuffle` and `work`. Spans under `finest_s` are merged."""
        if not self.spans or self.row.kind == MAP:
            return [("wait" if self.role == "unanswered" else "work", self.start_s, self.end_s)]
        pieces: list[tuple[str, float, float]] = []
        for activity, start_s, end_s in self.spans:
            piece: str = activity if activity in ("wait", "shuffle") else "work"
            if activity == "startup" and not pieces:  # it is getting ready to fetch
                piece = "shuffle"
            if pieces and (pieces[-1][0] == piece or end_s - start_s < finest_s):
                piece, start_s, _ = pieces.pop()
            pieces.append((piece, start_s, end_s))
        return pieces


class Band(Struct):
    """A time for which one machine is down, slow or cut off."""

    state: str  # a key of palette.STATES
    machine: int
    start_s: float
    end_s: float
    text: str


@dataclass(frozen=True)
class Layout:
    machines: list[Machine]  # rack by rack
    racks: dict[str, range]
    map_lanes: int
    lanes: int
    bars: list[Bar]
    bands: list[Band]
    noticed: list[tuple[int, float]]  # when the master gave up on a machine
    master_down: list[tuple[float, float]]
    duration_s: float

    def prominence(self) -> tuple[dict[str, float], float]:
        """Where rows are too thin to see, what is rare is drawn thicker.

        Returns a weight from 0 to 1 for each role, and the time after which so few attempts
        end that each gets the full weight: those are the stragglers.
        """
        few = len(self.machines) / 8
        counts = Counter(bar.role for bar in self.bars)
        weights = {r: 0.0 if r in TASK_KINDS else min(1.0, few / n) for r, n in counts.items()}
        return weights, min(nlargest(12, (bar.end_s for bar in self.bars)), default=0.0)

    def legend(self) -> list[tuple[str, str, str]]:
        """The marks on this timeline: each a shape, a colour and its words."""
        roles, states = {bar.role for bar in self.bars}, {band.state for band in self.bands}
        pieces = {p for bar in self.bars if bar.role == "reduce" for p, _, _ in bar.pieces()}
        marks = [
            ("map" in roles, "box", *ROLES["map"]),
            ("wait" in pieces, "line", ORANGE, "waiting for maps"),
            ("shuffle" in pieces, "box", tint(ORANGE), "shuffle"),
            ("reduce" in roles, "box", *ROLES["reduce"]),
            *(
                (role in roles, "line" if role == "unanswered" else "box", *ROLES[role])
                for role in list(ROLES)[:1:-1]
            ),
            *((state in states, "box", *STATES[state]) for state in STATES),
            (bool(self.master_down), "box", RULE, "master down"),
            ("down" in states, "cross", INK, "crash"),
            (bool(self.noticed), "ring", INK, "master notices"),
        ]
        return [(shape, colour, words) for shown, shape, colour, words in marks if shown]


def lay_out(trace: Trace, underway: Mapping[str, Sequence[Span]] | None = None) -> Layout:
    """`underway` holds what running attempts have done so far, which no record says yet."""
    rows, known = trace.attempts().values(), trace.machines()
    for name in dict.fromkeys(row.worker for row in rows if row.worker not in known):
        known[name] = Machine(name=name, rack="")
    by_rack: dict[str, list[Machine]] = defaultdict(list)
    for machine in known.values():
        by_rack[machine.rack].append(machine)
    machines: list[Machine] = []
    racks = {}
    for rack, members in by_rack.items():
        racks[rack] = range(len(machines), len(machines) + len(members))
        machines += members
    place = {machine.name: index for index, machine in enumerate(machines)}
    end_s = trace.duration_s
    epoch_s = max((record.t for record in trace.of(NewEpoch)), default=0.0)

    bars = [
        Bar(row, _role(row, epoch_s), place[row.worker], 0, *_extent(row, end_s)) for row in rows
    ]
    for bar in bars:
        if bar.row.ended:
            bar.spans = bar.row.ended.spans
        elif underway and (spans := underway.get(bar.row.attempt)):
            *past, (activity, start_s, _) = spans  # the last one goes on
            bar.spans = [*past, (activity, start_s, max(start_s, bar.end_s))]
        elif underway is not None and bar.row.kind == REDUCE:  # its worker may well be down
            bar.spans = [("wait", bar.start_s, bar.end_s)]
    by_kind: dict[str, list[Bar]] = defaultdict(list)
    for bar in bars:
        by_kind[bar.row.kind].append(bar)
    map_lanes = _fill_lanes(by_kind[MAP], 0)
    lanes = _fill_lanes(by_kind[REDUCE], map_lanes)

    bands = list(_slow_by_design(machines, end_s)) if trace.header.clock != "measured" else []
    master_down = []
    for fault, start_s, until_s in trace.fault_times():
        if fault.effect == "master down":
            master_down.append((start_s, until_s))
        bands += [
            Band(
                _STATE_OF_EFFECT[fault.effect], place[name], start_s, until_s, describe_fault(fault)
            )
            for name in fault.victims(trace.header.cluster)
            if name in place
        ]
    noticed = [(place[r.worker], r.t) for r in trace.of(WorkerFailed) if r.worker in place]
    return Layout(
        machines, racks, map_lanes, max(lanes, 1), bars, bands, noticed, master_down, end_s
    )


def _slow_by_design(machines: list[Machine], end_s: float) -> Iterator[Band]:
    """A band for each machine that the cluster itself makes far slower than most."""
    usual = {name: median_high(getattr(m, name) for m in machines) for name in _SPEEDS}
    for index, machine in enumerate(machines):
        shares = {part: getattr(machine, name) / usual[name] for name, part in _SPEEDS.items()}
        slow = [f"{part} at {share:.0%}" for part, share in shares.items() if share <= 1 / SLOWER]
        if slow:
            text = f"{machine.name} is slow by design: {', '.join(slow)} of the usual speed"
            yield Band("slow", index, 0.0, end_s, text)


def _role(row: AttemptRow, epoch_s: float) -> str:
    """The key of the attempt's colour. The last master began at `epoch_s`."""
    outcome = row.ended.outcome if row.ended else None
    if outcome == "failed":
        return "failed"
    orphan = row.assigned_s < epoch_s and row.committed_s is None and not row.killed
    if outcome == "lost" or row.revoked or orphan:
        return "lost"
    if row.killed and outcome is None:
        return "unanswered"
    if row.backup:
        return "backup"
    if row.committed_s is None and (row.killed or row.abandoned or outcome == "killed"):
        return "outrun"
    return "rerun" if row.rerun else row.kind


def _extent(row: AttemptRow, now_s: float) -> tuple[float, float]:
    if row.ended and row.ended.spans:
        return row.ended.spans[0][1], row.ended.spans[-1][2]
    last = row.ended or row.killed or row.abandoned
    return row.assigned_s, last.t if last else row.committed_s or now_s


def _fill_lanes(bars: list[Bar], first: int) -> int:
    """Give each bar its machine's first free lane, and return the lane after the last."""
    busy_until: dict[int, list[float]] = defaultdict(list)
    for bar in sorted(bars, key=lambda bar: bar.start_s):
        lanes = busy_until[bar.machine]
        lane = 0
        while lane < len(lanes) and lanes[lane] > bar.start_s:
            lane += 1
        lanes[lane : lane + 1] = [bar.end_s]
        bar.lane = first + lane
    return first + max(map(len, busy_until.values()), default=0)


def byte_rates(trace: Trace, steps: int = 400) -> tuple[list[float], dict[str, list[float]]]:
    """The edges of at most about `steps` intervals, and each stream's bytes a second in them."""
    samples = list(trace.of(Sample))
    edges_s = [0.0]
    per_s: dict[str, list[float]] = {stream: [] for stream in STREAMS}
    moved = dict.fromkeys(STREAMS, 0.0)
    for sample in samples:
        for stream in STREAMS:
            moved[stream] += getattr(sample, f"{stream}_bytes")
        width_s = sample.t - edges_s[-1]
        if width_s > (0 if sample is samples[-1] else trace.duration_s / steps):
            edges_s.append(sample.t)
            for stream in STREAMS:
                per_s[stream].append(moved[stream] / width_s)
                moved[stream] = 0.0
    return edges_s, per_s
