"""Moving ranges of files over a channel, through a throttle."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO

from mrsim_tcp.channel import Channel, Unreachable
from mrsim_tcp.throttle import Throttle

Range = tuple[str, int, int]  # a path, an offset and a length


def whole(path: Path) -> Range:
    return str(path), 0, path.stat().st_size


def _pieces(ranges: Iterable[Range], throttle: Throttle) -> Iterator[bytes]:
    """The ranges' bytes back to back: large ones cut up, and small ones joined."""
    parts: list[bytes] = []
    room = throttle.piece_bytes
    for path, offset, left in ranges:
        if not left:
            continue
        with Path(path).open("rb", buffering=0) as file:
            file.seek(offset)
            while left:
                if not (data := file.read(min(left, room))):
                    raise OSError(f"{path} is shorter than when it was written")
                parts.append(data)
                left, room = left - len(data), room - len(data)
                if not room:
                    yield b"".join(parts)
                    parts, room = [], throttle.piece_bytes
    if parts:
        yield b"".join(parts)


async def send_ranges(
    channel: Channel, ranges: Iterable[Range], throttle: Throttle, patience_s: float
) -> None:
    for piece in _pieces(ranges, throttle):
        await throttle.use(len(piece), throttle.disk, throttle.sending)
        channel.write(piece)
        await channel.drain(patience_s)


async def answer(
    channel: Channel, found: Sequence[Range | None], throttle: Throttle, patience_s: float
) -> None:
    """Answer a Get."""
    channel.send([-1 if item is None else item[2] for item in found])
    await send_ranges(channel, filter(None, found), throttle, patience_s)


async def receive_into(
    channel: Channel,
    file: IO[bytes],
    size: int,
    throttle: Throttle,
    patience_s: float,
    on_piece: Callable[[int], None] | None = None,
) -> None:
    while size:
        piece = await channel.read(patience_s)
        if len(piece) > size:
            raise Unreachable("it sent more than it had announced")
        await throttle.use(len(piece), throttle.receiving, throttle.disk)
        file.write(piece)
        size -= len(piece)
        if on_piece:
            on_piece(len(piece))
