"""One planning run, as a job for another thread."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamer.advice.sluice import planner
from streamer.advice.sluice.basins import LIMIT_MARGIN_M, Environment, SimulatedBasins
from streamer.advice.sluice.conditions import Conditions
from streamer.advice.sluice.gauge_check import (
    FAULTY_STATUSES,
    TIDAL_PERIOD_S,
    BasinReading,
    GaugeState,
    Prediction,
    Verdict,
    check_reading,
)
from streamer.advice.sluice.hydraulics import Hydraulics
from streamer.advice.sluice.planner import HORIZON_S, HORIZON_STEPS, STEP_S, Plan, PlantState
from streamer.advice.sluice.schedule import Schedule
from streamer.advice.sluice.sea_level import build_sea_curve
from streamer.engine.kind import Array, Curve

_FAULT_MARGIN_M = 0.1  # also kept from the basin's limits while its gauge is faulty, for the drift of the model
_SEA_SAMPLE_COUNT = 25  # over the interval between two basin readings


@dataclass(frozen=True, eq=False)
class PlanRequest:
    """The inputs that one forecast gives to a plan. Times are epoch seconds."""

    row: int
    origin: float
    start: float
    astronomical_tide: Curve  # on the gauges' datum
    slot_times: Array  # the mean time of each slot's readings: measured slots, then forecast ones
    slot_levels_m: Array  # at `slot_times`, on the gauges' datum
    step_s: float
    lag_s: float  # from the mean time of a slot's readings to the slot's end
    validity_s: float
    sea_errors: tuple[Array, Array]  # times, and half the prediction interval in metres, while the plan is valid
    basin_reading: BasinReading  # the newest; its time is -inf if there has been none
    hydraulics: Hydraulics
    conditions: Conditions
    max_turbine_count: int  # from the turbines_in_service signal, which `conditions` does not include


class PlanResult(NamedTuple):
    plan: Plan
    conditions: Conditions  # as the plan assumed
    basins: SimulatedBasins  # at the plan's start
    gauge: GaugeState
    simulated_s: float  # under the previous schedule


@dataclass(frozen=True, eq=False)
class PlanJob:
    """A request, with copies of the plant's state under its previous plan."""

    request: PlanRequest
    previous_schedule: Schedule
    previous_basins: SimulatedBasins
    previous_gauge: GaugeState
    previous_max_turbine_count: int

    def run(self) -> PlanResult:
        """Simulate the basins under the previous schedule up to the request's start, then plan from there."""
        request, schedule, start = self.request, self.previous_schedule, self.request.start
        sea = self._build_relative_sea_curve()
        past_conditions = request.conditions.limit_turbines(self.previous_max_turbine_count)
        environment = Environment(request.hydraulics, sea, past_conditions, schedule.get_mode)

        simulation_start, simulation_end = self._get_simulation_period()
        check_time = min(max(request.basin_reading.time, simulation_start), simulation_end)
        basins = self.previous_basins.simulate_period(environment, simulation_start, check_time)
        verdict = self._check_gauge(sea, check_time, basins.advised_level_m)
        basins = basins.shift_advised_level(verdict.correction_m)
        basins = basins.simulate_period(environment, check_time, simulation_end)

        mode, mode_start = schedule.get_mode_before(start)
        state = PlantState(start, basins.advised_level_m, mode, start - mode_start)
        conditions = request.conditions.limit_turbines(request.max_turbine_count)
        plan = planner.compute_plan(request.hydraulics, sea, conditions, state, self._compute_margins(verdict))
        return PlanResult(plan, conditions, basins, verdict.state, simulation_end - simulation_start)

    def _get_simulation_period(self) -> tuple[float, float]:
        """Return the part of the previous schedule, up to the plan's start, for which sea levels are still held."""
        request, schedule = self.request, self.previous_schedule
        oldest_level_time = float(request.slot_times[0]) - request.step_s
        start = min(max(schedule.start, oldest_level_time), request.start)
        return start, min(max(schedule.end, start), request.start)

    def _check_gauge(self, sea: Curve, time: float, modelled_level_m: float) -> Verdict:
        """Check the newest basin reading, given the `modelled_level_m` at the nearest simulated `time`."""
        reading, gauge, schedule = self.request.basin_reading, self.previous_gauge, self.previous_schedule
        if reading.time == gauge.reading_time:
            return Verdict(gauge)
        level_at_time_m, level_at_reading_m = schedule.get_levels(np.array([time, reading.time])).tolist()
        interval_start = max(gauge.reading_time, reading.time - TIDAL_PERIOD_S)
        sea_levels_m = sea(np.linspace(interval_start, reading.time, _SEA_SAMPLE_COUNT))
        lift_m = self.request.hydraulics.plant.max_lift_m
        prediction = Prediction(
            level_m=modelled_level_m + level_at_reading_m - level_at_time_m,
            is_reliable=schedule.advised_since - STEP_S < gauge.reading_time < reading.time <= schedule.end,
            travel_m=schedule.compute_travel(interval_start, reading.time),
            min_source_level_m=float(sea_levels_m.min()) - lift_m,
            max_source_level_m=float(sea_levels_m.max()) + lift_m,
        )
        return check_reading(gauge, reading, prediction)

    def _compute_margins(self, verdict: Verdict) -> Array:
        """Return [HORIZON_STEPS, 2]: how far from the lower and the upper limit the planned level must stay."""
        request, gauge = self.request, verdict.state
        sea_errors_m = np.interp(request.start + STEP_S * np.arange(1, HORIZON_STEPS + 1), *request.sea_errors)
        if not gauge.is_trusted or gauge.reading_time < request.start - request.validity_s:
            sea_errors_m[:] = sea_errors_m.max()  # no reading has removed the errors of the earlier plans
        margins_m = LIMIT_MARGIN_M + sea_errors_m + _FAULT_MARGIN_M * (gauge.status in FAULTY_STATUSES)
        min_level_m, max_level_m = request.hydraulics.plant.basin.level_limits_m
        ambiguities_m = np.maximum([-verdict.ambiguity_m, verdict.ambiguity_m], 0)
        both_margins_m: Array = np.minimum(margins_m, (max_level_m - min_level_m) / 4)[:, None] + ambiguities_m
        return both_margins_m

    def _build_relative_sea_curve(self) -> Curve:
        """Return the sea level above mean sea level, from the previous schedule or reading to the end of the plan."""
        request = self.request
        start = min(self._get_simulation_period()[0], request.start - TIDAL_PERIOD_S)
        period = (start, request.start + HORIZON_S)
        gauge_curve = build_sea_curve(
            request.astronomical_tide, request.slot_times, request.slot_levels_m, request.step_s, request.lag_s, period
        )
        mean_sea_level_m = request.hydraulics.plant.mean_sea_level_m
        return lambda times: gauge_curve(times) - mean_sea_level_m
