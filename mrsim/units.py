"""Values as people type them. Each parser takes text or an object, and raises ValueError."""

import math
import os
import re
from collections.abc import Callable
from typing import Any, TypeVar

from mrsim.errors import MrsimError

T = TypeVar("T")

_PREFIXES = "kmgtp"


def parsed(parse: Callable[[Any], T], value: Any, what: str) -> T:
    """`what` names the value in the error that the user sees."""
    try:
        return parse(value)
    except (ValueError, TypeError) as error:
        raise MrsimError(f"{what} cannot be {value!r}: {error}.") from None


def number(value: Any) -> float:
    try:
        result = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError):
        result = math.nan
    if not math.isfinite(result):
        raise ValueError("give a number, such as 2 or 0.5")
    return result


def positive(value: Any) -> float:
    if number(value) <= 0:
        raise ValueError("give a number above 0")
    return number(value)


def whole(low: int, high: int) -> Callable[[Any], int]:
    def parse(value: Any) -> int:
        # Not 15.000, which is 15,000 to much of the world.
        digits = re.fullmatch(r"\s*([+-]?\d+(?:_\d+|,\d{3})*)(?:\.0?)?\s*", str(value))
        if not digits or not low <= (result := int(digits[1].replace(",", ""))) <= high:
            raise ValueError(f"give a whole number from {low:,} to {high:,}")
        return result

    return parse


def probability(value: Any) -> float:
    percent = isinstance(value, str) and value.strip().endswith("%")
    result = number(value.strip()[:-1]) / 100 if percent else number(value)
    if 1 < result <= 100 and not percent:
        raise ValueError(f"it lies from 0 to 1, so write {result / 100:g} or {result:g}%")
    if not 0 <= result <= 1:
        raise ValueError("give a number from 0 to 1, such as 0.05 or 5%")
    return result


def flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError("give true or false")
    return value


def path(value: Any) -> str:
    """A path on this machine, where `~` is the home folder even if no shell has seen it."""
    if not isinstance(value, str | os.PathLike):
        raise ValueError("give a path")
    return str(os.path.expanduser(value))  # noqa: PTH111  (pathlib's fails on a name like ~old)


def size_bytes(value: Any) -> int:
    """`1TB` is 10^12 bytes, and `1TiB` is 2^40."""
    parts = re.fullmatch(r"\s*([\d_.]+(?:e\+?\d+)?)\s*(?:([kmgtp])(i?))?b?\s*", str(value).lower())
    if not parts:
        raise ValueError("give a size, such as 64MB, 1.5GiB or 1TB")
    power = _PREFIXES.index(parts[2]) + 1 if parts[2] else 0
    return round(positive(parts[1]) * float((1024 if parts[3] else 1000) ** power))


def format_bytes(size: float) -> str:
    power = min(len(_PREFIXES), int(math.log10(max(size * 1.0005, 1)) // 3))
    unit = ["B", "kB", "MB", "GB", "TB", "PB"][power]
    return f"{size / 1000**power:.3g} {unit}"


def format_seconds(time_s: float) -> str:
    """Three figures or more from a second up, milliseconds under a tenth, and no exponent."""
    places = 0 if time_s >= 99.95 else 1 if time_s >= 9.995 else 3 if 0 < time_s < 0.0995 else 2
    return f"{time_s:,.{places}f} s"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('sh') else 's'}"
