"""Bursts of bad values, lasting changes and real extremes, for every kind."""

from functools import cache

import numpy as np
import pytest

from streamer.core.per_asset import PerAsset
from streamer.core.quality import Quality
from streamer.core.signals import Reading
from streamer.core.times import DAY, HOUR
from streamer.engine.engine import Engine
from streamer.engine.kind import P10, P90, VALUE
from streamer.kinds.registry import get_kind_spec
from streamer.kinds.tide.simulator import simulate_tide
from streamer.monitoring.conditions import count_conditions
from streamer.training.history import build_series
from tests.support.simulations import Simulation
from tests.support.sites import START, assert_same_forecasts, feed_batches, feed_readings, make_engine, make_site

TARGETS = {"wind": "wind_speed", "power": "power", "tide": "level"}
FAULT_INDICES = {"wind": 600, "power": 1500, "tide": 700}
SLOT_COUNTS = {"wind": 800, "power": 2400, "tide": 1000}
LEAD = 6


@cache
def run_with_fault(kind, length=0, gain=1.0, offset=0.0):
    """Return the absolute errors at LEAD and the quality flags, from the fault's first slot on."""
    table, start = make_site(kind, SLOT_COUNTS[kind], seed=2), FAULT_INDICES[kind]
    values = table.values[TARGETS[kind]]
    values[start : start + length] = gain * values[start : start + length] + offset
    forecasts = feed_readings(make_engine(kind), table.iter_readings("a"))
    errors = np.abs(forecasts.values[:-LEAD, 0, VALUE, LEAD - 1] - values[LEAD:])
    return errors[start:], forecasts.quality[start:]


@pytest.mark.parametrize(
    ("kind", "length", "gain", "offset"),
    [
        ("wind", 3, 0, 99),
        ("wind", 15, 1, 40),
        ("power", 2, 0, 1.9e6),
        ("power", 3, 0, -5e5),
        ("power", 4, 0, 3500),
        ("power", 60, 0, 65535),
        ("tide", 3, 1, 25),
        ("tide", 4, 0, -9.99),
        ("tide", 30, 1, 5),
    ],
)
def test_a_burst_does_not_degrade_forecasts_after_the_window(kind, length, gain, offset):
    settled = slice(length + make_engine(kind).kind.window, None)
    errors, clean_errors = run_with_fault(kind, length, gain, offset)[0], run_with_fault(kind)[0]
    assert errors[settled].mean() < 1.15 * clean_errors[settled].mean()


@pytest.mark.parametrize(
    ("kind", "gain", "offset", "settling_slots"),
    [
        ("power", 1000, 0, 288),
        ("power", 0.001, 0, 432),
        ("tide", 1, 4, 48),
        ("tide", 1, -0.8, 120),
        ("tide", 3.28, 0, 120),
    ],
)
def test_a_lasting_change_is_flagged_and_followed(kind, gain, offset, settling_slots):
    (errors, quality), (clean_errors, clean_quality) = run_with_fault(kind, 10_000, gain, offset), run_with_fault(kind)
    assert (quality[:settling_slots] & Quality.SHIFTED).any()
    assert not (clean_quality & Quality.SHIFTED).any()
    assert not quality[-1]
    max_ratio = 3 if kind == "tide" and gain != 1 else 1.3  # a new harmonic fit takes weeks to converge
    assert errors[settling_slots:].mean() < max_ratio * gain * clean_errors[settling_slots:].mean()


@pytest.mark.parametrize("step_m", [0.2, 0.9])
def test_a_step_in_a_fast_gauge_is_not_extrapolated(step_m):
    spec, step_index = get_kind_spec("tide"), 4 * DAY // 180
    kind, times = spec.kind_type(180), START + 180 * np.arange(1.0, step_index + 100)
    levels = simulate_tide(np.random.default_rng(2), times)["level"]
    levels[step_index:] += step_m
    readings = [Reading("a", time, {"level": level}) for time, level in zip(times, levels, strict=True)]
    forecasts = feed_readings(Engine("test", kind, spec.network.load_model(kind)), readings)
    for origin in range(step_index, step_index + 70):
        values, actuals = forecasts.values[origin, 0], levels[origin + 1 : origin + 25]
        assert np.abs(values[[VALUE, P10, P90]] - actuals).max() < step_m + 0.3
    assert (forecasts.quality[step_index : step_index + 30] != 0).all() == (step_m == 0.9)
    assert np.abs(values[VALUE] - actuals).max() < 0.15


def test_a_tsunami_and_a_storm_surge_are_forecast_from():
    table = make_site("tide", 900, seed=2)
    table.values["level"][600:610] += [0.4, -0.3, 0.6, -0.5, 0.2, 0.5, -0.5, 0.1, 0.6, -0.4]
    table.values["level"][700:748] += 2.5 * np.hanning(48)
    assert not feed_readings(make_engine("tide"), table.iter_readings("a")).quality[100:].any()


