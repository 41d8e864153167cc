"""The masters' side of a queue, on any backend: a `Driver` for each job, under one allocator.

A backend tells it of time and of messages, and sends the mail that it returns:

    at `next_arrival_s`      `admit`, make the job ready on the workers, then `start`
    a worker's own heartbeat `hear`
    a report about a job     `handle`
    each `heartbeat_s`       `tick`
    after each of those      for each job in `ended`, stop its attempts and `close` it

These times count from the queue's start. A job's master and trace count from its submission.
"""

import math
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Protocol, cast

from msgspec.structs import replace

from mrsim.cluster.faults import MAX_FAULT_S, Fault, MasterCrash
from mrsim.cluster.model import Cluster
from mrsim.core import messages as m
from mrsim.core.allocator import Allocator, Offer, WorkerLost
from mrsim.core.names import MAP, REDUCE, TASK_KINDS, JobSpec
from mrsim.core.placement import DelayScheduling, JobDelayScheduling
from mrsim.core.roster import Roster, Share
from mrsim.core.sharing import JobView, Sharing
from mrsim.core.tenants import HeldBack, TenantMaster
from mrsim.datapath.output import Output
from mrsim.datapath.plan import Plan
from mrsim.errors import MrsimError, escaped
from mrsim.queueing.listing import QueuedJob, own_settings
from mrsim.runtime.backend import Backend
from mrsim.runtime.description import Description
from mrsim.runtime.driver import Driver
from mrsim.runtime.jobfaults import FaultTimer, surviving, under_way
from mrsim.runtime.masters import chosen_policies, instance, master_factory, with_own_state
from mrsim.runtime.submit import job_spec
from mrsim.settings import OF_MASTER, Settings
from mrsim.trace import Trace, check
from mrsim.trace.records import FaultBegan
from mrsim.usercode.timeout import CallLimit

TenantFactory = Callable[[JobSpec, Share], m.Coordinator]


@dataclass(eq=False)
class ActiveJob:
    queued: QueuedJob
    submitted_s: float
    driver: Driver
    share: Share
    files: ExitStack
    admitted_s: float
    started: bool = False  # until then it gets no ticks and no offers
    committed: int = 0
    taken: int = 0  # its count of slots at the last tick
    asleep_s: float | None = None  # set while it only waits for slots, and so gets no ticks


QueueMail = list[tuple[ActiveJob, str, m.Order]]  # each order with its job and its worker
OnClose = Callable[[QueuedJob, Trace, Output | None], None]


class QueueBackend(Protocol):
    def execute_queue(self, queue: "QueueDriver") -> None:
        """Feed it events until it is `over`."""


