"""Simulates the advised basin, and copies of it under conventional control by fixed start and stop heads."""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from streamer.advice.sluice.conditions import Conditions
from streamer.advice.sluice.hydraulics import Hydraulics, Mode
from streamer.engine.kind import Array, Curve

LIMIT_MARGIN_M = 0.03  # every controller keeps this from the basin's limits, for the error of its gauge
_MAX_TIME_STEP_S = 60
_EQUALISED_HEAD_M = 0.05  # a two-way plant stops sluicing at this head
# One pair per conventional controller, in metres above the turbines' min_head_m.
START_HEADS_M, STOP_HEADS_M = np.array(
    [(start, stop) for start in np.arange(0.25, 6.1, 0.25) for stop in (0, 0.25, 0.5, 1, 1.5, 2) if stop < start]
).T
BASIN_COUNT = 1 + len(START_HEADS_M)
ADVISED, CONVENTIONAL = 0, slice(1, None)  # indices into the arrays of SimulatedBasins


class Environment(NamedTuple):
    """What a simulation depends on, apart from its basins."""

    hydraulics: Hydraulics
    sea: Curve  # above mean sea level
    conditions: Conditions
    get_advised_mode: Callable[[float], int]


class SimulatedBasins(NamedTuple):
    """Arrays of shape [BASIN_COUNT]. Energy, revenue and switch counts are cumulative."""

    levels_m: Array  # above mean sea level
    modes: Array
    energy_mwh: Array  # net of pumping
    revenue: Array  # net of pumping and start costs
    switch_counts: Array

    @classmethod
    def from_level(cls, level_m: float) -> Self:
        return cls(np.full(BASIN_COUNT, level_m), np.full(BASIN_COUNT, Mode.HOLD), *np.zeros((3, BASIN_COUNT)))

    @property
    def advised_level_m(self) -> float:
        return float(self.levels_m[ADVISED])

    def shift_advised_level(self, change_m: float) -> Self:
        return self._replace(levels_m=np.concatenate([[self.advised_level_m + change_m], self.levels_m[CONVENTIONAL]]))

    def simulate_period(self, environment: Environment, start: float, end: float) -> SimulatedBasins:
        """Return the basins at `end`, given that `self` is their state at `start`."""
        if end <= start:
            return self
        step_count = math.ceil((end - start) / _MAX_TIME_STEP_S)
        step_s = (end - start) / step_count
        times = start + (np.arange(step_count) + 0.5) * step_s
        basins: SimulatedBasins = self
        indices = environment.conditions.find_indices(times).tolist()
        for time, sea_level_m, index in zip(times.tolist(), environment.sea(times).tolist(), indices, strict=True):
            basins = basins._simulate_step(environment, time, sea_level_m, index, step_s)
        return basins

    def _simulate_step(
        self, environment: Environment, time: float, sea_level_m: float, condition_index: int, step_s: float
    ) -> SimulatedBasins:
        hydraulics, levels_m = environment.hydraulics, self.levels_m
        price = environment.conditions.prices.item(condition_index)
        turbine_count = environment.conditions.turbine_counts.item(condition_index)
        heads_m = levels_m[CONVENTIONAL] - sea_level_m
        conventional_modes = _choose_conventional_modes(hydraulics, heads_m, self.modes[CONVENTIONAL])
        modes = np.concatenate([[environment.get_advised_mode(time)], conventional_modes])
        next_levels_m, energy_mwh = hydraulics.advance_basin(levels_m, sea_level_m, modes, turbine_count, step_s)

        min_level_m, max_level_m = hydraulics.plant.basin.level_limits_m
        is_allowed = next_levels_m >= np.minimum(levels_m, min_level_m + LIMIT_MARGIN_M)
        is_allowed &= next_levels_m <= np.maximum(levels_m, max_level_m - LIMIT_MARGIN_M)
        is_allowed[ADVISED] = True  # the advice must respect the limits without an interlock
        energy_mwh = energy_mwh * is_allowed
        return SimulatedBasins(
            levels_m=np.where(is_allowed, next_levels_m, levels_m),
            modes=modes,
            energy_mwh=self.energy_mwh + energy_mwh,
            revenue=self.revenue + energy_mwh * price - turbine_count * hydraulics.start_costs[self.modes, modes],
            switch_counts=self.switch_counts + (modes != self.modes),
        )


def _choose_conventional_modes(hydraulics: Hydraulics, heads_m: Array, modes: Array) -> Array:
    """Generate from the start head down to the stop head; sluice to equalise the levels or reset a one-way basin."""
    plant = hydraulics.plant
    driving_heads_m = {"two-way": np.abs(heads_m), "ebb": heads_m, "flood": -heads_m}[plant.generation]
    thresholds_m = np.where(modes == Mode.GENERATE.value, STOP_HEADS_M, START_HEADS_M)
    should_generate = driving_heads_m - plant.turbines.min_head_m >= thresholds_m
    if plant.generation == "two-way":
        should_sluice = (modes != Mode.HOLD.value) & (driving_heads_m > _EQUALISED_HEAD_M)
    else:
        should_sluice = driving_heads_m < 0
    non_generating_modes = np.where(should_sluice, Mode.SLUICE.value, Mode.HOLD.value)
    next_modes: Array = np.where(should_generate, Mode.GENERATE.value, non_generating_modes)
    return next_modes
