"""The lines of a trace. Times are seconds since submission, and sizes are bytes after scaling.

Records stand in the order in which the master's side learned of them.
"""

from typing import Any, Literal

from msgspec import Struct

from mrsim.cluster.faults import Fault
from mrsim.cluster.model import Cluster
from mrsim.core.messages import Event
from mrsim.core.names import JobSpec

VERSION = 2

# `wait` is a reducer with nothing to fetch; `shuffle` is one that is fetching.
Activity = Literal["startup", "read", "wait", "shuffle", "compute", "write"]
Locality = Literal["node", "rack", "remote"]
Span = tuple[Activity, float, float]


class Emulation(Struct, frozen=True):
    """How a workload was shrunk to run on real workers. The trace is in the model's units."""

    speedup: float  # the model's seconds that pass in a real one
    shrink: float  # the model's bytes that a real one stands for
    paced_links: bool  # false where the workers' own links set the rate

    @property
    def rate_factor(self) -> float:
        """From a rate of the model's to the real one."""
        return self.speedup / self.shrink


class Header(Struct, kw_only=True, omit_defaults=True, tag="mrsim-trace"):
    version: int
    job: str
    backend: str
    simulated: bool
    spec: JobSpec
    cluster: Cluster
    faults: tuple[Fault, ...]
    settings: dict[str, Any]  # those that were given, as plain data
    has_master: bool = True  # false if the backend ran the tasks without mrsim's master
    scheduler: int = 1  # the revision of the built-in master and policies
    emulation: Emulation | None = None

    @property
    def clock(self) -> str:
        """Where its times come from."""
        return "simulated" if self.simulated else "emulated" if self.emulation else "measured"


class _Record(Struct, omit_defaults=True):
    t: float


class Joined(_Record, tag="joined"):
    """The first heartbeat of a worker that the header's cluster does not list."""

    worker: str
    rack: str
    map_slots: int
    reduce_slots: int


class Assigned(_Record, tag="assigned", gc=False):
    """The master sent Run. If that is lost, the attempt never has an `Ended`."""

    attempt: str
    worker: str
    backup: bool = False  # the master was still waiting for another attempt of the task


class Ended(_Record, tag="ended", gc=False):
    """What became of an attempt on its machine. `lost` means that the machine went down."""

    attempt: str
    outcome: Literal["finished", "failed", "killed", "lost"]
    spans: tuple[Span, ...] = ()
    locality: Locality | None = None
    records_in: int = 0
    records_out: int = 0
    bytes_in: float = 0
    bytes_out: float = 0
    counters: dict[str, int] = {}
    digest: str = ""
    maps_read: int = 0
    reruns_read: tuple[str, ...] | None = None  # inputs other than `map-N.1`; None without data
    skipped: tuple[str, ...] = ()
    error: str = ""
    by_user: bool = False
    no_replica: bool = False  # a map that failed because it could reach no replica of its split
    log: str = ""  # the end of what it printed
    worker_cpu_s: float = 0.0  # used by a real worker process itself, since it last reported this


class Killed(_Record, tag="killed", gc=False):
    """The master stopped waiting for an attempt."""

    attempt: str
    reason: str = ""


class Committed(_Record, tag="committed", gc=False):
    attempt: str


class Revoked(_Record, tag="revoked", gc=False):
    attempt: str
    reason: str = ""


class WorkerFailed(_Record, tag="worker-failed"):
    """The master gave up on a worker."""

    worker: str
    reason: str = ""


class FaultBegan(_Record, tag="fault"):
    fault: Fault
    inherited: bool = False  # it began in an earlier job of the chain, and still holds


class WorkerDied(_Record, tag="worker-died"):
    """A real worker's connection ended, though no fault of the schedule had stopped it."""

    worker: str


class WorkerReturned(_Record, tag="worker-returned"):
    """A worker that had died is ready for work again."""

    worker: str


class NewEpoch(_Record, tag="epoch"):
    """A new master took over, with nothing committed."""

    epoch: int


STREAMS = ("input", "shuffle", "output")  # a `Sample` counts the bytes of each


class Sample(_Record, tag="sample"):
    """The bytes moved since the previous sample."""

    input_bytes: float = 0
    shuffle_bytes: float = 0
    output_bytes: float = 0  # of one replica
    cross_rack_bytes: float = 0


class Exchange(_Record, tag="exchange"):
    """One raw event, and the master's commands as plain data."""

    event: Event
    commands: list[Any] = []


Fate = Literal["lost", "late", "repeated"]


class Mishap(_Record, tag="mishap"):
    """A message that did not simply arrive. A simulation that keeps raw events notes these.

    A late message or a second copy has two records: one as it sets out, and one as it arrives.
    """

    worker: str  # the end that is not the master
    message: Any  # a report or an order, as plain data
    fate: Fate
    sent_s: float | None = None  # only in the record of the arrival


class JobEnded(_Record, tag="job-ended"):
    """`failed` is the master's decision, and `broken` a fault in the master or a policy."""

    outcome: Literal["finished", "failed", "stalled", "broken"]
    counters: dict[str, int] = {}
    error: str = ""
    setup_s: float = 0.0
    link_bytes: tuple[tuple[str, str, float], ...] = ()  # from, to, bytes
    model: str = ""  # how a simulation shared links and disks
    tasks: tuple[str, ...] = ()  # those that `error` is about
    unanswered: Event | None = None  # the raw event at which the master broke


Record = (
    Joined
    | Assigned
    | Ended
    | Killed
    | Committed
    | Revoked
    | WorkerFailed
    | FaultBegan
    | WorkerDied
    | WorkerReturned
    | NewEpoch
    | Sample
    | Exchange
    | Mishap
    | JobEnded
)


def task_of(attempt: str) -> str:
    """`map-3` for `map-3.2`."""
    return attempt.partition(".")[0]


def kind_of(name: str) -> str:
    """`map` for `map-3` or `map-3.2`."""
    return name.partition("-")[0]
