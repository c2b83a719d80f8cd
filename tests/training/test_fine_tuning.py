import numpy as np
import pytest
import torch

from streamer.config.groups import ModelSettings
from streamer.engine.resampler import Resampler
from streamer.kinds.wind.training import WindTraining
from streamer.networks.architecture import FeatureLayout, Inputs
from streamer.networks.model import Model
from streamer.training import fine_tuning
from streamer.training.examples import build_examples
from streamer.training.fine_tuning import fine_tune, split_history
from streamer.training.history import build_series
from streamer.training.promotion import average_by_period, should_promote
from streamer.training.strategy import Candidates
from tests.support.sites import STEPS, assert_same, feed_readings, make_engine, make_periodic_wind, make_site

NO_CENTRES = np.zeros((0, 0))


def make_settings(name, **options):
    return ModelSettings(kind=name, step=f"{STEPS[name]}s", **options)


def make_series(kind, table):
    resampler = Resampler(kind.signals, kind.step)
    resampler.add_readings(table.iter_readings("a"))
    (series,) = build_series(kind, resampler.drain_slots(), {0: np.zeros(0)})
    return series


def run_fine_tuning(name, table, trained_until=0, steps=40, stream_count=1, **options):
    settings = make_settings(name, **options)
    kind, strategy = settings.make_kind(), settings.create_training_strategy()
    series = [make_series(kind, table)] * stream_count
    return fine_tune(kind, strategy, series, settings.load_model(), trained_until, NO_CENTRES, 0, steps)


@pytest.mark.parametrize("arrangement", ["shared", "per-cluster"])
def test_a_better_network_is_adopted(arrangement):
    table = make_periodic_wind(1500)
    outcome = run_fine_tuning("wind", table, arrangement=arrangement, steps=150)
    assert (outcome.verdict, outcome.report["arrangement"]) == ("adopted", arrangement)
    assert outcome.trained_until <= table.times[1200]
    model = make_settings("wind").load_model(outcome.weights, 1)
    assert len(model.members) == (1 if arrangement == "shared" else outcome.report["clusters"])
    assert np.isfinite(feed_readings(make_engine("wind", model), table.iter_readings("a")).values).all()


def test_held_out_loss_selects_the_arrangement_and_the_seed_reproduces_the_run():
    outcome = run_fine_tuning("wind", make_periodic_wind(1000))
    assert outcome.report["arrangement"] == min(("shared", "per-cluster"), key=outcome.report["losses"].get)
    assert run_fine_tuning("wind", make_periodic_wind(1000)).weights == outcome.weights


def test_a_network_that_is_worse_on_later_slots_is_rejected(monkeypatch):
    monkeypatch.setattr(WindTraining, "learning_rate", 1)
    monkeypatch.setattr(WindTraining, "weight_decay", 0)
    outcome = run_fine_tuning("wind", make_site("wind", 600))
    losses = outcome.report["losses"]
    assert (outcome.verdict, outcome.weights) == ("rejected", b"")
    assert min(losses["shared"], losses["per-cluster"]) > losses["current"]


def test_slots_that_the_current_model_trained_on_are_not_held_out():
    table = make_periodic_wind(1000)
    assert run_fine_tuning("wind", table, table.times[-50], steps=1).report["held_out"] == 49
    assert run_fine_tuning("wind", table, table.times[-5], steps=1).verdict == "skipped"


def test_many_streams_do_not_make_up_for_few_held_out_slots():
    table = make_periodic_wind(300)
    assert run_fine_tuning("wind", table, table.times[-5], steps=1, stream_count=12).verdict == "skipped"


def test_a_fleet_is_compared_over_periods_of_time(monkeypatch):
    """Grouped by stream, six identical streams would give six identical losses, and a standard error of zero."""
    compared = []
    monkeypatch.setattr(fine_tuning, "should_promote", lambda current, candidate: compared.append(current))
    for stream_count in (1, 6):
        run_fine_tuning("wind", make_periodic_wind(400), steps=1, stream_count=stream_count, arrangement="shared")
    single_losses, fleet_losses = compared
    assert single_losses.std() > 0.01
    np.testing.assert_allclose(fleet_losses, single_losses, rtol=1e-3)


