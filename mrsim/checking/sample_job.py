"""The ways that `mrsim check` runs a job on a sample. Each runs in a process of its own."""

import math
import pickle
import random
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct

from mrsim.datapath.buffer import Buffer
from mrsim.datapath.calls import apply, as_pair, title
from mrsim.datapath.keys import canonical, in_order, order_for, rank
from mrsim.datapath.partitions import ask_partitioner
from mrsim.datapath.values import dumps, snapshot
from mrsim.formats.writers import to_json
from mrsim.jobs.context import RunningTask, TaskContext, pulse
from mrsim.jobs.job import Function, Job, Pair, whole_task
from mrsim.system.children import follow_parent
from mrsim.usercode.copying import Snapshot
from mrsim.usercode.errors import TaskError, brief, failure
from mrsim.usercode.timeout import AttemptTimer, TaskTimeout

ValuesByKey = dict[Any, list[Any]]
Answers = dict[str, list[Pair]]  # what was emitted for each record or key, by its description
_REDUCES = 97
_MAX_KEYS = 300  # for the tests that call a reducer many times: the keys with most values


class Flaw(Struct, frozen=True):
    kind: str  # combiner, order, state, nondeterminism or skew
    why: str
    example: str
    step: int = 1  # which job of a chain


class PlacedRecord(NamedTuple):
    place: str
    key: Any
    value: Any


def same(one: Any, other: Any) -> bool:
    """Equal, but for the rounding of floats, which any other order of additions changes."""
    if isinstance(one, int | float) and isinstance(other, int | float):
        if isinstance(one, float) or isinstance(other, float):
            both_nan = one != one and other != other
            return both_nan or math.isclose(one, other, rel_tol=1e-9, abs_tol=1e-12)
        return one == other
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(map(same, one, other))
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(one[key], other[key]) for key in one)
    if hasattr(one, "tolist") and hasattr(other, "tolist"):
        return same(one.tolist(), other.tolist())
    return to_json(one) == to_json(other)


def _call(role: str, function: Function, records: list[Pair], where: str) -> list[Pair]:
    """What a function emits for its own copy of some records."""
    try:
        emitted = apply(function, map(_taken, snapshot(records)[0]))
        return [snapshot(as_pair(pair))[0] for pair in emitted]
    except (Exception, SystemExit) as error:
        raise failure(error, f"{title(role, function)}{where}") from None


def _taken(record: Pair) -> Pair:
    pulse()
    return record


def _grouped(pairs: list[Pair], where: str = "") -> ValuesByKey:
    buffer = Buffer()
    try:
        buffer.fill(iter(pairs))
    except Exception as error:
        raise failure(error, f"the mapper{where}") from None
    return buffer.groups


def _by_key(pairs: list[Pair]) -> Answers:
    answers: Answers = {}
    for pair in sorted(pairs, key=to_json):
        answers.setdefault(brief(pair[0]), []).append(pair)
    return answers


