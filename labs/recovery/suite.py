"""The recovery lab's tests. Each judges every event of every run by the rules of both handouts."""

import json
from collections.abc import Iterator

from mrsim.cluster.faults import KINDS, Crash, Loss, MasterCrash
from mrsim.cluster.schedules import random_faults
from mrsim.core import MAP, REDUCE
from mrsim.exploration.schedule import FAULT_NAMES, Shape
from mrsim.exploration.search import tiny_job
from mrsim.grading.bench import Bench, Finding
from mrsim.grading.conduct import judged_scenario as scenario
from mrsim.grading.conduct import search_schedules
from mrsim.grading.lab import Lab
from mrsim.grading.trial import TrialRun
from mrsim.trace import AttemptRow
from mrsim.trace.records import Exchange

lab = Lab("Add checkpoints, and survive the master's crash.", "3-4", ("coordinator.py",))

DOWN_S = 5.0
BYTES_A_TASK = 1500


def crash_after(row: AttemptRow) -> MasterCrash:
    return MasterCrash(DOWN_S, at_s=row.committed_s + 0.01)


@lab.test("epochs", 8)
def new_epoch(bench: Bench) -> None:
    """A master that takes over before anything is committed finishes the job.

    Workers remember the attempts that they have seen. Make each as Attempt(task, number,
    job.epoch), so that a new master's are new.
    """
    scenario(bench).run(faults=[MasterCrash(DOWN_S, at_s=1.0)])


@lab.test("epochs", 8)
def inherited_attempts(bench: Bench) -> None:
    """What the old master left running is either adopted or killed promptly.

    The first heartbeats that a new master hears list attempts that it never started.
    """
    job = scenario(bench, machines=2, maps=4, reduces=1, map_s=50)
    job.run(faults=[MasterCrash(DOWN_S, at_s=6.0)])


@lab.test("checkpoints", 10)
def keeps_maps(bench: Bench) -> None:
    """No map that was committed before the crash runs again.

    Say Checkpoint with each Commit. On Restarted, say Commit again for each: a new epoch starts
    with nothing committed. Keep the counters too.
    """
    for reduces in (2, 0):
        job = scenario(bench, machines=2, maps=9, reduces=reduces)
        job.run(faults=[crash_after(job.rehearse(MAP)[4])])


@lab.test("checkpoints", 10)
def keeps_reduces(bench: Bench) -> None:
    """No reduce that was committed before the crash runs again, and the rest find their input.

    A checkpoint of a map must say which worker holds its output.
    """
    job = scenario(bench, machines=2, maps=4, reduces=5)
    job.run(faults=[crash_after(job.rehearse(REDUCE)[2])])


@lab.test("checkpoints", 8)
def crash_after_crash(bench: Bench) -> None:
    """A third and a fourth master keep the work of all that came before.

    Restarted holds the checkpoints of every earlier epoch, so store each attempt's epoch with it.
    """
    job = scenario(bench, machines=2, maps=12, reduces=3)
    job.run(faults=[MasterCrash(DOWN_S, at_fraction=f) for f in (0.2, 0.55, 0.9)])


def writes_little(run: TrialRun) -> Iterator[Finding]:
    spec = run.trace.header.spec
    commands = (command for exchange in run.trace.of(Exchange) for command in exchange.commands)
    size = sum(len(json.dumps(c["data"])) for c in commands if c["type"] == "Checkpoint")
    if size > BYTES_A_TASK * (tasks := spec.maps + spec.reduces):
        yield Finding(f"The checkpoints of {tasks} tasks come to {size:,} bytes of JSON.")


@lab.test("checkpoints", 6)
def small_checkpoints(bench: Bench) -> None:
    """Checkpoints keep every commit, in under 1,500 bytes for each task.

    Checkpoints are appended. Log each change, and not the whole table each time.
    """
    job = scenario(bench, machines=8, maps=80, reduces=2)
    job.run(writes_little, faults=[MasterCrash(DOWN_S, at_fraction=0.9)])


