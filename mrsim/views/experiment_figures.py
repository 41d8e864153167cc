"""An experiment's figure: its answer, a row of plots for each comparison, and timelines."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from mrsim.experiments.design import Comparison
from mrsim.experiments.metrics import TAIL, metric
from mrsim.experiments.reporting.tables import slowdown_cell
from mrsim.experiments.result import ExperimentResult
from mrsim.experiments.stats import ArmGroups, ArmRuns, Effect
from mrsim.figure import NotebookFigure
from mrsim.trace import Trace
from mrsim.units import format_seconds
from mrsim.views import style
from mrsim.views.palette import BLUE, INK, MUTED, SERIES, WASH
from mrsim.views.timeline import draw_timeline

# Inches. The layout is set by hand, since an automatic one would double the time to draw.
WIDTH, LEFT, RIGHT, GAP = 11.0, 0.8, 0.7, 0.95
TITLE, HEADING, LEGEND, PLOT, TIMELINE, AXIS = 0.45, 0.4, 0.25, 1.55, 2.8, 0.55
LINE, FINDING = 0.19, 0.5
MOST_PLOTS, MOST_ROWS, MOST_TICKS = 3, 12, 8
LOG_AXIS_RATIO = 15  # levels that span this factor or more get a logarithmic axis
_PREDICTED: dict[str, Any] = {"marker": "D", "ms": 5, "mfc": "white", "linestyle": ""}


class _Page:
    """Hands out rows of axes, from the top down."""

    def __init__(self, height_in: float) -> None:
        self.figure, self._height_in = style.new_figure(WIDTH, height_in, None), height_in
        self._top_in = self._legend_in = 0.0

    def heading(self, text: str, room_in: float, size: float = style.LARGE) -> None:
        self._top_in += room_in
        y = 1 - (self._top_in - 0.14) / self._height_in
        text = style.shorten(text, int(1000 / size))
        self.figure.text(0.2 / WIDTH, y, text, size=size, weight="bold", color=INK, **style.PLAIN)

    def lines(self, lines: Sequence[str], size: float = style.NORMAL, colour: str = MUTED) -> None:
        for line in lines:
            self._top_in += LINE
            y = 1 - (self._top_in - 0.12) / self._height_in
            self.figure.text(0.2 / WIDTH, y, line, size=size, color=colour, **style.PLAIN)

    def reserve_legend(self) -> None:
        self._top_in += LEGEND
        self._legend_in = self._top_in

    def legend(self, handles: Sequence[Artist]) -> None:
        """In the line that was reserved last."""
        room = max(28, 130 // len(handles))
        labels = [style.shorten(str(handle.get_label()), room) for handle in handles]
        corner = 0.13 / WIDTH, 1 - self._legend_in / self._height_in
        style.draw_legend(self.figure, handles, labels, corner, columns=len(labels))

    def row(
        self, count: int, height_in: float, above_in: float = 0, names: tuple[int, int] = (0, 0)
    ) -> list[Axes]:
        """`names` is the length of the longest label at each plot's left, and at its right."""
        left_in, right_in = (length * 0.65 * style.SMALL / 72 for length in names)
        gap_in = max(GAP, left_in + right_in + 0.15)
        left_in, right_in = max(LEFT, left_in + 0.4), max(RIGHT, right_in + 0.1)
        self._top_in += above_in + height_in
        width_in = (WIDTH - left_in - right_in - gap_in * (count - 1)) / count
        bottom, height = 1 - self._top_in / self._height_in, height_in / self._height_in
        self._top_in += AXIS
        lefts_in = (left_in + column * (width_in + gap_in) for column in range(count))
        return [
            self.figure.add_axes((x / WIDTH, bottom, width_in / WIDTH, height)) for x in lefts_in
        ]


