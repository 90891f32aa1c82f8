"""Pydantic 2 models, through their own methods: only the application imports pydantic."""

from datetime import datetime, time
from typing import Any

from pgqueue.codec import plain
from pgqueue.codec.misfit import Field, Misfit
from pgqueue.codec.records import Record
from pgqueue.codec.shapes import JSON_TYPES, Walk


def is_model(cls: type) -> bool:
    return hasattr(cls, "model_validate_json") and hasattr(cls, "model_fields")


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
        raw = self._serialise(self.admit(value))
        if type(raw) not in self.stored:
            raise Misfit(f"is a {self.name} that does not serialise as its fields")
        plain.check(raw, plain.MAX_BYTES)
        _check_same(value, self._validate(raw))
        return raw

    def load(self, raw: Any) -> Any:
        if type(raw) not in self.stored:
            raise self.mismatch(raw)
        if self.retired:
            raw = {name: item for name, item in raw.items() if name not in self.retired}
        value = self._validate(raw)
        self._check_all_read(raw, self._serialise(value))
        return value

    def _always_writes(self, name: str) -> bool:
        return True

    def _serialise(self, value: Any) -> Any:
        try:
            return value.model_dump(mode="json", by_alias=True, round_trip=True, warnings=False)
        except Exception as error:
            raise Misfit(f"cannot be written as JSON by pydantic: {error}") from error

    def _validate(self, raw: Any) -> Any:
        try:
            # From text, because only there does a strict model take a string for a date or UUID.
            return self.cls.model_validate_json(plain.to_text(raw))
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
    if type(given) not in plain.SCALARS:
        # Only a zone whose offset varies has no offset to give without a date.
        if isinstance(given, datetime | time) and given.tzinfo and not _is_fixed(given):
            raise Misfit("would lose its time zone in pydantic's JSON; convert it to UTC")
        parts, parts_back = _parts(given), _parts(back)
        if parts and parts.keys() == parts_back.keys():
            for step, part in parts.items():
                try:
                    _check_same(part, parts_back[step])
                except Misfit as misfit:
                    raise misfit.at(Field(step) if is_model(type(given)) else step) from None
    if given != back:
        raise _changed("changed")


def _is_fixed(moment: Any) -> bool:
    return moment.tzinfo.utcoffset(None) is not None


def _parts(value: Any) -> dict[Any, Any]:
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if isinstance(value, dict):
        return {key if type(key) is int else str(key): item for key, item in value.items()}
    return dict(value) if is_model(type(value)) else {}


def _changed(how: str) -> Misfit:
    return Misfit(
        f"would come back from pydantic's JSON {how}; declare its exact type, and keep secrets, "
        "private or excluded fields and validators that alter a finished value out of the model"
    )
