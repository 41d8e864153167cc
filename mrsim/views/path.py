"""The critical path as a staircase: a row for each cause, and the path's steps in time."""

from mrsim.figure import NotebookFigure
from mrsim.trace import Trace
from mrsim.units import format_seconds
from mrsim.views import style
from mrsim.views.palette import CAUSE_COLOURS, INK


def plot_path(trace: Trace) -> NotebookFigure:
    explanation = trace.explain()
    causes = [cause for cause, *_ in explanation.rows()]
    figure = style.new_figure(9, 1.2 + 0.3 * max(len(causes), 2))
    ax = figure.add_subplot()
    style.style_axes(ax, style.time_label(trace), grid="x")
    for row, (cause, time_s, share, _) in enumerate(explanation.rows()):
        steps = [(s.start_s, s.end_s - s.start_s) for s in explanation.path if s.cause == cause]
        ax.broken_barh(steps, (row - 0.35, 0.7), color=CAUSE_COLOURS[cause], linewidth=0.3)
        total = f"{format_seconds(time_s)}, {share:.0%}"
        where = ax.get_yaxis_transform()
        ax.text(1.01, row, total, transform=where, va="center", fontsize=style.NORMAL, color=INK)
    ax.set_yticks(range(len(causes)), causes)
    ax.tick_params(axis="y", length=0, labelsize=style.NORMAL, labelcolor=INK)
    ax.set(xlim=(0, trace.duration_s or 1), ylim=(max(len(causes), 1) - 0.5, -0.5))
    style.set_title(ax, f"Where the {format_seconds(trace.duration_s)} went")
    return figure
