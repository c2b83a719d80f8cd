"""The next high and low waters of a tide forecast."""

import numpy as np

from streamer.core.times import HOUR
from streamer.engine.forecasts import Forecasts
from streamer.engine.kind import VALUE, Extremum

SEARCH_SPAN_S = 26 * HOUR  # includes both extrema of a diurnal tide
GRID_STEP_S = 600
MIN_RANGE_M = 0.02  # consecutive extrema that differ by less are both dropped
_GRID_OFFSETS_S = np.arange(-GRID_STEP_S, SEARCH_SPAN_S + GRID_STEP_S, GRID_STEP_S, dtype=float)


def find_extrema(forecasts: Forecasts, index: int, step: float) -> list[Extremum]:
    """Return the extrema of forecast `index`, with times rounded to the minute.

    The residual is interpolated between leads, held constant beyond them, and added to the astronomical tide.
    """
    assert forecasts.astronomical is not None
    origin, tide = float(forecasts.origins[index]), forecasts.curves[index]
    residuals = forecasts.values[index, 0, VALUE] - forecasts.astronomical[index]
    lead_offsets_s = step * np.arange(1, len(residuals) + 1) - forecasts.lags[index]
    times = origin + _GRID_OFFSETS_S
    levels = tide(times) + np.interp(_GRID_OFFSETS_S, lead_offsets_s, residuals)
    slopes = levels[1:] - levels[:-1]
    is_rising = slopes > 0

    extrema: list[Extremum] = []
    for point in (1 + np.flatnonzero(is_rising[:-1] != is_rising[1:])).tolist():
        # Refine the grid point to the vertex of the parabola through it and its neighbours.
        before, after = slopes.item(point - 1), slopes.item(point)
        shift = 0.5 * (before + after) / (before - after)
        time, level = times.item(point) + shift * GRID_STEP_S, levels.item(point) + 0.25 * (before + after) * shift
        if extrema and abs(level - extrema[-1].value) < MIN_RANGE_M:
            extrema.pop()
        elif time > origin:
            extrema.append(Extremum("high" if before > 0 else "low", float(round(time / 60) * 60), level))
    return extrema
