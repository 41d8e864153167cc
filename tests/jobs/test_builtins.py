"""Each built-in job against an independent computation, on each backend, under faults."""

import csv
import re
import sqlite3
from collections import Counter, defaultdict
from contextlib import closing

import numpy as np
import pytest

import mrsim
from mrsim.cluster.faults import Crash
from mrsim.jobs.loading import builtin_names

MORE = {"sim": {"machines": 5, "fail_rate": 0.6}, "tcp": {"heartbeat_s": 0.1, "timeout_s": 1}}
PARAMS = {
    "grep": {"pattern": "KA(lo|mi)", "ignore-case": "true"},
    "group-by": {"where": "age>=40"},
    "top": {"n": "7"},
    "pagerank": {"rounds": "4"},
}


def lines(files):
    return [line for file in files for line in file.read_text().splitlines()]


def sql(files, query):
    with closing(sqlite3.connect(":memory:")) as database:
        for file in files:
            header, *rows = csv.reader(lines([file]))
            database.execute(f"create table {file.stem} ({','.join(header)})")
            marks = ",".join("?" * len(header))
            database.executemany(f"insert into {file.stem} values ({marks})", rows)
        return database.execute(query).fetchall()


def inverted(pairs):
    sets = defaultdict(set)
    for key, value in pairs:
        sets[key].add(value)
    return [(key, sorted(values)) for key, values in sets.items()]


def term_vectors(files):
    counts = defaultdict(Counter)
    for line in lines(files):
        counts[line.split("/")[2]].update(line.split()[1:])
    return [
        (host, dict(sorted(sorted(words.items()), key=lambda item: -item[1])[:10]))
        for host, words in counts.items()
    ]


def page_ranks(files, rounds=4):
    links = {line.split()[0]: set(line.split()[1:]) for line in lines(files)}
    moves = np.array([[b in links[a] or not links[a] for b in links] for a in links], float)
    moves = 0.85 * moves / moves.sum(1, keepdims=True) + 0.15 / len(links)
    return list(zip(links, np.linalg.matrix_power(moves, rounds).mean(0), strict=True))


def joined(files):
    names = ["name", "department", "age", "salary", "destination", "days"]
    rows = sql(files, "select * from staff join trips using (id)")
    return [(row[0], dict(zip(names, row[1:], strict=True))) for row in rows]


EXPECTED = {
    "grep": lambda fs: [(line, None) for line in lines(fs) if "kalo" in line or "kami" in line],
    "group-by": lambda fs: sql(
        fs, "select department, sum(salary) from staff where age+0>=40 group by 1"
    ),
    "index": lambda fs: inverted((word, f.name) for f in fs for word in f.read_text().split()),
    "join": joined,
    "mean": lambda fs: sql(fs, "select department, avg(salary) from staff group by 1"),
    "pagerank": page_ranks,
    "reverse-links": lambda fs: inverted(
        (b, line.split()[0]) for line in lines(fs) for b in line.split()[1:]
    ),
    "sort": lambda fs: [(line, None) for line in sorted(lines(fs))],
    "term-vector": term_vectors,
    "top": lambda fs: sql(
        fs, "select city, 1.0*population/area from cities order by 2 desc limit 7"
    ),
    "urlcount": lambda fs: list(Counter(line.split()[6] for line in lines(fs)).items()),
    "wordcount": lambda fs: list(Counter(re.findall(r"\S+", " ".join(lines(fs)))).items()),
}


