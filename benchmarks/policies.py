"""Every pair of policies on the same jobs: python benchmarks/policies.py [SEEDS]

Each cell is the geometric mean of the makespan over seeds, relative to the best in its column.
"""

import sys
from itertools import product
from statistics import fmean, geometric_mean

import mrsim
from mrsim.core.backups import BACKUPS
from mrsim.core.placement import PLACEMENTS

SCENARIOS = {
    "healthy": ("sort", {}),
    "stragglers": ("sort", {"straggler_rate": 0.1}),
    "crashes": ("wordcount", {"fail_rate": 0.1, "straggler_rate": 0.05}),
    "key skew": (mrsim.Workload(key_skew=1, keys=10**6, split_spread=0.3), {}),
    "thin core": ("grep", {"oversubscription": 40, "replicas": 2, "reduces": 1}),
    "one wave": ("wordcount", {"machines": 15, "maps": 30, "reduces": 6, "input_size": "2GB"}),
    "one replica": ("wordcount", {"replicas": 1, "straggler_rate": 0.05}),
}


def measure(placement, backups, workload, settings, seeds):
    shape = {"input_size": "15GB", "machines": 30, "maps": 150, "reduces": 24} | settings
    runs = [
        mrsim.simulate(workload, placement=placement, backups=backups, seed=seed, **shape)
        for seed in range(seeds)
    ]
    wasted = fmean(run.summary.wasted_fraction for run in runs)
    return geometric_mean(run.makespan_s for run in runs), wasted


if __name__ == "__main__":
    seeds = int(sys.argv[1]) if sys.argv[1:] else 8
    rows = {
        pair: [measure(*pair, *scenario, seeds) for scenario in SCENARIOS.values()]
        for pair in product(PLACEMENTS, BACKUPS)
    }
    best_s = [min(time_s for time_s, _ in column) for column in zip(*rows.values(), strict=True)]
    print("| Placement | Backups |", " | ".join(SCENARIOS), "| All | Wasted work |")
    print("|---" * (len(SCENARIOS) + 4) + "|")
    for pair, cells in rows.items():
        ratios = [time_s / best for (time_s, _), best in zip(cells, best_s, strict=True)]
        figures = [f"{ratio:.2f}" for ratio in (*ratios, geometric_mean(ratios))]
        print("|", " | ".join([*pair, *figures]), f"| {fmean(w for _, w in cells):.1%} |")
