"""One job that has the cluster to itself: its master hears every heartbeat, and has every slot."""

import math
from bisect import bisect_right
from collections.abc import Iterator
from functools import partial
from itertools import islice

from mrsim.core.messages import Event, Report, Tick
from mrsim.runtime.driver import Driver
from mrsim.trace.records import Fate, Sample
from mrsim.trace.replay import mishap
from mrsim_sim.limits import HeartbeatLimit
from mrsim_sim.network.flows import METERS
from mrsim_sim.operations import Operation
from mrsim_sim.work import Work, map_phase_s
from mrsim_sim.worker import Sent
from mrsim_sim.world import Process, World

TICK_SHARE = 0.01  # merged flows' tick, of the time that the job is known to take


class OneJob(World):
    def __init__(self, driver: Driver, work: Work, merged: bool) -> None:
        job, self.driver = driver.description, driver
        self._limit = HeartbeatLimit(job, work)
        cluster, count = job.cluster, len(job.cluster.machines)
        # A real worker starts as many runners as it expects to run maps at once.
        runners = math.ceil(job.spec.maps / count)
        note = self._note_mishap if job.settings.events else None
        super().__init__(cluster, job.settings.seed, work.cost, driver, runners, note)
        hardware = self.hardware
        # During the rollout workers join ever faster.
        self._joins_s = [cluster.rollout_s * math.sqrt(number / count) for number in range(count)]
        if merged:
            speed = max(machine.spec.speed for machine in hardware.machines)
            disks = [machine.spec.disk_bytes_per_s for machine in hardware.machines]
            least_s = map_phase_s(work, hardware.cluster, job.spec.maps, speed, disks)
            self._merge_flows(job.spec.reduces, lambda now: TICK_SHARE * max(now, least_s))
        self._job = self._add_job(driver, work, self._tell_master)
        for worker in self.workers.values():
            worker.on_restart = partial(worker.beat, self._job)
        self._sampled = dict.fromkeys(METERS, 0)

    def run(self) -> None:
        driver = self.driver
        driver.start()
        self._run(lambda: driver.verdict is None, self._heartbeats())
        self._remove_job(self._job, self.workers.values())
        self._sample()
        if self._merged:
            self._merged.flows.charge_sources()
        driver.close(link_bytes=self.hardware.topology.carried(), model=self.hardware.flows.name)

    # The master

    def _restart_master(self) -> None:
        self._send(self._job, self.driver.restart_master(self.env.now))

    def _tell_master(self, message: Event) -> None:
        if mail := self.driver.handle(self.env.now, message):
            self._send(self._job, mail)
            if self.driver.description.faults:
                self._begin_faults()

    def _tick(self, tick: Tick) -> None:
        self._tell_master(tick)

    def _note_mishap(
        self, name: str, sent: Report | Sent, fate: Fate, sent_s: float | None
    ) -> None:
        if self.driver.verdict is None:
            message = sent[2] if isinstance(sent, tuple) else sent
            self.driver.record(mishap(self.env.now, name, message, fate, sent_s))

    # Heartbeats

    def _heartbeats(self) -> Process:
        env, cluster = self.env, self.hardware.cluster
        yield env.timeout(cluster.job_startup_s)
        while True:
            self._sample()
            yield from self._beat_and_tick()
            if reason := self._limit.check_pace(env.now, self._under_way(), self._faults_end_s):
                self.driver.end(env.now, "stalled", reason)
            yield env.timeout(max(0.0, cluster.timing.heartbeat_s - cluster.latency_s))

    def _beat(self) -> None:
        joined = bisect_right(self._joins_s, self.env.now - self.hardware.cluster.job_startup_s)
        for worker in islice(self.workers.values(), joined):
            worker.beat(self._job)

    def _under_way(self) -> Iterator[Operation]:
        yield from self.hardware.flows.active
        for machine in self.hardware.machines:
            yield from machine.cpu.running

    def _sample(self) -> None:
        before, meters = self._sampled, self.hardware.flows.read_meters()
        self._sampled = {name: max(before[name], round(size)) for name, size in meters.items()}
        moved = {f"{name}_bytes": size - before[name] for name, size in self._sampled.items()}
        self.driver.record(Sample(self.env.now, **moved))
