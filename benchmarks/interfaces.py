"""Each feature from the shell, a script and a notebook, at its usual size and at ten times that.

    python benchmarks/interfaces.py [FEATURE ...]

The shell and the script are timed as whole processes. A notebook's cell is timed in a kernel that
has already run other cells, and includes the display of its result.
"""

import contextlib
import itertools
import json
import random
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from jupyter_client.manager import start_new_kernel

import mrsim

# What to type in the shell, and in Python. {n} is 1 or 10.
FEATURES = {
    **{
        f"run on {backend}, {{n}} x 3 MB": (
            f"run index text{{n}} -o out --backend {backend}",
            f"mrsim.run('index', 'text{{n}}', backend='{backend}')",
        )
        for backend in ("local", "sim", "tcp")
    },
    "run on CSV, {n} x 50,000 rows": (
        "run pay.py pay{n}.csv -o out",
        "mrsim.run('pay.py', 'pay{n}.csv')",
    ),
    "streaming, {n} x 3 MB": (
        "streaming -input text{n} -output out -mapper cat -reducer uniq",
        "from mrsim import streaming\n"
        "streaming.run('-input text{n} -output out -mapper cat -reducer uniq'.split())",
    ),
    "check, {n} x 3 MB": ("check index text{n}", "mrsim.check('index', 'text{n}')"),
    "simulate, {n} x 50 GB on 70 machines": (
        "simulate wordcount --input-size {size} --machines 70 --fail-rate 0.03",
        "mrsim.simulate('wordcount', '{size}', machines=70, fail_rate=0.03)",
    ),
    "experiment, {n} x 3 seeds": (
        "experiment combiner --seeds {seeds} -o out",
        "mrsim.experiment('combiner', seeds={seeds})",
    ),
    "story from a trace of {n} x 50 GB": (
        "report run{n}.jsonl --story map-3",
        "mrsim.Trace.load('run{n}.jsonl').story('map-3')",
    ),
    "timeline of that trace": (
        "report run{n}.jsonl -o out.png",
        "mrsim.Trace.load('run{n}.jsonl').plot().save('out.png')",
    ),
    "report of that trace": (
        "report run{n}.jsonl -o out.html",
        "mrsim.Trace.load('run{n}.jsonl').report().save('out.html')",
    ),
    "queue, {n} x 100 jobs of a SWIM trace": (
        "queue jobs{n}.tsv --sharing fair --no-alone",
        "mrsim.queue('jobs{n}.tsv', sharing='fair', alone=False)",
    ),
    "queue on tcp, {n} x 2 jobs of 0.5 MB": (
        "queue jobs{n}.toml --backend tcp --machines 2",
        "mrsim.queue('jobs{n}.toml', backend='tcp', machines=2)",
    ),
    "emulate {n} x 1 GB on 8 workers, in 3 s": (
        "simulate sort --input-size {n}GB --machines 8 --backend tcp --wall-s 3",
        "mrsim.simulate('sort', '{n}GB', machines=8, backend='tcp', wall_s=3)",
    ),
    "explore, {n} x 500 random schedules": (
        "explore coordinator.py --max-faults 0 --samples {samples}",
        "mrsim.explore('coordinator.py', max_faults=0, samples={samples})",
    ),
    "diagram of a schedule of {n} x 10 maps": (
        "explore miscounts.py --replay schedule{n}.json -o out.json",
        "mrsim.explore('miscounts.py', replay='schedule{n}.json').diagram().save('out.html')",
    ),
}
START_UP = {
    "`import mrsim`": ["-c", "import mrsim"],
    "`from mrsim import run`": ["-c", "from mrsim import run"],
    "`mrsim --help`": ["-m", "mrsim", "--help"],
    "`import numpy, matplotlib.pyplot`": ["-c", "import numpy, matplotlib.pyplot"],
}
COORDINATOR = Path(__file__).resolve().parents[1] / "tests/solutions/coordinator/coordinator.py"
PAY = """input_format = "csv"
def mapper(file, row):
    yield row["team"], int(row["pay"])
def reducer(team, amounts):
    yield team, max(amounts)
"""


