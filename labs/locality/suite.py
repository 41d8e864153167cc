"""The locality lab's tests. Each compares with built-in policies on the same jobs."""

from collections.abc import Iterator

from mrsim import Cluster
from mrsim.cluster.faults import Crash, Slow
from mrsim.grading.bench import Bench
from mrsim.grading.contest import Contest
from mrsim.grading.lab import Lab
from mrsim.grading.trial import Trial

lab = Lab("Write a placement policy, for speed and a quiet network.", "3-4", ("placement.py",))

SCAN = {"name": "scan", "map_s_per_mb": 0.06, "shuffle_ratio": 0}
SPLIT_BYTES = 256e6


def jobs(bench: Bench, count: int, replicas: int = 1, case: str = "") -> Iterator[Trial]:
    rng = bench.rng
    for _ in range(count):
        racks, per_rack = rng.randint(3, 4), rng.randint(3, 4)
        machines = racks * per_rack
        maps = machines * rng.randint(4, 8)
        oversubscription = {"": rng.uniform(25, 35), "fast network": 1}.get(case, 4)
        faults = {
            "slow rack": tuple(Slow(machine, 0.2, "cpu") for machine in range(per_rack)),
            "crashes": tuple(Crash(m, at_fraction=0.3) for m in rng.sample(range(machines), 2)),
        }
        settings = {
            "cluster": Cluster.uniform(
                machines, racks, replicas=replicas, oversubscription=oversubscription
            ),
            "input_size": maps * SPLIT_BYTES,
            "maps": maps,
            "reduces": 0,
            "backups": "none",
            "seed": rng.getrandbits(32),
        }
        yield Trial("placement.py", "placement", SCAN, None, settings, faults.get(case, ()))


@lab.test("basics", 15)
def keeps_slots_busy(bench: Bench) -> str:
    """Jobs take at most 1.35 times as long as with `blind`, which takes any idle map.

    Yield (map, worker) for each entry of `slots` while view.idle_maps() has a map.
    """
    contest = Contest(bench, list(jobs(bench, 6, replicas=3, case="fast network")))
    contest.require("makespan_s", 1.35, "blind")
    return str(contest)


@lab.test("basics", 20)
def reads_nearby(bench: Bench) -> str:
    """At most a fifth as many bytes cross racks as with `blind`, in at most 0.6 of its time.

    Prefer view.idle_maps(worker=...), then view.idle_maps(rack=...). Give every slot its local
    map before any slot takes another's.
    """
    contest = Contest(bench, list(jobs(bench, 6, replicas=2)))
    contest.require("cross_rack_bytes", 0.2, "blind")
    contest.require("makespan_s", 0.6, "blind")
    return str(contest)


@lab.test("trouble", 15)
def survives_crashes(bench: Bench) -> str:
    """With crashes, jobs take at most 1.15 times as long as with `locality`.

    A map can become idle again, and a holder of its split may be dead. Ask the view each time.
    """
    contest = Contest(bench, list(jobs(bench, 6, replicas=2, case="crashes")))
    contest.require("makespan_s", 1.15, "locality")
    return str(contest)


@lab.test("trouble", 15)
def helps_a_slow_rack(bench: Bench) -> str:
    """When one rack is slow, jobs take at most 1.3 times as long as with `locality`.

    Never reading across racks is not the answer. view.work_done tells who is falling behind.
    """
    contest = Contest(bench, list(jobs(bench, 8, case="slow rack")))
    contest.require("makespan_s", 1.3, "locality")
    return str(contest)


@lab.test("contest", 15)
def quieter_than_built_in(bench: Bench) -> str:
    """Half as many bytes cross racks as with the best built-in policy, at no cost in time.

    Near the end, a read from afar is often slower than waiting for the holder's slot.
    """
    contest = Contest(bench, list(jobs(bench, 12)))
    contest.require("cross_rack_bytes", 0.5, "locality", "delay")
    contest.require("makespan_s", 1.0, "locality", "delay")
    return str(contest)


@lab.test("contest", 20)
def faster_than_built_in(bench: Bench) -> str:
    """Jobs take at most 0.88 of the time that they take with the best built-in policy.

    Count the idle maps that wait for each holder. Help the longest queue, from its own rack.
    """
    contest = Contest(bench, list(jobs(bench, 16)))
    contest.require("makespan_s", 0.88, "locality", "delay")
    return str(contest)
