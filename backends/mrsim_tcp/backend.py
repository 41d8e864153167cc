"""The backend as its callers see it. Its event loop has a thread of its own, so it works the
same from a script and from a notebook, whose own loop is already running."""

import asyncio
import concurrent.futures
import dataclasses
import sys
import threading
import time
import weakref
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from mrsim.cluster.faults import Fault
from mrsim.cluster.model import Cluster
from mrsim.datapath.plan import Plan
from mrsim.datapath.store import OutputStore, check_output
from mrsim.errors import MrsimError
from mrsim.runtime.backend import Backend
from mrsim.runtime.driver import Driver
from mrsim.settings import Settings, flag_of
from mrsim.system.abilities import need_children
from mrsim.usercode.shipping import pack
from mrsim_tcp.launching.launchers import choose_launcher
from mrsim_tcp.master.emulation import fit_emulation, fit_queue_emulation
from mrsim_tcp.master.job import MasterJob, packed_program
from mrsim_tcp.master.layout import cluster_of_hosts, lay_out_emulated
from mrsim_tcp.master.loop import MasterLoop
from mrsim_tcp.master.one_job import OneJobLoop
from mrsim_tcp.master.pool import WorkerPool
from mrsim_tcp.settings import OF_EMULATION, TcpSettings, tcp_settings

if TYPE_CHECKING:
    from mrsim.queueing.driver import QueueDriver
    from mrsim_tcp.master.checkpoint import CheckpointFolder
    from mrsim_tcp.master.status import StatusServer

# The settings that belong to the workers as started, rather than to one job.
_POOL_SETTINGS = (
    "hosts", "by_hand", "listen", "port", "key", "remote_python", "ssh_config", "scratch",
    "join_timeout_s", "status", "status_port",
)  # fmt: skip


class _PoolThread:
    """A pool, and the thread that runs it."""

    def __init__(
        self, settings: TcpSettings, cluster: Cluster, saved: "CheckpointFolder | None"
    ) -> None:
        need_children()
        self._interruption: BaseException | None = None
        with ExitStack() as stack:
            self._loop = asyncio.new_event_loop()
            thread = threading.Thread(target=self._run_loop, name="mrsim", daemon=True)
            thread.start()
            stack.callback(self._loop.close)
            stack.callback(thread.join)
            stack.callback(self._loop.call_soon_threadsafe, self._loop.stop)
            pool = self.pool = WorkerPool(settings, choose_launcher(settings), cluster, saved)
            stack.callback(pool.close)
            stack.callback(lambda: self._call(pool.dismiss()))
            self.close = stack.pop_all().close

    def _run_loop(self) -> None:
        while True:
            try:
                return self._loop.run_forever()
            except (KeyboardInterrupt, SystemExit) as error:  # a listener's way to stop a job
                self._interruption = error

    def start(self) -> None:
        self._call(self.pool.start())

    def run(self, loop: MasterLoop[Any], more_to_come: bool) -> None:
        self._call(loop.run(more_to_come))

    def _call(self, coroutine: Coroutine[Any, Any, None]) -> None:
        """Run a coroutine on the loop. A Ctrl-C cancels it, and waits for its clean-up."""
        ended = threading.Event()

        async def run() -> None:
            try:
                await coroutine
            finally:
                ended.set()

        future = asyncio.run_coroutine_threadsafe(run(), self._loop)
        try:
            while not concurrent.futures.wait(
                [future], 0.2
            ).done:  # on Windows, Ctrl-C cannot end a wait
                if self._interruption:
                    raise self._interruption
        except BaseException:
            future.cancel()
            ended.wait(5)
            raise
        finally:
            interruption, self._interruption = self._interruption, None
        if interruption:
            raise interruption
        future.result()


