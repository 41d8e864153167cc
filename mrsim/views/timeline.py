"""The timeline: a row for each machine, a lane for each slot, a bar for each attempt."""

import math
from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path

from mrsim.trace import Trace
from mrsim.views import style
from mrsim.views.layout import Layout, lay_out
from mrsim.views.palette import GREY, INK, MUTED, ORANGE, ROLES, RULE, STATES, WASH, tint
from mrsim.views.words import headline

Box = tuple[float, float, float, float]  # left, right, middle, height
_ORDINARY = ("map", "reduce")
_MARK: dict[str, Any] = {"linestyle": "", "color": INK, "clip_on": False, "zorder": 5}


def plot_timeline(trace: Trace, title: str | None = None) -> style.Picture:
    height_in = min(6.4, max(3.2, 1.5 + 0.3 * len(trace.machines())))
    figure = style.new_figure(9, height_in)
    draw_timeline(figure.add_subplot(), trace, title=headline(trace) if title is None else title)
    return figure


def draw_timeline(
    ax: Axes, trace: Trace, *, title: str = "", legend: bool = True, until_s: float | None = None
) -> list[Artist]:
    """Returns the legend's handles. `until_s` gives several timelines the same time axis."""
    layout = lay_out(trace)
    count = max(len(layout.machines), 1)
    row_pt = style.size_pt(ax)[1] / count
    style.style_axes(ax, style.time_label(trace), grid="x")
    ax.set(xlim=(0, (until_s or layout.duration_s or 1) * 1.01), ylim=(count, 0))
    _label_rows(ax, layout, row_pt)
    handles = _draw_bars(ax, layout, row_pt) + _draw_faults(ax, layout, row_pt)
    rows = style.legend_above(ax, handles) if legend else 0
    if title:
        style.set_title(ax, title, rows)
    return handles


def _draw_bars(ax: Axes, layout: Layout, row_pt: float) -> list[Artist]:
    # Lanes too thin to see merge into their machine's row, and rare attempts are drawn thicker.
    lanes = layout.lanes if row_pt / layout.lanes >= 0.9 else 1
    fill = 0.86 if row_pt >= 2.5 else 1.0
    lane_height = fill / lanes
    roomy = row_pt * lane_height >= 2.2
    point_s = ax.get_xlim()[1] / style.size_pt(ax)[0]
    gap_s = 0.6 * point_s if row_pt >= 2.5 else 0
    common = len(layout.machines) / 4
    counts: dict[str, int] = defaultdict(int)
    for bar in layout.bars:
        counts[bar.role] += 1
    heights = {
        role: max(lane_height * (0.86 if roomy else 1), 0.9 / row_pt * rare)
        for role, count in counts.items()
        for rare in [role not in _ORDINARY and min(1, common / count / 2)]
    }
    boxes: dict[tuple[str, str], list[Box]] = defaultdict(list)
    for bar in layout.bars:
        middle = bar.machine + (1 - fill) / 2 + (bar.lane % lanes + 0.5) * lane_height
        for piece, start_s, end_s in bar.pieces():
            if end_s == bar.end_s:
                end_s = max(end_s - gap_s, (start_s + end_s) / 2)
            height = heights[bar.role] * (0.25 if piece == "wait" else 1)
            boxes[bar.role, piece].append((start_s, end_s, middle, height))
    for role, (colour, _) in ROLES.items():
        for piece, shade in (("wait", colour), ("shuffle", tint(colour)), ("work", colour)):
            _fill(ax, boxes.get((role, piece), []), shade, zorder=3)

    handles: list[Artist] = []
    for role in dict.fromkeys(("map", "reduce", *reversed(ROLES))):
        if role == "reduce" and (role, "wait") in boxes:
            handles.append(Line2D([], [], color=ORANGE, linewidth=1.2, label="waiting for maps"))
        if role == "reduce" and (role, "shuffle") in boxes:
            handles.append(Patch(color=tint(ORANGE), label="shuffle"))
        if role in counts:
            colour, label = ROLES[role]
            line = Line2D([], [], color=colour, linewidth=1.2, label=label)
            handles.append(line if role == "unanswered" else Patch(color=colour, label=label))
    return handles


