import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer.core.times import format_duration, format_time, parse_duration, parse_time


@pytest.mark.parametrize(
    ("text", "expected"), [("10min", 600), (" 1.5 Hours ", 5400), ("2m", 120), ("1 day", 86400), ("0s", 0)]
)
def test_durations_are_parsed(text, expected):
    assert parse_duration(text) == expected


@pytest.mark.parametrize("text", ["", "10", "min", "-1s", "1e3s", "1 week", "1h30min"])
def test_invalid_durations_are_rejected(text):
    with pytest.raises(ValueError, match="a number and a unit"):
        parse_duration(text)


@pytest.mark.parametrize(
    ("seconds", "expected"), [(0, "0s"), (0.5, "0.5s"), (90, "90s"), (5400, "90min"), (7200, "2h")]
)
def test_durations_are_formatted_in_the_largest_exact_unit(seconds, expected):
    assert format_duration(seconds) == expected


@pytest.mark.parametrize("text", ["2024-01-01T00:00:00Z", "2024-01-01 00:00", "2024-01-01T01:00+01:00"])
def test_timestamps_default_to_utc(text):
    assert parse_time(text) == 1_704_067_200


@given(st.integers(0, 2**32))
def test_timestamps_round_trip(seconds):
    assert parse_time(format_time(seconds)) == seconds
