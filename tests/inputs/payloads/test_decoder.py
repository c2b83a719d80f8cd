"""Mapping and conversion of JSON and bare numbers, as the payload settings describe."""

import subprocess
import sys

import pytest

from streamer.core.cache import BoundedCache
from streamer.core.errors import BadMessage
from streamer.core.times import parse_time
from streamer.inputs.payloads.decoder import MAX_PAYLOAD_BYTES, Decoder
from streamer.inputs.payloads.formats.documents import MAX_DEPTH
from streamer.inputs.payloads.settings import PayloadSettings
from tests.inputs.payloads.messages import NOON, decode_message, encode_payload, make_decoder


def convert_value(signal, raw, **settings):
    return decode_message({"x": raw}, {"signals": {signal: {"from": "x", **settings}}})[0][2][signal]


def test_array_is_merged_and_sorted_by_time():
    message = [{"time": NOON + 5, "power": 2}, {"time": NOON, "power": 1, "rpm": 9}, {"time": NOON + 5, "level": None}]
    assert decode_message(message) == [("a", 0, {"power": 1}), ("a", 5, {"power": 2, "level": None})]


def test_arrival_time_is_used_without_timestamp():
    assert decode_message({"level": "1.5"}) == [("a", None, {"level": 1.5})]
    assert decode_message({"time": 7, "level": 1}, {"time_format": "arrival"}) == [("a", None, {"level": 1})]


@pytest.mark.parametrize(
    ("timestamp", "settings"),
    [
        *((NOON * 1000**power, {}) for power in range(4)),
        (f"{NOON}.0", {}),
        (f"{NOON}000", {}),
        ("2027-01-01T12:00:00", {}),
        ("2027-01-01 12:00:00 UTC", {"timezone": "Asia/Tokyo"}),
        ("2027-01-01T17:30:00.000000000+05:30", {}),
        ("20270101T120000Z", {}),
        ("2027-01-01 13:00", {"timezone": "Europe/Berlin"}),
        ("01.01.2027 07:00", {"timezone": "UTC-5", "time_format": "%d.%m.%Y %H:%M"}),
        (NOON - 60, {"stamp": "start"}),
        (NOON - 600, {"stamp": "start", "interval": "10min"}),
    ],
)
def test_timestamp_formats(timestamp, settings):
    assert decode_message({"time": timestamp, "level": 1}, settings)[0][1] == 0
    assert decode_message({"timestamp": timestamp, "level": 1}, settings)[0][1] == 0


@pytest.mark.parametrize("true_time", ["2026-10-25T00:30:00Z", "2026-10-25T01:30:00Z"])
def test_ambiguous_local_time_is_resolved_by_arrival_time(true_time):
    message = b'{"time": "2026-10-25 02:30", "level": 1}'
    [reading] = make_decoder({"timezone": "Europe/Berlin"}).decode("site/a", message, parse_time(true_time) + 2)
    assert reading.time == parse_time(true_time)


@pytest.mark.parametrize(
    ("signal", "raw", "settings", "expected"),
    [
        ("wind_speed", 36, {"unit": "km/h"}, 10),
        ("wind_speed", 10, {"unit": "Knots"}, 5.1444),
        ("temperature", 500, {"unit": "°F", "scale": 0.1}, 10),
        ("level", 1500, {"unit": "mm", "offset": -2}, -0.5),
        ("wind_direction", 350, {"offset": 20}, 10),
        ("nacelle_position", -99, {"offset": 360}, 261),
        ("wind_direction", 999, {"offset": 20}, None),
        ("available", True, {}, 1),
        ("curtailed", "Off", {}, 0),
        ("power", True, {}, None),
        ("power", [1], {}, None),
        ("power", 10**400, {}, None),
        ("power", "NAN", {}, None),
        ("power", -9999, {}, None),
        ("power", 9999, {}, 9999),
        ("pressure", 999.9, {}, 999.9),
        ("wind_speed", 65535, {"scale": 0.01}, None),
        ("level", -999, {"unit": "mm"}, -0.999),
        ("level", -999, {}, None),
        ("level", -1, {"missing": -1}, None),
    ],
)
def test_value_conversion(signal, raw, settings, expected):
    assert convert_value(signal, raw, **settings) == expected


