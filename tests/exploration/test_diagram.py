"""What a message diagram says of a run, and driving a run by hand."""

import io
import random
import subprocess
import sys
from collections import Counter

import pytest
from grading.bugs import COORDINATOR, SOLUTIONS, edited
from hypothesis import given, settings
from hypothesis import strategies as st

import mrsim
from mrsim import MrsimError
from mrsim.cluster.faults import Crash, MasterCrash, Messages
from mrsim.exploration.debugger.attributes import CHANGED, attributes_of
from mrsim.exploration.debugger.diagram import MessageDiagram
from mrsim.trace.records import Exchange, Mishap

RIGHT = SOLUTIONS / "coordinator" / "coordinator.py"


def buggy(folder, name):
    bug = COORDINATOR[name]
    return edited(folder, "coordinator", "coordinator.py", bug.old, bug.new) / "coordinator.py"


def arrows(diagram):
    return [arrow for scene in diagram.scenes.all for arrow in scene.arrows]


def started(coordinator=RIGHT, **sizes):
    """Both workers have joined, and the first two Runs are in flight."""
    return mrsim.drive(coordinator, **sizes).deliver().deliver().deliver()


def latest(diagram, field):
    return next(v for s in reversed(diagram.scenes.all) if (v := getattr(s, field)) is not None)


def test_lost_late_and_repeated_messages_are_marked():
    run = started(maps=4).drop("Run map-0").repeat("Run map-1").wait(2).delay("Done", 2).wait(3)
    drawn = {arrow.number: arrow for arrow in arrows(run.diagram())}
    assert [a.label for a in drawn.values() if a.lost] == ["Run map-0.1"]
    arrivals = [(a.label, a.fate, drawn[a.since].label) for a in drawn.values() if a.since]
    assert arrivals == [
        ("Run map-1.1", "repeated", "Run map-1.1"),
        ("Done map-1.1", "late", "Done map-1.1"),
    ]


def test_a_message_that_is_overtaken_by_hand_is_late():
    run = started().wait(1)
    assert run.in_flight[0] == "Done map-0.1 from m0"
    run.deliver("Heartbeat from m0").deliver("Done")
    assert [(a.label, a.fate) for a in arrows(run.diagram()) if a.since] == [
        ("Done map-0.1", "late")
    ]


def test_what_has_not_arrived_is_in_flight():
    run = started().deliver("Run map-0")
    assert [a.label for a in arrows(run.diagram()) if a.fate == "in flight"] == ["Run map-1.1"]


def test_the_rules_say_what_is_allowed_and_required():
    before = started().drop("Run map-0").wait(5).deliver("Heartbeat from m0").diagram()
    assert "Kill map-0.1" in [words for words, _ in latest(before, "may")]
    [(words, _, rule, due_s)] = [d for d in latest(before, "must") if d[2] == "unlisted"]
    assert (words, rule, due_s) == ("Kill map-0.1", "unlisted", 16)


def test_quiet_heartbeats_are_folded_and_news_is_not():
    diagram = started().drop("Run map-0").drop("Run map-1").wait(7).diagram()
    shown = [scene for scene in diagram.scenes.all if not diagram.is_quiet(scene)]
    assert {scene.t for scene in shown if scene.t < 10} == {0}
    assert all(len(s.arrows) == 1 for s in diagram.scenes.all if diagram.is_quiet(s))


def test_the_command_that_breaks_a_rule_is_the_one_marked(tmp_path):
    diagram = mrsim.explore(buggy(tmp_path, "one slot too many"), machines=1, maps=3).diagram()
    last = diagram.scenes.all[-1]
    assert [(a.label, a.guilty) for a in last.arrows[1:]] == [
        ("Run map-0.1", False),
        ("Run map-1.1", True),
    ]
    assert diagram.complaint.rule == "slots"


def test_a_missed_deadline_points_at_the_event_that_set_it(tmp_path):
    diagram = mrsim.explore(buggy(tmp_path, "ignores incarnations"), kinds="restart").diagram()
    scenes = diagram.scenes
    assert scenes.all[-1].title.startswith("Too late: ")
    assert "incarnation 2" in scenes.all[scenes.cause].title
    assert scenes.stop == scenes.cause


class Idle:
    def __init__(self, job):
        self.heard = 0

    def handle(self, now, event):
        self.heard += 1
        yield from ()


@pytest.mark.parametrize("waive", ["", "busy"])
def test_a_stall_is_debugged_at_its_last_tick(waive, monkeypatch, capsys):
    diagram = mrsim.drive(Idle, waive=waive).finish().diagram()
    stop = diagram.scenes.all[diagram.scenes.stop]
    assert (stop.title, stop.t >= 6) == ("Tick", True)
    monkeypatch.setattr(sys, "stdin", io.StringIO("p f'<{now} {event} {self.heard}>'\nq\n"))
    diagram.debug()
    assert f"<{stop.t} Tick() {stop.event}>" in capsys.readouterr().out
    with pytest.raises(MrsimError, match="no call of `handle`"):
        diagram.debug(len(diagram.scenes.all))


