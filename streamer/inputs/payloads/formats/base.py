"""The interface between a payload format and the decoder."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from streamer.core.errors import BadMessage
from streamer.inputs.payloads.paths import ABSENT, compile_path
from streamer.inputs.payloads.rules import FieldMapping
from streamer.inputs.payloads.senders import Sender
from streamer.inputs.payloads.settings import PayloadSettings
from streamer.inputs.payloads.topics import TopicPattern
from streamer.inputs.timestamps import TimestampParser, parse_zone


class Record(msgspec.Struct, gc=False):
    """Raw values that share a timestamp and an asset."""

    fields: dict[str, Any]  # by name; None is a value that the sender marked as bad
    time: float | None = None  # seconds since the epoch; None selects the arrival time
    asset: Any = None
    units: dict[str, str] | None = None  # by field name
    context: Any = None  # the document that `quality` and `unit_from` query; defaults to `fields`
    held: bool = False  # repeated by sample-and-hold, not received
    sender: Sender = ()  # set by a format in which different sources may have the same asset name


class Route(NamedTuple):
    """The names that a topic supplies for its messages."""

    asset: str | None  # the topic's {asset}
    default_asset: str  # used when neither the settings, the topic nor the payload names an asset
    field_name: str  # the name of a bare value, or ""


class PayloadFormat(ABC):
    """Parses messages into records. A stateless format implements `parse_records` alone."""

    # Whether a message with none of the group's signals is normal, as with report by exception.
    allows_partial_messages = False

    def __init__(self, pattern: TopicPattern, settings: PayloadSettings, step: float) -> None:
        self.pattern = pattern
        self.settings = settings
        self.step = step
        self.filters = [pattern.filter]
        # Truthy for a field name that maps to a signal. The decoder replaces it, so that other fields can be skipped.
        self.is_field_mapped: Callable[[str], object] = lambda name: True
        self.match_field: Callable[[str], list[FieldMapping]] = lambda name: []
        offset_s = (settings.interval or step) if settings.stamp == "start" else 0
        self.timestamps = TimestampParser(settings.time_format, parse_zone(settings.timezone), offset_s)
        self._asset_query = compile_path(settings.asset) if settings.asset else None

    @abstractmethod
    def parse_records(self, topic: str, route: Route, payload: bytes, arrival: float) -> list[Record]:
        """Return the records in `payload`. Raises BadMessage if it is malformed."""

    def resolve_route(self, topic: str) -> Route | None:
        """Return the route of `topic`, or None if it does not match the pattern."""
        if (placeholders := self.pattern.match(topic)) is None:
            return None
        asset = placeholders.get("asset")
        default_asset = asset or self.pattern.derive_asset_name(topic.split("/"))
        return Route(asset, default_asset, placeholders.get("signal", ""))

    def strip_device_prefix(self, name: str) -> str:
        """Return the part of a field name that identifies the quantity."""
        return name

    def find_asset(self, *documents: Any, default: Any = None) -> Any:
        """Return the first result of the `asset` query in `documents`, or `default` if none is configured."""
        if not self._asset_query:
            return default
        for document in documents:
            if (asset := self._asset_query(document)) is not ABSENT and asset is not None:
                return asset
        raise BadMessage("asset", f"the message has no {self.settings.asset}; check payload.asset")

    # A format with session state overrides the methods below. Decoder documents them.

    def emit_held_records(self, now: float) -> list[tuple[Route, list[Record]]]:
        return []

    def get_next_deadline(self) -> float:
        return math.inf

    def handle_disconnect(self) -> None:
        return None

    def drain_requests(self) -> list[tuple[str, bytes]]:
        return []

    def export_state(self) -> bytes | None:
        return None

    def restore_state(self, state: bytes) -> None:
        return None
