"""One attempt on a real machine. Each step reads top to bottom as what the attempt does."""

import asyncio
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from mrsim.core.log import MapOutput
from mrsim.core.names import Attempt
from mrsim.core.steps import Crashed, Fetch, Fetched, Finished, StartMap, StartReduce
from mrsim.datapath.receipt import Receipt
from mrsim.jobs.context import RESULT
from mrsim.runtime.logs import log_tail
from mrsim.runtime.receipts import finished, out_of_reach, reruns_read
from mrsim.trace.records import Activity, Ended, Locality, Span
from mrsim.usercode.errors import DISK_FULL
from mrsim_tcp.machine.calls import PROGRESS, Relay, RunnerReply, RunTask
from mrsim_tcp.machine.resources import JobResources
from mrsim_tcp.machine.runner_pool import RunnerProcess
from mrsim_tcp.net import wire
from mrsim_tcp.net.channel import Unreachable
from mrsim_tcp.net.checksums import seal
from mrsim_tcp.net.throttle import pass_through
from mrsim_tcp.net.transfer import Range, range_of_file, send_ranges

StepEnd = Fetched | Finished | Crashed
_READ, _WRITE = 0.05, 0.05  # the shares of a step's progress before and after computing
_IDLE_RUNNERS = 3  # for each slot, so that a few jobs can take turns without starting new ones


