"""Plant each cause of delay in turn, and see `explain` name it."""

from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

import mrsim
from mrsim import Cluster
from mrsim.cluster import faults as f
from mrsim.trace.explain import CAUSES

WORK = {"map_s_per_mb": 0.5, "reduce_s_per_mb": 0.5, "shuffle_ratio": 0.1}


def run(work=(), cluster=None, size="80MB", **given):
    """By default eight maps of 5 s in one wave, then two reduces of 2 s, on fast hardware."""
    fields = {"map_slots": 1, "task_startup_s": 0.1, "replicas": 8, "output_replicas": 1}
    fields |= {"disk_bytes_per_s": 1e9, "link_bytes_per_s": 1e9}
    if not isinstance(cluster, Cluster):
        cluster = Cluster.uniform(8, 2, **fields | (cluster or {}))
    given = {"maps": 8, "reduces": 2, "backups": "none", "placement": "locality"} | given
    return mrsim.simulate(WORK | dict(work), size, cluster=cluster, **given)


def with_a_slow_cpu():
    cluster = run().trace.header.cluster
    return replace(
        cluster, machines=(*cluster.machines[:7], replace(cluster.machines[7], speed=0.1))
    )


def with_a_hot_key():
    """Its reduce has thirty times the records of the others, in about as many bytes."""
    pairs = [(0, None)] * 300 + [(key, "x" * 27) for key in range(1, 8)] * 10
    job = mrsim.Job(
        lambda *_: pairs,
        partitioner=lambda key, reduces: key,
        cost=mrsim.Cost(reduce_s_per_record=0.1),
    )
    return mrsim.run(job, mrsim.records(["x"]), reduces=8, backups="none")


PLANTED = [
    ("computing", lambda: run()),
    ("start-up", lambda: run(cluster={"task_startup_s": 20})),
    ("start-up", lambda: run(cluster={"job_startup_s": 30})),
    ("start-up", lambda: run(cluster={"rollout_s": 30}, size="400MB", maps=40)),
    ("waiting for a slot", lambda: run(size="400MB", maps=40, reduces=8)),
    ("waiting for a slot", lambda: run({"reduce_s_per_mb": 40}, reduces=40)),
    ("reading and writing", lambda: run(cluster={"disk_bytes_per_s": 5e5})),
    (
        "remote reads",
        lambda: run(cluster={"replicas": 1, "link_bytes_per_s": 5e5}, placement="blind", reduces=0),
    ),
    ("shuffle", lambda: run(cluster={"link_bytes_per_s": 1e5})),
    ("uneven data", lambda: run({"key_skew": 3, "shuffle_ratio": 1}, reduces=8)),
    ("uneven data", lambda: with_a_hot_key()),
    ("a straggler", lambda: run(faults=[f.Slow(7, 0.1)])),
    ("a straggler", lambda: run(cluster=with_a_slow_cpu())),  # no fault says so
    ("a straggler", lambda: run(faults=[f.Pause(7, 30, at_s=1)], timeout_s=60)),
    ("a straggler", lambda: run(faults=[f.Slow(7, 0.01)], backups="paper", heartbeat_s=9)),
    ("noticing a failure", lambda: run(faults=[f.Crash(7, 99, at_s=1)], timeout_s=30)),
    ("noticing a failure", lambda: run(faults=[f.RackOutage(1, 99, at_s=1)], timeout_s=30)),
    ("noticing a failure", lambda: run(faults=[f.Partition((7,), 99, at_s=1)], timeout_s=30)),
    ("noticing a failure", lambda: run(faults=[f.MasterCrash(40, at_s=1)])),
    # One crash takes a reduce that was nearly done, and a second one its rerun.
    ("redone work", lambda: crashed_twice()),
]


def crashed_twice():
    faults = []
    for at_s in (42, 84):
        so_far = run({"reduce_s_per_mb": 5}, reduces=1, faults=faults, timeout_s=3)
        faults.append(f.Crash(list(so_far.trace.attempts().values())[-1].worker, 999, at_s=at_s))
    return run({"reduce_s_per_mb": 5}, reduces=1, faults=faults, timeout_s=3)


