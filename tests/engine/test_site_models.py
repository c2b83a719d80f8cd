"""What weather runs and neighbours add to a forecast, and that neither is seen early."""

import numpy as np
import pytest
from msgspec.structs import replace

from streamer.core.quality import Quality
from streamer.core.times import HOUR
from streamer.engine.kind import P10, P50, P90, VALUE
from streamer.engine.site_config import Site
from streamer.engine.sites.membership import GROUP_COUNT, Membership
from streamer.inputs.files.reader import Table
from tests.support.sites import START
from tests.support.wind_farms import (
    HORIZON,
    RATED_KW,
    RUN_INTERVAL_SLOTS,
    RUN_SLOTS,
    make_runs,
    make_wind_farm,
    make_wind_speeds,
    run_site_backtest,
)

SLOT_COUNT, SHORT_SLOT_COUNT = 1200, 200
FARM, SHORT_FARM = make_wind_farm(SLOT_COUNT), make_wind_farm(SHORT_SLOT_COUNT)


@pytest.fixture(scope="module")
def plain():
    return run_site_backtest(FARM.tables, uses_neighbours=False)[1]


@pytest.fixture(scope="module")
def site_backtest():
    return run_site_backtest(FARM.tables, weather_runs=FARM.runs, total_name="total")


@pytest.fixture(scope="module")
def short_site():
    return run_short_site()


def run_short_site(tables=SHORT_FARM.tables, runs=SHORT_FARM.runs):
    return run_site_backtest(tables, weather_runs=runs, total_name="total")[1]


