"""Whole pages. A run's page (§4.8) is its status page while it runs, and then its report."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from mrsim.display import HtmlReport
from mrsim.trace import Trace, summarise
from mrsim.trace.imposed import imposed
from mrsim.trace.records import JobEnded, Sample
from mrsim.trace.status import RunStatus
from mrsim.views.html import render, tables
from mrsim.views.html.chart import chart_data
from mrsim.views.layout import lay_out

if TYPE_CHECKING:
    from mrsim.experiments.result import ExperimentResult


def run_report(trace: Trace) -> HtmlReport:
    names = ["timeline"]  # for a viewer that runs no scripts
    names += ["partitions"] if trace.header.spec.reduces > 1 else []
    names += ["topology"] if trace.end and trace.end.link_bytes else []
    return HtmlReport(_render_run(trace, None, {name: trace.plot(name) for name in names}))


def experiment_report(result: "ExperimentResult", png: bytes) -> HtmlReport:
    """The figure, the tables, and one run of each arm explained."""
    arms = {name: trace.explain() for name, trace in result.traces.items() if trace.duration_s}
    return HtmlReport(render("experiment.html", result=result, figure=png, arms=arms))


def render_status(status: RunStatus) -> str:
    """A page that fetches itself again and again, until it gets the last copy."""
    trace = status.trace
    if trace is None:
        return render("run.html", trace=None, status=status, outcome=status.outcome)
    if trace.end is None:
        now_s = max(status.now_s, trace.duration_s)
        # A run that stops from outside writes no last record, but its attempts stop all the same.
        latest = Sample(now_s) if status.outcome == "running" else JobEnded(now_s, "failed")
        trace = Trace(trace.header, [*trace.records, latest])
    return _render_run(trace, status, {})


def _render_run(trace: Trace, status: RunStatus | None, figures: Mapping[str, Any]) -> str:
    layout = lay_out(trace, status.spans) if status else trace.once(lay_out)
    summary = summarise(trace)
    unended = status and status.trace and not status.trace.end
    explanation = None if unended else trace.explain()
    return render(
        "run.html",
        trace=trace,
        status=status,
        outcome=status.outcome if status else trace.end.outcome if trace.end else "cut short",
        summary=summary,
        tiles=tables.tiles(summary, trace.header),
        imposed=imposed(trace.header),
        explanation=explanation,
        progress=tables.progress(trace),
        counters=tables.counters(trace),
        workers=tables.workers(trace, layout),
        failures=tables.failures(trace),
        legend=layout.legend(),
        chart=chart_data(trace, layout, explanation, status.logs if status else {}),
        figures=figures,
    )
