"""One script in one task: its environment, its counters, and what counts as its failure."""

import os
import re
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mrsim.jobs.context import RunningTask, count, current_task
from mrsim.streaming.lines import PIPE_BLOCK_BYTES
from mrsim.streaming.options import OLD_NAMES
from mrsim.streaming.process import ScriptProcess
from mrsim.streaming.shipping import ShippedFiles, Words
from mrsim.usercode.errors import TaskError

_LOOK_EVERY_S = 0.1
_HADOOP_BUFFER_BYTES = 128 * 1024
_COUNTER = re.compile(r"reporter:counter:([^,]*),([^,]*),\s*([+-]?\d{1,19})\s*")
_NOT_FOUND = re.compile("No module named|No such file")
_JOB = "mrsim_0001"
_OLD_NAMES = OLD_NAMES | {
    "mapreduce.job.id": "mapred.job.id",
    "mapreduce.task.id": "mapred.tip.id",
    "mapreduce.task.attempt.id": "mapred.task.id",
    "mapreduce.task.partition": "mapred.task.partition",
    "mapreduce.task.ismap": "mapred.task.is.map",
    "mapreduce.map.input.file": "map.input.file",
    "mapreduce.map.input.start": "map.input.start",
    "mapreduce.map.input.length": "map.input.length",
}


@dataclass(frozen=True, kw_only=True)
class ScriptConfig:
    """What all the scripts of a job share."""

    shipped: ShippedFiles
    properties: dict[str, str]
    variables: dict[str, str]  # of -cmdenv
    timeout_s: float  # 0 for none
    fails_on_exit_status: bool

    def environment(self, task: RunningTask) -> dict[str, str]:
        task_id = f"{_JOB}_{task.phase[0]}_{task.index:06d}"
        number = int(re.split(r"[.e]", task.attempt.rpartition("-")[2])[1])
        properties: dict[str, object] = self.properties | {
            "mapreduce.job.id": f"job_{_JOB}",
            "mapreduce.job.maps": task.maps,
            "mapreduce.job.reduces": task.reduces,
            "mapreduce.task.id": f"task_{task_id}",
            "mapreduce.task.attempt.id": f"attempt_{task_id}_{number - 1}",
            "mapreduce.task.partition": task.index,
            "mapreduce.task.ismap": str(task.phase == "map").lower(),
        }
        for piece in task.split.pieces if task.split else ():
            properties["mapreduce.map.input.file"] = f"file:{piece.origin}"
            properties["mapreduce.map.input.start"] = piece.start
            properties["mapreduce.map.input.length"] = piece.length
        exported = {
            re.sub("[^A-Za-z0-9]", "_", spelling): str(value)
            for name, value in properties.items()
            for spelling in (name, _OLD_NAMES.get(name, name))
        }
        inherited = os.environ | {"TMPDIR": str(task.path("tmp"))}
        inherited.pop("PYTHONUNBUFFERED", None)  # containers set it, and it slows scripts
        if sys.platform == "win32":  # where Python would read the records in the local code page
            inherited["PYTHONUTF8"] = "1"
        return inherited | exported | self.variables


@dataclass(frozen=True)
class Script:
    role: str
    words: Words
    config: ScriptConfig

    def run(self, blocks: Iterable[bytes]) -> Iterator[bytes]:
        """What the script prints for this input. Both are blocks of whole lines."""
        task = current_task()
        with task.cleanup.enter_context(ExitStack()) as stack:
            yield from _RunningScript(self, task, stack).exchange(blocks)


def _hadoop_notices(written_bytes: int, input_bytes: int) -> bool:
    """Hadoop writes a buffer at a time, and overlooks a broken pipe only in the last one."""
    return written_bytes // _HADOOP_BUFFER_BYTES < (input_bytes - 1) // _HADOOP_BUFFER_BYTES


