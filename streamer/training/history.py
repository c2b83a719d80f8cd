"""Conversion of stored slots into the series that training reads."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamer.engine.kind import Array, Kind
from streamer.engine.slots import CLOSED, LATE, Slots

MAX_SLOTS = 40_000  # per stream; bounds the cost of a run

type CovariateLookup = Callable[[Array], Array | None]
"""Maps column indices of a series to the covariates that `Kind.build_features` takes."""


class Series(NamedTuple):
    """One stream's consecutive slots, with NaN for missing values."""

    first_slot: int
    channels: Array  # [channels, T]
    get_covariates: CovariateLookup


def build_series(kind: Kind, closed: Slots, summaries: dict[int, Array]) -> list[Series]:
    """Return the series of each row in `summaries`. A slot that occurs twice takes its later values."""
    channels, series = kind.to_channels(closed.mask_stuck_values()), []
    for row, summary in summaries.items():
        indices = np.flatnonzero((closed.rows == row) & (closed.modes != LATE))
        if not len(indices):
            continue
        # The slot that closed last is the newest, even if the stream's clock once ran ahead of it.
        closed_indices = indices[closed.modes[indices] == CLOSED]
        last_slot = closed.slots[closed_indices[-1]] if len(closed_indices) else closed.slots[indices].max()
        ages = last_slot - closed.slots[indices]
        indices = indices[(ages >= 0) & (ages < MAX_SLOTS)]
        first_slot = int(closed.slots[indices].min())
        table = np.full((channels.shape[1], last_slot - first_slot + 1), np.nan, np.float32)
        table[:, closed.slots[indices] - first_slot] = channels[indices].T
        kind.mask_stored_outliers(summary, table, first_slot)
        series.append(Series(first_slot, table, kind.build_covariate_lookup(summary, table, first_slot)))
    return series
