"""The coordinator lab's tests. Every run must also keep the rules in `mrsim.trace.rules`."""

from collections.abc import Iterator
from dataclasses import replace

from mrsim import Cluster, Machine
from mrsim.cluster.faults import KINDS, Crash, Loss, Messages, Partition, Pause, Slow
from mrsim.cluster.schedules import random_faults
from mrsim.core import MAP, REDUCE, FetchFailed, Timing
from mrsim.grading.bench import Bench, Finding, Judge
from mrsim.grading.judges import never_reruns, prompt_s, revokes_within, struck
from mrsim.grading.lab import Lab
from mrsim.grading.scenarios import scenario
from mrsim.grading.trial import Run
from mrsim.trace import AttemptRow, Trace
from mrsim.trace.records import Exchange

lab = Lab(
    "Write the master, from handing out tasks to surviving partitions.", "6-10", ("coordinator.py",)
)


def ended_s(row: AttemptRow, trace: Trace) -> float:
    return row.ended.t if row.ended else trace.duration_s


def fills_slots(kind: str) -> Judge:
    def judge(run: Run) -> Iterator[Finding]:
        trace = run.trace
        rows = [row for row in trace.attempts().values() if row.kind == kind]
        slots = sum(getattr(machine, f"{kind}_slots") for machine in trace.machines().values())
        peak = max(
            (sum(r.assigned_s <= row.assigned_s < ended_s(r, trace) for r in rows) for row in rows),
            default=0,
        )
        if peak < min(slots, len(rows)):
            yield Finding(
                f"At most {peak} {kind}(s) ran at once, though there were {len(rows)} to run and "
                f"{slots} {kind} slots."
            )

    return judge


def uses_every_worker(run: Run) -> Iterator[Finding]:
    trace = run.trace
    for began_s, crash in struck(trace, Crash):
        back_s = began_s + crash.duration_s
        later = [row for row in trace.attempts().values() if row.assigned_s > back_s]
        waited = any(row.assigned_s > back_s + prompt_s(trace) for row in later)
        if waited and all(row.worker != crash.machine for row in later):
            yield Finding(
                f"{crash.machine} sent heartbeats from {back_s:.0f} s on and was given no work, "
                "while tasks waited for a slot."
            )


runs_each_once = never_reruns(lambda row, trace: "had not failed, and its worker was alive")


@never_reruns
def keeps_what_survives(row: AttemptRow, trace: Trace) -> str | None:
    hit = {fault.machine for _, fault in struck(trace, Loss | Crash)}
    if row.committed_s is None:
        return "was on a healthy worker" if row.kind == MAP and row.worker not in hit else None
    if row.kind == REDUCE or not trace.header.spec.reduces:
        return "had been committed, and its output is in the shared store, not on the worker"
    return None if row.worker in hit else "had been committed, and its worker was healthy"


# Stage 1


@lab.test("assignment", 4)
def map_only(bench: Bench) -> None:
    """A job with no reduces runs every map, commits each, and finishes with the counters' sum.

    Answer Done with Commit, and give the freed slot to the next idle task. With R = 0, say Finish
    once every map is committed.
    """
    scenario(bench, machines=1, maps=1, reduces=0).run()
    scenario(bench, machines=2, maps=7, reduces=0).run()


@lab.test("assignment", 4)
def parallel_maps(bench: Bench) -> None:
    """Maps run in parallel, in every map slot and in no more.

    Each Heartbeat says how many map slots its worker has, and workers differ. A slot is taken
    from the moment that you send Run, not from when a heartbeat first lists the attempt.
    """
    slots = bench.rng.sample([1, 2, 3], 3)
    machines = tuple(
        Machine(name=f"m{i}", rack="r0", map_slots=n, cores=8) for i, n in enumerate(slots)
    )
    cluster = Cluster(machines=machines, timing=Timing(stall_s=80))
    scenario(bench, cluster, maps=10, reduces=0, map_s=20).run(fills_slots(MAP))


@lab.test("assignment", 3)
def late_joiner(bench: Bench) -> None:
    """A worker that joins after the job has begun is given work.

    Learn of workers from their heartbeats, whenever they come.
    """
    absent = Crash(bench.rng.randrange(2), 5.0)
    scenario(bench, machines=2, maps=12, reduces=0, map_s=8).run(uses_every_worker, faults=[absent])


