"""Corrects a forecast by where the readings stood at the end of the origin slot, which the slot's mean hides.

The correction is a ridge regression of the ensemble's error on `Slots.tails`, for each stream, target and lead.
"""

from dataclasses import dataclass
from math import ceil

import numpy as np

from streamer.engine.kind import Array, Kind
from streamer.engine.slots import TAIL_FRACTIONS
from streamer.engine.state import StreamTable

PRIOR_COEFFICIENT = 0.25  # of each tail; about halfway between white noise and a random walk
PRIOR_STRENGTH = 10.0  # in squared offsets, or about 20 samples
MIN_SAMPLE_COUNT = 30  # before any correction, so that an occasional extra reading causes none
HALF_LIFE_SLOTS = 10_000
MAX_OFFSET = 5.0  # bounds the influence of one tail or one error


@dataclass(eq=False)
class SlotTailState(StreamTable):
    """Tails are in offsets. T is the number of tails."""

    newest: Array  # [S, T], at the newest origin
    pending: Array  # [capacity, S, T], a ring of the origins that await their actuals
    sample_count: Array  # [S]
    gram: Array  # [S, T, T]
    cross_products: Array  # [S, T, H]
    coefficients: Array  # [S, T, H]


class SlotTailCorrection:
    def __init__(self, kind: Kind) -> None:
        self._stride = kind.origin_stride
        self._capacity = ceil((kind.horizon + kind.block_length) / self._stride)
        self._decay = 0.5 ** (kind.block_length / HALF_LIFE_SLOTS)
        shape = (len(kind.targets), len(TAIL_FRACTIONS))
        self.state = SlotTailState(
            newest=np.zeros(shape, np.float32),
            pending=np.zeros((self._capacity, *shape), np.float16),
            sample_count=np.zeros(shape[0], np.float32),
            gram=np.zeros((*shape, shape[1]), np.float32),
            cross_products=np.zeros((*shape, kind.horizon), np.float32),
            coefficients=np.zeros((*shape, kind.horizon), np.float32),
        )

    def add_origins(self, rows: Array, slots: Array, tails: Array, scale: Array) -> Array | None:
        """Store `tails`, [N, S, T] in the targets' units, and return them as offsets, or None if all are zero."""
        state, offsets = self.state, None
        if tails.any():
            offsets = np.nan_to_num(tails / scale[..., None]).clip(-MAX_OFFSET, MAX_OFFSET).astype(np.float32)
            state.newest[rows] = offsets
            is_stored = slots % self._stride == 0
            state.pending[rows[is_stored], slots[is_stored] // self._stride % self._capacity] = offsets[is_stored]
        else:
            state.newest[rows] = 0
        return offsets

    def predict(self, rows: Array, tails: Array) -> Array:
        """Return the correction, [N, S, 1, H], for `tails` in offsets."""
        correction: Array = tails[:, :, None] @ self.state.coefficients[rows]
        return correction

    def update(self, rows: Array, origin_slots: Array, expert_errors: Array, weights: Array, is_valid: Array) -> None:
        """Learn from the origins at `origin_slots`, [N, origins], and clear them from the ring.

        `expert_errors` is [N, S, origins, 3, H], `weights` is [N, S, 3, H] and `is_valid` is [N, S, origins, H].
        """
        state, index = self.state, (rows[:, None], origin_slots // self._stride % self._capacity)
        if not (pending := state.pending[index]).any():
            return
        state.pending[index] = 0
        tails = pending.astype(np.float32).swapaxes(1, 2) * is_valid.all(-1, keepdims=True)  # [N, S, origins, T]
        residuals = -(expert_errors * weights[:, :, None]).sum(3).clip(-2 * MAX_OFFSET, 2 * MAX_OFFSET)
        state.gram[rows] = gram = self._decay * state.gram[rows] + tails.mT @ tails
        state.cross_products[rows] = products = self._decay * state.cross_products[rows] + tails.mT @ residuals
        prior = PRIOR_STRENGTH * np.eye(len(TAIL_FRACTIONS))
        coefficients = np.linalg.solve(gram + prior, products + PRIOR_STRENGTH * PRIOR_COEFFICIENT)
        state.sample_count[rows] += tails.any(-1).sum(-1)
        state.coefficients[rows] = coefficients * (state.sample_count[rows] >= MIN_SAMPLE_COUNT)[..., None, None]