class QueueDriver:
    def __init__(
        self,
        backend: Backend,
        cluster: Cluster,
        settings: Settings,
        jobs: list[QueuedJob],
        on_close: OnClose,
        *,
        limit: CallLimit,
        sharing: Sharing,
        pools: Mapping[str, float],
        faults: tuple[Fault, ...] = (),
        overwrite: bool = False,
        one_by_one: list[QueuedJob] | None = None,
        expected_s: float | None = None,
    ) -> None:
        """Given `one_by_one`, it runs only those jobs, each once the one before it has ended."""
        self.cluster, self.settings, self.faults = cluster, settings, faults
        self.expected_s = expected_s  # for an emulation: the predicted time with any job under way
        # Real workers spend the start-up on getting the job ready, so it is admitted before that.
        self._startup_s = cluster.job_startup_s if backend.simulated else 0.0
        self.listed, self.jobs = jobs, one_by_one or jobs
        self.ended: list[ActiveJob] = []  # for the backend to close
        self.faults_begun: list[FaultBegan] = []
        self._backend, self._on_close, self._limit = backend, on_close, limit
        self._overwrite, self._alone = overwrite, bool(one_by_one)
        self._racks = {machine.name: machine.rack for machine in cluster.machines}
        self._roster = Roster(cluster.timing)
        self._allocator = Allocator(self._roster, sharing, list(self._racks), pools, len(jobs))
        self._tenants = {
            id(job): _tenant_factory(own_settings(settings, job.settings), cluster)
            for job in jobs
            if job.settings.keys() & OF_MASTER
        }
        self._usual_tenant = _tenant_factory(settings, cluster)
        self._active: dict[Share, ActiveJob] = {}
        self._awake: dict[ActiveJob, None] = {}
        self._admitted = self._closed = self._committed = 0
        self._timer = FaultTimer(faults, sum(job.maps + job.reduces for job in jobs))
        self._master_crashes = tuple(f for f in faults if isinstance(f, MasterCrash))
        self._masters_down = False

    # Jobs

    @property
    def overruled(self) -> bool:
        return self._allocator.overruled

    @property
    def over(self) -> bool:
        return self._closed == len(self.jobs)

    @property
    def next_arrival_s(self) -> float:
        if self._admitted == len(self.jobs) or (self._alone and self._admitted > self._closed):
            return math.inf
        at_s, beat_s = self.jobs[self._admitted].submitted_s, self.cluster.timing.heartbeat_s
        if self._alone and not self._backend.simulated:
            return 0.0
        if self._alone:  # as long after a heartbeat as its real submission was
            at_s += max(0, math.ceil((self._roster.now - at_s) / beat_s)) * beat_s
        return at_s + self._startup_s

    def admit(
        self, now: float, fit: Callable[[Description], Description] | None = None
    ) -> ActiveJob:
        """`fit` describes the job on real machines as they turned out to be."""
        queued = self.jobs[self._admitted]
        submitted_s = now - self._startup_s if self._alone else queued.submitted_s
        share, files = Share(self._roster, self._admitted, queued.pool), ExitStack()
        self._roster.now, self._admitted = now, self._admitted + 1
        lasting = list(under_way(self.faults_begun, now))
        description, store, problem = self._describe(queued, share, lasting), None, ""
        description = fit(description) if fit else description
        if isinstance(queued.work, Plan):
            where = None if self._alone else queued.output, self._overwrite, description.settings
            try:
                store = files.enter_context(self._backend.store(queued.work, *where))
            except MrsimError as error:
                problem = str(error)
        driver = Driver(description, store, (), self._limit)
        job = ActiveJob(queued, submitted_s, driver, share, files, now)
        self._active[share] = job
        shape = queued.maps, queued.reduces, queued.input_bytes
        self._allocator.add(share, JobView(share, queued.name, submitted_s, queued.weight, *shape))
        job.driver.start()
        for fault in lasting:
            job.driver.note_fault(now - submitted_s, fault, inherited=True)
        if problem:
            job.driver.end(now - submitted_s, "failed", problem)
        return job

    def _describe(self, job: QueuedJob, share: Share, lasting: list[Fault]) -> Description:
        settings = own_settings(self.settings, {**job.settings, "seed": job.seed})
        living = surviving(self.cluster, lasting)
        make = self._tenants.get(id(job), self._usual_tenant)
        return Description(
            work=job.work,
            name=job.name,
            backend=self._backend.name,
            simulated=self._backend.simulated,
            has_master=True,
            settings=settings,
            cluster=self.cluster,
            spec=job_spec(job.work, job.maps, job.reduces, living, self._racks, settings),
            faults=self._master_crashes,  # so that the driver keeps checkpoints
            inherited=(),
            make_master=lambda spec: make(spec, share),
        )

    def start(self, now: float, job: ActiveJob) -> QueueMail:
        mail: QueueMail = []
        self._roster.now, job.started, self._awake[job] = now, True, None
        job.driver.note_wait(now - job.admitted_s)
        if self._masters_down:
            job.driver.crash_master()
            self._allocator.vacate(job.share)
        self._tell(now, job, m.Tick(), mail)
        return self._hand_out(now, mail)

    def fail(self, now: float, job: ActiveJob, error: str) -> QueueMail:
        """End a job for a reason that its master cannot see."""
        self._roster.now = now
        job.driver.end(now - job.submitted_s, "failed", error)
        self._update(job)
        return self._hand_out(now, [])

    def close(self, job: ActiveJob, **details: Any) -> None:
        """Publish its output, once the backend has stopped its attempts."""
        driver, output = job.driver, None
        driver.close(**details)
        driver.crash_master()  # frees it now, since a coordinator may be a process of its own
        trace, end = driver.trace, driver.trace.end
        assert end
        trace.header.faults = tuple(  # on the job's own clock, where a fault can hold that time
            replace(began.fault, at_s=began.t, at_fraction=None)
            if began.t <= MAX_FAULT_S
            else began.fault
            for began in trace.records
            if isinstance(began, FaultBegan)
        )
        with job.files:
            try:
                if end.outcome == "finished":
                    output = _publish(driver)
            except MrsimError as error:
                trace = Trace(trace.header, trace.records)  # forget what was worked out from it
                end.outcome, end.error = "failed", escaped(str(error))
            if driver.store and not output:
                driver.store.discard()
        self._closed += 1
        self._on_close(job.queued, trace, output)

    def discard(self) -> None:
        """Drop the files of the jobs that have not ended, as after Ctrl-C."""
        for job in (*self._active.values(), *self.ended):
            with job.files:
                if job.driver.store:
                    job.driver.store.discard()

    # Events

    def hear(self, now: float, beat: m.Heartbeat, steady: bool = False) -> QueueMail:
        """See `Roster` for `steady`."""
        mail: QueueMail = []
        self._hear(now, beat, steady, mail)
        return self._hand_out(now, mail) if mail else mail

    def _hear(self, now: float, beat: m.Heartbeat, steady: bool, mail: QueueMail) -> bool:
        roster = self._roster
        roster.now, known = now, roster.incarnations.get(beat.worker, beat.incarnation)
        if beat.incarnation < known:
            return False
        if beat.incarnation > known and beat.worker in roster.alive:
            self._lose(now, beat.worker, "it restarted", mail)
        roster.hear(beat, steady)
        return True

    def end_steady(self, worker: str, heard_s: float) -> None:
        self._roster.end_steady(worker, heard_s)

    def skip(self, time_s: float) -> None:
        """The clock has jumped over idle time, which does not count as the workers' silence."""
        for worker in self._roster.alive.values():
            worker.heard_s += time_s

    def is_alive(self, worker: str) -> bool:
        return worker in self._roster.alive

    def handle(self, now: float, job: ActiveJob, report: m.Report) -> QueueMail:
        mail: QueueMail = []
        self._roster.now = now
        if not isinstance(report, m.Heartbeat):
            self._tell(now, job, report, mail)
        elif self._hear(now, report, False, mail):
            self._tell(now, job, report, mail)
            if not mail:  # the usual case
                return mail
        return self._hand_out(now, mail)

    def tick(self, now: float) -> QueueMail:
        roster, mail = self._roster, QueueMail()
        roster.now = now
        for name in roster.silent_for(roster.timing.timeout_s):
            self._lose(now, name, "it is silent", mail)
        for job in list(self._awake):
            job.driver.ledger.others_beat = bool(roster.alive)
            self._tell(now, job, m.Tick(), mail)
        self._allocator.tick()
        self._hand_out(now, mail)
        for job in list(self._awake):
            self._note_waiting(now, job)
        return mail

    def _note_waiting(self, now: float, job: ActiveJob) -> None:
        """Time that a job spends waiting for its first slot of a kind does not count as a stall."""
        share, demand = job.share, job.share.demand
        passed_over, job.taken = share.taken == job.taken, share.taken
        if not (demand and passed_over):
            return
        if any(demand.idle(k) and not share.used[k] and self._roster.slots[k] for k in TASK_KINDS):
            job.driver.note_wait(self.cluster.timing.heartbeat_s)
            if not demand.needs_ticks:
                job.asleep_s = now
                del self._awake[job]

    def _lose(self, now: float, worker: str, reason: str, mail: QueueMail) -> None:
        self._roster.drop(worker)
        for job in list(self._active.values()):
            self._tell(now, job, WorkerLost(worker, reason), mail)

    def _tell(
        self, now: float, job: ActiveJob, event: m.Event | Offer | WorkerLost, mail: QueueMail
    ) -> None:
        self._wake(now, job)
        # The driver passes any event on, and a tenant knows two more than a plain master.
        orders = job.driver.handle(now - job.submitted_s, cast(m.Event, event))
        mail += [(job, worker, order) for worker, order in orders]
        if orders or not isinstance(event, m.Heartbeat) or job.driver.verdict:
            self._update(job)

    def _wake(self, now: float, job: ActiveJob) -> None:
        if job.asleep_s is not None and not job.driver.verdict:
            job.driver.note_wait(now - job.asleep_s)
            job.asleep_s, self._awake[job] = None, None

    def _update(self, job: ActiveJob) -> None:
        if job.share not in self._active:
            return
        committed = len(job.driver.ledger.committed)
        if job.driver.verdict:
            committed = job.queued.maps + job.queued.reduces
            self._allocator.remove(job.share)
            del self._active[job.share]
            self._awake.pop(job, None)
            self.ended.append(job)
        elif job.started:
            self._allocator.update(job.share)
        self._committed, job.committed = self._committed + committed - job.committed, committed

    def _hand_out(self, now: float, mail: QueueMail) -> QueueMail:
        ended = -1
        while ended < len(self.ended):  # a job that an offer ends frees slots of both kinds
            ended = len(self.ended)
            for share, offer in self._allocator.offers():
                self._tell(now, self._active[share], offer, mail)
        return mail

    # Faults

    @property
    def next_fault_s(self) -> float:
        return self._timer.next_s

    def due_faults(self, now: float) -> list[Fault]:
        """The faults to begin now. Ask at `next_fault_s`, and after each event."""
        due = self._timer.due(now, self._committed)
        if self.over:
            return []
        for fault in due:
            self.faults_begun.append(FaultBegan(now, fault))
            for job in self._active.values():
                job.driver.note_fault(now - job.submitted_s, fault, inherited=False)
        return due

    def crash_master(self) -> None:
        """Every job's master goes down. The list of workers and the queue itself survive."""
        self._masters_down = True
        for job in self._active.values():
            job.driver.crash_master()
            self._allocator.vacate(job.share)

    def restart_master(self, now: float) -> QueueMail:
        self._roster.now, self._masters_down = now, False
        mail: QueueMail = []
        for job in list(self._active.values()):
            self._wake(now, job)
            mail += [(job, *order) for order in job.driver.restart_master(now - job.submitted_s)]
            self._update(job)
        return self._hand_out(now, mail)


def _publish(driver: Driver) -> Output | None:
    run = driver.description
    if run.settings.coordinator is not None and (broken := check(driver.trace)):
        raise MrsimError(f"The coordinator broke a rule. {broken[0]}")
    if not driver.store:
        return None
    run.plan.check_input()
    return driver.store.publish(driver.results(MAP), driver.results(REDUCE))


def _tenant_factory(settings: Settings, cluster: Cluster) -> TenantFactory:
    if settings.coordinator is not None:
        make = master_factory(settings, cluster)
        return lambda spec, share: HeldBack(spec, make(spec), share)
    placement, backups = chosen_policies(settings, cluster)
    if placement is DelayScheduling:
        placement = JobDelayScheduling
    elif type(placement) is DelayScheduling:
        placement = JobDelayScheduling(placement.wait_s)
    return lambda spec, share: with_own_state(
        lambda placing, backing: TenantMaster(spec, instance(placing), instance(backing), share),
        placement,
        backups,
    )