@pytest.mark.parametrize(("cause", "plant"), PLANTED)
def test_names_the_planted_cause(cause, plant):
    assert plant().explain().main_cause == cause


def test_every_cause_is_planted():
    assert {cause for cause, _ in PLANTED} == set(CAUSES)


def test_a_healthy_job_is_blamed_on_no_fault():
    parts = run().explain().parts
    assert parts["computing"] == pytest.approx(5 + 2)
    assert not any(parts[cause] for cause in CAUSES[-4:])


def test_a_straggler_is_blamed_for_just_the_time_that_it_adds():
    parts = run(faults=[f.Slow(7, 0.25, "cpu")]).explain().parts
    assert (parts["a straggler"], parts["computing"]) == pytest.approx((15, 7))


def test_a_crash_is_blamed_for_the_silence_and_the_work_that_it_lost():
    healthy, crashed = run(), run(faults=[f.Crash(7, 99, at_s=3)])
    parts = crashed.explain().parts
    noticed_s = next(row for row in crashed.trace.attempts().values() if row.killed).killed.t
    assert parts["noticing a failure"] == pytest.approx(noticed_s - 3)
    assert parts["redone work"] == pytest.approx(3, abs=0.01)
    assert parts["noticing a failure"] + parts["redone work"] == pytest.approx(
        crashed.makespan_s - healthy.makespan_s,
        abs=0.2,  # the reduces start during the wait
    )


def test_retries_of_an_unreadable_split_are_not_blamed_on_slots():
    shape = {"cluster": {"replicas": 1}, "size": "10MB", "maps": 1, "reduces": 0}
    holder = run(**shape).trace.attempts()["map-0.1"].worker
    explanation = run(**shape, faults=[f.Crash(holder, 60, at_s=1)]).explain()
    cause, time_s, _, note = explanation.rows()[0]
    assert cause == "redone work"
    assert time_s > 40
    assert note == "map-0 waits to be tried again: no replica of its split is in reach"
    assert explanation.parts["waiting for a slot"] < 1


def test_a_backup_that_wins_by_a_crash_shows_no_straggler():
    given = {"maps": 4, "reduces": 0, "backups": Eager, "heartbeat_s": 1}
    worker = run(**given).trace.attempts()["map-0.1"].worker
    crashed = run(faults=[f.Crash(worker, 99, at_s=5)], **given)
    winner = crashed.trace.attempts()["map-0.2"]
    assert winner.backup and winner.counts and 0 < winner.assigned_s < 5
    assert crashed.explain().parts["a straggler"] == 0


class Eager:
    def choose(self, view, kind):
        running = view.running(kind).items()
        return [task for task, attempts in running if len(attempts) == 1 and view.now > 2]


def test_a_wait_for_a_slot_says_what_filled_the_slots():
    cause, _, _, note = run(cluster={"task_startup_s": 3}, maps=40).explain().rows()[0]
    assert cause == "waiting for a slot"
    assert "75% start-up, 25% computing" in note


def assert_whole(explanation, makespan_s):
    path = explanation.path
    assert sum(explanation.parts.values()) == pytest.approx(makespan_s)
    assert path[0].start_s == 0
    assert all(step.end_s > step.start_s for step in path)
    assert all(before.end_s == after.start_s for before, after in pairwise(path))


AT, LASTS, WHO = st.floats(0, 25), st.floats(0.5, 25), st.integers(0, 7)
FAULTS = st.one_of(
    st.builds(f.Crash, WHO, LASTS, at_s=AT),
    st.builds(f.Pause, WHO, LASTS, at_s=AT),
    st.builds(f.Slow, WHO, st.floats(0.1, 1), at_s=AT),
    st.builds(f.Partition, st.tuples(WHO), LASTS, st.booleans(), at_s=AT),
    st.builds(f.Messages, LASTS, st.just(0.3), st.just(0.3), at_s=AT),
    st.builds(f.MasterCrash, LASTS, at_s=AT),
)


