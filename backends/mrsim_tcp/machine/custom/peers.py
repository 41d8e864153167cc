"""The `peers` of a reduce that the user wrote, for `--worker`.

That code runs in a runner, which has no connections of its own. So it asks its worker for each
piece of a download, and there a `FetchRelay` reads that from the peer's socket.
"""

import io
import itertools
from collections.abc import Callable
from typing import Any, NoReturn

from mrsim.datapath.custom.interface import GaveUp, check_fetch
from mrsim_tcp.machine.calls import Ask, FetchAnswer, FetchCall


class RunnerPeers:
    def __init__(self, ask: Ask, maps: int) -> None:
        self._ask, self._maps, self._numbers = ask, maps, itertools.count()
        self.received_bytes = 0

    def close(self) -> None:
        """A download that was left open asks nothing more, even when Python clears it away."""
        self._ask = lambda call: FetchAnswer()

    def fetch(self, map: int, offset: int = 0, timeout_s: float | None = None) -> "RealDownload":
        check_fetch(self._maps, map, offset, timeout_s)
        number = next(self._numbers)

        def ask(verb: Any) -> FetchAnswer:
            answer = self._ask(FetchCall(verb, number, map, offset, timeout_s))
            self.received_bytes += len(answer.data)
            if answer.error:
                print(f"The fetch of map {map} failed: {answer.error}.")  # into the task's log
            if answer.timed_out:
                raise TimeoutError(answer.error)
            if answer.error and verb == "open":
                raise ConnectionError(answer.error)
            return answer  # a connection that breaks later just cuts the download short

        size = ask("open").size
        download = RealDownload(_Pieces(ask))
        download.size = size
        return download

    def give_up(self, map: int) -> NoReturn:
        check_fetch(self._maps, map)
        raise GaveUp(map)


class RealDownload(io.BufferedReader):
    size: int

    def __del__(self) -> None:
        """To close it here could ask the worker something in the middle of another question."""


class _Pieces(io.RawIOBase):
    def __init__(self, ask: Callable[[str], FetchAnswer]) -> None:
        self._ask, self._piece = ask, memoryview(b"")

    def __del__(self) -> None:
        """As for the download that reads it."""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._piece = self._piece or memoryview(self._ask("read").data)
        size = min(len(buffer), len(self._piece))
        buffer[:size], self._piece = self._piece[:size], self._piece[size:]
        return size

    def close(self) -> None:
        if not self.closed:
            super().close()
            self._ask("close")
