import math

import pytest

from streamer.rendering.cells import format_age, format_cell, format_time_span


@pytest.mark.parametrize(
    ("seconds", "expected"),
    [(0, "0 s"), (0.5, "0.5 s"), (90, "1 min 30 s"), (17_280, "4 h 48 min"), (90_000, "1 d 1 h")],
)
def test_time_span_uses_mixed_units(seconds, expected):
    assert format_time_span(seconds) == expected


@pytest.mark.parametrize(("seconds", "expected"), [(0, "0 s ago"), (5400, "90 min ago"), (-7200, "2 h ahead")])
def test_age_uses_the_largest_unit_that_fits_twice(seconds, expected):
    assert format_age(seconds) == expected


@pytest.mark.parametrize(
    ("value", "expected"),
    [(None, "-"), (math.nan, "-"), (12_345.6, "12,346"), (0.123456, "0.1235"), ({"a": [1, 2.0]}, "a 1, 2")],
)
def test_cell_format(value, expected):
    assert format_cell(value) == expected
