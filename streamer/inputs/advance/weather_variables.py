"""Selection and unit conversion of the variables in a weather run."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamer.core.errors import BadMessage
from streamer.core.signals import SIGNALS
from streamer.core.weather import WEATHER_SIGNALS
from streamer.inputs.names import find_signal, find_unit_in_name
from streamer.inputs.units import Unit, require_unit

HUB_HEIGHT_M, SURFACE_HEIGHT_M = 100.0, 10.0

# Open-Meteo appends the model's name to each variable when a request lists several models.
_NAME_WITH_HEIGHT = re.compile(r"(wind_?speed|wind_?direction|temperature)_(\d{1,4})m(?!_(?:max|min)\b)(?:_\w+)?")
_SEA_LEVEL_PRESSURE = re.compile(r"air_pressure_at_sea_level|pressure_msl(?:_\w+)?")
_ALIASES = {"wind_from_direction": "wind_direction", "surface_pressure": "pressure"}
_UNIT_ALIASES = {"mp/h": "mph"}


class Variable(NamedTuple):
    name: str
    signal: str
    mismatch: float  # of a signal's variables, the one with the lowest is used


def identify_variable(name: str, height_m: float) -> Variable | None:
    """Return the weather signal that `name` holds, or None."""
    if match := _NAME_WITH_HEIGHT.fullmatch(name):
        return Variable(name, str(find_signal(match[1])), abs(math.log(max(int(match[2]), 1) / height_m)))
    if _SEA_LEVEL_PRESSURE.fullmatch(name):
        return Variable(name, "pressure", -1)
    signal = _ALIASES.get(name) or find_signal(name)
    return Variable(name, signal, 0) if signal and signal in WEATHER_SIGNALS else None


def select_signals(
    columns: Mapping[str, Sequence[float | None] | NDArray[np.float64]], units: Mapping[str, str], height_m: float
) -> dict[str, NDArray[np.float64]]:
    """Return each signal's best column that has a valid value, in the units of SIGNALS. Raises BadMessage."""
    variables = filter(None, (identify_variable(name, height_m) for name in columns))
    selected: dict[str, NDArray[np.float64]] = {}
    for variable in sorted(variables, key=lambda variable: variable.mismatch):
        raw_values = np.array(columns[variable.name], np.float64)
        if variable.signal in selected or np.isnan(raw_values).all():
            continue
        unit, signal = _find_unit(variable, units), SIGNALS[variable.signal]
        with np.errstate(over="ignore"):
            values = raw_values * unit.factor + unit.shift
        if (is_valid := (values >= signal.low) & (values <= signal.high)).any():
            selected[variable.signal] = np.where(is_valid, values, np.nan)
    if not selected:
        expected, found = ", ".join(WEATHER_SIGNALS), ", ".join(columns) or "nothing"
        raise BadMessage("no_signal", f"expected a valid value of one of {expected}; found {found:.200}")
    return selected


def _find_unit(variable: Variable, units: Mapping[str, str]) -> Unit:
    spelling = units.get(variable.name) or find_unit_in_name(variable.signal, variable.name)
    try:
        return require_unit(variable.signal, _UNIT_ALIASES.get(spelling, spelling)) if spelling else Unit()
    except ValueError as error:
        raise BadMessage("shape", str(error)) from None
