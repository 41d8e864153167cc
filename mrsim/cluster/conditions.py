"""What the faults now under way mean for a machine, a connection or a message."""

from collections import defaultdict
from random import Random

from mrsim.cluster.faults import Fault, MasterCrash, Messages, Partition, Slow
from mrsim.cluster.model import Cluster


class Conditions:
    """Faults may overlap: a machine is down until the last one that holds it down has ended."""

    def __init__(self, cluster: Cluster, seed: int) -> None:
        self._cluster, self._seed = cluster, seed
        self._rngs: dict[tuple[str, type], Random] = {}
        self._on_machine: defaultdict[str, list[Fault]] = defaultdict(list)
        self._partitions: list[Partition] = []
        self._messages: list[Messages] = []
        self.master_crashes = 0
        self.partitioned = False
        self.messages_on_time = True  # whether every message arrives once, with no extra delay

    def change(self, fault: Fault, active: bool) -> list[str]:
        """Note that a fault begins or ends. Returns the machines that it stops or slows."""
        edit = list.append if active else list.remove
        machines = []
        match fault:
            case MasterCrash():
                self.master_crashes += 1 if active else -1
            case Partition():
                edit(self._partitions, fault)
            case Messages():
                edit(self._messages, fault)
            case _:
                machines = fault.victims(self._cluster)
        for name in machines:
            edit(self._on_machine[name], fault)
        self.partitioned = bool(self._partitions)
        self.messages_on_time = not (self._partitions or self._messages)
        return machines

    def down(self, machine: str) -> bool:
        return any(fault.effect == "down" for fault in self._on_machine[machine])

    def paused(self, machine: str) -> bool:
        return any(fault.effect == "paused" for fault in self._on_machine[machine])

    def speed(self, machine: str, resource: str) -> float:
        """The share of its speed that a machine's `cpu`, `disk` or `link` has left."""
        if not (faults := self._on_machine.get(machine)):
            return 1.0
        slow = (f for f in faults if isinstance(f, Slow))
        return min((f.factor for f in slow if f.resource in (resource, "all")), default=1.0)

    def hinders_heartbeats(self, machine: str) -> bool:
        """Whether one of this machine's might not be sent, or not arrive on time."""
        return (
            any(fault.effect != "slow" for fault in self._on_machine[machine])
            or any(cut.from_master and machine in cut.machines for cut in self._partitions)
            or any(fault.machine in (None, machine) for fault in self._messages)
        )

    def connected(self, a: str, b: str) -> bool:
        """Whether no partition lies between two workers."""
        cuts = self._partitions
        return not cuts or all((a in cut.machines) == (b in cut.machines) for cut in cuts)

    def deliveries(self, machine: str, kind: type) -> tuple[float, ...]:
        """What happens to one message between the master and this machine.

        Returns an extra delay for each copy that arrives: none if it is lost, two if duplicated.
        Each machine and kind of message has its own draws. So a machine's fifth heartbeat meets
        the same fate on every backend, in whatever order the messages of others come.
        """
        if self.messages_on_time:
            return (0.0,)
        if any(cut.from_master and machine in cut.machines for cut in self._partitions):
            return ()
        if (machine, kind) not in self._rngs:
            self._rngs[machine, kind] = Random(f"{self._seed}/messages/{machine}/{kind.__name__}")
        delays_s, chance = [0.0], self._rngs[machine, kind].random
        for fault in self._messages:
            if fault.machine in (None, machine):
                if chance() < fault.lost:
                    return ()
                if chance() < fault.late:
                    delays_s[0] += chance() * fault.delay_s
                if chance() < fault.duplicated:
                    delays_s.append(delays_s[0] + chance() * fault.delay_s)
        return tuple(delays_s)
