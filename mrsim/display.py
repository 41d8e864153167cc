"""How objects show themselves, although `mrsim.views` is above them and they may not import it.

A method such as `Trace.plot` or `Job._repr_html_` calls a view by its name, through `html`,
`figure`, `report` or `show` below. This is the one way up. It also puts off loading matplotlib and
Jinja until something is shown.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from mrsim.files import writing

if TYPE_CHECKING:
    from mrsim.figure import NotebookFigure

# The functions that lower layers may call, and the module of `mrsim.views` that has each.
VIEWS = {
    "cluster_html": "html.cards",
    "diagram_page": "html.diagram",
    "experiment_report": "html.pages",
    "fragment": "html",
    "grade_html": "html.cards",
    "job_html": "html.cards",
    "plot_beside_paper": "paper_figure",
    "plot_experiment": "experiment_figures",
    "plot_partitions": "partitions",
    "plot_path": "path",
    "plot_rates": "rates",
    "plot_responses": "queues",
    "plot_slots": "queues",
    "plot_timeline": "timeline",
    "plot_topology": "topology",
    "render_status": "html.pages",
    "run_html": "html.cards",
    "run_report": "html.pages",
    "show_controls": "controls",
}


@dataclass(frozen=True, repr=False)
class HtmlReport:
    """A single HTML file that works offline."""

    html: str

    def save(self, path: str | Path) -> None:
        with writing(path) as file:
            file.write_text(self.html, encoding="utf-8", errors="replace", newline="\n")

    def __repr__(self) -> str:
        return "<Report: keep it with .save('report.html')>"

    def _repr_html_(self) -> str:
        return html("fragment", "framed", self.html)


def html(view: str, *arguments: Any) -> str:
    return cast(str, _find(view)(*arguments))


def figure(view: str, *arguments: Any) -> "NotebookFigure":
    return cast("NotebookFigure", _find(view)(*arguments))


def report(view: str, *arguments: Any) -> HtmlReport:
    return cast(HtmlReport, _find(view)(*arguments))


def show(view: str, *arguments: Any) -> None:
    _find(view)(*arguments)


def in_columns(rows: Sequence[Sequence[str] | None]) -> list[str]:
    """A table's lines: the first column at the left, and the rest at the right. None is a rule."""
    from rich.cells import cell_len  # some letters take two places

    widths = [max(map(cell_len, column)) for column in zip(*filter(None, rows), strict=True)]
    lines = []
    for row in rows:
        cells = row or ["-" * width for width in widths]
        first, *gaps = (" " * (width - cell_len(c)) for c, width in zip(cells, widths, strict=True))
        lines.append("  ".join([cells[0] + first, *map(str.__add__, gaps, cells[1:])]).rstrip())
    return lines


def _find(view: str) -> Any:
    return getattr(import_module(f"mrsim.views.{VIEWS[view]}"), view)
