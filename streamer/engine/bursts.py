"""Removes bursts of bad values from the windows, once they have ended. The stored history keeps them."""

import numpy as np

from streamer.core.times import HOUR
from streamer.engine.kind import Array, Kind
from streamer.engine.validation import RULES

SEARCH_LENGTH_SLOTS = 128  # a longer burst is a lasting change, which the features follow


class BurstFilter:
    """A burst starts with a jump above its signal's `max_jump`, and ends with another that returns to the old level."""

    def __init__(self, kind: Kind) -> None:
        rules = {index: RULES[name] for index, name in enumerate(kind.channels) if name in RULES}
        self._max_jumps = {
            index: rule.max_jump + rule.max_jump_per_hour * kind.step / HOUR
            for index, rule in rules.items()
            if np.isfinite(rule.max_jump) and not rule.follows_trend
        }

    def mask_bursts(self, rows: Array, channels: Array) -> None:
        """Replace the bursts of `rows` with NaN in `channels`, [streams, channels, T]."""
        for channel, max_jump in self._max_jumps.items():
            recent = channels[:, channel, -SEARCH_LENGTH_SLOTS:]
            series = recent[rows]
            spans = np.fmax.reduce(series, axis=-1) - np.fmin.reduce(series, axis=-1)
            for row in rows[spans > max_jump].tolist():
                _mask_series_bursts(recent[row], max_jump)


def _mask_series_bursts(series: Array, max_jump: float) -> None:
    indices = np.flatnonzero(np.isfinite(series))
    values, end = series[indices], 0
    for start in (np.flatnonzero(np.abs(np.diff(values)) > max_jump) + 1).tolist():
        if start <= end:
            continue
        has_returned = np.abs(values[start:] - values[start - 1]) <= max_jump / 2
        length = int(has_returned.argmax())
        # Without a jump at its end, it is a real event that subsided.
        if length and abs(values[start + length] - values[start + length - 1]) > max_jump / 2:
            end = start + length
            series[indices[start:end]] = np.nan
