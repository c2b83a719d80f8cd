"""The curve: each stream's anomaly as a function of forecast weather alone, such as a farm's power curve."""

from typing import NamedTuple

import numpy as np

from streamer.core.times import DAY, HOUR
from streamer.engine.kind import Array, Kind
from streamer.engine.sites.features import SiteFeatures, Weather
from streamer.engine.sites.membership import Membership
from streamer.engine.sites.ridge import RidgeState

HALF_LIFE_S = 365 * DAY
TAPER_S = 4 * HOUR  # over which the weather's weight falls to 0 beyond the end of a run
MAX_TAPER_SLOTS = 48


class CurveInputs(NamedTuple):
    regressors: Array  # [R, T, P]
    coverage: Array  # [R, T]: 1 where a run has the wind speed, falling to 0 with the distance from such a slot


class WeatherCurve:
    def __init__(self, kind: Kind, features: SiteFeatures, membership: Membership) -> None:
        self._features, self._membership = features, membership
        self._prior = features.build_curve_prior(membership.group_count)
        self._sample_weight = min(kind.step / HOUR, 1)
        self._decay = 0.5 ** (kind.block_length * kind.step / HALF_LIFE_S)
        self._taper_slots = float(np.clip(TAPER_S / kind.step, 1, MAX_TAPER_SLOTS))
        # The coefficients are in the target's unit, so that a change of scale does not invalidate earlier samples.
        self.state = RidgeState.create(np.zeros_like(self._prior.mean))

    def build_inputs(self, rows: Array, weather: Weather, slots: Array) -> CurveInputs:
        """`rows` must hold whole sites."""
        channels, distances = _fill_from_nearest(np.array(weather))
        weather = Weather(*channels)
        coverage = np.maximum(1 - Weather(*distances).speed / self._taper_slots, 0).astype(np.float32)
        summary = self._features.summarize_weather(weather)
        group_means = self._membership.compute_means(rows, np.where(coverage > 0, summary, np.nan))[:, :-1]
        differences = np.nan_to_num(group_means - summary[:, None])
        return CurveInputs(self._features.build_curve_regressors(weather, slots, differences), coverage)

    def predict(self, rows: Array, regressors: Array, scales: Array) -> Array:
        """Return anomalies, [R, T]. `scales` is [R]."""
        coefficients = self.state.coefficients[rows] / scales[:, None]
        anomalies: Array = (regressors @ coefficients[..., None])[..., 0]
        return anomalies.clip(*self._features.curve_limits)

    def compute_variability(self, curves: Array) -> Array:
        """Return how far `curves`, [R, T], move within a few hours of each slot, which a timing error would cause."""
        indices = np.arange(curves.shape[1])
        offsets = (np.array([-1, -0.5, 0.5, 1])[:, None] * self._taper_slots / 2).round().astype(np.int64)
        variability: Array = np.abs(curves.take(indices + offsets, 1, mode="clip") - curves[:, None]).mean(1)
        return variability

    def update(self, rows: Array, inputs: CurveInputs, anomalies: Array, scales: Array) -> None:
        """Learn from the measured `anomalies`, [R, B], at the slots of `inputs`."""
        weights = self._sample_weight * (inputs.coverage == 1)
        self.state.add_samples(rows, inputs.regressors, anomalies * scales[:, None], weights, self._decay)
        self.state.solve(rows, self._prior.mean * scales[:, None], self._prior.strength)


def _fill_from_nearest(series: Array) -> tuple[Array, Array]:
    """Replace NaN in `series`, [..., T], with the nearest value. Also return the distance to it, in slots."""
    length, is_valid = series.shape[-1], ~np.isnan(series)
    indices, beyond = np.arange(length), length + MAX_TAPER_SLOTS
    previous = np.maximum.accumulate(np.where(is_valid, indices, -beyond), axis=-1)
    following = np.minimum.accumulate(np.where(is_valid, indices, 2 * beyond)[..., ::-1], axis=-1)[..., ::-1]
    nearest = np.where(indices - previous <= following - indices, previous, following)
    return np.take_along_axis(series, nearest.clip(0, length - 1), -1), np.abs(nearest - indices)
