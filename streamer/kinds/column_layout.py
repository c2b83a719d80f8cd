"""Named columns of a feature array."""

import numpy as np

from streamer.engine.kind import Array


class ColumnLayout:
    """Consecutive groups of columns, given as `name=width`.

    Trained weights depend on the order, so add a group only at the end.
    """

    def __init__(self, **widths: int) -> None:
        self.slices: dict[str, slice] = {}
        self.width = 0
        for name, width in widths.items():
            self.slices[name] = slice(self.width, self.width + width)
            self.width += width
        self._widths = widths

    def __getitem__(self, name: str) -> slice:
        return self.slices[name]

    def concatenate_columns(self, **groups: Array) -> Array:
        """Flatten each group, [N, ...], to its declared width, and return float32 [N, width] in layout order."""
        columns = [groups[name].reshape(len(groups[name]), width) for name, width in self._widths.items()]
        return np.concatenate(columns, axis=1, dtype=np.float32)

    def stack_series(self, length: int, **groups: Array | tuple[Array, ...]) -> Array:
        """Return float32 [N, length, width]. A group is a series, [N, length], or a tuple with one per column."""
        series: list[Array] = []
        for name in self._widths:
            group = groups[name]
            series += group if isinstance(group, tuple) else (group,)
        stacked = np.empty((len(series[0]), length, self.width), np.float32)
        for column, values in zip(range(self.width), series, strict=True):
            stacked[..., column] = values
        return stacked

    def concatenate_forecasts(self, horizon: int, **groups: Array) -> Array:
        """Return float32 [N, width, horizon]. A group is [N, columns, horizon], or [N, columns] if constant."""
        forecasts = np.empty((len(next(iter(groups.values()))), self.width, horizon), np.float32)
        for name, columns in self.slices.items():
            group = groups[name]
            forecasts[:, columns] = group if group.ndim == 3 else group[..., None]
        return forecasts
