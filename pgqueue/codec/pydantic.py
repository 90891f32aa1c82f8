"""Pydantic 2 models, through their own methods: only the application imports pydantic.

A model is stored in the JSON form that pydantic gives it, by its aliases. Pydantic may lose data
on the way out (a secret, a datetime under ``Any``) and on the way in (an unknown field), so each
direction is checked against the other.
"""

from collections.abc import Iterable, Iterator, Set
from datetime import datetime, time
from itertools import count, zip_longest
from typing import Any, Literal, get_origin

from pgqueue.codec import plain
from pgqueue.codec.errors import FieldName, Mismatch, RefusedByClass, wrong_type
from pgqueue.codec.hints import ClassField

_CLOCKS = (datetime, time)
_SEQUENCES = (list, tuple)
_COLLECTIONS = (list, tuple, set, frozenset)
_TEXTS = (str, bytes)
_SMALL = plain.SCALARS - {str}


def is_model(cls: type) -> bool:
    return hasattr(cls, "model_validate_json")


def is_root(cls: Any) -> bool:
    """Whether the class is a model that wraps one value, and is stored as that value."""
    return is_model(cls) and bool(cls.__pydantic_root_model__)


def outline(cls: Any) -> Iterator[tuple[ClassField, Any]]:
    """As much of a model as tells it from others in a union: its fields' names, and its tags."""
    for name, field in cls.model_fields.items():
        hint = field.annotation if get_origin(field.annotation) is Literal else Any
        yield ClassField(field.serialization_alias or name, name, field.is_required()), hint


def aliases(cls: Any) -> dict[str, str]:
    """Each key that the model reads, and the name under which it writes that field."""
    return {key: written for key, (_, written) in _keys_read(cls).items()}


def write(cls: Any, value: Any) -> Any:
    if type(value) is not cls:
        raise wrong_type(value, cls.__name__)
    if _least_size(value, {}) > plain.MAX_BYTES:  # Pydantic would copy a shared part for each use.
        raise plain.too_large()
    raw = _serialise(value)
    if raw is None or not (type(raw) is dict or is_root(cls)):
        raise Mismatch(f"is a {cls.__name__} that does not serialise as its fields")
    _check_same(value, _validate(cls, plain.write(raw)))
    return raw


def read(cls: Any, raw: Any, retired: Set[str]) -> Any:
    # The model sees retired names where it can, since an alias or a validator may still read them.
    if retired and cls.model_config.get("extra") in ("allow", "forbid"):
        gone = retired - _keys_read(cls).keys()
        raw = {name: item for name, item in raw.items() if name not in gone}
    value = _validate(cls, plain.to_text(raw))
    if retired:
        raw = {name: item for name, item in raw.items() if name not in retired}
    _check_all_read(raw, _serialise(value), value, cls.__name__)
    return value


def _keys_read(cls: Any) -> dict[str, tuple[str, str]]:
    """Each key that a model reads, with its field's name and the name that it is written under."""
    config, keys = cls.model_config, {}
    by_name = config.get("populate_by_name") or config.get("validate_by_name")
    for name, field in cls.model_fields.items():
        alias = field.validation_alias or name
        for choice in [*getattr(alias, "choices", [alias]), *([name] if by_name else [])]:
            first, *below = getattr(choice, "path", [choice])
            # Under an AliasPath, the stored value is not the field's own, so it is not compared.
            keys[first] = "" if below else name, field.serialization_alias or name
    return keys


def _least_size(value: Any, sizes: dict[int, int]) -> int:
    """A lower bound of the length of its JSON. ``sizes`` remembers the parts that are measured."""
    if isinstance(value, _TEXTS):
        return len(value) + 2
    if id(value) not in sizes:
        parts: Iterable[Any]
        if isinstance(value, _COLLECTIONS):
            parts = value
        elif isinstance(value, dict):
            parts = [*value, *value.values()]
        elif is_model(type(value)):
            parts = [*vars(value).values(), value.__pydantic_extra__]
        else:
            parts = [getattr(value, name) for name in getattr(value, "__dataclass_fields__", ())]
        size = 0
        for part in parts:
            size += 1 if type(part) in _SMALL else _least_size(part, sizes)
        sizes[id(value)] = size + 1
    return sizes[id(value)]


