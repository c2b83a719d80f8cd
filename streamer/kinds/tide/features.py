"""Features for sea level: the astronomical tide, plus a residual from the weather and the harmonic fit's errors."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamer.core.times import DAY, HOUR
from streamer.engine.forecasts import Forecasts
from streamer.engine.kind import Array, CovariateLookup, Covariates, Extremum, Features, Kind
from streamer.kinds.array_operations import (
    build_decay_weights,
    compute_absolute_changes,
    compute_weighted_means,
    concatenate_features,
    forward_fill,
    zero_fill,
)
from streamer.kinds.column_layout import ColumnLayout
from streamer.kinds.tide.extrema import find_extrema
from streamer.kinds.tide.site_features import TideSiteFeatures
lazy from streamer.kinds.tide.gauges import Gauges  # these two import UTide and scipy
lazy from streamer.kinds.tide.harmonics import Harmonic

LEVEL, EASTWARD_STRESS, NORTHWARD_STRESS, PRESSURE = range(4)  # channels
LUNAR_DAY_S = 24.8412 * HOUR
SPECIES = np.array([1, 2, 3, 4, 6])  # cycles per lunar day
DEFAULT_LATITUDE = 45.0  # it affects only the smallest nodal corrections
MIN_SCALE_M, REFERENCE_SCALE_M = 0.003, 0.05

LEVEL_HALF_LIVES_H = (1, 3, 8, 24, 96)
VOLATILITY_HALF_LIVES_H = (3, 12, 72)
SPECIES_HALF_LIVES_H = (15, 70)
WEATHER_LAGS_H = np.array([0, 1, 3, 6, 12, 24])
# A change over one slot is clipped to this multiple of the one with this rank, so that a step is not read as a trend.
MAX_CHANGE_FACTOR, REFERENCE_CHANGE_RANK = 3, 4
MIN_OUTLIER_M, OUTLIER_FACTOR = 1, 12  # a stored residual beyond this plus so many medians is not trained on
SLOPE_COUNT = 4  # the newest lag differences, which the network reads
# Per weather channel: eastward stress, northward stress and pressure in hPa.
WEATHER_OFFSETS = np.array([0, 0, 1013], np.float32)[:, None]
WEATHER_GAINS = np.array([1, 1, 0.2], np.float32)[:, None]

_PHASOR_COUNT = len(SPECIES_HALF_LIVES_H) * len(SPECIES)

WINDOW_LAYOUT = ColumnLayout(residual=1, residual_slope=1, tide=1, tide_slope=1)
CONTEXT_LAYOUT = ColumnLayout(
    surge=1,
    levels=len(LEVEL_HALF_LIVES_H),
    slopes=SLOPE_COUNT,
    species=2 * _PHASOR_COUNT,
    log_volatility=3 * len(VOLATILITY_HALF_LIVES_H),
    log_scale=1,
    log_tide_amplitude=1,
    valid_weight=len(VOLATILITY_HALF_LIVES_H),
    tide_phase=4,
    weather=len(WEATHER_GAINS) * len(WEATHER_LAGS_H),
    log_step=1,
)
BASIS_LAYOUT = ColumnLayout(
    surge=1,
    levels=len(LEVEL_HALF_LIVES_H),
    slopes=SLOPE_COUNT,
    species=_PHASOR_COUNT,
    previous_cycles=3,
    tide_change=1,
    tide_slope_change=1,
)


class _ResidualSummary(NamedTuple):
    """Statistics of level minus tide. Offsets are multiples of the scale, relative to the last residual."""

    last_m: Array  # [N, 1]
    scale_m: Array  # [N, 1]
    surge: Array  # [N, 1], the last residual in multiples of the scale
    offsets: Array  # [N, context_length]
    levels: Array  # [N, half-lives], exponential means of the offsets
    lag_differences: Array  # [N, bins - 1], between adjacent bins of offsets, newest first
    slopes: Array  # [N, SLOPE_COUNT], the newest `lag_differences`, per hour
    species: Array  # [N, 2 * phasors]: the real parts of each species' phasor, then the imaginary parts
    volatility_m: Array  # [N, 3, half-lives], the mean absolute change over one slot, 2 hours and 6 hours
    valid_weight: Array  # [N, half-lives], of the change over one slot


class _TideSummary(NamedTuple):
    """The astronomical tide, standardised over the last lunar day."""

    amplitude_m: Array  # [N, 1], the standard deviation
    level: Array  # [N, W + H]
    slope: Array  # [N, W + H], per 2 hours
    phase: Array  # [N, 4] at the origin: level, slope, and their two second-order terms


class Tide(Kind):
    name = "tide"
    targets = ("level",)
    signals = ("level", "wind_speed", "wind_direction", "pressure", "basin_level", "turbines_in_service")
    inputs = ("level", "wind_speed", "wind_direction", "pressure")
    channels = ("level", "eastward_stress", "northward_stress", "pressure")
    window = 24
    default_horizon = 24
    decimals = 3
    origin_stride = 1
    uses_slot_tails = False  # they would show only the slope of the astronomical tide
    ridge_penalty = 10
    initial_weights = (0.5, 0.5)
    quantile_recentring = 1.0

    def __init__(
        self,
        step: float,
        horizon: int | None = None,
        latitude: float | None = None,
        constants: dict[str, tuple[float, float]] | None = None,
    ) -> None:
        super().__init__(step, horizon)
        self.latitude = DEFAULT_LATITUDE if latitude is None else latitude
        self.constants = constants
        self._slots_per_hour = hour = max(1, min(round(HOUR / step), 60))
        self.context_length = length = int(np.clip(15 * DAY // step, 128, 1800))
        self.block_length = 12 if hour < 4 else 24
        self.half_life_slots = 365 * DAY / step

        self._day_slots = min(length - 1, 25 * hour)  # about one lunar day
        self._weather_indices = np.maximum(-1 - hour * WEATHER_LAGS_H, -1 - self._day_slots)
        self._level_weights = build_decay_weights(length, [hour * hours for hours in LEVEL_HALF_LIVES_H])
        self._volatility_lags = (1, 2 * hour, 6 * hour)
        self._volatility_weights = build_decay_weights(
            length - self._volatility_lags[-1], [hour * hours for hours in VOLATILITY_HALF_LIVES_H]
        )
        self._lag_filters = _build_lag_filters(length, hour)
        self._previous_cycle_filters = _build_previous_cycle_filters(length, self.horizon, LUNAR_DAY_S / step)

        radians_per_slot = 2 * np.pi * SPECIES * step / LUNAR_DAY_S
        self._species_filters = _build_species_filters(length, hour, radians_per_slot)
        lead_phases = np.tile(radians_per_slot, len(SPECIES_HALF_LIVES_H))[:, None] * np.arange(1, self.horizon + 1)
        self._species_phasor_changes = (np.exp(1j * lead_phases) - 1).astype(np.complex64)

    def build_features(self, history: Array, slots: Array, covariates: Array | None) -> Features:
        """Anchor the level at the astronomical tide plus the last residual, and scale it by the residual's change.

        `covariates` is the astronomical tide in metres, [N, context_length + H].
        """
        assert covariates is not None
        past_tide_m, future_tide_m = covariates[:, : self.context_length], covariates[:, self.context_length :]
        residual = self._summarize_residual(history[:, LEVEL] - past_tide_m)
        tide = self._summarize_tide(covariates)
        weather = self._summarize_weather(history)
        recent_residual_m = residual.offsets[:, -self.window :] * residual.scale_m
        return Features(
            anchor=(future_tide_m + residual.last_m)[:, None],
            scale=residual.scale_m,
            baseline=-residual.surge,  # the astronomical tide alone
            regressors=_build_regressors(residual, tide, weather)[:, None],
            window=self._build_window(residual, tide),
            context=self._build_context(residual, tide, weather),
            basis_forecasts=self._build_basis_forecasts(residual, tide)[:, None],
            cluster_window=tide.level[:, : self.window] + recent_residual_m / tide.amplitude_m,
        )

    def to_channels(self, values: Array) -> Array:
        level, speed, direction, pressure = values[:, : len(self.inputs)].T
        stress, bearing = speed**2 / 100, np.radians(direction)
        return np.stack([level, -stress * np.sin(bearing), -stress * np.cos(bearing), pressure], axis=1)

    def find_extrema(self, forecasts: Forecasts, index: int) -> list[Extremum]:
        return find_extrema(forecasts, index, self.step)

    def make_blank_covariates(self) -> Array:
        return np.zeros((1, self.context_length + self.horizon), np.float32)

    def make_covariates(self) -> Covariates:
        return Gauges(self, self.latitude, self.constants)

    def get_astronomical_tide(self, covariates: Array | None) -> Array:
        assert covariates is not None
        return covariates[:, self.context_length :].copy()

    def make_site_features(self) -> TideSiteFeatures:
        return TideSiteFeatures(self.step, self.horizon)

    def build_covariate_lookup(self, summary: Array, channels: Array, first_slot: int) -> CovariateLookup:
        slots = first_slot + np.arange(1 - self.context_length, channels.shape[1] + self.horizon)
        spans = sliding_window_view(self._compute_tide(summary, slots), self.context_length + self.horizon)
        return lambda indices: spans[indices]

    def mask_stored_outliers(self, summary: Array, channels: Array, first_slot: int) -> None:
        slots, change_time = first_slot + np.arange(channels.shape[1]), summary[1]
        channels[LEVEL, slots * self.step < change_time] = np.nan
        deviations_m = np.abs(channels[LEVEL] - self._compute_tide(summary, slots))
        if np.isfinite(deviations_m).any():
            limit_m = MIN_OUTLIER_M + OUTLIER_FACTOR * np.nanmedian(deviations_m)
            channels[LEVEL, deviations_m > limit_m] = np.nan

    def _compute_tide(self, summary: Array, slots: Array) -> Array:
        """Return the tide in metres at `slots`, from the result of `Gauges.get_summary`."""
        lag_s, harmonic = summary[0], Harmonic(summary[2:], self.latitude)
        return harmonic(slots * self.step - lag_s).astype(np.float32)

    def _summarize_residual(self, residual_m: Array) -> _ResidualSummary:
        changes = compute_absolute_changes(residual_m, self._volatility_lags)
        volatility_m, valid_weight = compute_weighted_means(changes, self._volatility_weights)
        scale_m = _estimate_scale(volatility_m, valid_weight)
        residual_m = forward_fill(residual_m)
        last_m = zero_fill(residual_m[:, -1:])
        offsets = zero_fill(residual_m - last_m) / scale_m
        recent_m = _limit_changes(residual_m[:, -len(self._lag_filters) :])
        lag_differences = (zero_fill(recent_m - last_m) / scale_m) @ self._lag_filters
        return _ResidualSummary(
            last_m=last_m,
            scale_m=scale_m,
            surge=last_m / scale_m,
            offsets=offsets,
            levels=offsets @ self._level_weights,
            lag_differences=lag_differences,
            slopes=lag_differences[:, :SLOPE_COUNT] * self._slots_per_hour,
            species=offsets @ self._species_filters,
            volatility_m=volatility_m,
            valid_weight=valid_weight[:, 0],
        )

    def _summarize_tide(self, tide_m: Array) -> _TideSummary:
        origin = self.context_length - 1
        last_day = tide_m[:, origin - self._day_slots : origin + 1]
        amplitude_m = last_day.std(-1, keepdims=True) + 0.05
        standardised = (tide_m[:, origin - self.window :] - last_day.mean(-1, keepdims=True)) / amplitude_m
        level, slope = standardised[:, 1:], np.diff(standardised) * (2 * HOUR / self.step)
        level_now, slope_now = level[:, self.window - 1], slope[:, self.window - 1]
        phase = concatenate_features(level_now, slope_now, level_now * slope_now, level_now**2 - slope_now**2)
        return _TideSummary(amplitude_m, level, slope, phase)

    def _summarize_weather(self, history: Array) -> Array:
        """Return [N, 3, lags]: each weather channel's last value, then its differences between WEATHER_LAGS_H."""
        last_day = forward_fill(history[:, EASTWARD_STRESS:, -1 - self._day_slots :])
        lagged = last_day[..., self._weather_indices] - WEATHER_OFFSETS
        weather: Array = zero_fill(np.concatenate([lagged[..., :1], np.diff(lagged)], axis=-1)) * WEATHER_GAINS
        return weather

    def _build_window(self, residual: _ResidualSummary, tide: _TideSummary) -> Array:
        recent = residual.offsets[:, -self.window - 1 :]
        return WINDOW_LAYOUT.stack_series(
            self.window,
            residual=np.arcsinh(recent[:, 1:]),
            residual_slope=np.arcsinh(np.diff(recent) * self._slots_per_hour),
            tide=tide.level[:, : self.window],
            tide_slope=tide.slope[:, : self.window],
        )

    def _build_context(self, residual: _ResidualSummary, tide: _TideSummary, weather: Array) -> Array:
        return CONTEXT_LAYOUT.concatenate_columns(
            surge=np.arcsinh(residual.surge),
            levels=np.arcsinh(residual.levels),
            slopes=np.arcsinh(residual.slopes),
            species=np.arcsinh(residual.species),
            log_volatility=np.log(residual.volatility_m / residual.scale_m[..., None] + 0.02),
            log_scale=np.log(residual.scale_m / REFERENCE_SCALE_M),
            log_tide_amplitude=np.log(tide.amplitude_m),
            valid_weight=residual.valid_weight,
            tide_phase=tide.phase,
            weather=np.arcsinh(weather),
            log_step=np.full_like(residual.scale_m, np.log(self.step / HOUR)),
        )

    def _build_basis_forecasts(self, residual: _ResidualSummary, tide: _TideSummary) -> Array:
        phasors = residual.species[:, :_PHASOR_COUNT] + 1j * residual.species[:, _PHASOR_COUNT:]
        previous_cycles = residual.offsets[:, -len(self._previous_cycle_filters) :] @ self._previous_cycle_filters
        origin, leads = slice(self.window - 1, self.window), slice(self.window, None)
        return BASIS_LAYOUT.concatenate_forecasts(
            self.horizon,
            surge=residual.surge,
            levels=residual.levels,
            slopes=residual.slopes,
            species=(phasors[..., None] * self._species_phasor_changes).real,
            previous_cycles=previous_cycles.reshape(len(phasors), -1, self.horizon),
            tide_change=(tide.level[:, leads] - tide.level[:, origin])[:, None],
            tide_slope_change=(tide.slope[:, leads] - tide.slope[:, origin])[:, None],
        )


