"""The worker's process: it joins a master, runs each of its jobs, and serves its data."""

import gc

if __name__ == "__main__":
    gc.disable()  # until `main`: there is no garbage among modules that are loading

import asyncio
import os
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from mrsim.errors import MrsimError
from mrsim.system.children import follow_parent
from mrsim.system.cores import usable_cores
from mrsim_tcp.addresses import written
from mrsim_tcp.exits import ABANDONED, DISMISSED, REFUSED
from mrsim_tcp.machine.disk import job_folders, remove_folders
from mrsim_tcp.machine.emulated_resources import EmulatedResources
from mrsim_tcp.machine.joining import call_master, open_server
from mrsim_tcp.machine.peers import PeerConnections
from mrsim_tcp.machine.queue import WorkerQueue
from mrsim_tcp.machine.resources import SharedResources
from mrsim_tcp.machine.runner_pool import RunnerPool
from mrsim_tcp.net import wire
from mrsim_tcp.net.channel import Background, Channel, Unreachable
from mrsim_tcp.net.keys import contexts
from mrsim_tcp.net.throttle import Throttle
from mrsim_tcp.net.transfer import Range, answer


class WorkerProcess:
    def __init__(self, options: wire.WorkerOptions, leave: Callable[[int], None]) -> None:
        self._options, self.leave = options, leave
        self.folder = Path(options.folder)
        self.runners, self.throttle = RunnerPool(self.folder / "runners"), Throttle()
        self._background = Background(self.crash)
        self._queue: WorkerQueue | None = None
        self._background.start(self._work())

    def crash(self, error: BaseException) -> None:
        expected = isinstance(error, MrsimError | OSError)
        print(error if expected else "".join(traceback.format_exception(error)), file=sys.stderr)
        self.leave(REFUSED)

    async def _work(self) -> None:
        options = self._options
        accepting, connecting = contexts(options.key, self.folder)
        if options.with_runner:  # it starts up while this one joins
            self.runners.give_back(await self.runners.take())
        self.master, address = await call_master(options, connecting)
        self.peers = PeerConnections(wire.Peer(*address, ""), self.master.zone, connecting)
        hello = wire.Hello(wire.VERSIONS, options.name, options.rack, options.slots, usable_cores())
        try:
            self.master.send(hello)
            welcome = await self.master.receive(wire.WELCOME, options.timeout_s)
        except Unreachable as error:
            raise MrsimError(f"The master at {written(*address)} hung up: {error}.") from None
        if welcome.refusal:
            raise MrsimError(welcome.refusal)
        server, host = open_server(options, self.master, address, welcome.listen)
        self._background.start(server.serve(accepting, self._serve, self._background))
        self.master.send((host, server.port))
        if not options.name:  # someone has typed `mrsim worker`, and is watching
            print(f"Joined the master at {written(*address)}.", file=sys.stderr, flush=True)
        await self.master.listen(wire.TO_WORKER, self._receive)
        self.leave(ABANDONED)

    def _receive(self, addressed: tuple[int | None, wire.ToWorker]) -> None:
        (job, message), queue = addressed, self._queue
        match message:
            case wire.PrepareQueue():
                own = self.folder, self.peers, self.runners, self.throttle
                shared = SharedResources(message, *own)
                self._queue = WorkerQueue(shared, self.master, self._background)
            case wire.EndQueue():
                self._queue = None
                if queue:
                    queue.end(message.keep)
                elif not message.keep:  # this machine was down when they ended
                    self._background.start(remove_folders(job_folders(self.folder)))
            case wire.Peers():
                self.peers.addresses.update(message.peers)
            case wire.FaultEffects():
                self.throttle.set(message.limits)
                self.runners.set_cpu_share(message.limits.cpu_share)
                self.peers.cut_off(message.cut_off)
            case wire.Dismiss():
                self.leave(DISMISSED)
            case _ if queue:
                queue.receive(job, message)

    async def _serve(self, channel: Channel) -> None:
        """Answer one other worker's requests."""
        with suppress(OSError):  # a file is gone: hanging up tells the other side enough
            while True:
                request = await channel.receive(wire.OPENING, None)
                if not isinstance(request, wire.GetBlock | wire.GetPartition | wire.PutReplica):
                    return
                if not (job := self._queue and self._queue.jobs.get(request.job)):
                    return
                resources, disk = job.resources, job.resources.disk
                if isinstance(request, wire.PutReplica):
                    if not isinstance(resources, EmulatedResources):
                        return
                    await resources.store_replica(channel, request)
                    channel.send(None)
                    continue
                found: list[Range | None]
                if isinstance(request, wire.GetBlock):
                    found = [disk.find_block(request.index)]
                else:
                    found = [
                        disk.find_partition(each, request.partition, request.offset)
                        for each in request.outputs
                    ]
                if isinstance(resources, EmulatedResources) and self.throttle.to_workers:
                    await resources.answer(channel, found)
                else:
                    await answer(channel, found, self.throttle.to_workers, wire.MASTER_TIMEOUT_S)


async def main() -> None:
    gc.freeze()
    gc.enable()
    loop = asyncio.get_running_loop()
    exit_code: asyncio.Future[int] = loop.create_future()

    def leave(code: int) -> None:
        if not exit_code.done():
            exit_code.set_result(code)

    messages = follow_parent(on_end=lambda: loop.call_soon_threadsafe(leave, DISMISSED))
    for path in sys.argv[1:]:  # a spare says that it has started up
        Path(path).touch()
    if options := messages.get():
        node = WorkerProcess(msgspec.convert(options, wire.WorkerOptions), leave)
        await exit_code
        await node.runners.close()
        os._exit(exit_code.result())  # the supervisor cleans up


if __name__ == "__main__":
    asyncio.run(main())
