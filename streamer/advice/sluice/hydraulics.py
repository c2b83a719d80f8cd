"""The flow and power of a tidal plant, by operating mode and head."""

from enum import IntEnum
from functools import lru_cache

import numpy as np

from streamer.advice.message import SluiceCommand, TurbineCommand
from streamer.advice.sluice.plant import Plant
from streamer.core.times import HOUR
from streamer.engine.kind import Array

GRAVITY_M_S2 = 9.81
_MAX_HEIGHT_M, _BINS_PER_M = 20, 500  # of the tables by head and by basin level
_BIN_CENTRES_M = (np.arange(2 * _MAX_HEIGHT_M * _BINS_PER_M) + 0.5) / _BINS_PER_M - _MAX_HEIGHT_M
_BIN_COUNT = len(_BIN_CENTRES_M)


class Mode(IntEnum):
    """The values are stored."""

    HOLD = 0
    GENERATE = 1
    GENERATE_AND_SLUICE = 2
    SLUICE = 3  # with the turbines idling
    PUMP_IN = 4
    PUMP_OUT = 5
    SLUICE_ONLY = 6  # with the turbines stopped

    @classmethod
    def from_commands(cls, turbines: TurbineCommand, sluices: SluiceCommand) -> Mode:
        if turbines == "idle":
            return cls.SLUICE
        return next(mode for mode, commands in _COMMANDS.items() if commands == (turbines, sluices))


_COMMANDS: dict[Mode, tuple[TurbineCommand, SluiceCommand]] = {
    Mode.HOLD: ("stop", "closed"),
    Mode.GENERATE: ("generate", "closed"),
    Mode.GENERATE_AND_SLUICE: ("generate", "open"),
    Mode.SLUICE: ("idle", "open"),
    Mode.PUMP_IN: ("pump_in", "closed"),
    Mode.PUMP_OUT: ("pump_out", "closed"),
    Mode.SLUICE_ONLY: ("stop", "open"),
}
# Masks, indexed by mode.
IS_GENERATING = np.isin(list(Mode), (Mode.GENERATE, Mode.GENERATE_AND_SLUICE))
IS_PUMPING = np.isin(list(Mode), (Mode.PUMP_IN, Mode.PUMP_OUT))
OPENS_SLUICES = np.array([sluices == "open" for _, sluices in _COMMANDS.values()])


class Hydraulics:
    """A plant's flow and power, tabulated for speed. Heads are basin minus sea, and outflow is positive."""

    def __init__(self, plant: Plant) -> None:
        self.plant = plant
        turbine_flow_m3_s, turbine_power_mw = _tabulate_turbine(plant, _BIN_CENTRES_M)
        sluice_flow_m3_s = plant.sluices.area_m2 * plant.sluices.discharge * _compute_velocity(_BIN_CENTRES_M)
        # These three are [mode, head bin], flattened.
        self._turbine_flow_m3_s = turbine_flow_m3_s.astype(np.float32).ravel()
        self._turbine_power_mw = turbine_power_mw.astype(np.float32).ravel()
        self._sluice_flow_m3_s = np.outer(OPENS_SLUICES, sluice_flow_m3_s).astype(np.float32).ravel()
        areas_km2 = np.interp(_BIN_CENTRES_M, plant.basin.level_m, plant.basin.area_km2)
        self._areas_m2 = (1e6 * areas_km2).astype(np.float32)
        self._max_overshoot_m = np.where(IS_PUMPING, np.inf, 0).astype(np.float32)  # past zero head, by mode
        self.start_costs = _tabulate_start_costs(plant)  # per turbine, [previous mode, next mode]

    def advance_basin(
        self,
        basin_level_m: Array | float,
        sea_level_m: Array | float,
        mode: Array | int,
        turbine_count: Array | int,
        duration_s: float,
    ) -> tuple[Array, Array]:
        """Return the basin level and the net MWh after one Euler step of up to two minutes. Broadcasts."""
        head_m = np.subtract(basin_level_m, sea_level_m)
        index = _find_bins(head_m) + mode * _BIN_COUNT
        flow_m3_s = self._turbine_flow_m3_s.take(index) * turbine_count + self._sluice_flow_m3_s.take(index)
        level_drop_m = flow_m3_s * duration_s / self._areas_m2.take(_find_bins(basin_level_m))
        max_change_m = np.abs(head_m) + self._max_overshoot_m[mode]
        level_drop_m = np.minimum(np.maximum(level_drop_m, -max_change_m), max_change_m)
        return basin_level_m - level_drop_m, self._turbine_power_mw.take(index) * (turbine_count * (duration_s / HOUR))

    def list_planned_modes(self) -> list[Mode]:
        """Return the modes that the planner chooses among."""
        modes = [Mode.HOLD, Mode.GENERATE, Mode.GENERATE_AND_SLUICE, Mode.SLUICE]
        if pumping := self.plant.pumping:
            pump_modes = {"both": [Mode.PUMP_IN, Mode.PUMP_OUT], "in": [Mode.PUMP_IN], "out": [Mode.PUMP_OUT]}
            modes += pump_modes[pumping.direction]
        return modes

    def get_commands(self, mode: int) -> tuple[TurbineCommand, SluiceCommand]:
        """Return the commands for `mode`, omitting equipment that the plant lacks."""
        turbines, sluices = _COMMANDS[Mode(mode)]
        if turbines == "idle" and not self.plant.turbines.idle_discharge:
            turbines = "stop"
        return turbines, sluices if self.plant.sluices.area_m2 else "closed"


