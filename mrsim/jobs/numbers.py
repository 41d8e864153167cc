"""Numbers as spreadsheets write them: 1234.5, "1,234.50", 1.234,5, $1 234 or (12)."""

import re

from mrsim.jobs.errors import Slip, brief

_MISSING = frozenset({"", "-", "na", "n/a", "#n/a", "nan", "null", "none"})
_DECORATION = re.compile(r"^[$€£¥]\s*|(?<=^[-+(])[$€£¥]|\s*[$€£¥]$")
_GROUPING = " '\u2019\xa0\u202f"


def _shape(point: str, other: str) -> re.Pattern[str]:
    groups = rf"[1-9]\d{{0,2}}(?:[{other}{_GROUPING}]\d\d\d?)*[{other}{_GROUPING}]\d{{3}}"
    return re.compile(rf"[-+]?(?=[{point}]?\d)(?:{groups}|\d*)(?:[{point}]\d*)?(?:[eE][-+]?\d+)?")


_SHAPES = {".": _shape(".", ","), ",": _shape(",", ".")}
_TO_PYTHON = {
    ".": str.maketrans("", "", "," + _GROUPING),
    ",": str.maketrans(",", ".", "." + _GROUPING),
}


def parse_number(cell: str, column: str, decimal: str | None, delimiter: str) -> int | float | None:
    """The cell's number, or None for a missing one. Where it could be two, this does not guess."""
    if cell.isdecimal():
        return int(cell)
    whole, _, fraction = cell.partition(".")
    if whole.isdecimal() and fraction.isdecimal() and len(fraction) != 3 and decimal != ",":
        return float(cell)
    if cell.casefold() in _MISSING:
        return None
    bare = _DECORATION.sub("", cell).replace("\u2212", "-")
    if bare[:1] == "(" and bare[-1] == ")":  # an accountant's minus
        bare = "-" + bare[1:-1]
    points = [point for point in decimal or ".," if _SHAPES[point].fullmatch(bare)]
    if not points:
        raise Slip(f"{brief(cell)} in the column {column!r} is not a number.")
    readings = [bare.translate(_TO_PYTHON[point]) for point in points]
    # Semicolons separate cells where the comma is the decimal mark, so there 1.234 is in doubt.
    if len(set(readings)) > 1 and ("," in bare or delimiter == ";"):
        raise Slip(
            f"{brief(cell)} in the column {column!r} could be {' or '.join(readings)}. Name the "
            'decimal mark: mrsim.Csv(decimal="."), or --param decimal=. for a built-in job.'
        )
    return int(readings[0]) if readings[0].lstrip("+-").isdecimal() else float(readings[0])
