"""Reads what people type into addresses and forms, and what forms carry hidden."""

import base64
import hashlib
import json
import re
import reprlib
import struct
import zlib
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple, TypeAlias, TypeVar

from werkzeug.datastructures import MultiDict

from pgqueue import InvalidInput, WrongState

#: One confirmation covers at most this many jobs, which keeps the form and the request short.
MAX_CONFIRMED = 100_000

Fields: TypeAlias = MultiDict[str, str]


T = TypeVar("T")
S = TypeVar("S", bound=str)

#: The labels of the fields whose names are the API's.
LABELS = {
    "concurrency": "Jobs at once",
    "duration": "For",
    "every": "Or every",
    "per": "Per seconds",
    "per_group": "For each group",
    "rate": "Starts",
    "tz": "Time zone",
}
#: The parts of the Client's errors that speak of its arguments, and what a form says instead.
REWORDED = {
    "a Limit needs a concurrency, a rate or both": "fill in “Jobs at once”, “Starts” or both",
    "drop per_group, or drop group": "untick “For each group”, or empty “Only for group”",
    "give exactly one of cron and every": "fill in either “Cron” or “Or every”",
    "every counts from start,": "an interval counts from its start,",
    "drop tz, or use cron": "empty “Time zone”, or use “Cron”",
    "pass force=True": "save again",
}
_NAMED_FIELD = re.compile(r"^(?:Limit\()?([a-z_]+)\)?(?=:| must | is missing| is too | has \d)")


def label(name: str) -> str:
    return LABELS.get(name) or name.replace("_", " ").capitalize()


def reworded(message: str) -> str:
    """An error in the words of the form, rather than those of the API."""
    for words, own in REWORDED.items():
        message = message.replace(words, own)
    return _NAMED_FIELD.sub(lambda field: label(field[1]), message)


def text(fields: Fields, name: str) -> str | None:
    """A field without the spaces around it. A blank one counts as not given."""
    values = {value.strip() for value in fields.getlist(name)} - {""}
    if len(values) > 1:
        raise InvalidInput(f"{name} is given more than once: keep one")
    return values.pop() if values else None


def required(fields: Fields, name: str) -> str:
    if (value := text(fields, name)) is None:
        raise InvalidInput(f"{name} is missing: fill it in")
    return value


def choice(fields: Fields, name: str, choices: Collection[S], default: str = "") -> S:
    value = (text(fields, name) or default).lower()
    for known in choices:
        if known == value:
            return known
    raise refuse(name, f"one of {', '.join(choices)}", value)


def whole(value: str, name: str) -> int:
    if not (found := re.fullmatch(r"#?([0-9]{1,18})", value.strip())):
        raise refuse(name, "a whole number of up to 18 digits", value)
    return int(found[1])


def id_of(fields: Fields, owner: str) -> int:
    return whole(required(fields, "id"), f"a {owner}'s id")


def number(fields: Fields, name: str) -> int | None:
    return None if (value := text(fields, name)) is None else whole(value, name)


def integer(fields: Fields, name: str) -> int:
    value = required(fields, name)
    return -whole(value[1:], name) if value.startswith("-") else whole(value, name)


def parsed(fields: Fields, name: str, parse: Callable[[str], T]) -> T | None:
    return None if text(fields, name) is None else required_as(fields, name, parse)


def required_as(fields: Fields, name: str, parse: Callable[[str], T]) -> T:
    """``parse`` is one of those that the command line uses."""
    value = required(fields, name)
    try:
        return parse(value)
    except ValueError as error:
        raise InvalidInput(f"{name}: {error}") from None


def digest(value: object) -> str:
    """Stands for a value in a form, to tell later whether that is still the same."""
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:32]


class Filled(NamedTuple):
    """The contents of a form that edits something."""

    values: dict[str, str]
    #: For a hidden field of that name: a digest of each stored value that the form began with.
    shown: str
    #: The fields that someone else has changed since, with what the operator had typed over each.
    conflicts: dict[str, str | None]


def fill(stored: Mapping[str, str], typed: Fields) -> Filled:
    """The stored values, or if the form is shown again, what was typed into it.

    A field that someone else has changed gets their value, so that no second save undoes it.
    """
    values, conflicts = dict(stored), dict[str, str | None]()
    shown = typed.get("shown", "").split()
    for name in stored if shown else ():
        own = typed.get(name, "").replace("\r\n", "\n")
        if digest([name, stored[name]]) in shown:
            values[name] = own
        else:
            conflicts[name] = None if digest([name, own]) in shown else own
    return Filled(values, " ".join(digest([*field]) for field in stored.items()), conflicts)


def check_unchanged(stored: Mapping[str, str], form: Fields, what: str) -> None:
    """Call it with the target locked, or another change could come before the save."""
    if fill(stored, form).shown != form.get("shown"):
        raise WrongState(f"nothing was saved, because {what} has changed since you opened this")


def seconds(fields: Fields, name: str, default: float) -> float:
    try:
        return float(text(fields, name) or default)
    except ValueError:
        raise refuse(name, "a number of seconds", fields[name]) from None


def refuse(name: str, expected: str, value: str) -> InvalidInput:
    return InvalidInput(f"{name} must be {expected}, not {reprlib.repr(value)}")


def as_text(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


_ID = struct.Struct("<q")


def pack_ids(ids: Sequence[int]) -> str:
    """The jobs that a page has counted travel in its form, so that its button acts on no others.

    The gaps between ids are small and alike, so they compress to a byte or two each.
    """
    gaps = b"".join(_ID.pack(id - before) for before, id in pairwise([0, *sorted(ids)]))
    return base64.urlsafe_b64encode(zlib.compress(gaps)).decode()


def unpack_ids(text: str | None) -> list[int]:
    reader = zlib.decompressobj()
    try:
        gaps = reader.decompress(base64.urlsafe_b64decode(text or ""), MAX_CONFIRMED * _ID.size + 1)
        if reader.eof:
            return list(accumulate(gap for (gap,) in _ID.iter_unpack(gaps)))
    except (ValueError, zlib.error, struct.error):
        pass
    raise InvalidInput("the form does not say which jobs were confirmed: go back and reload")
