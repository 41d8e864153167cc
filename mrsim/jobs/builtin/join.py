"""An inner join of two CSV files on a column: the shuffle brings matching rows together."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Unpack

import mrsim
from mrsim.formats.tables import CsvOptions

Row = dict[str, Any]


class TwoTables(mrsim.Csv):
    def check_files(self, paths: list[Path]) -> None:
        if paths and len(set(paths)) != 2:
            some = ", ".join(path.name for path in paths[:5]) + ", ..." * (len(paths) > 5)
            raise mrsim.MrsimError(f"join takes two files, and was given {some}. Name two.")


def reducer(key: str, tagged: Sequence[tuple[str, Row]]) -> Iterator[tuple[str, Row]]:
    files = sorted({file for file, _ in tagged})
    if len(files) > 2:
        raise ValueError(f"join takes two files, but this key is in {', '.join(files)}")
    if len(files) < 2:
        mrsim.count("rows_without_a_match", len(tagged))
        return
    first, second = files
    lefts = [row for file, row in tagged if file == first]
    for right in (row for file, row in tagged if file == second):
        for left in lefts:
            # A column that both files have is kept twice.
            yield key, left | {f"{second}:{c}" if c in left else c: v for c, v in right.items()}


def job(on: str = "id", **options: Unpack[CsvOptions]) -> mrsim.Job:
    def mapper(file: str, row: Row) -> Iterator[tuple[str, tuple[str, Row]]]:
        if key := row.pop(on):
            yield key, (file, row)
        else:
            mrsim.count("rows_without_a_match")

    return mrsim.Job(mapper, reducer, input_format=TwoTables(columns=[on], **options))
