"""An instructor's own lab reaches students whole, and with nothing else."""

import shutil
from pathlib import Path

import pytest
from grading.bugs import SOLUTIONS
from grading.test_commands import run

import mrsim
from mrsim.cli import lab as commands
from mrsim.grading.course.classroom import grade_upload
from mrsim.grading.course.uploads import Upload

SUITE = """
import answers
from mrsim.grading.judges import gives
from mrsim.grading.lab import Lab
from mrsim.grading.trial import Trial
import mrsim

lab = Lab("", "1", ("letters.py", "place.py"), hand_out={})

@lab.test("a", 3)
def letters(bench):
    bench.run(Trial("letters.py", "job", input=["abc"]), gives(answers.LETTERS))

def mapper(key, word):
    return answers.LETTERS

@lab.test("a", 2)
def ships_its_job(bench):
    job = mrsim.Job(mapper)
    bench.run(Trial("place.py", "placement", job, ["abc"]), gives(answers.LETTERS))
"""


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {
        "suite.py": SUITE.format(("answers.py",)),
        "answers.py": "LETTERS = [('abc', {'a', 'b', 'c'})]",
        "starter/letters.py": "def mapper(key, word):\n    yield word, set(word)",
        "starter/place.py": (SOLUTIONS / "locality/placement.py").read_text("utf-8"),
        "starter/.ipynb_checkpoints/letters.py": "# SECRET",
        "solution.py": "# SECRET",
        "solution.ipynb": "SECRET",
    }
    for name, text in files.items():
        (path := tmp_path / "course/sets" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
    return tmp_path / "course/sets"


def test_it_is_graded_without_the_instructors_folder(lab, capsys):
    commands.start("course/sets", Path("st"))
    said = capsys.readouterr().out
    assert "mrsim grade sets st" in said
    assert "notebook" not in said
    handed = b"".join(path.read_bytes() for path in Path("st").rglob("*") if path.is_file())
    assert b"SECRET" not in handed
    assert b"course" not in handed
    shutil.rmtree(lab)
    shutil.move("st", "home")
    assert mrsim.grade("sets", "home").score == 5
    with pytest.raises(mrsim.MrsimError, match="no lab"):
        mrsim.grade("sets", "home", seed="for marks")


@pytest.mark.slow
def test_pytest_needs_only_the_students_folder(lab):
    mrsim.start_lab(lab, "st")
    shutil.rmtree(lab)
    shutil.move("st", "home")
    assert "2 passed" in run("-q", cwd="home", module="pytest").stdout


def test_feedback_names_no_folder_of_the_instructors(lab):
    mrsim.start_lab(lab, "st")
    Path("st/letters.py").write_text("def mapper(key, word):\n    yield word, 1")
    test = grade_upload(str(lab), None, Upload("kim", [("", Path("st"))])).failures[0]
    assert test.output.endswith("mrsim lab debug sets . letters")


@pytest.mark.parametrize(
    ("hand_out", "says"), [((), "imports answers.py"), (("../sets",), "which is not in")]
)
def test_a_helper_is_handed_out_only_by_name(lab, hand_out, says):
    (lab / "suite.py").write_text(SUITE.format(hand_out))
    with pytest.raises(mrsim.MrsimError, match=says):
        mrsim.start_lab(lab, "st")
    assert not Path("st").exists()


def test_a_built_in_name_is_not_handed_out(lab):
    with pytest.raises(mrsim.MrsimError, match="means the built-in lab"):
        mrsim.start_lab(lab.rename(lab.with_name("jobs")), "st")
