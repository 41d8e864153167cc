"""What `--scale` makes of a real job's sizes.

With a scale of 1,000, each split stands for one that is 1,000 times as large. Its input and its
calls of the mapper grow by that factor, but its output may not. A combiner leaves one pair for each
distinct key, and a larger text has ever fewer new words. So the job is run on parts of its input
of several sizes, and each quantity's growth is continued to the size that the split stands for.

Growth is described by its slope on log-log axes: 1 where output is proportional to input, as in a
sort, and 0 where every key has been seen. For words the slope starts near 1 and falls slowly. The
slope is continued along a logistic curve, which fits all three cases and stays between 0 and 1.

Values that no combiner merges never stop growing, however few the keys are. Where they make up much
of a quantity, that share grows in proportion, and only the rest follows the keys.
"""

import math
import pickle
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import msgspec

from mrsim.core.names import MAP, REDUCE, Attempt, Task
from mrsim.datapath.plan import Plan
from mrsim.datapath.store import OutputStore
from mrsim.formats.readers import format_for
from mrsim.formats.splits import Split, cut
from mrsim.jobs.cost import Cost
from mrsim.runtime.inprocess import InProcess
from mrsim.runtime.result import JobFailed
from mrsim.system.scratch import new_scratch
from mrsim.usercode.errors import TaskError
from mrsim.usercode.fingerprint import fingerprint
from mrsim.usercode.timeout import TaskTimeout

LARGEST_PART_BYTES = 4_000_000
DIVISORS = (1, 4, 16, 64, 256)  # of the largest part, for the sizes that are tried
PARTS_OF_A_SIZE, REAL_SPLITS = 32, 16  # the most that are tried
LEAST_LINEAR_SHARE = 1 / 3  # a smaller one is more likely the greater length of rare keys


class Scaling(NamedTuple):
    """How many simulated bytes or records each real one stands for."""

    input: float
    shuffle: float
    shuffle_records: float
    output: float
    output_records: float

    @classmethod
    def even(cls, scale: float) -> "Scaling":
        return cls(scale, scale, scale, scale, scale)

    def applied_to(self, cost: Cost) -> Cost:
        """The price of each real byte and record, for all those that it stands for."""
        return msgspec.structs.replace(
            cost,
            map_s_per_byte=cost.map_s_per_byte * self.input,
            map_s_per_record=cost.map_s_per_record * self.input,
            map_s_per_pair=cost.map_s_per_pair * self.input,
            map_s_per_byte_out=cost.map_s_per_byte_out * self.shuffle,
            map_s_per_pair_out=cost.map_s_per_pair_out * self.shuffle_records,
            map_s_per_growth=cost.map_s_per_growth * self.input,
            reduce_s_per_merge=cost.reduce_s_per_merge * self.shuffle_records,
            reduce_s_per_fan_in=cost.reduce_s_per_fan_in * self.shuffle_records,
            map_s_per_sort=cost.map_s_per_sort * self.shuffle_records,
            reduce_s_per_sort=cost.reduce_s_per_sort * self.shuffle_records,
            reduce_s_per_growth=cost.reduce_s_per_growth * self.shuffle_records,
            reduce_s_per_byte=cost.reduce_s_per_byte * self.shuffle,
            reduce_s_per_record=cost.reduce_s_per_record * self.shuffle_records,
            reduce_s_per_pair=cost.reduce_s_per_pair * self.output_records,
        )


class _Yield(NamedTuple):
    """What the job makes of one part of its input, in the mean."""

    input: float
    keys: float
    shuffle: float
    shuffle_records: float
    output: float
    output_records: float


_measured: dict[str, Scaling] = {}  # an experiment asks again for each seed


def measure_scaling(plan: Plan, store: OutputStore, scale: float) -> Scaling:
    if scale == 1 or not plan.program.reduces:
        return Scaling.even(scale)
    key = fingerprint((plan.program, pickle.dumps(plan.splits), scale))  # bytes are quick to read
    if key not in _measured:
        if len(_measured) >= 64:
            _measured.clear()
        _measured[key] = _measure(plan, store, scale)
    return _measured[key]