def _serialise(value: Any) -> Any:
    try:
        return value.model_dump(mode="json", by_alias=True, round_trip=True, warnings=False)
    except Exception as error:
        raise Mismatch(f"cannot be written as JSON by pydantic: {error}") from error


def _validate(cls: Any, text: str) -> Any:
    try:
        # From text, because only there does a strict model take a string for a date or UUID.
        return cls.model_validate_json(text)
    except Exception as error:
        if not hasattr(error, "errors"):
            raise RefusedByClass(cls.__name__, error) from error
        problems = error.errors()
        # Pydantic wraps what a validator raises. Its own checks come with no exception.
        raised = [problem.get("ctx", {}).get("error") for problem in problems]
        mismatch = Mismatch(f"is refused by {cls.__name__}: {problems[0]['msg']}")
        if all(isinstance(each, Exception) for each in raised):
            mismatch = RefusedByClass(cls.__name__, raised[0])
        mismatch.path = [FieldName(s) if type(s) is str else s for s in problems[0]["loc"]]
        raise mismatch from None  # Pydantic's own message quotes the value.


def _check_all_read(stored: Any, kept: Any, value: Any, name: str) -> None:
    """Refuse a stored key that the model ignored. ``kept`` is the JSON of the ``value`` it read."""
    if stored == kept or type(stored) is not type(kept) or type(stored) not in (dict, list):
        return
    value = value.root if is_root(type(value)) else value
    parts: dict[Any, tuple[Any, Any]]
    if type(stored) is list:
        items = value if isinstance(value, _SEQUENCES) else ()
        parts = dict(enumerate(zip_longest(kept, items)))
    else:
        values = value.values() if isinstance(value, dict) else ()
        parts = dict(zip(kept, zip_longest(kept.values(), values), strict=False))
        if is_model(type(value)):
            for key, (field, written) in _keys_read(type(value)).items():
                parts[key] = (kept.get(written), getattr(value, field)) if field else (None, None)
        if unknown := stored.keys() - parts.keys():
            raise Mismatch(f"is not a field of {name}").at(min(unknown))
    for step, part in stored.items() if type(stored) is dict else enumerate(stored):
        try:
            _check_all_read(part, *parts.get(step, (None, None)), name)
        except Mismatch as mismatch:
            raise mismatch.at(step) from None


def _check_same(given: Any, back: Any) -> None:
    """Raise ``Mismatch`` at the first part of a model that comes back as something else."""
    if type(given) is not type(back):
        given, back = plain.as_plain(given), plain.as_plain(back)
        is_subclass = isinstance(given, type(back)) and not is_model(type(back))
        widened = type(given) is int and type(back) is float
        if type(given) is bool or not (is_subclass or widened):
            raise _changed(f"as {type(back).__name__}, not {type(given).__name__}")
    # Only a zone whose offset varies has none to give without a date.
    if isinstance(given, _CLOCKS) and given.tzinfo and given.tzinfo.utcoffset(None) is None:
        raise Mismatch("would lose its time zone in pydantic's JSON; convert it to UTC")
    for step, part, part_back in _pairs(given, back):
        if type(part) is type(part_back) and type(part) in plain.SCALARS and part == part_back:
            continue
        try:
            _check_same(part, part_back)
        except Mismatch as mismatch:
            key = step if type(step) is int else str(step)
            raise mismatch.at(FieldName(key) if is_model(type(given)) else key) from None
    if given != back:
        raise _changed("changed")


def _pairs(given: Any, back: Any) -> Iterable[tuple[Any, Any, Any]]:
    """The parts of two values of one type, side by side, each with the step that leads to it."""
    if isinstance(given, _SEQUENCES):
        return zip(count(), given, back, strict=False)
    if not isinstance(given, dict):
        if not is_model(type(given)):
            return ()
        given, back = vars(given), vars(back)
    return [(key, part, back[key]) for key, part in given.items() if key in back]


def _changed(how: str) -> Mismatch:
    return Mismatch(
        f"would come back from pydantic's JSON {how}; declare its exact type, and keep secrets, "
        "private or excluded fields and validators that alter a finished value out of the model"
    )
