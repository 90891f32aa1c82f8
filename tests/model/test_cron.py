import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from cronsim import CronSim
from hypothesis import given, settings
from hypothesis import strategies as st

from pgqueue.model.cron import Cron
from pgqueue.model.errors import InvalidInput
from pgqueue.model.options import Spec
from pgqueue.model.schedules import Schedule

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)
START = datetime(2026, 1, 1, tzinfo=UTC)
INSTANT = timedelta.resolution
CLOCK_CHANGES = [
    ("UTC", "2026-02-28T00:00Z"),
    ("Europe/Berlin", "2026-03-29T01:00Z"),
    ("Europe/Berlin", "2026-10-25T01:00Z"),
    ("America/Santiago", "2026-04-05T03:00Z"),
    ("America/Santiago", "2026-09-06T04:00Z"),
    ("America/Havana", "2026-11-01T05:00Z"),
]


def ticks(cron, moment=START, count=12):
    return [moment := cron.next_after(moment) for _ in range(count)]


def field(low, high):
    value = st.integers(low, high)
    span = st.lists(value, min_size=2, max_size=2, unique=True).map(sorted)
    span = span.map(lambda ends: f"{ends[0]}-{ends[1]}")
    stepped = st.builds("{}/{}".format, st.just("*") | span, st.integers(1, high))
    return st.just("*") | st.lists(value.map(str) | span | stepped, min_size=1, max_size=2).map(
        ",".join
    )


times = st.tuples(field(0, 59), field(0, 4) | field(0, 23)).map(" ".join)
days = st.just("* * *") | st.tuples(field(1, 28), field(1, 12), field(0, 7)).map(" ".join)


@seeded
@given(times, days, st.sampled_from(CLOCK_CHANGES), st.integers(-20_000, 8_000))
def test_ticks_agree_with_cronsim(times, days, change, seconds):
    expression, (tz, at) = f"{times} {days}", change
    moment = datetime.fromisoformat(at) + timedelta(seconds=seconds)
    cron = Cron.stored(expression, tz)
    # Asked in the second pass of an hour, cronsim can answer with a time in the past.
    oracle = (t.astimezone(UTC) for t in CronSim(expression, moment.astimezone(ZoneInfo(tz))))
    expected = (tick for tick in oracle if tick > moment)
    previous = cron.latest_until(moment)
    assert previous <= moment
    for tick in ticks(cron, moment, 6):
        assert tick == next(expected)
        assert tick.tzinfo is UTC
        assert cron.next_after(previous) == cron.latest_until(tick) == tick
        assert cron.latest_until(tick - INSTANT) == previous
        previous = tick


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        ("2026-03-28T12:00Z", ["2026-03-29T03:00+02:00", "2026-03-30T02:30+02:00"]),
        ("2026-10-24T12:00Z", ["2026-10-25T02:30+02:00", "2026-10-26T02:30+01:00"]),
        ("2026-10-25T02:10+01:00", ["2026-10-26T02:30+01:00", "2026-10-27T02:30+01:00"]),
    ],
)
def test_a_fixed_time_fires_once_on_the_day_of_a_clock_change(start, expected):
    found = ticks(Cron("30 2 * * *", "Europe/Berlin"), datetime.fromisoformat(start), 2)
    assert found == [datetime.fromisoformat(text) for text in expected]


@pytest.mark.parametrize(
    ("tz", "at"),
    [*CLOCK_CHANGES, *(("Australia/Lord_Howe", f"2026-{d}T15:00Z") for d in ("04-04", "10-03"))],
)
def test_a_wildcard_keeps_real_time_through_a_clock_change(tz, at):
    start = datetime.fromisoformat(at) - timedelta(hours=3)
    expected = [start + timedelta(minutes=30 * n) for n in range(1, 13)]
    assert ticks(Cron("*/30 * * * *", tz), start) == expected


