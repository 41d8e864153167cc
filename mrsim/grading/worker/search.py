"""The ways to vary a case, each with the simplest first, and how a failing case is made small."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, product
from typing import get_args

from mrsim.core.names import MAP
from mrsim.exploration.shrinking import stretches
from mrsim.grading.worker.case import CrashPoint, FetchFault, FetchFaultKind, TaskCase, as_file
from mrsim.grading.worker.execution import MAX_SWITCHES, Execution, Loader
from mrsim.grading.worker.operations import TaskOperation

CaseSearch = Callable[[TaskCase, Loader], Iterator[Execution]]

MAX_EXECUTIONS = 1000  # of one search; the lab's solutions stay far below
MAX_SHRINKING_OPERATIONS = 30_000  # a count and not a time, so that the report is always the same


def once(case: TaskCase, load: Loader) -> Iterator[Execution]:
    yield Execution(case, load).run()


def every_crash(case: TaskCase, load: Loader) -> Iterator[Execution]:
    """A crash after each operation, which is also before the next, with each fate of open files.

    A crash after a read leaves the same disk as one before it, so it is not run again.
    """
    yield (healthy := Execution(case, load).run())
    writing = 0  # open files
    yield Execution(replace(case, crash=CrashPoint(0)), load).run()
    for count, operation in enumerate(healthy.operations, 1):
        if operation.writes or operation.verb == "close":
            writing += {"open": 1, "close": -1}.get(operation.verb, 0)
            points = [CrashPoint(count), CrashPoint(count, "torn"), CrashPoint(count, "lost")]
            for point in points if writing and operation.verb != "open" else points[:1]:
                yield Execution(replace(case, crash=point), load).run()


def every_order(case: TaskCase, load: Loader) -> Iterator[Execution]:
    """Two attempts at once, in each order that could end differently, fewest switches first.

    Two orders end alike if they differ only in operations that do not conflict, such as writes to
    different files. So after each execution, this looks for two operations that do conflict, and
    queues an order that runs the later one's attempt just before the earlier one. That is dynamic
    partial-order reduction, with sleep sets.
    """
    queue: deque[tuple[int, ...]] = deque([()])
    queued = set(queue)
    while queue:
        switches = queue.popleft()
        yield (execution := Execution(replace(case, switches=switches), load).run())
        for at in _races(execution.operations):
            earlier = [switch for switch in switches if switch <= at]
            if len(earlier) >= MAX_SWITCHES:
                continue
            if earlier and _was_covered(execution.operations, earlier[-1], at):
                continue
            if (order := (*earlier, at)) not in queued:
                queued.add(order)
                queue.append(order)


def _races(operations: Sequence[TaskOperation]) -> Iterator[int]:
    """For each operation, the place of the other attempt's last one that conflicts with it."""
    for number, later in enumerate(operations):
        for at in reversed(range(number)):
            if operations[at].attempt != later.attempt and later.conflicts_with(operations[at]):
                yield at
                break


def _was_covered(operations: Sequence[TaskOperation], switched: int, at: int) -> bool:
    """Whether to switch back at `at` is the same as not to have switched, which has been tried."""
    waiting = next(each for each in operations[at:] if each.attempt != operations[at].attempt)
    return not any(map(waiting.conflicts_with, operations[switched:at]))


def every_fetch_fault(kind: FetchFaultKind, case: TaskCase, load: Loader) -> Iterator[Execution]:
    """One fault, in the call of `fetch` or at any byte of any map's output."""
    yield from once(case, load)
    for map, pairs in enumerate(case.inputs):
        for at in (*([] if kind == "cut" else [None]), *range(len(as_file(pairs)))):
            yield from once(replace(case, fetch_faults=(FetchFault(map, kind, at),)), load)


def every_lost_output(case: TaskCase, load: Loader) -> Iterator[Execution]:
    """One map's output never arrives whole, in each way that this can happen."""
    yield from once(case, load)
    for (map, pairs), kind in product(enumerate(case.inputs), get_args(FetchFaultKind)):
        middle = [len(as_file(pairs)) // 2] if pairs else []
        for at in middle if kind == "cut" else (None, *middle):
            lost = FetchFault(map, kind, at, lasting=True)
            yield from once(replace(case, fetch_faults=(lost,)), load)


def first_failure(
    search: CaseSearch, case: TaskCase, load: Loader
) -> tuple[Execution | None, int, int]:
    """The first execution that fails, if any, and how many executions and operations were run."""
    executions = operations = 0
    for execution in islice(search(case, load), MAX_EXECUTIONS):
        executions, operations = executions + 1, operations + execution.count
        if execution.mistake:
            return execution, executions, operations
    return None, executions, operations


def smallest(search: CaseSearch, case: TaskCase, failed: Execution, load: Loader) -> Execution:
    """Leave out faults, maps, partitions and records for as long as the same rule is broken."""
    left = 0 if case.limits_memory else MAX_SHRINKING_OPERATIONS
    candidates = _smaller(case)
    while left > 0 and (candidate := next(candidates, None)):
        found, _, operations = first_failure(search, candidate, load)
        left -= operations
        if found and _kind_of(found) == _kind_of(failed):
            failed, candidates = found, _smaller(candidate)
    return failed


def _kind_of(failed: Execution) -> object:
    assert failed.mistake
    return failed.mistake.rule, type(failed.mistake.error)


def _smaller(case: TaskCase) -> Iterator[TaskCase]:
    faults, inputs = case.fetch_faults, case.inputs
    for start, stop in stretches(len(faults)):
        yield replace(case, fetch_faults=faults[:start] + faults[stop:])
    for at, fault in enumerate(faults):
        if fault != (refused := replace(fault, kind="error", at=None)):
            yield replace(case, fetch_faults=(*faults[:at], refused, *faults[at + 1 :]))
    for start, stop in stretches(len(inputs)):
        if stop - start < len(inputs):
            kept = [fault for fault in faults if fault.map < start]
            kept += [replace(f, map=f.map - (stop - start)) for f in faults if f.map >= stop]
            yield replace(case, inputs=inputs[:start] + inputs[stop:], fetch_faults=tuple(kept))
    for reduces in range(1, case.reduces):
        yield replace(case, reduces=reduces)
    for number, pairs in enumerate(inputs):
        fewer = [pairs[:start] + pairs[stop:] for start, stop in stretches(len(pairs))]
        if case.kind == MAP:  # and then with a word less in one line
            for at, (label, line) in enumerate(pairs):
                words = line.split(" ")
                for start, stop in stretches(len(words)) if len(words) > 1 else ():
                    shorter = " ".join(words[:start] + words[stop:])
                    fewer.append((*pairs[:at], (label, shorter), *pairs[at + 1 :]))
        for each in fewer:
            yield replace(case, inputs=(*inputs[:number], each, *inputs[number + 1 :]))
