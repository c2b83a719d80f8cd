"""An online ridge regression, per stream and lead, of the plain forecast's error."""

import numpy as np

from streamer.core.times import DAY, HOUR
from streamer.engine.kind import Array, Kind
from streamer.engine.sites.leads import LeadKnots
from streamer.engine.sites.regressors import Term
from streamer.engine.sites.ridge import RidgeState

HALF_LIFE_S = 180 * DAY
# Samples are correlated, and the more so at a longer lead or a shorter step. These scale the priors' strengths.
LEAD_EXPONENT, STEP_EXPONENT, MAX_SLOTS_PER_HOUR = 0.7, 0.5, 12
_PLAIN, _WEIGHT, _FIRST_REGRESSOR = range(3)  # the stored columns


class Correction:
    def __init__(self, kind: Kind, knots: LeadKnots, blank_terms: list[Term]) -> None:
        self._knots, self._decay = knots, 0.5 ** (kind.block_length * kind.step / HALF_LIFE_S)
        terms = sorted(blank_terms, key=lambda term: term.values.ndim)
        column_counts = [term.values.shape[-1] for term in terms]
        means = np.column_stack([np.broadcast_to(term.prior_mean, kind.horizon) for term in terms])
        self._prior_means = np.repeat(means[knots.indices], column_counts, 1)
        step_factor = np.clip(HOUR / kind.step, 1, MAX_SLOTS_PER_HOUR) ** STEP_EXPONENT
        strengths = np.repeat([term.strength for term in terms], column_counts)
        self._prior_strengths = step_factor * strengths * knots.leads[:, None] ** LEAD_EXPONENT
        self.state = RidgeState.create(self._prior_means)
        self.pending = knots.create_ring(_FIRST_REGRESSOR + len(strengths))

    def predict(self, rows: Array, slots: Array, plain: Array, terms: list[Term], weights: Array | None) -> Array:
        """Return the correction of `plain`, [N, H]. With sample `weights`, [N, H], store it to be learned from."""
        by_origin, by_lead = (
            np.concatenate([term.values for term in terms if term.values.ndim == ndim], -1) for ndim in (2, 3)
        )
        indices, interpolation = self._knots.indices, self._knots.interpolation
        if weights is not None:
            repeated = np.repeat(by_origin[:, None], len(indices), 1)
            columns = [plain[:, indices, None], weights[:, indices, None], repeated, by_lead[:, indices]]
            self.pending.write_records(rows, slots, np.concatenate(columns, -1))

        origin_coefficients, lead_coefficients = np.split(self.state.coefficients[rows], [by_origin.shape[1]], -1)
        correction: Array = (origin_coefficients @ by_origin[..., None])[..., 0] @ interpolation.T
        correction += np.einsum("nhp,nhp->nh", interpolation @ lead_coefficients, by_lead)
        return correction

    def update(self, rows: Array, slots: Array, anomalies: Array) -> None:
        """Learn from the measured `anomalies`, [R, B], at `slots`, [B]."""
        columns = self._knots.get_matured_columns(self.pending, rows, slots)
        errors = anomalies[:, None] - columns[..., _PLAIN]
        self.state.add_samples(rows, columns[..., _FIRST_REGRESSOR:], errors, columns[..., _WEIGHT], self._decay)
        self.state.solve_by_knot(rows, self._prior_means, self._prior_strengths)
