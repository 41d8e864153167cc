"""What a comparison shows, in sentences that claim no more than the intervals allow."""

import re

from mrsim.experiments.design import Arm, Comparison
from mrsim.experiments.metrics import metric
from mrsim.experiments.tally import Tally

MOST_GROUPS = 4  # past this, sentences are no shorter than the table


def finding(comparison: Comparison, tallies: dict[Arm, Tally]) -> str:
    """A line for each group of arms."""
    groups = {
        group: finished
        for group, arms in comparison.groups().items()
        if (finished := [arm for arm in arms if tallies[arm].estimate()])
    }
    if len(groups) > MOST_GROUPS:
        groups = {"": [arm for arms in groups.values() for arm in arms]}
    writer = _Writer(comparison, tallies, whole_names=len(comparison.groups()) > MOST_GROUPS)
    lines = [
        f"With {group}: {text}" if group else re.sub("^(the|nothing) ", _capital, text)
        for group, arms in groups.items()
        if (text := writer.group(arms))
    ]
    return "\n".join(filter(None, [*lines, _agreement(comparison, tallies)]))


def _capital(match: re.Match[str]) -> str:
    return match[0].capitalize()


class _Writer:
    def __init__(
        self, comparison: Comparison, tallies: dict[Arm, Tally], whole_names: bool
    ) -> None:
        self._comparison, self._tallies = comparison, tallies
        self._whole_names = whole_names or comparison.factor == "arm"
        self._ordered = comparison.numeric and not whole_names

    def group(self, arms: list[Arm]) -> str:
        if len(arms) < 2:
            return ""
        if len(arms) == 3 and self._comparison.factor == "arm":
            return f"{self._versus(arms[1], arms[0])}; {self._versus(arms[2], arms[1])}."
        times = self._versus(arms[1], arms[0]) if len(arms) == 2 else self._extremes(arms)
        return f"{times}. {self._trend(arms)}".strip()

    def _extremes(self, arms: list[Arm]) -> str:
        base, last = arms[0], arms[-1]
        ranked = sorted(arms, key=lambda arm: self._tallies[arm].mean() or 0)
        best = next((arm for arm in ranked if self._clearly_slower(base, arm)), None)
        if best is None:
            worst = next((arm for arm in ranked[::-1] if self._clearly_slower(arm, base)), None)
            if worst is None:
                return f"the differences in makespan from {self._name(base)} are not clear"
            slower = self._versus(worst, base)
            if self._ordered:
                return slower
            return f"nothing is clearly faster than {self._name(base)}; {slower}"
        text = self._versus(best, base)
        rivals = [arm for arm in arms if arm is not best and not self._clearly_slower(arm, best)]
        if not rivals:
            text += ", and is the fastest"
        else:
            names = " or ".join(map(self._name, rivals)) if len(rivals) < 4 else "several others"
            text += f", but is not clearly ahead of {names}"
        if self._ordered and last is not best and last not in rivals:
            text += f"; {self._versus(last, best)}"
        return text

    def _clearly_slower(self, arm: Arm, other: Arm) -> bool:
        change = self._tallies[arm].change(self._tallies[other])
        return bool(change and change.clear and change.mean > 0)

    def _versus(self, arm: Arm, other: Arm) -> str:
        change = self._tallies[arm].change(self._tallies[other])
        if change and change.clear:
            return f"{self._name(arm)} {self._takes(arm, other)} than {self._name(other)}"
        if change and change.margin == 0:
            return f"{self._name(arm)} took just as long as {self._name(other)} in every seed"
        return f"the difference between {self._name(other)} and {self._name(arm)} is not clear"

    def _takes(self, arm: Arm, other: Arm) -> str:
        change = self._tallies[arm].change(self._tallies[other])
        assert change and change.margin is not None
        size = abs(change.mean)
        places = 0 if size >= 0.095 else 1
        amount = f"{100 * size:,.{places}f}% (±{100 * change.margin:,.{places}f})"
        return f"takes {amount} {'longer' if change.mean > 0 else 'less time'}"

    def _trend(self, arms: list[Arm]) -> str:
        """The comparison's second metric, where it clearly moves from the first arm."""
        name = next(iter(self._comparison.metrics[1:]), "makespan_s")
        means = {arm: m for arm in arms if (m := self._tallies[arm].mean(name)) is not None}
        if name == "makespan_s" or arms[0] not in means:
            return ""
        first = arms[0]
        far = max(means, key=lambda arm: abs(means[arm] - means[first]))
        high, low = sorted([first, far], key=means.__getitem__, reverse=True)
        change = self._tallies[low].change(self._tallies[high], name)
        if not (change and change.clear):
            return ""
        kind = metric(name)
        return (
            f"{kind.label[0].upper()}{kind.label[1:]}: {kind.format(means[first])} with "
            f"{self._name(first)}, {kind.format(means[far])} with {self._name(far)}."
        )

    def _name(self, arm: Arm) -> str:
        return f'"{arm.name}"' if self._whole_names else f"{self._comparison.factor}={arm.level}"


def _agreement(comparison: Comparison, tallies: dict[Arm, Tally]) -> str:
    """On hardware: does the simulator order the arms that the measurements tell apart?"""
    if all(tallies[arm].error is None for arm in comparison.arms):
        return ""
    same = []
    for arms in comparison.groups().values():
        for index, arm in enumerate(arms):
            for other in arms[:index]:
                measured = tallies[arm].change(tallies[other])
                predicted = tallies[arm].change(tallies[other], "predicted_s")
                if measured and measured.clear and predicted:
                    same.append(measured.mean * predicted.mean > 0)
    if not same:
        return "The measurements tell no two arms apart."
    return (
        f"Pairs of arms that the measurements tell apart: {len(same)}; "
        f"of those, in the predicted order: {sum(same)}."
    )
