"""The JSON Lines traffic format that `streamer record` writes and `streamer simulate` reads."""

import base64
from typing import Self

import msgspec


class TrafficLine(msgspec.Struct, omit_defaults=True):
    """One MQTT message and its arrival time. A line without a topic only advances the clock."""

    arrival: float  # seconds since the epoch
    topic: str | None = None
    payload: str | None = None
    payload_base64: str | None = None  # replaces `payload` for binary data
    retain: bool = False

    def __post_init__(self) -> None:
        if self.payload is not None and self.payload_base64 is not None:
            raise ValueError("payload and payload_base64 are mutually exclusive")

    @classmethod
    def from_message(cls, arrival: float, topic: str, payload: bytes, retain: bool) -> Self:
        """Store `payload` as text if it is valid UTF-8, and as base64 otherwise."""
        try:
            return cls(arrival, topic, payload=payload.decode(), retain=retain)
        except UnicodeDecodeError:
            return cls(arrival, topic, payload_base64=base64.b64encode(payload).decode(), retain=retain)

    def get_payload(self) -> bytes:
        """Return the payload's bytes. Raises ValueError if `payload_base64` is not valid base64."""
        if self.payload_base64 is not None:
            return base64.b64decode(self.payload_base64, validate=True)
        return (self.payload or "").encode()
