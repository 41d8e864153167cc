"""Code that works under `mrsim run` works under the grader, however it is written."""

import py_compile
import shutil

import pytest
from grading.bugs import SOLUTIONS

import mrsim

COORDINATOR = (SOLUTIONS / "coordinator/coordinator.py").read_text("utf-8")
MASTER = COORDINATOR.replace("class Coordinator", "class Master")
WORDCOUNT = (SOLUTIONS / "jobs/wordcount.py").read_text("utf-8")
WORKER = (SOLUTIONS / "worker/worker.py").read_text("utf-8")
STUB = "\nclass {}:\n    def handle(self, {}): 1 / 0\n"
DEMO = """
import mrsim
result = mrsim.run(mrsim.Job(mapper, reducer), "books/", output="counts")
assert dict(result.pairs())["the"] > 9
for name, count in result.pairs(): print(name, count)
print(open("counts/part-00000").read(), [word for word in "ab" if word in result.counters])
"""
NEEDED = """
import mrsim
first = mrsim.run(mrsim.Job(lambda key, line: [(line, 1)]), mrsim.records(["a"]))
ONES = []
for _, one in first.pairs():
    ONES.append(one)
"""
USING_ONES = (
    "import re\ndef mapper(file, line):\n"
    "    return [(word, ONES[0]) for word in re.findall('[a-z]+', line.lower())]\n"
    "def reducer(word, counts):\n    yield word, sum(counts)\n"
)


def graded(folder, lab, test, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text, "utf-8")
    before = sorted(folder.rglob("*"))
    (result,) = mrsim.grade(lab, folder, tests=[test]).tests
    assert sorted(folder.rglob("*")) == before
    return result.output


COORDINATORS = {
    "a second class": {"coordinator.py": COORDINATOR + STUB.format("Phase", "now, event")},
    "no usual name": {"coordinator.py": MASTER + STUB.format("Worker", "beat")},
    "the remedy": {
        "coordinator.py": MASTER + STUB.format("Phase", "now, event") + "Coordinator = Master"
    },
    "imported": {
        "coordinator.py": "from mine import Coordinator" + STUB.format("Worker", "beat"),
        "mine.py": COORDINATOR,
    },
    "a run of itself": {
        "coordinator.py": COORDINATOR
        + "import mrsim\nprint(mrsim.run('wordcount', 'in', coordinator=Coordinator))"
    },
}


@pytest.mark.parametrize("habit", COORDINATORS)
def test_a_coordinator(habit, tmp_path):
    assert graded(tmp_path, "coordinator", "word-count", COORDINATORS[habit]) == ""
    if habit != "a run of itself":  # the hints send students to `explore`, which must agree
        assert mrsim.explore(tmp_path / "coordinator.py", max_faults=0, samples=0).ok


JOBS = {
    "files beside it": {
        "wordcount.py": "import os, glob\nos.chdir('data')\n"
        "STOP = open(glob.glob('*.txt')[0]).read()\n"
        "open('../debug.log', 'w').write(STOP)\nopen('stop.txt', 'a').close()\n" + WORDCOUNT,
        "data/stop.txt": "",
    },
    "a run at the end": {"wordcount.py": WORDCOUNT + DEMO},
    "a run in the middle": {
        "wordcount.py": "'''Doc.'''\nfrom __future__ import annotations\n"
        "from mrsim import simulate\n"
        "def main():\n    try: simulate('sort')\n    except Exception: exit()\nmain()\n" + WORDCOUNT
    },
    "a sample that was not handed in": {
        "wordcount.py": WORDCOUNT
        + "with open('book.txt') as file:\n    line = file.read()\nprint(line)"
    },
    "a run that is needed": {"wordcount.py": NEEDED + USING_ONES},
    "a helper's run that is needed": {
        "wordcount.py": "from first import ONES\n" + USING_ONES,
        "first.py": NEEDED,
    },
    "standard output as a file": {
        "wordcount.py": "import sys, faulthandler\nsys.stdout.reconfigure(encoding='utf-8')\n"
        "sys.stdout.buffer.write(b'a')\nfaulthandler.enable()\n" + WORDCOUNT
    },
    "a folder on the path": {
        "wordcount.py": "import sys\nsys.path.append('lib')\nfrom mine import *",
        "lib/mine.py": WORDCOUNT + DEMO,
    },
}


@pytest.mark.parametrize("habit", JOBS)
def test_a_job(habit, tmp_path):
    assert graded(tmp_path, "jobs", "counts-words", JOBS[habit]) == ""


@pytest.mark.slow
def test_a_worker_that_sets_its_outputs_encoding(tmp_path):
    code = f"import sys\nsys.stdout.reconfigure(encoding='utf-8')\n{WORKER}"
    assert graded(tmp_path, "worker", "one-partition", {"worker.py": code}) == ""


@pytest.mark.parametrize(
    ("line", "encoding"), [("# José", "cp1252"), ("'José'", "cp1252"), ("", "utf-16")]
)
def test_another_encoding_works_as_in_python_or_is_named(line, encoding, tmp_path):
    (tmp_path / "mine.py").write_text(f"{line}\n{WORDCOUNT}", encoding)
    output = graded(tmp_path, "jobs", "counts-words", {"wordcount.py": "from mine import *"})
    try:
        compile((tmp_path / "mine.py").read_bytes(), "mine.py", "exec")
    except (SyntaxError, ValueError):
        assert "mine.py is not UTF-8 text. Save it again as UTF-8." in output
    else:
        assert output == ""


def test_a_no_break_space_inside_an_f_string(tmp_path):
    code = f"""{WORDCOUNT}\ndef plain(x): return f"{{x.strip('\xa0')}}"\n"""
    assert graded(tmp_path, "jobs", "counts-words", {"wordcount.py": code}) == ""


def test_a_table_that_takes_a_second_to_build(tmp_path):
    slow = "import time\nend = time.process_time() + 1\n"
    slow += "while time.process_time() < end: sum(range(9999))\n"
    assert graded(tmp_path, "jobs", "counts-words", {"wordcount.py": slow + WORDCOUNT}) == ""


def test_a_run_in_a_helper_that_python_has_cached(tmp_path):
    shutil.copy(SOLUTIONS / "jobs/topk.py", tmp_path)
    (tmp_path / "wordcount.py").write_text(WORDCOUNT + DEMO)
    py_compile.compile(tmp_path / "wordcount.py")
    assert graded(tmp_path, "jobs", "top-words", {}) == ""


@pytest.mark.parametrize(
    ("code", "says"),
    [
        ("def load(): open('stop.txt')\nload()", "stop.txt"),
        ("1 / 0", "line 1, in <module>\n    1 / 0"),
        (f"{WORDCOUNT}{DEMO}\njob = mrsim.Job(maper)", "maper"),
        ("from mrsim.jobs.builtin import wordcount", "mrsim's own solution"),
    ],
)
def test_a_real_mistake_is_still_shown(code, says, tmp_path):
    assert says in graded(
        tmp_path, "jobs", "counts-words", {"wordcount.py": f"{code}\n{WORDCOUNT}"}
    )


def test_two_classes_that_fit_get_a_remedy(tmp_path):
    files = {"coordinator.py": STUB.format("Phase", "now, event") + MASTER}
    assert "`Coordinator = Master`" in graded(tmp_path, "coordinator", "word-count", files)
