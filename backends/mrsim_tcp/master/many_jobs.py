"""A queue of jobs on the same workers, under the `QueueDriver` and its allocator.

When a job arrives, each worker fetches its program and its blocks of input, while the other jobs
go on. Then the job's master starts to get offers of slots. When it has ended, the workers drop
its files, and its output is published in another thread, so that no heartbeat waits for that.

An emulation skips the time between jobs. So its clock can run slowly while there are any, and
magnifies the real delays of small jobs less.
"""

import asyncio
import math
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from mrsim.core.messages import Heartbeat, Report
from mrsim.errors import MrsimError
from mrsim.queueing.driver import ActiveJob, QueueDriver, QueueMail
from mrsim.runtime.description import Description
from mrsim.runtime.driver import Driver
from mrsim.trace.records import Emulation
from mrsim_tcp.master.connection import WorkerConnection
from mrsim_tcp.master.job import MasterJob, packed_program
from mrsim_tcp.master.loop import MasterLoop
from mrsim_tcp.master.pool import WorkerPool
from mrsim_tcp.net import wire
from mrsim_tcp.net.channel import until_set
from mrsim_tcp.settings import tcp_settings

_LEAST_PATIENCE_S = 1.0  # for a silent worker to get a job ready, on however fast a clock
_LOOK_S = 0.05  # between two looks at whether the next job is due


@dataclass
class _AdmittedJob:
    active: ActiveJob  # as the queue knows it
    on_workers: MasterJob
    unready: set[WorkerConnection] | None  # while the workers are getting it ready
    changed: asyncio.Event = field(default_factory=asyncio.Event)


