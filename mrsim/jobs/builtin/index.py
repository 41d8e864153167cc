"""Inverted index (§2.3): for each word, the files that hold it."""

from collections.abc import Iterator, Sequence


def mapper(file: str, line: str) -> Iterator[tuple[str, str]]:
    for word in line.split():
        yield word, file


def combiner(word: str, files: Sequence[str]) -> Iterator[tuple[str, str]]:
    for file in dict.fromkeys(files):
        yield word, file


def reducer(word: str, files: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
    yield word, sorted(set(files))
