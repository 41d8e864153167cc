"""What a job can read: files, records in memory, and the exact output of an earlier job."""

import os
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import IO, Any

from mrsim.datapath import blocks
from mrsim.datapath.output import Output
from mrsim.datapath.values import dumps, snapshot
from mrsim.errors import MrsimError
from mrsim.formats.base import Batch, Format
from mrsim.formats.paths import find_files, short_names
from mrsim.formats.readers import Pairs
from mrsim.formats.splits import Source
from mrsim.formats.text import Piece
from mrsim.usercode.errors import RecordError, brief


@dataclass(frozen=True)
class Records:
    pairs: list[tuple[Any, Any]]
    size_bytes: int


@dataclass(frozen=True)
class RepeatedInput:
    """Any other input, several times over."""

    inputs: Any
    times: int


def records(items: Iterable[Any]) -> Records:
    """Input held in memory: (key, value) tuples, a dict, or bare values, keyed 0, 1, 2, ..."""
    if isinstance(items, str | bytes) or not isinstance(items, Iterable):
        raise MrsimError(f"records() takes a list of records, not {brief(items)}.")
    if hasattr(items, "columns"):  # iterating would give the columns, and lose the rows
        raise MrsimError('Give records() the rows of a data frame: frame.to_dict("records").')
    try:
        taken = [snapshot(i)[0] for i in (items.items() if isinstance(items, Mapping) else items)]
    except RecordError as error:
        raise MrsimError(str(error)) from None
    if not all(type(item) is tuple and len(item) == 2 for item in taken):
        taken = list(enumerate(taken))
    return Records(taken, len(dumps(taken)) if taken else 0)


class _Counted:
    """Pickled pairs as a source of splits. For cutting, all pairs count as equally long."""

    def __init__(self, count: int, size_bytes: int) -> None:
        self.count = count
        self.size_bytes = max(size_bytes, count)

    def _first_at(self, offset: int) -> int:
        return -(-offset * self.count // self.size_bytes)

    def next_cut(self, offset: int) -> int:
        return self._first_at(offset) * self.size_bytes // self.count

    def between(self, start: int, end: int) -> tuple[int, int]:
        return self._first_at(start), self._first_at(end)


class _InMemory(_Counted):
    def __init__(self, given: Records) -> None:
        super().__init__(len(given.pairs), given.size_bytes)
        self.pairs = given.pairs

    def piece(self, start: int, end: int) -> Piece:
        first, last = self.between(start, end)
        data = blocks.encode(self.pairs[first:last], last - first)
        return Piece(
            name="",
            origin="the records",
            start=start,
            length=len(data),
            data=data,
            line=first + 1,
            exact=range(last - first),
        )


class _ExactCopy(_Counted):
    def __init__(self, path: Path, part: int, classes: dict[blocks.ClassName, bytes]) -> None:
        self.path, self.part, self.classes = path, part, classes
        found = list(blocks.index_blocks(blocks.whole_file(path)))
        self.firsts = [0, *accumulate(block.records for block in found)]
        self.offsets = [0, *(block.body.offset + block.body.length for block in found)]
        super().__init__(self.firsts[-1], self.offsets[-1])

    def piece(self, start: int, end: int) -> Piece:
        first, last = self.between(start, end)
        low, high = bisect_right(self.firsts, first) - 1, bisect_left(self.firsts, last)
        return Piece(
            name="",
            origin=f"part {self.part} of the earlier job's output",
            start=start,
            length=self.offsets[high] - self.offsets[low],
            path=str(self.path),
            offset=self.offsets[low],
            line=first + 1,
            shape=self.classes,
            exact=range(first - self.firsts[low], last - self.firsts[low]),
        )


class PickledPairs(Format):
    """Reads the pieces of `_InMemory` and `_ExactCopy`, whatever the job's input format."""

    def batches(self, piece: Piece, stored: IO[bytes]) -> Iterator[Batch]:
        assert piece.exact is not None
        before = -piece.exact.start
        for _, _, pairs in blocks.read_blocks(stored, piece.shape):
            positions = range(max(before, 0), min(before + len(pairs), len(piece.exact)))
            yield Batch(pairs[positions.start - before : positions.stop - before], positions)
            before += len(pairs)

    def parse(self, piece: Piece, raw: Iterator[Any]) -> Iterator[tuple[Any, Any]]:
        return raw

    def place(self, piece: Piece, position: int) -> str:
        return f"{piece.origin}, record {(piece.line or 1) + position}"


def open_inputs(inputs: Any, form: Format, encoding: str) -> tuple[list[Source], list[Path]]:
    """The sources to cut into splits, and the files among them."""
    if isinstance(inputs, RepeatedInput):
        once, paths = open_inputs(inputs.inputs, form, encoding)
        return once * inputs.times, paths
    found: list[Path | Source] = []
    for item in inputs if isinstance(inputs, list | tuple) else [inputs]:
        output = getattr(item, "output", item)
        if isinstance(item, Records):
            found.append(_InMemory(item))
        elif isinstance(output, Output):
            classes = output.packed_classes()
            found += [_ExactCopy(path, n, classes) for n, path in enumerate(output.exact_copies())]
        elif isinstance(item, str | os.PathLike):
            found += find_files(item, parts_only=isinstance(form, Pairs))
        else:
            raise MrsimError(
                f"{brief(item)} is not a path, a glob or an earlier result. "
                "Give several paths as a list; for data in memory, use mrsim.records([...])."
            )
    if not found:
        raise MrsimError("No input was given. Name a file, a folder or a glob.")
    paths = [item for item in found if isinstance(item, Path)]
    form.check_files(paths)
    names = short_names(paths)
    sources = [form.source(i, names[i], encoding) if isinstance(i, Path) else i for i in found]
    return sources, paths
