"""A comparison as a table of plain strings, for a terminal or a page."""

import textwrap
from dataclasses import dataclass

from mrsim.display import in_columns
from mrsim.experiments.design import Comparison
from mrsim.experiments.metrics import metric
from mrsim.experiments.reporting.findings import bounded_span, percent, span
from mrsim.experiments.stats import ArmGroups, ArmRuns, Criteria, Effect, Effects
from mrsim.units import format_seconds

WIDTH = 88
NONE = "-"


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]  # one with only its first cell filled heads a group of arms
    finding: str = ""
    details: str = ""
    settings: str = ""  # those that the results depend on

    def __str__(self) -> str:
        rows = [[" ".join(cell.splitlines()) for cell in row] for row in self.rows]
        arms = [row for row in rows if any(row[1:])]
        # A heading that is wider than all its cells is folded at its last space.
        folded = [
            heading.rpartition(" ")[::2]
            if column and all(len(row[column]) < len(heading) for row in arms)
            else ("", heading)
            for column, heading in enumerate(self.header)
        ]
        above, below, rule, *body = in_columns([*zip(*folded, strict=True), None, *arms])
        lines = [above, below, rule, *(body.pop(0) if any(row[1:]) else row[0] for row in rows)]
        head = "\n".join(filter(None, [self.title, self.settings]))
        foot = " ".join(filter(None, [self.finding, self.details]))
        return "\n".join(filter(None, [wrap(head), *lines, wrap(foot)]))

    def in_brief(self) -> str:
        """Its title and its finding."""
        return ". ".join(filter(None, [self.title, " ".join(self.finding.splitlines())]))


def wrap(text: str) -> str:
    wrapper = textwrap.TextWrapper(WIDTH, break_long_words=False, break_on_hyphens=False)
    return "\n".join(map(wrapper.fill, text.splitlines()))


def comparison_table(comparison: Comparison, groups: ArmGroups, effects: Effects) -> Table:
    every = [arm for arms in groups.values() for arm in arms]
    predicted = any(arm.prediction_error is not None for arm in every)
    checked = any(arm.correct is not None for arm in every)
    others, baselines = comparison.metrics[1:], comparison.baselines
    header = [
        comparison.factor,
        *(["predicted", "measured", "error"] if predicted else ["median", "p90"]),
    ]
    header += ["slowdown", *(metric(name).label for name in others)]
    header += ["correct" if checked else "seeds"]
    rows = []
    for group, arms in groups.items():
        if group:
            rows.append([group] + [""] * (len(header) - 1))
        for arm in arms:
            row = [f"  {arm.level}" if group else arm.level]
            usual_s = arm.mean() if predicted else arm.percentile(50)
            lacking = "did not finish" if any(run.error for run in arm.runs) else "no such jobs"
            usual = lacking if usual_s is None else format_seconds(usual_s)
            if predicted:
                row += [_seconds(arm.mean("predicted_s")), usual, _error_cell(arm)]
            else:
                row += [usual, _seconds(arm.percentile(90))]
            pair = arm.name, baselines[arm.name]
            row += [slowdown_cell(effects[pair]) if pair in effects else "baseline"]
            row += [NONE if (m := arm.mean(n)) is None else metric(n).format(m) for n in others]
            row += [("" if arm.correct is None else f"{arm.correct}/") + str(len(arm.runs))]
            rows.append(row)
    return Table(comparison.heading, header, rows, settings=comparison.settings)


def _seconds(time_s: float | None) -> str:
    return NONE if time_s is None else format_seconds(time_s)


def _error_cell(arm: ArmRuns) -> str:
    if arm.prediction_error is None:
        return NONE
    ends = f" ({span(*arm.error_interval)})" if arm.error_interval else ""
    return f"{percent(arm.prediction_error, True)}%{ends}"


def slowdown_cell(found: Effect | None) -> str:
    if found is None:
        return NONE
    mark = "?" if found.verdict == "not clear" else " "
    return f"{percent(found.slowdown, True)}%{bounded_span(found)}{mark}"


def legend(criteria: Criteria, compared: list[str]) -> str:
    """What the tables' numbers are."""
    times = " or ".join(f"{metric(name).label}s'" for name in dict.fromkeys(compared))
    average = "median" if criteria.median else "geometric mean"
    hold = "All the intervals hold together" if criteria.findings > 1 else "An interval holds"
    return f"Slowdown is the {average} of the {times} ratios, seed by seed. {hold} 95 times in 100."
