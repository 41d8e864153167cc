"""A queue of jobs: who held the slots, and how long jobs took."""

from heapq import nlargest

import numpy as np
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, NullFormatter, PercentFormatter
from numpy.typing import NDArray

from mrsim.core.names import TASK_KINDS
from mrsim.errors import MrsimError
from mrsim.figure import NotebookFigure
from mrsim.queueing.result import SIZES, QueueResult
from mrsim.queueing.slots import SlotUse, slot_uses
from mrsim.trace.records import kind_of
from mrsim.units import plural
from mrsim.views import style
from mrsim.views.palette import GREY, MUTED, SERIES

NAMED, BINS = 6, 600


def plot_slots(result: QueueResult) -> NotebookFigure:
    """The jobs that held most have a colour each, and the rest share one."""
    edges = np.linspace(0, result.makespan_s or 1, BINS + 1)
    uses = {job: list(slot_uses(job.trace, job.submitted_s)) for job in result.jobs}
    most = nlargest(NAMED, uses, key=lambda job: sum(u.end_s - u.start_s for u in uses[job]))
    named = [job for job in result.jobs if job in most]
    layers = [uses.pop(job) for job in named]
    labels = [style.shorten(job.name) for job in named]
    colours = list(SERIES[: len(named)])
    if uses:
        layers.append([use for each in uses.values() for use in each])
        labels.append(plural(len(uses), "other job"))
        colours.append(GREY)
    rows = 2 if any(job.reduces for job in result.jobs) else 1
    trace, figure = result.jobs[0].trace, style.new_figure(9, 1 + 1.9 * rows)
    axes = figure.subplots(rows, sharex=True, squeeze=False)[:, 0]
    for ax, kind in zip(axes, TASK_KINDS, strict=False):
        time_label = style.time_label(trace) if ax is axes[-1] else ""
        style.style_axes(ax, time_label, f"{kind} slots in use")
        heights = [_in_use(layer, kind, edges) for layer in layers]
        ax.stackplot(edges, heights, colors=colours, step="post", linewidth=0)
        slots = sum(getattr(machine, f"{kind}_slots") for machine in trace.header.cluster.machines)
        ax.axhline(slots, color=MUTED, linewidth=0.8, linestyle=(0, (4, 2)))
        ax.set(xlim=(0, edges[-1]), ylim=(0, slots * 1.05))
    handles = [Patch(color=c, label=text) for c, text in zip(colours, labels, strict=True)]
    title = f"{plural(len(result.jobs), 'job')}, shared by {result.sharing}"
    style.set_title(axes[0], title, style.legend_above(axes[0], handles))
    return figure


def _in_use(uses: list[SlotUse], kind: str, edges: NDArray[np.float64]) -> NDArray[np.float64]:
    """The mean number of slots in use from each edge to the next."""
    starts, ends = np.reshape([u[:2] for u in uses if kind_of(u.attempt) == kind], (-1, 2)).T
    means = np.diff(_since(starts, edges) - _since(ends, edges)) / edges[1]
    return np.append(means, means[-1])


def _since(times: NDArray[np.float64], edges: NDArray[np.float64]) -> NDArray[np.float64]:
    """At each edge, the time that has passed since each of `times`, summed."""
    times = np.sort(times)
    passed = np.searchsorted(times, edges)
    return np.asarray(passed * edges - np.append(0, times.cumsum())[passed])


def plot_responses(result: QueueResult) -> NotebookFigure:
    figure = style.new_figure(9, 3.8)
    ax = figure.add_subplot()
    style.style_axes(ax, "response time (s)", "jobs that have ended", grid="xy")
    lines = []
    for size, colour in zip(SIZES, SERIES, strict=False):
        if times := sorted(j.response_s for j in result.jobs if j.finished and j.size == size):
            label = f"{size} maps ({plural(len(times), 'job')})"
            shares = np.linspace(0, 1, len(times) + 1)
            lines += ax.step([times[0], *times], shares, where="post", color=colour, label=label)
    if not lines:
        raise MrsimError("No job finished, so there are no response times. See result.failed.")
    ax.set(xscale="log", ylim=(0, 1.03))
    low, high = ax.get_xlim()
    plain = FuncFormatter(lambda value, _: f"{value:,g}")
    ax.xaxis.set_major_formatter(plain)
    ax.xaxis.set_minor_formatter(plain if high < 12 * low else NullFormatter())
    ax.tick_params(which="minor", color=GREY, labelcolor=MUTED, labelsize=style.SMALL)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    style.set_title(ax, f"Response times under {result.sharing}", style.legend_above(ax, lines))
    return figure
