"""Which runs an experiment makes, batch after batch, on the simulator and on real workers."""

import time
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from math import dist
from statistics import median

from mrsim.experiments import sweep as sweeping
from mrsim.experiments.design import MAX_RUNS, Comparison, Design
from mrsim.experiments.hardware import RealWorkers
from mrsim.experiments.setups import Setups
from mrsim.experiments.stats import BySeed
from mrsim.experiments.stopping import LEAST_SEEDS, LOOKS, Counts, run_until_settled
from mrsim.experiments.sweep import PlannedRuns, Planner, Sweep
from mrsim.runtime.backend import Backend
from mrsim.runtime.parallel import spread

SEEDS_TO_PICK_FROM = 3  # with fewer, no seed is more typical than another
FIRST_TABLES_SHARE = 0.75  # of the time, before the later tables get more seeds
_SIZES = ("maps", "reduces", "machines", "cluster", "scale")


class Batches:
    def __init__(
        self,
        design: Design,
        setups: Setups,
        sweep: Sweep,
        simulator: Backend,
        pool: Executor | None,
        workers: RealWorkers | None,
    ) -> None:
        self._design, self._setups, self._sweep, self._workers = design, setups, sweep, workers
        # Small input is repeated to make it long enough to time, unless --seeds was given.
        modelled = workers.calibrated(setups, may_repeat=not design.counts) if workers else setups
        self._plan = Planner(modelled, simulator, explained=workers is not None)
        self._in_pool = partial(spread, sweeping.make_run, executor=pool)
        self._have = dict.fromkeys(setups, 0)
        self._runs: PlannedRuns = {}
        self.predicted: PlannedRuns = {}

    def run(self, limit_s: float, saved: Counts) -> bool:
        """Returns whether the findings were settled in time, as they are if seeds were given.

        `saved` are the seeds that the arms had when the experiment last stopped.
        """
        design, in_time = self._design, True
        certain = design.seeds[: min(design.counts.values()) if design.counts else LEAST_SEEDS]
        # A real run cannot be made again for its trace, so its seed is picked beforehand.
        if self._workers or (design.counts and len(certain) < SEEDS_TO_PICK_FROM):
            self._plan.traced_seed = self._plan.seed_with_usual_faults(certain)
        for comparison in design.comparisons:
            self._use_one_network_model(comparison)
        if design.counts:
            self.extend(design.counts)
        else:
            # The first table answers the question, so it is settled first. An emulation is slow,
            # and moves on after the first look. Real jobs are run for all tables together.
            if design.comparisons[1:] and not (self._workers and self._workers.times_jobs):
                self.extend(dict.fromkeys(self._have, LEAST_SEEDS))
                most = LOOKS[0] if self._workers else LOOKS[-1]
                self._settle(design.comparisons[:1], FIRST_TABLES_SHARE * limit_s, most)
                if self._workers and (shared := self._seeds_made_already()):
                    self.extend(shared)
            in_time = self._settle(design.comparisons, limit_s)
            # Time can run out before a later table's saved runs are reached. They cost nothing.
            unreached = {arm: count for arm, count in saved.items() if count > self._have[arm]}
            if unreached and not in_time:
                self.extend(unreached)
        if self._plan.traced_seed is None:
            seed = self._seed_nearest_the_medians()
            traced = {at: replace(r, traced=True) for at, r in self._runs.items() if at[1] == seed}
            self._sweep.make(traced.values(), self._in_pool)
            self._runs |= traced
        return in_time

    def _settle(self, comparisons: list[Comparison], limit_s: float, most: int = LOOKS[-1]) -> bool:
        arms = dict.fromkeys(arm.name for each in comparisons for arm in each.arms)
        pairs = [pair for each in comparisons for pair in each.pairs]
        most, criteria = min(most, MAX_RUNS // len(self._have)), self._design.criteria
        return run_until_settled(self, arms, pairs, criteria, limit_s, most, dict(self._have))

    def _seeds_made_already(self) -> Counts:
        """A later table's arm that equals one of the first table gets its seeds at no cost."""

        def runs_of(comparison: Comparison, arm: str) -> tuple[object, ...]:
            setup, calm = self._setups[arm], self._setups[comparison.arms[0].name]
            rates = setup.fail_rate, setup.straggler_rate, setup.rack_fail_rate
            return setup.key, setup.faults, rates, setup.draws_crashes and calm.key

        first, *later = self._design.comparisons
        made = {runs_of(first, arm.name): self._have[arm.name] for arm in first.arms}
        arms = ((arm.name, runs_of(each, arm.name)) for each in later for arm in each.arms)
        return {arm: made[runs] for arm, runs in arms if made.get(runs, 0) > self._have[arm]}

    def in_order(self) -> PlannedRuns:
        """Arm by arm, whatever the batches were."""
        return {(a, seed): self._runs[a, seed] for a in self._have for seed in self._seeds_of(a)}

    def extend(self, counts: Counts) -> None:
        if not (self._workers and self._workers.times_jobs):
            self._extend(counts)
            return
        for had in range(min(map(self._have.__getitem__, counts)), max(counts.values())):
            began_s, setups = time.monotonic(), self._plan.setups
            for arm, cost in self._workers.costs_for(self._design.seeds[0] + had).items():
                setups[arm] = replace(setups[arm], cost=cost)
            self._sweep.spent_s += time.monotonic() - began_s
            self._extend({arm: had + 1 for arm in counts if self._have[arm] == had < counts[arm]})

    def _extend(self, counts: Counts) -> None:
        first = self._design.seeds[0]
        batch = self._simulate({a: range(first + self._have[a], first + counts[a]) for a in counts})
        if self._workers:  # only now, so that no simulation takes a core from the workers
            self.predicted |= batch
            batch = self._workers.measure(self._sweep, self._setups, batch)
        self._runs |= batch
        self._have |= counts

    def makespans(self, arm: str) -> BySeed:
        outcomes = (self._sweep.outcome(self._runs[arm, seed]) for seed in self._seeds_of(arm))
        times_s = {each.seed: each.time_s(self._setups[arm].job_size) for each in outcomes}
        return {seed: time_s for seed, time_s in times_s.items() if time_s is not None}

    def runs_within(self, limit_s: float) -> float | None:
        spent_s, made = self._sweep.spent_s, self._sweep.made
        if not (made and self._runs):
            return None
        if self._workers:  # each real run bears the time of its prediction too
            made = self._workers.made or made
        return (limit_s - spent_s) * made / max(spent_s, 1e-3)

    def _seeds_of(self, arm: str) -> range:
        return range(self._design.seeds[0], self._design.seeds[0] + self._have[arm])

    def _simulate(self, seeds: dict[str, range]) -> PlannedRuns:
        twice = self._workers is not None
        return self._sweep.simulate(self._design, self._plan, seeds, self._in_pool, twice)

    def _use_one_network_model(self, comparison: Comparison) -> None:
        """The simulator merges the flows of large jobs. A table must not show that as an effect.

        If one seed's runs differ in their model, all get the merged one, which takes any size.
        """
        setups = {arm.name: self._plan.setups[arm.name] for arm in comparison.arms}
        sizes = [(s.work.described, *map(s.settings.get, _SIZES)) for s in setups.values()]
        chosen = any(s.settings.get("flows", "auto") != "auto" for s in setups.values())
        if chosen or sizes.count(sizes[0]) == len(sizes):
            return
        runs = self._simulate(dict.fromkeys(setups, self._design.seeds[:1])).values()
        if {self._sweep.outcome(run).measures.model for run in runs} >= {"exact", "merged"}:
            for arm, setup in setups.items():
                merged = setup.settings | {"flows": "merged"}
                self._plan.setups[arm] = replace(setup, settings=merged)

    def _seed_nearest_the_medians(self) -> int:
        """So that the timelines are typical of the first table. A seed with faults comes first."""
        arms = [arm.name for arm in self._design.comparisons[0].arms]

        def time_s(arm: str, seed: int) -> float:
            return self._sweep.outcome(self._runs[arm, seed]).measures.makespan_s

        medians_s = [median(time_s(arm, seed) for seed in self._seeds_of(arm)) for arm in arms]

        def rank(seed: int) -> tuple[bool, float]:
            calm = not any(self._runs[arm, seed].faults for arm in arms)
            return calm, dist([time_s(arm, seed) for arm in arms], medians_s)

        return min(self._seeds_of(min(self._have, key=self._have.__getitem__)), key=rank)