def test_scale_overrides_unit_in_field_name():
    assert decode_message({"level_mm": 1200}) == decode_message(
        {"level_mm": 1200}, {"signals": {"level": {"scale": 0.001}}}
    )


def test_fields_are_selected_by_path_or_query():
    signals = {
        "wind_speed": {"from": "cup.now", "unit_from": "unit"},
        "power": "tags[?id=='P'].v | [0]",
        "level": "Sea level [x]",
        "pressure": "absent.key",
        "temperature": "cup.t",
    }
    message = {"cup": {"now": 18, "t": None}, "unit": "km/h", "tags": [{"id": "P", "v": 3}], "Sea level [x]": 1}
    expected = {"wind_speed": 5, "power": 3, "level": 1, "temperature": None}
    assert decode_message(message, {"signals": signals}) == [("a", None, expected)]


@pytest.mark.parametrize(
    ("message", "settings"),
    [
        ({"ts": NOON, "all": [{"id": 1, "power": 5}, {"id": 2, "power": 6}]}, {"records": "all", "asset": "id"}),
        ({"ts": NOON, "1": {"power": 5}, "2": {"power": 6}}, {"records": "{asset}"}),
        ({"ts": NOON, "wt1_p": 5, "wt2_p": 6}, {"signals": {"power": "wt{asset}_p"}}),
        (
            [{"k": "1.P", "v": 5, "at": NOON}, {"k": "2.P", "v": 6, "at": NOON}],
            {"name": "k", "value": "v", "time": "at", "signals": {"power": "{asset}.P"}},
        ),
    ],
)
def test_several_assets_in_one_message(message, settings):
    assert decode_message(message, settings, "farm", "farm") == [("1", 0, {"power": 5}), ("2", 0, {"power": 6})]


def test_default_asset_name():
    assert decode_message({"level": 1}, None, "harbour/quay", "harbour/quay")[0][0] == "quay"
    assert decode_message({"level": 1}, None, "+/tide/#", "north/tide/2")[0][0] == "north-2"
    assert decode_message({"level": 1}, {"asset_name": "sea"}, "tide", "tide")[0][0] == "sea"


def test_quality_rules():
    settings = {"quality": "q", "good": [192], "signals": {"level": {"quality": "state != 'dry'"}}}
    assert decode_message({"q": 0, "power": 1}, settings)[0][2] == {"power": None}
    assert decode_message({"q": 192, "power": 1, "level": 2, "state": "dry"}, settings)[0][2] == {
        "power": 1,
        "level": None,
    }


@pytest.mark.parametrize("payload", ["json", "number"])
def test_one_topic_per_signal(payload):
    def decode_on_topic(topic, message):
        return decode_message(message, {"format": payload, "signals": {"power": "p"}}, "{asset}/{signal}", topic)

    assert decode_on_topic("a/windSpeed_kph", " 18\n") == [("a", None, {"wind_speed": 5})]
    assert decode_on_topic("a/p", '"-3.5"') == [("a", None, {"power": -3.5})]
    assert decode_on_topic("a/p", "unavailable") == [("a", None, {"power": None})]
    assert decode_on_topic("a/firmware", b"\xff") == []
    with pytest.raises(BadMessage, match="not a number"):
        decode_on_topic("a/p", "3,5")


def test_timestamped_value_on_signal_topic():
    assert decode_message({"ts": NOON, "value": 2}, None, "{asset}/{signal}", "a/level") == [("a", 0, {"level": 2})]


def test_a_bare_number_is_named_by_its_last_level_or_its_only_mapping():
    assert decode_message("2", "number", "quay/level", "quay/level") == [("quay", None, {"level": 2})]
    settings = {"format": "number", "signals": {"level": {"unit": "cm"}}}
    assert decode_message("20", settings, "quay/ch1", "quay/ch1") == [("quay", None, {"level": 0.2})]


def test_bare_nan_invalidates_only_its_own_value():
    message = b'\xef\xbb\xbf{"id": "nan", "power": -nan, "level": Infinity, "wind_speed": 3}\0'
    assert decode_message(message, {"asset": "id"}) == [("nan", None, {"power": None, "level": None, "wind_speed": 3})]


def test_exact_name_takes_precedence_and_signal_can_be_ignored():
    message = {"level_mm": 5, "level": 1, "Temperature": 80, "gearbox.pressure": 900}
    assert decode_message(message, {"signals": {"temperature": {"ignore": True}}})[0][2] == {"level": 1}


