"""A bad policy can make a job slow, never wrong. A bad coordinator publishes nothing."""

from random import Random

import pytest
from small import COUNTS, timed

import mrsim
from mrsim.core import MAP, Attempt, Commit, Finish, Heartbeat, Run, Task
from mrsim.trace import check


class Wild:
    def __init__(self):
        self.rng = Random(1)

    def place(self, view, slots):
        for _ in range(20):
            yield self.rng.randint(-2, 10), self.rng.choice([*view.workers(), "nobody"])

    def choose(self, view, kind):
        for _ in range(20):
            task = Task(self.rng.choice(["map", "reduce"]), self.rng.randint(-2, 10))
            yield self.rng.choice([task, (task, "m1"), (task, "nobody")])

    place_reduces = place

    def stop_attempts(self, view, kind):
        for _ in range(3):
            yield Attempt(Task(kind, self.rng.randint(-2, 10)), self.rng.randint(0, 5))


class Never:
    def place(self, view, slots):
        return None


@pytest.mark.parametrize("policies", [{"placement": Wild, "backups": Wild()}, {"placement": Never}])
def test_a_bad_policy_gives_the_right_answer(policies):
    result = timed(fail_rate=0.5, **policies)
    assert dict(result.pairs()) == COUNTS
    assert not check(result.trace)


def answering(answer):
    class Coordinator:
        def __init__(self, job):
            pass

        def handle(self, now, event):
            return answer(event) if isinstance(event, Heartbeat) else []

    return Coordinator


FIRST = Attempt(Task(MAP, 0), 1)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda beat: [], "map-0 has no commit, and is waiting for the master to run it"),
        (lambda beat: [Finish({})], "no commit of map-0"),
        (lambda beat: [Commit(FIRST), Finish({})], "had not finished"),
        (lambda beat: ["run"], "'run' is not a command"),
        (lambda beat: [Run("x", FIRST)], "unknown worker"),
        (lambda beat: [Run(beat.worker, 0)], "0 is no attempt"),
        (lambda beat: [Run(beat.worker, Attempt(Task(MAP, 99), 1))], "no task of this job"),
        (lambda beat: [Run(beat.worker, FIRST)], "ran map-0.1 twice"),
        (lambda beat: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_a_bad_coordinator_is_told_its_slip(answer, message, tmp_path):
    with pytest.raises(mrsim.JobFailed, match=message):
        timed(coordinator=answering(answer), output=tmp_path / "out")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("setting", "methods", "message"),
    [
        ("placement", {"place": lambda _, view, slots: [(slots[0], 0)]}, "Yield (map index, "),
        ("placement", {"place": lambda _, view, slots: [0]}, "Yield (map index, "),
        ("placement", {"place": lambda _, view: []}, "place(self, view, slots)"),
        ("backups", {"choose": lambda _, view, kind: [0]}, "Yield a task of view.running"),
        ("backups", {"choose": lambda _, view, kind: min(view.running(kind))}, "Write `yield`"),
        ("backups", {"choose": Never.place, "stop_attempts": lambda *_: [0]}, "Yield one of the"),
        ("placement", {"place": Never.place, "place_reduces": lambda _: []}, "place_reduces(self"),
        ("placement", {"place": Never.place, "place_reduces": lambda *_: [0]}, "(reduce index, "),
        ("backups", {"choose": lambda _, view: []}, "choose(self, view, kind)"),
        ("backups", {"choose": Wild.choose, "__init__": lambda _, n: None}, "Give them defaults"),
    ],
)
def test_a_policy_of_the_wrong_shape_is_told_the_right_one(setting, methods, message):
    with pytest.raises(mrsim.MrsimError) as caught:
        timed(straggler_rate=0.5, **{setting: type("Mine", (), methods)})
    assert message in str(caught.value)
    assert "Traceback" not in str(caught.value)


def test_a_policy_may_derive_from_a_class_that_is_written_in_c():
    policy = type("Mine", (dict,), {"choose": lambda _, view, kind: []})
    assert dict(timed(backups=policy).pairs()) == COUNTS
