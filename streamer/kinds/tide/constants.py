"""NOAA's published harmonic constants, under UTide's names."""

import re
from pathlib import Path

import msgspec

from streamer.core.errors import UserError
lazy from streamer.kinds.tide.harmonics import NAMES

METRES_PER_UNIT = {"meters": 1.0, "metres": 1.0, "metric": 1.0, "feet": 0.3048, "english": 0.3048}
UTIDE_NAMES = {"LAM2": "LDA2", "RHO": "RHO1", "M1": "NO1", "2MK3": "MO3"}
# NOAA follows Schureman and UTide follows Foreman. schureman.py converts the differences that vary with the date.
PHASE_OFFSETS_DEGREES = {"SA": -283.4}


class _Constituent(msgspec.Struct):
    name: str
    amplitude: float
    phase_GMT: float | None = None
    phase: float | None = None


class _ConstantsFile(msgspec.Struct):
    units: str = "meters"
    HarmonicConstituents: list[_Constituent] = []
    harmonic_constituents: list[_Constituent] = []


def read_constants(path: Path) -> dict[str, tuple[float, float]]:
    """Read each constituent's amplitude in metres and Greenwich phase lag in degrees from NOAA's harcon.json."""
    try:
        file = msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=_ConstantsFile)
    except (OSError, ValueError, RecursionError) as error:
        raise UserError(f"cannot read the harmonic constants in {path}: {error}") from None
    if file.units.lower() not in METRES_PER_UNIT:
        raise UserError(f"{path}: units = {file.units!r}; download the constants in meters or feet")
    constants = {}
    for constituent in file.HarmonicConstituents or file.harmonic_constituents:
        noaa_name = re.sub(r"\s", "", constituent.name).upper()
        name = UTIDE_NAMES.get(noaa_name, noaa_name)
        if name not in NAMES:
            continue  # the linear expert absorbs the few rare constituents that UTide lacks
        phase = constituent.phase if constituent.phase_GMT is None else constituent.phase_GMT
        if phase is None:
            raise UserError(f"{path}: {constituent.name} has no phase_GMT; local phases cannot be used")
        amplitude_m = constituent.amplitude * METRES_PER_UNIT[file.units.lower()]
        constants[name] = (amplitude_m, phase + PHASE_OFFSETS_DEGREES.get(name, 0))
    if not constants:
        raise UserError(f"{path} lists no known constituent under HarmonicConstituents; use NOAA's harcon.json")
    return constants
