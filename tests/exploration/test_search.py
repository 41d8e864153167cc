import itertools
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import pytest
from grading.bugs import COORDINATOR, SOLUTIONS, edited
from hypothesis import given, settings
from hypothesis import strategies as st

import mrsim
from mrsim.core.backups import BACKUPS
from mrsim.core.master import Master
from mrsim.core.placement import PLACEMENTS
from mrsim.exploration.api import master_makers
from mrsim.exploration.candidate import Copying, Playback, Recording
from mrsim.exploration.exhaustive import durations, exhaust
from mrsim.exploration.replay import TracedWorld, follow
from mrsim.exploration.sampling import random_schedule
from mrsim.exploration.schedule import FAULT_NAMES, WAIT, Schedule, WorldStep
from mrsim.exploration.search import Search, run_search, tiny_job
from mrsim.exploration.shrinking import shrink
from mrsim.exploration.world import BareWorld
from mrsim.trace import check
from mrsim.trace.retelling import in_words

slow = pytest.mark.slow
PLAIN, RECOVERING = (SOLUTIONS / lab / "coordinator.py" for lab in ("coordinator", "recovery"))


def candidate(file=RECOVERING):
    return Copying(master_makers(file)[1])


def changed(tmp_path, old, new):
    return edited(tmp_path, "coordinator", "coordinator.py", old, new) / "coordinator.py"


def buggy(tmp_path, name):
    return changed(tmp_path, COORDINATOR[name].old, COORDINATOR[name].new)


def possible_steps(world, beats):
    """Every step that can be taken now, with each of these durations."""
    steps = [WAIT]
    for words in dict.fromkeys(in_words(message) for _, message in world.in_flight):
        steps += [WorldStep("deliver", words), WorldStep("drop", words)]
        steps += [WorldStep(a, words, beats=n) for n in (0, *beats) for a in ("delay", "repeat")]
    for name in world.machines:
        steps += world.worker_faults(name, beats)
    steps += [WorldStep("master-crash", beats=each) for each in beats]
    return [step for step in steps if not world.against(step)]


def test_a_correct_coordinator_passes_and_is_told_what_was_covered():
    result = mrsim.explore(PLAIN, max_faults=1, samples=100)
    assert (result.ok, result.sampled, [each.faults for each in result.exhausted]) == (
        True,
        100,
        [1, 1],
    )
    assert "M = 2, R = 1, 2 worker(s): every schedule with up to 1 fault(s)" in str(result)
    assert "never crashed" in str(result) and "master-crash" not in result.search.kinds
    assert "master-crash" in mrsim.explore(RECOVERING, max_faults=0, samples=0).search.kinds


def test_a_search_that_is_stopped_does_not_claim_more():
    result = mrsim.explore(PLAIN, max_faults=2, samples=0, max_schedules=400, maps=2)
    assert result.exhausted[0].faults == 1
    assert "up to 1 fault(s), and some with more" in str(result)


@pytest.mark.parametrize(
    ("bug", "rule", "faults"),
    [
        ("never says Finish", "results", 0),
        ("trusts that Run arrives", "unlisted", 1),
        ("ignores incarnations", "restart", 1),
        ("retries bad code for ever", "limit", 2),
    ],
)
def test_a_counterexample_has_the_fewest_faults_and_replays(bug, rule, faults, tmp_path):
    file, kinds = buggy(tmp_path, bug), "drop, restart, fail"
    found = mrsim.explore(file, kinds=kinds).counterexample
    assert (found.rule, found.schedule.faults) == (rule, faults)
    found.schedule.save(saved := tmp_path / "schedule.json")
    assert str(mrsim.explore(file, replay=saved).counterexample) == str(found)
    assert mrsim.explore(PLAIN, replay=saved).ok


def test_a_random_counterexample_is_shrunk(tmp_path):
    file = buggy(tmp_path, "trusts that Run arrives")
    found = mrsim.explore(file, max_faults=0, kinds=["drop", "repeat"]).counterexample
    assert found.schedule.faults == 1
    assert str(found.schedule.shape) == "M = 1, R = 0, 1 worker(s)"


def test_shrinking_keeps_only_the_fault_that_is_needed(tmp_path):
    under_test, rng = candidate(buggy(tmp_path, "trusts that Run arrives")), random.Random(0)
    worlds = (random_schedule(rng, under_test, ["drop", "repeat"]) for _ in range(500))
    drawn = next(world.broken() for world in worlds if world.breach and world.schedule().faults > 9)
    assert [s.action for s in shrink(under_test, drawn).schedule.steps if s.is_fault] == ["drop"]


