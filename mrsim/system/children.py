"""Starting a child process, and making sure that it ends with its parent.

A parent that is killed cannot tell its children, so every child holds the reading end of a pipe
from its parent: usually its standard input. The system closes the other end however the parent
dies, and `ssh` and `srun` pass that on to another machine. A child of ours calls `follow_parent`,
which waits for the end of the pipe. For any other program, `guard.py` does the waiting. On Windows
the pipe is not enough, and `job_objects.py` says why.

Each `Child` leads a process group. One signal then reaches everything that it has started, and a
Ctrl-C in the terminal reaches only the parent, which stops its children in good order.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, Literal

from mrsim.system.abilities import need_children

Action = Literal["suspend", "resume", "kill"]

if sys.platform == "win32":
    from mrsim.system import job_objects

    tied_to_parent = job_objects.tied_to_parent
    _OWN_GROUP: dict[str, Any] = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    _UNTIED = {"creationflags": _OWN_GROUP["creationflags"] | subprocess.CREATE_BREAKAWAY_FROM_JOB}
else:
    tied_to_parent = nullcontext
    _OWN_GROUP: dict[str, Any] = {"start_new_session": True}
    _UNTIED = _OWN_GROUP


def module_command(module: str, python: str = sys.executable) -> list[str]:
    # -P: a file such as random.py in the user's folder must not shadow the real one.
    return [python, "-P", "-m", module]


# In the parent


class Child(subprocess.Popen[bytes]):
    """A process in a group of its own, whose standard input carries its parent's messages."""

    def __init__(self, command: Sequence[str], *, cleans_up: bool = False, **options: Any) -> None:
        """Windows kills a child when its parent dies, unless it `cleans_up` after that parent."""
        need_children()
        options |= _UNTIED if cleans_up else _OWN_GROUP
        with tied_to_parent():
            super().__init__(command, stdin=subprocess.PIPE, **options)

    def send(self, message: object) -> None:
        """A child that has ended misses the message. Its parent finds that out by waiting."""
        assert self.stdin
        rest = memoryview(pickle.dumps(message))
        with suppress(OSError, ValueError):
            while rest:  # unbuffered, since a finalizer may send in the middle of another message
                rest = rest[os.write(self.stdin.fileno(), rest) :]

    def hang_up(self) -> None:
        """Ask it to end, just as this process's death would."""
        assert self.stdin
        self.stdin.close()

    def signal_group(self, action: Action) -> None:
        """Act on it and on what it has started, even on processes whose own parent is gone."""
        if sys.platform == "win32":
            signal_tree(self.pid, action)
        else:
            numbers = {"suspend": signal.SIGSTOP, "resume": signal.SIGCONT, "kill": signal.SIGKILL}
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, numbers[action])

    def stop(self) -> None:
        """Kill its group, and wait until it is gone."""
        self.signal_group("kill")
        self.wait()
        self.hang_up()

    def __exit__(self, *error: Any) -> None:
        self.stop()
        super().__exit__(*error)


def signal_tree(pid: int, action: Action) -> None:
    """Act on any process and its descendants, whichever groups they are in, but not on this one."""
    import psutil

    with suppress(psutil.Error):
        root = psutil.Process(pid)
        for process in [root, *root.children(recursive=True)]:
            if process.pid != os.getpid():
                with suppress(psutil.Error):
                    getattr(process, action)()


def run_in_terminal(command: Sequence[str], environment: Mapping[str, str] | None = None) -> int:
    """Hand the terminal, and Ctrl-C with it, to a shell or a debugger. Returns its exit code."""
    need_children()
    signal.signal(signal.SIGINT, lambda *_: None)  # SIG_IGN would be inherited
    return subprocess.call(command, env=environment)


# In the child


def _kill_own_tree() -> None:
    try:
        signal_tree(os.getpid(), "kill")
        if sys.platform != "win32" and os.getpgrp() == os.getpid():
            # The main thread may start another child meanwhile, and only this is sure to reach it.
            os.killpg(0, signal.SIGKILL)
    finally:
        os._exit(1)


def follow_parent(
    on_end: Callable[[], object] = _kill_own_tree, receive: Callable[[], Any] | None = None
) -> "SimpleQueue[Any]":
    """The parent's messages as they come, and None after the last.

    When the pipe ends, another thread calls `on_end`, whatever the main thread is doing. The pipe
    is standard input, unless `receive` reads from another.
    """
    messages: SimpleQueue[Any] = SimpleQueue()
    read = receive or partial(pickle.load, os.fdopen(os.dup(0), "rb"))
    if not receive:  # so that the user's code cannot read our messages
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def listen() -> None:
        with suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                messages.put(read())
        on_end()
        messages.put(None)

    threading.Thread(target=listen, daemon=True).start()
    return messages
