"""Each gauge's measured sea levels since about its last plan."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from streamer.advice.table import TrackedTable
from streamer.engine.kind import Array


@dataclass(eq=False)
class RecentLevelTable(TrackedTable):
    """A bounded queue per stream, oldest first. Only the first `sample_count` entries of a row are valid."""

    sample_count: Array
    times: Array  # [capacity], the mean time of each slot's readings
    levels_m: Array  # [capacity], slot means on the gauges' datum

    @classmethod
    def create_empty(cls, capacity: int) -> Self:
        return cls(sample_count=np.array(0), times=np.zeros(capacity), levels_m=np.zeros(capacity))

    def add_sample(self, row: int, time: float, level_m: float, min_spacing_s: float) -> None:
        """Append `level_m` unless it is NaN, after dropping the samples that a backward clock step invalidated."""
        times, levels_m = self.times[row], self.levels_m[row]
        count = int(np.searchsorted(times[: self.sample_count[row]], time - min_spacing_s, "right"))
        if math.isfinite(level_m):
            if count == len(times):
                times[:-1], levels_m[:-1] = times[1:], levels_m[1:]
                count -= 1
            times[count], levels_m[count] = time, level_m
            count += 1
        self.sample_count[row] = count
        self.mark_changed([row])

    def get_samples(self, row: int) -> tuple[Array, Array]:
        """Return views of the times and levels."""
        count = self.sample_count[row]
        return self.times[row, :count], self.levels_m[row, :count]
