"""How a command shows its work: progress on standard error, the summary on standard output."""

import sys
import textwrap
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import msgspec

from mrsim.cli.common.terminal import inert, new_bars
from mrsim.units import format_bytes, plural

if TYPE_CHECKING:
    from mrsim.runtime.driver import Listener
    from mrsim.runtime.result import Result
    from mrsim.trace import Trace
    from mrsim.trace.records import Header

LOGS_SHOWN = 5


def print_json(data: Any) -> None:
    sys.stdout.flush()
    text = inert(msgspec.json.encode(data).decode(), "\\u{:04x}")  # JSON leaves those past 0x7e raw
    sys.stdout.buffer.write(text.encode() + b"\n")


@contextmanager
def progress_bars() -> Iterator[list["Listener"]]:
    """The listeners that draw a bar for each phase, if there is a terminal to draw on."""
    if not sys.stderr.isatty():
        yield []
        return
    from mrsim.core.names import TASK_KINDS
    from mrsim.runtime import progress as counting

    progress = new_bars()
    bars = {str(kind): progress.add_task(f"{kind}s", total=None) for kind in TASK_KINDS}
    phases: dict[str, counting.Progress] = {}

    def listen(record: Any) -> None:
        if counting.count_tasks(phases, record):
            for kind, phase in phases.items():
                progress.update(bars[kind], completed=phase.done, total=phase.total)
            progress.start()  # no sooner: it would draw over what a backend says as it sets up

    try:
        yield [listen]
    finally:
        if progress.live.is_started:
            progress.stop()


@contextmanager
def progress_count(things: str, quiet_s: float = 0.0) -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal, and a line every few seconds in a log, the first after `quiet_s`."""
    if sys.stderr.isatty():
        from rich.progress import TimeElapsedColumn

        with new_bars(TimeElapsedColumn()) as bars:
            bar = bars.add_task(things, total=None)
            yield lambda done, total: bars.update(bar, completed=done, total=total)
        return
    next_s = time.monotonic() + quiet_s

    def log(done: int, total: int) -> None:
        nonlocal next_s
        if time.monotonic() >= next_s:
            next_s = time.monotonic() + 5
            print(f"{done:,} of {total:,} {things} done", file=sys.stderr)

    yield log


def print_facts(facts: dict[str, str]) -> None:
    for name, text in facts.items():
        print(f"{name:<14}{text}")


def print_caveats(*headers: "Header") -> None:
    """Of runs on real workers: what was imposed on them, and whether other work disturbed them."""
    from mrsim.trace.imposed import imposed

    notes = [f"Note: {note}"] if (note := imposed(*headers)) else []
    if headers[0].emulation:  # the workers have gone by now, so what takes the cores is other work
        from mrsim.calibration.drift import busy_note, probe_here

        notes.append(busy_note("Warning: this machine is", probe_here().core_share))
    for note in filter(None, notes):
        print(textwrap.fill(note, 88), file=sys.stderr)


def print_result(result: "Result", as_json: bool) -> None:
    for text in _asides(result):
        print(text, file=sys.stderr)
    print_caveats(result.trace.header)
    if as_json:
        print_json(result.summary)
    else:
        _print_summary(result)


def _asides(result: "Result") -> Iterator[str]:
    from mrsim.runtime.receipts import excerpt
    from mrsim.trace.records import FaultBegan

    trace, logs = result.trace, result.logs()
    for task in list(logs)[:LOGS_SHOWN]:
        yield excerpt(task, logs[task])
    if len(logs) > LOGS_SHOWN:
        yield "More tasks printed: --trace FILE keeps the end of each one's log, for the report."
    if unfired := len(trace.faults) - len(list(trace.of(FaultBegan))):
        yield (
            f"Warning: the job ended before {plural(unfired, 'fault')} "
            "could begin. Give a lower at_s, or an at_fraction."
        )


def _prediction(result: "Result", predicted: "Trace") -> str:
    from mrsim.trace.difference import MISS, differences_in_words, differences_s

    if not predicted.end or predicted.end.outcome != "finished":
        return "not to finish"
    error = predicted.duration_s / result.makespan_s - 1
    text = f"{predicted.duration_s:,.2f} s ({error:+z.1%})"
    parts = predicted.explain().parts, result.explain().parts
    return f"{text}: {differences_in_words(differences_s([parts]))}" if abs(error) > MISS else text


def _print_summary(result: "Result") -> None:
    s, header = result.summary, result.trace.header
    how = f"simulated, {s.model} flows" if s.simulated else header.clock
    setup = f", after {s.setup_s:.2f} s of set-up" if s.setup_s else ""
    rows = {
        "job": f"{s.job} on {s.backend}: machines {s.machines:,}, M {s.maps:,}, R {s.reduces:,}",
        "makespan": f"{s.makespan_s:,.2f} s ({how}){setup}",
        **({"predicted": _prediction(result, result.predicted)} if result.predicted else {}),
        "crashes": f"{s.crashes:,}",
        "run again": f"maps {s.maps_rerun:,}, reduces {s.reduces_rerun:,}",
        "backups": f"{s.backups:,} started, {s.backups_won:,} won",
        "wasted work": f"{s.wasted_fraction:.1%}",
        "local reads": f"{s.local_fraction:.1%}",
        "shuffle": format_bytes(s.shuffle_bytes),
        "across racks": format_bytes(s.cross_rack_bytes),
    }
    print_facts(rows if header.has_master else {name: rows[name] for name in ("job", "makespan")})
    if s.counters:
        print("counters")
        width = max(map(len, s.counters))
        for name, count in s.counters.items():
            print(f"  {name:<{width}}  {count:>15,}")
    if s.skipped:
        print("skipped records", *s.skipped, sep="\n  ")
