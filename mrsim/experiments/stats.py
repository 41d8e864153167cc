"""Statistics over seeds: each arm's distribution, and one arm against another by paired ratios.

A seed gives two arms the same faults, so their makespans are divided seed by seed. That takes out
what the seed did to both. The *slowdown* is the geometric mean of these ratios, less one. It is
worked out in logarithms, where equal arms give values that are symmetric about zero however skewed
their makespans are. Student's t keeps its error rate on symmetric values, so equal arms are seldom
called different.

Three things could still make an interval claim too much, and each has its remedy here:

- An experiment has several findings, and looks at each of them several times before it stops.
  `Criteria` divides the 5% chance of error among all of these.
- A real difference is often skewed: most seeds cost little, and a few cost a lot. `interval`
  reaches further on the side of the long tail.
- The costly seeds may be so rare that none has come up yet. An `Effect` is only called negligible,
  and is only settled, if it would stay so after two more seeds in which one arm took twice as long.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist, fmean, median, quantiles
from typing import Literal

from msgspec import Struct

from mrsim.experiments.metrics import TAIL
from mrsim.experiments.records import Row, RunRecord

ERROR_RATE = 0.05
NEGLIGIBLE = 0.05
UNSEEN = 2 * math.log(2)  # what two seeds that double an arm's time add to the sum of log ratios
_ROUNDING = 1e-9

BySeed = Mapping[int, float]
Verdict = Literal["slower", "faster", "negligible", "not clear"]


class Criteria(Struct, frozen=True, kw_only=True):
    """What an experiment's findings must meet. It is saved with the results."""

    findings: int = 1
    looks: int = 1  # how often the stopping rule may judge each; 1 if the seeds were given
    negligible: float = NEGLIGIBLE  # a smaller difference counts as none
    median: bool = False  # whether a slowdown is the ratios' median, and not their geometric mean

    @property
    def error_rate(self) -> float:
        """Of one interval, so that all of them hold together 95 times in 100 (Bonferroni)."""
        return ERROR_RATE / (max(1, self.findings) * self.looks)


@dataclass(frozen=True)
class Effect:
    """One arm's makespan against another's. 0.1 means 10% longer."""

    ratios: BySeed
    slowdown: float
    interval: tuple[float, float] | None  # None from too few seeds
    verdict: Verdict
    settled: bool  # whether more seeds are needless

    @property
    def clear(self) -> bool:
        return self.verdict in ("slower", "faster")

    def percentile(self, percent: int) -> float:
        """Of the single seeds' slowdowns."""
        return percentile(list(self.ratios.values()), percent) - 1


def effect_row(found: Effect | None) -> Row:
    ends = found.interval if found else None
    low, high = ends or (None, None)
    return {
        "slowdown": found and found.slowdown,
        "slowdown_margin": _margin(ends),
        "slowdown_low": low,
        "slowdown_high": high,
        "slowdown_median": found and found.percentile(50),
        "slowdown_p90": found and found.percentile(90),
        "verdict": found.verdict if found else "not clear",
        "clear": bool(found and found.clear),
    }


def effect(values: BySeed, baseline: BySeed, criteria: Criteria) -> Effect | None:
    """Over the seeds that both arms finished. None if there are none."""
    ratios = {seed: v / baseline[seed] for seed, v in values.items() if v and baseline.get(seed)}
    if not (logs := [math.log(ratio) for ratio in ratios.values()]):
        return None
    slowdown = math.expm1(median(logs) if criteria.median else fmean(logs))
    found = (median_interval if criteria.median else interval)(logs, criteria.error_rate)
    if found is None:
        return Effect(ratios, slowdown, None, "not clear", settled=False)
    low, high = found
    room = 0 if criteria.median else UNSEEN / len(logs)  # two seeds hardly move a median
    verdict: Verdict = "not clear"
    if max(high, -low) + room < math.log1p(criteria.negligible):
        verdict = "negligible"
    elif max(low, -high) > _ROUNDING:
        verdict = "slower" if low > 0 else "faster"
    # An effect that is clear but small would be called negligible after a few more seeds.
    small = max(high, -low) < math.log1p(criteria.negligible)
    settled = verdict == "negligible" or (not small and max(low, -high) > room + _ROUNDING)
    ends = math.expm1(low), math.expm1(min(high, 700))  # two seeds can give an end past any float
    return Effect(ratios, slowdown, ends, verdict, settled)


