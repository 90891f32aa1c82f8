"""Times and durations as ISO 8601 text, with RFC 9557 suffixes for what ISO 8601 leaves out.

For example ``2026-10-25T02:30:00+01:00[Europe/Berlin][_fold=1]`` and ``PT90.5S``.
"""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta, timezone
from functools import partial
from typing import Any, TypeVar
from zoneinfo import ZoneInfo

from pgqueue.codec.errors import Mismatch, type_name

_Clock = TypeVar("_Clock", datetime, time)

_CLOCK = re.compile(
    r"(?P<iso>[^\[:]+:[^\[]+)(?:\[(?P<zone>[\w/+-]+)\])?"
    r"(?P<fold>\[_fold=1\])?(?:\[_name=(?P<name>.*)\])?",
    re.DOTALL,
)
_DURATION = re.compile(
    r"(-?)P(?=.)(?:(\d+)D)?(?:T(?=.)(?:(\d+)H)?(?:(\d+)M)?(?:(\d+)(?:\.(\d{1,6})0*)?S)?)?"
)


def unfrozen(cls: Any) -> Any:
    """The real class, if this is freezegun's stand-in for ``date`` or ``datetime``."""
    real: Any = next((base for base in cls.__mro__ if base.__module__ == "datetime"), object)
    # A stand-in, unlike an ordinary subclass, counts the real class's instances as its own.
    return real if issubclass(real, date) and isinstance(real.min, cls) else cls


def write_clock(cls: type[_Clock], value: _Clock) -> str:
    tz, zone, name = value.tzinfo, "", ""
    if (tz is UTC or tz is None) and not value.fold:
        return cls.isoformat(value)
    if isinstance(tz, ZoneInfo) and tz.key:
        zone = f"[{tz.key}]"
    elif type(tz) is timezone and not tz.utcoffset(None).microseconds:
        if tz.tzname(None) != timezone(tz.utcoffset(None)).tzname(None):
            name = f"[_name={tz.tzname(None)}]"
    elif tz is not None:
        raise Mismatch(
            f"has a time zone ({type_name(tz)}) that cannot be stored; "
            "convert it to datetime.UTC or a zoneinfo.ZoneInfo made from a name"
        )
    return f"{cls.isoformat(value)}{zone}{'[_fold=1]' * value.fold}{name}"


def read_clock(cls: type[_Clock], text: str) -> _Clock:
    if "[" not in text and ":" in text:
        return cls.fromisoformat(text)
    match = _CLOCK.fullmatch(text)
    if not match:
        raise ValueError
    value = cls.fromisoformat(match["iso"])
    offset = value.utcoffset()
    if match["fold"]:
        value = value.replace(fold=1)
    if match["zone"]:
        local = value.replace(tzinfo=ZoneInfo(match["zone"]))
        if isinstance(value, datetime) and offset not in (None, local.utcoffset()):
            # The writer gave no fold, or had other rules for the zone: the instant counts.
            return value.astimezone(local.tzinfo)
        return local
    if match["name"] is not None and offset is not None:
        return value.replace(tzinfo=timezone(offset, match["name"]))
    return value


def write_duration(value: timedelta) -> str:
    microseconds = timedelta.__floordiv__(value, timedelta.resolution)
    whole, fraction = divmod(abs(microseconds), 1_000_000)
    seconds = f"{whole}.{fraction:06}".rstrip("0").rstrip(".")
    return f"{'-' * (microseconds < 0)}PT{seconds}S"


def read_duration(text: str) -> timedelta:
    match = _DURATION.fullmatch(text)
    if not match:
        raise ValueError
    sign, *whole, fraction = match.groups("0")
    days, hours, minutes, seconds = map(int, whole)
    micro = int(fraction.ljust(6, "0"))
    size = timedelta(days, seconds, micro, hours=hours, minutes=minutes)
    return -size if sign else size


# The clock may be frozen while this module is imported.
_date, _datetime = unfrozen(date), unfrozen(datetime)

#: How each class is written and read. Its own methods are used, and never those of a subclass.
CONVERSIONS: dict[type, tuple[Callable[[Any], str], Callable[[str], Any]]] = {
    _date: (_date.isoformat, _date.fromisoformat),
    _datetime: (partial(write_clock, _datetime), partial(read_clock, _datetime)),
    time: (partial(write_clock, time), partial(read_clock, time)),
    timedelta: (write_duration, read_duration),
}
