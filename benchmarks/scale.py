"""The simulator at the paper's sizes: python benchmarks/scale.py [--quick]

Each row is one `mrsim simulate sort` in a new process, with its start-up and summary.
"""

import json
import os
import subprocess
import sys

PAPER = "--cluster paper --input-size 1TB --maps 15000 --reduces 4000"
LARGE = "--machines 2000 --input-size 1TB --maps 200000 --reduces 5000"
TENFOLD = [
    "--machines 200 --input-size 128GB --maps 2000 --reduces 500",
    "--machines 200 --input-size 1280GB --maps 20000 --reduces 5000",
    "--machines 2000 --input-size 1280GB --maps 20000 --reduces 5000",
]
FAILING = " --fail-rate 0.05"


def measure(options):
    command = [sys.executable, "-m", "mrsim", "simulate", "sort", "--json", *options.split()]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        summary = json.load(child.stdout)
        usage = os.wait4(child.pid, 0)[2]
    peak_mb = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    print(
        f"| `{options}` | {summary['makespan_s']:,.0f} s | {summary['crashes']} "
        f"| {usage.ru_utime + usage.ru_stime:.1f} s | {peak_mb:.0f} MB |",
        flush=True,
    )


if __name__ == "__main__":
    print("| Options | Simulated | Crashes | CPU time | Peak memory |\n|---|---|---|---|---|")
    for options in [PAPER] if "--quick" in sys.argv else [PAPER, LARGE, *TENFOLD]:
        measure(options)
        measure(options + FAILING)
