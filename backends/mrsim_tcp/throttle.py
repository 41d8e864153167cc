"""Holding a worker's CPU, disk and link below what the hardware could do."""

import asyncio
import time

from msgspec import Struct

PIECE_BYTES = 1 << 20
_SLICE_S = 0.02  # a paced transfer moves this much time's worth at once, so that shares are even


class Limits(Struct, frozen=True):
    """None is as fast as the hardware goes."""

    cpu_share: float = 1.0  # of the time that the user's code may run; the runners keep to it
    disk_bytes_per_s: float | None = None
    link_bytes_per_s: float | None = None  # in each direction


class Pace:
    """A resource that serves its users in turn, at a rate."""

    def __init__(self) -> None:
        self.bytes_per_s: float | None = None
        self._free_s = 0.0

    def book(self, size: int) -> float:
        """Take the next turn, and return how long it is until that ends."""
        if self.bytes_per_s is None:
            return 0.0
        now = time.perf_counter()
        # Sleeps overshoot, so a turn may start a little in the past.
        self._free_s = max(self._free_s, now - _SLICE_S / 4) + size / self.bytes_per_s
        return self._free_s - now


class Throttle:
    def __init__(self) -> None:
        self.limits = Limits()
        self.disk, self.sending, self.receiving = Pace(), Pace(), Pace()

    def set(self, limits: Limits) -> None:
        self.limits = limits
        self.disk.bytes_per_s = limits.disk_bytes_per_s
        self.sending.bytes_per_s = self.receiving.bytes_per_s = limits.link_bytes_per_s

    @property
    def paced(self) -> bool:
        return bool(self.disk.bytes_per_s or self.sending.bytes_per_s)

    @property
    def piece_bytes(self) -> int:
        rates = [pace.bytes_per_s for pace in (self.disk, self.sending) if pace.bytes_per_s]
        return int(min(PIECE_BYTES, max(512, min(rates) * _SLICE_S))) if rates else PIECE_BYTES

    async def use(self, size: int, *paces: Pace) -> None:
        """Wait for as long as the slowest of these takes over `size` bytes."""
        while size > 0 and any(pace.bytes_per_s for pace in paces):
            piece = min(size, self.piece_bytes)
            await asyncio.sleep(max(pace.book(piece) for pace in paces))
            size -= piece
