"""What a run on real workers took from the model, and so cannot put to the test."""

from collections.abc import Iterable

from mrsim.cluster.faults import Slow
from mrsim.trace.records import Header

CHECKS = "Agreement with a prediction there checks scheduler and protocol, not hardware."


def imposed(*headers: Header) -> str:
    """A note on these runs, or "" if nothing was imposed on them."""
    found = dict.fromkeys(part for header in headers for part in _parts(header))
    if not found:
        return ""
    *some, last = found
    listed = f"{', '.join(some)} and {last}" if some else last
    return f"Imposed from the model's own numbers: {listed}. {CHECKS}{_units(headers)}"


def _parts(header: Header) -> Iterable[str]:
    if header.simulated:
        return
    emulation, settings = header.emulation, header.settings
    slowed = {fault.resource for fault in header.faults if isinstance(fault, Slow)}
    if emulation:
        yield "computing (a timed wait)"
    if settings.get("pace") or (emulation and emulation.paced_links):
        yield "paced links"
    if settings.get("pace_disk") or emulation:
        yield "paced disks"
    for resource, words in {"cpu": "CPU", "disk": "disk", "link": "link"}.items():
        if slowed & {resource, "all"}:
            yield f"a slowed {words}"


def _units(headers: Iterable[Header]) -> str:
    """How the units of emulated runs differ from the real ones, or "" for other runs."""
    emulations = [header.emulation for header in headers if header.emulation]
    if not emulations:
        return ""
    speedup, shrink = _range(e.speedup for e in emulations), _range(e.shrink for e in emulations)
    return (
        f" Times and sizes are the model's: its clock ran at {speedup} times real time, and each "
        f"real byte stood for {shrink}."
    )


def _range(values: Iterable[float]) -> str:
    least, *others = sorted(values)
    ends = (f"{value:,.0f}" if value >= 10 else f"{value:.2g}" for value in (least, *others[-1:]))
    return " to ".join(dict.fromkeys(ends))
