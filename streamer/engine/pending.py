"""A ring buffer of forecasts that await their actuals. A forecast is learned from once its horizon has passed."""

from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

import numpy as np

from streamer.engine.kind import P10, P90, VALUE, Array, Features, Kind
from streamer.engine.state import StreamTable
from streamer.engine.windows import NO_SLOT

MAX_OFFSET = 1000  # keeps offsets within the range of float16

# The stored offsets: two experts' point forecasts, then the published value, p10 and p90.
_OFFSET_COUNT = 5
_LINEAR, _NETWORK, _VALUE, _P10, _P90 = range(_OFFSET_COUNT)
# The stored features: scale, baseline, then the anchor's columns and the regressors.
_SCALE, _BASELINE, _FIRST_ANCHOR = range(3)


class MaturedForecasts(NamedTuple):
    """The forecasts whose last lead falls in one block. Arrays are offsets, [N, S, origins, H], unless noted."""

    origin_slots: Array  # [N, origins]
    actuals: Array  # NaN where there is nothing to learn
    linear: Array
    network: Array
    published: Array
    p10: Array
    p90: Array
    baseline: Array  # [N, S, origins]
    scale: Array  # [N, S, origins], in the targets' units
    regressors: Array  # [N, S, origins, P]


@dataclass(eq=False)
class PendingState(StreamTable):
    origin_slots: Array  # [capacity]
    offsets: Array  # [capacity, S, 5, H]
    features: Array  # [capacity, S, columns]


@dataclass(eq=False)
class CorrectionState(StreamTable):
    offsets: Array  # [capacity, S, 3, H]: the value, p10 and p90 that a later stage published instead


