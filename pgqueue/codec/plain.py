"""Untyped JSON values, and the limits that everything stored must meet."""

import json
import json.encoder
import re
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Sequence
from math import isfinite
from typing import Any, NoReturn

from pgqueue.codec.misfit import Misfit, type_name
from pgqueue.model.errors import DecodeError, EncodeError, InvalidInput

MAX_BYTES = 16 * 1024 * 1024
MAX_META_BYTES = 64 * 1024
MAX_DEPTH = 200

_MAX_DIGITS = 4300  # Python refuses to read a longer integer.
_TOO_MANY_DIGITS = 10**_MAX_DIGITS
_WORTH_REMEMBERING = 256

# Each JSON container type, and whether it has keys.
EXACT_CONTAINERS: dict[type, bool] = {dict: True, list: False}
# Other dict subclasses may hold more than their items show, as a web form's multi-dict does.
_CONTAINERS = EXACT_CONTAINERS | {tuple: False, OrderedDict: True, defaultdict: True, Counter: True}

find_surrogate_pair = re.compile("[\ud800-\udbff][\udc00-\udfff]").search


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


def _make_writer(*, sort_keys: bool) -> Callable[[object, int], Sequence[str]]:
    """Build once the C encoder that ``json.dumps`` builds anew, at most of its cost, per call."""
    return json.encoder.c_make_encoder(  # type: ignore[attr-defined, no-any-return]
        None, None, json.encoder.encode_basestring_ascii, None, ":", ",", sort_keys, False, False
    )


_write = _make_writer(sort_keys=False)
_write_sorted = _make_writer(sort_keys=True)
_decoder = json.JSONDecoder(parse_constant=_refuse_constant)
scan: Callable[[str, int], tuple[Any, int]] = _decoder.scan_once  # type: ignore[attr-defined]


def encode_json(value: object, what: str, max_bytes: int = MAX_BYTES) -> str:
    """Return compact ASCII JSON, or raise ``EncodeError`` naming the field of ``what``.

    A tuple counts as a list; an OrderedDict, defaultdict or Counter counts as a dict.
    """
    try:
        return write(value, max_bytes, _CONTAINERS)
    except Misfit as misfit:
        raise EncodeError(misfit.describe(what)) from None


def decode_json(text: str) -> Any:
    """Return the value of JSON text, or raise ``DecodeError``."""
    try:
        value, end = scan(text, 0)
        if end == len(text):
            return value
    except (StopIteration, ValueError, RecursionError):
        pass
    try:  # The slower way allows surrounding whitespace, and explains what is wrong.
        return _decoder.decode(text)
    except (ValueError, RecursionError) as error:
        raise DecodeError(f"the stored text cannot be read as JSON: {error}") from None


def canonical(text: str, fields: Sequence[str] | None = None) -> str:
    """Return the same JSON with sorted keys, keeping only the top-level ``fields`` if given."""
    value = decode_json(text)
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


def write(value: object, limit: int, containers: dict[type, bool], depth: int = 1) -> str:
    check(value, limit, containers, depth)
    text = "".join(_write(value, 0))
    if len(text) > limit:
        raise _too_large(limit)
    return text


def check(value: object, limit: int, containers: dict[type, bool], depth: int = 1) -> None:
    """Raise ``Misfit`` unless JSON gives the value back, and its size is of the limit's order."""
    keyed = containers.get(type(value))
    try:
        if keyed is None:
            size = _measure_scalar(value)
        else:
            size = _measure(value, keyed, depth, limit, containers, {})
    except RecursionError:
        raise too_deep() from None
    if size > limit:
        raise _too_large(limit)


def _measure(
    container: Any,
    keyed: bool,
    depth: int,
    limit: int,
    containers: dict[type, bool],
    sizes: dict[tuple[int, int], int],
) -> int:
    """Return a lower bound of the text's length, giving up once that is past the limit.

    ``sizes`` remembers large containers, so one that is shared many times is walked once.
    """
    if depth > MAX_DEPTH:
        raise too_deep()
    if sizes and (id(container), depth) in sizes:
        return sizes[id(container), depth]
    size = len(container) + 1
    if size > limit:
        return size
    if keyed:
        for key in container:
            if type(key) is not str:
                raise Misfit(f"has a key of type {type_name(key)}; JSON keys are str: convert it")
            size += len(key) if key.isascii() else _measure_scalar(key)
    items = container.values() if keyed else container
    try:
        for item in items:
            kind = type(item)
            if kind is str and item.isascii():
                size += len(item)
            elif not (kind is int and item.bit_length() < 64) and item is not None:
                if kind in containers:
                    size += _measure(item, containers[kind], depth + 1, limit, containers, sizes)
                else:
                    size += _measure_scalar(item)
                if size > limit:
                    break
    except Misfit as misfit:
        steps = container.items() if keyed else enumerate(container)
        raise misfit.at(next(step for step, other in steps if other is item)) from None
    if size > _WORTH_REMEMBERING:
        sizes[id(container), depth] = size
    return size


def _measure_scalar(value: object) -> int:
    if type(value) is float:
        if not isfinite(value):
            raise Misfit(f"is {value}, which JSON cannot hold; use None or a string")
        return 3
    if type(value) is bool or value is None:
        return 4
    if type(value) is str:
        if not value.isascii() and find_surrogate_pair(value):
            raise Misfit(
                "holds two surrogates that would come back as one character; "
                'join them with .encode("utf-16", "surrogatepass").decode("utf-16")'
            )
        return len(value) + 2
    if type(value) is int:
        if abs(value) >= _TOO_MANY_DIGITS:
            raise Misfit(f"has more than the limit of {_MAX_DIGITS} digits; store it as a string")
        return value.bit_length() // 4
    raise Misfit(
        f"is of type {type_name(value)}, which would not come back from JSON as it is; convert it "
        "to a plain dict, list, str, int, float, bool or None, or declare its type in an args class"
    )


def too_deep() -> Misfit:
    return Misfit(f"contains itself or is nested past the limit of {MAX_DEPTH} levels; flatten it")


def _too_large(limit: int) -> Misfit:
    named = {MAX_BYTES: " (16 MiB)", MAX_META_BYTES: " (64 KiB)"}.get(limit, "")
    return Misfit(
        f"is larger as JSON than the limit of {limit} bytes{named}; "
        "keep the data elsewhere and pass a reference to it"
    )
