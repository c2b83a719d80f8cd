"""Learns when a stream's readings arrive, and from that, when a slot is complete."""

from dataclasses import dataclass
from math import inf

GRACE_PERIOD_S = 5.0  # how long a slot waits beyond the time at which its last reading is expected
MIN_SIGNAL_WAIT_S, SIGNAL_WAIT_RATIO = 120, 0.5  # a slot waits for a slower source for the longer of these; of a step
STEADY_INTERVAL_COUNT, STEADY_TOLERANCE = 2, 0.1  # intervals in a row that differ by less than this fraction
MAX_REGULAR_INTERVAL_RATIO = 1.5  # of a step; a source with longer, unsteady intervals is not waited for
MAX_SOURCES = 8  # per stream


@dataclass(slots=True)
class Cadence:
    """The timing of one source: the readings of a stream that have the same signals."""

    newest_time: float
    newest_arrival: float
    interval_s: float
    delay_s: float  # of the oldest reading in the newest message, so a batch's delay includes its length
    previous_delay_s: float
    steady_count: int = 0
    has_jumped_ahead: bool = False  # the previous reading was further ahead of the host's clock than usual


type Cadences = dict[int, Cadence]  # by signal mask


def add_source(cadences: Cadences, signal_mask: int, time: float, arrival: float, step: float) -> None:
    if len(cadences) >= MAX_SOURCES:
        del cadences[min(cadences, key=lambda mask: cadences[mask].newest_time)]
    cadences[signal_mask] = Cadence(time, arrival, step, arrival - time, arrival - time)


class ClosingRule:
    """Decides when a stream's oldest open slot closes."""

    def __init__(self, step: float, tolerance_s: float, state_signal_mask: int) -> None:
        self._step, self._tolerance_s, self._state_signal_mask = step, tolerance_s, state_signal_mask
        self._max_wait_s = max(MIN_SIGNAL_WAIT_S, SIGNAL_WAIT_RATIO * step)

    def compute_deadline(self, cadences: Cadences, slot: int, now: float) -> float:
        """Return the host time at which `slot` closes unless another reading arrives; -inf if it is complete."""
        step, tolerance_s = self._step, self._tolerance_s
        slot_end = slot * step
        limit = slot_end + tolerance_s
        complete_mask = incomplete_mask = 0
        has_final_reading, lead_delay_s = False, inf
        for mask, cadence in cadences.items():
            newest_time = cadence.newest_time
            is_present = newest_time > limit - step
            if is_present:
                delay_s = cadence.delay_s if newest_time > limit else cadence.newest_arrival - newest_time
                if delay_s < lead_delay_s:
                    lead_delay_s = delay_s
            is_predictable = cadence.steady_count >= STEADY_INTERVAL_COUNT or newest_time >= slot_end - tolerance_s
            if is_predictable and newest_time + cadence.interval_s > limit:
                complete_mask |= mask
                has_final_reading |= is_present
            else:
                incomplete_mask |= mask
        if has_final_reading and not incomplete_mask:
            return -inf

        lead_deadline = slot_end + GRACE_PERIOD_S + (0 if lead_delay_s == inf else lead_delay_s)
        deadline = -inf if has_final_reading else lead_deadline
        for mask, cadence in cadences.items():
            if mask & ~complete_mask and self._is_expected(mask, cadence, now):
                if cadence.newest_time > limit - step:  # it has reached this slot, so a past backlog says nothing
                    delay_s = cadence.newest_arrival - cadence.newest_time
                else:
                    delay_s = max(cadence.delay_s, cadence.previous_delay_s)
                expected = slot_end + delay_s + GRACE_PERIOD_S
                deadline = max(deadline, min(expected, lead_deadline + self._max_wait_s))
        return deadline

    def _is_expected(self, mask: int, cadence: Cadence, now: float) -> bool:
        """Return whether a source is regular enough to wait for, and has not fallen silent."""
        if cadence.steady_count < STEADY_INTERVAL_COUNT:
            is_sparse = cadence.interval_s > MAX_REGULAR_INTERVAL_RATIO * self._step
            if is_sparse or not mask & ~self._state_signal_mask:
                return False
        max_delay_s = max(cadence.delay_s, cadence.previous_delay_s) + GRACE_PERIOD_S
        return now <= cadence.newest_time + max(cadence.interval_s, self._step) + max_delay_s
