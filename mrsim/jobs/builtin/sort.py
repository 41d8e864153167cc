"""Distributed sort (§2.3): the parts, read in order, hold every line in order."""

from collections.abc import Iterator

import mrsim


def mapper(file: str, line: str) -> Iterator[tuple[str, None]]:
    yield line, None


# There is no reducer: the shuffle sorts each partition, and the cut points order the partitions.
job = mrsim.Job(mapper, total_order=True, output_format="keys")
