"""Small jobs on real data for a student's coordinator, with durations that a test chooses."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Any

from mrsim.cluster.faults import Fault
from mrsim.cluster.model import Cluster
from mrsim.core.names import Timing
from mrsim.grading.bench import Bench, Judge
from mrsim.grading.judges import gives
from mrsim.grading.trial import Trial, TrialRun
from mrsim.jobs.context import count
from mrsim.jobs.cost import Cost
from mrsim.jobs.job import Job
from mrsim.trace import AttemptRow

WORDS_A_MAP = 20  # on average
WORDS = [f"{a}{b}" for a in ("ma", "re", "so", "spli") for b in ("d", "n", "p", "t", "ll", "ck")]

Document = tuple[str, str]


def count_words(name: str, text: str) -> Iterator[tuple[str, int]]:
    for word in text.split():
        count("words")
        yield word, 1


def add(word: str, counts: Sequence[int]) -> Iterator[tuple[str, int]]:
    yield word, sum(counts)


def post_words(name: str, text: str) -> Iterator[tuple[str, str]]:
    for word in text.split():
        yield word, name


def list_documents(word: str, names: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
    yield word, sorted(set(names))


@dataclass
class Flaky:
    """A word count's mapper that fails the first few times that it meets some documents."""

    failures_left: dict[str, int]

    def __call__(self, name: str, text: str) -> Iterator[tuple[str, int]]:
        if self.failures_left.get(name):
            self.failures_left[name] -= 1
            raise ValueError("this mapper fails on purpose")
        yield from count_words(name, text)


@dataclass(frozen=True)
class Scenario:
    """A trial with its right answer. Runs repeat exactly, so `rehearse` can help aim a fault."""

    bench: Bench
    trial: Trial
    answer: list[tuple[str, Any]]
    always: tuple[Judge, ...] = ()  # the judges of each of its runs

    @property
    def cluster(self) -> Cluster:
        cluster: Cluster = self.trial.settings["cluster"]
        return cluster

    @property
    def timing(self) -> Timing:
        return self.cluster.timing

    def run(self, *judges: Judge, faults: Sequence[Fault] = ()) -> TrialRun:
        trial = replace(self.trial, faults=tuple(faults))
        return self.bench.run(trial, gives(self.answer), *self.always, *judges)

    def rehearse(self, kind: str) -> list[AttemptRow]:
        """Where and when this coordinator runs the maps or reduces if nothing goes wrong."""
        rows = self.run().trace.attempts().values()
        counted = (row for row in rows if row.kind == kind and row.counts)
        return sorted(counted, key=lambda row: row.committed_s or 0.0)


def scenario(
    bench: Bench,
    machines: int | Cluster = 4,
    maps: int = 8,
    reduces: int = 3,
    map_s: float = 5.0,
    reduce_s: float = 6.0,
    index: bool = False,
    failures: Sequence[int] = (),
    **cluster: Any,
) -> Scenario:
    """A word count, or an index. Maps take 70 to 130% of `map_s`, and reduces about `reduce_s`.

    The first maps fail as many times as `failures` says. `cluster` goes to `Cluster.uniform`.
    """
    rng = bench.rng
    documents = [(f"doc{i:02}", _text(rng)) for i in range(maps)]
    cost = Cost(
        map_s_per_pair=map_s / WORDS_A_MAP,
        reduce_s_per_record=reduce_s * reduces / (maps * WORDS_A_MAP),
    )
    mapper = Flaky({name: n for (name, _), n in zip(documents, failures, strict=False)})
    if index:
        job = Job(post_words, list_documents, cost=cost, name="index")
    else:
        job = Job(mapper, add if reduces else None, cost=cost, name="wordcount")
    if isinstance(machines, int):
        # Each test has its own timeout, so that only the one in the JobSpec will do.
        timing = Timing(timeout_s=rng.choice([8.0, 10.0, 14.0]), stall_s=80.0)
        defaults: dict[str, Any] = {"cores": 8, "timing": timing}
        machines = Cluster.uniform(machines, **defaults | cluster)
    settings = {"cluster": machines, "maps": maps, "reduces": reduces, "seed": rng.getrandbits(32)}
    trial = Trial("coordinator.py", "coordinator", job, documents, settings)
    return Scenario(bench, trial, _answer(documents, index, reduces))


def _text(rng: Random) -> str:
    return " ".join(rng.choices(WORDS, k=round(WORDS_A_MAP * rng.uniform(0.7, 1.3))))


def _answer(documents: list[Document], index: bool, reduces: int) -> list[tuple[str, Any]]:
    """Worked out in plain Python, with nothing of mrsim's."""
    words = [(word, name) for name, text in documents for word in text.split()]
    if index:
        names = defaultdict(set)
        for word, name in words:
            names[word].add(name)
        return [(word, sorted(found)) for word, found in names.items()]
    if reduces:
        return list(Counter(word for word, _ in words).items())
    return [(word, 1) for word, _ in words]
