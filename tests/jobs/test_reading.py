"""Any file, cut anywhere, gives each record once."""

import bz2
import csv
import dataclasses
import gzip
import io
import lzma
import re
import tempfile
from contextlib import closing
from itertools import chain
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mrsim
from mrsim.datapath.feed import Feed
from mrsim.datapath.plan import make_plan
from mrsim.datapath.tasks import read_split
from mrsim.formats import text
from mrsim.formats.splits import pack_split
from mrsim.jobs.context import TaskContext
from mrsim.usercode.errors import RecordError

seeded = settings(max_examples=120, derandomize=True, deadline=None)
BOM = b"\xef\xbb\xbf"


def echo(key, value):
    yield key, value


def read(inputs, form="lines", packed=False, **options):
    """The values of all records, split by split."""
    job = mrsim.Job(echo, input_format=form)
    values = []
    with tempfile.TemporaryDirectory() as scratch:
        for split in make_plan(job, inputs, **options).splits:
            if packed:
                split = pack_split(split, Path(scratch, "block"))
                split = split.at(Path(scratch, "block").replace(Path(scratch, "copy")))
            feed = Feed(TaskContext(0, "a", Path(scratch)))
            with closing(read_split(job, split, feed)) as batches:
                values.append([value for _, value in chain.from_iterable(batches)])
    return values


def read_bytes(files, form="lines", suffix="", **options):
    with tempfile.TemporaryDirectory() as folder:
        for n, data in enumerate(files if isinstance(files, list) else [files]):
            Path(folder, f"{n}{suffix}").write_bytes(data)
        return read(folder, form, **options)


def flat(splits):
    return list(chain.from_iterable(splits))


def run_on(path, mapper=echo, form="lines", **options):
    return mrsim.run(mrsim.Job(mapper, input_format=form), path, backend="local", **options)


pieces = st.sampled_from([b"\n", b"\r", b"\r\n", b"\x85", b"\x0b", BOM]) | st.binary(max_size=3)
any_bytes = st.lists(pieces, max_size=14).map(b"".join)


@seeded
@given(
    st.lists(any_bytes, min_size=1, max_size=3),
    st.integers(1, 50),
    st.integers(1, 9),
    st.booleans(),
)
def test_any_bytes_cut_at_any_size_give_each_line_once(files, maps, chunk_bytes, packed):
    # At the very top, these two show that a file is not Latin-1.
    texts = [b"x\ny" * (data.startswith(BOM) or b"\0" in data) + data for data in files]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "CHUNK_BYTES", chunk_bytes)
        splits = read_bytes(texts, encoding="latin-1", maps=maps, packed=packed)
        raw = read_bytes(files, "bytes", maps=maps, packed=packed)
    lines = [line for data in texts for line in data.splitlines()]
    assert flat(splits) == [line.decode("latin-1") for line in lines]
    assert len(splits) == max(1, min(maps, len(lines)))  # M is exact where it can be
    assert flat(raw) == [line for data in files for line in data.removeprefix(BOM).splitlines()]


@seeded
@given(
    st.text("aé😀\r\n\u2028\x0c"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.integers(1, 30),
)
def test_text_survives_any_cut(content, encoding, maps):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "CHUNK_BYTES", 3)
        splits = read_bytes(content.encode(encoding), encoding=encoding, maps=maps)
    assert flat(splits) == [line.decode() for line in content.encode().splitlines()]


@pytest.mark.parametrize("length", range(4090, 4099))
def test_a_crlf_at_the_edge_of_a_read_is_one_line_end(length):
    assert flat(read_bytes(b"x" * length + b"\r\ny\r\n", maps=4000)) == ["x" * length, "y"]


cells = st.text('ab,;"\n é', max_size=5).map(lambda cell: f"<{cell}>")


@seeded
@given(
    st.lists(st.tuples(cells, cells, cells), max_size=6),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.integers(1, 40),
    st.booleans(),
)
def test_any_table_cut_at_any_size_gives_each_row_once(rows, delimiter, line_end, maps, packed):
    saved = io.StringIO()
    csv.writer(saved, delimiter=delimiter, lineterminator="\n").writerows([("x", "y", "z"), *rows])
    data = BOM + saved.getvalue().replace("\n", line_end).encode()
    got = flat(read_bytes(data, "csv", maps=maps, packed=packed))
    assert got == [dict(zip("xyz", row, strict=True)) for row in rows]


