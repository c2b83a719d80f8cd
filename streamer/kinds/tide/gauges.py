"""Each tide stream's harmonic analysis, refitted as its history grows."""

import numpy as np

from streamer.core.times import DAY
from streamer.engine.kind import Array, Covariates, Curve, Kind, State
from streamer.engine.state import check_shapes
from streamer.kinds.tide.harmonics import TERM_COUNT, Analysis, Harmonic, build_terms
from streamer.kinds.tide.moments import Moments
from streamer.kinds.tide.screening import LevelScreen, Samples

LEVEL = 0  # the target's channel
REFIT_GROWTH_RATIO = 0.02  # refit when the sample count has grown by this fraction
MAX_REFIT_INTERVAL_S = 7 * DAY
MIN_HISTORY_S = 0.9 * DAY  # without published constants, a shorter fit does not determine range and phase
LAG_TOLERANCE_S = 1.0
LAG_CHANGE_RATIO = 0.05  # of a step; a larger change of the median lag replaces the usual lag


class Gauge:
    """One stream's fit and astronomical tide. A lag is the time from a slot's mean reading time to its end."""

    def __init__(self, kind: Kind, analysis: Analysis) -> None:
        self._kind, self.analysis = kind, analysis
        self.usual_lag_s = np.nan  # until the first level
        self.block_lags_s = np.full(kind.block_length, np.nan)
        self.unfitted_count = 0  # samples added since the last fit
        self.block_start = 0
        # The tide from `context_length` slots before the block to `horizon` slots after it.
        self._cached_tide: Array = np.zeros(0, np.float32)

    def begin_block(self, block_start: int) -> None:
        """Move the cached tide to the block at `block_start`, computing only the slots that it lacks."""
        kind, shift = self._kind, block_start - self.block_start
        reused = self._cached_tide[shift:] if shift >= 0 else self._cached_tide[:0]
        slots = block_start + np.arange(len(reused) - kind.context_length, kind.block_length + kind.horizon)
        if len(slots):
            computed = self.analysis.harmonic(slots * kind.step - np.nan_to_num(self.usual_lag_s))
            self.block_start, self._cached_tide = block_start, np.concatenate([reused, computed], dtype=np.float32)

    def get_tide(self, slot: int) -> Array:
        """Return the tide in metres, [context_length + horizon], around the origin `slot`."""
        start = slot - self.block_start + 1
        return self._cached_tide[start : start + self._kind.context_length + self._kind.horizon]

    def get_slot_tide(self, slot: int) -> float:
        return float(self._cached_tide[slot - self.block_start + self._kind.context_length])

    def align_level(self, slot: int, lag_s: float, level: float) -> float:
        """Return `level`, measured at `lag_s`, moved along the tide to the usual lag."""
        slot_end = slot * self._kind.step
        if np.isnan(self.usual_lag_s):
            self._initialize_datum(slot_end, lag_s, level)
        self.block_lags_s[slot - self.block_start] = lag_s
        if abs(lag_s - self.usual_lag_s) < LAG_TOLERANCE_S:
            return level
        usual_tide, actual_tide = self.analysis.harmonic(np.array([slot_end - self.usual_lag_s, slot_end - lag_s]))
        return float(level + usual_tide - actual_tide)

    def update(self, levels: Array) -> None:
        """Add a completed block of levels, and refit if one is due. `begin_block` must follow."""
        step = self._kind.step
        # A level has no lag if the windows were restored and this gauge was not.
        valid = np.flatnonzero(np.isfinite(levels) & np.isfinite(self.block_lags_s))
        if not len(valid):
            return
        self.analysis.add_levels((self.block_start + valid) * step - self.usual_lag_s, levels[valid])
        self.unfitted_count += len(valid)
        if self.unfitted_count >= min(REFIT_GROWTH_RATIO * self.analysis.sample_count, MAX_REFIT_INTERVAL_S / step):
            self._refit()
            self.unfitted_count = 0
            self._clear_cache()
        median_lag_s = float(np.median(self.block_lags_s[valid]))
        if abs(median_lag_s - self.usual_lag_s) > max(LAG_TOLERANCE_S, LAG_CHANGE_RATIO * step):
            self.usual_lag_s = median_lag_s
            self._clear_cache()

    def shift_datum(self, shift_m: float, levels: Array) -> None:
        """Move the fit to a new datum, and the part of the window, `levels`, that is on the old one."""
        residuals_m = levels - self._cached_tide[: len(levels)]
        votes_for_old = np.nan_to_num(np.sign(np.abs(residuals_m - shift_m) - np.abs(residuals_m)))
        change_index = np.concatenate([[0], votes_for_old.cumsum()]).argmax()
        levels[:change_index] += shift_m
        self.analysis.shift_datum(shift_m)
        # The levels that were fitted since the change were on the new datum already.
        context_length = self._kind.context_length
        fitted = change_index + np.flatnonzero(np.isfinite(levels[change_index:context_length]))
        if len(fitted):
            times = (self.block_start - context_length + fitted) * self._kind.step - self.usual_lag_s
            self.analysis.replace_levels(times, levels[fitted] + shift_m, levels[fitted])
            self._refit()
        self._clear_cache()

    def restart_fit(self, samples: Samples) -> None:
        """Discard the fit, and start another from `samples`."""
        self.analysis = Analysis(self._kind.step, self.analysis.latitude, self.analysis.published_terms)
        self.analysis.add_levels(*samples)
        self._refit()
        self._clear_cache()

    def _initialize_datum(self, slot_end: float, lag_s: float, level: float) -> None:
        """Set the mean level from the first level, because published constants omit the gauge's datum."""
        self.analysis.harmonic = Harmonic(self.analysis.get_prior_terms(slot_end), self.analysis.latitude)
        self.analysis.shift_datum(level - self.analysis.harmonic(np.array([slot_end - lag_s]))[0])
        self.usual_lag_s = lag_s
        self._clear_cache()
        self.begin_block(self.block_start)

    def _refit(self) -> None:
        self.analysis.fit(self.block_start * self._kind.step)

    def _clear_cache(self) -> None:
        self._cached_tide = self._cached_tide[:0]