def _limit_changes(series: Array) -> Array:
    """Return `series`, [N, T], with its steps clipped. A change that recurs, or continues the last one, is kept."""
    changes = zero_fill(np.diff(series, prepend=series[:, :1]))
    reference = np.partition(np.abs(changes), -REFERENCE_CHANGE_RANK)[:, -REFERENCE_CHANGE_RANK, None]
    previous = np.pad(changes[:, :-1], ((0, 0), (1, 0)))
    lower, upper = np.minimum(previous, -reference), np.maximum(previous, reference)
    excess = (changes - changes.clip(MAX_CHANGE_FACTOR * lower, MAX_CHANGE_FACTOR * upper)).cumsum(-1)
    limited: Array = series - excess + excess[:, -1:]  # the last value stays
    return limited


def _estimate_scale(volatility_m: Array, valid_weight: Array) -> Array:
    """Return [N, 1] in metres: the 2-hour volatility at the longer half-lives, shrunk to 0.2 m if data is scarce."""
    measured_m, weight = volatility_m[:, 1, 1:].mean(-1, keepdims=True), valid_weight[:, 1, -1:]
    scale_m: Array = (weight * measured_m + 0.002 * (1 - weight)) / (0.01 + 0.99 * weight) + MIN_SCALE_M
    return scale_m