get_hydraulics = lru_cache(maxsize=32)(Hydraulics)


def _find_bins(heights_m: Array | float) -> Array:
    positions = (heights_m + _MAX_HEIGHT_M) * _BINS_PER_M
    return np.asarray(np.minimum(np.maximum(positions, 0), _BIN_COUNT - 1), np.intp)


def _tabulate_turbine(plant: Plant, heads_m: Array) -> tuple[Array, Array]:
    """Return one turbine's outflow in m³/s and its power in MW, as [mode, head]."""
    flow_m3_s, power_mw = np.zeros((2, len(Mode), len(heads_m)))
    flow_m3_s[IS_GENERATING], power_mw[IS_GENERATING] = _compute_generation(plant, heads_m)
    disc_area_m2 = np.pi * plant.turbines.diameter_m**2 / 4
    flow_m3_s[Mode.SLUICE] = plant.turbines.idle_discharge * disc_area_m2 * _compute_velocity(heads_m)
    if pumping := plant.pumping:
        flow_m3_s[Mode.PUMP_IN] = -np.interp(heads_m, pumping.head_m, pumping.flow_m3_s)
        flow_m3_s[Mode.PUMP_OUT] = np.interp(-heads_m, pumping.head_m, pumping.flow_m3_s)
        power_mw[IS_PUMPING] = -pumping.power_mw
    return flow_m3_s, power_mw


def _compute_generation(plant: Plant, signed_heads_m: Array) -> tuple[Array, Array]:
    """Return the outflow in m³/s and the power in MW of one generating turbine, from its hill chart."""
    turbine, heads_m, is_ebb = plant.turbines, np.abs(signed_heads_m), signed_heads_m > 0
    unit_speed = turbine.rpm * turbine.diameter_m / np.sqrt(heads_m)
    flow_m3_s = np.interp(unit_speed, turbine.n11, turbine.q11) * turbine.diameter_m**2 * np.sqrt(heads_m)
    efficiency = np.interp(unit_speed, turbine.n11, turbine.efficiency) * np.where(is_ebb, 1, turbine.flood_factor)
    power_mw = plant.water_density * GRAVITY_M_S2 * flow_m3_s * heads_m * efficiency / 1e6
    is_direction_allowed = {"two-way": np.ones_like(is_ebb), "ebb": is_ebb, "flood": ~is_ebb}[plant.generation]
    can_generate = is_direction_allowed & (heads_m >= turbine.min_head_m)
    # Above rated power, the flow is throttled in proportion.
    scale = can_generate * turbine.rated_mw / np.maximum(power_mw, turbine.rated_mw)
    return np.sign(signed_heads_m) * scale * flow_m3_s, scale * power_mw


def _compute_velocity(heads_m: Array) -> Array:
    """Return the signed velocity through an ideal orifice, in m/s."""
    velocity_m_s: Array = np.sign(heads_m) * np.sqrt(2 * GRAVITY_M_S2 * np.abs(heads_m))
    return velocity_m_s


def _tabulate_start_costs(plant: Plant) -> Array:
    """Opening or closing the sluices during generation is not a start. Reversing the pumps is."""
    costs = np.zeros((len(Mode), len(Mode)))
    costs[np.ix_(~IS_GENERATING, IS_GENERATING)] = plant.turbines.start_cost
    costs[:, IS_PUMPING] = plant.pumping.start_cost if plant.pumping else 0
    np.fill_diagonal(costs, 0)
    return costs
