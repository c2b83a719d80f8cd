"""Simulated wind at a mast or on a nacelle: synoptic weather, meandering, turbulence and sensor effects.

A horizontal wind vector is a complex number. `time_scale` multiplies a site's time constants.
"""

import numpy as np
from numpy.random import Generator

from streamer.kinds.random_processes import (
    ComplexArray,
    FloatArray,
    draw_log_uniform,
    simulate_ar1,
    simulate_cascade,
    smooth_exponentially,
)


def simulate_wind(rng: Generator, count: int, mean_speed: float | None = None) -> dict[str, FloatArray]:
    """Return `count` slots, of about a minute each, at a random site. `mean_speed` is in m/s."""
    time_scale = draw_log_uniform(rng, 0.5, 2) if rng.random() < 0.8 else draw_log_uniform(rng, 0.1, 10)
    mean_speed = mean_speed or draw_log_uniform(rng, 1.5, 10)
    site = _WindSite(rng, count, time_scale)

    synoptic = mean_speed * site.simulate_synoptic_wind()
    instability = np.tanh(1.5 * simulate_ar1(rng, count, 400 * time_scale)) * rng.uniform(0, 1)
    mean_wind = synoptic + site.simulate_meandering() * np.sqrt(np.abs(synoptic) / 5 + 0.3)
    gusts = site.simulate_gusts(instability)

    magnitude = np.abs(mean_wind)
    wind = mean_wind + gusts * (mean_wind / (magnitude + 1e-9)) * (magnitude + rng.uniform(0, 0.7))
    skew = np.exp(rng.uniform(0, 0.5) * gusts.real - 0.1 * np.abs(gusts) ** 2).clip(0.5, 1.5)
    direction = np.degrees(np.angle(wind)) * rng.choice([-1, 1]) + rng.uniform(0, 360)
    return {"wind_speed": (np.abs(wind) * skew).clip(0, 70), "wind_direction": direction % 360}


def add_logger_effects(rng: Generator, site: dict[str, FloatArray]) -> dict[str, FloatArray]:
    """Return `site` with an anemometer's starting threshold and a logger's quantisation."""
    speed, direction = site["wind_speed"], site["wind_direction"]
    if rng.random() < 0.4:
        is_calm = speed < rng.uniform(0.2, 0.6)
        speed = np.where(is_calm, 0, speed)
        forward_filled = direction[np.maximum.accumulate(np.where(is_calm, 0, np.arange(len(is_calm))))]
        direction = forward_filled if rng.random() < 0.6 else np.where(is_calm, 0, direction)
    speed_resolution = rng.choice([0.01, 0.1, 0.45], p=[0.55, 0.4, 0.05])
    direction_resolution = rng.choice([0.1, 1, 10, 22.5], p=[0.5, 0.44, 0.03, 0.03])
    return {
        "wind_speed": np.round(speed / speed_resolution) * speed_resolution,
        "wind_direction": np.round(direction / direction_resolution) * direction_resolution % 360,
    }


class _WindSite:
    """The components of one site's wind, each of shape [count]."""

    def __init__(self, rng: Generator, count: int, time_scale: float) -> None:
        self.rng = rng
        self.count = count
        self.time_scale = time_scale
        self.min_modulation_slots = draw_log_uniform(rng, 6, 40) * time_scale

    def simulate_synoptic_wind(self) -> ComplexArray:
        """Return slow weather and fronts, relative to the mean speed."""
        rng, count, time_scale = self.rng, self.count, self.time_scale
        variation = self._simulate_vector(200 * time_scale, 3000 * time_scale, 0.5)
        wind = variation * rng.uniform(0.3, 0.7) + rng.uniform(0.3, 1)
        for front_start in rng.integers(count, size=rng.poisson(count / (1500 * time_scale))):
            elapsed = np.maximum(np.arange(count) - front_start, 0)
            jump = 0.3 * complex(*rng.normal(size=2))
            onset = 1 - np.exp(-elapsed / draw_log_uniform(rng, 1, 60))
            wind += jump * onset * np.exp(-elapsed / draw_log_uniform(rng, 60, 2000))
        return _smooth_vector(wind, draw_log_uniform(rng, 3, 60) * time_scale)

    def simulate_meandering(self) -> ComplexArray:
        """Return mesoscale variation, which dominates in stable air."""
        rng, time_scale = self.rng, self.time_scale
        variation = self._simulate_vector(8 * time_scale, 200 * time_scale, rng.uniform(0.2, 0.6))
        variation = variation * self._simulate_modulation(rng.uniform(0.2, 0.7))
        return _smooth_vector(variation, draw_log_uniform(rng, 0.3, 12)) * draw_log_uniform(rng, 0.15, 0.9)

    def simulate_gusts(self, instability: FloatArray) -> ComplexArray:
        """Return turbulence relative to the mean wind. It grows with `instability`, which is in [-1, 1]."""
        rng, time_scale = self.rng, self.time_scale
        lateral_ratio = rng.uniform(0.6, 1.2)
        max_time_constant = draw_log_uniform(rng, 1.5, 20) * time_scale
        gusts = self._simulate_vector(0.4 * time_scale, max_time_constant, rng.uniform(-0.2, 0.35), lateral_ratio)
        gusts += rng.uniform(-0.15, 0.1) * (gusts.real**2 - 1)  # skewness: negative aloft, positive near the ground
        intensity = draw_log_uniform(rng, 0.02, 0.17) * np.exp(0.8 * instability)
        gusts *= intensity * self._simulate_modulation(rng.uniform(0.05, 0.55))
        if rng.random() < 0.3:  # the logger stores instantaneous samples, not means
            sampling_noise = rng.uniform(0.04, 0.42) * self._simulate_vector(0.1, 0.5, 0, lateral_ratio)
            gusts += sampling_noise * self._simulate_modulation(0.1)
        else:
            gusts[1:] += rng.uniform(0, 0.4) * gusts[:-1]
        return gusts

    def _simulate_modulation(self, log_std: float) -> FloatArray:
        """Return a slowly varying log-normal factor."""
        cascade = simulate_cascade(self.rng, self.count, self.min_modulation_slots, 600 * self.time_scale, 0.3)
        return np.exp(log_std * cascade)

    def _simulate_vector(
        self, min_time_constant: float, max_time_constant: float, slope: float, lateral_ratio: float = 1
    ) -> ComplexArray:
        longitudinal, lateral = (
            simulate_cascade(self.rng, self.count, min_time_constant, max_time_constant, slope) for _ in range(2)
        )
        return np.asarray(longitudinal + 1j * lateral_ratio * lateral)


def _smooth_vector(vector: ComplexArray, time_constant: float) -> ComplexArray:
    real, imaginary = (smooth_exponentially(part, time_constant) for part in (vector.real, vector.imag))
    return np.asarray(real + 1j * imaginary)