def plot_experiment(result: ExperimentResult) -> NotebookFigure:
    comparisons = result.comparisons[:MOST_ROWS]
    keyed = [len(result.groups(c)) > 1 or bool(result.predicted_traces) for c in comparisons]
    shown = _shown_arms(result.groups(comparisons[0]))
    kinds = {"predicted": result.predicted_traces, "measured": result.traces}
    kinds = kinds if result.predicted_traces else {"": result.traces}
    # Saved results still open after their traces have been deleted.
    timelines = {k: traces for k, traces in kinds.items() if all(a.name in traces for a in shown)}
    effects = [(pair, e) for pair, e in result.effects_in(comparisons[0]).items() if e][:MOST_ROWS]
    answer = _wrapped(result.answer)
    # The picture is passed on without the report, so it has the warnings too.
    notes = [line for text in (result.about, *result.notes) for line in _wrapped(text, 150)]
    settings = [_wrapped(each.settings) for each in comparisons]
    height_in = TITLE + len(comparisons) * (HEADING + PLOT + AXIS) + LEGEND * sum(keyed)
    height_in += LINE * (len(answer) + len(notes) + sum(map(len, settings)))
    height_in += FINDING * len(effects) + AXIS * bool(effects)
    height_in += (HEADING + LEGEND) * bool(timelines) + len(timelines) * (0.25 + TIMELINE + AXIS)
    page = _Page(height_in)
    page.heading(result.question or result.name, TITLE, style.LARGE + 3)
    page.lines(answer, style.NORMAL + 1, INK)
    page.lines(notes)
    if effects:
        (ax,) = page.row(1, FINDING * len(effects), names=(_longest_name(effects), 24))
        _draw_effects(ax, effects, result.criteria.negligible)
    for comparison, has_key, stated in zip(comparisons, keyed, settings, strict=True):
        groups = result.groups(comparison)
        part = f"The first {len(SERIES)} of {len(groups)} groups: " * (len(groups) > len(SERIES))
        page.heading(part + (comparison.heading or "Each arm, with a point for each seed"), HEADING)
        page.lines(stated)
        if has_key:
            page.reserve_legend()
            page.legend(_key(groups, bool(result.predicted_traces)))
        names = [name for name in comparison.metrics if name not in ("crashes", TAIL)][:MOST_PLOTS]
        for ax, name in zip(page.row(len(names), PLOT), names, strict=True):
            _draw_metric(ax, comparison, list(groups.values())[: len(SERIES)], name)
        if timelines and comparison is comparisons[0]:
            seed = next(run.seed for run in result.records if run.trace)
            page.heading(f"Every task attempt, with seed {seed}", HEADING)
            _draw_timelines(page, shown, timelines)
    return page.figure


def _wrapped(text: str, width: int = 135) -> list[str]:
    return textwrap.wrap(text, width, max_lines=4, placeholder=" …")


NamedEffects = Sequence[tuple[tuple[str, str], Effect]]


def _names(pair: tuple[str, str]) -> list[str]:
    return [style.shorten(pair[0], 40), f"against {style.shorten(pair[1], 32)}"]


def _longest_name(effects: NamedEffects) -> int:
    return max(len(line) for pair, _ in effects for line in _names(pair))


