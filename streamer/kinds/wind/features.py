"""Features for wind speed and direction, minutes ahead."""

import numpy as np

from streamer.core.quality import Quality
from streamer.engine.kind import Array, Features, Kind
from streamer.kinds.array_operations import (
    build_decay_weights,
    compute_absolute_changes,
    compute_weighted_means,
    forward_fill,
    get_last_valid,
    zero_fill,
)
from streamer.kinds.column_layout import ColumnLayout

SPEED, DIRECTION = range(2)  # channels and targets
TARGET_COUNT = 2

# Lags and half-lives are in slots.
LEVEL_HALF_LIVES = (1, 2, 4, 8, 16, 36, 100)
ROBUST_HALF_LIVES, ROBUST_LENGTH = (3, 8, 24), 96
VOLATILITY_HALF_LIVES = (2, 8, 24, 100)
VOLATILITY_LAGS = (1, 2, 5, 14, 40)  # the longer lags separate drift from noise
HEADING_SLOTS = 6
MAX_DEVIATION = 1.5  # scales from the recent level at which the robust means clip a value
MAX_SPEED_RANGE_M_S = 25  # within a window; a larger range suggests a burst of bad values

MIN_SCALE = np.array([0.03, 0.5], np.float32)  # m/s and degrees: about a sensor's resolution
PRIOR_SCALE = np.array([0.5, 6.0], np.float32)  # for a stream with no history
PRIOR_SCALE_WEIGHT = 0.02

WINDOW_LAYOUT = ColumnLayout(speed_anomaly=1, direction_anomaly=1, log_speed=1)
BASIS_LAYOUT = ColumnLayout(previous_value=1, levels=len(LEVEL_HALF_LIVES), robust_levels=len(ROBUST_HALF_LIVES))
CONTEXT_LAYOUT = ColumnLayout(
    basis_forecasts=TARGET_COUNT * BASIS_LAYOUT.width,
    log_volatility=TARGET_COUNT * len(VOLATILITY_LAGS) * len(VOLATILITY_HALF_LIVES),
    log_scale=TARGET_COUNT,
    valid_weight=TARGET_COUNT * len(VOLATILITY_HALF_LIVES),
    log_speed=1,
)

_IMAGINARY_RADIANS_PER_DEGREE = 1j * np.pi / 180
_LEVEL_8, _LEVEL_4 = LEVEL_HALF_LIVES.index(8), LEVEL_HALF_LIVES.index(4)


