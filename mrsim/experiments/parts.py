"""Settings that reach inside another: a policy's argument, a workload's key or a cluster's key.

They are written with a dot, as `backups.cap`, `workload.key_skew` and `cluster.task_startup_s`.
"""

from collections.abc import Iterable, Mapping
from inspect import Parameter, signature
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, replace

from mrsim.cluster.model import Cluster, Machine
from mrsim.cluster.storage import with_rates
from mrsim.cluster.validation import check_cluster
from mrsim.core.backups import BACKUPS, DEFAULT_BACKUPS
from mrsim.core.placement import DEFAULT_PLACEMENT, PLACEMENTS
from mrsim.errors import MrsimError
from mrsim.files import convert, suggest
from mrsim.settings import Settings
from mrsim.usercode.errors import user_traceback
from mrsim.usercode.loading import load_class
from mrsim.workloads.model import Workload

# Settings by name, as the user wrote them. In Python a value may be a job, a class or an object.
Values = dict[str, Any]

# The keys of each part. A policy's are its class's arguments, which are known once it is loaded.
KEYS = {
    "cluster": {*Cluster.__struct_fields__, *Machine.__struct_fields__} - {"name", "rack"},
    "workload": set(Workload.__struct_fields__) - {"name"},
}
POLICIES: dict[str, tuple[Mapping[str, Any], str, str]] = {
    "placement": (PLACEMENTS, DEFAULT_PLACEMENT, "place"),
    "backups": (BACKUPS, DEFAULT_BACKUPS, "choose"),
}
PARTS = (*KEYS, *POLICIES)


def is_dotted(key: Any) -> bool:
    part, dot, _ = str(key).partition(".")
    return bool(dot) and part in PARTS


def flattened(table: Values, varied: bool = False) -> Values:
    """TOML reads `backups.cap = 0.2` as a table in `backups`. This makes it one key again.

    In `vary`, a table of names or files gives named levels, and any other varies keys. Elsewhere
    a table in `workload` is a whole workload.
    """
    flat: Values = {}
    for key, value in table.items():
        inside = key in PARTS and isinstance(value, Mapping) and bool(value)
        if inside and (_varies_keys(key, value) if varied else key != "workload"):
            flat |= {_joined(key, name): each for name, each in value.items()}
        else:
            flat[_joined(*key.split(".", 1)) if is_dotted(key) else key] = value
    # A job's parameters stay one table, so a quoted "params.NAME" goes into it.
    quoted = [key for key in flat if str(key).startswith("params.")]
    if quoted and isinstance(params := flat.get("params", {}), Mapping):
        flat["params"] = {**params, **{key.partition(".")[2]: flat.pop(key) for key in quoted}}
    return flat


def _varies_keys(part: str, table: Mapping[str, Any]) -> bool:
    """A lone value counts too, so that its error asks for a list."""
    keys = {*KEYS[part], *Settings.names()} if part in KEYS else ()
    return all(is_list(v) or type(v) in (int, float) or name in keys for name, v in table.items())


def _joined(part: str, key: str) -> str:
    if key == "name":  # as in backups = { name = "late", cap = 0.2 }
        return part
    return key if part == "cluster" and key in Settings.names() else f"{part}.{key}"


def is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | Mapping)


def check_key(key: str) -> None:
    part, _, name = key.partition(".")
    if part in KEYS and name not in KEYS[part]:
        raise MrsimError(f"A {part} has no key {name!r}. {suggest(name, KEYS[part])}")


def keys_of(part: str, values: Values) -> Values:
    return {k.partition(".")[2]: v for k, v in values.items() if k.startswith(f"{part}.")}


def changed_workload(workload: Workload, keys: Values) -> Workload:
    return convert(asdict(workload) | keys, Workload, "The workload") if keys else workload


def changed_cluster(cluster: Cluster, keys: Values) -> Cluster:
    """A machine's key is set on every machine."""
    keys = with_rates(keys, "The cluster")
    own = {name: value for name, value in keys.items() if name in Cluster.__struct_fields__}
    each = {name: value for name, value in keys.items() if name not in own}
    like = convert(each | {"name": "", "rack": ""}, Machine, "The cluster")
    each = {name: getattr(like, name) for name in each}
    machines = tuple(replace(machine, **each) for machine in cluster.machines)
    changed = convert(asdict(cluster) | own | {"machines": machines}, Cluster, "The cluster")
    check_cluster(changed)
    return changed


def policy_in_use(part: str, given: Any, cluster: Cluster) -> Any:
    """The one that is given, else the cluster's, else the default."""
    return (getattr(cluster, part) or POLICIES[part][1]) if given is None else given


def policy_with(part: str, policy: Any, arguments: Values) -> Any:
    """An instance of a built-in policy, of a file's class or of a class."""
    named, _, method = POLICIES[part]
    if isinstance(policy, str | Path):
        from_file = ".py" in str(policy)
        policy = load_class(policy, method) if from_file else named[str(policy).strip().lower()]
    if not isinstance(policy, type):
        raise MrsimError(f"`{part}` is an object, whose arguments are set. Give its class.")
    taken = signature(policy).parameters
    takes_any = any(each.kind is Parameter.VAR_KEYWORD for each in taken.values())
    for name in () if takes_any else arguments.keys() - taken.keys():
        remedy = suggest(name, taken) if taken else f"Choose another policy with `{part}`."
        raise MrsimError(f"{policy.__name__} has no argument {name!r}. {remedy}")
    for name in arguments.keys() & taken.keys():
        value, default = arguments[name], taken[name].default
        if type(default) in (int, float) and not isinstance(value, int | float):
            raise MrsimError(f"`{part}.{name}` cannot be {value!r}. Give a number.")
    try:
        return policy(**arguments)
    except MrsimError:
        raise
    except Exception as error:
        raise MrsimError(f"{user_traceback(error)}\nIn making {policy.__name__}.") from None
