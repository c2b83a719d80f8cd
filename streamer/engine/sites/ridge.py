"""Online ridge regressions with exponential forgetting, batched over streams."""

from dataclasses import dataclass

import numpy as np

from streamer.engine.sites.leads import compute_borrowing_weights
from streamer.engine.state import StreamTable
from streamer.engine.types import Array

MIN_RELATIVE_PENALTY = 1e-4  # keeps collinear regressors solvable in float32 at any sample count
MIN_MEAN_SQUARE = 1e-4  # keeps all-zero regressors solvable


@dataclass(eq=False)
class RidgeState(StreamTable):
    moments: Array  # [..., P, P + 1]: X'X and X'y, concatenated
    coefficients: Array  # [..., P]
    weight_sum: Array  # [...], decayed like `moments`

    @classmethod
    def create(cls, initial_coefficients: Array) -> RidgeState:
        *batch_shape, regressor_count = initial_coefficients.shape
        return cls(
            moments=np.zeros((*batch_shape, regressor_count, regressor_count + 1), np.float32),
            coefficients=initial_coefficients.astype(np.float32),
            weight_sum=np.zeros(batch_shape, np.float32),
        )

    def add_samples(self, rows: Array, regressors: Array, targets: Array, weights: Array, decay: float) -> None:
        """Add `regressors`, [R, ..., samples, P]. A sample whose target or weight is NaN is skipped."""
        is_valid = np.isfinite(targets + weights)
        weights = np.where(is_valid, weights, 0).astype(np.float32)
        samples = np.concatenate([regressors, targets[..., None]], -1, dtype=np.float32)
        samples[~is_valid] = 0
        products = (samples[..., :-1] * weights[..., None]).swapaxes(-1, -2) @ samples
        self.moments[rows] = decay * self.moments[rows] + products
        self.weight_sum[rows] = decay * self.weight_sum[rows] + weights.sum(-1)

    def solve(self, rows: Array, prior_means: Array, penalties: Array) -> None:
        """Refit the coefficients. `prior_means` and `penalties` broadcast to [R, P]."""
        self.coefficients[rows] = _solve_ridge(self.moments[rows], prior_means, penalties)

    def solve_by_knot(self, rows: Array, prior_means: Array, prior_strengths: Array) -> None:
        """Refit one regression per knot, [R, K, P]. `prior_strengths` is in samples, whatever a regressor's scale."""
        moments, weight_sums = self.moments[rows], self.weight_sum[rows]
        if (borrowing_weights := compute_borrowing_weights(weight_sums)).any():
            moments[:, 1:] += borrowing_weights[..., None, None] * moments[:, :-1]
            weight_sums[:, 1:] += borrowing_weights * weight_sums[:, :-1]
        mean_squares = np.einsum("...ii->...i", moments[..., :-1]) / (weight_sums[..., None] + 1e-6)
        self.coefficients[rows] = _solve_ridge(moments, prior_means, prior_strengths * (mean_squares + MIN_MEAN_SQUARE))


def _solve_ridge(moments: Array, prior_means: Array, penalties: Array) -> Array:
    moments = moments.astype(np.float64)
    gram, diagonal = moments[..., :-1], np.einsum("...ii->...i", moments[..., :-1])  # writable views
    penalties = penalties + MIN_RELATIVE_PENALTY * diagonal
    diagonal += penalties
    return np.linalg.solve(gram, (moments[..., -1] + penalties * prior_means)[..., None])[..., 0]