@pytest.mark.parametrize(
    ("message", "settings", "reason", "detail"),
    [
        ("", {}, "syntax", "JSON"),
        (b'{"level": "\xff"}', {}, "syntax", "utf-8"),
        ("7.5", {}, "shape", "number"),
        ({"speed": 1}, {}, "no_signal", "'speed'"),
        ({"WindSpeed": 1, "wind_speed_mph": 2}, {}, "ambiguous", "WindSpeed"),
        ({"Power (kWh)": 1}, {}, "unit", "kWh"),
        *(({"time": time, "level": 1}, {}, "time", "time") for time in ("03/04/2027", -1, 1e30, 10**400, True, [])),
        ({"level": 1}, {"time": "at"}, "time", "no at"),
        ({"level": 1}, {"asset": "id"}, "asset", "no id"),
        *(({"level": 1, "id": name}, {"asset": "id"}, "asset", "128") for name in ("", "x" * 129, {"a": 1}, 1.5)),
        pytest.param(b" " * (MAX_PAYLOAD_BYTES + 1), {}, "too_large", "limit", id="large"),
        pytest.param([{}] * 300_000, {}, "too_large", "values", id="many"),
        pytest.param("[" * 1_000_000, {}, "too_deep", "64", id="open"),
        pytest.param("[[]," * 100 + "1" + "]" * 100, {}, "too_deep", "64", id="comb"),
        pytest.param('["]",' * 100_000, {}, "too_deep", "64", id="disguised"),
    ],
)
def test_bad_message_reports_reason_and_detail(message, settings, reason, detail):
    with pytest.raises(BadMessage, match=f"(?i){detail}") as error:
        decode_message(message, settings)
    assert error.value.reason == reason


def test_messages_within_the_limits_are_read():
    assert len(decode_message([{"time": NOON + second, "level": 1} for second in range(20_000)])) == 20_000
    assert decode_message('{"level": 1, "x": ' + "[" * (MAX_DEPTH - 1) + "]" * (MAX_DEPTH - 1) + "}")


@pytest.mark.parametrize(
    ("settings", "topic", "hint"),
    [
        ("kepwear", "a", "kepware"),
        ({"signal": {}}, "a", "did you mean signals"),
        ({"signals": {"speed": "x"}}, "a", "wind_speed"),
        ({"signals": {"level": {"unit": "kW"}}}, "a", "cm"),
        ({"signals": {"level": {"scale": 0}}}, "a", "another number"),
        ({"signals": {"level": "a[?b==1]"}}, "a", "JMESPath"),
        ({"timezone": "Berlin"}, "a", "Europe/Berlin"),
        ({"time_format": "%H:%M"}, "a", "whole date"),
        ({"rebirth": True}, "a", "remove it"),
        ({"format": "kepware", "quality": "q"}, "a", "remove quality"),
        ({"interval": "1min"}, "a", "start"),
        ({"value": "v"}, "a", "payload.name"),
        ({"asset_name": "x"}, "{asset}", "remove one"),
        ("kepware", "{signal}", r"write \+"),
        ("sparkplug", "plant/#", "spBv1.0"),
    ],
)
def test_invalid_settings_are_rejected_with_hint(settings, topic, hint):
    with pytest.raises(ValueError, match=hint):
        make_decoder(settings, topic)


def test_only_the_groups_signals_are_read_or_mapped():
    tide = Decoder("t", PayloadSettings(), ["level"], 60)
    assert tide.decode("t", encode_payload({"level": 1, "power": 2}), 0)[0].values == {"level": 1}
    with pytest.raises(ValueError, match="does not use power"):
        Decoder("t", PayloadSettings(signals={"power": "p"}), ["level"], 60)


def test_caches_are_bounded():
    cache = BoundedCache(len)
    assert sum(cache[str(number)] > 0 for number in range(100_000)) > len(cache)
    assert cache["x" * 1000] == 1000 and "x" * 1000 not in cache


def test_default_decoder_imports_no_large_library():
    script = "import sys, tests.inputs.payloads.messages as m; m.decode_message({'level': 1}); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "pandas", "torch", "google.protobuf", "jmespath"} & set(modules)
