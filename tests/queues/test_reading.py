"""Queue files and published traces, and the command that takes them."""

import gzip
import json
import sys
from pathlib import Path

import pytest

import mrsim
from mrsim.cli import main
from mrsim.errors import MrsimError
from mrsim.workloads.traces import read_trace

DATA = Path(__file__).parents[3] / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.exists(), reason="needs ../shared/data")

SWIM = (
    "job0\t5\t5\t200000000\t3000000000\t1000\njob1\t9\t4\t0\t0\t0\njob2\t9\t0\t10\t0\t2500000000\n"
)
GREP = '[[job]]\nworkload = "grep"\ninput_size = "128MB"\n'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(name, text):
    data = text.encode()
    Path(name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    return Path(name)


def shapes(result):
    assert not result.failed
    return [(job.name, job.submitted_s, job.maps, job.reduces) for job in result.jobs]


def rumen(name, submitted_ms, *attempts):
    keys = "result", "startTime", "finishTime"
    task = {"attempts": [dict(zip(keys, attempt, strict=True)) for attempt in attempts]}
    return {"jobID": name, "user": "u", "submitTime": submitted_ms, "mapTasks": [task]}


def test_a_swim_trace_with_zeros():
    result = mrsim.queue(saved("day.tsv", SWIM))
    assert shapes(result) == [("job0", 5, 3, 4), ("job1", 9, 1, 0), ("job2", 9, 3, 0)]
    assert result["job0"].counters["reduce_input_bytes"] == 3e9
    assert result["job2"].counters["map_output_bytes"] == pytest.approx(2.5e9)
    assert len(mrsim.queue("day.tsv", first=2).jobs) == 2


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("day.tsv.gz", SWIM),
        ("day.tsv", "\ufeff" + SWIM.replace("\n", "\r\n\r\n")),
        ("day.csv", "Our day\nname,submit,gap,input,shuffle,output\n" + SWIM.replace("\t", ",")),
        ("day.csv", SWIM.replace("\t", ";") + ";;;;;\n"),
        ("day.txt", SWIM.replace("\t", "  ")),
    ],
)
def test_a_swim_trace_as_people_save_it(name, text):
    assert list(read_trace(saved(name, text))) == list(read_trace(saved("clean.tsv", SWIM)))


@pytest.mark.parametrize("indent", [None, 2])
def test_rumen_jobs_keep_their_task_times(indent):
    jobs = [
        rumen("late", 61_000, ("FAILED", 0, 99_000), ("SUCCESS", 70_000, 77_500)),
        rumen("early", 1_000, ("SUCCESS", 2_000, 32_000), ("KILLED", 2_000, 90_000)),
    ]
    path = saved("jobs.json.gz", "\n".join(json.dumps(job, indent=indent) for job in jobs))
    result = mrsim.queue(path)
    assert shapes(result) == [("early", 0, 1, 0), ("late", 60, 1, 0)]
    assert [job.response_s for job in result.jobs] == pytest.approx([30, 7.5], abs=0.01)
    assert [job.name for job in mrsim.queue(path, first=1).jobs] == ["early"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.tsv", SWIM + "job3\t9\t0\t1\t2\n", "a.tsv, line 4 has 5 columns"),
        ("a.tsv", SWIM + "\njob3\t9\t0\t-1\t2\t3\n", "line 5: the input cannot be '-1'"),
        ("a.tsv", "job0\tnan\t0\t1\t2\t3\n", "line 1: the submit time cannot be 'nan'"),
        ("a.tsv", "", "has no jobs"),
        ("a.txt", GREP, "a.txt has no jobs.*end its name in .toml"),
        ("a.json", json.dumps(rumen("a", 1)) + '\n{"jobID": ', "line 2: this job is not valid"),
        ("a.json", json.dumps(rumen("a", 1)) + '\n{"jobID": "b"}', "line 2.*submitTime"),
        ("a.json", '{"name": "root", "children": []}', "Rumen topology"),
        ("a.toml", GREP + GREP + "wieght = 2", "job 2: unknown key 'wieght'.*weight"),
        ("a.toml", GREP + "weight = 0", "job 1: weight cannot be 0"),
        ("a.toml", GREP + "submitted_s = -1", "job 1: submitted_s cannot be -1"),
        ("a.toml", "[pools]\nx = 1\n" + GREP + 'pool = "y"', "unknown pool"),
        ("a.toml", "machines = 4\n" + GREP, "unexpected 'machines'"),
        ("a.toml", (GREP + 'name = "x"\n') * 2, "job 2: another is called 'x'"),
        ("a.toml", "version = 2\n" + GREP, "format version 2"),
    ],
)
def test_bad_input_names_its_place(name, text, message):
    with pytest.raises(MrsimError, match=message):
        mrsim.queue(saved(name, text))


def test_a_queue_past_the_limit_is_refused_before_any_job_runs():
    path = saved("huge.tsv", f"job\t0\t0\t{2**26 * 900_000}\t0\t0\n" * 1000)
    with pytest.raises(MrsimError, match=r"2,000,000 tasks.*--first 2\."):
        mrsim.queue(path, progress=pytest.fail)
    with pytest.raises(MrsimError, match="up to 100,000 jobs"):
        mrsim.queue([{"job": "never-loaded.py"}] * 100_001)
    with pytest.raises(MrsimError, match="would keep machines busy"):
        mrsim.queue(path, first=1, heartbeat_s=0.01, progress=pytest.fail)


