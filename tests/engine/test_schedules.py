import numpy as np
import pytest

from streamer.core.periods import Period
from streamer.core.times import DAY
from streamer.core.weather import ALL_ASSETS
from streamer.engine.forecasts import concatenate_forecasts
from streamer.engine.schedules import Schedules
from tests.support.backtests import run_short_backtest


@pytest.mark.parametrize("seed", range(10))
def test_later_periods_override_earlier_ones_and_survive_a_restore(seed):
    random, schedules, expected = np.random.default_rng(seed), Schedules(), np.full(60, np.nan)
    for _ in range(8):
        periods = []
        for start, length in random.integers(1, 30, (3, 2)).tolist():
            expected[start : start + length] = value = random.choice([np.nan, 0, 1, 2])
            periods.append(Period(start, start + length, {"price": value}))
        schedules.add_periods("é", periods, 0)
        state, schedules = schedules.export_state(), Schedules()
        schedules.restore_state(state)
        np.testing.assert_array_equal(schedules.get_values("é", "price", np.arange(60)), expected)
    assert np.isnan(schedules.get_values("é", "available_kw", np.arange(60))).all()


def test_an_assets_periods_override_those_of_the_group():
    schedules = Schedules()
    schedules.add_periods("a", [Period(1, 2, {"price": 7})], 0)
    schedules.add_periods(ALL_ASSETS, [Period(0, 3, {"price": 5})], 0)
    assert schedules.get_values("a", "price", np.arange(3)).tolist() == [5, 7, 5]
    assert schedules.has_periods("b")


def test_expired_periods_of_every_asset_are_deleted():
    schedules = Schedules()
    schedules.add_periods("a", [Period(0, DAY, {"price": 1})], 0)
    schedules.add_periods("b", [Period(0, 9 * DAY, {"price": 1})], 4 * DAY)
    assert (schedules.has_periods("a"), schedules.count_periods(0)) == (False, 1)


def test_concatenation_keeps_the_limits_of_one_batch():
    _, forecasts = run_short_backtest("power")
    free, limited = forecasts.select(np.array([0])), forecasts.select(np.array([1]))
    limited.unconstrained, limited.upper_limits = np.ones((1, 24)), np.zeros((1, 24))
    both = concatenate_forecasts([free, limited])
    np.testing.assert_array_equal(both.unconstrained[:, 0], [np.nan, 1])
    assert both.upper_limits[:, 0].tolist() == [free.bounds[0, 1], 0]
