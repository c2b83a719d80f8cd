"""Faults of an unattended machine, against a real Mosquitto."""

import json
import resource
import shutil
import sqlite3
import time
from contextlib import closing

import pytest

from streamer.core.signals import Reading
from streamer.core.times import DAY, HOUR, format_time
from streamer.engine.engine import Engine
from streamer.pipeline.events import decode_events
from streamer.storage import journal
from tests.support.brokers import Client, wait_until
from tests.support.daemons import WIND_GROUP_TOML, get_minute_start, install_shifted_clock, set_clock_shift
from tests.support.forked import ForkedDaemon, request_forecast
from tests.support.kills import kill_repeatedly
from tests.support.sites import START, make_site, to_payloads, write_csv
from tests.support.year import run_simulated_days

TOPIC = "sensors/wt1/wind"
POISON_SPEED = 77.0


def query_store(daemon, query):
    with closing(sqlite3.connect(daemon.state_directory / "streamer.db")) as db, db:
        return db.execute(query).fetchall()


def test_after_kills_every_reading_is_there_exactly_once(mosquitto, tmp_path):
    counts = kill_repeatedly(mosquitto.port, tmp_path, kills=8, max_lifetime_s=0.8)
    assert counts["stored"] == counts["sent"] > 1000
    assert counts["wrong slots"] == 0
    assert counts["during a snapshot"]
    assert counts["during training"]


def test_the_broker_may_be_absent_at_the_start_and_restart_later(mosquitto, tmp_path):
    readings = to_payloads(make_site("wind", 20))
    mosquitto.stop()
    daemon = ForkedDaemon(tmp_path, mosquitto.port).start(subscribed=False)
    try:
        wait_until(lambda: "cannot connect to the broker" in daemon.log)
        for part in (readings[:10], readings[10:]):
            mosquitto.start()
            wait_until(lambda: daemon.get_metric("mqtt_subscribed"))
            with Client(mosquitto.port) as client:
                request_forecast(client, TOPIC, part)
            mosquitto.stop()
            wait_until(lambda: not daemon.get_metric("mqtt_connected"))
        assert len(daemon.export_slots()) == 20
    finally:
        daemon.kill()


def make_live_readings(count, end_offset_s=0):
    return to_payloads(make_site("wind", count, start=get_minute_start(count) + end_offset_s))


def test_a_backlog_of_hours_is_stored_and_causes_no_stale_advice(mosquitto, tmp_path):
    set_clock_shift(tmp_path, 0)
    readings = make_live_readings(340, 5 * HOUR)
    with ForkedDaemon(tmp_path, mosquitto.port, fault=install_shifted_clock) as daemon:
        with Client(mosquitto.port) as client:
            request_forecast(client, TOPIC, readings[:40])
        mosquitto.stop()
        wait_until(lambda: not daemon.get_metric("mqtt_connected"))
        set_clock_shift(tmp_path, 6 * HOUR)
        wait_until(lambda: daemon.get_metric("streams", state="stale"))
        mosquitto.start()
        with Client(mosquitto.port) as client:
            for reading in readings[40:]:
                client.publish(TOPIC, reading)
            wait_until(lambda: len(daemon.export_slots()) == 340)
            wait_until(lambda: client.get_payloads("/advice"))
        assert {(advice["action"], advice["cause"]) for advice in client.get_payloads("/advice")} == {("none", "old")}
        # The broker may have stopped before the first message was acknowledged, and then sent it again.
        assert daemon.get_metric("rejected_readings_total") in (0, 40)


@pytest.mark.parametrize("jump", [400 * DAY, -400 * DAY, 3 * HOUR, -3 * HOUR])
def test_a_jump_of_the_clock_loses_nothing_and_stops_advice_while_it_lasts(mosquitto, tmp_path, jump):
    set_clock_shift(tmp_path, -600)
    readings = make_live_readings(50)
    with (
        ForkedDaemon(tmp_path, mosquitto.port, fault=install_shifted_clock) as daemon,
        Client(mosquitto.port) as client,
    ):
        request_forecast(client, TOPIC, readings[:40])
        wait_until(lambda: client.get_payloads("/advice"))
        set_clock_shift(tmp_path, jump)
        for reading in readings[40:49]:
            client.publish(TOPIC, reading)
        wait_until(lambda: len(daemon.export_slots()) == 49)
        assert {advice["action"] for advice in wait_until(lambda: client.get_payloads("/advice")[1:])} == {"none"}
        set_clock_shift(tmp_path, 0)
        request_forecast(client, TOPIC, readings[49])
        wait_until(lambda: client.get_payloads("/advice")[-1]["action"] != "none")
        wait_until(lambda: len(daemon.export_slots()) == 50)


