import csv
import json
import subprocess
import sys

import pytest

SMALL = ["--machines", "8", "--maps", "16", "--seeds", "2", "--processes", "1"]


def mrsim(folder, *arguments):
    command = [sys.executable, "-m", "mrsim", "experiment", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8", check=False)


def test_the_front_door_needs_no_files_and_saves_a_csv_and_a_figure(tmp_path):
    done = mrsim(tmp_path, "--fail-rate", "30%", "--json", *SMALL)
    assert done.returncode == 0, done.stderr
    assert "runs done" in done.stderr
    printed = json.loads(done.stdout)
    fields = {"makespan_s", "counters", "crashes", "maps_rerun", "backups", "local_fraction"}
    assert all(run.keys() >= fields and run["correct"] is True for run in printed["runs"])
    assert [(run["arm"], run["seed"], run["fail_rate"]) for run in printed["runs"][:6:2]] == [
        ("no faults", 0, 0),
        ("faults, no backups", 0, 0.3),
        ("faults, backups", 0, 0.3),
    ]
    folder = tmp_path / printed["folder"]
    assert (folder / "figure.png").read_bytes().startswith(b"\x89PNG")
    assert "faults, no backups" in (folder / "report.html").read_text("utf-8")
    with (folder / "runs.csv").open(newline="") as file:
        saved = [float(row["makespan_s"]) for row in csv.DictReader(file)]
    assert saved == [run["makespan_s"] for run in printed["runs"]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["localty"], "Did you mean 'locality'?"), (["typo.toml"], "Did you mean 'machines'?")],
)
def test_bad_input_gets_one_line(tmp_path, arguments, message):
    (tmp_path / "typo.toml").write_text("machnes = 3\nvary.maps = [1, 2]\n")
    done = mrsim(tmp_path, *arguments, "--json")
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr
    assert done.stderr.count("\n") == 1


@pytest.mark.parametrize("command", [["experiment", "own.toml"], ["simulate", "sort"]], ids=str)
def test_what_a_policy_prints_stays_out_of_the_json(tmp_path, command):
    (tmp_path / "own.toml").write_text('workload = "sort"\nseeds = 1\nvary.reduces = [1]\n')
    (tmp_path / "loud.py").write_text("class Loud:\n def choose(self, view, kind): print('hi')\n")
    options = ["--input-size", "100MB", "--backups", "loud.py", "--json"]
    done = subprocess.run(
        [sys.executable, "-m", "mrsim", *command, *options], cwd=tmp_path, capture_output=True
    )
    assert json.loads(done.stdout) and b"hi" in done.stderr
