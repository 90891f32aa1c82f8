"""Types that the application teaches the codec."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from pgqueue.codec.errors import InvalidInput, Mismatch
from pgqueue.codec.plain import JSON_TYPES

T = TypeVar("T")


class TypeRegistration(NamedTuple):
    stored_as: Any
    encode: Callable[[Any], Any]
    decode: Callable[[Any], Any]


_registrations: dict[type, TypeRegistration] = {}
_in_use: set[type] = set()


def register_type(
    cls: type[T], *, encode: Callable[[T], Any], decode: Callable[[Any], T], stored_as: Any = str
) -> None:
    """Let ``cls`` be used in the annotations of args, parameters and return values.

    Call it where the class is defined, so that producers and workers both do.

    :param encode: turns a value into a ``stored_as``.
    :param decode: turns that back into an equal value. Every enqueue checks that it does.
    :param stored_as: any type that can be stored, such as ``int`` or ``tuple[Decimal, str]``.
    """
    if not isinstance(cls, type) or cls in JSON_TYPES:
        raise InvalidInput(f"register_type takes a class that JSON does not hold, not {cls!r:.80}")
    for what, function in (("encode", encode), ("decode", decode)):
        if not callable(function):
            raise InvalidInput(f"register_type({what}) must be a function, not {function!r:.80}")
    # A notebook or a reloaded module may register it again, with new functions.
    same_form = cls in _registrations and _registrations[cls].stored_as == stored_as
    if cls in _in_use and not same_form:
        raise InvalidInput(
            f"{cls.__qualname__} is already in use, and would be stored in two ways: "
            "register it right after its definition"
        )
    _registrations[cls] = TypeRegistration(stored_as, encode, decode)


def registration_of(cls: type) -> TypeRegistration | None:
    return _registrations.get(cls)


def note_use(cls: type) -> None:
    """Record that an encoder or decoder now depends on how this class is stored."""
    _in_use.add(cls)


def encode(cls: type, value: Any) -> Any:
    return _call(cls, _registrations[cls].encode, value)


def decode(cls: type, stored: Any) -> Any:
    value = _call(cls, _registrations[cls].decode, stored)
    if type(value) is not cls:
        raise Mismatch(f"is decoded as {type(value).__name__}; make decode return {cls.__name__}")
    return value


def _call(cls: type, function: Callable[[Any], Any], value: Any) -> Any:
    try:
        return function(value)
    except Exception as error:
        raise Mismatch(f"is refused by {cls.__name__}: {type(error).__name__}: {error}") from error
