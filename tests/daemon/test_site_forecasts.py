"""Weather runs, neighbours and totals, from messages in to messages out."""

import numpy as np
import pytest

from streamer.core.times import HOUR, format_time
from streamer.engine.sites.barrier import MAX_TIMEOUT_S
from tests.support.simulations import Simulation
from tests.support.sites import START, assert_same
from tests.support.wind_farms import HORIZON, make_wind_farm, run_site_backtest

SLOT_COUNT = 80
FARM = make_wind_farm(SLOT_COUNT)
TIMES = FARM.times.tolist()
GROUP_TOML = f"""
[groups.farm]
kind = "power"
step = "1h"
horizon = {HORIZON}
topic = "sensors/{{asset}}"
weather.topic = "weather/{{asset}}"
schedule.topic = "schedule/{{asset}}"
sites.north = {{ assets = ["a", "b", "c"], total = "total" }}
"""


@pytest.fixture
def simulation(tmp_path):
    with Simulation(tmp_path, GROUP_TOML) as simulation:
        yield simulation


def publish_run(simulation, run, location):
    rows = [
        {"time": format_time(time), "wind_speed": speed}
        for time, speed in zip(run.times, run.values["wind_speed"], strict=True)
    ]
    simulation.publish(run.issued + 0.5, f"weather/{location}", {"issued": format_time(run.issued), "forecast": rows})


def publish_reading(simulation, asset, index, delay_s=1):
    """Return the forecasts that the reading causes, by asset."""
    time, power_kw = TIMES[index], FARM.tables.get(asset, FARM.tables["a"]).values["power"][index]
    return index_by_asset(simulation.publish(time + delay_s, f"sensors/{asset}", {"time": time, "power": power_kw}))


def publish_slots(simulation, indices, assets="abc"):
    """Publish runs and readings, and let each slot time out. Return the last slot's forecasts by asset."""
    for index in indices:
        for run in FARM.runs:
            if run.issued == TIMES[index]:
                publish_run(simulation, run, run.location)
        forecasts = {}
        for asset in assets:
            forecasts |= publish_reading(simulation, asset, index)
        forecasts |= index_by_asset(simulation.advance_clock(TIMES[index] + 1 + MAX_TIMEOUT_S))
    return forecasts


def index_by_asset(messages):
    return {topic.split("/")[-2]: payload for topic, payload in messages if topic.endswith("/forecast")}


def get_values(forecast):
    return np.array(forecast["signals"]["power"]["value"])


def test_the_daemon_agrees_with_the_backtest_across_restarts(simulation):
    publish_slots(simulation, range(40))
    simulation.stop()
    publish_slots(simulation, range(40, 55))
    for restart, index in ((simulation.kill, 55), (simulation.stop, 56)):  # while the site waits for b and c
        publish_reading(simulation, "a", index)
        restart()
        publish_slots(simulation, [index], "bc")
    publish_slots(simulation, range(57, SLOT_COUNT))

    for asset, expected in run_site_backtest(FARM.tables, weather_runs=FARM.runs, total_name="total")[1].items():
        messages = simulation.get_payloads(f"/{asset}/forecast")
        actual = [
            [message["signals"]["power"][name] for name in ("value", "p10", "p50", "p90")] for message in messages
        ]
        assert_same(actual, expected.values[:, 0])
        assert messages[-1]["quality"] == []
    totals = [float(row["power"]) for row in simulation.export_slots("farm") if row["asset"] == "total"]
    np.testing.assert_allclose(totals, sum(table.values["power"] for table in FARM.tables.values()), atol=0.01)


def test_a_slot_closes_when_the_last_member_reports_and_an_outsider_does_not_wait(simulation):
    publish_slots(simulation, range(3))
    assert publish_reading(simulation, "b", 3) == publish_reading(simulation, "a", 3) == {}
    assert set(publish_reading(simulation, "outsider", 3)) == {"outsider"}
    assert set(publish_reading(simulation, "c", 3)) == {"a", "b", "c", "total"}