class _RunningScript:
    def __init__(self, script: Script, task: RunningTask, stack: ExitStack) -> None:
        self._script, self._task = script, task
        self._stderr_tail: deque[str] = deque(maxlen=20)
        config = script.config
        task.path("tmp").mkdir(exist_ok=True)
        self._process = ScriptProcess(task.context.folder, stack)
        folder, environment = config.shipped.unpack(task), config.environment(task)
        arguments = config.shipped.arguments(script.words, folder, environment.get("PATH"))
        if Path(arguments[0]).name in ("sh", "bash", "dash", "zsh") and os.name != "nt":
            files = filter(os.path.isfile, [Path(folder, word) for word in arguments[1:2]])
            if any(b"\r\n" in file.read_bytes() for file in files):
                raise self._failure(
                    "has Windows line ends, which a shell misreads", "Save it with LF line ends."
                )
        try:
            self._process.start(arguments, folder, environment)
        except OSError as error:
            raise self._failure(
                f"could not be started ({arguments[0]}: {error.strerror})",
                "Check its name and its #! line, and ship what a worker lacks with -files.",
            ) from None

    def exchange(self, blocks: Iterable[bytes]) -> Iterator[bytes]:
        process, fed_bytes = self._process, 0
        for block in blocks:
            fed_bytes += len(block)
            if not process.broken_pipe:
                yield from self._await(process.write(block))
            if process.broken_pipe and _hadoop_notices(process.written_bytes, fed_bytes):
                break
        yield from self._await(ending := process.finish())
        self._read_stderr(ended=True)
        if (status := ending.result()) and self._script.config.fails_on_exit_status:
            what = f"was killed by signal {-status}" if status < 0 else f"exited with {status}"
            raise self._failure(what, self._remedy())
        if _hadoop_notices(process.written_bytes, fed_bytes):
            raise self._failure(
                "ended before its input did (a broken pipe)", "A script must read all its input."
            )
        yield from process.stdout.blocks(ended=True)

    def _await(self, step: Future[Any]) -> Iterator[bytes]:
        """Pass on what the script prints until a step is done. Any output is a sign of life."""
        process, timeout_s, still_s = self._process, self._script.config.timeout_s, 0.0
        while True:
            before = process.stdout.size_bytes + process.stderr.size_bytes
            # Full blocks only, so that where they end does not depend on timing.
            yield from process.stdout.blocks(least_bytes=PIPE_BLOCK_BYTES)
            self._read_stderr()
            process.check()
            if wait([step], _LOOK_EVERY_S).done:
                return
            moved = process.stdout.size_bytes + process.stderr.size_bytes > before
            # Counting looks, and not seconds, leaves out the time that our caller takes.
            still_s = 0 if moved else still_s + _LOOK_EVERY_S
            if timeout_s and still_s >= timeout_s:
                raise self._failure(
                    f"made no progress for {timeout_s:g} s",
                    "Look for an endless loop, print reporter:status: lines to standard error, "
                    "or raise --task-timeout-s.",
                )

    def _read_stderr(self, ended: bool = False) -> None:
        for block in self._process.stderr.blocks(ended=ended):
            for line in block.decode(errors="replace")[:-1].split("\n"):
                if counter := _COUNTER.fullmatch(line):
                    count(f"{counter[1]}.{counter[2]}", int(counter[3]))
                elif not line.startswith("reporter:status:"):
                    note = "Cannot parse this line: " if line.startswith("reporter:") else ""
                    self._task.log.write(f"{note}{line}\n")
                    self._stderr_tail.append(line[:500])

    def _remedy(self) -> str:
        """For a script that exited with an error."""
        if not self._stderr_tail:
            return "If that is no failure, add -D stream.non.zero.exit.is.failure=false."
        if any(map(_NOT_FOUND.search, self._stderr_tail)):
            return "If it needs a module or a file of yours, list that with -files."
        return ""

    def _failure(self, what: str, remedy: str) -> TaskError:
        script, split = self._script, self._task.split
        where = f", on the split from {split.pieces[0].place(0)}" if split and split.pieces else ""
        headline = f"The {script.role} `{' '.join(script.words)}` {what}{where}. {remedy}"
        return TaskError("\n  ".join([headline.rstrip(), *self._stderr_tail]))
