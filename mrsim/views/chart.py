"""What a page's timeline is drawn from: the trace's attempts as columns, compressed."""

import base64
import gzip
import math
from collections.abc import Mapping
from typing import Any

import msgspec

from mrsim.core.names import REDUCE
from mrsim.trace import Trace
from mrsim.trace.explain import Explanation
from mrsim.trace.story import ACTIVITY_WORDS, fate, moved
from mrsim.views import palette
from mrsim.views.layout import Bar, Layout, rates

LOG_BUDGET = 2_000_000  # characters of logs in one page: those of failed attempts come first


def chart_data(
    trace: Trace,
    layout: Layout,
    explanation: Explanation | None = None,
    logs: Mapping[str, str] | None = None,
) -> str:
    """JSON, gzipped, in base 64. Bars' times are whole ticks, which keeps large pages small."""
    tick_s = 10.0 ** (math.floor(math.log10(max(layout.duration_s, 0.1))) - 4)
    bars = sorted(layout.bars, key=lambda bar: (bar.machine, bar.lane, bar.start_s))
    texts: dict[str, int] = {}
    roles = {role: index for index, role in enumerate(palette.ROLES)}

    def text(words: str) -> int:
        return texts.setdefault(words, len(texts))

    def ticks(time_s: float | None) -> int:
        return -1 if time_s is None else round(time_s / tick_s)

    def finished(bar: Bar) -> bool:
        return bar.row.ended is not None and bar.row.ended.outcome == "finished"

    names = [bar.row.attempt.partition("-")[2].partition(".") for bar in bars]
    spent = [bar.row.activity_s() for bar in bars]
    edges_s, per_s = rates(trace)
    data = {
        "tick": tick_s,
        "duration": layout.duration_s,
        "clock": "simulated" if trace.header.simulated else "measured",
        "maps": trace.header.spec.maps,
        "reduces": trace.header.spec.reduces,
        "machines": [machine.name for machine in layout.machines],
        "racks": [(name, rows.start, rows.stop) for name, rows in layout.racks.items()],
        "lanes": layout.lanes,
        "prominence": layout.prominence(),
        "bars": {
            "reduce": [int(bar.row.kind == REDUCE) for bar in bars],
            "task": [int(index) for index, _, _ in names],
            "number": [text(number) for _, _, number in names],
            "machine": [bar.machine for bar in bars],
            "lane": [bar.lane for bar in bars],
            "role": [roles[bar.role] for bar in bars],
            "start": [ticks(bar.start_s) for bar in bars],
            "length": [ticks(bar.end_s) - ticks(bar.start_s) for bar in bars],
            "committed": [int(bar.row.committed_s is not None) for bar in bars],
            "revoked": [ticks(bar.row.revoked.t if bar.row.revoked else None) for bar in bars],
            "fate": [text(fate(bar.row)) for bar in bars],
            "moved": [text(moved(bar.row) if finished(bar) else "") for bar in bars],
        },
        "spent": {
            words: [ticks(times.get(activity, 0.0)) for times in spent]
            for activity, words in ACTIVITY_WORDS.items()
        },
        "pieces": {
            index: [
                (piece, ticks(end_s)) for piece, _, end_s in bar.pieces(layout.duration_s / 500)
            ]
            for index, bar in enumerate(bars)
            if bar.row.kind == REDUCE or bar.role == "unanswered"
        },
        "logs": _logs(bars, logs or {}),
        "texts": list(texts),
        "bands": layout.bands,
        "noticed": layout.noticed,
        "masterDown": layout.master_down,
        "path": explanation.path if explanation else (),
        "edges": edges_s,
        "rates": {stream: [round(v) for v in values] for stream, values in per_s.items()},
        "colours": {
            "roles": [(role, c, palette.tint(c)) for role, (c, _) in palette.ROLES.items()],
            "states": {state: colour for state, (colour, _) in palette.STATES.items()},
            "causes": palette.CAUSES,
            "streams": palette.STREAM_COLOURS,
            **{name.lower(): getattr(palette, name) for name in ("INK", "MUTED", "RULE", "WASH")},
        },
    }
    return base64.b64encode(gzip.compress(msgspec.json.encode(data), 4, mtime=0)).decode()


def _logs(bars: list[Bar], running: Mapping[str, str]) -> dict[int, Any]:
    logs, left = {}, LOG_BUDGET
    for index, bar in sorted(enumerate(bars), key=lambda pair: pair[1].role != "failed"):
        ended = bar.row.ended
        log = running.get(bar.row.attempt) or (ended.log if ended else "")
        if log := f"{log.rstrip()}\n{ended.error if ended else ''}".strip():
            left -= len(log)
            logs[index] = log if left > 0 else "This log is in the trace, but not in this page."
    return logs
