"""The master's event loop, whether for one job or for many: the clock, workers, faults and mail.

It sets the workers up, starts the clock, and then carries reports in and orders out. A subclass
says which jobs there are and who hears the reports: see `one_job` and `many_jobs`.
"""

import asyncio
import itertools
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Collection, Iterable
from contextlib import asynccontextmanager
from typing import Any, ClassVar, Generic, TypeVar

from msgspec.structs import replace

from mrsim.cluster.faults import Fault, MasterCrash
from mrsim.cluster.model import Cluster, Machine
from mrsim.core.messages import Heartbeat, Order, Report
from mrsim.errors import MrsimError
from mrsim.runtime.description import Description
from mrsim.settings import MAX_SLOTS
from mrsim.trace.records import Emulation
from mrsim_tcp.master.connection import WorkerConnection
from mrsim_tcp.master.emulation import MOST_FULLY_CONNECTED
from mrsim_tcp.master.faults import AnyDriver, FaultInjector
from mrsim_tcp.master.job import MasterJob
from mrsim_tcp.master.layout import fit, reads_in_place
from mrsim_tcp.master.pool import WorkerPool
from mrsim_tcp.net import wire
from mrsim_tcp.net.channel import Background, Channel, Unreachable, until_set
from mrsim_tcp.net.throttle import Limits
from mrsim_tcp.settings import TcpSettings, tcp_settings

_TICK_LAG_S, _LEAD_S = 0.015, 0.05

MailT = TypeVar("MailT")