@pytest.mark.parametrize("kind", ["power", "tide"])
def test_change_points_do_not_depend_on_batch_boundaries(kind):
    table = make_site(kind, 260, seed=2)
    table.values[TARGETS[kind]][200:] += {"power": 1e6, "tide": 9}[kind]
    readings = list(table.iter_readings("a"))
    whole, split = feed_readings(make_engine(kind), readings), feed_batches(make_engine(kind), zip(readings))
    assert (whole.quality & Quality.SHIFTED).any()
    assert split.quality.tolist() == whole.quality.tolist()
    assert_same_forecasts(split.values, whole.values, [TARGETS[kind]])


@pytest.mark.parametrize(("kind", "bad_value"), [("power", 65535), ("tide", 30)])
def test_training_does_not_read_a_stored_burst(kind, bad_value):
    engine, table = make_engine(kind), make_site(kind, 400, seed=2)
    table.values[TARGETS[kind]][300:304] = bad_value + np.arange(4)
    engine.resampler.add_readings(table.iter_readings("a"))
    engine.process_slots(closed := engine.resampler.drain_slots())
    [series] = build_series(engine.kind, closed, {0: engine.forecaster.covariates.get_summary(0)})
    assert np.nanmax(closed.values[:, 0]) > bad_value
    assert np.flatnonzero(np.isnan(series.channels[0, :304])).tolist() == [300, 301, 302, 303]


@pytest.mark.parametrize(("ratio", "is_flagged"), [(1.05, False), (1.16, True)])
def test_power_above_rated_kw_is_flagged(ratio, is_flagged):
    readings = [Reading("a", START + HOUR * index / 6, {"power": 1000 * ratio - index}) for index in range(10)]
    forecasts = feed_readings(make_engine("power", rated_kw=PerAsset(1000)), readings)
    assert bool(forecasts.quality[-1] & Quality.OVER_RATED) == is_flagged


@pytest.mark.parametrize(("kind", "bad_value"), [("power", 65535), ("tide", 30)])
def test_a_late_outlier_does_not_enter_the_window(kind, bad_value):
    engine, readings = make_engine(kind), list(make_site(kind, 200, seed=2).iter_readings("a"))
    feed_readings(engine, readings[:190] + readings[192:])
    readings[190].values[TARGETS[kind]] = bad_value
    engine.resampler.add_readings(readings[190:192], readings[-1].time + 1)
    engine.revise_windows(engine.resampler.drain_slots())
    window = engine.get_recent_channels(np.array([0]), 10)[0, 0]
    assert window[:2] == pytest.approx([np.nan, readings[191].values[TARGETS[kind]]], abs=1e-3, nan_ok=True)


def test_power_above_rated_kw_is_logged_and_counted(tmp_path, caplog):
    config = '[groups.farm]\nkind = "power"\nstep = "10min"\ntopic = "farm/{asset}"\nrated_kw = 1000\n'
    with Simulation(tmp_path, config) as simulation:
        for time in range(1_800_000_000, 1_800_003_000, 600):
            simulation.publish(time + 1, "farm/t1", {"time": time, "power": 1160})
        counts = count_conditions(simulation.runtime.groups[0].pipeline.engine, np.array([0]))
    assert counts == {"shifted": 0, "over_rated": 1, "no_weather": 0, "partial": 0}
    assert "'t1' is over_rated: its power exceeds rated_kw" in caplog.text


def test_a_level_that_freezes_at_mid_tide_is_doubtful_at_once():
    table = make_site("tide", 400, seed=2)
    levels = table.values["level"]
    index = 350 + np.abs(np.diff(levels[349:380])).argmax()
    levels[index : index + 2] = levels[index - 1]
    quality = feed_readings(make_engine("tide"), table.iter_readings("a")).quality
    assert (100 + np.flatnonzero(quality[100:] & Quality.DOUBTFUL)).tolist() == [index, index + 1]


def test_a_surge_that_begins_during_a_gap_is_not_a_change_of_datum():
    table = make_site("tide", 520, seed=2)
    table.values["level"][460:] += 0.5
    readings = list(table.iter_readings("a"))
    quality = feed_readings(make_engine("tide"), readings[:400] + readings[460:]).quality
    assert not (quality & Quality.SHIFTED).any()


def test_the_abrupt_end_of_a_drift_is_not_a_change_of_datum():
    table = make_site("tide", 520, seed=2)
    table.values["level"][430:440] += np.linspace(0.1, 0.9, 10)
    assert not (feed_readings(make_engine("tide"), table.iter_readings("a")).quality & Quality.SHIFTED).any()