def test_while_the_disk_is_full_forecasts_go_on_and_nothing_is_acknowledged(mosquitto, tmp_path):
    readings = to_payloads(make_site("wind", 30))
    with ForkedDaemon(tmp_path, mosquitto.port) as daemon, Client(mosquitto.port) as client:
        limit_file_size(daemon, 8192)
        request_forecast(client, TOPIC, readings[:10])
        wait_until(lambda: not daemon.get_metric("store_writable"))
        assert "cannot write to the store" in daemon.log
        limit_file_size(daemon, resource.RLIM_INFINITY)
        wait_until(lambda: len(daemon.export_slots()) == 10)

        limit_file_size(daemon, 8192)
        request_forecast(client, TOPIC, readings[10:20])
        daemon.kill()
        assert len(daemon.export_slots()) == 10
        daemon.start()
        wait_until(lambda: len(daemon.export_slots()) == 20, description="the broker to send them again")


def limit_file_size(daemon, byte_count):
    """Simulate a full disk."""
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (byte_count, resource.RLIM_INFINITY))


def test_the_daemon_disconnects_at_64_mib_of_write_backlog_and_loses_nothing(mosquitto, tmp_path):
    readings = to_payloads(make_site("wind", 12))
    padding = " " * (7 << 20)
    with ForkedDaemon(tmp_path, mosquitto.port) as daemon, Client(mosquitto.port) as client:
        limit_file_size(daemon, 8192)
        for reading in readings[:9]:
            request_forecast(client, TOPIC, json.dumps(reading) + padding)
        assert daemon.get_metric("mqtt_connected") == 1
        for reading in readings[9:]:
            client.publish(TOPIC, json.dumps(reading) + padding)
        wait_until(lambda: not daemon.get_metric("mqtt_connected"))
        assert 64 << 20 < daemon.get_metric("store_backlog_bytes") < 72 << 20
        limit_file_size(daemon, resource.RLIM_INFINITY)
        wait_until(lambda: len(daemon.export_slots()) == 12)
        assert {slot["readings"] for slot in daemon.export_slots()} == {"1"}


def inject_blocked_commit(directory):
    def block_commit(*_):
        (directory / "blocked").touch()
        time.sleep(999)

    journal.append_entry = block_commit


def test_sigterm_ends_the_daemon_within_five_seconds_while_a_commit_is_blocked(mosquitto, tmp_path):
    with (
        ForkedDaemon(tmp_path, mosquitto.port, fault=inject_blocked_commit) as daemon,
        Client(mosquitto.port) as client,
    ):
        request_forecast(client, TOPIC, to_payloads(make_site("wind", 5)))
        wait_until((tmp_path / "blocked").exists)
        daemon.process.terminate()
        assert daemon.process.wait(5) == 0


def inject_engine_failure(_):
    process_slots = Engine.process_slots

    def process_unless_poisoned(engine, slots, *args):
        if (slots.values == POISON_SPEED).any():
            raise ArithmeticError
        return process_slots(engine, slots, *args)

    Engine.process_slots = process_unless_poisoned


def test_a_reading_that_breaks_the_engine_is_quarantined_and_counted(mosquitto, tmp_path):
    readings = to_payloads(make_site("wind", 30))
    with (
        ForkedDaemon(tmp_path, mosquitto.port, fault=inject_engine_failure) as daemon,
        Client(mosquitto.port) as client,
    ):
        request_forecast(client, TOPIC, readings[:20])
        client.publish("sensors/wt2/wind", {"time": START, "wind_speed": POISON_SPEED})
        wait_until(lambda: daemon.get_metric("quarantined_batches_total") == 1)
        assert request_forecast(client, TOPIC, readings[20:])["basis"]["slots"] == 30
        assert "quarantine" in daemon.log
        ((error, events),) = wait_until(lambda: query_store(daemon, "SELECT error, events FROM quarantine"))
        assert error == "ArithmeticError()"
        assert decode_events(events)[0].readings == [Reading("wt2", START, {"wind_speed": POISON_SPEED})]


def test_an_engine_failure_on_a_full_disk_times_out_and_loses_nothing(mosquitto, tmp_path):
    with (
        ForkedDaemon(tmp_path, mosquitto.port, fault=inject_engine_failure) as daemon,
        Client(mosquitto.port) as client,
    ):
        limit_file_size(daemon, 8192)
        request_forecast(client, TOPIC, to_payloads(make_site("wind", 20)))
        client.publish("sensors/wt2/wind", {"time": START, "wind_speed": POISON_SPEED})
        assert daemon.process.wait(20) == 2
        assert "cannot roll back" in daemon.log
        daemon.fault = None
        daemon.start()
        wait_until(lambda: len(daemon.export_slots()) == 21)


