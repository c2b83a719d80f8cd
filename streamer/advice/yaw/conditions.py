"""Detects the turbines that must get no yaw advice because of their state or their wind sensors."""

from dataclasses import dataclass

import numpy as np

from streamer.advice import withdrawal
from streamer.advice.table import TrackedTable
from streamer.advice.yaw.parameters import YawParameters
from streamer.advice.yaw.readings import YawReadings
from streamer.core.signals import wrap_degrees
from streamer.engine.kind import Array

_CUT_OUT_HYSTERESIS = 0.9  # advice resumes below this fraction of the cut-out speed
_MAX_STOPPED_SPEED_M_S = 1.5  # validation accepts a constant speed below this, because a calm causes one
_MIN_COLLAPSE_M_S = 3.0  # a real wind does not fall by this much to a standstill within one slot
_MAX_VANE_CHANGES_WHILE_STOPPED = 10  # in consecutive slots; a wind that moves the vane also turns the cups
_SPEED_FILTER_S = 1800.0
_MAX_STOPPED_DURATION_S = 1800.0
_MAX_TRAVEL_WITH_CONSTANT_VANE_DEG = 25.0  # more than one sector of a 16-point vane
_MAX_RESIDUAL_DEG, _RESIDUAL_FILTER_S = 20.0, 600.0  # of wind_direction - (nacelle_position + vane_angle)
_MAX_RESIDUAL_FILTER_GAIN = 0.2  # at a long step, slot means disagree during one large move


@dataclass(eq=False)
class ConditionTable(TrackedTable):
    is_unavailable: Array  # by the last `available` reading
    is_cut_out: Array
    speed_m_s: Array  # the last reading
    mean_speed_m_s: Array  # filtered; it stands in for an anemometer that has collapsed
    direction_deg: Array  # the last reading
    stopped_duration_s: Array  # for which the anemometer has repeated a value near zero
    vane_change_count: Array  # consecutive slots in which the direction changed and the anemometer was stopped
    has_anemometer_fault: Array  # it is stopped while the vane moves, which a light wind can also cause
    has_speed_collapsed: Array  # it stopped abruptly in a wind, so advice continues without it
    vane_deg: Array  # the last reading
    heading_at_vane_change_deg: Array
    has_vane_fault: Array
    residual_deg: Array  # filtered


