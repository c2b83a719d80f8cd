"""The standard template of Kepware's IoT Gateway."""

from typing import Any

from msgspec import Struct, field

from streamer.inputs.payloads.formats.base import PayloadFormat, Record, Route
from streamer.inputs.payloads.formats.documents import convert_document, parse_json


class _Tag(Struct):
    id: str
    value: Any = field(default=None, name="v")
    quality: bool | int | str = field(default=True, name="q")
    timestamp: Any = field(default=None, name="t")


class _Message(Struct):
    values: list[_Tag]
    timestamp: Any = None


class KepwareFormat(PayloadFormat):
    """Tags are named Channel.Device.Tag, and the device is the asset."""

    allows_partial_messages = True

    def strip_device_prefix(self, name: str) -> str:
        return name.split(".", 2)[-1]

    def parse_records(self, topic: str, route: Route, payload: bytes, arrival: float) -> list[Record]:
        message = convert_document(parse_json(payload), _Message, "Kepware's standard template")
        records = []
        for tag in message.values:
            if self.is_field_mapped(tag.id):
                segments = tag.id.split(".", 2)
                device = segments[1] if len(segments) == 3 else None
                value = tag.value if tag.quality in (True, "true") else None  # a bad tag still carries a number
                timestamp = message.timestamp if tag.timestamp is None else tag.timestamp
                time = self.timestamps.parse_timestamp(timestamp, arrival)
                records.append(
                    Record({tag.id: value}, time, device, sender=tuple(tag.id.rpartition(".")[0].split(".")))
                )
        return records
