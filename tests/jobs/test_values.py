"""Values that are not plain numbers: how they are copied, and combined before the buffer fills."""

import collections
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mrsim
from mrsim.datapath import buffer, values
from mrsim.datapath.values import snapshot

Point = collections.namedtuple("Point", "x y")


class Labelled(Point):
    """Unlike a Point, it can take attributes."""


class Box:
    def __init__(self, content):
        self.content = content


def in_containers(parts):
    some = st.lists(parts, max_size=3)
    keys = st.one_of(st.text("ab", max_size=1), st.integers(0, 2), st.just((1, "a")))
    return st.one_of(
        some,
        some.map(tuple),
        st.dictionaries(keys, parts, max_size=3),
        st.builds(Point, parts, parts),
        st.builds(Labelled, parts, parts),
        st.builds(Box, parts),
        parts.map(lambda part: [part, (part,)]),
        parts.map(lambda part: {Box(part): 1}),
        parts.map(lambda part: {(1, Box(part)): [1]}),
        parts.map(lambda part: {Box(part)}),
    )


atoms = st.sampled_from([None, True, 1, 1.0, 10**30, "", "text", b"bytes"])
leaves = st.one_of(atoms, st.builds(bytearray), st.builds(set), st.builds(collections.Counter))


def layout(value, changeable):
    """The types, contents and sharing of a value. Adds what could change to `changeable`."""
    if isinstance(value, list | dict | set | bytearray) or hasattr(value, "__dict__"):
        if id(value) in changeable:
            return list(changeable).index(id(value))
        changeable[id(value)] = value
    if isinstance(value, Box):
        return Box, layout(value.content, changeable)
    if isinstance(value, tuple | list | set | dict):
        parts = value.items() if isinstance(value, dict) else value
        return type(value), [layout(part, changeable) for part in parts]
    return repr(value)


@settings(max_examples=300)
@given(st.recursive(leaves, in_containers, max_leaves=6))
def test_a_copy_is_alike_and_shares_nothing_that_can_change(value):
    held = buffer.Buffer()
    held.fill(iter([("k", value)]))
    own, copied = {}, {}
    assert layout(held.groups["k"][0], copied) == layout(value, own)
    assert not own.keys() & copied.keys()


def test_an_objects_size_does_not_depend_on_where_its_class_lies(monkeypatch):
    """Sizes decide when values are combined, and so the last digits of a sum of floats."""
    sizes = set()
    for address in (0x19A7_8410, 0x1_2F60_4A10, 0x7FE3_D007_8500):
        monkeypatch.setattr(values, "id", lambda _, at=address: at, raising=False)
        copy, size_bytes = snapshot(Box(1.5))
        assert type(copy) is Box
        sizes.add(size_bytes)
    assert len(sizes) == 1


def test_a_deep_value_is_copied_and_a_long_string_counts_wherever_it_lies():
    deep = []
    for _ in range(200):
        deep = [deep]
    assert snapshot(deep)[0] == deep
    text = "x" * 10_000
    for value in [(1, text), [[text]], {"a": (text, [])}, {text: []}, Point(text, 1), Box(text)]:
        assert snapshot(value)[1] > len(text)


def concatenate(key, lists):
    first, *others = lists
    for other in others:
        first += other  # changes a value that it was given
        other.clear()
    yield key, first


def pass_on(key, lists):
    return [(key, each) for each in lists]


@mrsim.whole_task
def pass_all(groups):
    return [pair for group in groups for pair in pass_on(*group)]


def flatten(key, lists):
    yield key, [n for each in lists for n in each]


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.sampled_from([1, 1.0, True, "a", (1, 2)]), st.integers(1, 300))),
    st.sampled_from([concatenate, pass_on, pass_all]),
    st.sampled_from(["70kB", "256MB"]),
)
def test_combining_early_changes_no_answer_and_no_count(bursts, combiner, memory):
    def mapper(*_):
        reused = [0]
        for key, times in bursts:
            for _ in range(times):
                reused[0] += 1
                yield key, reused
        yield "last", reused

    expected = {}
    for key, [n] in mapper():
        expected.setdefault(key, []).append(n)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(buffer, "_STRIDE", 16)
        patch.setattr(buffer, "_EARLY_BYTES", 1000)
        patch.setattr(buffer, "_EARLY_VALUES", 3)
        job = mrsim.Job(mapper, flatten, combiner)
        result = mrsim.run(job, mrsim.records(["a"]), backend="local", memory=memory)
    assert {repr(k): v for k, v in result.pairs()} == {repr(k): v for k, v in expected.items()}
    emitted = 1 + sum(times for _, times in bursts)
    assert result.counters["map_output_records"] == emitted
    if memory == "256MB":
        kept = len(expected) if combiner is concatenate else emitted
        assert result.counters["combine_output_records"] == kept


def keep_odd(key, values):
    return [(key, value) for value in values if value[:1] != (0,)]


