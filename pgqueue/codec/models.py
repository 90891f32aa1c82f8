"""Pydantic 2 models, through their own methods: only the application imports pydantic."""

from collections.abc import Iterable
from datetime import datetime, time
from itertools import count
from typing import Any

from pgqueue.codec import plain
from pgqueue.codec.misfit import Field, Misfit
from pgqueue.codec.records import Record
from pgqueue.codec.shapes import JSON_TYPES, Walk

_CLOCKS = (datetime, time)
_SEQUENCES = (list, tuple)


def is_model(cls: type) -> bool:
    return hasattr(cls, "model_validate_json")


def is_root_model(cls: Any) -> bool:
    """Whether the model wraps one value, and is stored as that value."""
    return is_model(cls) and bool(cls.__pydantic_root_model__)


class Model(Record):
    """A model, stored in the JSON form that pydantic gives it, by its aliases.

    Pydantic may lose data on the way out (a secret, a datetime under ``Any``) and on the way in
    (an unknown field), so each direction is checked against the other.
    """

    def __init__(self, cls: Any) -> None:
        super().__init__(cls.__name__, cls)
        self.cls = cls
        if is_root_model(cls):
            self.stored = JSON_TYPES - {type(None)}

    def accepts(self, value: Any) -> bool:
        return type(value) is self.cls

    def dump(self, value: Any, walk: Walk) -> Any:
        return plain.decode_json(self.to_text(value))

    def to_text(self, value: object, depth: int = 1, *, tuples: bool = False) -> str:
        raw = self._serialise(self.admit(value))
        if type(raw) not in self.stored:
            raise Misfit(f"is a {self.name} that does not serialise as its fields")
        text = plain.write(raw, plain.MAX_BYTES, depth=depth)
        _check_same(value, self._validate(text))
        return text

    def load(self, raw: Any) -> Any:
        if type(raw) not in self.stored:
            raise self.mismatch(raw)
        if self.retired:
            raw = {name: item for name, item in raw.items() if name not in self.retired}
        value = self._validate(plain.to_text(raw))
        self._check_all_read(raw, self._serialise(value))
        return value

    def _always_writes(self, name: str) -> bool:
        return True

    def _serialise(self, value: Any) -> Any:
        try:
            return value.model_dump(mode="json", by_alias=True, round_trip=True, warnings=False)
        except Exception as error:
            raise Misfit(f"cannot be written as JSON by pydantic: {error}") from error

    def _validate(self, text: str) -> Any:
        try:
            # From text, because only there does a strict model take a string for a date or UUID.
            return self.cls.model_validate_json(text)
        except Exception as error:
            if not hasattr(error, "errors"):  # a validator's own exception
                raise Misfit(f"is refused by {self.name}: {error!r}") from error
            first = error.errors()[0]
            misfit = Misfit(f"is refused by {self.name}: {first['msg']}")
            misfit.path = [Field(step) if type(step) is str else step for step in first["loc"]]
            raise misfit from None  # Pydantic's own message quotes the value.

    def _check_all_read(self, stored: Any, kept: Any) -> None:
        if stored == kept or type(stored) is not type(kept) or type(stored) not in (dict, list):
            return
        if type(stored) is dict and (unknown := stored.keys() - kept.keys()):
            raise Misfit(f"is not a field of {self.name}").at(min(unknown))
        for step in stored if type(stored) is dict else range(min(len(stored), len(kept))):
            try:
                self._check_all_read(stored[step], kept[step])
            except Misfit as misfit:
                raise misfit.at(step) from None


def _check_same(given: Any, back: Any) -> None:
    """Raise ``Misfit`` at the first part of a model that comes back as something else."""
    if type(given) is not type(back):
        given, back = plain.as_plain(given), plain.as_plain(back)
        if type(given) is not type(back) and not (type(given) is int and type(back) is float):
            raise _changed(f"as {type(back).__name__}, not {type(given).__name__}")
    # Only a zone whose offset varies has none to give without a date.
    if isinstance(given, _CLOCKS) and given.tzinfo and given.tzinfo.utcoffset(None) is None:
        raise Misfit("would lose its time zone in pydantic's JSON; convert it to UTC")
    for step, part, part_back in _pairs(given, back):
        if type(part) is type(part_back) and type(part) in plain.SCALARS and part == part_back:
            continue
        try:
            _check_same(part, part_back)
        except Misfit as misfit:
            key = step if type(step) is int else str(step)
            raise misfit.at(Field(key) if is_model(type(given)) else key) from None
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


def _changed(how: str) -> Misfit:
    return Misfit(
        f"would come back from pydantic's JSON {how}; declare its exact type, and keep secrets, "
        "private or excluded fields and validators that alter a finished value out of the model"
    )
