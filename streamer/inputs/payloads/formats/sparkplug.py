"""Sparkplug B sessions: births declare names and aliases, data messages carry changes, and deaths end the hold."""

import math
from typing import Any

import msgspec

from streamer.core.errors import BadMessage
from streamer.inputs.payloads.formats import sparkplug_metrics as metrics
from streamer.inputs.payloads.formats.base import PayloadFormat, Record, Route
from streamer.inputs.payloads.formats.sample_hold import SampleHold
from streamer.inputs.payloads.formats.sparkplug_metrics import BirthCertificate, Position
from streamer.inputs.payloads.formats.sparkplug_schema import BOOLEAN_TYPE, GOOD_QUALITY, VALUE_TYPES, Payload
from streamer.inputs.payloads.rules import MAX_NAME_LENGTH
from streamer.inputs.payloads.settings import PayloadSettings
from streamer.inputs.payloads.topics import TopicPattern
from streamer.inputs.timestamps import infer_ticks_per_second

NAMESPACE = "spBv1.0"
MAX_BIRTHS = 100_000
MAX_METRICS = 1_000_000
REBIRTH_INTERVAL_S = 60.0  # the minimum time between requests to one node

_NODE_MESSAGE_TYPES = ("NBIRTH", "NDATA", "NDEATH")
_DEVICE_MESSAGE_TYPES = ("DBIRTH", "DDATA", "DDEATH")
# Topics are NAMESPACE/group/message type/node, followed by /device for a device.
_NODE_TOPIC_DEPTH, _DEVICE_TOPIC_DEPTH = 4, 5
_MAX_TOPIC_LENGTH = 2 * MAX_NAME_LENGTH
_SEQUENCE_MODULUS = 256
_MAX_WRAPPED_GAP = 32  # a longer gap that passes seq 0 is attributed to a new birth
_DEADLINE_RETRY_S = 0.001

type _ByNodeAndDevice[Value] = dict[str, dict[str, Value]]  # by "group/node", then by device; "" is the node itself


