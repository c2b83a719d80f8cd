"""The linear expert: an online ridge regression per stream and target, for all leads, with exponential forgetting."""

from dataclasses import dataclass

import numpy as np

from streamer.engine.kind import Array, Kind
from streamer.engine.state import StreamTable

MIN_RELATIVE_PENALTY = 1e-4  # keeps collinear regressors solvable at any sample count
ABSOLUTE_PENALTY_RATIO = 0.01  # of `Kind.ridge_penalty`; keeps all-zero regressors solvable


@dataclass(eq=False)
class LinearState(StreamTable):
    moments: Array  # [S, P, P + H]: X'X and X'Y, concatenated
    coefficients: Array  # [S, P, H]
    sample_count: Array  # [S], decayed like `moments`


class LinearExpert:
    def __init__(self, kind: Kind, regressor_count: int) -> None:
        self._penalty, self._regressor_count = kind.ridge_penalty, regressor_count
        self._decay = 0.5 ** (kind.block_length / kind.half_life_slots)
        target_count = len(kind.targets)
        self.state = LinearState(
            moments=np.zeros((target_count, regressor_count, regressor_count + kind.horizon), np.float32),
            coefficients=np.zeros((target_count, regressor_count, kind.horizon), np.float32),
            sample_count=np.zeros(target_count, np.float32),
        )

    def predict(self, rows: Array, regressors: Array) -> Array:
        """Return offsets, [N, S, H], for `regressors`, [N, S, P]."""
        offsets: Array = regressors[:, :, None] @ self.state.coefficients[rows]
        return offsets[:, :, 0]

    def update(self, rows: Array, regressors: Array, actuals: Array, error_weights: Array) -> None:
        """Add samples and refit. A sample that lacks any lead is skipped.

        `regressors` is [N, S, origins, P], `actuals` is [N, S, origins, H] and `error_weights` is [N, S, origins].
        """
        is_complete = np.isfinite(actuals.sum(-1))
        actuals = np.where(is_complete[..., None], actuals, 0)
        sample_weights = is_complete * error_weights**2
        weighted = (regressors * sample_weights[..., None]).swapaxes(-1, -2)
        moments = self._decay * self.state.moments[rows] + weighted @ np.concatenate([regressors, actuals], -1)
        sample_count = self._decay * self.state.sample_count[rows] + is_complete.sum(-1)
        self.state.moments[rows] = moments
        self.state.sample_count[rows] = sample_count
        self.state.coefficients[rows] = self._solve_ridge(moments, sample_count)

    def _solve_ridge(self, moments: Array, sample_count: Array) -> Array:
        gram = moments[..., : self._regressor_count].astype(np.float64)
        diagonal = np.einsum("...ii->...i", gram)  # a writable view
        diagonal *= 1 + MIN_RELATIVE_PENALTY + self._penalty / (sample_count[..., None] + 1)
        diagonal += self._penalty * ABSOLUTE_PENALTY_RATIO
        return np.linalg.solve(gram, moments[..., self._regressor_count :])
