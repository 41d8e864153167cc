"""What is wrong with a file of the output, in words that point at the cause."""

import io
import json
from collections import Counter
from itertools import pairwise, zip_longest

from mrsim.core.names import MAP
from mrsim.datapath.custom.interface import BadLine, read_pairs
from mrsim.grading.worker.case import TaskCase, json_text
from mrsim.jobs.job import Pair
from mrsim.units import plural

_canonical = json.JSONEncoder(sort_keys=True).encode


def flaw_in(data: bytes, expected: list[Pair], case: TaskCase) -> str:
    """Words to follow the file's name, such as "is empty". There are none if it is right."""
    try:
        found = list(read_pairs(io.BytesIO(data)))
    except BadLine as error:
        return str(error)
    if found == expected:
        return ""
    if not found:
        return f"is empty, and should hold {plural(len(expected), 'pair')}"
    for key, _ in found:
        if not isinstance(key, str):
            return f"has the key {shown(key)}, which is not a string"
    keys = {key for key, _ in expected}
    for key, _ in found:
        if key not in keys and case.kind == MAP and any(key in line for _, line in case.inputs[0]):
            return f"holds the key {shown(key)}, but `task.partition` gives {case.partition(key)}"
    for (before, _), (after, _) in pairwise(found):
        if after < before:
            return f"is not sorted by key: {shown(before)} comes before {shown(after)}"
    unlike = next(both for both in zip_longest(found, expected) if both[0] != both[1])
    key = min(pair[0] for pair in unlike if pair)
    return _flaw_of_key(key, [v for k, v in found if k == key], expected, case)


def _flaw_of_key(key: str, values: list[object], expected: list[Pair], case: TaskCase) -> str:
    wanted = [value for other, value in expected if other == key]
    if not values:
        return f"lacks the key {shown(key)}"
    if not wanted:
        return f"holds the key {shown(key)}, which the task never gave"
    contrast = f"{', '.join(map(shown, values[:6]))}, and not {', '.join(map(shown, wanted[:6]))}"
    if case.kind != MAP and len(wanted) == 1:
        if len(values) > 1:
            return (
                f"has {len(values)} pairs for the key {shown(key)}, where one call of the reducer "
                f"with all its values gives one: {contrast}"
            )
        if isinstance(values[0], list) and isinstance(wanted[0], list):  # what the reducer got
            values, wanted = values[0], wanted[0]
    have, want = Counter(map(_canonical, values)), Counter(map(_canonical, wanted))
    if have == want:
        what = "has the values of the key {} in the wrong order"
    elif have < want:
        what = "lacks values of the key {}"
    elif have.keys() == want.keys():
        what = "repeats values of the key {}"
    else:
        what = "has wrong values for the key {}"
    return f"{what.format(shown(key))}: it has {contrast}"


def shown(value: object) -> str:
    text = json_text(value)
    text = text if text.isprintable() else json.dumps(value)
    return text if len(text) <= 60 else f"{text[:57]}..."
