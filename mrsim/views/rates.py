"""Input, shuffle and output rates over time, as in the paper's Figure 3."""

from collections.abc import Sequence

from matplotlib.axes import Axes

from mrsim.figure import NotebookFigure
from mrsim.trace import Trace
from mrsim.trace.records import STREAMS
from mrsim.views import style
from mrsim.views.layout import byte_rates
from mrsim.views.palette import INK, MUTED, STREAM_COLOURS, tint


def plot_rates(traces: Trace | dict[str, Trace]) -> NotebookFigure:
    """One run, or a column for each of several named runs, on the same scales."""
    named = traces if isinstance(traces, dict) else {style.headline(traces): traces}
    figure = style.new_figure(9, 4.8)
    grid = figure.subplots(3, len(named), sharex=True, sharey="row", squeeze=False)
    until_s = max(trace.duration_s for trace in named.values())
    every = [byte_rates(trace)[1] for trace in named.values()]
    peaks = [max(max(each[stream], default=0) for each in every) for stream in STREAMS]
    for column, (name, trace) in enumerate(named.items()):
        draw_rates(list(grid[:, column]), trace, until_s=until_s, peaks=peaks)
        title = name if len(named) == 1 else style.shorten(name, 90 // len(named))
        style.set_title(grid[0, column], title, size=style.LARGE - (len(named) > 1))
    for ax in grid.flat:
        ax.label_outer()
    return figure


def draw_rates(
    axes: Sequence[Axes], trace: Trace, *, until_s: float, peaks: Sequence[float]
) -> None:
    """Input, shuffle and output on three axes. `peaks` are their tops, in bytes a second."""
    edges_s, per_s = byte_rates(trace)
    for row, (ax, stream) in enumerate(zip(axes, STREAMS, strict=True)):
        values, colour = per_s[stream], STREAM_COLOURS[stream]
        style.style_axes(ax, style.time_label(trace) if ax is axes[-1] else "")
        if values:
            heights = [*values, values[-1]]
            ax.fill_between(edges_s, heights, step="post", color=tint(colour, 0.35), linewidth=0)
            ax.step(edges_s, heights, where="post", color=colour, linewidth=1.1)
        ax.set_xlim(0, (until_s or 1) * 1.01)
        style.bytes_axis(ax, peaks[row], stream, "/s")
        if until_s and trace.end:
            ax.axvline(trace.duration_s, color=MUTED, linewidth=0.8, linestyle=(0, (3, 2)))
    if until_s and trace.end:
        late = trace.duration_s > 0.6 * until_s
        axes[0].annotate(
            f"done: {trace.duration_s:,.{0 if trace.duration_s >= 100 else 1}f} s",
            (trace.duration_s, 1),
            xycoords=("data", "axes fraction"),
            xytext=(-3 if late else 3, -1),
            textcoords="offset points",
            ha="right" if late else "left",
            va="top",
            fontsize=style.SMALL,
            color=INK,
        )
        axes[0].set_ylim(0, max(peaks[0], 1) * 1.25)
