import json
import re
from pathlib import Path

import pytest
from pydantic import BaseModel

from streamer.config.groups import GroupSettings, ModelSettings
from streamer.config.settings import Settings, load_settings
from streamer.core.errors import UserError
from streamer.core.times import DAY
from streamer.kinds.registry import get_kind_specs
from tests.support.daemons import WIND_GROUP_TOML

ROOT = Path(__file__).parents[2]


@pytest.fixture
def load_toml(tmp_path):
    def write_and_load(text):
        (tmp_path / "config.toml").write_text(text)
        return load_settings(tmp_path / "config.toml")

    return write_and_load


def test_the_example_loads_with_safe_defaults():
    settings = load_settings(ROOT / "config.toml")
    assert [group.make_kind().horizon for group in settings.groups.values()] == [10, 24, 24]
    assert (settings.metrics.host, settings.state.dir) == ("127.0.0.1", ROOT / "state")
    assert settings.state.get_history_retention_s(1) == 30 * DAY


def test_the_environment_overrides_the_file(load_toml, monkeypatch):
    monkeypatch.setenv("STREAMER_MQTT__PORT", "1999")
    monkeypatch.setenv("STREAMER_GROUPS__TURBINES__STEP", "10 minutes")
    settings = load_toml(f'[mqtt]\nhost = "broker"\nport = 1\n{WIND_GROUP_TOML}')
    assert (settings.mqtt.host, settings.mqtt.port, settings.groups["turbines"].step) == ("broker", 1999, 600)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[mqtt]\nprot = 1", "mqtt.prot = 1: unknown key; did you mean port"),
        ("[metric]\nport = 1", "metric: unknown key; did you mean metrics"),
        ("[mqtt]\nport = 70000", "mqtt.port = 70000: .* 65535"),
        ('[mqtt]\nhost = "mqtt://broker:1883"', "mqtt.host = .*alone"),
        (WIND_GROUP_TOML.replace('"1min"', "60"), "groups.turbines.step = 60: write a number and a unit"),
        (WIND_GROUP_TOML.replace('"wind"', '"solar"'), "kind = 'solar': .*'wind', 'power' or 'tide'"),
        (WIND_GROUP_TOML.replace('step = "1min"', ""), "groups.turbines.step is missing"),
        (WIND_GROUP_TOML.replace("{asset}", "{turbine}"), r"unknown placeholder \{turbine\}"),
        (WIND_GROUP_TOML.replace("turbines", '"a/b"'), "a/b"),
        (WIND_GROUP_TOML + "latitude = 50", "latitude is for tide groups"),
        (WIND_GROUP_TOML + "yaw.wear_price = 0", "groups.turbines.yaw.wear_price = 0: .*greater than 0"),
        (WIND_GROUP_TOML + "yaw.enable = true", "groups.turbines.yaw.enable = True: unknown key; did you mean enabled"),
        (WIND_GROUP_TOML + "arangement = 1", "groups.turbines.arangement = 1: unknown key; did you mean arrangement"),
        ("[mqtt", "not valid TOML"),
    ],
)
def test_a_bad_file_names_the_key_the_value_and_the_fix(load_toml, text, message):
    with pytest.raises(UserError, match=message):
        load_toml(text)


@pytest.mark.parametrize("variable", ["STREAMER_MQTT_HOST", "STREAMER_MQTT__HSOT", "STREAMER_MQTT"])
def test_a_misspelt_variable_is_rejected(load_toml, monkeypatch, variable):
    monkeypatch.setenv(variable, "x")
    with pytest.raises(UserError, match="STREAMER_"):
        load_toml(WIND_GROUP_TOML)


def test_kubernetes_service_variables_are_ignored(load_toml, monkeypatch, caplog):
    variables = {"SERVICE_HOST": "10.0.0.1", "SERVICE_PORT_WEB": "80", "PORT_80_TCP_PROTO": "tcp", "PORT": "tcp://a:80"}
    for prefix in ("STREAMER_", "STREAMER_MQTT_"):
        for name, value in variables.items():
            monkeypatch.setenv(prefix + name, value)
    assert load_toml(WIND_GROUP_TOML).mqtt.port == 1883
    assert not caplog.text


