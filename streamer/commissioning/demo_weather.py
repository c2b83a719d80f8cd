"""The demo's weather: one wind field, which its turbines measure and its weather feed forecasts."""

import numpy as np

from streamer.core.times import DAY, HOUR
from streamer.kinds.random_processes import ComplexArray, FloatArray, simulate_ar1, smooth_exponentially

MINUTE = 60
SIMULATED_MINUTES = 100_000  # the weather repeats after this
SEED = 6
PREVAILING_WIND_M_S = 7.5 * np.exp(1j * np.radians(245))  # a wind's argument is the direction that it blows from
TRAVEL_MINUTES = 2  # from one turbine to the next
TURBULENCE_INTENSITY = 0.07
RUN_HOURS = 48


class DemoWeather:
    """Winds are complex numbers, in m/s, at one-minute steps from `first_time`."""

    def __init__(self, first_time: float, turbine_count: int) -> None:
        self._first_time = first_time
        self._random = np.random.default_rng(SEED)
        self._synoptic = PREVAILING_WIND_M_S + self._simulate_vector(3.6, DAY) + self._simulate_vector(1.2, 5 * HOUR)
        site_wind = self._synoptic + self._simulate_vector(0.8, HOUR)
        self._turbine_winds = [
            np.roll(site_wind, TRAVEL_MINUTES * index) * (1 + self._simulate_vector(TURBULENCE_INTENSITY, 4 * MINUTE))
            for index in range(turbine_count)
        ]

    def get_wind(self, turbine_index: int, times: FloatArray) -> ComplexArray:
        return np.asarray(self._turbine_winds[turbine_index][self._get_indices(times)])

    def build_run(self, issued: float) -> dict[str, object]:
        """Return a weather message. It has the synoptic wind, with an error that grows with the lead."""
        hours = np.arange(RUN_HOURS + 1)
        times = issued + HOUR * hours
        error = self._simulate_vector(1, 6 * HOUR, len(hours), HOUR) * (0.5 + hours / RUN_HOURS)
        winds = self._synoptic[self._get_indices(times)] + error
        forecast = [{"time": time, **describe_wind(wind)} for time, wind in zip(times.tolist(), winds, strict=True)]
        return {"issued": issued, "forecast": forecast}

    def _get_indices(self, times: FloatArray) -> np.ndarray:
        return ((times - self._first_time) // MINUTE).astype(np.int64) % SIMULATED_MINUTES

    def _simulate_vector(
        self, deviation: float, time_constant_s: float, count: int = SIMULATED_MINUTES, step_s: float = MINUTE
    ) -> ComplexArray:
        steps = time_constant_s / step_s
        real, imaginary = (smooth_exponentially(simulate_ar1(self._random, count, steps), steps / 8) for _ in range(2))
        return np.asarray(deviation * (real + 1j * imaginary))


def describe_wind(wind: complex) -> dict[str, float]:
    direction = round(float(np.degrees(np.angle(wind))), 1) % 360
    return {"wind_speed": round(float(abs(wind)), 2), "wind_direction": round(direction, 1)}
