"""Random processes for the simulators. Time constants and durations are in slots.

The shipped networks are pretrained on seeded simulations, so the order of random draws must not change.
"""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.signal import lfilter

type FloatArray = NDArray[np.float64]
type ComplexArray = NDArray[np.complex128]


def draw_log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def smooth_exponentially(values: FloatArray, time_constant: float) -> FloatArray:
    """Apply a first-order low-pass filter that starts at `values[0]`."""
    decay = np.exp(-1 / time_constant)
    return np.asarray(lfilter([1 - decay], [1, -decay], values, zi=[decay * values[0]])[0])


def simulate_ar1(
    rng: Generator, count: int, time_constant: float, degrees_of_freedom: float | None = None
) -> FloatArray:
    """Return an AR(1) process of unit variance. Innovations are Student's t with `degrees_of_freedom`, or normal."""
    decay = np.exp(-1 / time_constant)
    if degrees_of_freedom is None:
        innovations = rng.normal(size=count)
    else:
        innovations = rng.standard_t(degrees_of_freedom, count) * np.sqrt(1 - 2 / degrees_of_freedom)
    return np.asarray(lfilter([np.sqrt(1 - decay**2)], [1, -decay], innovations, zi=[decay * rng.normal()])[0])


def simulate_cascade(
    rng: Generator, count: int, min_time_constant: float, max_time_constant: float, slope: float
) -> FloatArray:
    """Return a turbulent cascade of unit variance: AR(1) processes with amplitudes near `time_constant ** slope`."""
    scale_count = max(2, round(np.log(max_time_constant / min_time_constant) / 1.2))
    time_constants = np.geomspace(min_time_constant, max_time_constant, scale_count)
    amplitudes = time_constants**slope * np.exp(0.25 * rng.normal(size=scale_count))
    amplitudes /= np.linalg.norm(amplitudes)
    degrees_of_freedom = draw_log_uniform(rng, 4, 30)
    components = [
        amplitude * simulate_ar1(rng, count, time_constant, degrees_of_freedom)
        for time_constant, amplitude in zip(time_constants, amplitudes, strict=True)
    ]
    return np.asarray(np.sum(components, axis=0))


def draw_event_mask(rng: Generator, count: int, mean_interval: float, typical_duration: float) -> NDArray[np.bool_]:
    """Return a mask of events, such as outages, with Poisson arrivals and log-normal durations."""
    mask = np.zeros(count, bool)
    for start in rng.integers(count, size=rng.poisson(count / mean_interval)):
        mask[start : start + 1 + int(typical_duration * rng.lognormal(-0.5, 1.2))] = True
    return mask
