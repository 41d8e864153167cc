"""A worker's runners: started when needed, kept for the next attempt, killed to stop one.

Where jobs share the worker, a runner serves only one of them. So nothing that a job's code does to
its process can reach another job.
"""

import itertools
import os
import re
import shutil
import signal
from contextlib import suppress
from pathlib import Path

import msgspec

from mrsim.runtime import logs
from mrsim.runtime.logs import file_tail
from mrsim.system.async_child import AsyncChild
from mrsim.system.children import module_command
from mrsim_tcp.machine.calls import (
    CPU_SHARE,
    PROGRESS,
    RECORD,
    SHARED_BYTES,
    LoadJob,
    Relay,
    RunnerReply,
    RunTask,
    open_shared,
)
from mrsim_tcp.net.frames import read_frame

_OWN_CODE = "|".join(
    re.escape(str(Path(file).parents[1]) + os.sep) for file in (__file__, logs.__file__)
)
_OWN_FRAME = re.compile(rf'  File "(<frozen runpy>|{_OWN_CODE}).*\n')
_decode = msgspec.msgpack.Decoder(RunnerReply).decode


class RunnerProcess(AsyncChild):
    """The worker's handle on one runner."""

    def __init__(self, stem: Path) -> None:
        super().__init__()
        self._shared_file, self._output_file = stem.with_suffix(".shared"), stem.with_suffix(".out")
        self._shared_file.write_bytes(bytes(SHARED_BYTES))
        self.shared = open_shared(self._shared_file)
        self.given: LoadJob | None = None  # the job that it was last told to load
        self.is_loaded = False
        self.busy = False

    async def launch(self) -> None:
        command = [*module_command("mrsim_tcp.machine.runner"), str(self._shared_file)]
        # So that hash("word"), as in a partitioner, and the order of a set agree on all workers.
        environment = os.environ | {"PYTHONHASHSEED": "0"}
        with self._output_file.open("w+b") as output:
            await self.start(command, stderr=output, env=environment)

    async def call(self, call: LoadJob | RunTask, relay: Relay | None = None) -> RunnerReply:
        if self.exited.is_set():
            return self._crash
        self.shared[PROGRESS], self.shared[RECORD] = 0, -1
        self.busy = True
        self.send(call)
        try:
            reply = _decode(await read_frame(self.stdout))
            while relay and reply.fetch:
                self.send(await relay(reply.fetch))
                reply = _decode(await read_frame(self.stdout))
        except EOFError:
            return self._crash
        self.busy = False
        return reply

    def stop(self) -> None:
        self.kill(with_descendants=self.busy)  # the user's code may have started others

    def process_exited(self) -> None:
        super().process_exited()
        self._crash = self._crash_report()
        with suppress(OSError):
            self._output_file.unlink()
            self._shared_file.unlink()

    def _crash_report(self) -> RunnerReply:
        code = self.exit_code or 0
        how = signal.strsignal(-code) if code < 0 else f"exit code {code}"
        record = int(self.shared[RECORD])
        output = ""
        with suppress(OSError):
            output = _OWN_FRAME.sub("", file_tail(self._output_file))
        where = f" on record {record + 1:,} of the task" if record >= 0 else ""
        error = f"{output}The process that ran the job's code died{where}: {how}."
        return RunnerReply(log=output, error=error, record=record if record >= 0 else None)


class RunnerPool:
    def __init__(self, folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)  # what a crashed worker left
        folder.mkdir(exist_ok=True)
        self._stems = (folder / f"{os.getpid()}-{number}" for number in itertools.count())
        self._all: list[RunnerProcess] = []
        self._idle: list[RunnerProcess] = []
        self._cpu_share = 1.0

    def set_cpu_share(self, share: float) -> None:
        self._cpu_share = share
        for runner in self._all:
            runner.shared[CPU_SHARE] = share

    async def take(self, only_for: LoadJob | None = None) -> RunnerProcess:
        """Any runner, or one that has had no job but `only_for`."""
        self._idle = [runner for runner in self._idle if not runner.exited.is_set()]
        if not only_for:
            return self._idle.pop() if self._idle else await self._start()
        if not (usable := [runner for runner in self._idle if runner.given is only_for]):
            while len(usable := [runner for runner in self._idle if runner.given is None]) < 2:
                self._idle.append(await self._start())  # the second is for the next job
        self._idle.remove(usable[0])
        return usable[0]

    async def _start(self) -> RunnerProcess:
        runner = RunnerProcess(next(self._stems))
        runner.shared[CPU_SHARE] = self._cpu_share
        await runner.launch()
        self._all = [runner, *(other for other in self._all if not other.exited.is_set())]
        return runner

    def give_back(self, runner: RunnerProcess) -> None:
        """A runner that is still busy belongs to a killed attempt, so it is killed too."""
        if runner.busy:
            runner.stop()
        else:
            self._idle.append(runner)

    def kill_idle(self, but: int = 0) -> None:
        """Keeps those that were used last."""
        while len(self._idle) > but:
            self._idle.pop(0).stop()

    def kill_those_of(self, job: LoadJob) -> None:
        self._idle = [runner for runner in self._idle if runner.given is not job]
        for runner in self._all:
            if runner.given is job:
                runner.stop()

    async def close(self) -> None:
        for runner in self._all:
            runner.stop()
        for runner in self._all:
            await runner.exited.wait()
