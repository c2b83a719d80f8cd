"""SIGHUP, as `systemctl reload` sends it, and what `check` says beforehand."""

import os
import signal

import pytest

from tests.support.brokers import Client, wait_until
from tests.support.daemons import WIND_GROUP_TOML, get_minute_start
from tests.support.forked import ForkedDaemon, request_forecast
from tests.support.simulations import Simulation
from tests.support.sites import make_site, to_payloads

TOPIC = "sensors/wt1/wind"


def reload_config(daemon, tables, expected_log):
    count = daemon.log.count(expected_log)
    daemon.configure(tables)
    os.kill(daemon.process.pid, signal.SIGHUP)
    wait_until(lambda: daemon.log.count(expected_log) > count, description=expected_log)


def get_horizon(forecast):
    return len(forecast["signals"]["wind_speed"]["value"])


def test_a_reload_applies_a_valid_config_and_rejects_an_invalid_one_without_a_gap(mosquitto, tmp_path):
    readings = to_payloads(make_site("wind", 41, start=get_minute_start(41)))
    with ForkedDaemon(tmp_path, mosquitto.port) as daemon, Client(mosquitto.port) as client:
        request_forecast(client, TOPIC, readings[:40])
        reload_config(daemon, WIND_GROUP_TOML + "horizon = 12\n", "reloaded")
        for tables in (WIND_GROUP_TOML + "horizn = 5\n", f'prefix = "other"\n{WIND_GROUP_TOML}', "[[["):
            reload_config(daemon, tables, "the previous config stays in use")
        assert "a change of mqtt.prefix needs a restart" in daemon.log
        assert daemon.get_metric("config_reload_successful") == 0

        forecast = request_forecast(client, TOPIC, readings[40])
        assert (get_horizon(forecast), forecast["basis"]["slots"]) == (12, 30)
        assert wait_until(lambda: client.get_payloads("/advice"))[-1]["action"] != "none"
        assert {"status": "offline"} not in client.get_payloads("")
        assert (daemon.get_metric("mqtt_connections_total"), daemon.get_metric("messages_total")) == (1, 2)


def test_a_reload_subscribes_to_a_new_groups_topic(mosquitto, tmp_path):
    masts = WIND_GROUP_TOML.replace("turbines", "masts").replace("sensors", "masts")
    with ForkedDaemon(tmp_path, mosquitto.port) as daemon, Client(mosquitto.port) as client:
        reload_config(daemon, WIND_GROUP_TOML + masts, "reloaded")
        wait_until(lambda: daemon.get_metric("mqtt_subscribed"))
        assert request_forecast(client, "masts/m1/wind", to_payloads(make_site("wind", 5)), "masts")
        assert daemon.get_metric("config_reload_successful") == 1


@pytest.mark.parametrize(
    ("tables", "expected"),
    [
        (WIND_GROUP_TOML + "horizon = 20\n", "learned again from recent history: calibration, ensemble, linear"),
        (WIND_GROUP_TOML + "yaw.enabled = false\n", "would be discarded: advisor"),
        (WIND_GROUP_TOML.replace("1min", "5min"), "would be resampled from 1min to 5min"),
        (WIND_GROUP_TOML.replace("1min", "90s"), "cannot be resampled"),
        (WIND_GROUP_TOML.replace("turbines", "renamed"), "group turbines: it is stored but not in the config"),
    ],
)
def test_check_says_what_a_change_would_discard(tmp_path, tables, expected):
    readings = to_payloads(make_site("wind", 40))
    with Simulation(tmp_path) as simulation:
        simulation.publish(readings[-1]["time"] + 1, TOPIC, readings)
        assert "would" not in simulation.run_command("check", "--offline")
        simulation.configure(tables)
        assert expected in simulation.run_command("check", "--offline")
