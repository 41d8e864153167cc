"""Carrying out a schedule's faults: supervisors kill or suspend, and workers slow themselves."""

import asyncio
import math
from collections.abc import Callable, Collection, Iterable
from typing import Protocol, TypeVar

from mrsim.cluster.conditions import Conditions
from mrsim.cluster.faults import Fault, Partition, Slow, duration_s
from mrsim.cluster.model import Cluster, Machine
from mrsim.trace.records import Emulation
from mrsim_tcp.master.pacing import Pacer
from mrsim_tcp.master.pool import WorkerPool
from mrsim_tcp.net import wire
from mrsim_tcp.net.channel import Background
from mrsim_tcp.net.throttle import Limits
from mrsim_tcp.settings import TcpSettings

MailT_co = TypeVar("MailT_co", covariant=True)


class AnyDriver(Protocol[MailT_co]):
    """What faults need of a job's `Driver`, or of a `QueueDriver`."""

    @property
    def next_fault_s(self) -> float: ...
    def due_faults(self, now: float) -> list[Fault]: ...
    def crash_master(self) -> None: ...
    def restart_master(self, now: float) -> MailT_co: ...


class FaultInjector:
    def __init__(
        self,
        pool: WorkerPool,
        schedule: AnyDriver[object],
        cluster: Cluster,
        settings: TcpSettings,
        emulation: Emulation | None,
        now: Callable[[], float],
        on_change: Callable[[Fault, bool, Collection[str]], None],
    ) -> None:
        """`on_change` hears of each fault that begins or ends, and of the machines it touches."""
        self._pool, self._schedule, self._now, self._on_change = pool, schedule, now, on_change
        self.background = Background(pool.fail)
        self.conditions = Conditions(cluster, settings.seed)
        self._states: dict[str, str] = {}  # of the machines that a fault has touched
        self._following: asyncio.Task[None] | None = None
        self.timed = 0  # the faults under way that will end
        self._pacer, self._emulation = None, emulation
        self._speedup = emulation.speedup if emulation else 1.0
        self._rate_factor = emulation.rate_factor if emulation else 1.0
        links, disks = bool(settings.pace), bool(settings.pace_disk)
        if emulation and emulation.paced_links:
            links = disks = True
        if links or disks:
            table = self._pool.folder / f"paces-{next(self._pool.queues)}"
            self._pacer = Pacer(cluster, self.conditions, table, links, disks, self._rate_factor)

    def follow_schedule(self) -> None:
        """Call it again if the clock has jumped."""
        if self._following:
            self._following.cancel()
        self._following = self.background.start(self._follow())

    async def _follow(self) -> None:
        while (at_s := self._schedule.next_fault_s) < math.inf:
            await asyncio.sleep((at_s - self._now()) / self._speedup)
            self.begin_due()

    def begin_due(self) -> None:
        for fault in self._schedule.due_faults(self._now()):
            self._change(fault, active=True)
            if (lasts_s := duration_s(fault)) is not None:
                self.timed += 1
                self.background.start(self._recover(fault, lasts_s))

    async def _recover(self, fault: Fault, after_s: float) -> None:
        await asyncio.sleep(after_s / self._speedup)
        self.timed -= 1
        self._change(fault, active=False)

    def _change(self, fault: Fault, active: bool) -> None:
        conditions = self.conditions
        touched = conditions.change(fault, active)
        for name in touched:
            paused = "paused" if conditions.paused(name) else "up"
            self._switch(name, "down" if conditions.down(name) else paused)
        if self._pacer and isinstance(fault, Slow):
            self._pacer.update()
            touched = list(self._pool.workers)  # their routes pass through that machine
        elif isinstance(fault, Partition):
            touched = list(self._pool.workers)
        self._on_change(fault, active, touched)

    def _switch(self, name: str, state: str) -> None:
        if state != self._states.get(name, "up"):
            self._states[name] = state
            self._pool.launches[name].send(state)
            if state == "down":
                self._pool.drop(name)  # ignore what it sends before the kill arrives

    def is_down(self, name: str) -> bool:
        return self._states.get(name) == "down"

    def heal(self) -> None:
        """Leave every machine running, for the next job."""
        for name in list(self._states):
            self._switch(name, "up")

    def effects(self, machine: Machine, others: Iterable[str]) -> wire.FaultEffects:
        cut_off = (name for name in others if not self.conditions.connected(machine.name, name))
        return wire.FaultEffects(self._limits(machine), frozenset(cut_off))

    def _limits(self, machine: Machine) -> Limits:
        """A slow disk or link runs at its share of the rate that the cluster gives it."""
        cpu, disk, link = (self.conditions.speed(machine.name, r) for r in ("cpu", "disk", "link"))
        if self._pacer and machine.name in self._pool.launches:
            return Limits(cpu, pacing=self._pacer.pacing(machine))
        disk_rate = machine.disk_bytes_per_s * disk * self._rate_factor
        return Limits(
            cpu_share=cpu,
            disk_bytes_per_s=disk_rate if disk < 1 or self._emulation else None,
            link_bytes_per_s=machine.link_bytes_per_s * link * self._rate_factor
            if link < 1
            else None,
        )
