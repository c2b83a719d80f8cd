"""docs/advice_client.py, over a real broker."""

import subprocess
import sys
import time

import msgspec

from streamer.advice.settings import YawSettings
from streamer.advice.yaw.advisor import YawAdvisor
from streamer.core.quality import Quality
from streamer.core.times import format_time
from tests.advice.helpers import (
    ROOT,
    collect_advice,
    make_engine,
    make_plant,
    make_sluice_advisor,
    make_tide_forecasts,
    make_wind_forecasts,
)
from tests.support.brokers import Client, wait_until

OWN_CONTROL = "use your own control"


def test_client_acts_on_each_kind_of_advice(mosquitto, tmp_path):
    now, stdout_path, stderr_path = time.time(), tmp_path / "stdout", tmp_path / "stderr"
    yaw, sluice = (
        YawAdvisor(make_engine("wind", 60), YawSettings()),
        make_sluice_advisor(make_engine("tide", 360), make_plant()),
    )
    [move] = collect_advice(yaw, make_wind_forecasts(yaw.engine, now, 30, nacelle_position=0))
    [hold] = collect_advice(yaw, make_wind_forecasts(yaw.engine, now, 30, nacelle_position=30))
    [withdrawal] = collect_advice(yaw, make_wind_forecasts(yaw.engine, now, 30, quality=Quality.DOUBTFUL))
    [operate] = collect_advice(sluice, make_tide_forecasts(sluice.engine, now))
    client_command = [sys.executable, ROOT / "docs/advice_client.py", "127.0.0.1", str(mosquitto.port), "site", "unit0"]

    def assert_commands_printed(*commands):
        expected_commands.extend(commands)
        wait_until(lambda: len(stdout_path.read_text().splitlines()) >= len(expected_commands), description=commands)
        assert stdout_path.read_text().splitlines() == expected_commands

    def publish_and_check(advice, *commands):
        advice.instance = "edge-1"
        daemon.publish("streamer/site/unit0/advice", msgspec.json.encode(advice))
        assert_commands_printed(*commands)

    expected_commands = [OWN_CONTROL]
    with stdout_path.open("w") as stdout, stderr_path.open("w") as stderr, Client(mosquitto.port) as daemon:
        client = subprocess.Popen(client_command, stdout=stdout, stderr=stderr)
        try:
            wait_until(lambda: "listening" in stderr_path.read_text())
            publish_and_check(move, f"turn clockwise to {move.target_deg}")
            publish_and_check(hold, "start no move")
            publish_and_check(withdrawal, OWN_CONTROL)

            # The schedule is brought forward, so that a stage ends and the advice expires within the test.
            stages = operate.schedule[:2]
            stages[1].start, operate.expires = format_time(time.time() + 1), format_time(time.time() + 2)
            publish_and_check(
                operate, *(f"turbines {stage.turbines}, sluices {stage.sluices}" for stage in stages), OWN_CONTROL
            )

            publish_and_check(hold, "start no move")
            daemon.publish("streamer/status/edge-2", {"status": "offline"}, retain=True)
            time.sleep(0.2)  # several of the client's polling intervals
            publish_and_check(move, f"turn clockwise to {move.target_deg}")
            daemon.publish("streamer/status/edge-1", {"status": "offline"}, retain=True)
            assert_commands_printed(OWN_CONTROL)
        finally:
            client.terminate()
            client.wait()
