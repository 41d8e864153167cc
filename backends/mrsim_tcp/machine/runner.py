"""The process in which the user's code runs, one attempt after another.

Its worker can kill it at any moment, and goes on sending heartbeats whatever happens here.
"""

import gc

if __name__ == "__main__":
    gc.disable()  # until `main`: there is no garbage among modules that are loading

import faulthandler
import os
import pickle
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from mrsim.datapath.blocks import Segment
from mrsim.datapath.tasks import Program, run_map, run_reduce
from mrsim.errors import escaped
from mrsim.formats.splits import Split
from mrsim.jobs.context import TaskContext
from mrsim.runtime.logs import LOG_TAIL_BYTES, log_tail
from mrsim.system.children import follow_parent
from mrsim.usercode.errors import TaskError
from mrsim.usercode.timeout import frames_inside, users_lines
from mrsim_tcp.machine.calls import (
    CPU_SHARE,
    CUSTOM_DISK,
    PROGRESS,
    RECORD,
    STUCK_AT,
    Ask,
    FetchCall,
    LoadJob,
    RunnerReply,
    RunTask,
    open_shared,
)
from mrsim_tcp.net.blockfile import read_block
from mrsim_tcp.net.frames import frame

if TYPE_CHECKING:
    from mrsim.datapath.custom.tasks import CustomProgram


class TaskRunner:
    def __init__(self, shared: Path, ask: Ask) -> None:
        self._shared, self._ask = open_shared(shared), ask
        self._own_path = sys.path[:]
        self._throttled_s = 0.0
        self._count_taken: Callable[[], int] = lambda: 0
        self._folder: Path | None = None  # of the running attempt
        self._thread, self._noting = threading.get_ident(), threading.Lock()
        threading.Thread(target=self._show_slow_progress, daemon=True).start()

    def load(self, call: LoadJob) -> RunnerReply:
        self._watch_records = call.watch_records
        sys.path[:] = call.import_path or self._own_path
        try:
            if call.folder:
                os.chdir(call.folder)
            self._program: Program | CustomProgram = pickle.loads(Path(call.program).read_bytes())
        except Exception as error:
            return RunnerReply(error=traceback.format_exception_only(error)[-1].strip())
        return RunnerReply()

    def compute(self, call: RunTask) -> RunnerReply:
        folder, on_record = Path(call.folder), self._on_record if self._watch_records else None
        context = TaskContext(
            call.index,
            call.attempt,
            folder,
            frozenset(call.skip),
            self._on_progress,
            on_record,
            self._follow,
        )
        self._throttled_s, self._folder = time.perf_counter(), folder
        try:
            reply = self._run(call, context)
        except TaskError as error:
            reply = RunnerReply(error=_sendable(str(error)), record=error.record)
        except OSError as error:
            reply = RunnerReply(error=_sendable(str(error)), errno=error.errno or 0)
        with self._noting:
            self._count_taken, self._folder = lambda: 0, None
        self._throttle()
        reply.log = (log_tail(folder) + _stray_output())[-LOG_TAIL_BYTES:]
        return reply

    def _run(self, call: RunTask, context: TaskContext) -> RunnerReply:
        program = self._program
        if not isinstance(program, Program):
            return self._run_custom(program, call, context)
        if call.segments is None:
            return RunnerReply(run_map(program, _split_of(call), context))
        return RunnerReply(run_reduce(program, list(map(Segment._make, call.segments)), context))

    def _run_custom(
        self, program: "CustomProgram", call: RunTask, context: TaskContext
    ) -> RunnerReply:
        """Under `--worker`. Other jobs start faster without its modules."""
        from mrsim.datapath.custom.interface import GaveUp
        from mrsim_tcp.machine.custom.peers import RunnerPeers

        disk = context.folder.with_name(CUSTOM_DISK)
        if call.segments is None:
            return RunnerReply(program.run_map(_split_of(call), context, disk))
        try:
            with closing(RunnerPeers(self._ask, program.maps)) as peers:
                return RunnerReply(program.run_reduce(peers, call.fetch_timeout_s, context, disk))
        except GaveUp as stop:
            return RunnerReply(errno=0, gave_up=stop.map)

    def _follow(self, count_taken: Callable[[], int]) -> None:
        self._count_taken = count_taken

    def _show_slow_progress(self) -> None:
        """Any change of the fraction tells the worker that the attempt has not hung."""
        taken, fraction = 0, 0.0
        while True:
            time.sleep(0.2)
            before, taken = taken, self._count_taken()
            if taken != before:
                self._shared[PROGRESS] += 1e-9
            elif fraction == self._shared[PROGRESS]:
                self._note_lines()
            fraction = self._shared[PROGRESS]

    def _note_lines(self) -> None:
        """For the worker to show if the attempt times out, when this process is killed."""
        with self._noting, suppress(OSError):
            frames = frames_inside(TaskRunner.compute, self._thread)
            inside = [each for each in frames if each[0].f_globals is not globals()]
            if self._folder and (lines := users_lines(inside)):
                self._folder.mkdir(exist_ok=True)
                (partial := self._folder / f"{STUCK_AT}.partial").write_text(
                    _sendable(lines), "utf-8"
                )
                partial.replace(self._folder / STUCK_AT)

    def _on_record(self, ordinal: int) -> None:
        self._shared[RECORD] = ordinal

    def _on_progress(self, fraction: float) -> None:
        self._shared[PROGRESS] = fraction
        self._throttle()

    def _throttle(self) -> None:
        """On a machine that a fault has slowed, sleep in proportion to the time just worked."""
        owed_s = time.perf_counter() - self._throttled_s  # of work
        while owed_s > 1e-6 and (share := self._shared[CPU_SHARE]) < 1:
            stretch, began_s = 1 / share - 1, time.perf_counter()
            time.sleep(min(0.05, owed_s * stretch))
            owed_s -= (time.perf_counter() - began_s) / stretch
        self._throttled_s = time.perf_counter()


def _split_of(call: RunTask) -> Split:
    split: Split = pickle.loads(call.split) if call.split else read_block(Path(call.block))
    return split


def _sendable(text: str) -> str:
    notice = "[The start of this error is cut.]\n…" if len(text) > 100_000 else ""
    return escaped(notice + text[-100_000:])


def _stray_output() -> str:
    """What C code or a subprocess wrote to the standard streams, which lead to a file."""
    if not (size := os.fstat(2).st_size):
        return ""
    os.lseek(2, max(0, size - LOG_TAIL_BYTES), os.SEEK_SET)
    text = os.read(2, LOG_TAIL_BYTES).decode(errors="replace")
    os.ftruncate(2, 0)
    os.lseek(2, 0, os.SEEK_SET)
    return text


def main() -> None:
    gc.freeze()
    gc.enable()
    # The pipes move aside, so that the user's code can neither read calls nor garble replies.
    calls, replies = follow_parent(), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    faulthandler.enable(all_threads=False)

    def send(reply: RunnerReply) -> None:
        replies.write(frame(msgspec.msgpack.encode(reply)))
        replies.flush()

    def ask(fetch: FetchCall) -> Any:
        send(RunnerReply(fetch=fetch))
        return calls.get()

    runner = TaskRunner(Path(sys.argv[1]), ask)
    while call := calls.get():
        send(runner.load(call) if isinstance(call, LoadJob) else runner.compute(call))


if __name__ == "__main__":
    try:
        main()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)  # a thread that the user's code left must not keep this process alive
