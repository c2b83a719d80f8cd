"""Power from forecast wind: a power curve that varies with the direction, the hour and the wind nearby."""

import numpy as np

from streamer.core.times import DAY
from streamer.engine.kind import Array
from streamer.engine.sites.features import Prior, SiteFeatures, Weather
from streamer.kinds.array_operations import zero_fill
from streamer.kinds.weather_filters import smooth_series

# Each filter is a centre and a width, in hours. The first gives the main speed; the others hedge its timing.
SPEED_FILTERS = ((0, 1), (0, 0.3), (-2, 0.7), (2, 0.7), (-4, 1.5), (4, 1.5), (0, 8))
# Each ramp rises from 0 to 1 between two knots, in m/s. The knots suit a forecast for any height.
FINE_KNOTS = np.array([0, 2, 3, 4, 5, 6, 7, 8, 9.5, 11, 13, 16, 22, 28], np.float32)
COARSE_KNOTS = np.array([1, 4, 7, 11], np.float32)
TYPICAL_CURVE = np.array([0, 0.01, 0.03, 0.08, 0.16, 0.27, 0.4, 0.53, 0.7, 0.82, 0.9, 0.92, 0.9, 0.6])  # at FINE_KNOTS
DIRECTION_HARMONICS, DAILY_HARMONICS = 4, 2
# Prior strengths, in hours.
CURVE_STRENGTH, TIMING_STRENGTH, MODULATION_STRENGTH, NEIGHBOUR_STRENGTH = 3, 5, 50, 10


class PowerSiteFeatures(SiteFeatures):
    anomaly_limits = (-0.1, 1.2)
    curve_limits = (0, 1)
    has_total = True

    def __init__(self, step: float, horizon: int) -> None:
        self._step, self._horizon = step, horizon

    def get_scales(self, covariates: Array) -> Array:
        """Return the stored peak in kW."""
        return covariates

    def get_references(self, covariates: Array) -> Array:
        return np.zeros((len(covariates), 1 + self._horizon), np.float32)

    def summarize_weather(self, weather: Weather) -> Array:
        return _compress_speed(smooth_series(zero_fill(weather.speed), self._step, SPEED_FILTERS[:1])[..., 0])

    def build_curve_regressors(self, weather: Weather, slots: Array, neighbour_differences: Array) -> Array:
        speeds = smooth_series(zero_fill(weather.speed), self._step, SPEED_FILTERS)
        speed, loads = speeds[..., :1], _compress_speed(speeds)
        constant = np.ones_like(speed)
        direction = zero_fill(weather.direction_cosine) + 1j * zero_fill(weather.direction_sine)
        direction_waves = _build_harmonics(direction, DIRECTION_HARMONICS)
        day_phasors = np.exp(2j * np.pi * (slots * self._step % DAY / DAY)).astype(np.complex64)
        daily_waves = _build_harmonics(np.broadcast_to(day_phasors, direction.shape), DAILY_HARMONICS)
        waves = np.concatenate(
            [direction_waves, daily_waves, _multiply(direction_waves[..., :2], daily_waves[..., :2])], -1
        )
        first_waves = np.concatenate([constant, direction_waves[..., :2]], -1)
        columns = [
            constant,
            _build_ramps(speed, FINE_KNOTS),
            _multiply(loads[..., 1:] - loads[..., :1], first_waves),
            _multiply(np.concatenate([constant, _build_ramps(speed, COARSE_KNOTS)], -1), waves),
            _multiply(neighbour_differences.swapaxes(1, 2), first_waves),
        ]
        return np.concatenate(columns, -1, dtype=np.float32)

    def build_curve_prior(self, group_count: int) -> Prior:
        wave_count = 2 * (DIRECTION_HARMONICS + DAILY_HARMONICS) + 4
        strength = np.repeat(
            np.array([CURVE_STRENGTH, TIMING_STRENGTH, MODULATION_STRENGTH, NEIGHBOUR_STRENGTH], np.float32),
            [len(FINE_KNOTS), 3 * (len(SPEED_FILTERS) - 1), len(COARSE_KNOTS) * wave_count, 3 * group_count],
        )
        mean = np.zeros_like(strength)
        mean[: len(FINE_KNOTS)] = np.diff(TYPICAL_CURVE, prepend=0)
        return Prior(mean, strength)


def _compress_speed(speed: Array) -> Array:
    """Map m/s to a sigmoid from 0 to 1 that is wider than any one power curve."""
    squares = speed * speed
    cubes = squares * speed
    compressed: Array = cubes / (cubes + 7**3)
    return compressed


def _build_ramps(speed: Array, knots: Array) -> Array:
    """Return [R, T, len(knots) - 1] for `speed`, [R, T, 1]."""
    ramps: Array = ((speed - knots[:-1]) / np.diff(knots)).clip(0, 1)
    return ramps


def _build_harmonics(phasors: Array, count: int) -> Array:
    """Return [R, T, 2 * count]: the cosine and the sine of each harmonic of `phasors`, [R, T]."""
    powers = np.cumprod(np.repeat(phasors[..., None], count, -1), -1, dtype=np.complex64)
    return powers.view(np.float32)


def _multiply(left: Array, right: Array) -> Array:
    """Return the product of each column of `left` with each column of `right`."""
    products: Array = left[..., None] * right[..., None, :]
    return products.reshape(*products.shape[:2], -1)