# Stage 2


@lab.test("barrier", 4)
def word_count(bench: Bench) -> None:
    """A word count gives the right answer.

    A reduce needs one MapOutput(attempt, worker) for each map: the attempt that you committed,
    and the worker that ran it.
    """
    scenario(bench).run()


@lab.test("barrier", 3)
def indexer(bench: Bench) -> None:
    """An inverted index gives the right answer, with more reduces than slots or maps.

    M and R are unrelated, and reduces queue for slots just as maps do.
    """
    scenario(bench, machines=2, maps=3, reduces=7, index=True).run()


@lab.test("barrier", 3)
def parallel_reduces(bench: Bench) -> None:
    """Reduces run in parallel, in every reduce slot and in no more.

    Count map slots and reduce slots apart.
    """
    for map_slots, reduce_slots in ((1, 2), (3, 1)):
        slots = {"map_slots": map_slots, "reduce_slots": reduce_slots}
        scenario(bench, 2, maps=4, reduces=5, reduce_s=40, **slots).run(fills_slots(REDUCE))


@lab.test("barrier", 4)
def no_early_exit(bench: Bench) -> None:
    """The job waits for its slowest map, and for its slowest reduce.

    That every task has been started is not enough. Each phase ends when each of its tasks has
    been committed.
    """
    job = scenario(bench, machines=3, maps=5, reduces=3, map_s=2, reduce_s=1.5, map_slots=1)
    for machine in range(3):
        job.run(faults=[Slow(machine, 0.4, "cpu")])


@lab.test("barrier", 3)
def no_needless_work(bench: Bench) -> None:
    """With no faults, each task runs exactly once.

    A task in progress is not idle. This lab has no backup tasks.
    """
    scenario(bench, machines=3, maps=11, reduces=4, map_s=3, reduce_s=2).run(runs_each_once)


# Stage 3


def replaces_promptly(run: Run) -> Iterator[Finding]:
    trace = run.trace
    rows, timeout_s = trace.attempts().values(), trace.header.spec.timing.timeout_s
    for began_s, loss in struck(trace, Loss):
        due_s = began_s + timeout_s + prompt_s(trace)
        for row in rows:
            if row.worker == loss.machine and row.assigned_s > due_s:
                yield Finding(
                    f"{row.attempt} was sent to {row.worker}, long silent.", row.assigned_s
                )
            if row.counts and row.assigned_s > due_s:
                yield Finding(
                    f"{row.attempt} started {row.assigned_s - began_s:.0f} s after {loss.machine} "
                    f"fell silent, though slots were free and timeout_s is {timeout_s:g}.",
                    row.assigned_s,
                )


@lab.test("timeouts", 4)
def silent_worker(bench: Bench) -> None:
    """A silent worker's attempts are run again elsewhere, promptly after `timeout_s`.

    Note when you last heard from each worker, and look at those times on each Tick. Give a failed
    worker no work until you hear from it again.
    """
    for timeout_s in (5.0, 20.0):
        job = scenario(bench, 4, 4, 0, map_s=6, timing=Timing(timeout_s=timeout_s, stall_s=80))
        row = bench.rng.choice(job.rehearse(MAP))
        job.run(replaces_promptly, faults=[Loss(row.worker, at_s=row.assigned_s + 1)])


@lab.test("timeouts", 4)
def slow_is_not_dead(bench: Bench) -> None:
    """Neither a long task nor a silence shorter than `timeout_s` makes anything run twice.

    Time the silence, not the task: an attempt that heartbeats still list is alive, however long
    it takes. Use job.timing.timeout_s, which differs from job to job.
    """
    job = scenario(bench, 3, 4, 2, map_s=50, reduce_s=40, timing=Timing(timeout_s=20, stall_s=80))
    job.run(runs_each_once, faults=[Pause(i, 14.0, at_s=5.0 + 3 * i) for i in range(3)])


def fails_at_the_limit(run: Run) -> Iterator[Finding]:
    trace = run.trace
    rows, limit = list(trace.attempts().values()), trace.header.spec.max_attempts
    failed = [row for row in rows if row.ended and row.ended.by_user]
    if len(failed) > limit:
        text = f"{failed[limit].attempt} was started after {limit} failures, which is max_attempts."
        yield Finding(text, failed[limit].assigned_s)
    elif "fails on purpose" not in run.error:
        yield Finding(f"The reason in Fail was {run.error!r}. Put the Failed event's error in it.")


