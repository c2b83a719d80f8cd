"""Each nacelle's heading, cable twist and earliest next move: measured where possible, otherwise estimated."""

from dataclasses import dataclass

import numpy as np

from streamer.advice.table import TrackedTable
from streamer.advice.yaw.parameters import YawParameters
from streamer.advice.yaw.readings import YawReadings
from streamer.core.signals import wrap_degrees
from streamer.engine.kind import Array

_HEADING_TOLERANCE_DEG = 3.0  # a larger deviation from the advised path is a move by the turbine's own controller


@dataclass(eq=False)
class NacelleTable(TrackedTable):
    position_deg: Array  # NaN before the first slot
    twist_deg: Array
    remaining_travel_deg: Array  # of the move in progress, clockwise
    updated_at: Array  # the origin at which the three fields above held
    free_at: Array  # the earliest start of the next move; NaN if the last move's time is unknown
    is_withdrawn: Array  # whether the turbine has had no advice since `updated_at`


class NacelleTracker:
    def __init__(self, max_gap_s: float) -> None:
        """`max_gap_s` is the longest time between two origins for which the earlier advice still applies."""
        self._max_gap_s = max_gap_s
        self.table = NacelleTable(
            position_deg=np.array(np.nan),
            twist_deg=np.array(0.0),
            remaining_travel_deg=np.array(0.0),
            updated_at=np.array(0.0),
            free_at=np.array(0.0),
            is_withdrawn=np.array(True),
        )

    def update_positions(
        self,
        rows: Array,
        origins: Array,
        readings: YawReadings,
        wind_direction_deg: Array,
        parameters: YawParameters,
        now: float,
    ) -> tuple[Array, Array]:
        """Advance `rows` to `origins`, and return their heading and twist. Arrays are [N]; NaN is unmeasured."""
        table, measured_position_deg, measured_twist_deg = self.table, readings.nacelle_position, readings.cable_twist
        previous_position, remaining_travel = table.position_deg[rows], table.remaining_travel_deg[rows]
        elapsed_s = origins - table.updated_at[rows]
        max_travel = np.maximum(elapsed_s, 0) * parameters.rate_deg_s
        expected_travel = np.minimum(np.maximum(remaining_travel, -max_travel), max_travel)

        # Without advice, the turbine's own controller is assumed to have aligned it with the wind.
        is_unadvised = table.is_withdrawn[rows] | (elapsed_s > self._max_gap_s)
        estimated_position = np.where(is_unadvised, wind_direction_deg, previous_position + expected_travel)
        is_measured = np.isfinite(measured_position_deg)
        position = np.where(is_measured, measured_position_deg, estimated_position) % 360

        travel = _infer_travel(position - previous_position, expected_travel)
        estimated_twist = table.twist_deg[rows] + np.where(np.isnan(previous_position), 0, travel)
        twist = np.where(np.isnan(measured_twist_deg), estimated_twist, measured_twist_deg)

        # Any travel from zero to `expected_travel` is consistent with the advice.
        is_off_path = np.abs(travel - expected_travel / 2) > np.abs(expected_travel / 2) + _HEADING_TOLERANCE_DEG
        self._update_free_times(rows, origins, is_measured & is_off_path, parameters, now)
        table.position_deg[rows], table.twist_deg[rows] = position, twist
        table.remaining_travel_deg[rows] = remaining_travel - expected_travel
        table.updated_at[rows], table.is_withdrawn[rows] = origins, False
        table.mark_changed(rows)
        return position, twist

    def is_move_blocked(self, rows: Array, now: float) -> Array:
        """Return whether each of `rows` is moving, or within `min_interval` of its last move."""
        return now < self.table.free_at[rows]

    def record_moves(self, rows: Array, travel_deg: Array, free_at: Array) -> None:
        table = self.table
        table.remaining_travel_deg[rows] = travel_deg
        table.free_at[rows] = free_at
        table.mark_changed(rows)

    def record_withdrawal(self, rows: Array) -> None:
        self.table.is_withdrawn[rows] = True
        self.table.mark_changed(rows)

    def _update_free_times(
        self, rows: Array, origins: Array, has_unadvised_move: Array, parameters: YawParameters, now: float
    ) -> None:
        free_at = self.table.free_at[rows]
        restarts_interval = has_unadvised_move | np.isnan(free_at)
        free_at = np.where(restarts_interval, np.fmax(free_at, origins + parameters.min_interval), free_at)
        # No move exceeds a full turn, which bounds how long a backward clock step can block moves.
        self.table.free_at[rows] = np.minimum(free_at, now + parameters.min_interval + 360 / parameters.rate_deg_s)


def _infer_travel(heading_change_deg: Array, expected_travel_deg: Array) -> Array:
    """Return the signed travel, which a heading change gives only modulo 360.

    The nacelle either followed the advice or ignored it; the hypothesis with the smaller residual is chosen.
    """
    residual_if_ignored = wrap_degrees(heading_change_deg)
    residual_if_followed = wrap_degrees(residual_if_ignored - expected_travel_deg)
    was_followed = np.abs(residual_if_followed) < np.abs(residual_if_ignored)
    return np.where(was_followed, expected_travel_deg + residual_if_followed, residual_if_ignored)
