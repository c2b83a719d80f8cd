"""Decoding of one group's MQTT messages into readings."""

import pkgutil
from collections.abc import Sequence
from contextlib import suppress
from math import nan
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec

from streamer.core.cache import BoundedCache
from streamer.core.errors import BadMessage
from streamer.core.signals import Reading
from streamer.inputs.payloads import formats
from streamer.inputs.payloads.formats.base import PayloadFormat, Record, Route
from streamer.inputs.payloads.formats.registry import FORMATS
from streamer.inputs.payloads.repeated_hour import RepeatedHourResolver
from streamer.inputs.payloads.rules import NameMatcher
from streamer.inputs.payloads.senders import SenderRegistry
from streamer.inputs.payloads.settings import PayloadSettings
from streamer.inputs.payloads.topics import MAX_ASSET_LENGTH, TopicPattern
from streamer.inputs.timestamps import parse_zone

MAX_PAYLOAD_BYTES = 8 << 20

_NUMBER_TYPES = (float, int)
_FAST_PATH_LIMIT = 1e18  # larger magnitudes, and NaN, need the overflow checks of SignalRule.convert_value
_get_time = attrgetter("time")


class Trace(NamedTuple):
    """The source field of one value in a reading."""

    reading: Reading
    signal: str
    field_name: str
    raw_value: Any


def create_format(pattern: TopicPattern, settings: PayloadSettings, step: float) -> PayloadFormat:
    """Instantiate the format that `settings.format` names. Raises ValueError if it cannot serve `pattern`."""
    spec = FORMATS[settings.format]
    if "signal" in pattern.placeholders and not spec.supports_signal_in_topic:
        raise ValueError(f"{settings.format} messages contain their field names; write + instead of {{signal}}")
    format_type: type[PayloadFormat] = pkgutil.resolve_name(f"{formats.__name__}.{spec.class_path}")
    return format_type(pattern, settings, step)


