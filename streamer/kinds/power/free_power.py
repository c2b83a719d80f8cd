"""Estimates what a plant would have made in a slot in which it was unavailable or curtailed."""

import numpy as np

from streamer.core.times import HOUR
from streamer.engine.kind import Array

SPEED_BANDWIDTH_M_S = 0.4
REVERSION_TIME_S = 12 * HOUR  # of power towards its mean


def estimate_free_power(power_kw: Array, speed: Array, is_free: Array, step: float) -> Array:
    """Return [N], for the last slot of the arguments, which are [N, T]. It is NaN if no slot is free.

    The estimate is the power at similar wind speeds or, without a speed, the last free power decaying to the mean.
    """
    is_free = is_free & np.isfinite(power_kw)
    free_kw = np.where(is_free, power_kw, 0).astype(np.float64)
    distances = np.where(is_free & np.isfinite(speed), (speed - speed[:, -1:]) / SPEED_BANDWIDTH_M_S, np.inf) ** 2
    ages = is_free[:, ::-1].argmax(1)
    last_kw = free_kw[np.arange(len(ages)), -1 - ages]
    with np.errstate(invalid="ignore"):  # a row without the necessary slots becomes NaN
        weights = np.exp(0.5 * (distances.min(1, keepdims=True) - distances))
        curve_kw = (weights * free_kw).sum(1) / weights.sum(1)
        mean_kw = free_kw.sum(1) / is_free.sum(1)
    decayed_kw = mean_kw + (last_kw - mean_kw) * np.exp(-ages * step / REVERSION_TIME_S)
    return np.where(np.isnan(curve_kw), decayed_kw, curve_kw)