class Gauges(Covariates):
    def __init__(self, kind: Kind, latitude: float, constants: dict[str, tuple[float, float]] | None) -> None:
        self._kind, self._latitude = kind, latitude
        self._published_terms = None if constants is None else build_terms(constants)
        self._min_sample_count = 0 if constants else MIN_HISTORY_S / kind.step
        self._gauges: list[Gauge] = []
        self._screen = LevelScreen(kind.step)

    def resize(self, row_count: int) -> None:
        self._screen.state.resize(row_count)
        del self._gauges[row_count:]
        self._gauges += [self._make_gauge() for _ in range(len(self._gauges), row_count)]

    def reset_rows(self, rows: Array) -> None:
        self._screen.state.reset_rows(rows)
        for row in rows.tolist():
            self._gauges[row] = self._make_gauge()

    def begin_block(self, rows: Array, block_starts: Array) -> None:
        for gauge, block_start in zip(self._select_gauges(rows), block_starts.tolist(), strict=True):
            gauge.begin_block(block_start)

    def align_channels(self, rows: Array, slots: Array, lags: Array, channels: Array) -> None:
        levels = channels[:, LEVEL]
        for index in np.flatnonzero(np.isfinite(levels)).tolist():
            gauge = self._gauges[rows[index]]
            levels[index] = gauge.align_level(int(slots[index]), float(lags[index]), float(levels[index]))

    def align_late_channels(self, rows: Array, slots: Array, lags: Array, channels: Array) -> None:
        for row in np.unique(rows).tolist():
            gauge, indices = self._gauges[row], np.flatnonzero((rows == row) & np.isfinite(channels[:, LEVEL]))
            if not len(indices) or np.isnan(gauge.usual_lag_s):
                continue
            tide, slot_ends = gauge.analysis.harmonic, slots[indices] * self._kind.step
            times, residuals_m = (
                slot_ends - gauge.usual_lag_s,
                channels[indices, LEVEL] - tide(slot_ends - lags[indices]),
            )
            residuals_m[self._screen.find_late_outliers(row, times, residuals_m)] = np.nan
            channels[indices, LEVEL] = tide(times) + residuals_m

    def mask_outliers(self, rows: Array, slots: Array, channels: Array) -> None:
        levels = channels[:, LEVEL]
        for index in np.flatnonzero(np.isfinite(levels)).tolist():
            row, slot = int(rows[index]), int(slots[index])
            gauge = self._gauges[row]
            time = slot * self._kind.step - gauge.usual_lag_s
            if not self._screen.check_level(row, time, float(levels[index]), gauge.get_slot_tide(slot)):
                levels[index] = np.nan

    def follow_change_points(self, rows: Array, channels: Array) -> Array:
        return np.array([self._follow_change_point(row, channels[row, LEVEL]) for row in rows.tolist()], bool)

    def update(self, rows: Array, block: Array) -> None:
        for row, levels in zip(rows.tolist(), block[:, LEVEL], strict=True):
            gauge = self._gauges[row]
            old_tide = gauge.analysis.harmonic
            gauge.update(levels)
            if gauge.analysis.harmonic is not old_tide:
                self._screen.apply_refit(row, old_tide, gauge.analysis.harmonic)

    def get_values(self, rows: Array, slots: Array) -> Array:
        """Return the astronomical tide in metres, [N, context_length + horizon]."""
        return np.array(list(map(Gauge.get_tide, self._select_gauges(rows), slots.tolist(), strict=True)))

    def get_forecast_lags(self, rows: Array, origin_lags: Array) -> Array:
        return np.nan_to_num([gauge.usual_lag_s for gauge in self._select_gauges(rows)])

    def find_warming_up(self, rows: Array) -> list[int]:
        gauges = enumerate(self._select_gauges(rows))
        return [index for index, gauge in gauges if gauge.analysis.sample_count < self._min_sample_count]

    def get_curves(self, rows: Array) -> list[Curve]:
        return [gauge.analysis.harmonic for gauge in self._select_gauges(rows)]

    def get_summary(self, row: int) -> Array:
        """Return the usual lag in seconds, the time of the last change point, then the harmonic terms."""
        gauge, change_time = self._gauges[row], self._screen.state.change_time[row]
        return np.concatenate([[np.nan_to_num(gauge.usual_lag_s), change_time], gauge.analysis.harmonic.terms])

    def export_state(self) -> State:
        gauges = self._gauges
        values = {
            "moment_borders": [gauge.analysis.moments.border for gauge in gauges],
            "moment_triangles": [gauge.analysis.moments.triangle for gauge in gauges],
            "terms": [gauge.analysis.harmonic.terms for gauge in gauges],
            "lags": [gauge.block_lags_s for gauge in gauges],
            "progress": [(gauge.usual_lag_s, gauge.unfitted_count, gauge.block_start) for gauge in gauges],
        }
        shapes = self._get_state_shapes(len(gauges))
        fits = {name: np.array(values[name]).reshape(shape) for name, shape in shapes.items()}
        return fits | self._screen.state.export_state()

    def restore_state(self, state: State) -> None:
        """Restore the fits. `Engine.finish_restore` then recomputes the cached tides."""
        check_shapes(state, {"terms": (None, TERM_COUNT)})
        if row_count := len(state["terms"]):
            check_shapes(state, self._get_state_shapes(row_count))
        gauges = [self._make_gauge() for _ in range(row_count)]
        for row, gauge in enumerate(gauges):
            border, triangle = state["moment_borders"][row], state["moment_triangles"][row]
            gauge.analysis.moments = Moments(border.copy(), triangle.copy())
            gauge.analysis.harmonic = Harmonic(state["terms"][row], self._latitude)
            gauge.block_lags_s = state["lags"][row].copy()
            gauge.usual_lag_s, unfitted_count, block_start = state["progress"][row].tolist()
            gauge.unfitted_count, gauge.block_start = int(unfitted_count), int(block_start)
        self._screen.state.restore_state(state)
        self._screen.state.resize(row_count)
        self._gauges = gauges

    def _follow_change_point(self, row: int, levels: Array) -> bool:
        """Move the fit and the window, `levels`, to a new unit or datum. Return False if neither has changed."""
        gauge, screen = self._gauges[row], self._screen
        old_tide = gauge.analysis.harmonic
        if samples := screen.find_unit_change(row, old_tide):
            gauge.restart_fit(samples)
            screen.state.reset_rows(np.array([row]))
            levels[:] = np.nan
        elif shift_m := screen.take_datum_change(row, old_tide):
            gauge.shift_datum(shift_m, levels)
            screen.apply_refit(row, old_tide, gauge.analysis.harmonic)
        else:
            return False
        screen.state.change_time[row] = (gauge.block_start + self._kind.block_length - 1) * self._kind.step
        return True

    def _get_state_shapes(self, row_count: int) -> dict[str, tuple[int, ...]]:
        moments = Moments.create_zeros(TERM_COUNT + 1)
        return {
            "moment_borders": (row_count, *moments.border.shape),
            "moment_triangles": (row_count, *moments.triangle.shape),
            "terms": (row_count, TERM_COUNT),
            "lags": (row_count, self._kind.block_length),
            "progress": (row_count, 3),
        }

    def _make_gauge(self) -> Gauge:
        return Gauge(self._kind, Analysis(self._kind.step, self._latitude, self._published_terms))

    def _select_gauges(self, rows: Array) -> list[Gauge]:
        return [self._gauges[row] for row in rows.tolist()]
