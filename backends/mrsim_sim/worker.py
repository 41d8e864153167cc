"""A simulated machine's worker process: it runs a `Worker` for each job, anew after a crash."""

from collections.abc import Callable
from typing import Literal

from mrsim.core.messages import Order, Report, Run
from mrsim.core.names import MAP, REDUCE, Attempt, Kind
from mrsim.core.steps import Beat, Fetch, Outcome, StartMap, StartReduce, Step, Stop
from mrsim.core.worker import Worker
from mrsim_sim.attempt import SimAttempt, SimJob
from mrsim_sim.cpu import Computation
from mrsim_sim.hardware import Hardware
from mrsim_sim.machine import SimMachine

Sent = tuple["SimWorker", int, Order, SimJob]  # an order, for one life of a worker and one job


class SimWorker:
    __slots__ = (
        "_restart", "_runners", "backlog", "free", "hardware", "incarnation", "jobs", "lacking",
        "machine", "message_s", "on_restart",
    )  # fmt: skip

    def __init__(self, hardware: Hardware, machine: SimMachine, runners: int) -> None:
        """`runners` is how many processes for jobs' code it starts with."""
        self.hardware, self.machine, self._runners = hardware, machine, runners
        self.message_s = hardware.overheads.message_s if hardware.overheads else 0.0
        self.incarnation = 0
        self.jobs: dict[SimJob, JobOnMachine] = {}
        self.backlog: list[tuple[JobOnMachine, Order | Outcome]] = []  # arrived during a pause
        self.lacking: dict[JobOnMachine, None] = {}  # those with an attempt that awaits a slot
        self._restart: Computation | None = None
        self.on_restart: Callable[[], None] = lambda: None
        self._start()  # before the job is submitted, so it takes no time

    def beat(self, job: SimJob) -> None:
        machine = self.machine
        if machine.up and not machine.paused:
            if self.message_s:
                self.spend_on_message()
            part = self.jobs.get(job) or self.join(job)
            if part.attempts or part.worker.busy:
                progress = {}
                for name, attempt in part.attempts.items():
                    progress[name] = attempt.progress()
                part.tell(Beat(progress))
            else:
                job.report(machine.name, part.worker.idle_heartbeat)

    def join(self, job: SimJob) -> "JobOnMachine":
        part = self.jobs[job] = JobOnMachine(self, job)
        return part

    def spend_on_message(self) -> None:
        """On a calibrated cluster it takes CPU time from the tasks, but nothing waits for it."""
        Computation(self.machine.worker_cpu, self.message_s).start(lambda _: None)

    def end_job(self, job: SimJob) -> None:
        if part := self.jobs.pop(job, None):
            part.end("killed")
            self.lacking.pop(part, None)
        self.use_free_slots()

    def use_free_slots(self) -> None:
        for part in list(self.lacking) if not self.machine.paused else ():
            part.carry_out(part.worker.use_free_slots())
            if not part.worker.lacks_slots:
                del self.lacking[part]

    def apply_conditions(self) -> None:
        """Crash, restart, pause or go on, as the faults now under way demand."""
        hardware, machine = self.hardware, self.machine
        down = hardware.conditions.down(machine.name)
        if down:
            self._crash()
        hardware.apply_conditions(machine)
        if not (down or machine.up or self._restart):
            if overheads := hardware.overheads:
                cpu_s = overheads.worker_start_s + overheads.runner_start_s
                self._restart = Computation(machine.starting_cpu, cpu_s)
                self._restart.start(self._restarted)
            else:
                self._start()
        while self.backlog and not machine.paused:
            part, event = self.backlog.pop(0)
            if part.job in self.jobs:
                part.tell(event)
        self.use_free_slots()

    def _crash(self) -> None:
        if self._restart:
            self._restart.cancel()
            self._restart = None
        self.machine.up = False
        for job, part in self.jobs.items():
            job.stored.pop(self.machine, None)
            part.end("lost")
        self.jobs, self.backlog, self.lacking = {}, [], {}

    def _restarted(self, _: bool) -> None:
        self._restart = None
        self._start()
        self.on_restart()

    def _start(self) -> None:
        machine = self.machine
        self.incarnation += 1
        self.free: dict[Kind, int] = {
            MAP: machine.spec.map_slots,
            REDUCE: machine.spec.reduce_slots,
        }
        machine.up = True
        machine.idle_runners = min(machine.spec.map_slots, self._runners)


class JobOnMachine:
    """One job's `Worker` on a machine, with its attempts."""

    __slots__ = ("_env", "_machine", "_process", "attempts", "job", "worker")

    def __init__(self, process: SimWorker, job: SimJob) -> None:
        self._process, self.job = process, job
        machine = self._machine = process.machine
        self._env = process.hardware.env
        self.attempts: dict[Attempt, SimAttempt] = {}
        who = machine.name, process.incarnation, machine.rack
        slots = machine.spec.map_slots, machine.spec.reduce_slots
        self.worker = Worker(*who, *slots, job.spec.maps, job.spec.timing, process.free)

    def tell(self, event: Order | Outcome) -> None:
        """Give the `Worker` an event, and do what it asks."""
        process = self._process
        if self._machine.paused:
            process.backlog.append((self, event))
            return
        if steps := self.worker.handle(self._env.now, event):
            self.carry_out(steps)
        elif type(event) is Run and self.worker.lacks_slots:
            process.lacking[self] = None
        if process.lacking:
            process.use_free_slots()

    def carry_out(self, steps: list[Step | Report]) -> None:
        for step in steps:
            if type(step) is Fetch or type(step) is StartMap or type(step) is StartReduce:
                (self.attempts.get(step.attempt) or self._new(step.attempt)).begin(step)
            elif type(step) is not Stop:
                self.job.report(self._machine.name, step)
            elif step.attempt in self.attempts:
                self.attempts[step.attempt].abort("killed")

    def _new(self, attempt: Attempt) -> SimAttempt:
        return SimAttempt(self.job, self._machine, attempt, self.attempts, self.tell)

    def end(self, outcome: Literal["killed", "lost"]) -> None:
        for attempt in list(self.attempts.values()):
            attempt.abort(outcome)
        self.worker.give_up_slots()
