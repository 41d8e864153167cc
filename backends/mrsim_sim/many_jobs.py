"""A queue of jobs on one cluster. Its cost follows the work, not the machines or the hours.

A machine sends a job heartbeats only while it holds an attempt of that job. A machine that no
fault touches sends none besides: the allocator is told that it is steady, and takes them as heard.
Between jobs, the clock jumps to the next arrival.
"""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from functools import partial

import simpy

from mrsim.cluster.faults import Fault
from mrsim.core.messages import Heartbeat, Report, Tick
from mrsim.errors import MrsimError
from mrsim.jobs.cost import Cost
from mrsim.queueing.driver import ActiveJob, QueueDriver, QueueMail
from mrsim.runtime.driver import Driver
from mrsim_sim.attempt import SimJob
from mrsim_sim.limits import MAX_HEARTBEATS, check_queue
from mrsim_sim.machine import SimMachine
from mrsim_sim.work import RealWork, Work
from mrsim_sim.worker import Sent, SimWorker
from mrsim_sim.world import Process, World


@dataclass
class Admitted:
    job: SimJob
    files: ExitStack
    workers: dict[SimWorker, None] = field(default_factory=dict)  # that were sent its orders


class ManyJobs(World):
    def __init__(
        self,
        queue: QueueDriver,
        open_work: Callable[[Driver], AbstractContextManager[Work]],
        merged: bool,
    ) -> None:
        cluster, settings = queue.cluster, queue.settings
        check_queue((job.work for job in queue.jobs), cluster, settings.scale or 1)
        runners = max(machine.map_slots for machine in cluster.machines)
        super().__init__(cluster, settings.seed, Cost(), queue, runners)
        self._queue, self._open_work = queue, open_work
        self._heartbeat_s = cluster.timing.heartbeat_s
        if merged:
            self._merge_flows(0, self._flow_tick_s)
        self._admitted: dict[ActiveJob, Admitted] = {}
        self._busy: dict[tuple[SimWorker, SimJob], None] = {}  # who may owe a job a heartbeat
        self._unsteady: dict[str, SimWorker] = dict(self.workers)
        self._alarm: simpy.Event | None = None  # wakes the heartbeats
        self._job_ended = self.env.event()
        self._beats = 0
        for worker in self.workers.values():
            worker.on_restart = self._wake

    def run(self) -> None:
        try:
            self._run(lambda: not self._queue.over, self._arrivals(), self._heartbeats())
        finally:
            for admitted in self._admitted.values():
                admitted.files.close()

    def _flow_tick_s(self, now: float) -> float:
        """Half a heartbeat, or as many of those as pass before the next job arrives."""
        tick_s = self._heartbeat_s / 2
        idle_s = 0.0 if self._admitted else self._queue.next_arrival_s - now
        return tick_s * max(1, idle_s // tick_s) if idle_s < math.inf else tick_s

    # Jobs

    def _arrivals(self) -> Process:
        env, queue = self.env, self._queue
        for name, worker in self.workers.items():
            if not self.hardware.conditions.hinders_heartbeats(name):
                self._hear(_heartbeat(worker))
        while not queue.over:
            if (at_s := queue.next_arrival_s) == math.inf:
                yield self._job_ended
                continue
            yield env.timeout(max(0.0, at_s - env.now))
            while env.now < at_s:  # by a rounding error, which would make the job's clock negative
                yield env.timeout(at_s - env.now)
            self._admit(queue.admit(env.now))
            self._wake()

    def _admit(self, active: ActiveJob) -> None:
        files, queue = ExitStack(), self._queue
        if active.driver.verdict:  # its output folder or its master could not be made
            self._act(queue.start(self.env.now, active))
            return
        try:
            work = files.enter_context(self._open_work(active.driver))
        except MrsimError as error:
            self._act(queue.fail(self.env.now, active, str(error)))
            return
        if isinstance(work, RealWork):
            work.on_timeout = partial(self._fail_soon, active)
        read = partial(self._tell_master, active)
        job = self._add_job(active.driver, work, read, active.submitted_s)
        self._admitted[active] = Admitted(job, files)
        self._act(queue.start(self.env.now, active))

    def _fail_soon(self, active: ActiveJob, error: Exception) -> None:
        """Not at once, since one of its attempts is in the middle of a step."""
        self.env.after(0, lambda _: self._act(self._queue.fail(self.env.now, active, str(error))))

    def _close(self, active: ActiveJob) -> None:
        if admitted := self._admitted.pop(active, None):
            job = admitted.job
            self._remove_job(job, admitted.workers)
            if job.shuffle:
                for outputs in job.shuffle.indexes.values():
                    job.shuffle.flows.forget(outputs)
            admitted.files.close()
        self._queue.close(active, model=self.hardware.flows.name)
        ended, self._job_ended = self._job_ended, self.env.event()
        ended.succeed()

    # Messages

    def _tell_master(self, active: ActiveJob, report: Report) -> None:
        self._answer(self._queue.handle(self.env.now, active, report))

    def _tick(self, tick: Tick) -> None:
        self._answer(self._queue.tick(self.env.now))

    def _hear(self, beat: Heartbeat) -> None:
        """A machine's own heartbeat, which is for no job."""
        hindered = self.hardware.conditions.hinders_heartbeats(beat.worker)
        if steady := not hindered and beat.incarnation == self.workers[beat.worker].incarnation:
            self._unsteady.pop(beat.worker, None)
        self._answer(self._queue.hear(self.env.now, beat, steady))

    def _answer(self, mail: QueueMail) -> None:
        if mail or self._queue.ended:
            self._act(mail)

    def _restart_master(self) -> None:
        self._act(self._queue.restart_master(self.env.now))

    def _act(self, mail: QueueMail) -> None:
        for active, name, order in mail:
            admitted = self._admitted[active]
            admitted.workers[self.workers[name]] = None
            self._send(admitted.job, [(name, order)])
        while self._queue.ended:
            self._close(self._queue.ended.pop(0))
        self._begin_faults()

    def _hand_over(self, sent: Sent) -> None:
        worker, _, _, job = sent
        if job in self._jobs:
            self._busy[worker, job] = None
            super()._hand_over(sent)

    # Heartbeats

    def _heartbeats(self) -> Process:
        """They fall on multiples of `heartbeat_s`."""
        env, queue, number = self.env, self._queue, 0
        while True:
            down = (not w.machine.up and not queue.is_alive(n) for n, w in self._unsteady.items())
            if not self._admitted and all(down):
                self._alarm = env.event()
                yield self._alarm
            number = max(number + 1, math.ceil(env.now / self._heartbeat_s))
            yield env.timeout(max(0.0, number * self._heartbeat_s - env.now))
            yield from self._beat_and_tick()

    def _beat(self) -> None:
        for name, worker in self._unsteady.items():
            if worker.machine.up and not worker.machine.paused:
                self._messenger.send(self._in_turn(self._hear), name, _heartbeat(worker))
        for worker, job in list(self._busy):
            part = worker.jobs.get(job)
            if part and (part.worker.busy or worker.machine.paused):
                worker.beat(job)
            else:
                del self._busy[worker, job]
        self._beats += 1 + len(self._unsteady) + len(self._busy)
        if self._beats > MAX_HEARTBEATS:
            raise MrsimError(
                f"After {self.env.now:,.0f} simulated seconds the queue is past the limit of "
                f"{MAX_HEARTBEATS:,} heartbeats. Run fewer jobs with --first, or raise "
                "--heartbeat-s."
            )

    def _wake(self) -> None:
        if self._alarm:
            self._alarm.succeed()
            self._alarm = None

    def _change(self, fault: Fault, active: bool) -> list[SimMachine]:
        suspects = super()._change(fault, active)
        if active and fault.effect != "slow":
            last_beat_s = self.env.now // self._heartbeat_s * self._heartbeat_s
            for name, worker in self.workers.items():
                if self.hardware.conditions.hinders_heartbeats(name):
                    self._unsteady[name] = worker
                    self._queue.end_steady(name, last_beat_s + self.hardware.cluster.latency_s)
        self._wake()
        return suspects


def _heartbeat(worker: SimWorker) -> Heartbeat:
    spec = worker.machine.spec
    slots = spec.map_slots, spec.reduce_slots
    return Heartbeat(spec.name, worker.incarnation, spec.rack, *slots, ())
