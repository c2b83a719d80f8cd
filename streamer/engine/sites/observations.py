"""Each stream's recent measurements as anomalies, and the scale that defines them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamer.engine.kind import VALUE
from streamer.engine.sites.ring import SlotRing
from streamer.engine.state import StreamTable
from streamer.engine.types import Array
from streamer.engine.windows import NO_SLOT


class Origins(NamedTuple):
    """N plain forecasts of the first target, in its unit."""

    rows: Array
    slots: Array
    levels: Array  # at the origin, as the plain forecast read it; NaN if missing
    actuals: Array  # like `levels`, but also NaN if it must not be learned from, as during curtailment
    references: Array  # [N, 1 + H]
    scales: Array  # 0 while a stream has too little history
    values: Array  # [N, 4, H]

    def select(self, index: Array) -> Origins:
        return Origins(*(column[index] for column in self))

    def compute_anomalies(self) -> Array:
        """Return `values` as anomalies."""
        anomalies: Array = (self.values - self.references[:, None, 1:]) / self.scales[:, None, None]
        return anomalies

    def to_values(self, anomalies: Array) -> Array:
        """Convert `anomalies`, [N, 4, H], to the target's unit."""
        values: Array = self.references[:, None, 1:] + self.scales[:, None, None] * anomalies
        return values


class Anomalies(NamedTuple):
    levels: Array
    actuals: Array
    outlooks: Array  # the mean of the plain forecast from that slot, minus the level


@dataclass(eq=False)
class BlockState(StreamTable):
    block_start: Array  # of the newest origin
    scale: Array  # 0 while it is unknown


class Observations:
    def __init__(self, capacity: int, anomaly_limits: tuple[float, float]) -> None:
        self._anomaly_limits = anomaly_limits
        self.deviations = SlotRing.create(capacity, len(Anomalies._fields))  # `Anomalies` in the target's unit
        self.blocks = BlockState(np.array(NO_SLOT, np.int64), np.array(0, np.float32))

    def add_actuals(self, origins: Origins) -> None:
        levels, actuals = (values - origins.references[:, 0] for values in (origins.levels, origins.actuals))
        outlooks = (origins.values[:, VALUE] - origins.references[:, 1:]).mean(1) - levels
        self.deviations.write_records(origins.rows, origins.slots, np.column_stack([levels, actuals, outlooks]))

    def get_scales(self, rows: Array) -> Array:
        """Return [R], with NaN for an unknown scale."""
        scales = self.blocks.scale[rows]
        return np.where(scales > 0, scales, np.nan)

    def get_anomalies(self, rows: Array, slots: Array) -> Anomalies:
        """Return arrays, [R, T], with NaN where there is no measurement."""
        anomalies = self.deviations.get_records(rows[:, None], slots) / self.get_scales(rows)[:, None, None]
        levels, actuals, outlooks = anomalies.transpose(2, 0, 1)
        (lower, upper), max_change = self._anomaly_limits, self._anomaly_limits[1]
        return Anomalies(levels.clip(lower, upper), actuals.clip(lower, upper), outlooks.clip(-max_change, max_change))
