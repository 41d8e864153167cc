"""What an experiment compares: the factors of each comparison, crossed into arms."""

import math
import warnings
from collections.abc import Iterable, Mapping
from functools import reduce
from itertools import count, islice, product
from numbers import Number
from typing import Any, NamedTuple

from msgspec import Struct

from mrsim import units
from mrsim.errors import MrsimError
from mrsim.experiments import parts, spec
from mrsim.experiments.metrics import DEFAULT_METRICS, METRICS, OF_QUEUE
from mrsim.experiments.parts import Values
from mrsim.experiments.records import Factors
from mrsim.experiments.spec import ComparisonSpec, ExperimentSpec, Schema, label
from mrsim.experiments.stats import Criteria
from mrsim.experiments.stopping import LOOKS, MOST_LOOKS, Counts
from mrsim.files import suggest
from mrsim.queueing.listing import is_made_up

MAX_ARMS, MAX_RUNS = 1_000, 100_000


class Arm(Struct, frozen=True, array_like=True):
    name: str  # no other arm of the experiment has it
    group: str  # shared by the arms that differ from this one in the last factor only
    level: str  # of the last factor
    number: float | None = None  # that level's value, if all its levels are numbers


class Comparison(Struct, frozen=True):
    """One table of the results. It is saved with them, so a new field must have a default."""

    arms: tuple[Arm, ...]
    title: str
    factor: str  # the last factor, or "arm" where arms are only named
    metrics: tuple[str, ...]  # the arms are compared by the first
    numeric: bool  # whether the last factor's levels are numbers
    differs: str = ""  # how its job and cluster differ from the first comparison's, once run
    settings: str = ""  # the others that its results depend on, once run
    varied: tuple[str, ...] = ()  # its factors
    baseline: str = ""  # the level that the others are set against, unless that is the first
    compare: tuple[tuple[str, str], ...] = ()  # more pairs of levels to set against each other

    @property
    def baselines(self) -> dict[str, str]:
        """For each arm, the arm of its group that it is set against."""
        chosen = {arm.group: arm.name for arm in self.arms[::-1]}
        chosen |= {arm.group: arm.name for arm in self.arms if arm.level == self.baseline}
        return {arm.name: chosen[arm.group] for arm in self.arms}

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """Its findings: each an arm, and the arm that it is set against."""
        names = {(arm.group, arm.level): arm.name for arm in self.arms}
        more = [
            (arm.name, names[arm.group, against])
            for level, against in self.compare
            for arm in self.arms
            if arm.level == level and (arm.group, against) in names
        ]
        return [(a, b) for a, b in dict.fromkeys([*self.baselines.items(), *more]) if a != b]

    @property
    def heading(self) -> str:
        return f"{self.title} ({self.differs})".strip() if self.differs else self.title


class Design(Struct, frozen=True):
    seeds: range  # all that were asked for, or those that the stopping rule begins with
    counts: Counts | None  # each arm's number of seeds; None leaves that to the stopping rule
    criteria: Criteria
    comparisons: list[Comparison]
    values: dict[str, Values]  # each arm's settings, by its name
    factors: dict[str, Factors]  # each arm's cells in the columns that tell arms apart


class _Level(NamedTuple):
    factor: str
    text: str
    values: Values


class _Choice(NamedTuple):
    """An arm's settings, and the text of the level that it takes from each factor."""

    values: Values
    levels: dict[str, str]


def make_design(written: ExperimentSpec, schema: Schema) -> Design:
    choices: dict[str, _Choice] = {}
    made = (_comparison(each, schema, choices) for each in written.comparisons)
    if not (comparisons := [each for each in made if each.arms]):
        raise MrsimError(
            "Every arm sets a placement or backup policy, and a coordinator makes those choices "
            "itself. Leave --coordinator out, or choose another experiment."
        )
    counts = _counts(written.seeds, list(choices))
    if len(choices) * (most := max(counts.values()) if counts else LOOKS[0]) > MAX_RUNS:
        raise MrsimError(
            f"{len(choices):,} arms with {most:,} seeds are more than {MAX_RUNS:,} "
            "runs. Lower --seeds, or divide the experiment."
        )
    criteria = Criteria(
        findings=sum(len(each.pairs) for each in comparisons),
        looks=1 if counts else MOST_LOOKS,
        negligible=written.negligible,
    )
    values = {arm: choice.values for arm, choice in choices.items()}
    factors = _factors(choices, schema.defaults)
    seeds = range(written.seed, written.seed + most)
    return Design(seeds, counts, criteria, comparisons, values, factors)