class Raises(Idle):
    def handle(self, now, event):
        print("heard", self.heard)
        self.heard += 1
        return [] if self.heard < 3 else 1 / 0


@pytest.mark.parametrize("simulated", [False, True])
def test_the_event_that_raised_an_error_is_the_last_step(simulated):
    if simulated:
        with pytest.raises(mrsim.JobFailed) as failed:
            mrsim.simulate("sort", "1GB", machines=2, coordinator=Raises, events=True)
        diagram = MessageDiagram(failed.value.trace, Raises)
    else:
        diagram = mrsim.drive(Raises).finish().diagram()
    assert [(s.title, s.arrows[0].guilty) for s in diagram.scenes.all[2:]] == [("Tick", True)]
    assert "ZeroDivisionError" in diagram.complaint.text
    assert diagram.inspections[2].changes == [("heard", "", "3")]
    assert diagram.inspections[2].printed == "heard 2\n"


def test_attributes_are_optional_and_stop_if_the_code_has_changed():
    trace = started().finish().diagram().trace
    assert MessageDiagram(trace).inspections == []
    assert "Run map-0.1" in MessageDiagram(trace).page().html
    assert [inspection.note for inspection in MessageDiagram(trace, Idle).inspections] == [
        "",
        "",
        CHANGED,
    ]


def test_a_master_may_use_up_its_checkpoints(tmp_path):
    file = edited(tmp_path, "recovery", "coordinator.py", 'entry["task"]', 'entry.pop("task")')
    run = started(file / "coordinator.py").wait(2).crash_master().finish()
    assert run.status.endswith("has finished.")
    assert not any(inspection.note for inspection in run.diagram().inspections)


def test_attributes_of_any_shape_are_shown_and_left_alone():
    class Worker:
        __slots__ = ("name", "peers")

    class Unprintable:
        __slots__ = ()

        def __repr__(self):
            raise ValueError

    class Master:
        shared = Counter(a=1)  # noqa: RUF012 (a mistake that students make)

    master, one = Master(), Worker()
    one.name, one.peers = "m0", [one]
    master.workers, master.queue = {"m0": one}, (n for n in range(3))
    master.odd, master.me, master.many = Unprintable(), master, dict.fromkeys(range(10**4))
    found = attributes_of(master)
    assert found["workers", "'m0'"] == "Worker(name='m0', peers=[Worker('m0', …)])"
    assert found["shared", "'a'"] == "1"
    assert found["odd", ""] == "(cannot be shown: ValueError)"
    assert found["many", "…"] == "and 9,700 more"
    assert list(master.queue) == [0, 1, 2]


def test_the_simulator_notes_every_message_that_goes_astray():
    faults = [Messages(30, late=0.2, lost=0.2, duplicated=0.2), Crash(1, 9, at_s=5)]
    faults.append(MasterCrash(at_s=14))
    setup = {"machines": 3, "maps": 12, "reduces": 1, "faults": faults, "backups": "none"}
    plain, kept = (mrsim.simulate("sort", "500MB", events=e, **setup) for e in (False, True))
    assert kept.makespan_s == plain.makespan_s
    assert not list(plain.trace.of(Mishap))
    diagram = MessageDiagram(kept.trace)
    mishaps = list(kept.trace.of(Mishap))
    assert diagram.complaint is None
    assert len(diagram.scenes.exchanges) == len(list(kept.trace.of(Exchange)))
    assert sum(a.lost for a in arrows(diagram)) == sum(m.fate == "lost" for m in mishaps) > 5
    arrivals = Counter(m.fate for m in mishaps if m.sent_s is not None)
    assert Counter(a.fate for a in arrows(diagram) if a.since) == arrivals
    assert min(arrivals["late"], arrivals["repeated"]) > 3


ACTIONS = [
    *[lambda run, n, k=k: getattr(run, k)(pick(run.in_flight, n)) for k in ("deliver", "drop")],
    *[
        lambda run, n, k=k: getattr(run, k)(pick(run.in_flight, n), n % 3)
        for k in ("delay", "repeat")
    ],
    *[
        lambda run, n, k=k: getattr(run, k)(pick(run.workers, n), 1 + n)
        for k in ("restart", "pause", "cut_off", "partition")
    ],
    lambda run, n: run.fail(pick(list(run.computing), n), by_user=False),
    lambda run, n: run.crash_master(1 + n % 2),
    *[lambda run, n: run.wait(1 + n % 2)] * 3,
]


