from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamer.core.quality import Quality
from streamer.core.signals import SIGNALS, Reading, wrap_degrees
from streamer.engine.kind import P10, P50, P90, VALUE
from tests.support.sites import START, STEPS, assert_same_forecasts, feed_batches, feed_readings, make_engine, make_site

every_kind = pytest.mark.parametrize("kind", STEPS)


def make_fleet_readings(kind, count):
    """Return three streams' readings, unevenly interleaved, with short and long gaps."""
    random, readings = np.random.default_rng(1), []
    for seed in range(3):
        for index, reading in enumerate(make_site(kind, count, seed).iter_readings(f"asset{seed}")):
            if random.random() > 0.05 and not 60 <= index < 60 + 20 * seed:
                readings.append((index * (1 + seed / 10), reading))
    return [reading for _, reading in sorted(readings, key=lambda pair: pair[0])]


def sort_forecasts(forecasts):
    return forecasts.select(np.lexsort((forecasts.origins, forecasts.rows)))


@every_kind
@settings(max_examples=4)
@given(boundaries=st.sets(st.integers(1, 400), max_size=60), update_early=st.booleans())
def test_forecasts_do_not_depend_on_batch_boundaries(kind, boundaries, update_early):
    readings, engine = make_fleet_readings(kind, 170), make_engine(kind)

    def iter_batches():
        for start, stop in pairwise([0, *sorted(boundaries), len(readings)]):
            yield readings[start:stop]
            engine.update_completed_blocks(2 * update_early)

    whole, split = (
        sort_forecasts(feed_readings(make_engine(kind), readings)),
        sort_forecasts(feed_batches(engine, iter_batches())),
    )
    assert_same_forecasts(split.values, whole.values, engine.kind.targets)
    for column in ("origins", "regimes", "quality"):
        assert getattr(split, column).tolist() == getattr(whole, column).tolist()


@every_kind
def test_a_backlog_is_learned_in_full_and_only_its_newest_forecast_is_returned(kind):
    readings = list(make_site(kind, 203).iter_readings("a"))
    engine = make_engine(kind)
    newest = feed_readings(engine, readings, False)
    incremental = feed_batches(make_engine(kind), zip(readings))
    assert newest.origins.tolist() == [readings[-1].time]
    assert_same_forecasts(newest.values, incremental.values[-1:], engine.kind.targets)


@every_kind
@settings(max_examples=8)
@given(data=st.data())
def test_quantiles_are_ordered_and_within_physical_limits(kind, data):
    engine = make_engine(kind, horizon=data.draw(st.sampled_from([1, 7, 96])))
    ranges = {name: st.floats(SIGNALS[name].low, SIGNALS[name].high, width=32) for name in engine.kind.signals[:3]}
    drawn = data.draw(st.lists(st.fixed_dictionaries({}, optional=ranges), min_size=1, max_size=20))
    values = feed_readings(
        engine, [Reading("a", START + engine.step * n, values) for n, values in enumerate(drawn * 8)]
    ).values
    for target, name in enumerate(engine.kind.targets):
        quantiles = values[~np.isnan(values[:, target, 0, 0]), target]
        assert ((SIGNALS[name].low <= quantiles) & (quantiles <= SIGNALS[name].high)).all()
        if SIGNALS[name].angle:
            assert (
                ((quantiles[:, P50] - quantiles[:, P10]) % 360) <= (quantiles[:, P90] - quantiles[:, P10]) % 360
            ).all()
        else:
            assert (np.diff(quantiles[:, P10:], axis=1) >= 0).all()


def test_direction_forecasts_are_rotation_equivariant():
    table = make_site("wind", 300)
    original = feed_readings(make_engine("wind"), table.iter_readings("a")).values
    rotation = -table.values["wind_direction"][150]  # so that it crosses north
    table.values["wind_direction"] = (table.values["wind_direction"] + rotation) % 360
    rotated = feed_readings(make_engine("wind"), table.iter_readings("a")).values
    assert np.abs(wrap_degrees(rotated[:, 1] - original[:, 1] - rotation)).max() < 0.05


