"""The five fields of a cron expression: from their text to the times and days that they allow.

python-crontab knows the named schedules, the fields' bounds, and how to read one value. Ranges and
steps are expanded here, because it refuses ranges that wrap and miscounts those that end on Sunday.
It has no ``L``, ``W``, ``#`` or ``?``.
"""

import calendar
import re
from collections.abc import Callable
from datetime import date
from functools import cache
from typing import Any, NamedTuple, TypeAlias, TypeVar

from pgqueue.model.errors import InvalidInput

T = TypeVar("T")
DayTest: TypeAlias = Callable[[date], bool]

_RANGE = re.compile(r"(?:\*|(\w+)(?:-(\w+))?)(?:/(\d+))?", re.ASCII)


@cache
def _crontab() -> Any:
    """python-crontab imports asyncio and subprocess, so it is loaded only when it is needed."""
    import crontab

    if not hasattr(crontab, "CronSlice"):
        raise ImportError(
            f"pgqueue needs python-crontab, but {crontab.__file__} hides it; if that is the"
            " package named crontab, run: pip uninstall crontab"
        )
    return crontab


class CronField(NamedTuple):
    position: int
    title: str
    examples: str
    #: The values' full names, since python-crontab knows only their first three letters.
    names: str = ""

    @property
    def values(self) -> range:
        bounds = _crontab().CronSlice(self.position)
        return range(bounds.min, bounds.max + 1)

    def read(self, word: str) -> int:
        """A number, or a name cut to three letters or more."""
        is_name = any(name.startswith(word) for name in self.names.split())
        try:
            reader = _crontab().CronSlice(self.position)
            return int(reader.parse_value(word[:3] if is_name else word, sunday=0))
        except (ValueError, KeyError):
            raise ValueError(
                f"{word!r} is not from {self.values[0]} to {self.values[-1]}"
            ) from None

    def expand(self, part: str) -> list[int]:
        """The values of ``*``, a value or a range, with any step. A range may wrap, as 22-5."""
        if not (match := _RANGE.fullmatch(part)):
            raise ValueError(f"cannot read {part!r}")
        first, last, step = match.groups()
        values = list(self.values)
        if not 1 <= int(step or 1) <= len(values):
            raise ValueError(
                f"a step must be from 1 to {len(values)} (use every() for longer intervals)"
            )
        if first:
            start = values.index(self.read(first))
            end = values.index(self.read(last)) if last else len(values) - 1 if step else start
            whole_week = self is _WEEKDAY and start == 0 and last == "7" != first
            wraps = end < start or whole_week
            values = values[start:] + values[: end + 1] if wraps else values[start : end + 1]
        return values[:: int(step or 1)]


_MINUTE = CronField(0, "minute", "*/15 or 0,30")
_HOUR = CronField(1, "hour", "9-17 or 22-5")
_DAY = CronField(2, "day of month", "1,15, L (the last) or 15W (the nearest weekday)")
_MONTH = CronField(
    3,
    "month",
    "jan,jul or nov-feb",
    "january february march april may june july august september october november december",
)
_WEEKDAY = CronField(
    4,
    "day of week",
    "mon-fri, tue#1 (the first of the month) or friL (the last)",
    "sunday monday tuesday wednesday thursday friday saturday",
)
_FIELDS = (_MINUTE, _HOUR, _DAY, _MONTH, _WEEKDAY)


class CronFields(NamedTuple):
    minutes: list[int]
    hours: list[int]
    days: list[DayTest]
    months: list[int]
    weekdays: list[DayTest]
    #: Neither the minute nor the hour starts with ``*``.
    fixed_time: bool
    #: A day need match only one of the two day fields.
    either_day: bool
    #: Both day fields are restricted, and nothing says whether a day must match both.
    ambiguous: bool

    def matches(self, day: date) -> bool:
        if day.month not in self.months:
            return False
        found = (any(test(day) for test in tests) for tests in (self.days, self.weekdays))
        return any(found) if self.either_day else all(found)


def normalise(expression: str) -> str:
    return re.sub(" ?, ?", ",", " ".join(expression.lower().split()))


