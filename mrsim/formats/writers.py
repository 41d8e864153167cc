"""Output formats. A writer is a function `writer(pairs, file)` that fills one binary part file."""

import dataclasses
import json
import math
import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping, MappingView, Set
from json.encoder import encode_basestring
from typing import IO, Any

from mrsim.errors import MrsimError
from mrsim.usercode.errors import RecordError

Writer = Callable[[Iterator[tuple[Any, Any]], IO[bytes]], object]
_FLUSH_CHARS = 64 * 1024
_SHORT = 20  # items
_STRICT = {"NaN": "null", "Infinity": "1e999"}  # JSON has neither word
_STRING_OR_WORD = re.compile(r'"(?:[^"\\]++|\\.)*+"|NaN|Infinity')


def _json_form(value: Any) -> Any:
    if isinstance(value, Set) and not isinstance(value, MappingView):
        return _in_order(value)
    if isinstance(value, Iterator | MappingView):  # its name would be written, and its items lost
        raise RecordError(f"It emitted a {type(value).__name__} object. Put list(...) around that.")
    if type(value).__module__.startswith("pandas") and hasattr(value, "reset_index"):
        return _pandas_form(value)
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars
        is_time = getattr(getattr(value, "dtype", None), "kind", "") in ("M", "m")
        return (value.astype(str) if is_time else value).tolist()  # else maybe bare nanoseconds
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, deque):
        return list(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    text = str(value)
    if text == object.__repr__(value):  # only its address, which varies from run to run
        return getattr(value, "__dict__", type(value).__name__)
    return text


def _in_order(items: Set[Any]) -> list[Any]:
    """A set's items, in an order that does not depend on the hash seed."""
    if set(map(type, items)) in ({str}, {int}):
        return sorted(items)
    # Among NaNs or sets, `<` orders only some pairs, and the result depends on the starting order.
    by_text = sorted(items, key=lambda item: (to_json(item), type(item).__name__))
    try:
        return sorted(by_text)
    except (TypeError, ArithmeticError):
        return by_text


def _pandas_form(value: Any) -> Any:
    """A frame or a series, with its labels. Its `str` would leave rows out."""
    index = value.index
    if value.ndim == 2:
        numbered = index.dtype.kind == "i" and index.name is None
        return (value if numbered else value.reset_index()).to_dict("records")
    if type(index).__name__ == "RangeIndex" and index.name is None:
        return value.tolist()
    return _keyed([(_as_text(label), item) for label, item in value.items()])


_encode = json.JSONEncoder(ensure_ascii=False, default=_json_form).encode


def _plain(value: Any, around: tuple[int, ...] = ()) -> Any:
    """The value without what JSON refuses: cycles, and keys such as tuples and dates."""
    if value is None or isinstance(value, str | int | float):
        return value
    if id(value) in around:
        return "..."
    around = (*around, id(value))
    if isinstance(value, list | tuple):
        return [_plain(item, around) for item in value]
    if isinstance(value, dict):
        return _keyed([(_as_text(key), _plain(item, around)) for key, item in value.items()])
    return _plain(_json_form(value), around)


def _keyed(pairs: list[tuple[str, Any]]) -> Any:
    """A dict, unless two keys have the same text and one would be lost."""
    return dict(pairs) if len(dict(pairs)) == len(pairs) else pairs


def _float_json(number: float) -> str:
    return repr(number) if math.isfinite(number) else _encode(number)


_KEYS: dict[type, Callable[[Any], str]] = {str: encode_basestring}
_SCALARS = _KEYS | {int: repr, float: _float_json}


def to_json(value: Any) -> str:
    # Setting up json's encoder takes longer than writing a short value here does.
    kind = type(value)
    if kind in _SCALARS:
        return _SCALARS[kind](value)
    try:
        if (kind is list or kind is tuple) and len(value) < _SHORT:
            return f"[{', '.join([_SCALARS[type(item)](item) for item in value])}]"
        if kind is dict and len(value) < _SHORT:
            items = [f"{_KEYS[type(k)](k)}: {_SCALARS[type(v)](v)}" for k, v in value.items()]
            return f"{{{', '.join(items)}}}"
    except KeyError:  # it holds something else
        pass
    try:
        return _encode(value)
    except (TypeError, ValueError):
        return _encode(_plain(value))


def _as_text(value: Any) -> str:
    if type(value) is int:
        return str(value)
    text = to_json(value)
    return json.loads(text) if text[0] == '"' else text  # a date, say, needs no quotes


def _needs_quotes(text: str, is_key: bool) -> bool:
    if "\n" in text or "\r" in text or (is_key and ("\t" in text or text[:1] == "\ufeff")):
        return True
    try:
        text.encode()
    except UnicodeEncodeError:
        return True
    return _unquoted(text, is_key) is not text


def _quoted(text: str) -> str:
    escaped = _encode(text).replace("\ufeff", "\\ufeff")
    return escaped.encode("utf-8", "backslashreplace").decode()


def _unquoted(field: str, is_key: bool) -> str:
    """The string that a field of a line stands for.

    Quotation marks are removed only if the writer would have added exactly these. So the word
    "Yes," is written, and read back, with its own quotation marks and no others.
    """
    if field[:1] == '"' and "\\" in field:
        try:
            text: str = json.loads(field)
        except ValueError:
            return field
        if _quoted(text) == field and _needs_quotes(text, is_key):
            return text
    return field


def parse_line(line: str) -> tuple[str, str | None]:
    key, tab, value = line.partition("\t")
    return _unquoted(key, True), _unquoted(value, False) if tab else None


def _lines(keys: list[str], values: list[str | None]) -> str:
    lines = [k if v is None else f"{k}\t{v}" for k, v in zip(keys, values, strict=True)]
    lines.append("")
    return "\n".join(lines)


def _encode_lines(keys: list[str], values: list[str | None]) -> bytes:
    # Quotes are rare, so look for a reason in the whole batch before looking at each field.
    text = _lines(keys, values)
    suspect = "\\" in text or "\r" in text or "\ufeff" in text or "\t" in "".join(keys)
    if not suspect and text.count("\n") == len(keys):
        try:
            return text.encode()
        except UnicodeEncodeError:
            pass
    return _lines(
        [_quoted(k) if _needs_quotes(k, True) else k for k in keys],
        [_quoted(v) if v and _needs_quotes(v, False) else v for v in values],
    ).encode()


def write_text(pairs: Iterator[tuple[Any, Any]], file: IO[bytes]) -> None:
    """`key<TAB>value`, or the key alone for a value of None."""
    keys: list[str] = []
    values: list[str | None] = []
    size = 0
    for key, value in pairs:
        if type(key) is not str:
            key = _as_text(key)
        if value is not None:
            if type(value) is not str:
                value = _as_text(value)
            size += len(value)
        keys.append(key)
        values.append(value)
        size += len(key) + 1
        if size > _FLUSH_CHARS:
            file.write(_encode_lines(keys, values))
            keys, values, size = [], [], 0
    file.write(_encode_lines(keys, values))


def write_jsonl(pairs: Iterator[tuple[Any, Any]], file: IO[bytes]) -> None:
    for key, value in pairs:
        line = f'{{"key": {to_json(key)}, "value": {to_json(value)}}}\n'
        if "NaN" in line or "Infinity" in line:
            line = _STRING_OR_WORD.sub(lambda found: _STRICT.get(found[0], found[0]), line)
        file.write(line.encode("utf-8", "backslashreplace"))


def write_keys(pairs: Iterator[tuple[Any, Any]], file: IO[bytes]) -> None:
    """Each key on a line, never quoted: for jobs that pass lines of text through."""
    for key, _ in pairs:
        line = (key if type(key) is str else _as_text(key)) + "\n"
        file.write(line.encode("utf-8", "backslashreplace"))


_NAMED = {"text": write_text, "jsonl": write_jsonl, "keys": write_keys}


def writer_for(choice: str | Writer) -> Writer:
    if callable(choice):
        return choice
    if not isinstance(choice, str) or choice not in _NAMED:
        raise MrsimError(
            f"There is no output_format {choice!r}. "
            f"Choose {', '.join(_NAMED)}, or give a function writer(pairs, file)."
        )
    return _NAMED[choice]
