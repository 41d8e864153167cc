"""What a backend is, and how one is found: through the entry-point group `mrsim.backends`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, ClassVar

from mrsim.cluster.faults import Fault
from mrsim.cluster.model import Cluster
from mrsim.datapath.plan import Plan
from mrsim.datapath.store import OutputStore
from mrsim.errors import MrsimError
from mrsim.files import suggest
from mrsim.runtime.clusters import make_cluster
from mrsim.runtime.driver import Driver
from mrsim.runtime.taskcache import TaskCache
from mrsim.settings import FaultSettings, SchedulingSettings, Settings, every_setting, flag_of

PREDICTOR = "sim"  # the backend that predicts runs on real workers


class Backend(ABC):
    """A backend delivers events and carries out commands. It decides nothing.

    It declares what it can do, so that no other code needs to know it by name.
    """

    name: ClassVar[str]
    simulated: ClassVar[bool] = False  # whether its time is a model's, which a seed repeats
    schedules: ClassVar[bool] = True  # whether it runs a master, and so takes policies and faults
    runs_workloads: ClassVar[bool] = False  # whether it can run sizes with no data
    runs_queues: ClassVar[bool] = False  # whether it is a `mrsim.queueing.driver.QueueBackend`
    settings_type: ClassVar[type[Settings]] = Settings  # a subclass adds its own settings
    refusal: ClassVar[str] = "that is not one of its settings"  # why it refuses any others
    task_cache: TaskCache | None = None  # a simulator may use it

    def settings(self, keywords: Mapping[str, Any]) -> Settings:
        """The user's keywords, parsed. Refuses those that this backend cannot honour."""
        own = self.settings_type.names()
        others = {name: value for name, value in keywords.items() if name not in own}
        foreign = every_setting().of(others).given() if others else {}
        chosen = self.settings_type.of({name: keywords[name] for name in keywords.keys() & own})
        refused = self.refused(chosen)
        if names := [*(name for name in chosen.given() if name in refused), *foreign]:
            raise MrsimError(
                f"The {self.name} backend takes no {', '.join(map(flag_of, names))}: "
                f"{self.refusal}. Leave that out, or choose another --backend."
            )
        return chosen

    def refused(self, settings: Settings) -> frozenset[str]:
        """Those of the common settings that it cannot honour."""
        of_a_master = FaultSettings.names() - {"seed"} | SchedulingSettings.names()
        return frozenset() if self.schedules else of_a_master

    def check_run(self, settings: Settings, faults: Iterable[Fault], emulated: bool) -> None:  # noqa: B027
        """Refuses what does not suit such a run. An experiment asks before it measures anything."""

    def cluster(self, settings: Settings) -> Cluster:
        """The machines that a job will get."""
        return make_cluster(settings)

    def cluster_for_workload(self, settings: Settings) -> Cluster:
        """The machines that a workload will get. Real workers only stand in for them."""
        return self.cluster(settings)

    def paces_links(self, settings: Settings) -> bool:
        """Whether it holds an emulation's links to the model's rates. If not, they are measured."""
        return True

    def where_input_lies(self, placed: bool) -> dict[str, Any]:
        """The settings that have the input copied to the workers' disks, or read where it is."""
        has_choice = "blocks" in self.settings_type.names()
        return {"blocks": "placed" if placed else "in-place"} if has_choice else {}

    def keep_workers(self, settings: Settings) -> AbstractContextManager[None]:
        """Encloses several jobs, such as a chain, so that they share the first one's workers."""
        return nullcontext()

    @contextmanager
    def store(
        self, plan: Plan, output: Path | None, overwrite: bool, settings: Settings
    ) -> Iterator[OutputStore]:
        """Where a job's output waits, from before the job runs until it is published."""
        store = OutputStore(plan, output, overwrite)
        try:
            yield store
        except BaseException:
            store.discard()
            raise

    @abstractmethod
    def execute(self, driver: Driver) -> None:
        """Start the driver, feed it events until it has a verdict, and close it."""


def find_backend(backend: str | Backend) -> Backend:
    if isinstance(backend, Backend):
        return backend
    return _backend_class(str(backend).strip().lower())()


@cache
def _backend_class(name: str) -> type[Backend]:
    known = entry_points(group="mrsim.backends")
    if name not in known.names:
        raise MrsimError(f"There is no backend {name!r}. {suggest(name, known.names)}")
    found: type[Backend] = known[name].load()
    return found