class Decoder:
    """Parses messages with the configured format, and maps their fields to signals in canonical units.

    Attributes:
        filters: the MQTT topic filters to subscribe to.
        unrecognized_names: the first field names received that name no signal.
        traces: if set to a list, receives the source field of each decoded value.
    """

    def __init__(self, topic: str, payload: PayloadSettings, signals: Sequence[str], step: float) -> None:
        self._format = create_format(TopicPattern(topic), payload, step)
        matcher = NameMatcher(payload, signals, self._format.strip_device_prefix)
        self.unrecognized_names = matcher.unrecognized_names
        self._field_mappings = BoundedCache(matcher.match_field)
        self._format.is_field_mapped = self._format.match_field = self._field_mappings.__getitem__
        self._senders, self._are_senders_dirty = SenderRegistry(payload.format), False
        self._separates_senders = not payload.merge_senders
        self._format_state: bytes | None = None
        has_daylight_saving = parse_zone(payload.timezone).utcoffset(None) is None
        self._repeated_hour = RepeatedHourResolver(step) if has_daylight_saving else None
        self._routes = BoundedCache(self._format.resolve_route)
        self._signals = signals
        self._fixed_asset = payload.asset_name
        self._is_asset_in_payload = bool(payload.asset) or "{asset}" in (payload.records or "")
        self.filters = self._format.filters
        self.traces: list[Trace] | None = None
        if payload.asset_name and "{asset}" in topic:
            raise ValueError("the topic's {asset} conflicts with payload.asset_name; remove one")

    def matches_topic(self, topic: str) -> bool:
        return self._routes[topic] is not None

    def decode(self, topic: str, payload: bytes, arrival: float) -> list[Reading]:
        """Return the message's readings in time order. BadMessage is the only exception raised."""
        if len(payload) > MAX_PAYLOAD_BYTES:
            raise BadMessage("too_large", f"the message has {len(payload)} bytes; the limit is {MAX_PAYLOAD_BYTES}")
        route = self._routes[topic]
        if route is None:
            raise BadMessage("topic", f"the topic does not match {self._format.pattern.pattern}")
        records = self._format.parse_records(topic, route, payload, arrival)
        if self._repeated_hour:
            self._repeated_hour.resolve_times(topic, records, arrival)
        readings = self._build_readings(records, route, arrival)
        if not readings and records and not self._format.allows_partial_messages:
            raise _make_no_signal_error(self._signals, records)
        return readings

    def emit_held_readings(self, now: float) -> list[Reading]:
        """Repeat report-by-exception values for each slot that ended by `now` without an update."""
        readings = []
        for route, records in self._format.emit_held_records(now):
            with suppress(BadMessage):  # already reported when the values arrived
                readings += self._build_readings(records, route, now)
        return readings

    def get_next_deadline(self) -> float:
        """Return a lower bound on when `emit_held_readings` next returns anything, or inf if no value is held."""
        return self._format.get_next_deadline()

    def handle_disconnect(self) -> None:
        """Discard the session state that a missed message would invalidate."""
        self._format.handle_disconnect()

    def drain_requests(self) -> list[tuple[str, bytes]]:
        """Return and clear the (topic, payload) pairs that the format needs published."""
        return self._format.drain_requests()

    def rename_asset(self, name: str, new_name: str) -> None:
        self._senders.rename_asset(name, new_name)
        self._are_senders_dirty = True

    def evict_asset(self, name: str) -> None:
        """Forget the senders of `name`, unless another sender could then take over its history."""
        if name in self._senders.signals and not self._senders.has_conflict(name):
            self._senders.remove_asset(name)
            self._are_senders_dirty = True

    def export_state(self) -> bytes | None:
        """Return the state to persist across restarts, or None if it is unchanged since the last call."""
        if (format_state := self._format.export_state()) is None and not self._are_senders_dirty:
            return None
        self._format_state, self._are_senders_dirty = format_state or self._format_state, False
        return msgspec.msgpack.encode((self._senders, self._format_state))

    def restore_state(self, state: bytes) -> None:
        """Load the result of an earlier `export_state`."""
        try:
            senders, self._format_state = msgspec.msgpack.decode(state, type=tuple[SenderRegistry, bytes | None])
        except msgspec.ValidationError:  # store format 1 has the payload format's state alone
            senders, self._format_state = self._senders, state
        if senders.format_name == self._senders.format_name:
            self._senders = senders
        if self._format_state:
            self._format.restore_state(self._format_state)

    def _register_senders(self, records: list[Record], route: Route, overriding_asset: str | None) -> None:
        for record in records:
            record_asset = overriding_asset or (route.default_asset if record.asset is None else record.asset)
            for name in record.fields:
                for rule, _, field_asset in self._field_mappings[name]:
                    if type(asset := field_asset or record_asset) is not str or not 0 < len(asset) <= MAX_ASSET_LENGTH:
                        asset = _coerce_asset_name(asset)
                    if rule.signal not in self._senders.signals.get(asset, {}).get(record.sender, ()):
                        self._are_senders_dirty |= self._senders.register_signal(asset, record.sender, rule.signal)

    def _build_readings(self, records: list[Record], route: Route, arrival: float) -> list[Reading]:
        """Merge `records` into one reading per asset and time, in time order.

        The inner loop runs for every value received, so its common case makes no function call.
        """
        readings: dict[tuple[str, float | None], Reading] = {}
        source_fields: dict[tuple[str, str], str] = {}  # by (asset, signal)
        field_mappings, traces = self._field_mappings, self.traces
        overriding_asset = self._fixed_asset or (None if self._is_asset_in_payload else route.asset)
        qualified_names = None
        if records and records[0].sender and self._separates_senders:
            self._register_senders(records, route, overriding_asset)
            qualified_names = self._senders.qualified_names
        for record in records:
            fields, units, time = record.fields, record.units, record.time
            record_asset = overriding_asset or (route.default_asset if record.asset is None else record.asset)
            reading = None
            for name, raw_value in fields.items():
                for rule, unit, field_asset in field_mappings[name]:
                    signal, asset = rule.signal, field_asset or record_asset
                    if qualified_names:
                        asset = self._senders.resolve_asset(str(asset), record.sender)
                    if reading is None or asset is not reading.asset:
                        if type(asset) is not str or not 0 < len(asset) <= MAX_ASSET_LENGTH:
                            asset = _coerce_asset_name(asset)
                        if (reading := readings.get((asset, time))) is None:
                            reading = Reading(
                                asset, arrival if time is None else time, {}, time is not None, record.held
                            )
                            readings[asset, time] = reading
                    if name != signal:
                        if signal in fields and not rule.settings.source:
                            continue  # the signal's exact name takes precedence over a synonym
                        if (other_name := source_fields.setdefault((reading.asset, signal), name)) != name:
                            raise _make_ambiguity_error(signal, other_name, name)
                    if units:
                        unit = units.get(name) or unit
                    if rule.is_linear and type(raw_value) in _NUMBER_TYPES and abs(raw_value) < _FAST_PATH_LIMIT:
                        factor, shift, missing_values, _ = rule.conversions[unit]
                        reading.values[signal] = nan if raw_value in missing_values else raw_value * factor + shift
                    else:
                        reading.values[signal] = rule.convert_value(raw_value, unit, record.context or fields)
                    if traces is not None:
                        traces.append(Trace(reading, signal, name, raw_value))
        return sorted(readings.values(), key=_get_time) if len(readings) > 1 else [*readings.values()]


def _coerce_asset_name(asset: Any) -> str:
    name = str(asset) if type(asset) in (str, int) else ""
    if not 0 < len(name) <= MAX_ASSET_LENGTH:
        raise BadMessage("asset", f"the asset {asset!r:.60} is not a name of 1 to {MAX_ASSET_LENGTH} characters")
    return name


def _make_no_signal_error(signals: Sequence[str], records: list[Record]) -> BadMessage:
    names = list(dict.fromkeys(name[:60] for record in records[:100] for name in record.fields))
    detail = f"found none of {', '.join(signals)} among the keys {names[:30]}; map them in payload.signals"
    return BadMessage("no_signal", detail)


def _make_ambiguity_error(signal: str, first_name: str, second_name: str) -> BadMessage:
    hint = f"choose with payload.signals.{signal}, and put {{asset}} in it if they differ by asset"
    return BadMessage("ambiguous", f"both {first_name!r:.80} and {second_name!r:.80} could be {signal}; {hint}")
