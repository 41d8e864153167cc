"""A tiny job's actual pairs, on their way through map, combine, shuffle and reduce."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, field, replace
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.patches import FancyBboxPatch, PathPatch
from matplotlib.path import Path as Curve

from mrsim.datapath.calls import apply, identity_reducer
from mrsim.errors import MrsimError
from mrsim.figure import NotebookFigure
from mrsim.jobs.context import current_task
from mrsim.jobs.job import Function, Job, Pair, whole_task
from mrsim.jobs.loading import load_job
from mrsim.runtime.api import run
from mrsim.runtime.result import JobFailed
from mrsim.views import style
from mrsim.views.palette import GREY, INK, MUTED, RULE, SERIES, WASH, tint

MAX_ROWS = 60  # of pairs in one column
_ROW_IN, _FONT, _LETTER_IN = 0.23, 8, 8 * 0.602 / 72
_CENTRED: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": style.NORMAL}
_PAIR: dict[str, Any] = {"family": "monospace", "fontsize": _FONT, "va": "center_baseline"}


@dataclass
class _Stage:
    """What one of the job's functions was given and emitted, task by task."""

    given: dict[int, list[Pair]] = field(default_factory=dict)
    emitted: dict[int, list[Pair]] = field(default_factory=dict)

    def watch(self, function: Function | None, phase: str, grouped: bool) -> whole_task:
        def watched(records: Iterator[Pair]) -> Iterator[Pair]:
            given = [(k, list(v) if grouped else v) for k, v in islice(records, MAX_ROWS + 1)]
            kept = deepcopy(given)
            pairs = apply(function or identity_reducer, iter(given))
            emitted = [deepcopy(pair) for pair in islice(pairs, MAX_ROWS + 1)]
            if (task := current_task()).phase == phase:
                self.given[task.index], self.emitted[task.index] = kept, emitted
            return iter(emitted)

        return whole_task(watched)


@dataclass
class _Column:
    heading: str
    kind: str
    tasks: dict[int, list[Pair]]
    verb: str = ""  # of the step that leads here
    left_in: float = 0.0
    width_in: float = 0.0
    rows: dict[tuple[int, int], float] = field(default_factory=dict)  # the height of each pair
    middles: dict[int, float] = field(default_factory=dict)


def plot_pairs(
    job: Job | str | Path, input: Any, *, maps: int = 2, reduces: int = 2
) -> NotebookFigure:
    """Run a job on a few records, and draw every pair. The colours are partitions."""
    if not isinstance(loaded := load_job(job), Job):
        raise MrsimError("A chain has several jobs. Draw the pairs of one of them.")
    mapped, combined, reduced = _Stage(), _Stage(), _Stage()
    watched = replace(
        loaded,
        mapper=mapped.watch(loaded.mapper, "map", grouped=False),
        combiner=loaded.combiner and combined.watch(loaded.combiner, "map", grouped=True),
        reducer=reduced.watch(loaded.reducer, "reduce", grouped=True),
    )
    try:
        run(watched, input, backend="local", maps=maps, reduces=reduces)
        failure = None
    except JobFailed as error:
        failure = error
    if failure:  # run it again without the wrappers, so that they are not in the error's traceback
        run(loaded, input, backend="local", maps=maps, reduces=reduces)
        raise failure
    columns = [
        _Column("input", "split", mapped.given),
        _Column("map output", "map", mapped.emitted, "map"),
    ]
    if combined.emitted:
        columns.append(_Column("combined", "map", combined.emitted, "combine"))
    if reduces:
        columns.append(_Column("grouped by key", "reduce", reduced.given, "shuffle"))
        columns.append(_Column("output", "part", reduced.emitted, "reduce"))
    if any(sum(map(len, column.tasks.values())) + maps > MAX_ROWS for column in columns):
        raise MrsimError(
            f"This job makes over {MAX_ROWS} rows of pairs. Give it a few short records."
        )
    partitions = {
        _lookup_key(key): part for part, pairs in reduced.given.items() for key, _ in pairs
    }
    return _draw(columns, partitions)


def _lookup_key(key: Any) -> Any:
    return key if key == key else "NaN"  # all NaNs are one key


def _text(pair: Pair) -> str:
    key, value = (str(part) if isinstance(part, str) else repr(part) for part in pair)
    return f"{style.shorten(key, 16)}: {style.shorten(value, 28)}"


