import json
import os
import re
import subprocess
import sys
from pathlib import Path, PurePath

import pytest

import mrsim
from mrsim.cli import main
from mrsim.settings import Settings

BOOKS = Path(__file__).parents[3] / "shared" / "data" / "books"
RUN = ["run", "wordcount", "in.txt", "-o", "out"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in.txt").write_text("".join(f"word{i % 17} the cat\n" for i in range(400)))


@pytest.fixture
def shell(monkeypatch):
    def call(*words):
        monkeypatch.setattr(sys, "argv", ["mrsim", *words])
        with pytest.raises(SystemExit) as end:
            main()
        return end.value.code

    return call


def test_json_is_one_object_and_a_percentage_is_a_chance(shell, capfd):
    assert shell(*RUN, "--json", "--fail-rate", "50%") == 0
    summary = json.loads(capfd.readouterr().out)
    same = mrsim.run("wordcount", "in.txt", fail_rate=0.5).summary
    assert summary["crashes"] == same.crashes > 0
    assert summary["makespan_s"] == same.makespan_s
    assert {"counters", "maps_rerun", "backups", "local_fraction"} <= set(summary)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--fail-rate", "5"], "write 0.05 or 5%"),
        (["--fail-rate", "nan"], "give a number"),
        (["--machines", "0"], "whole number from 1"),
        (["--machines", "1000000"], "to 10,000"),
        (["--machines", "2", "--racks", "3"], "--racks"),
        (["--placement", "locallity"], "Did you mean 'locality'"),
        (["--backend", "simm"], "Did you mean 'sim'"),
        (["--backend", "local", "--fail-rate", "0.1"], "takes no --fail-rate"),
        (["--heartbeat-s", "5", "--timeout-s", "1"], "does not suit"),
        (["--coordinator", "none.py"], "Cannot read none.py"),
        (["missing.txt"], "missing.txt"),
        (["--maps", "15.000"], "whole number"),
        (["--trace", "out/trace.jsonl"], "inside the output folder"),
        (["--save-workload", "out/job.toml"], "inside the output folder"),
        (["--trace", "in.txt"], "among the input files"),
    ],
)
def test_bad_input_names_the_remedy(shell, words, message):
    assert message in shell(*RUN, *words)
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ({"maps": "15,000"}, {"maps": 15000}),
        ({"maps": 1e3}, {"maps": 1000}),
        ({"backups": False}, {"backups": "none"}),
        ({"backups": "Off"}, {"backups": "none"}),
        ({"backups": True}, {"backups": "late"}),
        ({"trace": "~/t.jsonl"}, {"trace": f"{Path.home()}/t.jsonl"}),
    ],
)
def test_settings_as_people_type_them(typed, meant):
    assert Settings(**typed) == Settings(**meant)


def test_a_path_setting_takes_any_path_like_and_any_name(tmpdir):
    assert Settings(trace=tmpdir).trace == str(tmpdir)
    assert Settings(trace=PurePath("run.jsonl")).trace == "run.jsonl"
    if sys.platform != "win32":  # there it names a folder beside the user's own
        assert Settings(trace="~no such user.jsonl").trace == "~no such user.jsonl"


def test_a_policy_of_false_is_not_taken_for_the_default():
    with pytest.raises(mrsim.MrsimError, match="False is no placement policy"):
        mrsim.run("wordcount", "in.txt", placement=False)


CRASH = '[[fault]]\nkind = "crash"\nmachine = "m1"\nat_s = 0.1\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CRASH.replace("at_s", "at_sec"), "unknown key 'at_sec'. Did you mean 'at_s'"),
        (CRASH.replace("crash", "crsh"), "Did you mean 'crash'"),
        (CRASH.replace("m1", "m99"), "has m0 to m19"),
        (CRASH.replace("0.1", "-1"), "give seconds from 0"),
        (CRASH.replace("[[fault]]", "[[faults]]"), "says [[fault]]"),
        (CRASH.replace('"m1"', "m1"), "not valid TOML"),
        (f"version = 2\n{CRASH}", "Upgrade mrsim"),
    ],
)
def test_a_bad_fault_file(shell, text, message):
    Path("f.toml").write_text(text)
    assert message in shell(*RUN, "--faults", "f.toml")


def test_a_fault_file_as_windows_saves_it():
    text = CRASH.replace("crash", "Crash").replace("\n", "\r\n")
    Path("f.toml").write_bytes(text.encode("utf-8-sig"))
    assert mrsim.run("wordcount", "in.txt", faults="f.toml").summary.crashes == 1


