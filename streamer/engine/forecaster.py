"""Combines the baseline, the linear expert and the network into calibrated forecasts, and updates them online."""

from typing import NamedTuple, Protocol

import numpy as np

from streamer.core.quality import Quality
from streamer.core.signals import SIGNALS
from streamer.engine.bursts import BurstFilter
from streamer.engine.calibration import INTERVAL, MEDIAN, Calibration
from streamer.engine.ensemble import Ensemble
from streamer.engine.forecasts import BASELINE, LINEAR, NETWORK, Forecasts
from streamer.engine.kind import P10, P90, VALUE, Array, Features, Kind
from streamer.engine.linear import LinearExpert
from streamer.engine.outliers import OutlierWeighting
from streamer.engine.pending import MaturedForecasts, PendingForecasts
from streamer.engine.scores import Scores
from streamer.engine.slot_tails import SlotTailCorrection
from streamer.engine.slots import STATE_SIGNALS, Slots
from streamer.engine.windows import Windows

# A target with fewer than MIN_VALID_SLOTS among its last RECENT_SLOTS falls back to the baseline.
RECENT_SLOTS, MIN_VALID_SLOTS = 8, 4
MAX_HALF_WIDTH_DEGREES = 179  # an interval wider than a full turn would be read as a narrow one
_SHIFTED = Quality.SHIFTED.value
_BASELINE_ONLY_WEIGHTS = np.array([1, 0, 0], np.float32)[:, None]


class Network(Protocol):
    @property
    def version(self) -> int: ...

    def __call__(self, features: Features, horizon: int, /) -> Array:
        """Return offsets, [N, S, 4, H]: value, p10, p50, p90."""


class _OutputTransform(NamedTuple):
    """Converts offsets to the targets' units. Each array broadcasts to [N, S, 4, H]."""

    anchor: Array
    scale: Array
    lower_bound: Array
    upper_bound: Array
    angle_targets: list[int]

    def to_values(self, offsets: Array) -> Array:
        """Return values within the bounds. Angles are not yet wrapped."""
        values: Array = self.anchor + self.scale * offsets
        for target in self.angle_targets:
            median, interval = values[:, target, MEDIAN], values[:, target, INTERVAL]
            _clip_in_place(interval, median - MAX_HALF_WIDTH_DEGREES, median + MAX_HALF_WIDTH_DEGREES)
        _clip_in_place(values, self.lower_bound, self.upper_bound)
        return values

    def to_offsets(self, values: Array) -> Array:
        offsets: Array = np.nan_to_num((values - self.anchor) / self.scale)
        return offsets

    def wrap_angles(self, values: Array) -> Array:
        for target in self.angle_targets:
            values[:, target] %= 360
        return values


