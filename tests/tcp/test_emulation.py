"""Workloads on real workers. Only the last test depends on the clock, and it measures the load."""

import json
import math
import subprocess
import sys

import pytest
from mrsim_tcp.master.loop import MasterLoop
from mrsim_tcp.net.wire import BytesMoved

import mrsim
from mrsim.calibration.drift import Spin
from mrsim.cli import simulate as simulate_command
from mrsim.core import Heartbeat
from mrsim.faults import Crash, Slow
from mrsim.trace import check
from mrsim.trace.imposed import imposed
from mrsim.trace.records import Exchange

# The timeout is so long that no delay of the real machine is taken for a failure.
SHAPE = {"machines": 3, "racks": 3, "maps": 9, "reduces": 2, "backups": "none", "timeout_s": 2000}


@pytest.fixture(scope="module")
def workers():
    with mrsim.TcpCluster(machines=3) as cluster:
        yield cluster


def emulate(workers, workload="sort", **more):
    return mrsim.simulate(workload, "180MB", backend=workers, wall_s=0.3, **SHAPE | more)


def least_map_s(trace, activities):
    ends = (row.ended for row in trace.attempts().values() if row.kind == "map")
    return min(sum(b - a for what, a, b in end.spans if what in activities) for end in ends)


def test_an_emulation_reports_in_the_models_units(workers):
    result = emulate(workers)
    simulated = mrsim.simulate("sort", "180MB", **SHAPE)
    assert result.predicted.duration_s == simulated.makespan_s
    assert result.counters == simulated.counters
    assert result.summary.shuffle_bytes == pytest.approx(180e6, rel=0.001)
    # Each machine is a rack. The output's second replica leaves it, and so does a remote fetch.
    rows = result.trace.attempts().values()
    maps, reduces = ([r.worker for r in rows if r.kind == kind] for kind in ("map", "reduce"))
    remote = sum(source != target for source in maps for target in reduces)
    assert result.summary.cross_rack_bytes == pytest.approx(180e6 + remote * 10e6, rel=0.001)
    # On any schedule, a map takes at least its start-up and its computing.
    least_s = least_map_s(simulated.trace, ("startup", "compute"))
    assert all(r.ended.t - r.assigned_s > least_s > 0.5 for r in rows if r.kind == "map")
    assert not result.summary.simulated and not check(result.trace)


def test_output_goes_through_a_pipeline_of_replicas(workers, monkeypatch):
    """Its bytes are all counted, even if the master hears only the writer in time."""
    receive = MasterLoop.receive

    def writers(trace):
        return {row.worker for row in trace.attempts().values()}

    def from_writers_only(loop, worker, number, message):
        job = loop.jobs.get(number)
        if not isinstance(message, BytesMoved) or worker.name in writers(job.driver.trace):
            receive(loop, worker, number, message)

    monkeypatch.setattr(MasterLoop, "receive", from_writers_only)
    cluster = mrsim.Cluster.uniform(3, 3, output_replicas=3)
    result = emulate(workers, cluster=cluster, maps=1, reduces=0)
    assert result.summary.cross_rack_bytes == pytest.approx(2 * 180e6, rel=0.001)


def test_a_map_without_a_replica_fetches_its_split(workers):
    summary = emulate(workers, "grep", replicas=1, placement="blind").summary
    assert 0 < summary.local_fraction < 1
    assert summary.cross_rack_bytes == pytest.approx((1 - summary.local_fraction) * 180e6, rel=0.01)


def test_a_crashed_worker_really_loses_its_maps(workers):
    # No reduce starts before the crash, so none can have fetched the lost outputs.
    result = emulate(workers, faults=[Crash(0, 2, at_fraction=0.7)], slow_start=1)
    assert result.summary.crashes == 1 and result.summary.maps_rerun
    assert not check(result.trace)


