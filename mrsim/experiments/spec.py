"""An experiment as it is written: its file, the caller's options, and how the two combine.

A setting is looked up in the arm, then in the caller's options, then in the comparison, and last
at the top of the file. This module merges the last three. `design` adds the arms.
"""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields
from inspect import signature
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from mrsim import units
from mrsim.errors import MrsimError
from mrsim.experiments import parts
from mrsim.experiments.parts import Values
from mrsim.experiments.stats import NEGLIGIBLE
from mrsim.files import read_toml, suggest
from mrsim.jobs.loading import builtin_names
from mrsim.queueing.listing import MAX_JOBS
from mrsim.settings import Settings, every_setting, flag_of, one_of
from mrsim.workloads.corpus import MAX_WORDS

VERSION = 1
NAMED = Path(__file__).parent / "named"
MAX_SEEDS, TIME_LIMIT_S = 10_000, 120

_CORPUS = ("corpus_size", "corpus_words")
QUEUE = ("queue", "sharing", "first", "pools", "window_s", "job_size")
# The keys that say what is run. The settings of `mrsim.run` say how.
WORK = ("job", "input", "params", "combiner", *_CORPUS, "workload", "input_size", *QUEUE)
_OWN_PARSERS: dict[str, Callable[[Any], Any]] = {
    "combiner": units.flag,
    "corpus_size": units.size_bytes,
    "corpus_words": units.whole(1, MAX_WORDS),
    "input_size": units.size_bytes,
    "first": units.whole(1, MAX_JOBS),
    "window_s": units.positive,
    "job_size": one_of("small", "large"),
    "seeds": units.whole(1, MAX_SEEDS),
    "time_limit_s": units.positive,
    "negligible": units.probability,
}

OF_SEEDS = ("seeds", "seed", "time_limit_s", "negligible")
_OF_EXPERIMENT = ("question", *OF_SEEDS, "comparison")
_OF_LEVELS = ("baseline", "compare")
_OF_COMPARISON = ("title", "arms", "vary", "metrics", *_OF_LEVELS)
_COMPARED = ("arms", "vary", "comparison")
# Keywords that stand for a part of the file. All others are options, which override its settings.
FILE_KEYS = (*_COMPARED, *_OF_LEVELS, "question", "title", "metrics", "tcp", "emulated")
_SIMULATED = ("input_size", "scale", "flows", "task_times", "attempt_times")
_OF_DATA = ("job", "input", "params", *_CORPUS)  # as options, these ask for real computing
_SHAPE = ("machines", "racks", "map_slots", "reduce_slots", "oversubscription")
_PATHS = ("input", "faults", "hosts")
_NAMES_OR_PATHS = ("job", "workload", "cluster", "placement", "backups", "coordinator", "sharing")
# Setting one of these keys drops the listed keys of an outer layer.
_REPLACES = {
    "job": ("workload",),
    "workload": ("job", "input", "params"),
    "queue": ("job", "workload", "params", "input_size"),
    "input_size": ("scale",),
    "hosts": ("machines", "racks", "oversubscription", "pace", "pace_disk"),
    "by_hand": ("racks", "oversubscription", "pace", "pace_disk"),
    "coordinator": ("placement", "backups"),
    "time_limit_s": ("seeds",),
}
_ELSEWHERE = {
    key: f"That is a key of a {part}, so write `{part}.{key}`."
    for part, keys in parts.KEYS.items()
    for key in keys
}
_DEFAULTS: Values = {"question": "", "seed": 0, "comparison": [{}]}
_DEFAULTS |= {"time_limit_s": TIME_LIMIT_S, "negligible": NEGLIGIBLE}
_MOST_LISTED = 5  # of a list's items, in a label
_VARY = '{ maps = [10, 20], backups = ["none", "paper"] }'


class ComparisonSpec(Struct, frozen=True):
    settings: Values  # those that its arms share
    title: str
    arms: dict[str, Values]
    vary: dict[str, Any]  # each factor's levels, as a list or by name
    metrics: Iterable[str] | None
    baseline: Any  # the level that the others are set against; None for the first
    compare: Any  # more pairs of levels to set against each other


