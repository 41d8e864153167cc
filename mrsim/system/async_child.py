"""A child process for a parent that runs an event loop, and so may never wait for a pipe.

It gets its messages as a `Child` does, and calls `follow_parent`. But it stays in its parent's
process group, so that one signal kills or suspends the two together.
"""

import asyncio
import pickle
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from mrsim.system.children import signal_tree, tied_to_parent


class AsyncChild(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        self.stdout = asyncio.StreamReader()
        self.exit_code: int | None = None
        self.exited = asyncio.Event()

    async def start(self, command: Sequence[str], **options: Any) -> None:
        with tied_to_parent():
            await asyncio.get_running_loop().subprocess_exec(
                lambda: self, *command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options
            )

    def send(self, message: object) -> None:
        self._process.get_pipe_transport(0).write(pickle.dumps(message))

    def kill(self, with_descendants: bool) -> None:
        """To find its descendants takes a look at every process of the machine."""
        if self.exited.is_set():
            return
        if with_descendants:
            signal_tree(self._process.get_pid(), "kill")
        else:
            with suppress(ProcessLookupError):
                self._process.send_signal(getattr(signal, "SIGKILL", signal.SIGTERM))

    # What asyncio calls

    def connection_made(self, transport: Any) -> None:
        self._process = transport

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if not self.exited.is_set():
            self.stdout.feed_data(data)

    def process_exited(self) -> None:
        self.exit_code = self._process.get_returncode()
        self.stdout.feed_eof()  # the pipe itself stays open if the child has forked
        self.exited.set()
        self._process.close()
