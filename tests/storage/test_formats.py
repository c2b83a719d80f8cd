"""Stores in released formats open without loss.

Commit 3274b61 wrote both stores: format-1-site through stores/make_format_1_site.py, and format-1 through that
commit's tests/service/stores/make.py.
"""

import csv
import io
import json
import lzma
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest

from tests.support.brokers import Client
from tests.support.daemons import run_command
from tests.support.forked import ALL_KINDS_TOML, ForkedDaemon, capture_output, request_forecast

STORES_DIRECTORY = Path(__file__).with_name("stores")
RELEASED = json.loads(lzma.decompress((STORES_DIRECTORY / "format-1-site.json.xz").read_bytes()))
GROUP_NAMES = list(RELEASED["exports"])
# Two units in the last published decimal. Power has 1 kW, because its stored peak now decays between two highs.
TOLERANCES = {"wind_speed": 0.02, "wind_direction": 0.2, "power": 1.0, "level": 0.002}


def extract_store(name, state_directory):
    state_directory.mkdir()
    (state_directory / "streamer.db").write_bytes(lzma.decompress((STORES_DIRECTORY / f"{name}.db.xz").read_bytes()))


def create_site(directory):
    """Write the released config, plant file and store to `directory`, and return the config's path."""
    for name, text in RELEASED["files"].items():
        (directory / name).write_text(text)
    extract_store("format-1-site", directory / "state")
    return directory / "config.toml"


def simulate_traffic(config_path, traffic):
    """Return the messages that `streamer simulate` publishes, with parsed payloads."""
    lines = "".join(json.dumps(line) + "\n" for line in traffic)
    result = run_command("simulate", "--config", config_path, input=lines, cwd=config_path.parent)
    assert_no_warnings(result.stderr)
    messages = [message for line in result.stdout.splitlines() for message in json.loads(line)]
    return [message | {"payload": json.loads(message["payload"])} for message in messages]


def migrate_site(config_path):
    simulate_traffic(config_path, [{"arrival": RELEASED["copy_time"]}])


def select_payloads(messages, topic):
    return [message["payload"] for message in messages if message["topic"] == f"streamer/{topic}"]


def select_released_fields(actual, released):
    """Return `actual` without the keys that were added after `released`, at any depth."""
    if isinstance(actual, dict) and isinstance(released, dict):
        return {key: select_released_fields(actual[key], value) for key, value in released.items()}
    return actual


def assert_no_warnings(log):
    assert "WARNING" not in log
    assert "ERROR" not in log


def assert_same_export(actual_csv, released_csv):
    actual_rows, released_rows = (list(csv.DictReader(io.StringIO(text))) for text in (actual_csv, released_csv))
    assert len(actual_rows) == len(released_rows) > 0
    assert list(map(select_released_fields, actual_rows, released_rows, strict=True)) == released_rows


def assert_same_forecast(actual, released):
    for field in ("origin", "step_s", "valid_until", "model", "regime", "quality"):
        assert actual[field] == released[field], field
    for field in ("slots", "window", "inputs"):
        assert actual["basis"][field] == released["basis"][field], field
    assert actual["basis"]["weights"] == pytest.approx(released["basis"]["weights"], abs=0.002)
    for signal, statistics in released["signals"].items():
        for statistic, released_values in statistics.items():
            errors = np.subtract(actual["signals"][signal][statistic], released_values)
            if signal == "wind_direction":
                errors = (errors + 180) % 360 - 180
            assert np.abs(errors).max() <= TOLERANCES[signal], (released["origin"], signal, statistic)


@pytest.fixture(scope="module")
def migrated_config_path(tmp_path_factory):
    config_path = create_site(tmp_path_factory.mktemp("migrated"))
    migrate_site(config_path)
    return config_path


@pytest.fixture(scope="module", params=["first_start", "second_start"])
def next_messages(request, tmp_path_factory):
    """The messages that the next traffic causes, in the run that migrates the store or in the run after it."""
    config_path = create_site(tmp_path_factory.mktemp(request.param))
    if request.param == "second_start":
        migrate_site(config_path)
    return simulate_traffic(config_path, RELEASED["next_traffic"])


@pytest.mark.parametrize("group_name", GROUP_NAMES)
def test_migration_preserves_history(migrated_config_path, group_name):
    export = capture_output("export", "--group", group_name, "--config", migrated_config_path)
    assert_same_export(export, RELEASED["exports"][group_name])


def test_migration_preserves_model_versions_pins_and_withdrawals(migrated_config_path):
    assert capture_output("models", "--config", migrated_config_path) == RELEASED["models"]


@pytest.mark.parametrize("released", RELEASED["explanations"], ids=lambda released: released["advice"]["action"])
def test_migration_preserves_the_advice_log(migrated_config_path, released):
    explanation = json.loads(capture_output("explain", released["advice"]["id"], "--config", migrated_config_path))
    assert select_released_fields(explanation, released) == released


@pytest.mark.parametrize("group_name", GROUP_NAMES)
def test_next_forecasts_equal_the_released_forecasts(next_messages, group_name):
    """This requires the networks, online state, harmonics, open slots, journal and Sparkplug aliases."""
    for asset in "ab":
        topic = f"{group_name}/{asset}/forecast"
        forecasts, released = select_payloads(next_messages, topic), select_payloads(RELEASED["next_messages"], topic)
        assert len(forecasts) == len(released) > 0
        for forecast, released_forecast in zip(forecasts, released, strict=True):
            assert_same_forecast(forecast, released_forecast)


def test_cable_twist_includes_the_rotation_in_the_journal(next_messages):
    """Each nacelle turns over 180 degrees after the snapshot, so its latest heading alone gives the wrong twist."""
    for asset, rate_deg_s in RELEASED["twist"]["rates_deg_s"].items():
        advice = select_payloads(next_messages, f"wind/{asset}/advice")
        assert {message["action"] for message in advice} in ({"yaw"}, {"hold"}, {"yaw", "hold"})
        for message in advice:
            elapsed_s = datetime.fromisoformat(message["origin"]).timestamp() - RELEASED["twist"]["start_time"]
            assert message["twist_deg"] == pytest.approx(rate_deg_s * elapsed_s, abs=0.01)


def test_sluice_advice_resumes(next_messages):
    for asset in "ab":
        advice = select_payloads(next_messages, f"tide/{asset}/advice")[-1]
        released = select_payloads(RELEASED["next_messages"], f"tide/{asset}/advice")[-1]
        assert (advice["action"], advice["origin"]) == ("operate", released["origin"])
        assert advice["sea_level_m"] == pytest.approx(released["sea_level_m"], abs=0.01)


def test_the_daemon_migrates_a_store_on_startup(mosquitto, tmp_path):
    released = json.loads((STORES_DIRECTORY / "format-1.json").read_text())
    daemon = ForkedDaemon(tmp_path, mosquitto.port, ALL_KINDS_TOML)
    extract_store("format-1", tmp_path / "state")
    with daemon, Client(mosquitto.port) as client:
        assert json.loads(daemon.run_command("explain", released["advice"]["id"]))["advice"] == released["advice"]
        for kind, released_export in released["exports"].items():
            assert_same_export(daemon.run_command("export", "--group", kind), released_export)
            forecast = request_forecast(client, f"sensors/a/{kind}", released["next"][kind], kind)
            released_forecast = released["forecasts"][kind]
            assert forecast["model"] == released_forecast["model"]
            assert forecast["basis"]["slots"] == released_forecast["basis"]["slots"]
            assert forecast["basis"]["weights"] == pytest.approx(released_forecast["basis"]["weights"], abs=0.02)
        assert_no_warnings(daemon.log)
