"""Simulated output of a wind turbine, a farm or a whole grid."""

import numpy as np
from numpy.random import Generator

from streamer.core.times import DAY, HOUR
from streamer.kinds.random_processes import (
    ComplexArray,
    FloatArray,
    draw_event_mask,
    draw_log_uniform,
    simulate_ar1,
    simulate_cascade,
    smooth_exponentially,
)

_CUT_IN_SPEED = 3  # m/s
_CUT_OUT_SPEED = 25


def simulate_power(rng: Generator, times: FloatArray, rated_kw: float = 2000) -> dict[str, FloatArray]:
    """Return the power and the weather of a random plant at `times`, which are evenly spaced epoch seconds."""
    count, hour = len(times), HOUR / (times[1] - times[0])
    plant = _SimulatedPlant(rng, count, hour)
    wind = plant.simulate_wind_vector()
    diurnal_phase = 2 * np.pi * times / DAY + rng.uniform(0, 2 * np.pi) + 0.3 * simulate_ar1(rng, count, 200 * hour)
    speed = plant.simulate_speed(wind, diurnal_phase)
    load_factor = plant.simulate_load_factor(speed)
    plant.add_outages(load_factor)
    return {
        "power": rated_kw * load_factor,
        "wind_speed": np.abs(speed + rng.uniform(0, 0.4) * simulate_ar1(rng, count, 2)),
        "wind_direction": (np.degrees(np.angle(wind)) * rng.choice([-1, 1]) + rng.uniform(0, 360)) % 360,
        "temperature": 10 + 4 * np.cos(diurnal_phase + rng.uniform(0, 2 * np.pi)) + 4 * plant.simulate_weather(),
        "pressure": 1013 + 8 * plant.simulate_weather(),
    }


class _SimulatedPlant:
    """The components of one plant's output, each of shape [count]. `hour` is the number of slots in an hour."""

    def __init__(self, rng: Generator, count: int, hour: float) -> None:
        self.rng = rng
        self.count = count
        self.hour = hour
        # Spatial extent: 0 is one turbine, and 1 is a grid.
        self.extent = float(rng.choice([0, rng.uniform(0, 0.5), rng.uniform(0.5, 1)], p=[0.45, 0.3, 0.25]))
        averaging_slots = draw_log_uniform(rng, 0.2, 0.9)
        self.smoothing_slots = averaging_slots + hour * 1.2 * self.extent**2 * draw_log_uniform(rng, 0.5, 2)

    def simulate_weather(self) -> FloatArray:
        """Return one synoptic variable, with a variance of about 1."""
        rng, count, hour = self.rng, self.count, self.hour
        synoptic = simulate_ar1(rng, count, hour * draw_log_uniform(rng, 6, 50))
        synoptic = smooth_exponentially(synoptic, hour * draw_log_uniform(rng, 1, 8))
        return synoptic + 0.3 * simulate_ar1(rng, count, hour * 300)

    def simulate_wind_vector(self) -> ComplexArray:
        """Return synoptic wind plus local eddies, as complex numbers with a mean magnitude of about 1."""
        rng, count, hour = self.rng, self.count, self.hour
        wind = self.simulate_weather() + rng.uniform(0, 1.5) + 1j * rng.uniform(0.4, 1) * self.simulate_weather()
        wind /= np.abs(wind).mean()
        volatility = np.exp(rng.uniform(0.2, 0.55) * simulate_cascade(rng, count, hour, 40 * hour, 0.1))
        max_eddy_slots, slope = hour * draw_log_uniform(rng, 2, 12), rng.uniform(0.2, 0.6)
        smoothing_slots = 0.05 + 1.5 * hour * self.extent**2
        eastward, northward = (
            smooth_exponentially(simulate_cascade(rng, count, hour * 0.15, max_eddy_slots, slope), smoothing_slots)
            for _ in range(2)
        )
        intensity = draw_log_uniform(rng, 0.12, 0.7 - 0.3 * self.extent) * volatility
        return np.asarray(wind + intensity * (eastward + 1j * northward) * (0.5 + 0.5 * np.abs(wind)))

    def simulate_speed(self, wind: ComplexArray, diurnal_phase: FloatArray) -> FloatArray:
        """Return the plant's mean wind speed in m/s, with a diurnal cycle."""
        rng, extent = self.rng, self.extent
        diurnal = np.cos(diurnal_phase) + rng.uniform(0, 0.5) * np.cos(2 * diurnal_phase + rng.uniform(0, 2 * np.pi))
        amplitude, modulation_depth = draw_log_uniform(rng, 0.03 + 0.05 * extent, 0.4), rng.uniform(0.2, 0.7)
        modulation = simulate_ar1(rng, self.count, self.hour * draw_log_uniform(rng, 20, 300))
        diurnal *= amplitude * (1 + modulation_depth * modulation)
        speed = np.abs(wind) ** rng.uniform(0.8, 1.2) * (1 - 0.55 * extent) + 0.55 * extent
        speed = smooth_exponentially(np.abs(speed + diurnal * (0.5 + 0.5 * speed)), self.smoothing_slots)
        return speed * rng.uniform(2.5 + 4 * extent, 9)

    def simulate_load_factor(self, speed: FloatArray) -> FloatArray:
        """Return power over rated power, from a random power curve that is smoother for a larger plant."""
        rng, extent = self.rng, self.extent
        rated_speed = rng.uniform(10.5, 14)
        grid = np.linspace(-10, 60, 701)
        cubic = (grid**3 - _CUT_IN_SPEED**3) / (rated_speed**3 - _CUT_IN_SPEED**3)
        curve = np.clip(cubic, 0, 1) ** rng.uniform(0.75, 1)
        kernel = np.exp(-0.5 * (np.linspace(-6, 6, 121) / (0.25 + 1.5 * extent)) ** 2)
        curve = np.convolve(curve * (grid < _CUT_OUT_SPEED), kernel / kernel.sum(), "same")
        efficiency = 1 + rng.uniform(0, 0.05) * (1 - extent) * simulate_ar1(rng, self.count, 3 * self.hour)
        load_factor = np.interp(speed, grid, curve) * efficiency
        idle_consumption = (extent < 0.5) * rng.uniform(0, 0.008) * (load_factor < 0.005)
        return np.asarray(load_factor.clip(0, 1) - idle_consumption)

    def add_outages(self, load_factor: FloatArray) -> None:
        """Add stops and curtailment in place, to most turbines and small farms."""
        rng, count, hour = self.rng, self.count, self.hour
        if self.extent < 0.5 and rng.random() < 0.7:
            interval, duration = hour * draw_log_uniform(rng, 60, 600), hour * draw_log_uniform(rng, 1, 10)
            load_factor[draw_event_mask(rng, count, interval, duration)] = 0
            is_curtailed = draw_event_mask(rng, count, hour * draw_log_uniform(rng, 100, 1000), 4 * hour)
            load_factor[is_curtailed] = np.minimum(load_factor[is_curtailed], rng.uniform(0.2, 0.8))
