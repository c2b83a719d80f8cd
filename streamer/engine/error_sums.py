"""The one definition of forecast error metrics, for the daemon's running scores and for backtests."""

from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np

from streamer.engine.forecasts import EXPERTS
from streamer.engine.kind import Array, State

FORECASTERS = ("blend", *EXPERTS)
BLEND_INDEX = FORECASTERS.index("blend")
BASELINE_INDEX = FORECASTERS.index("baseline")


class ErrorMetrics(NamedTuple):
    """Each array is [targets, forecasters, leads], and NaN where nothing has been scored.

    With shared counts, `coverage` has one forecaster: the blend.
    """

    mae: Array
    rmse: Array
    skill: Array  # 1 - RMSE / the baseline's RMSE; NaN where the baseline has no error
    coverage: Array  # of the p10-p90 prediction interval


@dataclass(eq=False)
class ErrorSums:
    """Sufficient statistics of `ErrorMetrics`, in the targets' units.

    Each array is [targets, forecasters, leads]. With `shared_counts`, the two counts have one forecaster, for all.
    """

    sample_count: Array
    covered_count: Array  # actuals within the prediction interval
    absolute_error_sum: Array
    squared_error_sum: Array

    @classmethod
    def create_empty(cls, target_count: int, horizon: int, *, shared_counts: bool = False) -> Self:
        error_shape = (target_count, len(FORECASTERS), horizon)
        count_shape = (target_count, 1, horizon) if shared_counts else error_shape
        return cls(np.zeros(count_shape), np.zeros(count_shape), np.zeros(error_shape), np.zeros(error_shape))

    def get_arrays(self) -> State:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def add(self, errors: Array, is_valid: Array, is_covered: Array) -> None:
        """Add a batch. The arguments are [N, targets, origins, forecasters, leads], and zero where not `is_valid`."""
        for total, terms in (
            (self.sample_count, is_valid),
            (self.covered_count, is_covered),
            (self.absolute_error_sum, np.abs(errors)),
            (self.squared_error_sum, errors * errors),
        ):
            total += terms.sum(0).sum(1)

    def apply_decay(self, factor: float) -> None:
        for total in (self.sample_count, self.covered_count, self.absolute_error_sum, self.squared_error_sum):
            total *= factor

    def merge_leads(self) -> Self:
        """Return the sums over all leads, as a single lead."""
        return type(self)(**{name: total.sum(-1, keepdims=True) for name, total in self.get_arrays().items()})

    def compute_metrics(self) -> ErrorMetrics:
        """Return new arrays, which later updates do not change."""
        count = _mask_zeros(self.sample_count)
        rmse = np.sqrt(self.squared_error_sum / count)
        return ErrorMetrics(
            mae=self.absolute_error_sum / count,
            rmse=rmse,
            skill=1 - rmse / _mask_zeros(rmse[:, [BASELINE_INDEX]]),
            coverage=self.covered_count / count,
        )


def _mask_zeros(divisor: Array) -> Array:
    return np.where(divisor > 0, divisor, np.nan)