class TcpBackend(Backend):
    """Starts workers for a job, or for a chain or a queue of them, and ends them afterwards."""

    name = "tcp"
    runs_workloads = True
    runs_queues = True
    settings_type = TcpSettings
    refusal = "its workers are real processes of its own"

    def __init__(self) -> None:
        self._running: _PoolThread | None = None
        self._saved: CheckpointFolder | None = None
        self._kept_open = False
        self._status: StatusServer | None = None

    def refused(self, settings: Settings) -> frozenset[str]:
        return frozenset({"scale"})

    def check_run(self, settings: Settings, faults: Iterable[Fault], emulated: bool) -> None:
        settings = tcp_settings(settings)
        for name in settings.given().keys() & OF_EMULATION if not emulated else ():
            raise MrsimError(f"{flag_of(name)} is for emulated workloads. Leave it out.")
        if emulated and (settings.real_link if self.paces_links(settings) else settings.shrink):
            raise MrsimError(
                "--shrink is for workers on this machine, whose links are paced, and --real-link "
                "is for other hosts. Leave out the one that does not fit."
            )
        for fault in faults if settings.by_hand else ():
            if fault.effect in ("down", "paused"):
                raise MrsimError(
                    f"A {fault.kind} fault needs workers that the master started. "
                    "Leave out --by-hand, or end a worker yourself."
                )

    def cluster(self, settings: Settings) -> Cluster:
        return cluster_of_hosts(tcp_settings(settings), choose_launcher(tcp_settings(settings)))

    def cluster_for_workload(self, settings: Settings) -> Cluster:
        return lay_out_emulated(tcp_settings(settings), choose_launcher(tcp_settings(settings)))

    def paces_links(self, settings: Settings) -> bool:
        return choose_launcher(tcp_settings(settings)).local

    @contextmanager
    def keep_workers(self, settings: Settings) -> Iterator[None]:
        if tcp_settings(settings).checkpoint or tcp_settings(settings).resume:
            raise MrsimError(
                "A checkpoint holds one job, and this is a chain. Leave out --checkpoint and "
                "--resume, or run the jobs one by one, each with an output and a checkpoint of "
                'its own: input_format="pairs" reads the output of the one before.'
            )
        with self._on_status_page(tcp_settings(settings)):
            was_open, self._kept_open = self._kept_open, True
            try:
                yield
            finally:
                self._kept_open = was_open
                if not was_open:
                    self._end_workers()

    @contextmanager
    def _on_status_page(self, settings: TcpSettings) -> Iterator[None]:
        """Encloses a run. The page, if there is one, outlasts the workers to tell how it ended."""
        with ExitStack() as stack:
            if self._status is None:
                self._status = _serve_status(settings)
                stack.callback(self._end_status)
            if self._status:
                stack.enter_context(self._status.run())
            yield

    @contextmanager
    def store(
        self, plan: Plan, output: Path | None, overwrite: bool, settings: Settings
    ) -> Iterator[OutputStore]:
        own = tcp_settings(settings)
        with self._on_status_page(own), self._open_store(plan, output, overwrite, own) as store:
            yield store

    @contextmanager
    def _open_store(
        self, plan: Plan, output: Path | None, overwrite: bool, settings: TcpSettings
    ) -> Iterator[OutputStore]:
        if not (settings.resume or settings.checkpoint):
            with super().store(plan, output, overwrite, settings) as store:
                yield store
            return
        from mrsim_tcp.master.checkpoint import CheckpointFolder

        if output:
            check_output(output, overwrite, plan.paths)
        pack(plan.program)  # refuses a job that cannot be sent, before its folder is made
        machines = len(self.cluster(settings).machines)
        hosts = [host.host for host in choose_launcher(settings).hosts]
        places, folder = repr((machines, hosts, settings.scratch)), _folder_of(settings, output)
        saved = CheckpointFolder(folder, plan, places, resume=bool(settings.resume))
        store = OutputStore(plan, output, overwrite, work=folder)
        saved.open(store, machines)
        # Until the output is out, the workers must keep their files.
        self._kept_open, self._saved = True, saved
        try:
            yield store
            saved.finished = True
        except BaseException as error:
            saved.finished = not saved.holds_work
            kept = f"The work so far is kept, for --resume {folder}"
            if saved.holds_work and isinstance(error, MrsimError):
                error.args = (f"{error}\n{kept}",)
            elif saved.holds_work:  # as after Ctrl-C
                print(kept, file=sys.stderr)
            raise
        finally:
            self._kept_open, self._saved = False, None
            self._end_workers()
            saved.close(store)

    def execute(self, driver: Driver) -> None:
        job, settings = driver.description, tcp_settings(driver.description.settings)
        if not isinstance(job.work, Plan):
            emulation = fit_emulation(job, self.paces_links(settings))
            driver.description = dataclasses.replace(job, emulation=emulation)
        program, began_s = packed_program(job), time.perf_counter()

        def make_loop(pool: WorkerPool) -> MasterLoop[Any]:
            return OneJobLoop(pool, driver, program, self._saved, began_s, self._show)

        self._execute(make_loop, settings, job.cluster, job.faults, program is not None)

    def execute_queue(self, queue: "QueueDriver") -> None:
        from mrsim_tcp.master.many_jobs import ManyJobsLoop

        settings, real = tcp_settings(queue.settings), isinstance(queue.jobs[0].work, Plan)
        emulation = None if real else fit_queue_emulation(queue, self.paces_links(settings))

        def make_loop(pool: WorkerPool) -> MasterLoop[Any]:
            return ManyJobsLoop(pool, queue, emulation, self._show)

        self._execute(make_loop, settings, queue.cluster, queue.faults, real)

    def _show(self, job: MasterJob) -> None:
        if self._status:
            self._status.show(job)

    def _execute(
        self,
        make_loop: Callable[[WorkerPool], MasterLoop[Any]],
        settings: TcpSettings,
        cluster: Cluster,
        faults: Iterable[Fault],
        real: bool,
    ) -> None:
        self.check_run(settings, faults, emulated=not real)
        with self._on_status_page(settings):
            fresh = self._running is None
            running = self._running = self._running or _PoolThread(settings, cluster, self._saved)
            try:
                if fresh:
                    running.pool.with_runners = real
                    running.start()
                more_to_come = self._kept_open and not self._saved
                running.run(make_loop(running.pool), more_to_come)
            except OSError as error:
                where = f" ({error.filename})" if error.filename else ""
                raise MrsimError(f"The master cannot go on: {error.strerror}{where}.") from None
            finally:
                if not self._kept_open:
                    self._end_workers()

    def _end_workers(self) -> None:
        running, self._running = self._running, None
        if running:
            running.close()

    def _end_status(self) -> None:
        status, self._status = self._status, None
        if status:
            status.close()