def _build_regressors(residual: _ResidualSummary, tide: _TideSummary, weather: Array) -> Array:
    """Return [N, P]. Stored coefficients depend on the order of the columns."""
    # Tide-surge interaction: in shallow water, a surge advances the tide's phase.
    surge_terms = concatenate_features(
        residual.surge + residual.levels[:, 2:3], residual.lag_differences[:, :3], residual.levels[:, 1:3]
    )
    return concatenate_features(
        residual.lag_differences,
        residual.surge,
        residual.levels[:, -2:],
        residual.species,
        surge_terms[:, :, None] * tide.phase[:, None],
        tide.phase,
        (REFERENCE_SCALE_M / residual.scale_m)[..., None] * weather,
    )


def _build_species_filters(length: int, slots_per_hour: int, radians_per_slot: Array) -> Array:
    """Return filters, [length, 2 * phasors], that demodulate each species from the residual.

    The harmonic fit's errors are themselves tidal. Hourly differences separate them from the slower surge.
    """
    is_resolved = radians_per_slot < np.pi
    waves = np.exp(-1j * np.arange(1 - length, 1)[:, None] * radians_per_slot) * is_resolved
    weights = build_decay_weights(length, [slots_per_hour * hours for hours in SPECIES_HALF_LIVES_H])
    difference_gain = 1 - np.exp(-1j * radians_per_slot * slots_per_hour) + 1e-9
    filters = (2 * weights[:, :, None] * waves[:, None] / difference_gain).reshape(length, -1)
    # Fold the differencing into the filters, so that they apply to the residual itself.
    filters[:slots_per_hour] = 0
    filters[:-slots_per_hour] -= filters[slots_per_hour:].copy()
    return np.concatenate([filters.real, filters.imag], axis=1).astype(np.float32)


