"""Untyped JSON values, and the limits that everything stored must meet."""

import dataclasses
import json
import json.encoder
import re
from collections.abc import Callable, Sequence
from math import isfinite
from types import NoneType
from typing import Any, NoReturn

import attrs

from pgqueue.codec.errors import (
    DecodeError,
    EncodeError,
    InvalidInput,
    Mismatch,
    refuse_django_rows,
    type_name,
)

#: Args, an output or a step. Each is held whole in memory, and travels in one statement.
MAX_BYTES = 16 * 1024 * 1024
#: Meta is for a few keys that middleware adds, and is read with every job.
MAX_META_BYTES = 64 * 1024
#: Levels of nesting: few enough to read back within Python's default recursion limit.
MAX_DEPTH = 200

#: In a task's args, the key for how many of them the caller gave by position.
BY_POSITION = "pgqueue.by_position"

SCALARS: frozenset[type] = frozenset({str, int, float, bool, NoneType})
JSON_TYPES: frozenset[type] = SCALARS | {list, dict}

_MAX_DIGITS = 4300  # Python refuses to read a longer integer.
_TOO_MANY_DIGITS = 10**_MAX_DIGITS
_WORTH_REMEMBERING = 256  # Bytes. A smaller container is as quick to measure again.

_find_surrogate_pair = re.compile("[\ud800-\udbff][\udc00-\udfff]").search


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


def _make_writer(*, sort_keys: bool) -> Callable[[object, int], Sequence[str]]:
    """``json.dumps`` spends most of a small call on building this encoder, so build it once."""
    return json.encoder.c_make_encoder(  # type: ignore[attr-defined, no-any-return]
        None, None, json.encoder.encode_basestring_ascii, None, ":", ",", sort_keys, False, False
    )


_write = _make_writer(sort_keys=False)
_write_sorted = _make_writer(sort_keys=True)
_decoder = json.JSONDecoder(parse_constant=_refuse_constant)
_scan: Callable[[str, int], tuple[Any, int]] = _decoder.scan_once  # type: ignore[attr-defined]


def encode_json(value: object, what: str, max_bytes: int = MAX_BYTES) -> str:
    """Return compact ASCII JSON, or raise ``EncodeError`` naming the field of ``what``.

    A tuple counts as a list, and a subclass of a JSON type as the plain value that it equals.
    """
    try:
        return write(value, max_bytes, tuples=True)
    except Mismatch as mismatch:
        how_to_declare = "declare its type in an args class" if what == "args" else ""
        raise EncodeError(mismatch.describe(what, how_to_declare)) from None


def decode_json(text: str) -> Any:
    """Return the value of JSON text, or raise ``DecodeError``."""
    try:
        value, end = _scan(text, 0)
        if end == len(text):
            return value
    except (StopIteration, ValueError, RecursionError):
        pass
    try:  # The slower way allows surrounding whitespace, and explains what is wrong.
        return _decoder.decode(text)
    except (ValueError, RecursionError) as error:
        raise DecodeError(f"the stored text cannot be read as JSON: {error}") from None


def canonical(text: str, fields: Sequence[str] | None = None) -> str:
    """Return the same JSON with sorted keys, keeping only the top-level ``fields`` if given.

    It leaves out how a task's arguments were passed, since that does not make another call.
    """
    value = decode_json(text)
    if type(value) is dict:
        value.pop(BY_POSITION, None)
    if fields is not None:
        present = value if type(value) is dict else {}
        try:
            value = {name: present[name] for name in fields}
        except KeyError as error:
            raise InvalidInput(
                f"the unique field {error} is not in the args; choose from {list(present)[:20]}"
            ) from None
    try:
        return sorted_text(value)
    except (ValueError, RecursionError) as error:
        raise DecodeError(f"the stored text cannot be written as JSON: {error}") from None


def sorted_text(value: object) -> str:
    return "".join(_write_sorted(value, 0))


def to_text(value: object) -> str:
    """The JSON of a value that is known to fit."""
    return "".join(_write(value, 0))


def as_plain(value: Any) -> Any:
    """The plain value that an instance of a subclass equals. Anything else is returned as it is."""
    cls = type(value)
    if cls in SCALARS:
        return value
    if issubclass(cls, str):
        return str.__str__(value)
    if issubclass(cls, int):
        return int.__int__(value)
    if issubclass(cls, float):
        return float.__float__(value)
    for base in (dict, list, tuple, set, frozenset):
        if cls is not base and issubclass(cls, base):
            # A web form's multi-dict holds more than its items show, so it equals no such copy.
            copy = base(value.items() if base is dict else value)
            return copy if copy == value else value
    return value


