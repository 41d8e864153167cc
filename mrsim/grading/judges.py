"""Judges that several labs use. Each is valid under any faults, so failures can be shrunk."""

from bisect import bisect, insort
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from math import isclose
from typing import Any

import msgspec

from mrsim.grading.bench import Finding, Judge
from mrsim.grading.trial import TrialRun, tagged, untagged
from mrsim.usercode.errors import brief

RIGHT_OUTPUT = "The job's output is the right one."
WRONG_OUTPUT = "The job's output is wrong."


def gives(answer: Sequence[tuple[Any, Any]], ordered: bool = False) -> Judge:
    """The output is these pairs. Tuples and lists are alike, and so are floats within rounding."""
    floats: list[float] = []

    def noted(number: float) -> float:
        insort(floats, number)
        return number

    def snapped(number: float) -> float:
        # Rounding both sides would not do: two close floats can round apart.
        at = bisect(floats, number)
        near = min(floats[max(at - 1, 0) : at + 1], key=lambda f: abs(f - number), default=number)
        return near if isclose(near, number, rel_tol=1e-9, abs_tol=1e-7) else number

    pairs = untagged(msgspec.json.decode(msgspec.json.encode(tagged(list(answer)))))
    wanted = _canonical(pairs, noted)

    def judge(run: TrialRun) -> Iterator[Finding]:
        found = _canonical(run.value or (), snapped)
        missing, extra = Counter(wanted) - Counter(found), Counter(found) - Counter(wanted)
        # Each pair as it was written, to be shown.
        right, given = (
            dict(zip(wanted, pairs, strict=True)),
            dict(zip(found, run.value or (), strict=True)),
        )
        if missing:
            lacking = next(iter(missing))
            key, value = right[lacking]
            if others := [given[pair][1] for pair in extra if pair[0] == lacking[0]]:
                kind = "the set " if isinstance(others[0], set) else ""
                text = f"{brief(key)} has {kind}{brief(others[0])}, which should be {brief(value)}."
            else:
                has = f" It has, for one, {brief(given[next(iter(extra))])}." if extra else ""
                text = f"The output lacks the pair {brief((key, value))}.{has}"
            wrong = f"{missing.total()} of {len(wanted)} pairs are wrong or missing."
            yield Finding(f"{text} {wrong}", rule=RIGHT_OUTPUT, heading=WRONG_OUTPUT)
        elif extra:
            example = brief(given[next(iter(extra))])
            text = f"There are {extra.total()} pairs too many, such as {example}."
            yield Finding(text, rule=RIGHT_OUTPUT, heading=WRONG_OUTPUT)
        elif ordered and found != wanted:
            at = next(i for i, pair in enumerate(found) if pair != wanted[i])
            yield Finding(
                f"The pairs are right, but not their order. With the parts read in turn, pair "
                f"{at + 1} is {brief(given[found[at]])}, and should be {brief(pairs[at])}.",
                rule="The output is in the order that the task asks for.",
                heading="The job's output is in the wrong order.",
            )

    return judge


class _HashableDict(dict[Any, Any]):
    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


def _canonical(value: Any, of_float: Callable[[float], float]) -> Any:
    """The value in a hashable form, with `of_float` applied to each float in it."""
    if isinstance(value, list | tuple):
        return tuple([_canonical(each, of_float) for each in value])
    if isinstance(value, set):
        return frozenset(_canonical(each, of_float) for each in value)
    if isinstance(value, dict):
        return _HashableDict({key: _canonical(each, of_float) for key, each in value.items()})
    return of_float(value) if isinstance(value, float) else value
