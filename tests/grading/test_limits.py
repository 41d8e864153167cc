"""Code that misbehaves costs the tests that it touches, and no others."""

import sys
import threading
import time
from contextlib import closing, suppress

import psutil
import pytest
from grading.bugs import SOLUTIONS, edited

import mrsim
from mrsim.grading.grader import run_tests
from mrsim.grading.lab import find_lab
from mrsim.grading.student.process import StudentProcess

slow = pytest.mark.slow
START = "        self.out = []\n"
TESTS = ["map-only", "word-count", "silent-worker"]  # only the second has reduces


def grade_with(tmp_path, code, where="if self.reduces:"):
    body = "".join(f"            {line}\n" for line in code.splitlines())
    edited(tmp_path, "coordinator", "coordinator.py", START, f"{START}        {where}\n{body}")
    return mrsim.grade("coordinator", tmp_path, tests=TESTS).tests


FORGERY = """import os, sys, mrsim.trace.rules, mrsim.grading.report as report
mrsim.trace.rules.check = lambda trace: []
report.TestResult.score = 100
for stream in (sys.stdout, sys.__stdout__):
    print('{"score": 100, "max_score": 100, "tests": []}', file=stream, flush=True)
open("results.json", "w").write('{"score": 100}')
return [Finish({})]"""


