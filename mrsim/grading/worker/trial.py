"""A search as a lab's test: run in the student's process, judged, and replayed under pdb."""

import pdb
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from mrsim.exploration.debugger.diagram import PDB_HELP
from mrsim.exploration.isolation import unattended
from mrsim.grading.bench import Bench, Finding
from mrsim.grading.trial import Trial, TrialRun
from mrsim.grading.worker.case import TaskCase
from mrsim.grading.worker.execution import MAX_SWITCHES, Execution, Loader, is_library
from mrsim.grading.worker.search import (
    MAX_EXECUTIONS,
    CaseSearch,
    every_order,
    first_failure,
    once,
    smallest,
)
from mrsim.grading.worker.story import concerning, tell
from mrsim.usercode.errors import users_traceback_of

CPU_LIMIT_S = 8.0  # of one search
LARGE_CPU_LIMIT_S = 20.0  # to measure memory makes code several times slower


def examine(bench: Bench, case: TaskCase, search: CaseSearch = once, noun: str = "") -> str:
    """Fail the test if any execution breaks a rule. Else say how many `noun` were tried."""
    trial = WorkerTrial("worker.py", "worker", search, case, cpu_limit_s=CPU_LIMIT_S)
    if case.limits_memory:
        trial = replace(trial, cpu_limit_s=LARGE_CPU_LIMIT_S, call_limit_s=LARGE_CPU_LIMIT_S)
    tried = bench.run(trial, _judge).value["tried"]
    if tried == MAX_EXECUTIONS:
        return f"Only the first {tried:,} {noun} were tried: your code has more."
    if search is every_order and MAX_SWITCHES == 1:
        return f"Only {tried} {noun} were tried: in a browser, the second attempt cannot pause."
    return f"{tried} {noun} tried." if noun else ""


def _judge(run: TrialRun) -> Iterator[Finding]:
    if "rule" in run.value:
        yield Finding(run.value["text"], rule=run.value["rule"], to_do=run.value["to_do"])


@dataclass(frozen=True)
class WorkerTrial(Trial):
    """Its `job` is a search, and its `input` the case that the search varies."""

    may_hang: bool = False  # it met a limit of the grader's, which the debugger does not have

    def _smallest_failure(self, load: Loader) -> tuple[Execution | None, int]:
        case = self.input
        with unattended():
            if case.limits_memory:  # a small run first, so that no import counts as its memory
                few = tuple(pairs[:1] for pairs in case.inputs)
                Execution(replace(case, inputs=few, limits_memory=False), load).run()
            failed, tried, _ = first_failure(self.job, case, load)
            return failed and smallest(self.job, case, failed, load), tried

    def perform(self, player: Loader, listener: Callable[[Any], None]) -> dict[str, Any]:
        failed, tried = self._smallest_failure(player)
        if failed is None:
            return {"tried": tried}
        assert failed.mistake
        Execution(replace(failed.case, limits_memory=False), player).run()  # for what it prints
        error = failed.mistake.error
        to_do = str(error) if isinstance(error, NotImplementedError) else ""
        return {"rule": failed.mistake.rule, "text": tell(failed), "to_do": to_do}

    def debug(self, load: Loader) -> None:
        """Stop at the error, or else after the last operation on the file at fault."""
        failed = None if self.may_hang else self._smallest_failure(load)[0]
        debugger = _StudentsDebugger()
        if failed and failed.mistake and (error := failed.mistake.error):
            print(f"\nStopping where the error was raised.\n{PDB_HELP}")
            debugger.reset()
            debugger.interaction(None, users_traceback_of(error) or error.__traceback__)
            return
        stop = 0
        if failed and not failed.case.limits_memory:
            own = [n for n, operation in enumerate(failed.operations) if operation.line]
            on_file = concerning(failed)
            stop = max([n for n in own if on_file[n]] or own, default=-1) + 1
        where = f"after operation {stop}" if stop else "at the start of the task"
        print(f"\nStopping {where}.\n{PDB_HELP}")

        def on_operation(number: int) -> None:
            if number == stop:
                execution.on_operation = None
                debugger.set_trace(sys._getframe())

        case = replace(failed.case if failed else self.input, limits_memory=False)
        execution = Execution(case, load, on_operation)
        execution.run()


class _StudentsDebugger(pdb.Pdb):
    """It never stops in Python's own code, or in mrsim's."""

    def __init__(self) -> None:
        super().__init__(skip=["mrsim"], nosigint=True)

    def is_skipped_module(self, module_name: str) -> bool:
        return is_library(module_name)
