"""The typed records of an experiment's results, and the flat rows that users get from them."""

import csv
import io
from collections.abc import Iterable
from itertools import takewhile
from typing import Any, Self

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from mrsim.cluster.faults import Fault
from mrsim.experiments.metrics import OF_QUEUE, Measures
from mrsim.files import never_a_formula

Row = dict[str, Any]  # for pandas, a CSV file or --json
Factors = dict[str, str | float | None]


class RunOutcome(Struct, frozen=True, omit_defaults=True):
    """What came of one distinct run, which several arms may share. A line of the journal."""

    key: str
    seed: int
    faults: tuple[Fault, ...]
    measures: Measures
    output: str = ""  # its digest
    error: str = ""  # why the job did not finish
    violation: str = ""  # the first rule that its trace breaks
    by_size: dict[str, Measures] = {}  # of a queue's small jobs, and of its large ones
    # The rest are kept only in an experiment on real workers.
    causes_s: dict[str, float] = {}  # its critical path
    speed: float | None = None  # of the cores just before it, over that at calibration
    core_share: float = 1.0  # that a lone task got just before it

    @property
    def makespan_s(self) -> float | None:
        return None if self.error else self.measures.makespan_s

    def measures_of(self, job_size: str | None) -> Measures:
        """A queue with no job of that size has no response time for them."""
        if job_size is None:
            return self.measures
        no_jobs = replace(self.measures, jobs=0, response_s=None, waiting_s=None)
        return self.by_size.get(job_size, no_jobs)

    def time_s(self, job_size: str | None) -> float | None:
        """What arms are compared by: the makespan, or in a queue the jobs' mean response time."""
        if self.error or self.measures.jobs is None:
            return self.makespan_s
        return self.measures_of(job_size).response_s


class RunRecord(Struct, frozen=True, kw_only=True):
    """One arm with one seed."""

    comparison: str
    arm: str
    seed: int
    factors: Factors
    correct: bool | None  # None for a workload that kept the rules, as it has no output
    makespan_s: float | None  # None if the job did not finish
    predicted_s: float | None = None  # only on real workers
    measures: Measures
    error: str
    violation: str = ""
    run: str  # the key of its outcome
    trace: str  # the file, if its trace is kept

    def value(self, metric: str) -> float | None:
        if self.measures.jobs == 0:
            return None
        if metric.startswith("counters."):
            return self.measures.counters.get(metric.removeprefix("counters."), 0)
        found: float | None = getattr(self if hasattr(self, metric) else self.measures, metric)
        return found

    def to_row(self) -> Row:
        row = {"comparison": self.comparison, "arm": self.arm, "seed": self.seed, **self.factors}
        row |= {"correct": self.correct, "makespan_s": self.makespan_s}
        if not self.measures.simulated:
            row["predicted_s"] = self.predicted_s
        row |= {name: value for name, value in asdict(self.measures).items() if name not in row}
        if self.measures.jobs is None:
            row = {name: value for name, value in row.items() if name not in OF_QUEUE}
        row |= {"error": self.error, "violation": self.violation}
        return row | {"run": self.run, "trace": self.trace}

    @classmethod
    def from_row(cls, row: Row) -> Self:
        """The reverse of `to_row`. The factors are the columns between `seed` and `correct`."""
        factors = list(takewhile(lambda item: item[0] != "correct", row.items()))[3:]
        # In a row these two may be empty: an unfinished run's time, and a varied job's default.
        measures = row | {"makespan_s": row.get("makespan_s") or 0, "job": row.get("job") or ""}
        record = msgspec.convert(row | {"factors": {}, "measures": measures}, cls)
        record.factors.update(factors)
        return record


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
    writer.writerows([never_a_formula(row.get(column)) for column in columns] for row in flat)
    return text.getvalue().encode(errors="backslashreplace")
