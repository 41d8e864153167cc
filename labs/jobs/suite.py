"""The jobs lab's tests. Each answer is worked out here in plain Python."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from random import Random
from statistics import fmean
from typing import Any

from mrsim.cluster.faults import Crash
from mrsim.core import MAP, REDUCE
from mrsim.grading.bench import Bench, Finding, Judge
from mrsim.grading.judges import gives
from mrsim.grading.lab import Lab
from mrsim.grading.trial import Trial, TrialRun
from mrsim.trace import Trace
from mrsim.trace.records import Ended

FILES = ("wordcount.py", "index.py", "mean.py", "sort.py", "topk.py")
lab = Lab("Write five jobs, from a word count to a two-stage top-k.", "2-3", FILES)

SYLLABLES = ["ma", "re", "du", "ce", "so", "rt", "ke", "ya", "lo", "pi", "ne", "wu"]
Records = list[tuple[str, str]]


def trial(file: str, records: Records, maps: int, reduces: int, **more: Any) -> Trial:
    settings = {"machines": 4, "maps": maps, "reduces": reduces, "max_attempts": 1}
    return Trial(file, "job", input=records, settings=settings, **more)


def lines(rng: Random, count: int, vocabulary: int = 40, messy: bool = False) -> Records:
    """Lines of a few files, in which a few words are common and many are rare."""
    words = sorted({"".join(rng.choices(SYLLABLES, k=3)) for _ in range(vocabulary)})
    rng.shuffle(words)
    weights = [1 / rank for rank in range(1, len(words) + 1)]
    forms = ["{}", "{},", "({})", "{}'s", "{}-x2y", "\t{}  "] if messy else ["{}"]

    def line() -> str:
        chosen = rng.choices(words, weights, k=rng.randint(0 if messy else 6, 12))
        cased = (rng.choice([w, w.title(), w.upper()]) if messy else w for w in chosen)
        return " ".join(rng.choice(forms).format(word) for word in cased)

    names = rng.sample([f"{letter}.txt" for letter in "abcdef"], 6)
    return [(names[i * len(names) // count], line()) for i in range(count)]


def words_of(line: str) -> list[str]:
    return re.findall("[a-z]+", line.lower())


def counts(records: Records) -> Counter[str]:
    return Counter(word for _, line in records for word in words_of(line))


def tasks(trace: Trace, kind: str) -> list[Ended]:
    return [r.ended for r in trace.attempts().values() if r.counts and r.ended and r.kind == kind]


def shuffles_at_most(limit: int, why: str) -> Judge:
    """It judges the last job of a chain."""

    def judge(run: TrialRun) -> Iterator[Finding]:
        if (pairs := sum(ended.records_out for ended in tasks(run.trace, MAP))) > limit:
            yield Finding(
                f"The maps sent {pairs:,} pairs to the reduces. {limit:,} would do: {why}."
            )

    return judge


@lab.test("wordcount", 8)
def counts_words(bench: Bench) -> None:
    """Each word comes out once, with its count.

    The mapper yields (word, 1) for each word of its line, and the reducer yields (word, total).
    """
    records = lines(bench.rng, 30)
    bench.run(trial("wordcount.py", records, 3, 2), gives(list(counts(records).items())))


@lab.test("wordcount", 6)
def messy_text(bench: Bench) -> None:
    """A word is a run of the letters a to z, in lower case, whatever stands around it.

    Lower the line's case, and then find the runs of letters. Some lines are empty.
    """
    records = lines(bench.rng, 60, messy=True)
    bench.run(trial("wordcount.py", records, 4, 3), gives(list(counts(records).items())))


@lab.test("wordcount", 8)
def combines_counts(bench: Bench) -> None:
    """With a combiner, each map sends each of its words once, and the counts stay right.

    Define `combiner`. What reaches the reducer is then no longer all ones, so add the values up.
    """
    records = lines(bench.rng, 300)
    answer = counts(records)
    small = shuffles_at_most(4 * len(answer), "one for each word in each map")
    bench.run(trial("wordcount.py", records, 4, 2), gives(list(answer.items())), small)


def postings(records: Records) -> list[tuple[str, list[str]]]:
    names = defaultdict(set)
    for name, line in records:
        for word in words_of(line):
            names[word].add(name)
    return [(word, sorted(found)) for word, found in names.items()]


@lab.test("index", 10)
def lists_files(bench: Bench) -> None:
    """Each word comes out with the sorted list of the files that hold it, each file once.

    The mapper's key is the file's name. Values reach a reducer in input order, not sorted.
    """
    records = lines(bench.rng, 40, 80, messy=True)
    bench.run(trial("index.py", records, 1, 2), gives(postings(records)))


@lab.test("index", 8)
def any_split(bench: Bench) -> None:
    """The index is the same however the files are split, and when maps run twice.

    One file may go to several maps, and a map may run again. Keep nothing between calls.
    """
    records = lines(bench.rng, 40, 80, messy=True)
    faults = tuple(Crash(machine, 2.0, at_fraction=0.5) for machine in range(3))
    bench.run(trial("index.py", records, 13, 3, faults=faults), gives(postings(records)))


def readings(rng: Random) -> tuple[Records, list[tuple[str, float]]]:
    """Each station's readings drift, and are spread unevenly, so a mean of means is far off."""
    taken = defaultdict(list)
    records = []
    for i in range(400):
        station = rng.choices(["north", "south", "east", "west"], [1, i / 40, 400 / (i + 9), 2])[0]
        taken[station].append(degrees := round(i / 10 - 15 + rng.gauss(0, 3), 1))
        records.append(("readings.csv", f"{station},{degrees}"))
    return records, [(station, fmean(values)) for station, values in taken.items()]


