"""Each component of the engine is stored and restored independently."""

from functools import cache

import msgspec
import numpy as np
import pytest

from streamer.engine.state import StateMismatchError
from tests.support.sites import STEPS, assert_same_forecasts, feed_readings, make_engine, make_site

HORIZON_INDEPENDENT = {"resampler", "windows", "streams", "outliers", "regimes", "training_schedule", "covariates"}
COMPONENTS = sorted(HORIZON_INDEPENDENT | {"pending", "linear", "ensemble", "calibration", "scores", "slot_tails"})
STORED_SLOTS = 95  # ends on a completed block for every kind
ASSETS = ["a", "b"]

every_kind = pytest.mark.parametrize("kind", STEPS)
every_component = pytest.mark.parametrize("name", COMPONENTS)


@cache
def make_readings(kind, start, stop):
    streams = (list(make_site(kind, 125, seed).iter_readings(asset)) for seed, asset in enumerate(ASSETS))
    return [reading for readings in streams for reading in readings[start:stop]]


def copy_state(state):
    return {field: array.copy() for field, array in state.items()}


def export_states(engine):
    return {name: copy_state(component.export_state()) for name, component in engine.components.items()}


def make_warm_engine(kind):
    engine = make_engine(kind, None)
    feed_readings(engine, make_readings(kind, 0, STORED_SLOTS))
    return engine


@cache
def get_stored_states(kind):
    return export_states(make_warm_engine(kind))


def restore_engine(kind, names, **options):
    engine = make_engine(kind, None, **options)
    for name in names:
        engine.components[name].restore_state(copy_state(get_stored_states(kind)[name]))
    engine.resampler.register_assets(ASSETS)
    engine.finish_restore()
    return engine


def assert_keeps_forecasting(engine):
    engine.update_completed_blocks()
    assert (engine.get_regimes(engine.get_started_rows()) >= 0).all()
    forecasts = feed_readings(engine, make_readings(engine.kind.name, STORED_SLOTS, None))
    assert set(forecasts.rows.tolist()) == {0, 1}
    assert np.isfinite(forecasts.values).all()


@every_kind
def test_a_restored_engine_forecasts_like_an_uninterrupted_one(kind):
    uninterrupted, restored = make_warm_engine(kind), restore_engine(kind, COMPONENTS)
    assert sorted(uninterrupted.components) == COMPONENTS
    readings = make_readings(kind, STORED_SLOTS, None)
    actual, expected = feed_readings(restored, readings), feed_readings(uninterrupted, readings)
    assert_same_forecasts(actual.values, expected.values, restored.kind.targets, 1e-5)
    assert actual.regimes.tolist() == expected.regimes.tolist()


@every_kind
@every_component
def test_a_component_restores_alone(kind, name):
    engine = restore_engine(kind, [name])
    actual, expected = engine.components[name].export_state(), get_stored_states(kind)[name]
    if name == "resampler":  # decoding turns integers into equal floats, so the bytes differ
        actual, expected = (msgspec.msgpack.decode(state["msgpack"].tobytes()) for state in (actual, expected))
    np.testing.assert_equal(actual, expected)
    assert_keeps_forecasting(engine)


@every_kind
@every_component
def test_the_engine_runs_without_any_one_components_state(kind, name):
    assert_keeps_forecasting(restore_engine(kind, set(COMPONENTS) - {name}))


@pytest.mark.parametrize("kind", ["power", "tide"])
@every_component
def test_a_malformed_array_leaves_the_component_unchanged(kind, name):
    component, stored = make_engine(kind, None).components[name], get_stored_states(kind)[name]
    initial = copy_state(component.export_state())
    for field in stored:
        with pytest.raises(StateMismatchError, match=field):
            component.restore_state(copy_state(stored) | {field: np.zeros((2, 7, 7, 7, 7))})
        np.testing.assert_equal(component.export_state(), initial)


@every_kind
def test_a_new_horizon_loses_only_the_components_that_depend_on_it(kind):
    engine = restore_engine(kind, HORIZON_INDEPENDENT, horizon=7)
    for name in set(COMPONENTS) - HORIZON_INDEPENDENT:
        with pytest.raises(StateMismatchError):
            engine.components[name].restore_state(copy_state(get_stored_states(kind)[name]))
    assert engine.recompute_forecasts(np.arange(2)).valid_counts.tolist() == [engine.kind.window] * 2
    assert_keeps_forecasting(engine)


def test_a_new_asset_does_not_inherit_a_row_whose_name_was_lost():
    engine = make_engine("wind", None)
    engine.components["windows"].restore_state(copy_state(get_stored_states("wind")["windows"]))
    engine.finish_restore()
    assert feed_readings(engine, make_readings("wind", STORED_SLOTS, None)[:1]).valid_counts.tolist() == [1]
