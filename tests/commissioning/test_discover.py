import random
import re
import time
import tomllib

import pytest

from streamer.cli import main
from streamer.commissioning.config_draft import draft_config
from streamer.commissioning.format_detection import profile_topics
from streamer.commissioning.listener import ReceivedMessage
from streamer.commissioning.sampling import sample_topics
from streamer.commissioning.signal_guessing import guess_signal
from streamer.config.settings import Settings, load_settings
from tests.commissioning.publishing import publish_repeatedly
from tests.inputs.mutations import corrupt_bytes, mutate_document
from tests.inputs.payloads.messages import (
    ARRIVAL,
    NOON,
    encode_metric,
    encode_payload,
    encode_sparkplug,
    summarize_readings,
)
from tests.inputs.payloads.samples import SAMPLES


def draft_groups(*messages):
    received = (ReceivedMessage(topic, encode_payload(payload), ARRIVAL, False) for topic, payload in messages)
    return Settings.model_validate(tomllib.loads(draft_config(profile_topics(sample_topics(received)), {}))).groups


def decode_with_draft(*messages):
    """Return each asset's values, decoded with the drafted groups."""
    values = {}
    for group in draft_groups(*messages).values():
        decoder = group.make_decoder()
        for topic, payload in messages:
            for asset, _, signal_values in summarize_readings(
                decoder.decode(topic, encode_payload(payload), ARRIVAL) if decoder.matches_topic(topic) else []
            ):
                values.setdefault(asset, {}).update(signal_values)
    return values


def test_discovered_config_passes_check(mosquitto, tmp_path, capsys):
    def make_messages():
        yield from ((f"farm/{name}/met", {"ts": time.time() + 3600, "met": {"ws": 7, "ws_max": 9}}) for name in "ab")
        yield from (("harbour/level_cm", "250"), ("streamer/wind/a/forecast", {"power": 1}), ("camera", b"\xff\xd8"))

    with publish_repeatedly(mosquitto.port, make_messages):
        main(["discover", "--port", str(mosquitto.port), "--listen", "0.4s"])
        draft, report = capsys.readouterr()
        (path := tmp_path / "config.toml").write_text(draft)
        groups = load_settings(path).groups
        assert {name: group.topic for name, group in groups.items()} == {
            "wind": "farm/{asset}/met",
            "tide": "harbour/{signal}",
        }
        assert "wind_speed is guessed to be met.ws," in draft and "60 min ahead" in draft
        assert re.search(
            r"farm/a/met  \(json, \d+ messages, a reading every 0\.\d+ s, clock \+3[56]\d\d\.\d s\)", report
        )
        assert "camera  (unknown" in report and "streamer/" not in report
        path.write_text(
            draft.replace(
                "[groups.wind.payload.signals]", 'payload.time_format = "arrival"\n[groups.wind.payload.signals]'
            )
        )
        main(["check", "--config", str(path), "--listen", "0.3s"])
    assert re.search(r"level_cm = 250.0 +-> level = 2.5 m +ok", capsys.readouterr().out)


def test_discover_fails_without_messages(mosquitto, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["discover", "--port", str(mosquitto.port), "--listen", "0.1s"])
    assert "--listen" in capsys.readouterr().err


@pytest.mark.parametrize("name", [name for name in SAMPLES if name not in ("number", "opcua without headers")])
def test_each_format_is_detected(name):
    settings, message, _ = SAMPLES[name]
    expected = settings if type(settings) is str else settings.get("format", "json")
    assert {group.payload.format for group in draft_groups(("site/gw", message)).values()} == {expected}


@pytest.mark.parametrize(
    "messages",
    [
        [("scada", {"sent": "2027-01-01T12:00:00Z", "all": [{"turbine": "a", "kW": 1}, {"turbine": "b", "kW": 2}]})],
        [("scada", {"a": {"pwr": 1}, "b": {"pwr": 2}})],
        [
            (f"scada/{name}", {"tags": [{"name": "rpm", "v": 9}, {"name": "P_kW", "v": v}]})
            for name, v in (("a", 1), ("b", 2))
        ],
        [("farm/a/pwr", "1"), ("farm/b/pwr", "2"), ("farm/b/rpm", "9")],
        [("farm/a/pwr", {"value": 1, "ts": NOON}), ("farm/b/pwr", {"value": 2, "ts": NOON})],
        [("kep", {"values": [{"id": "Park.a.Pwr", "v": 1}, {"id": "Park.b.Pwr", "v": 2}]})],
        [
            (f"spBv1.0/g/DBIRTH/n/{name}", encode_sparkplug(0, encode_metric("Grid/Pwr", v)))
            for name, v in (("a", 1), ("b", 2))
        ],
    ],
)
def test_draft_decodes_the_sampled_messages(messages):
    assert decode_with_draft(*messages) == {"a": {"power": 1}, "b": {"power": 2}}