@settings(max_examples=40)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["a", "b", "c", 1, True]),
            st.sampled_from([(1, 1), (0, 1), (1.0, True), (None, 2), (3,), (), (1, "a"), (1, [])]),
            st.integers(1, 60),
        ),
        max_size=12,
    ),
    st.sampled_from(["70kB", "256MB"]),
)
def test_tuples_of_numbers_come_back_as_they_were_and_in_order(bursts, memory):
    emitted = [("a", (n + 1, 1)) for n in range(40)]
    for key, value, times in bursts:
        emitted += [(f"k{n % 3}" if n % 4 == 1 else key, value) for n in range(times)]
    expected = {}
    for key, value in emitted:
        expected.setdefault(key, []).extend(value for _, value in keep_odd(key, [value]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(buffer, "_STRIDE", 8)
        patch.setattr(buffer, "_EARLY_BYTES", 1000)
        patch.setattr(buffer, "_EARLY_VALUES", 3)
        job = mrsim.Job(lambda *_: emitted, lambda key, values: [(key, repr(values))], keep_odd)
        result = mrsim.run(job, mrsim.records(["a"]), backend="local", memory=memory)
    assert dict(result.pairs()) == {key: repr(kept) for key, kept in expected.items() if kept}
    assert result.counters["map_output_records"] == len(emitted)


flat_or_not = [(1, "ab"), (2.5, b"xyz"), (1, [2]), [1, None], [1], {"a": "text", "b": 1}, 7, "word"]
flat_or_not += [{"a": 1, "b": bytearray(2)}, {1: 2, "long key": 3}, {"a": 1, (2,): 3}]


@settings(max_examples=100)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["a", 1, 1.0, True, (1, "a"), Point(True, "a"), float("nan")]),
            st.sampled_from(flat_or_not),
            st.sampled_from([tuple, Point._make]),
            st.integers(1, 12),
        ),
        max_size=12,
    )
)
def test_the_shortcut_for_flat_values_holds_and_weighs_what_the_general_way_does(bursts):
    emitted = [kind((key, value)) for key, value, kind, times in bursts for _ in range(times)]
    short, general = buffer.Buffer(), buffer.Buffer()
    general._take(emitted)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(buffer, "_STRIDE", 5)
        for start in range(0, len(emitted) - 4, 5):
            kind = (tuple, list, dict)[start % 3]
            short._take(short._take_flat(iter(emitted[start:]), kind, 2))
        short._take(emitted[len(emitted) // 5 * 5 :])
    own, copied = {}, {}
    layout([value for _, value in emitted], own)
    assert layout(short.groups, copied) == layout(general.groups, {})
    assert not own.keys() & copied.keys()
    if not any(isinstance(value, int | str) for _, value in emitted):  # a repeat of these is free
        assert short.size_bytes == general.size_bytes


def test_an_early_combiner_is_given_the_key_as_it_was_first_emitted():
    def mapper(*_):
        reused = {}
        for n in range(20_000):
            reused["n"] = n
            yield (True if n else 1.0, "a"), reused

    def combiner(key, given):
        mrsim.count(repr(key))
        yield key, {"n": sum(each["n"] for each in given)}

    result = mrsim.run(mrsim.Job(mapper, combiner=combiner), mrsim.records(["a"]), backend="local")
    assert list(result.pairs()) == [((1.0, "a"), {"n": sum(range(20_000))})]
    assert result.counters["(1.0, 'a')"] > 2 and "(True, 'a')" not in result.counters


def counters_of(values, combiner):
    def counting(key, given):
        assert given
        mrsim.count("calls")
        mrsim.count("values", len(given))
        return combiner(key, given)

    job = mrsim.Job(lambda *_: (("k", value) for value in values()), combiner=counting)
    return mrsim.run(job, mrsim.records(["a"]), backend="local").counters


def test_tuples_are_combined_early_and_plain_numbers_only_once():
    def first(key, values):
        yield key, values[0]

    assert counters_of(lambda: ((n, 1) for n in range(30_000)), first)["calls"] >= 4
    assert counters_of(lambda: (n / 2 for n in range(30_000)), first)["calls"] == 1


def test_a_combiner_that_keeps_everything_is_not_given_it_again_and_again():
    assert counters_of(lambda: ((n,) for n in range(100_000)), pass_on)["values"] < 250_000


def test_a_key_that_the_combiner_dropped_is_not_given_to_it_empty():
    with pytest.warns(UserWarning, match="emitted none"):
        counters = counters_of(lambda: [(1,) * 10] * buffer._STRIDE, lambda *_: [])
    assert (counters["calls"], counters["combine_output_records"]) == (1, 0)


def test_values_are_let_go_once_a_whole_task_combiner_has_had_them():
    def mapper(*_):
        before = sys.getallocatedblocks()
        for n in range(100_000):
            yield n % 10, (n, 1)
        mrsim.count("objects", max(0, sys.getallocatedblocks() - before))

    @mrsim.whole_task
    def combiner(groups):
        return ((key, given[0]) for key, given in groups)

    job = mrsim.Job(mapper, combiner=combiner)
    result = mrsim.run(job, mrsim.records(["a"]), backend="local", memory="1MB")
    assert result.counters["objects"] < 50_000