def test_rare_ticks_are_found():
    leap_day, moment = Cron("0 0 29 2 *"), datetime(2100, 1, 1, tzinfo=UTC)
    assert (leap_day.latest_until(moment).year, leap_day.next_after(moment).year) == (2096, 2104)


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        (" 0\t9  * * MON-FRI\r\n", "0 9 * * 1,2,3,4,5"),
        ("0 0 * * sat-sun", "0 0 * * 0,6"),
        ("0 0 * * Monday-Sunday", "0 0 * * *"),
        ("0 0 * * 0-7", "0 0 * * *"),
        ("0 0 * * 1-7/2", "0 0 * * 0,1,3,5"),
        ("0 0 * * 2-7/2", "0 0 * * 2,4,6"),
        ("0 0 * * 7-7", "0 0 * * 0"),
        ("0 0 * jan-2 mon-2", "0 0 * 1,2 1,2"),
        ("0 0 * * sun-tue", "0 0 * * 0,1,2"),
        ("0 0 1 January,sept *", "0 0 1 1,9 *"),
        ("0 0 1-31 * |1", "0 0 * * *"),
        ("0 22-5 * * *", "0 0-5,22,23 * * *"),
        ("0 22-5/3 * * *", "0 1,4,22 * * *"),
        ("0 0 * nov-feb fri-mon", "0 0 * 1,2,11,12 0,1,5,6"),
        ("0, 15 , 30 * * * *", "0,15,30 * * * *"),
        ("0 0 ? * TUE", "0 0 * * 2"),
        ("0 0 13 * ?", "0 0 13 * *"),
        ("0 9 1-7 * +tue", "0 9 * * tue#1"),
        ("0 0 * * Friday#L", "0 0 * * 5L"),
        ("0 0 * * L5", "0 0 * * friL"),
        ("5/20 * * * *", "5,25,45 * * * *"),
        ("*/60 */24 * * *", "0 0 * * *"),
        ("@DAILY", "0 0 * * *"),
    ],
)
def test_expressions_as_people_type_them(typed, clean):
    assert ticks(Cron(typed)) == ticks(Cron(clean))


def test_spelling_is_normalised():
    cron = Cron(" 0,  5 0 * *\tMON\n", " europe/berlin")
    assert (cron.expression, cron.tz) == ("0,5 0 * * mon", "Europe/Berlin")


@pytest.mark.parametrize(
    "expression",
    [
        *("", "5", "0 0 * * ", "* * * * * *", "@reboot", "@often", None, "1," * 600 + "1 * * * *"),
        *(f"{minute} * * * *" for minute in ("60", "~", "0~30", "*/0", "*/90", "1,", "-1", "²")),
        *(f"0 0 {days}" for days in ("> * *", "W * *", "* ? *", "* */feb *", "* * L", "* * 2#6")),
        *("0 0 30 2 *", "0 0 * * 8", "0 0 0 * *", "0 0 L-31 * *", "0 0 * * monkey"),
    ],
    ids=lambda expression: str(expression)[:20],
)
def test_bad_expressions_are_refused(expression):
    with pytest.raises(InvalidInput, match=r"(?i)cron"):
        Cron(expression)


def test_a_time_that_always_falls_in_a_gap_is_refused():
    with pytest.raises(InvalidInput, match="never fires"):
        Cron("* 2 * 3 sunL", "Europe/Berlin")


@pytest.mark.parametrize("tz", ["", "Mars/Base", "Europe", "../UTC", "a\0", "localtime", None])
def test_unknown_zones_are_refused(tz):
    with pytest.raises(InvalidInput, match="time zone"):
        Cron("@daily", tz)


@pytest.mark.parametrize("moment", [START.replace(tzinfo=None), datetime.max.replace(tzinfo=UTC)])
def test_unusable_moments_are_refused(moment):
    with pytest.raises(InvalidInput):
        Cron("@daily").next_after(moment)


@seeded
@given(
    st.lists(st.sampled_from([*"*-/,0179~>_ LW#?+|", "sun", "feb", "31", "٣"]), max_size=5).map(
        "".join
    ),
    st.integers(0, 4),
)
def test_any_text_gives_ticks_or_invalid_input(text, position):
    try:
        cron = Cron("* " * position + text + " *" * (4 - position))
    except InvalidInput:
        return
    assert cron.latest_until(START) <= START < cron.next_after(START)
    assert ticks(Cron(cron.expression)) == ticks(cron)


