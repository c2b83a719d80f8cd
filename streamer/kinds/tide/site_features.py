"""The surge from forecast weather: the inverse barometer effect, and wind stress with a delay of up to a day."""

import numpy as np

from streamer.engine.kind import Array
from streamer.engine.sites.features import Prior, SiteFeatures, Weather
from streamer.kinds.array_operations import zero_fill
from streamer.kinds.weather_filters import smooth_series

SCALE_M = 0.5
FILTERS = ((0, 0.7), (2, 1), (-2, 1), (-5, 1.5), (-10, 3), (-18, 4))  # each a centre and a width, in hours
REFERENCE_SPEED = 15  # m/s
REFERENCE_PRESSURE, PRESSURE_UNIT = 1013, 20  # hPa
INVERSE_BAROMETER_M_PER_HPA = -0.01
DRIVER_COUNT = 4  # pressure, two components of wind stress, and its magnitude
PRIOR_STRENGTH = 1.0  # hours


class TideSiteFeatures(SiteFeatures):
    anomaly_limits = (-8, 8)
    curve_limits = (-8, 8)

    def __init__(self, step: float, horizon: int) -> None:
        self._step, self._horizon = step, horizon

    def get_scales(self, covariates: Array) -> Array:
        return np.full(len(covariates), SCALE_M, np.float32)

    def get_references(self, covariates: Array) -> Array:
        """Return the astronomical tide in metres."""
        return covariates[:, -1 - self._horizon :]

    def summarize_weather(self, weather: Weather) -> Array:
        """Return the pressure, whose differences between gauges drive the wind over the sea between them."""
        return np.asarray((weather.pressure - REFERENCE_PRESSURE) / PRESSURE_UNIT)

    def build_curve_regressors(self, weather: Weather, slots: Array, neighbour_differences: Array) -> Array:
        stress = (weather.speed / REFERENCE_SPEED) ** 2
        drivers = [self.summarize_weather(weather), stress * weather.direction_sine, stress * weather.direction_cosine]
        columns = [smooth_series(zero_fill(driver), self._step, FILTERS) for driver in (*drivers, stress)]
        constant = np.ones((*stress.shape, 1))
        return np.concatenate([*columns, constant, neighbour_differences.swapaxes(1, 2)], -1, dtype=np.float32)

    def build_curve_prior(self, group_count: int) -> Prior:
        mean = np.zeros(DRIVER_COUNT * len(FILTERS) + 1 + group_count, np.float32)
        mean[0] = INVERSE_BAROMETER_M_PER_HPA * PRESSURE_UNIT / SCALE_M
        return Prior(mean, np.full_like(mean, PRIOR_STRENGTH))