def _counts(seeds: int | Counts | None, arms: list[str]) -> Counts | None:
    if not isinstance(seeds, dict):
        return dict.fromkeys(arms, seeds) if seeds else None
    for arm in arms:
        if arm not in seeds:
            raise MrsimError(f"`seeds` has no number for the arm {arm!r}. Give one for each arm.")
    return {arm: seeds[arm] for arm in arms}


def _comparison(written: ComparisonSpec, schema: Schema, choices: dict[str, _Choice]) -> Comparison:
    """Adds its arms to `choices`. A name that is there already gets a number."""
    base = _parsed(written.settings, {}, schema)
    axes: dict[str, list[_Level]] = {}
    numbers: dict[str, float] = {}  # the last factor's levels, if they are numbers
    if written.arms:
        named = written.arms.items()
        axes["arm"] = [_Level("arm", name, _parsed(own, base, schema)) for name, own in named]
    for key, given in written.vary.items():
        of_job = key == "params" and isinstance(given, dict)
        for name, each in given.items() if of_job else [(key, given)]:
            levels = _levels(name, each, base, None if of_job else schema)
            numbers = levels if _are_numbers(levels.values()) else {}
            axes[name] = [
                _Level(name, text, {key: {name: value} if of_job else value})
                for text, value in levels.items()
            ]
    if not axes:
        raise MrsimError(
            "The experiment has nothing to compare. Give it `vary`, as in maps = [10, 20, 40], "
            "or `arms`."
        )
    if math.prod(map(len, axes.values())) > MAX_ARMS:
        raise MrsimError(f"The factors make more than {MAX_ARMS:,} arms. Give fewer levels.")
    arms = []
    for chosen in product(*axes.values()):
        own = reduce(spec.merge, (level.values for level in chosen))  # unlike `layer`, keeps all
        values = spec.layer(base, own)
        sets_policy = any(key.partition(".")[0] in parts.POLICIES for key in own)
        if values.get("coordinator") is not None and sets_policy:
            continue
        words = [text if factor == "arm" else f"{factor}={text}" for factor, text, _ in chosen]
        if (name := ", ".join(words)) in choices:
            name = next(f"{name} ({n})" for n in count(2) if f"{name} ({n})" not in choices)
        choices[name] = _Choice(values, {level.factor: level.text for level in chosen})
        arms.append(Arm(name, ", ".join(words[:-1]), chosen[-1].text, numbers.get(chosen[-1].text)))
    metrics = DEFAULT_METRICS if written.metrics is None else _listed("metrics", written.metrics)
    for metric in metrics:
        if not isinstance(metric, str) or not (metric in METRICS or metric.startswith("counters.")):
            raise MrsimError(f"There is no metric {metric!r}. {suggest(str(metric), METRICS)}")
    queued = {choices[arm.name].values.get("queue") is not None for arm in arms}
    if len(queued) > 1:
        raise MrsimError("Only some arms have a `queue`. Put the others in their own comparison.")
    if True not in queued and (wrong := [each for each in metrics if each in OF_QUEUE]):
        raise MrsimError(
            f"Only a queue has the metric {wrong[0]!r}. Leave it out, or give `queue`."
        )
    columns = tuple(dict.fromkeys(("response_s" if True in queued else "makespan_s", *metrics)))
    factor, last = list(axes.items())[-1]

    def text_of(level: Any) -> str:
        """A level as tables show it, from that text or from its value."""
        if label(level) in (texts := [each.text for each in last]):
            return label(level)
        value = {factor: _value(factor, level, base, schema)}
        if (found := next((each for each in last if each.values == value), None)) is None:
            raise MrsimError(f"{factor} has no level {level!r}. {suggest(label(level), texts)}")
        return found.text

    return Comparison(
        tuple(arms),
        written.title,
        factor,
        columns,
        numeric=bool(numbers),
        varied=tuple(axes),
        baseline="" if written.baseline is None else text_of(written.baseline),
        compare=tuple((text_of(a), text_of(b)) for a, b in _pairs(written.compare or ())),
    )