def _draw_effects(ax: Axes, effects: NamedEffects, negligible: float) -> None:
    """A row for each finding: its seeds as points, and its slowdown with the interval."""
    style.style_axes(ax, "longer or shorter, with a point for each seed", grid="x")
    ax.axvspan(-negligible, negligible, color=WASH, zorder=0)
    ax.axvline(0, color=MUTED, linewidth=0.8)
    every = [-negligible, negligible]
    for row, (_, found) in enumerate(effects):
        slowdowns = [ratio - 1 for ratio in found.ratios.values()]
        every += slowdowns
        style.draw_seeds(ax, slowdowns, row + 0.28 * style.scatter_offsets(len(slowdowns)), BLUE)
        ax.plot(found.interval or (), [row, row] * bool(found.interval), color=INK, linewidth=2)
        ax.plot(found.slowdown, row, color=INK, marker="o", ms=6, markeredgecolor="white")
        text, beside = slowdown_cell(found), ax.get_yaxis_transform()
        ax.text(1.015, row, text, transform=beside, color=INK, va="center", size=style.NORMAL)
    room = 0.05 * (max(every) - min(every))
    left, right = ax.set_xlim(min(every) - room, max(every) + room)
    for row, (_, found) in enumerate(effects):  # an arrow, where an interval runs off the axis
        low, high = found.interval or (left, right)
        for edge, marker, is_cut in ((left, "<", low < left), (right, ">", high > right)):
            if is_cut:
                ax.plot(edge, row, color=INK, marker=marker, ms=7, clip_on=False)
    ax.xaxis.set_major_formatter(
        FuncFormatter(lambda value, _: f"{100 * value:+,.6g}%" if round(value, 9) else "0")
    )
    labels = ["\n".join(_names(pair)) for pair, _ in effects]
    ax.set_yticks(range(len(effects)), labels, color=INK, **style.PLAIN)
    ax.set_ylim(len(effects) - 0.5, -0.5)


def _shown_arms(groups: ArmGroups) -> list[ArmRuns]:
    """Up to three: the baseline, the last, and the fastest of the others."""
    arms = next(iter(groups.values()))
    if len(arms) == 1:
        return [arm for each in groups.values() for arm in each][:MOST_PLOTS]
    middle = sorted(arms[1:-1], key=lambda arm: arm.mean() or float("inf"))[:1]
    return [arms[0], *middle, arms[-1]]