class ManyJobsLoop(MasterLoop[QueueMail]):
    shared = True

    def __init__(
        self,
        pool: WorkerPool,
        queue: QueueDriver,
        emulation: Emulation | None,
        on_start: Callable[[MasterJob], None],
    ) -> None:
        settings = tcp_settings(queue.settings)
        super().__init__(pool, queue, queue.cluster, settings, queue.faults, emulation)
        self._queue, self._on_start = queue, on_start
        self._admitted: dict[Driver, _AdmittedJob] = {}
        self._end_details: dict[ActiveJob, dict[str, Any]] = {}  # for the traces of ended jobs

    async def run(self, more_to_come: bool) -> None:
        pool, queue = self.pool, self._queue
        await self._fit_to_workers()
        async with self._using_pool(more_to_come):
            await self._set_up()
            self._start()
            self._background.start(self._admit_jobs())
            while not queue.over:
                await pool.work_until(lambda: queue.ended)
                active = queue.ended.pop(0)
                await asyncio.to_thread(queue.close, active, **self._end_details.pop(active, {}))

    # Jobs

    async def _admit_jobs(self) -> None:
        queue = self._queue
        await self._ticking.wait()
        while True:
            while (wait_s := queue.next_arrival_s - self.now()) > 0:
                if self.emulation and wait_s < math.inf and self._is_idle():
                    self._skip(min(wait_s, queue.next_fault_s - self.now()))
                await self._sleep(min(queue.next_arrival_s - self.now(), _LOOK_S * self._speedup))
            self._admit(queue.admit(self.now(), self._describe))
            await asyncio.sleep(0)

    def _is_idle(self) -> bool:
        """Whether nothing would change until the next job or fault comes."""
        working = {worker.name for worker in self.working}
        settled = all(
            self._queue.is_alive(name) == (name in working) == (not self.injector.is_down(name))
            for name in self.machines
        )
        return settled and not (self.jobs or self.injector.timed)

    def _skip(self, time_s: float) -> None:
        """Put the clock forward. A worker's follows with its next order."""
        if time_s > 0:
            self._origin_s -= time_s / self._speedup
            self._queue.skip(time_s)
            self.injector.begin_due()
            self.injector.follow_schedule()

    def _describe(self, job: Description) -> Description:
        return self._on_workers(replace(job, emulation=self.emulation))

    def _admit(self, active: ActiveJob) -> None:
        driver = active.driver
        if driver.verdict:  # its output folder or its master could not be made
            self._act(self._queue.start(self.now(), active))
            return
        fail, described = partial(self._fail, active), driver.description
        try:
            shared = self.machines, self.now, fail, active.submitted_s
            job = MasterJob(self.pool, driver, described, packed_program(described), *shared)
        except MrsimError as error:
            fail(error)
            return
        self.jobs[job.number] = job
        for worker in self.pool.workers.values():
            if worker.name in self.machines:
                worker.post(job.preparation(worker))
        admitted = self._admitted[driver] = _AdmittedJob(active, job, set(self.working))
        self._background.start(self._start_when_ready(admitted))

    async def _start_when_ready(self, admitted: _AdmittedJob) -> None:
        job, heartbeat_s = admitted.on_workers, self.cluster.timing.heartbeat_s
        while any(map(self._is_responding, admitted.unready or ())) and not job.driver.verdict:
            await until_set(admitted.changed, heartbeat_s / self._speedup)
            admitted.changed.clear()
        admitted.unready = None
        if self.emulation:
            await self._sleep(self.cluster.job_startup_s - job.now())
        if not job.driver.verdict:
            self._on_start(job)
            self._act(self._queue.start(self.now(), admitted.active))

    def _is_responding(self, worker: WorkerConnection) -> bool:
        patience_s = max(_LEAST_PATIENCE_S, self.cluster.timing.timeout_s / self._speedup)
        return (
            worker in self.working
            and time.perf_counter() - worker.heard_s < patience_s
            and not self.injector.conditions.paused(worker.name)
        )

    def _receive_for(
        self, job: MasterJob, worker: WorkerConnection, message: wire.ToMaster
    ) -> None:
        if not isinstance(message, wire.JobReady):
            super()._receive_for(job, worker, message)
        elif (admitted := self._admitted[job.driver]).unready is not None:
            if message.error:
                self._fail(admitted.active, MrsimError(message.error))
            admitted.unready.discard(worker)
            admitted.changed.set()

    def _fail(self, active: ActiveJob, error: MrsimError) -> None:
        self._act(self._queue.fail(self.now(), active, str(error)))

    def _on_verdict(self, job: MasterJob) -> None:
        assert job.driver.verdict
        self._fail(self._admitted[job.driver].active, MrsimError(job.driver.verdict.error))

    def _end(self, active: ActiveJob) -> None:
        job = self._admitted.pop(active.driver).on_workers
        del self.jobs[job.number]
        self._end_details[active] = job.close_trace()
        for connection in job.connections.values():
            connection.post(wire.EndJob())
        job.disconnect()

    # Workers

    def _add_machine(self, worker: WorkerConnection) -> bool:
        """The shares of a sharing policy are those of the machines that the queue began with."""
        if worker.name not in self.machines:
            print(f"The queue has all its machines, so {worker.name} stays idle.", file=sys.stderr)
        return worker.name in self.machines

    def _preparations(self, worker: WorkerConnection) -> list[wire.PrepareJob]:
        return [job.preparation(worker) for job in self.jobs.values()]

    def _accepts(self, worker: WorkerConnection, ready: wire.QueueReady) -> bool:
        """If it could not get one job ready, it fails that job's attempts and runs the others'."""
        return True

    # Events

    def _on_report(self, job: MasterJob | None, report: Report) -> None:
        if job is None:
            assert isinstance(report, Heartbeat)
            self._act(self._queue.hear(self.now(), report))
        elif admitted := self._admitted.get(job.driver):
            self._act(self._queue.handle(self.now(), admitted.active, report))

    def _on_tick(self) -> None:
        self._act(self._queue.tick(self.now()))

    def _act(self, mail: QueueMail) -> None:
        for active, name, order in mail:
            self._send(self._admitted[active.driver].on_workers, name, order)
        for active in self._queue.ended:
            if active.driver in self._admitted:
                self._end(active)
            self.pool.notify()
        self.injector.begin_due()