class ConditionMonitor:
    def __init__(self, step_s: float) -> None:
        self._step_s = step_s
        self._residual_gain = min(-np.expm1(-step_s / _RESIDUAL_FILTER_S), _MAX_RESIDUAL_FILTER_GAIN)
        self._speed_gain = -np.expm1(-step_s / _SPEED_FILTER_S)
        false, unknown, zero = np.array(False), np.array(np.nan, np.float32), np.array(0, np.float32)
        self.table = ConditionTable(
            is_unavailable=false,
            is_cut_out=false,
            speed_m_s=unknown,
            mean_speed_m_s=unknown,
            direction_deg=unknown,
            stopped_duration_s=zero,
            vane_change_count=np.array(0, np.int32),
            has_anemometer_fault=false,
            has_speed_collapsed=false,
            vane_deg=unknown,
            heading_at_vane_change_deg=unknown,
            has_vane_fault=false,
            residual_deg=zero,
        )

    def find_cause_codes(self, rows: Array, readings: YawReadings, parameters: YawParameters) -> Array:
        """Add one slot per row, and return each row's cause or NOT_WITHDRAWN. A later cause takes precedence."""
        table = self.table
        self._update_anemometer(rows, readings)
        self._update_turbine_state(rows, readings, parameters)
        if np.isfinite(readings.vane_angle).any():
            self._update_vane(rows, readings)
            self._update_residual(rows, readings, parameters)
        table.mark_changed(rows)

        has_vane = np.isfinite(readings.vane_angle)
        cause_codes = np.full(len(rows), withdrawal.NOT_WITHDRAWN, np.int8)
        cause_codes[table.stopped_duration_s[rows] >= _MAX_STOPPED_DURATION_S] = withdrawal.CALM
        cause_codes[has_vane & (np.abs(table.residual_deg[rows]) > _MAX_RESIDUAL_DEG)] = withdrawal.SENSOR_MISMATCH
        cause_codes[table.has_anemometer_fault[rows]] = withdrawal.ANEMOMETER_FAULT
        cause_codes[has_vane & table.has_vane_fault[rows]] = withdrawal.VANE_FAULT
        cause_codes[table.is_cut_out[rows]] = withdrawal.CUT_OUT
        cause_codes[table.is_unavailable[rows]] = withdrawal.UNAVAILABLE
        return cause_codes

    def get_assumed_speeds(self, rows: Array, parameters: YawParameters) -> Array:
        """Return the recent mean, kept between cut-in and a moderate wind, so that misalignment is still corrected."""
        moderate_m_s = (parameters.cut_in_m_s + parameters.rated_m_s) / 2
        speeds: Array = np.clip(self.table.mean_speed_m_s[rows], parameters.cut_in_m_s + 1, moderate_m_s)
        return speeds

    def _update_turbine_state(self, rows: Array, readings: YawReadings, parameters: YawParameters) -> None:
        table, available = self.table, readings.available
        table.is_unavailable[rows] = np.where(np.isnan(available), table.is_unavailable[rows], available < 1)
        limit_m_s = parameters.cut_out_m_s * np.where(table.is_cut_out[rows], _CUT_OUT_HYSTERESIS, 1)
        is_above_limit = readings.wind_speed > limit_m_s
        table.is_cut_out[rows] = np.where(table.has_speed_collapsed[rows], table.is_cut_out[rows], is_above_limit)

    def _update_anemometer(self, rows: Array, readings: YawReadings) -> None:
        """A stopped anemometer is faulty if it stopped abruptly, or if the vane keeps moving."""
        table = self.table
        speed, direction = readings.wind_speed.astype(np.float32), readings.wind_direction.astype(np.float32)
        previous_speed, mean_speed = table.speed_m_s[rows], table.mean_speed_m_s[rows]
        is_stopped = (speed == previous_speed) & (speed < _MAX_STOPPED_SPEED_M_S)
        has_collapsed = (speed == 0) & ((previous_speed >= _MIN_COLLAPSE_M_S) | table.has_speed_collapsed[rows])
        has_vane_changed = np.abs(direction - table.direction_deg[rows]) > 0
        change_count = (table.vane_change_count[rows] + 1) * (is_stopped & has_vane_changed)
        table.has_anemometer_fault[rows] = (
            is_stopped
            & ~has_collapsed
            & (table.has_anemometer_fault[rows] | (change_count >= _MAX_VANE_CHANGES_WHILE_STOPPED))
        )
        table.has_speed_collapsed[rows] = has_collapsed
        change = np.where(has_collapsed | np.isnan(speed), 0, self._speed_gain * (speed - mean_speed))
        table.mean_speed_m_s[rows] = np.where(np.isnan(mean_speed), speed, mean_speed + change)
        may_be_calm = is_stopped & ~(has_collapsed & has_vane_changed)
        table.stopped_duration_s[rows] = (table.stopped_duration_s[rows] + self._step_s) * may_be_calm
        table.speed_m_s[rows], table.direction_deg[rows], table.vane_change_count[rows] = speed, direction, change_count

    def _update_vane(self, rows: Array, readings: YawReadings) -> None:
        """A vane on the nacelle is faulty if its reading stays constant while the nacelle turns."""
        table, vane, heading = self.table, readings.vane_angle.astype(np.float32), readings.nacelle_position
        is_constant = vane == table.vane_deg[rows]
        reference_heading = np.where(is_constant, table.heading_at_vane_change_deg[rows], heading)
        has_turned = np.abs(wrap_degrees(heading - reference_heading)) > _MAX_TRAVEL_WITH_CONSTANT_VANE_DEG
        table.has_vane_fault[rows] = is_constant & (table.has_vane_fault[rows] | has_turned)
        table.vane_deg[rows], table.heading_at_vane_change_deg[rows] = vane, reference_heading

    def _update_residual(self, rows: Array, readings: YawReadings, parameters: YawParameters) -> None:
        """The residual is zero for a direction derived from the vane, and `-offset_deg` for a calibrated one."""
        residual = wrap_degrees(readings.wind_direction - readings.nacelle_position - readings.vane_angle)
        calibrated = wrap_degrees(residual + parameters.offset_deg)
        residual = np.where(np.abs(calibrated) < np.abs(residual), calibrated, residual)
        is_informative = np.isfinite(residual) & ~(readings.wind_speed < parameters.cut_in_m_s)
        filtered = self.table.residual_deg[rows]
        change = np.where(is_informative, self._residual_gain * wrap_degrees(residual - filtered), 0)
        self.table.residual_deg[rows] = wrap_degrees(filtered + change)
