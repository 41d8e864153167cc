"""The master alone, driven by a stub whose workers finish their tasks in turn, at once."""

import time
from collections import deque

from mrsim.cluster.blocks import place_blocks
from mrsim.cluster.model import Cluster
from mrsim.core import Done, Finish, Heartbeat, JobSpec, Run, Tick
from mrsim.core.master import Master


def drive(machines, maps, reduces):
    cluster = Cluster.uniform(machines, machines // 40)
    racks = {machine.name: machine.rack for machine in cluster.machines}
    spec = JobSpec(maps=maps, reduces=reduces, replicas=place_blocks(cluster, maps, 0), racks=racks)
    started = time.perf_counter()
    master = Master(spec)
    joining = [Heartbeat(name, 1, rack, 2, 1, ()) for name, rack in racks.items()]
    first, waiting, events = deque([*joining, Tick()]), deque(), 0
    while True:
        events += 1
        for command in master.handle(0.0, (first or waiting).popleft()):
            if isinstance(command, Run):
                queue = first if command.attempt.task.kind == "map" else waiting
                queue.append(Done(command.worker, command.attempt, {"records": 1}))
            elif isinstance(command, Finish):
                assert command.counters == {"records": maps + reduces}
                return events, time.perf_counter() - started


if __name__ == "__main__":
    print("| Workers | M | R | Events | Time |\n|---|---|---|---|---|")
    for size in [(1800, 15_000, 4000), (1800, 150_000, 40_000)]:
        events, seconds = drive(*size)
        print("| {:,} | {:,} | {:,} ".format(*size) + f"| {events:,} | {seconds:.2f} s |")
