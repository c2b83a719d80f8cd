"""Converts published constants between two conventions, for the constituents in which they differ.

NOAA defines its constants by Schureman's arguments and node factors (Special Publication 98), and UTide uses
Foreman's. For M1 and MF their ratio varies over the 18.6-year nodal cycle, so the conversion depends on the date.
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyval

from streamer.core.times import DAY

_J2000_S, _CENTURY_S = 946_728_000, 36_525 * DAY
_OBLIQUITY, _LUNAR_INCLINATION = np.radians([23.452, 5.145])
# NOAA takes M1's u at mid-year, and also includes the perigee in its speed, which adds half a year of that motion.
_M1_ADVANCE = np.radians(20.3)
# Mean longitudes in degrees, as polynomials in Julian centuries since J2000.
_LONGITUDES = {
    "moon": (218.3165, 481_267.8812),
    "sun": (280.4665, 36_000.7698),
    "lunar_perigee": (83.3532, 4069.0137),
    "solar_perigee": (282.9373, 1.7195),
    "node": (125.0445, -1934.1363),
}


class _LunarOrbit(NamedTuple):
    """Schureman's I, xi and nu, in radians."""

    inclination: float  # to the equator
    xi: float  # the longitude, in the orbit, of its intersection with the equator
    nu: float  # the right ascension of that intersection


def compute_phasors(time: float) -> dict[str, complex]:
    """Return f * exp(i * (V + u)) at `time`, in epoch seconds, by UTide's name of each constituent."""
    centuries = (time - _J2000_S) / _CENTURY_S
    moon, sun, lunar_perigee, solar_perigee, node = (np.radians(polyval(centuries, c)) for c in _LONGITUDES.values())
    hour_angle = 2 * np.pi * (time % DAY / DAY) + np.pi
    inclination, xi, nu = _compute_lunar_orbit(node)

    o1_factor = np.sin(inclination) * np.cos(inclination / 2) ** 2 / 0.3800
    m1_factor = o1_factor * np.sqrt(2.310 + 1.435 * np.cos(2 * (lunar_perigee - xi)))
    m1_angle = np.arctan2(0.483 * np.sin(lunar_perigee - xi), np.cos(lunar_perigee - xi))
    return {
        "S1": np.exp(1j * hour_angle),
        "R2": np.exp(1j * (2 * hour_angle + sun - solar_perigee + np.pi)),
        "MF": np.sin(inclination) ** 2 / 0.1578 * np.exp(2j * (moon - xi)),
        "NO1": m1_factor * np.exp(1j * (hour_angle - moon + sun - np.pi / 2 + xi - nu + m1_angle + _M1_ADVANCE)),
    }


def _compute_lunar_orbit(node: float) -> _LunarOrbit:
    sine_product = np.sin(_OBLIQUITY) * np.sin(_LUNAR_INCLINATION)
    inclination = np.arccos(np.cos(_OBLIQUITY) * np.cos(_LUNAR_INCLINATION) - sine_product * np.cos(node))
    nu = np.arcsin(np.sin(_LUNAR_INCLINATION) * np.sin(node) / np.sin(inclination))
    arc_sine = np.sin(_OBLIQUITY) * np.sin(node) / np.sin(inclination)
    arc_cosine = np.cos(node) * np.cos(nu) + np.sin(node) * np.sin(nu) * np.cos(_OBLIQUITY)
    return _LunarOrbit(inclination, node - np.arctan2(arc_sine, arc_cosine), nu)
