"""How large reports are, how soon they open, and how soon the playground redraws.

Needs Playwright and chromium. `--quick` leaves out the largest job.
"""

import shutil
import sys
import time
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright

import mrsim

PAPER = {"input_size": "1TB", "cluster": "paper", "fail_rate": 0.02}
JOBS = {
    "40 machines, M = 300": {"input_size": "20GB", "machines": 40, "fail_rate": 0.05},
    "The paper's sort, M = 15,000": PAPER | {"maps": 15_000, "reduces": 4_000},
    "M = 200,000, R = 5,000": PAPER | {"maps": 200_000, "reduces": 5_000},
}
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def write(result, path):
    result.report().save(path)


def visit(browser, path):
    page = browser.new_page()
    page.goto(path.as_uri())
    page.wait_for_selector("#readout:has-text('At')")  # it is written after the first drawing
    page.close()


def reports(jobs):
    print("| Report of | Size | Written in | Opens in |\n|---|--:|--:|--:|")
    with TemporaryDirectory() as folder, sync_playwright() as driver:
        path = Path(folder, "report.html")
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        for name, settings in jobs:
            write_s = seconds(partial(write, mrsim.simulate("sort", **settings), path))
            open_s = median(seconds(partial(visit, browser, path)) for _ in range(3))
            size_mb = path.stat().st_size / 1e6
            print(f"| {name} | {size_mb:.1f} MB | {write_s:.1f} s | {open_s:.1f} s |")


def playground():
    print("\n| Playground | Median redraw | Slowest |\n|---|--:|--:|")
    largest = {"machines": 40, "maps": 200, "reduces": 30, "fail_rate": 0.5, "straggler_rate": 0.5}
    for name, settings in (("As it opens", {}), ("Every slider at its greatest", largest)):
        toy = mrsim.playground(**settings)
        toy.crash.value = "m1"  # each redraw now takes two runs: with this crash, and without
        times = [seconds(partial(setattr, toy.controls["seed"], "value", n)) for n in range(2, 12)]
        print(f"| {name} | {median(times):.2f} s | {max(times):.2f} s |")


if __name__ == "__main__":
    reports(list(JOBS.items())[: 2 if "--quick" in sys.argv else None])
    playground()
