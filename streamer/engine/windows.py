"""Each stream's recent slots: `context_length` slots of history, then the block that is being filled."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamer.engine.kind import Array, Kind
from streamer.engine.state import StreamTable

NO_SLOT = -(2**40)


@dataclass(eq=False)
class WindowState(StreamTable):
    channels: Array  # [channels, max(context_length, horizon) + block_length]; NaN is missing
    block_start: Array  # the current block's first slot
    newest_slot: Array
    coverage: Array  # [window + 1, 2]: a slot number and its coverage; see `revisions`


class Windows:
    def __init__(self, kind: Kind) -> None:
        self._context_length, self._block_length = kind.context_length, kind.block_length
        self._history_length = max(kind.context_length, kind.horizon)  # scoring a block needs a horizon of actuals
        self.state = WindowState(
            channels=np.full((len(kind.channels), self._history_length + kind.block_length), np.nan, np.float32),
            block_start=np.array(NO_SLOT, np.int64),
            newest_slot=np.array(NO_SLOT, np.int64),
            coverage=np.zeros((kind.window + 1, 2), np.int64),
        )
        # Creating a sliding view is slow, so it is cached until the table replaces its array.
        self._view_base: Array = np.zeros(0)
        self._view = self._view_base

    def write_slots(self, rows: Array, slots: Array, channels: Array) -> None:
        """Store `channels`, [N, channels]. Each slot must lie in its row's current block."""
        state = self.state
        state.channels[rows, :, slots - state.block_start[rows] + self._history_length] = channels
        np.maximum.at(state.newest_slot, rows, slots)

    def get_history(self, rows: Array, slots: Array) -> Array:
        """Return [N, channels, context_length], ending at `slots`. Later slots of the block are excluded."""
        if self._view_base is not self.state.channels:
            self._view_base = self.state.channels
            context = self._view_base[:, :, self._history_length - self._context_length :]
            self._view = sliding_window_view(context, self._context_length, axis=2)
        history: Array = self._view[rows, :, slots - self.state.block_start[rows] + 1]
        return history

    def get_channels(self, rows: Array, slots: Array) -> Array:
        """Return [N, channels] at `slots`."""
        return self.state.channels[rows, :, slots - self.state.block_start[rows] + self._history_length]

    def get_tail(self, rows: Array, slot_count: int) -> Array:
        """Return [N, channels, slot_count], ending at the current block's last slot."""
        return self.state.channels[rows, :, -slot_count:]

    def find_completed_rows(self) -> Array:
        """Return the rows whose newest slot is the last of its block."""
        state, row_count = self.state, self.state.row_count
        return np.flatnonzero(state.newest_slot[:row_count] - state.block_start[:row_count] == self._block_length - 1)

    def shift_blocks(self, rows: Array, slot_count: int) -> None:
        """Start each block `slot_count` slots later. A negative shift discards the history."""
        channels = self.state.channels
        kept_count = max(channels.shape[2] - slot_count, 0) if slot_count > 0 else 0
        if kept_count:
            channels[rows, :, :kept_count] = channels[rows, :, slot_count:]
        channels[rows, :, kept_count:] = np.nan
        self.state.block_start[rows] += slot_count
