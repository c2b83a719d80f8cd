"""Separates a gauge's faults and change points from the sea, by its residual: the level minus the astronomical tide.

A residual that jumps faster than the sea can is an outlier. Outliers that agree with each other, a smaller step
that lasts for a day, and a large residual that lasts for three, are changes of datum. A tide that keeps its shape but
not its size is a change of unit.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamer.core.times import HOUR
from streamer.engine.kind import Array, Curve
from streamer.engine.state import StreamTable

# The largest plausible change of the residual is the sum of these three terms.
MIN_JUMP_M = 0.15
SURGE_RATE_M_PER_S, MAX_SURGE_DURATION_S = 1 / HOUR, 1.5 * HOUR
JUMP_FACTOR = 8  # times the typical change
INITIAL_RATE_M_PER_S = 0.6 / HOUR  # of the typical change; until the first fits, the residual is the whole tide
TYPICAL_CHANGE_SLOTS, MIN_TYPICAL_CHANGE_S = 24, 12 * HOUR  # its time constant is the longer of the two
FROZEN_FACTOR = 2  # replaces JUMP_FACTOR for a level that repeats exactly

CONFIRMATION_SLOTS = 6  # consecutive outliers that agree
SAMPLE_COUNT = 72  # of the hourly samples that slow changes are detected in
DAY_SAMPLE_COUNT = 25
MIN_DATUM_BIAS_M = 0.7
MIN_UNIT_RATIO, MIN_UNIT_CORRELATION = 1.8, 0.85


class Samples(NamedTuple):
    times: Array  # epoch seconds, ascending
    levels_m: Array


@dataclass(eq=False)
class ScreenState(StreamTable):
    reference_time: Array  # of the newest accepted level; NaN before the first
    reference_residual_m: Array
    typical_change_m: Array  # the running mean of the residual's absolute change over one slot
    outlier_count: Array  # the length of the current run of outliers that agree
    first_outlier_m: Array  # residuals of that run
    last_outlier_m: Array
    last_level_m: Array
    run_start_tide_m: Array  # the astronomical tide when the level last changed
    change_time: Array  # the end of the block in which the last change point was followed
    sample_times: Array  # [SAMPLE_COUNT], a ring buffer with one level per hour, outliers included
    sample_levels_m: Array


class LevelScreen:
    def __init__(self, step: float) -> None:
        self._step = step
        self._learning_rate = 1 / max(TYPICAL_CHANGE_SLOTS, MIN_TYPICAL_CHANGE_S / step)
        self.state = ScreenState(
            reference_time=np.array(np.nan),
            reference_residual_m=np.array(0.0),
            typical_change_m=np.array(INITIAL_RATE_M_PER_S * step),
            outlier_count=np.array(0, np.int64),
            first_outlier_m=np.array(0.0),
            last_outlier_m=np.array(0.0),
            last_level_m=np.array(np.nan),
            run_start_tide_m=np.array(0.0),
            change_time=np.array(0.0),
            sample_times=np.full(SAMPLE_COUNT, np.nan),
            sample_levels_m=np.full(SAMPLE_COUNT, np.nan),
        )

    def check_level(self, row: int, time: float, level_m: float, tide_m: float) -> bool:
        """Return whether the level is plausible, and update the stream's state."""
        state, residual_m = self.state, level_m - tide_m
        if self._is_frozen(row, level_m, tide_m):
            return False
        sample_index = int(time // max(HOUR, self._step)) % SAMPLE_COUNT
        state.sample_times[row, sample_index], state.sample_levels_m[row, sample_index] = time, level_m

        elapsed_s = abs(time - state.reference_time[row])
        if not np.isnan(elapsed_s):
            change_m = abs(residual_m - state.reference_residual_m[row])
            noise_m = self._get_noise_limit(row)
            # Within a run of outliers the limit does not grow, or it would admit a step after a few slots.
            duration_s = self._step if state.outlier_count[row] else min(elapsed_s, MAX_SURGE_DURATION_S)
            has_returned_to_tide = abs(residual_m) <= noise_m
            if change_m > noise_m + SURGE_RATE_M_PER_S * duration_s and not has_returned_to_tide:
                self._add_outlier(row, residual_m, noise_m)
                return False
            state.typical_change_m[row] += self._learning_rate * (min(change_m, noise_m) - state.typical_change_m[row])
        state.reference_time[row], state.reference_residual_m[row], state.outlier_count[row] = time, residual_m, 0
        return True

    def find_late_outliers(self, row: int, times: Array, residuals_m: Array) -> Array:
        """Return a mask of the earlier residuals that are implausibly far from the newest accepted one."""
        state = self.state
        durations_s = np.minimum(np.abs(times - state.reference_time[row]), MAX_SURGE_DURATION_S)
        limits_m = self._get_noise_limit(row) + SURGE_RATE_M_PER_S * durations_s
        is_outlier: Array = np.abs(residuals_m - state.reference_residual_m[row]) > limits_m
        return is_outlier

    def apply_refit(self, row: int, old_tide: Curve, new_tide: Curve) -> None:
        """Express the reference residual relative to `new_tide`."""
        times = self.state.reference_time[row : row + 1]
        if np.isfinite(times[0]):
            self.state.reference_residual_m[row] += (old_tide(times) - new_tide(times))[0]

    def find_unit_change(self, row: int, tide: Curve) -> Samples | None:
        """Return the last day's samples if they follow `tide` on another scale than the oldest day's."""
        times, levels_m = self._get_samples(row)
        if len(times) < SAMPLE_COUNT:
            return None
        tide_m, oldest, newest = tide(times), slice(DAY_SAMPLE_COUNT), slice(-DAY_SAMPLE_COUNT, None)
        ratio = _compute_gain(levels_m[newest], tide_m[newest]) / _compute_gain(levels_m[oldest], tide_m[oldest])
        return Samples(times[newest], levels_m[newest]) if max(ratio, 1 / ratio) > MIN_UNIT_RATIO else None

    def take_datum_change(self, row: int, tide: Curve) -> float:
        """Return the confirmed change of datum in metres, or 0. The caller must add it to the tide."""
        state = self.state
        if state.outlier_count[row] >= CONFIRMATION_SLOTS:
            shift_m = float(state.first_outlier_m[row] - state.reference_residual_m[row])
            state.reference_residual_m[row], state.outlier_count[row] = state.last_outlier_m[row], 0
            return shift_m
        times, levels_m = self._get_samples(row)
        residuals_m = (levels_m - tide(times))[times > state.change_time[row]] if len(times) else times
        new_times = times[times > state.change_time[row]]
        return _find_lasting_step(new_times, residuals_m) or _find_lasting_bias(residuals_m)

    def _is_frozen(self, row: int, level_m: float, tide_m: float) -> bool:
        """Return whether the level has repeated exactly while the tide moved, and record it."""
        state = self.state
        if level_m != state.last_level_m[row]:
            state.last_level_m[row], state.run_start_tide_m[row] = level_m, tide_m
        limit_m = MIN_JUMP_M + FROZEN_FACTOR * state.typical_change_m[row]
        return bool(abs(tide_m - state.run_start_tide_m[row]) > limit_m)

    def _get_noise_limit(self, row: int) -> float:
        return float(MIN_JUMP_M + JUMP_FACTOR * self.state.typical_change_m[row])

    def _add_outlier(self, row: int, residual_m: float, noise_m: float) -> None:
        state = self.state
        if not state.outlier_count[row] or abs(residual_m - state.last_outlier_m[row]) > noise_m:
            state.outlier_count[row], state.first_outlier_m[row] = 0, residual_m
        state.outlier_count[row] += 1
        state.last_outlier_m[row] = residual_m

    def _get_samples(self, row: int) -> Samples:
        times = self.state.sample_times[row]
        order = np.argsort(times)[: np.isfinite(times).sum()]
        return Samples(times[order], self.state.sample_levels_m[row, order])


def _compute_gain(levels_m: Array, tide_m: Array) -> float:
    """Return the slope of the level against the tide, or NaN if the two are not closely correlated."""
    levels_m, tide_m = levels_m - levels_m.mean(), tide_m - tide_m.mean()
    level_variance, covariance, tide_variance = levels_m @ levels_m, levels_m @ tide_m, tide_m @ tide_m  # unnormalised
    is_correlated = covariance > MIN_UNIT_CORRELATION * np.sqrt(level_variance * tide_variance)
    return float(covariance / tide_variance) if is_correlated else np.nan


def _find_lasting_step(times: Array, residuals_m: Array) -> float:
    """Return the size of an abrupt step between two steady days of hourly `residuals_m`, or 0."""
    if len(residuals_m) < 2 * DAY_SAMPLE_COUNT:
        return 0
    changes_m, intervals_s = np.diff(residuals_m), np.diff(times)
    index = np.abs(changes_m).argmax()
    step_m, earlier_m, later_m = changes_m[index], residuals_m[: index + 1], residuals_m[index + 1 :]
    if min(len(earlier_m), len(later_m)) < DAY_SAMPLE_COUNT or abs(step_m) < MIN_JUMP_M:
        return 0
    spans_gap = intervals_s[index] > 2 * np.median(intervals_s)  # the weather may have changed meanwhile
    if abs(step_m) < (MIN_DATUM_BIAS_M if spans_gap else MIN_JUMP_M) + JUMP_FACTOR * np.median(np.abs(changes_m)):
        return 0
    kept_fraction = np.quantile(later_m / step_m, 0.25) - np.quantile(earlier_m / step_m, 0.75)
    return float(step_m) if kept_fraction > 0.5 else 0


def _find_lasting_bias(residuals_m: Array) -> float:
    """Return the median of `residuals_m` if they stay further from zero than a surge does, or 0."""
    if len(residuals_m) < SAMPLE_COUNT or np.abs(residuals_m).max() <= MIN_DATUM_BIAS_M:
        return 0
    low_m, median_m, high_m = np.quantile(residuals_m, [0.05, 0.5, 0.95])
    return float(median_m) if max(low_m, -high_m) > MIN_DATUM_BIAS_M else 0
