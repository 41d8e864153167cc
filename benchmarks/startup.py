"""Start-up and the cost of a task, on `tcp` and on Dask's `distributed`, each with 2 workers.

    python benchmarks/startup.py [--quick]

Both count words. The cold start is a fresh Python process that imports the library, starts its
workers, runs a 1 kB job and shuts down. The tiny maps, of one line each, run on workers that are
already up. The two take turns, and the median counts.
"""

import argparse
import compileall
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

LINE = "the quick brown fox jumps over the lazy dog w{}\n"


def mapper(key, line):
    for word in line.split():
        yield word, 1


def reducer(word, counts):
    yield word, sum(counts)


def with_mrsim(path, maps):
    """Yields once when imported, once when its workers are up, and then the counts."""
    import mrsim

    job, run, open_cluster = (
        mrsim.Job(mapper, reducer, combiner=reducer),
        mrsim.run,
        mrsim.TcpCluster,
    )
    yield
    with open_cluster(machines=2, map_slots=1, reduce_slots=1) as cluster:
        if maps > 1:
            run(job, path, backend=cluster, maps=4)
        yield
        yield dict(run(job, path, backend=cluster, maps=maps).pairs())


def with_dask(path, maps):
    import dask.bag
    from distributed import Client, LocalCluster

    def count(partitions):
        lines = dask.bag.from_sequence(path.read_text().splitlines(), npartitions=partitions)
        return dict(lines.map(str.split).flatten().frequencies().compute())

    yield
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster):
        if maps > 1:
            count(4)
        yield
        yield count(maps)


def trial(system, path, maps):
    """In a process of its own. Prints the clock at each stage."""
    stages, clock = {"mrsim": with_mrsim, "dask": with_dask}[system](path, maps), []
    for _ in range(3):
        counts = next(stages)
        clock.append(time.time())
    stages.close()
    assert counts == Counter(path.read_text().split())
    print(json.dumps(clock))


def measure(system, path, maps):
    began = time.time()
    command = [sys.executable, __file__, "--trial", system, str(path), str(maps)]
    printed = subprocess.run(command, check=True, capture_output=True).stdout
    imported, up, answered = json.loads(printed)
    return {"process": time.time() - began, "imported": answered - imported, "up": answered - up}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="one trial of each")
    parser.add_argument("--trial", nargs=3, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.trial:
        return trial(given.trial[0], Path(given.trial[1]), int(given.trial[2]))
    for package in ("mrsim", "backends"):  # pip does this for Dask, but not for an editable install
        compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)
    cold = {"1 kB job, the whole process": "process", "1 kB job, from import to answer": "imported"}
    cases = [(21, 1, 5, cold), (2000, 2000, 3, {"2,000 tiny maps, after start-up": "up"})]
    print("| Case | mrsim (s) | Dask (s) | Times faster |\n|---|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as folder:
        for lines, maps, trials, rows in cases:
            path = Path(folder, "input.txt")
            path.write_text("".join(LINE.format(n % 10) for n in range(lines)))
            turns = [
                (measure("mrsim", path, maps), measure("dask", path, maps))
                for _ in range(1 if given.quick else trials)
            ]
            for title, key in rows.items():
                ours, theirs = (statistics.median(t[side][key] for t in turns) for side in (0, 1))
                print(f"| {title} | {ours:.2f} | {theirs:.2f} | {theirs / ours:.1f} |", flush=True)
    return None


if __name__ == "__main__":
    main()