@lab.test("timeouts", 3)
def failing_code(bench: Bench) -> None:
    """A task whose code fails is tried again, and its `max_attempts`-th failure fails the job.

    Count Failed events with by_user=True for each task apart. At job.max_attempts, say Fail.
    """
    scenario(bench, machines=2, maps=4, reduces=0, failures=[3, 2, 1]).run()
    trial = scenario(bench, machines=2, maps=3, reduces=0, failures=[10**6]).trial
    limit = {"max_attempts": bench.rng.choice([2, 3, 6])}
    bench.run(replace(trial, settings=trial.settings | limit), fails_at_the_limit, may_fail=True)


# Stage 4


@lab.test("lost-output", 4)
def lost_map_output(bench: Bench) -> None:
    """When a worker fails, its completed maps are revoked promptly and run again.

    A map's output lies on its worker's own disk (section 3.3 of the paper). Say Revoke, and make
    the task idle. Count its counters once, however often it is committed.
    """
    job = scenario(bench, machines=3, maps=9, reduces=2, map_s=12, map_slots=1)
    row = job.rehearse(MAP)[0]
    prompt = revokes_within(job.timing.timeout_s, Loss, "fell silent")
    job.run(prompt, faults=[Loss(row.worker, at_s=row.committed_s + 0.5)])


@lab.test("lost-output", 4)
def lost_in_the_shuffle(bench: Bench) -> None:
    """A reduce that was told of an output that is then lost gets the new one.

    A running reduce knows only the outputs that you have sent it. Announce the new output to it,
    or Kill it and run it again once the maps are done.
    """
    for reduces in (1, 3):
        job = scenario(bench, maps=6, reduces=reduces)
        maps = job.rehearse(MAP)
        # With one map to go, so that the reduces start before the loss can be noticed.
        for worker in sorted({row.worker for row in maps[:-1]} - {maps[-1].worker})[-2:]:
            job.run(faults=[Loss(worker, at_s=maps[-1].committed_s - 0.01)])


@lab.test("lost-output", 4)
def lost_reducer(bench: Bench) -> None:
    """A reduce whose worker fails is run again, with the maps that were lost with it.

    The job can go back from the reduce phase to the map phase. Work out the phase from the tasks'
    states each time, and do not keep it in a variable that only moves forward.
    """
    job = scenario(bench, machines=3, maps=6, reduces=2, reduce_s=20)
    for row in job.rehearse(REDUCE):
        job.run(faults=[Loss(row.worker, at_s=row.committed_s - 1)])


@lab.test("lost-output", 4)
def keeps_finished_work(bench: Bench) -> None:
    """A failure costs only what was lost: no committed reduce, and no other worker's map.

    A reduce's output is in the shared store, and so is a map's when R = 0. Only the map output
    that reduces still have to fetch dies with its worker.
    """
    for kind, reduces in ((REDUCE, 7), (MAP, 0)):
        job = scenario(bench, 3, 7, reduces, map_s=15, reduce_s=20, map_slots=1)
        row = job.rehearse(kind)[0]
        job.run(keeps_what_survives, faults=[Loss(row.worker, at_s=row.committed_s + 0.5)])


# Stage 5


@lab.test("messages", 4)
def duplicate_reports(bench: Bench) -> None:
    """A report that comes twice counts once.

    Act on Done and Failed only if you are still waiting for that very attempt.
    """
    echo = Messages(300.0, duplicated=1.0, delay_s=3.0)
    scenario(bench).run(runs_each_once, faults=[echo])
    scenario(bench, machines=2, maps=3, reduces=1, failures=[3]).run(faults=[echo])


@lab.test("messages", 4)
def late_reports(bench: Bench) -> None:
    """A report from an attempt that was given up does not disturb its successor.

    Compare attempts, not tasks: while map-3.2 runs, a Done for map-3.1 says nothing of it.
    """
    job = scenario(bench, machines=3, maps=4, reduces=2, map_s=8)
    row = job.rehearse(MAP)[0]
    for beyond_s in (5.0, 9.0, 17.0):
        lasts_s = job.timing.timeout_s + beyond_s
        deaf = Messages(lasts_s, lost=1.0, machine=row.worker, at_s=row.assigned_s + 1)
        job.run(faults=[deaf])