def _draw_timelines(page: _Page, arms: list[ArmRuns], kinds: dict[str, dict[str, Trace]]) -> None:
    until_s = max(traces[arm.name].duration_s for traces in kinds.values() for arm in arms)
    page.reserve_legend()
    handles: dict[object, Artist] = {}
    for kind, traces in kinds.items():
        machines = [m for arm in arms for m in traces[arm.name].machines().values()]
        names = (  # as far as a timeline writes them out
            max(len(style.shorten(machine.name, 16)) for machine in machines),
            max(len(f"rack {style.shorten(machine.rack, 10)}") for machine in machines),
        )
        for ax, arm in zip(page.row(len(arms), TIMELINE, 0.25, names), arms, strict=True):
            trace = traces[arm.name]
            drawn = draw_timeline(ax, trace, legend=False, until_s=until_s)
            handles |= {handle.get_label(): handle for handle in drawn}
            name = style.shorten(arm.name, 96 // len(arms) - len(kind))
            title = f"{name}: {format_seconds(trace.duration_s)} {kind}"
            style.set_title(ax, title, size=style.SMALL)
            if arm is not arms[0]:
                ax.set_ylabel("")
    page.legend(list(handles.values()))


def _key(groups: ArmGroups, predicted: bool) -> list[Artist]:
    handles: list[Artist] = [
        Line2D([], [], color=colour, marker="o", markersize=4, label=group or "measured")
        for group, colour in zip(groups, SERIES, strict=False)
    ]
    return handles + [Line2D([], [], color=MUTED, label="predicted", **_PREDICTED)] * predicted


class _LevelAxis:
    """Where the levels stand along x: numbers at their values, and names evenly."""

    def __init__(self, comparison: Comparison) -> None:
        numbers = {arm.level: arm.number for arm in comparison.arms if arm.number is not None}
        self.numeric = len(set(numbers.values())) > 1
        self.log = self.numeric and 0 < LOG_AXIS_RATIO * min(numbers.values()) <= max(
            numbers.values()
        )
        levels = dict.fromkeys(arm.level for arm in comparison.arms)
        self._values = numbers if self.numeric else {text: n for n, text in enumerate(levels)}
        self._places = {t: math.log(v) if self.log else v for t, v in self._values.items()}
        low, high = min(self._places.values()), max(self._places.values())
        # The width that one level's points may fill.
        self._room = (high - low) * 0.07 if self.numeric else 0.7
        margin = self._room if self.numeric else 0.5
        self._ends = low - margin, high + margin

    def x(self, level: str, offset: Any = 0) -> Any:
        """`offset` runs from -0.5 to 0.5 across the level's room."""
        place = self._places[level] + offset * self._room
        return np.exp(place) if self.log else place

    def label(self, ax: Axes) -> None:
        """As many of the levels as have room."""
        ax.set_xscale("log" if self.log else "linear")
        ax.xaxis.set_minor_locator(NullLocator())
        (low, high), texts = self._ends, sorted(self._places, key=self._places.__getitem__)
        letters = style.size_pt(ax)[0] / (0.65 * style.SMALL)  # that fit side by side
        if self.numeric:
            shown, free = [], -math.inf
            for text in texts:
                middle = (self._places[text] - low) / (high - low) * letters
                if middle - len(text) / 2 >= free:
                    shown.append(text)
                    free = middle + len(text) / 2 + 0.3
            labels = shown
        else:
            shown = texts[:: -(-len(texts) // MOST_TICKS)]
            labels = [_folded(text, max(4, int(letters / len(shown)))) for text in shown]
        ax.set_xticks([self._values[text] for text in shown], labels, **style.PLAIN)
        ax.set_xlim(*(map(math.exp, self._ends) if self.log else self._ends))


def _draw_metric(ax: Axes, comparison: Comparison, groups: list[list[ArmRuns]], name: str) -> None:
    """A point for each seed. The mark is the table's figure: a simulated median, else the mean."""
    kind, axis, is_time = metric(name), _LevelAxis(comparison), name == comparison.metrics[0]
    factor, width, top = 100 if kind.unit == "%" else 1, 1 / len(groups), 0.0
    for number, (arms, colour) in enumerate(zip(groups, SERIES, strict=False)):
        shift = 0 if axis.numeric else (number + 0.5) * width - 0.5
        marks = []
        for arm in (arm for arm in arms if arm.values(name)):
            values = [value * factor for value in arm.values(name).values()]
            offsets = shift + 0.35 * width * style.scatter_offsets(len(values))
            style.draw_seeds(ax, axis.x(arm.level, offsets), values, colour)
            usual = (
                arm.percentile(50) if is_time and arm.prediction_error is None else arm.mean(name)
            )
            marks.append((axis.x(arm.level, shift), (usual or 0) * factor))
            top = max(top, *values)
            if is_time and (predicted_s := arm.mean("predicted_s")) is not None:
                beside = axis.x(arm.level, shift + width / 2)
                ax.plot(beside, predicted_s, color=colour, zorder=4, **_PREDICTED)
                top = max(top, predicted_s)
        xs, ys = zip(*sorted(marks), strict=True) if marks else ((), ())
        ax.plot(xs, ys, color=colour, linestyle="-" if axis.numeric else "", linewidth=1.2)
        ax.plot(xs, ys, color=INK, linestyle="", marker="_", ms=12, markeredgewidth=1.6)
    label = style.shorten(kind.label, 22)
    xlabel = "" if comparison.factor == "arm" else comparison.factor + " (log scale)" * axis.log
    style.style_axes(ax, xlabel, f"{label} ({kind.unit})" if kind.unit else label)
    if kind.unit == "B":
        style.bytes_axis(ax, top, label)
    else:
        ax.set_ylim(0, top * 1.08 or 1)
        ax.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axis.label(ax)


def _folded(text: str, room: int) -> str:
    if len(text) > room and text.endswith(")"):  # an object's name, above its arguments
        name, _, arguments = text[:-1].partition("(")
        return f"{style.shorten(name, room)}\n{style.shorten(arguments, room)}"
    return "\n".join(textwrap.wrap(text, room, max_lines=2, placeholder="…") or [""])
