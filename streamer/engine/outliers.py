"""Limits the effect of extreme samples, such as a tsunami or a plant's first start, on the online learners."""

from dataclasses import dataclass

import numpy as np

from streamer.engine.kind import Array, Kind
from streamer.engine.state import StreamTable
from streamer.engine.windows import NO_SLOT

OUTLIER_RATIO = 5
TIME_CONSTANT_ORIGINS = 500  # of the running magnitude


@dataclass(eq=False)
class OutlierState(StreamTable):
    typical_magnitude: Array  # [S], the running mean magnitude of a sample; at least 1
    change_slot: Array  # the first slot after the last change of datum, unit or rating was followed


class OutlierWeighting:
    def __init__(self, kind: Kind) -> None:
        self.state = OutlierState(
            typical_magnitude=np.ones(len(kind.targets), np.float32), change_slot=np.array(NO_SLOT, np.int64)
        )

    def weigh_samples(self, rows: Array, regressors: Array, actuals: Array, is_valid: Array) -> Array:
        """Return error weights, [N, S, origins], and update the running magnitude.

        A weight is below 1 if the sample exceeds `OUTLIER_RATIO` times the running magnitude.
        `regressors` is [N, S, origins, P]; `actuals` and `is_valid` are [N, S, origins, H].
        """
        magnitude = np.abs(np.where(is_valid, actuals, 0)).mean(-1) + np.abs(regressors).mean(-1) + 1e-6
        typical = self.state.typical_magnitude[rows][..., None]
        limit = OUTLIER_RATIO * typical
        change = ((np.minimum(magnitude, limit) - typical) * is_valid[..., 0]).sum(-1) / TIME_CONSTANT_ORIGINS
        self.state.typical_magnitude[rows] = np.maximum(typical[..., 0] + change, 1)
        weights: Array = np.minimum(1, limit / magnitude) ** 2
        return weights