def _build_lag_filters(length: int, slots_per_hour: int) -> Array:
    """Return filters for the differences between adjacent bins of the last 75 hours. Bins widen with age."""
    edges = [0]
    while (age := edges[-1]) < min(75 * slots_per_hour, length - slots_per_hour):
        max_width = slots_per_hour // 2 if age < 27 * slots_per_hour else slots_per_hour
        edges.append(age + max(1, min(age // 6, max_width)))
    bin_means = np.zeros((edges[-1], len(edges) - 1), np.float32)
    for column, (start, stop) in enumerate(pairwise(edges)):
        bin_means[start:stop, column] = 1 / (stop - start)
    return np.diff(bin_means[::-1])


def _build_previous_cycle_filters(length: int, horizon: int, lunar_day_slots: float) -> Array:
    """Return filters, [slots, 3 * horizon], for the change over each lead half, one and two lunar days earlier."""
    filters = np.zeros((length, 3, horizon), np.float32)
    leads, ages = np.arange(1, horizon + 1), np.arange(length)[::-1, None]
    cycles = [(lunar_day_slots / 2, 0), (lunar_day_slots, 0), (lunar_day_slots, 1)]
    for index, (period, extra_periods) in enumerate(cycles):
        origin_ages = period * (np.ceil(leads / period) + extra_periods)
        for sample_ages, sign in ((origin_ages - leads, 1), (origin_ages, -1)):
            interpolation_weights = np.maximum(0, 1 - np.abs(ages - sample_ages))
            filters[:, index] += sign * interpolation_weights * (origin_ages < length - 1)
    first_used = filters.any((1, 2)).argmax()
    return filters.reshape(length, -1)[first_used:]
