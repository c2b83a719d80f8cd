"""Checks the basin's gauge against the plant model and the sea level. Levels are metres above mean sea level.

A reading that disagrees with the model has one of two causes: the gauge is faulty, or the controller did not follow
the advice. One reading cannot distinguish them, so it is not used until the next one has.
"""

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np

from streamer.advice.table import TrackedTable
from streamer.core.times import HOUR
from streamer.engine.kind import Array

TIDAL_PERIOD_S = 12.42 * HOUR
_BASE_TOLERANCE_M = 0.15
_RELATIVE_TOLERANCE = 0.25  # of the modelled change in level: the error allowed in the plant file's flows
_RESOLUTION_M = 0.0005  # closer readings are identical
_NOISE_M = 0.05  # a gauge that stays within this of one level is static
_MAX_STATIC_S = TIDAL_PERIOD_S / 2  # under any controller, an operating plant moves its basin within this time
_SEA_RANGE_TOLERANCE_M = 0.5  # for waves, wind set-up and the inertia of the flow


class GaugeStatus(IntEnum):
    """The values are stored."""

    OK = 0
    UNCONFIRMED = 1  # one reading disagreed with the model
    NOT_FOLLOWED = 2  # the gauge is sound, and the plant departed from the advice within the last tide
    FROZEN = 3
    IMPLAUSIBLE = 4  # the reading moved to a level that the sea and the pumps cannot produce


FAULTY_STATUSES = (GaugeStatus.FROZEN, GaugeStatus.IMPLAUSIBLE)


class BasinReading(NamedTuple):
    time: float
    level_m: float


class Prediction(NamedTuple):
    """What the model expects of a reading, given the advice and the sea level since the previous one."""

    level_m: float
    is_reliable: bool  # False at the first reading, and after a gap in the advice, when the modes are unknown
    travel_m: float  # the modelled change in level since the previous reading
    min_source_level_m: float  # the lowest level that the basin could have been drained or pumped to
    max_source_level_m: float


class GaugeState(NamedTuple):
    status: int = GaugeStatus.OK
    status_time: float = -math.inf  # of the newest reading that gave evidence for `status`
    reading_time: float = -math.inf  # this field and the next are the newest checked reading
    reading_m: float = math.nan
    static_since: float = -math.inf  # the readings have been within _NOISE_M of `static_level_m` since then
    static_level_m: float = math.nan
    correction_m: float = 0.0  # what the reading that began the static period added to the model's level

    @property
    def is_trusted(self) -> bool:
        return self.status in (GaugeStatus.OK, GaugeStatus.NOT_FOLLOWED)

    def is_static_at(self, level_m: float) -> bool:
        return abs(level_m - self.static_level_m) <= _NOISE_M


class Verdict(NamedTuple):
    state: GaugeState
    correction_m: float = 0.0  # to add to the model's level
    ambiguity_m: float = 0.0  # the basin may be this much higher than the corrected level; negative for lower


def check_reading(state: GaugeState, reading: BasinReading, prediction: Prediction) -> Verdict:
    """Return the gauge's state after `reading`, and the level that the next plan should assume."""
    is_static = state.is_static_at(reading.level_m)
    next_state = state._replace(reading_time=reading.time, reading_m=reading.level_m)
    if not is_static:
        next_state = next_state._replace(static_since=reading.time, static_level_m=reading.level_m, correction_m=0.0)
    if evidence := _find_evidence(state, reading, prediction):
        next_state = next_state._replace(status=evidence, status_time=reading.time)
    elif _has_recovered(state, reading, prediction):
        next_state = next_state._replace(status=GaugeStatus.OK)

    error_m = reading.level_m - prediction.level_m
    match next_state.status:
        case GaugeStatus.FROZEN | GaugeStatus.IMPLAUSIBLE:  # the fault may have begun with a reading that was used
            return Verdict(next_state._replace(correction_m=0.0), correction_m=-next_state.correction_m)
        case GaugeStatus.UNCONFIRMED:
            return Verdict(next_state, ambiguity_m=error_m)
        case _ if not prediction.is_reliable or next_state.status == GaugeStatus.NOT_FOLLOWED:
            return Verdict(next_state, correction_m=error_m)
        case _ if _is_repeated(state, reading):  # using it would hide a frozen gauge, by a little at each plan
            return Verdict(next_state, ambiguity_m=error_m)
    if not is_static:
        next_state = next_state._replace(correction_m=error_m)
    return Verdict(next_state, correction_m=error_m, ambiguity_m=-error_m)


def _find_evidence(state: GaugeState, reading: BasinReading, prediction: Prediction) -> GaugeStatus | None:
    """Return the status that `reading` is evidence for, or None if it agrees with the model or cannot be checked."""
    if not _disagrees(reading, prediction):
        return None
    if not _is_reachable(state, reading, prediction):
        return GaugeStatus.IMPLAUSIBLE
    if state.status == GaugeStatus.IMPLAUSIBLE and reading.time - state.status_time < TIDAL_PERIOD_S:
        return None
    if state.is_static_at(reading.level_m):
        is_hold_plausible = state.status == GaugeStatus.NOT_FOLLOWED or not _is_repeated(state, reading)
        is_overdue = reading.time - state.static_since > _MAX_STATIC_S
        if state.status == GaugeStatus.FROZEN or is_overdue or not is_hold_plausible:
            return GaugeStatus.FROZEN
    is_confirmed = state.status in (GaugeStatus.UNCONFIRMED, GaugeStatus.NOT_FOLLOWED)
    return GaugeStatus.NOT_FOLLOWED if is_confirmed else GaugeStatus.UNCONFIRMED


def _has_recovered(state: GaugeState, reading: BasinReading, prediction: Prediction) -> bool:
    if state.status == GaugeStatus.NOT_FOLLOWED:
        return abs(reading.time - state.status_time) >= TIDAL_PERIOD_S
    if state.status in FAULTY_STATUSES and state.is_static_at(reading.level_m):
        return False  # the modelled level may merely be passing the faulty one
    return not _disagrees(reading, prediction)


def _disagrees(reading: BasinReading, prediction: Prediction) -> bool:
    tolerance_m = _BASE_TOLERANCE_M + _RELATIVE_TOLERANCE * prediction.travel_m
    return prediction.is_reliable and abs(reading.level_m - prediction.level_m) > tolerance_m


def _is_repeated(state: GaugeState, reading: BasinReading) -> bool:
    return abs(reading.level_m - state.reading_m) < _RESOLUTION_M


def _is_reachable(state: GaugeState, reading: BasinReading, prediction: Prediction) -> bool:
    """Return whether any controller could have taken the basin from the previous reading to `reading`."""
    min_level_m = min(state.reading_m, prediction.min_source_level_m) - _SEA_RANGE_TOLERANCE_M
    max_level_m = max(state.reading_m, prediction.max_source_level_m) + _SEA_RANGE_TOLERANCE_M
    return min_level_m <= reading.level_m <= max_level_m


@dataclass(eq=False)
class GaugeTable(TrackedTable):
    """One `GaugeState` per plant."""

    status: Array
    status_time: Array
    reading_time: Array
    reading_m: Array
    static_since: Array
    static_level_m: Array
    correction_m: Array

    @classmethod
    def create_empty(cls) -> Self:
        return cls(*map(np.array, GaugeState()))

    def get_state(self, row: int) -> GaugeState:
        return GaugeState(*(getattr(self, name).item(row) for name in GaugeState._fields))

    def store_state(self, row: int, state: GaugeState) -> None:
        for name, value in state._asdict().items():
            getattr(self, name)[row] = value
        self.mark_changed([row])
