"""A large backfill is applied in pieces, behind the live streams, and is acknowledged only when it is committed."""

import time

import pytest

from tests.support.brokers import Client, wait_until
from tests.support.forked import ForkedDaemon, request_forecast

READING_COUNT = 6000


def make_readings(end_time):
    times = range(end_time - 60 * READING_COUNT + 60, end_time + 1, 60)
    return [{"time": time, "wind_speed": 5 + time % 17 / 10, "wind_direction": time % 41} for time in times]


def count_readings(daemon, asset):
    return sum(int(row["readings"]) for row in daemon.export_slots() if row["asset"] == asset)


def test_a_live_stream_overtakes_a_backfill_which_gives_one_forecast(mosquitto, tmp_path):
    end_time = int(time.time()) // 60 * 60
    *backfill, live = make_readings(end_time)
    with ForkedDaemon(tmp_path, mosquitto.port) as daemon, Client(mosquitto.port) as client:
        client.publish("sensors/old/wind", backfill)
        client.publish("sensors/old/wind", live)  # it waits, so that the backfill is learned from
        request_forecast(client, "sensors/live/wind", live)
        (live_forecast,) = client.get_payloads("/live/forecast")
        wait_until(
            lambda: (
                live_forecast["origin"] in [forecast["origin"] for forecast in client.get_payloads("/old/forecast")]
            ),
            description="the forecast from the newest reading",
        )
        assets = [message.topic.split("/")[2] for message in client.messages if message.topic.endswith("/forecast")]
        assert assets in (["live", "old"], ["live", "old", "old"])  # one batch gives only its newest forecast
        assert daemon.get_metric("rejected_readings_total", reason="late") == 0


@pytest.mark.parametrize("interruption", ["stop", "kill"])
def test_an_interrupted_backfill_is_redelivered_and_stored_once(mosquitto, tmp_path, interruption):
    readings = make_readings(int(time.time()) // 60 * 60)
    with ForkedDaemon(tmp_path, mosquitto.port) as daemon, Client(mosquitto.port) as client:
        client.publish("sensors/old/wind", readings)
        request_forecast(client, "sensors/live/wind", readings[-1])
        getattr(daemon, interruption)()
        daemon.start()
        wait_until(lambda: count_readings(daemon, "old") == READING_COUNT, description="the redelivered backfill")
