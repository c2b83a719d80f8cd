"""Models that vary with the lead are fitted at a few leads, the knots, and interpolated between them."""

import numpy as np

from streamer.engine.sites.ring import SlotRing
from streamer.engine.types import Array

KNOT_RATIO = 1.8  # between consecutive knots
BORROWING_RATIO = 0.3


def build_hat_basis(values: Array, knots: Array) -> Array:
    """Return [..., len(knots)]: the weights that interpolate linearly between `knots` at `values`."""
    positions = np.interp(values, knots, np.arange(len(knots))).astype(np.float32)
    weights: Array = np.maximum(1 - np.abs(positions[..., None] - np.arange(len(knots), dtype=np.float32)), 0)
    return weights


def compute_borrowing_weights(sample_counts: Array) -> Array:
    """Return [R, K - 1, ...]: the weight with which each knot after the first learns from the previous knot's samples.

    A long lead has few samples if weather runs seldom reach it. With as many as the previous knot, it borrows none.
    """
    weights: Array = BORROWING_RATIO * np.maximum(1 - sample_counts[:, 1:] / (sample_counts[:, :-1] + 1e-6), 0)
    return weights * (sample_counts[:, :-1] > 0)


class LeadKnots:
    def __init__(self, horizon: int, block_length: int) -> None:
        self.horizon, self.block_length = horizon, block_length
        knot_count = 1 + int(np.ceil(np.log(horizon) / np.log(KNOT_RATIO)))
        self.leads = np.unique(np.geomspace(1, horizon, knot_count).round().astype(np.int64))  # [K]
        self.indices = self.leads - 1
        self.interpolation = build_hat_basis(np.log(np.arange(1, horizon + 1)), np.log(self.leads))  # [H, K]

    def create_ring(self, column_count: int) -> SlotRing:
        """Return a ring for each origin's columns, [K, column_count], that keeps them until their actuals arrive."""
        return SlotRing.create(self.horizon + self.block_length, len(self.leads), column_count)

    def get_matured_columns(self, ring: SlotRing, rows: Array, slots: Array) -> Array:
        """Return [R, K, B, columns]: what was stored for each of `slots`, [B], at each knot's lead."""
        knot_indices = np.arange(len(self.leads))[:, None]
        return ring.get_records(rows[:, None, None], slots - self.leads[:, None], knot_indices)
