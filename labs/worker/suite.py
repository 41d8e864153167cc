"""The worker lab's tests. Each runs one task on a simulated disk, with simulated peers."""

from dataclasses import replace
from functools import partial
from random import Random
from typing import Any

from mrsim.core import MAP, REDUCE
from mrsim.datapath.custom.interface import TRIES
from mrsim.grading.bench import Bench
from mrsim.grading.lab import Lab
from mrsim.grading.worker.case import (
    TIMEOUT_S,
    FetchFault,
    TaskCase,
    as_file,
    by_key,
    count_and_checksum,
    keep_true_values,
)
from mrsim.grading.worker.search import (
    every_crash,
    every_fetch_fault,
    every_lost_output,
    every_order,
)
from mrsim.grading.worker.trial import examine

lab = Lab("Write the map and the reduce: files, merging, crashes, retries.", "4-6", ("worker.py",))

WORDS = ["ant", "bee", "cat", "dog", "eel", "fox", "gnu", "hen", "jay", "owl", "pig", "yak"]
# These sort otherwise as lines of JSON, or break a format that is not JSON.
ODD_WORDS = ["a", "a!", "A", "a\tb", "a\nb", 'a"', "a\\", "é", "z", "日本", "a\u2028b", "10", "9"]
ODD_VALUES = [None, 0, 2.5, "", "x\ny", "ü", [1, [2]], {"b": 1}, {"a": None}, True]


def map_case(rng: Random, records: int, reduces: int) -> TaskCase:
    """A record is a label and a line. The mapper yields each word with the label."""
    words = rng.sample(WORDS, len(WORDS))
    lines = [" ".join(rng.choices(words, k=2)) for _ in range(records)]
    case = TaskCase(kind=MAP, index=rng.randint(1, 9), inputs=(), reduces=reduces)
    for n, word in enumerate({case.partition(word): word for word in words}.values()):
        lines[n % records] += f" {word}"  # so that the partitions have something to lose
    return replace(case, inputs=(tuple(enumerate(lines, 1)),))


def reduce_case(rng: Random, maps: int, pairs: int, **more: Any) -> TaskCase:
    """Each value is a different number, and they rise with the map. All maps share a key."""
    words, numbers = rng.sample(WORDS, pairs + 1), iter(range(10, 10 + maps * pairs))
    keys = ([words[0], *rng.choices(words, k=pairs - 1)] for _ in range(maps))
    inputs = tuple(by_key((key, next(numbers)) for key in own) for own in keys)
    return TaskCase(kind=REDUCE, index=rng.randint(1, 9), inputs=inputs, **more)


def falling(case: TaskCase) -> TaskCase:
    """The case with its values in falling order, so that a sort by value gives a wrong answer."""
    if case.kind == MAP:
        return replace(case, inputs=(tuple((99 - n, line) for n, line in case.inputs[0]),))
    return replace(case, inputs=tuple(tuple((k, 99 - n) for k, n in own) for own in case.inputs))


