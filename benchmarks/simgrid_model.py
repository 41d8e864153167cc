"""A MapReduce job in SimGrid, sharing no code with mrsim. `simgrid_compare.py` runs it.

It reads a scenario as JSON on standard input, and prints the makespan and its own CPU time.
Maps go to free slots, nearest split first, unless `placed` lists each machine's tasks. Every
reducer hears of each output at once, and each of its fetchers takes all that waits on a host
picked at random, as Hadoop's do.
"""

import json
import os
import random
import sys
import time

from simgrid import Actor, Comm, Engine, LinkInRoute, NetZone, Semaphore, this_actor

OPTIONS = ["--cfg=network/model:CM02", "--cfg=network/crosstraffic:0", "--log=root.thres:error"]


def build_platform(job):
    """Two hosts a machine, its processor and its disk. The disk is a link that all I/O shares."""
    zone, machines = NetZone.create_full_zone("cluster"), job["machines"]

    def link(name, bytes_per_s):
        return LinkInRoute(zone.create_link(name, float(bytes_per_s)).seal())

    def route(source, target, links):
        zone.add_route(source.netpoint, target.netpoint, None, None, links, False)

    cpus, stores, disks, ups, downs = [], [], [], [], []
    for n, machine in enumerate(machines):
        cpu = zone.create_host(f"cpu{n}", 1e9 * machine["speed"])
        cpu.core_count = int(machine["cores"])
        cpus.append(cpu.seal())
        stores.append(zone.create_host(f"store{n}", 1.0).seal())
        disks.append(link(f"disk{n}", machine["disk_bytes_per_s"]))
        ups.append(link(f"up{n}", machine["link_bytes_per_s"]))
        downs.append(link(f"down{n}", machine["link_bytes_per_s"]))
    out = {rack: link(f"out-{rack}", rate) for rack, rate in job["uplinks"].items()}
    into = {rack: link(f"in-{rack}", rate) for rack, rate in job["uplinks"].items()}
    for a, source in enumerate(machines):
        route(cpus[a], stores[a], [disks[a]])
        for b, target in enumerate(machines):
            wires = [] if a == b else [ups[a], downs[b]]
            if source["rack"] != target["rack"]:
                wires += [out[source["rack"]], into[target["rack"]]]
            route(stores[a], cpus[b], [disks[a], *wires])
            route(stores[a], stores[b], [disks[a], *wires, disks[b]])
    zone.seal()
    return cpus, stores


class Inbox:
    """What one reducer has yet to fetch."""

    def __init__(self, share):
        self.share = share
        self.waiting = {}  # host -> the bytes of whole outputs there
        self.busy = set()
        self.sleepers = 0
        self.wake, self.ended = Semaphore(0), Semaphore(0)


