"""How the built-in policies do on a trial. Finding out takes most of a policy lab's time."""

import shutil
import sys
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec
from platformdirs import user_cache_path

from mrsim.grading.trial import Trial, TrialRun
from mrsim.trace import Summary, summarise
from mrsim.usercode.fingerprint import fingerprint

_known: dict[str, Any] = {}  # shared by all the submissions of a class


def baseline(trial: Trial, player: Any, keep: bool, kind: Any = Summary) -> Any:
    """The summary of the trial's trace, or if it has none its value, which is a `kind`.

    With `keep` it is stored, for a student who grades the same scenarios again and again.
    """
    key = fingerprint((trial, player, keep))
    if key not in _known:
        _known[key] = _stored(key, trial, player, kind) if keep else _performed(trial, player)
    return _known[key]


def _performed(trial: Trial, player: Any) -> Any:
    run = TrialRun()
    value = trial.perform(player, run.lines.append)
    return summarise(run.trace) if run.lines else value


def _stored(key: str, trial: Trial, player: Any, kind: Any) -> Any:
    path = _folder() / f"{key}.json"
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(path.read_bytes(), type=kind)
    made = _performed(trial, player)
    with suppress(OSError):  # without a cache it is only slower
        if not path.parent.is_dir():
            shutil.rmtree(path.parent.parent, ignore_errors=True)  # those of other versions
            path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(msgspec.json.encode(made))
    return made


@cache
def _folder() -> Path:
    """The cache's folder, whose name changes with any code that a simulation depends on."""
    stamps = [sys.version, *map(version, ("networkx", "numpy", "simpy"))]
    for folder in simulator_folders():
        stamps += [f"{file} {file.stat().st_mtime_ns}" for file in sorted(folder.rglob("*.py"))]
    stamp = fingerprint(stamps)[:16]
    return user_cache_path("mrsim") / "baselines" / stamp


def simulator_folders() -> list[Path]:
    """The folders of the packages that grading needs."""
    specs = map(find_spec, ("mrsim", "mrsim_sim"))
    return [Path(spec.origin).parent for spec in specs if spec and spec.origin]
