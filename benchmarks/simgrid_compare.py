"""mrsim's merged flows beside a SimGrid model of the same jobs, and beside its own exact flows.

    python benchmarks/simgrid_compare.py accuracy|speed|faults [--quick]

SimGrid's binding (Debian's python3-simgrid) must import in the Python that --python names.
"""

import argparse
import json
import subprocess
import time
from pathlib import Path
from random import Random
from statistics import mean, median

import msgspec

import mrsim

SPLIT_BYTES = 64_000_000
BOUNDS = {
    "disk": {"disk_bytes_per_s": 60e6},
    "link": {"link_bytes_per_s": 30e6, "oversubscription": 1},
    "core": {"oversubscription": 20},
    "cpu": {},
}
FAST = {"disk_bytes_per_s": 1e9, "link_bytes_per_s": 250e6, "oversubscription": 2}


def scenario(seed, sizes=(16, 24, 32, 48), output_replicas=1):
    """What binds the job, its workload, and its settings."""
    rng, bound = Random(seed), list(BOUNDS)[seed % len(BOUNDS)]
    machines = rng.choice(sizes)
    cluster = mrsim.Cluster.uniform(
        machines,
        rng.choice([2, 4]),
        reduce_slots=rng.choice([1, 2]),
        output_replicas=output_replicas,
        **FAST | BOUNDS[bound],
    )
    s_per_mb = 0.1 if bound == "cpu" else rng.choice([0.002, 0.01])
    workload = mrsim.Workload(
        map_s_per_mb=s_per_mb,
        reduce_s_per_mb=s_per_mb,
        shuffle_ratio=rng.choice([0.3, 1, 1]),
        output_ratio=rng.choice([0.1, 1]),
        key_skew=rng.choice([0, 0, 0.8, 1]),
        keys=10**6,
        split_spread=rng.choice([0, 0.3]),
    )
    maps, reduces = machines * rng.choice([4, 8]), round(machines * rng.choice([0.25, 1, 2]))
    return bound, workload, {"cluster": cluster, "maps": maps, "reduces": reduces, "seed": seed}


def ours(workload, settings, **more):
    began_s = time.process_time()
    options = {"placement": "locality", "backups": "none", "flows": "merged"} | settings | more
    result = mrsim.simulate(workload, settings["maps"] * SPLIT_BYTES, **options)
    return result, time.process_time() - began_s


def theirs(args, workload, result, same_places=True):
    """SimGrid gets the machines, sizes and replicas, perhaps where each task ran, and no times."""
    cluster, spec = result.trace.header.cluster, result.trace.header.spec
    seed = result.trace.header.settings.get("seed", 0)
    numbers = {machine.name: n for n, machine in enumerate(cluster.machines)}
    job = msgspec.to_builtins(cluster) | msgspec.to_builtins(workload)
    job["uplinks"] = {link.between[0]: link.bytes_per_s for link in cluster.switch_links()}
    job["holders"] = [[numbers[name] for name in holders] for holders in spec.replicas]
    job["splits"] = workload.split_bytes(spec.maps * SPLIT_BYTES, spec.maps, seed)
    job["shares"] = workload.partition_shares(spec.reduces, seed).tolist()
    placed = {kind: [[] for _ in numbers] for kind in ("map", "reduce")}
    for row in result.trace.attempts().values():
        placed[row.kind][numbers[row.worker]].append(int(row.task.partition("-")[2]))
    job["placed"] = placed if same_places else None
    job["most_cpu_s"] = args.most_cpu_s
    command = [args.python, str(Path(__file__).with_name("simgrid_model.py"))]
    run = subprocess.run(command, input=json.dumps(job), text=True, capture_output=True)
    if run.returncode:
        raise SystemExit(f"The SimGrid model failed:\n{run.stderr}")
    return json.loads(run.stdout)


def print_differences(differences):
    print("| Scenarios | Count | Median difference | Worst |\n|---|---|---|---|")
    for group, values in differences.items():
        sizes = [abs(value) for value in values]
        print(f"| {group} | {len(values)} | {median(sizes):.1%} | {max(values, key=abs):+.1%} |")


def accuracy(args):
    differences = {}
    for seed in range(args.seed, args.seed + (8 if args.quick else 40)):
        bound, workload, settings = scenario(seed)
        result, _ = ours(workload, settings)
        same, own = (
            result.makespan_s / theirs(args, workload, result, places)["makespan_s"] - 1
            for places in (True, False)
        )
        for group in ("all", f"bound by {bound}", *["with key skew"] * bool(workload.key_skew)):
            differences.setdefault(group, []).append(same)
        differences.setdefault("with SimGrid placing the tasks itself", []).append(own)
    print_differences(dict(sorted(differences.items())))


def speed(args):
    print("| Machines | Transfers in SimGrid | SimGrid | mrsim | Ratio | Makespans differ by |")
    print("|---|---|---|---|---|---|")
    workload = mrsim.Workload(split_spread=0.1)
    ours(workload, {"maps": 1})  # imports are counted against neither
    for machines in args.machines or ((32, 64) if args.quick else (64, 128, 256)):
        cluster = mrsim.Cluster.uniform(machines, output_replicas=1)
        settings = {"cluster": cluster, "maps": 8 * machines, "reduces": 2 * machines}
        result, cpu_s = ours(workload, settings)
        peer = theirs(args, workload, result)
        over, differ = "over ", "SimGrid was stopped"
        if peer["makespan_s"]:
            over, differ = "", f"{result.makespan_s / peer['makespan_s'] - 1:+.1%}"
        print(
            f"| {machines} | {over}{peer['transfers']:,} | {over}{peer['cpu_s']:.1f} s "
            f"| {cpu_s:.2f} s | {over}{peer['cpu_s'] / cpu_s:.0f} | {differ} |",
            flush=True,
        )


def faults(args):
    """Merged against exact flows, with crashes, stragglers and backups, in the mean over seeds."""
    trouble = {"fail_rate": 0.1, "straggler_rate": 0.1, "backups": "paper"}
    differences = []
    for number in range(args.seed, args.seed + (4 if args.quick else 12)):
        _, workload, settings = scenario(number, sizes=(12, 16), output_replicas=2)
        merged, exact = (
            mean(
                ours(workload, settings, flows=flows, seed=seed, **trouble)[0].makespan_s
                for seed in range(4 if args.quick else 16)
            )
            for flows in ("merged", "exact")
        )
        differences.append(merged / exact - 1)
    print_differences({"with faults": differences})


if __name__ == "__main__":
    parts = {part.__name__: part for part in (accuracy, speed, faults)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--seed", type=int, default=1000, help="of the first scenario")
    parser.add_argument("--machines", type=int, nargs="+", help="sizes for `speed`")
    parser.add_argument("--most-cpu-s", type=float, default=120, help="then SimGrid is stopped")
    parser.add_argument("--python", default="/usr/bin/python3")
    arguments = parser.parse_args()
    parts[arguments.part](arguments)
