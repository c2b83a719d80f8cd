"""InfluxDB line protocol: measurement,tag=value field=value timestamp."""

import re
from typing import Any

from streamer.core.errors import BadMessage
from streamer.inputs.payloads.formats.base import PayloadFormat, Record, Route
from streamer.inputs.payloads.formats.documents import check_value_count, decode_text

_MEASUREMENT = r"(?:[^\\ ,\n]++|\\.)++"
_NAME = r"(?:[^\\ ,=\n]++|\\.)++"
_VALUE = r'"(?:[^"\\]++|\\[\s\S])*+"|[^ ,"\r\n]++'  # a string may contain spaces, commas and newlines
_TAG_SET = rf"(?:,{_NAME}={_NAME})*+"
_FIELD_SET = rf"{_NAME}=(?:{_VALUE})(?:,{_NAME}=(?:{_VALUE}))*+"
_TIMESTAMP = r"-?\d{1,20}+"
_POINT = rf"({_MEASUREMENT})({_TAG_SET}) ++({_FIELD_SET})(?: ++({_TIMESTAMP}))?+"
_LINE = re.compile(rf"\s*+(?:#.*+|{_POINT})[ \t\r]*+(?:\n|\Z)")
_TAG = re.compile(rf"({_NAME})=({_NAME})")
_FIELD = re.compile(rf"({_NAME})=({_VALUE})")
_ESCAPE = re.compile(r'\\([ ,="\\])')
_NODE_ID = re.compile(r"ns=\d+;[isgb]=|nsu=.+;[isgb]=|i=\d+$")
_BAD_STATUS = re.compile(r"\(0x[4-9a-fA-F]\w{7}\)")  # as Telegraf's OPC UA input writes it in the field Quality
_BOOLEANS = dict.fromkeys(("t", "T", "true", "True", "TRUE"), True)
_BOOLEANS |= dict.fromkeys(("f", "F", "false", "False", "FALSE"), False)


class InfluxFormat(PayloadFormat):
    allows_partial_messages = True  # every measurement of a host may share one topic

    def parse_records(self, topic: str, route: Route, payload: bytes, arrival: float) -> list[Record]:
        check_value_count(payload.count(b"="))
        text = decode_text(payload).rstrip()
        records, position = [], 0
        while position < len(text):
            line = _LINE.match(text, position)
            if not line:
                excerpt = text[position : position + 200].strip().partition("\n")[0][:80]
                raise BadMessage("syntax", f"{excerpt!r} is not Influx line protocol; check payload.format")
            position = line.end()
            measurement, tag_set, field_set, timestamp = line.groups()
            if field_set is None:  # a comment
                continue
            fields = {_unescape_text(name): _parse_field_value(value) for name, value in _FIELD.findall(field_set)}
            if any(map(self.is_field_mapped, fields)):
                tags = {_unescape_text(name): _unescape_text(value) for name, value in _TAG.findall(tag_set)}
                time = self.timestamps.parse_timestamp(timestamp and int(timestamp), arrival)
                records.append(make_point_record(_unescape_text(measurement), tags, fields, time, self.settings.asset))
        return records


def make_point_record(
    measurement: str, tags: dict[str, str], fields: dict[str, Any], time: float | None, asset_tag: str | None
) -> Record:
    """The asset is the value of `asset_tag`. Without one it joins the tag values, which identify a series."""
    asset = tags.get(asset_tag.removeprefix("tags.") if asset_tag else "asset")
    if asset_tag and asset is None:
        raise BadMessage("asset", f"no tag {asset_tag} among {list(tags)!s:.200}; check payload.asset")
    series_tags = {} if asset else dict(sorted(tags.items()))
    names = [value for key, value in series_tags.items() if key != "host" and not _NODE_ID.match(value)]
    context = tags | fields
    if "Quality" in context and _BAD_STATUS.search(str(context["Quality"])):
        fields = dict.fromkeys(fields)
    asset = asset or "-".join(names) or tags.get("host")
    return Record(fields, time, asset, context=context, sender=(measurement, *series_tags.values()))


def _unescape_text(text: str) -> str:
    return _ESCAPE.sub(r"\1", text) if "\\" in text else text


def _parse_field_value(text: str) -> Any:
    if text[0] == '"':
        return _unescape_text(text[1:-1])
    try:
        return int(text[:-1]) if text[-1] in "iu" else float(text)
    except ValueError:
        if text not in _BOOLEANS:
            raise BadMessage("syntax", f"{text[:60]!r} is not a value in Influx line protocol") from None
        return _BOOLEANS[text]
