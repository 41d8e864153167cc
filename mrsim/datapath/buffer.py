"""A map's output in memory: grouped by key, and combined."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from gc import get_referents
from itertools import chain, islice, repeat
from operator import length_hint
from typing import Any, NamedTuple

from mrsim.datapath.calls import apply, as_pair, changed_key, combine_each, title
from mrsim.datapath.keys import PLAIN, canonical, holds_nan
from mrsim.datapath.partitions import sort_for
from mrsim.datapath.runs import Groups, Singles
from mrsim.datapath.values import CONTAINER_BYTES, FIXED_SIZE, OBJECT_BYTES, snapshot
from mrsim.jobs.context import pulsing
from mrsim.jobs.job import Function, Job, Pair, whole_task
from mrsim.usercode.errors import brief, failure
from mrsim.usercode.variables import ATOMS

_STRIDE = 2048  # pairs taken at a time
_KEY_BYTES = 200  # a dict's entry, a list and a short key
_POINTER_BYTES = 9
_EARLY_BYTES = 1_000_000  # of new containers and objects, before the first early combine
_EARLY_VALUES = 32  # a key with fewer is not worth a call of the combiner yet
_NOTHING = object()


class Repeated(NamedTuple):
    """A mapper may emit this as a value, in place of the same pair `times` over."""

    value: str | bytes
    times: int


class Buffer:
    """The pairs that a mapper has emitted. Most of a job's time is spent here.

    `_take` handles any pair. `_tally`, `_take_loose` and `_take_flat` are shortcuts for three
    common kinds of stream: counts, sorts and small records. Each ends at the first pair that
    does not fit.

    Pairs are held in a dict of lists, `groups`. The shortcuts and the combiner leave theirs in
    cheaper forms, `_counts` and `_listed`, which join the dict when it is next used.
    """

    def __init__(
        self, limit_bytes: int = sys.maxsize, grouped: bool = True, early: bool = False
    ) -> None:
        self.limit_bytes = limit_bytes
        self.size_bytes = 0  # an estimate, but the same on every run
        self.any_nan = False
        self._grouped = grouped  # if not, `_take_loose` may be used
        self._groups: dict[Any, list[Any]] = {}
        self._counts: Counter[str] = Counter()  # of the latest pairs, whose value is `_counted`
        self._counted: Any = None
        self._listed: Groups = [], []
        self._shape: tuple[type, int] | None = None  # of the latest value, if it is a container
        self._crowded: list[list[Any]] = []  # the lists of values that `combine_early` will take
        # Keys by the id of their list. A pair may say True where its group's key is 1.
        self._key_of: dict[int, Any] = {}
        # How many more bytes of containers and objects to take before `combine_early` is due.
        self._early_bytes = _EARLY_BYTES if early else sys.maxsize

    def __len__(self) -> int:
        listed = self._listed[1]
        in_lists = len(listed) if isinstance(listed, Singles) else sum(map(len, listed))
        return sum(map(len, self._groups.values())) + self._counts.total() + in_lists

    @property
    def groups(self) -> dict[Any, list[Any]]:
        """Each key's values, in the order in which they came."""
        self._settle()
        return self._groups

    def contents(self) -> Groups:
        """The same as `groups`, in two lists."""
        return self._listed if self._listed[0] else (list(self.groups), list(self.groups.values()))

    def is_full(self) -> bool:
        return self.size_bytes >= self.limit_bytes

    def fill(self, pairs: Iterator[Any]) -> bool:
        """Take pairs until the buffer is full or due to combine (True), or they run out (False)."""
        while not self.is_full() and (self._early_bytes > 0 or not self._crowded):
            size_before = self.size_bytes
            stride = self._take_flat(pairs, *self._shape) if self._shape else islice(pairs, _STRIDE)
            last = self._take(stride)
            if last is None:
                return False
            self.size_bytes += _STRIDE * _POINTER_BYTES
            key, value = last
            self._shape = (type(value), len(value)) if type(value) in CONTAINER_BYTES else None
            repetitive = self.size_bytes - size_before < _STRIDE * 160
            kind = type(key)
            if repetitive and kind is str and len(key) < 256 and type(value) in ATOMS:
                other = self._tally(pairs, value)
            elif not size_before and not self._grouped and self._are_distinct(kind):
                other = self._take_loose(pairs, kind)
            else:
                continue
            if not other and not self.is_full():
                return False
            if other or self._counts:  # settling the counts may show that there is room after all
                self._take(other)
        return True

    def _are_distinct(self, kind: type) -> bool:
        """Whether the first stride's keys hardly repeat, and are all of this simple type."""
        return (
            len(self._groups) > 0.99 * _STRIDE
            and kind in (str, bytes, int)
            and set(map(type, self._groups)) == {kind}
        )

    def _take(self, pairs: Iterable[Any]) -> Pair | None:
        """Add pairs one by one, while there is room, and return the last."""
        groups = self.groups
        find = groups.get
        room = self.limit_bytes - self.size_bytes
        last: Any = _NOTHING  # the latest immutable value, which needs no copy and no more room
        pair: Any = _NOTHING
        compound_bytes = 0
        for pair in pairs:
            try:
                key, value = pair if type(pair) is tuple else as_pair(pair)
                values = find(key)
            except (TypeError, ValueError):  # not two items, or not hashable
                key, value = as_pair(pair)
                values = None
            if values is None:
                if type(key) is str:
                    values = groups[key] = []
                    room -= _KEY_BYTES + len(key)
                else:
                    values, size_bytes = self._admit(key)
                    room -= size_bytes
            if value is not last:
                kind = type(value)
                if kind is str or kind is bytes:
                    last = value
                    room -= OBJECT_BYTES + len(value)
                elif kind in FIXED_SIZE:
                    last = value
                    room -= OBJECT_BYTES
                elif kind is Repeated:
                    values += [value.value] * (value.times - 1)
                    room -= OBJECT_BYTES + len(value.value) + value.times * _POINTER_BYTES
                    value = last = value.value
                else:
                    value, size_bytes = snapshot(value)
                    compound_bytes += size_bytes
                    if len(values) == _EARLY_VALUES:
                        self._crowded.append(values)
            values.append(value)
            if room < compound_bytes:
                break
        self.size_bytes = self.limit_bytes - room + compound_bytes
        self._early_bytes -= compound_bytes
        return None if pair is _NOTHING else (key, value)

    def _tally(self, pairs: Iterator[Any], value: Any) -> list[Any]:
        """Take string keys for as long as all come with one value, such as the 1 of a count.

        Counting them in batches is a third faster than appending to each key's list.
        Returns the pair that ended the streak, if one did.
        """
        tally, self._counted = self._counts, value
        other: list[Any] = []
        room = self.limit_bytes - self.size_bytes
        while room > 0 and not other:
            keys = []
            for pair in islice(pairs, _STRIDE):
                if type(pair) is tuple:
                    try:
                        key, given = pair
                    except ValueError:
                        given = _NOTHING
                    if given is value and type(key) is str:
                        keys.append(key)
                        continue
                other.append(pair)
                break
            if not keys:
                break
            known = len(tally)
            tally.update(keys)
            new = list(islice(reversed(tally), len(tally) - known))
            room -= len(keys) * _POINTER_BYTES + len(new) * _KEY_BYTES + sum(map(len, new))
        self.size_bytes = self.limit_bytes - room
        return other

    def _take_loose(self, pairs: Iterator[Any], kind: type) -> list[Any]:
        """Take pairs without grouping them, which gains nothing when keys seldom repeat."""
        keys, values = self._listed = [], Singles()
        for key, group in self._groups.items():
            keys += [key] * len(group)
            values += group
        self._groups = {}
        room = self.limit_bytes - self.size_bytes
        for pair in pairs:
            if type(pair) is not tuple or len(pair) != 2 or type(pair[0]) is not kind:
                break
            key, value = pair
            if type(value) is str:
                room -= len(value)
            elif value is not None:
                if type(value) is Repeated:
                    break
                value, size_bytes = snapshot(value)
                room -= size_bytes
            keys.append(key)
            values.append(value)
            room -= _KEY_BYTES if kind is int else _KEY_BYTES + len(key)
            if room < 0:
                pair = _NOTHING
                break
        else:
            pair = _NOTHING
        self.size_bytes = self.limit_bytes - room
        return [] if pair is _NOTHING else [pair]

    def _take_flat(self, pairs: Iterator[Any], kind: Any, width: int) -> Iterator[Any]:
        """Start a stride with containers of one type and length that hold only numbers and strings.

        This does what `snapshot` would, but without the call, which costs more than the copy.
        Returns the rest of the stride.
        """
        find, each_bytes = self.groups.get, CONTAINER_BYTES[kind] + OBJECT_BYTES * width
        room = self.limit_bytes - self.size_bytes - _STRIDE * each_bytes  # for keys and strings
        keys_bytes = text_bytes = 0
        turns, other = repeat(pairs, _STRIDE - 1), []  # `turns` counts pairs more cheaply than `+=`
        for pair in map(next, turns):
            try:
                key, value = pair if type(pair) is tuple else ()
                values = find(key)
            except (TypeError, ValueError):
                value = None
            if type(value) is kind and len(value) == width:
                size_bytes = text_bytes
                for item in get_referents(value) if kind is dict else value:
                    if type(item) is int:
                        continue
                    if type(item) is str:
                        size_bytes += len(item)
                    elif type(item) not in FIXED_SIZE:
                        break
                else:
                    if size_bytes < room:
                        if values is None:
                            values, key_bytes = self._admit(key)
                            room, keys_bytes = room - key_bytes, keys_bytes + key_bytes
                        elif len(values) == _EARLY_VALUES:
                            self._crowded.append(values)
                        values.append(value if kind is tuple else value.copy())
                        text_bytes = size_bytes
                        continue
            other.append(pair)
            break
        left = length_hint(turns) + 1
        compound_bytes = (_STRIDE - left - len(other)) * each_bytes + text_bytes
        self.size_bytes += keys_bytes + compound_bytes
        self._early_bytes -= compound_bytes
        return chain(other, islice(pairs, left))

    def _settle(self) -> None:
        """Move every pair into the dict."""
        groups, value = self._groups, self._counted
        for key, values in _each_group(self._listed):
            if (earlier := groups.setdefault(key, values)) is not values:
                earlier += values
        self._listed = [], []
        for key, times in self._counts.items():
            if (known := groups.get(key)) is None:
                groups[key] = [value] * times
            else:
                known += [value] * times
                self.size_bytes -= _KEY_BYTES + len(key)  # it was counted twice
        self._counts.clear()

    def _admit(self, key: Any) -> tuple[list[Any], int]:
        """The list of values for a new key, and the bytes that the key takes."""
        kind = type(key)
        if kind is str:
            return self._groups.setdefault(key, []), _KEY_BYTES + len(key)
        if kind not in PLAIN and not (kind is tuple and PLAIN.issuperset(map(type, key))):
            key = canonical(key)
            self.any_nan = self.any_nan or holds_nan(key)
        return self._groups.setdefault(key, []), _KEY_BYTES + snapshot(key)[1]

    def combine(self, job: Job) -> None:
        """Replace each key's values by what the combiner makes of them (§4.3)."""
        assert job.combiner
        self._crowded, self._key_of = [], {}  # every list is about to be replaced
        if isinstance(job.combiner, whole_task):
            self._combine_all(job.combiner, job)
            return
        was_full = self.is_full()
        self._listed, size_bytes = combine_each(job.combiner, self._drain())
        if was_full:  # else the map has ended, and the size no longer matters
            keys = self._listed[0]
            size_bytes += sum([len(key) if type(key) is str else snapshot(key)[1] for key in keys])
            self.size_bytes = size_bytes + len(keys) * _KEY_BYTES

    def combine_early(self, combiner: Function) -> int:
        """Combine the keys that have many values, while those are still in the processor's cache.

        Returns how many values fewer there are. The size of what this frees is not known, so the
        estimate only grows until `combine`.
        """
        groups, key_of = self.groups, self._key_of
        new = islice(reversed(groups.items()), len(groups) - len(key_of))
        key_of |= {id(values): key for key, values in new}
        crowded = {key_of[id(values)]: values for values in self._crowded}
        self._crowded.clear()
        fewer = sum(map(len, crowded.values()))
        given = ((key, values.copy()) for key, values in crowded.items())
        made, made_bytes = combine_each(combiner, given)
        for key, values in _each_group(made):
            crowded.pop(key)[:] = values
            fewer -= len(values)
        for key, values in crowded.items():  # the combiner left nothing of these
            del groups[key], key_of[id(values)]
        self.size_bytes += made_bytes
        # The wait grows with the work done here, so that the total stays in proportion to the
        # input, even if the combiner's values keep growing.
        self._early_bytes = 4 * made_bytes
        return fewer

    def _drain(self) -> Iterator[Pair]:
        """Hand over each key with its values, and keep no hold on them."""
        counts, self._counts = self._counts, Counter()
        groups, one = self.groups, [self._counted]
        for key in groups.keys() & counts.keys():
            groups[key] += one * counts.pop(key)
        keys, lists = list(groups), list(reversed(groups.values()))
        groups.clear()
        return chain(
            zip(keys, map(list.pop, repeat(lists)), strict=False),
            zip(counts, map(one.__mul__, counts.values()), strict=True),
        )

    def _combine_all(self, combiner: Function, job: Job) -> None:
        given = self.groups
        combined = Buffer()
        keys, lists = sort_for(job, self.contents(), self.any_nan)
        try:
            combined.fill(apply(combiner, pulsing(zip(keys, lists, strict=True))))
            made = combined.groups
            for key in made:
                if key not in given:
                    raise changed_key(key, f"the keys {brief(keys)}")
        except (Exception, SystemExit) as error:
            raise failure(error, title("combiner", combiner), function="combiner") from None
        self._groups = {key: made[key] for key in keys if key in made}
        self.size_bytes = combined.size_bytes


def _each_group(listed: Groups) -> Iterator[Pair]:
    keys, groups = listed
    lists = ([value] for value in groups) if isinstance(groups, Singles) else groups
    return zip(keys, lists, strict=True)
