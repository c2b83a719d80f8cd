"""End-to-end tests of the daemon over a real broker."""

import json
import time
from pathlib import Path

import jsonschema
import numpy as np
import pandas as pd
import pytest

from streamer.core.times import format_time, parse_time
from streamer.mqtt.forecast_message import build_schema
from tests.support.brokers import Client, find_free_port, wait_until
from tests.support.daemons import WIND_GROUP_TOML, get_minute_start
from tests.support.forked import ALL_KINDS_TOML, ForkedDaemon, capture_output, request_forecast
from tests.support.sites import START, STEPS, assert_same_forecasts, make_site, to_payloads, write_csv

ROOT = Path(__file__).parents[2]
TOPIC = "sensors/wt1/wind"
M2_PERIOD_S = 44_714


def get_values(forecast):
    """Return a forecast message's values, with shape [signals, 4, horizon]."""
    names = ("value", "p10", "p50", "p90")
    return np.array([[statistics[name] for name in names] for statistics in forecast["signals"].values()])


def assert_same_messages(actual, expected):
    assert (actual["origin"], list(actual["signals"])) == (expected["origin"], list(expected["signals"]))
    assert_same_forecasts(get_values(actual), get_values(expected), expected["signals"], 1e-3)


def make_steady_wind(start_time):
    """Return 40 minutes of readings from a turbine that faces a steady wind."""
    return [
        {"time": start_time + 60 * n, "wind_speed": 9 + n % 3, "wind_direction": 250 + n % 2, "nacelle_position": 250}
        for n in range(1, 41)
    ]


def test_the_published_schema_is_current():
    assert json.loads((ROOT / "docs/schemas/forecast.json").read_text()) == build_schema()


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_each_kind_is_forecast_scored_and_stored(mosquitto, tmp_path, protocol):
    tables = f'protocol = "{protocol}"\n{ALL_KINDS_TOML}'
    with ForkedDaemon(tmp_path, mosquitto.port, tables) as daemon, Client(mosquitto.port) as client:
        for kind, step in STEPS.items():
            forecast = request_forecast(client, f"sensors/a/{kind}", to_payloads(make_site(kind, 200)), kind)
            jsonschema.validate(forecast, build_schema())
            horizon = get_values(forecast).shape[-1]
            assert (forecast["origin"], forecast["model"]) == (format_time(START + 200 * step), 0)
            assert parse_time(forecast["valid_until"]) == START + (200 + horizon) * step
            assert bool(forecast.get("waters")) == (kind == "tide")
            assert daemon.get_metric("rmse", group=kind, lead="1", expert="blend") > 0
            assert daemon.get_metric("latency_seconds_count", group=kind) == 1
            wait_until(lambda kind=kind: len(daemon.export_slots(kind)) == 200)
        assert not any(message.retain for message in client.messages if "/status/" not in message.topic)


def test_the_embedded_broker_replaces_an_external_one(tmp_path):
    with ForkedDaemon(tmp_path, port := find_free_port(), f"embedded = true\n{WIND_GROUP_TOML}") as daemon:
        with Client(port) as client:
            forecast = request_forecast(client, TOPIC, to_payloads(make_site("wind", 5)))
        assert forecast["origin"] == format_time(START + 300)
        assert daemon.stop() == 0


def test_directions_are_averaged_as_angles(mosquitto, tmp_path):
    readings = [{"time": START + 30, "wind_direction": 359}, {"time": START + 60, "wind_direction": 1}]
    with ForkedDaemon(tmp_path, mosquitto.port) as daemon, Client(mosquitto.port) as client:
        assert list(request_forecast(client, TOPIC, readings)["signals"]) == ["wind_direction"]
        (slot,) = wait_until(daemon.export_slots)
    assert (slot["time"], slot["readings"], float(slot["wind_direction"])) == (format_time(START + 60), "2", 0)


