import pytest

from streamer.core.errors import BadMessage
from streamer.inputs.payloads.formats import base
from streamer.inputs.payloads.formats.base import PayloadFormat, Record
from streamer.inputs.payloads.formats.registry import FORMATS, FormatSpec
from tests.inputs.payloads.messages import decode_message
from tests.inputs.payloads.samples import SAMPLES


@pytest.mark.parametrize("name", SAMPLES)
def test_sample_message_is_decoded(name):
    settings, message, readings = SAMPLES[name]
    assert decode_message(message, settings, "site/gw", "site/gw") == readings


def test_topic_asset_overrides_format_asset():
    assert decode_message(SAMPLES["neuron"][1], "neuron")[0][0] == "a"


def test_two_devices_are_not_merged_into_one_asset():
    message = {"values": [{"id": f"Park.{device}.WindSpeed", "v": 1} for device in ("T1", "T2")]}
    assert [asset for asset, *_ in decode_message(message, "kepware")] == ["a", "a-T2"]
    settings = {"format": "kepware", "signals": {"wind_speed": "{asset}.WindSpeed"}}
    assert [asset for asset, *_ in decode_message(message, settings)] == ["T1", "T2"]


@pytest.mark.parametrize(
    ("payload", "message"),
    [
        ("opcua", {"MessageType": "ua-metadata", "MetaData": {}}),
        ("things-stack", {"end_device_ids": {"device_id": "pier"}, "join_accept": {}}),
        ("influx", "cpu idle=99"),
        ("kepware", {"values": []}),
    ],
)
def test_routine_message_without_signals_is_not_an_error(payload, message):
    assert decode_message(message, payload) == []


@pytest.mark.parametrize(
    ("payload", "message", "detail"),
    [
        ("kepware", {"level": 1}, "Kepware"),
        ("influx", '{"level": 1}', "line protocol"),
        ("influx", "tide level=1x", "1x"),
        ("senml", [{"n": "level", "v": 1, "scale_": 2}], "extension"),
        ("senml", [{"n": "level", "v": 1, "u": "%"}], "not a unit of level"),
        ("campbell", {"head": {"fields": []}, "data": [{"time": 1, "vals": [1]}]}, "one value for each"),
        (
            "things-stack",
            {"end_device_ids": {"device_id": "a"}, "uplink_message": {"f_port": 1, "frm_payload": "AA=="}},
            "formatter",
        ),
    ],
)
def test_error_names_its_cause(payload, message, detail):
    with pytest.raises(BadMessage, match=detail):
        decode_message(message, payload)


def test_one_registry_entry_adds_a_format(monkeypatch):
    class KeyValueFormat(PayloadFormat):
        def parse_records(self, topic, route, payload, arrival):
            return [Record(dict(pair.split("=") for pair in payload.decode().split()))]

    monkeypatch.setattr(base, "KeyValueFormat", KeyValueFormat, raising=False)
    monkeypatch.setitem(FORMATS, "key-value", FormatSpec("base:KeyValueFormat"))
    assert decode_message("level_cm=250", "key-value") == [("a", None, {"level": 2.5})]
