"""`mrsim.testing`, as a student would use it."""

import random
import runpy
import shutil
import sys

import pytest
from grading.bugs import COORDINATOR, SOLUTIONS, edited

import mrsim
from mrsim.core import Attempt, Commit, MapOutput, Run
from mrsim.testing import Harness

PLAIN, RECOVERING = (SOLUTIONS / lab / "coordinator.py" for lab in ("coordinator", "recovery"))


def started(coordinator=PLAIN, **options):
    master = Harness(coordinator, **options)
    master.heartbeat("m0")
    master.tick()
    return master


@pytest.mark.parametrize("design", [None, "coordinator", "from-handout", "recovery"])
def test_the_starters_test_passes_once_the_work_is_done(design, tmp_path, monkeypatch):
    mrsim.start_lab("coordinator", tmp_path)
    if design:
        shutil.copy(SOLUTIONS / design / "coordinator.py", tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    test = runpy.run_path(str(tmp_path / "test_coordinator.py"))[
        "test_one_map_is_run_and_committed"
    ]
    del sys.modules["coordinator"]
    if design:
        test()
    else:
        with pytest.raises(AssertionError, match="Start with stage 1"):
            test()


def test_a_whole_job_with_a_crash_of_each_kind():
    master = started(RECOVERING, reduces=1)
    master.expect("Run map-0.1 on m0", "Run reduce-0")
    master.done("map-0.1", {"words": 3})
    master.expect(Commit(Attempt.parse("map-0.1")), "Checkpoint")
    master.crash_master()
    master.expect("Commit map-0.1")
    master.heartbeat("m0", incarnation=2)
    _, rerun, reduce = master.expect("Revoke map-0.1", "Run map-0", "Run")
    master.done(rerun.attempt, {"words": 4})
    master.done(reduce.attempt)
    assert master.expect("Finish", "Commit", "Commit")[0].counters == {"words": 4}


def test_outputs_are_compared_as_a_list_or_a_tuple():
    master = started(reduces=1)
    [run] = master.expect("Run")
    master.done(run.attempt)
    master.expect("Commit", Run("m0", Attempt.parse("reduce-0.1"), [MapOutput(run.attempt, "m0")]))


@pytest.mark.parametrize(
    "wanted", [[], ["Run map-0.2"], ["Run map-0 on m"], ["Run", "Run"], ["Kill"]]
)
def test_other_commands_fail_the_test(wanted):
    with pytest.raises(AssertionError, match=r"It said:  Run map-0\.1 on m0\n\nThe last events"):
        started().expect(*wanted)


def test_a_broken_rule_fails_the_test_unless_rules_are_off(tmp_path):
    bug = COORDINATOR["no timeouts"]
    file = edited(tmp_path, "coordinator", "coordinator.py", bug.old, bug.new) / "coordinator.py"
    assert started(file, rules=False).wait(30, silent="m0") == []
    with pytest.raises(AssertionError, match="m0 has been silent"):
        started(file).wait(30, silent="m0")


@pytest.mark.parametrize(
    ("slip", "says"),
    [
        (lambda master: master.expect("run map-0"), "is no command"),
        (lambda master: master.done("map-0"), "is no attempt"),
        (lambda master: master.done("map-0.7"), "has not run it"),
        (lambda master: master.wait(2, silent="m9"), "has sent no heartbeat"),
    ],
)
def test_a_slip_in_the_test_is_named(slip, says):
    with pytest.raises((mrsim.MrsimError, AssertionError), match=says):
        slip(started())


def test_the_test_and_the_coordinator_each_have_their_own_random_numbers():
    class Dice:
        def __init__(self, job):
            self.rolls = []

        def handle(self, now, event):
            self.rolls.append(random.random())

    before, rolls = random.getstate(), []
    for _ in range(2):
        master = Harness(Dice)
        master.tick()
        master.tick()
        rolls.append(master.coordinator.rolls)
    assert random.getstate() == before
    assert rolls[0] == rolls[1] and len(set(rolls[0])) == 2


def test_a_command_that_drive_prints_can_be_expected():
    file = SOLUTIONS / "coordinator" / "coordinator.py"
    printed = str(mrsim.drive(file, machines=1, maps=1, reduces=0).finish())
    answers = [line.partition(" -> ")[2] for line in printed.splitlines() if " -> " in line]
    master = Harness(file)
    master.heartbeat("m0")
    master.tick()
    master.done("map-0.1")
    assert len(master.expect(*", ".join(answers).split(", "))) == 3
