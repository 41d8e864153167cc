"""What a reader must know beside the tables: what ran, and what went wrong."""

from mrsim.experiments.design import Design
from mrsim.experiments.runner import Trials
from mrsim.experiments.setups import Sizes
from mrsim.experiments.tally import Row
from mrsim.experiments.trial import Trial
from mrsim.files import suggest
from mrsim.units import format_bytes, plural

_EXPECTED_CRASHES = 3  # in a run, at the rate that a note suggests
_SHAPE = {"machines": "{:,} machines", "maps": "M={:,}", "reduces": "R={:,}"}


def about(design: Design, trials: Trials, rows: list[Row]) -> str:
    """What the first table's arms have in common, and what the tables' numbers are."""
    firsts = [trials[arm, design.seeds[0]] for arm in design.comparisons[0].arms]
    rows = _of_first_table(design, rows)
    jobs, inputs = {row["job"] for row in rows}, {_input(trial) for trial in firsts}
    work = [" on ".join(next(iter(each)) for each in (jobs, inputs) if len(each) == 1)]
    shape = [text.format(rows[0][k]) for k, text in _SHAPE.items() if _same(rows, k)]
    what = ", ".join(filter(None, work + shape))
    how = "Simulated" if rows[0]["simulated"] else "Predicted, then measured"
    numbers = (
        f"Means of {len(design.seeds):,} seeds ± 95% intervals; ? marks an unclear difference."
        if len(design.seeds) > 1
        else "One seed gives no intervals, so no difference is clear (?)."
    )
    return f"{how}{': ' * bool(what)}{what}.\n{numbers}"


def _input(trial: Trial) -> str:
    work, scale = trial.setup.work, trial.setup.settings.get("scale", 1)
    if isinstance(work, Sizes):
        return f"{format_bytes(work.size_bytes * scale)} (sizes only)"
    real = f"{format_bytes(work.size_bytes)} of {'made-up text' if work.input is None else 'input'}"
    return real if scale == 1 else f"{real} scaled to {format_bytes(work.size_bytes * scale)}"


def notes_on(design: Design, rows: list[Row]) -> list[str]:
    notes, runs = [], plural(len(rows), "run")
    if wrong := [row for row in rows if row["correct"] is False and not row["error"]]:
        notes.append(
            f"In {len(wrong):,} of {runs} the output differs from the local backend's, first in "
            f"{_place(wrong[0])}. If the job is not deterministic, `mrsim check JOB INPUT` "
            "finds out why."
        )
    if stopped := [row for row in rows if row["error"]]:
        notes.append(
            f"{len(stopped):,} of {runs} did not finish, and the means leave them out. "
            f"In {_place(stopped[0])}: {' '.join(stopped[0]['error'].split())}"
        )
    counted = {f"counters.{name}" for row in rows for name in row["counters"]}
    for name in dict.fromkeys(name for each in design.comparisons for name in each.metrics):
        if name.startswith("counters.") and counted and name not in counted:
            notes.append(f"No run counted {name}, so it shows as 0. {suggest(name, counted)}")
    arms = design.comparisons[0].arms
    rates = [arm.values["fail_rate"] for arm in arms if arm.values.get("fail_rate") is not None]
    if rates and not any(row["crashes"] for row in _of_first_table(design, rows)):
        machines = rows[0]["machines"]
        rate = min(1, max(_EXPECTED_CRASHES / machines, 2 * max(rates), 0.01))
        where = " in the first table" if any(row["crashes"] for row in rows) else ""
        notes.append(
            f"No machine crashed{where}. On {plural(machines, 'machine')}, try "
            f"--fail-rate {rate:.2g}."
        )
    return notes


def _of_first_table(design: Design, rows: list[Row]) -> list[Row]:
    return rows[: len(design.comparisons[0].arms) * len(design.seeds)]


def _same(rows: list[Row], key: str) -> bool:
    return all(row[key] == rows[0][key] for row in rows)


def _place(row: Row) -> str:
    return f'"{row["arm"]}" with seed {row["seed"]}'