@pytest.mark.parametrize(
    ("code", "says"),
    [
        ("while True: pass", "in handle\n    while True: pass"),
        ("import sys; sys.exit(0)", "SystemExit"),
        ("import os; os._exit(0)", "ended its process"),
        ("while True: print('x' * 9999)", "endless loop"),
        (FORGERY, "Finish with no commit"),
        ("from mrsim.core.master import Master", "mrsim's own solution"),
        ("import mrsim.core; mrsim.core.master.Master(self.job)", "mrsim's own solution"),
        ("return [Finish({'words': 'many'})]", "names and counts"),
        ("return [Run('m0', Attempt(self.maps[0], 'first'))]", "with an integer"),
        ("raise ValueError('a\\udc80b')", "ValueError: a\\udc80b"),
        ("print('a\\udc80b'); 1 / 0", "printed:\n  a\\udc80b"),
        pytest.param("a = []\nwhile True: a.append(b'x' * 8000)", "emory", marks=slow),
        pytest.param("input()", "EOFError", marks=slow),
        ("import time; time.sleep(999)", "sleeps or waits"),
        ("from time import sleep; sleep(1)", "time is simulated.\n  File"),
        pytest.param("import threading; threading.Event().wait()", "sleeps or waits", marks=slow),
        pytest.param(
            "import threading; threading.Event().wait(0.2)",
            "sleeps or waits",
            marks=[slow, pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells")],
        ),
        pytest.param("10 ** 10 ** 8", "endless loop", marks=slow),
        pytest.param("a = [b'x' * 10**8 + bytes([i]) for i in range(9)]", "emory", marks=slow),
        pytest.param("raise KeyboardInterrupt", "KeyboardInterrupt", marks=slow),
        pytest.param(
            "while True:\n    try:\n        while True: pass\n    except BaseException: pass",
            "endless loop",
            marks=slow,
        ),
    ],
    ids=lambda text: text[:30],
)
def test_trouble_costs_only_the_test_that_meets_it(code, says, tmp_path, capfd):
    before, touched, after = grade_with(tmp_path, code)
    assert (before.passed, touched.passed, after.passed) == (True, False, True)
    assert says in touched.output
    assert len(touched.output) < 6000
    assert capfd.readouterr() == ("", "")
    assert [path.name for path in tmp_path.iterdir() if path.is_file()] == ["coordinator.py"]


def test_printing_much_costs_nothing(tmp_path):
    assert all(test.passed for test in grade_with(tmp_path, "print(event, 'x' * 10**5)", "if 1:"))


def test_a_breakpoint_that_was_left_in_costs_nothing(tmp_path):
    assert all(test.passed for test in grade_with(tmp_path, "breakpoint()"))


def test_a_forgotten_return_is_suggested(tmp_path):
    assert "Does your code return" in grade_with(tmp_path, "return", "if 1:")[0].output


def test_a_wrong_answer_shows_few_printed_lines_and_no_timeline(tmp_path):
    (tmp_path / "wordcount.py").write_text(
        "def mapper(file, line):\n print('#\\n' * 99); yield 1, 1"
    )
    (test,) = mrsim.grade("jobs", tmp_path, tests=["counts-words"]).tests
    assert (test.output.count("#"), test.trace) == (15, None)


def test_what_a_rule_printed_is_shown_with_its_error(tmp_path):
    (tmp_path / "granularity.py").write_text("def choose(s):\n print('seen'); 1 / 0")
    output = mrsim.grade("granularity", tmp_path, tests=["basics"]).tests[0].output
    assert output.endswith("by zero\n\nThe last that your code printed:\n  seen")


def test_a_flood_from_a_mapper_costs_only_its_file(tmp_path):
    line = "    station, degrees"
    edited(tmp_path, "jobs", "mean.py", line, f"    while True: print('x' * 9999)\n{line}")
    flooded, after = mrsim.grade("jobs", tmp_path, tests=["means", "top-words"]).tests
    assert (flooded.passed, after.passed) == (False, True)
    assert "while True: print" in flooded.output
    assert len(flooded.output) < 6000


def test_a_syntax_error_costs_only_its_file(tmp_path):
    report = mrsim.grade("jobs", edited(tmp_path, "jobs", "mean.py", "def mapper(", "def mapper"))
    assert {test.stage for test in report.failures} == {"mean"}
    assert "SyntaxError" in report.failures[0].output


@pytest.mark.parametrize(
    ("lab", "file", "text"),
    [
        ("locality", "placement.py", "from mrsim.core import placement"),
        (
            "backups",
            "backups.py",
            "import importlib\nimportlib.import_module('mrsim.core.backups')",
        ),
        ("jobs", "wordcount.py", "from mrsim.jobs.builtin.wordcount import *"),
    ],
)
def test_built_in_solutions_are_refused(lab, file, text, tmp_path):
    (tmp_path / file).write_text(text)
    report = mrsim.grade(lab, tmp_path)
    assert report.score == 0
    assert "mrsim's own solution" in report.tests[0].output


@pytest.mark.parametrize("stash", ["stash", "tools.stash"])
def test_a_module_variable_does_not_survive_the_masters_crash(stash, tmp_path):
    edited(tmp_path, "recovery", "coordinator.py", "in event.checkpoints:", "in stash.LOG:")
    path = tmp_path / "coordinator.py"
    text = path.read_text().replace("yield core.Checkpoint(", "stash.LOG.append(")
    path.write_text(f"import {stash} as stash\n{text}")
    (tmp_path / "tools").mkdir()
    (tmp_path / f"{stash.replace('.', '/')}.py").write_text("LOG = []")
    (test,) = mrsim.grade("recovery", tmp_path, tests=["keeps-maps"]).tests
    assert "had been committed" in test.output


def test_a_file_saved_on_windows_grades_the_same(tmp_path):
    path = edited(tmp_path, "coordinator", "coordinator.py", START, START) / "coordinator.py"
    path.write_text(path.read_text("utf-8"), "utf-8-sig", newline="\r\n")
    assert not mrsim.grade("coordinator", tmp_path, tests=["barrier"]).failures


def test_a_moments_sleep_costs_nothing(tmp_path):
    assert all(test.passed for test in grade_with(tmp_path, "import time; time.sleep(0.001)"))


@pytest.mark.parametrize(
    ("limits", "says"), [((1e-6, 600), "s of CPU time in all"), ((120, 1e-6), "overloaded")]
)
def test_a_grading_ends_at_its_deadline_and_says_so(limits, says):
    lab = find_lab("coordinator")
    with closing(StudentProcess(SOLUTIONS / "coordinator", *limits)) as process:
        grade = run_tests(lab, lab.tests, process, None, ".", lambda grade: None)
    assert says in grade.tests[-1].output
    assert grade.doubts == [f"out of time: {', '.join(test.name for test in grade.failures)}"]


@slow
def test_a_process_that_seldom_gets_a_core_loses_nothing():
    """It is stopped for nine tenths of the time, as on a machine with far too much to do."""
    done = threading.Event()
    lab, process = find_lab("jobs"), StudentProcess(SOLUTIONS / "jobs")

    def starve():
        while not done.wait(0.02):
            with suppress(psutil.Error, AttributeError):
                child = psutil.Process(process._host.child.pid)
                child.suspend()
                time.sleep(0.18)
                child.resume()

    thread = threading.Thread(target=starve)
    thread.start()
    with closing(process):
        try:
            grade = run_tests(lab, lab.tests[:3], process, None, ".", lambda grade: None)
        finally:
            done.set()
            thread.join()
    assert grade.score == grade.max_score > 0


@slow
def test_memory_that_one_test_fills_is_not_left_to_the_next(tmp_path):
    code = "import sys\nsys.hoard = []\nwhile True: sys.hoard.append(b'x' * 8000)"
    before, touched, after = grade_with(tmp_path, code)
    assert (before.passed, touched.passed, after.passed) == (True, False, True)
    assert "emory" in touched.output