def _pairs(given: Any) -> Any:
    if not isinstance(given, list | tuple) or not all(
        isinstance(pair, list | tuple) and len(pair) == 2 for pair in given
    ):
        raise MrsimError(
            f'`compare` cannot be {given!r}. Give pairs of levels, as in [["late", "hadoop"]].'
        )
    return given


def _levels(name: str, levels: Any, base: Values, schema: Schema | None) -> dict[str, Any]:
    """A factor's values by their labels. A job's parameter has no schema, and is taken as it is."""

    def read(level: Any) -> Any:
        return _value(name, level, base, schema) if schema else level

    if isinstance(levels, Mapping) and levels:
        return {str(text): read(level) for text, level in levels.items()}
    values: list[Any] = []
    listed = _listed(name, levels)
    for value in map(read, listed):
        if value not in values:
            values.append(value)
    # Multiples may coincide, as "1x" and "3x" of a rate of 0 do. Other repeats are mistakes.
    if len(values) < len(listed) and not any(map(spec.is_multiple, listed)):
        repeated = f"`{name}` lists a level more than once, in {label(listed)}"
        if len(values) == 1:
            raise MrsimError(f"{repeated}, which leaves nothing to compare. Give different levels.")
        warnings.warn(f"{repeated}. Each level is one arm.", stacklevel=2)
    if _are_numbers(values):
        values.sort()
    sized = schema and schema.parsers.get(name) is units.size_bytes
    texts = [units.format_bytes(v) if sized and v else label(v) for v in values]
    return {
        f"{text} #{texts[:n].count(text)}" if texts.count(text) > 1 else text: value
        for n, (text, value) in enumerate(zip(texts, values, strict=True), 1)
    }


def _are_numbers(values: Iterable[Any]) -> bool:
    return all(type(value) in (int, float) for value in values)


def _parsed(values: Values, base: Values, schema: Schema) -> Values:
    schema.check_keys(values)
    return {name: _value(name, value, base, schema) for name, value in values.items()}


def _value(name: str, value: Any, base: Values, schema: Schema) -> Any:
    """A setting's value, where "3x" stands for three times its value in `base`."""
    parser = schema.parsers.get(name)
    if parser is None or value is None:
        return value
    if spec.is_multiple(value):
        if type(base.get(name)) not in (int, float):
            raise MrsimError(f"{value} is a multiple of {name}, so set {name} outside the arms.")
        value = round(float(value.strip().removesuffix("x")) * base[name], 9)
        if parser is units.probability:
            value = min(value, 1)
        elif isinstance(base[name], int):
            value = max(1, round(value))
    return schema.parse(name, value)


def _listed(name: str, levels: Any) -> list[Any]:
    if not (found := list(islice(levels, MAX_ARMS + 1)) if parts.is_list(levels) else []):
        raise MrsimError(f"`{name}` cannot be {levels!r} here. Give a list of values in [ ].")
    # NumPy's numbers, as from `linspace`, become Python's.
    return [v.item() if isinstance(v, Number) and hasattr(v, "item") else v for v in found]


def _factors(choices: dict[str, _Choice], defaults: Values) -> dict[str, Factors]:
    """A column for each setting in which arms differ."""
    cells = {}
    for arm, (values, levels) in choices.items():
        flat = {name: value for name, value in values.items() if name != "params"}
        if is_made_up(flat.get("queue")) and flat.get("input") is not None:
            flat["queue"] = flat["input"]  # the trace is what runs
        flat |= {f"params.{name}": value for name, value in values.get("params", {}).items()}
        cells[arm] = {name: _cell(value, levels.get(name)) for name, value in flat.items()}
    columns: dict[str, Factors] = {arm: {} for arm in choices}
    for name in dict.fromkeys(name for own in cells.values() for name in own):
        found = {arm: own.get(name, defaults.get(name)) for arm, own in cells.items()}
        # Every run's measures have these three columns already, and a count called `backups`.
        if name not in ("machines", "maps", "reduces") and len(set(found.values())) > 1:
            for arm, cell in found.items():
                columns[arm]["backup_policy" if name == "backups" else name] = cell
    return columns


def _cell(value: Any, level: str | None) -> str | float | None:
    return value if isinstance(value, int | float | None) else level or label(value)
