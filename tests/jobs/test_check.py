"""`mrsim check`, and the job files that it and `mrsim run` load."""

import json
import subprocess
import sys

import pytest

import mrsim
from mrsim.jobs.loading import builtin_names, load_job
from mrsim.usercode.shipping import pack

WORDS = "def mapper(file, line):\n    for word in line.split():\n        yield word, 1\n"
NUMBERS = "def mapper(file, line):\n    yield 'k', int(line)\n"
TOTAL = "def reducer(key, values):\n    yield key, sum(values)\n"
MEAN = "def reducer(key, values):\n    yield key, sum(values) / len(values)\ncombiner = reducer\n"


def job_file(folder, code, text="2\n4\n9\n"):
    (folder / "job.py").write_text(code, "utf-8")
    (folder / "in.txt").write_text(text)
    return folder / "job.py", folder / "in.txt"


def test_a_mean_as_the_combiner_shows_6_against_5(tmp_path):
    command = [
        sys.executable,
        "-m",
        "mrsim",
        "check",
        *job_file(tmp_path, NUMBERS + MEAN),
        "--json",
    ]
    done = subprocess.run(command, capture_output=True, check=False)
    [finding] = json.loads(done.stdout)["findings"]
    assert (done.returncode, finding["kind"]) == (1, "combiner")
    assert "[2, 4] and [9]: 6.0 with the combiner, against 5.0 without" in finding["example"]


FAULTY = {
    "a count as the combiner": (
        NUMBERS + "def reducer(k, vs):\n    yield k, len(vs)\ncombiner = reducer",
        "combiner",
    ),
    "a combiner of another type": (
        NUMBERS + "def combiner(k, vs):\n    yield k, [sum(vs)]\n"
        "def reducer(k, vs):\n    yield k, sum(v[0] for v in vs)",
        "combiner",
    ),
    "the first value": (NUMBERS + "def reducer(k, vs):\n    yield k, vs[0]", "order"),
    "line numbers in a global": (
        "seen = []\ndef mapper(f, line):\n    seen.append(1)\n    yield line, len(seen)",
        "state",
    ),
    "a running total in the reducer": (
        WORDS + "seen = []\ndef reducer(k, vs):\n    seen.extend(vs)\n    yield k, len(seen)",
        "state",
    ),
    "a header skipped in each task": (
        "import mrsim\nmapper = mrsim.whole_task(lambda records: list(records)[1:])\n"
        "def reducer(k, vs):\n    yield k, len(vs)",
        "state",
    ),
    "random keys": (
        "import random\ndef mapper(f, line):\n    yield random.random(), line",
        "nondeterminism",
    ),
    "the order of a set": (
        WORDS + "def reducer(k, vs):\n    yield k, list(set('abcdefgh'))",
        "nondeterminism",
    ),
    "hash() in the partitioner": (
        WORDS + TOTAL + "def partitioner(k, reduces):\n    return hash(k) % reduces",
        "nondeterminism",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTY)
def test_each_kind_of_fault_is_found(tmp_path, fault):
    code, kind = FAULTY[fault]
    assert [f.kind for f in mrsim.check(*job_file(tmp_path, code)).findings] == [kind]


@pytest.mark.slow
@pytest.mark.parametrize(("code", "kinds"), [("", ["skew"]), ("combiner = reducer", [])])
def test_a_skewed_key_matters_only_without_a_combiner(tmp_path, code, kinds):
    files = job_file(tmp_path, WORDS + TOTAL + code, "the the the cat\n" * 40)
    assert [finding.kind for finding in mrsim.check(*files).findings] == kinds


@pytest.mark.slow
def test_a_whole_task_may_gather_in_a_global_since_each_attempt_has_its_own(tmp_path):
    code = (
        f"import mrsim\n{WORDS}totals = {{}}\n@mrsim.whole_task\ndef reducer(groups):\n"
        "    totals.update((key, sum(values)) for key, values in groups)\n"
        "    yield from totals.items()\n"
    )
    job, text = job_file(tmp_path, code, "a b c\nb c d a\n")
    pairs = sorted(mrsim.run(job, text, reduces=3).pairs())
    assert pairs == [("a", 2), ("b", 2), ("c", 2), ("d", 1)]
    assert mrsim.check(job, text).findings == []


@pytest.mark.slow
@pytest.mark.parametrize("name", builtin_names())
def test_built_in_jobs_are_clean(tmp_path, name):
    mrsim.write_sample(name, tmp_path)
    params = {"pattern": "ka"} if name == "grep" else None
    assert mrsim.check(name, tmp_path, params=params).findings == []


@pytest.mark.slow
def test_a_fault_in_a_later_job_of_a_chain_is_found(tmp_path):
    code = (
        f"import mrsim\n{NUMBERS}{MEAN}job = mrsim.Chain.of(mrsim.Job(mapper), "
        "mrsim.Job(lambda k, n: [(k, n)], reducer, combiner))"
    )
    report = mrsim.check(*job_file(tmp_path, code))
    assert (report.steps, [(f.step, f.kind) for f in report.findings]) == (2, [(2, "combiner")])


def test_a_mapper_that_emits_nothing_does_not_pass(tmp_path):
    with pytest.raises(mrsim.MrsimError, match="emitted nothing for a sample of 3"):
        mrsim.check(*job_file(tmp_path, "def mapper(file, line):\n    pairs = [(line, 1)]\n"))


def test_a_failure_is_reported_as_in_a_run(tmp_path):
    with pytest.raises(
        mrsim.MrsimError, match=r"(?s)^Traceback.*in.txt, line 2, on the record 'x'"
    ):
        mrsim.check(*job_file(tmp_path, NUMBERS, "1\nx\n"))


def test_a_job_file_travels_with_the_modules_beside_it(tmp_path):
    (tmp_path / "shouting.py").write_text("def shout(text):\n    return text.upper()\n")
    code = "\ufeffimport shouting\ndef mapper(file, line):\n    yield shouting.shout(line), 1\n"
    pickled = pack(load_job(job_file(tmp_path, code)[0]))
    use = "import pickle, sys; print(*pickle.load(sys.stdin.buffer).mapper('', 'a'))"
    assert (
        subprocess.check_output([sys.executable, "-c", use], input=pickled).strip() == b"('A', 1)"
    )


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (TOTAL, "defines no `mapper"),
        (WORDS + TOTAL.replace("reducer", "reduce"), "defines `reduce` but no `reducer`"),
        ("def mapper(:", "SyntaxError"),
        ("job = 5", "must be a mrsim.Job"),
        (WORDS + "input_format = 'tsv'", "no input_format 'tsv'"),
    ],
)
def test_a_faulty_job_file_is_refused(tmp_path, code, message):
    with pytest.raises(mrsim.MrsimError, match=message):
        load_job(job_file(tmp_path, code)[0])


