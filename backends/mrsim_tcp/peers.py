"""A worker's connections to the others, and to the master's store."""

import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from mrsim_tcp.channel import Channel, Unreachable
from mrsim_tcp.wire import MASTER, Peer

MAX_IDLE_CONNECTIONS = 16


class Neighbours:
    def __init__(self, master: Peer, context: ssl.SSLContext) -> None:
        self.peers = {MASTER: master}
        self._context = context
        self._cut_off: frozenset[str] = frozenset()
        self._idle: list[tuple[Peer, Channel]] = []  # the longest unused first
        self._in_use: dict[Channel, str] = {}

    def cut_off(self, names: frozenset[str]) -> None:
        """A partition: transfers with these break, and no new ones start."""
        self._cut_off = names
        for channel, name in self._in_use.items():
            if name in names:
                channel.abort()

    @asynccontextmanager
    async def connection(self, name: str, patience_s: float) -> AsyncIterator[Channel]:
        peer = self.peers.get(name)
        if peer is None or name in self._cut_off:
            raise Unreachable(f"there is no route to {name}")
        self._idle = [pair for pair in self._idle if not pair[1].closed]
        if pair := next((pair for pair in self._idle if pair[0] == peer), None):
            self._idle.remove(pair)
            channel = pair[1]
        else:
            host = peer.host or self.peers[MASTER].host
            channel = await Channel.connect(host, peer.port, self._context, patience_s)
        self._in_use[channel] = name
        try:
            yield channel
        except BaseException:
            channel.abort()  # it is in mid-transfer
            raise
        finally:
            del self._in_use[channel]
        self._idle.append((peer, channel))
        if len(self._idle) > MAX_IDLE_CONNECTIONS:
            self._idle.pop(0)[1].abort()
