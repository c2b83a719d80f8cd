"""Renders a backtest as one self-contained HTML file."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from streamer.core.signals import SIGNALS
from streamer.engine.error_sums import BLEND_INDEX, FORECASTERS
from streamer.engine.forecasts import Forecasts
from streamer.engine.kind import Array
from streamer.evaluation.backtest import Backtest
from streamer.evaluation.scoring import BacktestScorer, ScoreRow
from streamer.rendering import charts
from streamer.rendering.html import render_template

SAMPLE_WINDOW_HORIZONS = 8  # length of the window in which forecasts are drawn, one per horizon
MIN_SAMPLE_WINDOW_SLOTS = 80
MAX_WEIGHT_POINTS = 300

type Tables = Mapping[str, Sequence[Mapping[str, object]]]  # rows by title


class SignalSection(NamedTuple):
    name: str
    unit: str
    overall: ScoreRow | None  # the blend over all leads; None if no forecast could be scored
    forecast_chart_url: str
    error_chart_url: str
    coverage_chart_url: str


class BacktestReport:
    """Keeps only the forecasts and weights that it draws, however long the backtest. It draws one stream."""

    def __init__(self, backtest: Backtest, scorer: BacktestScorer) -> None:
        self._backtest = backtest
        self._scorer = scorer
        self._kind = backtest.kind
        self._times = scorer.slots * self._kind.step
        self._forecast_count = 0
        self._weight_stride = 1 + len(self._times) // MAX_WEIGHT_POINTS
        self._weight_times: list[float] = []
        self._weights: list[Array] = []
        self._sample_windows = [self._select_sample_window(actuals) for actuals in scorer.actuals]
        self._fans: list[list[charts.ForecastFan]] = [[] for _ in self._kind.targets]

    def add_forecasts(self, forecasts: Forecasts) -> None:
        forecasts = forecasts.select(forecasts.rows == self._scorer.sample_row)
        is_sampled = (self._forecast_count + np.arange(len(forecasts))) % self._weight_stride == 0
        self._forecast_count += len(forecasts)
        self._weight_times.extend(forecasts.origins[is_sampled])
        self._weights.extend(forecasts.weights[is_sampled])
        for target, window in enumerate(self._sample_windows):
            drawn_origins = self._times[window[: -1 : self._kind.horizon]]
            for index in np.flatnonzero(np.isin(forecasts.origins, drawn_origins)).tolist():
                self._fans[target].append(charts.ForecastFan.from_forecasts(forecasts, index, target, self._kind.step))

    def render_html(self, file_name: str, tables: Tables) -> bytes:
        return render_template(
            "evaluation/report.html",
            file_name=file_name,
            kind=self._kind,
            times=self._times,
            sections=[self._build_section(target) for target, window in enumerate(self._sample_windows) if len(window)],
            weights_chart_url=self._draw_weights() if len(self._weights) > 1 else None,
            tables=tables,
        )

    def _select_sample_window(self, actuals: Array) -> Array:
        """Return the indices of the valid `actuals` in the latest of the windows that have the fewest gaps."""
        valid_indices = np.flatnonzero(np.isfinite(actuals))
        if not len(valid_indices):
            return valid_indices
        slots = self._scorer.slots[valid_indices]
        window_slots = max(SAMPLE_WINDOW_HORIZONS * self._kind.horizon, MIN_SAMPLE_WINDOW_SLOTS)
        starts = np.searchsorted(slots, slots - window_slots)
        valid_counts = np.arange(len(slots)) - starts
        end = np.flatnonzero(valid_counts == valid_counts.max())[-1]
        return valid_indices[starts[end] : end + 1]

    def _build_section(self, target: int) -> SignalSection:
        name = self._kind.targets[target]
        unit = SIGNALS[name].unit
        metrics = self._scorer.error_sums.compute_metrics()
        rmse = dict(zip(FORECASTERS, metrics.rmse[target], strict=True))
        if self._backtest.engine.forecaster.network is None:
            del rmse["network"]
        pooled_rows = self._scorer.build_rows(leads=[])
        return SignalSection(
            name=name,
            unit=unit,
            overall=next((row for row in pooled_rows if row["signal"] == name and row["expert"] == "blend"), None),
            forecast_chart_url=self._draw_sample_window(target),
            error_chart_url=charts.draw_error_chart(f"RMSE, {unit}", rmse),
            coverage_chart_url=charts.draw_coverage_chart(metrics.coverage[target, BLEND_INDEX]),
        )

    def _draw_sample_window(self, target: int) -> str:
        window = self._sample_windows[target]
        slots = self._scorer.slots[window]
        times = np.arange(slots[0], slots[-1] + 1) * self._kind.step
        actuals = np.full(len(times), np.nan)  # NaN breaks the line at a gap
        actuals[slots - slots[0]] = self._scorer.actuals[target, window]
        return charts.draw_forecast_chart(self._kind.targets[target], times, actuals, self._fans[target])

    def _draw_weights(self) -> str:
        adoption_times = np.array([run["time"] for run in self._backtest.runs if run["verdict"] == "adopted"])
        return charts.draw_weights_chart(np.array(self._weight_times), np.array(self._weights), adoption_times)
