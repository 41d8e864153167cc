import re

import pytest
from queue_stress import scenario
from small import COUNTS, LINES
from stress import add, split_words

import mrsim
from mrsim.errors import MrsimError
from mrsim.faults import Loss


def entry(name, mapper=split_words, **more):
    job, lines = mrsim.Job(mapper, add), mrsim.records(LINES)
    return {"name": name, "job": job, "input": lines, "maps": 4, "reduces": 2, **more}


def raises(key, line):
    raise ValueError("no good")


def spins(key, line):
    while True:
        pass


class Idle:
    def __init__(self, job):
        pass

    def handle(self, now, event):
        return []


class Unmade(Idle):
    def __init__(self, job):
        raise ValueError("no good")


class Looping(Idle):
    def handle(self, now, event):
        spins(now, event)


class NeverMade(Idle):
    def __init__(self, job):
        spins(job, job)


class LoopingPolicy:
    def place(self, view, slots):
        yield spins(view, slots)

    def order(self, view, kind):
        spins(view, kind)


@pytest.fixture
def short_calls(monkeypatch):
    monkeypatch.setattr("mrsim.runtime.driver.CALL_LIMIT_S", 0.15)


ENDLESS = r"(?s)endless loop.*in spins"
BACKENDS = ["sim", pytest.param("tcp", marks=pytest.mark.slow)]


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_endless_loop_in_a_master_breaks_only_its_job(backend, short_calls):
    own = [{"coordinator": Looping}, {"coordinator": NeverMade}, {"placement": LoopingPolicy}]
    jobs = [*(entry(str(n), **each) for n, each in enumerate(own)), entry("good")]
    *bad, good = mrsim.queue(jobs, machines=1, backend=backend, alone=False)
    assert all(job.outcome == "broken" and re.search(ENDLESS, job.error) for job in bad)
    assert dict(good.pairs()) == COUNTS


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_endless_loop_ends_a_single_run_or_a_sharing_policy_too(backend, short_calls):
    with pytest.raises(mrsim.JobFailed, match=ENDLESS):
        mrsim.run(
            "wordcount", mrsim.records(LINES), coordinator=Looping, backend=backend, machines=1
        )
    with pytest.raises(MrsimError, match=ENDLESS):
        mrsim.queue([entry("a")], sharing=LoopingPolicy, backend=backend, machines=1)


@pytest.mark.parametrize(
    ("bad", "outcome", "cause"),
    [
        ({"mapper": raises}, "failed", "no good"),
        ({"mapper": spins}, "failed", "no progress"),
        ({"coordinator": Idle}, "stalled", "map-0"),
        ({"coordinator": Unmade}, "broken", "no good"),
    ],
)
def test_a_job_that_cannot_finish_fails_alone(bad, outcome, cause, tmp_path):
    jobs = [entry("a"), entry("bad", **bad), entry("c")]
    jobs = [job | {"output": tmp_path / job["name"]} for job in jobs]
    timeout_s = 0.7 if bad.get("mapper") is spins else None
    result = mrsim.queue(jobs, machines=2, sharing="fair", task_timeout_s=timeout_s)
    [failed] = result.failed
    assert (failed.name, failed.outcome) == ("bad", outcome)
    with pytest.raises(MrsimError, match=f"(?s)bad has no output.*{cause}"):
        failed.pairs()
    assert dict(result["a"].pairs()) == dict(result["c"].pairs()) == COUNTS
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "c"]
    assert all(each.rule == "ends" and each.detail.startswith("bad:") for each in result.check())


def test_an_output_that_appears_meanwhile_is_kept_and_fails_one_job(tmp_path):
    def intrude(done, total):
        (tmp_path / "b").mkdir(exist_ok=True)
        (tmp_path / "b" / "mine.txt").write_text("mine")

    jobs = [entry("a"), entry("b", submitted_s=100, output=tmp_path / "b")]
    result = mrsim.queue(jobs, progress=intrude)
    assert [job.name for job in result.failed] == ["b"]
    assert (tmp_path / "b" / "mine.txt").read_text() == "mine"


def test_a_queue_ends_when_every_machine_is_lost():
    jobs = [entry("a"), entry("b"), entry("c", submitted_s=1000)]
    result = mrsim.queue(jobs, machines=1, faults=[Loss(0, at_s=0.1)])
    assert [job.outcome for job in result.jobs] == ["stalled"] * 3


@pytest.mark.parametrize("seed", range(12))
def test_random_schedules(seed):
    assert scenario(seed) is None


@pytest.mark.slow
def test_more_random_schedules():
    assert [(seed, problem) for seed in range(12, 200) if (problem := scenario(seed))] == []