def test_a_gain_in_one_period_does_not_promote_a_fleet():
    slots = np.tile(np.arange(60), 6)
    current, candidate = np.ones(len(slots)), np.where(slots < 10, 0.4, 1.1)
    assert candidate.mean() < current.mean()
    assert not should_promote(average_by_period(current, slots), average_by_period(candidate, slots))
    assert should_promote(average_by_period(current, slots), average_by_period(current - 0.01, slots))


def test_training_targets_end_before_the_held_out_origins():
    kind = make_settings("wind").make_kind()
    series = [make_series(kind, make_site("wind", count)) for count in (300, 200)]
    split = split_history(kind, WindTraining(), series, 0, np.random.default_rng(0))
    assert split.training.origin_slots.max() + kind.horizon == split.held_out.origin_slots.min()


def test_a_run_that_diverges_fails(monkeypatch):
    monkeypatch.setattr(WindTraining, "learning_rate", np.inf)
    outcome = run_fine_tuning("wind", make_periodic_wind(600), steps=5)
    assert (outcome.verdict, outcome.weights) == ("failed", b"")


def test_a_diverged_member_fails_the_run_even_if_no_held_out_window_reaches_it(monkeypatch):
    train_candidates = WindTraining.train_candidates

    def add_diverged_member(strategy, task, tuner):
        (member,) = train_candidates(strategy, task, tuner).models["shared"].members
        weights = member.weights | {"head.last.bias": member.weights["head.last.bias"] * np.nan}
        diverged = strategy.network.create_member(FeatureLayout.from_kind(task.kind), weights)
        centres = np.array([[0] * 30, [1000] * 30], np.float32)
        return Candidates({"per-cluster": Model([member, diverged], centres)}, {})

    monkeypatch.setattr(WindTraining, "train_candidates", add_diverged_member)
    outcome = run_fine_tuning("wind", make_periodic_wind(1000), arrangement="shared")
    assert outcome.report["losses"]["per-cluster"] < outcome.report["losses"]["current"]
    assert outcome.verdict == "failed"


def test_power_selects_the_most_informative_inputs():
    table = make_site("power", 3000)
    table.values["pressure"] = 1000 + table.values["power"] / 100
    assert run_fine_tuning("power", table, steps=1).report["inputs"] == ["pressure", "wind_speed"]


def test_an_input_that_was_not_selected_has_no_effect():
    settings = make_settings("power")
    kind, model, strategy = settings.make_kind(), settings.load_model(), settings.create_training_strategy()
    series = make_series(kind, make_site("power", 100))

    def predict_last_origin():
        examples = build_examples(kind, series, np.array([99]), strategy.build_auxiliary_targets)
        inputs = Inputs(*(tensor.numpy() for tensor in examples.inputs))
        return examples.window, model.predict(inputs, examples.cluster_window.numpy(), 24)

    window, forecast = predict_last_origin()
    series.channels[3:5] += np.random.default_rng(0).normal(size=(2, 100))
    changed_window, changed_forecast = predict_last_origin()
    assert not torch.equal(window, changed_window)
    assert np.array_equal(forecast, changed_forecast)


@pytest.mark.parametrize("name", ["wind", "power"])
def test_examples_have_the_features_that_are_served(name):
    settings, table, served_contexts = make_settings(name), make_site(name, 120), []
    table.values["wind_speed"] /= 2  # serving would mask its largest gusts as bursts
    kind, model, strategy = settings.make_kind(), settings.load_model(), settings.create_training_strategy()

    def record_context(features, horizon):
        served_contexts.append(features.context)
        return model(features, horizon)

    record_context.version = 0
    feed_readings(make_engine(name, record_context), table.iter_readings("a"))
    examples = build_examples(kind, make_series(kind, table), np.arange(120), strategy.build_auxiliary_targets)
    assert_same(examples.context.numpy(), np.concatenate(served_contexts))
