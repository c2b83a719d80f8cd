"""Chen's experiment: a sweep of the window length, the choice of K, and LSTMs with and without clusters."""

from functools import partial
from typing import cast

import numpy as np
import torch
from matplotlib.figure import Figure

from streamer.engine.kind import Kind
from streamer.engine.regimes import find_nearest_centres
from streamer.evaluation.studies import plots
from streamer.evaluation.studies.networks import LstmRegressor
from streamer.evaluation.studies.results import (
    ModelRun,
    ResultRow,
    StudyResult,
    compare_models,
    run_persistence,
    run_univariate_network,
    summarize_runs,
)
from streamer.evaluation.studies.series import SignalSeries
from streamer.evaluation.studies.split import TrainTestSplit, split_series
from streamer.evaluation.studies.trainer import StudyTrainer
from streamer.training.clusters import choose_clusters

TEST_FRACTION = 5 / 24
WINDOW_LENGTHS = (10, 20, 30, 60, 90, 120)
ROUND_COUNT = 25
_build_network = partial(LstmRegressor, 1, width=16)


def run_study(kind: Kind, series: dict[str, SignalSeries], trainer: StudyTrainer) -> StudyResult:
    split = split_series(series["wind_speed"], kind.window, TEST_FRACTION)
    sweep_split = _make_sweep_split(split)
    lengths = [length for length in WINDOW_LENGTHS if length <= sweep_split.window_length]
    trainer.reset_progress(model_count=len(lengths) + 4)
    sweep_runs = {length: run_univariate_network(trainer, _build_network, sweep_split, length) for length in lengths}
    sweep = [{"window": length} | summarize_runs(runs, sweep_split, ["mse"]) for length, runs in sweep_runs.items()]
    persistence = {"window": "persistence"} | summarize_runs(run_persistence(sweep_split), sweep_split, ["mse"])

    experiment = _ClusterExperiment(split, trainer)
    cluster_scores = experiment.list_scores()
    models = {
        "plain LSTM": run_univariate_network(trainer, _build_network, split),
        "shared": [experiment.run_shared_network(seed, round_count=1) for seed in trainer.seeds],
        f"shared, {ROUND_COUNT} rounds": [experiment.run_shared_network(seed, ROUND_COUNT) for seed in trainer.seeds],
        "per-cluster": [experiment.run_cluster_networks(seed) for seed in trainer.seeds],
        "persistence": run_persistence(split),
    }
    comparison = compare_models(models, split, ["mse", "mae"])

    tables = {
        "Plain LSTM by window (MSE in m²/s²)": [*sweep, persistence],
        "Calinski-Harabasz score by number of clusters": cluster_scores,
        f"Wind speed one step ahead, from a window of {kind.window} (MSE in m²/s², MAE in m/s)": comparison,
    }
    figure = _plot_results(sweep, cast(float, persistence["mse"]), cluster_scores, comparison)
    return StudyResult(split, tables, {"results": figure, "forecasts": plots.plot_forecasts(models, split)})


def _plot_results(
    sweep: list[ResultRow], persistence_mse: float, cluster_scores: list[ResultRow], comparison: list[ResultRow]
) -> Figure:
    figure, (error_axes, time_axes, cluster_axes, comparison_axes) = plots.create_panels(4)
    plots.draw_curve(error_axes, sweep, "window", "mse", title="Error by window", xlabel="slots", ylabel="MSE (m²/s²)")
    error_axes.axhline(persistence_mse, color="grey", linestyle="--", label="persistence")
    error_axes.legend()
    times = [{key: row[key] for key in ("window", "training_s")} for row in sweep]
    plots.draw_curve(time_axes, times, "window", "training_s", title="Training time", xlabel="slots", ylabel="CPU s")
    plots.draw_curve(cluster_axes, cluster_scores, "K", "score", title="Calinski-Harabasz score", xlabel="K")
    plots.draw_comparison(comparison_axes, comparison, "mse", "MSE (m²/s²)")
    return figure


def _make_sweep_split(split: TrainTestSplit) -> TrainTestSplit:
    """Return the split with the longest window that keeps half the examples. All lengths in the sweep share it."""
    candidates = (TrainTestSplit(split.series, length, split.first_test_slot) for length in reversed(WINDOW_LENGTHS))
    return next(
        candidate
        for candidate in candidates
        if 2 * candidate.train.size >= split.train.size and 2 * candidate.test.size >= split.test.size
    )


class _ClusterExperiment:
    """Trains on the same examples as the plain LSTM, sorted or partitioned by cluster."""

    def __init__(self, split: TrainTestSplit, trainer: StudyTrainer) -> None:
        self.trainer = trainer
        self.scaler = split.scaler
        self.windows = self.scaler.encode(split.train.windows)
        self.targets = self.scaler.encode(split.train.targets)
        self.test_windows = self.scaler.encode(split.test.windows)
        points = self.windows[..., 0].numpy()
        self.centres, self.scores = choose_clusters(points, seed=0)
        self.labels = find_nearest_centres(points, self.centres)

    def list_scores(self) -> list[ResultRow]:
        best = max(self.scores, key=self.scores.__getitem__, default=None)
        return [
            {"K": cluster_count, "score": score, "chosen": "yes" if cluster_count == best else ""}
            for cluster_count, score in self.scores.items()
        ]

    def run_shared_network(self, seed: int, round_count: int) -> ModelRun:
        """Train one network on the clusters in sequence, `round_count` times."""
        # The paper gives no order, and training is biased to the last cluster, so each seed has its own.
        ranks = np.random.default_rng(seed).permutation(len(self.centres))[self.labels]
        rounds = np.array_split(self.trainer.sample_indexes(len(self.windows), seed), round_count)
        indexes = np.concatenate([part[np.argsort(ranks[part], kind="stable")] for part in rounds])
        fitted = self.trainer.fit(_build_network, self.windows, self.targets, indexes, seed)
        return ModelRun.from_network(fitted, self.test_windows, self.scaler)

    def run_cluster_networks(self, seed: int) -> ModelRun:
        """Train one network for each cluster, and route each test window to its nearest cluster's."""
        indexes = self.trainer.sample_indexes(len(self.windows), seed)
        sampled_labels = np.unique(self.labels[indexes])  # a small cluster may not be sampled, and gets no network
        networks = [
            self.trainer.fit(_build_network, self.windows, self.targets, indexes[self.labels[indexes] == label], seed)
            for label in sampled_labels
        ]
        nearest = find_nearest_centres(self.test_windows[..., 0].numpy(), self.centres[sampled_labels])
        outputs = torch.stack([network.predict(self.test_windows) for network in networks])
        return ModelRun(
            forecast=self.scaler.decode(outputs[torch.from_numpy(nearest), torch.arange(len(nearest))]),
            training_s=sum(network.training_s for network in networks),
            parameter_count=sum(network.parameter_count for network in networks),
        )