@settings(max_examples=120, deadline=None, derandomize=True)
@given(
    st.lists(FAULTS, max_size=5),
    st.integers(1, 20),
    st.integers(0, 10),
    st.sampled_from(["none", "paper", "late"]),
    st.floats(0.2, 1),
)
def test_the_parts_add_up_whatever_happens(faults, maps, reduces, backups, kept):
    result = run(faults=faults, maps=maps, reduces=reduces, backups=backups)
    assert_whole(result.explain(), result.makespan_s)
    records = result.trace.records
    cut_short = mrsim.Trace(result.trace.header, records[: int(kept * len(records))])
    if cut_short.duration_s:
        assert_whole(cut_short.explain(), cut_short.duration_s)


def test_a_chain_is_explained_as_a_whole():
    one, two = run(), run(faults=[f.Slow(7, 0.1)])
    chain = mrsim.Result(two.trace, earlier=(one.trace,))
    assert_whole(chain.explain(), one.makespan_s + two.makespan_s)


def test_a_story_tells_of_the_crash_and_the_rerun_in_order():
    worker = run().trace.attempts()["map-7.1"].worker
    story = run(faults=[f.Crash(worker, 99, at_s=3)]).trace.story(" Map-7.1")
    beginnings = [
        f"The master gives map-7.1 to {worker}.",
        f"Fault: {worker} crashes",
        "map-7.1 is lost with its machine",
        f"The master gives up on map-7.1: {worker} failed.",
        "The master gives map-7.2",
        "map-7.2 finishes, after 0.10 s starting",
        "The master commits map-7.2.",
    ]
    assert len(story.events) == len(beginnings)
    assert all(map(str.startswith, [text for _, text in story.events], beginnings))


@pytest.mark.parametrize("task", ["map-8", "reduce", "shuffle-1", "", "map--1"])
def test_a_story_of_no_task_names_those_that_exist(task):
    with pytest.raises(mrsim.MrsimError, match="map-0 to map-7 and reduce-0 to reduce-1"):
        run().trace.story(task)


def test_the_notes_name_a_cut_and_another_machines_slow_link():
    cut = run(faults=[f.Partition((7,), 99, at_s=1)], timeout_s=30)
    assert "m7 is cut off" in str(cut.explain())
    slow = run(faults=[f.Slow(7, 0.001, "link")], work={"shuffle_ratio": 3, "reduce_s_per_mb": 0})
    assert "while the link of m7 is slow" in slow.explain().rows()[0][3]


@pytest.mark.parametrize("backend", ["sim", "local"])
def test_a_failed_job_is_explained_by_the_task_that_failed(backend):
    def mapper(key, line):
        if line == "bad":
            raise ValueError(line)
        yield key, line

    slow = {"machines": 4, "faults": [f.Slow(n, 0.01) for n in (0, 1)], "scale": 1e6}
    job, lines = mrsim.Job(mapper), mrsim.records(["a"] * 7 + ["bad"])
    with pytest.raises(mrsim.JobFailed) as failure:
        mrsim.run(job, lines, maps=8, backend=backend, **slow if backend == "sim" else {})
    explanation = failure.value.trace.explain()
    assert {step.attempt.partition(".")[0] for step in explanation.path} - {""} == {"map-7"}
    assert explanation.makespan_s == pytest.approx(failure.value.trace.duration_s)
    assert "to fail" in str(explanation)


def test_a_stalled_job_is_not_blamed_on_the_reducers_that_wait():
    with pytest.raises(mrsim.JobFailed) as failure:
        run(faults=[f.Loss(n, at_s=6) for n in range(8)], size="160MB", maps=16)
    explanation = failure.value.trace.explain()
    assert explanation.main_cause == "noticing a failure"
    assert "gets no further" in explanation.path[-1].note
