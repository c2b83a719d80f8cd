"""A whole predictive distribution, through a forecast's p10, p50 and p90.

A standard normal score maps to a value in three steps: heavier tails, a scale for each side of the median, and a link
function that flattens towards the bounds. The result is clipped, so that a bound can hold a point mass.
"""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from streamer.core.signals import SIGNALS, wrap_degrees
from streamer.engine.forecasts import Forecasts
from streamer.engine.kind import P10, P50, P90, Array, Kind

DEFAULT_QUANTILES = (0.1, 0.5, 0.9)
MAX_QUANTILE_COUNT = 99
MIN_LEVEL = 0.001
LINK_MARGIN = 0.02  # the fraction of the range by which the logit link extends beyond each bound
TAIL_WEIGHT = 0.6  # 0 is normal; see `_compute_deviations`
MIN_TAIL_SCALE = 0.3  # on the link's scale, so that an interval that lies on a bound still has a tail
MAX_HALF_WIDTH_DEGREES = 179.9

_P90_SCORE = NormalDist().inv_cdf(0.9)
_SCORE_GRID = np.linspace(-6, 6, 241)
_CDF_GRID = np.array([NormalDist().cdf(score) for score in _SCORE_GRID])


def check_quantiles(levels: Sequence[float]) -> tuple[float, ...]:
    """Return `levels` in ascending order. Raises ValueError."""
    if not 1 <= len(levels) <= MAX_QUANTILE_COUNT:
        raise ValueError(f"give from 1 to {MAX_QUANTILE_COUNT} quantiles, not {len(levels)}")
    if not all(MIN_LEVEL <= level <= 1 - MIN_LEVEL for level in levels):
        raise ValueError(f"each quantile must be from {MIN_LEVEL} to {1 - MIN_LEVEL}, as in 0.05")
    if len(set(map(format_quantile_name, levels))) < len(levels):
        raise ValueError("a quantile is repeated; remove it")
    return tuple(sorted(levels))


def format_quantile_name(level: float) -> str:
    """Return "p5" for 0.05, and "p2.5" for 0.025."""
    return f"p{100 * level:g}"


def compute_normal_scores(levels: Sequence[float]) -> Array:
    return np.array([NormalDist().inv_cdf(level) for level in levels])


def compute_normal_cdf(scores: Array) -> Array:
    return np.asarray(np.interp(scores, _SCORE_GRID, _CDF_GRID))


class Distribution:
    """One distribution for each of [N, H] forecasts. The methods take and return [N, samples, H]."""

    def __init__(self, statistics: Array, lower: Array | float, upper: Array | float, has_link: bool) -> None:
        """`statistics` is [N, 4, H], and the bounds broadcast to [N, 1, H]. Without `has_link` they only clip."""
        self._lower, self._upper, self._has_link = lower, upper, has_link
        self._range = np.maximum(np.subtract(upper, lower, dtype=np.float64), 1e-9)
        self._link_scale = self._range * (1 + 2 * LINK_MARGIN)
        p10, self._median, p90 = (self._apply_link(statistics[:, [index]]) for index in (P10, P50, P90))
        self._scales = np.maximum(self._median - p10, 1e-9), np.maximum(p90 - self._median, 1e-9)
        self._min_tail_scale: Array | float = 0.0
        if has_link:
            self._min_tail_scale = MIN_TAIL_SCALE * (self._range < SIGNALS["power"].high / 2)

    @property
    def widths(self) -> Array:
        """The width from p10 to p90 on the link's scale, [N, 1, H]."""
        return np.asarray(self._scales[0] + self._scales[1])

    def compute_values(self, scores: Array) -> Array:
        """Return the quantiles that have the standard normal `scores`."""
        deviations = _compute_deviations(np.abs(scores))
        scale = np.where(scores < 0, *self._scales)
        offsets = scale * deviations + np.maximum(self._min_tail_scale - scale, 0) * np.maximum(deviations - 1, 0)
        values: Array = np.clip(self._invert_link(self._median + np.sign(scores) * offsets), self._lower, self._upper)
        return values

    def compute_scores(self, values: Array) -> Array:
        """Invert `compute_values`. A value beyond a bound has an infinite score."""
        offsets = self._apply_link(values) - self._median
        scale, sizes = np.where(offsets < 0, *self._scales), np.abs(offsets)
        deviations = np.minimum(sizes / scale, 1) + np.maximum(sizes - scale, 0) / np.maximum(
            scale, self._min_tail_scale
        )
        scores = np.interp(np.sign(offsets) * deviations, _compute_deviations(_SCORE_GRID), _SCORE_GRID)
        return np.asarray(np.where(values > self._upper, np.inf, np.where(values < self._lower, -np.inf, scores)))

    def _apply_link(self, values: Array) -> Array:
        values = np.clip(values.astype(np.float64), self._lower, self._upper)
        if not self._has_link:
            return values
        fractions = (values - self._lower + LINK_MARGIN * self._range) / self._link_scale
        return np.asarray(np.log(fractions / (1 - fractions)))

    def _invert_link(self, linked: Array) -> Array:
        if not self._has_link:
            return linked
        fractions = 0.5 + 0.5 * np.tanh(linked / 2)
        return np.asarray(fractions * self._link_scale - LINK_MARGIN * self._range + self._lower)


def _compute_deviations(scores: Array) -> Array:
    """Return the distance from the median in units of that of p90, by the sinh transform of Johnson's SU family."""
    return np.asarray(np.sinh(TAIL_WEIGHT * scores) / np.sinh(TAIL_WEIGHT * _P90_SCORE))


def build_distribution(kind: Kind, forecasts: Forecasts, target: int, values: Array | None = None) -> Distribution:
    """Return that of one target. Angles are unwrapped around the median. `values` replaces `forecasts.values`."""
    statistics = (forecasts.values if values is None else values)[:, target]
    if kind.angles[target]:
        median = statistics[:, [P50]]
        unwrapped = median + wrap_degrees(statistics - median)
        return Distribution(unwrapped, median - MAX_HALF_WIDTH_DEGREES, median + MAX_HALF_WIDTH_DEGREES, False)
    if forecasts.bounds is None:
        signal = SIGNALS[kind.targets[target]]
        return Distribution(statistics, signal.low, signal.high, False)
    lower, upper = forecasts.bounds.T[:, :, None, None]
    if forecasts.upper_limits is not None:
        upper = forecasts.upper_limits[:, None]
        lower = np.minimum(np.where(upper > 0, lower, 0), statistics[:, [P10]])
    return Distribution(statistics, lower, upper, True)


def compute_quantiles(kind: Kind, forecasts: Forecasts, levels: Sequence[float], values: Array | None = None) -> Array:
    """Return [N, S, levels, H]. `values` replaces `forecasts.values`, as for one expert's forecast."""
    values = forecasts.values if values is None else values
    scores = compute_normal_scores(levels)[:, None]
    distributions = (build_distribution(kind, forecasts, target, values) for target in range(len(kind.targets)))
    quantiles = np.stack([distribution.compute_values(scores) for distribution in distributions], 1)
    quantiles[:, kind.angles] %= 360
    for index, level in enumerate(levels):
        if level in DEFAULT_QUANTILES:  # the round trip through the link may change the last digit
            quantiles[:, :, index] = values[:, :, P10 + DEFAULT_QUANTILES.index(level)]
    return quantiles
