"""The supported sensor signals, and the reading type."""

from typing import NamedTuple

import msgspec


class Signal(NamedTuple):
    """A signal's unit and valid range."""

    unit: str
    low: float
    high: float
    angle: bool = False


# The ranges are physical limits, not typical values, so that real extremes pass validation.
SIGNALS = {
    "wind_speed": Signal("m/s", 0, 120),
    "wind_direction": Signal("deg", 0, 360, angle=True),
    "nacelle_position": Signal("deg", 0, 360, angle=True),
    "vane_angle": Signal("deg", -180, 360, angle=True),  # wind direction, clockwise from the nacelle
    "cable_twist": Signal("deg", -3600, 3600),  # clockwise from untwisted
    "power": Signal("kW", -1e6, 1e9),
    "available": Signal("flag", 0, 1),
    "curtailed": Signal("flag", 0, 1),
    "level": Signal("m", -50, 50),
    "basin_level": Signal("m", -50, 50),
    "turbines_in_service": Signal("count", 0, 1000),
    "temperature": Signal("degC", -90, 70),
    "pressure": Signal("hPa", 500, 1100),
}


class Reading(msgspec.Struct, array_like=True, gc=False):
    """The values that one asset reported at one time, in the units of SIGNALS."""

    asset: str
    time: float  # seconds since the epoch
    values: dict[str, float]  # NaN marks a value that was reported but is unusable
    stamped: bool = True  # False when `time` is the arrival time
    held: bool = False  # repeated by the decoder for a report-by-exception sensor; exempt from stuck detection


def wrap_degrees[Angle](degrees: Angle) -> Angle:
    """Return the equivalent angle in [-180, 180), for a number or an array."""
    return (degrees + 180) % 360 - 180  # type: ignore[operator, return-value]
