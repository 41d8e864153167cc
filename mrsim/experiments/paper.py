"""The `paper` experiment: section 5's times and rate curves beside the simulator's."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from msgspec.structs import replace

from mrsim import units
from mrsim.errors import MrsimError
from mrsim.experiments.design import Comparison
from mrsim.experiments.reporting.findings import percent
from mrsim.experiments.reporting.tables import NONE, Table, slowdown_cell
from mrsim.experiments.spec import NAMED, OF_SEEDS
from mrsim.experiments.stats import ArmRuns, Criteria, Effects
from mrsim.jobs.job import Job
from mrsim.runtime.api import run
from mrsim.trace.records import STREAMS

FILE = NAMED / "paper.toml"


class PaperRun(NamedTuple):
    """One of the paper's runs."""

    time_s: float  # in its text
    curve: str  # its name in the CSV file
    drawn_s: float  # where its figure says "Done": that clock leaves out the start-up
    fitted: bool


REPORTED = {
    "grep": PaperRun(150, "grep", 107.7, fitted=True),
    "sort": PaperRun(891, "normal", 839.4, fitted=True),
    "sort-no-backups": PaperRun(1283, "no_backups", 1235.4, fitted=True),
    "sort-killed": PaperRun(933, "killed", 886.2, fitted=False),
}
COLUMNS = ("run", "series", "t_s", "rate_mib_per_s")
_SLOWED = ("sort-no-backups", "sort-killed")
_SAME_RUNS = (*OF_SEEDS, "question", "title", "metrics")  # keys that change no arm

# For each arm and series: seconds since submission, and bytes a second.
Curves = dict[tuple[str, str], list[tuple[float, float]]]


def criteria(usual: Criteria) -> Criteria:
    """Each of the paper's times is one run, so it is set beside the median run, not the mean.

    Its one finding is what the kills cost, since the cluster was fitted to the other runs.
    """
    return replace(usual, median=True, findings=1)


def slowdown_in_paper(arm: str) -> float:
    return REPORTED[arm].time_s / REPORTED["sort"].time_s - 1


def paper_table(comparison: Comparison, arms: Mapping[str, ArmRuns], effects: Effects) -> Table:
    rows = []
    for name, paper in REPORTED.items():
        usual_s, tail_s = (arms[name].percentile(each) or math.nan for each in (50, 90))
        row = [name, *(f"{each:,.0f} s" for each in (paper.time_s, usual_s, tail_s))]
        row += [f"{usual_s / paper.time_s - 1:+z.1%}"]
        if name in _SLOWED:
            row += [f"{percent(slowdown_in_paper(name), True)}%"]
            row += [slowdown_cell(effects[name, "sort"])]
        else:
            row += [NONE, NONE]
        rows.append([*row, str(len(arms[name].runs)), "fitted" if paper.fitted else "predicted"])
    header = ["arm", "paper", "median", "p90", "error", "paper's slowdown", "mrsim's slowdown"]
    predicted = slowdown_cell(effects["sort-killed", "sort"]).strip(" ?")
    finding = (
        f"Killing 200 workers changes the simulated sort's time by {predicted} at the median, "
        f"where the paper measured {percent(slowdown_in_paper('sort-killed'), True)}% in one run."
    )
    details = (
        "Only sort-killed tests the model. The cluster was fitted to the other three runs, so "
        "their agreement is no evidence."
    )
    settings = f"{comparison.settings}; grep has R=1"
    return Table("", [*header, "seeds", "status"], rows, finding, details, settings)


def departure_note(given: Iterable[str]) -> str | None:
    """A note, if the caller's keywords make these other runs than the paper's."""
    if not (changed := [key for key in given if key not in _SAME_RUNS]):
        return None
    return (
        f"You set {', '.join(changed)}, so these are not the paper's runs, and its times and "
        "curves are left out."
    )


def read_curves(source: Any) -> Curves:
    """From the user's CSV file of the paper's Figures 2 and 3."""
    arms = {paper.curve: name for name, paper in REPORTED.items()}
    job = Job(_cells, input_format="csv", name="curves")
    curves: Curves = defaultdict(list)
    for _, row in run(job, source, backend="local", reduces=0).pairs():
        if missing := [column for column in COLUMNS if column not in row]:
            raise MrsimError(
                f"The curves have no column {missing[0]!r}. Give a CSV file with the columns "
                f"{', '.join(COLUMNS)}."
            )
        where = f"The curves' row {','.join(row.values())}"
        if row["run"] not in arms or row["series"] not in STREAMS:
            raise MrsimError(
                f"{where}: give a run from {', '.join(arms)}, and a series from "
                f"{', '.join(STREAMS)}."
            )
        try:
            drawn_s, rate = units.number(row["t_s"]), units.number(row["rate_mib_per_s"])
        except ValueError as error:
            raise MrsimError(f"{where}: for its time and its rate, {error}.") from None
        paper = REPORTED[arms[row["run"]]]
        point = drawn_s + paper.time_s - paper.drawn_s, rate * 2**20
        curves[arms[row["run"]], row["series"]].append(point)
    if not curves:
        raise MrsimError("The curves' file has no rows. Check --input.")
    return {key: sorted(points) for key, points in curves.items()}


def _cells(key: Any, row: dict[str, Any]) -> Iterator[tuple[None, dict[str, str]]]:
    yield None, {name.strip().lower(): str(cell).strip().lower() for name, cell in row.items()}
