"""A simulated cluster at work: the clock, the workers, the messages, the faults and the jobs.

Every run takes this path, whether it has one job or many. A subclass says only who stands on the
masters' side, and which machines it must hear. `one_job` gives the whole cluster to one master,
which hears them all. `many_jobs` puts an allocator above several.
"""

import math
from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import simpy

from mrsim.cluster.faults import Fault, MasterCrash, Partition, duration_s
from mrsim.cluster.model import Cluster
from mrsim.core.messages import Announce, Report, Tick
from mrsim.jobs.cost import Cost
from mrsim.runtime.driver import Driver, Mail
from mrsim_sim.attempt import FetchModel, SimJob
from mrsim_sim.clock import Clock
from mrsim_sim.cpu import Computation
from mrsim_sim.fetch.exact import ExactFetch
from mrsim_sim.hardware import Hardware
from mrsim_sim.machine import SimMachine, StoredOutputs
from mrsim_sim.messages import Messenger, NoteMishap
from mrsim_sim.settings import SimSettings
from mrsim_sim.times import Variation
from mrsim_sim.work import Work
from mrsim_sim.worker import Sent, SimWorker

if TYPE_CHECKING:
    from mrsim_sim.fetch.merged import MergedNetwork

Process = Generator[simpy.Event, None, None]
T = TypeVar("T")


class FaultSource(Protocol):
    @property
    def next_fault_s(self) -> float: ...

    def due_faults(self, now: float) -> list[Fault]: ...

    def crash_master(self) -> None: ...


