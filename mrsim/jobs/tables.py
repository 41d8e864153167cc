"""CSV as people and spreadsheets save it: any separator, title rows, line breaks in cells."""

import csv
import io
import re
import unicodedata
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, repeat
from pathlib import Path
from typing import IO, Any, NamedTuple

from mrsim.errors import MrsimError
from mrsim.jobs import text
from mrsim.jobs.errors import Slip, TaskError, brief
from mrsim.jobs.formats import Batch, Format, InputFile
from mrsim.jobs.headers import csv_reader, filled_rows, find_delimiter, find_header
from mrsim.jobs.numbers import parse_number
from mrsim.jobs.text import Piece

_TOTAL = re.compile(r"(grand |sub)?(totals?|sum):?", re.IGNORECASE)
_HEAD_LINES = 200  # the header is sought among these


class Layout(NamedTuple):
    delimiter: str
    skip_lines: int  # the header and all above it
    header: list[str]  # as written
    names: list[str]  # as the mapper sees them


@dataclass(frozen=True, kw_only=True)
class Csv(Format):
    """A dict for each row, keyed by the header. The defaults are `input_format="csv"`."""

    columns: Sequence[str] = ()  # must be there, in any letter case; rows use this spelling
    numbers: Sequence[str] = ()  # the same, and read as int or float (None if empty)
    delimiter: str | None = None
    header_line: int | None = None  # counted from 1
    decimal: str | None = None  # "." or ",": settles what 1,234 means

    def __post_init__(self) -> None:
        if isinstance(self.columns, str) or isinstance(self.numbers, str):
            raise MrsimError('columns and numbers are lists of names, such as ["salary"].')
        if self.delimiter is not None and len(self.delimiter) != 1:
            raise MrsimError(f"A delimiter is one character, not {self.delimiter!r}.")
        if self.decimal not in (None, ".", ","):
            raise MrsimError(f'decimal is "." or ",", not {self.decimal!r}.')

    def source(self, path: Path, name: str, encoding: str) -> InputFile:
        file = _CsvFile(path, name, encoding, by_line=True)
        piece = file.piece(0, file.size_bytes)
        with piece.open_stored() as stored:
            file.layout = self._layout(list(islice(_lines(piece, stored), _HEAD_LINES)), path)
        return file

    def _layout(self, head: list[str], path: Path) -> Layout:
        delimiter = self.delimiter
        if head and (hint := re.fullmatch(r'"?sep=(.)"?[,;\t]*\n', head[0], re.IGNORECASE)):
            delimiter, head[0] = delimiter or hint[1], "\n"  # Excel's own way to name it
        above = max(0, (self.header_line or 1) - 1)
        head[:above] = ["\n"] * above
        delimiter = delimiter or find_delimiter(head, path)
        rows = filled_rows(head, delimiter)
        if not rows:
            if len(head) >= _HEAD_LINES or self.header_line:
                raise MrsimError(f"{path}: no header in the first {_HEAD_LINES} lines.")
            return Layout(delimiter, len(head), [], [])
        found = rows[0 if self.header_line else find_header(rows)]
        last_line, header = found.last_line, found.cells
        names = [name or f"column {n}" for n, name in enumerate(header, 1)]
        for name, times in Counter(names).items():
            if times > 1:
                raise MrsimError(
                    f"{path}, line {last_line}: {times} columns are called {brief(name)}. "
                    "Rename one, or add a header if the file has none."
                )
        spelled = names.copy()
        for wanted in (*self.columns, *self.numbers):
            spelled[_find_column(wanted, names, path)] = wanted
        return Layout(delimiter, last_line, header, spelled)

    def batches(self, piece: Piece, stored: IO[bytes]) -> Iterator[Batch]:
        layout: Layout = piece.layout
        skipped = layout.skip_lines if piece.start == 0 else 0
        reader = csv_reader(islice(_lines(piece, stored), skipped, None), layout.delimiter)
        rows: list[list[str]] = []
        positions: list[int] = []
        before, size = skipped, 0
        try:
            for row in reader:
                content = "".join(row)
                if content and not content.isspace() and not _repeats(layout.header, row):
                    rows.append(row)
                    positions.append(before)
                    size += len(content) + 8 * len(row)
                before = skipped + reader.line_num
                if size > text.CHUNK_BYTES:
                    yield rows, positions
                    rows, positions, size = [], [], 0
        except csv.Error as error:
            raise _malformed(piece.place(before), error) from None
        yield rows, positions

    def parse(self, piece: Piece, raw: Iterator[Any]) -> Iterator[tuple[Any, Any]]:
        layout: Layout = piece.layout
        names, width = layout.names, len(layout.names)

        def as_dict(cells: list[str]) -> dict[str, Any]:
            if len(cells) != width:
                cells = _fitted(cells, layout)
            row: dict[str, Any] = dict(zip(names, map(str.strip, cells), strict=True))
            for name in self.columns:
                if not row[name].isascii():  # so that an é typed in two ways is one key
                    row[name] = unicodedata.normalize("NFC", row[name])
                elif not row[name] and numbers and _TOTAL.fullmatch(cells[0].strip()):
                    raise Slip("This row of totals would be counted as data. Remove it.")
            for name in numbers:
                row[name] = parse_number(row[name], name, self.decimal, layout.delimiter)
            return row

        numbers = list(dict.fromkeys(self.numbers))
        return zip(repeat(piece.name), map(as_dict, raw))


