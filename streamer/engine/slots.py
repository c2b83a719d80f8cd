"""The resampler's output: slots, as columns."""

from collections.abc import Sequence
from typing import Final, NamedTuple

import numpy as np

from streamer.engine.types import Array

STATE_SIGNALS = ("nacelle_position", "cable_twist", "basin_level", "turbines_in_service")  # a slot keeps the last value
TAIL_FRACTIONS = (1 / 3, 1 / 12)  # of a slot, at its end
BOUNDARY_TOLERANCE_RATIO, MAX_BOUNDARY_TOLERANCE_S = 0.015, 2.5

# How a record combines with the earlier records of its slot. These values are stored.
CLOSED: Final = 0  # a new slot, which is forecast from; it supersedes them
AMENDED: Final = 1  # supersedes them
LATE: Final = 2  # one reading; it is averaged into each signal that lacks its timestamp
FILL: Final = 3  # supplies the signals that they lack
REPLACE: Final = 4  # overwrites the signals that it has

COUNTED_BIT = 1 << 30  # in a signal mask: the slot's reading count includes this timestamp

type SignalMasks = dict[float, int]
"""For each timestamp in a slot, one bit for each signal that was received, valid or not."""


def get_boundary_tolerance(step: float) -> float:
    """Return the seconds after a slot's end in which a timestamp still belongs to that slot."""
    return min(BOUNDARY_TOLERANCE_RATIO * step, MAX_BOUNDARY_TOLERANCE_S)


class Slots(NamedTuple):
    """N records, in the order written. A slot is an averaging interval that ends at `slot * step` epoch seconds."""

    rows: Array
    slots: Array
    readings: Array  # the number of readings in the slot
    lags: Array  # seconds from the mean time of the readings to the slot's end
    quality: Array  # `Quality` flags
    frozen: Array  # a bit mask of the stuck or iced signals, which are stored but not forecast from
    modes: Array  # CLOSED, AMENDED, LATE, FILL or REPLACE
    values: Array  # [N, signals]; NaN is missing
    # [N, signals], what merging two values needs: the count of a mean, the resultant length of a mean angle, or the
    # seconds from the slot's start to a state signal's timestamp. NaN is unknown.
    weights: Array
    signal_masks: Array  # objects: `SignalMasks`, or None if unknown or not loaded
    # [N, signals, tails], the mean over each of TAIL_FRACTIONS less the mean of the slot, or 0. It is not stored.
    tails: Array

    @classmethod
    def from_table(cls, table: Array, weights: Array | None = None, signal_masks: Array | None = None) -> Slots:
        """Split a float array with one column per scalar field, then one per signal."""
        scalars, values = table[:, :SCALAR_FIELD_COUNT].T, table[:, SCALAR_FIELD_COUNT:]
        rows, slots, readings, _, quality, frozen, modes = scalars.astype(np.int64)
        weights = np.full(values.shape, np.nan) if weights is None else weights
        signal_masks = np.empty(len(table), object) if signal_masks is None else signal_masks
        tails = np.zeros((*values.shape, len(TAIL_FRACTIONS)), np.float32)
        lags = scalars[_LAG_COLUMN]
        return cls(rows, slots, readings, lags, quality, frozen, modes, values, weights, signal_masks, tails)

    @classmethod
    def from_values(cls, rows: Array, slots: Array, values: Array) -> Slots:
        """Return CLOSED records with no readings, lags or flags."""
        return cls.from_table(np.column_stack([rows, slots, np.zeros((len(rows), SCALAR_FIELD_COUNT - 2)), values]))

    def to_table(self) -> Array:
        return np.column_stack(self[: SCALAR_FIELD_COUNT + 1])

    def select(self, index: Array | slice) -> Slots:
        """Return the slots at `index`, an integer array, a boolean mask or a slice."""
        return Slots(*(column[index] for column in self))

    def mask_stuck_values(self) -> Array:
        """Return `values` with NaN for the stuck or iced signals."""
        if not self.frozen.any():
            return self.values
        return np.where(self.frozen[:, None] >> np.arange(self.values.shape[1]) & 1, np.nan, self.values)


SCALAR_FIELD_COUNT, _LAG_COLUMN = Slots._fields.index("values"), Slots._fields.index("lags")


def concatenate_slots(parts: Sequence[Slots]) -> Slots:
    return parts[0] if len(parts) == 1 else Slots(*map(np.concatenate, zip(*parts, strict=True)))
