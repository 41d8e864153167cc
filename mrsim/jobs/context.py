"""What a running task offers the user's functions: counters, a log and side-effect files."""

import operator
import re
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal, Self, TextIO

from mrsim.errors import MrsimError
from mrsim.formats.splits import Split
from mrsim.system.collector import few_collections
from mrsim.usercode.errors import TaskError

# What an attempt leaves in its folder, and what the RESULT folder holds.
MAP_OUTPUT, RESULT, LOG = "map-output", "result", "log"
PART, PAIRS = "part", "pairs"
SIDE_FILE = re.compile(r"\w[\w.-]*-[mr]-\d{5,}(\.[\w-]+)?")
STANDARD_COUNTERS = frozenset({
    "map_input_records", "map_output_records", "combine_output_records", "reduce_input_groups",
    "reduce_input_records", "reduce_output_records", "skipped_records",
})  # fmt: skip


@dataclass(frozen=True, slots=True)
class TaskContext:
    """What a backend tells the data path about one attempt."""

    index: int
    attempt: str
    folder: Path  # the attempt's own; made when first needed
    skip: frozenset[int] = frozenset()  # ordinals of bad records, or of a reduce's bad keys
    progress: Callable[[float], None] | None = None
    on_record: Callable[[int], None] | None = None  # told each ordinal before the user's code
    # Is given a function that any thread may call for the number of records taken so far.
    # `progress` comes only every few records, which is too seldom if they suddenly turn slow.
    on_start: Callable[[Callable[[], int]], None] | None = None


class RunningTask:
    """The running attempt, as `current_task()` gives it to the user's code."""

    def __init__(self, phase: Literal["map", "reduce"], context: TaskContext, reduces: int) -> None:
        self.phase = phase
        self.index = context.index
        self.attempt = context.attempt
        self.maps = 1
        self.reduces = reduces
        self.context = context
        self.counters: dict[str, int] = {}
        self.has_files = False
        self.split: Split | None = None  # a map's input
        self.cleanup = ExitStack()  # closed when the attempt ends, however it ends
        self.pulse: Callable[[], None] = lambda: None  # shows that the attempt has not hung
        self._log: TextIO | None = None

    def path(self, name: str) -> Path:
        """A place in the attempt's folder."""
        self.context.folder.mkdir(parents=True, exist_ok=True)
        return self.context.folder / name

    def result_path(self, name: str) -> Path:
        """A place among the files that are committed with the task."""
        folder = self.context.folder / RESULT
        if not self.has_files:
            folder.mkdir(parents=True, exist_ok=True)
            self.has_files = True
        return folder / name

    @property
    def log(self) -> TextIO:
        if self._log is None:
            self._log = self.path(LOG).open("a", 1, "utf-8", "backslashreplace", "\n")
        return self._log

    def __enter__(self) -> Self:
        # The buffers hold millions of lists and no cycle, so old objects are seldom looked at. New
        # ones are, since a mapper may leave a large cycle behind for every record.
        self.cleanup.enter_context(few_collections((5000, 20, 100)))
        with _lock:
            if not _running:
                sys.stdout = _LoggedStream(sys.stdout, _find_task)
                # A progress bar's thread keeps the real standard error.
                sys.stderr = _LoggedStream(sys.stderr, lambda: _running.get(threading.get_ident()))
            self._outer = _running.get(threading.get_ident())
            _running[threading.get_ident()] = self
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.cleanup.close()
        finally:
            self._leave()

    def _leave(self) -> None:
        with _lock:
            del _running[threading.get_ident()]
            if self._outer:
                _running[threading.get_ident()] = self._outer
            if not _running:
                sys.stdout = getattr(sys.stdout, "unrouted", sys.stdout)
                sys.stderr = getattr(sys.stderr, "unrouted", sys.stderr)
        if self._log:
            self._log.close()


_running: dict[int, RunningTask] = {}  # by thread: several simulations may share a process
_lock = threading.Lock()


def _find_task() -> RunningTask | None:
    task = _running.get(threading.get_ident())
    if task is None and len(tasks := list(_running.values())) == 1:
        return tasks[0]  # the caller is a thread that the user's function started
    return task


class _LoggedStream:
    """A standard stream that sends what a task prints to the task's log."""

    def __init__(self, unrouted: TextIO, find: Callable[[], RunningTask | None]) -> None:
        self.unrouted = unrouted
        self._find = find

    def __getattr__(self, name: str) -> Any:
        debugging = type(getattr(sys.gettrace(), "__self__", None)).__module__ == "pdb"
        task = None if debugging else self._find()
        return getattr(task.log if task else self.unrouted, name)


def current_task() -> RunningTask:
    """The running attempt: its `phase`, `index`, `attempt`, and the job's `reduces`."""
    task = _find_task()
    if task is None:
        raise MrsimError("No task is running: call this from a mapper, combiner or reducer.")
    return task


def count(name: str, n: int = 1) -> None:
    """Add to a counter (§4.9). Outside a job it does nothing, so a mapper can be tested alone."""
    if not isinstance(name, str):
        raise TypeError(f"a counter's name must be a string, not {name!r}")
    if not hasattr(n, "__index__"):
        raise TypeError(
            f"a counter counts in whole numbers, not {n!r}; emit a pair to add up others"
        )
    if task := _find_task():
        if name in STANDARD_COUNTERS:  # a TaskError, since skipping the record would not help
            raise TaskError(f"mrsim keeps the counter {name!r} itself. Give yours another name.")
        task.counters[name] = task.counters.get(name, 0) + operator.index(n)
        task.pulse()


def pulse() -> None:
    """Report progress from long work that takes no new record."""
    if task := _find_task():
        task.pulse()


def pulsing(items: Iterable[Any]) -> Iterator[Any]:
    """The items, with a pulse after every few."""

    def strides() -> Iterator[list[Any]]:
        while stride := list(islice(rest, 64)):
            pulse()
            yield stride

    rest = iter(items)
    return chain.from_iterable(strides())


def side_file(name: str) -> Path:
    """The path of an extra output file, which appears only if this attempt commits (§4.5).

    Each task has its own: map 3's "rejects.txt" is published as "rejects-m-00003.txt".
    """
    task = current_task()
    wanted = Path(name)
    unique = f"{wanted.stem}-{task.phase[0]}-{task.index:05d}{wanted.suffix}"
    if wanted.name != name or not SIDE_FILE.fullmatch(unique):
        raise ValueError(f"a side file needs a plain name, such as 'rejects.txt', not {name!r}")
    return task.result_path(unique)
