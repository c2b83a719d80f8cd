"""Signal K delta messages."""

from typing import Any, NamedTuple

from msgspec import Struct, field

from streamer.inputs.payloads.formats.base import PayloadFormat, Record, Route
from streamer.inputs.payloads.formats.documents import convert_document, parse_json


class _Quantity(NamedTuple):
    signal: str
    unit: str


_STANDARD_PATHS = {
    "environment.wind.speedTrue": _Quantity("wind_speed", "m/s"),
    "environment.wind.directionTrue": _Quantity("wind_direction", "rad"),
    "environment.tide.heightNow": _Quantity("level", "m"),
    "environment.outside.temperature": _Quantity("temperature", "K"),
    "environment.outside.pressure": _Quantity("pressure", "Pa"),
}
# The SI units of other paths, by a word in their last segment. Speeds and lengths are already in canonical units.
_UNITS_BY_QUANTITY = dict.fromkeys(("direction", "angle", "heading"), "rad")
_UNITS_BY_QUANTITY |= {"temperature": "K", "pressure": "Pa", "power": "W"}


class _PathValue(Struct):
    path: str
    value: Any = None


class _Update(Struct):
    timestamp: Any = None
    values: list[_PathValue] = field(default_factory=list)


class _Delta(Struct):
    updates: list[_Update]
    context: str = "vessels.self"


class SignalKFormat(PayloadFormat):
    """A value's path determines both its signal and its unit."""

    allows_partial_messages = True

    def strip_device_prefix(self, name: str) -> str:
        return _STANDARD_PATHS[name].signal if name in _STANDARD_PATHS else ""

    def parse_records(self, topic: str, route: Route, payload: bytes, arrival: float) -> list[Record]:
        delta = convert_document(parse_json(payload), _Delta, "a Signal K delta")
        return [
            Record(
                {entry.path: entry.value for entry in update.values},
                self.timestamps.parse_timestamp(update.timestamp, arrival),
                units={entry.path: _infer_unit(entry.path) for entry in update.values},
                sender=(delta.context.removeprefix("vessels."),),
            )
            for update in delta.updates
        ]


def _infer_unit(path: str) -> str:
    if path in _STANDARD_PATHS:
        return _STANDARD_PATHS[path].unit
    last_segment = path.rpartition(".")[2].lower()
    return next((unit for quantity, unit in _UNITS_BY_QUANTITY.items() if quantity in last_segment), "")