def compute_rmse(forecasts, actuals, lead, origins=slice(SLOT_COUNT // 2, None)):
    return np.sqrt(np.mean((forecasts.values[:-lead, 0, VALUE, lead - 1] - actuals[lead:])[origins] ** 2))


def get_power(asset):
    return sum(FARM.tables[name].values["power"] for name in ("abc" if asset == "total" else asset))


@pytest.mark.parametrize(("first_day", "last_day", "max_ratio"), [(3, 8, 0.7), (25, 50, 0.45)])
def test_weather_reduces_the_error_within_days(plain, site_backtest, first_day, last_day, max_ratio):
    origins = slice(24 * first_day, 24 * last_day)
    errors = [compute_rmse(run["a"], get_power("a"), HORIZON, origins) for run in (site_backtest[1], plain)]
    assert errors[0] < max_ratio * errors[1]


def test_an_upwind_neighbour_reduces_the_error(plain):
    _, site = run_site_backtest(FARM.tables)
    assert compute_rmse(site["b"], get_power("b"), 2) < 0.7 * compute_rmse(plain["b"], get_power("b"), 2)
    assert compute_rmse(site["a"], get_power("a"), 2) < 1.03 * compute_rmse(plain["a"], get_power("a"), 2)


@pytest.mark.parametrize("asset", ["a", "c", "total"])
def test_quantiles_are_ordered_bounded_and_calibrated(site_backtest, asset):
    values = site_backtest[1][asset].values[SLOT_COUNT // 2 : -HORIZON, 0]
    actuals = get_power(asset)[np.arange(SLOT_COUNT // 2, SLOT_COUNT - HORIZON)[:, None] + np.arange(1, HORIZON + 1)]
    assert (np.diff(values[:, [P10, P50, P90]], axis=1) >= 0).all()
    assert 0 <= values.min() <= values.max() <= RATED_KW * (3 if asset == "total" else 1)
    assert np.mean(actuals < values[:, P10]) == pytest.approx(0.1, abs=0.04)
    assert np.mean(actuals > values[:, P90]) == pytest.approx(0.1, abs=0.04)


def test_the_total_is_the_sum_of_its_members(site_backtest):
    backtest, site = site_backtest
    expected = sum(site[asset].values[:, 0, VALUE] for asset in "abc")
    np.testing.assert_allclose(site["total"].values[:, 0, VALUE], expected, rtol=1e-5)
    np.testing.assert_allclose(backtest.closed.values[backtest.closed.rows == 3, 0], get_power("total"))


def test_the_running_scores_are_those_of_the_published_forecast(site_backtest):
    metrics = site_backtest[0].engine.forecaster.scores.compute_metrics()
    published_rmse, *expert_rmses = metrics["rmse"][0, :, -1]
    assert published_rmse < 0.5 * min(expert_rmses)
    assert metrics["coverage"].mean() == pytest.approx(0.8, abs=0.06)


def test_a_run_changes_no_forecast_from_before_its_issue_time(short_site):
    first_index = 25 * RUN_INTERVAL_SLOTS
    runs = [
        replace(run, values={"wind_speed": [2.0] * RUN_SLOTS}) if run.issued >= SHORT_FARM.times[first_index] else run
        for run in SHORT_FARM.runs
    ]
    for asset, forecasts in run_short_site(runs=runs).items():
        np.testing.assert_array_equal(forecasts.values[:first_index], short_site[asset].values[:first_index])
        assert (forecasts.values[first_index] != short_site[asset].values[first_index]).any()


def test_a_neighbours_reading_changes_no_earlier_forecast(short_site):
    first_index, power_kw = 153, SHORT_FARM.tables["a"].values["power"].copy()
    power_kw[first_index:] = RATED_KW - power_kw[first_index:]
    changed = run_short_site(SHORT_FARM.tables | {"a": Table(SHORT_FARM.times, {"power": power_kw})})
    for asset, forecasts in changed.items():
        np.testing.assert_array_equal(forecasts.values[:first_index], short_site[asset].values[:first_index])
        assert (forecasts.values[first_index] != short_site[asset].values[first_index]).any()


def test_when_runs_stop_the_forecast_returns_to_the_plain_one_and_is_flagged(plain):
    last_issue_index = 600
    runs = [run for run in FARM.runs if run.issued <= FARM.times[last_issue_index] and run.location == "a"]
    forecasts = run_site_backtest({"a": FARM.tables["a"]}, weather_runs=runs)[1]["a"]
    last_covered_index = last_issue_index + RUN_SLOTS
    is_flagged = forecasts.quality & Quality.NO_WEATHER > 0
    assert not is_flagged[24 : last_covered_index - HORIZON + 1].any()
    assert is_flagged[last_covered_index - HORIZON + 1 :].all()

    changes = np.abs(forecasts.values - plain["a"].values)[:, 0, VALUE]
    assert changes[last_covered_index + 3 :].max() < 1e-3 * RATED_KW
    *tapered_changes, last_change = changes[last_covered_index - 5, 4:9]
    assert min(tapered_changes) > 1e-3 * RATED_KW > last_change


def test_forecast_wind_and_pressure_predict_the_surge():
    random, times = np.random.default_rng(0), START + HOUR * np.arange(SLOT_COUNT + RUN_SLOTS, dtype=float)
    speed, pressure = make_wind_speeds(random, len(times)), 989 + 3 * make_wind_speeds(random, len(times))
    levels = np.cos(2 * np.pi * times / (12.4206 * HOUR)) + 0.003 * np.roll(speed, 2) ** 2 - 0.01 * (pressure - 1013)
    runs = make_runs("", times, {"wind_speed": speed, "wind_direction": 270 + speed, "pressure": pressure})
    tables = {"a": Table(times[:SLOT_COUNT], {"level": levels[:SLOT_COUNT]})}
    with_weather, without_weather = (
        compute_rmse(run_site_backtest(tables, "tide", weather_runs=given)[1]["a"], levels[:SLOT_COUNT], HORIZON)
        for given in (runs, ())
    )
    assert with_weather < 0.6 * without_weather


def test_a_large_site_is_summarised_by_a_fixed_number_of_means_that_mask_absent_members():
    member_count = 5 * GROUP_COUNT
    membership = Membership((Site("north", ("n*",)),))
    membership.update([*(f"n{index}" for index in range(member_count)), "outsider"])
    values = np.arange(member_count + 1.0)
    values[0] = np.nan
    means = membership.compute_means(np.arange(member_count + 1), values)
    assert means.shape == (member_count + 1, GROUP_COUNT + 1)
    assert means[7, 0] == values[GROUP_COUNT:member_count:GROUP_COUNT].mean()
    assert means[7, -1] == values[1:member_count].mean()
    assert np.isnan(means[-1]).all()


def test_chunks_hold_every_origin_once_and_never_split_a_site():
    membership = Membership((Site("north", ("n*",)), Site("south", ("s*",))))
    membership.update([f"{prefix}{index}" for index in range(5) for prefix in "nxs"])
    rows = np.tile(np.arange(15), 2)
    chunks = membership.split_into_chunks(rows, stream_count=2)
    assert sorted(np.concatenate(chunks)) == list(range(30))
    assert sorted(len(chunk) // 2 for chunk in chunks) == [1, 2, 2, 5, 5]