def test_an_import_is_applied_by_the_running_daemon_and_publishes_nothing(mosquitto, tmp_path):
    with ForkedDaemon(tmp_path, mosquitto.port) as daemon, Client(mosquitto.port) as client:
        output = daemon.run_command("import", write_csv(make_site("wind", 100), tmp_path / "wt1.csv"))
        assert "imported 100 readings of wt1" in output
        forecast = request_forecast(client, TOPIC, {"time": START + 101 * 60, "wind_speed": 8})
        assert (forecast["basis"]["slots"], client.get_payloads("/forecast")) == (30, [forecast])


@pytest.mark.parametrize("offset", [0, 4096])
def test_a_damaged_store_is_kept_and_named(mosquitto, tmp_path, offset):
    with ForkedDaemon(tmp_path, mosquitto.port) as daemon, Client(mosquitto.port) as client:
        request_forecast(client, TOPIC, to_payloads(make_site("wind", 30)))
        daemon.stop()
        with (daemon.state_directory / "streamer.db").open("r+b") as file:
            file.seek(offset)
            file.write(b"\xa5" * 20_000)
        damaged = (daemon.state_directory / "streamer.db").read_bytes()
        daemon.start()
        request_forecast(client, TOPIC, to_payloads(make_site("wind", 1)))
        (archived,) = daemon.state_directory.glob("streamer.db.damaged-*-????")
        assert (archived.read_bytes(), daemon.get_metric("store_damaged_copies")) == (damaged, 1)
        assert archived.name in daemon.log


@pytest.mark.parametrize(
    "changed", [WIND_GROUP_TOML.replace("1min", "5min"), WIND_GROUP_TOML.replace('= "wind"', '= "power"')]
)
def test_history_outlives_a_change_of_step_or_signals(mosquitto, tmp_path, changed):
    with ForkedDaemon(tmp_path, mosquitto.port) as daemon, Client(mosquitto.port) as client:
        request_forecast(client, TOPIC, to_payloads(make_site("wind", 30)))
        daemon.stop()
        daemon.configure(changed)
        daemon.start()
        request_forecast(client, TOPIC, {"time": START + HOUR, "wind_speed": 5, "power": 100})
        daemon.stop()
        times = [slot["time"] for slot in daemon.export_slots()]
        assert times[:30] == [format_time(START + 60 * minute) for minute in range(1, 31)]
        assert times[-1] == format_time(START + HOUR)


def test_a_second_instance_on_the_same_state_is_refused(mosquitto, tmp_path):
    with ForkedDaemon(tmp_path, mosquitto.port) as daemon, Client(mosquitto.port) as client:
        second = ForkedDaemon(tmp_path, mosquitto.port)
        second.launch()
        assert second.process.wait(30) == 2
        assert "another streamer is using" in second.log
        request_forecast(client, TOPIC, to_payloads(make_site("wind", 1)))
        assert daemon.get_metric("mqtt_connections_total") == 1


def test_a_store_from_a_later_release_is_refused(mosquitto, tmp_path):
    with ForkedDaemon(tmp_path, mosquitto.port) as daemon:
        daemon.stop()
        query_store(daemon, "PRAGMA user_version = 99")
        daemon.launch()
        assert daemon.process.wait(30) == 2
        assert "has format 99, from a later release" in daemon.log


def test_a_backup_taken_while_it_runs_restores(mosquitto, tmp_path):
    readings = to_payloads(make_site("wind", 101))
    with ForkedDaemon(tmp_path, mosquitto.port) as daemon, Client(mosquitto.port) as client:
        request_forecast(client, TOPIC, readings[:100])
        wait_until(daemon.export_slots)
        daemon.run_command("backup", tmp_path / "copy.db")
        before = request_forecast(client, TOPIC, readings[100])
        daemon.stop()
        shutil.rmtree(daemon.state_directory)
        daemon.state_directory.mkdir()
        (tmp_path / "copy.db").rename(daemon.state_directory / "streamer.db")
        daemon.start()
        assert request_forecast(client, TOPIC, readings[100]) == before


def test_the_store_stops_growing_once_retention_applies(mosquitto, tmp_path):
    periods = run_simulated_days(
        mosquitto.port, tmp_path, days=20, period_days=5, state={"history": "2d", "advice": "2d"}
    )
    assert periods[-1]["oldest slot, days"] < 4
    assert periods[-1]["store, MB"] < 1.25 * periods[1]["store, MB"]