class ExperimentSpec(Struct, frozen=True):
    question: str
    seed: int  # the first
    seeds: int | dict[str, int] | None  # how many, for all arms or by arm; None for as needed
    time_limit_s: float
    negligible: float
    comparisons: list[ComparisonSpec]
    emulated: bool = False

    def to_toml(self) -> bytes:
        """A file that repeats the experiment. Raises TypeError if it holds Python objects."""
        head = {"version": VERSION, "question": self.question}
        head |= {"seed": self.seed, "negligible": self.negligible}
        head |= {"seeds": self.seeds} if self.seeds else {"time_limit_s": self.time_limit_s}
        head |= {"emulated": True} if self.emulated else {}
        tables = [
            each.settings
            | {key: part for key in ("title", "arms", "vary") if (part := getattr(each, key))}
            | {k: part for k in ("metrics", *_OF_LEVELS) if (part := getattr(each, k)) is not None}
            for each in self.comparisons
        ]
        return msgspec.toml.encode(head | {"comparison": tables})


class Schema:
    """The settings that an experiment may have, and how their values are parsed.

    They are those of every installed backend and of its own, so that one file serves them all.
    """

    def __init__(self, own: type[Settings]) -> None:
        settings = (*fields(every_setting()), *fields(own))
        self.defaults = {setting.name: setting.default for setting in settings}
        self.parsers = {s.name: s.metadata["parse"] for s in settings} | _OWN_PARSERS
        self._known = [n for n in self.defaults if n not in ("seed", "trace", "save_workload")]

    def check_keys(self, table: Values, *also: str) -> None:
        known = [*self._known, *WORK, *also]
        for key in table:
            if key in (*_OF_EXPERIMENT, "backend") and key not in known:
                place = "with --backend" if key == "backend" else "at the top, before any [table]"
                raise MrsimError(f"`{key}` holds for the whole experiment. Give it {place}.")
            if parts.is_dotted(key):
                parts.check_key(key)
            elif key not in known:
                remedy = _ELSEWHERE.get(key) or suggest(str(key), known)
                raise MrsimError(f"An experiment has no setting {key!r}. {remedy}")

    def parse(self, name: str, value: Any, as_flag: bool = False) -> Any:
        """With `as_flag`, an error spells the setting's name as the shell does."""
        try:
            return parser(value) if (parser := self.parsers.get(name)) else value
        except (ValueError, TypeError) as error:
            several = isinstance(value, list) and name != "seeds"
            remedy = " To compare several values, list them under `vary`." * several
            what = flag_of(name) if as_flag else f"`{name}`"
            raise MrsimError(f"{what} cannot be {value!r}: {error}.{remedy}") from None


def find_experiment(source: str | Path | None, given: Values) -> Path | None:
    """The file of a named experiment, or the user's. None if the keywords are the whole of it."""
    if source is None:
        return None if given.keys() & _COMPARED else NAMED / "failures.toml"
    names = sorted(path.stem for path in NAMED.glob("*.toml"))
    name, path = str(source).strip().lower(), Path(source).expanduser()
    if name in names:
        return NAMED / f"{name}.toml"
    if path.is_dir():
        raise MrsimError(
            f"{source} is a folder. To open its results, call mrsim.load_experiment, or look at "
            "its report.html. To run it again, give its repeat.toml."
        )
    if not path.suffix and not path.is_file():
        raise MrsimError(
            f"There is no experiment {str(source)!r}. {suggest(name, names)} Or give a TOML file."
        )
    return path


def read_file(file: Path | None, given: Values, schema: Schema) -> tuple[Values, Values]:
    """The file's table with the caller's `FILE_KEYS` written in, and the caller's options."""
    given = _anchored(given, Path.cwd())
    if file is None:
        return given, {}
    table = _anchored(read_toml(file, VERSION), file.absolute().parent)
    if given.keys() & _COMPARED:
        by_arm = ["seeds"] * isinstance(table.get("seeds"), dict)
        table = _without(table, (*_COMPARED, *_OF_LEVELS, *by_arm, "question", "title"))
    options = parts.flattened(_without(given, FILE_KEYS))
    schema.check_keys(options, *OF_SEEDS)
    for name, value in options.items():
        if not (name == "seeds" and isinstance(value, dict)):
            schema.parse(name, value, as_flag=name not in ("combiner", "negligible", *_CORPUS))
    if given.get("emulated") is True:
        given["emulated"] = table.get("emulated") or {}
    elif options.keys() & _OF_DATA:
        table["emulated"] = False
    return table | {key: value for key, value in given.items() if key in FILE_KEYS}, options