@pytest.mark.parametrize("target", [0, 1])
def test_either_wind_signal_alone_is_forecast(target):
    engine, table = make_engine("wind"), make_site("wind", 50)
    del table.values[engine.kind.targets[1 - target]]
    forecasts = feed_readings(engine, table.iter_readings("a"))
    assert np.isfinite(forecasts.values[:, target]).all()
    assert np.isnan(forecasts.values[:, 1 - target]).all()
    assert forecasts.quality[-1] == 0


def test_a_short_gap_is_filled_and_a_long_gap_falls_back_to_the_baseline():
    readings = list(make_site("wind", 300).iter_readings("a"))
    forecasts = feed_readings(make_engine("wind"), readings[:100] + readings[102:150] + readings[200:])
    assert forecasts.quality[99:101].tolist() == [0, Quality.BRIDGED]
    assert forecasts.quality[148] == Quality.BRIDGED | Quality.FALLBACK
    assert forecasts.values[148, 0, VALUE] == pytest.approx(readings[200].values["wind_speed"])
    assert forecasts.quality[-1] == 0


def test_a_stuck_sensor_is_stored_but_flagged_as_suspect():
    engine = make_engine("wind")
    engine.resampler.add_readings(Reading("a", START + 60 * minute, {"wind_speed": 7}) for minute in range(400))
    closed = engine.resampler.drain_slots()
    forecasts = engine.process_slots(closed)
    assert (closed.values[:, 0] == 7).all()
    assert forecasts.quality[0] & Quality.STUCK
    assert forecasts.quality[0] & Quality.SUSPECT
    assert forecasts.values[0, 0, VALUE] == pytest.approx(7)


class DistortedNetwork:
    version = 1

    def __init__(self, distort):
        self.model, self.distort = make_engine("wind").forecaster.network, distort

    def __call__(self, features, horizon):
        return self.distort(self.model(features, horizon))


def compute_speed_errors(network, count=4000):
    table = make_site("wind", count, seed=3)
    forecasts, speed = feed_readings(make_engine("wind", network), table.iter_readings("a")), table.values["wind_speed"]
    return forecasts, forecasts.values[1500:-1, 0, :, 0] - speed[1501:, None]


def test_a_biased_network_loses_its_weight():
    forecasts, errors = compute_speed_errors(DistortedNetwork(lambda offsets: offsets + 4))
    assert forecasts.weights[500:, 2].max() < 0.1
    assert errors[:, VALUE].std() < 1.03 * compute_speed_errors(None)[1][:, VALUE].std()


def test_a_network_that_returns_nan_is_equivalent_to_no_network():
    assert np.array_equal(
        compute_speed_errors(DistortedNetwork(lambda a: a * np.nan), 200)[0].values,
        compute_speed_errors(None, 200)[0].values,
    )


@pytest.mark.parametrize("factor", [0.4, 2.5])
def test_calibration_restores_nominal_coverage(factor):
    errors = compute_speed_errors(DistortedNetwork(lambda a: a[:, :, 2:3] + factor * (a - a[:, :, 2:3])), 8000)[1][
        3500:
    ]
    assert 0.74 < np.mean((errors[:, P10] <= 0) & (errors[:, P90] >= 0)) < 0.86


def test_regimes_separate_low_from_high_wind_despite_missing_values():
    speeds = np.repeat(np.tile([2.0, 15.0], 6), 150) + np.random.default_rng(0).random(1800)
    speeds[400:420] = np.nan
    readings = [Reading("a", START + 60 * minute, {"wind_speed": speed}) for minute, speed in enumerate(speeds)]
    regimes = feed_readings(make_engine("wind"), readings).regimes.reshape(12, 150)[8:, 40:]
    assert not set(regimes[::2].ravel()) & set(regimes[1::2].ravel())