def write(value: object, limit: int = MAX_BYTES, *, tuples: bool = False) -> str:
    check(value, limit, tuples=tuples)
    text = "".join(_write(value, 0))
    if len(text) > limit:
        raise too_large(limit)
    return text


def check(value: object, limit: int = MAX_BYTES, *, tuples: bool = False) -> None:
    """Raise ``Mismatch`` unless JSON gives the value back, and its size is of the limit's order.

    :param tuples: whether a tuple may come back as a list.
    """
    try:
        size = _measure(value, 1, limit, tuples, {})
    except RecursionError:
        raise too_deep() from None
    if size > limit:
        raise too_large(limit)


def _measure(
    value: Any, depth: int, limit: int, tuples: bool, sizes: dict[tuple[int, int], int]
) -> int:
    """Return a lower bound of the text's length, giving up once that is past the limit.

    ``sizes`` remembers large containers, so one that is shared many times is walked once.
    """
    container: Any = value if type(value) is dict or type(value) is list else as_plain(value)
    keyed = type(container) is dict
    if not (keyed or type(container) is list or (tuples and type(container) is tuple)):
        return _measure_scalar(container)
    if depth > MAX_DEPTH:
        raise too_deep()
    if sizes and (id(value), depth) in sizes:
        return sizes[id(value), depth]
    size = len(container) + 1
    if size > limit:
        return size
    if keyed:
        for key in container:
            size += len(key) if type(key) is str and key.isascii() else _measure_key(key)
    try:
        for item in container.values() if keyed else container:
            kind = type(item)
            if kind is str and item.isascii():
                size += len(item)
            elif not (kind is int and item.bit_length() < 64) and item is not None:
                if kind in SCALARS:
                    size += _measure_scalar(item)
                else:
                    size += _measure(item, depth + 1, limit, tuples, sizes)
                if size > limit:
                    break
    except Mismatch as mismatch:
        steps = container.items() if keyed else enumerate(container)
        raise mismatch.at(next(step for step, other in steps if other is item)) from None
    if size > _WORTH_REMEMBERING:
        sizes[id(value), depth] = size
    return size


def _measure_key(key: object) -> int:
    if not issubclass(type(key), str):
        raise wrong_key(key)
    return _measure_scalar(as_plain(key))


def _measure_scalar(value: object) -> int:
    if type(value) is float:
        if not isfinite(value):
            raise Mismatch(f"is {value}, which JSON cannot hold; use None or a string")
        return 3
    if type(value) is bool or value is None:
        return 4
    if type(value) is str:
        if not value.isascii() and _find_surrogate_pair(value):
            raise Mismatch(
                "holds two surrogates that would come back as one character; "
                'join them with .encode("utf-16", "surrogatepass").decode("utf-16")'
            )
        return len(value) + 2
    if type(value) is int:
        if abs(value) >= _TOO_MANY_DIGITS:
            raise Mismatch(f"has more than the limit of {_MAX_DIGITS} digits; store it as a string")
        return value.bit_length() // 4
    refuse_django_rows(value.__class__)  # not type(): request.user is a proxy
    raise Mismatch(
        f"is of type {type_name(value)}, which would not come back from JSON as it is; "
        f"convert it {_conversion(value)}",
        declarable=True,
    )


def _conversion(value: object) -> str:
    if dataclasses.is_dataclass(value):
        return "with dataclasses.asdict()"
    if attrs.has(type(value)):
        return "with attrs.asdict()"
    if hasattr(type(value), "model_dump"):
        return 'with .model_dump(mode="json")'
    return "to a plain dict, list, str, int, float, bool or None"


def wrong_key(key: object) -> Mismatch:
    """For a key that is no str, in a dict whose annotation names no other type of key."""
    problem = f"is a dict[{type_name(key)}, ...], but JSON keys are str; convert its keys"
    return Mismatch(problem, declarable=True)


def too_deep() -> Mismatch:
    return Mismatch(
        f"contains itself or is nested past the limit of {MAX_DEPTH} levels; flatten it"
    )


def too_large(limit: int = MAX_BYTES) -> Mismatch:
    named = {MAX_BYTES: " (16 MiB)", MAX_META_BYTES: " (64 KiB)"}.get(limit, "")
    return Mismatch(
        f"is larger as JSON than the limit of {limit} bytes{named}; "
        "keep the data elsewhere and pass a reference to it"
    )
