import numpy as np

from streamer.core.per_asset import PerAsset
from streamer.core.quality import Quality
from streamer.engine.kind import VALUE
from tests.support.sites import feed_readings, make_engine, make_site


def compute_rmse(table, warm_up_slots):
    values, power = feed_readings(make_engine("power"), table.iter_readings("a")).values, table.values["power"]
    return np.sqrt(np.mean((values[warm_up_slots:-12, 0, VALUE, 11] - power[warm_up_slots + 12 :]) ** 2))


def test_accuracy_holds_when_weather_inputs_are_missing():
    table = make_site("power", 2000, seed=2)
    rmse_with_weather = compute_rmse(table, 1000)
    table.values["wind_speed"][1200:] = np.nan
    assert compute_rmse(table, 1000) < 1.1 * rmse_with_weather
    for name in set(table.values) - {"power"}:
        del table.values[name]
    assert compute_rmse(table, 1000) < 1.1 * rmse_with_weather


def test_idle_days_before_the_first_start_do_not_degrade_later_forecasts():
    table = make_site("power", 3000, seed=2)
    reference_rmse = compute_rmse(table, 2000)
    table.values["power"][:300] = -7 + np.random.default_rng(0).random(300)
    assert compute_rmse(table, 2000) < 1.05 * reference_rmse


def test_curtailed_periods_are_excluded_from_learning_and_scoring():
    engine, table = make_engine("power"), make_site("power", 400)
    table.values["curtailed"] = np.ones(400)
    assert (feed_readings(engine, table.iter_readings("a")).quality & Quality.CURTAILED).all()
    assert not engine.forecaster.linear.state.coefficients[0].any()
    assert not engine.forecaster.scores.sample_count.any()


def test_no_forecast_exceeds_the_rating():
    table = make_site("power", 1500, seed=2)
    table.values["power"] = table.values["power"].clip(0, 900)
    assert feed_readings(make_engine("power", rated_kw=PerAsset(900)), table.iter_readings("a")).values.max() == 900
    assert feed_readings(make_engine("power"), table.iter_readings("a")).values[1100:].max() == 900
