"""What only a real process can do to an attempt: crash, hang, hog, and start others."""

import ctypes
import os
import re
import subprocess
import sys
import threading
import time

import psutil
import pytest
from tcp.leftovers import eventually

import mrsim
from mrsim.cluster import faults
from mrsim.trace.records import Ended, WorkerFailed


def total(key, values):
    yield key, sum(values)


def is_first_attempt():
    return mrsim.current_task().attempt == "map-0.1"


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_all_workers_agree_on_the_hash_of_a_string(cluster):
    def mapper(key, value):
        yield from ((f"word {n}", 1) for n in range(30))

    job = mrsim.Job(mapper, total, partitioner=lambda key, reduces: hash(key) % reduces)
    result = mrsim.run(job, mrsim.records(range(4)), backend=cluster, maps=4, reduces=3)
    assert len({row.worker for row in result.trace.attempts().values() if row.kind == "map"}) == 2
    assert [count for _, count in result.pairs()] == [4] * 30


def test_a_segfault_costs_one_attempt(cluster):
    def mapper(key, value):
        if is_first_attempt():
            ctypes.string_at(0)
        yield "k", value

    result = mrsim.run(mrsim.Job(mapper, total), mrsim.records([1, 2]), backend=cluster, maps=2)
    (failure,) = (ended for ended in result.trace.of(Ended) if ended.outcome == "failed")
    assert "in mapper" in failure.error and failure.by_user
    assert list(result.pairs()) == [("k", 3)] and not list(result.trace.of(WorkerFailed))


def test_a_record_that_kills_the_interpreter_is_skipped_only_on_request(cluster, tmp_path):
    def mapper(key, value):
        if value == "bad":
            os._exit(7)
        yield "k", int(value)

    (path := tmp_path / "n.txt").write_text("1\nbad\n2\n")
    job, settings = mrsim.Job(mapper, total), {"backend": cluster, "maps": 1}
    with pytest.raises(mrsim.JobFailed, match="died: exit code 7"):
        mrsim.run(job, path, max_attempts=1, **settings)
    result = mrsim.run(job, path, skip_bad_records=True, **settings)
    assert list(result.pairs()) == [("k", 3)] and result.summary.skipped == (f"{path}, line 2",)


def test_a_timeout_shows_the_line_where_the_task_was(cluster):
    def mapper(key, value):
        while True:
            time.sleep(9)  # here

    clocks = {"heartbeat_s": 0.05, "timeout_s": 3, "task_timeout_s": 1.5, "backups": "none"}
    with pytest.raises(mrsim.JobFailed, match=r"last seen at:\n.*in mapper\n.*# here"):
        mrsim.run(mrsim.Job(mapper), mrsim.records([1]), backend=cluster, max_attempts=1, **clocks)


def test_a_mapper_that_holds_the_gil_for_ever_times_out_while_heartbeats_go_on(cluster):
    job = mrsim.Job(lambda key, value: [(bool(re.match("(a+)+$", "a" * 99 + "b")), 1)], total)
    clocks = {"heartbeat_s": 0.05, "timeout_s": 3, "task_timeout_s": 0.4}
    with pytest.raises(mrsim.JobFailed, match=r"no progress for 0\.4 s") as failure:
        mrsim.run(job, mrsim.records([1]), backend=cluster, max_attempts=1, **clocks)
    assert not list(failure.value.trace.of(WorkerFailed))


def test_a_losing_attempt_really_ends_with_the_processes_that_it_started(cluster, tmp_path):
    def mapper(key, value):
        if is_first_attempt():
            child = subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(99)"])
            (tmp_path / "pids").write_text(f"{os.getpid()} {child.pid}")
            time.sleep(99)
        while not (tmp_path / "pids").exists():
            time.sleep(0.01)
        yield "k", value

    result = mrsim.run(mrsim.Job(mapper, total), mrsim.records([1, 2]), backend=cluster, maps=2)
    assert result.summary.backups_won and list(result.pairs()) == [("k", 3)]
    pids = list(map(int, (tmp_path / "pids").read_text().split()))
    assert eventually(lambda: all(map(gone, pids)))


