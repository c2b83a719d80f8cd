"""The JSON mapping of OPC UA PubSub."""

from typing import Any

from streamer.core.errors import BadMessage
from streamer.inputs.payloads.formats.base import PayloadFormat, Record, Route
from streamer.inputs.payloads.formats.documents import as_list, parse_json

_DATA_MESSAGE_TYPES = ("ua-data", "ua-keyframe", "ua-deltaframe", "ua-event")  # the rest are keep-alives and metadata
_NULL_DATES = ("0001-01-01", "1601-01-01", "9999-12-31")  # DateTime's limits, which mean no time
_STATUS_CODE_TYPE = 19  # a Variant of this type replaces a bad value
_GOOD, _UNCERTAIN, _BAD = 0, 1, 2  # severities: the top two bits of a 32-bit status code


class OpcUaFormat(PayloadFormat):
    """Reads messages with or without their NetworkMessage and DataSetMessage headers."""

    allows_partial_messages = True

    def strip_device_prefix(self, name: str) -> str:
        return name.rpartition("s=")[2]  # a field may be named by its node id, as in ns=2;s=WindSpeed

    def parse_records(self, topic: str, route: Route, payload: bytes, arrival: float) -> list[Record]:
        records = []
        for network_message in _require_objects(parse_json(payload)):
            if network_message.get("MessageType", "ua-data") in _DATA_MESSAGE_TYPES:
                for data_set in _require_objects(network_message.get("Messages", network_message)):
                    records += self._parse_data_set(data_set, network_message, arrival)
        return records

    def _parse_data_set(
        self, data_set: dict[str, Any], network_message: dict[str, Any], arrival: float
    ) -> list[Record]:
        fields = data_set.get("Payload", data_set)
        if type(fields) is not dict or not (names := [name for name in fields if self.is_field_mapped(name)]):
            return []
        severity = _GOOD if fields is data_set else _get_severity(data_set.get("Status"), is_header=True)
        asset = self.find_asset(data_set, network_message, default=data_set.get("DataSetWriterName"))
        sender = str(network_message.get("PublisherId", "")), str(data_set.get("DataSetWriterId", ""))
        records, header_timestamp = [], _get_timestamp(data_set, "Timestamp")
        for name in names:
            value, timestamp = fields[name], header_timestamp
            if type(value) is dict:
                timestamp = (
                    _get_timestamp(value, "SourceTimestamp") or _get_timestamp(value, "ServerTimestamp") or timestamp
                )
                value = _unwrap_data_value(value) if severity < _BAD else None
            elif severity != _GOOD:  # a raw field has no status, and a failed one is sent as its type's default
                value = None
            time = self.timestamps.parse_timestamp(timestamp, arrival)
            records.append(Record({name: value}, time, asset, context=fields, sender=sender))
        return records


def _require_objects(node: Any) -> list[dict[str, Any]]:
    items = as_list(node)
    if any(type(item) is not dict for item in items):
        raise BadMessage("shape", "expected the JSON objects of OPC UA PubSub; check payload.format")
    return items


def _get_timestamp(node: dict[str, Any], key: str) -> Any:
    return None if type(timestamp := node.get(key)) is str and timestamp.startswith(_NULL_DATES) else timestamp


def _unwrap_data_value(data_value: dict[str, Any]) -> Any:
    """Return the value in a DataValue, or None unless its status is Good."""
    if _get_severity(data_value.get("StatusCode", data_value.get("Status"))) != _GOOD:
        return None
    # The reversible encoding wraps a value with its type.
    variant = data_value["Value"] if type(data_value.get("Value")) is dict else data_value
    is_status = variant.get("UaType", variant.get("Type")) == _STATUS_CODE_TYPE
    return None if is_status else variant.get("Body", variant.get("Value"))


def _get_severity(status: Any, is_header: bool = False) -> int:
    """Return the severity of a status given as a code, a symbol, or an object that contains either."""
    if type(status) is dict:
        status = status.get("Code", status.get("Symbol"))
    if type(status) is int:  # a header may have only the code's upper 16 bits
        return (status >> (14 if is_header and 0 <= status <= 0xFFFF else 30)) & 0b11
    if status is None or str(status).startswith("Good"):
        return _GOOD
    return _UNCERTAIN if str(status).startswith("Uncertain") else _BAD
