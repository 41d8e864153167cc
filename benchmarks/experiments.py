"""The time of each named experiment as a user runs it, figure and report included.

python benchmarks/experiments.py [--backend tcp] [--quick] [NAME ...]
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time

NAMES = ["failures", "granularity", "locality", "backups", "combiner"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--backend", default="sim")
    parser.add_argument("--quick", action="store_true", help="two seeds")
    args = parser.parse_args()
    print("| Experiment | Rows | Correct | Time |\n|---|--:|--:|--:|")
    for name in args.names:
        command = [sys.executable, "-m", "mrsim", "experiment", name, "--json"]
        command += ["--backend", args.backend, *["--seeds", "2"] * args.quick]
        with tempfile.TemporaryDirectory() as folder:
            began_s = time.perf_counter()
            done = subprocess.run(command, cwd=folder, capture_output=True, check=True)
            took_s = time.perf_counter() - began_s
        runs = json.loads(done.stdout)["runs"]
        correct = sum(run["correct"] is True for run in runs)
        print(f"| `{name}` | {len(runs)} | {correct} | {took_s:.1f} s |", flush=True)


if __name__ == "__main__":
    main()
