"""The hosts file: one machine a line, as `host [rack [slots]]`."""

import csv
import re
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path

from mrsim import units
from mrsim.errors import MrsimError
from mrsim.files import read_text, suggest
from mrsim.formats.odd_rows import is_total
from mrsim.settings import MAX_MACHINES, MAX_SLOTS

_USUAL = ["host", "rack", "slots"]
# In a CSV row a # may be data, as in `Room #2` or `see #ops,east,4`.
_QUOTED_OR_COMMENT = re.compile(r'("[^"]*")|\s#(?:\s.*|(?!\d)[^,;|]*)$')
_COLUMNS = [*_USUAL, "python", "scratch"]
_ALIASES = {"hosts": "host", "hostname": "host", "name": "host", "slot": "slots", "cores": "slots"}
_HOST = re.compile(r"(ssh://)?[\w\[][\w.@:%\[\]-]*")
_FORM = "Write a line as `host rack slots`, such as `lab1 r0 4`; rack and slots may be left out."


@dataclass(frozen=True)
class Host:
    """Where one worker runs. None leaves the choice to the settings, or to the machine."""

    host: str
    rack: str | None = None
    slots: int | None = None
    python: str | None = None
    scratch: str | None = None


def read_hosts(source: str | Path | list[str]) -> list[Host]:
    """From a file, or from a list of its lines."""
    is_file = isinstance(source, str | Path)
    if isinstance(source, str) and not Path(source).expanduser().exists():  # or is "lab1,lab2"
        raise MrsimError(f"There is no file {source}. Give --hosts a file with one host a line.")
    lines = read_text(source).splitlines() if isinstance(source, str | Path) else source
    name = source if is_file else "hosts"
    try:
        rows = [(n, _fields(str(line))) for n, line in enumerate(lines, 1)]
    except csv.Error as error:
        raise MrsimError(f"{name} is no list of hosts: {error}. {_FORM}") from None
    rows = [(n, fields) for n, fields in rows if any(fields)]
    columns = _USUAL
    for position, (number, fields) in enumerate(rows):
        names = [_ALIASES.get(field.lower(), field.lower()) for field in fields]
        if "host" in names and (len(names) > 1 or not position):  # a header, under any title
            for column in names:  # another column, such as `notes`, is fine, but not a misspelling
                if get_close_matches(column, _COLUMNS, cutoff=0.75):
                    _check_column(column, f"{name}, line {number}")
            columns, rows = names, rows[position + 1 :]
            break
    if not 0 < len(rows) <= MAX_MACHINES:
        raise MrsimError(f"{name} names {len(rows):,} hosts: give 1 to {MAX_MACHINES:,}. {_FORM}")
    hosts: list[Host] = []
    racks: dict[str, str] = {}  # East and east are one rack
    for number, fields in rows:
        where, first = f"{name}, line {number}", columns.index("host")
        if is_total(cells := fields[first:] + fields[:first], keyed=True):
            _check_total(cells, hosts, where)
            continue
        host = _host(fields, columns, where)
        rack = host.rack and racks.setdefault(host.rack.casefold(), host.rack)
        hosts.append(replace(host, rack=rack))
    return hosts


def _fields(line: str) -> list[str]:
    code = line.partition("#")[0].rstrip(" ")
    if separator := re.search("[,;|]", code):
        row = _QUOTED_OR_COMMENT.sub(r"\1", line)
        fields = next(csv.reader([row], delimiter=separator[0], skipinitialspace=True))
    elif "\t" in code and " " not in code and "\t\t" not in code.rstrip():
        fields = code.split("\t")
    else:
        fields = code.split()
    return [field.strip().strip('"').strip() for field in fields]


def _check_total(fields: list[str], above: list[Host], where: str) -> None:
    """A spreadsheet's row of totals is passed over if it adds up. A host may be called `sum`."""
    label, *figures = filter(None, fields)
    slots = sum(host.slots or 0 for host in above)
    numbers = all(re.fullmatch(r"[\d.,]+", figure) for figure in figures)
    if not (above and numbers and {str(slots), str(len(above))} & {*figures}):
        raise MrsimError(
            f"{where} looks like a row of totals. Remove it, or if that is a host's name, "
            f"write host={label}."
        )


def _check_column(column: str, where: str) -> None:
    if column not in _COLUMNS:
        raise MrsimError(f"{where}: there is no column {column!r}. {suggest(column, _COLUMNS)}")


def _host(fields: list[str], columns: list[str], where: str) -> Host:
    given: dict[str, str] = {}
    for position, field in enumerate(fields):
        if position < len(columns) and columns[position] not in ("", *_COLUMNS):
            continue
        if "=" in field:
            column, _, value = field.partition("=")
            _check_column(column := column.strip().lower(), where)
            given[column] = value.strip()
        elif field and (position >= len(columns) or not columns[position]):
            raise MrsimError(f"{where}: {field!r} is one field too many. {_FORM}")
        elif field:
            given[columns[position]] = field
    if columns is _USUAL and len(fields) == 2 and fields[1].isdecimal():
        number = fields[1]
        raise MrsimError(
            f"{where}: {number} could be either. Write slots={number} or rack={number}."
        )
    if not _HOST.fullmatch(host := given.pop("host", "")):
        raise MrsimError(f"{where}: {host!r} is not a host's name. {_FORM}")
    try:
        slots = units.whole(1, MAX_SLOTS)(given["slots"]) if "slots" in given else None
    except ValueError as error:
        raise MrsimError(f"{where}: slots cannot be {given['slots']!r}: {error}.") from None
    return Host(host, given.get("rack"), slots, given.get("python"), given.get("scratch"))
