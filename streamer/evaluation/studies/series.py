"""A file's signals as the daemon would see them: validated, and resampled into slots."""

from typing import NamedTuple

import numpy as np

from streamer.core.errors import UserError
from streamer.engine.kind import Array, Kind
from streamer.engine.resampler import Resampler
from streamer.inputs.files.reader import Table

MAX_FILLED_SLOTS = 3  # longer gaps in a window are not forward-filled


class SignalSeries(NamedTuple):
    """The valid samples of one signal. Gaps are not stored, so their length costs no memory."""

    signal: str
    slots: Array  # [N], ascending
    times: Array  # [N] the mean time of each slot's readings
    values: Array  # [N]

    def select(self, index: Array | slice) -> SignalSeries:
        return SignalSeries(self.signal, self.slots[index], self.times[index], self.values[index])

    def get_values(self, slots: Array, max_filled_slots: int = 0) -> Array:
        """Return the value in each of `slots`, forward-filled by up to `max_filled_slots`, or else NaN."""
        index = np.searchsorted(self.slots, slots, "right") - 1
        return np.where((index >= 0) & (slots - self.slots[index] <= max_filled_slots), self.values[index], np.nan)

    def get_windows(self, slots: Array, length: int) -> Array:
        """Return the window before each of `slots`, [N, length]. Its newest value is never forward-filled."""
        older = self.get_values(slots[:, None] + np.arange(-length, -1), MAX_FILLED_SLOTS)
        return np.column_stack([older, self.get_values(slots - 1)])


def resample_table(table: Table, kind: Kind) -> dict[str, SignalSeries]:
    """Return each of the kind's signals that has a valid sample. Raise UserError unless its first target does."""
    target = kind.targets[0]
    if not np.isfinite(table.values.get(target, np.nan)).any():
        available = ", ".join(table.values) or "no signal"
        raise UserError(f"the study needs values of {target}, and the file has {available}; use --column {target}=NAME")
    resampler = Resampler(kind.signals, kind.step)
    resampler.add_readings(table.iter_readings("file"))
    resampler.close_all_slots()
    closed = resampler.drain_slots()
    assert closed is not None

    masked_values = closed.mask_stuck_values()
    columns = dict(zip(kind.signals, masked_values.T, strict=True))
    channels = kind.to_channels(masked_values).T[None]
    columns[target] = kind.extract_targets(channels)[0, 0]  # masks curtailed slots
    times = closed.slots * kind.step - closed.lags
    series = {
        signal: SignalSeries(signal, closed.slots, times, values).select(np.isfinite(values))
        for signal, values in columns.items()
        if np.isfinite(values).any()
    }
    if target not in series:
        raise UserError(f"no value of {target} passes validation; check its unit, and give it with --unit")
    return series