def test_one_task_for_each_event_does_not_keep_the_slots_busy(tmp_path):
    run = "            self.out.append(Run(worker, attempt, outputs))\n"
    file = changed(tmp_path, run, f"{run}            return\n")
    file.write_text(file.read_text().replace("elif isinstance(event, Tick | Done):", "else:"))
    assert mrsim.explore(file, max_faults=0, samples=2000).counterexample.rule == "busy"


def test_no_fault_at_any_step_leads_where_the_search_has_not_been(monkeypatch):
    """The search leaves out faults that could as well come a step later. Here none is left out."""
    shape, searched, fingerprint = tiny_job(), set(), BareWorld.fingerprint
    with monkeypatch.context() as patch:
        patch.setattr(BareWorld, "fingerprint", lambda w: searched.add(f := fingerprint(w)) or f)
        exhaust(under_test := candidate(), shape, FAULT_NAMES, 1)
    world, tried = BareWorld(shape, under_test), 0
    while not world.over:
        here, oldest = world.save(), [in_words(message) for _, message in world.in_flight[:1]]
        for step in possible_steps(world, durations(shape)):
            if step.is_fault and step.message in ("", *oldest):
                world.take(step)
                world.run(world.beat + 1)
                assert world.over or world.fingerprint() in searched, step
                tried += 1
                world.restore(here)
        world.take(world.usual_step())
    assert tried > 500


def test_merging_states_loses_no_ending(monkeypatch):
    def endings():
        found, end = set(), BareWorld._end

        def note(world, breach):
            found.add((world.beat, *map(str, world.monitor.latest.values())))
            end(world, breach)

        with monkeypatch.context() as patch:
            patch.setattr(BareWorld, "_end", note)
            merged = exhaust(candidate(), tiny_job(maps=1), ["drop", "restart"], 2).merged
        return found, merged

    with_merging, merged = endings()
    numbers = itertools.count()
    monkeypatch.setattr(BareWorld, "fingerprint", lambda world: next(numbers))
    assert endings() == (with_merging, 0)
    assert merged > 100 and len(with_merging) > 10


@settings(max_examples=40)
@given(st.data())
def test_any_steps_by_hand_keep_the_rules_and_replay(data):
    world = TracedWorld(tiny_job(reduces=2), candidate())
    for _ in range(data.draw(st.integers(0, 40))):
        if not world.over:
            steps = st.sampled_from(possible_steps(world, (1, 6)))
            world.take(data.draw(st.just(world.usual_step()) | steps))
    world.run()
    assert world.breach is None
    assert check(world.trace()) == []  # the trace's own checker shares no logic with the monitor
    again = TracedWorld(world.shape, candidate())
    follow(again, msgspec.json.decode(msgspec.json.encode(world.schedule()), type=Schedule))
    assert again.records == world.records


def test_a_step_that_cannot_be_taken_says_why():
    world = BareWorld(tiny_job(machines=1), candidate())
    with pytest.raises(mrsim.MrsimError, match="no job can finish without a worker"):
        world.take(WorldStep("crash", worker="m0"))


def test_a_recording_of_the_answers_repeats_the_search(tmp_path):
    search = Search(("drop", "crash"), (tiny_job(),), max_faults=0, samples=200)
    recording = Recording(candidate(buggy(tmp_path, "trusts that Run arrives")))
    first = run_search(recording, search)
    assert not first.ok
    assert str(run_search(Playback(recording.answers()), search)) == str(first)
    assert not run_search(Playback(b""), search).ok


INIT = "        self.numbers = Counter()\n"
CLASS = "class Coordinator:\n"
PRINTS = "__import__('sys').stdout.reconfigure(encoding='utf-8'); print('losing', worker)"


@pytest.mark.parametrize(
    ("edits", "note"),
    [
        ({INIT: f"{INIT}        self.numbering = (n for n in range(9))\n"}, "cannot be copied"),
        ({INIT: f"{INIT}        self.me = lambda: self\n"}, "cannot be copied"),
        (
            {
                INIT: "",
                "        self.done = {} ": "        self.numbers = Counter() ",
                CLASS: f"{CLASS}    done = {{}}\n",
            },
            "outside its object",
        ),
        ({"min(free, key=used.__getitem__)": "__import__('random').choice(free)"}, ""),
        ({CLASS: f"__import__('random').seed(1)\n{CLASS}"}, ""),
        ({INIT: f"{INIT}        self.ids = __import__('itertools').count(1)\n"}, ""),
        ({INIT: f"{INIT}        print('made'); breakpoint()\n"}, ""),
    ],
    ids=["generator", "closure", "class attribute", "random", "seed", "count", "print"],
)
def test_a_correct_coordinator_passes_however_it_keeps_its_state(edits, note, tmp_path, capsys):
    text = PLAIN.read_text(encoding="utf-8")
    for old, new in edits.items():
        assert text.count(old) == 1
        text = text.replace(old, new)
    (tmp_path / "odd.py").write_text(text, encoding="utf-8")
    state = random.getstate()
    result = mrsim.explore(tmp_path / "odd.py", max_faults=1, maps=1, samples=20)
    assert result.ok and result.exhausted[0].faults == 1
    assert note in str(result) and ("not merged" in str(result)) == bool(note)
    assert (random.getstate(), capsys.readouterr().out) == (state, "")


