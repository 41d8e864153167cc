"""`mrsim.explore`."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from mrsim import units
from mrsim.core.backups import DEFAULT_BACKUPS
from mrsim.core.placement import DEFAULT_PLACEMENT
from mrsim.errors import MrsimError
from mrsim.exploration.candidate import Copying
from mrsim.exploration.isolation import OwnRandom, stopping_endless_calls, unattended
from mrsim.exploration.rules import WAIVABLE
from mrsim.exploration.schedule import FAULT_NAMES, Schedule, Shape
from mrsim.exploration.search import Exploration, Search, replayed, search_coordinator, tiny_job
from mrsim.exploration.world import BareWorld
from mrsim.files import suggest
from mrsim.programs.master import CoordinatorProgram
from mrsim.runtime.masters import MasterFactory, master_factory
from mrsim.settings import Settings
from mrsim.usercode.loading import load_class

SAMPLES = 5000
MAX_SCHEDULES = 2_000_000  # of one job; the states that it has seen then take about 500 MB


def explore(
    coordinator: Any = None,
    *,
    max_faults: int = 2,
    kinds: str | Iterable[str] | None = None,
    machines: int | None = None,
    maps: int | None = None,
    reduces: int | None = None,
    samples: int = SAMPLES,
    seed: int = 0,
    max_schedules: int = MAX_SCHEDULES,
    waive: str | Iterable[str] = (),
    placement: Any = None,
    backups: Any = None,
    replay: str | Path | Schedule | None = None,
) -> Exploration:
    """Search the schedules of small jobs for one in which a coordinator breaks a rule.

    `coordinator` is a file or a class. Without one it is mrsim's own master, with these policies.
    It tries every schedule of two tiny jobs with up to `max_faults` faults, and then `samples`
    random ones of larger jobs. `machines`, `maps` and `reduces` give one tiny job in place of those
    two. With `replay`, it only follows that schedule.
    """
    fresh, quick = master_makers(coordinator, placement, backups)
    waived = waived_rules(waive, coordinator, placement, backups)
    with OwnRandom():
        if replay is not None:
            schedule = schedule_from(replay, waived)
            found = replayed(Copying(fresh), schedule)
            search = Search((), waived=schedule.waived)
            return Exploration(search, counterexample=found, replayed=1, make=fresh)
        shapes: tuple[Shape, ...] = tiny_job(), tiny_job(reduces=0)
        if (machines, maps, reduces) != (None, None, None):
            shapes = (job_of(machines=machines, maps=maps, reduces=reduces),)
        notes = []
        with unattended(), stopping_endless_calls():
            chosen = FAULT_NAMES if kinds is None else _names(kinds, FAULT_NAMES, "kind of fault")
            if kinds is None and not _checkpoints(fresh):
                chosen = tuple(kind for kind in chosen if kind != "master-crash")
                notes.append("The master was never crashed, because it says no Checkpoint.")
            search = Search(
                kinds=chosen,
                shapes=shapes,
                max_faults=whole_number("max_faults", max_faults, 0, 100),
                samples=whole_number("samples", samples, 0, 10**9),
                seed=whole_number("seed", seed, 0, 2**64),
                waived=waived,
                max_schedules=whole_number("max_schedules", max_schedules, 1, 10**12),
            )
            result, _ = search_coordinator(search, fresh, quick, lambda candidate: candidate)
    result.notes += notes
    result.make = fresh
    return result


def job_of(**sizes: int | None) -> Shape:
    given = {name: size for name, size in sizes.items() if size is not None}
    return tiny_job(**{k: whole_number(k, v, int(k != "reduces"), 8) for k, v in given.items()})


def schedule_from(given: str | Path | Schedule, waived: tuple[str, ...]) -> Schedule:
    """The given or saved schedule, with these rules waived too."""
    schedule = given if isinstance(given, Schedule) else Schedule.load(given)
    return replace(schedule, waived=tuple(dict.fromkeys(schedule.waived + waived)))


def waived_rules(
    waive: str | Iterable[str], coordinator: Any, placement: Any = None, backups: Any = None
) -> tuple[str, ...]:
    """The rules named, and for mrsim's own master those that its policies break on purpose."""
    waived = _names(waive, WAIVABLE, "rule that can be waived")
    if coordinator is None and str(backups or DEFAULT_BACKUPS).lower() != "none":
        waived += ("one-attempt",)
    waits = str(placement or DEFAULT_PLACEMENT).lower() not in ("blind", "locality")
    if coordinator is None and waits:
        waived += ("busy",)
    return tuple(dict.fromkeys(waived))


def master_makers(
    coordinator: Any, placement: Any = None, backups: Any = None
) -> tuple[MasterFactory, MasterFactory]:
    """A factory whose masters share nothing, and a quicker one where they share a class."""
    given = {"coordinator": coordinator, "placement": placement, "backups": backups}
    with OwnRandom():  # a file may call `random.seed` as it loads
        make = master_factory(Settings.of(given))
        if isinstance(make, CoordinatorProgram):
            return make, make
        if isinstance(coordinator, str | Path):
            load = partial(load_class, coordinator, "handle")
            return lambda job: load()(job), load()
    return make, coordinator or make


def _checkpoints(make: MasterFactory) -> bool:
    world = BareWorld(tiny_job(), Copying(make))
    world.run()
    return bool(world.checkpoints)


def _names(given: str | Iterable[str], known: tuple[Any, ...], what: str) -> tuple[Any, ...]:
    words = ",".join([given] if isinstance(given, str) else given).replace(",", " ").split()
    names = {word.lower().replace("_", "-") for word in words}
    for name in sorted(names.difference(known)):
        raise MrsimError(f"{name!r} is no {what}. {suggest(name, known)}")
    return tuple(name for name in known if name in names)


def whole_number(name: str, value: Any, low: int, high: int) -> int:
    try:
        return units.whole(low, high)(value)
    except ValueError:
        raise MrsimError(
            f"{name} is {value!r}. Give a whole number from {low} to {high:,}."
        ) from None
