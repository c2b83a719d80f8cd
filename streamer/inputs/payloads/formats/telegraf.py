"""The output of Telegraf's JSON serializer."""

from typing import Any

from msgspec import Struct, field

from streamer.inputs.payloads.formats.base import PayloadFormat, Record, Route
from streamer.inputs.payloads.formats.documents import as_list, convert_document, parse_json
from streamer.inputs.payloads.formats.influx import make_point_record


class _Metric(Struct):
    fields: dict[str, Any]
    name: str = ""
    tags: dict[str, str] = field(default_factory=dict)
    timestamp: Any = None


class TelegrafFormat(PayloadFormat):
    """Reads one metric or a batch. The `asset` setting names a tag."""

    allows_partial_messages = True  # every measurement of a host may share one topic

    def parse_records(self, topic: str, route: Route, payload: bytes, arrival: float) -> list[Record]:
        message = parse_json(payload)
        metrics = as_list(message.get("metrics", message) if type(message) is dict else message)
        records = []
        for metric in convert_document(metrics, list[_Metric], "Telegraf's JSON"):
            if any(map(self.is_field_mapped, metric.fields)):
                time = self.timestamps.parse_timestamp(metric.timestamp, arrival)
                records.append(make_point_record(metric.name, metric.tags, metric.fields, time, self.settings.asset))
        return records