def _measure(plan: Plan, store: OutputStore, scale: float) -> Scaling:
    total_bytes = sum(split.size_bytes for split in plan.splits)
    job, fewest = plan.program.job, max(1, math.ceil(total_bytes / LARGEST_PART_BYTES))
    # With one partition, so that no part pays for the headers of R nearly empty blocks.
    whole = replace(plan.program, job=replace(job, partitioner=None), reduces=1, cuts=())
    span_files = format_for(job.input_format).span_files
    cuttings = (cut(plan.sources, fewest * divisor, span_files) for divisor in DIVISORS)
    by_count = {len(parts): parts for parts in cuttings}  # few records allow few cuts
    tried = [
        _try(
            replace(plan, program=whole, splits=_some(parts, min(divisor, PARTS_OF_A_SIZE))), store
        )
        for divisor, parts in zip(DIVISORS, by_count.values(), strict=False)
    ]
    points = sorted({point.input: point for point in tried if point}.values())
    real = _try(replace(plan, splits=_some(plan.splits, REAL_SPLITS)), store, reduce=False)
    if len(points) < 2 or not real:
        return Scaling.even(scale)
    inputs, keys, shuffles, shuffle_records, outputs, output_records = zip(*points, strict=True)

    def of_a_map(amounts: Sequence[float], now: float) -> float:
        """The real output is the base, since the headers of its blocks do not grow."""
        before, after = (grown(inputs, keys, amounts, real.input * by) for by in (1, scale))
        return max(1 + (after - before) / now, min(1, scale)) if now and after else scale

    def of_the_job(amounts: Sequence[float]) -> float:
        before, after = (grown(inputs, keys, amounts, total_bytes * by) for by in (1, scale))
        return after / before if before else scale

    return Scaling(
        scale,
        of_a_map(shuffles, real.shuffle),
        of_a_map(shuffle_records, real.shuffle_records),
        of_the_job(outputs),
        of_the_job(output_records),
    )


def _some(parts: list[Split], most: int) -> list[Split]:
    """A few of the parts, from all over the input."""
    count = min(len(parts), most)
    return [parts[n * len(parts) // count] for n in range(count)]


def _try(plan: Plan, store: OutputStore, reduce: bool = True) -> _Yield | None:
    """Map each of the plan's splits, and reduce its output alone. None if no map works."""
    import numpy as np

    with new_scratch() as scratch:
        rows = [
            row for n in range(len(plan.splits)) if (row := _run(plan, store, scratch, n, reduce))
        ]
    return _Yield(*np.mean(rows, axis=0).tolist()) if rows else None


def _run(plan: Plan, store: OutputStore, scratch: Path, index: int, reduce: bool) -> _Yield | None:
    tasks = InProcess(plan, store, scratch / str(index))
    source, sizes = Attempt(Task(MAP, index), 1), None
    try:
        mapped = tasks.run_map(source)
        pairs = mapped.records_out
        sizes = _Yield(mapped.bytes_in, pairs, mapped.bytes_out, pairs, 0, 0)
        if reduce:
            reduced = tasks.run_reduce(Attempt(Task(REDUCE, 0), 1), [source])
            sizes = sizes._replace(
                keys=reduced.counters["reduce_input_groups"],
                output=reduced.bytes_out,
                output_records=reduced.records_out,
            )
    except TaskTimeout as timeout:  # the job has not started, so there is no trace to close
        raise JobFailed(f"On a sample for --scale, {timeout}") from None
    except TaskError:
        pass  # The real attempts report it. A reducer may also rightly need all of its input.
    return sizes if sizes and sizes.input else None


def grown(
    inputs: Sequence[float], keys: Sequence[float], amounts: Sequence[float], size: float
) -> float:
    """The amount at an input of this size, from those at rising `inputs`. 0 if they show none."""
    import numpy as np

    if size > inputs[-1] and all(amounts[-3:]) and all(keys[-3:]):
        # As fractions of the largest part's: amount = share * input + (1 - share) * keys.
        x, k, y = (np.array(each[-3:]) / each[-1] for each in (inputs, keys, amounts))
        [share], *_ = np.linalg.lstsq(((x - k) / y)[:, None], (y - k) / y, rcond=None)
        if (share := min(1.0, float(share))) >= LEAST_LINEAR_SHARE:
            with_keys = _continued(inputs, keys, size) / keys[-1]
            return amounts[-1] * (share * size / inputs[-1] + (1 - share) * with_keys)
    return _continued(inputs, amounts, size)


def _continued(inputs: Sequence[float], amounts: Sequence[float], size: float) -> float:
    import numpy as np

    known = [point for point in zip(inputs, amounts, strict=True) if point[1]]
    if len(known) < 2:
        return 0.0
    xs, ys = np.log(known).T
    x, slopes = math.log(size), np.diff(ys) / np.diff(xs)
    if x <= xs[-1]:
        return math.exp(np.interp(x, xs, ys) + min(0, x - xs[0]) * np.clip(slopes[0], 0, 1))
    # A logistic curve is a straight line in the slope's log-odds.
    slopes, middles = np.clip(slopes, 1e-4, 1 - 1e-4), (xs[1:] + xs[:-1]) / 2
    odds = np.log(slopes / (1 - slopes))
    change = np.clip(np.polyfit(middles, odds, 1)[0], -1, 1) if len(odds) > 1 else 0
    steps = np.linspace(xs[-1], x, 64)
    ahead = 1 / (1 + np.exp(-odds[-1] - change * (steps - middles[-1])))
    return math.exp(ys[-1] + ahead.mean() * (x - xs[-1]))