@pytest.mark.parametrize(
    "saved",
    [
        "name,pay\nAnn,1\nBo,2\n",
        "\ufeffname,pay\r\nAnn,1\r\nBo,2",
        "name;pay\nAnn;1\nBo;2\n",
        "sep=;\nname;pay\nAnn;1\nBo;2\n",
        'name, pay\nAnn, "1"\n Bo ,2 \n',
        '\ufeff"name"\t"pay"\n"Ann"\t1\n"Bo"\t2\n',
        "Staff list\nname,pay\nAnn,1\nBo,2\n",
        "Staff list,,\n,,\nname,pay,\nAnn,1,\n,,\nBo,2,\n,,\n",
        "# made today, by me, here\n\nname,pay\nAnn,1\n\nBo,2\n",
        "name,pay\nAnn,1\n\ufeffname,pay\nBo,2\n",
    ],
)
@pytest.mark.parametrize("maps", [1, 9])
def test_a_table_as_people_save_it(saved, maps):
    rows = flat(read_bytes(saved.encode(), "csv", maps=maps))
    assert rows == [{"name": "Ann", "pay": "1"}, {"name": "Bo", "pay": "2"}]


@pytest.mark.parametrize(
    ("saved", "rows"),
    [
        ("name\nAnn\nBo;Cy\nDi\n", [{"name": "Ann"}, {"name": "Bo;Cy"}, {"name": "Di"}]),
        ("a;b\n1,5;2,5\n3,5;4\n", [{"a": "1,5", "b": "2,5"}, {"a": "3,5", "b": "4"}]),
        (",a\n0,x\n", [{"column 1": "0", "a": "x"}]),
        ("a\tb\tc\n1\t\t3\n", [{"a": "1", "b": "", "c": "3"}]),
        ('a,b\n5" nail,x\n', [{"a": '5" nail', "b": "x"}]),
        ("a,b\n", []),
    ],
)
def test_tables_that_only_look_odd(saved, rows):
    assert flat(read_bytes(saved.encode(), "csv", maps=3)) == rows


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ("a,b\n1,2\n3,4\n5,6\n7,8\n1,2,3\n", "line 6.*\n.*3 cell"),
        ('a,b\n1,2\n"3,4\n5,6\n', "line 3: the quotes"),
        ("a,a\n1,2\n", "2 columns are called 'a'"),
        ("a,b,c\n1,2,3\n4,5,6\nTotal: 2 rows\n", "line 4.*\n.*1 cell"),
    ],
)
@pytest.mark.parametrize("maps", [1, 3])
def test_a_broken_table_is_refused_with_its_line(tmp_path, saved, message, maps):
    (tmp_path / "t.csv").write_text(saved)
    with pytest.raises(mrsim.MrsimError, match=message):
        run_on(tmp_path, form="csv", maps=maps)


@pytest.mark.parametrize(
    ("cell", "number"),
    [
        ("12", 12),
        ("-1.5e3", -1500.0),
        ("1,234.50", 1234.5),
        ("1.234,5", 1234.5),
        ("0,125", 0.125),
        ("$1,234,567", 1234567),
        ("1\xa0234,50 €", 1234.5),
        ("(12)", -12),
        ("N/A", None),
        ("1.234", 1.234),
    ],
)
def test_numbers_as_spreadsheets_write_them(cell, number):
    form = mrsim.Csv(numbers=["net_pay"])
    assert flat(read_bytes(f'id,Net Pay\n1,"{cell}"\n'.encode(), form))[0]["net_pay"] == number


@pytest.mark.parametrize("saved", ['a,n\nx,"1,234"\n', "a;n\nx;1.234\n"])
def test_a_number_in_doubt_is_not_guessed(tmp_path, saved):
    (tmp_path / "t.csv").write_text(saved)
    with pytest.raises(mrsim.MrsimError, match=r"could be .*1234"):
        run_on(tmp_path, form=mrsim.Csv(numbers=["n"]))
    told = mrsim.Csv(numbers=["n"], decimal="," if ";" in saved else ".")
    assert flat(read(tmp_path, told)) == [{"a": "x", "n": 1234}]


