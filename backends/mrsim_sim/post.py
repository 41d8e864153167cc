"""Messages between master and workers. All that arrive at one instant are one SimPy event."""

from typing import TYPE_CHECKING, Any

from mrsim.core.messages import Report
from mrsim.runtime.driver import Mail

if TYPE_CHECKING:
    from mrsim_sim.machine import SimMachine
    from mrsim_sim.world import World

# The receiving machine and the life of it that was meant, or None for the master.
Letter = tuple["SimMachine | None", int, Any]


class Post:
    def __init__(self, world: "World") -> None:
        self._world = world
        self._batches: dict[float, list[Letter]] = {}

    def to_master(self, sender: str, report: Report) -> None:
        self._send(sender, (None, 0, report))

    def to_workers(self, mail: Mail) -> None:
        for name, order in mail:
            machine = self._world.machines[name]
            self._send(name, (machine, machine.incarnation, order))

    def _send(self, machine: str, letter: Letter) -> None:
        world = self._world
        for extra_s in world.conditions.deliveries(machine):
            delay_s = world.cluster.latency_s + extra_s
            arrives_s = world.env.now + delay_s
            if arrives_s not in self._batches:
                self._batches[arrives_s] = []
                world.env.timeout(delay_s, arrives_s).callbacks.append(self._deliver)
            self._batches[arrives_s].append(letter)

    def _deliver(self, arrival: Any) -> None:
        for machine, incarnation, message in self._batches.pop(arrival.value):
            if machine is None:
                self._world.tell_master(message)
            elif machine.incarnation == incarnation:  # a connection dies with its process
                machine.tell(message)
