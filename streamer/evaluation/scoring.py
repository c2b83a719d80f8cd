"""Scores a backtest's forecasts against its actuals, by lead, for the blend and each expert."""

from collections.abc import Sequence

import numpy as np

from streamer.core.signals import wrap_degrees
from streamer.engine.error_sums import FORECASTERS, ErrorSums
from streamer.engine.forecasts import Forecasts
from streamer.engine.kind import P10, P90, VALUE, Array, Kind
from streamer.engine.slots import Slots
from streamer.evaluation.actuals import Actuals

type ScoreRow = dict[str, str | float]


class BacktestScorer:
    """Accumulates the errors of every stream, without decay. `slots` and `actuals` are those of `sample_row`."""

    def __init__(self, kind: Kind, closed: Slots, sample_row: int = 0) -> None:
        self.kind = kind
        self.sample_row, self._all_actuals = sample_row, Actuals(kind, closed)
        self.slots, self.actuals = self._all_actuals.get_series(sample_row)
        self.error_sums = ErrorSums.create_empty(len(kind.targets), kind.horizon)
        # Sums of x, y, x², y² and xy, for the correlation of actuals x with forecasts y.
        self._moment_sums = np.zeros((5, *self.error_sums.sample_count.shape))

    def add_forecasts(self, forecasts: Forecasts) -> None:
        """`forecasts` must include `expert_values`."""
        values = np.concatenate([forecasts.values[:, :, None], forecasts.expert_values], axis=2)
        actuals = self._all_actuals.get_values(forecasts)[:, :, None]
        # These are [N, targets, forecasters, leads].
        errors = values[..., VALUE, :] - actuals
        offsets_from_p10 = actuals - values[..., P10, :]
        interval_widths = values[..., P90, :] - values[..., P10, :]
        for target in np.flatnonzero(self.kind.angles):
            errors[:, target] = wrap_degrees(errors[:, target])
            offsets_from_p10[:, target] %= 360
            interval_widths[:, target] %= 360
        is_valid = np.isfinite(errors)
        is_covered = (offsets_from_p10 >= 0) & (offsets_from_p10 <= interval_widths)
        errors, actuals = np.where(is_valid, errors, 0), np.where(is_valid, actuals, 0)
        self.error_sums.add(errors[:, :, None], is_valid[:, :, None], is_covered[:, :, None])
        predictions = actuals + errors
        moments = (actuals, predictions, actuals**2, predictions**2, actuals * predictions)
        self._moment_sums += [moment.sum(0) for moment in moments]

    def build_rows(self, leads: Sequence[int]) -> list[ScoreRow]:
        """Return a row for each signal, forecaster and scored lead in `leads`, and one for all leads pooled."""
        by_lead = self._compute_columns(self.error_sums, self._moment_sums)
        pooled = self._compute_columns(self.error_sums.merge_leads(), self._moment_sums.sum(-1, keepdims=True))
        selections = [*((str(lead), by_lead, lead - 1) for lead in leads), ("all", pooled, 0)]
        rows: list[ScoreRow] = []
        for target, signal in enumerate(self.kind.targets):
            for forecaster_index, forecaster in enumerate(FORECASTERS):
                for lead_label, columns, lead_index in selections:
                    index = (target, forecaster_index, lead_index)
                    if not np.isnan(columns["rmse"][index]):
                        scores = {name: float(column[index]) for name, column in columns.items()}
                        rows.append({"signal": signal, "expert": forecaster, "lead": lead_label, **scores})
        return rows

    def _compute_columns(self, error_sums: ErrorSums, moment_sums: Array) -> dict[str, Array]:
        metrics = error_sums.compute_metrics()
        correlation = _compute_correlation(moment_sums, error_sums.sample_count)
        correlation[self.kind.angles] = np.nan  # it would depend on the direction of zero degrees
        return {
            "rmse": metrics.rmse,
            "mae": metrics.mae,
            "correlation": correlation,
            "skill": metrics.skill,
            "coverage": metrics.coverage,
        }


def _compute_correlation(moment_sums: Array, count: Array) -> Array:
    """Return Pearson's correlation coefficient."""
    with np.errstate(invalid="ignore", divide="ignore"):
        mean_x, mean_y, mean_xx, mean_yy, mean_xy = moment_sums / count
        correlation: Array = (mean_xy - mean_x * mean_y) / np.sqrt((mean_xx - mean_x**2) * (mean_yy - mean_y**2))
    return correlation
