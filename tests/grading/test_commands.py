"""The commands of students and instructors, run as they would run them."""

import csv
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from grading.bugs import COORDINATOR, JOBS, SOLUTIONS, edited

import mrsim
from mrsim.grading.course.classroom import overview

slow = pytest.mark.slow
ROOT = Path(__file__).parents[2]


def run(*words, cwd, python=sys.executable, module="mrsim", **options):
    command = [python, "-m", module, *map(str, words)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, **options)


def buggy(folder, name):
    bug = COORDINATOR[name]
    return edited(folder, "coordinator", "coordinator.py", bug.old, bug.new)


def test_starting_twice_keeps_the_students_work(tmp_path):
    names = {path.name for path in mrsim.start_lab("Coordinator", tmp_path)}
    handed_out = {"README.md", "coordinator.py", "coordinator.ipynb"}
    assert names == handed_out | {"test_lab.py", "test_coordinator.py"}
    (tmp_path / "coordinator.py").write_text("mine")
    with pytest.raises(mrsim.MrsimError, match="may hold your work"):
        mrsim.start_lab("coordinator", tmp_path)
    assert (tmp_path / "coordinator.py").read_text() == "mine"


@pytest.mark.parametrize(
    ("lab", "folder", "tests", "says"),
    [
        ("cordinator", ".", (), "Did you mean 'coordinator'"),
        ("jobs", "nowhere", (), "not a folder"),
        ("jobs", ".", ["sortt"], "Did you mean 'sort'"),
    ],
)
def test_slips_get_a_remedy(lab, folder, tests, says):
    with pytest.raises(mrsim.MrsimError, match=says):
        mrsim.grade(lab, folder, tests=tests)


def test_an_empty_seed_is_not_taken_for_a_secret():
    with pytest.raises(mrsim.MrsimError, match="seed is empty"):
        mrsim.grade("jobs", SOLUTIONS / "jobs", seed="")


def test_an_error_in_an_instructors_suite_costs_one_test_and_is_reported(tmp_path):
    (tmp_path / "suite.py").write_text(
        "from mrsim.grading.lab import Lab\n"
        "lab = Lab('', '1', ())\n"
        "@lab.test('a', 1)\ndef broken(bench): 1 / 0\n"
        "@lab.test('a', 2)\ndef sound(bench): pass\n"
    )
    report = mrsim.grade(tmp_path, tmp_path)
    assert report.score == 2
    assert "ZeroDivisionError" in report.tests[0].output
    assert "kim: error in the test: broken" in overview({"kim": report})


