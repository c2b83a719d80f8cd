"""Filters over forecast weather, which the kinds' site features share."""

from functools import cache

import numpy as np

from streamer.core.times import HOUR
from streamer.engine.kind import Array

MAX_SLOTS_PER_HOUR = 6  # at shorter steps, the filters keep their length in slots


def smooth_series(series: Array, step: float, filters_h: tuple[tuple[float, float], ...]) -> Array:
    """Return Gaussian means of `series`, [R, T], as [R, T, filters]. A filter is its centre and width, in hours."""
    kernel = _build_kernel(series.shape[1], min(HOUR / step, MAX_SLOTS_PER_HOUR), filters_h)
    means: Array = series @ kernel
    return means.reshape(*series.shape, len(filters_h))


@cache
def _build_kernel(length: int, slots_per_hour: float, filters_h: tuple[tuple[float, float], ...]) -> Array:
    """Return [length, length * filters]."""
    centres, widths = slots_per_hour * np.array(filters_h).T
    indices = np.arange(length)
    distances = indices[:, None, None] - (indices[:, None] + centres).clip(0, length - 1)
    kernel: Array = np.exp(-0.5 * (distances / np.maximum(widths, 0.3)) ** 2)
    kernel[kernel < 1e-4] = 0  # arithmetic on subnormal floats is very slow
    kernel /= kernel.sum(0)
    return kernel.reshape(length, -1).astype(np.float32)
