"""Reports: single HTML files that work offline."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from mrsim.trace import Trace
from mrsim.views.html import fragment, render, write_page
from mrsim.views.status import render_run

if TYPE_CHECKING:
    from mrsim.experiments.result import ExperimentResult


@dataclass(frozen=True, repr=False)
class Report:
    html: str

    def save(self, path: str | Path) -> None:
        write_page(path, self.html)

    def __repr__(self) -> str:
        return "<Report: keep it with .save('report.html')>"

    def _repr_html_(self) -> str:
        return fragment("framed", self.html)


def run_report(trace: Trace) -> Report:
    names = ["timeline"]  # for a viewer that runs no scripts
    names += ["partitions"] if trace.header.spec.reduces > 1 else []
    names += ["topology"] if trace.end and trace.end.link_bytes else []
    return Report(render_run(trace, figures={name: trace.plot(name) for name in names}))


def experiment_report(result: "ExperimentResult", png: bytes | None = None) -> Report:
    """Its figure, which may be given ready drawn, its tables, and one run of each arm explained."""
    arms = {name: trace.explain() for name, trace in result.traces.items() if trace.duration_s}
    figure = png or result.figure()
    return Report(render("experiment.html", result=result, figure=figure, arms=arms))
