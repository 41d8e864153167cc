"""Random fault schedules on the simulator: `python tests/stress.py FIRST_SEED COUNT`.

One seed picks the job, the cluster, the policies and the faults.
"""

import itertools
import sys
from random import Random

import mrsim
from mrsim.cluster.faults import KINDS
from mrsim.cluster.schedules import random_faults
from mrsim.core.backups import BACKUPS
from mrsim.core.placement import PLACEMENTS
from mrsim.trace import check

WORKER_FAULTS = [kind for kind in KINDS if kind != "master-crash"]
IDS = range(24)


def split_words(key, line):
    for word in line.split():
        mrsim.count("words")
        yield word, 1


def add(key, values):
    yield key, sum(values)


def scatter_job():
    """Each run of a map sends its ids to other reducers, so mixing attempts loses some."""
    calls = itertools.count()

    def scatter(key, line):
        yield next(calls) % 7, key

    def ids(key, values):
        for value in values:
            yield value, None

    return mrsim.Job(scatter, ids)


def scenario(seed, coordinator=None, kinds=KINDS, deterministic=False):
    """Run one seed. Returns what was wrong with it, or None."""
    rng = Random(seed)
    machines = rng.randint(1, 8)
    cluster = mrsim.Cluster.uniform(
        machines,
        rng.randint(1, min(3, machines)),
        map_slots=rng.randint(1, 2),
        reduce_slots=rng.randint(1, 2),
        replicas=rng.randint(1, 3),
    )
    lines = [(i, " ".join(rng.choices("abcdefghij", k=5))) for i in IDS]
    shape = {"maps": rng.randint(1, 8), "reduces": rng.choice([0, 1, 1, 2, 3, 5])}
    scatters = shape["reduces"] and not deterministic and rng.random() < 0.3
    job = mrsim.Job(split_words, add, combiner=rng.choice([add, None]))
    if not shape["reduces"]:
        job = mrsim.Job(split_words)
    master = {"placement": rng.choice(sorted(PLACEMENTS)), "backups": rng.choice(sorted(BACKUPS))}
    try:
        result = mrsim.run(
            scatter_job() if scatters else job,
            mrsim.records(lines),
            cluster=cluster,
            scale=rng.choice([1e4, 2e5, 1e6]),
            seed=seed,
            flows="merged" if seed % 2 else "exact",
            faults=random_faults(cluster, seed, 25, kinds),
            **({"coordinator": coordinator} if coordinator else master),
            **shape,
        )
    except mrsim.JobFailed as error:
        return str(error)
    if broken := check(result.trace):
        return str(broken[0])
    if scatters:
        found = sorted(key for key, _ in result.pairs())
        return None if found == list(IDS) else f"ids lost or doubled: {found}"
    reference = mrsim.run(job, mrsim.records(lines), backend="local", **shape)
    if result.output.digest() != reference.output.digest():
        return "the output differs from the reference"
    return None if result.counters == reference.counters else "the counters differ"


def failures(seeds, **options):
    return ((seed, problem) for seed in seeds if (problem := scenario(seed, **options)))


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:3])
    wrong = 0
    for seed, problem in failures(range(first, first + count)):
        wrong += 1
        print(f"{problem}\n  replay: python tests/stress.py {seed} 1", flush=True)
    print(f"{count} schedules, {wrong} wrong")
    sys.exit(bool(wrong))
