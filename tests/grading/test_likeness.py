"""A copy is pointed out however it is disguised, and work that only solves the same task is not."""

import ast
import inspect
import itertools
import shutil
from pathlib import Path

import pytest
from grading.bugs import SOLUTIONS

from mrsim.core import backups, master, placement
from mrsim.grading.course.likeness import known_solutions, like_classmates, like_solutions, own_work
from mrsim.grading.lab import NAMES, find_lab, start_lab

LAB = find_lab("coordinator")
SHARED = Path(__file__).parents[3] / "shared/coordinators/right"
DESIGNS = [
    SOLUTIONS / name / "coordinator.py" for name in ("coordinator", "from-handout", "recovery")
]
PADDING = (SOLUTIONS / "from-handout/coordinator.py").read_text("utf-8")


def disguised(code):
    """Other names, layout and order, with no comments or annotations."""
    tree = ast.parse(code)
    for node in ast.walk(tree):
        for field in ("id", "attr", "arg", "name"):
            if isinstance(name := getattr(node, field, None), str):
                setattr(node, field, f"my_{name[::-1]}")
        if isinstance(node, ast.ClassDef):
            node.body.reverse()
        if isinstance(node, ast.arg):
            node.annotation = None
        if isinstance(node, ast.FunctionDef):
            node.body.insert(0, ast.parse("print('here')").body[0])
    return ast.unparse(tree)


@pytest.fixture
def work(tmp_path):
    numbers = itertools.count()

    def work(code, name="coordinator.py"):
        (folder := tmp_path / str(next(numbers))).mkdir()
        (folder / name).write_text(
            code.read_text("utf-8") if isinstance(code, Path) else code, "utf-8"
        )
        return own_work(folder, LAB)

    return work


@pytest.mark.parametrize("part", [master, backups.LateBackups, placement.DelayScheduling])
def test_a_disguised_copy_of_mrsims_own_source(part, work):
    (note,) = like_solutions(work(disguised(inspect.getsource(part))), known_solutions(LAB))
    assert "like mrsim's " in note


def test_padding_hides_nothing(work):
    copy = work(disguised(inspect.getsource(backups.LateBackups)) + "\n" + PADDING)
    ours = {name: runs for name, runs in known_solutions(LAB).items() if "mrsim's" in name}
    assert like_solutions(copy, ours)[0].endswith("like mrsim's LateBackups")


@pytest.mark.parametrize("lab", NAMES)
def test_each_reference_solution_is_known(lab):
    found = find_lab(lab)
    notes = like_solutions(own_work(SOLUTIONS / lab, found), known_solutions(found))
    assert f"like the reference solution `{lab}`" in "".join(notes), (
        "Run python -m mrsim.grading.course.likeness"
    )


def test_only_the_pair_that_copied_is_named(work):
    works = {path.parent.name: work(path) for path in DESIGNS}
    works["kim"] = work(disguised(DESIGNS[0].read_text("utf-8")))
    notes = {
        name: [note.split()[-1] for note in found] for name, found in like_classmates(works).items()
    }
    assert notes == {
        "coordinator": ["kim"],
        "kim": ["coordinator"],
        "from-handout": [],
        "recovery": [],
    }


def test_half_of_a_short_lab_may_be_alike_by_chance():
    lab = find_lab("jobs")
    reference = sorted(own_work(SOLUTIONS / "jobs", lab))
    for share, notes in (0.6, 0), (0.85, 1):
        work = frozenset([*reference[: int(share * len(reference))], *range(200)])
        assert len(like_solutions(work, known_solutions(lab))) == notes
        assert len(like_classmates({"a": work, "b": frozenset(reference)})["a"]) == notes


def test_a_whole_class_of_copies_is_no_excuse(work):
    notes = like_classmates(dict.fromkeys("abcdefghijklmnop", work(DESIGNS[0])))
    assert notes["a"] == ["100% like b", "100% like c", "100% like d", "like 12 more"]


@pytest.mark.parametrize("lab", NAMES)
def test_what_was_handed_out_does_not_count(lab, tmp_path):
    start_lab(lab, tmp_path)
    assert own_work(tmp_path, find_lab(lab)) == frozenset()


@pytest.mark.skipif(not SHARED.is_dir(), reason="needs ../shared")
def test_designs_written_apart_raise_no_alarm(work):
    solutions, ours = known_solutions(LAB), {path.parent.name: work(path) for path in DESIGNS}
    for path in SHARED.glob("*.py"):
        assert like_solutions(work(path), solutions) == []
        assert like_classmates(ours | {"new": work(path)})["new"] == []


def test_code_that_does_not_parse_is_still_compared(work):
    broken = work(DESIGNS[0].read_text("utf-8") + "\ndef (\0")
    assert like_solutions(broken, known_solutions(LAB))


def test_an_own_labs_solutions_count_and_its_submissions_do_not(tmp_path):
    (tmp_path / "suite.py").write_text(
        "from mrsim.grading.lab import Lab\nlab = Lab('', '1', ())\n"
        "@lab.test('a', 1)\ndef sound(bench): pass\n"
    )
    shutil.copytree(SOLUTIONS / "jobs", tmp_path / "answers")
    shutil.copytree(SOLUTIONS / "jobs", tmp_path / "class/kim")
    known = known_solutions(find_lab(tmp_path), apart_from=tmp_path / "class")
    assert [name for name in known if name.startswith("the lab's")] == ["the lab's answers"]
