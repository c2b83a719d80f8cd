"""Each stream's peak power, which scales its features, screens its slots and, once it is reliable, caps its forecasts.

A slot far beyond the peak is an outlier. Many outliers are a change of unit or rating, and set a new peak. The peak
before a change is kept for some days, so that a long burst of bad values is undone as soon as it ends.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamer.core.per_asset import PerAsset
from streamer.core.quality import Quality
from streamer.core.signals import SIGNALS
from streamer.core.times import DAY
from streamer.engine.kind import Array, Covariates, Kind, State
from streamer.engine.state import StreamTable

POWER = 0  # the target's channel
MIN_PEAK_KW = 1e-3
PEAK_HALF_LIFE_S = 730 * DAY  # so that a reduction in capacity is eventually followed
# The peak caps forecasts after this much history, or once this many slots have come within 1 % of it.
MIN_HISTORY_S, MIN_SLOTS_AT_PEAK = 7 * DAY, 6
# The stored peak exceeds the history's CONFIRMATION_SLOTS-th largest value by at most this ratio.
CONFIRMATION_SLOTS, MAX_UNCONFIRMED_RATIO = 12, 1.1
RECENT_SLOTS = 24  # these count toward the peak without confirmation
# This many recent slots above this multiple of `rated_kw` mean that the setting is wrong.
MIN_OVER_RATED_SLOTS, MAX_RATED_RATIO = 3, 1.1

PRODUCING_LOAD = 0.1  # idle slots do not indicate the capacity
# A slot beyond a multiple of the peak is an outlier. The multiple falls as the count of producing slots grows.
PRODUCING_SLOT_COUNTS, OUTLIER_RATIOS = np.array([24, 500]), np.array([np.inf, 10, 2])
UNIT_RATIO = 4  # a larger change of the peak can be undone, because the two ranges are distinct
REVERSIBLE_S = 7 * DAY
# Production that stays below this load for this long is in a larger unit.
MAX_RESCALED_LOAD, RESCALED_DURATION_S = 0.005, 2 * DAY


def compute_peak(stored_peak_kw: Array, history: Array) -> Array:
    """Return the peak in kW, [N], including the recent slots of `history`, which `stored_peak_kw` may lack."""
    recent_peak_kw = np.fmax.reduce(np.abs(history[:, POWER, -RECENT_SLOTS:]), axis=-1)
    peak_kw: Array = np.fmax(np.fmax(stored_peak_kw, recent_peak_kw), MIN_PEAK_KW)
    return peak_kw.astype(np.float32)


def compute_confirmed_peak(power_kw: Array) -> Array:
    """Return the peak of each series, [..., T]. Fewer than CONFIRMATION_SLOTS values have a bounded effect on it."""
    largest_kw = np.partition(np.nan_to_num(np.abs(power_kw)), -CONFIRMATION_SLOTS)[..., -CONFIRMATION_SLOTS:]
    peak_kw: Array = np.minimum(largest_kw.max(-1), MAX_UNCONFIRMED_RATIO * largest_kw[..., 0])
    return peak_kw


def compute_stored_peaks(kind: Kind, power_kw: Array, first_slot: int) -> Array:
    """For training: return the peak, [T], that `Peaks` would hold at each slot of `power_kw`, [T]."""
    length, phase = kind.context_length + kind.block_length, first_slot % kind.block_length
    windows = sliding_window_view(np.pad(power_kw, (length + phase, 0)), length)[:: kind.block_length]
    block_peaks_kw = np.maximum.accumulate(compute_confirmed_peak(windows))
    return block_peaks_kw[(phase + np.arange(len(power_kw))) // kind.block_length]


@dataclass(eq=False)
class PeakState(StreamTable):
    peak_kw: Array
    valid_slot_count: Array
    producing_slot_count: Array
    accepted_peak_kw: Array  # the largest accepted slot since the previous block began; a real ramp raises it
    outlier_count: Array  # in consecutive blocks
    outlier_peak_kw: Array
    previous_peak_kw: Array  # before the last change point; 0 once that can no longer be undone
    reversible_block_count: Array


class Peaks(Covariates):
    def __init__(self, kind: Kind, rated_kw: PerAsset[float | None]) -> None:
        self._step, self._block_length, self._rated_kw = kind.step, kind.block_length, rated_kw
        self._decay = 0.5 ** (kind.block_length * kind.step / PEAK_HALF_LIFE_S)
        self._rescaled_slot_count = max(round(RESCALED_DURATION_S / kind.step), RECENT_SLOTS)
        zero_kw, zero_count = np.array(0, np.float32), np.array(0, np.int64)
        self._state = PeakState(
            peak_kw=zero_kw,
            valid_slot_count=zero_count,
            producing_slot_count=zero_count,
            accepted_peak_kw=zero_kw,
            outlier_count=zero_count,
            outlier_peak_kw=zero_kw,
            previous_peak_kw=zero_kw,
            reversible_block_count=zero_count,
        )
        self._assets: list[str] = []

    def bind_assets(self, assets: list[str]) -> None:
        self._assets = assets

    def resize(self, row_count: int) -> None:
        self._state.resize(row_count)

    def reset_rows(self, rows: Array) -> None:
        self._state.reset_rows(rows)

    def get_values(self, rows: Array, slots: Array) -> Array:
        """Return the stored peak in kW, [N], which is at least the rated power."""
        peak_kw: Array = np.fmax(self._state.peak_kw.take(rows), self._get_rated_kw(rows), dtype=np.float32)
        return peak_kw

    def get_capacities(self, rows: Array) -> Array:
        rated_kw = self._get_rated_kw(rows)
        return np.where(np.isnan(rated_kw), self._state.peak_kw[rows], rated_kw)

    def get_summary(self, row: int) -> Array:
        """Return the rated power in kW, or 0 if it is not set, then the magnitude above which a slot is an outlier."""
        return np.array([self._rated_kw.get_value(self._assets[row]) or 0, self._get_outlier_limit(row)])

    def mask_outliers(self, rows: Array, slots: Array, channels: Array) -> None:
        state, power = self._state, channels[:, POWER]
        for index in np.flatnonzero(np.abs(power) > state.peak_kw[rows]).tolist():
            row, magnitude_kw = rows[index], abs(power[index])
            if magnitude_kw <= self._get_outlier_limit(row):
                state.accepted_peak_kw[row] = max(state.accepted_peak_kw[row], magnitude_kw)
            else:
                state.outlier_count[row] += 1
                state.outlier_peak_kw[row] = max(state.outlier_peak_kw[row], magnitude_kw)
                power[index] = np.nan

    def align_late_channels(self, rows: Array, slots: Array, lags: Array, channels: Array) -> None:
        for index in np.flatnonzero(np.abs(channels[:, POWER]) > self._state.peak_kw[rows]).tolist():
            if abs(channels[index, POWER]) > self._get_outlier_limit(rows[index]):
                channels[index, POWER] = np.nan

    def follow_change_points(self, rows: Array, channels: Array) -> Array:
        state = self._state
        has_changed = np.array([self._follow_change_point(row, channels[row, POWER]) for row in rows.tolist()], bool)
        decayed_peak_kw = state.peak_kw[rows] * self._decay
        state.peak_kw[rows] = np.maximum(compute_confirmed_peak(channels[rows, POWER]), decayed_peak_kw)
        return has_changed

    def update(self, rows: Array, block: Array) -> None:
        state, power = self._state, block[:, POWER]
        state.accepted_peak_kw[rows] = np.fmax.reduce(np.abs(power), axis=-1, initial=0)
        state.valid_slot_count[rows] += np.isfinite(power).sum(-1)
        state.producing_slot_count[rows] += (power > PRODUCING_LOAD * state.peak_kw[rows, None]).sum(-1)
        state.reversible_block_count[rows] -= 1
        state.previous_peak_kw[rows] *= state.reversible_block_count[rows] > 0
        # A block that ends without a gap has ended the run of outliers.
        has_recovered = rows[np.isfinite(power[:, -CONFIRMATION_SLOTS:]).all(-1)]
        state.outlier_count[has_recovered] = state.outlier_peak_kw[has_recovered] = 0

    def compute_bounds(self, rows: Array, covariates: Array | None, history: Array) -> tuple[Array, Array]:
        assert covariates is not None
        power, peak_kw = history[:, POWER], compute_peak(covariates, history)
        lower_kw = np.maximum(np.fmin.reduce(power, axis=-1, initial=0), -peak_kw)  # an idle turbine consumes power
        has_long_history = self._state.valid_slot_count[rows] * self._step >= MIN_HISTORY_S
        has_plateau = (np.abs(power - peak_kw[:, None]) < 0.01 * peak_kw[:, None]).sum(-1) >= MIN_SLOTS_AT_PEAK
        learned_limit_kw = np.where(has_long_history | has_plateau, peak_kw, SIGNALS["power"].high)
        rated_kw = self._get_rated_kw(rows)
        return lower_kw, np.where(np.isnan(rated_kw), learned_limit_kw, rated_kw)

    def compute_quality_flags(self, rows: Array, history: Array) -> Array:
        is_excessive = history[:, POWER, -RECENT_SLOTS:] > MAX_RATED_RATIO * self._get_rated_kw(rows)[:, None]
        flags: Array = (is_excessive.sum(-1) >= MIN_OVER_RATED_SLOTS) * Quality.OVER_RATED.value
        return flags

    def export_state(self) -> State:
        return self._state.export_state()

    def restore_state(self, state: State) -> None:
        self._state.restore_state(state)

    def _get_rated_kw(self, rows: Array) -> Array:
        """Return [N], with NaN where `rated_kw` is not set."""
        return self._rated_kw.get_row_values(self._assets, rows)

    def _get_outlier_limit(self, row: int) -> float:
        state, rated_kw = self._state, self._rated_kw.get_value(self._assets[row])
        stage = -1 if rated_kw else PRODUCING_SLOT_COUNTS.searchsorted(state.producing_slot_count[row], "right")
        peaks_kw = (state.peak_kw[row], state.accepted_peak_kw[row], state.previous_peak_kw[row])
        return float(OUTLIER_RATIOS[stage] * max(*peaks_kw, rated_kw or MIN_PEAK_KW))

    def _follow_change_point(self, row: int, power: Array) -> bool:
        """Set a new peak, and mask the values of `power`, [T], that exceed it. Return False if nothing has changed."""
        state, peak_kw = self._state, float(self._state.peak_kw[row])
        previous_peak_kw, newest_kw = float(state.previous_peak_kw[row]), power[-CONFIRMATION_SLOTS:]
        if state.outlier_count[row] >= CONFIRMATION_SLOTS and np.isnan(power[-1]):
            new_peak_kw = float(state.outlier_peak_kw[row])
        elif UNIT_RATIO * previous_peak_kw < peak_kw and _is_producing_within(newest_kw, previous_peak_kw):
            new_peak_kw, peak_kw = previous_peak_kw, 0
        elif _is_rescaled(recent := power[-self._rescaled_slot_count :], peak_kw):
            new_peak_kw = float(np.nanmax(recent))
        else:
            return False
        power[np.abs(power) > OUTLIER_RATIOS[-1] * new_peak_kw] = np.nan
        state.peak_kw[row], state.previous_peak_kw[row], state.accepted_peak_kw[row] = new_peak_kw, peak_kw, 0
        state.reversible_block_count[row] = REVERSIBLE_S / (self._step * self._block_length) + 1
        state.outlier_count[row] = state.outlier_peak_kw[row] = 0
        return True


def _is_producing_within(power_kw: Array, peak_kw: float) -> bool:
    """Return whether `power_kw` is typical of a producing plant with `peak_kw`."""
    return bool(peak_kw and 0.01 * peak_kw < np.fmax.reduce(power_kw) <= OUTLIER_RATIOS[-1] * peak_kw)


def _is_rescaled(power_kw: Array, peak_kw: float) -> bool:
    """Return whether `power_kw` is far below `peak_kw`, yet varies like production and not like noise."""
    if not 0 < np.fmax.reduce(power_kw) < MAX_RESCALED_LOAD * peak_kw:
        return False
    valid_kw = power_kw[np.isfinite(power_kw)]
    if 2 * len(valid_kw) < len(power_kw):
        return False
    return bool(valid_kw.mean() > 0 and np.diff(valid_kw).var() < valid_kw.var())
