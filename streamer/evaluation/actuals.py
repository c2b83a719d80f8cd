"""The measured values that a backtest's forecasts are scored against."""

import numpy as np

from streamer.engine.forecasts import Forecasts
from streamer.engine.kind import Array, Kind
from streamer.engine.slots import Slots

_ROW_STRIDE = 2**40  # above any slot number


class Actuals:
    """Each stream's targets, with NaN for the values that must not be scored."""

    def __init__(self, kind: Kind, closed: Slots) -> None:
        self._kind = kind
        closed = closed.select(np.lexsort((closed.slots, closed.rows)))
        self._rows, self._slots = closed.rows, closed.slots
        self._keys = closed.rows * _ROW_STRIDE + closed.slots
        self._values = kind.extract_targets(kind.to_channels(closed.mask_stuck_values()).T[None])[0]

    def get_series(self, row: int) -> tuple[Array, Array]:
        """Return one stream's slots, ascending, and its values, [targets, slots]."""
        is_selected = self._rows == row
        return self._slots[is_selected], self._values[:, is_selected]

    def get_values(self, forecasts: Forecasts, leads: Array | None = None) -> Array:
        """Return [N, targets, leads]. The default `leads` are those of the horizon; 0 is the origin."""
        leads = np.arange(1, self._kind.horizon + 1) if leads is None else leads
        origin_keys = forecasts.rows * _ROW_STRIDE + np.rint(forecasts.origins / self._kind.step).astype(np.int64)
        keys = origin_keys[:, None] + leads
        indices = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        values: Array = np.where(self._keys[indices] == keys, self._values[:, indices], np.nan)
        return values.swapaxes(0, 1)
