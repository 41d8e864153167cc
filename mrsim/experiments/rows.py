"""From the outcomes of runs to tidy rows, to CSV, and to the notes that they call for."""

import csv
import io
from collections.abc import Iterable
from typing import Any

from mrsim.experiments.design import Arm, Design, label
from mrsim.experiments.folder import trace_name
from mrsim.experiments.runner import Trials
from mrsim.experiments.setups import Data, Setup
from mrsim.experiments.tally import Row
from mrsim.experiments.trial import Outcome, Trial
from mrsim.settings import Settings
from mrsim.units import format_bytes, plural

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
_EXPECTED_CRASHES = 3  # in a run, at the rate that a note suggests


def tidy_rows(
    design: Design, trials: Trials, predictions: Trials, outcomes: dict[str, Outcome]
) -> list[Row]:
    factors, rows = _factors(design), []
    for comparison in design.comparisons:
        for arm in comparison.arms:
            for seed in design.seeds:
                trial = trials[arm, seed]
                outcome, reference = outcomes[trial.key], trial.setup.reference
                right = reference and outcomes[Trial(reference, "local").key].output
                row = {"comparison": comparison.title, "arm": arm.name, "seed": seed}
                row |= factors[arm] | {
                    "correct": None if right is None else outcome.output == right
                }
                row["makespan_s"] = None if outcome.error else outcome.measures["makespan_s"]
                if predictions:
                    predicted = outcomes[predictions[arm, seed].key]
                    row["predicted_s"] = (
                        None if predicted.error else predicted.measures["makespan_s"]
                    )
                row |= {k: v for k, v in outcome.measures.items() if k not in row}
                row |= {"error": outcome.error, "run": trial.key}
                rows.append(
                    row | {"trace": trace_name(trial.key, trial.backend) if trial.traced else ""}
                )
    return rows


def _factors(design: Design) -> dict[Arm, Row]:
    """A column for each setting in which arms differ."""
    defaults, cells = Settings(), {}
    for arm in design.arms:
        params = {f"params.{k}": v for k, v in arm.values.get("params", {}).items()}
        cells[arm] = {k: v for k, v in arm.values.items() if k != "params"} | params
    columns: dict[Arm, Row] = {arm: {} for arm in design.arms}
    for name in dict.fromkeys(name for values in cells.values() for name in values):
        default = getattr(defaults, name, None)
        found = {arm: _cell(cells[arm].get(name, default), arm.labels.get(name)) for arm in cells}
        if name not in ("machines", "maps", "reduces") and len(set(found.values())) > 1:
            for arm, cell in found.items():  # every run reports those three, and counts `backups`
                columns[arm]["backup_policy" if name == "backups" else name] = cell
    return columns


def _cell(value: Any, level: str | None) -> Any:
    return value if isinstance(value, int | float | None) else level or label(value)


def to_csv(rows: Iterable[Row]) -> bytes:
    flat = [
        {key: value for key, value in row.items() if key != "counters"}
        | {f"counters.{name}": count for name, count in row.get("counters", {}).items()}
        for row in rows
    ]
    columns = list(dict.fromkeys(key for row in flat for key in row))
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows([_as_text(row.get(column)) for column in columns] for row in flat)
    return text.getvalue().encode(errors="backslashreplace")


def _as_text(cell: Any) -> Any:
    """A spreadsheet takes a cell that starts with an apostrophe for text, never for a formula."""
    risky = isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS)
    return f"'{cell}" if risky else cell


def about(design: Design, setups: dict[Arm, Setup], rows: list[Row]) -> str:
    """What the first arm ran, and what the tables' numbers are."""
    setup, row = setups[design.arms[0]], rows[0]
    work, size = setup.work, format_bytes(setup.work.size_bytes)
    if isinstance(work, Data):
        source = "made-up text" if work.input is None else "input"
        scale = setup.settings.get("scale", 1)
        size = f"{size} of {source}"
        size += f" that stands for {format_bytes(work.size_bytes * scale)}" * (scale != 1)
    else:
        size += " (sizes only)"
    shape = {"machines": "{:,} machines", "maps": "M = {:,}", "reduces": "R = {:,}"}
    same = [text.format(row[k]) for k, text in shape.items() if all(r[k] == row[k] for r in rows)]
    one_work = len({r["job"] for r in rows}) == len({_size(s) for s in setups.values()}) == 1
    what = ", ".join([f"{row['job']} on {size}"] * one_work + same)
    how = "Simulated" if row["simulated"] else "Measured"
    if len(design.seeds) == 1:
        return f"{how}: {what or 'various jobs'}. One seed gives no intervals, so nothing is clear (?)."
    return (
        f"{how}: {what or 'various jobs'}. Means of {len(design.seeds):,} seeds ± 95% intervals; "
        "? marks a difference that is not clear."
    )


def _size(setup: Setup) -> tuple[int, float]:
    return setup.work.size_bytes, setup.settings.get("scale", 1)


def notes_on(design: Design, rows: list[Row]) -> list[str]:
    notes = []
    if wrong := [row for row in rows if row["correct"] is False and not row["error"]]:
        notes.append(
            f"In {len(wrong):,} of {plural(len(rows), 'run')} the output differs from the local "
            f"backend's, first in {_place(wrong[0])}. If the job is not deterministic, "
            "`mrsim check JOB INPUT` finds out why."
        )
    if stopped := [row for row in rows if row["error"]]:
        notes.append(
            f"{len(stopped):,} of {plural(len(rows), 'run')} did not finish, and the means leave "
            f"them out. In {_place(stopped[0])}: {' '.join(stopped[0]['error'].split())}"
        )
    rates = [arm.values["fail_rate"] for arm in design.arms if "fail_rate" in arm.values]
    if rates and not any(
        row["crashes"] for row in rows if row["comparison"] == rows[0]["comparison"]
    ):
        rate = min(1, max(_EXPECTED_CRASHES / rows[0]["machines"], 0.05))
        notes.append(
            f"No machine crashed{' in the first table' * any(row['crashes'] for row in rows)}, so "
            f"it says nothing about crashes. On {plural(rows[0]['machines'], 'machine')}, "
            f"try --fail-rate {max(rate, min(1, 2 * rates[0])):.2g}."
        )
    return notes


def _place(row: Row) -> str:
    return f'"{row["arm"]}" with seed {row["seed"]}'
