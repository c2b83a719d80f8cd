"""Scores that are comparable between sites: normalized errors, and skill over persistence and climatology."""

from collections.abc import Sequence

import numpy as np

from streamer.core.signals import wrap_degrees
from streamer.engine.forecasts import Forecasts
from streamer.engine.kind import VALUE, Array, Kind
from streamer.engine.ramps import DIRECTIONS, POWER, RampDefinition, compute_ramp_probabilities
from streamer.evaluation.actuals import Actuals
from streamer.evaluation.scoring import ScoreRow

MAX_ANGLE_ERROR_DEGREES = 180


class ReferenceScorer:
    """Accumulates each stream's errors, on the samples that have an actual at both the origin and the lead.

    Climatology is the stream's mean over the whole file.
    """

    def __init__(self, kind: Kind, actuals: Actuals, capacities_kw: Array) -> None:
        """`capacities_kw` is by row, and NaN where the highest measured power stands in for it."""
        self._kind, self._actuals = kind, actuals
        self._means = np.full((len(capacities_kw), len(kind.targets), 1), np.nan)
        self._normalizers = self._means.copy()
        for row in range(len(capacities_kw)):
            for target, series in enumerate(actuals.get_series(row)[1]):
                if len(values := series[np.isfinite(series)]):
                    summary = self._summarize_series(values, target, capacities_kw[row])
                    self._means[row, target], self._normalizers[row, target] = summary
        self._normalizers[self._normalizers <= 0] = np.nan
        # [rows, 6, targets, leads]: the count, then the sums of e, |e| and e², and of each reference's e².
        self._sums = np.zeros((len(capacities_kw), 6, len(kind.targets), kind.horizon))

    def add_forecasts(self, forecasts: Forecasts) -> None:
        actuals, origin_values = (
            self._actuals.get_values(forecasts),
            self._actuals.get_values(forecasts, np.zeros(1, int)),
        )
        predictions = (forecasts.values[:, :, VALUE], origin_values, self._means[forecasts.rows])
        errors = np.stack([prediction - actuals for prediction in predictions])
        errors[:, :, self._kind.angles] = wrap_degrees(errors[:, :, self._kind.angles])
        is_valid = np.isfinite(errors).all(0)
        errors = np.where(is_valid, errors, 0)
        terms = np.stack([is_valid, errors[0], np.abs(errors[0]), *errors**2], 1)
        for row in np.unique(forecasts.rows).tolist():
            self._sums[row] += terms[forecasts.rows == row].sum(0)

    def build_rows(self, rows: Sequence[int], leads: Sequence[int] = ()) -> list[ScoreRow]:
        """Return a table row for each signal and lead in `leads`, and for all leads, pooled over the streams `rows`."""
        selections = [*((str(lead), slice(lead - 1, lead)) for lead in leads), ("all", slice(None))]
        return [
            {"signal": signal, "lead": label, **self._compute_scores(list(rows), target, selection)}
            for target, signal in enumerate(self._kind.targets)
            for label, selection in selections
            if self._sums[list(rows), 0, target, selection].any()
        ]

    def _summarize_series(self, values: Array, target: int, capacity_kw: float) -> tuple[float, float]:
        """Return the mean, and the value that errors are divided by."""
        if self._kind.angles[target]:
            return float(np.angle(np.exp(1j * np.radians(values)).mean(), deg=True)), MAX_ANGLE_ERROR_DEGREES
        if self._kind.targets[target] == "power":
            return values.mean(), values.max() if np.isnan(capacity_kw) else capacity_kw
        return values.mean(), np.ptp(values)

    @np.errstate(invalid="ignore", divide="ignore")
    def _compute_scores(self, rows: list[int], target: int, leads: slice) -> dict[str, float]:
        counts, errors, absolute, squared, persistence, climatology = self._sums[rows, :, target, leads].sum(-1).T
        normalizers = self._normalizers[rows, target, 0]
        normalized_count = counts[np.isfinite(normalizers)].sum()
        scores = {
            "rmse": np.sqrt(squared.sum() / counts.sum()),
            "bias": errors.sum() / counts.sum(),
            "nmae": np.nansum(absolute / normalizers) / normalized_count,
            "nrmse": np.sqrt(np.nansum(squared / normalizers**2) / normalized_count),
            "skill_persistence": 1 - np.sqrt(squared.sum() / persistence.sum()),
            "skill_climatology": 1 - np.sqrt(squared.sum() / climatology.sum()),
        }
        return {name: float(score) if np.isfinite(score) else np.nan for name, score in scores.items()}


class RampScorer:
    """Accumulates Brier scores. Climatology is the frequency of ramps in each stream, at each lead."""

    def __init__(self, kind: Kind, actuals: Actuals, ramp: RampDefinition, row_count: int) -> None:
        self._kind, self._actuals, self._ramp = kind, actuals, ramp
        # [rows, 4, directions, leads]: the count, then the sums of outcomes, probabilities and squared errors.
        self._sums = np.zeros((row_count, 4, len(DIRECTIONS), kind.horizon))

    def add_forecasts(self, forecasts: Forecasts) -> None:
        probabilities = compute_ramp_probabilities(self._kind, forecasts, self._ramp)
        starts_kw = self._actuals.get_values(forecasts, self._ramp.get_start_leads(self._kind.horizon))
        changes_kw = (self._actuals.get_values(forecasts) - starts_kw)[:, POWER]
        outcomes = np.stack([changes_kw, -changes_kw], 1) >= self._ramp.compute_sizes(forecasts)[:, None, None]
        is_valid = np.isfinite(probabilities) & np.isfinite(changes_kw[:, None])
        terms = np.stack([is_valid, outcomes, probabilities, (probabilities - outcomes) ** 2], 1)
        np.add.at(self._sums, forecasts.rows, np.where(is_valid[:, None], terms, 0))

    def build_rows(self, rows: Sequence[int]) -> list[ScoreRow]:
        """Return a table row for each direction, pooled over the leads and the streams `rows`."""
        table: list[ScoreRow] = []
        for index, direction in enumerate(DIRECTIONS):
            counts, outcomes, probabilities, squared_errors = self._sums[list(rows), :, index].swapaxes(0, 1)
            if count := counts.sum():
                climatology = (outcomes * (1 - outcomes / np.maximum(counts, 1))).sum()
                scores = {
                    "frequency": outcomes.sum() / count,
                    "mean_probability": probabilities.sum() / count,
                    "brier": squared_errors.sum() / count,
                    "skill_climatology": 1 - squared_errors.sum() / climatology if climatology else np.nan,
                }
                table.append({"direction": direction} | {name: float(score) for name, score in scores.items()})
        return table
