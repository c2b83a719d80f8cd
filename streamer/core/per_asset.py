"""A group's value of a setting, with the values of the assets that override it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class PerAsset[Value]:
    default: Value
    overrides: Mapping[str, Value] = field(default_factory=dict)  # by asset name

    def get_value(self, asset: str) -> Value:
        return self.overrides.get(asset, self.default)

    def list_values(self) -> list[Value]:
        """Return the default, followed by every override."""
        return [self.default, *self.overrides.values()]

    def map_values[Result](self, function: Callable[[Value], Result]) -> PerAsset[Result]:
        return PerAsset(function(self.default), {asset: function(value) for asset, value in self.overrides.items()})

    def get_row_values(self, assets: Sequence[str], rows: NDArray[np.integer]) -> NDArray[np.float64]:
        """Return the numeric value of each of `rows`, which index `assets`, as [N, ...]. None becomes NaN."""
        if not self.overrides:
            return np.full((len(rows), *np.shape(default := np.array(self.default, float))), default)
        return np.array([self.get_value(assets[row]) for row in rows.tolist()], float)
