"""Cron expressions, and the instants at which they fire.

python-crontab knows the named schedules, the fields' bounds, and how to read one value. Ranges and
steps are expanded here, because it refuses ranges that wrap and miscounts those that end on Sunday.
It has no ``L``, ``W``, ``#`` or ``?``, and cannot work out when an expression fires.
"""

import calendar
import re
from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import cache
from typing import Any, NamedTuple, Self, TypeAlias, TypeVar
from zoneinfo import ZoneInfo, available_timezones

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


def _normalise(expression: str) -> str:
    return re.sub(" ?, ?", ",", " ".join(expression.lower().split()))


def _parse(expression: str) -> CronFields:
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


def _explain_ambiguity(expression: str) -> str:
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


_MAX_LENGTH = 1000  # Room to list every value of every field.
_SEARCH_DAYS = 50 * 366  # 29 February on a given weekday can be 40 years away.


class Cron:
    """A five-field cron expression, or a name such as ``@daily``, in an IANA time zone.

    The zone is ``tz``, or else is in the text: ``CRON_TZ=Asia/Tokyo 0 9 * * *``, or after the
    last field.

    If both day fields are restricted, the day of week must start with ``+``, for days that match
    both, or with ``|``, for days that match either.

    When the clocks change, a fixed time (``30 2 * * *``) fires once: at the end of the gap that
    skips it, or in the first pass of the hour that repeats it. If the minute or the hour starts
    with ``*``, every real instant that matches fires: none in a gap, and both passes of a repeat.
    """

    def __init__(self, expression: str, tz: str = "UTC") -> None:
        if not isinstance(expression, str) or len(expression) > _MAX_LENGTH:
            raise InvalidInput(
                f"a cron expression is text of at most {_MAX_LENGTH} characters, like '0 9 * * *'"
            )
        rest, zone = _split_zone(expression, tz)
        self.names_zone = rest != expression
        self._read(rest, zone)
        if self._fields.ambiguous:
            raise InvalidInput(_explain_ambiguity(self.expression))
        self.next_after(datetime.now(UTC))  # refuses an expression that never fires

    @classmethod
    def stored(cls, expression: str, tz: str) -> Self:
        """One that was accepted when it was stored. Two unmarked day fields mean either."""
        cron = cls.__new__(cls)
        cron._read(expression, tz)
        return cron

    def _read(self, expression: str, tz: str) -> None:
        self.expression = _normalise(expression)
        self._zone = _find_zone(tz)
        self.tz = str(self._zone)
        self._fields = _parse(self.expression)

    def __repr__(self) -> str:
        return f"Cron({self.expression!r}, tz={self.tz!r})"

    def next_after(self, moment: datetime) -> datetime:
        """Return the first tick later than ``moment``, in UTC."""
        return self._search(moment, forward=True)

    def latest_until(self, moment: datetime) -> datetime:
        """Return the last tick at or before ``moment``, in UTC."""
        return self._search(moment, forward=False)

    def _search(self, moment: datetime, *, forward: bool) -> datetime:
        if not isinstance(moment, datetime) or moment.utcoffset() is None:
            raise InvalidInput("a cron tick is counted from an aware datetime; give it a tzinfo")
        nearest = min if forward else max
        found: list[datetime] = []
        try:
            moment = moment.astimezone(UTC)  # Datetimes of one zone compare by wall clock.
            # Where an hour repeats, wall times behind us can be instants ahead of us.
            probes = moment, moment + timedelta(days=1 if forward else -1)
            offset = nearest(p.astimezone(self._zone).utcoffset() or timedelta() for p in probes)
            for wall in self._wall_times((moment + offset).replace(tzinfo=None), forward):
                instants = self._instants(wall)
                ahead = [instant for instant in instants if (instant > moment) == forward]
                found += ahead
                if ahead and ahead == instants:  # No further wall time can be nearer.
                    return nearest(found)
        except OverflowError:
            raise InvalidInput(f"{self!r} has no tick near {moment}: the calendar ends") from None
        raise InvalidInput(
            f"{self!r} never fires; check that its day exists in its month and its time in its zone"
        )

    def _wall_times(self, start: datetime, forward: bool) -> Iterator[datetime]:
        """Yield the matching wall-clock times, from ``start`` onwards or backwards."""
        step = 1 if forward else -1
        for distance in range(_SEARCH_DAYS):
            day = start.date() + timedelta(days=step * distance)
            if not self._fields.matches(day):
                continue
            for hour in self._fields.hours[::step]:
                if distance or (hour - start.hour) * step >= 0:
                    minutes = self._fields.minutes[::step]
                    walls = (datetime.combine(day, time(hour, minute)) for minute in minutes)
                    yield from (w for w in walls if (w >= start if forward else w <= start))

    def _instants(self, wall: datetime) -> list[datetime]:
        """Return the ticks of one matching wall-clock time, by the rule for clock changes."""
        while True:
            first, second = (
                wall.replace(tzinfo=self._zone, fold=fold).astimezone(UTC) for fold in (0, 1)
            )
            if first <= second:  # In a gap the two readings come in the reverse order.
                return [first] if self._fields.fixed_time else [first, second]
            if not self._fields.fixed_time:
                return []
            wall += timedelta(minutes=1)


def _split_zone(text: str, tz: str) -> tuple[str, str]:
    """Return the expression without any zone that its text names, and the zone to use."""
    words = re.sub(r"\s*,\s*", ",", text).split()
    if words and (prefix := re.fullmatch("(?:CRON_)?TZ=(.*)", words[0], re.IGNORECASE)):
        words, named = words[1:], prefix[1].strip("'\"")
    elif words and len(words) == (2 if words[0][0] == "@" else 6) and _looks_like_zone(words[-1]):
        *words, named = words
    else:
        return text, tz
    if tz != "UTC" and _find_zone(tz) != _find_zone(named):
        raise InvalidInput(f"the cron expression is in {named!r}, but tz is {tz!r}; give only one")
    return " ".join(words), named


def _looks_like_zone(word: str) -> bool:
    """A sixth word may instead be the last field of an expression with seconds or a year."""
    if re.match("[A-Za-z]+/[A-Za-z]", word):
        return True
    try:
        _find_zone(word)
    except InvalidInput:
        return False
    return True


def _find_zone(name: str) -> tzinfo:
    wanted = name.strip().lower() if isinstance(name, str) else None
    if wanted == "utc":  # It needs no time zone database.
        return UTC
    if wanted != "localtime":  # It would differ from one machine to the next.
        try:
            return ZoneInfo(str.__str__(name))
        except (LookupError, ValueError, TypeError, OSError):
            for known in available_timezones():
                if known.lower() == wanted:
                    return ZoneInfo(known)
    raise InvalidInput(
        f"unknown time zone {name!r:.80}; give an IANA name as text, like 'Europe/Berlin' or 'UTC'"
    )
