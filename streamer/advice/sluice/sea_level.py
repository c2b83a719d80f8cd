"""The instantaneous sea level, from slot means, their forecasts and the astronomical tide."""

import numpy as np

from streamer.core.times import HOUR
from streamer.engine.kind import Array, Curve

_KNOT_SPACING_S = 900  # harmonics are expensive to evaluate, and smooth at this spacing
_SURGE_DECAY_S = 18 * HOUR  # the residual's time constant beyond the forecast horizon
_CUBIC_POINT_COUNT = 4


def build_cubic_curve(times: Array, levels: Array) -> Curve:
    """Return the Lagrange cubic through the four nearest points, which is constant outside `times`."""
    point_count = min(_CUBIC_POINT_COUNT, len(times))

    def evaluate_curve(query_times: Array) -> Array:
        query_times = np.clip(query_times, times[0], times[-1])
        first_index = np.clip(np.searchsorted(times, query_times) - point_count // 2, 0, len(times) - point_count)
        point_times = [times[first_index + i] for i in range(point_count)]
        total = np.zeros(query_times.shape)
        for i in range(point_count):
            term = levels[first_index + i]
            for j in range(point_count):
                if j != i:
                    term = term * (query_times - point_times[j]) / (point_times[i] - point_times[j])
            total += term
        return total

    return evaluate_curve


def build_sea_curve(
    astronomical_tide: Curve,
    slot_times: Array,
    slot_levels_m: Array,
    step_s: float,
    lag_s: float,
    period: tuple[float, float],
) -> Curve:
    """Return the sea level over `period`, from slot means at the mean times of their readings."""
    start, end = period
    knot_times = _KNOT_SPACING_S * np.arange(start // _KNOT_SPACING_S - 2, end // _KNOT_SPACING_S + 4)
    # Interpolate the residual, which varies far more slowly than the level.
    residuals_m = build_cubic_curve(slot_times, slot_levels_m - astronomical_tide(slot_times))(knot_times)
    decay = np.exp(-np.maximum(knot_times - slot_times[-1], 0) / _SURGE_DECAY_S)
    levels_m = astronomical_tide(knot_times) + residuals_m * decay
    # A slot mean differs from the level by the curvature times half the variance of its readings' times.
    time_variance_s2 = lag_s * (step_s - lag_s) / 3
    levels_m[1:-1] -= time_variance_s2 / 2 * np.diff(levels_m, 2) / _KNOT_SPACING_S**2
    return build_cubic_curve(knot_times, levels_m)