def make_spec(table: Values, options: Values, schema: Schema, real: bool) -> ExperimentSpec:
    """`real` says that the runs are made on real workers, where more tables hold.

    Those are the `emulated` ones if there is such a key or a workload, and else the `tcp` ones.
    """
    has_workload = _names_a_workload([table, options]) and not options.keys() & _OF_DATA
    emulated = real and (table.get("emulated", False) is not False or has_workload)
    section = "emulated" if emulated else "tcp" if real else None
    top = _for_backend(table, section)
    schema.check_keys(top, *_OF_EXPERIMENT, *_OF_COMPARISON)
    head = _DEFAULTS | _without(top, ["seeds"] * ("time_limit_s" in options)) | options
    top, options = _without(top, _OF_EXPERIMENT), _without(options, _OF_EXPERIMENT)
    tables = head["comparison"]
    if not isinstance(tables, list) or not tables or not all(isinstance(t, dict) for t in tables):
        raise MrsimError("Start each comparison with a line that says [[comparison]].")
    first, limit_s, negligible = (
        schema.parse(name, head[name]) for name in ("seed", "time_limit_s", "negligible")
    )
    if isinstance(seeds := head.get("seeds"), dict):
        seeds = {str(arm): schema.parse("seeds", count) for arm, count in seeds.items()}
    elif seeds is not None:
        seeds = schema.parse("seeds", seeds)
    comparisons = [
        _comparison(_override(layer(top, _for_backend(part, section)), options), options, schema)
        for part in tables
        if part.get(section) is not False
    ]
    if len(comparisons) > 1:  # the links between real hosts have the rates that they have
        on_hosts = [each for each in comparisons if each.settings.keys() & {"hosts", "by_hand"}]
        fixed = [each for each in on_hosts if real and "oversubscription" in each.vary]
        comparisons = [each for each in comparisons if each not in fixed] or comparisons
    question = str(head["question"])
    return ExperimentSpec(question, first, seeds, limit_s, negligible, comparisons, emulated)


def _names_a_workload(value: Any) -> bool:
    if isinstance(value, dict):
        return "workload" in value or _names_a_workload([*_without(value, ["params"]).values()])
    return isinstance(value, list) and any(map(_names_a_workload, value))


def _comparison(table: Values, options: Values, schema: Schema) -> ComparisonSpec:
    schema.check_keys(table, *_OF_COMPARISON)
    named = _table(table, "arms", "{ small = { maps = 10 }, large = { maps = 100 } }")
    arms = {str(name): parts.flattened(_table(named, name, "{ maps = 10 }")) for name in named}
    vary = parts.flattened(_table(table, "vary", _VARY), varied=True)
    schema.check_keys(vary)
    for name in options.keys() & vary.keys():
        vary[name] = _with_level(vary[name], name, options[name], schema)
    title, metrics = str(table.get("title", "")), table.get("metrics")
    settings, levels = _without(table, _OF_COMPARISON), map(table.get, _OF_LEVELS)
    return ComparisonSpec(settings, title, arms, vary, metrics, *levels)


def is_multiple(level: Any) -> bool:
    """A level such as "3x"."""
    return isinstance(level, str) and bool(re.fullmatch(r"\s*\d+\.?\d*x\s*", level))


def _with_level(levels: Any, name: str, option: Any, schema: Schema) -> Any:
    """With `--maps 6`, the levels [4, 8] become [4, 8, 6]. The levels ["1x", "2x"] stay."""
    each = levels.values() if isinstance(levels, dict) else levels
    if not isinstance(levels, dict | list) or all(map(is_multiple, each)):
        return levels
    if isinstance(levels, dict):
        return levels | {label(option): option}
    known = [schema.parse(name, v) for v in levels if v is not None and not is_multiple(v)]
    return levels if schema.parse(name, option) in known else [*levels, option]


def _for_backend(table: Values, section: str | None) -> Values:
    """A `tcp` or `emulated` table holds what differs there, where runs must be few and small."""
    table = parts.flattened(table)
    sections = {
        name: {} if isinstance(table.get(name), bool) else _table(table, name, f"[{name}]")
        for name in ("tcp", "emulated")
    }
    table = _without(table, sections)
    if section is None:
        return table
    changes = parts.flattened(sections[section])
    merged = _override(_without(table, _SIMULATED if section == "tcp" else ["flows"]), changes)
    for key in {"arms", "vary"} & table.keys() & changes.keys():
        merged[key] = _table(table, key, "[vary]") | _table(changes, key, f"[{section}.vary]")
    return merged


def merge(outer: Values, inner: Values) -> Values:
    """The inner settings over the outer ones. A job's parameters are merged one by one."""
    params = _table(outer, "params", "params") | _table(inner, "params", "params")
    return outer | inner | ({"params": params} if params else {})


