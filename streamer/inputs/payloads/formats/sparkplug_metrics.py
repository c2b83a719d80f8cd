"""Parsing of Sparkplug B payloads: metric names, aliases, values and properties.

`message` and `metric` arguments are the protobuf messages of `sparkplug_schema`, which have no static types.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from google.protobuf.message import DecodeError

from streamer.core.errors import BadMessage
from streamer.inputs.payloads.formats.documents import check_value_count
from streamer.inputs.payloads.formats.sparkplug_schema import SIGNED_TYPE_BITS, Payload
from streamer.inputs.payloads.rules import MAX_NAME_LENGTH

_MAX_UNIT_LENGTH = 40

type Position = tuple[int, int]  # a message's seq and timestamp


class BirthCertificate(msgspec.Struct, array_like=True):
    """The metrics that a node or device declared. It is stored as an array, so the field order must not change."""

    names_by_alias: dict[int, str] = msgspec.field(default_factory=dict)
    datatypes: dict[str, int] = msgspec.field(default_factory=dict)
    units: dict[str, str] = msgspec.field(default_factory=dict)
    bd_seq: int | None = None  # a node's session number, which its NDEATH repeats
    last_position: Position | None = None  # a node's last message before the daemon disconnected or stopped

    @property
    def metric_count(self) -> int:
        return max(len(self.datatypes), len(self.names_by_alias))


def parse_payload(payload: bytes) -> Any:
    try:
        message = Payload.FromString(payload)
    except DecodeError:
        raise BadMessage("syntax", "not a Sparkplug B payload; check payload.format") from None
    check_value_count(len(message.metrics))
    if message.uuid == b"SPBV1.0_COMPRESSED":
        raise BadMessage("syntax", "the Sparkplug payload is compressed; turn compression off at the edge node")
    return message


def parse_birth(message: Any, is_node: bool) -> BirthCertificate:
    birth = BirthCertificate(bd_seq=find_bd_seq(message) if is_node else None)
    for name, metric, _ in iter_metrics(message.metrics, birth.names_by_alias, 0, register_aliases=True):
        if name is not None:
            birth.datatypes[name] = metric.datatype
            if metric.HasField("properties") and type(unit := parse_properties(metric).get("engunit")) is str:
                birth.units[name] = unit[:_MAX_UNIT_LENGTH]
    return birth


def iter_metrics(
    metrics: Iterable[Any],
    names_by_alias: dict[int, str],
    default_timestamp_ms: int,
    prefix: str = "",
    register_aliases: bool = False,
) -> Iterator[tuple[str | None, Any, int]]:
    """Yield (name, metric, timestamp in ms), with None as the name of an unknown alias.

    Template instances are flattened, and their members are named "template/member".
    With `register_aliases`, each metric that has both a name and an alias is added to `names_by_alias`.
    """
    for metric in metrics:
        if raw_name := metric.name:
            name: str | None = (prefix + raw_name.decode(errors="replace"))[: MAX_NAME_LENGTH + 1]
            if register_aliases and name and metric.HasField("alias"):
                names_by_alias[metric.alias] = name
        else:
            name = names_by_alias.get(metric.alias)
        timestamp_ms = metric.timestamp or default_timestamp_ms
        if name is None or not metric.HasField("template_value"):
            yield name, metric, timestamp_ms
        elif not metric.template_value.is_definition:
            members = metric.template_value.metrics
            yield from iter_metrics(members, names_by_alias, timestamp_ms, f"{name}/", register_aliases)


def extract_value(metric: Any, datatype: int) -> Any:
    """Return the value of `metric`, or None if it is null."""
    field_name = metric.WhichOneof("value")
    if metric.is_null or field_name is None:
        return None
    value = getattr(metric, field_name)
    if field_name == "float_value":
        return float(f"{value:.7g}")  # round to float32 precision, so that a marker such as -999.9 compares equal
    if type(value) is int and datatype in SIGNED_TYPE_BITS:  # two's complement in an unsigned field
        sign_bit = 1 << (SIGNED_TYPE_BITS[datatype] - 1)
        return (value + sign_bit) % (2 * sign_bit) - sign_bit
    return value.decode(errors="replace") if type(value) is bytes else value


def parse_properties(metric: Any) -> dict[str, Any]:
    """Return the properties of `metric` by lower-case key."""
    properties = {}
    for key, entry in zip(metric.properties.keys, metric.properties.values, strict=False):
        if field_name := entry.WhichOneof("value"):
            value = getattr(entry, field_name)
            if type(value) is bytes:
                value = value.decode(errors="replace")
            properties[key.decode(errors="replace").lower()] = value
    return properties


def find_bd_seq(message: Any) -> int | None:
    return next((metric.long_value or metric.int_value for metric in message.metrics if metric.name == b"bdSeq"), None)
