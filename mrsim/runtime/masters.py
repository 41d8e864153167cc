"""From settings to the master that they describe."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from inspect import getattr_static, isfunction
from pathlib import Path
from types import GeneratorType
from typing import Any

from mrsim.cluster.model import Cluster
from mrsim.core.backups import BACKUPS, DEFAULT_BACKUPS
from mrsim.core.master import Master
from mrsim.core.messages import Coordinator, Event
from mrsim.core.names import JobSpec
from mrsim.core.placement import DEFAULT_PLACEMENT, PLACEMENTS
from mrsim.errors import MrsimError
from mrsim.files import suggest
from mrsim.programs.languages import is_program
from mrsim.programs.master import CoordinatorProgram, load_program
from mrsim.settings import Settings
from mrsim.usercode.copying import Snapshot, StateCopy
from mrsim.usercode.loading import load_class, takes

MasterFactory = Callable[[JobSpec], Coordinator]

# Each policy's methods, by the one that it must have, with their second argument.
_METHODS = {
    "place": (("place", "place_reduces"), "slots"),
    "choose": (("choose", "stop_attempts"), "kind"),
    "order": (("order",), "kind"),
}


def master_factory(settings: Settings, cluster: Cluster | None = None) -> MasterFactory:
    if settings.coordinator is not None:
        if settings.placement is not None or settings.backups is not None:
            raise MrsimError(
                "A coordinator makes its own choices, so it takes no --placement or --backups. "
                "Leave them out."
            )
        coordinator = settings.coordinator
        if isinstance(coordinator, CoordinatorProgram):  # its state is in its own process
            return coordinator
        if isinstance(coordinator, str | Path):
            if is_program(Path(coordinator)):
                return load_program(coordinator)
            coordinator = load_class(coordinator, "handle")
        if not callable(coordinator):
            raise MrsimError("Give the coordinator's class: each run makes its own instance.")
        return lambda spec: with_own_state(lambda kind: kind(spec), coordinator)
    chosen = chosen_policies(settings, cluster)
    return lambda spec: with_own_state(
        lambda *policies: Master(spec, *map(instance, policies)), *chosen
    )


def chosen_policies(settings: Settings, cluster: Cluster | None) -> tuple[Any, Any]:
    """The placement and the backup policy, each a class or an instance."""
    placing, backing = settings.placement, settings.backups
    if placing is None:
        placing = (cluster and PLACEMENTS.get(cluster.placement)) or DEFAULT_PLACEMENT
    if backing is None:
        backing = (cluster and BACKUPS.get(cluster.backups)) or DEFAULT_BACKUPS
    placement = load_policy(placing, PLACEMENTS, "placement", "place")
    return placement, load_policy(backing, BACKUPS, "backup", "choose")


def load_policy(given: Any, named: Mapping[str, Any], role: str, method: str) -> Any:
    """A policy's class or instance, from that or from a name or a file."""
    if isinstance(given, str | Path) and ".py" in str(given):
        given = load_class(given, method)
    if isinstance(given, str | Path):
        if (name := str(given).strip().lower()) not in named:
            raise MrsimError(f"There is no {role} policy {given!r}. {suggest(name, named)}")
        return named[name]
    if not hasattr(given, method):
        raise MrsimError(f"{given!r} is no {role} policy. Give it a method `{method}`.")
    if isinstance(given, type) and not takes(given, 0):
        raise MrsimError(f"{given.__name__} is made with no arguments. Give them defaults.")
    methods, argument = _METHODS[method]
    for name in (name for name in methods if hasattr(given, name)):
        # A method that is taken from a class still lacks its `self`.
        unbound = isinstance(given, type) and isfunction(getattr_static(given, name))
        if not takes(getattr(given, name), 2 + unbound):
            raise MrsimError(
                f"A {role} policy's `{name}` gets two arguments. "
                f"Write it as {name}(self, view, {argument})."
            )
    return given


def with_own_state(make: Callable[..., Coordinator], *parts: Any) -> Coordinator:
    """A master made from copies of these classes and instances, so that it inherits no state."""
    copy = Snapshot(parts, classes_only=True).copy()
    with copy as copied:
        master = make(*copied)
    return _InCopy(master, copy) if copy.has_variables else master


class _InCopy:
    def __init__(self, master: Coordinator, copy: StateCopy[Any]) -> None:
        self._master, self._copy = master, copy

    def handle(self, now: float, event: Event) -> Any:
        with self._copy:
            commands = self._master.handle(now, event)
            return list(commands) if isinstance(commands, GeneratorType) else commands


@contextmanager
def inside(master: Coordinator) -> Iterator[Coordinator]:
    """The user's own object, with its class's variables as its `handle` sees them."""
    if isinstance(master, _InCopy):
        with master._copy:
            yield master._master
    else:
        yield master


def instance(policy: Any) -> Any:
    return policy() if isinstance(policy, type) else policy
