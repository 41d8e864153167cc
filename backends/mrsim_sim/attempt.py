"""One attempt on a simulated machine. Each step reads top to bottom as what the attempt does.

A step is a generator, as a SimPy process is: it yields each operation that it waits for, and is
sent whether that worked. `_resume` runs it, and not `env.process`, which queues an event for each
start, wake-up and end. With those, a sort of 2,000 maps took 9% more instructions.

An aborted step is never resumed, and has no `finally`: a crashed machine cleans nothing up.
"""

from collections.abc import Callable, Collection, Generator
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal, Protocol

from mrsim.cluster.blocks import output_holders
from mrsim.core.messages import Report
from mrsim.core.names import Attempt, JobSpec
from mrsim.core.steps import Crashed, Fetch, Fetched, Finished, Outcome, StartMap, StartReduce
from mrsim.datapath.receipt import Receipt
from mrsim.runtime.receipts import finished, out_of_reach, progress_marks
from mrsim.trace.records import Activity, Ended, Locality, Span
from mrsim.usercode.errors import TaskError
from mrsim_sim.cpu import Computation
from mrsim_sim.hardware import Copy, Hardware
from mrsim_sim.machine import SimMachine, StoredOutputs
from mrsim_sim.network.flows import Flow
from mrsim_sim.operations import Delay, Operation
from mrsim_sim.times import Variation
from mrsim_sim.work import Work

if TYPE_CHECKING:
    from mrsim_sim.fetch.merged import MergedShuffle

WholeStep = Generator[Operation, bool, Outcome]
PartOfStep = Generator[Operation, bool, None]


class FetchOperation(Operation, Protocol):
    @property
    def failed(self) -> Collection[int]:
        """Once it has ended: the log positions of the outputs that it could not copy."""


FetchModel = Callable[[SimMachine, Fetch], FetchOperation]


@dataclass(eq=False, slots=True)
class SimJob:
    """What all attempts of one job share."""

    hardware: Hardware
    spec: JobSpec
    seed: int
    work: Work
    variation: Variation
    fetch: FetchModel
    stored: StoredOutputs
    record: Callable[[Ended], None]
    report: Callable[[str, Report], None]  # sends a machine's message to the job's master
    submitted_s: float = 0.0  # its trace counts from then
    shuffle: "MergedShuffle | None" = None


