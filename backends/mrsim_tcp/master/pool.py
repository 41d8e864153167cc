"""A running cluster: the master's port, the launched machines, and the workers that have joined.

It outlives jobs. All of it but `close` runs on the event loop.
"""

import asyncio
import errno
import itertools
import secrets
import socket
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import msgspec

from mrsim.cluster.model import Cluster
from mrsim.errors import MrsimError
from mrsim.system.scratch import Scratch, new_scratch
from mrsim_tcp.addresses import WILDCARDS, every_interface, written
from mrsim_tcp.exits import NO_FOLDER
from mrsim_tcp.launching import head_start
from mrsim_tcp.launching.hosts import Host
from mrsim_tcp.launching.launch import EXIT_S, Launch
from mrsim_tcp.launching.launchers import Launcher
from mrsim_tcp.master.connection import WorkerConnection
from mrsim_tcp.net import wire
from mrsim_tcp.net.channel import HANDSHAKE_S, Background, Channel, Server, until_set
from mrsim_tcp.net.keys import contexts, make_key, read_key, write_key
from mrsim_tcp.settings import TcpSettings

if TYPE_CHECKING:
    from mrsim_tcp.master.checkpoint import CheckpointFolder

JOIN_TIMEOUT_S = 60.0
_HANG_UP_S = 2.0  # a host that takes longer is out of reach, and cleans up when it finds out


class PoolUser(Protocol):
    """What the pool tells the loop that is using it."""

    def joined(self, worker: WorkerConnection) -> None: ...
    def left(self, worker: WorkerConnection) -> None: ...
    def receive(
        self, worker: WorkerConnection, number: int | None, message: wire.ToMaster
    ) -> None: ...
    async def serve(self, channel: Channel, request: wire.Request) -> None: ...


