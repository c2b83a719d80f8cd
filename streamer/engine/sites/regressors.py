"""The regressors of the two corrections, with their priors. All series are anomalies."""

from typing import NamedTuple

import numpy as np

from streamer.core.times import DAY, HOUR
from streamer.engine.types import Array

RECENT_SLOTS = 24  # of each stream's past that the regressors summarise
HALF_LIVES = np.array([1.5, 8])  # slots
SUMMARY_COUNT = 2 + len(HALF_LIVES)
DAILY_HARMONICS = np.array([1, 2])  # cycles per day
TYPICAL_LEVEL, TYPICAL_DIFFERENCE = 0.4, 0.1
CURVE_TAKEOVER_S = 3 * HOUR  # the time constant with which the prior moves from the plain forecast to the curve
MAX_CURVE_WEIGHT = 0.8
# Prior strengths, in independent samples.
STRENGTH, GROUP_STRENGTH, CURVE_STRENGTH = 200, 600, 10

_MEAN_WEIGHTS = (0.5 ** (np.arange(RECENT_SLOTS)[::-1, None] / HALF_LIVES)).astype(np.float32)


class Term(NamedTuple):
    """Regressors that share a prior."""

    values: Array  # [N, columns] if they are the same at every lead, or else [N, H, columns]
    strength: float = STRENGTH
    prior_mean: Array | float = 0  # of each coefficient; an array is [H]


class Recent(NamedTuple):
    """`summarize_recent` of one series, at N origins."""

    own: Array  # [N, SUMMARY_COUNT]
    site: Array  # [N, SUMMARY_COUNT], the site's mean minus the stream's own
    groups: Array  # [N, G, SUMMARY_COUNT], each group's mean minus the site's


class SiteState(NamedTuple):
    dispersion: Array  # [N, SUMMARY_COUNT], the standard deviation of the summaries over the site
    outlook: Array  # [N], the site's mean change in its plain forecasts, minus the stream's own


class CurveState(NamedTuple):
    """Each array is [N, H]."""

    own: Array
    site: Array  # the site's mean minus the stream's own
    variability: Array


def summarize_recent(recent: Array) -> Array:
    """Summarise `recent`, [..., RECENT_SLOTS], as its last value, last change, and deviations from two recent means.

    Returns [..., SUMMARY_COUNT], all NaN if the last value is.
    """
    is_valid, last = ~np.isnan(recent), recent[..., -1:]
    means = np.where(is_valid, recent, 0) @ _MEAN_WEIGHTS / (is_valid @ _MEAN_WEIGHTS + 1e-12)
    previous = np.where(is_valid[..., -2:-1], recent[..., -2:-1], last)
    return np.concatenate([last, last - previous, last - means], -1)


def build_own_terms(levels: Recent, plain: Array) -> list[Term]:
    """`plain` is the plain point forecast, [N, H]."""
    return [Term(levels.own), Term(np.ones_like(plain[:, :1])), Term((plain - levels.own[:, :1])[..., None])]


def build_neighbour_terms(levels: Recent, state: SiteState, plain: Array, widths: Array, times: Array) -> list[Term]:
    """`widths`, [N, H], are those of the plain interval, and `times`, [N], are the origins in epoch seconds."""
    phases = 2 * np.pi * (times % DAY / DAY)[:, None] * DAILY_HARMONICS
    daily_waves = np.concatenate([np.cos(phases), np.sin(phases)], -1, dtype=np.float32)
    site_level, site_trend = levels.site[:, :1], levels.site[:, 2:3] + levels.own[:, 2:3]
    # How fast a stream follows its site depends on the hour, on its level and on its volatility.
    modulators = np.column_stack([plain.mean(1) - TYPICAL_LEVEL, widths.mean(1)])
    return [
        Term(levels.site),
        Term(levels.groups[..., :-1].reshape(len(plain), -1), GROUP_STRENGTH),
        Term(np.abs(levels.site)),
        Term(TYPICAL_DIFFERENCE * np.tanh(levels.site / TYPICAL_DIFFERENCE)),
        Term(state.dispersion),
        Term(state.outlook[:, None]),
        Term(np.concatenate([daily_waves, daily_waves * site_level, daily_waves * site_trend], -1)),
        Term((levels.site[..., None] * modulators[:, None]).reshape(len(plain), -1)),
    ]


def build_weather_terms(residuals: Recent, curve: CurveState, plain: Array, step: float) -> list[Term]:
    """`residuals` summarises the measurements minus the curve."""
    lead_times = step * np.arange(1, plain.shape[1] + 1)
    curve_weights = MAX_CURVE_WEIGHT * (1 - np.exp(-lead_times / CURVE_TAKEOVER_S))
    slope = curve.own * (1 - curve.own)  # a power curve is steepest at half load
    return [
        Term((curve.own - plain)[..., None], CURVE_STRENGTH, curve_weights),
        Term(residuals.own, CURVE_STRENGTH),
        Term(residuals.site),
        Term(np.stack([curve.own, slope, slope * curve.own, slope * residuals.own[:, :1], curve.site], -1)),
    ]


def build_blank_terms(group_count: int, horizon: int, step: float, has_weather: bool) -> list[Term]:
    """Return the terms of one origin with no data, to learn their shapes and priors."""
    summary, leads, scalar = np.zeros((1, SUMMARY_COUNT)), np.zeros((1, horizon)), np.zeros(1)
    recent = Recent(summary, summary, np.zeros((1, group_count, SUMMARY_COUNT)))
    terms = build_own_terms(recent, leads)
    if group_count:
        terms += build_neighbour_terms(recent, SiteState(summary, scalar), leads, leads, scalar)
    if has_weather:
        terms += build_weather_terms(recent, CurveState(leads, leads, leads), leads, step)
    return terms