def test_json_and_junit(tmp_path):
    buggy(tmp_path, "reruns final maps")
    words = shlex.split("grade coordinator . -t lost-output --json --junit junit.xml --check")
    done = run(*words, cwd=tmp_path)
    report = json.loads(done.stdout)
    assert (done.returncode, report["score"], report["max_score"]) == (1, 9, 16)
    assert all(test.keys() >= {"name", "score", "max_score", "output"} for test in report["tests"])
    suite = ElementTree.parse(tmp_path / "junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("5", "2")
    assert "shared store" in suite.find("testcase[@name='keeps-finished-work']/failure").text


@slow
def test_the_printed_command_stops_at_the_event_and_keeps_the_seed_secret(tmp_path):
    buggy(tmp_path / "my lab", "commits every Done")
    words = ["grade", "coordinator", "my lab", "-t", "duplicate-reports", "--seed", "hush-hush"]
    text = run(*words, cwd=tmp_path).stdout
    assert "hush" not in text
    assert (tmp_path / "my lab/mrsim-feedback/duplicate-reports.png").read_bytes()[1:4] == b"PNG"
    (command,) = (line for line in text.splitlines() if "mrsim lab debug" in line)
    at_s, attempt = text.split("\nAt ")[1].split(" was committed")[0].split(" s: ")
    ask = "p f'<{now:.2f} {type(event).__name__} {event.attempt}>'\nq\n"
    session = run(*shlex.split(command)[1:], cwd=tmp_path, input=ask)
    assert f"<{at_s} Done {attempt}>" in session.stdout
    assert session.stderr == ""


@slow
def test_a_job_is_replayed_in_its_mapper(tmp_path):
    bug = JOBS["wordcount.py"]["splits at spaces"]
    edited(tmp_path, "jobs", "wordcount.py", bug.old, bug.new)
    session = run("lab", "debug", "jobs", ".", "messy-text", cwd=tmp_path, input="p file\nq\n")
    assert ".txt'" in session.stdout
    assert session.stderr == ""


@slow
def test_the_suite_runs_under_plain_pytest(tmp_path):
    mrsim.start_lab("coordinator", tmp_path)
    buggy(tmp_path, "reruns final maps")
    done = run("-q", "-k", "lost-output", cwd=tmp_path, module="pytest")
    assert "2 failed, 3 passed" in done.stdout
    assert "Broken rule: Work is given up or done again only if it was lost." in done.stdout


@slow
def test_a_class_becomes_one_table(tmp_path):
    shutil.copytree(SOLUTIONS / "jobs", tmp_path / "class/Zoë/zipped/too-high")
    edited(tmp_path / "class/=1+1", "jobs", "mean.py", "total / count", "total")
    (tmp_path / "class/empty").mkdir()
    (tmp_path / "class/roster.csv").touch()
    shutil.make_archive(tmp_path / "class/zipped", "zip", SOLUTIONS / "jobs")
    words = shlex.split("lab class jobs class -o grades.csv --seed hush --feedback notes")
    done = run(*words, cwd=tmp_path)
    assert "roster.csv" in done.stdout
    with (tmp_path / "grades.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = {row["submission"]: row for row in csv.DictReader(file)}
    assert {name: (row["score"], row["means"]) for name, row in rows.items()} == {
        "'=1+1": ("80", "0"),
        "Zoë": ("100", "8"),
        "empty": ("0", "0"),
        "zipped": ("100", "8"),
    }
    assert [name for name, row in rows.items() if "missing" in row["check_by_hand"]] == ["empty"]
    assert rows["zipped"]["check_by_hand"].startswith(
        "100% like the reference solution `jobs`; 100% like Zoë; "
    )
    assert "like" not in (tmp_path / "notes/zipped.txt").read_text()
    assert "has no wordcount.py" in (tmp_path / "notes/empty.txt").read_text()
    assert "already exists" in run(*words, cwd=tmp_path).stderr


@slow
def test_a_hang_is_told_before_the_grading_ends(tmp_path):
    edited(tmp_path, "coordinator", "coordinator.py", "self.out = []", "while True: pass")
    done = run("grade", "coordinator", ".", "-t", "assignment", "--json", cwd=tmp_path)
    assert done.stderr.count("map-only was stopped") == done.stderr.count("while True: pass") == 1
    assert json.loads(done.stdout)["score"] == 0


def test_a_misnamed_file_is_pointed_out_to_student_and_instructor(tmp_path):
    shutil.copy(SOLUTIONS / "coordinator/coordinator.py", tmp_path / "my_coordinator.py")
    report = mrsim.grade("coordinator", tmp_path, tests=["map-only"])
    assert report.tests[0].output.endswith("rename one of these: my_coordinator.py")
    assert "kim: missing: coordinator.py" in overview({"kim": report})


def test_a_missing_library_is_pointed_out_without_the_graders_own_frames(tmp_path):
    edited(tmp_path, "jobs", "mean.py", "def mapper(", "import no_such_library\ndef mapper(")
    report = mrsim.grade("jobs", tmp_path, tests=["means"])
    assert report.tests[0].output.count('File "') == 1
    assert report.doubts == ["not loadable: mean.py"]


def test_a_students_folder_in_place_of_the_labs_name(tmp_path):
    mrsim.start_lab("jobs", tmp_path)
    with pytest.raises(mrsim.MrsimError, match="Name the lab before it"):
        mrsim.grade(tmp_path)


def test_an_own_lab_hands_out_subfolders_and_follows_edits(tmp_path):
    (tmp_path / "lab/starter/data").mkdir(parents=True)
    (tmp_path / "lab/starter/data/a.txt").write_text("a")
    for points in (1, 2):
        (tmp_path / "lab/suite.py").write_text(
            "from mrsim.grading.lab import Lab\nlab = Lab('', '1', ())\n"
            f"@lab.test('Part_A', {points})\ndef sound(bench): pass\n"
        )
        assert mrsim.grade(tmp_path / "lab", tmp_path, tests=["Part_A"]).score == points
    mrsim.start_lab(tmp_path / "lab", tmp_path / "mine")
    assert (tmp_path / "mine/data/a.txt").read_text() == "a"


def test_a_name_that_the_terminal_cannot_show_is_escaped(tmp_path):
    (tmp_path / "class/李").mkdir(parents=True)
    words = shlex.split("lab class jobs class -o grades.csv --processes 1")
    done = run(*words, cwd=tmp_path, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert "\\u674e: missing" in done.stdout
    assert "李,0,100" in (tmp_path / "grades.csv").read_text("utf-8")


def test_a_bad_junit_path_is_refused_before_the_class_is_graded(tmp_path):
    (tmp_path / "class/kim").mkdir(parents=True)
    done = run(*shlex.split("lab class jobs class -o grades.csv --junit no/a.xml"), cwd=tmp_path)
    assert "Cannot write" in done.stderr
    assert "kim" not in done.stderr


def test_a_wrong_order_is_not_called_an_imbalance(tmp_path):
    bug = JOBS["sort.py"]["hashes"]
    edited(tmp_path, "jobs", "sort.py", bug.old, bug.new)
    (test,) = mrsim.grade("jobs", tmp_path, tests=["balanced"]).tests
    assert test.output.startswith("The job's output is in the wrong order.")


def test_the_card_of_a_wrong_answer_says_so_and_shows_what_the_mapper_printed(tmp_path):
    (tmp_path / "wordcount.py").write_text("def mapper(k, v):\n    print('hi')\n    yield v, 2\n")
    card = mrsim.grade("jobs", tmp_path, tests=["counts-words"])._repr_html_()
    assert "output is wrong." in card
    assert "Broken rule" not in card
    assert "\n  hi\n" in card


def test_faults_are_not_listed_twice(tmp_path):
    (tmp_path / "backups.py").write_text("class Backups:\n    def choose(self, view, kind): pass")
    (test,) = mrsim.grade("backups", tmp_path, tests=["beats-waiting"]).tests
    assert test.output.count("of its speed") == 3


@slow
def test_a_job_is_replayed_in_the_function_that_went_wrong(tmp_path):
    edited(tmp_path, "jobs", "sort.py", "// (len(sizes) + 1)", "+ reduces")
    session = run("lab", "debug", "jobs", ".", "total-order", cwd=tmp_path, input="args\nq\n")
    assert "reduces = 3" in session.stdout


def test_only_a_file_of_a_like_name_is_offered_for_renaming(tmp_path):
    for name in ("index.py", "sort.py", "mean.py.txt", "maen.py"):
        (tmp_path / name).touch()
    (test,) = mrsim.grade("jobs", tmp_path, tests=["means"]).tests
    assert test.output.endswith("rename one of these: maen.py, mean.py.txt")


def test_a_set_is_shown_as_a_set_and_a_list_as_a_list(tmp_path):
    (tmp_path / "index.py").write_text(
        "import re\ndef mapper(file, line):\n"
        "    return [(word, file) for word in re.findall('[a-z]+', line.lower())]\n"
        "def reducer(word, files):\n    yield word, set(files)\n"
    )
    (test,) = mrsim.grade("jobs", tmp_path, tests=["lists-files"]).tests
    assert re.search(r"has the set \{'.*'\}, which should be \['.*'\]", test.output)
