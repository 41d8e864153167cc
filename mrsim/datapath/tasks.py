"""A map task and a reduce task, from input to receipt. Every backend runs these two functions."""

import decimal
import hashlib
import traceback
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import IO, Any

from mrsim.datapath import blocks
from mrsim.datapath.blocks import BLOCK_BYTES, HOLDS_NAN, STARTS_RUN, Segment
from mrsim.datapath.buffer import Buffer
from mrsim.datapath.calls import apply, as_pair, identity_reducer, title
from mrsim.datapath.feed import Feed
from mrsim.datapath.inputs import PickledPairs
from mrsim.datapath.partitions import SpillCombiner, partition
from mrsim.datapath.receipt import Receipt
from mrsim.datapath.runs import Merge, encode_run
from mrsim.datapath.skipping import BadRecordSearch
from mrsim.datapath.values import snapshot
from mrsim.errors import escaped
from mrsim.files import naming
from mrsim.formats.readers import format_for
from mrsim.formats.splits import Split
from mrsim.formats.writers import writer_for
from mrsim.jobs.context import MAP_OUTPUT, PAIRS, PART, RunningTask, TaskContext, count
from mrsim.jobs.job import Job, Pair, whole_task
from mrsim.units import plural
from mrsim.usercode.copying import Snapshot
from mrsim.usercode.errors import TaskError, brief

MAX_COUNTERS, MAX_COUNTER_CHARACTERS = 100_000, 10_000_000  # of one task
_PROCESSES_BYTES = 90_000_000  # what an idle worker and its task processes take