def test_the_standard_streams_of_the_users_code_lead_to_its_log(cluster):
    def mapper(key, value):
        os.write(1, b"from C\n")
        yield os.read(0, 10), value

    result = mrsim.run(mrsim.Job(mapper, total), mrsim.records([1]), backend=cluster)
    assert list(result.pairs()) == [(b"", 1)]
    assert result.trace.attempts()["map-0.1"].ended.log == "from C\n"


@pytest.mark.parametrize("blocks", ["placed", "in-place"])
def test_values_larger_than_a_frame_of_data_travel_whole(cluster, blocks):
    data = [(n, os.urandom(3 << 20)) for n in range(3)]
    job, slow = mrsim.Job(lambda key, value: [(key, value)]), faults.Slow(0, 0.99, "link")
    settings = {"maps": 3, "reduces": 2, "replicas": 1, "blocks": blocks, "faults": [slow]}
    assert sorted(mrsim.run(job, mrsim.records(data), backend=cluster, **settings).pairs()) == data


def test_a_slow_disk_holds_a_map_to_its_rate(cluster):
    job = mrsim.Job(lambda key, value: [(key, bytes(50_000))], lambda key, values: [(key, 1)])
    slow = [faults.Slow(machine, 0.002, "disk") for machine in (0, 1)]  # 200 kB a second
    result = mrsim.run(job, mrsim.records([1]), backend=cluster, faults=slow)
    spans = result.trace.attempts()["map-0.1"].ended.spans
    assert sum(end - start for what, start, end in spans if what == "write") > 0.2


def test_a_job_that_cannot_be_pickled_says_so(cluster):
    lock = threading.Lock()
    with pytest.raises(mrsim.MrsimError, match=r"cannot be sent to workers.*lock"):
        mrsim.run(mrsim.Job(lambda k, v: [(k, lock.locked())]), mrsim.records([1]), backend=cluster)


def test_a_job_that_workers_cannot_load_says_so(cluster):
    class Absent:
        def __reduce__(self):
            return __import__, ("a_module_that_workers_lack",)

    absent = Absent()
    with pytest.raises(mrsim.MrsimError, match=r"cannot load the job.*a_module_that_workers_lack"):
        mrsim.run(mrsim.Job(lambda k, v: [(k, absent)]), mrsim.records([1]), backend=cluster)


def test_an_open_cluster_keeps_its_processes_and_refuses_other_machines(cluster):
    job, data = mrsim.Job(lambda key, value: [(os.getppid(), 1)], total), mrsim.records(range(4))
    each_works = {"backend": cluster, "maps": 4, "backups": "none"}  # however slowly it starts
    first, second = (dict(mrsim.run(job, data, **each_works).pairs()) for _ in range(2))
    assert first.keys() == second.keys() and len(first) == 2
    with pytest.raises(mrsim.MrsimError, match="This cluster has 2 workers"):
        mrsim.run(job, data, backend=cluster, machines=3)
    for worker in first:  # as when an SSH connection breaks
        psutil.Process(worker).parent().kill()
    assert eventually(lambda: all(map(gone, first)))
    assert sum(count for _, count in mrsim.run(job, data, backend=cluster, maps=4).pairs()) == 4


def test_a_machine_that_was_down_when_a_job_ended_drops_that_jobs_files(cluster):
    def jobs_on_disk(key, value):
        scratch = mrsim.current_task().context.folder.parents[2]
        yield os.getppid(), len(list(scratch.glob("job-*")))

    job, data = mrsim.Job(jobs_on_disk), mrsim.records([1, 2])
    mrsim.run(job, data, backend=cluster, faults=[faults.Loss(0)])
    result = mrsim.run(job, data, backend=cluster, maps=2, backups="none")  # one map on each
    assert list(dict(result.pairs()).values()) == [1, 1]
