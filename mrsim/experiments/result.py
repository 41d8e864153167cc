"""What an experiment gives back: its runs, and the tables and figure made from them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mrsim import display
from mrsim.experiments.design import Comparison
from mrsim.experiments.paper import Curves, paper_table
from mrsim.experiments.records import Row, RunRecord
from mrsim.experiments.reporting.findings import FindingWriter
from mrsim.experiments.reporting.tables import Table, comparison_table, legend, wrap
from mrsim.experiments.stats import ArmGroups, ArmRuns, Criteria, Effects, effect, effect_row
from mrsim.trace import Trace

if TYPE_CHECKING:
    from mrsim.figure import NotebookFigure

SCREEN_LINES = 28
ALWAYS_IN_BRIEF = 2  # later tables whose findings are shown, however long the text


@dataclass(repr=False)
class ExperimentResult:
    name: str
    backend: str
    question: str
    about: str  # what ran
    notes: list[str]
    comparisons: list[Comparison]
    criteria: Criteria
    records: list[RunRecord]
    traces: dict[str, Trace]  # by arm, all of one seed
    predicted_traces: dict[str, Trace]  # only on real workers
    paper_curves: Curves | None  # None unless these are the paper's runs
    folder: Path | None

    @cached_property
    def runs(self) -> list[Row]:
        """One row for each arm and seed: `pandas.DataFrame(result.runs)`."""
        return [record.to_row() for record in self.records]

    @cached_property
    def summary(self) -> list[Row]:
        """One row for each arm: its makespans, and its slowdown from its baseline."""
        return [
            self.arms[arm].summary(self.arms[baseline], comparison.metrics, self.criteria)
            for comparison in self.comparisons
            for arm, baseline in comparison.baselines.items()
        ]

    @cached_property
    def effects(self) -> list[Row]:
        """One row for each finding: an arm against another, with its interval and verdict."""
        return [
            {"comparison": comparison.title, "arm": arm, "against": against}
            | {"seeds": len(found.ratios), **effect_row(found)}
            for comparison in self.comparisons
            for (arm, against), found in self.effects_in(comparison).items()
            if found
        ]

    @property
    def ok(self) -> bool:
        """Whether every run finished, kept the rules and gave the right output, if it has any."""
        return not any(run.error or run.correct is False for run in self.records)

    @cached_property
    def arms(self) -> dict[str, ArmRuns]:
        arms = {
            arm.name: ArmRuns(arm.name, arm.level, [], comparison.metrics[0])
            for comparison in self.comparisons
            for arm in comparison.arms
        }
        for record in self.records:
            arms[record.arm].runs.append(record)
        return arms

    def groups(self, comparison: Comparison) -> ArmGroups:
        groups: ArmGroups = {}
        for arm in comparison.arms:
            groups.setdefault(arm.group, []).append(self.arms[arm.name])
        return groups

    def effects_in(self, comparison: Comparison) -> Effects:
        return {
            (arm, other): effect(self.arms[arm].values(), self.arms[other].values(), self.criteria)
            for arm, other in comparison.pairs
        }

    def tables(self) -> list[Table]:
        if self.paper_curves is not None:
            sorts = self.comparisons[0]
            return [paper_table(sorts, self.arms, self.effects_in(sorts))]
        return [self._table(each) for each in self.comparisons]

    def _table(self, comparison: Comparison) -> Table:
        effects = self.effects_in(comparison)
        writer = FindingWriter(comparison, self.arms, effects, self.criteria)
        table = comparison_table(comparison, self.groups(comparison), effects)
        return replace(table, finding=writer.finding(), details=writer.details())

    @property
    def answer(self) -> str:
        """The first table's finding."""
        return self.tables()[0].finding

    @property
    def legend(self) -> str:
        return legend(self.criteria, [comparison.metrics[0] for comparison in self.comparisons])

    def figure(self) -> "NotebookFigure":
        if self.paper_curves is not None:
            return display.figure("plot_beside_paper", self)
        return display.figure("plot_experiment", self)

    def to_json(self) -> dict[str, Any]:
        tables = self.tables()
        return {
            "experiment": self.name,
            "question": self.question,
            "answer": tables[0].finding,
            "backend": self.backend,
            "seeds": sorted({record.seed for record in self.records}),
            "folder": self.folder and str(self.folder),
            "findings": [table.finding for table in tables],
            "settings": [table.settings for table in tables],
            "notes": self.notes,
            "effects": self.effects,
            "arms": self.summary,
            "runs": self.runs,
        }

    def text(self, full: bool = False) -> str:
        """The answer and the tables.

        Past one screen, later tables give only their findings, and then the last only their titles.
        """
        first, *later = self.tables()
        title = "\n".join(filter(None, [self.question, self.about, first.title]))
        head = [wrap(first.finding), str(replace(first, title=title, finding=""))]

        def page(body: Iterable[str], more: str = "") -> str:
            foot = [self.legend + more, *(f"Note: {note}" for note in self.notes)]
            return "\n\n".join(filter(None, [*head, *body, "\n".join(map(wrap, foot))]))

        text = page(map(str, later))
        if full or not later or text.count("\n") < SCREEN_LINES:
            return text
        briefs = [wrap(table.in_brief()) for table in later]
        text = page(["\n".join(briefs)])
        for shown in reversed(range(ALWAYS_IN_BRIEF, len(later))):
            if len(text.splitlines()) < SCREEN_LINES:  # the command adds a line
                break
            rest = (each.title or "a table" for each in self.comparisons[1 + shown :])
            text = page(["\n".join(briefs[:shown])], f" --full adds: {', '.join(rest)}.")
        return text

    def _repr_html_(self) -> str:
        return display.html("fragment", "experiment_card", self, self.figure())

    def __repr__(self) -> str:
        return self.text()