def test_what_a_mapper_prints_goes_to_standard_error(shell, capfd):
    Path("job.py").write_text("def mapper(file, line):\n    print(line)\n    yield line, 1\n")
    assert shell("run", "job.py", "in.txt", "-o", "out", "--maps", "1", "--json") == 0
    shown = capfd.readouterr()
    assert json.loads(shown.out)["maps"] == 1
    assert shown.err.splitlines()[::15] == ["map-0 printed, at the end:", "  word8 the cat"]


def test_a_fault_that_comes_too_late_is_mentioned(shell, capfd):
    Path("faults.toml").write_text(CRASH + CRASH.replace("0.1", "9999"))
    assert shell(*RUN, "--faults", "faults.toml") == 0
    assert "ended before 1 fault could begin" in capfd.readouterr().err


def test_a_mappers_exception_shows_the_users_line(shell):
    Path("job.py").write_text("def mapper(key, value):\n    yield int(value), 1\n")
    message = shell("run", "job.py", "in.txt", "-o", "out")
    assert "yield int(value), 1" in message
    assert "word0 the cat" in message


def test_one_seed_gives_one_trace_whatever_the_hash_seed():
    options = "--maps 30 --reduces 5 --scale 1e6 --fail-rate 0.4 --straggler-rate 0.2 --events"
    for seed in "12":
        command = [sys.executable, "-m", "mrsim", *RUN, "--overwrite", *options.split()]
        environment = os.environ | {"PYTHONHASHSEED": seed}
        subprocess.run([*command, "--trace", seed], env=environment, check=True)
    assert Path("1").read_bytes() == Path("2").read_bytes()
    assert b'"revoked"' in Path("1").read_bytes()


@pytest.mark.skipif(not BOOKS.exists(), reason="the books are not beside this checkout")
def test_the_books_under_faults():
    def mapper(name, line):
        return [(word, 1) for word in re.findall(r"[^\W\d_]+", line)]

    job = mrsim.Job(mapper, lambda word, counts: [(word, sum(counts))])
    result = mrsim.run(job, BOOKS, maps=20, reduces=4, fail_rate=0.5, scale=500)
    counts = dict(result.pairs())
    assert (sum(counts.values()), len(counts), counts["the"]) == (598_420, 21_845, 28_483)
    assert result.summary.maps_rerun > 0


def test_a_policy_sees_the_edit_of_a_module_beside_it(tmp_path):
    (tmp_path / "policy.py").write_text(
        "from wanted import BACK_UP\n"
        "class Mine:\n"
        "    def choose(self, view, kind):\n"
        "        return list(view.running(kind)) if BACK_UP else []\n"
    )
    started = []
    for value in ("0", "True"):
        (tmp_path / "wanted.py").write_text(f"BACK_UP = {value}")
        started.append(
            mrsim.simulate("grep", "200MB", backups=tmp_path / "policy.py").summary.backups
        )
    assert started[0] == 0 < started[1]


@pytest.mark.parametrize("command", [[], ["run"], ["lab", "class"], ["experiment"]], ids=" ".join)
def test_help_shows_no_python_types_and_no_value_for_a_flag(command):
    shown = subprocess.check_output([sys.executable, "-m", "mrsim", *command, "--help"]).decode()
    assert "--help" in shown
    assert not re.search(r"<bool>|\.\.\.\W*\.\.\.|\[\[", shown)


def test_the_logs_of_every_job_of_a_chain_are_kept():
    first, second = (mrsim.Job(lambda k, v, n=n: print(n) or [(k, v)]) for n in ("one", "two"))
    result = mrsim.run(mrsim.Chain.of(first, second), mrsim.records(["x"]))
    assert result.logs() == {"1/map-0": "one\n", "2/map-0": "two\n"}


def test_what_a_job_file_prints_stays_out_of_calibrates_json(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "job.py").write_text("print('loading')\ndef mapper(file, line): yield line, 1\n")
    (tmp_path / "empty.txt").touch()
    monkeypatch.setattr(sys, "argv", ["mrsim", "calibrate", "job.py", "empty.txt", "--json"])
    with pytest.raises(SystemExit, match="The input is empty"):  # before any worker starts
        main()
    shown = capfd.readouterr()
    assert shown.out == "" and "loading" in shown.err and "Calibrating" not in shown.err
