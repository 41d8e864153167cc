"""What a comparison shows, in sentences that claim no more than the intervals allow."""

from mrsim.experiments.design import Arm, Comparison
from mrsim.experiments.metrics import metric
from mrsim.experiments.tally import Tally
from mrsim.units import format_seconds

MOST_GROUPS = 4  # past this, sentences are no shorter than the table


def finding(comparison: Comparison, tallies: dict[Arm, Tally]) -> str:
    groups = {
        group: finished
        for group, arms in comparison.groups().items()
        if (finished := [arm for arm in arms if tallies[arm].estimate()])
    }
    if len(groups) > MOST_GROUPS:
        everything = [arm for arms in groups.values() for arm in arms]
        sentences = [_Writer(comparison, tallies, whole_names=True).extremes(everything)]
    else:
        writer = _Writer(comparison, tallies, whole_names=False)
        sentences = [
            f"With {group}: {text}"
            if group
            else text[:1].upper() + text[1:]
            if text.startswith("the ")
            else text
            for group, arms in groups.items()
            if (text := writer.group(arms))
        ]
    return " ".join(filter(None, [*sentences, _agreement(comparison, tallies)]))


class _Writer:
    def __init__(
        self, comparison: Comparison, tallies: dict[Arm, Tally], whole_names: bool
    ) -> None:
        self._comparison, self._tallies, self._whole_names = comparison, tallies, whole_names

    def group(self, arms: list[Arm]) -> str:
        if len(arms) < 2:
            return ""
        if len(arms) == 3 and self._comparison.factor == "arm":
            times = f"{self._versus(arms[1], arms[0])}; {self._versus(arms[2], arms[1])}."
            return times
        times = f"{self._versus(arms[1], arms[0])}." if len(arms) == 2 else self.extremes(arms)
        return f"{times} {self._trend(arms)}".strip()

    def extremes(self, arms: list[Arm]) -> str:
        best = min(arms, key=lambda arm: self._tallies[arm].mean() or 0)
        worst = max(arms, key=lambda arm: self._tallies[arm].mean() or 0)
        behind = [arm for arm in arms if self._clearly_slower(arm, best)]
        if not behind:
            return "the differences in makespan are not clear."
        ends = [arms[0], arms[-1]] if self._comparison.numeric and not self._whole_names else []
        shown = [arm for arm in ends if arm in behind] or [worst if worst in behind else behind[0]]
        level = [self._name(arm) for arm in arms if arm is not best and arm not in behind]
        ties = f", though not clearly ahead of {' or '.join(level)}" if 0 < len(level) < 4 else ""
        if len(level) >= 4:
            ties = f", though not clearly ahead of {len(level)} others"
        slower = " and ".join(f"{self._name(arm)} {self._takes(arm, best)}" for arm in shown)
        mean_s = format_seconds(self._tallies[best].mean() or 0)
        return f"the fastest is {self._name(best)}, at {mean_s}{ties}; {slower}."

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
        amount = f"{100 * size:,.{places}f} ± {100 * change.margin:,.{places}f}%"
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
        factor = self._comparison.factor
        if self._whole_names or factor == "arm":
            return f'"{arm.name}"'
        return f"{factor}={arm.level}"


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