@pytest.mark.parametrize(
    ("line", "variable", "value"),
    [
        ('payload = "kepware"', "PAYLOAD__TIMEZONE", "Asia/Tokyo"),
        ('payload.timezone = "Asia/Tokyo"', "PAYLOAD", '"kepware"'),
    ],
)
def test_a_variable_merges_with_the_format_shorthand(load_toml, monkeypatch, line, variable, value):
    monkeypatch.setenv(f"STREAMER_GROUPS__TURBINES__{variable}", value)
    payload = load_toml(WIND_GROUP_TOML + line).groups["turbines"].payload
    assert (payload.format, str(payload.timezone)) == ("kepware", "Asia/Tokyo")


def test_a_variable_merges_with_the_source_shorthand(load_toml, monkeypatch):
    expected = load_toml(WIND_GROUP_TOML + 'payload.signals.wind_speed = {from = "ws", unit = "kn"}')
    monkeypatch.setenv("STREAMER_GROUPS__TURBINES__PAYLOAD__SIGNALS__WIND_SPEED__UNIT", "kn")
    actual = load_toml(WIND_GROUP_TOML + 'payload.signals.wind_speed = "ws"')
    assert actual.groups["turbines"].payload == expected.groups["turbines"].payload


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1", "broker.example"])
def test_the_embedded_broker_needs_permission_beyond_loopback(load_toml, host):
    text = f'[mqtt]\nembedded = true\nhost = "{host}"\n'
    with pytest.raises(UserError, match="embedded_allow_remote"):
        load_toml(text)
    assert load_toml(text + "embedded_allow_remote = true").mqtt.host == host


@pytest.mark.parametrize("host", ["localhost", "127.0.0.2", "::1"])
def test_the_embedded_broker_is_allowed_on_loopback(load_toml, host):
    assert load_toml(f'[mqtt]\nembedded = true\nhost = "{host}"').mqtt.embedded


def test_a_missing_file_is_rejected(tmp_path):
    with pytest.raises(UserError, match=r"cannot read .*none\.toml"):
        load_settings(tmp_path / "none.toml")


@pytest.mark.parametrize(
    "line", ['password = "hunter2"', 'pasword = "hunter2"', 'pwd = "hunter2"', 'password = ["hunter2"]']
)
def test_an_error_never_shows_a_password(load_toml, line):
    with pytest.raises(UserError) as error:
        load_toml(f"[mqtt]\n{line}")
    assert "hunter2" not in str(error.value)


def test_every_key_is_documented():
    page = (ROOT / "docs/configuration.md").read_text()
    tables = [field.annotation for field in Settings.model_fields.values()]
    tables += [spec.options_type for spec in get_kind_specs().values()]
    for table in [
        GroupSettings,
        *(table for table in tables if isinstance(table, type) and issubclass(table, BaseModel)),
    ]:
        assert [key for key in table.model_fields if not re.search(f"`{key}`", page)] == []


def test_the_environment_overrides_kind_options(load_toml, monkeypatch):
    monkeypatch.setenv("STREAMER_GROUPS__TURBINES__YAW__WEAR_PRICE", "3")
    monkeypatch.setenv("STREAMER_GROUPS__TURBINES__ARRANGEMENT", "shared")
    options = load_toml(WIND_GROUP_TOML + "yaw.rate_deg_s = 2").groups["turbines"].options
    assert (options.arrangement, options.yaw.wear_price, options.yaw.rate_deg_s) == ("shared", 3, 2)


def test_option_paths_are_relative_to_the_config_file(load_toml, tmp_path):
    (tmp_path / "plant.toml").write_text("# a plant")
    text = WIND_GROUP_TOML.replace('"wind"', '"tide"') + 'constants = "constants.csv"\nsluice.plant = "plant.toml"'
    group = load_toml(text).groups["turbines"]
    assert (group.options.constants, group.options.sluice.plant) == (
        tmp_path / "constants.csv",
        tmp_path / "plant.toml",
    )
    assert group.describe()["sluice"]["plant_file"] == "# a plant"
    with pytest.raises(UserError, match=r"constants\.csv"):
        group.check_files()


def test_model_settings_survive_a_json_round_trip(load_toml):
    group = load_toml(WIND_GROUP_TOML + 'horizon = 5\narrangement = "shared"\nyaw.min_interval = "2min"').groups[
        "turbines"
    ]
    restored = ModelSettings.model_validate(json.loads(json.dumps(group.dump_model_settings())))
    assert (restored.kind, restored.step, restored.horizon, restored.options) == ("wind", 60, 5, group.options)


def test_another_kinds_option_is_accepted_at_its_default():
    settings = ModelSettings(kind="power", step="10min", rated_kw=5, latitude=None, arrangement="auto", yaw={})
    assert settings.make_kind().rated_kw.default == 5
