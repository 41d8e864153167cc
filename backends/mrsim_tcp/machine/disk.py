"""A job's files on one worker: its program, its blocks of input, and its attempts' folders."""

import asyncio
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

import msgspec

from mrsim.core.names import Attempt
from mrsim.jobs.context import MAP_OUTPUT
from mrsim_tcp.machine.calls import CUSTOM_DISK
from mrsim_tcp.net.checksums import checksum
from mrsim_tcp.net.transfer import Range, range_of_file


class _Output(msgspec.Struct, array_like=True):
    """A line of the index, which only a job with a checkpoint keeps."""

    attempt: Attempt
    partition_bytes: list[int]
    checksum: str


def job_folder(machine_folder: Path, job: int) -> Path:
    return machine_folder / f"job-{job}"


def job_folders(machine_folder: Path) -> set[Path]:
    return set(machine_folder.glob("job-*"))


async def remove_folders(folders: Iterable[Path]) -> None:
    for folder in folders:
        await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)


class Disk:
    def __init__(self, folder: Path, custom: bool = False) -> None:
        """`custom` is for the user's own worker, whose maps write a file for each partition."""
        self._custom = custom
        self.folder, self.program = folder, folder / "program"
        self._blocks, self._attempts = folder / "blocks", folder / "attempts"
        self._incarnation_file, self._index = folder / "life-v1", self._attempts / "outputs-v1"
        self._outputs: dict[Attempt, tuple[str, list[int]]] = {}  # with partitions' offsets
        self._durable = self._is_open = False

    def open(self, incarnation: int, earlier_incarnation: int | None, durable: bool) -> int:
        """Clear out old map output, or on resuming keep that of `earlier_incarnation`.

        Returns the incarnation that the worker goes on as. A crash keeps the blocks of input, as
        the paper's file system does.
        """
        self._durable = durable
        if earlier_incarnation is not None:  # blocks have no checksum, so copy them again
            shutil.rmtree(self._blocks, ignore_errors=True)
        for folder in (self._blocks, self._attempts):
            folder.mkdir(parents=True, exist_ok=True)
        adopted = self._outputs_of(earlier_incarnation) if earlier_incarnation else []
        if earlier_incarnation and adopted:
            incarnation = earlier_incarnation
        kept = {str(output.attempt) for output in adopted}
        for folder in self._attempts.iterdir():
            if folder.name not in kept:
                shutil.rmtree(folder, ignore_errors=True)
        for output in adopted:
            self._offer(output.attempt, output.partition_bytes)
        if durable:
            self._index.write_bytes(msgspec.json.Encoder().encode_lines(adopted))
            self._incarnation_file.write_bytes(msgspec.json.encode([incarnation]))
        self._is_open = True
        return incarnation

    def _outputs_of(self, incarnation: int) -> list[_Output]:
        """Its undamaged map outputs. Fetches of the others fail, and the master reruns them."""
        lines, found = [], []
        with suppress(OSError, ValueError):
            if msgspec.json.decode(self._incarnation_file.read_bytes(), type=list[int])[:1] == [
                incarnation
            ]:
                lines = self._index.read_bytes().splitlines()
        for line in lines:
            with suppress(OSError, ValueError):
                output = msgspec.json.decode(line, type=_Output)
                path = Path(self._output_file(output.attempt))
                same_size = path.stat().st_size == sum(output.partition_bytes)
                if same_size and output.checksum == checksum(path):
                    found.append(output)
        return found

    def block(self, index: int) -> Path:
        return self._blocks / str(index)

    def find_block(self, index: int) -> Range | None:
        return (
            range_of_file(self.block(index))
            if self._is_open and self.block(index).exists()
            else None
        )

    def attempt(self, attempt: Attempt) -> str:
        """The attempt's folder, as text: making a Path takes a tenth of a small task's time."""
        return f"{self._attempts}{os.sep}{attempt}"

    def _output_file(self, attempt: Attempt) -> str:
        return f"{self.attempt(attempt)}{os.sep}{MAP_OUTPUT}"

    async def add_output(self, attempt: Attempt, partition_bytes: list[int]) -> None:
        if self._durable:
            found = await asyncio.to_thread(checksum, self._output_file(attempt))
            with self._index.open("ab") as index:
                index.write(msgspec.json.encode(_Output(attempt, partition_bytes, found)) + b"\n")
        self._offer(attempt, partition_bytes)

    def _offer(self, attempt: Attempt, partition_bytes: list[int]) -> None:
        self._outputs[attempt] = (self._output_file(attempt), [0, *accumulate(partition_bytes)])

    def find_partition(
        self, attempt: Attempt, partition: int, skipped_bytes: int = 0
    ) -> Range | None:
        path, offsets = self._outputs.get(attempt, ("", []))
        if not 0 <= partition < len(offsets) - 1:
            return None
        start, size = offsets[partition], offsets[partition + 1] - offsets[partition]
        if self._custom:
            from mrsim.datapath.custom.interface import map_file  # other jobs start faster without

            file = self._attempts / CUSTOM_DISK / map_file(attempt.task.index, partition)
            path, start, size = range_of_file(file)
        return path, start + skipped_bytes, max(0, size - skipped_bytes)
