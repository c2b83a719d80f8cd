"""Forecasts of a test set, and their metrics."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from torch import Tensor

from streamer.core.signals import SIGNALS, wrap_degrees
from streamer.engine.error_sums import ErrorSums
from streamer.engine.kind import Array
from streamer.evaluation.studies.split import SignalScaler, TrainTestSplit
from streamer.evaluation.studies.trainer import FittedNetwork, NetworkFactory, StudyTrainer

type ResultRow = dict[str, object]


class ModelRun(NamedTuple):
    """One model with one seed. The last two fields are None for a model that is not a network."""

    forecast: Array  # [N], for the test set
    training_s: float | None = None
    parameter_count: int | None = None

    @classmethod
    def from_network(cls, fitted: FittedNetwork, test_windows: Tensor, scaler: SignalScaler) -> ModelRun:
        return cls(scaler.decode(fitted.predict(test_windows)), fitted.training_s, fitted.parameter_count)


class StudyResult(NamedTuple):
    split: TrainTestSplit
    tables: dict[str, list[ResultRow]]  # by title
    figures: dict[str, Figure]  # by file name stem


def run_persistence(split: TrainTestSplit) -> list[ModelRun]:
    return [ModelRun(split.test.windows[:, -1])]


def run_univariate_network(
    trainer: StudyTrainer, factory: NetworkFactory, split: TrainTestSplit, window_length: int | None = None
) -> list[ModelRun]:
    """Train and test a network with each seed, on the last `window_length` slots of each window (default: all)."""
    scaler, length = split.scaler, window_length or split.window_length
    windows, test_windows = (scaler.encode(dataset.windows[:, -length:]) for dataset in (split.train, split.test))
    targets = scaler.encode(split.train.targets)
    runs = []
    for seed in trainer.seeds:
        fitted = trainer.fit(factory, windows, targets, trainer.sample_indexes(len(windows), seed), seed)
        runs.append(ModelRun.from_network(fitted, test_windows, scaler))
    return runs


def summarize_runs(runs: list[ModelRun], split: TrainTestSplit, metrics: Sequence[str]) -> ResultRow:
    """Return the mean of each of `metrics` over the seeds, and the range of the first."""
    scores = [_score_forecast(run.forecast, split) for run in runs]
    values = {metric: [score[metric] for score in scores] for metric in metrics}
    primary, *others = metrics
    row: ResultRow = {primary: float(np.mean(values[primary]))}
    if len(runs) > 1:
        row |= {"lowest": min(values[primary]), "highest": max(values[primary])}
    row |= {metric: float(np.mean(values[metric])) for metric in others}
    if runs[0].parameter_count:
        training_s = sum(run.training_s or 0 for run in runs) / len(runs)
        row |= {"training_s": round(training_s, 2), "weights": runs[0].parameter_count}
    return row


def compare_models(models: dict[str, list[ModelRun]], split: TrainTestSplit, metrics: Sequence[str]) -> list[ResultRow]:
    return [{"model": name} | summarize_runs(runs, split, metrics) for name, runs in models.items()]


def _score_forecast(forecast: Array, split: TrainTestSplit) -> dict[str, float]:
    errors = forecast - split.test.targets
    if SIGNALS[split.series.signal].angle:
        errors = wrap_degrees(errors)
    errors = errors.reshape(-1, 1, 1, 1, 1)  # one target, origin and lead; it is broadcast to every forecaster
    sums = ErrorSums.create_empty(target_count=1, horizon=1)
    sums.add(errors, is_valid=np.ones_like(errors), is_covered=np.zeros_like(errors))
    metrics = sums.compute_metrics()
    rmse, mae = metrics.rmse.item(0), metrics.mae.item(0)
    with np.errstate(invalid="ignore", divide="ignore"):  # NaN for a constant series
        correlation = float(np.corrcoef(forecast, split.test.targets)[0, 1])
    return {"mse": rmse**2, "rmse": rmse, "mae": mae, "correlation": correlation}