def test_the_step_is_no_shorter_than_the_readings_interval():
    assert draft_groups(("mast", [{"time": NOON + 600 * row, "wind_speed": 1} for row in range(3)]))["wind"].step == 600


def test_any_traffic_gives_a_valid_draft():
    rng = random.Random(0)
    for _, message, _ in SAMPLES.values():
        for _ in range(15):
            topic = rng.choice(["a/b", "/", "a/{x}/power", "spBv1.0/STATE/h", "$SYS/level", " a"])
            groups = draft_groups(
                (topic, corrupt_bytes(encode_payload(message), rng)), ("b/c", mutate_document(message, rng))
            )
            assert all(group.make_decoder().filters for group in groups.values())


@pytest.mark.parametrize(
    ("name", "signal"),
    [
        *((name, "wind_speed") for name in ("WMET.HorWdSpd", "WNAC1.WdSpd.mag.f", "Amb_WindSpeed_Avg", "WS_10min")),
        *((name, "wind_direction") for name in ("WMET.HorWdDir", "Amb_WindDir_Abs_Avg", "WD")),
        *((name, "vane_angle") for name in ("WindDirRel", "Amb_WindDir_Relative_Avg", "WMET_HorWdDirRel", "YawError")),
        *((name, "nacelle_position") for name in ("WYAW.YwAng", "WNAC.Dir", "Nac_Direction_Avg", "NacellePos")),
        *((name, "power") for name in ("WTUR.W", "MMXU1.TotW.mag.f", "Grd_Prod_Pwr_Avg")),
        *((name, "temperature") for name in ("WMET.EnvTmp", "Amb_Temp_Avg")),
        ("WYAW.CabWup", "cable_twist"),
        *((name, None) for name in ("WMET.VerWdSpd", "WROT.RotSpd", "WGEN.Spd", "WYAW.YawSpd", "WMET.HorWdSpd.q")),
        *((name, None) for name in ("WTUR.TotWh", "Grd_Prod_PsblePwr_Avg", "Amb_WindSpeed_Std", "WindChill")),
    ],
)
def test_signal_is_guessed_from_scada_name(name, signal):
    assert guess_signal(name) == signal


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (
            {"WMET.HorWdSpd": 8, "WMET.HorWdDir": 200, "WYAW.YwAng": 190, "WTUR.W": 1500},
            {"wind_speed": 8, "wind_direction": 200, "nacelle_position": 190, "power": 1500},
        ),
        ({"WTUR": {"W": {"mag": {"f": 1.5e6}}}}, {"power": 1500}),
        ({"Amb_WindDir_Relative_Avg": -4, "Amb_WindDir_Abs_Avg": 200}, {"vane_angle": -4, "wind_direction": 200}),
        ({"Speed": 1450, "WS": 7}, {"wind_speed": 7}),
        ({"WS": 7, "WD": -30, "Vane": 200}, {"wind_speed": 7}),
        ({"WD": 30, "FanSpeed": 7}, {"wind_direction": 30}),
    ],
)
def test_only_guesses_that_fit_the_name_and_values_are_mapped(message, expected):
    assert decode_with_draft(("farm", message)) == {"farm": expected}


def test_doubtful_mapping_can_be_uncommented():
    message = ReceivedMessage("gw", encode_payload("m FanSpeed=7"), ARRIVAL, False)
    draft = draft_config(profile_topics(sample_topics([message])), {})
    for text, expected in ((draft, []), (draft.replace("# wind_speed =", "wind_speed ="), ["wind_speed"])):
        assert list(Settings.model_validate(tomllib.loads(text)).groups["wind"].payload.signals) == expected
