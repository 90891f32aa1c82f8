"""Cron expressions, and the instants at which they fire."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta, tzinfo
from typing import Self
from zoneinfo import ZoneInfo, available_timezones

from pgqueue.model import cron_fields
from pgqueue.model.errors import InvalidInput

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
            raise InvalidInput(cron_fields.explain_ambiguity(self.expression))
        self.next_after(datetime.now(UTC))  # refuses an expression that never fires

    @classmethod
    def stored(cls, expression: str, tz: str) -> Self:
        """One that was accepted when it was stored. Two unmarked day fields mean either."""
        cron = cls.__new__(cls)
        cron._read(expression, tz)
        return cron

    def _read(self, expression: str, tz: str) -> None:
        self.expression = cron_fields.normalise(expression)
        self._zone = _find_zone(tz)
        self.tz = str(self._zone)
        self._fields = cron_fields.parse(self.expression)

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
