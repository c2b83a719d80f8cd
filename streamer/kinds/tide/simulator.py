"""Simulated sea level at a gauge: the astronomical tide, its shallow-water overtides, surge and seiche."""

import numpy as np
from numpy.random import Generator

from streamer.core.times import HOUR
from streamer.kinds.random_processes import (
    ComplexArray,
    FloatArray,
    draw_log_uniform,
    simulate_ar1,
    smooth_exponentially,
)

# Equilibrium amplitude, relative to the largest constituent of the species, by period in hours.
SEMIDIURNAL = {12.420601: 1.0, 12.0: 0.4, 12.658348: 0.19, 11.967235: 0.11, 12.626004: 0.04, 12.871758: 0.03}
DIURNAL = {23.934470: 1.0, 25.819342: 0.71, 24.065890: 0.33, 26.868357: 0.14}
# Relative error of a harmonic fit for the semidiurnal, diurnal, terdiurnal, quarter-diurnal and sixth-diurnal species.
_FIT_ERROR_FACTORS = (1, 1.5, 4, 4, 6)


def simulate_tide(rng: Generator, times: FloatArray, amplitude: float | None = None) -> dict[str, FloatArray]:
    """Return the level and the weather of a random gauge at `times`, which are evenly spaced epoch seconds.

    `amplitude` is that of M2, in metres. The result's `predicted` stands for a harmonic prediction of the level.
    """
    count, hour = len(times), HOUR / (times[1] - times[0])
    amplitude = amplitude or draw_log_uniform(rng, 0.2, 4)
    gauge = _SimulatedGauge(rng, times, hour)
    species = gauge.simulate_species(amplitude)
    predicted = np.sum(species, axis=0).real

    storminess = np.exp(rng.uniform(0.2, 0.6) * gauge.simulate_weather(30, 200))
    onshore_wind = storminess * gauge.simulate_weather(6, 30, degrees_of_freedom=6)
    pressure = smooth_exponentially(storminess * gauge.simulate_weather(30, 100), hour * 5)
    surge = gauge.simulate_surge(onshore_wind, pressure)

    level = predicted + surge
    gauge.add_fit_errors(level, species)
    level += (
        draw_log_uniform(rng, 0.005, 0.4) * surge * hour * np.gradient(predicted) / amplitude
    )  # tide-surge coupling
    gauge.add_seiche_and_noise(level, storminess)

    alongshore_wind = storminess * simulate_ar1(rng, count, 12 * hour)
    wind = 4 * (onshore_wind + 1j * alongshore_wind) * np.exp(2j * np.pi * rng.random())
    return {
        "level": level,
        "predicted": predicted,
        "wind_speed": np.abs(wind).clip(0, 60),
        "wind_direction": np.degrees(np.angle(wind)) % 360,
        "pressure": 1013 + (8 * pressure).clip(-70, 50),
    }


class _SimulatedGauge:
    """The components of one gauge's level in metres, each of shape [count]. An hour has `hour` slots."""

    def __init__(self, rng: Generator, times: FloatArray, hour: float) -> None:
        self.rng = rng
        self.times = times
        self.count = len(times)
        self.hour = hour

    def simulate_species(self, amplitude: float) -> list[ComplexArray]:
        """Return the analytic signal of each tidal species, in the order of _FIT_ERROR_FACTORS."""
        rng = self.rng
        semidiurnal, diurnal = self._sum_constituents(SEMIDIURNAL), self._sum_constituents(DIURNAL)
        nonlinearity = draw_log_uniform(rng, 0.005, 0.12)
        species = [
            amplitude * semidiurnal,
            draw_log_uniform(rng, 0.05, 0.5) * diurnal,
            0.3 * nonlinearity * amplitude * semidiurnal * diurnal,
        ]
        for order in (2, 3):
            phasor = np.exp(2j * np.pi * rng.random())
            species.append(amplitude * nonlinearity ** (order / 2) * semidiurnal**order * phasor / order)
        return species

    def simulate_weather(
        self, min_hours: float, max_hours: float, degrees_of_freedom: float | None = None
    ) -> FloatArray:
        """Return an AR(1) process with a random time constant between `min_hours` and `max_hours`."""
        time_constant = self.hour * draw_log_uniform(self.rng, min_hours, max_hours)
        return simulate_ar1(self.rng, self.count, time_constant, degrees_of_freedom)

    def simulate_surge(self, onshore_wind: FloatArray, pressure: FloatArray) -> FloatArray:
        """Return wind set-up, the inverse barometer effect and slow drift."""
        rng, hour = self.rng, self.hour
        wind_gain = draw_log_uniform(rng, 0.02, 0.2)
        wind_setup = wind_gain * smooth_exponentially(onshore_wind, hour * draw_log_uniform(rng, 0.7, 6))
        inverse_barometer = -draw_log_uniform(rng, 0.03, 0.1) * pressure
        return wind_setup + (inverse_barometer + 0.04 * simulate_ar1(rng, self.count, 500 * hour))

    def add_fit_errors(self, level: FloatArray, species: list[ComplexArray]) -> None:
        """Add, in place, slow changes of amplitude and phase that a harmonic fit cannot predict."""
        rng = self.rng
        error = draw_log_uniform(rng, 0.004, 0.06) if rng.random() < 0.9 else draw_log_uniform(rng, 0.06, 0.7)
        for factor, signal in zip(_FIT_ERROR_FACTORS, species, strict=True):
            envelope = self._simulate_envelope(draw_log_uniform(rng, 20, 300))
            level += (signal * envelope).real * error * factor * draw_log_uniform(rng, 0.4, 2)

    def add_seiche_and_noise(self, level: FloatArray, storminess: FloatArray) -> None:
        """Add, in place, a basin's resonance and measurement noise, which both grow in storms."""
        rng = self.rng
        envelope = self._simulate_envelope(draw_log_uniform(rng, 2, 15))
        seiche = envelope * np.exp(2j * np.pi * self.times / HOUR / draw_log_uniform(rng, 0.5, 16))
        level += draw_log_uniform(rng, 0.002, 0.025) * storminess * seiche.real
        noise_std = draw_log_uniform(rng, 0.001, 0.015) * np.sqrt(storminess)
        level += noise_std * simulate_ar1(rng, self.count, 0.3 * self.hour)

    def _sum_constituents(self, constituents: dict[float, float]) -> ComplexArray:
        signals = []
        for period_hours, equilibrium_amplitude in constituents.items():
            amplitude = equilibrium_amplitude * draw_log_uniform(self.rng, 0.7, 1.3)
            signals.append(amplitude * np.exp(2j * np.pi * (self.times / HOUR / period_hours + self.rng.random())))
        return np.asarray(np.sum(signals, axis=0))

    def _simulate_envelope(self, hours: float) -> ComplexArray:
        """Return a smooth complex process with a time constant of `hours`."""
        time_constant = self.hour * hours
        real, imaginary = (
            smooth_exponentially(simulate_ar1(self.rng, self.count, time_constant), time_constant / 4) for _ in range(2)
        )
        return np.asarray(real + 1j * imaginary)