@pytest.mark.parametrize("name", builtin_names())
@pytest.mark.parametrize("backend", ["sim", pytest.param("tcp", marks=pytest.mark.slow)])
def test_a_built_in_job_is_right_under_faults(tmp_path, name, backend):
    files = mrsim.write_sample(name, tmp_path)
    options = {"params": PARAMS.get(name), "reduces": 3}
    reference = mrsim.run(name, tmp_path, backend="local", maps=1, **options)
    faults = [Crash(machine=0, at_fraction=0.5, duration_s=0.1)]
    options |= {"backend": backend, "maps": 9, "machines": 2, "faults": faults}
    faulty = mrsim.run(name, tmp_path, **options | MORE[backend])
    assert faulty.summary.crashes
    assert faulty.output.digest() == reference.output.digest()
    assert faulty.counters["reduce_output_records"] == reference.counters["reduce_output_records"]

    got, expected = list(faulty.pairs()), EXPECTED[name](files)
    assert len(expected) > 3
    if name not in ("sort", "top"):
        got, expected = sorted(got, key=repr), sorted(expected, key=repr)
    assert got == [
        (k, pytest.approx(v, rel=1e-9) if isinstance(v, float) else v) for k, v in expected
    ]


def test_pagerank_stops_when_it_has_converged(tmp_path):
    files = mrsim.write_sample("pagerank", tmp_path)
    result = mrsim.run("pagerank", tmp_path, backend="local")
    assert len(result.earlier) < 40
    assert dict(result.pairs()) == pytest.approx(dict(page_ranks(files, 200)), abs=1e-6)


def test_sort_and_grep_pass_lines_through_as_they_are(tmp_path):
    (tmp_path / "in").write_bytes(b'b\t"x"\n\nb\t"x"\na\\n\n')
    result = mrsim.run("sort", tmp_path, backend="local")
    assert result.output.parts[0].read_bytes() == b'\na\\n\nb\t"x"\nb\t"x"\n'


@pytest.mark.parametrize(
    ("name", "params", "message"),
    [
        ("grep", {}, "Give --param pattern="),
        ("grep", {"pattern": "("}, "not a regular expression"),
        ("top", {"n": "many"}, "wrong type"),
        ("top", {"m": "1"}, "no parameter 'm'"),
        ("wordcount", {"n": "1"}, "takes no parameters"),
        ("wordcuont", {}, "Did you mean 'wordcount'"),
        ("mean", {"value": "wage"}, "no column 'wage'.*'salary'"),
    ],
)
def test_a_wrong_name_or_parameter_is_refused(tmp_path, name, params, message):
    mrsim.write_sample("mean", tmp_path)
    with pytest.raises(mrsim.MrsimError, match=message):
        mrsim.run(name, tmp_path, params=params)


def test_a_condition_on_the_key_leaves_keys_as_they_are_written(tmp_path):
    (tmp_path / "in.csv").write_text("clause,x\n1.1,1\n1.10,2\n02,4\n0.5,8\n")
    params = {"key": "clause", "value": "x", "where": "clause>1"}
    result = mrsim.run("group-by", tmp_path / "in.csv", params=params)
    assert dict(result.pairs()) == {"1.1": 1, "1.10": 2, "02": 4}


@pytest.mark.parametrize("files", [["staff"], ["staff", "trips", "more"]])
def test_join_refuses_any_number_of_files_but_two(tmp_path, files):
    mrsim.write_sample("join", tmp_path)
    (tmp_path / "more.csv").write_text("id,note\n9999,in no other file\n")
    with pytest.raises(mrsim.MrsimError, match=r"^join takes two files, and was given staff\.csv"):
        mrsim.run("join", [tmp_path / f"{name}.csv" for name in files], backend="local")


@pytest.mark.parametrize(
    ("name", "params", "text", "says"),
    [
        ("term-vector", {}, "no address here\n", "must start with a URL"),
        ("group-by", {"where": "day>2004-12-06"}, "department,salary,day\na,1,May\n", "not a date"),
    ],
)
def test_a_built_in_job_refuses_a_record_without_a_traceback(tmp_path, name, params, text, says):
    (file := tmp_path / "input.csv").write_text(text)
    with pytest.raises(mrsim.JobFailed, match=says) as caught:
        mrsim.run(name, file, params=params, backend="local")
    assert "Traceback" not in str(caught.value) and "input.csv" in str(caught.value)
