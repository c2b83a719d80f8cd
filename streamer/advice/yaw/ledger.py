"""Each turbine's sums for `streamer report`. Its reader resets them, so no decision may depend on them."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from streamer.advice.table import TrackedTable
from streamer.engine.kind import Array


@dataclass(eq=False)
class YawLedger(TrackedTable):
    """Every sum covers only the time in which the turbine had advice."""

    advice_count: Array  # holds and moves
    move_count: Array
    followed_move_count: Array
    start_count: Array  # measured
    travel_deg: Array  # measured
    conventional_start_count: Array
    conventional_travel_deg: Array
    misalignment_deg_s: Array  # the absolute yaw error, integrated over `observed_s`
    observed_s: Array  # with a measured direction and heading
    followed_s: Array
    energy_full_load_s: Array  # during `followed_s`
    conventional_energy_full_load_s: Array  # during `followed_s`

    @classmethod
    def create_empty(cls) -> Self:
        return cls(*(np.array(0.0) for _ in fields(cls)))

    def add_amounts(self, rows: Array, **amounts: Array | float) -> None:
        """Add each of `amounts`, one value or [N], to the field of its name."""
        for name, amount in amounts.items():
            getattr(self, name)[rows] += amount
        self.mark_changed(rows)