class PendingForecasts:
    def __init__(self, kind: Kind, blank_features: Features) -> None:
        self._kind = kind
        self._anchor_count = blank_features.anchor.shape[-1]
        self._first_regressor = _FIRST_ANCHOR + self._anchor_count
        self._capacity = ceil((kind.horizon + kind.block_length) / kind.origin_stride)
        shape = (self._capacity, len(kind.targets))
        self.state = PendingState(
            origin_slots=np.full(self._capacity, NO_SLOT, np.int64),
            offsets=np.zeros((*shape, _OFFSET_COUNT, kind.horizon), np.float16),
            features=np.zeros((*shape, self._first_regressor + blank_features.regressors.shape[-1]), np.float32),
        )
        self.corrections: CorrectionState | None = None
        # The origins that mature in a block, relative to its start, and the indices of leads 0 to H in its tail.
        origins = np.arange(-kind.horizon, kind.block_length - kind.horizon)
        self._relative_origins = origins[origins % kind.origin_stride == 0]
        self._tail_indices = kind.horizon + self._relative_origins[:, None] + np.arange(kind.horizon + 1)

    def add_forecasts(
        self, rows: Array, slots: Array, features: Features, linear: Array, network: Array, published: Array
    ) -> None:
        """Store the forecasts whose slots are multiples of `origin_stride`.

        `linear` and `network` are offsets, [N, S, H]. `published` is offsets, [N, S, 3, H]: value, p10 and p90.
        """
        is_stored = slots % self._kind.origin_stride == 0
        offsets = np.concatenate([linear[:, :, None], network[:, :, None], published], 2)
        columns = [features.scale[..., None], features.baseline[..., None], features.anchor, features.regressors]
        index = rows[is_stored], self._get_ring_indices(slots[is_stored])
        self.state.origin_slots[index] = slots[is_stored]
        self.state.offsets[index] = offsets[is_stored].clip(-MAX_OFFSET, MAX_OFFSET)
        self.state.features[index] = np.concatenate(columns, -1)[is_stored]

    def enable_corrections(self) -> CorrectionState:
        """Expect `add_corrections` after each `add_forecasts`. Only calibration then uses the uncorrected interval."""
        shape = (self._capacity, len(self._kind.targets), _OFFSET_COUNT - _VALUE, self._kind.horizon)
        self.corrections = CorrectionState(np.zeros(shape, np.float16))
        return self.corrections

    def add_corrections(self, rows: Array, slots: Array, values: Array) -> None:
        """Store `values`, [N, S, 4, H] in the targets' units, for stored forecasts."""
        assert self.corrections is not None
        index = rows, self._get_ring_indices(slots)
        features = self.state.features[index][:, :, None]
        changes = values[:, :, [VALUE, P10, P90]] - features[..., _FIRST_ANCHOR : self._first_regressor]
        offsets = np.nan_to_num(changes / (features[..., _SCALE, None] + 1e-12))
        self.corrections.offsets[index] = offsets.clip(-MAX_OFFSET, MAX_OFFSET)

    def apply_corrections(self, matured: MaturedForecasts, rows: Array, block_starts: Array) -> MaturedForecasts:
        """Return the result of `get_matured_forecasts` with the corrected value and interval."""
        assert self.corrections is not None
        index = rows[:, None], self._get_ring_indices(block_starts[:, None] + self._relative_origins)
        published, p10, p90 = self.corrections.offsets[index].astype(np.float32).transpose(3, 0, 2, 1, 4)
        return matured._replace(published=published, p10=p10, p90=p90)

    def discard_forecasts(self, rows: Array) -> None:
        self.state.origin_slots[rows] = NO_SLOT

    def get_matured_forecasts(self, rows: Array, block_starts: Array, tail: Array) -> MaturedForecasts:
        """Pair stored forecasts with actuals from `tail`, [N, channels, H + block_length], which ends the block."""
        origins = block_starts[:, None] + self._relative_origins
        index = rows[:, None], self._get_ring_indices(origins)
        features = self.state.features[index]  # [N, origins, S, columns]
        scale, anchor = features[..., _SCALE] + 1e-12, features[..., _FIRST_ANCHOR : self._first_regressor]

        targets = self._kind.extract_targets(tail)[..., self._tail_indices].swapaxes(1, 2)  # [N, origins, S, 1 + H]
        actuals = self._kind.compute_offsets(targets[..., 1:], anchor, scale).clip(-MAX_OFFSET, MAX_OFFSET)
        is_absent = self.state.origin_slots[index] != origins
        actuals[is_absent[..., None] | np.isnan(targets[..., 0])] = np.nan

        offsets = self.state.offsets[index].astype(np.float32).swapaxes(1, 2)
        features = features.swapaxes(1, 2)
        return MaturedForecasts(
            origin_slots=origins,
            actuals=actuals.swapaxes(1, 2),
            linear=offsets[..., _LINEAR, :],
            network=offsets[..., _NETWORK, :],
            published=offsets[..., _VALUE, :],
            p10=offsets[..., _P10, :],
            p90=offsets[..., _P90, :],
            baseline=features[..., _BASELINE],
            scale=scale.swapaxes(1, 2),
            regressors=features[..., self._first_regressor :],
        )

    def get_earliest_forecasts(self, rows: Array, slots: Array) -> Array:
        """Return [N, S, 3]: the value, p10 and p90 for `slots` at the longest stored lead, or NaN if there is none."""
        stored_leads = slots[:, None] - self.state.origin_slots[rows]
        stored_leads[(stored_leads < 1) | (stored_leads > self._kind.horizon)] = 0
        index, leads = (rows, stored_leads.argmax(1)), stored_leads.max(1)
        features, batch_index = self.state.features[index], np.arange(len(rows))
        anchor = features[batch_index, :, _FIRST_ANCHOR + np.clip(leads - 1, 0, self._anchor_count - 1)]
        published = self.corrections.offsets[index] if self.corrections else self.state.offsets[index][:, :, _VALUE:]
        offsets = published[batch_index, :, :, leads - 1]
        values: Array = anchor[..., None] + features[..., _SCALE, None] * offsets
        values[:, self._kind.angles] %= 360
        values[leads == 0] = np.nan
        return values

    def _get_ring_indices(self, slots: Array) -> Array:
        return np.asarray(slots // self._kind.origin_stride % self._capacity)