@dataclass(frozen=True, kw_only=True)
class Program:
    """All that a worker needs besides a task's input."""

    job: Job
    maps: int
    reduces: int
    memory_bytes: int
    keep_pairs: bool  # whether to write an exact copy of the output beside the text
    cuts: tuple[Any, ...] = ()  # for a total order

    @cached_property
    def snapshot(self) -> Snapshot[Job]:
        """The job's state as it was submitted."""
        return Snapshot.of_job(self.job, is_run=True)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"snapshot": self.snapshot}  # a worker may lack the user's files

    @contextmanager
    def afresh(self, task: str | None = None) -> Iterator["Program"]:
        """The program for one attempt, which sees nothing that another left in the job."""
        if not self.snapshot.users_code:
            with decimal.localcontext(decimal.Context()):  # a built-in job adds up decimals
                yield self
            return
        with self.snapshot.copy(task) as job:
            yield replace(self, job=job)

    @property
    def buffer_bytes(self) -> int:
        """The share of the budget for pairs. The rest is for Python, sorting and the job."""
        least_bytes = min(self.memory_bytes * 2 // 5, 8_000_000)
        return max(least_bytes, (self.memory_bytes - _PROCESSES_BYTES) * 3 // 5)


def run_map(program: Program, split: Split, context: TaskContext) -> Receipt:
    """Map one split into R sorted partitions, or straight into a part if R is 0."""

    def read(job: Job, feed: Feed) -> Generator[Iterator[Pair], None, None]:
        return read_split(job, split, feed)

    with _failing_lightly(context):
        start, shuffles = partial(start_task, program, split), program.reduces > 0
        copies = shuffles or program.keep_pairs
        search = BadRecordSearch(program.snapshot, "mapper", read, start, shuffles, copies)
        feed = Feed(search.widen(context))
        with program.afresh(f"map {context.index}") as own:
            return _map(own, split, feed)


def run_reduce(program: Program, segments: Sequence[Segment], context: TaskContext) -> Receipt:
    """Merge one partition of every map's output, and reduce each key's values into a part."""

    def read(job: Job, feed: Feed) -> Generator[Iterator[Pair], None, None]:
        return _read_groups(
            Merge(feed.context.folder, job.sort_key, program.buffer_bytes), segments, feed
        )

    with _failing_lightly(context):
        start = partial(start_task, program, None)
        search = BadRecordSearch(
            program.snapshot, "reducer", read, start, False, program.keep_pairs
        )
        feed = Feed(search.widen(context))
        with program.afresh(f"reduce {context.index}") as own:
            return _reduce(own, segments, feed)


@contextmanager
def _failing_lightly(context: TaskContext) -> Iterator[None]:
    """A backend may keep an attempt's error. Its tracebacks would keep the attempt's buffers."""
    try:
        with naming(context.folder):
            yield
    except TaskError as error:
        traceback.clear_frames(error.__traceback__)
        error.__context__ = None
        raise


def start_task(program: Program, split: Split | None, feed: Feed) -> RunningTask:
    task = RunningTask("map" if split else "reduce", feed.context, program.reduces)
    task.maps, task.split, task.pulse = program.maps, split, feed.pulse
    return task


def _map(program: Program, split: Split, feed: Feed) -> Receipt:
    job = program.job
    with (
        start_task(program, split, feed) as task,
        closing(read_split(job, split, feed)) as batches,
        feed.blaming(title("mapper", job.mapper)),
    ):
        pairs = apply(job.mapper, chain.from_iterable(batches))
        output = _MapOutput(program, task)
        if program.reduces:
            output.collect(pairs, feed)
            emitted, kept, size_bytes = output.emitted, output.kept, sum(output.partition_bytes)
        else:
            emitted, size_bytes = write_part(program, pairs, task)
            kept = emitted
    records = feed.records - len(feed.skipped)
    counters = {"map_input_records": records, "map_output_records": emitted}
    if job.combiner and program.reduces:
        counters["combine_output_records"] = kept
    return Receipt(
        records_in=records,
        bytes_in=split.size_bytes,
        records_emitted=emitted,
        records_out=kept,
        bytes_out=size_bytes,
        partition_bytes=tuple(output.partition_bytes),
        digest=output.digest.hexdigest()[:16] if program.reduces else "",
        counters=all_counters(task, feed, counters),
        skipped=tuple(map(escaped, feed.skipped)),
        has_files=task.has_files,
    )


def _reduce(program: Program, segments: Sequence[Segment], feed: Feed) -> Receipt:
    job = program.job
    merge = Merge(feed.context.folder, job.sort_key, program.buffer_bytes)
    with (
        start_task(program, None, feed) as task,
        closing(merge),
        feed.blaming(title("reducer", job.reducer), "key"),
    ):
        groups = chain.from_iterable(_read_groups(merge, segments, feed))
        pairs = apply(job.reducer or identity_reducer, groups)
        emitted, size_bytes = write_part(program, pairs, task)
    counters = {
        "reduce_input_groups": feed.records - len(feed.skipped),
        "reduce_input_records": merge.records,
        "reduce_output_records": emitted,
    }
    return Receipt(
        records_in=merge.records,
        bytes_in=sum(segment.length for segment in segments),
        records_emitted=emitted,
        records_out=emitted,
        bytes_out=size_bytes,
        counters=all_counters(task, feed, counters),
        skipped=tuple(map(escaped, feed.skipped)),
        has_files=True,
    )


def _read_groups(
    merge: Merge, segments: Sequence[Segment], feed: Feed
) -> Generator[Iterator[Pair], None, None]:
    """A reduce's keys, each with its values, in batches."""
    for (keys, groups), fraction in merge.groups(segments):
        if not keys:
            feed.report(fraction)
        if skip := feed.context.skip:
            groups = [group for n, group in enumerate(groups, feed.records) if n not in skip]
        yield zip(feed.serve(keys, partial(_place_of_key, keys), fraction), groups, strict=True)
        feed.rest()


def _place_of_key(keys: list[Any], index: int) -> str:
    return f"key {brief(keys[index])}"


def all_counters(task: RunningTask, feed: Feed, standard: dict[str, int]) -> dict[str, int]:
    _check_counters(task.counters)
    if feed.skipped:
        standard["skipped_records"] = len(feed.skipped)
    return {escaped(name): n for name, n in sorted(task.counters.items())} | standard


def _check_counters(counters: dict[str, int]) -> None:
    """They travel in one report, and a master that is decoding a huge one misses heartbeats."""
    characters = sum(map(len, counters))
    if len(counters) > MAX_COUNTERS or characters > MAX_COUNTER_CHARACTERS:
        raise TaskError(
            f"A task has {plural(len(counters), 'counter')}, with {characters:,} characters in "
            f"their names. The limits are {MAX_COUNTERS:,} and {MAX_COUNTER_CHARACTERS:,}. To "
            "count by key, emit pairs and add them up in the reducer."
        )
    for name, total in counters.items():
        if total.bit_length() > 63:
            raise TaskError(
                f"The counter {brief(name)} does not fit in 64 bits. To add up such numbers, "
                "emit pairs and use the reducer."
            )


def read_split(job: Job, split: Split, feed: Feed) -> Generator[Iterator[Pair], None, None]:
    """The split's records, in batches."""
    total_bytes, done_bytes = sum(piece.length for piece in split.pieces), 0
    for piece in split.pieces:
        form = format_for(job.input_format) if piece.exact is None else PickledPairs()
        with piece.open_stored() as stored:
            for raw, positions, counters in form.batches(piece, stored):
                for name, times in counters.items():
                    count(name, times)

                def place(i: int, f: Any = form, p: Any = piece, at: Any = positions) -> str:
                    return str(f.place(p, at[i]))

                read_bytes = piece.length if stored.closed else stored.tell()
                served = feed.serve(raw, place, (done_bytes + read_bytes) / total_bytes)
                yield form.parse(piece, served)
                feed.rest()
        done_bytes += piece.length


class _MapOutput:
    """A map's partitions. Each is one sorted run, and one more for each time the buffer spilled.

    The runs are not merged here: the reducer has to merge anyway, and that saves a pass.
    """

    def __init__(self, program: Program, task: RunningTask) -> None:
        self.emitted = self.kept = 0
        self.partition_bytes = [0] * program.reduces
        self.digest = hashlib.sha256()
        self._program, self._task = program, task
        self._spilled: dict[int, list[Segment]] = {}

    def collect(self, pairs: Iterator[Any], feed: Feed) -> None:
        job, limit_bytes = self._program.job, self._program.buffer_bytes
        combiner = None if isinstance(job.combiner, SpillCombiner) else job.combiner
        early = combiner is not None and not isinstance(combiner, whole_task)
        new_buffer = partial(Buffer, limit_bytes, bool(job.combiner or job.sort_key), early)
        buffer, held, more = new_buffer(), 0, True
        while more:
            taken = feed.taken()
            more = buffer.fill(pairs)
            if more and feed.taken() == taken:
                # Combining what an endless loop emits is no progress.
                self._task.pulse = lambda: None
            full = buffer.is_full()
            if combiner and more and not full:
                self.emitted += buffer.combine_early(combiner)
                self._task.pulse = feed.pulse
                continue
            held, before = len(buffer), held
            self.emitted += held - before
            if combiner and held:
                buffer.combine(job)
            self._task.pulse = feed.pulse
            held = len(buffer)
            if full and buffer.size_bytes > limit_bytes * 2 // 3:
                self._spill(buffer)
                self.kept += held
                buffer, held = new_buffer(), 0
        self.kept += held
        runs = self._runs(buffer)
        with self._task.path(MAP_OUTPUT).open("wb") as file:
            for n in sorted(runs.keys() | self._spilled.keys()):
                for block in chain(map(Segment.read, self._spilled.get(n, ())), runs.get(n, ())):
                    file.write(block)
                    self.digest.update(block)
                    self.partition_bytes[n] += len(block)
        self.digest.update(repr(self.partition_bytes).encode())
        if self._spilled:
            self._task.path("spill").unlink()

    def _runs(self, buffer: Buffer) -> dict[int, Iterator[bytes]]:
        job, reduces, cuts = self._program.job, self._program.reduces, self._program.cuts
        flags = STARTS_RUN | (HOLDS_NAN if buffer.any_nan else 0)
        shares = partition(buffer.contents(), job, reduces, cuts, buffer.any_nan)
        if isinstance(job.combiner, SpillCombiner) and buffer.groups:
            shares = job.combiner(shares)
            self.kept += sum(sum(map(len, groups)) for _, groups in shares.values()) - len(buffer)
        return {n: encode_run(keys, groups, flags) for n, (keys, groups) in shares.items()}

    def _spill(self, buffer: Buffer) -> None:
        path = self._task.path("spill")
        with path.open("ab") as file:
            for n, run in self._runs(buffer).items():
                for block in run:
                    self._spilled.setdefault(n, []).append(Segment(path, file.tell(), len(block)))
                    file.write(block)


def write_part(program: Program, pairs: Iterator[Any], task: RunningTask) -> tuple[int, int]:
    """Write a task's final output, and return its records and bytes."""
    written = 0

    def checked() -> Iterator[Pair]:
        nonlocal written
        for pair in pairs:
            written += 1
            yield pair if type(pair) is tuple and len(pair) == 2 else as_pair(pair)

    path = task.result_path(PART)
    stream = _copied(checked(), task) if program.keep_pairs else checked()
    with path.open("wb") as file:
        writer_for(program.job.output_format)(stream, file)
    for _ in stream:  # what a user's writer left unread still counts
        pass
    return written, path.stat().st_size


def _copied(pairs: Iterator[Pair], task: RunningTask) -> Iterator[Pair]:
    """Pass pairs on, and keep an exact copy of them."""
    file: IO[bytes]
    with task.result_path(PAIRS).open("wb") as file:
        block, size_bytes = [], 0
        for pair in pairs:
            (key, key_bytes), (value, value_bytes) = snapshot(pair[0]), snapshot(pair[1])
            block.append((key, value))
            size_bytes += key_bytes + value_bytes
            if size_bytes > BLOCK_BYTES:
                file.write(blocks.encode(block, len(block)))
                block, size_bytes = [], 0
            yield pair
        if block:
            file.write(blocks.encode(block, len(block)))
