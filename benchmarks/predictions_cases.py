"""The configurations on which predictions are checked, and the data that they read."""

import hashlib
import itertools
import random
import re
import string
from dataclasses import replace

from mrsim.cluster.faults import Crash, Loss, Pause, Slow
from mrsim.jobs.loading import load_job

USUAL = {"replicas": 2, "backups": "none", "heartbeat_s": 0.1, "timeout_s": 0.55}
SAMPLE_MB, SAMPLE_SEED = 6, 0  # the only text that calibration sees


def words_only(file, line):
    for word in re.findall(r"[a-z]+", line.lower()):
        yield word.strip().title(), 1


def letters(file, line):
    for letter in line:
        yield letter, 1


def fingerprints(file, line):
    """The least hash of a line's pairs of words, as in a search for near duplicates."""
    pairs = itertools.pairwise(line.encode().split())
    yield min(hashlib.sha1(a + b).hexdigest() for a, b in pairs)[:3], 1


def jobs():
    count = load_job("wordcount")
    return {
        "wordcount": count,
        "titles": replace(count, mapper=words_only, name="titles"),
        "letters": replace(count, mapper=letters, name="letters"),
        "no-combiner": replace(count, mapper=letters, combiner=None, name="no-combiner"),
        "minhash": replace(count, mapper=fingerprints, name="minhash"),
        "sort": load_job("sort"),
        "grep": load_job("grep", {"pattern": "xyz"}),
    }


def write_text(path, size_mb, seed):
    """Lines of words drawn by Zipf's law. The words are the same for every seed."""
    rng = random.Random("words")
    words = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 9))) for _ in range(5000)]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
    rng = random.Random(seed)
    with path.open("w") as file:
        while file.tell() < size_mb * 1e6:
            drawn = rng.choices(words, cum_weights=weights, k=12_000)
            file.writelines(" ".join(drawn[n : n + 12]) + "\n" for n in range(0, len(drawn), 12))


def case(job, size_mb, maps, reduces, seed, **settings):
    return job, size_mb, USUAL | {"maps": maps, "reduces": reduces, "seed": seed} | settings


# Each group is a question, and its arms are compared with one another.
# These were used while the model was being mended, so they say little about it.
MENDING = {
    "cpu": {
        "titles": case("titles", 20, 12, 2, 1),
        "one map": case("titles", 12, 1, 1, 1),
        "many maps": case("wordcount", 12, 300, 3, 1),
    },
    "network": {
        "sort": case("sort", 20, 8, 4, 1),
        "one reduce": case("sort", 12, 8, 1, 1),
        "blind": case("grep", 20, 16, 1, 1, replicas=1, placement="blind"),
    },
    "faults": {
        "crash": case("titles", 20, 12, 2, 1, faults=[Crash(1, 0.5, at_fraction=0.4)]),
        "slow": case("titles", 12, 12, 2, 1, faults=[Slow(2, 0.2, "cpu")]),
        "backups": case("titles", 12, 12, 2, 1, faults=[Slow(2, 0.2, "cpu")], backups="paper"),
        "pause": case("sort", 12, 12, 4, 1, faults=[Pause(3, 1.0, at_fraction=0.4)]),
    },
}

_SLOW = [Slow(1, 0.15, "cpu")]
FINAL = {
    "maps": {f"M = {m}": case("minhash", 28, m, 3, 2) for m in (1, 7, 40, 400)},
    "reduces": {f"R = {r}": case("sort", 24, 14, r, 3) for r in (1, 2, 6, 40)},
    "size": {f"{mb} MB": case("letters", mb, 20, 4, 4) for mb in (24, 36)},
    "combiner": {
        "with": case("letters", 28, 9, 4, 5),
        "without": case("no-combiner", 28, 9, 4, 5),
    },
    "placement": {
        name: case("grep", 60, 22, 1, 6, replicas=1, placement=name)
        for name in ("blind", "locality")
    },
    "straggler": {
        f"backups {name}": case("minhash", 24, 8, 3, 7, faults=_SLOW, backups=name)
        for name in ("none", "paper", "late")
    },
    "faults": {
        "none": case("sort", 16, 16, 3, 8),
        "early crash": case("sort", 16, 16, 3, 8, faults=[Crash(2, 0.4, at_fraction=0.25)]),
        "machine lost": case("sort", 16, 16, 3, 8, faults=[Loss(0, at_fraction=0.6)]),
        "slow link": case("sort", 16, 16, 3, 8, faults=[Slow(1, 0.15, "link")]),
    },
    "timeout": {
        f"{timeout_s} s": case(
            "letters", 16, 18, 2, 9, timeout_s=timeout_s, faults=[Pause(3, 2.0, at_fraction=0.5)]
        )
        for timeout_s in (0.35, 3)
    },
}
