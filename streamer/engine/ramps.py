"""The probability that power changes by at least a given size within a window."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamer.core.quality import Quality
from streamer.core.signals import SIGNALS
from streamer.engine.distribution import build_distribution, compute_normal_cdf, compute_normal_scores
from streamer.engine.forecasts import Forecasts
from streamer.engine.kind import P50, Array, Kind

POWER = 0  # the index of the signal and the target
DIRECTIONS = ("up", "down")
NODE_COUNT = 24  # of the quadrature over the power at a window's start
ERROR_CORRELATION_TIME_S = 24 * 3600.0
PRIOR_WEIGHT = 0.5
MIN_VARIANCE_SHARE = 0.01

_NODE_SCORES = compute_normal_scores(((np.arange(NODE_COUNT) + 0.5) / NODE_COUNT).tolist())[:, None]


@dataclass(frozen=True)
class RampDefinition:
    """A ramp at lead k is a change from lead `max(k - window_slots, 0)`, where lead 0 is the origin."""

    window_slots: int
    size_kw: float | None = None
    size_fraction: float | None = None  # of the capacity; it applies if `size_kw` is None

    def get_start_leads(self, horizon: int) -> Array:
        return np.maximum(np.arange(1, horizon + 1) - self.window_slots, 0)

    def compute_sizes(self, forecasts: Forecasts) -> Array:
        """Return [N] in kW, with NaN where the size depends on a capacity that is not yet known."""
        if self.size_fraction is None or forecasts.bounds is None:
            return np.full(len(forecasts), self.size_kw, np.float64)
        capacities_kw = forecasts.bounds[:, 1].astype(np.float64)
        return np.where(capacities_kw < SIGNALS["power"].high, self.size_fraction * capacities_kw, np.nan)


class RampForecasts(NamedTuple):
    window_s: int
    sizes_kw: Array  # [N]
    probabilities: Array  # [N, DIRECTIONS, H]


def forecast_ramps(kind: Kind, forecasts: Forecasts, ramp: RampDefinition) -> RampForecasts:
    probabilities = compute_ramp_probabilities(kind, forecasts, ramp)
    return RampForecasts(round(ramp.window_slots * kind.step), ramp.compute_sizes(forecasts), probabilities)


def compute_ramp_probabilities(kind: Kind, forecasts: Forecasts, ramp: RampDefinition) -> Array:
    """Return [N, DIRECTIONS, H], which is NaN for a stream with no forecast or no size.

    The forecasts at the two ends of a window are joined by a Gaussian copula.
    """
    distribution = build_distribution(kind, forecasts, POWER)
    start_leads = ramp.get_start_leads(kind.horizon)
    nodes_kw = distribution.compute_values(_NODE_SCORES)
    starts_kw = np.where(start_leads > 0, nodes_kw[..., start_leads - 1], _get_origin_power(forecasts)[:, None, None])
    correlation = _compute_error_correlation(distribution.widths, start_leads, kind.step)
    conditional_mean, conditional_spread = correlation * _NODE_SCORES, np.sqrt(1 - correlation**2)
    sizes_kw = ramp.compute_sizes(forecasts)[:, None, None]
    probabilities = []
    for sign in (1, -1):
        thresholds = distribution.compute_scores(starts_kw + sign * sizes_kw)
        probabilities.append(compute_normal_cdf(sign * (conditional_mean - thresholds) / conditional_spread).mean(1))
    return np.stack(probabilities, 1)


def _get_origin_power(forecasts: Forecasts) -> Array:
    """Return [N]. The first lead stands in for a missing value, or for an outage that the forecast does not include."""
    measured_kw = forecasts.origin_values[:, POWER]
    is_unscheduled_outage = forecasts.quality & Quality.CURTAILED.value != 0
    if forecasts.unconstrained is not None:
        is_unscheduled_outage &= np.isnan(forecasts.unconstrained[:, 0])
    return np.where(np.isnan(measured_kw) | is_unscheduled_outage, forecasts.values[:, POWER, P50, 0], measured_kw)


def _compute_error_correlation(widths: Array, start_leads: Array, step: float) -> Array:
    """Return [N, 1, H], between each lead and its start lead, from the intervals' `widths`.

    The share of a lead's error variance that arises within the window is about the variance at a lead of one window,
    over its own. That is noisy near a bound, so it is combined with the share in an Ornstein-Uhlenbeck process.
    """
    leads, decay = np.arange(1, len(start_leads) + 1), np.exp(-2 * step / ERROR_CORRELATION_TIME_S)
    prior_shares = (1 - decay ** (leads - start_leads)) / (1 - decay**leads)
    forecast_shares = (widths[..., leads - start_leads - 1] / widths) ** 2
    shares = np.clip(forecast_shares, MIN_VARIANCE_SHARE, 1) ** (1 - PRIOR_WEIGHT) * prior_shares**PRIOR_WEIGHT
    return np.asarray(np.sqrt(1 - shares))
