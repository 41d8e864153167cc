"""Starting this machine's workers while `mrsim run` is still loading its own modules.

That loading is half of a small job's time, and uses one core. A supervisor and its worker need to
know nothing until their options come, so they can load meanwhile, on the other cores.
The command line has not been parsed yet. A glance at it decides only how many start early, and the
pool starts or ends the difference. This module must import little.
"""

import atexit
import os
import sys
import time
from itertools import pairwise
from pathlib import Path

from mrsim.system.children import module_command
from mrsim_tcp.launching.launch import EXIT_S, SUPERVISOR, Launch, usual_local_workers

_waiting: list[tuple[object, Launch]] = []  # each with how it was started


def _how(command: list[str]) -> object:
    """A job file may change the environment or the folder, and its workers must inherit that."""
    return command, dict(os.environ), Path.cwd()


def start_early(words: list[str]) -> None:
    if {"--hosts", "--by-hand", "--cluster", "--help"}.isdisjoint(words):
        asked = dict(pairwise(words)).get("--machines", "")
        usual, command = usual_local_workers(), module_command(SUPERVISOR)
        atexit.register(end_unused)
        if sys.platform != "win32":
            os.register_at_fork(after_in_child=_leave_to_parent)
        for _ in range(min(int(asked), usual) if asked.isdecimal() else usual):
            _waiting.append((_how(command), Launch(command)))


def launch(command: list[str]) -> Launch:
    """One that has had a head start if there is one, and otherwise a new one."""
    if _waiting and _waiting[0][0] == _how(command):
        return _waiting.pop(0)[1]
    return Launch(command)


def _leave_to_parent() -> None:
    """A job file may fork. While the fork held these pipes, no supervisor would see them end."""
    while _waiting:
        _waiting.pop()[1].hang_up()


def end_unused() -> None:
    for _, unused in _waiting:
        unused.hang_up()
    while _waiting:
        _waiting.pop()[1].stop_by(time.monotonic() + EXIT_S)
