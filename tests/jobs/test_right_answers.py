"""Inputs and jobs that could give a wrong answer without failing."""

import gzip
import json
import os
import subprocess
import sys
from dataclasses import dataclass

import pytest

import mrsim

BOM = "\ufeff"


@pytest.fixture(
    scope="module", params=["local", "sim", pytest.param("tcp", marks=pytest.mark.slow)]
)
def backend(request):
    if request.param == "tcp":
        with mrsim.TcpCluster(machines=1) as cluster:
            yield cluster
    else:
        yield request.param


def saved(tmp_path, text, name="in.txt"):
    data = text.encode()
    (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    return tmp_path / name


def answer(job, path, backend="local", **options):
    return dict(mrsim.run(job, path, backend=backend, **options).pairs())


@pytest.mark.parametrize("how", ["renamed", "same size", "appended", "cut short", "removed"])
def test_input_that_is_saved_again_in_mid_run_is_an_error(tmp_path, backend, how):
    if how == "renamed" and sys.platform == "win32":
        pytest.skip("Windows lets nothing replace a file that a task has open")
    path, new = saved(tmp_path, "old line\n" * 20_000), tmp_path / "new"
    os.utime(path, (0, 0))

    def mapper(file, line):
        if not (tmp_path / "done").exists():
            (tmp_path / "done").touch()
            mode = {"same size": "r+", "appended": "a"}.get(how, "w")
            with (new if how == "renamed" else path).open(mode) as out:
                out.write("the new\n" * (9 if how == "cut short" else 20_000))
            if how == "renamed":
                new.replace(path)
            if how == "removed":
                path.unlink()
        yield line, 1

    with pytest.raises(mrsim.MrsimError, match=r"in\.txt changed while the job ran"):
        mrsim.run(mrsim.Job(mapper), path, backend=backend, maps=4, skip_bad_records=True)


@pytest.mark.parametrize("how", ["renamed", "removed"])
def test_input_that_goes_before_its_task_starts_is_an_error(tmp_path, how):
    first, second, new = (saved(tmp_path, f"{name}\n", f"{name}.txt") for name in "abc")

    def mapper(file, line):
        if how == "renamed":
            new.replace(second)
        else:
            second.unlink()
        yield line, 1

    with pytest.raises(mrsim.MrsimError, match=r"b\.txt changed while the job ran"):
        mrsim.run(mrsim.Job(mapper), [first, second], backend="local", maps=2)


def test_input_that_a_task_on_another_machine_read_is_checked_at_the_end(tmp_path, monkeypatch):
    path = saved(tmp_path, "old\n" * 9)

    def mapper(file, line):
        if mrsim.current_task().index == 0:
            path.write_text("new\n" * 10)
        yield line, 1

    def host():
        try:
            return mrsim.current_task().attempt
        except mrsim.MrsimError:
            return "master"

    monkeypatch.setattr("platform.node", host)
    with pytest.raises(mrsim.MrsimError, match="changed while the job ran"):
        mrsim.run(mrsim.Job(mapper), path, backend="local", maps=3)


@dataclass
class Box:
    n: int


def in_two_passes(key, values):
    for value in values:
        value["n"] += 1
    yield key, sum(value["n"] for value in values)


def by_index(key, values):
    for index in range(len(values)):
        values[index].n += 1
    yield key, sum(value.n for value in values)


def after_the_pass(key, values):
    for inner in [inner for _, inner in values]:
        inner[0] += 1
    yield key, sum(inner[0] for _, inner in values)


def through_one_that_was_kept(key, values):
    kept = min(values, key=len)
    for value in values:
        value["n"] += 1
    yield key, kept["n"] * len(values)


@pytest.mark.parametrize(
    ("make", "reducer"),
    [
        (lambda: {"n": 1}, in_two_passes),
        (lambda: Box(1), by_index),
        (lambda: ("tag", [1]), after_the_pass),
        (lambda: {"n": 1}, through_one_that_was_kept),
    ],
)
def test_values_on_disk_keep_the_reducers_changes(backend, make, reducer):
    def mapper(key, value):
        return [("k", make()) for _ in range(6000)]

    def on_disk(key, values):
        assert not isinstance(values, list)
        yield from reducer(key, values)

    job = mrsim.Job(mapper, on_disk)
    assert answer(job, mrsim.records([0]), backend, memory="200kB") == {"k": 12_000}


def test_values_that_the_reducer_has_let_go_leave_memory():
    def reducer(key, values):
        most = 0
        for value in values:
            value["n"] = Box(1)
            most = max(most, len(values._loaded))
        yield key, (most, len(values._stored))

    job = mrsim.Job(lambda *_: [("k", {"n": Box(0)}) for _ in range(9000)], reducer)
    most, chunks = answer(job, mrsim.records([0]), memory="200kB")["k"]
    assert most <= 6 and chunks > 20


@pytest.mark.parametrize("maps", [1, 2, 9])
def test_files_joined_by_cat_lose_their_byte_order_marks(tmp_path, maps):
    path = saved(tmp_path, f"{BOM}apple\n{BOM}apple\r\n{BOM}{BOM}apple a{BOM}b\n{BOM}")
    assert answer("wordcount", path, maps=maps) == {"apple": 3, f"a{BOM}b": 1}
    whole = mrsim.Job(lambda name, text: [(name, text)], input_format="files")
    assert answer(whole, path) == {"in.txt": f"apple\napple\napple a{BOM}b\n"}
    table = f'{BOM}"department","salary"\n"a\nb",1\n'
    assert answer("group-by", saved(tmp_path, table * 3), maps=maps) == {"a\nb": 3}


def test_marks_are_dropped_only_at_the_start_of_a_line_wherever_a_read_ends(tmp_path, monkeypatch):
    monkeypatch.setattr("mrsim.formats.text.CHUNK_BYTES", 1)
    path = saved(tmp_path, f"a\r{BOM}a\r\n{BOM}a{BOM}\n")
    assert answer("wordcount", path) == {"a": 2, f"a{BOM}": 1}


STAFF = "department,name,salary\nred,Ann,10\nblue,Bo,20\n"
LONG = "department,name,salary\n" + "red,Ann,1.25\nblue,Bo,2\n" * 400


@pytest.mark.parametrize(
    ("text", "line", "sums"),
    [
        (STAFF + "Sales total,,30\n", 4, (10, 20)),
        (STAFF + "All,,30\n", 4, (10, 20)),
        (STAFF + "Yhteensä,,30.00\n\n", 4, (10, 20)),
        (STAFF + ",Razem,30\n", 4, (10, 20)),
        ("department,salary\nred,10\nblue,20\nAll,30\n", 4, (10, 20)),
        ("department,salary\nred,10\nblue,15\nblue,5\nΣ,30\n", 5, (10, 20)),
        ("year,department,salary\n2003,red,10\n2004,blue,20\n2004,Total,30\n", 4, (10, 20)),
        ("department,age,salary\nred,30,10\nblue,41,20\nAll,35.5,30\n", 4, (10, 20)),
        ((STAFF + "Razem,,30\n") * 2, 4, (20, 40)),
        (STAFF + "Razem,,30\nred,Cy,1\nblue,Di,6\nRazem,,7\nOgółem,,37\n", 4, (11, 26)),
        (LONG + 'Sales total,,"1,300.00"\n', 802, (500, 800)),
        (LONG + "Razem,,1300\n", 802, (500, 800)),
        (LONG + "Razem,,1300\n" + ",,\n" * 9, 802, (500, 800)),
        (LONG + "Razem,,1300\n" + ",,\n" * 22_000, 802, (500, 800)),
        (STAFF + "Sales total,,30.01\n", 4, (10, 20)),
        (STAFF + "All,,15\n", 4, (10, 20)),
        ("salary,department\n10,red\n20,blue\n30,Total\n", 4, (10, 20)),
        ("salary,department,age\n10,red,30\n20,blue,41\n30,Total,\n", 4, (10, 20)),
        ("salary,department\n" + "1,red\n2,blue\n" * 400 + "1200,Σ\n", 802, (400, 800)),
        (STAFF + "Average salary,,15\nRazem,,30\n", 4, (10, 20)),
        (STAFF + "Keskiarvo,,15\n", 4, (10, 20)),
        ("department,salary\nred,10\nblue,15\nblue,6\nMean pay,10.3\n", 5, (10, 21)),
        (LONG + "Average salary,all,1.625\n", 802, (500, 800)),
        (STAFF + "Insgesamt,,30.01\n", 4, (10, 20)),
        (STAFF.replace("\n", "\nRazem,,35\nred,Cy,5\n", 1), 2, (15, 20)),
        (LONG.replace("\n", "\nWorld,all,1300\n", 1), 2, (500, 800)),
        ("department,salary\n" + "red,1\nblue,2\n" * 400 + "Σ,1200\n", 802, (400, 800)),
        (STAFF + "Razem,,30\n" + "red,Cy,1\nblue,Di,2\nRazem,,3\n" * 99, 4, (109, 218)),
    ],
    ids=lambda value: value[-20:] if isinstance(value, str) else "",
)
@pytest.mark.parametrize(("name", "maps"), [("t.csv", 1), ("t.csv", 7), ("t.csv.gz", 1)])
def test_a_row_that_adds_up_is_a_total_whatever_its_label(tmp_path, text, line, sums, name, maps):
    path = saved(tmp_path, text, name)
    with pytest.raises(mrsim.MrsimError, match=rf"line {line}\b.*\n.*row of totals"):
        answer("group-by", path, maps=maps)
    skipping = answer("group-by", path, maps=maps, params={"odd-rows": "skip"})
    assert skipping == {"red": sums[0], "blue": sums[1]}
    assert sum(answer("group-by", path, params={"odd-rows": "keep"}).values()) > sum(sums)


def test_a_total_is_found_on_every_backend(tmp_path, backend):
    path, params = saved(tmp_path, LONG + "All,,1300\n"), {"odd-rows": "skip"}
    assert answer("group-by", path, backend, maps=3, params=params) == {"red": 500, "blue": 800}


@pytest.mark.parametrize(
    ("text", "total"),
    [
        (STAFF + "green,Cy,30\n", 60),
        (STAFF + "green,,31\n", 61),
        ("department,salary\nred,10\nblue,20\ngreen,30\n", 60),
        ("department,salary\na,1\nb,2\nc,3\nd,6\ne,1\n", 13),
        ("id,department,name,salary\n1,red,Ann,5\n2,red,Bo,6\n3,red,,7\n", 18),
        ("department,name,salary\nred,Ann,0\nred,Bo,0\nred,Cy,0\nred,,0\n", 0),
        (LONG + "green,,2\n", 1302),
        (STAFF + "green,,15\nred,Cy,1\n", 46),
        (STAFF + "Mean Girls,Cy,16\n", 46),
        ("department,name,salary\nred,Ann,5\nred,Bo,5\nred,,5\n", 15),
        ("salary,department\n1,red\n2,blue\n3,Total Recall\n", 6),
        ("department,salary\na,6\nb,3\nc,2\nd,1\n", 12),
    ],
    ids=range(12),
)
def test_a_row_that_adds_up_by_chance_or_has_a_gap_is_data(tmp_path, text, total):
    assert sum(answer("group-by", saved(tmp_path, text)).values()) == total


def rows(path, **options):
    job = mrsim.Job(lambda file, row: [(0, row)], input_format=mrsim.Csv(**options))
    return [row for _, row in mrsim.run(job, path, backend="local").pairs()]


def test_a_cell_is_not_taken_for_the_name_of_a_missing_column(tmp_path):
    with pytest.raises(mrsim.MrsimError, match="no column 'red'"):
        rows(saved(tmp_path, STAFF), columns=["red"])


def test_a_repeated_name_matters_only_if_the_job_may_use_it(tmp_path):
    path = saved(tmp_path, "note,team,note\na,red,b\n")
    expected = {"note (column 1)": "a", "team": "red", "note (column 3)": "b"}
    assert rows(path, columns=["team"]) == [expected]
    for columns in (["team", "Note"], []):
        with pytest.raises(mrsim.MrsimError, match="2 columns are called 'note'"):
            rows(path, columns=columns)


@pytest.mark.parametrize("above", ["", "Marks\n", "Who,Course,Course\n", "term,2,3\nyear,4,5\n"])
def test_the_jobs_columns_settle_the_header(tmp_path, above):
    path = saved(tmp_path, f"{above}student,101,205\nAnn,7,9\nBo,4,5\n")
    expected = [{"student": "Ann", "101": 7, "205": "9"}, {"student": "Bo", "101": 4, "205": "5"}]
    assert rows(path, columns=["student"], numbers=["101"]) == expected


EDGES = [("1", "2"), ("1", "3"), ("2", "3"), ("3", "1")]


@pytest.mark.parametrize(
    "text",
    [
        "".join(f"{a} {b} 10820409{n}\n" for n, (a, b) in enumerate(EDGES)),
        "% sym\n" + "".join(f"{a} {b} 1\t2004-04-15 10:00\n" for a, b in EDGES),
        "source target time\n" + "".join(f"{a} {b} 7\n" for a, b in EDGES),
        "source\ttarget\n" + "".join(f"{a}\t{b}\n" for a, b in EDGES),
        "from,to,at\r\n" + "".join(f'"{a}", {b},2004-04-15 10:00\r\n' for a, b in EDGES),
        "".join(f"{a} {b} {{'weight': 2}}\n" for a, b in EDGES),
        "Time;Target;Source\n;;\n" + "".join(f"9;{b};{a}\n;;\n" for a, b in EDGES),
    ],
    ids=range(7),
)
@pytest.mark.parametrize("job", ["pagerank", "reverse-links"])
def test_an_edge_list_with_more_fields(tmp_path, job, text):
    path, params = saved(tmp_path, text), {"rounds": 3} if job == "pagerank" else {}
    with pytest.raises(mrsim.MrsimError, match=r"in\.txt.*--param edges=true"):
        answer(job, path)
    expected = answer(job, saved(tmp_path, "1 2 3\n2 3\n3 1\n", "plain"), params=params)
    assert answer(job, path, maps=3, params=params | {"edges": "true"}) == expected
    assert expected.keys() == {"1", "2", "3"}


def test_an_edge_list_on_every_backend(tmp_path, backend):
    path = saved(tmp_path, "New York\tParis\t17\nRome\tParis\t18\nRome\tLe Puy\t19\n")
    links = answer("reverse-links", path, backend, maps=2, params={"edges": "true"})
    assert links == {"Le Puy": ["Rome"], "Paris": ["New York", "Rome"]}


def test_a_title_above_an_edge_list_is_not_a_link(tmp_path):
    path = saved(tmp_path, "Calls in 2004\nfrom to\n" + "1 2\n2 3\n" * 3)
    with pytest.raises(mrsim.MrsimError, match="'from to' does not look like the links"):
        answer("reverse-links", path, params={"edges": "true"})


def test_lists_of_links_need_no_parameter_unless_they_are_in_doubt(tmp_path):
    for text in ("1 2 3\n2 3 1\n3 1 2\n", "1 2\n1 3\n2 3\n", "1 2 3\n1\n2 3\n"):
        assert answer("reverse-links", saved(tmp_path, text))["3"] == ["1", "2"]
    path = saved(tmp_path, "1 2 8\n2 3 9\n")
    with pytest.raises(mrsim.MrsimError, match="edges=false"):
        answer("reverse-links", path)
    assert answer("reverse-links", path, params={"edges": "false"})["9"] == ["2"]


@pytest.mark.parametrize("name", ["map_input_records", "reduce_input_groups", "skipped_records"])
def test_a_standard_counters_name_is_refused(backend, name):
    job = mrsim.Job(lambda key, value: mrsim.count(name))
    with pytest.raises(mrsim.MrsimError, match=f"counter '{name}'"):
        mrsim.run(job, mrsim.records([1]), backend=backend, skip_bad_records=True)


SEEDED = """
import collections, dataclasses, decimal, sys
from mrsim.formats.writers import write_jsonl, write_text

@dataclasses.dataclass
class Box:
    content: object

words = set("abcdefgh")
cycle = [words]
cycle.append(cycle)
values = [
    words, words | {1, None, b"a"}, {frozenset(w + "z") for w in words},
    {(frozenset(w), 1) for w in words}, {(0, "a"), (0, 1), *((1, w) for w in words)},
    {(float("nan"), w) for w in words}, {float("nan"), 2.5, -1.0, 7},
    {decimal.Decimal("NaN"), decimal.Decimal(1)}, Box({(1, 2): words}),
    {(1,): words, "[1]": 0}, {frozenset(words): 1}, collections.deque([words]), cycle,
]
for write in (write_text, write_jsonl):
    write((("k", value) for value in values), sys.stdout.buffer)
"""


def test_output_bytes_do_not_depend_on_the_hash_seed():
    def written(seed):
        environment = os.environ | {"PYTHONHASHSEED": str(seed)}
        return subprocess.check_output([sys.executable, "-c", SEEDED], env=environment)

    [output] = set(map(written, range(4)))
    assert output.splitlines()[12] == b'k\t[["a", "b", "c", "d", "e", "f", "g", "h"], "..."]'


def test_jsonl_is_strict_json():
    texts = ["NaN", 'a \\" Infinity\\']
    value = [float("nan"), float("inf"), {"NaN": -float("inf")}, *texts]
    job = mrsim.Job(lambda key, _: [(key, value)], output_format="jsonl")
    (part,) = mrsim.run(job, mrsim.records([0]), backend="local").output.parts
    written = json.loads(part.read_text(), parse_constant=pytest.fail)["value"]
    assert written == [None, *value[1:]]
