"""Lu's experiment: input selection by mutual information, weather forecasts, and the residual BiLSTM."""

from functools import partial

import torch
from torch import Tensor

from streamer.core.signals import SIGNALS
from streamer.engine.kind import Kind
from streamer.evaluation.studies import plots
from streamer.evaluation.studies.networks import CnnRegressor, LstmRegressor, build_residual_bilstm, build_weather_lstm
from streamer.evaluation.studies.results import ModelRun, ResultRow, StudyResult, compare_models, run_persistence
from streamer.evaluation.studies.series import SignalSeries
from streamer.evaluation.studies.split import (
    MIN_TEST_WINDOWS,
    MIN_TRAINING_WINDOWS,
    TrainTestSplit,
    WindowDataset,
    split_series,
)
from streamer.evaluation.studies.trainer import NetworkFactory, StudyTrainer
from streamer.kinds.power.features import WEATHER
from streamer.training.selection import compute_mutual_information, select_inputs

TEST_FRACTION = 0.2
WIDTH = 32
DEPTH = 2
FIRST_STAGE_WIDTH = 16
FIRST_STAGE_STEP_FRACTION = 0.6  # of the training steps, for each first-stage network


def run_study(kind: Kind, series: dict[str, SignalSeries], trainer: StudyTrainer) -> StudyResult:
    split = split_series(series["power"], kind.window, TEST_FRACTION)
    weather_splits = _split_weather(series, split)
    selected, ranking = _rank_inputs(weather_splits, split.training_series)

    trainer.reset_progress(model_count=3 + FIRST_STAGE_STEP_FRACTION * len(selected))
    first_stages = [_FirstStage(weather_splits[signal], trainer) for signal in selected]
    models = _run_second_stage(split, first_stages, trainer) | {"persistence": run_persistence(split)}
    comparison = compare_models(models, split, ["rmse", "mae"])

    figure, panels = plots.create_panels(2 if ranking else 1)
    if ranking:
        plots.draw_ranking(panels[0], ranking)
    plots.draw_comparison(panels[-1], comparison, "rmse", "RMSE (kW)")
    tables = {
        "Normalised mutual information with power": ranking,
        "First stage, one step ahead": [row for stage in first_stages for row in stage.compare_with_persistence()],
        f"Power one step ahead, from {', '.join(['power', *selected]) if selected else 'power alone'} (kW)": comparison,
    }
    return StudyResult(split, tables, {"results": figure, "forecasts": plots.plot_forecasts(models, split)})


def _split_weather(series: dict[str, SignalSeries], power: TrainTestSplit) -> dict[str, TrainTestSplit]:
    """Split each weather signal at the same slots as power."""
    first_slot = power.series.slots[0]
    return {
        signal: TrainTestSplit(weather.select(weather.slots >= first_slot), power.window_length, power.first_test_slot)
        for signal in WEATHER
        if (weather := series.get(signal)) and weather.slots[-1] >= first_slot
    }


def _rank_inputs(weather: dict[str, TrainTestSplit], power: SignalSeries) -> tuple[list[str], list[ResultRow]]:
    """Return the selected signals, and a table of all signals by their mutual information with `power`."""
    information = {
        signal: compute_mutual_information(power.values, split.series.get_values(power.slots))
        for signal, split in weather.items()
    }
    usable = {signal: information[signal] for signal in weather if weather[signal].train.size >= MIN_TRAINING_WINDOWS}
    selected = select_inputs(usable, len(power.slots))
    return selected, [
        {"input": signal, "information": information[signal], "kept": "yes" if signal in selected else "no"}
        for signal in sorted(information, key=information.__getitem__, reverse=True)
    ]


class _FirstStage:
    """Forecasts one weather signal from its own history, with a network for each seed."""

    def __init__(self, split: TrainTestSplit, trainer: StudyTrainer) -> None:
        self.split = split
        self.scaler = split.scaler
        factory = partial(build_weather_lstm, self.scaler.channel_count, FIRST_STAGE_WIDTH)
        windows, targets = self.scaler.encode(split.train.windows), self.scaler.encode(split.train.targets)
        self.networks = []
        for seed in trainer.seeds:
            indexes = trainer.sample_indexes(len(windows), seed, FIRST_STAGE_STEP_FRACTION)
            self.networks.append(trainer.fit(factory, windows, targets, indexes, seed))

    def build_inputs(self, dataset: WindowDataset, seed: int) -> Tensor:
        """Return the forecast for each example, repeated along its window: [N, length, channels], 0 after a gap."""
        length = self.split.window_length
        windows = self.scaler.encode(self.split.series.get_windows(dataset.slots, length))
        forecast = self.networks[seed].predict(windows.nan_to_num()) * windows.isfinite().all(1)
        return forecast[:, None].expand(-1, length, -1)

    def compare_with_persistence(self) -> list[ResultRow]:
        if self.split.test.size < MIN_TEST_WINDOWS:
            return []
        test_windows = self.scaler.encode(self.split.test.windows)
        models = {
            "three-layer LSTM": [ModelRun.from_network(fitted, test_windows, self.scaler) for fitted in self.networks],
            "persistence": run_persistence(self.split),
        }
        signal = self.split.series.signal
        label = f"{signal} ({SIGNALS[signal].unit})"
        return [{"input": label} | row for row in compare_models(models, self.split, ["mae"])]


def _run_second_stage(
    split: TrainTestSplit, first_stages: list[_FirstStage], trainer: StudyTrainer
) -> dict[str, list[ModelRun]]:
    """Train and test three networks on the same inputs: past power, and the first stage's forecasts."""
    scaler = split.scaler
    input_size = 1 + sum(stage.scaler.channel_count for stage in first_stages)
    factories: dict[str, NetworkFactory] = {
        "residual BiLSTM": partial(build_residual_bilstm, input_size, WIDTH, DEPTH),
        "BiLSTM": partial(LstmRegressor, input_size, WIDTH, DEPTH, bidirectional=True),
        "CNN": partial(CnnRegressor, input_size, WIDTH, split.window_length),
    }

    def build_windows(dataset: WindowDataset, seed: int) -> Tensor:
        weather = [stage.build_inputs(dataset, seed) for stage in first_stages]
        return torch.cat([scaler.encode(dataset.windows), *weather], 2)

    targets = scaler.encode(split.train.targets)
    models: dict[str, list[ModelRun]] = {name: [] for name in factories}
    for seed in trainer.seeds:
        windows, test_windows = build_windows(split.train, seed), build_windows(split.test, seed)
        indexes = trainer.sample_indexes(len(windows), seed)
        for name, factory in factories.items():
            fitted = trainer.fit(factory, windows, targets, indexes, seed)
            models[name].append(ModelRun.from_network(fitted, test_windows, scaler))
    return models