@lab.test("mean", 8)
def means(bench: Bench) -> None:
    """Each station comes out with the mean of its readings.

    A line is `station,degrees`. Do not round.
    """
    records, answer = readings(bench.rng)
    bench.run(trial("mean.py", records, 1, 2), gives(answer))


@lab.test("mean", 12)
def safe_combiner(bench: Bench) -> None:
    """With a combiner, each map sends each station once, and the means stay right.

    A mean of means is wrong when the groups differ in size. Pass on something that can be added
    up, and divide only in the reducer.
    """
    records, answer = readings(bench.rng)
    for maps in (2, 7):
        small = shuffles_at_most(maps * len(answer), "one for each station in each map")
        bench.run(trial("mean.py", records, maps, 2), gives(answer), small)


def sort_trial(bench: Bench, reduces: int, *judges: Judge) -> None:
    """The sizes are skewed, so that ranges of equal width would be far from even."""
    rng = bench.rng
    typical = rng.uniform(5, 12)
    files = [(int(rng.lognormvariate(typical, 1.5)), f"f{i:04}") for i in range(1200)]
    files += [(size, f"e{i:04}") for i, (size, _) in enumerate(files[:40])]  # equal sizes
    sample = ",".join(str(size) for size, _ in rng.sample(files, 300))
    records = [("sizes.csv", f"{name},{size}") for size, name in files]
    sorting = trial("sort.py", records, 4, reduces, params={"sample": sample})
    bench.run(sorting, gives(sorted(files), ordered=True), *judges)


@lab.test("sort", 6)
def sorts_one_part(bench: Bench) -> None:
    """With one reduce, the output is every (size, name) pair in order.

    The shuffle sorts by key, so make the key a number. Files of equal size go by name.
    """
    sort_trial(bench, 1)


@lab.test("sort", 8)
def total_order(bench: Bench) -> None:
    """With several reduces, the parts read one after another are in order.

    The default partitioner hashes. Yours must give smaller keys to lower partitions.
    """
    sort_trial(bench, 3)


def even_parts(run: TrialRun) -> Iterator[Finding]:
    sizes = [ended.records_out for ended in tasks(run.trace, REDUCE)]
    if max(sizes) > 1.75 * fmean(sizes):
        yield Finding(f"The parts hold {', '.join(map(str, sorted(sizes)))} pairs.")


@lab.test("sort", 8)
def balanced(bench: Bench) -> None:
    """No part is more than 1.75 times as large as the mean.

    The sizes are skewed. Cut the sorted sample into `reduces` equal shares, and use its cut points.
    """
    for reduces in (4, 5):
        sort_trial(bench, reduces, even_parts)


def top_trial(bench: Bench, k: int, *judges: Judge) -> None:
    records = lines(bench.rng, 200, 500)
    ranked = sorted(counts(records).items(), key=lambda pair: (-pair[1], pair[0]))
    bench.run(
        trial("topk.py", records, 4, 3, params={"k": str(k)}), gives(ranked[:k], True), *judges
    )


@lab.test("topk", 10)
def top_words(bench: Bench) -> None:
    """The output is the k commonest words, commonest first, with ties in alphabetical order.

    The second job's mapper gets (word, count). Send them all to one key, for one reducer to rank.
    """
    for k in (3, 60):
        top_trial(bench, k)


@lab.test("topk", 8)
def small_second_stage(bench: Bench) -> None:
    """Each map of the last job sends on at most k pairs.

    A word that is not among a map's best k cannot be among the best k of all. Use a combiner.
    """
    top_trial(bench, 5, shuffles_at_most(4 * 5, "k for each map"))
