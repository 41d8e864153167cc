"""One arm's runs, and the statistics over its seeds."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from mrsim.experiments import stats
from mrsim.experiments.metrics import TAIL
from mrsim.experiments.stats import Estimate

Row = dict[str, Any]


@dataclass(frozen=True)
class Tally:
    runs: list[Row]

    def values(self, metric: str) -> dict[int, float]:
        """By seed, for the runs that finished and that have this measure."""
        counter = metric.removeprefix("counters.")
        return {
            run["seed"]: value
            for run in self.runs
            if not run["error"]
            for value in [run.get(metric) if counter == metric else run["counters"].get(counter, 0)]
            if value is not None
        }

    def estimate(self, metric: str = "makespan_s") -> Estimate | None:
        values = list(self.values("makespan_s" if metric == TAIL else metric).values())
        if not values:
            return None
        if metric == TAIL:
            return Estimate(stats.percentile(values, 95), None)
        return stats.estimate(values)

    def mean(self, metric: str = "makespan_s") -> float | None:
        found = self.estimate(metric)
        return found.mean if found else None

    def change(self, baseline: "Tally", metric: str = "makespan_s") -> Estimate | None:
        return stats.change(self.values(metric), baseline.values(metric))

    @property
    def checked(self) -> bool:
        return any(run["correct"] is not None for run in self.runs)

    @property
    def correct(self) -> int:
        return sum(run["correct"] is True for run in self.runs)

    @property
    def error(self) -> float | None:
        """How far the prediction is off, as a share of what was measured, in the mean."""
        found = stats.change(self.values("predicted_s"), self.values("makespan_s"))
        return found.mean if found else None

    def summary(self, baseline: "Tally", metrics: Iterable[str]) -> Row:
        makespan, slowdown = self.estimate(), self.change(baseline)
        row = {
            "seeds": len(self.runs),
            "finished": len(self.values("makespan_s")),
            "correct": self.correct if self.checked else None,
            "makespan_s": makespan and makespan.mean,
            "makespan_margin_s": makespan and makespan.margin,
            "slowdown": slowdown and slowdown.mean,
            "slowdown_margin": slowdown and slowdown.margin,
            "clear": bool(slowdown and slowdown.clear),
        }
        if self.error is not None:
            row |= {"predicted_s": self.mean("predicted_s"), "prediction_error": self.error}
        return row | {metric: self.mean(metric) for metric in metrics}