def pick(options, number):
    return options[number % len(options)] if options else "none"


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.sampled_from(ACTIONS), st.integers(0, 6)), min_size=8, max_size=25))
def test_undo_goes_back_through_the_same_states(actions):
    run = mrsim.drive()
    seen = [repr(run)]
    for action, number in actions:
        try:
            seen.append(repr(action(run, number)))
        except MrsimError:
            assert repr(run) == seen[-1]
    assert run.breach is None
    diagram = run.diagram()
    mishaps = list(diagram.trace.of(Mishap))
    assert sum(a.lost for a in arrows(diagram)) == sum(m.fate == "lost" for m in mishaps)
    assert sum(bool(a.since) for a in arrows(diagram)) == sum(m.sent_s is not None for m in mishaps)
    for earlier in reversed(seen[:-1]):
        assert repr(run.undo()) == earlier
    assert not run.can_undo


def test_a_coordinators_chance_is_its_own():
    class Dice(Idle):
        def handle(self, now, event):
            self.heard = random.random()

    state = random.getstate()
    run = mrsim.drive(Dice).deliver()
    assert random.getstate() == state
    random.random()
    rolled = run.deliver().coordinator.heard
    assert run.reload().coordinator.heard == rolled


@pytest.mark.parametrize(
    ("action", "says"),
    [
        (lambda run: run.drop("Done"), "There is: Run map-0.1 on m0; Run map-1.1 on m1"),
        (lambda run: run.crash("m7"), "no worker 'm7'"),
        (lambda run: run.crash("m0").crash("m1"), "without a worker"),
        (lambda run: run.wait(0), "whole number from 1"),
        (lambda run: run.wait(1).drop("Tick"), "does not cross the network"),
        (lambda run: run.finish().wait(), "The job has ended"),
        (lambda run: run.fail("map-0"), "No attempt 'map-0' is computing"),
    ],
)
def test_a_step_that_cannot_be_taken_says_why(action, says):
    with pytest.raises(MrsimError, match=says):
        action(started())


def test_saving_a_test_loses_no_file(tmp_path):
    (tmp_path / "test_coordinator.py").write_text("mine")
    with pytest.raises(MrsimError, match="would be lost"):
        started().save_test(tmp_path / "coordinator.py")
    with pytest.raises(MrsimError, match="Give the test a name"):
        started().save_test("")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.slow
def test_a_schedule_made_by_hand_fails_under_pytest_until_the_bug_is_fixed(tmp_path):
    file = buggy(tmp_path, "trusts that Run arrives")
    run = started(file).drop("Run map-0")
    assert run.save_test(tmp_path / "Lost run") == tmp_path / "test_lost_run.py"
    started(None).drop("Run map-0").save_test(tmp_path / "own")

    def pytest_says():
        command = [sys.executable, "-m", "pytest", "-q", "test_lost_run.py", "test_own.py"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout

    assert run.finish().breach.rule == "unlisted"
    assert "1 failed, 1 passed" in pytest_says()
    file.write_bytes(RIGHT.read_bytes())
    assert "2 passed" in pytest_says()
    assert run.reload().breach is None


def test_a_duty_that_arises_past_its_deadline_is_named(tmp_path):
    """Work that is sent to a worker long silent has to be given up at once."""
    run = started(buggy(tmp_path, "a failed worker keeps getting work")).crash("m0").finish()
    assert run.breach.rule == "silence"
    last = run.diagram().scenes.all[-1]
    assert last.title.startswith("Too late: Kill map-0.")
    assert [words for words, *_ in last.must] == [last.title.removeprefix("Too late: ")]


def test_a_search_shows_its_counterexample_in_a_notebook():
    assert "No slot stays free" in mrsim.explore(Idle)._repr_html_()
    passed = mrsim.explore(RIGHT, max_faults=0, samples=0)
    assert passed._repr_html_() is None  # so it shows as text
    with pytest.raises(MrsimError, match="No rule is broken"):
        passed.diagram()


@pytest.mark.slow
def test_the_commands_write_a_page_and_stop_at_any_step(tmp_path):
    def says(*words):
        command, typed = [sys.executable, "-m", "mrsim", *words], "p f'<{event.worker}>'\nq\n"
        ran = subprocess.run(command, cwd=tmp_path, input=typed, capture_output=True, text=True)
        return ran.stdout + ran.stderr

    buggy(tmp_path, "one task for each worker")
    diagram = mrsim.grade("coordinator", tmp_path, tests="parallel-maps").diagram()
    sender = diagram.scenes.all[1].arrows[0].lane
    assert f"<{sender}>" in says("lab", "debug", "coordinator", ".", "parallel-maps", "--step", "2")
    buggy(tmp_path, "never says Finish")
    assert "counterexample.messages.html" in says("explore", "coordinator.py")
    assert "--step" in (tmp_path / "mrsim-feedback/counterexample.messages.html").read_text("utf-8")
    replay = "--replay", "mrsim-feedback/counterexample.json"
    assert "<m1>" in says("explore", "coordinator.py", *replay, "--step", "2")