@lab.test("messages", 3)
def lost_orders(bench: Bench) -> None:
    """A Run that never arrives does not hang the job.

    The worker is alive, so its timeout will not help. Give up an attempt that heartbeats have not
    listed for timeout_s.
    """
    job = scenario(bench, machines=2, maps=6, reduces=2)
    for kind in (MAP, REDUCE):
        row = max(job.rehearse(kind), key=lambda row: row.assigned_s)
        # The event that the master answers is already on its way, and the answer is lost.
        job.run(faults=[Messages(0.5, lost=1.0, at_s=max(0.0, row.assigned_s - 0.0005))])


@lab.test("messages", 3)
def slow_messages(bench: Bench) -> None:
    """Messages that are late by less than `timeout_s`, and out of order, cost no work.

    A heartbeat that was sent before your Run arrived does not list the attempt. One such heartbeat
    is no reason to give it up.
    """
    job = scenario(bench, timing=Timing(timeout_s=14.0, stall_s=80))
    job.run(runs_each_once, faults=[Messages(300.0, late=0.7, delay_s=3.0)])


def kills_strays(run: Run) -> Iterator[Finding]:
    trace = run.trace
    for began_s, fault in struck(trace, Messages):
        due_s = began_s + fault.duration_s + prompt_s(trace)
        for row in trace.attempts().values():
            if (
                row.killed
                and row.killed.t < due_s - prompt_s(trace)
                and row.ended
                and row.ended.t > due_s
            ):
                yield Finding(
                    f"{row.attempt} still holds a slot on {row.worker}, whose heartbeats list it. "
                    f"The Kill at {row.killed.t:.0f} s was lost.",
                    due_s,
                )


@lab.test("messages", 3)
def stray_attempts(bench: Bench) -> None:
    """An attempt that was given up, and that a heartbeat still lists, is killed promptly.

    Kill can be lost like any message. Send it again whenever a heartbeat lists an attempt that
    you are not waiting for.
    """
    job = scenario(bench, machines=2, maps=3, reduces=1, map_s=60)
    row = job.rehearse(MAP)[0]
    lasts_s = job.timing.timeout_s + 8
    job.run(
        kills_strays,
        faults=[Messages(lasts_s, lost=1.0, machine=row.worker, at_s=row.assigned_s + 1)],
    )


# Stage 6


@lab.test("restarts", 4)
def quick_restart(bench: Bench) -> None:
    """A worker that restarts before its timeout has its completed maps revoked promptly.

    It never fell silent for long, but its disk is empty. Its heartbeats have a higher incarnation.
    """
    job = scenario(bench, machines=3, maps=9, reduces=2, map_s=12, map_slots=1)
    row = job.rehearse(MAP)[0]
    restart = Crash(row.worker, 1.0, at_s=row.committed_s + 0.5)
    job.run(revokes_within(1.0, Crash, "restarted"), keeps_what_survives, faults=[restart])


@never_reruns
def keeps_the_new_life(row: AttemptRow, trace: Trace) -> str | None:
    settled_s = max((t + 1 + prompt_s(trace) for t, _ in struck(trace, Crash)), default=0.0)
    if row.kind == MAP and row.assigned_s > settled_s:
        return "belonged to its worker's latest incarnation, which was alive"
    return None


@lab.test("restarts", 3)
def voice_from_the_past(bench: Bench) -> None:
    """A late heartbeat from an earlier incarnation is not taken for a restart.

    Incarnations only grow. Ignore a heartbeat with a lower one than you have seen.
    """
    job = scenario(bench, machines=2, maps=14, reduces=1, map_s=9, map_slots=1)
    echo = Messages(12.0, duplicated=1.0, delay_s=60.0, machine=0)
    job.run(keeps_the_new_life, faults=[echo, Crash(0, 1.0, at_s=12.5)])


@lab.test("restarts", 3)
def return_of_a_worker(bench: Bench) -> None:
    """A worker that was given up and speaks again is given work, restarted or not.

    A heartbeat from a failed worker is a worker joining, with all its slots free.
    """
    job = scenario(bench, machines=1, maps=4, reduces=2)
    lasts_s = job.timing.timeout_s + 8
    job.run(faults=[Crash(0, lasts_s, at_fraction=0.4)])
    job.run(faults=[Pause(0, lasts_s, at_fraction=0.4)])


