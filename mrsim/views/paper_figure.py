"""The simulator's times and rates beside those of the paper's section 5."""

import textwrap
from collections.abc import Mapping
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from mrsim.experiments.paper import REPORTED, Curves
from mrsim.experiments.result import ExperimentResult
from mrsim.figure import NotebookFigure
from mrsim.trace import Trace
from mrsim.trace.records import STREAMS
from mrsim.views import style
from mrsim.views.layout import byte_rates
from mrsim.views.palette import BLUE, GREY, INK, MUTED, VERMILION
from mrsim.views.rates import draw_rates


def plot_beside_paper(result: ExperimentResult) -> NotebookFigure:
    """Above, every seed's time. Below, the rates of the seed whose traces are kept."""
    traces = {name: result.traces[name] for name in REPORTED if name in result.traces}
    heights_in = [2.7, 5.6] if traces else [2.7]
    figure = style.new_figure(13, sum(heights_in))
    above, *below = figure.subfigures(len(heights_in), squeeze=False, height_ratios=heights_in).flat
    _draw_times(above.subplots(), result)
    if notes := "\n".join(textwrap.fill(note, 180) for note in result.notes):
        figure.supxlabel(notes, x=0.01, ha="left", size=style.NORMAL, color=MUTED, **style.PLAIN)
    if traces:
        seed = next(run.seed for run in result.records if run.trace)
        _draw_rates(below[0], traces, result.paper_curves or {}, seed)
    return figure


def _draw_times(ax: Axes, result: ExperimentResult) -> None:
    style.style_axes(ax, "simulated time (s)", grid="x")
    upright: dict[str, Any] = {"marker": "|", "ms": 20, "markeredgewidth": 2, "linestyle": ""}
    labels = []
    for row, (name, paper) in enumerate(REPORTED.items()):
        arm = result.arms[name]
        times_s, usual_s = list(arm.values().values()), arm.percentile(50) or 0
        style.draw_seeds(ax, times_s, row + 0.25 * style.scatter_offsets(len(times_s)), BLUE)
        ax.plot(usual_s, row, color=INK, **upright)
        ax.plot(paper.time_s, row, color=VERMILION, **upright)
        labels.append(f"{name} ({'fitted' if paper.fitted else 'predicted'})")
        text = f"{usual_s:,.0f} s, against the paper's {paper.time_s:,.0f} s"
        ax.text(1.01, row, text, transform=ax.get_yaxis_transform(), va="center", size=style.NORMAL)
    ax.set_yticks(range(len(labels)), labels, color=INK, size=style.NORMAL)
    ax.set(ylim=(len(labels) - 0.5, -0.5), xlim=(0, None))
    key: dict[str, Any] = upright | {"ms": 9}
    handles = [
        Line2D([], [], color=BLUE, marker="o", ms=3.2, linestyle="", label="one seed"),
        Line2D([], [], color=INK, label="their median", **key),
        Line2D([], [], color=VERMILION, label="the paper's one run", **key),
    ]
    style.set_title(ax, result.question, style.legend_above(ax, handles))


def _draw_rates(figure: SubFigure, traces: Mapping[str, Trace], curves: Curves, seed: int) -> None:
    """A column for each run."""
    grid = figure.subplots(len(STREAMS), len(traces), squeeze=False)
    ours = {name: byte_rates(trace)[1] for name, trace in traces.items()}
    for column, (name, trace) in enumerate(traces.items()):
        # Runs of one job share their scales.
        alike = [other for other in traces if traces[other].header.job == trace.header.job]
        points = {s: [p for other in alike for p in curves.get((other, s), ())] for s in STREAMS}
        peaks = [
            max(1.0, *(v for other in alike for v in ours[other][s]), *(v for _, v in points[s]))
            for s in STREAMS
        ]
        ends_s = [traces[other].duration_s for other in alike] + [t for t, _ in points["input"]]
        draw_rates(list(grid[:, column]), trace, until_s=max(ends_s), peaks=peaks)
        style.set_title(grid[0, column], f"{name}, seed {seed}")
        for ax, stream in zip(grid[:, column], STREAMS, strict=True):
            if curve := curves.get((name, stream)):
                times_s, values = zip(*curve, strict=True)
                ax.plot(times_s, values, color=INK, linewidth=0.9)
                ax.set_ylim(bottom=min(0, *values))  # the paper draws lost work below zero
    handles = [Patch(color=GREY, label="mrsim (filled), one seed")]
    paper = [Line2D([], [], color=INK, linewidth=0.9, label="the paper, with its start-up added")]
    if curves:
        figure.legend(handles=[*handles, *paper], loc="outside upper right", ncols=2, frameon=False)