@pytest.mark.parametrize("kind", STEPS)
def test_a_replay_and_a_backtest_of_the_same_file_agree(mosquitto, tmp_path, kind):
    input_path = write_csv(make_site(kind, 300), tmp_path / "site.csv")
    output_path = tmp_path / "forecasts.csv"
    capture_output("backtest", input_path, "--kind", kind, "--no-training", "--forecasts", output_path)
    backtest = pd.read_csv(output_path).set_index(["origin", "signal"]).sort_index()[["value", "p10", "p50", "p90"]]
    last_origin = backtest.index[-1][0]
    with ForkedDaemon(tmp_path, mosquitto.port, ALL_KINDS_TOML) as daemon, Client(mosquitto.port) as client:
        daemon.run_command("replay", input_path, "--group", kind, "--speed", 200 * STEPS[kind])
        wait_until(lambda: any(forecast["origin"] == last_origin for forecast in client.get_payloads("/forecast")))
    published = client.get_payloads("/forecast")
    assert len(published) > 10
    signals = list(published[0]["signals"])
    expected = np.array([[backtest.loc[forecast["origin"], signal].T for signal in signals] for forecast in published])
    assert_same_forecasts(np.array(list(map(get_values, published))), expected, signals, 0.02)


@pytest.mark.parametrize("stop_method", ["stop", "kill"])
def test_a_restart_does_not_change_the_forecasts(mosquitto, tmp_path, stop_method):
    readings = {kind: to_payloads(make_site(kind, 400)) for kind in STEPS}
    with ForkedDaemon(tmp_path, mosquitto.port, ALL_KINDS_TOML) as daemon, Client(mosquitto.port) as client:

        def request_forecasts(asset, span):
            return [request_forecast(client, f"sensors/{asset}/{kind}", readings[kind][span], kind) for kind in STEPS]

        uninterrupted = request_forecasts("uninterrupted", slice(None))
        request_forecasts("restarted", slice(333))
        wait_until(lambda: len(daemon.export_slots("tide")) == 400 + 333)  # or the broker would send it again
        getattr(daemon, stop_method)()
        daemon.start()
        restarted = request_forecasts("restarted", slice(333, None))
    for actual, expected in zip(restarted, uninterrupted, strict=True):
        assert_same_messages(actual, expected)


def test_an_import_is_a_warm_start(mosquitto, tmp_path):
    table = make_site("wind", 301)
    readings = to_payloads(table)
    history = type(table)(table.times[:-1], {name: column[:-1] for name, column in table.values.items()})
    daemon = ForkedDaemon(tmp_path, mosquitto.port)
    assert "imported 300 readings of wt1" in daemon.run_command("import", write_csv(history, tmp_path / "wt1.csv"))
    with daemon, Client(mosquitto.port) as client:
        after_import = request_forecast(client, TOPIC, readings[-1])
        without_import = request_forecast(client, "sensors/wt2/wind", readings)
    assert_same_messages(after_import, without_import)


def test_bad_messages_are_counted_logged_and_acknowledged(mosquitto, tmp_path):
    payloads = [b"\xff\xfe", b"[" * 100_000, b'{"time": "noon", "wind_speed": 1}', b'{"colour": 1}', b" " * (9 << 20)]
    payloads += [b"{"] * 50
    with ForkedDaemon(tmp_path, mosquitto.port) as daemon, Client(mosquitto.port) as client:
        for payload in payloads:
            client.publish("sensors/broken/wind", payload)
        assert request_forecast(client, TOPIC, to_payloads(make_site("wind", 40)))["quality"] == []
        assert daemon.get_metric("bad_messages_total") == len(payloads)
        assert daemon.get_metric("bad_messages_total", reason="too_large") == 1
        assert 4 <= daemon.log.count("bad message on 'sensors/broken/wind'") <= 8
        daemon.stop()
        daemon.start()
        request_forecast(client, "sensors/wt2/wind", to_payloads(make_site("wind", 1)))
        assert daemon.get_metric("messages_total") == 1  # no bad message was redelivered


def test_a_retained_reading_counts_once(mosquitto, tmp_path):
    with Client(mosquitto.port) as client:
        client.publish(TOPIC, {"time": START + 30, "wind_speed": 5}, retain=True).wait_for_publish()
        with ForkedDaemon(tmp_path, mosquitto.port) as daemon:
            wait_until(lambda: daemon.get_metric("readings_total"))
            daemon.stop()
            daemon.start()
            request_forecast(client, TOPIC, {"time": START + 60, "wind_speed": 7})
            assert [(slot["readings"], slot["wind_speed"]) for slot in wait_until(daemon.export_slots)] == [
                ("2", "6.0")
            ]
            assert daemon.get_metric("rejected_readings_total", reason="retained") == 1