@lab.test("checkpoints", 8)
def any_crash(bench: Bench) -> None:
    """Every rule is kept whenever the master crashes, and however often.

    Search for yourself with `mrsim explore coordinator.py --kinds master-crash`.
    """
    shapes = [tiny_job(reduces=0), tiny_job()]
    search_schedules(bench, ["master-crash"], samples=300, shapes=shapes, max_faults=2)


@lab.test("workers", 8)
def lost_meanwhile(bench: Bench) -> None:
    """A worker that dies while there is no master is given up after `timeout_s`, like any other.

    The new master never hears from it. Start a clock for each worker that the checkpoints name.
    """
    job = scenario(bench, machines=3, maps=12, reduces=2, map_s=15, map_slots=1)
    row = job.rehearse(MAP)[2]
    faults = [crash_after(row), Loss(row.worker, at_s=row.committed_s + 1)]
    job.run(faults=faults)


@lab.test("workers", 8)
def restarted_meanwhile(bench: Bench) -> None:
    """A worker that restarts while there is no master has its maps revoked promptly.

    Its first heartbeat looks like any other, unless the checkpoint holds its old incarnation.
    """
    job = scenario(bench, machines=3, maps=9, reduces=2, map_s=12, map_slots=1)
    row = job.rehearse(MAP)[2]
    faults = [crash_after(row), Crash(row.worker, 1.0, at_s=row.committed_s + 1)]
    job.run(faults=faults)


@lab.test("workers", 8)
def replaced_commits(bench: Bench) -> None:
    """Of a map that was lost and run again, the new master keeps only the later commit.

    The log holds both. Play all of it into your tables first, and only then say Commit for what
    still stands.
    """
    job = scenario(bench, machines=3, maps=9, reduces=2, map_s=12, map_slots=1)
    row = job.rehearse(MAP)[0]
    restart = Crash(row.worker, 1.0, at_s=row.committed_s + 0.5)
    loss = Loss(row.worker, at_s=row.committed_s + 0.5)
    noticed = MasterCrash(DOWN_S, at_s=row.committed_s + job.timing.timeout_s + 7)
    job.run(faults=[loss, noticed])
    job.run(faults=[restart, MasterCrash(DOWN_S, at_fraction=0.85)])


@lab.test("workers", 8)
def any_loss(bench: Bench) -> None:
    """Every rule is kept when workers die or restart before, during or after the master's crash.

    A new master's clocks start at Restarted. Search for yourself with
    `mrsim explore coordinator.py --kinds master-crash,crash,restart`.
    """
    kinds = ["master-crash", "crash", "restart"]
    search_schedules(bench, kinds, samples=800, shapes=[tiny_job(maps=1)], max_faults=2)


@lab.test("everything", 4)
def storm(bench: Bench) -> None:
    """The answer is right when the master crashes among faults of every other kind.

    Read the story of the one task that went wrong: the faults shown are all that it takes.
    """
    rng = bench.rng
    for _ in range(30):
        job = scenario(bench, rng.randint(1, 5), rng.randint(1, 7), rng.choice([0, 1, 2, 3]))
        others = random_faults(job.cluster, rng.getrandbits(32), 30, KINDS, most=6)
        job.run(faults=[MasterCrash(rng.uniform(0.5, 15), at_fraction=rng.random()), *others])


@lab.test("everything", 6)
def any_schedule(bench: Bench) -> None:
    """Every rule is kept in thousands of schedules, with faults of every kind.

    `mrsim explore coordinator.py` searches further, and saves a failure as a file that replays.
    """
    search_schedules(bench, FAULT_NAMES, samples=2000)
    # With one slot, a late report can find its task idle.
    search_schedules(bench, ["delay", "cut-off"], 0, [tiny_job(machines=1)], max_faults=2)
    # A FetchFailed can arrive after its reduce has committed, while a longer reduce still runs.
    two = tiny_job().workers
    uneven = Shape(workers=two, map_beats=(1,), reduce_beats=(1, 14), fetch_beats=2, timeout_s=5)
    search_schedules(bench, ["partition", "delay"], 0, [uneven], max_faults=2)
