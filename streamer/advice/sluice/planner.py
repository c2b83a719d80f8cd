"""The schedule with the highest revenue for a given tide, by dynamic programming over basin level and mode.

Levels are metres above mean sea level. Tables are [step, action, grid level at the step's start], where an action is
an index into the plant's planned modes.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamer.advice.sluice.conditions import Conditions
from streamer.advice.sluice.hydraulics import IS_GENERATING, IS_PUMPING, OPENS_SLUICES, Hydraulics, Mode
from streamer.core.times import HOUR
from streamer.engine.kind import Array, Curve

STEP_S = 300  # modes change on this grid
SCHEDULE_STEPS = 25 * HOUR // STEP_S  # two tides
# The optimum leaves no head at the horizon, so the last five hours are optimised but not published.
HORIZON_STEPS = SCHEDULE_STEPS + 5 * HOUR // STEP_S
HORIZON_S = HORIZON_STEPS * STEP_S
_SUBSTEP_COUNT = 3
_CHUNK_STEPS = 40  # tabulated together, so that the temporary arrays fit in the CPU cache
_GRID_SIZE = 128
_MAX_GRID_POSITION = _GRID_SIZE - 1.0001  # so that a position always has a grid level above it
_MIN_GRID_RANGE_M = 1e-3
_LEVEL_TOLERANCE_M = 1e-5
_HOLD_ACTION = 0
_MIN_PUMPED_M = 1e-3  # per step; below it the pumps run against their shut-off head
_MIN_STAGE_OUTPUT = 0.01  # of one turbine's rated energy over a step; less is an artefact of interpolation

# Costs are in hours of the mean available revenue, so that they scale with the plant and the tide.
_SWITCH_COST = 0.002
_ZERO_OUTPUT_COST = 0.004  # per step of generating or pumping without effect, which would otherwise tie with holding
_NEGATIVE_PRICE_COST = 1.0  # per generating step, which rules it out: sluicing moves the same water for nothing
_VIOLATION_COST_PER_M = 200.0
_MIN_COST_SCALE = 1e-6


class PlantState(NamedTuple):
    time: float
    basin_level_m: float
    mode: int
    time_in_mode_s: float


class Plan(NamedTuple):
    """Arrays have one entry per STEP_S from `start`. Levels have one more, for the schedule's end."""

    start: float
    modes: Array  # [SCHEDULE_STEPS]
    levels_m: Array  # of the basin
    sea_levels_m: Array
    energy_mwh: Array  # net of pumping
    prices: Array
    start_costs: Array

    @property
    def revenue(self) -> float:
        """Net of pumping and start costs."""
        return float(self.energy_mwh @ self.prices - self.start_costs.sum())


def compute_plan(
    hydraulics: Hydraulics, sea: Curve, conditions: Conditions, state: PlantState, margins_m: Array
) -> Plan:
    """Plan from `state`. `margins_m`, [HORIZON_STEPS, 2], is kept from the basin's lower and upper limit."""
    policy = _Policy(hydraulics, sea, conditions, state, margins_m)
    locked_steps = math.ceil(max(hydraulics.plant.min_mode_time - state.time_in_mode_s, 0) / STEP_S)
    action = policy.find_action(state.mode)
    actions, levels_m, energies_mwh = [], [state.basin_level_m], []
    for step in range(SCHEDULE_STEPS):
        next_action, level_change_m, energy_mwh = policy.choose_action(step, levels_m[-1], action, locked_steps > 0)
        locked_steps = (locked_steps if next_action == action else policy.min_mode_steps) - 1
        action = next_action
        actions.append(action)
        levels_m.append(levels_m[-1] + level_change_m)
        energies_mwh.append(energy_mwh)

    turbine_counts, prices = policy.turbine_counts[:SCHEDULE_STEPS], policy.prices[:SCHEDULE_STEPS]
    modes, net_energy_mwh = policy.modes[actions].astype(np.int8), np.array(energies_mwh)
    _stop_unproductive_turbines(hydraulics, modes, net_energy_mwh, turbine_counts)
    start_costs = hydraulics.start_costs[[state.mode, *modes[:-1].tolist()], modes] * turbine_counts
    sea_levels_m = sea(state.time + STEP_S * np.arange(SCHEDULE_STEPS + 1))
    return Plan(state.time, modes, np.array(levels_m), sea_levels_m, net_energy_mwh, prices, start_costs)


def _stop_unproductive_turbines(hydraulics: Hydraulics, modes: Array, energy_mwh: Array, turbine_counts: Array) -> None:
    """Stop the turbines, in place, in each stage that has none in service or that generates nothing.

    They pass no water in such a stage, so no level changes.
    """
    min_energy_mwh = _MIN_STAGE_OUTPUT * hydraulics.plant.turbines.rated_mw * STEP_S / HOUR
    boundaries = np.flatnonzero(np.diff(modes) | np.diff(turbine_counts > 0)) + 1
    for start, end in pairwise([0, *boundaries.tolist(), len(modes)]):
        mode = modes[start]
        if not turbine_counts[start] or (IS_GENERATING[mode] and energy_mwh[start:end].sum() < min_energy_mwh):
            modes[start:end] = Mode.SLUICE_ONLY if OPENS_SLUICES[mode] else Mode.HOLD
            energy_mwh[start:end] = 0


