"""A launcher's running command, through which the master reaches one machine's supervisor."""

import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from mrsim.errors import MrsimError
from mrsim.system.children import Child
from mrsim.system.cores import usable_cores

SUPERVISOR = "mrsim_tcp.machine.supervisor"
EXIT_S = 15.0  # for a supervisor to clean up


def usual_local_workers() -> int:
    return min(max(usable_cores(), 2), 8)


class Launch(Child):
    """Keeps the end of what the command writes to standard error, to show if it fails."""

    def __init__(self, command: list[str]) -> None:
        try:
            super().__init__(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        except OSError as error:
            raise MrsimError(f"Cannot run {command[0]}: {error.strerror}.") from None
        self.exited = False
        self.on_exit: Callable[[], object] = lambda: None  # another thread calls it
        self._errors: deque[bytes] = deque(maxlen=12)
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    def _watch(self) -> None:
        assert self.stderr
        with self.stderr:
            self._errors.extend(self.stderr)
        self.wait()
        self.exited = True
        with suppress(RuntimeError):  # the event loop has closed
            self.on_exit()

    @property
    def error_output(self) -> str:
        return b"".join(list(self._errors)).decode(errors="replace").strip()

    def stop_by(self, deadline_s: float) -> None:
        """Let it end by itself until this time on the monotonic clock, and then kill it."""
        self._watcher.join(max(0, deadline_s - time.monotonic()))
        if self.poll() is None:
            self.stop()
