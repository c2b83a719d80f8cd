"""JSON in any layout, as described by the payload settings."""

import re
from typing import Any

from streamer.core.cache import BoundedCache
from streamer.core.errors import BadMessage
from streamer.inputs.names import is_time_key
from streamer.inputs.payloads.formats.base import PayloadFormat, Record, Route
from streamer.inputs.payloads.formats.documents import as_list, parse_json
from streamer.inputs.payloads.formats.json_objects import expand_fields, is_unit_key
from streamer.inputs.payloads.formats.number import parse_bare_value
from streamer.inputs.payloads.paths import ABSENT, compile_path
from streamer.inputs.payloads.rules import MAX_NAME_LENGTH
from streamer.inputs.payloads.settings import PayloadSettings
from streamer.inputs.payloads.topics import TopicPattern

TIME_KEYS = ("time", "timestamp", "ts", "Time", "Timestamp", "datetime", "dateTime")

_FULL_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d.\d|\d{10}")
_MAX_PLAIN_KEYS = 10_000


class JsonFormat(PayloadFormat):
    def __init__(self, pattern: TopicPattern, settings: PayloadSettings, step: float) -> None:
        super().__init__(pattern, settings, step)
        records_path = settings.records or ""
        self._is_keyed_by_asset = records_path.endswith("{asset}")
        records_path = records_path.removesuffix("{asset}").removesuffix(".")
        if "{asset}" in records_path:
            raise ValueError('{asset} must end payload.records, as in "turbines.{asset}"')
        self._records_query = compile_path(records_path) if records_path else None
        self._time_query = compile_path(settings.time) if settings.time else None
        self._name_query = compile_path(settings.name) if settings.name else None
        self._value_query = compile_path(settings.value or "value")
        sources = [signal.source for signal in settings.signals.values() if signal.source]
        self._field_queries = {
            path: compile_path(path) for path in sources if not path.isidentifier() and "{asset}" not in path
        }
        has_named_values = bool(settings.name) or "signal" in pattern.placeholders
        if settings.value and not has_named_values:
            raise ValueError("payload.value needs a name for the value; add payload.name, or {signal} to the topic")
        self.allows_partial_messages = has_named_values
        has_queries = settings.records or settings.time or settings.asset or self._field_queries
        self._is_flat = not (has_queries or has_named_values)
        self._is_time_key = BoundedCache(is_time_key)
        self._plain_keys: set[str] = set()  # keys that need no search for nested values or units

    def parse_records(self, topic: str, route: Route, payload: bytes, arrival: float) -> list[Record]:
        if route.field_name:
            if not self.is_field_mapped(route.field_name):
                return []
            if payload.lstrip()[:1] not in (b"{", b"["):
                return [parse_bare_value(route.field_name, payload)]
        message = parse_json(payload)
        if self._is_flat and type(message) is dict and self._plain_keys.issuperset(message):  # fast path
            timestamp = message["time"] if "time" in message else self.find_timestamp(message)
            return [Record(message, self.timestamps.parse_timestamp(timestamp, arrival))]
        container = self._records_query(message) if self._records_query else message
        if container is ABSENT:
            raise BadMessage("shape", f"the message has no {self.settings.records}; check payload.records")
        if not self._is_keyed_by_asset:
            return [self._parse_item(item, message, route, arrival) for item in as_list(container)]
        return [
            self._parse_item(item, message, route, arrival, asset)
            for asset, items in _require_object(container).items()
            for item in as_list(items)
            if type(item) is dict  # skips scalar siblings of the assets, such as a timestamp
        ]

    def extract_fields(self, item: Any, route: Route) -> tuple[dict[str, Any], dict[str, str] | None, list[Any]]:
        """Return the fields of `item`, their stated units, and the nested objects that supplied any of them."""
        if self._name_query or route.field_name:
            fields = self._extract_named_value(item, route)
        elif queries := self._field_queries:  # the settings describe the layout, which may be an array
            results = {path: result for path, query in queries.items() if (result := query(item)) is not ABSENT}
            return (item | results if type(item) is dict else results), None, []
        else:
            fields = _require_object(item)
        if type(item) is not dict or self._plain_keys.issuperset(item):
            return fields, None, []
        for key in item.keys() - self._plain_keys if len(self._plain_keys) < _MAX_PLAIN_KEYS else ():
            is_scalar = type(item[key]) is not dict and (item[key] is not None or self.match_field(key))
            if is_scalar and len(key) <= MAX_NAME_LENGTH and not is_unit_key(key):  # null may stand for an object
                self._plain_keys.add(key)
        return expand_fields(fields, item, self.match_field)

    def find_timestamp(self, *documents: Any) -> Any:
        """Return the raw timestamp of the first of `documents` that has one, or None."""
        for document in documents:
            if self._time_query:
                if (timestamp := self._time_query(document)) is not ABSENT:
                    return timestamp
            elif type(document) is dict:
                for key in TIME_KEYS:
                    if key in document:
                        return document[key]
                for key in filter(self._is_time_key.__getitem__, document):
                    # Other spellings need a full timestamp, since TS may also be a temperature or an uptime.
                    if _FULL_TIMESTAMP.match(str(timestamp := document[key])) or self.settings.time_format != "auto":
                        is_utc = re.search("(?i)utc|gmt", key) and re.fullmatch(r".{10}[T ][\d:.]+", str(timestamp))
                        return f"{timestamp} UTC" if is_utc and self.settings.time_format == "auto" else timestamp
        if self._time_query:
            raise BadMessage("time", f"the message has no {self.settings.time}; check payload.time")
        return None

    def _parse_item(self, item: Any, message: Any, route: Route, arrival: float, asset: str | None = None) -> Record:
        if self._is_flat and type(item) is dict and "time" in item and self._plain_keys.issuperset(item):  # fast path
            return Record(item, self.timestamps.parse_timestamp(item["time"], arrival))
        fields, units, parents = self.extract_fields(item, route)
        time = self.timestamps.parse_timestamp(self.find_timestamp(item, message, *parents), arrival)
        return Record(fields, time, self.find_asset(item, message, default=asset), units, item)

    def _extract_named_value(self, item: Any, route: Route) -> dict[str, Any]:
        """Return the single field of `item`, which `payload.name` or the topic's {signal} names."""
        name = self._name_query(item) if self._name_query else route.field_name
        value = self._value_query(item)
        if name is ABSENT or (value is ABSENT and route.field_name):
            key = "name" if name is ABSENT else "value"
            raise BadMessage("shape", f"found no {key} in {item!r:.100}; check payload.{key}")
        return {str(name): None if value is ABSENT else value}


def _require_object(node: Any) -> dict[str, Any]:
    if type(node) is not dict:
        hint = 'for bare values, put {signal} in the topic or set payload = "number"'
        raise BadMessage("shape", f"expected a JSON object but found {node!r:.60}; {hint}")
    return node
