"""One TLS connection, which carries frames: messages, or pieces of a file."""

import asyncio
import socket
import ssl
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

from mrsim.errors import abridged
from mrsim_tcp.addresses import is_loopback, listen_on, unmapped
from mrsim_tcp.net.frames import frame, read_frame

T = TypeVar("T")

HANDSHAKE_S = 20.0
MAX_HANDSHAKES = 128  # under way at once; the oldest is dropped, so silent callers block no one
_BUFFER_BYTES = 2 << 20  # past twice this, the sender has to wait


class Unreachable(Exception):
    """The peer is gone, silent or talks nonsense. An OSError is always about a disk."""


class _Protocol(asyncio.StreamReaderProtocol):
    def __init__(self) -> None:
        self.reader, self.lost = asyncio.StreamReader(_BUFFER_BYTES), False
        super().__init__(self.reader)

    def connection_lost(self, exc: Exception | None) -> None:
        self.lost = True
        super().connection_lost(None)  # with an error, the reader would drop what has arrived


class Channel:
    def __init__(self, transport: asyncio.Transport, protocol: _Protocol) -> None:
        self._protocol, loop = protocol, asyncio.get_running_loop()
        self._writer = asyncio.StreamWriter(transport, protocol, protocol.reader, loop)
        self._batch: list[Any] = []
        self._aborted = False
        self.peer_host = unmapped((transport.get_extra_info("peername") or [""])[0])
        host, *rest = transport.get_extra_info("sockname") or [""]
        # A link-local IPv6 address works only with the number of its interface, the zone.
        self.zone = f"%{rest[2]}" if host.startswith("fe80:") else ""
        self.own_host = unmapped(host)

    @classmethod
    async def connect(
        cls, host: str, port: int, context: ssl.SSLContext, timeout_s: float
    ) -> "Channel":
        try:
            async with asyncio.timeout(timeout_s):
                loop = asyncio.get_running_loop()
                return cls(*await loop.create_connection(_Protocol, host, port, ssl=context))
        except OSError as error:
            raise Unreachable(str(error) or "no answer") from error

    @property
    def closed(self) -> bool:
        return self._aborted or self._protocol.lost

    @property
    def is_local(self) -> bool:
        return self.peer_host == self.own_host or is_loopback(self.peer_host)

    # Sending

    def send(self, message: Any) -> None:
        self.write(msgspec.msgpack.encode(message))

    def post(self, message: Any) -> None:
        """Send in a list, with whatever else is posted in this turn of the loop."""
        if not self._batch:
            asyncio.get_running_loop().call_soon(self.flush)
        self._batch.append(message)

    def flush(self) -> None:
        batch, self._batch = self._batch, []
        for start in range(0, len(batch), 64):
            self.send(batch[start : start + 64])

    def write(self, body: bytes) -> None:
        if not self.closed:
            self._writer.write(frame(body))

    async def drain(self, timeout_s: float) -> None:
        await asyncio.sleep(0)  # a long transfer must leave turns for heartbeats
        await _within(timeout_s, self._writer.drain())
        if self.closed:
            raise Unreachable("the connection was closed")

    # Receiving

    async def read(self, timeout_s: float | None) -> bytes:
        body = await _within(timeout_s, read_frame(self._protocol.reader))
        if self._aborted:
            raise Unreachable("the connection was closed")
        return body

    async def receive(self, decoder: msgspec.msgpack.Decoder[T], timeout_s: float | None) -> T:
        try:
            return decoder.decode(await self.read(timeout_s))
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise Unreachable(f"it sent a malformed message: {abridged(str(error), 300)}") from None

    async def listen(
        self, decoder: msgspec.msgpack.Decoder[list[T]], handle: Callable[[T], None]
    ) -> None:
        """Hand over each posted message as it arrives, until the connection ends."""
        with suppress(Unreachable):
            while True:
                for message in await self.receive(decoder, None):
                    if not self._aborted:
                        handle(message)

    def abort(self) -> None:
        self._aborted = True
        self._writer.transport.abort()


async def _within(timeout_s: float | None, operation: Awaitable[T]) -> T:
    try:
        async with asyncio.timeout(timeout_s):
            return await operation
    except TimeoutError:
        raise Unreachable(f"it was silent for {timeout_s:g} s") from None
    except (EOFError, ConnectionError):
        raise Unreachable("the connection was closed") from None


async def until_set(event: asyncio.Event, at_most_s: float) -> None:
    """Wait for the event, and set it if the time runs out."""
    timer = asyncio.get_running_loop().call_later(at_most_s, event.set)
    await event.wait()
    timer.cancel()


class Background:
    """Coroutines that run in the background and end together. Errors go to `on_error`."""

    def __init__(self, on_error: Callable[[BaseException], None]) -> None:
        self._tasks: set[asyncio.Task[None]] = set()
        self.on_error = on_error

    def start(self, coroutine: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        return task

    def _ended(self, task: "asyncio.Task[None]") -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self.on_error(error)

    async def cancel(self) -> None:
        while self._tasks:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks)


class Server:
    """Accepts connections, and serves those whose peer proves that it has the key."""

    def __init__(self, host: str, port: int) -> None:
        self._socket = listen_on(host, port)
        self._socket.setblocking(False)
        self.port: int = self._socket.getsockname()[1]
        self.stranger = ""  # the address of the last peer that failed the handshake
        self._greeting: dict[asyncio.Task[None], None] = {}

    def close(self) -> None:
        self._socket.close()

    async def serve(
        self,
        context: ssl.SSLContext,
        handle: Callable[[Channel], Awaitable[None]],
        background: Background,
    ) -> None:
        loop = asyncio.get_running_loop()

        async def greet(connection: socket.socket, host: str) -> None:
            try:
                # Set here since asyncio does so only for sockets that it made itself.
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                accepted = await loop.connect_accepted_socket(
                    _Protocol, connection, ssl=context, ssl_handshake_timeout=HANDSHAKE_S
                )
            except OSError:
                self.stranger = host
                return
            finally:
                self._greeting.pop(asyncio.current_task(), None)  # type: ignore[arg-type]
            channel = Channel(*accepted)
            try:
                await handle(channel)
            except Unreachable:
                pass
            finally:
                channel.abort()

        while True:
            try:
                connection, address = await loop.sock_accept(self._socket)
            except OSError:  # it hung up already, or this process is out of descriptors
                await asyncio.sleep(0.05)
                continue
            if len(self._greeting) >= MAX_HANDSHAKES:
                oldest = next(iter(self._greeting))
                del self._greeting[oldest]
                oldest.cancel()
            self._greeting[background.start(greet(connection, unmapped(address[0])))] = None
            await asyncio.sleep(0)
