"""One look for all figures. It is set on each, so that the user's rcParams are left alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import FuncFormatter, MaxNLocator
from numpy.typing import ArrayLike, NDArray

from mrsim import display
from mrsim.figure import NotebookFigure
from mrsim.trace import Trace
from mrsim.units import format_bytes, format_seconds, plural
from mrsim.views.palette import INK, MUTED, RULE

SMALL, NORMAL, LARGE = 8, 9, 11  # points

# Give these to any text that holds a user's words, or `$x^$` is taken for a formula.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}


class _ThemedFigure(NotebookFigure):
    def _repr_mimebundle_(self, **_: object) -> tuple[dict[str, Any], dict[str, Any]]:
        """As HTML it can follow a dark theme. The plain image is for viewers without HTML."""
        png, size = self._repr_png_()
        page = display.html("fragment", "picture", png, "A figure")
        return {"text/html": page, "image/png": png}, {"image/png": size}


def new_figure(
    width_in: float = 9, height_in: float = 4.5, layout: Any = "constrained"
) -> NotebookFigure:
    """With `layout=None`, and margins set by hand, a figure draws in about half the time."""
    if layout == "constrained":
        layout = ConstrainedLayoutEngine(w_pad=0.08, h_pad=0.06)
    return _ThemedFigure(figsize=(width_in, height_in), facecolor="white", layout=layout)


def style_axes(ax: Axes, xlabel: str = "", ylabel: str = "", grid: str = "y") -> None:
    """`grid` holds the letters of the axes that get grid lines."""
    ax.set_facecolor("white")
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(RULE)
    ax.tick_params(color=RULE, labelcolor=MUTED, labelsize=SMALL, length=3)
    ax.set_xlabel(xlabel, color=MUTED, fontsize=NORMAL, **PLAIN)
    ax.set_ylabel(ylabel, color=MUTED, fontsize=NORMAL, **PLAIN)
    ax.set_axisbelow(True)
    ax.grid(False)
    for letter, axis in (("x", ax.xaxis), ("y", ax.yaxis)):
        if letter in grid:
            axis.grid(True, color=RULE, linewidth=0.5)


def set_title(ax: Axes, text: str, legend_rows: int = 0, size: float = LARGE) -> None:
    """A title at the left, which leaves room for a legend from `legend_above`."""
    pad = 6 + 14 * legend_rows
    ax.set_title(text, loc="left", color=INK, fontsize=size, weight="bold", pad=pad, y=1, **PLAIN)


def legend_above(ax: Axes, handles: Sequence[Artist]) -> int:
    """A legend between title and axes, never over data. Returns its number of rows."""
    labels = [str(handle.get_label()) for handle in handles]
    room_pt = size_pt(ax)[0]
    widths_pt = [SMALL * (0.56 * len(label) + 2.9) for label in labels]
    rows = next(
        (
            rows
            for rows in range(1, len(labels))
            if sum(max(widths_pt[i : i + rows]) for i in range(0, len(labels), rows)) <= room_pt
        ),
        len(labels),
    )
    if labels:
        draw_legend(ax, handles, labels, (0, 1), columns=-(-len(labels) // rows))
    return rows


def draw_legend(
    parent: Any, handles: Sequence[Artist], labels: list[str], corner: Any, columns: int
) -> None:
    """`parent` is a figure or its axes, and `corner` is the legend's lower left one."""
    legend = parent.legend(
        handles,
        labels,
        loc="lower left",
        bbox_to_anchor=corner,
        ncols=columns,
        frameon=False,
        fontsize=SMALL,
        labelcolor=INK,
        borderaxespad=0.2,
        borderpad=0.1,
        handlelength=1.2,
        handletextpad=0.5,
        columnspacing=1.2,
    )
    for text in legend.get_texts():
        text.update(PLAIN)


def size_pt(ax: Axes) -> tuple[float, float]:
    """The width and height of the axes, before any layout has moved them."""
    scale = 72 / ax.figure.dpi
    return ax.bbox.width * scale, ax.bbox.height * scale


def label_step(room_pt: float, need_pt: float) -> int:
    """The least round n such that labels on every n-th item do not overlap."""
    steps: list[int] = [n * 10**e for e in range(9) for n in (1, 2, 5)]
    return next(step for step in steps if step * room_pt >= need_pt)


def shorten(text: str, length: int = 24) -> str:
    text = " ".join(text.split())
    return text if len(text) <= length else text[: length - 1] + "…"


def headline(trace: Trace) -> str:
    name, spec = shorten(trace.header.job, 30), trace.header.spec
    return (
        f"{name} on {plural(len(trace.machines()), 'machine')} "
        f"(M = {spec.maps:,}, R = {spec.reduces:,}): {format_seconds(trace.duration_s)}"
    )


def time_label(trace: Trace) -> str:
    return f"{trace.header.clock} time (s)"


def bytes_axis(ax: Axes, largest: float, name: str, per: str = "") -> None:
    """Count the y axis from zero, in the unit that suits `largest`."""
    unit = format_bytes(largest).split()[1]
    factor = 1000 ** "BkMGTP".index(unit[0])
    ax.set_ylim(0, max(largest, 1) * 1.08)
    ax.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value / factor:g}"))
    ax.set_ylabel(f"{name} ({unit}{per})", color=MUTED, fontsize=NORMAL, **PLAIN)


def scatter_offsets(count: int) -> NDArray[np.float64]:
    """From -1 to 1, evenly and in no visible order, so that equal values do not hide each other."""
    return np.asarray((np.arange(count) * (5**0.5 - 1) + 1) % 2 - 1)


def draw_seeds(ax: Axes, xs: ArrayLike, ys: ArrayLike, colour: str) -> None:
    """A point for each seed, fainter where there are many."""
    alpha = 0.7 if np.size(xs) <= 25 else 0.4
    ax.plot(xs, ys, "o", color=colour, ms=3.2, markeredgewidth=0, alpha=alpha, clip_on=False)
