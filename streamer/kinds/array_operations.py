"""Array operations that the kinds' features share. Time is the last axis, oldest first, and NaN is missing."""

from collections.abc import Sequence

import numpy as np

from streamer.engine.kind import Array


def forward_fill(series: Array) -> Array:
    """Fill each gap with the value before it. A leading gap remains NaN."""
    is_missing = np.isnan(series)
    if not is_missing.any():
        return series
    has_gap = is_missing.any(-1) & ~is_missing.all(-1)
    valid_indices = np.where(is_missing[has_gap], 0, np.arange(series.shape[-1], dtype=np.int16))
    filled = series.copy()
    filled[has_gap] = np.take_along_axis(series[has_gap], np.maximum.accumulate(valid_indices, axis=-1), -1)
    return filled


def get_last_valid(series: Array) -> Array:
    """Return the last value of each series that is not NaN, or NaN if there is none."""
    last = series[..., -1].copy()
    is_missing = np.isnan(last)
    if is_missing.any():
        reversed_series = series[is_missing][:, ::-1]
        last[is_missing] = reversed_series[np.arange(len(reversed_series)), np.isnan(reversed_series).argmin(-1)]
    return last


def zero_fill(values: Array) -> Array:
    """Replace NaN with 0. This is several times faster than `np.nan_to_num` on small arrays."""
    return np.where(np.isnan(values), np.float32(0), values)


def build_decay_weights(length: int, half_lives: Sequence[float]) -> Array:
    """Return exponential weights, [length, len(half_lives)], with columns that sum to 1. Half-lives are in slots."""
    weights: Array = 0.5 ** (np.arange(length)[::-1, None] / np.array(half_lives))
    weights[weights < 1e-9] = 0  # arithmetic on subnormal floats is very slow
    weights /= weights.sum(0)
    return weights.astype(np.float32)


def compute_weighted_means(series: Array, weights: Array) -> tuple[Array, Array]:
    """Apply `weights`, [T, K], to the valid values of `series`, [..., T].

    Returns the means (0 if no value is valid) and the fraction of the weight that was valid, each [..., K].
    """
    flat = series.reshape(-1, series.shape[-1])
    means = flat @ weights
    valid_weight = np.ones_like(means)
    has_gap = np.isnan(means[:, -1])  # the last column has the longest half-life
    if has_gap.any():
        incomplete = flat[has_gap]
        is_missing = np.isnan(incomplete)
        incomplete[is_missing] = 0
        valid_weight[has_gap] = (~is_missing).astype(np.float32) @ weights
        means[has_gap] = incomplete @ weights / np.maximum(valid_weight[has_gap], 1e-20)
    shape = (*series.shape[:-1], weights.shape[1])
    return means.reshape(shape), valid_weight.reshape(shape)


def compute_absolute_changes(series: Array, lags: tuple[int, ...]) -> Array:
    """Return the absolute change over each of the ascending `lags`, [..., len(lags), T - lags[-1]]."""
    max_lag, length = lags[-1], series.shape[-1]
    changes = np.empty((*series.shape[:-1], len(lags), length - max_lag), np.float32)
    for index, lag in enumerate(lags):
        np.subtract(series[..., max_lag:], series[..., max_lag - lag : length - lag], out=changes[..., index, :])
    np.abs(changes, out=changes)
    return changes


def concatenate_features(*features: Array) -> Array:
    """Flatten each of `features`, [N, ...], and return them as the columns of one float32 array."""
    return np.concatenate([feature.reshape(len(feature), -1) for feature in features], axis=1, dtype=np.float32)