class Model:
    def __init__(self, job):
        self.job, self.machines = job, job["machines"]
        self.cpus, self.stores = build_platform(job)
        self.idle = dict.fromkeys(range(len(job["splits"])))
        self.near = {}  # a machine or a rack -> the maps with a replica there
        for index, holders in enumerate(job["holders"]):
            for holder in holders:
                for place in (holder, self.machines[holder]["rack"]):
                    self.near.setdefault(place, []).append(index)
        self.done, self.on_host = 0, {}
        self.partitions = list(range(len(job["shares"])))
        self.inboxes, self.reducing = [], False
        self.rng, self.transfers = random.Random(0), 0
        self.began_s = time.process_time()  # building the routes is not counted against SimGrid

    def report(self, makespan_s):
        cpu_s = time.process_time() - self.began_s
        found = {"makespan_s": makespan_s, "cpu_s": cpu_s, "transfers": self.transfers}
        print(json.dumps(found), flush=True)
        os._exit(0)  # the binding has no way to end a run early

    def slots(self, kind):
        most = max(machine[kind] for machine in self.machines)
        return [n for k in range(most) for n, m in enumerate(self.machines) if m[kind] > k]

    def start(self):
        slots = self.slots("map_slots")
        first = [None] * len(slots)
        for level in range(3):
            for k, host in enumerate(slots):
                first[k] = self.take(host, level) if first[k] is None else first[k]
        for host, index in zip(slots, first, strict=True):
            Actor.create("mapper", self.cpus[host], self.map_slot, host, index)

    def take(self, host, level):
        if self.job["placed"]:
            return self.take_placed("map", host)
        place = (host, self.machines[host]["rack"], None)[level]
        for index in self.idle if place is None else self.near.get(place, ()):
            if index in self.idle:
                del self.idle[index]
                return index
        return None

    def take_reduce(self, host):
        if self.job["placed"]:
            return self.take_placed("reduce", host)
        return self.partitions.pop(0) if self.partitions else None

    def take_placed(self, kind, host):
        tasks = self.job["placed"][kind][host]
        return tasks.pop(0) if tasks else None

    def map_slot(self, host, index):
        job, cpu, rack = self.job, self.cpus[host], self.machines[host]["rack"]
        while index is not None:
            size, holders = job["splits"][index], job["holders"][index]
            source = min(holders, key=lambda h: (h != host, self.machines[h]["rack"] != rack))
            this_actor.sleep_for(job["task_startup_s"])
            Comm.sendto(self.stores[source], cpu, size)
            this_actor.execute(size * job["map_s_per_mb"] * 1e3)
            Comm.sendto(cpu, self.stores[host], round(size * job["shuffle_ratio"]))
            self.publish(host, size * job["shuffle_ratio"])
            nearest = (self.take(host, level) for level in range(3))
            index = next((found for found in nearest if found is not None), None)

    def publish(self, host, size):
        self.done += 1
        self.on_host[host] = self.on_host.get(host, 0) + size
        for inbox in self.inboxes:
            inbox.waiting[host] = inbox.waiting.get(host, 0) + size
        if not self.reducing and self.done >= 0.05 * len(self.job["splits"]):
            self.reducing = True
            for slot in self.slots("reduce_slots"):
                Actor.create(
                    "reducer", self.cpus[slot], self.reduce_slot, slot, self.take_reduce(slot)
                )
        for inbox in list(self.inboxes):
            last = self.done == len(self.job["splits"])
            for _ in range(inbox.sleepers if last else min(1, inbox.sleepers)):
                if inbox.sleepers:
                    inbox.sleepers -= 1
                    inbox.wake.release()

    def reduce_slot(self, host, index):
        job, cpu, store = self.job, self.cpus[host], self.stores[host]
        while index is not None:
            share = job["shares"][index]
            this_actor.sleep_for(job["task_startup_s"])
            inbox = Inbox(share)
            inbox.waiting = dict(self.on_host)
            self.inboxes.append(inbox)
            for _ in range(job["parallel_fetches"]):
                Actor.create("fetcher", cpu, self.fetcher, host, inbox)
            for _ in range(job["parallel_fetches"]):
                inbox.ended.acquire()
            self.inboxes.remove(inbox)
            size = sum(job["splits"]) * job["shuffle_ratio"] * share
            Comm.sendto(store, cpu, round(size))
            this_actor.execute(size * job["reduce_s_per_mb"] * 1e3)
            Comm.sendto(cpu, store, round(size * job["output_ratio"]))
            index = self.take_reduce(host)

    def fetcher(self, host, inbox):
        while True:
            if ready := list(inbox.waiting.keys() - inbox.busy):
                source = self.rng.choice(ready)
                size = inbox.waiting.pop(source) * inbox.share
                inbox.busy.add(source)
                self.transfers += 1
                limit_s = self.began_s + self.job["most_cpu_s"]
                if self.transfers % 1000 == 0 and time.process_time() > limit_s:
                    self.report(None)
                Comm.sendto(self.stores[source], self.stores[host], round(size))
                inbox.busy.remove(source)
            elif self.done == len(self.job["splits"]):
                inbox.ended.release()
                return
            else:
                inbox.sleepers += 1
                inbox.wake.acquire()


if __name__ == "__main__":
    engine = Engine([sys.argv[0], *OPTIONS])
    model = Model(json.load(sys.stdin))
    model.start()
    engine.run()
    model.report(Engine.clock)
