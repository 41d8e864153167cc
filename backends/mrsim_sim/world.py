"""The simulated cluster: its clock, its machines and the faults that strike them."""

import math
from collections.abc import Generator
from random import Random
from typing import Protocol

import simpy

from mrsim.cluster.conditions import Conditions
from mrsim.cluster.faults import Fault, MasterCrash, duration_s
from mrsim.core.messages import Event, Tick
from mrsim.runtime.driver import Driver
from mrsim.trace.records import Locality, Sample
from mrsim_sim.flows import ExactFlows
from mrsim_sim.machine import SimMachine
from mrsim_sim.network import Network
from mrsim_sim.post import Post
from mrsim_sim.work import Work

Process = Generator[simpy.Event, None, None]


class Connection(Protocol):
    def check(self) -> None: ...


class World:
    def __init__(self, driver: Driver, work: Work) -> None:
        job = driver.submission
        self.driver, self.work, self.cluster, self.spec = driver, work, job.cluster, job.spec
        self.env = simpy.Environment()
        self.flows = ExactFlows(self.env)
        self.network = Network(job.cluster)
        self.conditions = Conditions(job.cluster, job.settings.seed)
        self.post = Post(self)
        self.connections: dict[Connection, None] = {}  # what a fault could break
        self.machines = {spec.name: SimMachine(self, spec) for spec in job.cluster.machines}
        self._all = list(self.machines.values())
        self._rng = Random(f"{job.settings.seed}/output")

    def run(self) -> None:
        driver = self.driver
        driver.start()
        self._begin_faults()
        self.env.process(self._timed_faults())
        self.env.process(self._heartbeats())
        while driver.verdict is None:
            self.env.step()
        for machine in self._all:
            for execution in list(machine.executions.values()):
                execution.abort("killed")
        self._sample()
        driver.close(link_bytes=self.network.carried(), model=self.flows.name)

    def tell_master(self, event: Event) -> None:
        if mail := self.driver.handle(self.env.now, event):
            self.post.to_workers(mail)
            self._begin_faults()

    def _heartbeats(self) -> Process:
        """All machines beat at once, and the master's tick follows their messages."""
        latency_s = self.cluster.latency_s
        yield self.env.timeout(self.cluster.job_startup_s)
        while True:
            self._sample()
            for machine in self._all:
                machine.beat()
            yield self.env.timeout(latency_s)
            self.tell_master(Tick())
            yield self.env.timeout(max(0.0, self.spec.timing.heartbeat_s - latency_s))

    def _sample(self) -> None:
        moved = {f"{name}_bytes": round(size) for name, size in self.flows.read_meters().items()}
        self.driver.record(Sample(self.env.now, **moved))

    # Faults

    def _timed_faults(self) -> Process:
        while (at_s := self.driver.next_fault_s) < math.inf:
            yield self.env.timeout(max(0.0, at_s - self.env.now))
            self._begin_faults(at_s)

    def _begin_faults(self, due_s: float = 0.0) -> None:
        faults = self.driver.due_faults(max(self.env.now, due_s))
        for fault in faults:
            self._change(fault, active=True)
            if (lasts_s := duration_s(fault)) is not None:
                self.env.process(self._recover(fault, lasts_s))
        for connection in list(self.connections) if faults else ():
            if connection in self.connections:
                connection.check()

    def _recover(self, fault: Fault, after_s: float) -> Process:
        yield self.env.timeout(after_s)
        self._change(fault, active=False)

    def _change(self, fault: Fault, active: bool) -> None:
        for name in self.conditions.change(fault, active):
            self.machines[name].apply_conditions()
        if isinstance(fault, MasterCrash):
            if active:
                self.driver.crash_master()
            elif not self.conditions.master_crashes:
                self.post.to_workers(self.driver.restart_master(self.env.now))

    # The file system under the job

    def reaches(self, machine: SimMachine, peer: SimMachine) -> bool:
        return peer is machine or (
            peer.serving and self.conditions.connected(machine.name, peer.name)
        )

    def distance(self, a: SimMachine, b: SimMachine) -> Locality:
        return "node" if a is b else "rack" if a.rack == b.rack else "remote"

    def nearest(self, machine: SimMachine, holders: list[SimMachine]) -> SimMachine | None:
        reachable = (holder for holder in holders if self.reaches(machine, holder))
        return min(
            reachable, key=lambda h: (h is not machine, h.rack != machine.rack), default=None
        )

    def output_holders(self, writer: SimMachine) -> list[SimMachine]:
        """The writer, and as many others as there should be replicas and can be reached."""
        holders = [writer]
        if self.cluster.output_replicas > 1:
            first = self._rng.randrange(len(self._all))
            for offset in range(len(self._all)):
                other = self._all[first - offset]
                if other is not writer and self.reaches(writer, other):
                    holders.append(other)
                    if len(holders) == self.cluster.output_replicas:
                        break
        return holders
