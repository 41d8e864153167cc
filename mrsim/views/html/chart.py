"""What a page's timeline is drawn from: the trace's attempts as columns, compressed."""

import base64
import gzip
import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import msgspec

from mrsim.core.names import REDUCE
from mrsim.runtime.logs import LOG_TAIL_BYTES
from mrsim.trace import Trace
from mrsim.trace.explain import Explanation
from mrsim.trace.story import ACTIVITY_WORDS, fate, moved
from mrsim.views import palette
from mrsim.views.layout import Bar, Layout, byte_rates

LOG_BUDGET = 2_000_000  # characters of logs in one page: those of failed attempts come first
_PLAIN_COLOURS = ("INK", "MUTED", "RULE", "WASH", "PAPER")
_COLUMNS = (
    *("machine", "lane", "start", "length", "reduce", "task", "number", "role"),
    *("committed", "revoked", "fate", "moved", "why"),
)


def chart_data(
    trace: Trace,
    layout: Layout,
    explanation: Explanation | None = None,
    logs: Mapping[str, str] | None = None,
) -> str:
    """JSON, gzipped, in base 64. Bars' times are whole ticks, which keeps large pages small."""
    tick_s = 10.0 ** (math.floor(math.log10(max(layout.duration_s, 0.1))) - 4)
    texts: dict[str, int] = defaultdict(lambda: len(texts))  # each has a number, and is sent once
    roles = {role: index for index, role in enumerate(palette.ROLES)}

    def ticks(time_s: float) -> int:
        return round(time_s / tick_s)

    def values(bar: Bar) -> tuple[int, ...]:
        """Those of _COLUMNS, and then the time of each activity."""
        row, start = bar.row, ticks(bar.start_s)
        kind, _, name = row.attempt.partition("-")
        task, _, number = name.partition(".")
        spent = dict.fromkeys(ACTIVITY_WORDS, 0)
        for activity, time_s in row.activity_s().items():
            spent[activity] = ticks(time_s)
        return (
            bar.machine,
            bar.lane,
            start,
            ticks(bar.end_s) - start,
            int(kind == REDUCE),
            int(task),
            texts[number],
            roles[bar.role],
            int(row.committed_s is not None),
            ticks(row.revoked.t) if row.revoked else -1,
            texts[fate(row)],
            texts[moved(row) if row.ended and row.ended.outcome == "finished" else ""],
            texts[" (backup)" if row.backup else " (run again)" if row.rerun else ""],
            *spent.values(),
        )

    # One pass, in the trace's own order: in a large trace, a pass for each column is slow.
    table = [values(bar) for bar in layout.bars]
    order = sorted(range(len(table)), key=table.__getitem__)  # by machine, lane and start
    bars, table = [layout.bars[index] for index in order], [table[index] for index in order]
    columns = list(zip(*table, strict=True)) or [()] * (len(_COLUMNS) + len(ACTIVITY_WORDS))
    edges_s, per_s = byte_rates(trace)
    data = {
        "tick": tick_s,
        "duration": layout.duration_s,
        "finished": bool(trace.end and trace.end.outcome == "finished"),
        "clock": trace.header.clock,
        "maps": trace.header.spec.maps,
        "reduces": trace.header.spec.reduces,
        "machines": [machine.name for machine in layout.machines],
        "racks": [(name, rows.start, rows.stop) for name, rows in layout.racks.items()],
        "lanes": layout.lanes,
        "prominence": layout.prominence(),
        "bars": dict(zip(_COLUMNS, columns, strict=False)),
        "spent": dict(zip(ACTIVITY_WORDS.values(), columns[len(_COLUMNS) :], strict=True)),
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
            "causes": palette.CAUSE_COLOURS,
            "streams": palette.STREAM_COLOURS,
            "dark": palette.DARK,
            **{name.lower(): getattr(palette, name) for name in _PLAIN_COLOURS},
        },
    }
    return base64.b64encode(gzip.compress(msgspec.json.encode(data), 4, mtime=0)).decode()


def shown_log(log: str) -> str:
    """An attempt's log, with a notice if it has lost its start."""
    if len(log.encode(errors="replace")) < LOG_TAIL_BYTES:
        return log
    return f"[Only the last {LOG_TAIL_BYTES:,} bytes of a log are kept.]\n…{log}"


def _logs(bars: list[Bar], running: Mapping[str, str]) -> dict[int, Any]:
    logs, left = {}, LOG_BUDGET
    for index, bar in sorted(enumerate(bars), key=lambda pair: pair[1].role != "failed"):
        ended = bar.row.ended
        log = shown_log(running.get(bar.row.attempt) or (ended.log if ended else ""))
        if log := f"{log.rstrip()}\n{ended.error if ended else ''}".strip():
            left -= len(log)
            logs[index] = log if left > 0 else "This log is in the trace, but not in this page."
    return logs