class Forecaster:
    def __init__(self, kind: Kind, network: Network | None) -> None:
        self.kind, self.network = kind, network
        blank_features = kind.build_blank_features()
        self.windows = Windows(kind)
        self.covariates = kind.make_covariates()
        self.pending = PendingForecasts(kind, blank_features)
        self.linear = LinearExpert(kind, blank_features.regressors.shape[-1])
        self.outliers = OutlierWeighting(kind)
        self._burst_filter = BurstFilter(kind)
        self.ensemble = Ensemble(kind)
        self.calibration = Calibration(kind)
        self.slot_tails = SlotTailCorrection(kind)
        self.scores = Scores(kind)

        self._state_steps = np.where(np.isin(kind.signals, STATE_SIGNALS), kind.step, np.nan)
        limits = np.array([(SIGNALS[name].low, SIGNALS[name].high) for name in kind.targets], np.float32)
        limits[kind.angles] = -np.inf, np.inf
        self._lower_limits, self._upper_limits = limits.T[:, :, None, None]
        self._angle_targets: list[int] = np.flatnonzero(kind.angles).tolist()
        # Without a network, the interval starts as a power law of the lead. [4, H]: value, p10, p50, p90.
        half_widths = 1.5 * np.arange(1, kind.horizon + 1) ** 0.4
        self._default_quantiles = (np.array([0, -1, 0, 1])[:, None] * half_widths).astype(np.float32)

    def forecast(self, origins: Slots, *, for_learning: bool, with_experts: bool = False) -> tuple[Forecasts, Array]:
        """Forecast from `origins`, which must already be in the windows.

        `for_learning` stores the forecasts until their actuals arrive. `with_experts` fills `expert_values`.
        Returns the forecasts, whose regimes are not yet assigned, and their cluster windows, [N, W].
        """
        kind, rows, slots = self.kind, origins.rows, origins.slots
        history = self.windows.get_history(rows, slots)
        covariates = self.covariates.get_values(rows, slots)
        features = kind.build_features(history, slots, covariates)

        # Each expert predicts offsets.
        baseline = features.baseline[..., None]
        linear = self.linear.predict(rows, features.regressors)
        network = self._predict_network(features, linear)

        # Gaps in the window set quality flags, and may leave only the baseline.
        anchor, weights = features.anchor, self.ensemble.state.weights[rows]
        quality, valid_counts = self._compute_quality(origins, history), np.full(len(rows), kind.window)
        is_valid = np.isfinite(history[:, : len(kind.targets), -kind.window :])
        if not is_valid.all():
            anchor = _fill_missing_anchor(anchor, origins)
            needs_fallback = is_valid[..., -RECENT_SLOTS:].sum(-1) < MIN_VALID_SLOTS
            weights[needs_fallback] = _BASELINE_ONLY_WEIGHTS
            _flag_gaps(quality, is_valid, np.isfinite(anchor[..., 0]), needs_fallback)
            valid_counts = is_valid.any(1).sum(-1)

        # The weighted sum is the point forecast. Its interval is the network's, calibrated.
        point_forecast = (
            weights[:, :, BASELINE] * baseline
            + weights[:, :, LINEAR] * linear
            + weights[:, :, NETWORK] * network[:, :, VALUE]
        )
        offsets = self.calibration.compute_quantiles(rows, point_forecast, network, weights[:, :, NETWORK])
        if (tails := self._get_tails(origins, features.scale, for_learning)) is not None:
            offsets += self.slot_tails.predict(rows, tails)
        bounds = self.covariates.compute_bounds(rows, covariates, history)
        transform = self._make_transform(anchor, features.scale, bounds)
        values = transform.to_values(offsets)

        if for_learning and (slots % kind.origin_stride == 0).any():
            published = transform.to_offsets(values[:, :, [VALUE, P10, P90]])
            self.pending.add_forecasts(rows, slots, features, linear, network[:, :, VALUE], published)
        expert_values: Array = np.zeros((len(rows), 0), np.float32)
        if with_experts:
            expert_values = _compute_expert_values(transform, offsets, baseline, linear, network)

        forecasts = Forecasts(
            rows=rows,
            origins=slots * kind.step,
            lags=self.covariates.get_forecast_lags(rows, origins.lags),
            values=transform.wrap_angles(values),
            origin_values=origins.mask_stuck_values(),
            origin_lags=origins.lags,
            state_ages=self._state_steps - origins.weights,
            quality=quality,
            regimes=np.zeros(len(rows), np.int64),
            weights=self.average_weights(weights),
            valid_counts=valid_counts,
            expert_values=expert_values,
            curves=self.covariates.get_curves(rows),
            model=self.network.version if self.network else None,
            bounds=None if bounds is None else np.column_stack(bounds),
            astronomical=kind.get_astronomical_tide(covariates),
        )
        return forecasts, features.cluster_window

    def average_weights(self, weights: Array) -> Array:
        """Average `weights`, [N, S, 3, H], to [N, 3]. An absent network's weight goes to the linear expert."""
        means: Array = weights.sum((1, 3)) / (weights.shape[1] * weights.shape[3])
        if self.network is None:
            means[:, LINEAR] += means[:, NETWORK]
            means[:, NETWORK] = 0
        return means

    def _get_tails(self, origins: Slots, scale: Array, for_learning: bool) -> Array | None:
        """Return [N, S, tails] in offsets, or None if there are none. A repeated forecast uses the stored ones."""
        if not self.kind.uses_slot_tails:
            return None
        if not for_learning:
            return self.slot_tails.state.newest.take(origins.rows, 0)
        return self.slot_tails.add_origins(origins.rows, origins.slots, origins.tails[:, : scale.shape[1]], scale)

    def _predict_network(self, features: Features, linear: Array) -> Array:
        """Return the network's offsets, [N, S, 4, H], or the linear expert's where those are absent or not finite."""
        offsets = self.network(features, self.kind.horizon) if self.network else None
        if offsets is not None and np.isfinite(offsets).all():
            return offsets
        fallback: Array = linear[:, :, None] + self._default_quantiles
        if offsets is None:
            return fallback
        return np.where(np.isfinite(offsets).all((2, 3), keepdims=True), offsets, fallback)

    def _compute_quality(self, origins: Slots, history: Array) -> Array:
        """Return the origins' `Quality` flags, with those of the covariates and the kind."""
        quality = origins.quality.copy()
        if warming_up := self.covariates.find_warming_up(origins.rows):
            quality[warming_up] |= Quality.LEARNING.value
        quality[origins.slots - self.outliers.state.change_slot[origins.rows] < self.kind.window] |= _SHIFTED
        if (stream_flags := self.covariates.compute_quality_flags(origins.rows, history)) is not None:
            quality |= stream_flags
        if (kind_flags := self.kind.compute_quality_flags(history)) is not None:
            quality |= kind_flags
        return quality

    def _make_transform(self, anchor: Array, scale: Array, bounds: tuple[Array, Array] | None) -> _OutputTransform:
        lower, upper = self._lower_limits, self._upper_limits
        if bounds is not None:
            lower, upper = (bound[:, None, None, None] for bound in bounds)
        return _OutputTransform(anchor[:, :, None], scale[..., None, None], lower, upper, self._angle_targets)

    def _correct_windows(self, rows: Array) -> None:
        """Remove the bursts that have ended, and follow the changes that have lasted."""
        windows = self.windows.state
        self._burst_filter.mask_bursts(rows, windows.channels)
        changed_rows = rows[self.covariates.follow_change_points(rows, windows.channels)]
        self.pending.discard_forecasts(changed_rows)
        self.outliers.state.change_slot[changed_rows] = windows.block_start[changed_rows] + self.kind.block_length

    def complete_block(self, rows: Array) -> Array:
        """Update every learner from the current block of `rows`, then start the next block.

        Returns [N]: the network's excess absolute error over the linear expert's, from -1 to 1.
        """
        kind, windows = self.kind, self.windows
        self._correct_windows(rows)
        tail = windows.get_tail(rows, kind.horizon + kind.block_length)
        matured = self.pending.get_matured_forecasts(rows, windows.state.block_start[rows], tail)
        is_valid = np.isfinite(matured.actuals)
        is_miss = is_published_miss = _find_interval_misses(matured)
        if self.pending.corrections:
            matured = self.pending.apply_corrections(matured, rows, windows.state.block_start[rows])
            is_published_miss = _find_interval_misses(matured)
        errors = _compute_errors(matured, is_valid)
        expert_errors = errors[..., 1:, :]

        error_weights = self.outliers.weigh_samples(rows, matured.regressors, matured.actuals, is_valid)
        self.linear.update(rows, matured.regressors, matured.actuals, error_weights)
        self.slot_tails.update(rows, matured.origin_slots, expert_errors, self.ensemble.state.weights[rows], is_valid)
        self.ensemble.update(rows, expert_errors * error_weights[..., None, None], is_valid)
        self.calibration.update(rows, is_miss, is_valid)
        is_covered = is_valid & ~is_published_miss.any(3)
        self.scores.add_errors(errors * matured.scale[..., None, None], is_valid, is_covered, windows.state.row_count)
        self.covariates.update(rows, tail[..., kind.horizon :])

        windows.shift_blocks(rows, kind.block_length)
        self.covariates.begin_block(rows, windows.state.block_start[rows])

        linear_loss, network_loss = np.abs(expert_errors[..., LINEAR:, :]).sum((1, 2, 4)).T
        relative_loss: Array = (network_loss - linear_loss) / (network_loss + linear_loss + 1e-6)
        return relative_loss