# Stage 7


def answers_fetch_failures(run: Run) -> Iterator[Finding]:
    trace = run.trace
    rows, timeout_s = trace.attempts(), trace.header.spec.timing.timeout_s
    for exchange in trace.of(Exchange):
        report = exchange.event
        if isinstance(report, FetchFailed) and str(report.outputs[0]) in rows:
            due_s = exchange.t + timeout_s + prompt_s(trace)
            reducer, source = rows[str(report.attempt)], rows[str(report.outputs[0])]
            acts = (reducer.killed, source.revoked)
            if due_s < trace.duration_s and not any(act and act.t <= due_s for act in acts):
                yield Finding(
                    f"{reducer.attempt} has said since {exchange.t:.0f} s that it cannot fetch "
                    f"{source.attempt}, and the master has done nothing about it.",
                    due_s,
                )
    for source in rows.values():
        reports = [
            exchange
            for exchange in trace.of(Exchange)
            if isinstance(exchange.event, FetchFailed)
            and source.attempt in map(str, exchange.event.outputs)
        ]
        if not source.revoked and len({exchange.event.attempt for exchange in reports}) > 3:
            text = (
                f"Four reduce attempts could not fetch {source.attempt}, and it was never revoked."
            )
            yield Finding(text, reports[-1].t)


@lab.test("partitions", 4)
def unreachable_output(bench: Bench) -> None:
    """An output that a reduce cannot fetch is made again, though its worker sends heartbeats.

    Only FetchFailed tells you. Revoke each output that it names, if that very attempt is still
    its task's commit.
    """
    for reduces in (1, 3):
        job = scenario(bench, machines=3, maps=5, reduces=reduces)
        maps, first = job.rehearse(MAP), job.rehearse(REDUCE)[0]
        row = next((row for row in reversed(maps) if row.worker != first.worker), maps[-1])
        cut = Partition((row.worker,), 100.0, from_master=False, at_s=row.committed_s - 0.01)
        job.run(answers_fetch_failures, faults=[cut], events=True)


@lab.test("partitions", 3)
def unreachable_input(bench: Bench) -> None:
    """Failures that are a machine's or the network's never count towards `max_attempts`.

    A Failed event with by_user=False says nothing of the job's code. Just run the task again.
    """
    job = scenario(bench, machines=3, maps=6, reduces=1, replicas=1)
    job.run(faults=[Partition((machine,), 30.0, from_master=False) for machine in range(2)])


@lab.test("partitions", 3)
def cut_off(bench: Bench) -> None:
    """The job survives workers that are cut off from the master, go on working, and return.

    To the master this is a failure and then a join, with late reports and stray attempts.
    """
    job = scenario(bench)
    for fraction in (0.2, 0.6, 0.8):
        side = tuple(bench.rng.sample(range(4), 2))
        job.run(faults=[Partition(side, job.timing.timeout_s * 2, at_fraction=fraction)])


# All together


@lab.test("everything", 4)
def crashes(bench: Bench) -> None:
    """The answer is right however often workers crash.

    Read the story of the one task that went wrong: the faults shown are all that it takes.
    """
    for _ in range(8):
        job = scenario(bench, index=bench.rng.random() < 0.5)
        kinds = ["crash", "loss", "rack-outage"]
        job.run(faults=random_faults(job.cluster, bench.rng.getrandbits(32), 40, kinds))


@lab.test("everything", 4)
def storm(bench: Bench) -> None:
    """The answer is right under any mix of crashes, pauses, partitions and bad messages.

    Read the story of the one task that went wrong: the faults shown are all that it takes.
    """
    rng, kinds = bench.rng, [kind for kind in KINDS if kind != "master-crash"]
    for _ in range(30):
        shape = rng.randint(1, 5), rng.randint(1, 7), rng.choice([0, 1, 1, 2, 3])
        job = scenario(bench, *shape, map_slots=rng.randint(1, 2), reduce_slots=rng.randint(1, 2))
        job.run(faults=random_faults(job.cluster, rng.getrandbits(32), 30, kinds))
