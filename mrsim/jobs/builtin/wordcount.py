"""Count how often each word occurs (§2.1). A word is whatever stands between spaces."""

from collections.abc import Iterator, Sequence


def mapper(file: str, line: str) -> Iterator[tuple[str, int]]:
    for word in line.split():
        yield word, 1


def reducer(word: str, counts: Sequence[int]) -> Iterator[tuple[str, int]]:
    yield word, sum(counts)


combiner = reducer
