"""Yaw advice for a fleet: which nacelles move, and when a hold is published again."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from streamer.advice import withdrawal
from streamer.advice.advisor import Advisor
from streamer.advice.message import Advice
from streamer.advice.settings import YawSettings
from streamer.advice.table import TrackedTable
from streamer.advice.yaw.accounting import TOTAL_DESCRIPTIONS, YawAccounting
from streamer.advice.yaw.conditions import ConditionMonitor
from streamer.advice.yaw.messages import YawDecisions, build_hold_messages, build_move_messages
from streamer.advice.yaw.nacelles import NacelleTracker
from streamer.advice.yaw.parameters import YawParameters, select_parameters
from streamer.advice.yaw.readings import YawReadings
from streamer.advice.yaw.response import ResponseMonitor
from streamer.advice.yaw.rule import LOOK_AHEAD_S, choose_moves, summarize_wind
from streamer.core.per_asset import PerAsset
from streamer.engine.engine import Engine
from streamer.engine.forecasts import Forecasts
from streamer.engine.kind import Array

_HOLD_VALIDITY_SLOTS = 5  # a hold in every slot would double the broker's traffic
_OVERLAP_SLOTS = 1.5  # advice stays valid past the slot that should replace it


@dataclass(eq=False)
class HoldTable(TrackedTable):
    renew_at: Array  # epoch seconds from which a hold is published again


class YawAdvisor(Advisor):
    total_descriptions = TOTAL_DESCRIPTIONS

    def __init__(
        self, engine: Engine, settings: YawSettings, overrides: Mapping[str, YawSettings] | None = None
    ) -> None:
        """`overrides` holds the settings of the assets that do not use the group's `settings`."""
        self.settings = settings
        self._parameters = PerAsset(settings, overrides or {}).map_values(YawParameters.from_settings)
        self._speed_index = engine.kind.targets.index("wind_speed")
        self._signal_indices = [engine.kind.signals.index(name) for name in YawReadings._fields]
        self._lead_count = max(1, round(LOOK_AHEAD_S / engine.step))
        self._overlap_s = _OVERLAP_SLOTS * engine.step
        self._hold_validity_s = max(min(_HOLD_VALIDITY_SLOTS, engine.horizon) * engine.step, self._overlap_s)
        self._nacelles = NacelleTracker(max_gap_s=self._hold_validity_s + engine.step)
        self._accounting = YawAccounting(engine.step)
        self._conditions, self._responses = ConditionMonitor(engine.step), ResponseMonitor(engine.step)
        self._holds = HoldTable(renew_at=np.array(0.0))
        tables = {
            "yaw": self._nacelles.table,
            "yaw_hold": self._holds,
            "yaw_conventional": self._accounting.table,
            "ledger": self._accounting.ledger,
            "yaw_conditions": self._conditions.table,
            "yaw_response": self._responses.table,
        }
        super().__init__(engine, "wind_direction", tables)

    def get_totals(self) -> dict[str, float]:
        return dict(self._accounting.totals)

    def count_ignoring_assets(self) -> int:
        rows = slice(self._responses.table.row_count)
        is_advised = self._withdrawals.cause_code[rows] == withdrawal.NOT_WITHDRAWN
        return int(np.count_nonzero(is_advised & (self._responses.get_compliance(rows) == 0)))

    def count_fallback_assets(self) -> int:
        table = self._conditions.table
        return int(np.count_nonzero(table.has_speed_collapsed[: table.row_count]))

    def _find_disabled(self, rows: Array) -> Array:
        return np.broadcast_to(self._get_parameters(rows).enabled == 0, rows.shape)

    def _check_sensors(self, forecasts: Forecasts, indices: Array, now: float) -> Array:
        rows, origins = forecasts.rows[indices], forecasts.origins[indices]
        readings, parameters = self._get_readings(forecasts, indices), self._get_parameters(rows)
        responses = self._responses.add_slots(
            rows, origins, readings, ~self._nacelles.table.is_withdrawn[rows], parameters
        )
        self._accounting.add_responses(rows, responses)
        cause_codes = self._conditions.find_cause_codes(rows, readings, parameters)
        cause_codes[responses.has_heading_fault & (cause_codes == withdrawal.NOT_WITHDRAWN)] = withdrawal.HEADING_FAULT
        return cause_codes

    def _observe_unadvised(self, forecasts: Forecasts, indices: Array, now: float) -> None:
        """Count the cable twist of the controller's own moves."""
        indices = indices[np.isfinite(self._get_readings(forecasts, indices).nacelle_position)]
        if len(indices):
            rows, readings = forecasts.rows[indices], self._get_readings(forecasts, indices)
            origins, parameters = forecasts.origins[indices], self._get_parameters(rows)
            self._nacelles.update_positions(rows, origins, readings, readings.wind_direction, parameters, now)
            self._nacelles.record_withdrawal(rows)

    def _process_forecasts(self, forecasts: Forecasts, indices: Array, now: float) -> list[Advice]:
        rows = forecasts.rows[indices]
        decisions = self._evaluate_forecasts(forecasts, indices, now)
        is_blocked = decisions.is_below_cut_in | self._nacelles.is_move_blocked(rows, now) | decisions.is_unconfirmed
        should_move = decisions.is_profitable & ~is_blocked
        should_renew_hold = ~should_move & (now >= self._holds.renew_at[rows])

        advice: list[Advice] = []
        if len(holding := should_renew_hold.nonzero()[0]):
            advice += self._issue_holds(rows[holding], decisions, holding, now)
        if len(moving := should_move.nonzero()[0]):
            advice += self._issue_moves(rows[moving], decisions, moving, now)
        return advice

    def _handle_withdrawal(self, rows: Array, now: float) -> None:
        self._nacelles.record_withdrawal(rows)
        self._responses.cancel_moves(rows)

    def _request_renewal(self, rows: Array) -> None:
        self._set_renewal_time(rows, 0.0)

    def _get_parameters(self, rows: Array) -> YawParameters:
        return select_parameters(self._parameters, self.engine.assets, rows)

    def _get_readings(self, forecasts: Forecasts, indices: Array) -> YawReadings:
        return YawReadings(*forecasts.origin_values[indices].T[self._signal_indices].astype(float))

    def _evaluate_forecasts(self, forecasts: Forecasts, indices: Array, now: float) -> YawDecisions:
        """Update the nacelles and totals with each origin slot, and find the best move from there."""
        rows, origins = forecasts.rows[indices], forecasts.origins[indices]
        values = forecasts.values[indices, :, :, : self._lead_count]
        readings, parameters = self._get_readings(forecasts, indices), self._get_parameters(rows)
        is_measured, compliance = np.isfinite(readings.nacelle_position), self._responses.get_compliance(rows)
        is_fallback = self._conditions.table.has_speed_collapsed[rows]
        if is_fallback.any():  # `values` and `readings` are copies
            assumed_m_s = self._conditions.get_assumed_speeds(rows, parameters)[is_fallback]
            values[is_fallback, self._speed_index], readings.wind_speed[is_fallback] = (
                assumed_m_s[:, None, None],
                np.nan,
            )
        wind = summarize_wind(values[:, self._speed_index], values[:, self._target_index], parameters)
        position, twist = self._nacelles.update_positions(rows, origins, readings, wind.direction_deg, parameters, now)
        self._accounting.add_slots(rows, readings, position, is_measured & (compliance == 1), parameters)
        moves = choose_moves(wind, position, twist, parameters)
        return YawDecisions(
            origins=origins,
            is_position_measured=is_measured,
            position_deg=position,
            twist_deg=twist,
            wind=wind,
            moves=moves,
            is_below_cut_in=wind.speed_m_s < parameters.cut_in_m_s,
            is_profitable=moves.gain_s > moves.wear_s,
            is_unconfirmed=self._responses.is_move_unsafe(rows, readings, moves.travel_deg),
            compliance=compliance,
            has_anemometer_fault=is_fallback,
        )

    def _issue_holds(self, rows: Array, decisions: YawDecisions, indices: Array, now: float) -> list[Advice]:
        self._accounting.ledger.add_amounts(rows, advice_count=1)
        expires_at = now + self._hold_validity_s
        self._set_renewal_time(rows, expires_at - self._overlap_s)
        return build_hold_messages(self._headers.create_headers(rows, now, expires_at), decisions, indices)

    def _issue_moves(self, rows: Array, decisions: YawDecisions, indices: Array, now: float) -> list[Advice]:
        travel_deg, parameters = decisions.moves.travel_deg[indices], self._get_parameters(rows)
        duration_s = np.abs(travel_deg) / parameters.rate_deg_s
        self._nacelles.record_moves(rows, travel_deg, now + duration_s + parameters.min_interval)
        origins, position_deg = decisions.origins[indices], decisions.position_deg[indices]
        self._responses.record_moves(rows, origins, position_deg, travel_deg, now + duration_s)
        self._accounting.add_advised_moves(rows, travel_deg)
        self._request_renewal(rows)
        return build_move_messages(self._headers.create_headers(rows, now, now + self._overlap_s), decisions, indices)

    def _set_renewal_time(self, rows: Array, renew_at: float) -> None:
        self._holds.renew_at[rows] = renew_at
        self._holds.mark_changed(rows)
