"""From an attempt's receipt to its line in the trace."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from mrsim.core.log import MapOutput
from mrsim.core.names import Attempt
from mrsim.datapath.receipt import Receipt
from mrsim.trace.records import Ended

EXCERPT_LINES = 15


def finished(now: float, attempt: Attempt, receipt: Receipt, **more: Any) -> Ended:
    """`more` has the fields that only the backend knows."""
    ended = Ended(
        now,
        str(attempt),
        "finished",
        records_in=receipt.records_in,
        records_out=receipt.records_out,
        bytes_in=receipt.bytes_in,
        bytes_out=receipt.bytes_out,
        counters=receipt.counters,
        digest=receipt.digest,
        skipped=receipt.skipped,
    )
    return replace(ended, **more) if more else ended


def progress_marks(read_s: float, cpu_s: float, write_s: float) -> tuple[float, float]:
    """The progress after reading and after computing, so that it is even on an idle machine."""
    total_s = read_s + cpu_s + write_s
    return (read_s / total_s, (read_s + cpu_s) / total_s) if total_s else (0.0, 0.0)


def reruns_read(inputs: Iterable[MapOutput]) -> tuple[str, ...]:
    attempts = (output.attempt for output in inputs)
    return tuple(str(attempt) for attempt in attempts if (attempt.number, attempt.epoch) != (1, 0))


def out_of_reach(holders: Iterable[str]) -> str:
    """The error of a map attempt that could not read its split from any of these machines."""
    return (
        f"no replica of its split can be reached (they are on {', '.join(holders)}). "
        "Keep one of those machines alive, or raise --replicas."
    )


def excerpt(who: str, log: str) -> str:
    lines = log.rstrip().splitlines()
    ending = ", at the end" if len(lines) > EXCERPT_LINES else ""
    return "\n  ".join([f"{who} printed{ending}:", *lines[-EXCERPT_LINES:]])
