"""What a comparison shows, in sentences that claim no more than the intervals allow."""

from collections.abc import Mapping
from itertools import groupby

from mrsim.experiments.design import Comparison
from mrsim.experiments.metrics import metric
from mrsim.experiments.stats import ArmRuns, Criteria, Effect, Effects, effect
from mrsim.units import plural

MOST_GROUPS = MOST_CLAUSES = 4  # past this, sentences are no shorter than the table
LONG_TAIL = 0.15  # a 90th percentile this far above the median slowdown is worth a sentence
TAIL_SEEDS = 10  # with fewer, that percentile is little more than the worst seed
WIDEST = 100  # an interval's end past this factor says only that the seeds were too few

_Found = dict[tuple[str, str], Effect]


def percent(value: float, signed: bool = False) -> str:
    """Two figures or more, without the % sign."""
    return f"{100 * value:{'+' * signed}z,.{0 if abs(value) >= 0.0995 else 1}f}"


def bounded_span(found: Effect, unit: str = "") -> str:
    """Its interval in brackets, or nothing if the seeds were too few to give one a meaning."""
    ends = found.interval
    return f" ({span(*ends)}{unit})" if ends and (found.clear or ends[1] < WIDEST) else ""


def span(low: float, high: float, signed: bool = True) -> str:
    return f"{percent(low, signed)} to {percent(high, signed) if high < WIDEST else 'any'}"


def _capitalised(text: str) -> str:
    """An arm's name at the start of a sentence keeps its case."""
    return text[0].upper() + text[1:] if text.startswith(("the ", "against ")) else text


