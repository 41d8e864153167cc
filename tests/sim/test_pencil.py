"""Cases small enough to work out on paper."""

import pytest
from small import FREE

import mrsim
from mrsim.cluster.faults import Crash, Pause, Slow

FAST = 1e18


def run(tmp_path, machines, maps, reduces=1, cost=None, hardware=None, **settings):
    """Each map reads 100 bytes, which stand for 100 MB. Only what a case names takes time."""
    (tmp_path / "in.txt").write_bytes((b"x" * 99 + b"\n") * maps)
    ideal = {
        "map_slots": 1,
        "disk_bytes_per_s": FAST,
        "link_bytes_per_s": FAST,
        "latency_s": 0,
        "task_startup_s": 0,
        "output_replicas": 1,
    }
    cluster = mrsim.Cluster.uniform(machines, **ideal | (hardware or {}))
    job = mrsim.Job(
        lambda name, line: [(0, line)],
        lambda key, values: [(key, len(values))],
        cost=mrsim.Cost(**FREE | (cost or {})),
    )
    shape = {"maps": maps, "reduces": reduces, "scale": 1e6, "backups": "none"}
    return mrsim.run(job, tmp_path / "in.txt", cluster=cluster, **shape | settings)


TEN_SECONDS = {"map_s_per_record": 10 / 1e6}


def ended(result, kind):
    return [row.ended for row in result.trace.attempts().values() if row.kind == kind]


@pytest.mark.parametrize(("maps", "waves"), [(4, 1), (5, 2), (12, 3)])
def test_waves_of_equal_tasks(tmp_path, maps, waves):
    assert run(tmp_path, 4, maps, cost=TEN_SECONDS).makespan_s == pytest.approx(10 * waves)


def test_each_task_pays_its_start_up(tmp_path):
    result = run(tmp_path, 1, 3, 0, TEN_SECONDS, {"task_startup_s": 2, "job_startup_s": 7})
    assert result.makespan_s == pytest.approx(7 + 3 * 12)


def test_four_tasks_share_two_cores_and_one_task_cannot_use_both(tmp_path):
    hardware = {"map_slots": 4, "cores": 2}
    assert run(tmp_path, 1, 4, 1, TEN_SECONDS, hardware).makespan_s == pytest.approx(20)
    assert run(tmp_path, 1, 1, 1, TEN_SECONDS, hardware).makespan_s == pytest.approx(10)


def test_one_disk_carries_every_byte(tmp_path):
    result = run(tmp_path, 1, 2, hardware={"map_slots": 2, "disk_bytes_per_s": 50e6})
    between = sum(end.bytes_out for end in ended(result, "map"))
    # The map's output is written, read and written by the fetch, and read by the reduce.
    moved = 200e6 + 4 * between + ended(result, "reduce")[0].bytes_out
    assert result.makespan_s == pytest.approx(moved / 50e6)


def test_one_link_carries_the_whole_shuffle(tmp_path):
    result = run(tmp_path, 3, 3, cost=TEN_SECONDS, hardware={"link_bytes_per_s": 10e6})
    each = ended(result, "map")[0].bytes_out
    assert result.makespan_s == pytest.approx(10 + 2 * each / 10e6)  # a third is already there


def test_an_oversubscribed_uplink_is_the_bottleneck(tmp_path):
    hardware = {"racks": 2, "link_bytes_per_s": 10e6, "oversubscription": 20, "replicas": 4}
    result = run(tmp_path, 4, 4, cost=TEN_SECONDS, hardware=hardware)
    each = ended(result, "map")[0].bytes_out
    assert result.makespan_s == pytest.approx(10 + 2 * each / 1e6)
    assert result.summary.cross_rack_bytes == pytest.approx(2 * each)


def test_a_straggler_and_a_pause(tmp_path):
    slow = [Slow("m0", 0.25, "cpu", at_s=5)]
    assert run(tmp_path, 1, 1, 1, TEN_SECONDS, faults=slow).makespan_s == pytest.approx(5 + 20)
    pause = [Pause("m0", 3, at_s=5)]
    assert run(tmp_path, 1, 1, 1, TEN_SECONDS, faults=pause).makespan_s == pytest.approx(13)


def test_a_crash_costs_the_timeout_and_the_task(tmp_path):
    result = run(tmp_path, 2, 2, cost=TEN_SECONDS, faults=[Crash("m1", at_s=5)])
    # Last heard at 4 s; the first tick more than 10 s later is at 16 s.
    assert result.makespan_s == pytest.approx(16 + 10)
