import json
import subprocess
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from streamer.cli import main
from streamer.commissioning.listener import iter_messages
from streamer.config.settings import load_settings

DEPLOY_DIRECTORY = Path(__file__).parents[2] / "deploy"
RESPONSE = {"hourly": {"time": ["2027-01-04T00:00"], "wind_speed_100m": [36]}}


@pytest.fixture
def server_url(tmp_path, monkeypatch):
    """A loopback server of the files in `tmp_path`."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_valid_responses_are_retained_and_failures_are_reported(tmp_path, server_url, mosquitto, capsys):
    (tmp_path / "north").write_text(json.dumps(RESPONSE))
    (tmp_path / "portal").write_text("<html>Log in</html>")
    urls = "".join(
        f'weather.urls.{name} = "{server_url}/{name}?key=secret"\n' for name in ("absent", "portal", "north")
    )
    config_path = tmp_path / "config.toml"
    config_path.write_text(
        f'mqtt.port = {mosquitto.port}\n[groups.farm]\nkind = "power"\nstep = "1h"\ntopic = "sensors/{{asset}}"\n'
        f'weather.topic = "weather/{{asset}}"\n{urls}'
    )
    with pytest.raises(SystemExit):
        main(["fetch-weather", "--config", str(config_path)])
    errors = [line for line in capsys.readouterr().err.splitlines() if line.startswith("streamer:")]
    assert "weather.urls.absent: HTTP status 404" in errors[0]
    assert errors[-1] == "streamer: 2 of 3 downloads failed"
    settings = load_settings(config_path)
    assert "secret" not in f"{errors}{settings.groups['farm'].describe()}"
    messages = [(one.topic, json.loads(one.payload)) for one in iter_messages(settings.mqtt, ["#"], 0.5)]
    assert messages == [("weather/north", RESPONSE)]


def test_systemd_verifies_the_service_and_its_timer(program, tmp_path):
    units = [tmp_path / f"streamer-weather.{suffix}" for suffix in ("service", "timer")]
    for unit in units:
        unit.write_text(
            (DEPLOY_DIRECTORY / unit.name).read_text().replace("/opt/streamer/bin/streamer", sys.executable)
        )
    result = subprocess.run([program("systemd-analyze"), "verify", *units], capture_output=True, text=True, check=True)
    assert "streamer-weather" not in result.stderr
    subprocess.run([program("systemd-analyze"), "security", "--offline=true", "--threshold=20", units[0]], check=True)
