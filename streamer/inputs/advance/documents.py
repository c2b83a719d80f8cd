"""Parsing that weather and schedule messages share."""

from datetime import UTC, tzinfo
from typing import Any

import msgspec

from streamer.core.errors import BadMessage
from streamer.inputs.payloads.formats.documents import parse_json
from streamer.inputs.timestamps import TimestampParser

MAX_PAYLOAD_BYTES = 1 << 20


def parse_document(payload: bytes) -> Any:
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise BadMessage("too_large", f"the message has {len(payload)} bytes; the limit is {MAX_PAYLOAD_BYTES}")
    try:
        return parse_json(payload)
    except BadMessage as error:  # its advice on payload.format applies to readings only
        raise BadMessage(error.reason, str(error).rsplit("; if it is not JSON")[0]) from None


def convert_document[Schema](document: Any, schema: type[Schema], description: str) -> Schema:
    """Validate `document` as `schema`. `description` names the expected format in the error."""
    try:
        return msgspec.convert(document, schema, strict=False)
    except msgspec.ValidationError as error:
        raise BadMessage("shape", f"expected {description}: {error!s:.200}") from None


def parse_times(timestamps: list[Any], zone: tzinfo = UTC) -> list[float]:
    """Return epoch seconds. `zone` applies to the timestamps that have no UTC offset."""
    parser, times = TimestampParser("auto", zone, 0), []
    for timestamp in timestamps:
        try:
            time = parser.parse_timestamp(timestamp, 0)
        except BadMessage:
            time = None
        if time is None:
            raise BadMessage("time", f"the time {timestamp!r:.60} is not ISO 8601 or an epoch number")
        times.append(time)
    return times