class FindingWriter:
    def __init__(
        self,
        comparison: Comparison,
        arms: Mapping[str, ArmRuns],
        effects: Effects,
        criteria: Criteria,
    ) -> None:
        self._comparison, self._arms, self._criteria = comparison, arms, criteria
        self._found = {pair: found for pair, found in effects.items() if found}
        group_of = {arm.name: arm.group for arm in comparison.arms}
        self._pooled = len(set(group_of.values())) > MOST_GROUPS
        self._groups: dict[str, _Found] = {}
        for pair, found in self._found.items():
            self._groups.setdefault("" if self._pooled else group_of[pair[0]], {})[pair] = found

    def finding(self) -> str:
        """A line for each group of arms, and one for the runs that went wrong."""
        sentences = {group: self._sentence(found) for group, found in self._groups.items()}
        lines = [
            f"With {group}: {text}." if group else f"{_capitalised(text)}."
            for group, text in sentences.items()
        ]
        return "\n".join(filter(None, [*lines, self._gone_wrong()]))

    def _gone_wrong(self) -> str:
        """An arm looks good if its worst runs never end, or if it skips work."""
        clauses = []
        for arm in (self._arms[arm.name] for arm in self._comparison.arms):
            name, seeds = self._name(arm.name, whole=True), plural(len(arm.runs), "seed")
            if stopped := sum(bool(run.error) for run in arm.runs):
                clauses.append(f"{name} did not finish in {stopped:,} of {seeds}")
            if wrong := sum(run.correct is False and not run.error for run in arm.runs):
                clauses.append(f"{name} was not correct in {wrong:,} of {seeds}")
        if clauses[MOST_CLAUSES:]:
            clauses[MOST_CLAUSES:] = ["so on"]
        return f"{'But ' * bool(self._found)}{', and '.join(clauses)}." if clauses else ""

    def details(self) -> str:
        """What else the runs show: a long tail, the range of a metric, the predictions."""
        return " ".join(filter(None, [self._tail(), self._trend(), self._agreement()]))

    def _sentence(self, found: _Found) -> str:
        if len(found) <= MOST_CLAUSES:
            return self._clauses(found)
        clear = sorted((p for p in found if found[p].clear), key=lambda p: found[p].slowdown)
        extremes = {pair: found[pair] for pair in clear[:1] + clear[-1:]}
        verdicts = [each.verdict for each in found.values()]
        words = {"negligible": f"within {self._negligible}"}
        counts = [f"{verdicts.count(v)} {words.get(v, v)}" for v in sorted(set(verdicts))]
        tally = f"{len(found)} pairs of arms: {', '.join(counts)}"
        return f"{self._clauses(extremes)}; of {tally}" if extremes else tally

    def _clauses(self, found: _Found) -> str:
        texts = []
        for against, run in groupby(found, key=lambda pair: pair[1]):
            first, *others = run
            if others:
                *some, last = (self._clause(pair[0], found[pair]) for pair in (first, *others))
                texts.append(f"against {self._name(against)}, {', '.join(some)} and {last}")
            else:
                texts.append(self._clause(first[0], found[first], self._name(against)))
        return "; ".join(texts)

    def _clause(self, arm: str, found: Effect, against: str = "") -> str:
        name, than = self._name(arm), f" than {against}" * bool(against)
        if found.clear and found.interval:
            low, high = sorted(map(abs, found.interval))
            direction = "longer" if found.verdict == "slower" else "less time"
            size = f"{percent(abs(found.slowdown))}% {direction} ({span(low, high, False)})"
            return f"{name} takes {size}{than}"
        other = f" from {against}" * bool(against)
        if found.verdict == "negligible":
            return f"{name} differs by less than {self._negligible}{other}"
        if found.interval == (0, 0):
            same = f" as {against}" * bool(against)
            return f"{name} took just as long{same} in all {len(found.ratios)} seeds"
        return f"the difference of {name}{other} is not clear{bounded_span(found, '%')}"

    @property
    def _negligible(self) -> str:
        return f"{100 * self._criteria.negligible:g}%"

    def _tail(self) -> str:
        gaps = {
            pair: (1 + found.percentile(90)) / (1 + found.percentile(50)) - 1
            for pair, found in self._found.items()
            if len(found.ratios) >= TAIL_SEEDS and found.verdict == "slower"
        }
        if not gaps or gaps[pair := max(gaps, key=gaps.__getitem__)] < LONG_TAIL:
            return ""
        usual, tail = (percent(self._found[pair].percentile(p), True) for p in (50, 90))
        return (
            f"Seed by seed, {self._name(pair[0], whole=True)} is {usual}% at the median and "
            f"{tail}% at p90."
        )

    def _trend(self) -> str:
        """The arms with the least and the most of the comparison's second metric."""
        name = next(iter(self._comparison.metrics[1:]), "crashes")
        if name == "crashes" or not any(found.clear for found in self._found.values()):
            return ""
        found = ((arm.name, self._arms[arm.name].mean(name)) for arm in self._comparison.arms)
        kind, means = metric(name), {arm: mean for arm, mean in found if mean is not None}
        ranked = sorted(means, key=means.__getitem__)
        ends = {kind.format(means[arm]): arm for arm in ranked[:1] + ranked[-1:]}
        texts = [f"{text} with {self._name(arm, whole=True)}" for text, arm in ends.items()]
        return f"{kind.label[0].upper()}{kind.label[1:]}: {', '.join(texts)}." if texts[1:] else ""

    def _agreement(self) -> str:
        """On real workers: does the simulator order the arms that the measurements tell apart?"""
        if all(self._arms[arm.name].prediction_error is None for arm in self._comparison.arms):
            return ""
        same = []
        for pair, measured in self._found.items():
            first, second = (self._arms[name].values("predicted_s") for name in pair)
            if measured.clear and (predicted := effect(first, second, self._criteria)):
                same.append(measured.slowdown * predicted.slowdown > 0)
        if not same:
            return "The measurements tell no two arms apart."
        return (
            f"Pairs of arms that the measurements tell apart: {len(same)}; "
            f"of those, in the predicted order: {sum(same)}."
        )

    def _name(self, arm: str, whole: bool = False) -> str:
        """With `whole`, the name must tell the arm from those of other groups too."""
        if self._pooled or self._comparison.factor == "arm" or (whole and len(self._groups) > 1):
            return f'"{arm}"'
        return f"{self._comparison.factor}={self._arms[arm].level}"