class World(ABC):
    def __init__(
        self,
        cluster: Cluster,
        seed: int,
        cost: Cost,
        faults: FaultSource,
        runners: int,
        note: NoteMishap | None = None,
    ) -> None:
        self.env, self._faults, self._note = Clock(), faults, note
        hardware = self.hardware = Hardware(self.env, cluster, seed, cost)
        self._messenger = Messenger(self.env, hardware.conditions, cluster.latency_s, note)
        self._merged: MergedNetwork | None = None
        self.workers = {m.name: SimWorker(hardware, m, runners) for m in hardware.machines}
        self._jobs: dict[SimJob, None] = {}
        self._unread: deque[tuple[Callable[[Any], None], Any]] = deque()
        self._faults_end_s = 0.0  # the last time that a fault is known to begin or end

    @abstractmethod
    def _beat(self) -> None:
        """Have the machines send the heartbeats that are due."""

    @abstractmethod
    def _tick(self, tick: Tick) -> None: ...

    @abstractmethod
    def _restart_master(self) -> None: ...

    def _run(self, goes_on: Callable[[], object], *processes: Process) -> None:
        self._begin_faults()
        for process in (self._timed_faults(), *processes):
            self.env.process(process)
        self.env.run_while(goes_on)

    def _beat_and_tick(self) -> Process:
        """All machines beat at once, and the master's tick follows their messages."""
        self._beat()
        yield self.env.timeout(self.hardware.cluster.latency_s)
        self._in_turn(self._tick)(Tick())

    # Jobs

    def _merge_flows(self, reduces: int, tick_s: Callable[[float], float]) -> None:
        from mrsim_sim.fetch import merged  # a small job need not wait for NumPy

        self._merged = merged.MergedNetwork(self.hardware, reduces, tick_s)

    def _add_job(
        self, driver: Driver, work: Work, read: Callable[[Report], None], submitted_s: float = 0.0
    ) -> SimJob:
        """`read` is how the masters' side takes a report about this job."""
        spec, settings = driver.description.spec, driver.description.settings
        assert isinstance(settings, SimSettings)
        stored: StoredOutputs = defaultdict(dict)
        fetch: FetchModel = partial(ExactFetch, self.hardware, work, stored)
        shuffle = None
        if self._merged:
            from mrsim_sim.fetch import merged

            shuffle = merged.MergedShuffle(self._merged, work, stored)
            fetch = partial(merged.MergedFetch, shuffle)
        variation = Variation(settings.seed, settings.task_times, settings.attempt_times)
        report = partial(self._messenger.send, self._in_turn(read))
        parts = work, variation, fetch, stored, driver.record, report, submitted_s, shuffle
        job = SimJob(self.hardware, spec, settings.seed, *parts)
        self._jobs[job] = None
        return job

    def _remove_job(self, job: SimJob, workers: Iterable[SimWorker]) -> None:
        """Stop its attempts, which are on these workers."""
        del self._jobs[job]
        for worker in workers:
            worker.end_job(job)

    # Messages

    def _send(self, job: SimJob, mail: Mail) -> None:
        send, hand_over = self._messenger.send, self._hand_over
        for name, order in mail:
            worker = self.workers[name]
            send(hand_over, name, (worker, worker.incarnation, order, job), type(order))

    def _hand_over(self, sent: Sent) -> None:
        worker, incarnation, order, job = sent
        if incarnation == worker.incarnation and worker.machine.up:
            if worker.message_s and type(order) is Announce:
                worker.spend_on_message()
            (worker.jobs.get(job) or worker.join(job)).tell(order)
        elif self._note:  # a connection dies with its worker
            self._note(worker.machine.name, sent, "lost", None)

    def _in_turn(self, read: Callable[[T], None]) -> Callable[[T], None]:
        """On a calibrated cluster the master takes its events in turn, and each costs CPU time."""
        return partial(self._queue_for_master, read) if self.hardware.overheads else read

    def _queue_for_master(self, read: Callable[[T], None], message: T) -> None:
        self._unread.append((read, message))
        if len(self._unread) == 1:
            self._read_next()

    def _read_next(self) -> None:
        assert self.hardware.overheads
        cpu_s = self.hardware.overheads.master_event_s
        Computation(self.hardware.master_cpu, cpu_s).start(self._have_read)

    def _have_read(self, _: bool) -> None:
        read, message = self._unread.popleft()
        read(message)
        if self._unread:
            self._read_next()

    # Faults

    def _timed_faults(self) -> Process:
        while (at_s := self._faults.next_fault_s) < math.inf:
            self._faults_end_s = max(self._faults_end_s, at_s)
            yield self.env.timeout(max(0.0, at_s - self.env.now))
            self._begin_faults(at_s)

    def _begin_faults(self, due_s: float = 0.0) -> None:
        suspects: list[SimMachine] = []
        for fault in self._faults.due_faults(max(self.env.now, due_s)):
            suspects += self._change(fault, active=True)
            if (lasts_s := duration_s(fault)) is not None:
                self.env.process(self._recover(fault, lasts_s))
        if not suspects:
            return
        active, indices = self.hardware.flows.active, [machine.index for machine in suspects]
        for flow in list(active):
            if flow in active:  # one that fails may cancel another
                flow.check(indices)
        down = [machine.index for machine in suspects if not machine.up]
        for job in self._jobs:
            for outputs in job.shuffle.indexes.values() if job.shuffle else ():
                for index in down:
                    outputs.lose(index)

    def _recover(self, fault: Fault, after_s: float) -> Process:
        self._faults_end_s = max(self._faults_end_s, self.env.now + after_s)
        yield self.env.timeout(after_s)
        self._change(fault, active=False)

    def _change(self, fault: Fault, active: bool) -> list[SimMachine]:
        """Begin or end a fault. Returns the machines that may now be out of another's reach."""
        conditions = self.hardware.conditions
        workers = [self.workers[name] for name in conditions.change(fault, active)]
        for worker in workers:
            worker.apply_conditions()
        if isinstance(fault, MasterCrash):
            if active:
                self._faults.crash_master()
            elif not conditions.master_crashes:
                self._restart_master()
        if isinstance(fault, Partition):
            return self.hardware.machines
        return [w.machine for w in workers if w.machine.paused or not w.machine.up]
