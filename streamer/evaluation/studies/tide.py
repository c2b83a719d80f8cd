"""The experiment of Huang et al.: harmonic analysis, an LSTM and the CNN-BiLSTM on the last hours of a year."""

from functools import partial

from streamer.engine.kind import Kind
from streamer.evaluation.studies import plots
from streamer.evaluation.studies.networks import LstmRegressor, build_cnn_bilstm
from streamer.evaluation.studies.results import (
    ModelRun,
    StudyResult,
    compare_models,
    run_persistence,
    run_univariate_network,
)
from streamer.evaluation.studies.series import SignalSeries
from streamer.evaluation.studies.split import split_series
from streamer.evaluation.studies.trainer import StudyTrainer
from streamer.kinds.tide.features import Tide
from streamer.kinds.tide.harmonics import Analysis

TOTAL_SLOTS = 8760
TEST_SLOTS = 300
WIDTH = 32


def run_study(kind: Kind, series: dict[str, SignalSeries], trainer: StudyTrainer) -> StudyResult:
    assert isinstance(kind, Tide)
    split = split_series(series["level"], kind.window, TEST_SLOTS / TOTAL_SLOTS, max_slots=TOTAL_SLOTS)
    analysis = Analysis(kind.step, kind.latitude)
    analysis.add_levels(split.training_series.times, split.training_series.values)

    trainer.reset_progress(model_count=2)
    models = {
        "CNN-BiLSTM": run_univariate_network(trainer, partial(build_cnn_bilstm, 1, WIDTH), split),
        "LSTM": run_univariate_network(trainer, partial(LstmRegressor, 1, WIDTH), split),
        "harmonic analysis": [ModelRun(analysis.fit(split.test.times[0])(split.test.times))],
        "persistence": run_persistence(split),
    }
    comparison = compare_models(models, split, ["rmse", "mae", "correlation"])

    figure, (axes,) = plots.create_panels(1)
    plots.draw_comparison(axes, comparison, "rmse", "RMSE (m)")
    title = "Level (m). The networks and persistence forecast one step ahead; harmonic analysis uses no recent reading"
    return StudyResult(
        split, {title: comparison}, {"results": figure, "forecasts": plots.plot_forecasts(models, split)}
    )
