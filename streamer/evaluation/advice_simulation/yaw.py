"""A simulated nacelle that follows yaw advice."""

import math
from typing import NamedTuple

import numpy as np

from streamer.advice.message import Advice, Move
from streamer.advice.settings import YawSettings
from streamer.advice.yaw.accounting import DEADBAND_DEG, DEADBAND_FILTER_S
from streamer.advice.yaw.parameters import YawParameters
from streamer.advice.yaw.power import compute_available_power, compute_output_power
from streamer.core.errors import UserError
from streamer.core.quality import Quality
from streamer.core.signals import wrap_degrees
from streamer.core.times import HOUR, format_duration
from streamer.engine.forecasts import Forecasts
from streamer.engine.kind import Kind
from streamer.evaluation.advice_simulation.machine import SimulatedMachine, SummaryRow, get_finite_readings
from streamer.inputs.files.reader import Table

_MAX_MOVE_PAUSE_S = 5  # logged motion with a shorter pause is one move
_HEADING_NOISE_DEG = 0.05


class _ControllerScore(NamedTuple):
    full_load_s: float
    travel_deg: float
    move_count: float

    @classmethod
    def from_totals(cls, totals: dict[str, float], prefix: str) -> _ControllerScore:
        return cls(totals[f"{prefix}_full_load_seconds"], totals[f"{prefix}_travel_degrees"], totals[f"{prefix}_moves"])

    def format_row(self, controller: str, aligned_full_load_s: float) -> SummaryRow:
        lost_fraction = 1 - self.full_load_s / aligned_full_load_s if aligned_full_load_s else 0.0
        return {
            "controller": controller,
            "energy (full-load h)": round(self.full_load_s / HOUR, 3),
            "lost (%)": round(100 * lost_fraction, 2),
            "travel (deg)": round(self.travel_deg),
            "moves": round(self.move_count),
        }


class SimulatedNacelle(SimulatedMachine):
    command_columns = ("action", "target")

    def __init__(self, settings: YawSettings, kind: Kind, table: Table, start: float) -> None:
        """Start at the heading logged at `start` or, if `table` has no heading, aligned with the wind."""
        super().__init__()
        self._settings, self._step_s = settings, kind.step
        self._wind_signal_indices = [kind.signals.index(name) for name in ("wind_speed", "wind_direction")]
        self._logged_times, self._logged_positions_deg = get_finite_readings(table, "nacelle_position")
        times, headings_deg = get_finite_readings(table, "wind_direction")
        if not len(times) and not (len(self._logged_times) and "vane_angle" in table.values):
            raise UserError(
                "yaw advice needs wind_direction, or vane_angle with nacelle_position; name the columns with --column"
            )
        if len(self._logged_times):
            times, headings_deg = self._logged_times, self._logged_positions_deg
        self._position_deg = float(headings_deg[min(int(np.searchsorted(times, start)), len(times) - 1)])
        self._twist_deg = self._remaining_travel_deg = 0.0
        self._wind_samples: list[tuple[float, ...]] = []  # origin, speed and direction, to score the logged heading

    def read_sensors(self) -> dict[str, float]:
        return {"nacelle_position": self._position_deg, "cable_twist": self._twist_deg}

    def follow_advice(self, advice: Advice) -> None:
        self._command_log[self.now] = (advice.action, advice.target_deg if isinstance(advice, Move) else "")
        if isinstance(advice, Move):
            self._remaining_travel_deg = advice.travel_deg if advice.turn == "clockwise" else -advice.travel_deg

    def observe_forecast(self, forecast: Forecasts) -> None:
        if len(self._logged_times) and not forecast.quality[0] & Quality.SUSPECT:
            speed_m_s, direction_deg = forecast.origin_values[0, self._wind_signal_indices].tolist()
            self._wind_samples.append((float(forecast.origins[0]), speed_m_s, direction_deg))

    def summarize(self, totals: dict[str, float]) -> list[SummaryRow]:
        deadband = f"deadband ({DEADBAND_DEG:g} deg, {format_duration(DEADBAND_FILTER_S)} filter)"
        scores = {
            "advice": _ControllerScore.from_totals(totals, "yaw_advised"),
            deadband: _ControllerScore.from_totals(totals, "yaw_conventional"),
        }
        if self._wind_samples:
            scores["as logged"] = self._score_logged_controller()
        return [score.format_row(name, totals["yaw_aligned_full_load_seconds"]) for name, score in scores.items()]

    def _simulate_until(self, end: float) -> None:
        distance_deg = min(abs(self._remaining_travel_deg), (end - self.now) * self._settings.rate_deg_s)
        travel_deg = math.copysign(distance_deg, self._remaining_travel_deg)
        self._position_deg = (self._position_deg + travel_deg) % 360
        self._twist_deg += travel_deg
        self._remaining_travel_deg -= travel_deg

    def _score_logged_controller(self) -> _ControllerScore:
        """Score the turbine's own controller over the same slots as the advice."""
        origins, speed_m_s, direction_deg = np.array(self._wind_samples).T
        times, positions_deg = self._logged_times, self._logged_positions_deg
        origin_positions_deg = positions_deg[np.searchsorted(times, origins, "right") - 1]
        yaw_error_deg = direction_deg + self._settings.offset_deg - origin_positions_deg
        available_power = compute_available_power(speed_m_s, YawParameters.from_settings(self._settings))
        power = compute_output_power(available_power, yaw_error_deg)

        is_in_period = (times >= origins[0]) & (times <= origins[-1])
        distances_deg = np.abs(wrap_degrees(np.diff(positions_deg[is_in_period])))
        moving_indices = np.flatnonzero(distances_deg > _HEADING_NOISE_DEG)
        follows_stop = np.diff(moving_indices, prepend=-2) > 1
        follows_pause = np.diff(times[is_in_period][moving_indices], prepend=-np.inf) > _MAX_MOVE_PAUSE_S
        return _ControllerScore(
            full_load_s=float(np.nansum(power)) * self._step_s,
            travel_deg=float(distances_deg[moving_indices].sum()),
            move_count=int((follows_stop & follows_pause).sum()),
        )