def layer(outer: Values, inner: Values) -> Values:
    """As `merge`, less the outer settings that the inner ones make meaningless."""
    gone = [old for new in inner for old in _REPLACES.get(new, ())]
    if "job" in outer and inner.get("job", outer["job"]) != outer["job"]:
        gone.append("params")  # they were the other job's
    # A policy's arguments go with it too, and a workload's keys when a job takes its place.
    ended = gone + [p for p in parts.POLICIES if p in outer and inner.get(p, outer[p]) != outer[p]]
    gone += [key for key in outer if parts.is_dotted(key) and key.partition(".")[0] in ended]
    return merge(_without(outer, gone), inner)


def _override(table: Values, options: Values) -> Values:
    """As `layer`, but a cluster among the options is not resized by the table's `machines`."""
    whole = "cluster" in options and "cluster" not in _table(table, "vary", _VARY)
    return layer(_without(table, _SHAPE if whole else ()), options)


def _anchored(table: Values, folder: Path) -> Values:
    """The table with its relative paths taken from `folder`, so any process can follow them."""

    def walk(key: str, value: Any) -> Any:
        if key in parts.PARTS and key != "workload" and isinstance(value, dict):
            return {name: paths(key, v) if name == "name" else v for name, v in value.items()}
        if key.endswith("_times") and isinstance(value, str | Path):  # or as "pareto:1.5"
            return str(path) if (path := folder / Path(value).expanduser()).is_file() else value
        is_queue_file = key == "queue" and isinstance(value, str | Path)  # and not a list of jobs
        if key in _PATHS or key in _NAMES_OR_PATHS or is_queue_file:
            return paths(key, value)
        if key == "arms" and isinstance(value, dict):  # an arm may be called anything
            return {name: walk("", arm) for name, arm in value.items()}
        if key == "vary" and isinstance(value, dict):
            return {name: levels(name, each) for name, each in value.items()}
        if isinstance(value, dict) and key != "params":
            return {name: walk(name, item) for name, item in value.items()}
        return [walk(key, item) for item in value] if isinstance(value, list) else value

    def levels(key: str, value: Any) -> Any:
        if key not in parts.flattened({key: value}, varied=True):
            return value  # the levels of a key inside it, which are no paths
        if isinstance(value, dict) and key != "params":
            return {text: walk(key, level) for text, level in value.items()}
        return walk(key, value)

    def paths(key: str, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [paths(key, item) for item in value]
        if not isinstance(value, str | Path) or not str(value):
            return value
        path = folder / Path(value).expanduser()
        is_file = "." in str(value) or (path.is_file() and value not in builtin_names())
        return str(path) if key in _PATHS or is_file else value

    return {key: walk(key, value) for key, value in table.items()}


def label(value: Any) -> str:
    """A level, as tables show it."""
    if value is None:
        return "default"  # and not "None", which is also the name of a backup policy
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.10g}"
    if isinstance(value, str | os.PathLike) and os.path.isabs(value):  # noqa: PTH117
        return os.path.basename(value)  # noqa: PTH119
    if isinstance(value, str | int | os.PathLike):
        return str(value)
    if isinstance(value, list | tuple) and not hasattr(value, "name"):
        rest = [f"{len(value) - _MOST_LISTED:,} more"] * (len(value) > _MOST_LISTED)
        return " + ".join([*map(label, value[:_MOST_LISTED]), *rest]) or "none"
    if isinstance(value, dict):
        return " ".join(f"{key}={label(item)}" for key, item in value.items())
    return str(getattr(value, "__name__", None) or getattr(value, "name", None) or _call(value))


def _call(instance: Any) -> str:
    """An object as the call that might have made it, such as `Overdue(k=3)`."""
    kind = type(instance)
    held = {name.lstrip("_"): value for name, value in getattr(instance, "__dict__", {}).items()}
    plain = {name: value for name, value in held.items() if isinstance(value, str | int | float)}
    arguments = signature(kind.__init__).parameters
    shown = {name: plain[name] for name in arguments if name in plain} or plain
    inside = ", ".join(f"{name}={label(value)}" for name, value in shown.items())
    return f"{kind.__name__}({inside})" if inside else kind.__name__


def _table(table: Values, key: str, example: str) -> Values:
    found = table.get(key, {})
    if not isinstance(found, Mapping):
        raise MrsimError(f"`{key}` cannot be {found!r}. Give a table, such as {example}.")
    return dict(found)


def _without(table: Values, keys: Iterable[str]) -> Values:
    dropped = set(keys)
    return {key: value for key, value in table.items() if key not in dropped}
