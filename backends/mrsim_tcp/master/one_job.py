"""A job that has the workers to itself. It is on all of them before its clock starts."""

import math
import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from mrsim.core.messages import Report, Tick
from mrsim.errors import MrsimError
from mrsim.runtime.driver import Driver, Mail
from mrsim_tcp.master.connection import WorkerConnection
from mrsim_tcp.master.job import MasterJob
from mrsim_tcp.master.loop import MasterLoop
from mrsim_tcp.master.pool import WorkerPool
from mrsim_tcp.net import wire
from mrsim_tcp.settings import tcp_settings

if TYPE_CHECKING:
    from mrsim_tcp.master.checkpoint import CheckpointFolder


class OneJobLoop(MasterLoop[Mail]):
    shared = False

    def __init__(
        self,
        pool: WorkerPool,
        driver: Driver,
        program: bytes | None,
        saved: "CheckpointFolder | None",
        began_s: float,
        on_start: Callable[[MasterJob], None],
    ) -> None:
        job, earlier = driver.description, saved.lives if saved else {}
        first = max(earlier.values(), default=0) + 1
        settings = tcp_settings(job.settings)
        super().__init__(pool, driver, job.cluster, settings, job.faults, job.emulation, first)
        self._driver, self._program, self._saved = driver, program, saved
        self._began_s, self._on_start = began_s, on_start
        resumed = pool.names if saved and saved.resumed else ()
        self._earlier_incarnations = {name: earlier.get(name, 0) for name in resumed}

    async def run(self, more_to_come: bool) -> None:
        pool, driver, saved = self.pool, self._driver, self._saved
        await self._fit_to_workers()
        actual = self._on_workers(driver.description)
        job = MasterJob(pool, driver, actual, self._program, self.machines, self.now, pool.fail)
        self.jobs[job.number] = job
        async with self._using_pool(more_to_come, keep_files=saved is not None):
            await self._set_up()
            setup_s = time.perf_counter() - self._began_s
            if not saved:
                driver.start(actual, events=True)
            self._start(saved.start(driver, actual) if saved else 0.0)
            self._on_start(job)
            await pool.work_until(lambda: driver.verdict)
            driver.close(setup_s=setup_s, **job.close_trace())

    def _preparations(self, worker: WorkerConnection) -> list[wire.PrepareJob]:
        earlier, saved = self._earlier_incarnations.pop(worker.name, None), self._saved is not None
        return [
            job.preparation(worker, warm=True, checkpointed=saved, earlier_incarnation=earlier)
            for job in self.jobs.values()
        ]

    def _accepts(self, worker: WorkerConnection, ready: wire.QueueReady) -> bool:
        if ready.error and not self.started and worker.name in self.pool.names:
            self.pool.fail(MrsimError(ready.error))
        elif ready.error:
            print(f"The job goes on without {worker.name}. {ready.error}", file=sys.stderr)
        return not ready.error

    def _first_beat_s(self, name: str) -> float:
        """An emulated worker joins when the model's would."""
        cluster = self.cluster
        if not self.emulation or name not in self.pool.names:
            return 0.0
        names = self._names_by_seed()
        period_s = cluster.timing.heartbeat_s
        joins_s = cluster.rollout_s * math.sqrt(names.index(name) / len(names))
        return cluster.job_startup_s + math.ceil(joins_s / period_s) * period_s

    def _on_report(self, job: MasterJob | None, report: Report) -> None:
        self._act(self._driver.handle(self.now(), report))

    def _on_tick(self) -> None:
        self._act(self._driver.handle(self.now(), Tick()))

    def _on_verdict(self, job: MasterJob) -> None:
        self.pool.notify()

    def _act(self, mail: Mail) -> None:
        for job in self.jobs.values():
            for name, order in mail:
                self._send(job, name, order)
        if self._driver.verdict:
            self.pool.notify()
        elif mail:
            self.injector.begin_due()