def _draw(columns: list[_Column], partitions: dict[Any, int]) -> NotebookFigure:
    left_in = 0.1
    for column in columns:
        letters = [len(_text(pair)) for pairs in column.tasks.values() for pair in pairs]
        column.left_in = left_in + {"": 0, "shuffle": 1.25}.get(column.verb, 0.62)
        column.width_in = max([*letters, 12]) * _LETTER_IN + 0.26
        left_in = column.left_in + column.width_in
    # A task has the same room in each of its columns, so that its arrows are level.
    sides = [[c for c in columns if (c.kind in ("split", "map")) == side] for side in (True, False)]
    rooms = [
        {
            task: 1.9 + max(len(c.tasks.get(task, ())) for c in side)
            for task in sorted({task for c in side for task in c.tasks})
        }
        for side in sides
    ]
    height = max(sum(room.values()) for room in rooms)
    figure = style.new_figure(left_in + 0.1, (height + 1.6) * _ROW_IN, layout=None)
    ax = figure.add_axes((0, 0, 1, 1), xlim=(0, left_in + 0.1), ylim=(height, -1.6))
    ax.set_axis_off()
    for side, room in zip(sides, rooms, strict=True):
        for column in side:
            _draw_column(ax, column, room, (height - sum(room.values())) / 2, partitions)
    for before, column in pairwise(columns):
        _draw_step(ax, before, column, partitions)
    return figure


def _colour(part: int | None) -> str:
    return GREY if part is None else SERIES[part % len(SERIES)]


def _draw_column(
    ax: Axes, column: _Column, room: dict[int, float], top: float, partitions: dict[Any, int]
) -> None:
    left, width = column.left_in, column.width_in
    ax.text(left + width / 2, -0.8, column.heading, color=INK, weight="bold", **_CENTRED)
    for task, rows in room.items():
        pairs = column.tasks.get(task, [])
        column.middles[task] = top + rows / 2 - 0.2
        first = column.middles[task] - len(pairs) / 2 + 0.9
        _box(ax, left, first - 1.6, width, len(pairs) + 1.4, WASH, RULE)
        name = f"part-{task:05}" if column.kind == "part" else f"{column.kind}-{task}"
        ax.text(left + 0.08, first - 1, name, color=MUTED, fontsize=7, va="center")
        for index, pair in enumerate(pairs):
            y = column.rows[task, index] = first + index
            part = partitions.get(_lookup_key(pair[0])) if column.kind == "map" else task
            face = "white" if column.kind == "split" else tint(_colour(part), 0.28)
            _box(ax, left + 0.06, y - 0.42, width - 0.12, 0.84, face, face)
            ax.text(left + 0.12, y, _text(pair), color=INK, **_PAIR, **style.PLAIN)
        top += rows


def _draw_step(ax: Axes, before: _Column, column: _Column, partitions: dict[Any, int]) -> None:
    x0, x1 = before.left_in + before.width_in, column.left_in
    middle = (x0 + x1) / 2
    if column.verb != "shuffle":
        arrow = {"arrowstyle": "-|>", "color": MUTED, "linewidth": 1}
        for y in column.middles.values():
            ax.annotate("", (x1, y), (x0, y), arrowprops=arrow)
            ax.text(middle, y - 0.55, column.verb, color=MUTED, size=8, ha="center", va="center")
        return
    ax.text(middle, -0.8, "shuffle", color=MUTED, **_CENTRED)
    places = column.rows.items()
    targets = {_lookup_key(column.tasks[task][index][0]): y for (task, index), y in places}
    for (task, index), y0 in before.rows.items():
        key = _lookup_key(before.tasks[task][index][0])
        y1 = targets.get(key, 0.0)
        points = [(x0 - 0.06, y0), (middle, y0), (middle, y1), (x1 + 0.06, y1)]
        curve = Curve(points, [Curve.MOVETO, *[Curve.CURVE4] * 3])
        ax.add_patch(PathPatch(curve, fill=False, color=_colour(partitions.get(key)), alpha=0.8))


def _box(ax: Axes, x: float, y: float, width: float, height: float, face: str, edge: str) -> None:
    shape = "round,pad=0,rounding_size=0.04"
    box = FancyBboxPatch((x, y), width, height, shape, mutation_aspect=1 / _ROW_IN)
    box.set(facecolor=face, edgecolor=edge, linewidth=0.7)
    ax.add_patch(box)
