"""Compares each measured heading with the advice, to detect a controller that ignores it or a frozen heading sensor.

A heading that does not change after an advised move has either cause. Further moves are safe only if the nacelle is
known to be stationary: otherwise they start from a wrong heading, and may turn it the long way round.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamer.advice.table import TrackedTable
from streamer.advice.yaw.parameters import YawParameters
from streamer.advice.yaw.readings import YawReadings
from streamer.core.signals import wrap_degrees
from streamer.core.times import HOUR
from streamer.engine.kind import Array

_HEADING_NOISE_DEG = 1.0
_TARGET_TOLERANCE_DEG, _TARGET_TOLERANCE_FRACTION = 2.0, 0.15  # of the travel; the larger applies
_MIN_RESPONSE_TIMEOUT_S = 60.0  # after a move should have ended; at least one step
_MAX_TWIST_WITH_CONSTANT_HEADING_DEG = 20.0
_MAX_SHORTFALL_DEG = 25.0  # a heading that stops further from its target may have frozen during the move
_MIN_STATIONARY_VANE_DEG = 25.0  # a nacelle under its own control does not stay this far off the wind
_MIN_STATIONARY_SLOTS = 5
_MAX_SUSPECT_HOLD_ERROR_DEG = 8.0  # with a suspect heading, a hold is adequate within this of the wind and the target
# Each move to a heading that was not advised adds one to `own_move_score`, and each followed move subtracts one.
_INDEPENDENT_SCORE, _MAX_OWN_MOVE_SCORE = 2, 4
# An independent controller moves within this time, and before the advised travel grows to this size.
_MAX_INDEPENDENT_REST_S, _MAX_INDEPENDENT_TRAVEL_DEG = 2 * HOUR, 45.0


@dataclass(eq=False)
class ResponseTable(TrackedTable):
    heading_deg: Array  # the reading when it last changed by more than noise; NaN before the first
    changed_at: Array  # the origin of that change
    twist_deg: Array  # the `cable_twist` reading at that change
    vane_deg: Array  # the last reading
    misaligned_slot_count: Array  # consecutive slots in which a changing vane was far off the wind
    target_deg: Array  # of the last advised move
    travel_deg: Array  # of the last advised move, clockwise
    move_origin: Array  # of the last advised move
    due_at: Array  # the origin by which the heading must reach `target_deg`; inf unless a move is pending
    was_followed: Array  # 1 or 0 for the last move that was evaluated; NaN before the first
    own_move_score: Array
    is_moving: Array  # whether the heading changed in the last slot
    is_heading_suspect: Array  # it has not changed since a move, and nothing explains that
    has_heading_fault: Array  # it is suspect, and a hold is no longer adequate


class Responses(NamedTuple):
    """Each field is [N]."""

    has_heading_fault: Array
    has_followed_move: Array  # a pending move reached its target in this slot
    has_ignored_move: Array  # a pending move timed out in this slot
    has_started: Array  # the nacelle moved in this slot under advice, and not in the previous one
    travel_deg: Array  # measured in this slot under advice, unsigned


class ResponseMonitor:
    def __init__(self, step_s: float) -> None:
        self._timeout_s = max(step_s, _MIN_RESPONSE_TIMEOUT_S)
        unknown, zero = np.array(np.nan, np.float32), np.array(0, np.int16)
        self.table = ResponseTable(
            heading_deg=unknown,
            changed_at=np.array(0.0),
            twist_deg=unknown,
            vane_deg=unknown,
            misaligned_slot_count=zero,
            target_deg=unknown,
            travel_deg=unknown,
            move_origin=np.array(0.0),
            due_at=np.array(np.inf),
            was_followed=unknown,
            own_move_score=zero,
            is_moving=np.array(False),
            is_heading_suspect=np.array(False),
            has_heading_fault=np.array(False),
        )

    def add_slots(
        self, rows: Array, origins: Array, readings: YawReadings, is_advised: Array, parameters: YawParameters
    ) -> Responses:
        """`is_advised` marks the rows whose controllers had advice during the slot."""
        table = self.table
        heading = _get_heading(readings, table.heading_deg[rows])
        is_measured = np.isfinite(heading)
        travel_deg = self._update_heading(rows, origins, heading, readings.cable_twist)
        has_moved, was_moving = travel_deg > 0, table.is_moving[rows]
        was_suspect, is_pending = table.is_heading_suspect[rows], table.due_at[rows] < np.inf

        tolerance_deg = np.fmax(_TARGET_TOLERANCE_FRACTION * np.abs(table.travel_deg[rows]), _TARGET_TOLERANCE_DEG)
        is_at_target = np.abs(wrap_degrees(heading - table.target_deg[rows])) <= tolerance_deg
        has_responded = table.changed_at[rows] > table.move_origin[rows]
        is_followed = is_pending & is_at_target & (has_responded | (np.abs(table.travel_deg[rows]) <= tolerance_deg))
        is_ended = is_followed | (origins >= table.due_at[rows]) | (origins < table.move_origin[rows] - self._timeout_s)
        is_ignored = is_ended & ~is_followed & is_measured
        has_moved_unadvised = has_moved & ~is_pending & ~is_at_target & (is_advised | was_suspect)
        is_own_move = has_moved_unadvised | (is_ignored & has_responded)
        self._update_compliance(rows, is_ended, is_followed, is_ignored, is_own_move)

        is_stationary, is_misaligned = self._check_vane(rows, readings)
        has_stalled = ~has_moved & (np.abs(wrap_degrees(heading - table.target_deg[rows])) > _MAX_SHORTFALL_DEG)
        is_unresponsive = is_ignored & (~has_responded | has_stalled)
        is_unexplained = is_unresponsive & ~is_stationary & ~self._is_rest_expected(rows, origins)
        has_twisted = np.abs(readings.cable_twist - table.twist_deg[rows]) > _MAX_TWIST_WITH_CONSTANT_HEADING_DEG
        is_suspect = is_measured & (is_unexplained | has_twisted | (was_suspect & ~has_moved & ~is_misaligned))
        error_deg = np.abs(wrap_degrees(readings.wind_direction + parameters.offset_deg - heading))
        is_hold_inadequate = np.fmax(error_deg, np.abs(table.travel_deg[rows])) > _MAX_SUSPECT_HOLD_ERROR_DEG
        has_fault = is_suspect & (table.has_heading_fault[rows] | has_twisted | is_hold_inadequate)
        table.is_moving[rows], table.is_heading_suspect[rows] = has_moved, is_suspect
        table.has_heading_fault[rows] = has_fault
        table.mark_changed(rows)
        return Responses(
            has_fault, is_followed, is_ignored, is_advised & has_moved & ~was_moving, is_advised * travel_deg
        )

    def is_move_unsafe(self, rows: Array, readings: YawReadings, travel_deg: Array) -> Array:
        """Return whether a move by `travel_deg` must wait until the heading has confirmed the last one."""
        table = self.table
        # If the nacelle is at the last target, one that is short of it would be reached the long way round.
        fraction = travel_deg / table.travel_deg[rows]
        may_reverse = (table.changed_at[rows] <= table.move_origin[rows]) & (fraction > 0) & (fraction < 1)
        is_unconfirmed = (table.due_at[rows] < np.inf) | table.is_heading_suspect[rows] | may_reverse
        is_unsafe: Array = is_unconfirmed & np.isfinite(_get_heading(readings, table.heading_deg[rows]))
        return is_unsafe

    def get_compliance(self, rows: Array | slice) -> Array:
        """Return 1 where the controller follows the advice, 0 where it does not, and NaN where that is unknown."""
        return np.where(self.table.own_move_score[rows] >= _INDEPENDENT_SCORE, 0, self.table.was_followed[rows])

    def record_moves(self, rows: Array, origins: Array, position_deg: Array, travel_deg: Array, ends_at: Array) -> None:
        table = self.table
        table.target_deg[rows], table.travel_deg[rows] = (position_deg + travel_deg) % 360, travel_deg
        table.move_origin[rows], table.due_at[rows] = origins, np.maximum(ends_at, origins) + self._timeout_s
        table.mark_changed(rows)

    def cancel_moves(self, rows: Array) -> None:
        self.table.due_at[rows] = np.inf
        self.table.mark_changed(rows)

    def _update_heading(self, rows: Array, origins: Array, heading_deg: Array, twist_deg: Array) -> Array:
        """Return the unsigned change of each heading, or 0 if it is within the noise."""
        table, previous_heading = self.table, self.table.heading_deg[rows]
        change_deg = np.abs(wrap_degrees(heading_deg - previous_heading))
        has_moved = change_deg > _HEADING_NOISE_DEG
        is_new = has_moved | np.isnan(previous_heading)
        changed_rows = rows[is_new]
        table.heading_deg[changed_rows], table.changed_at[changed_rows] = heading_deg[is_new], origins[is_new]
        table.twist_deg[changed_rows] = twist_deg[is_new]
        return np.asarray(np.where(has_moved, change_deg, 0))

    def _update_compliance(
        self, rows: Array, is_ended: Array, is_followed: Array, is_ignored: Array, is_own_move: Array
    ) -> None:
        table = self.table
        table.due_at[rows[is_ended]] = np.inf
        table.was_followed[rows[is_ended]] = np.nan
        table.was_followed[rows[is_followed]], table.was_followed[rows[is_ignored]] = 1, 0
        # A suspect heading that changes was probably never frozen, so that move counts twice.
        increase = is_own_move * (1 + table.is_heading_suspect[rows])
        increase += is_ignored & (table.own_move_score[rows] >= _INDEPENDENT_SCORE)
        score = table.own_move_score[rows] + increase - is_followed
        table.own_move_score[rows] = np.minimum(np.maximum(score, 0), _MAX_OWN_MOVE_SCORE)

    def _check_vane(self, rows: Array, readings: YawReadings) -> tuple[Array, Array]:
        """Return two masks, each of which shows that the nacelle is stationary.

        In the first, the vane still shows the error that the last move should have removed. In the second, it has
        shown a large error for several slots.
        """
        table, vane = self.table, wrap_degrees(readings.vane_angle).astype(np.float32)
        is_working = (np.abs(vane - table.vane_deg[rows]) > 0) & np.isfinite(readings.nacelle_position)
        is_far_off = is_working & (np.abs(vane) > _MIN_STATIONARY_VANE_DEG)
        slot_count = np.minimum(table.misaligned_slot_count[rows] + 1, _MIN_STATIONARY_SLOTS) * is_far_off
        table.vane_deg[rows], table.misaligned_slot_count[rows] = vane, slot_count
        return is_working & (vane / table.travel_deg[rows] >= 1), slot_count == _MIN_STATIONARY_SLOTS

    def _is_rest_expected(self, rows: Array, origins: Array) -> Array:
        """Return whether a controller that is known to move by its own logic explains a constant heading."""
        table = self.table
        is_expected: Array = (
            (table.own_move_score[rows] >= _INDEPENDENT_SCORE)
            & (origins - table.changed_at[rows] < _MAX_INDEPENDENT_REST_S)
            & (np.abs(table.travel_deg[rows]) < _MAX_INDEPENDENT_TRAVEL_DEG)
        )
        return is_expected


def _get_heading(readings: YawReadings, last_heading_deg: Array) -> Array:
    """With a vane, the direction is derived from the last heading, so a missing heading acts as a frozen one."""
    is_held = np.isnan(readings.nacelle_position) & np.isfinite(readings.vane_angle)
    return np.where(is_held, last_heading_deg, readings.nacelle_position)