def test_two_jobs_cannot_share_an_output():
    saved("in.txt", "a b\n")
    jobs = [{"job": "wordcount", "input": "in.txt", "output": to} for to in ("out", "out/more")]
    with pytest.raises(MrsimError, match="both write in"):
        mrsim.queue(jobs)


@pytest.mark.parametrize(
    "wanted", ["out", "out/part-00000", "out/part-*", "ou?", ["in.txt", "out"]]
)
def test_a_job_cannot_wait_for_the_output_of_another(wanted):
    saved("in.txt", "a b\n")
    jobs = [{"job": "wordcount", "input": "in.txt", "output": "out"}]
    jobs += [{"job": "sort", "input": wanted, "submitted_s": 1000}]
    for listed, writer in ((jobs, 1), (jobs[::-1], 2)):
        with pytest.raises(MrsimError, match=f"is the output of job {writer}, .* do not wait"):
            mrsim.queue(listed)
    with pytest.raises(MrsimError, match="No input matches"):
        mrsim.queue([jobs[0], jobs[1] | {"input": "other"}])


def test_only_the_simulator_runs_queues():
    with pytest.raises(MrsimError, match="local backend runs one job at a time"):
        mrsim.queue(saved("a.toml", GREP), backend="local")


@needs_data
def test_the_published_swim_trace():
    path = DATA / "swim" / "FB-2009_samples_24_times_1hr_0.tsv"
    jobs = list(read_trace(path))
    assert len(jobs) == 5894
    assert sum(not job.sizes.reduces for job in jobs) == 4448
    assert sum(not job.sizes.input_bytes for job in jobs) == 86
    result = mrsim.queue(path, first=30, machines=100, sharing="fair", alone=False)
    assert not result.failed and not result.check()


@needs_data
@pytest.mark.slow
def test_the_published_rumen_trace():
    result = mrsim.queue(DATA / "rumen" / "19-jobs.trace.json.gz", machines=200, alone=False)
    assert len(result.jobs) == 19 and not result.failed and not result.check()


def shell(monkeypatch, *words):
    monkeypatch.setattr(sys, "argv", ["mrsim", "queue", *words])
    with pytest.raises(SystemExit) as end:
        main()
    return end.value.code


def test_jobs_without_names_get_distinct_ones():
    result = mrsim.queue(saved("a.toml", GREP + 'name = "grep-3"\n' + GREP * 3))
    assert [job.name for job in result.jobs] == ["grep-3", "grep", "grep-3-3", "grep-4"]


def test_json_is_one_object(monkeypatch, capfd):
    path = saved("day.tsv", SWIM)
    options = "--sharing", "fair", "--first", "2", "--machines", "3", "--json"
    assert shell(monkeypatch, "day.tsv", *options) == 0
    printed = json.loads(capfd.readouterr().out)
    assert printed == mrsim.queue(path, sharing="fair", first=2, machines=3).to_dict()
    assert printed.keys() >= {"makespan_s", "local_fraction"}
    fields = {"name", "submitted_s", "response_s", "maps", "local_fraction"}
    assert [job.keys() >= fields for job in printed["jobs"]] == [True, True]


def test_the_command_reports_every_job_and_fails_if_one_does(monkeypatch, capfd):
    saved("in.txt", "a b\n")
    saved("bad.py", "import mrsim\nprint('loaded')\njob = mrsim.Job(lambda key, line: 1 / 0)\n")
    saved("a.toml", GREP + '[[job]]\nname = "bad"\njob = "bad.py"\ninput = "in.txt"\n')
    assert shell(monkeypatch, "a.toml") != 0
    rows = [line.split() for line in capfd.readouterr().out.splitlines()]
    assert [(row[0], row[-2]) for row in rows[6:8]] == [("grep", "1.00"), ("bad", "failed")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\t0\t0\t1\t0\t0\nTotal\t0\t0\t1\t0\t0\n", "line 2 is a row of totals"),
        ('[{"jobID": "a", "submitTime": 0, "mapTasks": []}]', "no list around them"),
    ],
)
def test_what_is_no_job_is_named(text, message, tmp_path):
    (tmp_path / "t").write_text(text)
    with pytest.raises(mrsim.MrsimError, match=message):
        mrsim.queue(tmp_path / "t")


def test_scale_multiplies_swims_bytes_and_rumens_tasks(tmp_path):
    (tmp_path / "swim").write_text(f"a\t0\t0\t{40 * 2**26}\t{8 * 10**9}\t0\n")
    tasks = ",".join(['{"attempts": [{"hdfsBytesRead": 7}]}'] * 40)
    (tmp_path / "rumen").write_text(f'{{"jobID": "a", "submitTime": 0, "mapTasks": [{tasks}]}}')
    jobs = [mrsim.queue(tmp_path / name, scale=0.25).jobs[0] for name in ("swim", "rumen")]
    shapes = [(job.maps, job.reduces, job.input_bytes) for job in jobs]
    assert shapes == [(10, 2, 10 * 2**26), (10, 0, 70)]