def sizes(n):
    return {"n": n, "size": f"{50 * n}GB", "seeds": 3 * n, "samples": 500 * n}


def make_inputs(n):
    rng = random.Random(n)
    words = ["".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 9))) for _ in range(50_000)]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
    Path(f"text{n}").mkdir()
    for number in range(6 * n):
        lines = (" ".join(rng.choices(words, cum_weights=weights, k=10)) for _ in range(7700))
        Path(f"text{n}", f"{number}.txt").write_text("\n".join(lines))
    rows = (f"{i},{rng.choice(words[:300])},{rng.randrange(9999)}\n" for i in range(50_000 * n))
    Path(f"pay{n}.csv").write_text("id,team,pay\n" + "".join(rows))
    size = sizes(n)["size"]
    mrsim.simulate("wordcount", size, machines=70, fail_rate=0.03, trace=f"run{n}.jsonl")
    sizes_bytes = (int(rng.paretovariate(0.9) * 5e7) % 10**11 for _ in range(100 * n))
    jobs = (f"job{i}\t{10 * i}\t10\t{b}\t{b // 5}\t{b // 9}\n" for i, b in enumerate(sizes_bytes))
    Path(f"jobs{n}.tsv").write_text("".join(jobs))
    Path(f"jobs{n}.toml").write_text('[[job]]\njob = "index"\ninput = "text1/0.txt"\n' * 2 * n)
    shape = {"workers": [{}] * 4, "map_beats": [1] * 10 * n, "reduce_beats": [1, 1]}
    schedule = {"type": "mrsim-schedule", "version": 1, "shape": shape, "steps": []}
    Path(f"schedule{n}.json").write_text(json.dumps(schedule))


def timed(action, *arguments):
    shutil.rmtree("out", ignore_errors=True)
    for old in Path().glob("out.*"):
        old.unlink()
    started = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - started


def python(*words):
    done = subprocess.run([sys.executable, *words], capture_output=True, text=True)
    assert done.returncode == 0 or "Broken rule" in done.stdout, done.stderr


def main(wanted):
    print("| Start-up, best of five | Seconds |\n|---|--:|")
    for name, words in START_UP.items():
        print(f"| {name} | {min(timed(python, *words) for _ in range(5)):.2f} |")
    Path("pay.py").write_text(PAY)
    shutil.copy(COORDINATOR, "coordinator.py")
    # Its bug shows only at Finish, so the diagram has the whole job.
    miscounts = COORDINATOR.read_text().replace("total.update(counters)", "total = counters")
    Path("miscounts.py").write_text(miscounts)
    for n in (1, 10):
        make_inputs(n)
    manager, kernel = start_new_kernel(stderr=subprocess.DEVNULL)

    def cell(code):
        reply = kernel.execute_interactive(code, output_hook=lambda message: None)
        assert reply["content"]["status"] == "ok", reply["content"]

    try:
        cell("import mrsim")
        print("\n| Seconds at n = 1 and n = 10 | Shell | Script | Notebook |\n|---|--:|--:|--:|")
        for name, (shell, code) in FEATURES.items():
            if wanted and name.split()[0].strip(",") not in wanted:
                continue
            seconds = [
                (
                    timed(python, "-m", "mrsim", *shlex.split(shell.format(**size))),
                    timed(python, "-c", f"import mrsim\n{code.format(**size)}"),
                    timed(cell, code.format(**size)),
                )
                for size in map(sizes, (1, 10))
            ]
            cells = (f"{small:.1f}, {large:.1f}" for small, large in zip(*seconds, strict=True))
            print(f"| {name.format(n='n')} | {' | '.join(cells)} |", flush=True)
    finally:
        manager.shutdown_kernel(now=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        main(sys.argv[1:])
