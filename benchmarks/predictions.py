"""Predicted against measured makespans, on real hosts or on the test cluster.

    mrsim testbed -- python benchmarks/predictions.py FOLDER --picture docs/img/predicted.png

It calibrates, predicts every configuration, and only then measures each several times. All is
kept in FOLDER, so the same command goes on where the last one stopped.
"""

import argparse
import sys
import time
from contextlib import ExitStack
from functools import cache, partial
from itertools import combinations
from pathlib import Path
from statistics import median
from typing import NamedTuple

from predictions_cases import FINAL, MENDING, SAMPLE_MB, SAMPLE_SEED, jobs, write_text

import mrsim

SEPARATE = 1.05  # hardware separates two arms if this far apart, and their runs do not overlap


class Row(NamedTuple):
    group: str
    arm: str
    about: str
    predicted_s: float
    runs_s: list[float]

    @property
    def measured_s(self):
        return median(self.runs_s)

    @property
    def error(self):
        return self.predicted_s / self.measured_s - 1

    @property
    def spread(self):
        return (max(self.runs_s) - min(self.runs_s)) / self.measured_s


class Study:
    def __init__(self, folder, groups, repeats, workers):
        self.folder, self.repeats, self.workers, self.jobs = folder, repeats, workers, jobs()
        self.cases = {(g, arm): case for g, arms in groups.items() for arm, case in arms.items()}
        self.cluster = folder / "cluster.toml"

    def trace(self, key, run):
        return self.folder / f"{' - '.join(key)} - {run}.jsonl"

    def text(self, size_mb, seed=1):
        return self.folder / f"text-{size_mb}-{seed}.txt"

    def steps(self):
        """Each is the file that it makes, whether it is timed, and what makes it."""
        texts = [(SAMPLE_MB, SAMPLE_SEED), *{(size, 1) for _, size, _ in self.cases.values()}]
        for text in texts:
            yield self.text(*text), False, lambda path, text=text: write_text(path, *text)
        yield self.cluster, True, partial(self._calibrate, None)
        for name in dict.fromkeys(job for job, _, _ in self.cases.values()):
            yield self.folder / f"cost of {name}.txt", True, partial(self._calibrate, name)
        for run in ("predicted", *range(1, self.repeats + 1)):  # in rounds, so drift is shared
            for key in self.cases:
                yield self.trace(key, run), run != "predicted", partial(self._run, key, run)

    def _calibrate(self, name, path):
        if name is None:
            mrsim.calibrate(backend=self.workers(), output=path, overwrite=True)
            return
        sample = self.text(SAMPLE_MB, SAMPLE_SEED)
        files = {"cluster": self.cluster, "output": self.cluster}
        found = mrsim.calibrate(
            self.jobs[name], sample, backend=self.workers(), keep_pairs=False, **files
        )
        path.write_text(repr(found.cost))

    def _run(self, key, run, path):
        job, size_mb, settings = self.cases[key]
        backend = "sim" if run == "predicted" else self.workers()
        given = {"backend": backend, "cluster": self.cluster, "keep_pairs": False, **settings}
        mrsim.run(self.jobs[job], self.text(size_mb), **given).trace.save(path)

    def rows(self):
        for key, (job, size_mb, settings) in self.cases.items():
            paths = [self.trace(key, run) for run in ("predicted", *range(1, self.repeats + 1))]
            times_s = [mrsim.Trace.load(path).duration_s for path in paths if path.exists()]
            if len(times_s) > 1:
                about = f"{job} | {size_mb} | {settings['maps']} | {settings['reduces']}"
                yield Row(*key, about, times_s[0], times_s[1:])


def report(rows):
    print("| Question | Arm | Job | MB | M | R | Predicted, s | Measured, s | Spread | Error |")
    print("|---|---|---|--:|--:|--:|--:|--:|--:|--:|")
    for r in rows:
        figures = f"{r.predicted_s:.2f} | {r.measured_s:.2f} | {r.spread:.0%} | {r.error:+.1%}"
        print(f"| {r.group} | {r.arm} | {r.about} | {figures} |")
    errors, spreads = [abs(r.error) for r in rows], [r.spread for r in rows]
    print(f"\nError: {median(errors):.1%} at the median, {max(errors):.1%} at worst.")
    print(f"Spread, slowest less fastest run: {median(spreads):.1%} and {max(spreads):.1%}.")
    apart = [
        (a, b)
        for a, b in combinations(sorted(rows, key=lambda r: r.measured_s), 2)
        if a.group == b.group
        and max(a.runs_s) < min(b.runs_s)
        and a.measured_s * SEPARATE < b.measured_s
    ]
    wrong = [(a, b) for a, b in apart if a.predicted_s >= b.predicted_s]
    print(
        f"Hardware separates {len(apart)} pairs of arms; {len(wrong)} are predicted out of order."
    )
    for a, b in wrong:
        print(f"  {a.group}: {a.arm} was faster than {b.arm}")


def draw(rows, path):
    from mrsim.views import palette, style

    figure = style.new_figure(6.6, 6.2)
    ax = figure.add_subplot()
    ends = [0, 1.08 * max(time_s for r in rows for time_s in (r.predicted_s, *r.runs_s))]
    band = [0.9 * end for end in ends], [1.1 * end for end in ends]
    handles = [ax.fill_between(ends, *band, color=palette.RULE, alpha=0.5, lw=0, label="±10%")]
    ax.plot(ends, ends, color=palette.GREY, lw=1)
    groups = dict.fromkeys(r.group for r in rows)
    for group, colour, marker in zip(groups, palette.SERIES, "os^DvP<X", strict=False):
        own = [r for r in rows if r.group == group]
        predicted_s = [r.predicted_s for r in own]
        lows, highs = ([end(r.runs_s) for r in own] for end in (min, max))
        ax.hlines(predicted_s, lows, highs, color=colour, lw=1)
        measured_s = [r.measured_s for r in own]
        handles += ax.plot(measured_s, predicted_s, marker, color=colour, ms=6, label=group)
    ax.set(xlim=ends, ylim=ends)
    xlabel = "measured makespan (s): median, and range of the runs"
    style.style_axes(ax, xlabel, "predicted makespan (s)", grid="both")
    title = f"Predicted against measured, in {len(rows)} configurations"
    style.set_title(ax, title, style.legend_above(ax, handles))
    figure.save(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--hosts", default="testbed.hosts", help="four or more")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--quick", action="store_true", help="the configurations used for mending")
    parser.add_argument("--for-s", type=float, default=1e9, help="start no step after this long")
    parser.add_argument("--only", choices=["timed", "untimed"], help="stop at the other kind")
    parser.add_argument("--picture", type=Path)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    until_s = time.monotonic() + args.for_s
    with ExitStack() as stack:
        workers = cache(lambda: stack.enter_context(mrsim.TcpCluster(hosts=args.hosts)))
        study = Study(args.folder, MENDING if args.quick else FINAL, args.repeats, workers)
        for path, timed, make in study.steps():
            if path.exists():
                continue
            if time.monotonic() > until_s or args.only == ("untimed" if timed else "timed"):
                print(f"Stopped before {path.name}. Run this again to go on.", file=sys.stderr)
                break
            make(partial_path := path.with_suffix(".partial"))
            partial_path.replace(path)
    if rows := list(study.rows()):
        report(rows)
        if args.picture:
            draw(rows, args.picture)


if __name__ == "__main__":
    main()