def test_an_asset_name_is_escaped_in_topics_and_csv(mosquitto, tmp_path):
    tables = WIND_GROUP_TOML.replace("{asset}", "all") + 'payload.asset = "name"\n'
    with ForkedDaemon(tmp_path, mosquitto.port, tables) as daemon, Client(mosquitto.port) as client:
        client.publish("sensors/all/wind", {"name": "=1+2/#", "time": START, "wind_speed": 5})
        wait_until(lambda: client.get_payloads("/forecast"))
        (topic,) = [message.topic for message in client.messages if message.topic.endswith("/forecast")]
        assert topic.count("/") == 3
        assert wait_until(daemon.export_slots)[0]["asset"] == "'=1+2/#"


def test_live_readings_get_advice_and_old_readings_get_none(mosquitto, tmp_path):
    with ForkedDaemon(tmp_path, mosquitto.port), Client(mosquitto.port) as client:
        request_forecast(client, TOPIC, make_steady_wind(get_minute_start(40)))
        request_forecast(client, "sensors/old/wind", make_steady_wind(START))
        (old_advice,) = wait_until(lambda: client.get_payloads("old/advice"))
        (live_advice,) = client.get_payloads("wt1/advice")
    assert (old_advice["action"], old_advice["cause"], live_advice["action"]) == ("none", "old", "hold")
    assert parse_time(live_advice["issued"]) <= time.time() < parse_time(live_advice["expires"])


def test_explain_reproduces_advice_issued_after_a_crash(mosquitto, tmp_path):
    readings = make_steady_wind(get_minute_start(40))
    with ForkedDaemon(tmp_path, mosquitto.port) as daemon, Client(mosquitto.port) as client:
        forecast = request_forecast(client, TOPIC, readings)
        daemon.kill()
        wait_until(lambda: client.get_payloads("")[-1] == {"status": "offline"}, description="the last will")
        daemon.start()
        request_forecast(client, "sensors/wt2/wind", readings)
        (advice,) = wait_until(lambda: client.get_payloads("wt2/advice"))
        daemon.stop()
        explanation = json.loads(daemon.run_command("explain", advice["id"]))
    assert (explanation["advice"], explanation["model"]) == (advice, 0)
    assert explanation["settings"]["yaw"]["wear_price"] == 1
    assert explanation["window"]["wind_speed"] == [reading["wind_speed"] for reading in readings[-30:]]
    expected_p90 = forecast["signals"]["wind_speed"]["p90"]
    assert explanation["forecast"]["wind_speed"]["p90"] == pytest.approx(expected_p90, abs=0.01)


def test_a_live_gauge_gets_a_sluice_plan(mosquitto, tmp_path):
    tables = '[groups.lagoon]\nkind = "tide"\ntopic = "sensors/{asset}/tide"\nstep = "10min"\n'
    tables += f'sluice.plant = "{ROOT}/deploy/plant.toml"\n'
    times = time.time() // 600 * 600 - 600 * np.arange(600)[::-1]
    levels = (5 + 3 * np.sin(2 * np.pi * times / M2_PERIOD_S)).round(3)
    readings = [
        {"time": timestamp, "level": level} for timestamp, level in zip(times.tolist(), levels.tolist(), strict=True)
    ]
    with ForkedDaemon(tmp_path, mosquitto.port, tables) as daemon, Client(mosquitto.port) as client:
        request_forecast(client, "sensors/sea/tide", readings, "lagoon")
        (plan,) = wait_until(lambda: client.get_payloads("/advice"))
        jsonschema.validate(plan, json.loads((ROOT / "docs/schemas/advice.json").read_text()))
        assert "generate" in [stage["turbines"] for stage in plan["schedule"]]
        daemon.stop()
        assert json.loads(daemon.run_command("explain", plan["id"]))["origin"] == format_time(times[-1])
