"""Builds the `operate` message from a plan."""

import math
from itertools import groupby

import numpy as np

from streamer.advice.headers import Header
from streamer.advice.message import LevelProfile, Operate, SettlementPeriod, SluiceFault, Stage
from streamer.advice.sluice.conditions import Conditions
from streamer.advice.sluice.gauge_check import GaugeStatus
from streamer.advice.sluice.hydraulics import Hydraulics, Mode
from streamer.advice.sluice.jobs import PlanRequest, PlanResult
from streamer.advice.sluice.planner import SCHEDULE_STEPS, STEP_S, Plan
from streamer.core.times import HOUR, format_time

_PROFILE_STRIDE = 2  # planning steps per point of the level profile
_MODE_DESCRIPTIONS = {
    Mode.HOLD: "Hold the basin's level",
    Mode.GENERATE: "Generate",
    Mode.GENERATE_AND_SLUICE: "Generate with the sluices open, to gain head for the next tide,",
    Mode.SLUICE: "Sluice, to gain head for the next tide,",
    Mode.SLUICE_ONLY: "Sluice with the turbines stopped",
    Mode.PUMP_IN: "Pump into the basin, to gain head for the next tide,",
    Mode.PUMP_OUT: "Pump out of the basin, to gain head for the next tide,",
}
_IS_FOLLOWED: dict[int, bool] = {GaugeStatus.OK: True, GaugeStatus.NOT_FOLLOWED: False}
FAULTS: dict[int, SluiceFault] = {
    GaugeStatus.UNCONFIRMED: "basin_level_unconfirmed",
    GaugeStatus.NOT_FOLLOWED: "not_followed",
    GaugeStatus.FROZEN: "basin_gauge_frozen",
    GaugeStatus.IMPLAUSIBLE: "basin_gauge_implausible",
}
FAULT_DESCRIPTIONS: dict[SluiceFault, str] = {
    "basin_level_unconfirmed": "basin_level disagrees with the plant model, and is not used until the next reading",
    "not_followed": "basin_level shows that the plant has not followed the advice",
    "basin_gauge_frozen": "basin_level is not used: it is frozen, or the plant is standing still against the advice",
    "basin_gauge_implausible": "basin_level is not used: it moved to a level that the sea cannot produce",
}


def build_operate_message(header: Header, request: PlanRequest, result: PlanResult, has_reading: bool) -> Operate:
    """`has_reading` means that the basin's gauge has reported recently."""
    plan, conditions, plant = result.plan, result.conditions, request.hydraulics.plant
    stages = _build_stages(plan, request.hydraulics)
    schedule_end = format_time(plan.start + SCHEDULE_STEPS * STEP_S)
    first_stage_end = stages[1].start if len(stages) > 1 else schedule_end
    energy_mwh = float(plan.energy_mwh.sum())
    start_index = conditions.find_indices(plan.start)
    has_prices = bool(conditions.is_price_known[start_index:].any())
    reason = (
        f"{_MODE_DESCRIPTIONS[Mode(plan.modes[0])]} until {first_stage_end}: the head is "
        f"{abs(plan.levels_m[0] - plan.sea_levels_m[0]):.1f} m, and this schedule maximizes the "
        f"{'revenue' if has_prices else 'energy'} of the next two tides, with {energy_mwh:.1f} MWh."
    )
    if fault := FAULTS.get(result.gauge.status):
        reason += f" Fault: {FAULT_DESCRIPTIONS[fault]}."
    profile = _build_profile(plan, plant.mean_sea_level_m)
    return Operate(
        *header,
        reason,
        origin=format_time(request.origin),
        turbines=stages[0].turbines,
        sluices=stages[0].sluices,
        schedule=stages,
        schedule_end=schedule_end,
        energy_mwh=round(energy_mwh, 3),
        revenue=round(plan.revenue, 2) if has_prices else None,
        sea_level_m=profile.sea_level_m[0],
        basin_level_m=stages[0].basin_level_m,
        basin_source="measured" if has_reading and result.gauge.is_trusted else "estimated",
        turbines_in_service=int(conditions.turbine_counts[start_index]),
        followed=_IS_FOLLOWED.get(result.gauge.status) if has_reading else None,
        fault=fault,
        periods=_build_periods(plan, conditions, plant.settlement_period),
        profile=profile,
    )


def _build_stages(plan: Plan, hydraulics: Hydraulics) -> list[Stage]:
    """Merge consecutive steps that have the same commands."""
    stages, start_index = [], 0
    for (turbines, sluices), steps in groupby(map(hydraulics.get_commands, plan.modes.tolist())):
        end_index = start_index + len(list(steps))
        stage = Stage(
            start=format_time(plan.start + start_index * STEP_S),
            turbines=turbines,
            sluices=sluices,
            basin_level_m=round(float(plan.levels_m[start_index]) + hydraulics.plant.mean_sea_level_m, 3),
            energy_mwh=round(float(plan.energy_mwh[start_index:end_index].sum()), 3),
        )
        stages.append(stage)
        start_index = end_index
    return stages


def _build_periods(plan: Plan, conditions: Conditions, period_s: float) -> list[SettlementPeriod]:
    """Divide the plan at multiples of `period_s`. The first and last periods are cut to the schedule."""
    step_edges = plan.start + STEP_S * np.arange(SCHEDULE_STEPS + 1)
    inner_edges = np.arange(plan.start - plan.start % period_s + period_s, step_edges[-1], period_s)
    edges = np.concatenate([step_edges[:1], inner_edges, step_edges[-1:]])
    cumulative_mwh = np.interp(edges, step_edges, np.concatenate([[0], plan.energy_mwh.cumsum()]))
    powers_mw = (np.diff(cumulative_mwh) / np.diff(edges) * HOUR).round(3) + 0.0  # adding 0.0 normalises -0.0
    first_indices, end_index = conditions.find_indices(edges[:-1]), int(conditions.find_indices(edges[-1] - 1)) + 1
    known_prices = np.where(conditions.is_price_known, conditions.prices, np.nan)[:end_index]
    prices = np.add.reduceat(known_prices, first_indices) / np.diff([*first_indices, end_index])
    turbine_counts = np.minimum.reduceat(conditions.turbine_counts[:end_index], first_indices)
    times = list(map(format_time, edges.tolist()))
    optional_prices = [None if math.isnan(price) else round(price, 2) for price in prices.tolist()]
    columns = times[:-1], times[1:], powers_mw.tolist(), optional_prices, turbine_counts.tolist()
    return list(map(SettlementPeriod, *columns, strict=True))


def _build_profile(plan: Plan, mean_sea_level_m: float) -> LevelProfile:
    return LevelProfile(
        start=format_time(plan.start),
        step_s=_PROFILE_STRIDE * STEP_S,
        sea_level_m=(plan.sea_levels_m[::_PROFILE_STRIDE] + mean_sea_level_m).round(3).tolist(),
        basin_level_m=(plan.levels_m[::_PROFILE_STRIDE] + mean_sea_level_m).round(3).tolist(),
    )
