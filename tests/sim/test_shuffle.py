"""A reducer's side of the shuffle, which a large simulation has thousands of."""

from hypothesis import given
from hypothesis import strategies as st

from mrsim.core.log import LogPrefix, MapOutput, OutputLog
from mrsim.core.names import MAP, Attempt, Task
from mrsim.core.shuffle import Shuffle


def test_what_a_reducer_keeps_does_not_grow_with_its_retries_or_others_losses():
    maps, log = 1000, OutputLog()
    for number in (1, 2):
        for index in range(maps):
            log.append(MapOutput(Attempt(Task(MAP, index), number), "w"))
    shuffle = Shuffle(maps)
    shuffle.learn(LogPrefix(log, maps))
    for now in range(5):  # each retry gains one of the five that it missed
        shuffle.next_fetch(retry=True)
        shuffle.fetched(now, frozenset(range(now, 5)))
    shuffle.learn(log.prefix())
    fetch = shuffle.next_fetch()
    assert list(fetch) == [maps + 4]
    assert fetch.skipped is log.reruns(maps, 2 * maps).skipped  # one set for all reducers
    shuffle.fetched(5, frozenset())
    assert shuffle.complete
    assert sum(len(added) + len(failed) for _, _, added, failed in shuffle._copied) == 10
    held = [*range(4), maps + 4, *range(5, maps)]
    assert shuffle.inputs() == [log.entries[position] for position in held]


def output(index, number):
    return MapOutput(Attempt(Task(MAP, index), number), "w")


@given(st.lists(st.tuples(st.lists(st.builds(output, *[st.integers(0, 2)] * 2)), st.booleans())))
def test_a_reducer_gets_the_true_outputs_whatever_stale_lists_came_first(announces):
    standing, shuffle = [output(index, 1) for index in range(3)], Shuffle(3)
    for outputs, then_fetch in [*announces, *[(standing, True)] * 2]:
        shuffle.learn(outputs)
        if then_fetch and (fetch := shuffle.next_fetch(retry=True)):
            shuffle.fetched(0, frozenset(p for p in fetch if fetch.log.entries[p] not in standing))
    assert shuffle.complete
    assert shuffle.inputs() == standing
