"""Unit spellings, unit conversion and missing-value markers."""

import math
import re
import struct
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from streamer.core.signals import SIGNALS


class Unit(NamedTuple):
    """`value * factor + shift` is in the signal's canonical unit."""

    factor: float = 1.0
    shift: float = 0.0


class Conversion(NamedTuple):
    """`raw * factor + shift` is in the signal's canonical unit."""

    factor: float
    shift: float
    missing_values: frozenset[float]  # raw numbers that mark a missing value
    wraps: bool  # whether to reduce the result modulo 360; inputs beyond 360 are left for the range check


# By canonical unit. A general units library would read mb as millibarn, C as coulomb and kt as kilotonne.
_SPELLINGS = {
    "m/s": {
        "m/s mps ms ms-1 m/sec meter/second meter/sec": Unit(),
        "km/h kmh kph kmph km/hr kmh-1 kilometer/hour": Unit(1 / 3.6),
        "mph mi/h mi/hr mile/hour": Unit(0.44704),
        "kn kt kts knot": Unit(1852 / 3600),
        "ft/s fps feet/second": Unit(0.3048),
        "cm/s": Unit(0.01),
    },
    "deg": {"deg degt degn degtrue grad": Unit(), "rad radian": Unit(180 / math.pi)},  # Grad is German for degree
    "kW": {
        "kW kilowatt": Unit(),
        "W watt": Unit(1e-3),
        "MW megawatt": Unit(1e3),
        "GW gigawatt": Unit(1e6),
        "milliwatt": Unit(1e-6),
    },
    "m": {
        "m meter": Unit(),
        "cm centimeter": Unit(0.01),
        "mm millimeter": Unit(0.001),
        "ft feet foot": Unit(0.3048),
        "in inch inches": Unit(0.0254),
    },
    "degC": {
        "degC c cel celsius celcius degcelsius oc gradc deg": Unit(),
        "degF f fahrenheit degfahrenheit": Unit(5 / 9, -160 / 9),
        "K kelvin degk": Unit(1, -273.15),
    },
    "hPa": {
        "hPa mb mbar millibar hectopascal": Unit(),
        "Pa pascal": Unit(0.01),
        "kPa kilopascal": Unit(10),
        "bar": Unit(1000),
        "inHg": Unit(33.86389),
        "mmHg torr": Unit(1.333224),
        "psi": Unit(68.94757),
        "atm": Unit(1013.25),
    },
    "flag": {"flag bit bool boolean": Unit()},
    "count": {"count": Unit()},
}
_UNITS = {
    base: {spelling.lower(): unit for spellings, unit in table.items() for spelling in spellings.split()}
    for base, table in _SPELLINGS.items()
}
_OTHER_UNITS = {"kwh", "mwh", "gwh", "wh", "kvar", "mvar", "kva", "mva", "%", "rpm", "hz", "pu", "ma", "mv", "bft"}
_REWRITES = [("°", "deg"), ("degrees", "deg"), ("degree", "deg"), ("metre", "meter"), ("per", "/"), ("\u2212", "-")]

FLAG_WORDS = {"true": 1.0, "on": 1.0, "yes": 1.0, "false": 0.0, "off": 0.0, "no": 0.0}
_COMPASS_ROSE = ("n", "nne", "ne", "ene", "e", "ese", "se", "sse", "s", "ssw", "sw", "wsw", "w", "wnw", "nw", "nnw")
_COMPASS_POINTS = {point: 22.5 * index for index, point in enumerate(_COMPASS_ROSE)}
_NO_DIRECTION_WORDS = dict.fromkeys(("calm", "vrb", "var", "variable"), math.nan)

MISSING_WORDS = frozenset([
    "", "-", "--", "---", "----", "\u2013", "\u2014", "?", ".", "*", "//", "///", "\\n", "m", "mm",
    "na", "n/a", "n.a.", "nd", "nan", "-nan", "<na>", "null", "none", "nil", "missing", "no data", "nodata",
    "unknown", "undefined", "unavailable", "invalid", "bad", "err", "error",
    "#n/a", "#nv", "#value!", "#div/0!", "#ref!", "#num!", "#name?", "#null!",
])  # fmt: skip
_UNCONDITIONAL_MARKERS = (
    -999.9, -999.99, -6999, -7999, -9999, -9999.9, -9999.99, -32767, -32768, -99999, -999999,
    -(2**31), 2**31 - 1, 2**32 - 1,
)  # fmt: skip
# These mark a missing value only where the converted number is outside the signal's plausible range.
_CONDITIONAL_MARKERS = (
    -99, -99.9, -99.99, -99.999, 99, 99.9, 99.99, 999, 999.9, 999.99, 6999, 7999, 9999, 9999.9, 99999, 999999,
)  # fmt: skip
_REGISTER_LIMITS = (999999999, 32767, 3276.7, 327.67, -3276.8, -327.68, 65535, 6553.5, 655.35)
_VARIABLE_DIRECTION_MARKER = 990
# Narrower than the valid ranges: 99 ft is a possible level, but is far more often a marker.
_PLAUSIBLE_RANGES = {"m/s": (0, 50), "m": (-20, 20), "degC": (-70, 70), "kW": (-3000, 1e8)}