def test_named_columns_are_normalised_and_a_row_of_totals_is_refused(tmp_path):
    form = mrsim.Csv(columns=["team"], numbers=["pay"])
    saved = "id,team,pay\n1,Cafe\u0301,5\n"
    assert flat(read_bytes(saved.encode(), form)) == [{"id": "1", "team": "Caf\xe9", "pay": 5}]
    (tmp_path / "t.csv").write_text(saved + "Total,,5\n", "utf-8")
    with pytest.raises(mrsim.MrsimError, match=r"line 3.*\n.*totals"):
        run_on(tmp_path, form=form)


def amounts(saved, maps=1, **options):
    form = mrsim.Csv(**options) if options else "csv"
    return [row["n"] for row in flat(read_bytes(saved.encode(), form, maps=maps))]


@pytest.mark.parametrize(
    "row",
    [
        "Total,,3",
        "TOTAL:,all teams,3",
        ",Grand Total,3",
        "red Total,red,3",
        "Total (2 rows),-,3",
        "Total pay,,3",
        "Average,,3",
        "Summe,,3",
        "Totaal,,3",
        "Gesamt,,3",
        "Итого,,3",
    ],
)
@pytest.mark.parametrize("maps", [1, 9])
def test_a_row_of_totals_is_neither_counted_nor_dropped_unasked(tmp_path, row, maps):
    saved = f"name,team,n\nAnn,red,1\n{row}\nBo,red,2\n"
    (tmp_path / "t.csv").write_text(saved, "utf-8")
    with pytest.raises(mrsim.MrsimError, match=r"line 3.*\n.*totals.*odd_rows"):
        run_on(tmp_path, form="csv", maps=maps)
    assert amounts(saved, maps, odd_rows="keep") == ["1", "3", "2"]
    skipping = run_on(tmp_path, form=mrsim.Csv(odd_rows="skip"), maps=maps)
    assert [row["n"] for _, row in skipping.pairs()] == ["1", "2"]
    assert skipping.counters["rows_of_totals_skipped"] == 1


@pytest.mark.parametrize("rows", [2, 300])
def test_a_total_with_no_label(rows):
    saved = "name,team,n\n" + "Ann,red,1\n" * rows + f",,{rows}\n"
    with pytest.raises(RecordError, match="totals"):
        amounts(saved, maps=3)
    assert amounts(saved, maps=3, odd_rows="skip") == ["1"] * rows
    # Where other rows have no name either, it is one more of them.
    assert amounts(saved.replace("Ann", "", 1)) == ["1"] * rows + [str(rows)]


@pytest.mark.parametrize(
    "saved", ["Ann,1\nBo,2\n", "name,n,\n\nAnn,1,x\nBo,2,y\nCy,3,z\n", "n\n1,5\n2,5\n", "7\n8\n"]
)
def test_a_row_of_data_is_not_lost_as_the_header(saved):
    with pytest.raises(mrsim.MrsimError, match="looks like data, not a header"):
        read_bytes(saved.encode(), "csv")


@pytest.mark.parametrize(
    ("header", "form"),
    [
        ("x,2004,2010", "csv"),
        ("x,0,1", "csv"),
        ("x,n,5", "csv"),
        ("x,5,9", mrsim.Csv(header_line=1)),
    ],
)
def test_numbers_may_name_columns(header, form):
    rows = flat(read_bytes(f"{header}\nAnn,3,7\n".encode(), form))
    assert rows == [dict(zip(header.split(","), ["Ann", "3", "7"], strict=True))]


@pytest.mark.parametrize("row", [",,kg", "-,,(EUR)", "Units,m2,kg", "text,years,$"])
@pytest.mark.parametrize("maps", [1, 9])
def test_nor_is_a_row_of_units(row, maps):
    saved = f"name,size,n\n{row}\nAnn,5,1\nBo,6,2\n"
    with pytest.raises(mrsim.MrsimError, match=r"line 2: .*units.*odd_rows"):
        amounts(saved, maps)
    assert amounts(saved, maps, odd_rows="skip") == ["1", "2"]
    assert amounts(saved, maps, odd_rows="keep") == [row.split(",")[2], "1", "2"]


