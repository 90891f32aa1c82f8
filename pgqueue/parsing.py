"""Durations, times, sizes and JSON, as people type them."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from pgqueue.model.checks import MAX_SECONDS

_SECONDS = {
    unit: seconds
    for seconds, units in {
        0.001: "ms msec millisecond milliseconds",
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
        604800: "w week weeks",
    }.items()
    for unit in units.split()
}
_NUMBER = r"(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)"
_PART = rf"({_NUMBER}) ?([a-z]+),? ?"
_BLANK = re.compile(r"[ \t\n]*")


def _tidy(text: str) -> str:
    return " ".join(text.split())


def parse_duration(text: str) -> float:
    typed = _tidy(text)
    if re.fullmatch(rf"{_NUMBER} ?M", typed):
        raise ValueError(f"{typed!r} could be minutes or months: write min, or give days")
    spelled = f"{typed}s" if re.fullmatch(_NUMBER, typed) else typed.lower()
    parts = re.findall(_PART, spelled) if re.fullmatch(f"(?:{_PART})+", spelled) else []
    if not parts or any(unit not in _SECONDS for _, unit in parts):
        raise ValueError(f"{typed!r} is no duration: write 90, 500ms, 5m, 1h30m, 2d or 1w")
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in parts)
    if seconds > MAX_SECONDS:
        raise ValueError(f"{typed!r} is too long: the limit is 1000 years")
    return seconds


def parse_retention(text: str) -> float:
    return math.inf if _tidy(text).lower() == "forever" else parse_duration(text)


def parse_size(text: str) -> int:
    match = re.fullmatch(rf"({_NUMBER}) ?([kmgt])(i?)b?", _tidy(text).lower())
    if not match or len(match[1]) > 15 or float(match[1]) == 0:
        raise ValueError(f"{text!r} is no size: give a unit, as in 500MB, 512MiB or 2GB")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** ("kmgt".index(match[2]) + 1))


def parse_time(text: str, assumed: tzinfo | None = None) -> datetime:
    """A date alone means its midnight. Without ``assumed``, it must name an offset or a zone."""
    typed = _tidy(text)
    local, _, last = typed.rpartition(" ")
    # Only full names such as Europe/Berlin: abbreviations such as CST mean several things.
    zones = available_timezones() if "/" in last else ()
    zone = next((ZoneInfo(name) for name in zones if name.lower() == last.lower()), None)
    spelled = re.sub(r" ?(UTC|GMT)$", "Z", (local if zone else typed).upper())
    spelled = re.sub(r" (?=Z$|[+-])", "", spelled)
    spelled = re.sub(r"^([0-9]{4}-[0-9]{2}-[0-9]{2})Z$", r"\1T00Z", spelled)
    try:
        # The pattern keeps out what fromisoformat would misread, such as 09.30 for half past.
        if not re.fullmatch(r"[-0-9]+([T ][0-9]{2}(:?[0-9]{2}.*|[Z+-].*)?)?", spelled):
            raise ValueError
        moment = datetime.fromisoformat(spelled)
    except ValueError:
        raise ValueError(
            f"{typed!r} is no time that can be read only one way: put the year first and an"
            " offset or zone last, as in '2030-01-31 09:00+01:00' or '2030-01-31 09:00 Europe/Rome'"
        ) from None
    if moment.tzinfo and zone:
        raise ValueError(f"{typed!r} has both an offset and a zone: give one")
    if moment.tzinfo:
        return moment
    if not (zone or assumed):
        raise ValueError(
            f"{typed!r} does not say where: end the time of day with Z, an offset such as +01:00,"
            " or a zone such as Europe/Rome"
        )
    moment = moment.replace(tzinfo=zone or assumed)
    if moment.utcoffset() != moment.replace(fold=1).utcoffset():
        raise ValueError(f"the clocks change at {typed!r}, so it is ambiguous: give an offset")
    return moment


def parse_past(text: str, assumed: tzinfo | None = None) -> datetime:
    """A time, or how long ago. That needs a unit, since a bare number could be a year."""
    ago = _tidy(text).lower().endswith(" ago")
    typed = _tidy(text)[: -len(" ago")] if ago else _tidy(text)
    if ago or re.fullmatch(f"(?:{_PART})+", typed.lower()):
        return datetime.now(UTC) - timedelta(seconds=parse_duration(typed))
    return parse_time(typed, assumed)


def parse_future(text: str) -> float | datetime:
    """A time, or for how long from now."""
    is_duration = re.fullmatch(f"{_NUMBER}|(?:{_PART})+", _tidy(text).lower())
    return parse_duration(text) if is_duration else parse_time(text)


def parse_object(text: str) -> dict[str, Any]:
    if not isinstance(value := parse_json(text), dict):
        raise ValueError('it is not a JSON object such as {"order": 1042}')
    return value


def parse_json(text: str | bytes) -> Any:
    with _explaining_json():
        return json.loads(text, object_pairs_hook=_without_repeats)


def parse_json_lines(data: bytes) -> dict[int, Any]:
    """One JSON value or several, each starting on a line of its own, by the number of that line."""
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats)
    values: dict[int, Any] = {}
    with _explaining_json():
        text = data.decode(json.detect_encoding(data))  # as json.loads does
        text = re.sub("\r\n?", "\n", text)
        line, start, end = 1, 0, 0
        while (following := _skip_blanks(text, end)) < len(text) or not values:
            if values and "\n" not in text[end:following]:
                raise json.JSONDecodeError("Expecting the end of the line", text, following)
            line, start = line + text.count("\n", start, following), following
            try:
                values[line], end = decoder.raw_decode(text, start)
            except _RepeatedKey as error:
                raise ValueError(f"from line {line}, {error}") from None
    return values


def _skip_blanks(text: str, position: int) -> int:
    blanks = _BLANK.match(text, position)
    return blanks.end() if blanks else position


class _RepeatedKey(ValueError):
    pass


@contextmanager
def _explaining_json() -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise ValueError("the JSON is nested too deeply: the limit is 200 levels") from None
    except UnicodeDecodeError as error:
        raise ValueError(f"byte {error.start} is not valid text: save it as UTF-8") from None
    except json.JSONDecodeError as error:
        cause = str(error) if error.doc.strip() else "it is empty"
        if error.doc.startswith(("#", "//", "/*", "```"), error.pos):
            cause = f"remove the comment or markup from line {error.lineno}"
        raise ValueError(f'it is not JSON such as {{"name": "Ada"}}: {cause}') from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise _RepeatedKey(f"the key {key!r} is given twice: keep one")
    return found


def parse_id(text: str) -> int:
    if not (match := re.fullmatch(r"#?([0-9]{1,19})", text.strip())):
        raise ValueError(f"{text!r} is no id: write a whole number, such as 42")
    return int(match[1])


def parse_list(text: str) -> list[str]:
    if not (items := text.replace(",", " ").split()):
        raise ValueError("it is empty")
    return items