def parse(expression: str) -> CronFields:
    named = {f"@{name}": text for name, text in _crontab().SPECIALS.items() if name != "reboot"}
    texts = named.get(expression, expression).split()
    if len(texts) != len(_FIELDS):
        titles = ", ".join(field.title for field in _FIELDS)
        raise InvalidInput(
            f"the cron expression {expression!r} must have five fields ({titles}), "
            f"with no seconds or year, or be one of {', '.join(named)}"
        )
    minute, hour, day, month, weekday = texts
    marker = weekday[0] if weekday[0] in "+|" else ""
    day, weekday = ("*" if text == "?" else text for text in (day, weekday.removeprefix(marker)))
    ambiguous = not (marker or day.startswith("*") or weekday.startswith("*"))
    return CronFields(
        _numbers(_MINUTE, minute),
        _numbers(_HOUR, hour),
        _parts(_DAY, day, _day_test),
        _numbers(_MONTH, month),
        _parts(_WEEKDAY, weekday, _weekday_test),
        fixed_time=not (minute.startswith("*") or hour.startswith("*")),
        either_day=marker == "|" or ambiguous,
        ambiguous=ambiguous,
    )


def explain_ambiguity(expression: str) -> str:
    minute, hour, day, month, weekday = expression.split()
    start = f"{minute} {hour} {day} {month}"
    both = f"{start} +{weekday}"
    weeks = {"1-7": 1, "8-14": 2, "15-21": 3, "22-28": 4}
    if day in weeks and re.fullmatch(r"[a-z]{3}|\d", weekday):
        both = f"{minute} {hour} * {month} {weekday}#{weeks[day]}"
    return (
        f"the cron expression {expression!r} is ambiguous, since it restricts both day fields: "
        f"write {both!r} for the days that match both, as in Celery, "
        f"or '{start} |{weekday}' for the days that match either, as in crontab"
    )


def _numbers(field: CronField, text: str) -> list[int]:
    return sorted({value for values in _parts(field, text, field.expand) for value in values})


def _parts(field: CronField, text: str, read: Callable[[str], T]) -> list[T]:
    try:
        return [read(part) for part in text.split(",")]
    except ValueError as error:
        raise InvalidInput(
            f"the cron {field.title} {text!r} is not valid: {error}; "
            f"write *, a value, a range or a list of these, like {field.examples}"
        ) from None


def _day_test(part: str) -> DayTest:
    if match := re.fullmatch(r"l(?:-([0-9]+))?", part):
        before = int(match[1] or 0)
        return lambda day: day.day == _length(day) - before
    if part == "lw":
        return lambda day: day.day == _nearest_weekday(day, _length(day))
    if match := re.fullmatch(r"([0-9]+)w", part):
        target = _DAY.read(match[1])
        return lambda day: target <= _length(day) and day.day == _nearest_weekday(day, target)
    days = _DAY.expand(part)
    return lambda day: day.day in days


def _weekday_test(part: str) -> DayTest:
    if match := re.fullmatch(r"([a-z0-9]+)#([1-5])", part):
        weekday, nth = _WEEKDAY.read(match[1]), int(match[2])
        return lambda day: _weekday(day) == weekday and (day.day + 6) // 7 == nth
    if match := re.fullmatch(r"([a-z0-9]+)#?l|l([0-7])", part):
        weekday = _WEEKDAY.read(match[1] or match[2])
        return lambda day: _weekday(day) == weekday and day.day + 7 > _length(day)
    weekdays = _WEEKDAY.expand(part)
    return lambda day: _weekday(day) in weekdays


def _weekday(day: date) -> int:
    """As cron counts, from Sunday."""
    return day.isoweekday() % 7


def _length(day: date) -> int:
    """The number of days in its month."""
    return calendar.monthrange(day.year, day.month)[1]


def _nearest_weekday(month: date, target: int) -> int:
    """The day from Monday to Friday that is nearest to the target, within the same month."""
    weekday = month.replace(day=target).weekday()
    if weekday == calendar.SATURDAY:
        return target - 1 if target > 1 else target + 2
    if weekday == calendar.SUNDAY:
        return target + 1 if target < _length(month) else target - 2
    return target