def test_two_job_files_each_get_their_own_helper(tmp_path):
    code = "from helper import NAME\ndef mapper(file, line):\n    yield NAME, 1\n"
    for name in ("one", "two"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "helper.py").write_text(f"NAME = {name!r}")
        assert list(load_job(job_file(tmp_path / name, code)[0]).mapper("", "")) == [(name, 1)]


@pytest.mark.slow
def test_a_job_files_own_classes_make_the_round_trip_on_tcp(tmp_path):
    code = (
        "import dataclasses\n@dataclasses.dataclass\nclass Box:\n    n: int\n"
        "def mapper(file, line):\n    yield 'k', Box(int(line))\n"
        "def reducer(key, boxes):\n    assert all(type(box) is Box for box in boxes)\n"
        "    yield key, Box(sum(box.n for box in boxes))\n"
    )
    result = mrsim.run(*job_file(tmp_path, code), backend="tcp", machines=2, maps=3)
    assert [(key, box.n) for key, box in result.pairs()] == [("k", 15)]
    assert result.output.parts[0].read_text() == 'k\t{"n": 15}\n'


@pytest.mark.parametrize(
    ("code", "name", "setting"),
    [
        (TOTAL.replace("reducer", "combine"), "combine", "combiner"),
        ("combine = reducer", "combine", "combiner"),
        ("def partition(key, reduces):\n    return 0", "partition", "partitioner"),
        ("INPUT_FORMAT = 'csv'", "INPUT_FORMAT", "input_format"),
    ],
)
def test_a_misnamed_setting_is_not_ignored(tmp_path, code, name, setting):
    with pytest.raises(mrsim.MrsimError, match=f"defines `{name}` but no `{setting}`"):
        load_job(job_file(tmp_path, WORDS + TOTAL + code)[0])


@pytest.mark.parametrize("code", ["combiner = None", "def total(v):\n    return combine(*v)"])
def test_a_helper_may_be_called_combine(tmp_path, code):
    code = WORDS + TOTAL + "def combine(a, b):\n    return a + b\n" + code
    assert load_job(job_file(tmp_path, code)[0]).combiner is None


@pytest.mark.parametrize(
    ("value", "says"), [("line", "Look for random"), ("line.lower", "call it")]
)
def test_a_job_without_a_reducer_has_none_blamed(tmp_path, value, says):
    # Addresses may happen to agree, so the key makes sure that the two runs differ.
    code = f"import random\ndef mapper(file, line):\n    yield random.random(), {value}"
    job, text = job_file(tmp_path, code)
    [finding] = mrsim.check(job, input=text).findings
    assert finding.example.startswith("Record")
    assert says in finding.why


@pytest.mark.slow
@pytest.mark.parametrize("role", ["mapper", "reducer", "input_format"])
def test_an_endless_loop_is_an_error_with_its_line(role, tmp_path):
    code = f"{WORDS}def {role}(one, other):\n    while True: pass\n    yield\n"
    with pytest.raises(mrsim.MrsimError, match=rf"no progress for 0\.3 s.*\n.*line 5, in {role}"):
        mrsim.check(*job_file(tmp_path, code), task_timeout_s=0.3)
