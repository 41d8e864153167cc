"""One job on one real machine: orders go to the core's `Worker`, and its steps are carried out."""

import asyncio
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress

from msgspec.structs import replace

from mrsim.core.log import LogPrefix, MapOutput, OutputLog
from mrsim.core.messages import Announce, Commit, Failed, Kill, Order, Report, Run
from mrsim.core.names import Attempt
from mrsim.core.steps import Beat, Fetch, Outcome, StartMap, StartReduce, Step, Stop
from mrsim.core.worker import Worker
from mrsim.runtime.logs import log_tail
from mrsim.usercode.errors import DISK_FULL
from mrsim_tcp.machine.attempt import WorkerAttempt
from mrsim_tcp.machine.calls import STUCK_AT
from mrsim_tcp.machine.custom.attempt import CustomAttempt
from mrsim_tcp.machine.emulated_attempt import EmulatedAttempt
from mrsim_tcp.machine.emulated_resources import EmulatedResources, write_filler
from mrsim_tcp.machine.resources import JobResources
from mrsim_tcp.net import wire
from mrsim_tcp.net.channel import Channel, Unreachable


class WorkerJob:
    def __init__(self, resources: JobResources, master: Channel) -> None:
        self.resources, self._master, self._shared = resources, master, resources.shared
        self._name, self._setup = resources.name, resources.setup
        self._orders: dict[Attempt, wire.RunAttempt] = {}
        self._attempts: dict[Attempt, WorkerAttempt] = {}
        self._log = OutputLog()
        self.worker = self._new_worker(self._shared.setup.incarnation)
        life = self.worker.incarnation, self._setup.earlier_incarnation, self._setup.checkpointed
        self._opening = asyncio.create_task(asyncio.to_thread(resources.disk.open, *life))
        resources.background.start(self._prepare())

    def _new_worker(self, incarnation: int) -> Worker:
        shared, machine = self._shared, self.resources.machine
        who = self._name, incarnation, machine.rack
        slots = machine.map_slots, machine.reduce_slots
        return Worker(*who, *slots, self._setup.maps, shared.setup.timing, shared.free)

    def stop(self) -> None:
        """The job is over, so its slots go to the others."""
        self.worker.give_up_slots()
        self._shared.awaiting_slots.pop(self._use_free_slots, None)
        self._shared.use_free_slots()

    async def clear_away(self, keep: bool) -> None:
        resources = self.resources
        await resources.background.cancel()
        # A thread cannot be cancelled, and this one might make the folder after its removal.
        await asyncio.gather(self._opening, return_exceptions=True)
        resources.prepared.set()
        if self._shared.setup.shared:
            resources.runners.kill_those_of(resources.load)
        if not keep:
            await asyncio.to_thread(shutil.rmtree, resources.disk.folder, ignore_errors=True)

    def _post(self, message: wire.ToMaster) -> None:
        self._master.post((self._setup.job, message))

    # Getting ready

    async def _prepare(self) -> None:
        resources, setup = self.resources, self._setup
        try:
            incarnation = await asyncio.shield(self._opening)
            if incarnation != self.worker.incarnation:  # it has adopted an earlier one's output
                self.worker = self._new_worker(incarnation)
            error = await (self._write_blocks() if setup.emulated else self._take_job())
        except OSError as failure:
            full = failure.errno in DISK_FULL
            error = (
                resources.disk_full() if full else f"{self._name} cannot use its disk: {failure}."
            )
        except Unreachable as failure:
            error = f"{self._name} cannot get the job from the master: {failure}."
        resources.problem = error
        resources.prepared.set()
        self._post(wire.JobReady(error))

    async def _take_job(self) -> str:
        resources = self.resources
        await resources.download(
            wire.MASTER, wire.GetProgram(self._setup.job), resources.disk.program
        )
        error, _ = await asyncio.gather(self._warm_up(), self._take_blocks())
        return error

    async def _write_blocks(self) -> str:
        """In an emulation: write filler for input."""
        resources = self.resources
        assert isinstance(resources, EmulatedResources)
        for index, _ in self._setup.blocks:
            if not (path := resources.disk.block(index)).exists():
                write_filler(path, resources.real_bytes(resources.emulated.split_bytes[index]))
                await asyncio.sleep(0)
        return ""

    async def _warm_up(self) -> str:
        """Start runners and have them load the job. Returns the error if they cannot."""
        if not self._setup.runners:
            return ""
        runners = [await self.resources.runners.take() for _ in range(self._setup.runners)]
        self.resources.runners.kill_idle()  # so that a job starts alike, whatever ran before it
        try:
            replies = await asyncio.gather(*map(self.resources.load_into, runners))
        finally:
            for runner in runners:
                self.resources.runners.give_back(runner)
        for runner, reply in zip(runners, replies, strict=True):
            if reply.error and not runner.exited.is_set():
                return reply.error
        return ""

    async def _take_blocks(self) -> None:
        """Download this worker's blocks. To spare the master's link, only first replicas use it."""
        wanted = iter(sorted(self._setup.blocks, key=lambda block: block[1] != self._name))

        async def lane() -> None:
            for index, first in wanted:
                request, path = (
                    wire.GetBlock(self._setup.job, index),
                    self.resources.disk.block(index),
                )
                if first != self._name and not path.exists():
                    with suppress(Unreachable):
                        await self.resources.download(first, request, path)
                if not path.exists():
                    await self.resources.download(wire.MASTER, request, path)

        await asyncio.gather(lane(), lane())

    # At work

    def receive(self, message: wire.ToJob) -> None:
        match message:
            case wire.RunAttempt(attempt=attempt):
                self._shared.set_clock(message.now_s)
                self._orders[attempt] = message
                self.tell(Run(self._name, attempt, self._outputs(message.outputs), message.skip))
                if attempt not in self.worker.held:  # a late copy of a Run
                    self._orders.pop(attempt, None)
            case Commit() | Kill():
                self._orders.pop(message.attempt, None)
                self.tell(message)
            case wire.AnnounceOutputs():
                self.tell(Announce(self._name, message.attempt, self._outputs(message.outputs)))
            case wire.LogEntries():
                if not message.start:
                    self._log = OutputLog()
                for entry in message.entries:
                    self._log.append(entry)

    def _outputs(self, outputs: int | list[MapOutput]) -> Iterable[MapOutput]:
        return LogPrefix(self._log, outputs) if isinstance(outputs, int) else outputs

    def tell(self, event: Order | Outcome) -> None:
        """Give the worker an event, and do what it asks."""
        self._carry_out(self.worker.handle(self.resources.now(), event))
        if isinstance(event, Run) and self.worker.lacks_slots:
            self._shared.awaiting_slots[self._use_free_slots] = None
        self._shared.use_free_slots()

    def _use_free_slots(self) -> None:
        self._carry_out(self.worker.use_free_slots())
        if not self.worker.lacks_slots:
            del self._shared.awaiting_slots[self._use_free_slots]

    def _carry_out(self, steps: list[Step | Report]) -> None:
        reports = []
        for step in steps:
            if isinstance(step, StartMap | Fetch | StartReduce):
                if step.attempt not in self._attempts:
                    self._attempts[step.attempt] = self._new_attempt(step.attempt)
                self._attempts[step.attempt].begin(step)
            elif isinstance(step, Stop):
                if step.attempt in self._attempts:
                    self._attempts[step.attempt].stop()
            else:
                reports.append(self._with_lines(step) if isinstance(step, Failed) else step)
        for report in reports:  # last, so that an attempt has ended before its slot is given again
            self._post(report)

    def _with_lines(self, report: Failed) -> Failed:
        """An attempt that fails while it still runs has timed out. Its runner has noted where."""
        try:
            lines = (self._attempts[report.attempt].folder / STUCK_AT).read_text("utf-8")
        except (KeyError, OSError):
            return report
        return replace(report, error=f"{report.error} It was last seen at:\n{lines}")

    def _new_attempt(self, attempt: Attempt) -> WorkerAttempt:
        usual = self.resources, self._orders[attempt], self.tell, self._ended
        if self._setup.custom_worker:
            return CustomAttempt(*usual, report=self._post)
        return EmulatedAttempt(*usual) if self._setup.emulated else WorkerAttempt(*usual)

    def _ended(self, ended: wire.AttemptEnded) -> None:
        del self._attempts[ended.attempt]
        before_s, self._shared.cpu_s = self._shared.cpu_s, time.process_time()
        ended.record.worker_cpu_s = round(self._shared.cpu_s - before_s, 6)
        self._report_traffic()
        self._post(ended)

    def beat(self) -> None:
        self._report_traffic()
        if running := self._attempts.items():
            logs = self._setup.live_logs
            news = [(a, e.new_spans(), log_tail(e.folder) if logs else "") for a, e in running]
            self._post(wire.AttemptUpdates(news))
        self.tell(Beat({attempt: each.progress() for attempt, each in running}))

    def _report_traffic(self) -> None:
        moved, replicated = self.resources.moved, self.resources.replicated
        if moved or replicated:
            sizes = [(*route, size) for route, size in moved.items()]
            self._post(wire.BytesMoved(sizes, [(*ends, n) for ends, n in replicated.items()]))
            moved.clear()
            replicated.clear()
