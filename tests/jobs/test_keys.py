"""Key order and partition agree with equality."""

import math
import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mrsim.datapath.keys import canonical, hash_partitions, holds_nan, in_order, rank, stable_hash

atoms = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-2, 2),
    st.integers(),
    st.sampled_from([0.0, -0.0, 1.0, 0.5, 2.0**70, 2**70, math.inf, np.int64(1), np.float32(0.5)]),
    st.floats(),
    st.text("ab\ud800é", max_size=2),
    st.binary(max_size=2),
)
keys = st.recursive(atoms, lambda inner: st.lists(inner, max_size=3).map(tuple), max_leaves=4)
seeded = settings(max_examples=300, derandomize=True, deadline=None)


def respelled(key):
    """An equal key of other types."""
    if isinstance(key, tuple):
        return tuple(map(respelled, key))
    if isinstance(key, str):
        return np.str_(key)
    if isinstance(key, float):
        return int(key) if key.is_integer() else np.float64(key)
    return float(key) if isinstance(key, int) and abs(key) < 2**53 else key


@seeded
@given(keys, keys)
def test_keys_tie_in_the_order_only_if_equal(one, other):
    one, other = canonical(one), canonical(other)
    a, b = rank(one), rank(other)
    assert (a == b) == ([one] == [other])
    assert [a < b, a == b, a > b].count(True) == 1


@seeded
@given(keys, st.integers(1, 50))
def test_equal_keys_share_a_rank_and_a_partition(key, reduces):
    one, other = canonical(key), canonical(respelled(key))
    assert len({one, other}) == 1
    assert rank(one) == rank(other)
    assert hash_partitions([one], reduces) == hash_partitions([other, None], reduces)[:1]


@settings(seeded, max_examples=60)
@given(st.lists(st.tuples(st.text("ab\ud800"), keys)) | st.lists(keys), st.integers(1, 50))
def test_a_keys_partition_does_not_depend_on_the_keys_beside_it(some, reduces):
    some = list(map(canonical, some))
    assert hash_partitions(some, reduces) == [stable_hash(key) % reduces for key in some]


@seeded
@given(st.lists(keys, max_size=6))
def test_pythons_order_is_the_documented_one_where_it_exists(some):
    some = [key for key in dict.fromkeys(map(canonical, some)) if not holds_nan(key)]
    assert in_order(some, None) == sorted(some, key=rank)


def test_the_documented_order():
    ordered = [None, -math.inf, False, 0.5, 7, math.nan, "", "Z", "a", b"a", (), (None, 1), ("a",)]
    assert sorted(ordered[1::2] + ordered[::2], key=rank) == ordered


@pytest.mark.parametrize("hash_seed", ["1", "2"])
def test_hashes_are_the_same_in_every_process(hash_seed):
    some = "['cat', ('a', None, 1.5), b'x', 10**30]"
    code = f"from mrsim.datapath.keys import stable_hash; print(list(map(stable_hash, {some})))"
    environment = os.environ | {"PYTHONHASHSEED": hash_seed}
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert printed.strip() == str(list(map(stable_hash, eval(some))))
    assert stable_hash("cat") == 0x9E5E43A8  # its CRC-32
