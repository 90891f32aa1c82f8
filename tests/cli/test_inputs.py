from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgqueue.cli.output import duration
from pgqueue.parsing import parse_duration, parse_size, parse_time


@pytest.mark.parametrize(
    "text",
    ["5400", "90m", " 90 MIN ", "1.5h", "1h30m", "1H30M", "1 hour, 30 minutes", "5400000ms\r\n"],
)
def test_durations(text):
    assert parse_duration(text) == 5400


@pytest.mark.parametrize(
    "text", ["", "m", "-5m", "1:30", "1,5h", "1h30", "6M", "1 month", "nan", "1e3", "9" * 400]
)
def test_unclear_durations_are_refused(text):
    with pytest.raises(ValueError, match=r"no duration|minutes or months|too long"):
        parse_duration(text)


@given(st.integers(0, 10**9))
def test_a_printed_duration_can_be_typed_back(seconds):
    assert parse_duration(duration(seconds)) == seconds


@pytest.mark.parametrize(
    "text",
    [
        "2030-01-31T08:00:00Z",
        "2030-01-31t08:00z",
        " 2030-01-31  08:00 utc\r\n",
        "2030-01-31 09:00+01:00",
        "2030-01-31 09:00:00 +0100",
        "2030-01-31 03:00:00.000-05",
        "20300131T080000Z",
        "2030-01-31 09:00 europe/rome",
    ],
)
def test_times(text):
    assert parse_time(text) == datetime(2030, 1, 31, 8, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2030-01-31 09:00", "does not say where"),
        ("2030-01-31", "does not say where"),
        ("01/02/2030 09:00Z", "year first"),
        ("2030-01-31 09.30Z", "year first"),
        ("2030-01-31 09:00 CST", "year first"),
        ("2030-01-31 09:00 PM Z", "year first"),
        ("2030-01-31+01:00", "year first"),
        ("2030-02-30 09:00Z", "year first"),
        ("2030-10-27 02:30 Europe/Rome", "clocks change"),
        ("2030-03-31 02:30 Europe/Rome", "clocks change"),
        ("2030-01-31 09:00Z Europe/Rome", "give one"),
    ],
)
def test_unclear_times_are_refused(text, message):
    with pytest.raises(ValueError, match=message):
        parse_time(text)


@pytest.mark.parametrize(
    ("text", "size"), [("500MB", 5 * 10**8), ("1.5 g", 15 * 10**8), ("512Mi", 2**29)]
)
def test_sizes(text, size):
    assert parse_size(text) == size
