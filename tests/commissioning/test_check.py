import re
import subprocess
import time

import pytest

from streamer.cli import main
from streamer.storage.database import STORE_FILE
from tests.commissioning.publishing import publish_repeatedly
from tests.inputs.payloads.messages import NOON, encode_metric, encode_sparkplug
from tests.support.brokers import Mosquitto, find_free_port
from tests.support.simulations import Simulation

GROUP = '[groups.turbines]\nkind = "wind"\nstep = "1min"\n'
MAPPED = (
    GROUP + 'topic = "farm/{asset}"\n[groups.turbines.payload.signals]\nwind_speed = { from = "v", unit = "km/h" }\n'
)


@pytest.fixture
def run_check(tmp_path, capsys):
    def run_check(port, text, *arguments):
        """Return the exit status and the combined output."""
        (tmp_path / "config.toml").write_text(f"[mqtt]\nport = {port}\n{text}")
        try:
            main(["check", "--config", str(tmp_path / "config.toml"), "--listen", "0.3s", *arguments])
        except SystemExit as system_exit:
            return system_exit.code, "".join(capsys.readouterr())
        return 0, "".join(capsys.readouterr())

    return run_check


def test_a_config_is_validated_with_no_broker(run_check):
    status, text = run_check(find_free_port(), MAPPED, "--offline")
    assert status == 0 and "turbines: wind, 10 steps of 1min, from json on farm/+" in text


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (MAPPED.replace("km/h", "kW"), "not a unit of wind_speed"),
        ("", "no group"),
        ('ca_file = "absent.pem"\n' + MAPPED, "ca_file"),
        ('[groups.sea]\nkind = "tide"\nstep = "6min"\ntopic = "t"\nsluice.plant = "absent.toml"', "absent.toml"),
        (MAPPED, "cannot connect"),
    ],
)
def test_config_error_names_its_cause(run_check, config, cause):
    status, text = run_check(find_free_port(), config)
    assert status == 2 and cause in text


def test_output_shows_raw_value_converted_value_and_status(run_check, mosquitto):
    def make_messages():
        return [
            ("farm/t1", {"time": time.time(), "v": 36, "wind_direction": 400}),
            ("farm/t2", {"time": 1_700_000_000, "v": -9999}),
            ("farm/t3", {"time": time.time() + 86400 * 400, "v": 1}),
        ]

    with publish_repeatedly(mosquitto.port, make_messages):
        status, text = run_check(mosquitto.port, MAPPED)
    assert status == 1 and "values of wind_direction are outside 0 to 360 deg" in text
    assert re.search(r"t1 .* v = 36 +-> wind_speed = 10 m/s +ok\n.*wind_direction = 400 deg +range", text)
    assert re.search(r"t2 .* v = -9999 +-> wind_speed = none +unusable", text)
    assert re.search(r"t2 .* duplicate", text) and re.search(r"t3 .* future", text)


def test_rejections_are_shown_and_nothing_is_published(run_check, mosquitto):
    topic, config = (
        "spBv1.0/g/DDATA/n/d",
        GROUP + 'topic = "spBv1.0/#"\npayload = { format = "sparkplug", rebirth = true }',
    )
    with publish_repeatedly(
        mosquitto.port, lambda: [(topic, encode_sparkplug(0, encode_metric(value=1, alias=4)))]
    ) as client:
        status, text = run_check(mosquitto.port, config)
    assert status == 1 and "rejected (no_birth)" in text
    assert {message.topic for message in client.messages} == {topic}


@pytest.mark.parametrize(("power_kw", "expected_status"), [(2050, 0), (2320, 1)])
def test_power_above_rated_kw_fails_the_check(run_check, mosquitto, power_kw, expected_status):
    config = '[groups.farm]\nkind = "power"\nstep = "10min"\ntopic = "farm/{asset}"\nrated_kw = 2000\n'
    with publish_repeatedly(mosquitto.port, lambda: [("farm/t1", f'{{"power": {power_kw}}}')]):
        status, text = run_check(mosquitto.port, config)
    assert status == expected_status
    assert ("rated_kw = 2000" in text) == bool(expected_status)


def test_check_fails_without_messages(run_check, mosquitto):
    status, text = run_check(mosquitto.port, MAPPED)
    assert status == 1 and "No message received" in text


def test_authentication_failure_is_reported(run_check, program, tmp_path):
    subprocess.run([program("mosquitto_passwd"), "-c", "-b", tmp_path / "users", "ann", "right"], check=True)
    with Mosquitto(program("mosquitto"), tmp_path / "broker", f"password_file {tmp_path}/users") as broker:
        assert "refused the login" in run_check(broker.port, 'username = "ann"\npassword = "wrong"\n' + MAPPED)[1]
        assert "No message received" in run_check(broker.port, 'username = "ann"\npassword = "right"\n' + MAPPED)[1]


@pytest.mark.parametrize(("out_of_range_count", "expected_status"), [(1, 0), (5, 1)])
def test_status_depends_on_fraction_out_of_range(run_check, mosquitto, out_of_range_count, expected_status):
    directions = [400] * out_of_range_count + [90] * (10 - out_of_range_count)
    messages = [(f"farm/t{index}", {"v": 9, "winddir": value, "rpm": 1}) for index, value in enumerate(directions)]
    with publish_repeatedly(mosquitto.port, lambda: messages):
        status, text = run_check(mosquitto.port, MAPPED)
    assert status == expected_status and "are ignored: rpm" in text


def test_stored_sparkplug_aliases_are_used(run_check, mosquitto, tmp_path):
    group = GROUP + 'topic = "spBv1.0/#"\npayload = "sparkplug"\n'
    (directory := tmp_path / "daemon").mkdir()
    with Simulation(directory, group) as simulation:
        birth = encode_sparkplug(0, encode_metric("WindSpeed", 5.0, alias=4))
        simulation.publish(NOON, "spBv1.0/g/DBIRTH/n/d", birth)
    state_directory = next(directory.rglob(STORE_FILE)).parent
    data = "spBv1.0/g/DDATA/n/d", encode_sparkplug(None, encode_metric(value=6.0, alias=4))
    with publish_repeatedly(mosquitto.port, lambda: [data]):
        status, text = run_check(mosquitto.port, f'[state]\ndir = "{state_directory}"\n{group}')
    assert status == 0 and "wind_speed = 6 m/s" in text


def test_weather_and_schedule_messages_are_decoded_and_their_errors_fail_the_check(run_check, mosquitto):
    config = '[groups.farm]\nkind = "power"\nstep = "1h"\ntopic = "power/{asset}"\n'
    config += 'weather.topic = "weather"\nschedule.topic = "schedule/{asset}"\n'
    period = {"start": "2027-01-05T06:00:00Z", "end": "2027-01-05T18:00:00Z", "available_kw": 500}
    messages = [
        ("power/a", {"power": 100}),
        ("weather", {"units": {"wind_speed": "km/h"}, "forecast": [{"time": time.time(), "wind_speed": 36}]}),
        ("schedule/a", [period]),
        ("schedule/b", [period | {"end": period["start"]}]),
    ]
    with publish_repeatedly(mosquitto.port, lambda: messages):
        status, text = run_check(mosquitto.port, config, "--listen", "1s")
    assert status == 1
    assert "wind_speed: 1 of 1 values valid, 10 to 10 m/s" in text
    assert "a  2027-01-05T06:00:00Z to 2027-01-05T18:00:00Z  available_kw = 500" in text
    assert "schedule/b (farm)\n  rejected (time): a period's end" in text
