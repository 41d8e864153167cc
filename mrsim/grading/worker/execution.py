"""Running the student's code on one case, and holding each operation to the rules."""

import gc
import math
import sys
import threading
import traceback
import tracemalloc
from collections.abc import Callable, Iterable, Sized
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

from mrsim.core.names import MAP
from mrsim.datapath.custom.interface import CustomWorker, GaveUp, MapTask, ReduceTask
from mrsim.grading.trial import TRIAL_THREAD
from mrsim.grading.worker import operations as rules
from mrsim.grading.worker.case import TIMEOUT_S, TaskCase, as_file, mapper
from mrsim.grading.worker.disk import Contents, SimulatedDisk, SimulatedFile
from mrsim.grading.worker.judging import flaw_in
from mrsim.grading.worker.memory import MemoryClues
from mrsim.grading.worker.operations import Halt, Handle, TaskOperation
from mrsim.grading.worker.peers import SimulatedPeers
from mrsim.jobs.job import Pair
from mrsim.system.abilities import HAS_THREADS
from mrsim.units import plural
from mrsim.usercode.errors import users_traceback_of

Loader = Callable[[], CustomWorker]  # each call loads the file afresh, as a new process would

MAX_SWITCHES = math.inf if HAS_THREADS else 1  # between two attempts that run at once
MAX_OPERATIONS = 20_000  # of a small case, whose solutions need a few hundred
KEPT_OPERATIONS = 8  # of a large case, where a longer record would count as the task's memory
_SHOWN_FRAMES = 3
_GRADERS_OWN_BYTES = 100_000  # allowed on top of the limit, for its threads and its records


@dataclass(frozen=True)
class Mistake:
    rule: str
    text: str
    file: str = ""  # the name that the story should follow
    error: BaseException | None = None


def is_library(module: object) -> bool:
    """Whether the module of this name is Python's or mrsim's, and so not the student's."""
    return str(module).partition(".")[0] in _LIBRARIES


_LIBRARIES = sys.stdlib_module_names | {"mrsim"}


class Execution:
    def __init__(
        self, case: TaskCase, load: Loader, on_operation: Callable[[int], None] | None = None
    ) -> None:
        """`on_operation` is told each one's number, from 1, and 0 as the first attempt starts."""
        self.case, self._load, self.on_operation = case, load, on_operation
        self.operations: list[TaskOperation] = []
        self.count = 0  # of operations, also of those that were not kept
        self.mistake: Mistake | None = None
        self.expected = case.expected()
        self._expected_bytes = {name: len(as_file(pairs)) for name, pairs in self.expected.items()}
        self.files: dict[str, Contents] = {}
        if case.done_before:
            self.files = {name: Contents(as_file(pairs)) for name, pairs in self.expected.items()}
        self._whole = {name: bytes(contents) for name, contents in self.files.items()}
        self._switches = set(case.switches or ())
        self._together: list[SimulatedAttempt] = []

    @cached_property
    def map_outputs(self) -> list[bytes]:
        return [as_file(pairs) for pairs in self.case.inputs]

    def run(self) -> "Execution":
        first = SimulatedAttempt(self, 1, self._load())
        if self.case.switches is not None:
            self._run_together(first, SimulatedAttempt(self, 2, self._load()))
            return self
        first.run()
        if first.crashed and not self.mistake:
            SimulatedAttempt(self, 2, self._load()).run()
        return self

    def _run_together(self, *attempts: "SimulatedAttempt") -> None:
        """Each attempt has a thread, so that it can stop half-way. Only one runs at a time.

        Without threads there can be one switch, at which the second attempt runs to its end.
        """
        self._together = list(attempts)
        if not HAS_THREADS:
            for attempt in attempts:
                if not attempt.ended:
                    attempt.run()
            return

        def take_turns(attempt: SimulatedAttempt, other: SimulatedAttempt) -> None:
            attempt.turn.acquire()
            try:
                attempt.run()
            finally:
                other.turn.release()

        threads = [
            threading.Thread(target=take_turns, args=pair, name=TRIAL_THREAD, daemon=True)
            for pair in (attempts, attempts[::-1])
        ]
        attempts[0].turn.release()
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    def pass_turn_if_due(self, attempt: "SimulatedAttempt") -> None:
        if self.count in self._switches:
            self._switches.remove(self.count)
            for other in self._together:
                if other is attempt or other.ended:
                    continue
                if HAS_THREADS:
                    other.turn.release()
                    attempt.turn.acquire()
                else:
                    other.run()

    def record(self, operation: TaskOperation) -> None:
        self.count += 1
        if not self.case.limits_memory or self.count <= KEPT_OPERATIONS:
            self.operations.append(operation)

    def fail(self, mistake: Mistake) -> NoReturn:
        self.mistake = self.mistake or mistake
        raise Halt

    def _surplus_bytes(self, name: str) -> int:
        return self.files[name].size - self._expected_bytes[name] if name in self.files else 0

    def check_final_names(self, when: str, rule: str = rules.WHOLE) -> None:
        """Check the output's files as a peer or a user would find them at this moment."""
        # A pair in the wrong file says more than the gap that it leaves in the right one.
        for name in sorted(self.expected, key=self._surplus_bytes, reverse=True):
            pairs = self.expected[name]
            if name in self.files:
                data = bytes(self.files[name])
                if data != self._whole.get(name) and (flaw := flaw_in(data, pairs, self.case)):
                    self.fail(Mistake(rule, f"{when}, {name} {flaw}.", name))
                self._whole[name] = data
            elif name in self._whole:
                text = f"{when}, {name} is gone. The master may have been told that it is there."
                self.fail(Mistake(rules.STAYS, text, name))
            elif rule == rules.OUTPUT:
                note = "" if pairs else " It has no pairs, but a reader cannot tell that from none."
                self.fail(Mistake(rule, f"{when}, there is no file {name}.{note}", name))