class _Policy:
    """The optimal action for any step, basin level and current action. Construction runs the backward pass."""

    def __init__(
        self,
        hydraulics: Hydraulics,
        sea: Curve,
        conditions: Conditions,
        state: PlantState,
        margins_m: Array,
    ) -> None:
        self._hydraulics, self.modes = hydraulics, np.array(hydraulics.list_planned_modes())
        self.min_mode_steps = max(1, math.ceil(hydraulics.plant.min_mode_time / STEP_S))
        self.prices, self.turbine_counts = conditions.sample_steps(state.time, STEP_S, HORIZON_STEPS)
        substep_times = state.time + (np.arange(HORIZON_STEPS * _SUBSTEP_COUNT) + 0.5) * (STEP_S / _SUBSTEP_COUNT)
        self._sea_levels_m = sea(substep_times).reshape(HORIZON_STEPS, _SUBSTEP_COUNT).astype(np.float32)

        self._limits_m = hydraulics.plant.basin.level_limits_m
        self._targets_m = (self._limits_m + margins_m * [1, -1]).astype(np.float32)  # [step, lower and upper]
        grid_m = self._build_grid(state.basin_level_m)
        self._grid_start_m, self._grid_spacing_m = float(grid_m[0]), float(grid_m[-1] - grid_m[0]) / (_GRID_SIZE - 1)

        self._level_changes_m, self._energy_mwh = self._compute_transitions(slice(None), grid_m)
        mean_power_mw = self._energy_mwh.max(axis=(1, 2)).mean() * (HOUR / STEP_S)
        mean_price = np.abs(self.prices).mean()
        hourly_revenue = float(max(mean_power_mw, _MIN_COST_SCALE) * max(mean_price, _MIN_COST_SCALE))
        self._violation_cost_per_m = _VIOLATION_COST_PER_M * hourly_revenue
        self._switch_costs = self._compute_switch_costs(_SWITCH_COST * hourly_revenue)
        end_levels_m = grid_m + self._level_changes_m
        rewards = self._compute_rewards(hourly_revenue)
        rewards -= self._violation_cost_per_m * self._measure_violations(slice(None), grid_m, end_levels_m)
        self._stay_values, self._entry_values = self._compute_values(end_levels_m, rewards)

    def find_action(self, mode: int) -> int:
        """Return the action for `mode`, or for the closest mode if `mode` is not planned."""
        modes: list[int] = self.modes.tolist()
        return modes.index(mode if mode in modes else Mode.SLUICE if OPENS_SLUICES[mode] else Mode.HOLD)

    def choose_action(self, step: int, level_m: float, action: int, is_locked: bool) -> tuple[int, float, float]:
        """Return the action for `step`, with its level change in metres and its MWh.

        `is_locked` means that `action` has not lasted `min_mode_time`. A level limit takes precedence over that.
        """
        position = min(max((level_m - self._grid_start_m) / self._grid_spacing_m, 0.0), _MAX_GRID_POSITION)
        values = self._get_action_values(step, position, action)
        (min_level_m, max_level_m), (lower_m, upper_m) = self._limits_m, self._targets_m[step].tolist()
        if min_level_m - _LEVEL_TOLERANCE_M <= level_m <= max_level_m + _LEVEL_TOLERANCE_M:
            action = action if is_locked else values.index(max(values))
            change_m = _interpolate_row(self._level_changes_m[step, action], position)
            energy_mwh = _interpolate_row(self._energy_mwh[step, action], position)
        else:  # the level is outside the grid, so simulate without interpolation
            steps, levels_m = slice(step, step + 1), np.array([level_m])
            changes_m, energies_mwh = self._compute_transitions(steps, levels_m)
            violations_m = self._measure_violations(steps, levels_m, levels_m + changes_m).ravel()
            action = action if is_locked else int(np.argmax(values - self._violation_cost_per_m * violations_m))
            change_m, energy_mwh = changes_m.item(action), energies_mwh.item(action)
        if is_locked:  # a margin is no reason to cut a mode short
            lower_m, upper_m = min_level_m, max_level_m
        overshoot_m = level_m + change_m - upper_m if change_m > 0 else lower_m - level_m - change_m
        if change_m and overshoot_m > _LEVEL_TOLERANCE_M:
            return _HOLD_ACTION, 0.0, 0.0
        return action, change_m, energy_mwh

    def _get_action_values(self, step: int, position: float, action: int) -> list[float]:
        """Return the value of each action after `action`. On so few values, lists are faster than arrays."""
        index, weight = int(position), position % 1
        neighbours = self._entry_values[step, :, index : index + 2].tolist()
        costs = self._switch_costs[step, action].tolist()
        values = [low + (high - low) * weight - cost for (low, high), cost in zip(neighbours, costs, strict=True)]
        values[action] = _interpolate_row(self._stay_values[step, action], position)
        return values

    def _measure_violations(self, steps: slice, start_levels_m: Array, end_levels_m: Array) -> Array:
        """Return how far each transition ends outside the limits, or moves into a margin.

        A basin that is already within a margin may stay there, because forcing it back would waste its head.
        """
        lower_m, upper_m = self._targets_m[steps].T[..., None, None]
        start_levels_m = np.clip(start_levels_m, *self._limits_m)
        allowed_m = np.clip(end_levels_m, np.minimum(lower_m, start_levels_m), np.maximum(upper_m, start_levels_m))
        violations_m: Array = np.abs(end_levels_m - allowed_m)
        return violations_m

    def _build_grid(self, basin_level_m: float) -> Array:
        """Return `_GRID_SIZE` levels that span what the basin can reach within its limits."""
        sea_levels_m, lift_m = self._sea_levels_m, self._hydraulics.plant.max_lift_m
        reachable_m = [min(sea_levels_m.min() - lift_m, basin_level_m), max(sea_levels_m.max() + lift_m, basin_level_m)]
        lowest_m, highest_m = np.clip(reachable_m, *self._limits_m).tolist()
        grid_m: Array = np.linspace(lowest_m, max(highest_m, lowest_m + _MIN_GRID_RANGE_M), _GRID_SIZE)
        return grid_m.astype(np.float32)

    def _compute_transitions(self, steps: slice, grid_m: Array) -> tuple[Array, Array]:
        """Return tables of the level change and the MWh over each of `steps`."""
        all_sea_levels_m = self._sea_levels_m[steps, :, None, None]
        changes_m, energy_mwh = np.zeros((2, len(all_sea_levels_m), len(self.modes), len(grid_m)), np.float32)
        all_counts, modes = self.turbine_counts[steps, None, None].astype(np.float32), self.modes[1:, None]
        for first in range(0, len(changes_m), _CHUNK_STEPS):
            chunk, levels_m = slice(first, first + _CHUNK_STEPS), grid_m
            for substep in range(_SUBSTEP_COUNT):
                levels_m, substep_mwh = self._hydraulics.advance_basin(
                    levels_m, all_sea_levels_m[chunk, substep], modes, all_counts[chunk], STEP_S / _SUBSTEP_COUNT
                )
                energy_mwh[chunk, 1:] += substep_mwh  # holding, the first action, changes nothing
            changes_m[chunk, 1:] = levels_m - grid_m
        return changes_m, energy_mwh

    def _compute_switch_costs(self, base_cost: float) -> Array:
        """Return [step, previous action, next action]."""
        start_costs = self._hydraulics.start_costs[np.ix_(self.modes, self.modes)]
        switch_costs: Array = (base_cost + self.turbine_counts[:, None, None] * start_costs).astype(np.float32)
        return switch_costs

    def _compute_rewards(self, hourly_revenue: float) -> Array:
        rewards: Array = self._energy_mwh * self.prices.astype(np.float32)[:, None, None]
        has_no_effect = (self._energy_mwh == 0) & IS_GENERATING[self.modes, None]
        has_no_effect |= (np.abs(self._level_changes_m) < _MIN_PUMPED_M) & IS_PUMPING[self.modes, None]
        rewards[has_no_effect] = np.minimum(rewards[has_no_effect], 0) - _ZERO_OUTPUT_COST * hourly_revenue
        rewards[np.outer(self.prices < 0, IS_GENERATING[self.modes])] -= _NEGATIVE_PRICE_COST * hourly_revenue
        return rewards

    def _compute_values(self, end_levels_m: Array, rewards: Array) -> tuple[Array, Array]:
        """Return the value-to-go of keeping an action, and of entering one, which locks it for `min_mode_steps`."""
        positions = np.clip((end_levels_m - self._grid_start_m) / self._grid_spacing_m, 0, _MAX_GRID_POSITION)
        lower_positions = np.floor(positions)
        upper_weights = positions - lower_positions
        lower_indices = lower_positions.astype(np.intp) + _GRID_SIZE * np.arange(len(self.modes))[:, None]
        stay_values, entry_values = np.empty_like(rewards), np.empty_like(rewards)
        next_values = np.zeros((self.min_mode_steps, *rewards.shape[1:]), np.float32)  # by locked steps left
        flat_values = next_values.reshape(-1)
        lock_offsets = next_values[0].size * np.arange(self.min_mode_steps)[:, None, None]
        for step in reversed(range(len(rewards))):
            indices = lower_indices[step] + lock_offsets
            lower, upper = flat_values.take(indices), flat_values[1:].take(indices)
            values = rewards[step] + lower + (upper - lower) * upper_weights[step]
            stay_values[step], entry_values[step] = values[0], values[-1]
            next_values[1:] = values[:-1]
            next_values[0] = np.maximum(values[0], (values[-1] - self._switch_costs[step, :, :, None]).max(axis=1))
        return stay_values, entry_values


def _interpolate_row(row: Array, position: float) -> float:
    """Interpolate `row` linearly at the fractional index `position`."""
    index = int(position)
    lower: float = row.item(index)
    upper: float = row.item(index + 1)
    return lower + (upper - lower) * (position - index)