def test_an_error_is_a_counterexample_with_its_line_and_what_was_printed(tmp_path):
    file = changed(tmp_path, "self.workers.pop(worker, None)", f"{PRINTS}; 1 / 0")
    text = str(mrsim.explore(file, kinds="crash"))
    assert "ZeroDivisionError" in text and "in lose" in text
    assert text.count("\n  losing m") == 1


def test_an_endless_loop_is_stopped_and_shown(tmp_path, monkeypatch):
    monkeypatch.setattr("mrsim.exploration.isolation.CALL_LIMIT_S", 0.2)
    file = changed(tmp_path, "self.workers.pop(worker, None)", "while worker: pass")
    with pytest.raises(mrsim.MrsimError, match=r"(?s)endless loop.*in lose\n +while worker"):
        mrsim.explore(file)


SWALLOWING = """
class Coordinator:
    def __init__(self, job):
        pass

    def handle(self, now, event):
        try:
            while now >= 0:
                now += 1
        except:
            return []
"""


def test_an_endless_loop_is_stopped_under_a_bare_except_and_in_any_thread(tmp_path, monkeypatch):
    monkeypatch.setattr("mrsim.exploration.isolation.CALL_LIMIT_S", 0.2)
    (file := tmp_path / "coordinator.py").write_text(SWALLOWING)
    with ThreadPoolExecutor(1) as pool:
        tracer = pool.submit(sys.gettrace).result()
        with pytest.raises(mrsim.MrsimError, match=r"(?s)endless loop.*in handle"):
            pool.submit(lambda: mrsim.drive(file).wait()).result()
        assert pool.submit(sys.gettrace).result() is tracer


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"kinds": "crashes"}, "Did you mean 'crash'"),
        ({"waive": "counters"}, "no rule that can be waived"),
        ({"max_faults": -1}, "whole number from 0"),
        ({"machines": 0}, "from 1 to 8"),
        ({"backups": "late"}, "makes its own choices"),
        ({"replay": PLAIN}, "is no schedule"),
    ],
)
def test_bad_input(options, says):
    with pytest.raises(mrsim.MrsimError, match=says):
        mrsim.explore(PLAIN, **options)


# mrsim's own master


def test_the_master_keeps_the_rules():
    result = mrsim.explore(max_faults=1, samples=300)
    assert result.ok, result
    assert result.search.kinds == FAULT_NAMES


@slow
@pytest.mark.parametrize(("seed", "pair"), list(enumerate(itertools.product(PLACEMENTS, BACKUPS))))
def test_the_master_keeps_the_rules_under_every_policy(seed, pair):
    placement, backups = pair
    result = mrsim.explore(
        placement=placement, backups=backups, max_faults=1, samples=600, seed=seed + 1
    )
    assert result.ok, result


@slow
def test_the_master_keeps_the_rules_under_any_two_faults():
    result = mrsim.explore(samples=0)
    assert result.ok and [each.faults for each in result.exhausted] == [2, 2], result


@pytest.mark.parametrize("backups", sorted(set(BACKUPS) - {"none"}))
def test_random_schedules_make_every_policy_start_backups(backups):
    rng, master = random.Random(0), Copying(lambda job: Master(job, None, BACKUPS[backups]()))
    worlds = (random_schedule(rng, master, FAULT_NAMES) for _ in range(2000))
    assert next(world.breach for world in worlds if world.breach).rule == "one-attempt"


def test_a_committed_attempt_can_fail_when_a_restarted_worker_gets_its_run_again(tmp_path):
    schedule = Path(__file__).with_name("failed-after-commit.json")
    assert mrsim.explore(RECOVERING, replay=schedule).ok
    guard = "state.attempt == failed.attempt"
    edited(tmp_path, "recovery", "coordinator.py", f"state.running and {guard}", guard)
    found = mrsim.explore(tmp_path / "coordinator.py", replay=schedule).counterexample
    assert found.rule == "no-waste"