class WorkerPool:
    def __init__(
        self,
        settings: TcpSettings,
        launcher: Launcher,
        cluster: Cluster,
        saved: "CheckpointFolder | None",
    ) -> None:
        self.launcher, self._settings, self._saved = launcher, settings, saved
        self.names = [machine.name for machine in cluster.machines]
        self.join_timeout_s = settings.join_timeout_s or JOIN_TIMEOUT_S
        self.workers: dict[str, WorkerConnection] = {}
        self.launches: dict[str, Launch] = {}
        self.with_runners = True  # whether workers start one before they know the job
        self.user: PoolUser | None = None
        self.jobs, self.queues = itertools.count(), itertools.count()  # give each its number
        self.background = Background(self.fail)
        self.hosts = dict(zip(self.names, launcher.hosts, strict=False))
        self._listen = (settings.listen or launcher.listen or every_interface()).strip("[]")
        self._changed = asyncio.Event()
        self._failure: BaseException | None = None
        self._refusal = ""
        self._unreachable: set[str] = set()
        self._may_relaunch: set[str] = set()
        self._server: Server | None = None
        self._id = saved.id if saved else secrets.token_hex(6)
        self._scratches = [new_scratch()]  # the folders on this machine that `close` removes
        self.folder = self._scratches[0].path

    async def start(self) -> None:
        """Listen, start the workers, and wait until all have joined."""
        settings, launcher = self._settings, self.launcher
        server = self._server = _listen_on(self._listen, settings.port or 0)
        self.port = server.port
        for name in self.names[: launcher.starts_at_once]:  # these start while the key is made
            self._launch(name)
        head_start.end_unused()
        self._key = _key_for(settings.key)
        self.background.start(
            server.serve(contexts(self._key, self.folder)[0], self._serve, self.background)
        )
        if settings.key:
            where = socket.gethostname() if self._listen in WILDCARDS else self._listen
            command = f"mrsim worker --master {written(where, self.port)} --key {settings.key}"
            print(f"Workers can join with: {command}", file=sys.stderr, flush=True)
        for number, name in enumerate(self.names):
            if number >= launcher.starts_at_once:
                await self.until_joined([self.names[number - launcher.starts_at_once]])
                self._launch(name)
            if name in self.launches:
                self.launches[name].send(self._worker_options(name))
        await self.until_joined(self.names)

    async def wait_for_all(self) -> None:
        """Before a job: wait for every worker, and launch once more any that has ended."""
        self._may_relaunch = set(self.launches)
        await self.until_joined(self.names)

    def _relaunch(self, name: str) -> None:
        """For a machine whose supervisor has ended, as when an SSH connection broke."""
        self._may_relaunch.remove(name)
        if not self._saved:  # a new folder, since the old supervisor may yet clean up
            self._id = secrets.token_hex(6)
        self.launches[name].hang_up()
        self._launch(name)
        self.launches[name].send(self._worker_options(name))

    def _host(self, name: str) -> Host:
        return self.hosts.get(name, Host("localhost"))

    def _launch(self, name: str) -> None:
        own = "127.0.0.1" if self._listen in WILDCARDS else self._listen
        if command := self.launcher.command(self._host(name), (own, self.port)):
            loop = asyncio.get_running_loop()
            launch = self.launches[name] = head_start.launch(command)
            launch.on_exit = lambda: loop.call_soon_threadsafe(self.notify)

    def _worker_options(self, name: str) -> object:
        everywhere = self._listen in WILDCARDS
        scratch = self._host(name).scratch or self._settings.scratch
        if self._saved and self.launcher.local and not scratch:
            scratch = str(self._saved.folder)
        folder = f"mrsim-{self._id}-{name}"
        if self.launcher.local and not self._saved:  # in case its supervisor is killed too
            scratch = str(Path(scratch or tempfile.gettempdir()).expanduser().absolute())
            self._scratches.append(Scratch(Path(scratch, folder)))
        options = wire.WorkerOptions(
            hosts=self.launcher.master_addresses() if everywhere else [self._listen],
            port=self.port,
            key=self._key,
            timeout_s=self.join_timeout_s / 2,  # so that the worker's own error comes first
            name=name,
            scratch=scratch,
            folder=folder,
            keep=self._saved is not None,
            with_runner=self.with_runners,
        )
        return msgspec.to_builtins(options)  # a supervisor starts faster without msgspec

    # Waiting

    def notify(self) -> None:
        self._changed.set()

    def fail(self, error: BaseException) -> None:
        self._failure = self._failure or error
        self.notify()

    async def forget_failure(self) -> None:
        """After a job: it may have failed twice, and its second error must not end the next."""
        await asyncio.sleep(0)  # a task that has just ended reports its error a turn later
        self._failure = None

    async def until(self, ready: Callable[[], object]) -> None:
        """Wait until `ready()`, which is called after each change. Raises the pool's failure."""
        while True:
            if failure := self._failure:
                self._failure = None
                raise failure
            if ready():
                return
            self._changed.clear()
            await until_set(self._changed, 0.25)

    async def until_joined(self, names: list[str]) -> None:
        since_s = time.perf_counter()
        await self.until(lambda: all([self.has_joined(name, since_s) for name in names]))  # noqa: C419

    def has_joined(self, name: str, since_s: float) -> bool:
        """Raises if its launch has failed, or if it has had its time since `since_s`."""
        if name in self.workers:
            return True
        if name in self._may_relaunch and self.launches[name].exited:
            self._relaunch(name)
        launch = self.launches.get(name)
        who = f"{name} on {self.hosts[name].host}" if name in self.hosts else name
        said = f"\n{launch.error_output}" if launch and launch.error_output else ""
        if launch and launch.exited:
            remedy = "" if launch.returncode == NO_FOLDER else self.launcher.remedy(said)
            raise MrsimError(f"The worker {who} could not start.{said}{remedy}")
        if time.perf_counter() - since_s < self.join_timeout_s:
            return False
        assert self._server
        if self._refusal:
            said += f"\nOne was refused. {self._refusal}"
        if self._server.stranger:
            said += f"\nA caller from {self._server.stranger} had the wrong key."
        if not launch:
            joined = f"Only {len(self.workers)} of {len(self.names)} workers" * bool(self.workers)
            raise MrsimError(
                f"{joined or 'No worker'} joined within {self.join_timeout_s:g} s. Start each with "
                f"`mrsim worker`, or raise --join-timeout-s.{said}"
            )
        raise MrsimError(
            f"The worker {who} did not join within {self.join_timeout_s:g} s. Check that the host "
            f"is up and can reach this machine's port {self.port}, or raise --join-timeout-s.{said}"
        )

    async def work_until(self, done: Callable[[], object]) -> None:
        """As `until`, but raises if every supervisor has ended and no worker can come instead."""
        launches = self.launches.values()

        def is_deserted() -> bool:
            return not (self.workers or self._settings.key) and all(e.exited for e in launches)

        await self.until(lambda: done() or is_deserted())
        if not done():
            said = max((launch.error_output for launch in launches), key=len)
            raise MrsimError(f"Every worker has ended. Check their machines.\n{said}".strip())

    # Connections

    async def _serve(self, channel: Channel) -> None:
        message = await channel.receive(wire.OPENING, HANDSHAKE_S)
        if isinstance(message, wire.Hello):
            await self._admit(channel, message)
            return
        while self.user and not isinstance(message, wire.Hello):
            await self.user.serve(channel, message)
            message = await channel.receive(wire.OPENING, None)

    async def _admit(self, channel: Channel, hello: wire.Hello) -> None:
        if hello.versions != wire.VERSIONS:
            self._refusal = (
                f"The worker at {channel.peer_host} runs {hello.versions}, and the master "
                f"{wire.VERSIONS}. Install the same versions on both."
            )
            channel.send(wire.Welcome(self._refusal))
            await channel.read(HANDSHAKE_S)  # until it has heard, and hangs up
            return
        channel.send(wire.Welcome(listen=self._listen))
        address = await channel.receive(wire.ADDRESS, self.join_timeout_s)
        name = hello.name if hello.name in self.launches else self._free_name()
        self.drop(name)
        worker = self.workers[name] = WorkerConnection(channel, name, hello, address)
        self.notify()
        try:
            if self.user:
                self.user.joined(worker)
            elif not self._saved:  # it may have been down when the last jobs ended
                worker.post(wire.EndQueue(keep=False))
            await channel.listen(wire.TO_MASTER, lambda pair: self._receive(worker, *pair))
        finally:
            if self.workers.get(name) is worker:
                self.drop(name)

    def _free_name(self) -> str:
        later = (f"m{number}" for number in itertools.count(len(self.names)))
        names = itertools.chain(self.names, later)
        return next(
            name for name in names if name not in self.workers and name not in self.launches
        )

    def _receive(self, worker: WorkerConnection, job: int | None, message: wire.ToMaster) -> None:
        try:
            if self.user:
                self.user.receive(worker, job, message)
        except (Exception, KeyboardInterrupt, SystemExit) as error:
            self.fail(error)  # such as a listener's: it ends the job, and not the connection

    def drop(self, name: str) -> None:
        if worker := self.workers.pop(name, None):
            worker.channel.abort()
            if self.user:
                self.user.left(worker)
            self.notify()

    # The end

    async def dismiss(self) -> None:
        for name, worker in self.workers.items():
            if name not in self.launches:  # the others hear it from their supervisors
                worker.post(wire.Dismiss())
                worker.channel.flush()
        for launch in self.launches.values():
            if self._saved and self._saved.finished:
                launch.send("drop")
            launch.hang_up()
        with suppress(Exception):
            async with asyncio.timeout(_HANG_UP_S):
                await self.until(lambda: not self.workers)
        self._unreachable = set() if self.launcher.local else set(self.workers)
        await self.background.cancel()
        if self._server:
            self._server.close()

    def close(self) -> None:
        """After `dismiss`, or in its place: wait until nothing is left."""
        until_s = time.monotonic() + EXIT_S
        for launch in self.launches.values():
            launch.hang_up()
        for name, launch in self.launches.items():
            launch.stop_by(0 if name in self._unreachable else until_s)
        for scratch in self._scratches:
            scratch.remove()


def _listen_on(host: str, port: int) -> Server:
    try:
        return Server(host, port)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise MrsimError(f"Port {port} is busy. Choose another --port, or none.") from None
        raise MrsimError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Check --listen and --port."
        ) from None


def _key_for(file: str | None) -> str:
    if file and (path := Path(file).expanduser()).exists():
        return read_key(path)
    key = make_key()
    if file:
        try:
            write_key(key, path)
        except OSError as error:
            raise MrsimError(f"Cannot write the key {path}: {error.strerror}.") from None
    return key