class MasterLoop(ABC, Generic[MailT]):
    shared: ClassVar[bool]  # whether an allocator shares the slots out

    def __init__(
        self,
        pool: WorkerPool,
        masters: AnyDriver[MailT],
        cluster: Cluster,
        settings: TcpSettings,
        faults: Iterable[Fault],
        emulation: Emulation | None,
        first_incarnation: int = 1,
    ) -> None:
        self.pool, self.cluster, self.settings, self.emulation = pool, cluster, settings, emulation
        self._masters, self._number, self._faults = masters, next(pool.queues), faults
        self._speedup = emulation.speedup if emulation else 1.0
        self._background = Background(pool.fail)
        self._incarnations = itertools.count(first_incarnation)
        self.jobs: dict[int, MasterJob] = {}  # that the workers have, by their numbers
        self.machines: dict[str, Machine] = {}
        self.working: set[WorkerConnection] = set()  # ready for orders
        self.started = False
        self._with_spares: set[str] = set()
        self._unheard: set[str] = set()
        self._outdated: set[str] = set()  # workers that have not heard of a fault that touches them
        self._first_beats: dict[str, tuple[MasterJob | None, Heartbeat]] | None = {}
        self._origin_s = 0.0

    # What a subclass says

    @abstractmethod
    async def run(self, more_to_come: bool) -> None:
        """Call `_fit_to_workers`, then within `_using_pool`, `_set_up` and `_start`."""

    @abstractmethod
    def _preparations(self, worker: WorkerConnection) -> list[wire.PrepareJob]:
        """Of the jobs that a worker starts with."""

    @abstractmethod
    def _on_report(self, job: MasterJob | None, report: Report) -> None:
        """A worker's own heartbeat is about no job."""

    @abstractmethod
    def _on_tick(self) -> None: ...

    @abstractmethod
    def _on_verdict(self, job: MasterJob) -> None:
        """One that the job's master did not give."""

    @abstractmethod
    def _act(self, mail: MailT) -> None:
        """Send the orders that the driver has returned."""

    @abstractmethod
    def _accepts(self, worker: WorkerConnection, ready: wire.QueueReady) -> bool: ...

    def _first_beat_s(self, name: str) -> float:
        return 0.0

    def _traced_jobs(self) -> list[MasterJob]:
        """Those whose traces are open."""
        return [job for job in self.jobs.values() if self.started and not job.driver.verdict]

    # The clock

    def now(self) -> float:
        return max(0.0, self._clock_s())

    def _clock_s(self) -> float:
        """It is negative until time 0."""
        return round((time.perf_counter() - self._origin_s) * self._speedup, 6)

    async def _sleep(self, time_s: float) -> None:
        await asyncio.sleep(time_s / self._speedup)

    # Before time 0

    async def _fit_to_workers(self) -> None:
        """Give the cluster the racks and slots that the workers reported on joining."""
        pool = self.pool
        await pool.wait_for_all()
        for machine in self.cluster.machines:
            hello = pool.workers[machine.name].hello
            named = machine.name in pool.hosts and pool.hosts[machine.name].slots
            planned = pool.launcher.local or named or self.settings.cluster is not None
            fitted = self._fitted(machine, hello, slots_by_cores=not planned)
            self.machines[machine.name] = machine if self.emulation else fitted
        self.cluster = replace(self.cluster, machines=tuple(self.machines.values()))

    def _fitted(self, machine: Machine, hello: wire.Hello, slots_by_cores: bool) -> Machine:
        slots = hello.slots or (min(hello.cores, MAX_SLOTS) if slots_by_cores else None)
        return fit(machine, self.settings, hello.rack, slots)

    def _names_by_seed(self) -> list[str]:
        return [machine.name for machine in self.cluster.shuffled(self.settings.seed).machines]

    def _on_workers(self, job: Description) -> Description:
        settings = tcp_settings(job.settings)  # a job of a queue may have its own placement
        in_place = not self.emulation and reads_in_place(settings, self.pool.launcher.local)
        return job.on(self.cluster, placed=not in_place)

    @asynccontextmanager
    async def _using_pool(
        self, more_to_come: bool, keep_files: bool = False
    ) -> AsyncIterator[None]:
        pool, model = self.pool, (self.cluster, self.settings, self.emulation)
        self.injector = FaultInjector(pool, self._masters, *model, self.now, self._on_fault)
        pool.user = self
        try:
            yield
        finally:
            pool.user = None
            for job in self.jobs.values():
                job.disconnect()
            self.jobs.clear()
            for worker in pool.workers.values():
                worker.post(wire.EndQueue(keep_files))
            await self.injector.background.cancel()
            await self._background.cancel()
            await pool.forget_failure()
            if more_to_come:
                self.injector.heal()
            del self.injector  # a reference cycle would keep a result's scratch files

    async def _set_up(self) -> None:
        pool = self.pool
        workers = [worker for worker in pool.workers.values() if self._add_machine(worker)]
        if self.emulation:  # on a fast clock, starting a process would add much to a repair
            crashes = (fault for fault in self._faults if fault.effect == "down")
            self._with_spares = {name for f in crashes for name in f.victims(self.cluster)}
        for name in self._with_spares:
            pool.launches[name].send("spare")
        for worker in workers:
            self._prepare_worker(worker)
        missed_s: dict[str, float] = {}

        def is_ready(name: str) -> bool:
            now_s = time.perf_counter()
            if not pool.has_joined(name, missed_s.setdefault(name, now_s)):
                return False
            worker, missed_s[name] = pool.workers[name], now_s
            if worker not in self.working and now_s - worker.heard_s > pool.join_timeout_s:
                raise MrsimError(f"The worker {name} has stopped answering. Check its machine.")
            return worker in self.working

        await pool.until(lambda: all(map(is_ready, pool.names)))

    def _add_machine(self, worker: WorkerConnection) -> bool:
        """Returns whether the worker takes part."""
        if worker.name not in self.machines:
            machine = replace(self.cluster.machines[0], name=worker.name)
            self.machines[worker.name] = self._fitted(machine, worker.hello, slots_by_cores=True)
        return True

    def _peers(self, workers: Iterable[WorkerConnection]) -> wire.Peers:
        known = (worker for worker in workers if worker.name in self.machines)
        return wire.Peers(
            {w.name: wire.Peer(*w.address, self.machines[w.name].rack) for w in known}
        )

    def _prepare_worker(self, worker: WorkerConnection) -> None:
        few = len(self.machines) <= MOST_FULLY_CONNECTED
        worker.heard_s = time.perf_counter()
        worker.post(self._peers(self.pool.workers.values()))
        worker.post(wire.FaultEffects(Limits(), frozenset()))
        worker.post(
            wire.PrepareQueue(
                queue=self._number,
                jobs=self._preparations(worker),
                shared=self.shared,
                machine=self.machines[worker.name],
                incarnation=next(self._incarnations),
                timing=self.cluster.timing,
                speedup=self._speedup,
                awaits_spare=worker.name in self._with_spares and not self.started,
                connects_first=bool(self.emulation) and few and not self.started,
            )
        )

    def _start(self, now_s: float = 0.0) -> None:
        for worker in self.working:  # before the clock starts, as this takes a while
            self._send_effects(worker)
        # Emulated workers report just before time 0, since the model's are there from the start.
        self._origin_s = time.perf_counter() + (_LEAD_S if self.emulation else 0) - now_s
        self.started = True
        for job in self._traced_jobs():
            job.recorder.sample(job.now())
        self.injector.begin_due()
        self._update_workers()
        for worker in self.working:
            self._start_worker(worker)
        paused = self.injector.conditions.paused
        self._unheard = {worker.name for worker in self.working if not paused(worker.name)}
        self._all_heard, self._ticking = asyncio.Event(), asyncio.Event()
        self._background.start(self._tick())
        self.injector.follow_schedule()

    def _start_worker(self, worker: WorkerConnection) -> None:
        for job in self._traced_jobs():
            job.recorder.ready(job.now(), worker.name)
        now_s = self._clock_s()
        worker.post(wire.StartQueue(now_s, self._first_beat_s(worker.name) or now_s))

    # Faults

    def _send_effects(self, worker: WorkerConnection) -> None:
        worker.post(self.injector.effects(self.machines[worker.name], self.machines))
        worker.channel.flush()

    def _on_fault(self, fault: Fault, active: bool, touched: Collection[str]) -> None:
        if not self._outdated:  # many faults may begin at once
            asyncio.get_running_loop().call_soon(self._update_workers)
        self._outdated.update(touched)
        if isinstance(fault, MasterCrash):
            if active:
                self._masters.crash_master()
            elif not self.injector.conditions.master_crashes:
                self._act(self._masters.restart_master(self.now()))

    def _update_workers(self) -> None:
        outdated, self._outdated = self._outdated, set()
        for worker in self.working if self.pool.user is self else ():
            if worker.name in outdated:
                self._send_effects(worker)

    def _through_faults(self, name: str, deliver: Callable[..., None], *arguments: Any) -> None:
        """Deliver a message, the last argument: once, or as faults say late, twice or never."""

        async def later(delay_s: float) -> None:
            await self._sleep(delay_s)
            deliver(*arguments)

        # An emulated latency is added only where it is longer than a real message's.
        latency_s = self.cluster.latency_s
        latency_s = latency_s if self.emulation and latency_s / self._speedup > 0.002 else 0
        for delay_s in self.injector.conditions.deliveries(name, type(arguments[-1])):
            if delay_s + latency_s:
                self._background.start(later(delay_s + latency_s))
            else:
                deliver(*arguments)

    # Workers come and go

    def joined(self, worker: WorkerConnection) -> None:
        if self.injector.is_down(worker.name):  # it was starting up when the kill was sent
            self.pool.drop(worker.name)
        elif self._add_machine(worker):
            for other in self.pool.workers.values():
                other.post(self._peers([worker]))
            self._prepare_worker(worker)

    def left(self, worker: WorkerConnection) -> None:
        """No master is told. Each will notice that the heartbeats have stopped."""
        died = worker in self.working and not self.injector.is_down(worker.name)
        self.working.discard(worker)
        for job in self.jobs.values():
            job.connections.pop(worker, None)
        for job in self._traced_jobs():
            if died:
                job.recorder.died(job.now(), worker.name)
            job.recorder.cut_short(job.now(), "lost", worker)

    def _on_ready(self, worker: WorkerConnection, ready: wire.QueueReady) -> None:
        if ready.queue == self._number and self._accepts(worker, ready):
            self.working.add(worker)
            if self.started:
                self._send_effects(worker)
                self._start_worker(worker)
            self.pool.notify()

    # Reports in, and orders out

    async def serve(self, channel: Channel, request: wire.Request) -> None:
        job = self.jobs.get(request.job)
        if not (job and job.file_server):
            raise Unreachable("the master has no files of that job")
        await job.file_server.serve(channel, request)

    def receive(self, worker: WorkerConnection, number: int | None, message: wire.ToMaster) -> None:
        worker.heard_s = time.perf_counter()
        if isinstance(message, wire.QueueReady):
            self._on_ready(worker, message)
        elif worker not in self.working:  # what it says is left over from an earlier queue
            pass
        elif number is None:
            if isinstance(message, Heartbeat):
                self._receive_report(None, message)
        elif (job := self.jobs.get(number)) and not job.driver.verdict:
            self._receive_for(job, worker, message)

    def _receive_for(
        self, job: MasterJob, worker: WorkerConnection, message: wire.ToMaster
    ) -> None:
        if isinstance(message, Report):
            self._receive_report(job, message)
        elif isinstance(message, wire.BytesMoved):
            job.recorder.moved(worker.name, message)
        elif isinstance(message, wire.AttemptUpdates):
            job.recorder.update(message)
        elif isinstance(message, wire.AttemptEnded):
            job.note_end(message)
            if job.driver.verdict:
                self._on_verdict(job)

    def _receive_report(self, job: MasterJob | None, report: Report) -> None:
        if isinstance(report, Heartbeat) and self._first_beats is not None:
            self._first_beats[report.worker] = job, report
            self._unheard.discard(report.worker)
            if not self._unheard:
                self._all_heard.set()
        else:
            self._through_faults(report.worker, self._on_report, job, report)

    def _send(self, job: MasterJob, name: str, order: Order) -> None:
        def deliver(worker: WorkerConnection, order: Order) -> None:
            if worker in self.working:  # a connection dies with its process
                job.deliver(worker, order)

        if worker := self.pool.workers.get(name):
            self._through_faults(name, deliver, worker, order)

    async def _tick(self) -> None:
        await self._hear_first_beats()
        heartbeat_s = self.cluster.timing.heartbeat_s
        lag_s = min(heartbeat_s / 4, _TICK_LAG_S * self._speedup)
        self._ticking.set()
        while True:
            self._on_tick()
            slept_s, real_s = self.now(), time.perf_counter()
            # Just after the heartbeats, as in the simulator, so that it goes by the latest ones.
            await self._sleep(wire.next_beat_s(slept_s, heartbeat_s) + lag_s - slept_s)
            if (time.perf_counter() - real_s) * self._speedup > 2 * heartbeat_s:
                # This process was suspended, as by Ctrl-Z. Read the heartbeats that are waiting
                # before the next tick, which would find every worker silent.
                await self._sleep(heartbeat_s)
            for job in self._traced_jobs():
                job.recorder.sample(job.now(), unless_idle=self.shared)

    async def _hear_first_beats(self) -> None:
        cluster = self.cluster
        wait_s = (cluster.job_startup_s if self.emulation else 0) + cluster.timing.heartbeat_s
        wait_s /= self._speedup
        if self.emulation and not cluster.rollout_s:
            wait_s += 2  # on a fast clock, a heartbeat is too short to wait for a busy machine
        await until_set(self._all_heard, wait_s + _LEAD_S)
        await self._sleep(-self._clock_s())
        # In the seed's order, as in the simulator, so that a seed puts the same tasks on the
        # same machines whichever of them happened to answer first.
        beats, self._first_beats = self._first_beats or {}, None
        order = self._names_by_seed()
        for name in [name for name in dict.fromkeys([*order, *self.machines]) if name in beats]:
            self._through_faults(name, self._on_report, *beats[name])
