"""The phrases that figures and pages share."""

from mrsim.trace import Trace
from mrsim.units import format_seconds, plural


def headline(trace: Trace) -> str:
    header = trace.header
    name = header.job if len(header.job) <= 30 else header.job[:29] + "…"
    return (
        f"{name} on {plural(len(trace.machines()), 'machine')}: M = {header.spec.maps:,}, "
        f"R = {header.spec.reduces:,}, {format_seconds(trace.duration_s)}"
    )