class Wind(Kind):
    name = "wind"
    targets = inputs = channels = ("wind_speed", "wind_direction")
    signals = (*targets, "nacelle_position", "vane_angle", "cable_twist", "available")
    window = 30
    default_horizon = 10
    context_length = 240
    decimals = 2
    block_length = 16
    origin_stride = 4
    half_life_slots = 20_000
    ridge_penalty = 5
    initial_weights = (0.1, 0.9)
    quantile_recentring = 1.0

    _level_weights = build_decay_weights(context_length, LEVEL_HALF_LIVES)
    _robust_weights = build_decay_weights(ROBUST_LENGTH, ROBUST_HALF_LIVES)
    _volatility_weights = build_decay_weights(context_length - VOLATILITY_LAGS[-1], VOLATILITY_HALF_LIVES)

    def build_features(self, history: Array, slots: Array, covariates: Array | None) -> Features:
        """Anchor each target at its last value, and scale it by its recent slot-to-slot change."""
        last = get_last_valid(history)  # [N, S]
        deviations = _subtract_last_values(history, last)  # [N, S, T]
        volatility, valid_weight = self._compute_volatility(deviations)
        scale = _estimate_scale(volatility, valid_weight)  # [N, S]
        unit = scale[..., None]

        # These are offsets: multiples of the scale, relative to the last value.
        recent = zero_fill(forward_fill(deviations[..., -self.window :])) / unit
        levels = compute_weighted_means(deviations, self._level_weights)[0] / unit
        robust_levels = self._compute_robust_levels(
            deviations[..., -ROBUST_LENGTH:] / unit, levels[..., _LEVEL_8, None]
        )
        basis_forecasts = np.concatenate([recent[..., -2:-1], levels, robust_levels], axis=-1)  # as in BASIS_LAYOUT

        speed = zero_fill(last[:, SPEED, None]) + recent[:, SPEED] * unit[:, SPEED]  # [N, W] in m/s
        log_speed = np.log1p(np.maximum(speed, 0)) - 1
        anomalies = np.arcsinh(recent - levels[..., _LEVEL_4, None])
        lacks_speed = np.isnan(last[:, SPEED, None])
        return Features(
            anchor=last[..., None],
            scale=scale,
            baseline=np.zeros_like(scale),  # persistence
            # Adjacent columns are nearly collinear, and a stream's state grows with the square of their number.
            regressors=basis_forecasts[..., ::2],
            window=WINDOW_LAYOUT.stack_series(
                self.window,
                speed_anomaly=anomalies[:, SPEED],
                direction_anomaly=anomalies[:, DIRECTION],
                log_speed=log_speed,
            ),
            context=CONTEXT_LAYOUT.concatenate_columns(
                basis_forecasts=np.arcsinh(basis_forecasts),
                log_volatility=np.log(volatility / unit[..., None] + 0.1),
                log_scale=np.log(scale / PRIOR_SCALE),
                valid_weight=valid_weight,
                log_speed=log_speed[:, -1],
            ),
            basis_forecasts=basis_forecasts[..., None],
            cluster_window=np.where(lacks_speed, recent[:, DIRECTION] * unit[:, DIRECTION], speed),
        )

    def compute_quality_flags(self, history: Array) -> Array:
        speed = history[:, SPEED, -self.window :]
        is_implausible = np.fmax.reduce(speed, axis=-1) - np.fmin.reduce(speed, axis=-1) > MAX_SPEED_RANGE_M_S
        flags: Array = is_implausible * Quality.SPIKE.value
        return flags

    def _compute_volatility(self, deviations: Array) -> tuple[Array, Array]:
        """Return mean absolute changes, [N, S, lags, half-lives], and the valid weight at lag 1, [N, S, half-lives]."""
        changes = compute_absolute_changes(deviations, VOLATILITY_LAGS)
        np.minimum(changes[:, DIRECTION], 360 - changes[:, DIRECTION], out=changes[:, DIRECTION])
        volatility, valid_weight = compute_weighted_means(changes, self._volatility_weights)
        return volatility, valid_weight[:, :, 0]

    def _compute_robust_levels(self, offsets: Array, level: Array) -> Array:
        """Return means of `offsets`, [N, S, T], winsorised about `level`, [N, S, 1], as [N, S, half-lives]."""
        clipped = (offsets - level).clip(-MAX_DEVIATION, MAX_DEVIATION)
        robust_levels: Array = level + compute_weighted_means(clipped, self._robust_weights)[0]
        return robust_levels


def _subtract_last_values(history: Array, last: Array) -> Array:
    """Return `history - last`. Directions are unwrapped about their recent mean, as the last may be an outlier."""
    deviations: Array = history - last[..., None]
    directions = deviations[:, DIRECTION]
    resultant = zero_fill(np.exp(directions[:, -HEADING_SLOTS:] * _IMAGINARY_RADIANS_PER_DEGREE)).sum(1, keepdims=True)
    mean_direction = np.degrees(np.arctan2(resultant.imag, resultant.real))
    directions -= 360 * np.rint((directions - mean_direction) / 360)
    return deviations


def _estimate_scale(volatility: Array, valid_weight: Array) -> Array:
    """Return [N, S]: the lag-1 volatility at the two middle half-lives, shrunk to `PRIOR_SCALE` if data is scarce."""
    measured, weight = 0.5 * (volatility[:, :, 0, 1] + volatility[:, :, 0, 2]), valid_weight[:, :, 2]
    weighted_sum = weight * measured + PRIOR_SCALE_WEIGHT * (1 - weight) * PRIOR_SCALE
    scale: Array = weighted_sum / (PRIOR_SCALE_WEIGHT + (1 - PRIOR_SCALE_WEIGHT) * weight) + MIN_SCALE
    return scale
