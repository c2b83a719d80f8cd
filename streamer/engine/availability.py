"""Applies a schedule's `available_kw` to power forecasts, and removes its effect from the measured power.

A limit is modelled as an outage of part of the plant: power is scaled by `available_kw` over the capacity.
"""

from typing import NamedTuple

import numpy as np

from streamer.engine.forecasts import Forecasts
from streamer.engine.kind import VALUE, Array, Covariates, Kind
from streamer.engine.schedules import Schedules
from streamer.engine.slots import Slots

FIELD = "available_kw"
POWER = 0  # the index of the signal and the target
SAMPLES_PER_SLOT = 12  # a period may cover part of a slot
MIN_INVERTIBLE_FACTOR = 0.5  # below this, measured power says too little about a free plant's
MIN_FREE_FACTOR = 0.95  # below this, a slot counts as curtailed, so it is not a training target


class Limits(NamedTuple):
    """Each array is [N, slots], and is a mean over the slot."""

    factors: Array  # from 0 to 1
    available_kw: Array  # inf unless the whole slot has a limit


class Availability:
    def __init__(self, kind: Kind, schedules: Schedules, covariates: Covariates, assets: list[str]) -> None:
        self._kind, self._schedules, self._covariates, self._assets = kind, schedules, covariates, assets
        self._is_power = "power" in kind.targets
        self._sample_offsets_s = (np.arange(SAMPLES_PER_SLOT) + 0.5 - SAMPLES_PER_SLOT) * kind.step / SAMPLES_PER_SLOT

    def remove_limits(self, closed: Slots) -> tuple[Slots, Array | None]:
        """Return `closed` with a free plant's power, and the mask for `exclude_targets`.

        A slot with a severe limit gets the signal `curtailed` instead, so that the kind estimates its power.
        """
        if not (self._schedules and self._is_power):
            return closed, None
        capacities_kw, factors = self._covariates.get_capacities(closed.rows), self._compute_slot_factors(closed)
        is_severe = factors < MIN_INVERTIBLE_FACTOR
        is_scaled = ~is_severe & (factors < 1)
        values = closed.values.copy()
        values[is_severe, self._kind.signals.index("curtailed")] = 1
        power_kw = values[is_scaled, POWER]
        values[is_scaled, POWER] = np.minimum(
            power_kw / factors[is_scaled], np.maximum(power_kw, capacities_kw[is_scaled])
        )
        return closed._replace(values=values), factors < MIN_FREE_FACTOR

    def exclude_targets(self, channels: Array, is_curtailed: Array | None) -> Array:
        """Return `channels`, [N, channels], with the curtailed slots as inputs only."""
        if is_curtailed is None:
            return channels
        channels = channels.copy()
        channels[is_curtailed, self._kind.channels.index("free")] = 0
        return channels

    def mark_curtailed(self, records: Slots) -> Slots:
        """Return `records` with `curtailed` set where a schedule limited their power, which stays as measured."""
        if not (self._schedules and self._is_power):
            return records
        is_curtailed = (self._compute_slot_factors(records) < MIN_FREE_FACTOR) & np.isfinite(records.values[:, POWER])
        cells = is_curtailed, self._kind.signals.index("curtailed")
        values, weights = records.values.copy(), records.weights.copy()
        values[cells], weights[cells] = 1, np.fmax(weights[cells], 1)
        return records._replace(values=values, weights=weights)

    def apply_limits(self, forecasts: Forecasts) -> None:
        """Scale and cap `forecasts` in place, and keep their previous point forecasts in `unconstrained`."""
        if not (self._schedules and self._is_power):
            return
        values = forecasts.values[:, POWER]
        times = forecasts.origins[:, None] + self._kind.step * np.arange(1, self._kind.horizon + 1)
        capacities_kw = np.fmax(self._covariates.get_capacities(forecasts.rows), values.max((1, 2)))
        factors, available_kw = self.compute_limits(forecasts.rows, times, capacities_kw)
        is_limited = ((factors < 1) | np.isfinite(available_kw)).any(1)
        if not is_limited.any():
            return
        forecasts.unconstrained = np.where(is_limited[:, None], values[:, VALUE], np.nan)
        values[:] = np.minimum(values * factors[:, None], available_kw[:, None])
        if forecasts.bounds is not None:
            forecasts.upper_limits = np.minimum(forecasts.bounds[:, 1:] * factors, available_kw)

    def compute_limits(self, rows: Array, slot_ends: Array, capacities_kw: Array) -> Limits:
        """`slot_ends` is [N, slots], in epoch seconds. A capacity of 0 is unknown."""
        samples_kw = np.full((*slot_ends.shape, SAMPLES_PER_SLOT), np.inf)
        for index, row in enumerate(rows.tolist()):
            if self._schedules.has_periods(asset := self._assets[row]):
                times = slot_ends[index, :, None] + self._sample_offsets_s
                scheduled_kw = self._schedules.get_values(asset, FIELD, times)
                samples_kw[index] = np.where(np.isnan(scheduled_kw), np.inf, scheduled_kw)
        factors = np.minimum(samples_kw / np.maximum(capacities_kw, 1e-9)[:, None, None], 1)
        return Limits(factors.mean(-1), samples_kw.mean(-1))

    def _compute_slot_factors(self, records: Slots) -> Array:
        slot_ends, capacities_kw = (
            records.slots[:, None] * self._kind.step,
            self._covariates.get_capacities(records.rows),
        )
        return self.compute_limits(records.rows, slot_ends, capacities_kw).factors[:, 0]