class SimulatedAttempt:
    def __init__(self, execution: Execution, number: int, worker: CustomWorker) -> None:
        self._execution, self._worker, case = execution, worker, execution.case
        self._case, self._crash = case, case.crash if number == 1 else None
        self.name = f"{case.kind}-{case.index}.{number + case.done_before}"
        self.turn = threading.Semaphore(0)
        self.crashed = self.ended = False
        self._handles: list[Handle] = []
        self._made: set[Contents] = set()
        self._clues = MemoryClues()

    @property
    def over(self) -> bool:
        return self.crashed or self.ended or self._execution.mistake is not None

    def run(self) -> None:
        with suppress(Halt):
            try:
                self._call()
            except GaveUp:
                self._execution.check_final_names(f"When {self.name} gives up")
            except BaseException as error:  # in a thread, any that escaped would pass unseen
                if not self.over:
                    self._blame(error)
            else:
                self._check_return()
        self.ended = True

    def _call(self) -> None:
        execution, case = self._execution, self._case
        disk = SimulatedDisk(self, execution.files, self._made)
        if execution.on_operation:
            execution.on_operation(execution.count)
        if case.kind == MAP:
            task = MapTask(
                index=case.index,
                attempt=self.name,
                reduces=case.reduces,
                records=iter(deepcopy(case.inputs[0])),
                mapper=mapper,
                partition=case.partition,
            )
            self._worker.run_map(task, disk)
            return
        reduce = ReduceTask(
            index=case.index,
            attempt=self.name,
            maps=len(case.inputs),
            reducer=self._reducer,
            memory_bytes=case.memory_bytes,
            max_open=case.max_open,
            timeout_s=TIMEOUT_S,
        )
        peers = SimulatedPeers(self, case, execution.map_outputs)
        if not case.limits_memory:
            self._worker.run_reduce(reduce, disk, peers)
            return
        gc.collect()  # so that earlier runs have no bearing on when garbage is collected
        tracemalloc.start()
        try:
            self._worker.run_reduce(reduce, disk, peers)
            peak_bytes = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        if peak_bytes > case.memory_bytes + _GRADERS_OWN_BYTES:
            input_bytes = sum(map(len, execution.map_outputs))
            self.fail(rules.MEMORY, self._clues.explain(case.memory_bytes, input_bytes))

    def _reducer(self, key: str, values: Iterable[Any]) -> Iterable[Pair]:
        if isinstance(values, Sized):
            self._clues.most_values = max(self._clues.most_values, len(values))
        return self._case.reducer(key, values)

    def _blame(self, error: BaseException) -> NoReturn:
        read = [each.subject for each in self._execution.operations if each.verb == "read"]
        file = getattr(error, "filename", None) or (read[-1] if read else "")
        lines = traceback.format_tb(users_traceback_of(error), -_SHOWN_FRAMES)
        lines += traceback.format_exception_only(error)
        text = f"{self.name} raised an error.\n{''.join(lines).rstrip()}"
        self._execution.fail(Mistake(rules.RUNS, text, str(file), error))

    def _check_return(self) -> None:
        execution = self._execution
        self.begin("return", "", "returns").reads = set(execution.expected)
        for file in self._open_for_writing():
            text = f"{self.name} returned with {file.name} still open. Until a file is closed, "
            execution.fail(Mistake(rules.CLOSES, f"{text}its writes may be lost.", file.name))
        execution.check_final_names(f"When {self.name} returns", rules.OUTPUT)
        for name, contents in execution.files.items():
            if self._case.tidy and contents in self._made and name not in execution.expected:
                execution.fail(Mistake(rules.TIDY, f"{self.name} left {name} behind.", name))

    def _open_for_writing(self) -> list[SimulatedFile]:
        files = (each for each in self._handles if isinstance(each, SimulatedFile))
        return [file for file in files if file.writable() and not file.closed]

    # What its disk and its peers call

    def begin(self, verb: str, subject: str, call: str = "") -> TaskOperation:
        execution = self._execution
        if not self.over and self._case.switches is not None:
            execution.check_final_names("After the last operation below")
            execution.pass_turn_if_due(self)
        if self.over:
            raise Halt
        if self._crash and execution.count == self._crash.after:
            self._crash_now(self._crash.unclosed)
        if execution.count > MAX_OPERATIONS and not self._case.limits_memory:
            self.fail(rules.RUNS, f"is still going after {MAX_OPERATIONS:,} operations.")
        operation = TaskOperation(
            self.name, 0 if verb == "return" else _line(), verb, subject, call
        )
        execution.record(operation)
        self._clues.note(operation)
        if execution.on_operation:
            execution.on_operation(execution.count)
        return operation

    def _crash_now(self, unclosed: str) -> NoReturn:
        self.crashed = True
        losses = [
            f"{file.name} was not closed, and loses its last {plural(lost, 'byte')}"
            for file in self._open_for_writing()
            if unclosed != "kept" and (lost := file.lose_writes(every=unclosed == "lost"))
        ]
        crash = TaskOperation(self.name, 0, "crash", "", "CRASH", "; ".join(losses), is_fault=True)
        self._execution.record(crash)
        self._execution.check_final_names("After the crash")
        raise Halt

    def opened(self, handle: Handle) -> None:
        self._handles = [*(each for each in self._handles if not each.closed), handle]
        if self._case.kind != MAP and len(self._handles) > self._case.max_open:
            names = ", ".join(each.name for each in self._handles[:3])
            self.fail(
                rules.OPEN_FILES,
                f"has {len(self._handles)} open, of {self._case.max_open} allowed: {names} and "
                "more. Close what you have finished with, and merge a few at a time.",
            )

    def fail(self, rule: str, text: str) -> NoReturn:
        self._execution.fail(Mistake(rule, f"{self.name} {text}"))


def _line() -> int:
    """The line that the student's code is at."""
    frame = sys._getframe(3)
    while frame.f_back and is_library(frame.f_globals.get("__name__")):
        frame = frame.f_back
    return frame.f_lineno
