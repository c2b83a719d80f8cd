import json
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from tests.support.brokers import Client, Mosquitto

SCRIPT = "from streamer.cli import main; main()"
GROUP = '[groups.turbines]\nkind = "wind"\nstep = "1min"\ntopic = "farm/{asset}"\n'


@contextmanager
def start_recorder(port, *arguments):
    """Yield the process and a client once the recorder has subscribed, which a retained message proves."""
    command = [sys.executable, "-c", SCRIPT, "record", "--port", str(port), *arguments]
    with Client(port) as client:
        client.publish("farm/retained", "1", retain=True).wait_for_publish()
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
            try:
                assert read_message(process) == {"topic": "farm/retained", "payload": "1", "retain": True}
                yield process, client
            finally:
                process.kill()


def read_message(process):
    line = json.loads(process.stdout.readline())
    assert line.pop("arrival") == pytest.approx(time.time(), abs=600)
    return line


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGTERM])
def test_text_and_binary_are_recorded_until_signalled(mosquitto, stop_signal):
    with start_recorder(mosquitto.port) as (process, client):
        client.publish("streamer/wind/a/forecast", "{}")
        client.publish("farm/a", '{"note": "Süd"}\n')
        client.publish("camera", b"\xff\xd8")
        assert read_message(process) == {"topic": "farm/a", "payload": '{"note": "Süd"}\n'}
        assert read_message(process) == {"topic": "camera", "payload_base64": "/9g="}
        process.send_signal(stop_signal)
        assert read_message(process) == {}  # the final line only advances the clock
        assert process.wait(30) == 0


def test_config_selects_group_topics_and_listen_limits_duration(mosquitto, tmp_path):
    (config := tmp_path / "config.toml").write_text(GROUP)
    with Client(mosquitto.port) as client:
        client.publish("camera", "x", retain=True).wait_for_publish()
    with start_recorder(mosquitto.port, "--config", str(config), "--listen", "0.5s") as (process, _):
        assert read_message(process) == {}
        assert process.wait(30) == 0
        assert "Recorded 1 messages" in process.stderr.read()


def test_lost_connection_is_an_error(program, tmp_path):
    with (
        Mosquitto(program("mosquitto"), tmp_path / "broker") as broker,
        start_recorder(broker.port, "--topic", "farm/#") as (process, _),
    ):
        broker.stop()
        assert process.wait(30) == 2
        assert "closed the connection" in process.stderr.read()
