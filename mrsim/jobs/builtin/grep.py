"""Distributed grep (§2.3): the lines that match a regular expression."""

import re
from collections.abc import Iterator

import mrsim


def job(pattern: str, ignore_case: bool = False) -> mrsim.Job:
    try:
        search = re.compile(pattern, re.IGNORECASE if ignore_case else 0).search
    except re.error as error:
        raise mrsim.MrsimError(f"{pattern!r} is not a regular expression: {error}.") from None

    def mapper(file: str, line: str) -> Iterator[tuple[str, None]]:
        if search(line):
            yield line, None

    return mrsim.Job(mapper, output_format="keys")