@pytest.mark.parametrize(
    "row",
    [
        "Total Recall,1990,3",
        "paid in total,,3",
        "Mean,1,3",
        "Totally,,3",
        "total,,",
        "Cy,absent,absent",
        "Cy,<5,>9",
        ",,NA",
    ],
)
def test_rows_that_only_look_odd_are_data(row):
    saved = f"name,size,n\n{row}\nAnn,5,1\nBo,6,2\n"
    assert amounts(saved) == amounts(saved, odd_rows="skip") == [row.split(",")[2], "1", "2"]


@pytest.mark.parametrize(
    ("saved", "numbers"),
    [
        ("a\tn\nx\t1.234\ny\t9,5\n", [1234, 9.5]),
        ('a,n\nx,"5,000"\ny,"6,114,499"\n', [5000, 6114499]),
        ("a;n\nx;1.234\ny;0.5\n", [1.234, 0.5]),
    ],
)
def test_a_column_shows_its_decimal_mark(saved, numbers):
    assert amounts(saved, maps=2, numbers=["n"]) == numbers


def test_a_column_with_both_marks_settles_nothing():
    with pytest.raises(RecordError, match="could be"):
        amounts("a\tn\nx\t1.234\ny\t9,5\nz\t9.5\n", numbers=["n"])


def test_every_cell_is_normalised_after_it_is_cut():
    saved = "e\u0301;n\nCafe\u0301\u037e;1\n"  # a Greek question mark becomes a semicolon
    assert flat(read_bytes(saved.encode(), "csv")) == [{"\xe9": "Caf\xe9;", "n": "1"}]


def test_a_failure_on_a_row_shows_its_columns(tmp_path):
    (tmp_path / "t.csv").write_text("a,b,c,d,team\n1,2,3,4,red\n")
    with pytest.raises(mrsim.JobFailed, match=r"KeyError: 'Team'\n.*line 2.*'team': 'red'"):
        run_on(tmp_path, lambda _, row: [(row["Team"], 1)], "csv")


def test_json_lines(tmp_path):
    assert flat(read_bytes(BOM + b'{"a": 1}\r\n\r\n  [2]', "jsonl", maps=3)) == [{"a": 1}, [2]]
    (tmp_path / "j").write_text('1\n\n{"a":\n2\n')
    with pytest.raises(mrsim.MrsimError, match=r"line 3.*\n.*not JSON"):
        run_on(tmp_path, form="jsonl")
    skipping = run_on(tmp_path, form="jsonl", skip_bad_records=True)
    assert list(skipping.pairs()) == [("j", 1), ("j", 2)]


@pytest.mark.parametrize(("suffix", "module"), [(".gz", gzip), (".BZ2", bz2), (".xz", lzma)])
def test_compressed_files(suffix, module):
    data = module.compress(b"a,b\n1,") + module.compress(b"2\n")  # two streams, as `cat` makes
    assert read_bytes(data, suffix=suffix, maps=5, packed=True) == [["a,b", "1,2"]]
    assert read_bytes(data, "csv", suffix) == [[{"a": "1", "b": "2"}]]
    with pytest.raises(mrsim.MrsimError, match="damaged"):
        read_bytes(data[:-6], suffix=suffix)


def test_whole_files_and_a_reader_of_the_users():
    assert read_bytes([BOM + b"a\r\nb", b"", b"c"], "files", maps=9) == [["a\nb"], ["c"]]

    def pairs_of_bytes(name, file):
        while chunk := file.read(2):
            yield name, chunk

    assert flat(read_bytes(gzip.compress(b"abc"), pairs_of_bytes, ".gz")) == [b"ab", b"c"]
    with pytest.raises(mrsim.MrsimError, match=r"ZeroDivisionError.*\nIn the reader, on"):
        read_bytes(b"a", lambda name, file: 1 / 0)


@pytest.mark.parametrize("packed", [False, True])
def test_a_wrong_encoding_is_named_with_its_place(tmp_path, packed):
    (tmp_path / "menu.txt").write_bytes(b"tea\r\n" * 40_000 + b"caf\xe9\r\n")
    with pytest.raises(mrsim.MrsimError, match=r"menu.txt, line 40001: .*--encoding"):
        read(tmp_path, maps=2, packed=packed)
    assert flat(read(tmp_path, encoding="latin-1"))[-1] == "café"