def _normalize_spelling(spelling: str) -> str:
    text = unicodedata.normalize("NFKC", re.sub(r"\bmW\b", "milliwatt", spelling).replace("º", "°")).lower()
    for old, new in _REWRITES:
        text = text.replace(old, new)
    return re.sub(r"(?<=meter)s|(?<=mile)s|[\s_^*.·()\[\]]", "", text)


def find_unit(signal: str, spelling: str) -> Unit | None:
    """Return the unit of `signal` that `spelling` names, in the singular or plural, or None."""
    units, text = _UNITS[SIGNALS[signal].unit], _normalize_spelling(spelling)
    return units.get(text) or (units.get(text.removesuffix("s")) if len(text) > 3 else None)


def is_unit(spelling: str) -> bool:
    """Return whether `spelling` is a unit of any quantity."""
    return _normalize_spelling(spelling) in _OTHER_UNITS or any(find_unit(signal, spelling) for signal in SIGNALS)


def require_unit(signal: str, spelling: str) -> Unit:
    """Like `find_unit`, but raise a ValueError that lists the supported units."""
    if unit := find_unit(signal, spelling):
        return unit
    supported = ", ".join(spellings.split()[0] for spellings in _SPELLINGS[SIGNALS[signal].unit])
    raise ValueError(f"{spelling[:40]!r} is not a unit of {signal}, which takes {supported}")


def make_conversion(signal: str, unit: Unit, scale: float, offset: float, markers: Iterable[float]) -> Conversion:
    """Combine a unit and a calibration into one conversion.

    Args:
        scale: multiplies a raw number to give a value in `unit`.
        offset: is then added, in the signal's canonical unit.
        markers: raw numbers that mean a missing value, in addition to the built-in ones.
    """
    factor, shift = unit.factor * scale, unit.shift + offset
    base_unit, low, high, is_angle = SIGNALS[signal]
    low, high = _PLAUSIBLE_RANGES.get(base_unit, (low, high))
    wraps = bool(offset) and is_angle and low == 0
    if wraps:
        low, high = shift - 360, shift + 360
    candidates = [*_CONDITIONAL_MARKERS, *_REGISTER_LIMITS, *([_VARIABLE_DIRECTION_MARKER] if is_angle else [])]
    candidates += [round(marker / scale, 6) for marker in _CONDITIONAL_MARKERS]  # 9900 hundredths of a foot
    # 999 is a missing-value marker for a direction, but a valid pressure or power.
    missing = {raw for raw in candidates if not low <= raw * factor + shift <= high}
    if abs(factor) > 0.001 and signal != "cable_twist":  # -999 mm is an ordinary low water
        missing.add(-999)
    missing.update(_UNCONDITIONAL_MARKERS, markers)
    return Conversion(factor, shift, frozenset().union(*map(_list_float32_forms, missing)), wraps)


@lru_cache(maxsize=1024)
def _list_float32_forms(marker: float) -> frozenset[float]:
    """Return `marker`, and its float32 value as printed with 8 to 17 digits, such as -999.90002."""
    [single] = struct.unpack("f", struct.pack("f", marker)) if abs(marker) < 1e38 else [marker]
    return frozenset([float(marker), *(float(f"{single:.{digit_count}g}") for digit_count in range(8, 18))])


def get_value_words(signal: str) -> dict[str, float]:
    """Return the lower-case words that stand for a value of `signal`, in its canonical unit. NaN means no value."""
    if signal in ("wind_direction", "nacelle_position"):
        return _COMPASS_POINTS | _NO_DIRECTION_WORDS
    if signal == "wind_speed":
        return {"calm": 0.0}
    return FLAG_WORDS if SIGNALS[signal].unit == "flag" else {}
