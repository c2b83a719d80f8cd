"""A ring buffer of one record per stream and slot."""

from dataclasses import dataclass

import numpy as np

from streamer.engine.state import StreamTable
from streamer.engine.types import Array
from streamer.engine.windows import NO_SLOT


@dataclass(eq=False)
class SlotRing(StreamTable):
    """The index arguments of the methods broadcast against each other."""

    slots: Array  # [capacity]
    records: Array  # [capacity, ...]

    @classmethod
    def create(cls, capacity: int, *record_shape: int) -> SlotRing:
        return cls(np.full(capacity, NO_SLOT, np.int64), np.zeros((capacity, *record_shape), np.float32))

    def write_records(self, rows: Array, slots: Array, records: Array) -> None:
        index = rows, slots % self.slots.shape[1]
        self.slots[index], self.records[index] = slots, records

    def get_records(self, rows: Array, slots: Array, *record_index: Array) -> Array:
        """Return the records at `slots`, or their parts at `record_index`, with NaN for those that are not stored."""
        index = rows, slots % self.slots.shape[1]
        records: Array = self.records[*index, *record_index]
        records[self.slots[index] != slots] = np.nan
        return records