class WorkerAttempt:
    def __init__(
        self,
        job: JobResources,
        order: wire.RunAttempt,
        on_outcome: Callable[[StepEnd], None],
        on_end: Callable[[wire.AttemptEnded], None],
    ) -> None:
        self._job, self._order, self.attempt = job, order, order.attempt
        self._on_outcome, self._on_end = on_outcome, on_end  # of each step, and of the attempt
        self._folder = job.disk.attempt(order.attempt)
        self.spans: list[Span] = []
        self._reported = 0  # spans that the master has, and that will not change
        self._activity: Activity | None = None
        self._since_s = 0.0
        self._locality: Locality | None = None
        self._segments: dict[Attempt, Range] = {}  # a reduce's input
        self._runner: RunnerProcess | None = None
        self._progress = 0.0

    @property
    def folder(self) -> Path:
        return Path(self._folder)

    def begin(self, step: StartMap | Fetch | StartReduce) -> None:
        self._progress = 0.0
        self._task = self._job.background.start(self._run_step(step))

    def progress(self) -> float:
        if self._runner:
            return _READ + (1 - _READ - _WRITE) * self._runner.shared[PROGRESS]
        return self._progress

    def stop(self) -> None:
        self._task.cancel()
        self._end(Ended(0, str(self.attempt), "killed"))
        self._job.background.start(self._remove_folder())

    async def _run_step(self, step: StartMap | Fetch | StartReduce) -> None:
        outcome: StepEnd
        await self._job.prepared.wait()  # a queue's job does not wait for a worker that is paused
        try:
            if self._job.problem:
                outcome = self._fail(RunnerReply(error=self._job.problem, errno=0))
            elif isinstance(step, StartMap):
                outcome = await self._map(step)
            else:
                outcome = await (
                    self._fetch(step) if isinstance(step, Fetch) else self._reduce(step)
                )
        except OSError as error:
            outcome = self._fail(RunnerReply(error=str(error), errno=error.errno or 0))
        except Unreachable as error:
            outcome = self._fail(RunnerReply(error=str(error), errno=0))
        self._on_outcome(outcome)

    # The three steps

    async def _map(self, step: StartMap) -> StepEnd:
        job, order = self._job, self._order
        call = RunTask(self.attempt.task.index, str(self.attempt), self._folder, step.skip)
        self._locality, source, copy = "node", job.name, None
        if order.split:
            call.split = order.split
        elif block := job.disk.find_block(call.index):
            self._doing("read")
            await pass_through(block[2], job.throttle.disk)
            call.block = block[0]
        else:
            self._doing("read")
            self.folder.mkdir(exist_ok=True)
            call.block = str(copy := self.folder / "block")
            if not (source := await self._download_block(order.holders, copy)):
                return self._fail(
                    RunnerReply(error=out_of_reach(order.holders), errno=0), no_replica=True
                )
        reply = await self._compute(call)
        if copy:
            copy.unlink()
        if reply.receipt is None:
            return self._fail(reply)
        if not copy:
            job.moved["input", source] += reply.receipt.bytes_in
        await self._write(reply.receipt)
        if reply.receipt.partition_bytes:
            await job.disk.add_output(self.attempt, list(reply.receipt.partition_bytes))
        return self._finish(reply.receipt, log=reply.log)

    async def _fetch(self, step: Fetch) -> StepEnd:
        job, entries = self._job, step.wanted.log.entries
        self._doing("shuffle")
        waiting = step.sources()
        sources = iter(waiting)

        async def lane(number: int) -> None:
            for source, outputs in sources:
                with suppress(Unreachable):
                    share = len(outputs) / len(step.wanted)
                    await self._copy(source, list(outputs.values()), number, share)

        lanes = range(min(len(waiting), job.setup.parallel_fetches))
        for error in await asyncio.gather(*map(lane, lanes), return_exceptions=True):
            if error:
                raise error
        self._doing("wait")
        failed = (p for p in step.wanted if entries[p].attempt not in self._segments)
        return Fetched(self.attempt, frozenset(failed))

    async def _reduce(self, step: StartReduce) -> StepEnd:
        throttle, inputs = self._job.throttle, step.inputs()
        call = RunTask(self.attempt.task.index, str(self.attempt), self._folder, step.skip)
        call.segments = [self._segments[output.attempt] for output in inputs]
        self._doing("read")
        await pass_through(sum(length for _, _, length in call.segments), throttle.disk)
        return await self._end_reduce(await self._compute(call), inputs)

    # Their parts

    async def _end_reduce(self, reply: RunnerReply, inputs: list[MapOutput]) -> StepEnd:
        if reply.receipt is None:
            return self._fail(reply)
        await self._write(reply.receipt)
        self._job.background.start(self._remove_folder())
        return self._finish(
            reply.receipt, log=reply.log, maps_read=len(inputs), reruns_read=reruns_read(inputs)
        )

    async def _download_block(self, holders: tuple[str, ...], target: Path) -> str:
        """From the nearest holder that answers. Returns its name, or "" if none does."""
        job, request = self._job, wire.GetBlock(self._job.setup.job, self.attempt.task.index)
        near = [name for name in holders if job.in_own_rack(name)]

        def advance(source: str, size: int, total: int) -> None:
            job.moved["input", source] += size
            self._downloaded(size / total)

        for source in [*near, *(name for name in holders if name not in near)] or [wire.MASTER]:
            with suppress(Unreachable):
                await job.download(source, request, target, partial(advance, source))
                self._locality = "rack" if source in near else "remote"
                return source
        return ""

    def _downloaded(self, share: float) -> None:
        self._progress += (_READ - self._progress) * share

    async def _copy(self, source: str, outputs: list[Attempt], lane: int, share: float) -> None:
        """One request, for this reduce's partition of all these outputs of one worker."""
        job, partition = self._job, self.attempt.task.index
        if source == job.name:  # nothing to copy: the reduce reads them where they lie
            for output in outputs:
                if found := job.disk.find_partition(output, partition):
                    self._segments[output] = found
                    job.moved["shuffle", source] += found[2]
            self._progress += share
            return
        async with job.peers.connection(source, job.timeout_s) as channel:
            channel.send(wire.GetPartition(job.setup.job, partition, outputs))
            sizes = await channel.receive(wire.SIZES, job.timeout_s)
            total = sum(size for size in sizes if size > 0)

            def advance(size: int) -> None:
                job.moved["shuffle", source] += size
                self._progress += share * size / total

            self.folder.mkdir(exist_ok=True)
            with (self.folder / f"fetched-{lane}").open("ab") as file:
                offset = file.tell()
                await job.receive(channel, file, total, source, "shuffle", advance)
        for output, size in zip(outputs, sizes, strict=False):
            if size >= 0:
                self._segments[output] = (file.name, offset, size)
                offset += size

    async def _compute(self, call: RunTask, relay: Relay | None = None) -> RunnerReply:
        job = self._job
        self._doing("startup")
        runner = await job.runners.take(only_for=job.load if job.shared.setup.shared else None)
        try:
            is_loaded = runner.given is job.load and runner.is_loaded
            if not is_loaded and (reply := await job.load_into(runner)).error:
                return reply
            self._doing("compute")
            self._runner = runner
            return await runner.call(call, relay)
        finally:
            self._runner, self._progress = None, 1 - _WRITE
            job.runners.give_back(runner)
            job.runners.kill_idle(
                but=_IDLE_RUNNERS * (job.machine.map_slots + job.machine.reduce_slots)
            )

    async def _write(self, receipt: Receipt) -> None:
        """Wait as long as a slowed disk would take, and put final files in the master's store."""
        job = self._job
        self._doing("write")
        if receipt.partition_bytes:
            await pass_through(receipt.bytes_out, job.throttle.disk)
        if not receipt.has_files:
            return
        result = self.folder / RESULT
        if job.setup.checkpointed:
            await asyncio.to_thread(seal, result)
        files = [range_of_file(path) for path in result.iterdir()]
        if not self._move_to_store(result):
            names = [(Path(path).name, size) for path, _, size in files]
            async with job.peers.connection(wire.MASTER, wire.MASTER_TIMEOUT_S) as channel:
                channel.send(wire.PutResult(job.setup.job, self.attempt, names))
                for file in files:
                    await send_ranges(
                        channel, [file], job.throttle.to_master, wire.MASTER_TIMEOUT_S
                    )
                await channel.receive(wire.SIZES, wire.MASTER_TIMEOUT_S)
            await asyncio.to_thread(shutil.rmtree, result, ignore_errors=True)
        if not receipt.partition_bytes:
            job.moved["output", wire.MASTER] += receipt.bytes_out

    def _move_to_store(self, result: Path) -> bool:
        paths = self._job.setup.master_paths
        if paths and not self._job.throttle.to_master:
            with suppress(OSError):  # the store is on another file system
                result.rename(Path(paths.pending, str(self.attempt)))
                return True
        return False

    async def _remove_folder(self) -> None:
        await asyncio.wait([self._task])
        await asyncio.to_thread(shutil.rmtree, self.folder, ignore_errors=True)

    def _finish(self, receipt: Receipt, **more: Any) -> Finished:
        self._end(finished(0, self.attempt, receipt, **more))
        return Finished(self.attempt, receipt.counters, receipt.digest, receipt.partition_bytes)

    def _fail(self, reply: RunnerReply, no_replica: bool = False) -> Crashed:
        by_user, full = reply.errno is None, reply.errno in DISK_FULL
        error = self._job.disk_full() if full else reply.error
        record = Ended(0, str(self.attempt), "failed", error=error, by_user=by_user, log=reply.log)
        record.no_replica = no_replica
        self._end(record, full)
        self._job.background.start(self._remove_folder())
        return Crashed(self.attempt, error, by_user, reply.record)

    def _end(self, record: Ended, disk_full: bool = False) -> None:
        self._doing(None)
        record.spans, record.locality = tuple(self.spans), self._locality
        if record.outcome != "finished" and not record.log.startswith(log := log_tail(self.folder)):
            record.log = log + record.log  # its runner did not live to read the log
        self._on_end(wire.AttemptEnded(self.attempt, record, disk_full))

    # The spans that the trace shows for this attempt

    def _doing(self, activity: Activity | None) -> None:
        now, spans = round(self._job.now(), 4), self.spans
        if self._activity and now > self._since_s:
            if spans and spans[-1][0] == self._activity:
                spans[-1] = (self._activity, spans[-1][1], now)
            else:
                spans.append((self._activity, self._since_s, now))
        self._activity, self._since_s = activity, now

    def new_spans(self) -> list[Span]:
        """The spans since the last call. The first replaces that call's last, which was open."""
        self._doing(self._activity)
        new, self._reported = self.spans[self._reported :], max(0, len(self.spans) - 1)
        return new
