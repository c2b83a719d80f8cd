"""Regimes: river's incremental K-means over a group's windows."""

from collections import defaultdict
from collections.abc import Hashable
from typing import ClassVar

import numpy as np

from streamer.engine.kind import Array, State
from streamer.engine.river_estimators import KMeans
from streamer.engine.state import check_shapes

MIN_LEARNING_RATE = 0.002  # lets the centres follow the seasons
UPDATE_INTERVAL_SLOTS = 32  # consecutive windows are nearly identical


def find_nearest_centres(windows: Array, centres: Array) -> Array:
    """Return the index of the nearest of `centres`, [K, W], to each of `windows`, [N, W]."""
    indices: Array = ((centres**2).sum(-1) - 2 * windows @ centres.T).argmin(-1)
    return indices


def _to_river_point(window: Array) -> defaultdict[Hashable, float]:
    return defaultdict(float, enumerate(window.tolist()))


class Regimes:
    state_version: ClassVar[int] = 1

    def __init__(self, regime_count: int, window_length: int) -> None:
        self.centres = np.zeros((regime_count, window_length))
        self.update_counts = np.zeros(regime_count, np.int64)
        self._kmeans = KMeans(regime_count)
        self._kmeans.centers = {}  # river's random centres may never be used, so the first windows seed them

    @property
    def seeded_centres(self) -> Array:
        return self.centres[: len(self._kmeans.centers)]

    def assign_regimes(self, windows: Array, is_training_sample: Array) -> Array:
        """Return the regime of each of `windows`, [N, W], in order. A training sample first updates its centre."""
        regimes, start = np.zeros(len(windows), np.int64), 0
        for stop in [*is_training_sample.nonzero()[0].tolist(), len(windows)]:
            if stop > start and self._kmeans.centers:
                regimes[start:stop] = find_nearest_centres(windows[start:stop], self.seeded_centres)
            if stop < len(windows):
                self._update_centres(windows[stop])
            start = stop
        return regimes

    def _update_centres(self, window: Array) -> None:
        point, centres = _to_river_point(window), self._kmeans.centers
        if len(centres) < len(self.centres) and point not in centres.values():
            regime = len(centres)
            centres[regime] = point
        else:
            # river calls its learning rate `halflife`.
            self._kmeans.halflife = max(1 / (1 + self.update_counts.mean()), MIN_LEARNING_RATE)
            regime = self._kmeans.learn_predict_one(point)
        self.centres[regime] = list(centres[regime].values())
        self.update_counts[regime] += 1

    def export_state(self) -> State:
        return {"centres": self.centres, "update_counts": self.update_counts}

    def restore_state(self, state: State) -> None:
        check_shapes(state, {"centres": self.centres.shape, "update_counts": self.update_counts.shape})
        self.centres, self.update_counts = state["centres"].copy(), state["update_counts"].copy()
        self._kmeans.centers = dict(enumerate(map(_to_river_point, self.centres[self.update_counts > 0])))