@dataclass
class SampleJob:
    job: Job
    records: list[PlacedRecord]
    submitted: Snapshot[Job]

    def map_all(self, backwards: bool = False) -> tuple[Answers, ValuesByKey]:
        if isinstance(self.job.mapper, whole_task):
            pairs = self._emitted("mapper", [record[1:] for record in self.records])
            return _by_key(pairs), _grouped(pairs)
        answers: Answers = {}
        for place, key, value in self.records[:: -1 if backwards else 1]:
            where = f" at {place}, on the record {brief(value)}"
            pairs = self._emitted("mapper", [(key, value)], where)
            _grouped(pairs, where)
            # The shuffle keeps only the order within a key.
            pairs.sort(key=lambda pair: rank(canonical(pair[0])))
            answers.setdefault(f"{brief(value)} ({place})", []).extend(pairs)
        return answers, _grouped([pair for pairs in answers.values() for pair in pairs])

    def run_in_splits(self, maps: int) -> Answers:
        records = [record[1:] for record in self.records]
        size = -(-len(records) // maps)
        splits = [records[start : start + size] for start in range(0, len(records), size)]
        pairs = [pair for split in splits for pair in self._emitted("mapper", split)]
        return self.reduce_all(self.combine_all(_grouped(pairs)))

    def _emitted(self, role: str, records: list[Pair], where: str = "") -> list[Pair]:
        """A `whole_task` function starts from fresh state, as in each attempt of a real run."""
        if not isinstance(function := getattr(self.job, role), whole_task):
            return _call(role, function, records, where)
        with self.submitted.copy() as job:
            return _call(role, getattr(job, role), records, where)

    def partition(self, keys: list[Any]) -> dict[str, int]:
        return {brief(key): ask_partitioner(self.job, key, _REDUCES) for key in keys}

    def combine_all(self, groups: ValuesByKey) -> ValuesByKey:
        buffer = Buffer()
        buffer.groups.update(snapshot(groups)[0])
        if self.job.combiner:
            buffer.combine(self.job)
        return {canonical(key): values for key, values in buffer.groups.items()}

    def reduce_all(self, groups: ValuesByKey, otherwise: bool = False) -> Answers:
        """`otherwise` takes the keys backwards, or shares them out between two tasks."""
        keys = in_order(groups, order_for(self.job.sort_key, True))
        if isinstance(self.job.reducer, whole_task):
            shares = [keys[::2], keys[1::2]] if otherwise else [keys]
            tasks = [[(key, groups[key]) for key in share] for share in shares]
            return _by_key([pair for task in tasks for pair in self._emitted("reducer", task)])
        answers: Answers = {}
        for key in keys[:: -1 if otherwise else 1]:
            answers[repr(key)] = self._reduce(key, groups[key])
        return answers

    def _reduce(self, key: Any, values: list[Any]) -> list[Pair]:
        if self.job.reducer is None:
            return sorted(((key, value) for value in values), key=to_json)
        where = f", on the key {brief(key)}"
        pairs = self._emitted("reducer", [(key, values)], where) if values else []
        return sorted(pairs, key=to_json)

    def _combine(self, key: Any, values: list[Any]) -> list[Any]:
        return next(iter(self.combine_all({key: values}).values()), [])

    def try_values(self, groups: ValuesByKey) -> list[Flaw]:
        """Give each key's values in other splits and other orders, and compare the answers."""
        combiner = order = ""
        for key, values in _growing(groups):
            try:
                answer = self._reduce(key, self._combine(key, values))
            except TaskError:
                continue  # a reducer may rightly need all of its key's values, as a join's does
            order = order or self._order_example(key, values, answer)
            for cut in dict.fromkeys([len(values) - 1, len(values) // 2, 1]):
                splits = [split for split in (values[:cut], values[cut:]) if split]
                if self.job.combiner and not combiner:
                    combiner = self._combiner_example(key, values, splits)
        found = [Flaw("combiner", _UNSAFE_COMBINER, combiner), Flaw("order", _ORDER, order)]
        return [finding for finding in found if finding.example]

    def _combiner_example(self, key: Any, values: list[Any], splits: list[list[Any]]) -> str:
        once = [value for split in splits for value in self._combine(key, split)]
        answer = self._reduce(key, once)
        start = f"Key {brief(key)}, over the splits {' and '.join(map(brief, splits))}: "
        start += f"{_shown(answer, key)} with the combiner, against "
        try:
            way = "without it"
            other = self._reduce(key, values)
            if same(answer, other):
                way = "if it runs twice"
                other = self._reduce(key, self._combine(key, once) if once else [])
        except TaskError as error:
            return f"{start}a failure {way}:\n{error}"
        return "" if same(answer, other) else f"{start}{_shown(other, key)} {way}."

    def _order_example(self, key: Any, values: list[Any], answer: list[Pair]) -> str:
        for order in (values[::-1], random.Random(0).sample(values, len(values))):
            try:
                other = self._reduce(key, self._combine(key, order))
                shown = "" if same(answer, other) else _shown(other, key)
            except TaskError as error:
                shown = f"a failure:\n{error}"
            if shown:
                given = f"{brief(values)} gives {_shown(answer, key)}"
                return f"Key {brief(key)}: {given}, and {brief(order)} gives {shown}"
        return ""


def _growing(groups: ValuesByKey) -> Iterator[tuple[Any, list[Any]]]:
    """Each key with its first few values, then more, so that the first example found is small."""
    keys = sorted(groups, key=lambda key: -len(groups[key]))[:_MAX_KEYS]
    for fewer, size in ((0, 2), (2, 3), (3, 6), (6, 20), (20, sys.maxsize)):
        for key in keys:
            if len(groups[key]) > fewer:
                yield key, groups[key][:size]


def _shown(pairs: list[Pair], key: Any) -> str:
    return brief(pairs[0][1] if len(pairs) == 1 and same(pairs[0][0], key) else pairs)


_UNSAFE_COMBINER = (
    "The combiner changes the answer, so the answer depends on where the splits fall. A combiner "
    "must give the same result however often it runs, on whatever part of the values. A mean of "
    "means is not the mean: pass on (sum, count), and divide in the reducer."
)
_ORDER = (
    "The answer depends on the order of the values. mrsim gives them in input order, so it changes "
    "when the input is reordered, and on Hadoop from run to run. Sort the values in the reducer."
)


def main() -> None:
    follow_parent()
    call = Path(sys.argv[1])
    submitted, records, call_method, timeout_s = pickle.loads(call.read_bytes())
    timer = AttemptTimer("The job", timeout_s)

    def work() -> bytes:
        with (
            submitted.copy() as job,
            RunningTask("map", TaskContext(0, "check", call.parent), _REDUCES) as task,
        ):
            task.pulse = partial(timer.progress, 0)
            return dumps(call_method(SampleJob(job, records, submitted)))

    try:
        answer = timer.run(work, log=str)
    except (TaskError, TaskTimeout) as error:
        sys.exit(str(error))
    call.with_name("answer").write_bytes(answer)