def large_case(rng: Random, maps: int, keys: int, **more: Any) -> TaskCase:
    """About 2.5 MB, five times the memory. The values are random, so they do not compress away."""
    inputs = tuple(
        by_key(
            (f"k{rng.randrange(keys):05}", rng.randbytes(240).hex()) for _ in range(5000 // maps)
        )
        for _ in range(maps)
    )
    return TaskCase(kind=REDUCE, index=rng.randint(1, 9), inputs=inputs, limits_memory=True, **more)


def long_merge(rng: Random, **more: Any) -> TaskCase:
    """A small reduce with more maps than it may open."""
    return reduce_case(rng, 7, 1, max_open=6, **more)


@lab.test("map", 5)
def one_partition(bench: Bench) -> None:
    """With R = 1, the map's file holds every pair that the mapper yields, sorted by key.

    The file is named `map-I-0`, where I is `task.index`. Write each pair with `encode`.
    """
    examine(bench, map_case(bench.rng, 8, 1))


@lab.test("map", 5)
def partitions(bench: Bench) -> None:
    """Each pair is in the file of its key's partition.

    Ask `task.partition(key)`. Python's own `hash` differs from one process to the next.
    """
    examine(bench, map_case(bench.rng, 12, 3))


@lab.test("map", 3)
def empty_partitions(bench: Bench) -> None:
    """A partition with no pairs has an empty file.

    Go through `range(task.reduces)`, and not through the partitions that you have seen.
    """
    case = map_case(bench.rng, 1, 1)
    examine(bench, replace(case, reduces=20))
    examine(bench, replace(case, inputs=((),), reduces=2))


@lab.test("map", 4)
def equal_keys(bench: Bench) -> None:
    """Pairs with equal keys all stay, in the order in which the mapper gave them.

    Sort by the key alone. Python's sort keeps equal items in their order.
    """
    case = falling(map_case(bench.rng, 20, 2))
    examine(bench, replace(case, inputs=(case.inputs[0] + case.inputs[0][:3],)))


@lab.test("map", 3)
def any_pairs(bench: Bench) -> None:
    """A key may be any string, and a value anything that JSON can hold.

    Sort the keys themselves, and not the encoded lines. Values cannot always be compared.
    """
    rng = bench.rng
    records = tuple((value, " ".join(rng.sample(ODD_WORDS, 13))) for value in ODD_VALUES)
    examine(bench, replace(map_case(rng, 1, 1), inputs=(records,)))


@lab.test("reduce", 5)
def merges(bench: Bench) -> None:
    """The reducer is called once for each key, in order, with the values from every map.

    Each map's output is sorted already. `heapq.merge` joins them, and `itertools.groupby` then
    finds each key's values.
    """
    examine(bench, reduce_case(bench.rng, 4, 6))


@lab.test("reduce", 4)
def value_order(bench: Bench) -> None:
    """A key's values come in the order of their maps, and within a map in the file's order.

    Give `heapq.merge` a `key=`, or it compares the values too.
    """
    examine(bench, falling(reduce_case(bench.rng, 4, 6)))


@lab.test("reduce", 3)
def any_input(bench: Bench) -> None:
    """Outputs may be empty or hold any pairs, and the reducer may yield no pair or many.

    Write every pair that the reducer yields. Only the byte `\\n` ends a line.
    """
    rng, case = bench.rng, reduce_case(bench.rng, 1, 1, reducer=keep_true_values)
    odd = [by_key((word, rng.choice(ODD_VALUES)) for word in ["", *ODD_WORDS]) for _ in range(3)]
    examine(bench, replace(case, inputs=((), *odd, (("z", 1), ("z", 1), ("zz", 0)), ())))
    examine(bench, replace(case, inputs=((), ())))


@lab.test("reduce", 5)
def more_than_memory(bench: Bench) -> None:
    """The input and the output may each be five times as large as the memory.

    Hold one line of each map's output at a time, and write each pair as the reducer yields it.
    """
    examine(bench, large_case(bench.rng, 3, 3000, reducer=keep_true_values))


@lab.test("reduce", 4)
def hot_key(bench: Bench) -> None:
    """Even the values of one key may not fit in memory.

    Give the reducer an iterator over the values, and not a list.
    """
    examine(bench, large_case(bench.rng, 10, 2, reducer=count_and_checksum))


@lab.test("reduce", 4)
def many_maps(bench: Bench) -> None:
    """There may be far more maps than files that you can have open.

    Merge neighbouring maps into a temporary file, a few at a time, and then merge those files. One
    round of that may not be enough. The file that you write counts as open too.
    """
    examine(bench, falling(reduce_case(bench.rng, 40, 2, max_open=6)))
    examine(bench, large_case(bench.rng, 25, 50, reducer=count_and_checksum))


@lab.test("crashes", 6)
def map_crashes(bench: Bench) -> str:
    """Wherever a map crashes, no file is half there, and the next attempt finishes the task.

    Write under another name, close the file, and only then rename it. The next attempt finds
    whatever the crash left: some of the R files, and half-written temporary ones.
    """
    return examine(bench, map_case(bench.rng, 2, 3), every_crash, "runs")


@lab.test("crashes", 6)
def reduce_crashes(bench: Bench) -> str:
    """Wherever a reduce crashes, its part is whole or absent, and the next attempt finishes it.

    Commit the part as a map commits its files. Trust no temporary file that you did not write.
    """
    return examine(bench, reduce_case(bench.rng, 2, 3), every_crash, "runs")


@lab.test("crashes", 4)
def rerun_crashes(bench: Bench) -> None:
    """A task that has finished may run again, and a crash of that attempt harms nothing.

    `rename` replaces a file in one step. Do not remove the old one first.
    """
    for case in (map_case(bench.rng, 2, 2), reduce_case(bench.rng, 2, 2)):
        examine(bench, replace(case, done_before=True), every_crash)


@lab.test("crashes", 4)
def cleans_up(bench: Bench) -> None:
    """An attempt that returns leaves none of its own temporary files, also after a long merge.

    Remove each one when you have finished with it. Those of a crashed attempt may stay.
    """
    for case in (map_case(bench.rng, 2, 2), long_merge(bench.rng)):
        examine(bench, replace(case, tidy=True, done_before=True))
        examine(bench, replace(case, tidy=True), every_crash)


@lab.test("two-attempts", 5)
def two_maps(bench: Bench) -> str:
    """Two attempts of a map may run at once on one disk, in any order.

    Put `task.attempt` in the name of each temporary file, and touch no other attempt's.
    """
    return examine(bench, map_case(bench.rng, 2, 2), every_order, "orders")


@lab.test("two-attempts", 5)
def two_reduces(bench: Bench) -> str:
    """Two attempts of a reduce may run at once on one disk, in any order.

    What `exists` or `list` told you may be untrue by your next operation. Only a rename is safe.
    """
    return examine(bench, reduce_case(bench.rng, 2, 2), every_order, "orders")


@lab.test("two-attempts", 5)
def two_long_merges(bench: Bench) -> str:
    """So may two attempts of a reduce that merges in several rounds.

    The files between the rounds need names of their own too.
    """
    return examine(bench, long_merge(bench.rng), every_order, "orders")


@lab.test("fetches", 3)
def failed_fetch(bench: Bench) -> str:
    """A fetch that raises ConnectionError, at once or at any byte, is tried again.

    A `read` can raise it too. What arrived before the error must not count twice.
    """
    return examine(bench, reduce_case(bench.rng, 2, 2), partial(every_fetch_fault, "error"), "runs")


@lab.test("fetches", 3)
def stalled_fetch(bench: Bench) -> str:
    """A fetch that stalls is tried again, and a peer that is only slow is waited for.

    Pass `timeout_s=task.timeout_s`, and treat TimeoutError as any other failure.
    """
    case = reduce_case(bench.rng, 2, 2, delay_s=0.95 * TIMEOUT_S)
    return examine(bench, case, partial(every_fetch_fault, "stall"), "runs")


@lab.test("fetches", 4)
def cut_short(bench: Bench) -> str:
    """A download that ends early, at any byte, is noticed and tried again.

    It raises no error, and may end just after a newline. Compare the bytes that you got with
    `download.size`.
    """
    case = reduce_case(bench.rng, 2, 2)
    case = replace(case, inputs=(*case.inputs, (("été", 1), ("île", 2))))  # more bytes than letters
    return examine(bench, case, partial(every_fetch_fault, "cut"), "runs")


def with_faults(rng: Random, case: TaskCase, each: int) -> TaskCase:
    """The case with `each` faults, of any kinds, in the fetches of each map's output."""
    faults = []
    for map, pairs in enumerate(case.inputs):
        for at in sorted(rng.choices(range(len(as_file(pairs))), k=each)):
            kind: Any = rng.choice(["error", "stall", "cut"])
            faults.append(FetchFault(map, kind, at if kind == "cut" else rng.choice([None, at])))
    return replace(case, fetch_faults=tuple(faults))


@lab.test("fetches", 3)
def again_and_again(bench: Bench) -> None:
    """Every output may fail one time less than `task.tries`, and the reduce still finishes.

    Count the failures of each map's output by themselves. Close a download that has failed.
    """
    for _ in range(5):
        case = reduce_case(bench.rng, 3, 3, max_open=6)
        examine(bench, with_faults(bench.rng, case, TRIES - 1))


@lab.test("fetches", 4)
def lost_output(bench: Bench) -> None:
    """An output that never arrives whole is given up, and no part is written without it.

    After `task.tries` failures, call `peers.give_up(map)`. To go on would give a wrong answer.
    """
    examine(bench, reduce_case(bench.rng, 3, 2), every_lost_output)


@lab.test("fetches", 3)
def everything(bench: Bench) -> None:
    """Fetches may fail in a long merge, in a reduce that crashes, and in one that is large.

    There is nothing new to write. A retry must not need the whole output in memory.
    """
    rng = bench.rng
    examine(bench, with_faults(rng, long_merge(rng, tidy=True), 2))
    examine(bench, with_faults(rng, reduce_case(rng, 2, 2), 1), every_crash)
    examine(bench, with_faults(rng, large_case(rng, 3, 50, reducer=count_and_checksum), 1))
