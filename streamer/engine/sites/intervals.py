"""Quantiles around a corrected forecast, conditional on its level and lead.

A ridge regression predicts the absolute error, the spread. Online quantile regression then finds each quantile's
distance from the point forecast in spreads, as a piecewise linear function of the forecast's level.
"""

from dataclasses import dataclass

import numpy as np

from streamer.core.times import DAY
from streamer.engine.kind import Array, Kind
from streamer.engine.sites.leads import LeadKnots, build_hat_basis, compute_borrowing_weights
from streamer.engine.sites.ridge import RidgeState
from streamer.engine.state import StreamTable

PROBABILITIES = np.array([0.1, 0.5, 0.9], np.float32)
NORMAL_OFFSETS = np.array([-1.6, 0, 1.6], np.float32)  # a normal distribution's quantiles, in mean absolute errors
GAINS = np.array([7, 3, 7], np.float32)  # the reciprocal of its density at each quantile
LEVEL_FRACTIONS = np.array([0, 0.08, 0.25, 0.5, 0.75, 1])  # the level knots, within the curve's limits
HALF_LIFE_S = 90 * DAY
SPREAD_PRIOR_STRENGTH = 20  # samples
MIN_SPREAD_RATIO = 0.15  # of the spread that the input interval implies
MIN_SPREAD = 1e-4
PRIOR_SAMPLE_COUNT, MAX_SAMPLE_COUNT = 100, 1000  # set the highest and the lowest learning rate
_VALUE, _SPREAD, _WEIGHT, _FIRST_REGRESSOR = range(4)  # the stored columns


@dataclass(eq=False)
class QuantileState(StreamTable):
    offsets: Array  # [K, level knots, 3], in spreads
    sample_count: Array  # [K, level knots]


class Intervals:
    """All values are anomalies."""

    def __init__(self, kind: Kind, knots: LeadKnots, level_limits: tuple[float, float], indicator_count: int) -> None:
        self._knots, self._level_knots = knots, np.interp(LEVEL_FRACTIONS, (0, 1), level_limits)
        self._decay = 0.5 ** (kind.block_length * kind.step / HALF_LIFE_S)
        shape = (len(knots.leads), len(LEVEL_FRACTIONS))
        self._prior_means = np.zeros((shape[0], 1 + indicator_count + shape[1]), np.float32)
        self._prior_means[:, 0] = 1
        self.spreads = RidgeState.create(self._prior_means)
        self.quantiles = QuantileState(np.tile(NORMAL_OFFSETS, (*shape, 1)), np.zeros(shape, np.float32))
        self.pending = knots.create_ring(_FIRST_REGRESSOR + self._prior_means.shape[1])

    def get_tables(self, prefix: str) -> dict[str, StreamTable]:
        tables = {"spreads": self.spreads, "quantiles": self.quantiles, "pending_intervals": self.pending}
        return {f"{prefix}_{name}": table for name, table in tables.items()}

    def predict(
        self, rows: Array, slots: Array, values: Array, widths: Array, indicators: Array, weights: Array | None
    ) -> Array:
        """Return [N, 4, H]: `values`, p10, p50 and p90.

        `widths`, [N, H], are those of a p10 to p90 interval that is the prior. `indicators`, [N, H, columns], are other
        predictors of the absolute error. With sample `weights`, [N, H], the forecasts are stored to be learned from.
        """
        interpolation = self._knots.interpolation
        level_basis = build_hat_basis(values, self._level_knots)
        prior_spreads = widths / np.ptp(NORMAL_OFFSETS)
        regressors = np.concatenate([prior_spreads[..., None], indicators, level_basis], -1)
        spreads = np.einsum("nhp,nhp->nh", interpolation @ self.spreads.coefficients[rows], regressors)
        spreads = np.maximum(spreads, MIN_SPREAD_RATIO * prior_spreads + MIN_SPREAD)
        if weights is not None:
            indices = self._knots.indices
            columns = [np.stack([values, spreads, weights], -1)[:, indices], regressors[:, indices]]
            self.pending.write_records(rows, slots, np.concatenate(columns, -1))

        at_knots = self.quantiles.offsets[rows]
        by_level = (interpolation @ at_knots.reshape(*at_knots.shape[:2], -1)).reshape(*level_basis.shape, -1)
        offsets = np.einsum("nhl,nhlq->nqh", level_basis, by_level)
        return np.concatenate([values[:, None], values[:, None] + spreads[:, None] * offsets], 1)

    def update(self, rows: Array, slots: Array, anomalies: Array) -> None:
        """Learn from the measured `anomalies`, [R, B], at `slots`, [B]."""
        columns = self._knots.get_matured_columns(self.pending, rows, slots)
        errors, weights = anomalies[:, None] - columns[..., _VALUE], columns[..., _WEIGHT]
        self.spreads.add_samples(rows, columns[..., _FIRST_REGRESSOR:], np.abs(errors), weights, self._decay)
        self.spreads.solve_by_knot(rows, self._prior_means, np.array(SPREAD_PRIOR_STRENGTH))

        is_valid = np.isfinite(errors) & (weights > 0)
        level_basis = np.where(is_valid[..., None], columns[..., -len(LEVEL_FRACTIONS) :], 0)
        self._update_quantiles(rows, level_basis, errors / columns[..., _SPREAD])

    def _update_quantiles(self, rows: Array, level_basis: Array, standardised_errors: Array) -> None:
        """Take one gradient step on the pinball loss. `level_basis` is [R, K, B, level knots], and 0 if invalid."""
        offsets = self.quantiles.offsets[rows]
        is_below = standardised_errors[..., None] < level_basis @ offsets
        gradient = level_basis.swapaxes(-1, -2) @ (is_below - PROBABILITIES)
        new_counts = level_basis.sum(2)
        borrowing_weights = compute_borrowing_weights(self.spreads.weight_sum[rows])[..., None]
        gradient[:, 1:] += borrowing_weights[..., None] * gradient[:, :-1]
        new_counts[:, 1:] += borrowing_weights * new_counts[:, :-1]

        sample_count = np.minimum(self.quantiles.sample_count[rows] + new_counts, MAX_SAMPLE_COUNT)
        learning_rates = GAINS / (PRIOR_SAMPLE_COUNT + sample_count[..., None])
        self.quantiles.offsets[rows] = np.sort(offsets - learning_rates * gradient)
        self.quantiles.sample_count[rows] = sample_count