class SparkplugFormat(PayloadFormat):
    """The asset is the device, or the node for a node's own metrics."""

    allows_partial_messages = True

    def __init__(self, pattern: TopicPattern, settings: PayloadSettings, step: float) -> None:
        super().__init__(pattern, settings, step)
        levels = _expand_topic_levels(pattern)
        depths = range(_NODE_TOPIC_DEPTH, len(levels) + 1)
        self._patterns_by_depth = {depth: TopicPattern("/".join(levels[:depth])) for depth in depths}
        self.filters = [depth_pattern.filter for depth_pattern in self._patterns_by_depth.values()]
        device_level = levels[-1] if len(levels) == _DEVICE_TOPIC_DEPTH else None
        self._reads_node_metrics = device_level in (None, "+")
        # A node and its devices share one sequence, so a gap implies loss only if all of them are subscribed.
        self._can_detect_gaps = device_level in ("+", "{asset}")

        self._births: _ByNodeAndDevice[BirthCertificate] = {}
        self._birth_count = 0
        self._metric_count = 0
        self._is_state_dirty = False
        self._holds: _ByNodeAndDevice[tuple[Route, SampleHold]] = {}
        self._next_deadline = math.inf
        self._positions: dict[str, Position] = {}  # by node, on this connection
        self._verified_nodes: set[str] = set()  # those with no possible loss since their birth
        self._rebirth_request_times: dict[str, float] = {}
        self._pending_requests: dict[str, bytes] = {}

    def resolve_route(self, topic: str) -> Route | None:
        levels = topic.split("/")
        pattern = self._patterns_by_depth.get(len(levels))
        if not pattern or (placeholders := pattern.match(topic)) is None:
            return None
        return Route(placeholders.get("asset"), levels[-1], "")

    def parse_records(self, topic: str, route: Route, payload: bytes, arrival: float) -> list[Record]:
        _, group, message_type, node_id, *device_levels = topic.split("/")
        if message_type not in (_DEVICE_MESSAGE_TYPES if device_levels else _NODE_MESSAGE_TYPES):
            return []  # a command, possibly this daemon's own rebirth request
        if device_levels == [""]:
            return []
        if len(topic) > _MAX_TOPIC_LENGTH:
            raise BadMessage("topic", f"a Sparkplug topic may have at most {_MAX_TOPIC_LENGTH} characters")
        node, device = f"{group}/{node_id}", "".join(device_levels)
        message = metrics.parse_payload(payload)
        if message_type == "NDEATH":
            self._handle_node_death(node, message)
            return []
        if message_type != "NBIRTH":
            self._check_sequence(node, message, arrival)
        if is_birth := message_type.endswith("BIRTH"):
            self._register_birth(node, device, metrics.parse_birth(message, is_node=not device))
        if node in self._births:
            self._positions[node] = message.seq, message.timestamp
        if message_type == "DDEATH":
            self._discard_births(node, device)
            return []
        if not (device or self._reads_node_metrics):
            return []
        live, historical = self._group_metrics(node, device, message, arrival)
        if not live:
            return historical
        # A birth's metrics may carry the time of their last change, long before the birth itself.
        sender_time = (is_birth and self._convert_timestamp(message.timestamp)) or live[0].time or arrival
        return historical + self._hold_records(node, device, route, live, sender_time, arrival)

    def emit_held_records(self, now: float) -> list[tuple[Route, list[Record]]]:
        holds = [entry for devices in self._holds.values() for entry in devices.values()]
        emitted = [(route, repeats) for route, hold in holds if (repeats := hold.emit_repeats(now))]
        deadline = min((hold.get_next_deadline() for _, hold in holds), default=math.inf)
        # Rounding can leave a deadline of `now` unmet; a timer loop must still make progress.
        self._next_deadline = deadline if deadline > now else now + _DEADLINE_RETRY_S
        return emitted

    def get_next_deadline(self) -> float:
        return self._next_deadline

    def handle_disconnect(self) -> None:
        """Stop holding values, since changes and deaths may be missed while disconnected."""
        self._holds.clear()
        self._next_deadline = math.inf
        for node, position in self._positions.items():
            if birth := self._births.get(node, {}).get(""):
                birth.last_position, self._is_state_dirty = position, True
        self._positions.clear()
        self._verified_nodes.clear()

    def drain_requests(self) -> list[tuple[str, bytes]]:
        requests, self._pending_requests = self._pending_requests, {}
        return list(requests.items())

    def export_state(self) -> bytes | None:
        if not self._is_state_dirty:
            return None
        self._is_state_dirty = False
        return msgspec.msgpack.encode(self._births)

    def restore_state(self, state: bytes) -> None:
        self._births = msgspec.msgpack.decode(state, type=dict[str, dict[str, BirthCertificate]])
        births = [birth for devices in self._births.values() for birth in devices.values()]
        self._birth_count = len(births)
        self._metric_count = sum(birth.metric_count for birth in births)

    def _convert_timestamp(self, timestamp: int) -> float | None:
        """The specification requires milliseconds, but some edge nodes send other units."""
        return self.timestamps.convert_seconds(timestamp / infer_ticks_per_second(timestamp)) if timestamp else None

    def _group_metrics(self, node: str, device: str, message: Any, arrival: float) -> tuple[list[Record], list[Record]]:
        """Group the mapped metrics by timestamp. Return the live and the historical records, each in time order."""
        groups: dict[tuple[bool, float], dict[str, Any]] = {}
        if not (birth := self._births.get(node, {}).get(device)):
            self._request_rebirth(node, arrival)
        aliases, datatypes, units = (birth.names_by_alias, birth.datatypes, birth.units) if birth else ({}, {}, {})
        for name, metric, timestamp in metrics.iter_metrics(message.metrics, aliases, message.timestamp):
            if name is None:
                raise self._report_missed_birth(node, device, f"alias {metric.alias}", arrival)
            if not self.is_field_mapped(name):
                continue
            value = metrics.extract_value(metric, metric.datatype or datatypes.get(name, 0))
            if not birth or (type(value) is int and not metric.datatype and name not in datatypes):
                raise self._report_missed_birth(node, device, f"metric {name!r}", arrival)
            if not (metric.name or value is None or node in self._verified_nodes):
                declared_type = VALUE_TYPES.get(datatypes.get(name, 0), type(value))
                if type(value) is not declared_type:
                    raise self._report_missed_birth(node, device, f"alias {metric.alias} with that type", arrival)
            if metric.HasField("properties"):
                properties = metrics.parse_properties(metric)
                if properties.get("quality", GOOD_QUALITY) != GOOD_QUALITY:
                    value = None
                if type(unit := properties.get("engunit")) is str and unit != units.get(name):
                    units = units | {name: unit}
            groups.setdefault((metric.is_historical, self._convert_timestamp(timestamp) or 0), {})[name] = value
        live: list[Record] = []
        historical: list[Record] = []
        sender = (*node.split("/"), device)
        for (is_historical, time), fields in sorted(groups.items()):
            (historical if is_historical else live).append(Record(fields, time or None, units=units, sender=sender))
        return live, historical

    def _report_missed_birth(self, node: str, device: str, subject: str, arrival: float) -> BadMessage:
        """Data contradicts the stored birth. If a newer one may have been lost, no stored alias is reliable."""
        if node not in self._verified_nodes and device in self._births.get(node, {}):
            self._discard_aliases(node)
        self._request_rebirth(node, arrival)
        hint = "restart the edge node, or set payload.rebirth = true"
        return BadMessage("no_birth", f"no current birth declares {subject} of {node}; {hint}")

    def _hold_records(
        self, node: str, device: str, route: Route, live: list[Record], sender_time: float, arrival: float
    ) -> list[Record]:
        """Hold the values in `live`, and return its records, each preceded by the repeats that are due."""
        holds = self._holds.setdefault(node, {})
        if device not in holds:
            holds[device] = route, SampleHold(self.step, sender_time, arrival)
        _, hold = holds[device]
        records = []
        for record in live:
            records += [*hold.add_record(record, arrival), record]
        hold.synchronize_clock(sender_time, arrival)
        self._next_deadline = min(self._next_deadline, hold.get_next_deadline())
        return records

    def _register_birth(self, node: str, device: str, birth: BirthCertificate) -> None:
        """Replace a device's birth or, for a node, the births of the node and all its devices."""
        replaced = [old for name, old in self._births.get(node, {}).items() if name == device or not device]
        birth_count = self._birth_count + 1 - len(replaced)
        metric_count = self._metric_count + birth.metric_count - sum(old.metric_count for old in replaced)
        if birth_count > MAX_BIRTHS or metric_count > MAX_METRICS:
            limits = f"{MAX_BIRTHS} nodes and devices, or {MAX_METRICS} metrics"
            raise BadMessage("too_large", f"the births declare more than {limits}; narrow the topic")
        self._discard_births(node, device)
        self._births.setdefault(node, {})[device] = birth
        self._birth_count, self._metric_count = birth_count, metric_count
        self._is_state_dirty = True
        if not device:
            self._verified_nodes.add(node)

    def _discard_births(self, node: str, device: str = "") -> None:
        """Discard the birth and held values of `device` or, if it is "", of the node and all its devices."""
        births = self._births.get(node, {})
        for name in [device] if device else list(births):
            self._holds.get(node, {}).pop(name, None)
            if birth := births.pop(name, None):
                self._birth_count -= 1
                self._metric_count -= birth.metric_count
                self._is_state_dirty = True
        if not births and self._births.pop(node, None) is not None:
            self._holds.pop(node, None)
            self._positions.pop(node, None)
            self._verified_nodes.discard(node)

    def _discard_aliases(self, node: str) -> None:
        self._holds.pop(node, None)
        for birth in self._births.get(node, {}).values():
            self._is_state_dirty |= bool(birth.names_by_alias)
            birth.names_by_alias.clear()

    def _handle_node_death(self, node: str, message: Any) -> None:
        birth, bd_seq = self._births.get(node, {}).get(""), metrics.find_bd_seq(message)
        age = 0 if not birth or birth.bd_seq is None or bd_seq is None else (birth.bd_seq - bd_seq) % _SEQUENCE_MODULUS
        # The broker may publish the will of an old connection after the new connection's birth.
        if not 0 < age <= (_SEQUENCE_MODULUS // 2 if node in self._verified_nodes else 1):
            self._discard_births(node)

    def _check_sequence(self, node: str, message: Any, arrival: float) -> None:
        """After a sequence gap, drop the held values and, if the sequence has restarted, the aliases."""
        previous = self._positions.get(node)
        if previous is None:
            self._request_rebirth(node, arrival)
            if (birth := self._births.get(node, {}).get("")) and birth.last_position:
                previous, birth.last_position, self._is_state_dirty = birth.last_position, None, True
        if previous and self._can_detect_gaps and message.HasField("seq"):
            previous_seq, previous_timestamp = previous
            if (gap := (message.seq - previous_seq) % _SEQUENCE_MODULUS) > 1:
                self._request_rebirth(node, arrival)
                self._holds.pop(node, None)
                self._verified_nodes.discard(node)
                is_reordered = 0 < message.timestamp <= previous_timestamp
                if message.seq < previous_seq and gap > _MAX_WRAPPED_GAP and not is_reordered:
                    self._discard_aliases(node)

    def _request_rebirth(self, node: str, now: float) -> None:
        """Queue a rebirth command, if `payload.rebirth` allows it and the node's rate limit has expired."""
        last_request_time = self._rebirth_request_times.get(node, -math.inf)
        if not self.settings.rebirth or abs(now - last_request_time) < REBIRTH_INTERVAL_S:
            return
        if len(self._rebirth_request_times) >= MAX_BIRTHS:
            self._rebirth_request_times.clear()
            self._pending_requests.clear()
        self._rebirth_request_times[node] = now
        command = Payload(timestamp=round(now * 1000))
        command.metrics.add(
            name=b"Node Control/Rebirth", timestamp=command.timestamp, datatype=BOOLEAN_TYPE, boolean_value=True
        )
        group, node_id = node.split("/")
        self._pending_requests[f"{NAMESPACE}/{group}/NCMD/{node_id}"] = command.SerializeToString()


def _expand_topic_levels(pattern: TopicPattern) -> list[str]:
    """Return the levels to subscribe to. The message type becomes +, as births and deaths are always needed."""
    levels = pattern.levels
    if levels[-1] == "#":
        levels = levels[:-1]
        levels += ["+"] * (_DEVICE_TOPIC_DEPTH - len(levels))
    if len(levels) not in (_NODE_TOPIC_DEPTH, _DEVICE_TOPIC_DEPTH) or levels[0] != NAMESPACE or "{asset}" in levels[2]:
        raise ValueError(f'write a Sparkplug topic as "{NAMESPACE}/GROUP/+/NODE/{{asset}}", or "{NAMESPACE}/GROUP/#"')
    return [*levels[:2], "+", *levels[3:]]