@dataclass(frozen=True, eq=False)
class ArmRuns:
    """One arm's runs, and the statistics over its seeds."""

    name: str
    level: str
    runs: list[RunRecord]
    compared: str = "makespan_s"  # the metric that findings are about, and the default below

    def values(self, metric: str = "") -> BySeed:
        """By seed, for the runs that finished and that have this measure."""
        if metric == TAIL:
            return {}
        found = {run.seed: run.value(metric or self.compared) for run in self.runs if not run.error}
        return {seed: value for seed, value in found.items() if value is not None}

    def mean(self, metric: str = "") -> float | None:
        if metric == TAIL:
            return self.percentile(95, "makespan_s")
        values = self.values(metric).values()
        return fmean(values) if values else None

    def percentile(self, percent: int, metric: str = "") -> float | None:
        values = list(self.values(metric).values())
        return percentile(values, percent) if values else None

    @property
    def correct(self) -> int | None:
        """How many runs gave the right output and kept the rules. None if nothing was checked."""
        checked = [run.correct for run in self.runs if run.correct is not None]
        return sum(checked) if checked else None

    @property
    def prediction_error(self) -> float | None:
        """The mean of predicted less measured time, as a share of the mean measured time."""
        predicted, measured = self.values("predicted_s"), self.values()
        total_s = sum(measured[seed] for seed in predicted)
        return sum(predicted.values()) / total_s - 1 if total_s else None

    @property
    def error_interval(self) -> tuple[float, float] | None:
        """The 95% interval of `prediction_error`, from what it leaves unexplained in each seed."""
        if (error := self.prediction_error) is None:
            return None
        predicted, measured = self.values("predicted_s"), self.values()
        mean_s = fmean(measured[seed] for seed in predicted)
        rests_s = (time_s - (1 + error) * measured[seed] for seed, time_s in predicted.items())
        ends = interval([error + rest_s / mean_s for rest_s in rests_s], ERROR_RATE)
        return ends and (max(-1.0, ends[0]), ends[1])

    def summary(self, baseline: "ArmRuns", metrics: Iterable[str], criteria: Criteria) -> Row:
        """A row of summary.csv. A margin is half of an interval's width."""
        times = list(self.values("makespan_s").values())
        row: Row = {
            "comparison": self.runs[0].comparison,
            "arm": self.name,
            "baseline": baseline.name,
            "seeds": len(self.runs),
            "finished": sum(not run.error for run in self.runs),
            "correct": self.correct,
            "makespan_s": self.mean("makespan_s"),
            "makespan_margin_s": _margin(interval(times, ERROR_RATE)),
            "makespan_median_s": self.percentile(50, "makespan_s"),
            "makespan_p90_s": self.percentile(90, "makespan_s"),
            **effect_row(effect(self.values(), baseline.values(), criteria)),
        }
        if self is baseline:
            row["verdict"] = "baseline"
        if (error := self.prediction_error) is not None:
            low, high = self.error_interval or (None, None)
            row |= {"predicted_s": self.mean("predicted_s"), "prediction_error": error}
            row |= {"prediction_error_low": low, "prediction_error_high": high}
        row |= {metric: self.mean(metric) for metric in metrics}
        if self.compared == "response_s":
            row |= {"response_median_s": self.percentile(50), "response_p90_s": self.percentile(90)}
        return row


def _margin(ends: tuple[float, float] | None) -> float | None:
    return (ends[1] - ends[0]) / 2 if ends else None


# A comparison's arms by their group.
ArmGroups = dict[str, list[ArmRuns]]
# A comparison's findings, by the names of the arm and of the arm that it is set against.
Effects = dict[tuple[str, str], Effect | None]


def interval(values: Sequence[float], error_rate: float) -> tuple[float, float] | None:
    """For the mean: Student's t, lengthened towards a long tail by the Cornish-Fisher term."""
    if (count := len(values)) < 2:
        return None
    mean = fmean(values)
    variance, third = (fmean((value - mean) ** power for value in values) for power in (2, 3))
    error = math.sqrt(variance / (count - 1))
    t, z = t_quantile(count - 1, error_rate), NormalDist().inv_cdf(1 - error_rate / 2)
    skewness = third / variance**1.5 if error > _ROUNDING else 0
    # Twice the usual term: a sample understates the skewness most when it lacks the tail.
    tail = 2 * skewness * (2 * z * z + 1) / (6 * math.sqrt(count))
    return mean - (t - min(0, tail)) * error, mean + (t + max(0, tail)) * error


def median_interval(values: Sequence[float], error_rate: float) -> tuple[float, float] | None:
    """The k-th least and greatest values. It holds for every distribution, as a sign test does."""
    ordered, count = sorted(values), len(values)
    found, ways = None, 0
    for below in range(count // 2):
        ways += math.comb(count, below)
        if 2 * ways / 2**count > error_rate:  # the chance that so few fall on one side
            break
        found = ordered[below], ordered[-1 - below]
    return found


def percentile(values: Sequence[float], percent: int) -> float:
    return quantiles(values, n=100, method="inclusive")[percent - 1] if values[1:] else values[0]


@cache
def t_quantile(freedom: int, error_rate: float = ERROR_RATE) -> float:
    """The t that all but `error_rate` of the distribution lies within, found by bisection."""
    low, high = 0.0, math.pi / 2
    for _ in range(50):
        angle = (low + high) / 2
        low, high = (angle, high) if _within(angle, freedom) < 1 - error_rate else (low, angle)
    return math.sqrt(freedom) * math.tan(low)


def _within(angle: float, freedom: int) -> float:
    """P(|T| < √freedom · tan(angle)), which for whole degrees of freedom is a finite sum."""
    odd = freedom % 2
    term, total = math.cos(angle) ** odd, 0.0
    for power in range(odd, freedom - 1, 2):
        total += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    total *= math.sin(angle)
    return 2 / math.pi * (angle + total) if odd else total
