"""Data tables from Campbell Scientific loggers, as CSIJSON or GeoJSON."""

from typing import Any

from msgspec import Struct, field

from streamer.core.errors import BadMessage
from streamer.inputs.payloads.formats.base import PayloadFormat, Record, Route
from streamer.inputs.payloads.formats.documents import convert_document, parse_json


class _Field(Struct):
    name: str
    units: str = ""


class _Environment(Struct):
    station_name: str | int = ""
    table_name: str = ""


class _Head(Struct):
    fields: list[_Field]
    environment: _Environment = field(default_factory=_Environment)


class _Row(Struct):
    time: Any
    values: list[Any] = field(name="vals")


class _CsiJson(Struct):
    head: _Head
    data: list[_Row]


class _GeoJsonProperties(Struct):
    field_names: list[str] = field(name="observationNames")
    observations: dict[str, list[Any]]  # by timestamp
    logger_id: str = field(default="", name="loggerID")


class CampbellFormat(PayloadFormat):
    """The station name, or the logger id, is the asset."""

    def parse_records(self, topic: str, route: Route, payload: bytes, arrival: float) -> list[Record]:
        table = _parse_table(parse_json(payload))
        units, environment = {column.name: column.units for column in table.head.fields}, table.head.environment
        names = [column.name for column in table.head.fields]
        if any(len(row.values) != len(names) for row in table.data):
            raise BadMessage("shape", f"a record does not have one value for each of the table's {len(names)} fields")
        station, records = environment.station_name, []
        for row in table.data:
            fields, time = dict(zip(names, row.values, strict=True)), self.timestamps.parse_timestamp(row.time, arrival)
            records.append(Record(fields, time, station or None, units, sender=(str(station), environment.table_name)))
        return records


def _parse_table(document: Any) -> _CsiJson:
    if type(document) is dict and (properties := document.get("properties") or document.get("Properties")):
        feature = convert_document(properties, _GeoJsonProperties, "Campbell's GeoJSON")
        head = _Head([_Field(name) for name in feature.field_names], _Environment(feature.logger_id))
        return _CsiJson(head, [_Row(time, values) for time, values in feature.observations.items()])
    return convert_document(document, _CsiJson, "Campbell's CSIJSON")
