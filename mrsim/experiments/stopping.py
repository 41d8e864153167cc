"""The stopping rule: each arm gets more seeds until all its findings are settled.

Findings are judged only at the numbers of seeds in `LOOKS`, and never by the clock, so the same
experiment stops at the same seeds on every machine that has the time. To look again and again
would in the end make chance look clear, so `stats.Criteria` makes each look stricter.

The rule knows makespans by seed, and nothing of the backend that gave them.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Protocol

from mrsim.experiments.stats import BySeed, Criteria, effect

LOOKS = (10, 16, 25, 40, 64, 100, 160, 400, 2000)
MOST_LOOKS = len(LOOKS) + 1  # there is one more when time runs out
LEAST_SEEDS = 2  # that every arm gets, whatever the time

Counts = dict[str, int]  # of seeds, by arm


class Seeds(Protocol):
    def extend(self, counts: Counts) -> None:
        """Run these arms until they have so many seeds."""

    def makespans(self, arm: str) -> BySeed:
        """Of the runs that finished."""

    def runs_within(self, limit_s: float) -> float | None:
        """About how many more runs can end within the limit. None until one has been timed."""


def run_until_settled(
    seeds: Seeds,
    arms: Iterable[str],
    pairs: Iterable[tuple[str, str]],
    criteria: Criteria,
    limit_s: float,
    most_seeds: int = LOOKS[-1],
    had: Mapping[str, int] = {},
) -> bool:
    """Returns whether it ended in time. `pairs` are the arms of each finding.

    `had` are the seeds that arms have already.
    """
    pairs, have = list(pairs), {arm: had.get(arm, 0) for arm in arms}
    # An arm that was stopped between two looks goes on to the next before it is judged.
    wanted = {arm: min(look for look in LOOKS if look >= count) for arm, count in have.items()}
    while wanted:
        while lacking := [arm for arm in wanted if have[arm] < wanted[arm]]:
            if not (step := _step(seeds.runs_within(limit_s), len(lacking))):
                return False
            counts = {arm: min(wanted[arm], have[arm] + step) for arm in lacking}
            seeds.extend(counts)
            have |= counts
        wanted = _next_look(have, pairs, seeds.makespans, criteria, most_seeds)
    return True


def _step(runs_left: float | None, arms: int) -> int:
    """How many seeds to add before the clock is read again: those that fill half the time left."""
    if runs_left is None:
        return LEAST_SEEDS
    return 0 if runs_left < arms else max(1, int(min(runs_left / arms / 2, LOOKS[-1])))


def _next_look(
    have: Mapping[str, int],
    pairs: Iterable[tuple[str, str]],
    makespans: Callable[[str], BySeed],
    criteria: Criteria,
    most_seeds: int,
) -> Counts:
    """The seeds that the arms of the open findings need next."""
    wanted: Counts = {}
    for arm, against in pairs:
        found = effect(makespans(arm), makespans(against), criteria)
        shared = min(have[arm], have[against])
        look = next((count for count in LOOKS if shared < count <= most_seeds), None)
        # An arm that has never finished gives nothing to wait for.
        if found and not found.settled and look:
            wanted |= {name: max(look, wanted.get(name, 0)) for name in (arm, against)}
    return wanted
