"""Features for the wind power of a turbine, a farm or a grid, hours ahead."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from streamer.core.per_asset import PerAsset
from streamer.core.quality import Quality
from streamer.core.times import DAY, HOUR
from streamer.engine.kind import Array, CovariateLookup, Covariates, Features, Kind
from streamer.kinds.array_operations import (
    build_decay_weights,
    compute_absolute_changes,
    compute_weighted_means,
    concatenate_features,
    forward_fill,
    get_last_valid,
    zero_fill,
)
from streamer.kinds.column_layout import ColumnLayout
from streamer.kinds.power.free_power import estimate_free_power
from streamer.kinds.power.peaks import MAX_RATED_RATIO, Peaks, compute_peak, compute_stored_peaks
from streamer.kinds.power.site_features import PowerSiteFeatures

WEATHER = ("wind_speed", "wind_direction", "temperature", "pressure")
POWER, SPEED, DIRECTION, TEMPERATURE, PRESSURE, UNCONSTRAINED = range(6)  # channels
SCALE_RATIO = 0.2  # the scale, as a fraction of the peak

# Lags and half-lives are in slots, unless noted.
LEVEL_HALF_LIVES = (1, 2, 4, 8, 16, 36, 100, 400)
SPEED_HALF_LIVES = slice(1, 4)  # of LEVEL_HALF_LIVES
VOLATILITY_HALF_LIVES, VOLATILITY_LAGS, VOLATILITY_LENGTH = (3, 12, 60), (1, 2, 6, 16), 128
VARIOGRAM_LAGS = (1, 3, 12)  # in units of two slots
DAILY_HARMONICS = np.array([1, 2])  # cycles per day
DAILY_HALF_LIVES_S = (2 * DAY, 20 * DAY)
PREVIOUS_SLOTS = 3  # read individually
MAX_WEATHER_GAP_SLOTS = 4  # a weather signal that is missing for this long counts as absent

# A group that is named after a weather signal depends on that signal alone, so feature selection can mask it.
WINDOW_LAYOUT = ColumnLayout(load=1, power_offset=1, wind_speed=2, wind_direction=2, temperature=1, pressure=1)
CONTEXT_LAYOUT = ColumnLayout(
    wind_speed=2,
    wind_direction=2,
    load=1,
    log_load=1,
    levels=len(LEVEL_HALF_LIVES),
    log_volatility=len(VOLATILITY_LAGS) * len(VOLATILITY_HALF_LIVES),
    log_variogram=len(VARIOGRAM_LAGS),
    log_variance=1,
    previous_values=PREVIOUS_SLOTS,
    daily_coefficients=len(DAILY_HALF_LIVES_S) * 2 * len(DAILY_HARMONICS),
    daily_amplitudes=len(DAILY_HARMONICS),
    time_of_day=2 * len(DAILY_HARMONICS),
    valid_weight=3,
    log_step=1,
)
BASIS_LAYOUT = ColumnLayout(
    previous_values=2,
    levels=len(LEVEL_HALF_LIVES) - 1,
    speed_level=1,
    daily_cycle=len(DAILY_HALF_LIVES_S),
    time_of_day_cosine=len(DAILY_HARMONICS),
    time_of_day_sine=len(DAILY_HARMONICS),
)

_LEVEL_8 = LEVEL_HALF_LIVES.index(8)


class _PowerSummary(NamedTuple):
    """Statistics of past power. Offsets are multiples of the scale, relative to the last value."""

    load: Array  # [N, 1], the last value as a fraction of the peak
    recent: Array  # [N, W] offsets
    previous_values: Array  # [N, PREVIOUS_SLOTS] offsets, before the last value
    levels: Array  # [N, half-lives], exponential means of the offsets
    valid_weight: Array  # [N, half-lives], of `levels`
    log_volatility: Array  # [N, lags, half-lives], of the mean absolute change
    variance: Array  # [N, 1], about the slowest level
    variogram: Array  # [N, lags], mean squared changes; relative to `variance`, the rate of mean reversion
    daily_coefficients: Array  # [N, half-lives, 4]: the cosine of each daily harmonic, then the sine of each
    previous_day_changes: Array  # [N, 2]


class _WeatherSummary(NamedTuple):
    """Recent weather, normalised to about 1. Everything is 0 for an absent signal."""

    has_speed: Array  # [N, 1]
    speed: Array  # [N, W]
    speed_levels: Array  # [N, half-lives], exponential means relative to the last value
    direction: Array  # [N, 2], sine and cosine of the last value
    # [N, W], relative to the last value:
    speed_change: Array
    veer_sine: Array
    veer_cosine: Array
    temperature_change: Array
    pressure_change: Array


class Power(Kind):
    name = "power"
    targets = ("power",)
    signals = ("power", *WEATHER, "available", "curtailed")
    inputs = ("power", "wind_speed", "wind_direction")
    channels = ("power", *WEATHER, "free")  # "free" is the UNCONSTRAINED channel: available and not curtailed
    window = 24
    default_horizon = 24
    decimals = 2
    block_length = 24
    origin_stride = 1
    half_life_slots = 30_000
    ridge_penalty = 200
    initial_weights = (0.25, 0.75)
    quantile_recentring = 0.3

    def __init__(self, step: float, horizon: int | None = None, rated_kw: PerAsset[float | None] | None = None) -> None:
        super().__init__(step, horizon)
        self.rated_kw = rated_kw or PerAsset(None)
        self.context_length = length = int(np.clip(30 * DAY // step, 256, 1440))
        self._level_weights = build_decay_weights(length, LEVEL_HALF_LIVES)
        self._volatility_weights = build_decay_weights(VOLATILITY_LENGTH - VOLATILITY_LAGS[-1], VOLATILITY_HALF_LIVES)
        self._uniform_weights = np.full((length // 2, 1), 2 / length, np.float32)
        self._previous_day_filters = _build_previous_day_filters(length, step)

        radians_per_slot = 2 * np.pi * step / DAY * DAILY_HARMONICS
        self._daily_filters = _build_daily_filters(length, step, radians_per_slot)
        # The change of each daily harmonic from the origin to each lead, as real and as complex numbers.
        lead_phases = np.arange(1, self.horizon + 1) * radians_per_slot[:, None]
        self._daily_changes = np.concatenate([np.cos(lead_phases) - 1, np.sin(lead_phases)]).astype(np.float32)
        self._daily_phasor_changes = np.exp(1j * lead_phases).astype(np.complex64) - 1

    def build_features(self, history: Array, slots: Array, covariates: Array | None) -> Features:
        """Anchor power at its last value, and scale it by its peak. `covariates` is the stored peak in kW, [N]."""
        assert covariates is not None
        peak_kw = compute_peak(covariates, history)[:, None]
        last_kw = get_last_valid(history[:, POWER])[:, None]
        scale = SCALE_RATIO * peak_kw

        power_kw = np.minimum(np.maximum(history[:, POWER], -peak_kw), peak_kw)  # bounds the effect of a past burst
        power = self._summarize_power((power_kw - last_kw) / scale, load=zero_fill(last_kw / peak_kw))
        weather = self._summarize_weather(history)
        day_phasors = np.exp(2j * np.pi * (slots * self.step % DAY / DAY)[:, None] * DAILY_HARMONICS)
        time_of_day = concatenate_features(day_phasors.real, day_phasors.imag)
        recent_load = power.load + SCALE_RATIO * power.recent
        return Features(
            anchor=last_kw[..., None],
            scale=scale,
            baseline=np.zeros_like(scale),  # persistence
            regressors=_build_regressors(power, weather, time_of_day)[:, None],
            window=self._build_window(recent_load, power, weather),
            context=self._build_context(power, weather, time_of_day),
            basis_forecasts=self._build_basis_forecasts(power, weather, day_phasors)[:, None],
            cluster_window=recent_load,
        )

    def to_channels(self, values: Array) -> Array:
        available, curtailed = values[:, -2], values[:, -1]
        channels = values[:, : len(self.channels)].copy()
        channels[:, UNCONSTRAINED] = ~((available < 1) | (curtailed > 0))  # true if both are NaN
        return channels

    def impute_channels(self, channels: Array, get_history: Callable[[Array], Array]) -> bool:
        indices = np.flatnonzero((channels[:, UNCONSTRAINED] == 0) & np.isfinite(channels[:, POWER]))
        if not len(indices):
            return False
        history = get_history(indices)
        speed, is_free = history[:, self.channels.index("wind_speed")], history[:, UNCONSTRAINED] > 0
        estimates_kw = estimate_free_power(history[:, POWER], speed, is_free, self.step)
        channels[indices, POWER] = np.fmax(estimates_kw, channels[indices, POWER])
        return True

    def extract_targets(self, channels: Array) -> Array:
        return np.where(channels[:, UNCONSTRAINED, None] > 0, channels[:, POWER, None], np.nan)

    def compute_quality_flags(self, history: Array) -> Array:
        is_curtailed = np.isfinite(history[:, POWER, -1]) & (history[:, UNCONSTRAINED, -1] == 0)
        return np.where(is_curtailed, Quality.CURTAILED.value, 0)

    def find_setting_conflict(self, asset: str, signal: str, value: float) -> str | None:
        rated_kw = self.rated_kw.get_value(asset)
        if signal == "power" and rated_kw and value > MAX_RATED_RATIO * rated_kw:
            return f"power exceeds rated_kw = {rated_kw:g}, which caps forecasts; correct rated_kw or the unit"
        return None

    def mask_stored_outliers(self, summary: Array, channels: Array, first_slot: int) -> None:
        outlier_limit_kw = summary[1:].min(initial=np.inf)
        channels[POWER, np.abs(channels[POWER]) > outlier_limit_kw] = np.nan

    def get_used_inputs(self, training_report: Mapping[str, Any] | None) -> tuple[str, ...]:
        selected = (training_report or {}).get("inputs")
        # The linear expert reads wind speed even if feature selection drops it from the network.
        return self.inputs if selected is None else (*self.targets, "wind_speed", *selected)

    def make_blank_covariates(self) -> Array:
        return np.ones(1, np.float32)

    def make_covariates(self) -> Covariates:
        return Peaks(self, self.rated_kw)

    def make_site_features(self) -> PowerSiteFeatures:
        return PowerSiteFeatures(self.step, self.horizon)

    def build_covariate_lookup(self, summary: Array, channels: Array, first_slot: int) -> CovariateLookup:
        running_peak_kw = compute_stored_peaks(self, channels[POWER], first_slot)
        return lambda indices: np.fmax(running_peak_kw[indices], summary[:1].sum())

    def _summarize_power(self, offsets: Array, load: Array) -> _PowerSummary:
        """Summarise `offsets`, [N, context_length]."""
        recent = zero_fill(forward_fill(offsets[:, -self.window :]))
        levels, valid_weight = compute_weighted_means(offsets, self._level_weights)
        changes = compute_absolute_changes(offsets[:, -VOLATILITY_LENGTH:], VOLATILITY_LAGS)
        volatility, _ = compute_weighted_means(changes, self._volatility_weights)

        anomalies = offsets - levels[:, -1:]
        subsampled = anomalies[:, 1::2]
        variance, _ = compute_weighted_means(subsampled**2, self._uniform_weights[: subsampled.shape[1]])
        squared_changes = compute_absolute_changes(subsampled, VARIOGRAM_LAGS) ** 2
        variogram, _ = compute_weighted_means(squared_changes, self._uniform_weights[: squared_changes.shape[-1]])

        anomalies = zero_fill(anomalies)
        return _PowerSummary(
            load=load,
            recent=recent,
            previous_values=recent[:, -1 - PREVIOUS_SLOTS : -1],
            levels=levels,
            valid_weight=valid_weight,
            log_volatility=np.log(volatility + 0.02) / 2,
            variance=variance,
            variogram=variogram[..., 0],
            daily_coefficients=(anomalies @ self._daily_filters).reshape(len(offsets), len(DAILY_HALF_LIVES_S), -1),
            previous_day_changes=anomalies @ self._previous_day_filters,
        )

    def _summarize_weather(self, history: Array) -> _WeatherSummary:
        weather = history[:, SPEED:UNCONSTRAINED, -self.window :]
        is_present = np.asarray(~np.isnan(weather[..., -MAX_WEATHER_GAP_SLOTS:]).all(-1))
        weather = np.where(is_present[..., None], forward_fill(weather), np.nan)
        changes = weather - weather[..., -1:]
        speed, direction, _, _ = weather.swapaxes(0, 1)
        speed_change, direction_change, temperature_change, pressure_change = changes.swapaxes(0, 1)

        speed_levels, _ = compute_weighted_means(speed_change, self._level_weights[-self.window :, SPEED_HALF_LIVES])
        last_direction, veer = np.radians(direction[:, -1:]), np.radians(direction_change)
        return _WeatherSummary(
            has_speed=is_present[:, :1],
            speed=zero_fill(speed) / 8,
            speed_levels=speed_levels / 2,
            direction=zero_fill(np.concatenate([np.sin(last_direction), np.cos(last_direction)], axis=1)),
            speed_change=zero_fill(speed_change) / 2,
            veer_sine=zero_fill(np.sin(veer)),
            veer_cosine=zero_fill(np.cos(veer) - 1),
            temperature_change=zero_fill(temperature_change) / 3,
            pressure_change=zero_fill(pressure_change) / 2,
        )

    def _build_window(self, recent_load: Array, power: _PowerSummary, weather: _WeatherSummary) -> Array:
        return WINDOW_LAYOUT.stack_series(
            self.window,
            load=2 * recent_load - 1,
            power_offset=np.arcsinh(3 * power.recent),
            wind_speed=(weather.speed, weather.speed_change),
            wind_direction=(weather.veer_sine, weather.veer_cosine),
            temperature=weather.temperature_change,
            pressure=weather.pressure_change,
        )

    def _build_context(self, power: _PowerSummary, weather: _WeatherSummary, time_of_day: Array) -> Array:
        slow_daily = power.daily_coefficients[:, -1]
        return CONTEXT_LAYOUT.concatenate_columns(
            wind_speed=np.concatenate([weather.speed[:, -1:], weather.has_speed], axis=1),
            wind_direction=weather.direction,
            load=2 * power.load - 1,
            log_load=np.log(np.abs(power.load) + 0.01) / 2,
            levels=power.levels,
            log_volatility=power.log_volatility,
            log_variogram=np.log((power.variogram + 0.01) / (power.variance + 0.01)) / 2,
            log_variance=np.log(power.variance + 0.05) / 2,
            previous_values=np.arcsinh(3 * power.previous_values),
            daily_coefficients=power.daily_coefficients,
            daily_amplitudes=np.hypot(slow_daily[:, :2], slow_daily[:, 2:]),
            time_of_day=time_of_day,
            valid_weight=power.valid_weight[:, -3:],
            log_step=np.full_like(power.load, np.log(self.step / 900)),
        )

    def _build_basis_forecasts(self, power: _PowerSummary, weather: _WeatherSummary, day_phasors: Array) -> Array:
        phasor_changes = day_phasors[..., None] * self._daily_phasor_changes
        return BASIS_LAYOUT.concatenate_forecasts(
            self.horizon,
            previous_values=power.previous_values[:, -2:],
            levels=power.levels[:, 1:],
            speed_level=weather.speed_levels[:, 1:2],
            daily_cycle=power.daily_coefficients @ self._daily_changes,
            time_of_day_cosine=phasor_changes.real,
            time_of_day_sine=phasor_changes.imag,
        )


def _build_regressors(power: _PowerSummary, weather: _WeatherSummary, time_of_day: Array) -> Array:
    """Return [N, P]. Stored coefficients depend on the order of the columns."""
    centred_load = 2 * power.load - 1
    volatility = power.log_volatility[:, 0, :2] + 1  # at lag 1 and the two shorter half-lives
    speed = weather.speed[:, -1]
    centred_speed = concatenate_features(speed, np.minimum(speed, 1.5) ** 2) - 0.8 * weather.has_speed
    return concatenate_features(
        power.previous_values,
        power.levels,
        power.daily_coefficients[:, -1],
        power.previous_day_changes,
        volatility,
        centred_load,
        centred_load**2,
        # Interactions: the rate of mean reversion depends on the time of day and on the volatility.
        centred_load * time_of_day,
        centred_load * volatility[:, 1:],
        power.levels[:, _LEVEL_8, None] * volatility[:, 1:],
        weather.speed_levels,
        centred_speed,
        time_of_day,
        np.ones_like(centred_load),
    )


def _build_daily_filters(length: int, step: float, radians_per_slot: Array) -> Array:
    """Return filters, [length, 8], that estimate `daily_coefficients`; all zero if `length` spans under two days."""
    phases = np.arange(1 - length, 1)[:, None] * radians_per_slot
    waves = np.concatenate([np.cos(phases), np.sin(phases)], axis=1) * (length * step >= 2 * DAY)
    weights = build_decay_weights(length, [half_life_s / step for half_life_s in DAILY_HALF_LIVES_S])
    filters: Array = 2 * weights[:, :, None] * waves[:, None]
    return filters.reshape(length, -1).astype(np.float32)


def _build_previous_day_filters(length: int, step: float) -> Array:
    """Return filters, [length, 2], for the mean change from 24 hours ago over the next 2 hours, and the 4 after."""
    filters = np.zeros((length, 2), np.float32)
    day_ago = length - 1 - round(DAY / step)
    if day_ago >= 0:
        start, two_hours = day_ago + 1, max(1, round(2 * HOUR / step))
        filters[day_ago] = -1
        filters[start : start + two_hours, 0] = 1 / two_hours
        filters[start + two_hours : start + 3 * two_hours, 1] = 1 / (2 * two_hours)
    return filters
