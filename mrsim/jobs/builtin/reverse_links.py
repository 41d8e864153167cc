"""Reverse web-link graph (§2.3): for each page, the pages that link to it.

A line holds a page and then the pages that it links to. Lines that start with # are comments.
"""

from collections.abc import Iterator, Sequence


def mapper(file: str, line: str) -> Iterator[tuple[str, str]]:
    if line.strip() and not line.startswith("#"):
        source, *targets = line.split()
        for target in targets:
            yield target, source


def reducer(target: str, sources: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
    yield target, sorted(set(sources))