@pytest.mark.parametrize(
    ("days", "expected"),
    [
        ("L * *", "01-31 02-28 03-31 04-30"),
        ("1,L-1 * *", "01-01 01-30 02-01 02-27"),
        ("LW * *", "01-30 02-27 03-31 04-30 05-29"),
        ("15W * *", "01-15 02-16 03-16 04-15 05-15 06-15 07-15 08-14"),
        ("1W aug *", "08-03"),
        ("31W * *", "01-30 03-31 05-29"),
        ("* * tue#1", "01-06 02-03 03-03 04-07"),
        ("* * 7#5", "03-29 05-31"),
        ("* * friL", "01-30 02-27 03-27 04-24"),
        ("13 * +fri", "02-13 03-13 11-13"),
        ("13 * |fri", "01-02 01-09 01-13 01-16"),
    ],
)
def test_days_of_the_month_by_rule(days, expected):
    found = ticks(Cron(f"0 9 {days}"), count=len(expected.split()))
    assert " ".join(f"{tick:%m-%d}" for tick in found) == expected


@pytest.mark.parametrize(("days", "both", "either"), [("1-7 * tue", 12, 124), ("13 * 5", 3, 61)])
def test_two_day_fields_are_refused_with_a_spelling_for_each_meaning(days, both, either):
    with pytest.raises(InvalidInput, match="ambiguous") as refusal:
        Cron(f"0 9 {days}")
    spellings = str(refusal.value).split("'")[3::2]
    in_a_year = [sum(t.year == 2026 for t in ticks(Cron(s), count=130)) for s in spellings]
    assert in_a_year == [both, either]


def test_a_stored_schedule_with_two_day_fields_keeps_its_meaning():
    spec = Schedule("report", Cron("@daily"), Spec("report"), "{}").encode_spec()
    schedule = Schedule.decode("report", '["0 9 1-7 * tue", "UTC"]', spec, "{}", 0)
    assert schedule.describe_timing() == "0 9 1-7 * tue (UTC)"
    assert ticks(schedule.timing) == ticks(Cron("0 9 1-7 * |tue"))


def test_utc_needs_no_zone_database():
    code = (
        "import sys; sys.modules['tzdata'] = None\n"
        "from pgqueue.model.cron import Cron; assert Cron('@daily', 'utc').tz == 'UTC'"
    )
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"PYTHONTZPATH": ""}, check=True)


@pytest.mark.parametrize(
    ("text", "expression", "tz"),
    [
        ("0 0 * * * UTC", "0 0 * * *", "UTC"),
        ("CRON_TZ=Europe/London 0 9 * * *", "0 9 * * *", "Europe/London"),
        ("TZ='Asia/Tokyo' @daily", "@daily", "Asia/Tokyo"),
        ("0, 30 9 * * MON america/new_york", "0,30 9 * * mon", "America/New_York"),
        ("@weekly CET", "@weekly", "CET"),
    ],
)
def test_the_zone_can_be_in_the_text(text, expression, tz):
    for cron in (Cron(text), Cron(text, tz)):
        assert (cron.expression, cron.tz) == (expression, tz)
        assert cron.next_after(START) == Cron(expression, tz).next_after(START)


@pytest.mark.parametrize(
    ("text", "tz", "problem"),
    [
        ("0 9 * * * Europe/London", "Asia/Tokyo", "give only one"),
        ("0 9 * * * Mars/Base", "UTC", "unknown time zone"),
        ("CRON_TZ= 0 9 * * *", "UTC", "unknown time zone"),
        ("0 0 9 * * mon", "UTC", "no seconds or year"),
    ],
)
def test_a_wrong_zone_in_the_text_is_named(text, tz, problem):
    with pytest.raises(InvalidInput, match=problem):
        Cron(text, tz)


def test_another_package_named_crontab_is_named(tmp_path):
    (tmp_path / "crontab.py").touch()
    code = (
        f"import sys; sys.path.insert(0, {str(tmp_path)!r}); import pgqueue;"
        "pgqueue.Mux().cron('@daily', pgqueue.Request('report'))"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip uninstall crontab" in result.stderr
