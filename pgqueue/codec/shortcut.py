"""Writes the usual values straight to JSON text, several times as fast as ``writing`` does.

It takes only scalars, times, enums, lists and classes, each of exactly its declared type. It leaves
anything else to the full writer, and so also the wording of every error.
"""

from collections import Counter
from collections.abc import Callable
from json.encoder import encode_basestring_ascii
from math import isfinite
from types import NoneType
from typing import Any, TypeAlias

from pgqueue.codec import plain, pydantic, types
from pgqueue.codec.errors import Mismatch
from pgqueue.codec.plain import MAX_BYTES

ToText: TypeAlias = Callable[[Any], str]
#: By the exact type of a value.
Writers: TypeAlias = dict[type, ToText]


def with_shortcut(root: types.StoredType, write: ToText) -> ToText:
    """A function that gives what ``write`` does, and calls it only if it must."""
    writers = _writers(root, {})

    def write_quickly(value: Any) -> str:
        try:
            if len(text := writers[type(value)](value)) <= MAX_BYTES:
                return text
        except (LookupError, AttributeError, ValueError, Mismatch):
            pass
        return write(value)

    return write_quickly if writers else write


def _write_str(text: str) -> str:
    if len(text) > MAX_BYTES or not text.isascii():
        plain.check(text)
    return encode_basestring_ascii(text)


_SCALARS: Writers = {
    str: _write_str,
    int: repr,
    float: lambda number: repr(number) if isfinite(number) else plain.write(number),
    bool: {True: "true", False: "false"}.__getitem__,
    NoneType: {None: "null"}.__getitem__,
}


def _writers(declared: types.StoredType, built: dict[types.StoredType, Writers]) -> Writers:
    """A type has none within itself, so that no value can be nested too deep."""
    if declared not in built:
        built[declared] = {}
        if len(built) < plain.MAX_DEPTH:
            verbatim = {cls: _SCALARS[cls] for cls in declared.verbatim & plain.SCALARS}
            built[declared] = _build(declared, built) | verbatim
    return built[declared]


def _build(declared: types.StoredType, built: dict[types.StoredType, Writers]) -> Writers:
    match declared:
        case types.ConvertedType(cls=cls, write=convert) if cls is not bytes:  # it may be too large
            return {cls: lambda value: _SCALARS[type(raw := convert(value))](raw)}
        case types.ChoiceType(raws=raws):
            return dict.fromkeys(
                declared.types, lambda value: _SCALARS[type(raw := raws[type(value), value])](raw)
            )
        case types.OneOfType(parts=members):
            takers = Counter(cls for member in members for cls in member.types)
            found = (pair for member in members for pair in _writers(member, built).items())
            return {cls: write for cls, write in found if takers[cls] == 1}
        case types.ArrayType(cls=cls, fixed=False, parts=[item]) if cls in (list, tuple):
            return {cls: _array(item, _writers(item, built))}
        case types.RecordType(cls=cls, keeps_order=False) if not pydantic.is_model(cls):
            fields = {name: _writers(part, built) for name, part in declared.fields.items()}
            if all(fields[name] for name in declared.required):
                return {cls: _arguments(declared, fields) if cls is dict else _object(fields)}
    return {}


def _array(item: types.StoredType, writers: Writers) -> ToText:
    are_scalars = (item.verbatim & plain.SCALARS).issuperset

    def write(items: Any) -> str:
        if are_scalars(map(type, items)):
            return plain.write(items, tuples=True)
        texts, size = [], 0
        for each in items:
            texts.append(text := writers[type(each)](each))
            if (size := size + len(text)) > MAX_BYTES:  # it may repeat one large item endlessly
                raise plain.too_large()
        return f"[{','.join(texts)}]"

    return write


def _object(writers: dict[str, Writers]) -> ToText:
    fields = [
        (name, f"{',' * bool(place)}{plain.to_text(name)}:", by_type)
        for place, (name, by_type) in enumerate(writers.items())
    ]

    def write(value: Any) -> str:
        text = ""
        for name, key, by_type in fields:
            item = getattr(value, name)
            text = f"{text}{key}{by_type[type(item)](item)}"
        if len(text) > MAX_BYTES:
            raise plain.too_large()
        return f"{{{text}}}"

    return write


def _arguments(record: types.RecordType, writers: dict[str, Writers]) -> ToText:
    fields = [(name, f",{plain.to_text(name)}:", by_type) for name, by_type in writers.items()]

    def write(value: Any) -> str:
        text, unwritten = "", len(value)
        for name, key, by_type in fields:
            if name in value or name in record.required:
                item = value[name]
                text = f"{text}{key}{by_type[type(item)](item)}"
                unwritten -= 1
        if unwritten:
            record.check_keys(value)
        return f"{{{text[1:]}}}"

    return write