def test_an_absent_member_is_replaced_by_its_last_forecast_until_its_horizon_has_passed(simulation):
    last_values = get_values(publish_slots(simulation, range(30))["c"])
    forecasts = publish_slots(simulation, [30], "ab")
    expected = get_values(forecasts["a"]) + get_values(forecasts["b"]) + [*last_values[1:], last_values[-1]]
    np.testing.assert_allclose(get_values(forecasts["total"]), expected, atol=0.05)
    assert "partial" in forecasts["total"]["quality"]

    publish_slots(simulation, range(31, 30 + HORIZON), "ab")
    publish_reading(simulation, "a", 30 + HORIZON)
    forecasts = publish_reading(simulation, "b", 30 + HORIZON)  # c is no longer waited for
    expected = get_values(forecasts["a"]) + get_values(forecasts["b"])
    np.testing.assert_allclose(get_values(forecasts["total"]), expected, atol=0.05)
    assert "partial" in forecasts["total"]["quality"]


def test_a_member_that_misses_the_timeout_is_forecast_at_once_and_recovery_keeps_that_order(tmp_path):
    results = []
    for is_killed in (False, True):
        with Simulation(tmp_path / str(is_killed), GROUP_TOML) as simulation:
            publish_slots(simulation, range(30))
            for index in range(30, 47):
                publish_slots(simulation, [index], "bc")
                assert set(publish_reading(simulation, "a", index, MAX_TIMEOUT_S + 5)) == {"a"}
            if is_killed:
                simulation.kill()
            results.append(list(map(get_values, publish_slots(simulation, range(47, 50)).values())))
    assert_same(*results)


def test_one_run_serves_a_site(simulation):
    for index in range(26):
        if index == 24:
            publish_run(simulation, next(run for run in FARM.runs if run.issued == TIMES[index]), "north")
        forecasts = {}
        for asset in ("outsider", *"abc"):
            forecasts |= publish_reading(simulation, asset, index)
    flagged = [asset for asset, forecast in forecasts.items() if "no_weather" in forecast["quality"]]
    assert (len(forecasts), flagged) == (5, ["outsider"])


def test_the_status_page_recomputes_the_published_forecasts(simulation):
    published = publish_slots(simulation, range(60))
    engine = simulation.runtime.groups[0].pipeline.engine
    for row, asset in enumerate(engine.assets):
        assert_same(engine.recompute_forecasts(np.array([row])).values[0, 0, 0], get_values(published[asset]))


def test_a_tide_forecast_has_the_surge_above_the_astronomical_tide(tmp_path):
    slot_count = 40 * 24
    all_times = START + HOUR * np.arange(slot_count + 24)
    tide, surges = np.cos(2 * np.pi * all_times / (12.4206 * HOUR)), 0.2 * np.cos(2 * np.pi * all_times / (70 * HOUR))
    times, levels = all_times[:slot_count], (tide + surges)[:slot_count]
    with Simulation(tmp_path, '[groups.coast]\nkind = "tide"\nstep = "1h"\ntopic = "sensors/{asset}"') as simulation:
        readings = [{"time": time, "level": level} for time, level in zip(times.tolist(), levels.tolist(), strict=True)]
        forecast = index_by_asset(simulation.publish(int(times[-1]) + 1, "sensors/a", readings))["a"]["signals"][
            "level"
        ]
    np.testing.assert_allclose(np.subtract(forecast["value"], forecast["surge"]), tide[slot_count:], atol=0.1)
    np.testing.assert_allclose(forecast["surge"], surges[slot_count:], atol=0.1)


def test_readings_and_schedules_of_a_total_are_counted_logged_and_not_stored(simulation, caplog):
    publish_reading(simulation, "total", 0)
    simulation.publish(TIMES[0] + 2, "schedule/total", [{"start": TIMES[0], "end": TIMES[9], "available_kw": 0}])
    publish_slots(simulation, [1])
    assert simulation.runtime.groups[0].statistics.bad_messages == {"asset": 1, "shape": 1}
    assert "total is a site's total" in caplog.text
    assert [slot["asset"] for slot in simulation.export_slots("farm")].count("total") == 1


def test_a_renamed_asset_keeps_its_weather_runs(simulation):
    publish_reading(simulation, "x", 0)
    rows = [{"time": time, "wind_speed": 8} for time in TIMES]
    simulation.publish(TIMES[0] + 2, "weather/x", {"forecast": rows})
    simulation.run_command("assets", "rename", "x", "z")
    for asset in "zx":
        publish_reading(simulation, asset, 1)
    simulation.advance_clock(TIMES[2])
    engine = simulation.runtime.groups[0].pipeline.engine
    slot = int(TIMES[1] // HOUR)
    speeds = engine.site_stage.get_weather(np.arange(2), slot, np.array([slot + 1]))[0]
    assert engine.assets == ["z", "x"]
    assert speeds[:, 0] == pytest.approx([8, np.nan], nan_ok=True)
