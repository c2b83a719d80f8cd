"""LoRaWAN uplinks from The Things Stack."""

from typing import Any

from msgspec import Struct

from streamer.core.errors import BadMessage
from streamer.inputs.payloads.formats.base import Record, Route
from streamer.inputs.payloads.formats.documents import convert_document, parse_json
from streamer.inputs.payloads.formats.generic_json import JsonFormat


class _DeviceIds(Struct):
    device_id: str
    application_ids: dict[str, str] = {}


class _Uplink(Struct):
    decoded_payload: dict[str, Any] | None = None
    frm_payload: str = ""
    f_port: int = 0
    received_at: Any = None


class _Message(Struct):
    end_device_ids: _DeviceIds
    received_at: Any = None
    uplink_message: _Uplink | None = None


class ThingsStackFormat(JsonFormat):
    """Field names and paths are relative to `decoded_payload`, the output of the device's payload formatter."""

    def parse_records(self, topic: str, route: Route, payload: bytes, arrival: float) -> list[Record]:
        document = parse_json(payload)
        message = convert_document(document, _Message, "a message of The Things Stack")
        uplink = message.uplink_message
        if not uplink:
            return []  # a join or a downlink event
        decoded = uplink.decoded_payload
        if decoded is None:
            if uplink.f_port and uplink.frm_payload:
                raise BadMessage("shape", "the uplink has no decoded_payload; give the device a payload formatter")
            return []  # a frame of MAC commands
        if self.settings.time:
            timestamp = self.find_timestamp(decoded, document)
        else:
            timestamp = message.received_at or uplink.received_at
        ids = message.end_device_ids
        fields, units, _ = self.extract_fields(decoded, route)
        asset = self.find_asset(decoded, document, default=ids.device_id)
        sender = (*ids.application_ids.values(), ids.device_id)
        return [Record(fields, self.timestamps.parse_timestamp(timestamp, arrival), asset, units, sender=sender)]