class TcpCluster(TcpBackend):
    """Workers that stay up for many jobs: `mrsim.run(job, input, backend=cluster)`.

    Those take turns. To have jobs share the workers, use `mrsim.queue(jobs, backend=cluster)`.

    It takes the settings of `mrsim.run` that describe a cluster, such as `machines` or `hosts`.
    """

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        chosen = self._settings = tcp_settings(super().settings(settings))
        for name in chosen.given():
            if name not in chosen.cluster_names():
                raise MrsimError(f"`{name}` belongs to one job. Give it to mrsim.run instead.")
        self._cluster = super().cluster(chosen)
        self._one_at_a_time = threading.Lock()
        with ExitStack() as stack:
            if status := _serve_status(chosen):
                stack.callback(status.close)
            running = _PoolThread(chosen, self._cluster, None)
            stack.callback(running.close)
            running.start()
            self._finalizer = weakref.finalize(self, stack.pop_all().close)
        self._running, self._status, self._kept_open = running, status, True
        self.status_url, self.port = status.url if status else None, running.pool.port

    def close(self) -> None:
        self._running = None
        self._finalizer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def settings(self, keywords: Mapping[str, Any]) -> Settings:
        """One job's settings, on top of the cluster's own."""
        given = super().settings(keywords).given()
        for name, value in given.items():
            if name in ("checkpoint", "resume") or (
                name in _POOL_SETTINGS and value != getattr(self._settings, name)
            ):
                raise MrsimError(
                    f"An open cluster cannot take `{name}` for one job. "
                    'Run that job with backend="tcp".'
                )
        return dataclasses.replace(self._settings, **given)

    def cluster(self, settings: Settings) -> Cluster:
        return self._checked(super().cluster(settings))

    def cluster_for_workload(self, settings: Settings) -> Cluster:
        if settings.cluster is None and settings.machines is None:
            settings = dataclasses.replace(settings, machines=len(self._cluster.machines))
        return self._checked(super().cluster_for_workload(settings))

    def _checked(self, cluster: Cluster) -> Cluster:
        own = self._cluster.machines
        if [machine.name for machine in cluster.machines] != [machine.name for machine in own]:
            raise MrsimError(
                f"This cluster has {len(own)} workers, and the job asks for other machines. "
                "Leave out `machines` and `cluster`, or open another cluster."
            )
        return cluster

    def execute(self, driver: Driver) -> None:
        with self._turn():
            super().execute(driver)

    def execute_queue(self, queue: "QueueDriver") -> None:
        with self._turn():
            super().execute_queue(queue)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        with self._one_at_a_time:
            if self._running is None:
                raise MrsimError("This cluster is closed. Open another with mrsim.TcpCluster().")
            yield


def _serve_status(settings: TcpSettings) -> "StatusServer | None":
    if not settings.status and settings.status_port is None:
        return None
    from mrsim_tcp.master.status import StatusServer

    status = StatusServer(settings.status_port or 0)
    print(f"Status page: {status.url}", file=sys.stderr, flush=True)
    return status


def _folder_of(settings: TcpSettings, output: Path | None) -> Path:
    """The checkpoint's folder, which must not overlap what else the job writes."""
    named = filter(None, (settings.resume, settings.checkpoint))
    folder, *others = {Path(name).expanduser().resolve() for name in named}
    if others:
        raise MrsimError("--resume goes on writing to its own folder. Leave out --checkpoint.")
    for other in filter(None, (output, settings.trace, settings.key)):
        path = Path(other).resolve()
        if path.is_relative_to(folder) or folder.is_relative_to(path):
            raise MrsimError(f"{path} and the checkpoint {folder} overlap. Keep them apart.")
    return folder
