"""Reads what people type into addresses and forms."""

import re
import reprlib
from collections.abc import Collection
from typing import TypeAlias

from werkzeug.datastructures import MultiDict

from pgqueue import InvalidInput

Fields: TypeAlias = MultiDict[str, str]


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


def choice(fields: Fields, name: str, choices: Collection[str], default: str = "") -> str:
    value = (text(fields, name) or default).lower()
    if value not in choices:
        raise refuse(name, f"one of {', '.join(choices)}", value)
    return value


def whole(value: str, name: str) -> int:
    if not (found := re.fullmatch(r"#?([0-9]{1,18})", value.strip())):
        raise refuse(name, "a whole number of up to 18 digits", value)
    return int(found[1])


def number(fields: Fields, name: str) -> int | None:
    return None if (value := text(fields, name)) is None else whole(value, name)


def seconds(fields: Fields, name: str, default: float) -> float:
    try:
        return float(text(fields, name) or default)
    except ValueError:
        raise refuse(name, "a number of seconds", fields[name]) from None


def refuse(name: str, expected: str, value: str) -> InvalidInput:
    return InvalidInput(f"{name} must be {expected}, not {reprlib.repr(value)}")
