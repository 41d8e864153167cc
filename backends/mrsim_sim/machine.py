"""A simulated machine: its hardware, and the `Worker` that runs on it in each of its lives."""

from typing import TYPE_CHECKING

from mrsim.cluster.model import Machine
from mrsim.core.messages import Message, Order
from mrsim.core.names import Attempt
from mrsim.core.steps import Beat, Outcome, Stop
from mrsim.core.worker import Worker
from mrsim_sim.execution import Execution
from mrsim_sim.flows import Uses
from mrsim_sim.processor import Processor

if TYPE_CHECKING:
    from mrsim_sim.world import World


class SimMachine:
    def __init__(self, world: "World", spec: Machine, index: int) -> None:
        self.world, self.spec, self.name, self.rack = world, spec, spec.name, spec.rack
        self.index = index
        self.cpu = Processor(world.env, spec.cores, spec.speed)
        self.disk = world.network.disks[spec.name]
        self.own_disk: Uses = {self.disk: 1.0}
        self.incarnation = 0
        self.worker: Worker | None = None  # None while the machine is down
        self.paused = False
        self.executions: dict[Attempt, Execution] = {}
        self.outputs: dict[Attempt, float] = {}  # finished maps on its disk, with their bytes
        self._backlog: list[Order | Outcome] = []  # what arrived during a pause
        self._boot()

    @property
    def serving(self) -> bool:
        return self.worker is not None and not self.paused

    def beat(self) -> None:
        if self.worker is not None and not self.paused:
            self.tell(Beat({a: e.progress() for a, e in self.executions.items()}))

    def tell(self, event: Order | Outcome) -> None:
        """Give the worker an event, and do what it asks."""
        if self.worker is None:
            return
        if self.paused:
            self._backlog.append(event)
            return
        for step in self.worker.handle(self.world.env.now, event):
            if isinstance(step, Message):
                self.world.post.to_master(self.name, step)
            elif not isinstance(step, Stop):
                execution = self.executions.get(step.attempt)
                if execution is None:
                    execution = self.executions[step.attempt] = self._new_execution(step.attempt)
                execution.begin(step)
            elif step.attempt in self.executions:
                self.executions[step.attempt].abort("killed")

    def apply_conditions(self) -> None:
        """Take on the state that the faults now under way give this machine."""
        world, spec = self.world, self.spec
        conditions = world.conditions
        down = conditions.down(self.name)
        if down and self.worker is not None:
            self._crash()
        self.paused = conditions.paused(self.name)
        cpu, disk, link = (
            0.0 if self.paused else conditions.speed(self.name, part)
            for part in ("cpu", "disk", "link")
        )
        self.cpu.set_speed(spec.speed * cpu)
        capacities = {
            self.disk: spec.disk_bytes_per_s * disk,
            **dict.fromkeys(world.network.machine_links(spec), spec.link_bytes_per_s * link),
        }
        for resource, capacity in capacities.items():
            resource.capacity = capacity
            world.flows.touch(resource)
        if not down and self.worker is None:
            self._boot()
        while self._backlog and not self.paused:
            self.tell(self._backlog.pop(0))

    def _new_execution(self, attempt: Attempt) -> Execution:
        return Execution(self, attempt)

    def _boot(self) -> None:
        spec, job = self.spec, self.world.spec
        self.incarnation += 1
        slots = spec.map_slots, spec.reduce_slots
        self.worker = Worker(self.name, self.incarnation, self.rack, *slots, job.maps, job.timing)

    def _crash(self) -> None:
        self.worker = None
        self.outputs.clear()
        self._backlog.clear()
        for execution in list(self.executions.values()):
            execution.abort("lost")
