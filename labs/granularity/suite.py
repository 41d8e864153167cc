"""The granularity lab's tests. Each choice is compared with the best that a search finds."""

from collections.abc import Iterator
from statistics import geometric_mean
from types import SimpleNamespace

from mrsim import Cluster
from mrsim.cluster.faults import Slow
from mrsim.grading.bench import Bench, Finding
from mrsim.grading.lab import Lab
from mrsim.grading.trial import Trial, TrialRun

lab = Lab("Write the rule that picks M and R, for unseen clusters.", "2-3", ("granularity.py",))

MAX_MAPS, MAX_REDUCES = 1000, 100
MAP_WAVES = (1, 2, 3, 5, 8, 14)
REDUCE_WAVES = (1, 2, 4, 7)


def situation(bench: Bench, startup_s: float, slow: bool, spread: float) -> SimpleNamespace:
    rng = bench.rng
    machines, map_slots = rng.randint(4, 8), rng.randint(1, 3)
    return SimpleNamespace(
        machines=machines,
        map_slots=map_slots,
        reduce_slots=1,
        task_startup_s=round(startup_s * rng.uniform(0.6, 1.5), 2),
        input_mb=round(machines * map_slots * 10 ** rng.uniform(2.2, 3.3)),
        map_s_per_mb=round(rng.uniform(0.06, 0.2), 3),
        shuffle_ratio=rng.choice([0.05, 0.2, 0.5]),
        reduce_s_per_mb=round(rng.uniform(0.03, 0.1), 3),
        split_spread=spread,
        slow_machines=rng.randint(1, machines // 4) if slow else 0,
        slow_speed=round(rng.uniform(0.2, 0.4), 2) if slow else 1.0,
    )


def makespan_s(bench: Bench, s: SimpleNamespace, seed: int, maps: int, reduces: int) -> float:
    fast_parts = {"disk_bytes_per_s": 2e9, "link_bytes_per_s": 2e9, "cores": 4}
    cluster = Cluster.uniform(
        s.machines, 1, map_slots=s.map_slots, task_startup_s=s.task_startup_s, **fast_parts
    )
    costs = ("map_s_per_mb", "reduce_s_per_mb", "shuffle_ratio", "split_spread")
    settings = {
        "cluster": cluster,
        "input_size": s.input_mb * 1e6,
        "maps": maps,
        "reduces": reduces,
        "placement": "locality",
        "flows": "merged",
        "seed": seed,
    }
    faults = tuple(Slow(machine, s.slow_speed, "cpu") for machine in range(s.slow_machines))
    trial = Trial("", "backups", {name: getattr(s, name) for name in costs}, None, settings, faults)
    return bench.baseline(trial, "none").makespan_s


def is_a_choice(run: TrialRun) -> Iterator[Finding]:
    match run.value:
        case [int(maps), int(reduces)] if 1 <= maps <= MAX_MAPS and 1 <= reduces <= MAX_REDUCES:
            return
    yield Finding(
        f"`choose` returned {run.value!r}. Return two integers: M from 1 to {MAX_MAPS}, and R "
        f"from 1 to {MAX_REDUCES}."
    )


def compete(bench: Bench, situations: list[SimpleNamespace], at_most: float) -> str:
    trials = [Trial("granularity.py", "function", input=s) for s in situations]
    choices = [bench.run(trial, is_a_choice) for trial in trials]
    ratios, lines = [], []
    for s, run in zip(situations, choices, strict=True):
        seed = bench.rng.getrandbits(32)

        def time_s(choice: tuple[int, int], s: SimpleNamespace = s, seed: int = seed) -> float:
            return makespan_s(bench, s, seed, *choice)

        slots = s.machines * s.map_slots
        best = min(((waves * slots, s.machines) for waves in MAP_WAVES), key=time_s)
        best = min(((best[0], waves * s.machines) for waves in REDUCE_WAVES), key=time_s)
        ratios.append(time_s(run.value) / time_s(best))
        lines.append(
            "You chose M = {}, R = {}: {:.0f} s. The search found M = {}, R = {}: {:.0f} s.".format(
                *run.value, time_s(run.value), *best, time_s(best)
            )
        )
    mean = geometric_mean(ratios)
    text = f"Makespan {mean:.2f} times the search's (at most {at_most:g})."
    if mean > at_most:
        worst = ratios.index(max(ratios))
        given = "\n".join(f"  {name} = {value}" for name, value in vars(situations[worst]).items())
        text += f"\nThe worst of {len(ratios)} situations was:\n{given}\n{lines[worst]}"
        bench.fail(text, trials[worst], choices[worst])
    return text


@lab.test("basics", 15)
def uses_the_cluster(bench: Bench) -> str:
    """On even, healthy clusters, jobs take at most 1.3 times as long as with the best M and R.

    With fewer tasks than slots, machines stand idle.
    """
    return compete(bench, [situation(bench, 1, False, 0.0) for _ in range(3)], 1.3)


@lab.test("basics", 20)
def costly_starts(bench: Bench) -> str:
    """Where a task takes long to start, jobs take at most 1.1 times as long as they must.

    Each wave of tasks pays task_startup_s once more, and a half-empty wave costs a whole one.
    """
    return compete(bench, [situation(bench, 15, False, 0.05) for _ in range(4)], 1.1)


@lab.test("imbalance", 20)
def uneven_splits(bench: Bench) -> str:
    """Where splits differ in size, jobs take at most 1.12 times as long as they must.

    In one wave, the phase is as long as its largest task. Smaller tasks even out.
    """
    return compete(bench, [situation(bench, 0.4, False, 0.6) for _ in range(4)], 1.12)


@lab.test("imbalance", 20)
def stragglers(bench: Bench) -> str:
    """With slow machines, jobs take at most 1.2 times as long as they must.

    The last task on a slow machine sets the end. That goes for reduces too.
    """
    return compete(bench, [situation(bench, 0.4, True, 0.1) for _ in range(4)], 1.2)


@lab.test("contest", 25)
def anywhere(bench: Bench) -> str:
    """Over clusters of every kind, jobs take at most 1.12 times as long as they must.

    Write the time of a phase as a function of the number of waves, and find its minimum.
    """
    kinds = [(startup_s, slow) for startup_s in (0.3, 2, 6, 20) for slow in (False, True)]
    return compete(bench, [situation(bench, *kind, 0.2) for kind in kinds], 1.12)
