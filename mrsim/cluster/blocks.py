"""Where the replicas of the input and the output lie (§3.4)."""

from collections.abc import Iterator, Sequence
from random import Random

from mrsim.cluster.model import Cluster
from mrsim.core.names import Attempt


def place_blocks(cluster: Cluster, splits: int, seed: int) -> tuple[tuple[str, ...], ...]:
    """For each split, the machines that hold a replica of it.

    The first is any machine. The second is in another rack, and the third in the second's rack,
    where the cluster has such machines. Further replicas go anywhere.
    """
    choice = Random(f"{seed}/blocks").choice
    # By name, with m9 before m10, so that it does not matter how the machines are listed.
    machines = sorted(cluster.machines, key=lambda machine: (len(machine.name), machine.name))
    names = [machine.name for machine in machines]
    racks: dict[str, list[str]] = {}
    for machine in machines:
        racks.setdefault(machine.rack, []).append(machine.name)
    neighbours = {name: members for members in racks.values() for name in members}
    copies = min(cluster.replicas, len(names))

    def holders() -> tuple[str, ...]:
        chosen = [choice(names)]
        rack = neighbours[chosen[0]]
        for copy in range(1, copies):
            among = rack if copy == 2 and len(rack) > 1 else names
            avoided = rack if copy == 1 and len(racks) > 1 else None
            while (name := choice(among)) in chosen or neighbours[name] is avoided:
                pass
            chosen.append(name)
            rack = neighbours[name]
        return tuple(chosen)

    return tuple([holders() for _ in range(splits)])


def output_holders(names: Sequence[str], writer: str, seed: int, attempt: Attempt) -> Iterator[str]:
    """The other machines, in the order in which an attempt asks them to hold its output."""
    # Seeded by the attempt's name, so that runs that are compared pick the same machines.
    first = Random(f"{seed}/output/{attempt}").randrange(len(names))
    return (name for offset in range(len(names)) if (name := names[first - offset]) != writer)