class _CsvFile(InputFile):
    """Cut between rows, which is not the same as between lines."""

    _uncut: list[tuple[int, int]] | None = None

    def next_cut(self, offset: int) -> int:
        offset = super().next_cut(offset)
        if offset == self.size_bytes:
            return offset
        if self._uncut is None:
            self._uncut = list(self._scan())
        _, end = self._uncut[bisect_left(self._uncut, (offset,)) - 1]
        return max(offset, end)

    def _scan(self) -> Iterator[tuple[int, int]]:
        """The byte ranges with no cut inside: the top, and rows of several lines."""
        offset = lines = 0

        def counted(file: Iterable[str]) -> Iterator[str]:
            nonlocal offset, lines
            for line in file:
                offset, lines = offset + len(line), lines + 1
                yield line

        with self.path.open("rb") as binary:
            quoted = any(b'"' in chunk for chunk in iter(lambda: binary.read(1 << 20), b""))
            binary.seek(0)
            # In Latin-1 a character is a byte, so lengths are offsets.
            rest = counted(io.TextIOWrapper(binary, "latin-1", newline=""))
            for _ in islice(rest, self.layout.skip_lines):
                pass
            yield 0, offset
            start, first = offset, lines
            try:
                for _ in csv_reader(rest if quoted else (), self.layout.delimiter):
                    if lines > first + 1:
                        yield start, offset
                    start, first = offset, lines
            except csv.Error as error:
                raise _malformed(f"{self.path}, line {first + 1}", error) from None


def _lines(piece: Piece, stored: IO[bytes]) -> Iterator[str]:
    for lines in text.read_lines(piece, stored):
        for line in lines:
            yield line + "\n"


def _malformed(place: str, error: csv.Error) -> TaskError:
    if "field limit" in str(error):
        return text.too_large(place)
    return TaskError(
        f"{place}: the quotes in this row do not pair up ({error}). A quoted cell ends at its "
        'closing quote, and a quote inside it is written twice: "".'
    )


def _simple(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name.casefold())


def _find_column(wanted: str, names: list[str], path: Path) -> int:
    if wanted in names:
        return names.index(wanted)
    alike = [index for index, name in enumerate(names) if _simple(name) == _simple(wanted)]
    if len(alike) != 1:
        raise MrsimError(
            f"{path} has no column {wanted!r}. Name one of: {', '.join(map(brief, names[:40]))}."
        )
    return alike[0]


def _repeats(header: list[str], row: list[str]) -> bool:
    """Whether this is the header again, as in files that were joined together."""
    return (
        len(header) > 1
        and row[0].strip('\ufeff" ') == header[0]
        and [cell.strip() for cell in row[1 : len(header)]] == header[1:]
    )


def _fitted(cells: list[str], layout: Layout) -> list[str]:
    """Spreadsheets add and drop empty cells at a row's end; any other misfit is an error."""
    width = len(layout.names)
    if not "".join(cells[width:]).strip() and len(cells) > 1:
        return cells[:width] + [""] * (width - len(cells))
    raise Slip(
        f"This row has {len(cells)} cell(s); the header on line {layout.skip_lines} has {width}. "
        f"Quote cells that hold {layout.delimiter!r} and remove notes among the rows, or name "
        "the layout with input_format=mrsim.Csv(delimiter=..., header_line=...)."
    )
