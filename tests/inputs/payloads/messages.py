"""Factories for decoders and test messages."""

import json
import struct

from streamer.core.signals import SIGNALS
from streamer.inputs.payloads.decoder import Decoder
from streamer.inputs.payloads.settings import PayloadSettings

NOON = 1_798_804_800  # 2027-01-01T12:00:00Z
ARRIVAL = NOON + 100.0
INT16, INT32, INT64, FLOAT, DOUBLE, BOOLEAN, TEMPLATE = 2, 3, 4, 9, 10, 11, 19


def make_decoder(payload=None, topic="site/{asset}", step=60):
    return Decoder(topic, PayloadSettings.model_validate(payload or {}), list(SIGNALS), step)


def encode_payload(message):
    return message if type(message) is bytes else (message if type(message) is str else json.dumps(message)).encode()


def summarize_readings(readings):
    """Return (asset, seconds after NOON or None if untimestamped, values with None for NaN) for entry reading."""
    return [
        (
            reading.asset,
            round(reading.time - NOON, 3) if reading.stamped else None,
            {signal: round(value, 4) if value == value else None for signal, value in reading.values.items()},
        )
        for reading in readings
    ]


def decode_message(message, payload=None, topic="site/{asset}", message_topic="site/a"):
    return summarize_readings(make_decoder(payload, topic).decode(message_topic, encode_payload(message), ARRIVAL))


# Sparkplug messages are encoded by hand, so that an error in the product's protobuf schema cannot cancel out.


def _encode_varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _encode_varint(number >> 7)


def encode_field(number, value):
    if value is None:
        return b""
    if isinstance(value, int):
        return _encode_varint(number << 3) + _encode_varint(value)
    value = encode_payload(value)
    return _encode_varint(number << 3 | 2) + _encode_varint(len(value)) + value


def encode_metric(
    name=None, value=None, *, alias=None, datatype=None, offset_s=None, historical=None, null=None, **properties
):
    body = (
        encode_field(1, name)
        + encode_field(2, alias)
        + encode_field(3, _to_epoch_ms(offset_s))
        + encode_field(4, datatype)
    )
    body += encode_field(5, historical) + encode_field(7, null)
    for key, entry in properties.items():
        body += encode_field(
            9, encode_field(1, key) + encode_field(2, encode_field(8 if type(entry) is str else 3, entry))
        )
    if type(value) is list:
        return body + encode_field(18, b"".join(encode_field(2, member) for member in value))
    if type(value) is float:
        return body + (b"\x65" + struct.pack("<f", value) if datatype == FLOAT else b"\x69" + struct.pack("<d", value))
    return body + encode_field(14 if type(value) is bool else 11 if datatype == INT64 else 10, value)


def encode_sparkplug(offset_s, *metrics, seq=None):
    return (
        encode_field(1, _to_epoch_ms(offset_s))
        + b"".join(encode_field(2, entry) for entry in metrics)
        + encode_field(3, seq)
    )


def _to_epoch_ms(offset_s):
    return None if offset_s is None else round((NOON + offset_s) * 1000)
