"""Means and paired differences over seeds, with 95% intervals from Student's t."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import fmean, quantiles, stdev

CONFIDENCE = 0.95
BySeed = Mapping[int, float]


@dataclass(frozen=True)
class Estimate:
    mean: float
    margin: float | None  # half the interval's width; None from a single seed

    @property
    def clear(self) -> bool:
        """Whether the interval leaves out zero, by more than rounding could."""
        return self.margin is not None and abs(self.mean) > self.margin + 1e-9


def estimate(values: Sequence[float]) -> Estimate:
    count = len(values)
    if count < 2:
        return Estimate(values[0], None)
    return Estimate(fmean(values), t_quantile(count - 1) * stdev(values) / math.sqrt(count))


def change(values: BySeed, baseline: BySeed) -> Estimate | None:
    """The mean difference, seed by seed, as a share of the baseline's mean.

    Pairing takes out what a seed does to both arms, such as how many machines it crashes.
    """
    seeds = sorted(values.keys() & baseline.keys())
    base = fmean(baseline[seed] for seed in seeds) if seeds else 0
    if not base:
        return None
    return estimate([(values[seed] - baseline[seed]) / base for seed in seeds])


def percentile(values: Sequence[float], percent: int) -> float:
    return quantiles(values, n=100, method="inclusive")[percent - 1] if values[1:] else values[0]


@cache
def t_quantile(freedom: int) -> float:
    """The t that `CONFIDENCE` of the distribution lies within, found by bisection."""
    low, high = 0.0, math.pi / 2
    for _ in range(50):
        angle = (low + high) / 2
        low, high = (angle, high) if _within(angle, freedom) < CONFIDENCE else (low, angle)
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
