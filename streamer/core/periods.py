"""An asset's schedule and its periods."""

from typing import NamedTuple

import msgspec

SCHEDULE_FIELDS = ("price", "turbines_in_service", "available_kw")


class Period(msgspec.Struct, array_like=True, gc=False):
    """It covers the times `start <= t < end`, in epoch seconds."""

    start: float
    end: float
    values: dict[str, float]  # by field; NaN clears the value that an earlier period set


class Schedule(NamedTuple):
    asset: str  # or ALL_ASSETS
    periods: list[Period]