@pytest.mark.parametrize("form", ["lines", "files", "csv"])
def test_a_record_past_the_limit_is_refused(monkeypatch, form):
    monkeypatch.setattr(text, "MAX_RECORD_BYTES", 100_000)
    with pytest.raises(mrsim.MrsimError, match=r"0(, line 2)?: a record is larger than"):
        read_bytes(b"a\n" + b"x" * 300_000, form)


def test_which_files_a_folder_stands_for(tmp_path):
    for name in ("a/x", "b/x", "_SUCCESS", ".DS_Store", ".git/y", "out/_SUCCESS", "out/part-00000"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("line\n")
    assert [name for name, _ in run_on(tmp_path).pairs()] == ["a/x", "b/x"]
    assert [name for name, _ in run_on(f"{tmp_path}/a/*").pairs()] == ["x"]


@pytest.mark.parametrize(
    ("pattern", "names"),
    [("*.txt", ["a.txt"]), ("**/*.txt", ["a.txt", "b.txt"]), ("_o*/*", ["c.txt"])],
)
def test_a_glob_inside_a_folder_with_brackets(tmp_path, pattern, names):
    folder = tmp_path / "_week [1]"
    for name in ("a.txt", "sub/b.txt", "_old/c.txt", "_d.txt"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("line\n")
    assert [name for name, _ in run_on(folder / pattern).pairs()] == names


@pytest.mark.parametrize("given", ["missing.txt", "*.nothing", "", [], [("k", 1)], 5])
def test_no_input_is_an_error(given):
    with pytest.raises(mrsim.MrsimError, match=r"[Ii]nput|records"):
        run_on(given)


def test_an_empty_file_is_no_error(tmp_path):
    (tmp_path / "empty").touch()
    for form in ("lines", "files", "csv", "jsonl", "pairs"):
        assert list(run_on(tmp_path, form=form).pairs()) == []


@pytest.mark.parametrize("maps", [1, 3, 7, 3000, 9000])
def test_records_and_earlier_results_are_cut_exactly(maps):
    values = [{"n": n, "pad": "x" * 200} for n in range(3000)]
    earlier = run_on(mrsim.records(values), reduces=0, maps=2)
    for inputs in (mrsim.records(values), earlier) if maps < 3000 else (mrsim.records(values),):
        splits = read(inputs, maps=maps, packed=maps < 9)
        assert (len(splits), flat(splits)) == (min(maps, 3000), values)


def test_an_error_names_the_file_line_and_record_with_only_the_users_frames(tmp_path):
    def to_int(key, value):
        yield key, int(value)

    (tmp_path / "n.txt").write_text("1\n" * 500 + "x\n" + "2\n" * 9)
    with pytest.raises(mrsim.JobFailed) as caught:
        run_on(tmp_path, to_int, maps=3)
    message = str(caught.value)
    assert message.startswith("Traceback")
    assert re.findall(r'File "(.*?)"', message) == [__file__]
    assert "n.txt, line 501, on the record 'x'" in message


@pytest.mark.parametrize(
    ("cell", "number"),
    [("$ -   ", 0), ("- €", 0), ("-", None), ("12%", 0.12), ("1,1 %", 0.011), ("(5%)", -0.05)],
)
def test_an_accountants_zero_and_percentages(cell, number):
    assert amounts(f"a;n\nx;{cell}\n", numbers=["n"]) == [number]


def test_a_formulas_error_is_named():
    with pytest.raises(RecordError, match="a formula's error"):
        amounts("a,n\nx,1\ny,#DIV/0!\n", numbers=["n"])


def test_a_missing_header_has_its_cause_named():
    with pytest.raises(mrsim.MrsimError, match=r"no header on line 9 .* Check header_line"):
        read_bytes([b"a,b\n1,2\n"], mrsim.Csv(header_line=9))
    with pytest.raises(mrsim.MrsimError, match="200 lines, which are empty"):
        read_bytes([b"\n" * 300 + b"a,b\n1,2\n"], "csv")


def test_percentages_name_columns_once_the_header_is_named():
    rows = flat(read_bytes(b"a,25%\nx,1\n", mrsim.Csv(header_line=1)))
    assert rows == [{"a": "x", "25%": "1"}]


@pytest.mark.parametrize("between", [",\n", "\n\nParts,\n"])
def test_a_second_table_is_refused_unless_it_is_said_to_be_data(between):
    saved = f"a,n\nx,1\n{between}item,cost\nbolt,5\n"
    with pytest.raises(mrsim.MrsimError, match=r"'cost'.*second table"):
        amounts(saved)
    assert amounts(saved, odd_rows="keep")[-2:] == ["cost", "5"]


@pytest.mark.parametrize("row", ["\ny,2", "\ny,NA", "y,absent", "\na,n"])
def test_a_gap_or_a_word_alone_starts_no_second_table(row):
    assert amounts(f"a,n\nx,1\n{row}\nz,3\n")[-1] == "3"


@pytest.mark.parametrize("form", ["lines", "files", "csv"])
@pytest.mark.parametrize(
    ("saved_as", "read_as", "says"),
    [
        ("utf-8-sig", "cp1252", "UTF-8's byte order mark"),
        ("utf-16-le", "utf-8", "NUL bytes"),
        ("utf-16-be", "utf-8", "NUL bytes"),
        ("utf-16", "cp1252", "NUL bytes"),
    ],
)
def test_a_plainly_wrong_encoding_is_refused(form, saved_as, read_as, says):
    saved = "a,n\nx,1\n".encode(saved_as)
    with pytest.raises(mrsim.MrsimError, match=says):
        read_bytes(saved, form, encoding=read_as)
    assert read_bytes(saved, form, encoding=saved_as) == read_bytes(b"a,n\nx,1\n", form)


def test_nul_bytes_can_still_be_read():
    assert flat(read_bytes(b"a\0b\n", "bytes")) == [b"a\0b"]
    assert flat(read_bytes(b"k\ta\0b\n", "pairs")) == ["a\0b"]
    assert flat(read_bytes(b"a\nb\0\n")) == ["a", "b\0"]


@pytest.mark.parametrize("cell", ["Drama|War", "a;b", "Smith, Ann"])
def test_the_header_of_one_column_is_not_taken_for_a_title(cell):
    saved = f"the tags\n{cell}\n{cell}x\n{cell}y\n".encode()
    with pytest.raises(mrsim.MrsimError, match="line 1 could be the header, or a title"):
        read_bytes([saved], "csv")
    for table in (mrsim.Csv(columns=["the tags"]), mrsim.Csv(header_line=1)):
        if "," in cell:  # it needs quotes, or another delimiter
            table = dataclasses.replace(table, header_line=1, delimiter="\t")
        rows = flat(read_bytes([saved], table))
        assert rows == [{"the tags": cell + end} for end in ("", "x", "y")]


def test_columns_with_no_name_at_the_end_of_the_header():
    saved = b"name,,\nAnn,red,cat\nBob,blue,dog\nCy,green,eel\n"
    with pytest.raises(mrsim.MrsimError, match="line 1 could be the header"):
        read_bytes([saved], "csv")
    rows = flat(read_bytes([saved], mrsim.Csv(columns=["name"])))
    assert rows[0] == {"name": "Ann", "column 2": "red", "column 3": "cat"}
    assert len(rows) == 3


def test_numbers_that_count_up_in_even_steps_name_columns():
    [row, _] = flat(read_bytes([b"age,0,5,10,15\nN,1,7,3,4\nS,3,4,5,9\n"], "csv"))
    assert row == {"age": "N", "0": "1", "5": "7", "10": "3", "15": "4"}


def test_the_second_row_of_a_header_with_merged_cells_is_not_data():
    saved = b"Who,,Pay\nteam,name,salary\nred,Ann,100\nblue,Bo,250\n"
    with pytest.raises(mrsim.MrsimError, match="give header_line=2"):
        read_bytes([saved], "csv")
    rows = flat(read_bytes([saved], mrsim.Csv(header_line=2)))
    assert [row["salary"] for row in rows] == ["100", "250"]