class SimAttempt:
    __slots__ = (
        "_activity", "_attempt", "_env", "_from", "_hardware", "_job", "_last_done", "_locality",
        "_machine", "_operation", "_running", "_since_s", "_spans", "_step", "_tell_worker", "_to",
    )  # fmt: skip

    def __init__(
        self,
        job: SimJob,
        machine: SimMachine,
        attempt: Attempt,
        running: dict[Attempt, "SimAttempt"],
        tell_worker: Callable[[Outcome], None],
    ) -> None:
        """It lists itself in `running`, its worker's table, until it ends."""
        self._job, self._hardware, self._env = job, job.hardware, job.hardware.env
        self._machine, self._attempt = machine, attempt
        self._running, self._tell_worker = running, tell_worker
        running[attempt] = self
        self._locality: Locality | None = None
        self._spans: list[Span] = []
        self._activity: Activity | None = None
        self._last_done: Activity | None = None  # that of the last span
        self._since_s = 0.0
        self._step: WholeStep | None = None
        self._operation: Operation | None = None
        self._from, self._to = 0.0, 0.0  # the step's progress before and after the operation

    def begin(self, step: StartMap | Fetch | StartReduce) -> None:
        if type(step) is Fetch:
            self._step = self._fetch(step)
        else:
            self._step = self._map(step) if type(step) is StartMap else self._reduce(step)
        self._resume(None)

    def progress(self) -> float:
        if self._operation is None:
            return 0.0
        return self._from + (self._to - self._from) * self._operation.progress()

    def abort(self, outcome: Literal["killed", "lost"]) -> None:
        if self._operation:
            self._operation.cancel()
        self._step = self._operation = None
        spans = self._close_spans()
        self._end(Ended(self._now(), str(self._attempt), outcome, spans, self._locality))

    # The three steps

    def _map(self, step: StartMap) -> WholeStep:
        job, work, machine = self._job, self._job.work, self._machine
        size = work.split_bytes(self._attempt.task.index) * work.scaling.input
        cpu_s = out = 0.0
        factor = job.variation.factor(self._attempt)
        try:
            receipt = work.map(step)
            out = receipt.bytes_out * work.scaling.shuffle
            cpu_s = receipt.map_s(work.cost) * factor
            if work.is_timed:
                cpu_s = self._rest_of_time_s(self._hardware.cluster.task_startup_s, size + out)
            failure = None
        except TaskError as error:
            failure = error
        disk = machine.spec.disk_bytes_per_s
        read, computed = progress_marks(size / disk, cpu_s, out / disk)
        yield from self._start_up()
        self._doing("read", 0.0, read)
        holders = job.spec.holders(self._attempt.task.index) or (machine.name,)
        while source := self._nearest(holders):
            if (yield self._read_split(source, size)):
                break
        else:
            return self._fail(out_of_reach(holders))
        if failure:
            return self._fail(str(failure), failure)
        yield from self._compute(cpu_s + receipt.map_fixed_s(work.cost) * factor, read, computed)
        self._doing("write", computed, 1.0)
        if job.spec.reduces:
            yield Flow(self._hardware.flows, out, machine.own_disk)
        else:
            yield from self._write_output(out)
        job.stored[machine][self._attempt] = receipt.bytes_out
        return self._finish(receipt, size, out)

    def _fetch(self, step: Fetch) -> WholeStep:
        if self._activity is None:  # a reduce's first step
            yield from self._start_up()
        self._doing("shuffle", 0.0, 1.0)
        fetch = self._job.fetch(self._machine, step)
        yield fetch
        self._doing("wait", 0.0, 0.0)
        return Fetched(self._attempt, frozenset(fetch.failed))

    def _reduce(self, step: StartReduce) -> WholeStep:
        work, maps = self._job.work, self._job.spec.maps
        try:
            receipt, reruns = work.reduce(step)
        except TaskError as error:
            yield Delay(self._env, 0)  # the worker must not get an outcome while it hands out steps
            return self._fail(str(error), error)
        size, out = receipt.bytes_in * work.scaling.shuffle, receipt.bytes_out * work.scaling.output
        factor = self._job.variation.factor(self._attempt)
        cpu_s, fixed_s = receipt.reduce_s(work.cost), receipt.reduce_fixed_s(work.cost, maps)
        if work.is_timed:
            cpu_s, factor = self._rest_of_time_s(0, size + out), 1.0
        disk = self._machine.spec.disk_bytes_per_s
        read, computed = progress_marks(size / disk, cpu_s * factor, out / disk)
        self._doing("read", 0.0, read)
        yield Flow(self._hardware.flows, size, self._machine.own_disk)
        yield from self._compute((cpu_s + fixed_s) * factor, read, computed)
        self._doing("write", computed, 1.0)
        yield from self._write_output(out)
        return self._finish(receipt, size, out, maps, reruns)

    # Their parts

    def _start_up(self) -> PartOfStep:
        self._doing("startup", 0.0, 0.0)
        yield Delay(self._env, self._hardware.cluster.task_startup_s)
        if overheads := self._hardware.overheads:
            yield Computation(self._machine.worker_cpu, overheads.task_s)

    def _nearest(self, names: tuple[str, ...]) -> SimMachine | None:
        """The machine itself, or else one in its rack, or else any that it can reach."""
        hardware, machine = self._hardware, self._machine
        if machine.name in names:
            return machine
        reachable = (m for name in names if hardware.reaches(machine, m := hardware.by_name[name]))
        return min(reachable, key=lambda other: other.rack != machine.rack, default=None)

    def _read_split(self, source: SimMachine, size: float) -> Operation:
        hardware, machine = self._hardware, self._machine
        if source is machine:
            self._locality = "node"
            return Flow(hardware.flows, size, machine.own_disk, "input")
        self._locality = "rack" if source.rack == machine.rack else "remote"
        if hardware.overheads:
            return hardware.download(machine, source, size, "input")
        return Copy(hardware, machine, [source, machine], [source], size, "input")

    def _compute(self, cpu_s: float, start: float, end: float) -> PartOfStep:
        """The job's code needs a runner. One that is killed with its attempt is not idle again."""
        machine = self._machine
        if machine.idle_runners:
            machine.idle_runners -= 1
        elif overheads := self._hardware.overheads:
            self._doing("startup", start, start)
            yield Computation(machine.starting_cpu, overheads.runner_start_s)
        self._doing("compute", start, end)
        yield Computation(machine.timed_cpu if self._job.work.is_timed else machine.cpu, cpu_s)
        machine.idle_runners += 1

    def _rest_of_time_s(self, spent_s: float, disk_bytes: float) -> float:
        """The CPU time with which a task takes as long as was measured, if its disk is idle."""
        job, disk_s = self._job, disk_bytes / self._machine.spec.disk_bytes_per_s
        rest_s = job.work.measured_s(self._attempt.task) - spent_s - disk_s
        return max(0.0, rest_s) * job.variation.factor(self._attempt)

    def _write_output(self, size: float) -> PartOfStep:
        """Through a pipeline of replicas, and through a new one if a machine in it goes away."""
        hardware, machine = self._hardware, self._machine
        if hardware.overheads:  # real workers send their output to the master instead
            yield Computation(machine.worker_cpu, hardware.overheads.output_s)
            yield hardware.upload(machine, size)
            return
        while True:
            holders = self._replicas()
            if (yield Copy(hardware, machine, holders, holders, size, "output")):
                return

    def _replicas(self) -> list[SimMachine]:
        """This machine, and enough others that it can reach."""
        hardware, machine = self._hardware, self._machine
        names = output_holders(hardware.names, machine.name, self._job.seed, self._attempt)
        others = (m for name in names if hardware.reaches(machine, m := hardware.by_name[name]))
        return [machine, *islice(others, hardware.cluster.output_replicas - 1)]

    # The end of a step

    def _resume(self, worked: Any) -> None:
        assert self._step is not None
        try:
            self._operation = self._step.send(worked)
        except StopIteration as end:
            outcome = end.value
        else:
            self._operation.start(self._resume)
            return
        # Not in the handler: the user's code may run next, and its traceback would show this.
        self._step = self._operation = None
        self._tell_worker(outcome)

    def _finish(
        self,
        receipt: Receipt,
        bytes_in: float,
        bytes_out: float,
        maps_read: int = 0,
        reruns_read: tuple[str, ...] | None = None,
    ) -> Finished:
        work, attempt = self._job.work, self._attempt
        ended = finished(self._now(), attempt, receipt)
        ended.bytes_in, ended.bytes_out = bytes_in, bytes_out
        ended.spans, ended.locality = self._close_spans(), self._locality
        ended.maps_read, ended.reruns_read = maps_read, reruns_read
        ended.log = work.deliver(attempt)
        self._end(ended)
        sizes, scale = receipt.partition_bytes, work.scaling.shuffle
        if sizes and scale != 1:
            sizes = tuple([round(size * scale) for size in sizes])
        return Finished(attempt, receipt.counters, receipt.digest, sizes)

    def _fail(self, message: str, cause: TaskError | None = None) -> Crashed:
        """Either the user's code raised `cause`, or a map could reach no replica of its split."""
        by_user, attempt = cause is not None, self._attempt
        ended = Ended(self._now(), str(attempt), "failed", self._close_spans(), self._locality)
        ended.error, ended.by_user, ended.no_replica = message, by_user, not by_user
        ended.log = self._job.work.deliver(attempt)
        self._end(ended)
        return Crashed(attempt, message, by_user, cause.record if cause else None)

    def _end(self, record: Ended) -> None:
        del self._running[self._attempt]
        self._job.record(record)

    # The spans of its line in the trace

    def _now(self) -> float:
        return self._env.now - self._job.submitted_s

    def _doing(self, activity: Activity | None, start: float, end: float) -> None:
        """From now on it does `activity`, which takes its progress from `start` to `end`."""
        now = self._env.now - self._job.submitted_s
        if now > self._since_s:
            if done := self._activity:
                since_s = self._spans.pop()[1] if done == self._last_done else self._since_s
                self._spans.append((done, since_s, now))
                self._last_done = done
            self._since_s = now
        self._activity, self._from, self._to = activity, start, end

    def _close_spans(self) -> tuple[Span, ...]:
        self._doing(None, 0.0, 0.0)
        return tuple(self._spans)
