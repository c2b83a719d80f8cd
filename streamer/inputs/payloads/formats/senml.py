"""SenML in JSON (RFC 8428)."""

from typing import Any

from msgspec import Struct, field

from streamer.core.errors import BadMessage
from streamer.inputs.payloads.formats.base import PayloadFormat, Record, Route
from streamer.inputs.payloads.formats.documents import convert_document, parse_json
from streamer.inputs.payloads.rules import MAX_NAME_LENGTH

_MIN_ABSOLUTE_TIME = 2**28  # smaller times are relative to the present
_VERSIONS = (*range(11), 26)  # RFC 8428 is version 10, and RFC 9100 adds 16 for secondary units


class _Entry(Struct):
    base_name: str | None = field(default=None, name="bn")
    base_time: float | None = field(default=None, name="bt")
    base_unit: str | None = field(default=None, name="bu")
    base_value: float | None = field(default=None, name="bv")
    version: int = field(default=10, name="bver")
    name: str = field(default="", name="n")
    time: float = field(default=0, name="t")
    unit: str | None = field(default=None, name="u")
    value: float | None = field(default=None, name="v")
    boolean_value: bool | None = field(default=None, name="vb")
    string_value: str | None = field(default=None, name="vs")

    def resolve_value(self, base_value: float) -> float | str | None:
        if self.value is not None:
            return base_value + self.value
        return self.string_value if self.boolean_value is None else self.boolean_value


class SenmlFormat(PayloadFormat):
    """A field name is the base name plus the entry's name. The part before its last : or / is the asset."""

    def strip_device_prefix(self, name: str) -> str:
        return _split_device_prefix(name)[1]

    def parse_records(self, topic: str, route: Route, payload: bytes, arrival: float) -> list[Record]:
        pack = parse_json(payload)
        entries = convert_document(pack, list[_Entry], "a SenML pack")
        if b'_"' in payload:
            _reject_mandatory_extensions(pack)
        base_name, base_time, base_unit, base_value = "", 0.0, "", 0.0
        records = []
        for entry in entries:
            if entry.version not in _VERSIONS:
                raise BadMessage("shape", f"SenML version {entry.version} is not supported")
            base_name = base_name if entry.base_name is None else entry.base_name
            base_time = base_time if entry.base_time is None else entry.base_time
            base_unit = base_unit if entry.base_unit is None else entry.base_unit
            base_value = base_value if entry.base_value is None else entry.base_value
            if len(base_name) > MAX_NAME_LENGTH:
                raise BadMessage("shape", f"the base name is longer than {MAX_NAME_LENGTH} characters")
            value = entry.resolve_value(base_value)
            if value is None and not entry.name:
                continue  # the entry only sets base fields
            name = base_name + entry.name
            if base_name and not self.is_field_mapped(name):  # the base name may end in another separator, or none
                separated_name = f"{base_name.rstrip('_-.')}:{entry.name}"
                name = separated_name if base_name[-1] not in ":/" and self.is_field_mapped(separated_name) else name
            time = self._resolve_time(base_time + entry.time, arrival)
            unit = "" if type(value) is bool else base_unit if entry.unit is None else entry.unit
            device, _ = _split_device_prefix(name)
            records.append(Record({name: value}, time, device or None, {name: unit}))
        return records

    def _resolve_time(self, time: float, arrival: float) -> float | None:
        if not time:
            return None
        return self.timestamps.convert_seconds(arrival + time if time < _MIN_ABSOLUTE_TIME else time)


def _reject_mandatory_extensions(pack: list[dict[str, Any]]) -> None:
    """The RFC reserves a trailing underscore for fields that a receiver must understand."""
    if extensions := [key for entry in pack for key in entry if key.endswith("_")]:
        raise BadMessage("shape", f"the pack needs the SenML extension {extensions[0]!r:.60}, which is not supported")


def _split_device_prefix(name: str) -> tuple[str, str]:
    separator_index = max(name.rfind(":"), name.rfind("/"))
    return name[: max(separator_index, 0)], name[separator_index + 1 :]
