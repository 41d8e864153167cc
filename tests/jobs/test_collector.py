"""Runs and tasks slow the garbage collector down, and leave it as they found it."""

import gc
import weakref
from contextlib import ExitStack
from itertools import permutations

import pytest

import mrsim
from mrsim.jobs.context import RunningTask, TaskContext
from mrsim.system.collector import few_collections


@pytest.mark.parametrize("ends", list(permutations(range(3))))
def test_work_that_overlaps_as_in_threads_may_end_in_any_order(ends, tmp_path):
    usual, under_way = gc.get_threshold(), [ExitStack() for _ in ends]
    try:
        under_way[0].enter_context(few_collections())
        under_way[1].enter_context(RunningTask("map", TaskContext(0, "m0", tmp_path), 1))
        under_way[2].enter_context(few_collections())
        for each in ends:
            under_way[each].close()
        assert gc.get_threshold() == usual
    finally:
        gc.set_threshold(*usual)


@pytest.mark.parametrize("backend", ["local", "sim"])
def test_a_mappers_cyclic_garbage_does_not_pile_up(backend):
    def mapper(*_):
        class Node:
            pass

        alive, most = weakref.WeakSet(), 0
        for _ in range(20_000):
            node = Node()
            node.parent = node
            alive.add(node)
            most = max(most, len(alive))
        yield "most", most

    result = mrsim.run(mrsim.Job(mapper), mrsim.records(["a"]), backend=backend)
    assert dict(result.pairs())["most"] < 6000
