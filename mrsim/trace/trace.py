"""The trace as users see it, and its file: JSON Lines, a header and then one record a line."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from mrsim import display
from mrsim.core.names import Task
from mrsim.errors import MrsimError, NewerFormat
from mrsim.files import naming, suggest
from mrsim.trace.history import History
from mrsim.trace.records import (
    VERSION,
    Ended,
    Header,
    Record,
)
from mrsim.trace.summary import summarise

if TYPE_CHECKING:
    from mrsim.figure import NotebookFigure
    from mrsim.trace.explain import Explanation
    from mrsim.trace.story import Story

FIGURES = ("timeline", "rates", "path", "topology", "partitions")


class Trace(History):
    """A run's records. `History` has the basic queries, such as `attempts` and `of`."""

    def __repr__(self) -> str:
        return f"<Trace of {self.header.job} on {self.header.backend}: {len(self.records)} records>"

    def explain(self) -> "Explanation":
        """The critical path, with the makespan divided among its causes."""
        from mrsim.trace.explain import explain

        return self.once(explain)

    def story(self, task: str | Task) -> "Story":
        """The life of one task, such as `map-3`."""
        from mrsim.trace.story import story

        return story(self, task)

    def plot(self, figure: str = "timeline") -> "NotebookFigure":
        """A matplotlib figure: `timeline`, `rates`, `path`, `topology` or `partitions`."""
        if figure not in FIGURES:
            raise MrsimError(f"There is no figure {figure!r}. {suggest(figure, FIGURES)}")
        return display.figure(f"plot_{figure}", self)

    def report(self) -> display.HtmlReport:
        """The HTML report, to look at in a notebook or to `save`."""
        return display.report("run_report", self)

    def _repr_html_(self) -> str:
        return display.html("run_html", summarise(self), self)

    def save(self, path: str | Path) -> None:
        with naming(path), Path(path).expanduser().open("wb") as file:
            file.write(encode_lines([self.header]))
            for start in range(0, len(self.records), 10_000):
                file.write(encode_lines(self.records[start : start + 10_000]))

    @staticmethod
    def is_stored_at(path: Path) -> bool:
        with path.open("rb") as file:
            return b'"mrsim-trace"' in file.read(32)

    @classmethod
    def load(cls, path: str | Path) -> "Trace":
        """Open a trace. One that a crash cut short opens with the records that it has."""
        try:
            with Path(path).expanduser().open("rb") as file:
                header = _read_header(path, file.readline().removeprefix(b"\xef\xbb\xbf"))
                decode = msgspec.json.Decoder(Record).decode
                records = []
                for number, line in enumerate(file, 2):
                    try:
                        records.append(decode(line))
                    except msgspec.DecodeError as error:
                        if line.strip() and line.endswith(b"\n"):
                            raise MrsimError(
                                f"{path} is damaged at line {number}: {error}. "
                                "Run the job again with --trace."
                            ) from None
        except OSError as error:
            raise MrsimError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
        if header.version == 1:
            _upgrade(header, records)
        return cls(header, records)


encode_lines = msgspec.json.Encoder().encode_lines


def _upgrade(header: Header, records: list[Record]) -> None:
    """Fill in the fields that version 1 lacked, from what it did say."""
    header.version, header.has_master = VERSION, header.backend not in ("local", "spark")
    for record in records:
        if isinstance(record, Ended) and not record.by_user:
            record.no_replica = record.error.startswith("no replica of its split can be reached")


def _read_header(path: str | Path, line: bytes) -> Header:
    try:
        fields = msgspec.json.decode(line, type=dict[str, Any])
        if isinstance(version := fields.get("version"), int) and version > VERSION:
            raise NewerFormat(
                f"{path} is a trace of version {version}, and this mrsim reads up to {VERSION}. "
                "Upgrade mrsim."
            )
        return msgspec.convert(fields, Header)
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise MrsimError(
            f"{path} does not start with a whole trace header. Make a trace with --trace FILE."
        ) from None
