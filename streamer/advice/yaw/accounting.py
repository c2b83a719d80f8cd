"""Energy and wear totals of the advised nacelle, an always aligned one and a conventional deadband controller."""

from dataclasses import dataclass

import numpy as np

from streamer.advice.table import TrackedTable
from streamer.advice.yaw.ledger import YawLedger
from streamer.advice.yaw.parameters import YawParameters
from streamer.advice.yaw.power import compute_available_power, compute_output_power
from streamer.advice.yaw.readings import YawReadings
from streamer.advice.yaw.response import Responses
from streamer.core.signals import wrap_degrees
from streamer.engine.kind import Array

DEADBAND_DEG, DEADBAND_FILTER_S = 8.0, 120.0
TOTAL_DESCRIPTIONS = {
    "yaw_aligned_full_load_seconds": "Energy of a nacelle that always faces the wind, in seconds at rated power",
    "yaw_advised_full_load_seconds": "Energy of the advised nacelle while it follows, else the deadband controller's",
    "yaw_advised_travel_degrees": "Travel of the moves advised",
    "yaw_advised_moves": "Moves advised",
    "yaw_followed_moves": "Advised moves that the measured heading confirmed",
    "yaw_ignored_moves": "Advised moves whose target the measured heading did not reach in time",
    "yaw_conventional_full_load_seconds": "Energy of a simulated deadband controller, in seconds at rated power",
    "yaw_conventional_travel_degrees": "Travel of the simulated deadband controller",
    "yaw_conventional_moves": "Moves of the simulated deadband controller",
}


@dataclass(eq=False)
class ConventionalControllerTable(TrackedTable):
    """Both fields are NaN until a stream's first slot, and then start at the advised nacelle's heading."""

    filtered_direction_deg: Array
    position_deg: Array


class YawAccounting:
    def __init__(self, step_s: float) -> None:
        self._step_s = step_s
        self._filter_gain = -np.expm1(-step_s / DEADBAND_FILTER_S)
        self.totals = dict.fromkeys(TOTAL_DESCRIPTIONS, 0.0)
        self.ledger = YawLedger.create_empty()
        self.table = ConventionalControllerTable(filtered_direction_deg=np.array(np.nan), position_deg=np.array(np.nan))

    def add_slots(
        self,
        rows: Array,
        readings: YawReadings,
        advised_position_deg: Array,
        is_following: Array,
        parameters: YawParameters,
    ) -> None:
        """Add the energy of one closed slot per row, then run the conventional controller on that slot.

        A nacelle that is not known to follow the advice is credited with the conventional controller's energy.
        """
        table, speed_m_s, direction_deg = self.table, readings.wind_speed, readings.wind_direction
        filtered_direction, position = table.filtered_direction_deg[rows], table.position_deg[rows]
        filtered_direction = np.where(np.isnan(filtered_direction), advised_position_deg, filtered_direction)
        position = np.where(np.isnan(position), advised_position_deg, position)
        has_direction = np.isfinite(direction_deg)
        direction = np.where(has_direction, direction_deg + parameters.offset_deg, filtered_direction)
        available_power = compute_available_power(speed_m_s, parameters) * has_direction
        yaw_errors_deg = wrap_degrees(direction - np.array([advised_position_deg, position]))
        self._add_energy(rows, available_power, yaw_errors_deg, is_following)
        observed_s = self._step_s * (has_direction & np.isfinite(readings.nacelle_position))
        self.ledger.add_amounts(rows, observed_s=observed_s, misalignment_deg_s=observed_s * np.abs(yaw_errors_deg[0]))

        filter_change = self._filter_gain * wrap_degrees(direction - filtered_direction)
        filtered_direction = (filtered_direction + filter_change) % 360
        error = wrap_degrees(filtered_direction - position)
        travel = error * ((np.abs(error) > DEADBAND_DEG) & (available_power > 0))
        table.filtered_direction_deg[rows], table.position_deg[rows] = filtered_direction, (position + travel) % 360
        table.mark_changed(rows)
        self.totals["yaw_conventional_travel_degrees"] += float(np.abs(travel).sum())
        self.totals["yaw_conventional_moves"] += int(np.count_nonzero(travel))
        self.ledger.add_amounts(rows, conventional_start_count=travel != 0, conventional_travel_deg=np.abs(travel))

    def add_advised_moves(self, rows: Array, travel_deg: Array) -> None:
        self.totals["yaw_advised_travel_degrees"] += float(np.abs(travel_deg).sum())
        self.totals["yaw_advised_moves"] += len(travel_deg)
        self.ledger.add_amounts(rows, advice_count=1, move_count=1)

    def add_responses(self, rows: Array, responses: Responses) -> None:
        self.totals["yaw_followed_moves"] += int(np.count_nonzero(responses.has_followed_move))
        self.totals["yaw_ignored_moves"] += int(np.count_nonzero(responses.has_ignored_move))
        self.ledger.add_amounts(
            rows,
            followed_move_count=responses.has_followed_move,
            start_count=responses.has_started,
            travel_deg=responses.travel_deg,
        )

    def _add_energy(self, rows: Array, available_power: Array, yaw_errors_deg: Array, is_following: Array) -> None:
        """`yaw_errors_deg` is [2, N], of the advised and the conventional nacelle."""
        advised_s, conventional_s = compute_output_power(available_power, yaw_errors_deg) * self._step_s
        self.totals["yaw_aligned_full_load_seconds"] += float(np.minimum(available_power, 1).sum()) * self._step_s
        self.totals["yaw_advised_full_load_seconds"] += float(np.sum(np.where(is_following, advised_s, conventional_s)))
        self.totals["yaw_conventional_full_load_seconds"] += float(conventional_s.sum())
        self.ledger.add_amounts(
            rows,
            followed_s=is_following * self._step_s,
            energy_full_load_s=is_following * advised_s,
            conventional_energy_full_load_s=is_following * conventional_s,
        )
