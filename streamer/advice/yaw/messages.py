"""Builds `hold` and `yaw` messages from the decisions for a batch of turbines."""

from math import isnan
from typing import NamedTuple

import numpy as np

from streamer.advice.headers import Header
from streamer.advice.message import Advice, Cause, Hold, Move, Source, Turn
from streamer.advice.yaw.rule import CandidateMoves, WindSummary
from streamer.core.times import format_time
from streamer.engine.kind import Array

_NO_GAIN_REASON = "Hold: no move would win more energy than its wear is worth."
_BELOW_CUT_IN_REASON = "Hold: the wind is below cut-in."
_MIN_INTERVAL_REASON = "Hold: the last move was too recent."
_UNCONFIRMED_REASON = "Hold: the heading has not confirmed the last move."

type _CommonFields = tuple[str, Source, float, float, float, float, float, float, float]
"""The fields that `YawAdvice` adds to `Advice`, in their order."""
type _StatusFields = tuple[bool | None, Cause | None]
"""The last fields of `Hold` and `Move`: `followed` and `fault`."""


class YawDecisions(NamedTuple):
    """The inputs and results of the yaw rule. Arrays are [N]."""

    origins: Array
    is_position_measured: Array
    position_deg: Array
    twist_deg: Array
    wind: WindSummary
    moves: CandidateMoves
    is_below_cut_in: Array
    is_profitable: Array
    is_unconfirmed: Array  # the heading has not confirmed the last move, so this one is unsafe
    has_anemometer_fault: Array
    compliance: Array  # 1 if the controller follows the advice, 0 if it does not, NaN if that is unknown


def build_hold_messages(headers: list[Header], decisions: YawDecisions, indices: Array) -> list[Advice]:
    masks = decisions.is_below_cut_in, decisions.is_profitable, decisions.is_unconfirmed
    conditions = [mask[indices].tolist() for mask in masks]
    reasons = map(_get_hold_reason, *conditions, strict=True)
    columns = zip(
        headers,
        reasons,
        _build_common_fields(decisions, indices),
        _build_status_fields(decisions, indices),
        strict=True,
    )
    return [Hold(*(*header, reason, *common_fields), *status) for header, reason, common_fields, status in columns]


def build_move_messages(headers: list[Header], decisions: YawDecisions, indices: Array) -> list[Advice]:
    travel_deg = decisions.moves.travel_deg[indices]
    target_deg = ((decisions.position_deg[indices] + travel_deg) % 360).round(2) % 360  # rounding can give 360
    common_fields, statuses = _build_common_fields(decisions, indices), _build_status_fields(decisions, indices)
    columns = zip(headers, common_fields, target_deg.tolist(), travel_deg.round(2).tolist(), statuses, strict=True)
    return [_build_move_message(*arguments) for arguments in columns]


def _build_move_message(
    header: Header, common_fields: _CommonFields, target_deg: float, travel_deg: float, status: _StatusFields
) -> Advice:
    turn: Turn = "clockwise" if travel_deg > 0 else "anticlockwise"
    distance_deg = abs(travel_deg)
    unwind_note = ", the long way round to unwind the cable" if distance_deg > 180 else ""
    reason = f"Turn {distance_deg:.0f} degrees {turn}{unwind_note}: the energy gain outweighs the wear."
    return Move(*(*header, reason, *common_fields), target_deg, turn, distance_deg, *status)


def _build_status_fields(decisions: YawDecisions, indices: Array) -> list[_StatusFields]:
    columns = zip(decisions.compliance[indices].tolist(), decisions.has_anemometer_fault[indices].tolist(), strict=True)
    return [
        (None if isnan(compliance) else bool(compliance), "anemometer_fault" if has_fault else None)
        for compliance, has_fault in columns
    ]


def _get_hold_reason(is_below_cut_in: bool, is_profitable: bool, is_unconfirmed: bool) -> str:
    if is_below_cut_in:
        return _BELOW_CUT_IN_REASON
    if not is_profitable:
        return _NO_GAIN_REASON
    return _UNCONFIRMED_REASON if is_unconfirmed else _MIN_INTERVAL_REASON


def _build_common_fields(decisions: YawDecisions, indices: Array) -> list[_CommonFields]:
    wind, moves = decisions.wind, decisions.moves
    numeric_columns = np.array(
        [
            decisions.position_deg,
            decisions.twist_deg,
            wind.direction_deg,
            wind.speed_m_s,
            wind.uncertainty_deg,
            moves.gain_s,
            moves.wear_s,
        ]
    )
    origins = map(format_time, decisions.origins[indices].tolist())
    is_measured = decisions.is_position_measured[indices].tolist()
    sources = ("measured" if measured else "estimated" for measured in is_measured)
    return list(zip(origins, sources, *numeric_columns[:, indices].round(2).tolist(), strict=True))
