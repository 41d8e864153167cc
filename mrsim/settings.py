"""The controls of a run. Each has one name and one parser, in the shell, Python and TOML.

`Settings` has those that mean the same on every backend, in groups. A backend adds its own in a
subclass, and names that in the entry-point group `mrsim.settings` to get them into the shell.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import Field, dataclass, field, fields
from functools import cache
from inspect import get_annotations
from typing import Any, ClassVar, Self

import msgspec

from mrsim import units
from mrsim.core.backups import DEFAULT_BACKUPS
from mrsim.errors import MrsimError
from mrsim.files import suggest

MAX_MACHINES = 10_000
MAX_SLOTS = 256  # of each kind, on one machine
MAX_MAPS = 1_000_000
MAX_REDUCES = 50_000
OF_MASTER = frozenset({"placement", "backups", "coordinator"})  # these may be the user's code


def option(default: Any, parse: Callable[[Any], Any] | None, metavar: str, help: str) -> Any:
    return field(default=default, metadata={"parse": parse, "metavar": metavar, "help": help})


def one_of(*names: str) -> Callable[[Any], str]:
    def parse(value: Any) -> str:
        if (name := str(value).strip().lower()) not in names:
            raise ValueError(f"give one of {', '.join(names)}")
        return name

    return parse


def _backups(value: Any) -> Any:
    """The policy for a plain yes or no. Any other value is left to be looked up."""
    word = str(value).strip().lower()
    if word in ("true", "yes", "on"):
        return DEFAULT_BACKUPS
    return "none" if word in ("false", "no", "off", "0") else value


def flag_of(name: str) -> str:
    return f"--{name.replace('_', '-')}"


@dataclass(frozen=True, kw_only=True)
class Group:
    """Settings that belong together. None leaves the choice to the cluster, backend or input."""

    heading: ClassVar[str]  # in --help

    def __post_init__(self) -> None:
        for setting in fields(self):
            value, parse = getattr(self, setting.name), setting.metadata["parse"]
            if value is None:
                value = setting.default
            elif parse:
                value = units.parsed(parse, value, flag_of(setting.name))
            object.__setattr__(self, setting.name, value)

    @classmethod
    def names(cls) -> frozenset[str]:
        return frozenset(setting.name for setting in fields(cls))


_N, _P, _S = units.whole, units.probability, units.positive


# fmt: off
@dataclass(frozen=True, kw_only=True)
class TaskSettings(Group):
    heading: ClassVar[str] = "Tasks"

    maps: int | None = option(None, _N(1, MAX_MAPS), "M",
        "Map tasks. By default set by the input's size.")
    reduces: int | None = option(None, _N(0, MAX_REDUCES), "R",
        "Reduce tasks; 0 for no reduce phase. By default set by the input's size.")
    max_attempts: int = option(4, _N(1, 20), "N",
        "Failures of the job's own code, in one task, that end the job.")
    task_timeout_s: float | None = option(None, _S, "SECONDS",
        "Fail an attempt that makes no progress for this long. By default 600.")


@dataclass(frozen=True, kw_only=True)
class DataSettings(Group):
    heading: ClassVar[str] = "Data"

    encoding: str | None = option(None, str, "NAME",
        "The encoding of text input. By default UTF-8.")
    memory: int | None = option(None, units.size_bytes, "SIZE",
        "The memory budget for each task slot of a worker. By default 256MB.")
    skip_bad_records: bool = option(False, units.flag, "",
        "Skip a record on which a task has failed twice, and list it.")


@dataclass(frozen=True, kw_only=True)
class ClusterSettings(Group):
    heading: ClassVar[str] = "Cluster"

    cluster: Any = option(None, None, "NAME|FILE",
        "default, paper, modern, or a cluster file.")
    machines: int | None = option(None, _N(1, MAX_MACHINES), "N",
        "Worker machines.")
    racks: int | None = option(None, _N(1, MAX_MACHINES), "N",
        "Racks to divide the machines among.")
    map_slots: int | None = option(None, _N(1, MAX_SLOTS), "N",
        "Maps that a machine runs at once.")
    reduce_slots: int | None = option(None, _N(1, MAX_SLOTS), "N",
        "Reduces that a machine runs at once.")
    replicas: int | None = option(None, _N(1, 10), "N",
        "Copies of each input split. By default 3.")
    oversubscription: float | None = option(None, _S, "RATIO",
        "A rack's links, summed, over its uplink.")
    scale: float | None = option(None, _S, "FACTOR",
        "How many simulated bytes and records each real one stands for.")


@dataclass(frozen=True, kw_only=True)
class FaultSettings(Group):
    heading: ClassVar[str] = "Faults"

    fail_rate: float = option(0.0, _P, "P",
        "Each machine's chance to crash during the job, as 0.05 or 5%.")
    rack_fail_rate: float = option(0.0, _P, "P",
        "Each rack's chance that all of its machines crash at once during the job.")
    straggler_rate: float = option(0.0, _P, "P",
        "Each machine's chance to run at 10 to 30% of its speed.")
    faults: Any = option(None, None, "FILE",
        "A fault schedule, added to what the rates draw.")
    seed: int = option(0, _N(0, 2**63 - 1), "S",
        "Picks the faults and where the input lies.")


@dataclass(frozen=True, kw_only=True)
class SchedulingSettings(Group):
    heading: ClassVar[str] = "Scheduling"

    placement: Any = option(None, None, "NAME|FILE",
        "The policy that places maps: blind, locality (the default), delay, or a file.")
    backups: Any = option(None, _backups, "NAME|FILE",
        "The policy for backup tasks: none, paper, hadoop, late (the default), or a file.")
    coordinator: Any = option(None, None, "FILE",
        "Your own master, in place of the built-in one: Python, Go, Java or a coordinator.toml.")
    slow_start: float | None = option(None, _P, "SHARE",
        "The share of maps that must be done before reduces start. By default 5%.")
    heartbeat_s: float | None = option(None, _S, "SECONDS",
        "The time between a worker's heartbeats.")
    timeout_s: float | None = option(None, _S, "SECONDS",
        "The silence after which a worker counts as failed.")
    fetch_patience_s: float | None = option(None, _S, "SECONDS",
        "How long a reduce tries an output before its map is run again. By default the timeout.")
    stall_s: float | None = option(None, _S, "SECONDS",
        "Fail a job that stands still for this long.")


@dataclass(frozen=True, kw_only=True)
class RecordSettings(Group):
    heading: ClassVar[str] = "Record"

    trace: Any = option(None, units.path, "FILE",
        "Write the trace here as the job runs.")
    save_workload: Any = option(None, units.path, "FILE",
        "Save the job's measured profile here, for `mrsim simulate`.")
    events: bool = option(False, units.flag, "",
        "Add the master's raw events to the trace, for `mrsim replay`.")
# fmt: on


@dataclass(frozen=True, kw_only=True)
class Settings(
    RecordSettings, SchedulingSettings, FaultSettings, ClusterSettings, DataSettings, TaskSettings
):
    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Self:
        for name in keywords.keys() - cls.names():
            raise MrsimError(f"There is no setting {name!r}. {suggest(name, cls.names())}")
        return cls(**keywords)

    @classmethod
    def cluster_names(cls) -> frozenset[str]:
        """The settings that describe the workers, and so can hold for many runs."""
        clocks = {"heartbeat_s", "timeout_s", "fetch_patience_s", "stall_s"}
        return ClusterSettings.names() - {"scale"} | clocks

    def given(self) -> dict[str, Any]:
        """The settings that differ from their defaults."""
        return {
            setting.name: value
            for setting in fields(self)
            if (value := getattr(self, setting.name)) is not setting.default
            and (setting.default is None or value != setting.default)
        }

    def plain(self) -> dict[str, Any]:
        """What was given, as a trace records it. Objects appear by name."""
        return {
            name: msgspec.to_builtins(value, enc_hook=_name)
            for name, value in self.given().items()
            # A trace holds the first two in full.
            if name not in ("faults", "cluster", "trace", "save_workload")
        }


def _name(value: Any) -> str:
    if isinstance(value, os.PathLike):
        return str(value)
    return str(getattr(value, "__name__", type(value).__name__))


@cache
def every_setting() -> type[Settings]:
    """The settings of all installed backends together, for when the backend is not known yet."""
    from importlib.metadata import entry_points

    added = sorted(entry_points(group="mrsim.settings"), key=lambda point: point.name)
    bases = (*dict.fromkeys(point.load() for point in added), Settings)
    return dataclass(frozen=True, kw_only=True)(type("EverySetting", bases, {}))


def by_heading(kind: type[Settings]) -> Iterator[tuple[str, Field[Any]]]:
    """Each setting, with the heading of the group that declares it."""
    for setting in fields(kind):
        group = next(base for base in kind.__mro__ if setting.name in get_annotations(base))
        yield vars(group).get("heading", "Backend"), setting
