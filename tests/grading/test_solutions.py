"""Solutions earn full marks, starters none, and copies of the built-in policies less than all."""

import copy
import inspect
from pathlib import Path

import pytest
from grading.bugs import SOLUTIONS
from grading.retuning import TwoWaits, results

import mrsim
from mrsim.core import backups, placement
from mrsim.core.master import Master
from mrsim.grading.grader import run_test
from mrsim.grading.judges import gives
from mrsim.grading.lab import NAMES, find_lab
from mrsim.grading.trial import TrialRun

slow = pytest.mark.slow
QUICK = ("jobs", "hardware")


def failed(report):
    return {test.name: test.output for test in report.failures}


@pytest.mark.parametrize("lab", [n if n in QUICK else pytest.param(n, marks=slow) for n in NAMES])
def test_the_solution_earns_full_marks(lab):
    report = mrsim.grade(lab, SOLUTIONS / lab)
    assert failed(report) == {}
    assert report.score == report.max_score == 100
    assert "Only the first" not in report.text()  # as a search that was cut short says


def test_a_mean_that_lies_on_a_rounding_tie_is_right():
    assert failed(mrsim.grade("jobs", SOLUTIONS / "jobs", tests=["means"], seed=137)) == {}


@pytest.mark.parametrize(
    ("answer", "found", "right"),
    [
        (2.00000005, 2.00000005 - 1e-15, True),
        (2.00000005, 2.00000005 + 1e-15, True),
        (2.00000005, 2.000001, False),
        (3e12, 3e12 + 0.001, True),
        ({"a": 1, "b": (0.3,)}, {"b": [0.1 + 0.2], "a": 1}, True),
        ({"a": 1, "b": 2}, {"b": 1, "a": 2}, False),
    ],
)
def test_an_answer_is_judged_by_its_value(answer, found, right):
    assert right == (not list(gives([("k", answer)])(TrialRun(value=[["k", found]]))))


@pytest.mark.parametrize("lab", NAMES)
def test_the_starter_earns_nothing_and_says_what_to_do_first(lab, tmp_path):
    mrsim.start_lab(lab, tmp_path)
    report = mrsim.grade(lab, tmp_path)
    assert report.score == 0
    assert not any("another name" in doubt for doubt in report.doubts)
    assert report.tests[0].output.startswith("Not written yet. Start ")


@pytest.mark.parametrize("lab", NAMES)
def test_the_handout_has_its_parts_and_every_stage(lab):
    found = find_lab(lab)
    text = (found.folder / "README.md").read_text(encoding="utf-8")
    for part in ("**Time needed:**", "## Goals", "## Tasks", "## Hints", *found.files):
        assert part in text
    for number, stage in enumerate(dict.fromkeys(test.stage for test in found.tests), 1):
        assert f"### {number}. {stage}\n" in text
    assert all(test.claim and test.hint for test in found.tests)


@slow
@pytest.mark.parametrize("design", ["from-handout", "recovery"])
def test_coordinators_of_other_designs_pass_on_a_secret_seed(design):
    assert failed(mrsim.grade("coordinator", SOLUTIONS / design, seed=design)) == {}


@slow
@pytest.mark.parametrize(
    ("lab", "module", "policy"),
    [("locality", placement, "DelayScheduling"), ("backups", backups, "LateBackups")],
)
def test_a_copy_of_the_best_built_in_policy_misses_the_top(lab, module, policy, tmp_path):
    source = inspect.getsource(module)
    others = [n for n, c in vars(module).items() if inspect.isclass(c) and n != policy]
    source += f"for name in {others}:\n    del globals()[name]\n"
    Path(tmp_path, find_lab(lab).files[0]).write_text(source, encoding="utf-8")
    report = mrsim.grade(
        lab,
        tmp_path,
        tests=["keeps-slots-busy" if module is placement else "beats-waiting", "contest"],
    )
    assert report.tests[0].passed
    assert not report.tests[-1].passed
    assert "(at most " in report.tests[-1].output


@slow
@pytest.mark.parametrize(
    ("lab", "policy"),
    [  # those that came nearest in the search of retuning.py, and those that passed release 0.1.0
        ("locality", TwoWaits(0, 23)),
        ("locality", TwoWaits(23, 0)),
        ("locality", TwoWaits(0, 45)),
        ("locality", TwoWaits(0, 90)),
        ("backups", backups.LateBackups(slow=0.4, cap=0.5)),
        ("backups", backups.LateBackups(slow=0.25, cap=0)),
        ("backups", backups.HadoopBackups(lag=0.1, after_s=40)),
    ],
)
def test_no_retuned_built_in_policy_passes_a_test_of_the_contest(lab, policy):
    assert [passed for _, passed, _ in results(lab, policy, seed=1)] == [False, False]


@slow
@pytest.mark.parametrize("waves", [1, 2, 3, 5, 8])
def test_no_fixed_number_of_waves_wins_the_granularity_contest(waves, tmp_path):
    rule = f"def choose(s):\n    return {waves} * s.machines * s.map_slots, s.machines\n"
    Path(tmp_path, "granularity.py").write_text(rule)
    (test,) = mrsim.grade("granularity", tmp_path, tests=["contest"]).tests
    assert not test.passed
    assert "The search found M =" in test.output


@slow
@pytest.mark.parametrize(
    "part",
    [
        {"coordinator": SOLUTIONS / "coordinator" / "coordinator.py"},
        {
            "coordinator": SOLUTIONS / "recovery" / "coordinator.py",
            "faults": [mrsim.faults.MasterCrash(0.3, at_fraction=0.6)],
        },
        {
            "placement": SOLUTIONS / "locality" / "placement.py",
            "backups": SOLUTIONS / "backups" / "backups.py",
        },
    ],
    ids=["coordinator", "recovery", "policies"],
)
def test_solutions_run_unchanged_on_tcp(part):
    lines = mrsim.records([f"a b{i % 7} c" for i in range(300)])
    job, shape = SOLUTIONS / "jobs" / "wordcount.py", {"maps": 8, "reduces": 2}
    faults = [mrsim.faults.Crash(0, 0.3, at_fraction=0.4), *part.get("faults", ())]
    result = mrsim.run(job, lines, backend="tcp", machines=3, **shape, **part | {"faults": faults})
    assert dict(result.pairs()) == {"a": 300, "b": 300, "c": 300}
    assert result.summary.crashes == 1


class MasterWithoutBackups(Master):
    def __init__(self, job):
        super().__init__(job, None, backups.NoBackups())


class BuiltInMaster:
    """Stands in for the student's process, which would refuse it."""

    folder = Path()

    def run(self, trial):
        run = TrialRun()
        trial = copy.deepcopy(trial)
        try:
            run.value = trial.perform(MasterWithoutBackups, run.lines.append)
        except mrsim.JobFailed as error:
            run.error = str(error)
        return run


@slow
@pytest.mark.parametrize("lab", ["coordinator", "recovery"])
def test_mrsims_own_master_passes_the_scenarios(lab):
    """The suite's searches are left out: tests/exploration makes wider ones of this master."""
    found = find_lab(lab)
    scenarios = [test for test in found.tests if not test.name.startswith("any-")]
    results = [run_test(found, test, BuiltInMaster(), None, ".") for test in scenarios]
    assert {test.name: test.output for test in results if not test.passed} == {}
