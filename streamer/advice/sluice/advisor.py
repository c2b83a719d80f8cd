"""Sluice advice: when each plant is planned again, and which plans are published."""

import logging
import math
from dataclasses import dataclass

import numpy as np

from streamer.advice import withdrawal
from streamer.advice.advisor import Advisor, Job
from streamer.advice.message import Advice, Operate
from streamer.advice.sluice import datum
from streamer.advice.sluice.accounting import TOTAL_DESCRIPTIONS, SluiceAccounting
from streamer.advice.sluice.conditions import build_conditions
from streamer.advice.sluice.gauge_check import FAULTY_STATUSES, BasinReading, GaugeState, GaugeStatus, GaugeTable
from streamer.advice.sluice.hydraulics import get_hydraulics
from streamer.advice.sluice.jobs import PlanJob, PlanRequest, PlanResult
from streamer.advice.sluice.messages import FAULT_DESCRIPTIONS, FAULTS, build_operate_message
from streamer.advice.sluice.plan_queue import PlanQueue
from streamer.advice.sluice.planner import HORIZON_S, SCHEDULE_STEPS, STEP_S
from streamer.advice.sluice.plant import Plant
from streamer.advice.sluice.recent_levels import RecentLevelTable
from streamer.advice.sluice.schedule import PlanTable
from streamer.advice.table import TrackedTable
from streamer.core.per_asset import PerAsset
from streamer.engine.engine import Engine
from streamer.engine.forecasts import Forecasts
from streamer.engine.kind import P10, P90, VALUE, Array

log = logging.getLogger(__name__)

_SIGNALS = ("level", "basin_level", "turbines_in_service")
_MAX_LEVEL_DEVIATION_M = 0.3  # a basin further than this from its expected level is planned again at once
_MAX_SEA_DEVIATION_M = 0.2  # and so is one whose sea is further than this from its forecast
_MIN_GRACE_PERIOD_S = 900  # a plan stays valid past the time when the next is due
_MAX_UNADVISED_S = 900  # after a longer gap in the advice, the modelled basin level is void
_EXTRA_LEVEL_SLOTS = 4  # held beyond one replan interval, for cubic interpolation


@dataclass(eq=False)
class ReplanTable(TrackedTable):
    due_at: Array  # the earliest origin that triggers the next periodic plan
    reported_in_service: Array  # the last turbines_in_service reading; NaN if there has been none
    basin_reading_time: Array  # this field and the next are the newest BasinReading
    basin_reading_m: Array


