"""Per-stream, per-lead weights of the three experts: the convex combination with the least recent error."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from streamer.engine.forecasts import EXPERTS
from streamer.engine.kind import Array, Kind
from streamer.engine.state import StreamTable

HALF_LIFE_SLOTS = 3000
MAX_ERROR = 50  # errors are clipped, so that an expert can regain its weight after a failure
PRIOR_STRENGTH = 12  # of the kind's initial weights, in independent samples
LEAD_BANDWIDTH = 0.3  # of the smoothing kernel, in log(lead)


def build_lead_smoother(horizon: int) -> Array:
    """Return an [H, H] kernel that averages neighbouring leads, whose statistics are similar but noisy."""
    log_leads = np.log(np.arange(1, horizon + 1) + 0.5)
    kernel: Array = np.exp(-0.5 * ((log_leads[:, None] - log_leads) / LEAD_BANDWIDTH) ** 2)
    kernel /= kernel.sum(0)
    return kernel.astype(np.float32)


@dataclass(eq=False)
class EnsembleState(StreamTable):
    weights: Array  # [S, 3, H]
    error_products: Array  # [S, 3, 3, H], decayed sums of the products of two experts' errors
    sample_count: Array  # [S], decayed like `error_products`


class Ensemble:
    def __init__(self, kind: Kind) -> None:
        self._angles = kind.angles
        self._decay = 0.5 ** (kind.block_length / HALF_LIFE_SLOTS)
        self._lead_smoother = build_lead_smoother(kind.horizon)
        self._initial_weights = np.array([1 - sum(kind.initial_weights), *kind.initial_weights], np.float32)[:, None]
        # Errors of overlapping horizons are correlated, so longer leads need more samples to leave the prior.
        overlap = np.maximum(1, np.arange(1, kind.horizon + 1, dtype=np.float32) / kind.origin_stride)
        self._prior_strength = PRIOR_STRENGTH * overlap**0.7
        target_count, expert_count = len(kind.targets), len(EXPERTS)
        self.state = EnsembleState(
            weights=np.broadcast_to(self._initial_weights, (target_count, expert_count, kind.horizon)),
            error_products=np.zeros((target_count, expert_count, expert_count, kind.horizon), np.float32),
            sample_count=np.zeros(target_count, np.float32),
        )

    def update(self, rows: Array, errors: Array, is_valid: Array) -> None:
        """Learn from `errors`, [N, S, origins, 3, H], which are zero where `is_valid`, [N, S, origins, H], is false."""
        if self._angles.any():  # reweight angles so that their squared error approximates the absolute error
            reweighted = errors / np.sqrt(1 + np.abs(errors).mean(3, keepdims=True))
            errors = np.where(self._angles[:, None, None, None], reweighted, errors)
        errors = errors.clip(-MAX_ERROR, MAX_ERROR)

        sample_count, origin_count = self.state.sample_count[rows], errors.shape[2]
        # Early samples decay faster, because the linear expert and the covariates had not yet converged.
        decay = np.minimum(self._decay, 1 - 0.5 * origin_count / (sample_count + origin_count))
        new_products = np.einsum("nsoih,nsojh->nsijh", errors, errors) @ self._lead_smoother
        products = decay[..., None, None, None] * self.state.error_products[rows] + new_products
        sample_count = decay * sample_count + is_valid.mean(-1).sum(-1)

        self.state.error_products[rows] = products
        self.state.sample_count[rows] = sample_count
        self.state.weights[rows] = self._optimize_weights(self.state.weights[rows], products, sample_count)

    def _optimize_weights(self, weights: Array, products: Array, sample_count: Array) -> Array:
        """Run one sweep of pairwise coordinate descent on the penalised squared error, in place.

        Each block starts from the previous block's weights, so one sweep per block converges.
        """
        squared_errors = np.einsum("nsiih->nsih", products)
        penalty = self._prior_strength * squared_errors.min(2) / (sample_count[..., None] + 1) + 1e-6
        for source, destination in combinations(range(len(EXPERTS)), 2):
            difference = products[:, :, source] - products[:, :, destination]
            deviation = weights - self._initial_weights
            penalty_gradient = penalty * (deviation[:, :, source] - deviation[:, :, destination])
            gradient = (difference * weights).sum(2) + penalty_gradient
            curvature = np.maximum(difference[:, :, source] - difference[:, :, destination], 0) + 2 * penalty
            transfer = np.clip(gradient / curvature, -weights[:, :, destination], weights[:, :, source])
            weights[:, :, source] -= transfer
            weights[:, :, destination] += transfer
        return weights