def _draw_faults(ax: Axes, layout: Layout, row_pt: float) -> list[Artist]:
    handles: list[Artist] = []
    for state, (colour, label) in STATES.items():
        bands = [band for band in layout.bands if band.state == state]
        _fill(ax, [(b.start_s, b.end_s, b.machine + 0.5, 1) for b in bands], colour, zorder=2)
        handles += [Patch(color=colour, label=label)] if bands else []
    if layout.master_down:
        count = len(layout.machines)
        _fill(ax, [(*span, count / 2, count) for span in layout.master_down], RULE, zorder=1.8)
        handles.append(Patch(color=RULE, label="master down"))
    size = min(8, max(4.5, row_pt * 0.8))
    crashes = [(band.machine, band.start_s) for band in layout.bands if band.state == "down"]
    for marks, marker, face, edge, label in (
        (crashes, "X", INK, "white", "crash"),
        (layout.noticed if row_pt >= 2.5 else [], "o", "white", INK, "master notices"),
    ):
        if marks:
            rows, times = np.array(marks).T
            look = {"marker": marker, "mfc": face, "mec": edge, "mew": 0.7, "label": label}
            scale = 1.15 if marker == "X" else 0.65
            handles += ax.plot(times, rows + 0.5, markersize=size * scale, **look, **_MARK)
    return handles


def _label_rows(ax: Axes, layout: Layout, row_pt: float) -> None:
    """Machines at the left and racks at the right, as many of each as have room."""
    step = math.ceil(style.SMALL * 1.2 / row_pt)
    step = next(n * 10**e for e in range(9) for n in (1, 2, 5) if n * 10**e >= step)
    if step > 5:
        step *= 2
    shown = range(0, len(layout.machines), step)
    names = [style.shorten(layout.machines[row].name, 16) for row in shown]
    ax.set_yticks([row + 0.5 for row in shown], names, **style.PLAIN)
    ax.tick_params(axis="y", length=0 if step == 1 else 3)
    ax.set_ylabel("machine")
    if len(layout.racks) < 2:
        return
    stripes = list(layout.racks.values())[1::2]
    right_s = ax.get_xlim()[1]
    _fill(ax, [(0, right_s, (r.start + r.stop) / 2, len(r)) for r in stripes], WASH, zorder=0.2)
    free_from = 0.0
    for rack, rows in layout.racks.items():
        middle = (rows.start + rows.stop) / 2
        if middle >= free_from:
            free_from = middle + style.SMALL * 2.5 / row_pt
            where = ax.get_yaxis_transform()
            ax.plot([1.004] * 2, [rows.start + 0.15, rows.stop - 0.15], transform=where, **_BRACE)
            text = f"rack {style.shorten(rack, 10)}"
            ax.text(1.011, middle, text, transform=where, **_RACK, **style.PLAIN)


_BRACE: dict[str, Any] = {"color": GREY, "linewidth": 1, "clip_on": False}
_RACK: dict[str, Any] = {"color": MUTED, "fontsize": style.SMALL, "va": "center"}


def _fill(ax: Axes, boxes: list[Box], colour: str, zorder: float) -> None:
    """All boxes as one path, which draws far faster than a patch for each."""
    if not boxes:
        return
    left, right, middle, height = np.array(boxes).T
    top, bottom = middle - height / 2, middle + height / 2
    corners = np.stack([left, top, right, top, right, bottom, left, bottom], axis=1)
    for start in range(0, len(boxes), 50_000):  # the renderer limits a path's size
        path = Path.make_compound_path_from_polys(corners[start : start + 50_000].reshape(-1, 4, 2))
        patch = PathPatch(path, facecolor=colour, linewidth=0, zorder=zorder, snap=False)
        patch.set(in_layout=False, rasterized=len(boxes) > 5_000)
        ax.add_artist(patch)
