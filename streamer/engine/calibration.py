"""The p10 to p90 prediction interval: the network's, with each side scaled online to a 10 % miss rate."""

from dataclasses import dataclass

import numpy as np

from streamer.engine.ensemble import build_lead_smoother
from streamer.engine.kind import P10, P50, P90, VALUE, Array, Kind
from streamer.engine.state import StreamTable

TARGET_MISS_RATE = 0.1  # on each side
GAIN = 4.5  # the reciprocal of the slope of a normal distribution's miss rate against log(width)
PRIOR_SLOTS = 400  # the weight of the network's own width
MAX_SAMPLE_COUNT = 1200  # sets the minimum learning rate
MIN_WIDTH_FACTOR, MAX_WIDTH_FACTOR = 0.1, 20
MIN_TRUSTED_WEIGHT = 0.25  # as the network's weight falls from this to 0, the interval is recentred on the ensemble

INTERVAL = slice(P10, None, P90 - P10)  # selects p10 and p90 as a view
MEDIAN = slice(P50, P50 + 1)  # selects p50 and keeps the axis


@dataclass(eq=False)
class CalibrationState(StreamTable):
    width_factors: Array  # [S, 2, H], for the lower and the upper side
    sample_count: Array  # [S]


class Calibration:
    def __init__(self, kind: Kind) -> None:
        self._min_recentring = kind.quantile_recentring
        self._prior_sample_count = PRIOR_SLOTS / kind.origin_stride
        self._lead_smoother = build_lead_smoother(kind.horizon)
        self.state = CalibrationState(
            width_factors=np.ones((len(kind.targets), 2, kind.horizon), np.float32),
            sample_count=np.zeros(len(kind.targets), np.float32),
        )

    def compute_quantiles(self, rows: Array, point_forecast: Array, network: Array, network_weight: Array) -> Array:
        """Return offsets, [N, S, 4, H]: the ensemble's `point_forecast` and calibrated quantiles.

        `network` is [N, S, 4, H]; `point_forecast` and `network_weight` are [N, S, H].
        """
        recentring = np.maximum(self._min_recentring, 1 - network_weight / MIN_TRUSTED_WEIGHT)
        median = network[:, :, P50] + recentring * (point_forecast - network[:, :, VALUE])
        sides = (network[:, :, INTERVAL] - network[:, :, MEDIAN]) * self.state.width_factors[rows]
        offsets = np.empty_like(network)
        offsets[:, :, VALUE] = point_forecast
        offsets[:, :, P50] = median
        offsets[:, :, INTERVAL] = median[:, :, None] + sides
        return offsets

    def update(self, rows: Array, is_miss: Array, is_valid: Array) -> None:
        """Learn from `is_miss`, [N, S, origins, 2, H]: the actual was below p10, or above p90."""
        expected_misses = TARGET_MISS_RATE * is_valid.sum(2, dtype=np.float32)[:, :, None]
        excess_misses = (is_miss.sum(2, dtype=np.float32) - expected_misses) @ self._lead_smoother
        sample_count = self.state.sample_count[rows] + is_valid[..., 0].sum(-1)
        learning_rate = GAIN / np.minimum(self._prior_sample_count + sample_count, MAX_SAMPLE_COUNT)
        factors = self.state.width_factors[rows] * np.exp(learning_rate[..., None, None] * excess_misses)
        self.state.width_factors[rows] = np.clip(factors, MIN_WIDTH_FACTOR, MAX_WIDTH_FACTOR)
        self.state.sample_count[rows] = sample_count
