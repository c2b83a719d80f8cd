"""Serialises slot records, column after column, which compresses best."""

from itertools import chain

import numpy as np
import safetensors.numpy

from streamer.engine.slots import SCALAR_FIELD_COUNT, Slots
from streamer.engine.types import Array

MILLISECONDS_PER_SECOND = 1000  # the resolution at which two timestamps are told apart


def pack_slots(slots: Slots) -> bytes:
    """Timestamps are stored as differences in milliseconds, so a steady sensor's take almost no space."""
    signal_masks = [masks or {} for masks in slots.signal_masks.tolist()]
    times_ms = np.rint(np.fromiter(chain.from_iterable(signal_masks), float) * MILLISECONDS_PER_SECOND).astype(np.int64)
    times_ms[1:] -= times_ms[:-1].copy()
    counts_and_masks = chain(map(len, signal_masks), chain.from_iterable(map(dict.values, signal_masks)))
    return safetensors.numpy.save(
        {
            "slots": np.ascontiguousarray(slots.to_table().T),
            "weights": np.ascontiguousarray(slots.weights.T, np.float32),
            "masks": np.fromiter(counts_and_masks, np.int32),  # each slot's timestamp count, then each timestamp's mask
            "times": times_ms,
        }
    )


class PackedSlots:
    """The result of `pack_slots`, parsed. Timestamps are decoded only on request, because they are many."""

    def __init__(self, packed: bytes, signal_count: int) -> None:
        """Records that were written before the series had `signal_count` signals get NaN for the later ones."""
        self._arrays = arrays = safetensors.numpy.load(packed)
        table = _pad_columns(arrays["slots"].T, SCALAR_FIELD_COUNT + signal_count)
        weights = _pad_columns(arrays["weights"].T, signal_count) if "weights" in arrays else None  # not in format 1
        self.slots = Slots.from_table(table, weights)

    def select_with_timestamps(self, indices: Array) -> Slots:
        selected = self.slots.select(indices)
        if "times" in self._arrays:
            counts, masks = np.split(self._arrays["masks"], [len(self.slots.rows)])
            times, ends = self._arrays["times"].cumsum() / MILLISECONDS_PER_SECOND, counts.cumsum()
            for position, span in enumerate(
                map(slice, (ends - counts)[indices].tolist(), ends[indices].tolist(), strict=True)
            ):
                selected.signal_masks[position] = dict(zip(times[span].tolist(), masks[span].tolist(), strict=True))
        return selected

    def unpack_with_timestamps(self) -> Slots:
        return self.select_with_timestamps(np.arange(len(self.slots.rows)))


def _pad_columns(table: Array, column_count: int) -> Array:
    if table.shape[1] >= column_count:
        return table
    return np.pad(table, ((0, 0), (0, column_count - table.shape[1])), constant_values=np.nan)