class SluiceAdvisor(Advisor):
    has_jobs = True
    total_descriptions = TOTAL_DESCRIPTIONS

    def __init__(self, engine: Engine, plants: PerAsset[Plant | None], replan_s: PerAsset[float]) -> None:
        """An asset whose plant is None gets no advice. `replan_s` is the longest interval between plans."""
        self.plants = plants
        self._replan_slots = replan_s.map_values(lambda interval_s: max(1, int(interval_s // engine.step)))
        self._signal_indices = [engine.kind.signals.index(name) for name in _SIGNALS]
        self._queue, self._accounting = PlanQueue(), SluiceAccounting()
        self._replans = ReplanTable(np.array(0.0), np.array(np.nan), np.array(-np.inf), np.array(np.nan))
        self._levels = RecentLevelTable.create_empty(max(self._replan_slots.list_values()) + _EXTRA_LEVEL_SLOTS)
        self._plans, self._gauges = PlanTable.create_empty(), GaugeTable.create_empty()
        tables = {
            "sluice": self._replans,
            "sluice_levels": self._levels,
            "sluice_plan": self._plans,
            "sluice_gauge": self._gauges,
            "ledger": self._accounting.ledger,
        }
        super().__init__(engine, "level", tables)

    def get_plant(self, row: int) -> Plant:
        """`row` must have advice enabled."""
        plant = self.plants.get_value(self.engine.assets[row])
        assert plant is not None
        return plant

    def get_totals(self) -> dict[str, float]:
        return dict(self._accounting.totals)

    def count_ignoring_assets(self) -> int:
        return self._count_gauges(GaugeStatus.NOT_FOLLOWED)

    def count_fallback_assets(self) -> int:
        return sum(map(self._count_gauges, FAULTY_STATUSES))

    def handle_schedule_change(self, row: int, now: float) -> None:
        self._grow_tables()
        rows = np.array([row])
        self._request_renewal(rows)  # in case the plan below is discarded
        if (now < self._plans.end[row] or self._queue.has_request(row)) and not self._find_disabled(rows)[0]:
            self._queue.add_request(self._create_request(self.engine.recompute_forecasts(rows), 0, now))

    def preview_plan(self, row: int, now: float) -> Operate:
        """Return the plan that the newest forecast of `row` gives at `now`, without storing it."""
        job = self._create_job(self._create_request(self.engine.recompute_forecasts(np.array([row])), 0, now))
        return self._build_message(job.request, job.run(), now)

    def take_jobs(self) -> list[Job]:
        return [self._create_job(request) for request in self._queue.start_requests()]

    def finish_job(self, job: PlanJob, result: PlanResult, now: float) -> list[Advice]:
        request, plan, row = job.request, result.plan, job.request.row
        if not self._queue.complete_request(request) or not 0 <= now - plan.start < STEP_S:
            return []
        message = self._build_message(request, result, now)
        period = (row, job.previous_basins, result.basins, result.simulated_s)
        self._accounting.add_plan(*period)
        if message.followed:
            self._accounting.add_followed_period(*period, has_prices=message.revenue is not None)
        expires_at = plan.start + self._get_validity_s(row)
        self._plans.store_plan(row, plan, expires_at, request.max_turbine_count, result.basins)
        self._store_gauge_state(row, result.gauge)
        # Half a slot early, so that rounding cannot postpone the next plan by a slot.
        slot_count = 1 if result.gauge.status == GaugeStatus.UNCONFIRMED else self._get_replan_slots(row)
        self._set_due_time(np.array([row]), request.origin + (slot_count - 0.5) * self.engine.step)
        return [message]

    def fail_job(self, job: PlanJob, now: float) -> list[Advice]:
        if not self._queue.complete_request(job.request):
            return []
        return self._withdraw_advice(np.array([job.request.row]), withdrawal.PLANNER_FAILED, now)

    def _find_disabled(self, rows: Array) -> Array:
        return np.array([self.plants.get_value(self.engine.assets[row]) is None for row in rows.tolist()], bool)

    def _check_sensors(self, forecasts: Forecasts, indices: Array, now: float) -> Array:
        cause_codes = np.full(len(indices), withdrawal.NOT_WITHDRAWN, np.int8)
        for position in np.flatnonzero(~self._find_disabled(forecasts.rows[indices])).tolist():
            index = int(indices[position])
            self._store_readings(forecasts, index)
            if self._has_datum_error(forecasts, index):
                cause_codes[position] = withdrawal.DATUM_MISMATCH
            elif self._is_basin_level_unknown(int(forecasts.rows[index]), now):
                cause_codes[position] = withdrawal.BASIN_GAUGE_FAULT
        return cause_codes

    def _process_forecasts(self, forecasts: Forecasts, indices: Array, now: float) -> list[Advice]:
        """Queue the plans that are needed. Their messages come from `finish_job`."""
        lags_s = forecasts.lags if forecasts.origin_lags is None else forecasts.origin_lags
        for index in indices.tolist():
            row, origin = int(forecasts.rows[index]), float(forecasts.origins[index])
            sea_time = origin - float(lags_s[index])
            sea_reading_m = float(forecasts.origin_values[index, self._signal_indices[0]])
            self._levels.add_sample(row, sea_time, sea_reading_m, self.engine.step / 2)
            expected_sea_m = self._plans.get_expected_sea_level(row, sea_time) + self.get_plant(row).mean_sea_level_m
            if abs(sea_reading_m - expected_sea_m) > _MAX_SEA_DEVIATION_M or self._needs_plan(row, origin, now):
                self._queue.add_request(self._create_request(forecasts, index, now))
        return []

    def _handle_withdrawal(self, rows: Array, now: float) -> None:
        self._plans.end_schedules(rows, now)
        self._queue.cancel_requests(rows)

    def _request_renewal(self, rows: Array) -> None:
        self._set_due_time(rows, 0.0)

    def _set_due_time(self, rows: Array, due_at: float) -> None:
        self._replans.due_at[rows] = due_at
        self._replans.mark_changed(rows)

    def _get_replan_slots(self, row: int) -> int:
        return self._replan_slots.get_value(self.engine.assets[row])

    def _get_validity_s(self, row: int) -> float:
        grace_period_s = max(self.engine.step, _MIN_GRACE_PERIOD_S)
        return min(self._get_replan_slots(row) * self.engine.step + grace_period_s, SCHEDULE_STEPS * STEP_S)

    def _get_basin_reading(self, row: int) -> BasinReading:
        level_m = float(self._replans.basin_reading_m[row]) - self.get_plant(row).mean_sea_level_m
        return BasinReading(float(self._replans.basin_reading_time[row]), level_m)

    def _count_gauges(self, status: GaugeStatus) -> int:
        rows = np.flatnonzero(self._gauges.status[: self._gauges.row_count] == status)
        return int((~self._find_disabled(rows)).sum())

    def _store_readings(self, forecasts: Forecasts, index: int) -> None:
        """Keep the newest basin_level and turbines_in_service, because a slot may lack them."""
        row, table = int(forecasts.rows[index]), self._replans
        _, basin_reading_m, reported_count = forecasts.origin_values[index, self._signal_indices].tolist()
        if math.isfinite(reported_count):
            table.reported_in_service[row] = round(reported_count)
            table.mark_changed([row])
        if math.isfinite(basin_reading_m):
            ages_s = forecasts.state_ages
            age_s = 0.0 if ages_s is None else np.nan_to_num(ages_s[index, self._signal_indices[1]])
            table.basin_reading_time[row] = forecasts.origins[index] - age_s
            table.basin_reading_m[row] = basin_reading_m
            table.mark_changed([row])

    def _store_gauge_state(self, row: int, state: GaugeState) -> None:
        if state.status != self._gauges.status[row] and (fault := FAULTS.get(state.status)):
            log.warning("group %s: asset %r: %s", self.engine.name, self.engine.assets[row], FAULT_DESCRIPTIONS[fault])
        self._gauges.store_state(row, state)

    def _has_datum_error(self, forecasts: Forecasts, index: int) -> bool:
        row = int(forecasts.rows[index])
        error = datum.find_datum_error(self.get_plant(row), forecasts, index)
        if error and self._withdrawals.cause_code[row] not in (withdrawal.DATUM_MISMATCH, withdrawal.SILENT):
            log.error("group %s: no sluice advice for %r: %s", self.engine.name, self.engine.assets[row], error)
        return error is not None

    def _is_basin_level_unknown(self, row: int, now: float) -> bool:
        """Return whether a basin with limits has neither a sound gauge nor a valid modelled level."""
        gauge = self._gauges.get_state(row)
        return bool(
            gauge.status in FAULTY_STATUSES
            and gauge.is_static_at(self._get_basin_reading(row).level_m)
            and now - self._plans.end[row] > _MAX_UNADVISED_S
            and np.isfinite(self.get_plant(row).basin.level_limits_m).any()
        )

    def _find_max_turbine_count(self, row: int, now: float) -> int:
        """Return the reported count, unless it is that of a scheduled outage, which has an end."""
        plant, reported_count = self.get_plant(row), float(self._replans.reported_in_service[row])
        if not reported_count < plant.turbines_in_service:
            return plant.turbines_in_service
        conditions = build_conditions(plant, self.engine.schedules, self.engine.assets[row], now, now)
        return int(reported_count) if reported_count < conditions.turbine_counts[0] else plant.turbines_in_service

    def _needs_plan(self, row: int, origin: float, now: float) -> bool:
        has_clock_stepped_back = origin - self._plans.start[row] < -self.stale_after
        return bool(
            origin >= self._replans.due_at[row]
            or has_clock_stepped_back
            or self._find_max_turbine_count(row, now) != self._plans.turbines_in_service[row]
            or self._has_basin_deviated(row)
        )

    def _has_basin_deviated(self, row: int) -> bool:
        gauge, reading = self._gauges.get_state(row), self._get_basin_reading(row)
        if reading.time == gauge.reading_time or not gauge.is_trusted:
            return False
        return abs(reading.level_m - self._plans.get_expected_level(row, reading.time)) > _MAX_LEVEL_DEVIATION_M

    def _create_request(self, forecasts: Forecasts, index: int, now: float) -> PlanRequest:
        row, origin, lag_s = int(forecasts.rows[index]), float(forecasts.origins[index]), float(forecasts.lags[index])
        plant, step_s, start = self.get_plant(row), self.engine.step, math.floor(now)
        values = forecasts.values[index, self._target_index].astype(float)
        lead_times = origin - lag_s + step_s * np.arange(1, values.shape[1] + 1)
        measured_times, measured_levels_m = self._levels.get_samples(row)
        is_past = measured_times < lead_times[0] - step_s / 2
        validity_s = self._get_validity_s(row)
        sea_errors_m = np.concatenate([[0], (values[P90] - values[P10])[: math.ceil(validity_s / step_s)] / 2])
        asset, period = self.engine.assets[row], (start - validity_s, start + HORIZON_S)
        return PlanRequest(
            row=row,
            origin=origin,
            start=start,
            astronomical_tide=forecasts.curves[index],
            slot_times=np.concatenate([measured_times[is_past], lead_times]),
            slot_levels_m=np.concatenate([measured_levels_m[is_past], values[VALUE]]),
            step_s=step_s,
            lag_s=lag_s,
            validity_s=validity_s,
            sea_errors=(origin - lag_s + step_s * np.arange(len(sea_errors_m)), sea_errors_m),
            basin_reading=self._get_basin_reading(row),
            hydraulics=get_hydraulics(plant),
            conditions=build_conditions(plant, self.engine.schedules, asset, *period),
            max_turbine_count=self._find_max_turbine_count(row, now),
        )

    def _create_job(self, request: PlanRequest) -> PlanJob:
        plans, row = self._plans, request.row
        gauge, turbine_count = self._gauges.get_state(row), int(plans.turbines_in_service[row])
        return PlanJob(request, plans.get_schedule(row), plans.get_basins(row), gauge, turbine_count)

    def _build_message(self, request: PlanRequest, result: PlanResult, now: float) -> Operate:
        expires_at = request.start + self._get_validity_s(request.row)
        [header] = self._headers.create_headers(np.array([request.row]), now, expires_at)
        has_reading = now - result.gauge.reading_time <= self._get_validity_s(request.row)
        return build_operate_message(header, request, result, has_reading)