def test_the_report_says_what_was_imposed(workers):
    trace = emulate(workers, faults=[Slow(0, 0.5, "cpu")]).trace
    note = imposed(trace.header)
    assert "computing (a timed wait), paced links, paced disks and a slowed CPU" in note
    page = trace.report().html
    assert "a slowed CPU" in page and "times real time" in page
    assert not imposed(mrsim.simulate("sort", "1MB").trace.header)


@pytest.mark.parametrize(
    ("more", "says"),
    [
        ({"shrink": 0.001}, "the limit is 50"),
        ({"real_link": "1MB"}, "--real-link is for other hosts"),
        ({"blocks": "placed"}, "takes no --blocks"),
    ],
)
def test_what_cannot_be_emulated_is_refused(workers, more, says):
    with pytest.raises(mrsim.MrsimError, match=says):
        emulate(workers, **more)


def test_a_coordinator_that_raises_is_reported_by_the_prediction(workers):
    with pytest.raises(mrsim.MrsimError, match="The master could not be made"):
        mrsim.simulate("sort", "1MB", backend=workers, coordinator=lambda job: 1 / 0)


@pytest.mark.parametrize(("share", "warns"), [(0.4, True), (1.0, False)])
def test_the_command_says_when_the_machine_is_busy(workers, monkeypatch, capsys, share, warns):
    monkeypatch.setattr("mrsim.calibration.drift.probe_here", lambda: Spin(1, share))
    simulate_command.command("grep", "18MB", workers, wall_s=0.1, **SHAPE)
    assert ("a lone task got 40% of a core" in capsys.readouterr().err) == warns


@pytest.mark.slow
def test_the_command_prints_the_keys_that_a_simulation_has():
    words = [
        sys.executable,
        "-m",
        "mrsim",
        "simulate",
        "grep",
        "--input-size",
        "50MB",
        "--machines",
        "2",
        "--json",
    ]
    simulated, emulated = (
        subprocess.run(words + m, capture_output=True, text=True, check=True)
        for m in ([], ["--backend", "tcp"])
    )
    assert json.loads(emulated.stdout).keys() == json.loads(simulated.stdout).keys()
    assert "Imposed from the model" in emulated.stderr


@pytest.fixture(scope="module")
def many_workers():
    with mrsim.TcpCluster(machines=24) as cluster:
        yield cluster


def worst_delay_s(trace):
    """What the real machine added to a message. Heartbeats are due on whole periods."""
    period_s = trace.header.cluster.timing.heartbeat_s
    heard_s = [each.t for each in trace.of(Exchange) if isinstance(each.event, Heartbeat)]
    return max(abs(math.remainder(t, period_s)) for t in heard_s)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("workload", "size", "more"),
    [
        ("sort", "3GB", {"reduces": 6}),
        ("grep", "10GB", {"maps": 48, "placement": "blind", "oversubscription": 10}),
        # The timeout ends half way between two ticks, so that no delay changes which one sees it.
        ("wordcount", "3GB", {"reduces": 2, "faults": [Crash(0, at_s=2)], "timeout_s": 19.5}),
        ("wordcount", "3GB", {"reduces": 2, "faults": [Slow(0, 0.2, "cpu")]}),
    ],
    ids=["shuffle", "remote reads", "crash", "straggler"],
)
def test_emulated_predictions_are_not_far_off(many_workers, workload, size, more):
    """All maps start at once, so that no race decides where they run.

    A slower clock shrinks what a busy machine adds, but not an error of the model. The bytes are
    fixed, since by default they grow to fill the time. On the slowest clock the run may also be
    off by ten of the worst delays that it met: its critical path has about that many messages.
    """
    usual = {"backend": many_workers, "shrink": 2000, "backups": "none"}
    for wall_s in (2, 6, 30):
        run = mrsim.simulate(workload, size, wall_s=wall_s, **usual, **more)
        excess_s = abs(run.makespan_s - run.predicted.duration_s) - 0.05 * run.makespan_s
        if excess_s < 0:
            break
    assert excess_s < 10 * worst_delay_s(run.trace)
