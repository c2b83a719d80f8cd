"""The values and tags upload formats of EMQ Neuron."""

from typing import Any

from msgspec import Struct, field

from streamer.inputs.payloads.formats.base import PayloadFormat, Record, Route
from streamer.inputs.payloads.formats.documents import convert_document, parse_json


class _Tag(Struct):
    name: str
    value: Any = None
    error: int = 0


class _Message(Struct):
    node: str
    group: str = ""
    timestamp: Any = None
    values: dict[str, Any] = field(default_factory=dict)
    errors: dict[str, Any] = field(default_factory=dict)
    tags: list[_Tag] = field(default_factory=list)


class NeuronFormat(PayloadFormat):
    """The node is the asset. A tag with an error code has no valid value."""

    allows_partial_messages = True

    def parse_records(self, topic: str, route: Route, payload: bytes, arrival: float) -> list[Record]:
        document = parse_json(payload)
        message = convert_document(document, _Message, "a Neuron upload")
        fields = message.values | dict.fromkeys(message.errors)
        fields |= {tag.name: None if tag.error else tag.value for tag in message.tags}
        time = self.timestamps.parse_timestamp(message.timestamp, arrival)
        return [
            Record(fields, time, self.find_asset(document, default=message.node), sender=(message.node, message.group))
        ]
