"""The checker finds each broken rule, planted in the trace of a sound run."""

import pytest
from msgspec.structs import replace
from small import timed

from mrsim.cluster.faults import Crash
from mrsim.trace import Trace, check
from mrsim.trace import records as r


@pytest.fixture(scope="module")
def trace():
    return timed(faults=[Crash("m3", at_s=5)], maps=12).trace


def edit(kind, change, attempt=""):
    def plant(record):
        chosen = type(record) is kind and getattr(record, "attempt", "").startswith(attempt)
        return change(record) if chosen else [record]

    return plant


PLANTED = [
    ("one-commit", edit(r.Revoked, lambda record: [])),
    ("one-commit", edit(r.Committed, lambda record: [record, record], "reduce-0")),
    ("one-commit", edit(r.Ended, lambda record: [replace(record, outcome="lost")], "reduce-0")),
    ("all-committed", edit(r.Committed, lambda record: [], "reduce-1")),
    ("whole-input", edit(r.Ended, lambda record: [replace(record, maps_read=11)], "reduce-0")),
    ("no-mixing", edit(r.Ended, lambda end: [replace(end, digest=end.attempt, reruns_read=())])),
    ("slots", edit(r.Assigned, lambda record: [replace(record, worker="m0")], "map")),
    (
        "counters",
        edit(r.JobEnded, lambda end: [replace(end, counters=end.counters | {"words": 9})]),
    ),
    ("ends", edit(r.JobEnded, lambda record: [replace(record, outcome="stalled")])),
    ("ends", edit(r.JobEnded, lambda record: [replace(record, outcome="failed")])),
]


@pytest.mark.parametrize(("rule", "plant"), PLANTED)
def test_a_planted_fault_is_found(trace, rule, plant):
    assert check(trace) == []
    records = [new for record in trace.records for new in plant(record)]
    assert rule in {violation.rule for violation in check(Trace(trace.header, records))}
