"""What an input format (§4.4) decides: what a record is, and where a file may be cut."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path
from typing import IO, Any, NamedTuple

from mrsim.formats import text
from mrsim.formats.text import Piece


class Batch(NamedTuple):
    """Records that have been read, and not yet parsed."""

    records: list[Any]
    positions: Sequence[int]  # for each record, the number of lines before it in its piece
    counters: Mapping[str, int] = {}  # to add to the task's, for what the format left out


class InputFile:
    """A file that is read whole, or cut between lines."""

    def __init__(self, path: Path, name: str, encoding: str, by_line: bool) -> None:
        self.path = path
        self.name = name
        self.encoding = encoding
        self.version = text.version_of(path)
        self.size_bytes = self.version.size_bytes
        self.by_line = by_line and text.can_cut(path.name, encoding)
        self.shape: Any = None
        self._absolute = str(path.absolute())

    def next_cut(self, offset: int) -> int:
        if not self.by_line:
            return self.size_bytes
        return min(text.next_line_start(self.path, offset), self.size_bytes)

    def lines(self, start: int = 0) -> Iterator[str]:
        """For a format that looks into the file before the job starts."""
        piece = self.piece(start, self.size_bytes)
        with piece.open_stored() as stored:
            yield from text.ended_lines(piece, stored)

    def piece(self, start: int, end: int) -> Piece:
        return Piece(
            name=self.name,
            origin=str(self.path),
            start=start,
            length=end - start,
            path=self._absolute,
            offset=start,
            version=self.version,
            encoding=self.encoding,
            shape=self.shape,
        )


@dataclass(frozen=True, kw_only=True)
class Format:
    """Lines of text. Other formats override what differs.

    Reading has two steps, so that a record which cannot be parsed can be named and skipped.
    """

    span_files: bool = True  # whether one split may hold several files

    def check_files(self, paths: list[Path]) -> None:
        """A format may refuse a job's files as a whole."""

    def source(self, path: Path, name: str, encoding: str) -> InputFile:
        return InputFile(path, name, encoding, by_line=True)

    def batches(self, piece: Piece, stored: IO[bytes]) -> Iterator[Batch]:
        return numbered(text.read_lines(piece, stored))

    def parse(self, piece: Piece, raw: Iterator[Any]) -> Iterator[tuple[Any, Any]]:
        return zip(repeat(piece.name), raw)

    def place(self, piece: Piece, position: int) -> str:
        return piece.place(position)


def numbered(lists: Iterable[list[Any]]) -> Iterator[Batch]:
    before = 0
    for records in lists:
        yield Batch(records, range(before, before + len(records)))
        before += len(records)