def _clip_in_place(values: Array, lower: Array, upper: Array) -> None:
    """Equivalent to `np.clip`, which has several times the overhead on small arrays."""
    np.minimum(np.maximum(values, lower, out=values), upper, out=values)


def _fill_missing_anchor(anchor: Array, origins: Slots) -> Array:
    """Use the origin's unmasked value, so that a sensor that has always been stuck gets a persistence forecast."""
    return np.where(np.isnan(anchor), origins.values[:, : anchor.shape[1], None], anchor).astype(np.float32)


def _flag_gaps(quality: Array, is_valid: Array, has_target: Array, needs_fallback: Array) -> None:
    """Add flags to `quality`, [N]. `is_valid` is [N, S, W]; the other masks are [N, S]."""
    quality[(has_target & ~is_valid.all(-1)).any(1)] |= Quality.BRIDGED.value
    quality[(has_target & ~is_valid[..., -1]).any(1)] |= Quality.DOUBTFUL.value
    quality[(has_target & needs_fallback).any(1) | ~has_target.any(1)] |= Quality.FALLBACK.value


def _compute_expert_values(
    transform: _OutputTransform, ensemble: Array, baseline: Array, linear: Array, network: Array
) -> Array:
    """Return each expert's forecast, [N, S, 3, 4, H]. The baseline and the linear expert use the ensemble's widths."""
    widths = ensemble - ensemble[:, :, VALUE, None]
    expert_offsets = (widths + baseline[:, :, None], widths + linear[:, :, None], network)
    return transform.wrap_angles(np.stack([transform.to_values(offsets) for offsets in expert_offsets], 2))


def _compute_errors(matured: MaturedForecasts, is_valid: Array) -> Array:
    """Return [N, S, origins, 4, H]: the ensemble's error, then each expert's; zero where there is no actual."""
    predictions = np.empty((*is_valid.shape[:3], 4, is_valid.shape[3]), np.float32)
    for index, offsets in enumerate((matured.published, matured.baseline[..., None], matured.linear, matured.network)):
        predictions[..., index, :] = offsets
    return np.where(is_valid[..., None, :], predictions - matured.actuals[..., None, :], 0)


def _find_interval_misses(matured: MaturedForecasts) -> Array:
    """Return [N, S, origins, 2, H]: whether the actual was below p10, and whether it was above p90."""
    actuals = matured.actuals.astype(np.float16).astype(np.float32)  # rounded like the interval, so a tie is covered
    return np.stack([actuals < matured.p10, actuals > matured.p90], 3)
