"""A group's exponentially weighted error statistics, for the ensemble and each expert."""

from typing import ClassVar

import numpy as np

from streamer.engine.error_sums import BLEND_INDEX, ErrorSums
from streamer.engine.kind import Array, Kind, State
from streamer.engine.state import check_shapes

HALF_LIFE_SLOTS = 500
WARM_UP_EXPONENT = 4  # early on, a sample's weight is proportional to this power of `age_slots` when it was added


class Scores:
    state_version: ClassVar[int] = 1

    def __init__(self, kind: Kind) -> None:
        self._block_length = kind.block_length
        self._sums = ErrorSums.create_empty(len(kind.targets), kind.horizon, shared_counts=True)
        self.age_slots = np.zeros(1)  # slots scored, averaged over the streams

    @property
    def sample_count(self) -> Array:
        """[targets, leads], decayed."""
        return self._sums.sample_count[:, BLEND_INDEX]

    def add_errors(self, errors: Array, is_valid: Array, is_covered: Array, stream_count: int) -> None:
        """Add one block of N of the group's `stream_count` streams.

        `errors` is [N, targets, origins, forecasters, leads] in the targets' units, and zero where not `is_valid`.
        The masks have no forecaster axis; `is_covered` refers to the ensemble's prediction interval.
        """
        elapsed_slots = len(errors) / stream_count * self._block_length
        self.age_slots += elapsed_slots
        # Early samples decay faster. A new stream's large first errors would otherwise dominate for months.
        warm_up_decay = (1 - elapsed_slots / self.age_slots[0]) ** WARM_UP_EXPONENT
        self._sums.apply_decay(min(0.5 ** (elapsed_slots / HALF_LIFE_SLOTS), warm_up_decay))
        self._sums.add(errors, is_valid[..., None, :], is_covered[..., None, :])

    def compute_metrics(self) -> dict[str, Array]:
        """Return mae and rmse, [targets, forecasters, leads], and the ensemble's skill and coverage, [targets, leads].

        They are NaN where nothing has been scored.
        """
        metrics = self._sums.compute_metrics()
        return {
            "mae": metrics.mae,
            "rmse": metrics.rmse,
            "skill": metrics.skill[:, BLEND_INDEX],
            "coverage": metrics.coverage[:, BLEND_INDEX],
        }

    def export_state(self) -> State:
        return {
            "age_slots": self.age_slots,
            "sample_count": self.sample_count,
            "covered_count": self._sums.covered_count[:, BLEND_INDEX],
            "absolute_error_sum": self._sums.absolute_error_sum,
            "squared_error_sum": self._sums.squared_error_sum,
        }

    def restore_state(self, state: State) -> None:
        views = self.export_state()
        check_shapes(state, {name: view.shape for name, view in views.items()})
        for name, view in views.items():
            view[:] = state[name]
