"""Checks for the names, numbers, durations and times that users pass in."""

import re
import reprlib
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from difflib import get_close_matches
from itertools import islice
from typing import Any, TypeAlias

from pgqueue.model.errors import InvalidInput

Duration: TypeAlias = float | timedelta

#: Characters in a name. Several share one index entry, which PostgreSQL caps near 2,700 bytes.
MAX_NAME = 255
#: What the integer and bigint columns hold.
MAX_INT = 2**31 - 1
MAX_ID = 2**63 - 1
#: Any duration: added to today, it stays within what a datetime can hold.
MAX_SECONDS = 1000 * 365 * 86400
#: Items in a list of names or ids: past any real use, yet an endless iterable reaches it quickly.
MAX_LISTED = 1_000_000
#: The most names that a mistyped one is compared with. More would delay the error.
MAX_SUGGESTIONS = 1_000

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)

_DIGITS = re.compile("[0-9]{1,19}")
_UNSTORABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def refuse(what: str, expected: str, value: object) -> InvalidInput:
    huge = isinstance(value, int) and value.bit_length() > 128
    shown = "a huge number" if huge else reprlib.repr(value)
    return InvalidInput(f"{what} must be {expected}, not {shown}")


def unknown(what: str, given: object, known: Iterable[str]) -> InvalidInput:
    choices = sorted(known)
    close = get_close_matches(str(given)[:MAX_NAME], choices, 1)
    advice = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(choices[:20])}"
    return InvalidInput(f"unknown {what} {reprlib.repr(given)}: {advice}")


def name(value: object, what: str) -> str:
    if not isinstance(value, str) or not value:
        raise refuse(what, "a non-empty string", value)
    if len(value) > MAX_NAME:
        raise InvalidInput(f"{what} has {len(value)} characters: the limit is {MAX_NAME}")
    if not value.isprintable() and _UNSTORABLE.search(value):
        raise refuse(what, "free of control characters and surrogates", value)
    if value.strip() != value:
        raise refuse(what, "free of leading and trailing spaces", value)
    return str.__str__(value)


def listed(values: Iterable[Any], what: str, limit: int = MAX_LISTED) -> list[Any]:
    """The items of an iterable, which may be endless. One that is all in memory is no risk."""
    if isinstance(values, list | tuple | set | frozenset):
        return list(values)
    items = list(islice(values, limit + 1))
    if len(items) > limit:
        raise InvalidInput(f"{what} has more than the limit of {limit:,} items")
    return items


def names(values: object, what: str) -> tuple[str, ...]:
    """One name or several, without repeats."""
    if isinstance(values, str):
        return (name(values, what),)
    if not isinstance(values, Iterable):
        raise refuse(what, "a string or a list of strings", values)
    return tuple(dict.fromkeys(name(value, what) for value in listed(values, what)))


def flag(value: object, what: str) -> bool:
    if not isinstance(value, bool):
        raise refuse(what, "True or False", value)
    return value


def integer(value: object, what: str, lowest: int = 1, highest: int = MAX_INT) -> int:
    if not isinstance(value, int) or isinstance(value, bool) or not lowest <= value <= highest:
        raise refuse(what, f"a whole number from {lowest} to {highest}", value)
    return int(value)


def identifier(value: object, what: str = "id", lowest: int = 0) -> int:
    """An id, as a number or as its digits, which is how Django's tasks and URLs carry it."""
    if isinstance(value, str) and _DIGITS.fullmatch(value):
        value = int(value)
    return integer(value, what, lowest, MAX_ID)


def identifiers(values: object, what: str, lowest: int = 0) -> tuple[int, ...]:
    """Several ids, without repeats."""
    if not isinstance(values, Iterable) or isinstance(values, str | bytes):
        raise refuse(what, "a list of job ids", values)
    return tuple(dict.fromkeys(identifier(id, what, lowest) for id in listed(values, what)))


def seconds(value: object, what: str, *, positive: bool = False) -> float:
    number = value.total_seconds() if isinstance(value, timedelta) else value
    if not isinstance(number, int | float) or isinstance(number, bool):
        raise refuse(what, "a number of seconds or a timedelta", value)
    if not 0 <= number <= MAX_SECONDS or (positive and number == 0):
        lowest = "above 0" if positive else "at least 0"
        raise refuse(what, f"{lowest} seconds and at most 1000 years", value)
    return float(number)


def micros(duration: float) -> int:
    """Stored times and durations are whole microseconds."""
    return round(duration * 1_000_000)


def moment(value: object, what: str) -> int:
    """An aware datetime, as microseconds since the epoch."""
    if not isinstance(value, datetime) or value.utcoffset() is None:
        raise refuse(what, "an aware datetime, such as datetime.now(UTC)", value)
    if not 1 < value.year < 9999:
        raise refuse(what, "in the years 2 to 9998", value)
    return (value - EPOCH) // MICROSECOND


def to_datetime_or_none(stored: int | None) -> datetime | None:
    return None if stored is None else to_datetime(stored)


def to_datetime(stored: int) -> datetime:
    return EPOCH + timedelta(microseconds=stored)
