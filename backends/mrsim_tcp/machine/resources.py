"""What the jobs on a worker share, and what the attempts of one job share."""

import asyncio
import math
import socket
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from mrsim.core.names import MAP, REDUCE, Kind
from mrsim_tcp.machine.calls import LoadJob, RunnerReply
from mrsim_tcp.machine.disk import Disk
from mrsim_tcp.machine.peers import PeerConnections
from mrsim_tcp.machine.runner_pool import RunnerPool, RunnerProcess
from mrsim_tcp.net import wire
from mrsim_tcp.net.channel import Background, Channel, Unreachable
from mrsim_tcp.net.throttle import Throttle
from mrsim_tcp.net.transfer import receive_into


@dataclass
class SharedResources:
    setup: wire.PrepareQueue
    folder: Path
    peers: PeerConnections
    runners: RunnerPool
    throttle: Throttle

    def __post_init__(self) -> None:
        machine = self.setup.machine
        self.free: dict[Kind, int] = {MAP: machine.map_slots, REDUCE: machine.reduce_slots}
        self.awaiting_slots: dict[Callable[[], None], None] = {}  # each starts a job's attempts
        self.computing = 0  # emulated attempts that are using the cores
        self.cpu_s = 0.0  # of this process, when an attempt last ended
        self._clock_offset_s = -math.inf  # the master's clock, less this machine's

    def set_clock(self, sent_s: float) -> None:
        # This is too low by the message's delay, so the highest one is kept.
        offset_s = sent_s - time.perf_counter() * self.setup.speedup
        self._clock_offset_s = max(self._clock_offset_s, offset_s)

    def now(self) -> float:
        return time.perf_counter() * self.setup.speedup + self._clock_offset_s

    async def sleep_until(self, at_s: float) -> None:
        await asyncio.sleep((at_s - self.now()) / self.setup.speedup)

    def use_free_slots(self) -> None:
        for start_attempts in list(self.awaiting_slots):
            start_attempts()


@dataclass
class JobResources:
    setup: wire.PrepareJob
    shared: SharedResources
    disk: Disk
    background: Background

    def __post_init__(self) -> None:
        setup, shared, paths = self.setup, self.shared, self.setup.master_paths
        self.peers, self.runners, self.throttle = shared.peers, shared.runners, shared.throttle
        self.machine, self.speedup, self.now = (
            shared.setup.machine,
            shared.setup.speedup,
            shared.now,
        )
        self.name = self.machine.name
        self.prepared, self.problem = asyncio.Event(), ""  # why it cannot run here, if it cannot
        # For a worker that has stopped sending. A fast clock does not make real delays shorter.
        self.timeout_s = max(
            shared.setup.timing.timeout_s / self.speedup, 2.0 if setup.emulated else 0
        )
        self.moved: Counter[tuple[wire.Traffic, str]] = Counter()  # bytes not yet reported
        self.replicated: Counter[tuple[str, str]] = Counter()  # the same, by source and target
        place = (paths.folder, paths.import_path) if paths else (None, [])
        self.load = LoadJob(str(self.disk.program), setup.watch_records, *place)

    async def load_into(self, runner: RunnerProcess) -> RunnerReply:
        runner.given = self.load
        reply = await runner.call(self.load)
        runner.is_loaded = not reply.error
        if reply.error and not runner.exited.is_set():
            reply.error = (
                f"{self.name} on {socket.gethostname()} cannot load the job: {reply.error}. "
                "Install there what the job imports, or put that module beside the job."
            )
        return reply

    def in_own_rack(self, name: str) -> bool:
        peer = self.peers.addresses.get(name)
        return peer is not None and peer.rack == self.machine.rack

    def disk_full(self) -> str:
        return (
            f"The disk of {self.name} is full: {socket.gethostname()} has no space left in "
            f"{self.disk.folder.parent}. Free some, or choose another --scratch."
        )

    def _timeout_for(self, source: str) -> float:
        return wire.MASTER_TIMEOUT_S if source == wire.MASTER else self.timeout_s

    async def receive(
        self,
        channel: Channel,
        file: IO[bytes],
        size: int,
        source: str,
        traffic: wire.Traffic,
        on_piece: Callable[[int], None],
    ) -> None:
        timeout_s = self._timeout_for(source)
        await receive_into(channel, file, size, self.throttle.inbound(source), timeout_s, on_piece)

    async def download(
        self,
        source: str,
        request: wire.Request,
        target: Path,
        on_piece: Callable[[int, int], None] = lambda size, total: None,
    ) -> None:
        """Save the answer to a request. If that fails half-way, there is no `target`."""
        timeout_s = self._timeout_for(source)
        partial = target.with_suffix(".partial")
        async with self.peers.connection(source, timeout_s) as channel:
            channel.send(request)
            (total,) = await channel.receive(wire.SIZES, timeout_s)
            if total >= 0:
                with partial.open("wb") as file:
                    await self.receive(
                        channel, file, total, source, "input", lambda n: on_piece(n, total)
                    )
        if total < 0:
            raise Unreachable(f"{source} does not have it")
        partial.replace(target)
