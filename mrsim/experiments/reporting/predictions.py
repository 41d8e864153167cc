"""Notes on an experiment on real workers: how near the predictions came, and what that is worth."""

from collections.abc import Iterator
from statistics import fmean, median

from msgspec.structs import replace

from mrsim.calibration.drift import busy_note
from mrsim.experiments.records import RunOutcome, RunRecord
from mrsim.experiments.reporting.findings import percent
from mrsim.experiments.stats import ArmRuns
from mrsim.trace import Trace
from mrsim.trace.difference import MISS, differences_in_words, differences_s
from mrsim.trace.imposed import imposed
from mrsim.units import format_seconds, plural

LEAST_S = 1.0  # a real run that is shorter is mostly noise
MOST_MISSES = 3
_DRIFT = 0.03  # a smaller change of speed is not worth a note

PredictedAndMeasured = tuple[RunOutcome, RunOutcome]  # one run, predicted and measured


def prediction_notes(
    records: list[RunRecord],
    pairs: dict[str, list[PredictedAndMeasured]],
    traces: list[Trace],
    repeats: int,
) -> Iterator[str]:
    """`pairs` are each arm's runs, and `repeats` is how often each read its input."""
    arms = [ArmRuns(arm, "", [run for run in records if run.arm == arm]) for arm in pairs]
    errors = {arm: abs(error) for arm in arms if (error := arm.prediction_error) is not None}
    if errors:
        yield from _errors(errors, pairs)
    measured = list({run.key: run for each in pairs.values() for _, run in each}.values())
    headers = [trace.header for trace in traces]
    usual_s = median(run.measures.makespan_s for run in measured)
    if usual_s < LEAST_S and not any(header.emulation for header in headers):
        remedy = ", or leave out --seeds to have it repeated" * (repeats == 1)
        yield (
            f"The usual run took {format_seconds(usual_s)}, which is too short to measure well. "
            f"Give more input{remedy}."
        )
    if repeats > 1:
        yield f"The input is too small to time, so each run reads it {repeats} times over."
    yield from _drift([run.speed for run in measured if run.speed])
    shares = [median(run.core_share for run in measured)]
    shares += [
        header.cluster.overheads.core_share for header in headers if header.cluster.overheads
    ]
    if note := busy_note("The machine was", min(shares)):
        yield note
    # Only one seed's traces are kept, and another seed may have drawn a straggler.
    faults = tuple(fault for run in measured for fault in run.faults)
    if note := imposed(*(replace(header, faults=header.faults + faults) for header in headers)):
        yield note


def _errors(
    errors: dict[ArmRuns, float], pairs: dict[str, list[PredictedAndMeasured]]
) -> Iterator[str]:
    wrong = [arm for arm in errors if (ends := arm.error_interval) and ends[0] * ends[1] > 0]
    if not (judged := sum(bool(arm.error_interval) for arm in errors)):
        verdict = "One seed cannot tell noise from a wrong model. Give more --seeds."
    elif not wrong:
        verdict = "That may be noise: no arm's 95% interval leaves out zero."
    else:
        verdict = (
            f"Of {plural(judged, 'arm')}, {len(wrong)} {'has' if len(wrong) == 1 else 'have'} "
            "an error that noise does not explain: its 95% interval leaves out zero."
        )
    yield (
        f"An arm's mean is predicted to {median(errors.values()):.1%} at the median and "
        f"{max(errors.values()):.1%} at worst. {verdict}"
    )
    sentences: dict[str, str] = {}
    for arm in sorted(errors, key=lambda arm: (arm not in wrong, -errors[arm])):
        paths = [(a.causes_s, b.causes_s) for a, b in pairs[arm.name] if a.causes_s and b.causes_s]
        if errors[arm] > MISS and paths:  # arms that share their runs are named once
            noise = "" if arm in wrong else ", perhaps noise"
            size = f"{percent(arm.prediction_error or 0, signed=True)}%{noise}"
            sentences.setdefault(
                differences_in_words(differences_s(paths)), f'"{arm.name}" ({size})'
            )
    if misses := [f"in {arm}, {text}" for text, arm in sentences.items()][:MOST_MISSES]:
        yield f"On the critical path: {'; '.join(misses)}."


def _drift(speeds: list[float]) -> Iterator[str]:
    if speeds and max(abs(speed - 1) for speed in speeds) > _DRIFT:
        low, usual, high = (percent(f(speeds) - 1, signed=True) for f in (min, fmean, max))
        yield (
            f"A probe before each run found the cores' speed from {low}% to {high}% of that at "
            f"the start, and {usual}% in the mean. The job's tasks are timed again between seeds."
        )
