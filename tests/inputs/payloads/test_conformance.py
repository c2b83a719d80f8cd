"""Values, units, statuses and times that each format's specification allows."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from streamer.core.errors import BadMessage
from streamer.core.times import parse_time
from tests.inputs.payloads.messages import NOON, decode_message, encode_payload, make_decoder, summarize_readings

BERLIN = {"timezone": "Europe/Berlin"}
UNCERTAIN = 0x40950000


@pytest.mark.parametrize(
    ("payload", "message", "expected"),
    [
        ("json", {"winddir": "SSW", "windspeedmph": "10"}, {"wind_direction": 202.5, "wind_speed": 4.4704}),
        ({"signals": {"wind_direction": {"scale": 0.1, "offset": 10}}}, {"winddir": "w"}, {"wind_direction": 280}),
        ("json", {"wind_direction": "VRB", "wind_speed": "calm"}, {"wind_direction": None, "wind_speed": 0}),
        ("json", {"wind": {"speed": 3, "direction": 9}}, {"wind_speed": 3, "wind_direction": 9}),
        ("json", {"data": {"level": 2}, "battery": {"level": 90}}, {"level": 2}),
        ("json", {"WindSpeed": 3, "gust": {"WindSpeed": 9}}, {"wind_speed": 3}),
        ({"signals": {"power": "p"}}, {"values": {"p": 4}}, {"power": 4}),
        ("json", {"wind_speed": {"value": 36, "unit": "km/h"}}, {"wind_speed": 10}),
        ("json", {"wind_speed": {"value": 36, "quality": "bad"}}, {"wind_speed": None}),
        ("json", {"wind_speed": 36, "level": 2, "SpeedUnit": "km/h"}, {"wind_speed": 10, "level": 2}),
        ("json", {"level": 20, "units": {"level": "cm"}}, {"level": 0.2}),
        ("json", {"level": 2, "range_unit": "cm", "unit": "pump 1"}, {"level": 2}),
        ({"name": "tag"}, {"tag": "Power", "value": 2, "unit": "MW"}, {"power": 2000}),
        ("opcua", {"Status": 0x8000, "Payload": {"Power": 1}}, {"power": None}),
        ("opcua", {"Status": 0x4095, "Payload": {"Power": 0}}, {"power": None}),
        ("opcua", {"Status": UNCERTAIN, "Payload": {"Power": 0, "Level": {"Value": 1}}}, {"power": None, "level": 1}),
        ("opcua", {"Payload": {"Power": {"Type": 19, "Body": 2**31}}}, {"power": None}),
        ("opcua", {"Payload": {"Power": {"Value": 1, "Status": {"Code": 0x8000}}}}, {"power": 1}),
        ("opcua", {"Timestamp": "0001-01-01T00:00:00Z", "Payload": {"Power": 1}}, {"power": 1}),
        ("influx", 'opcua power=0,Quality="StatusBadNoCommunication (0x80310000)"', {"power": None}),
        ("influx", 'opcua power=2,Quality="OK (0x0)"', {"power": 2}),
        ("senml", [{"n": "power", "u": "mW", "v": 2e6}], {"power": 2}),
        ("senml", [{"bn": "wt1_", "bver": 26, "n": "power", "v": 2}], {"power": 2}),
        ("senml", [{"bu": "W", "n": "power", "v": 2000}, {"n": "available", "vb": True}], {"power": 2, "available": 1}),
    ],
)
def test_values(payload, message, expected):
    decoder = make_decoder(payload)
    for _ in range(2):  # the second message may take the fast path
        [reading] = summarize_readings(decoder.decode("site/a", encode_payload(message), NOON))
        assert reading == ("a", None, expected)


def test_unknown_senml_version_is_rejected():
    with pytest.raises(BadMessage, match="version 99"):
        decode_message([{"bver": 99, "n": "power", "v": 1}], "senml")


def test_unrecognized_name_is_logged_once(caplog):
    caplog.set_level("INFO")
    decoder = make_decoder()
    for _ in range(2):
        decoder.decode("site/a", encode_payload({"time": NOON, "power": 1, "Anemo1": 2}), NOON)
    assert decoder.unrecognized_names == {"Anemo1"}
    assert caplog.text.count("'Anemo1'") == 1


@pytest.mark.parametrize(
    ("time_field", "settings", "expected_offset_s"),
    [
        ({"TS": NOON * 1000}, {}, 0),
        ({"TS": 12.5}, {}, None),
        ({"TIMESTAMP": "2027-01-01 13:00"}, BERLIN, 0),
        ({"@timestamp": "2027-01-01T12:00:00Z"}, {}, 0),
        ({"dateutc": "2027-01-01 12:00:00"}, BERLIN, 0),
        ({"dateutc": "now"}, {}, None),
        ({"time": "2027-01-01 07:00 EST"}, BERLIN, 0),
        ({"time": "01.01.2027 12:00 UTC"}, BERLIN | {"time_format": "%d.%m.%Y %H:%M %Z"}, 0),
        ({"time": 20270101120000}, {}, 0),
        ({"met": {"ts": NOON, "wind_speed": 1}}, {}, 0),
    ],
)
def test_timestamp(time_field, settings, expected_offset_s):
    [(_, offset_s, _)] = decode_message(time_field | {"power": 1}, settings)
    assert offset_s == expected_offset_s


@pytest.mark.parametrize(
    ("first_minute", "interval_minutes", "delivery"),
    [
        *((-30, interval, delivery) for interval in (10, 60) for delivery in ("batch", "single", "live")),
        (0, 60, "batch"),
        (-60, 60, "single"),
        (20, 10, "batch"),
        (70, 10, "batch"),
        (-30, 10, "reversed"),
    ],
)
def test_repeated_hour_is_resolved_by_order(first_minute, interval_minutes, delivery):
    start, zone = parse_time("2026-10-25T00:00:00Z"), ZoneInfo("Europe/Berlin")
    times = [start + 60 * minute for minute in range(first_minute, 180, interval_minutes)]
    rows = [{"time": f"{datetime.fromtimestamp(time, zone):%F %T}", "power": time} for time in times]
    messages = {"batch": [rows], "reversed": [rows[::-1]]}.get(delivery, rows)
    arrivals = times if delivery == "live" else [times[-1]] * len(messages)
    decoder = make_decoder(BERLIN, step=60 * interval_minutes)
    readings = [
        reading
        for message, arrival in zip(messages, arrivals, strict=True)
        for reading in decoder.decode("site/a", encode_payload(message), arrival + 1)
    ]
    assert [(reading.time, reading.values["power"]) for reading in readings] == [(time, time) for time in times]
