"""Detection of a topic's payload format, field names, message interval and clock offset."""

import re
import statistics
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from streamer.commissioning.json_layout import infer_json_settings, is_numeric, iter_numeric_fields
from streamer.commissioning.sampling import SPARKPLUG_NAMESPACE, TopicSample
from streamer.core.errors import BadMessage
from streamer.inputs.payloads.decoder import create_format
from streamer.inputs.payloads.formats.base import Record
from streamer.inputs.payloads.formats.documents import as_list, parse_json
from streamer.inputs.payloads.formats.generic_json import TIME_KEYS, JsonFormat
from streamer.inputs.payloads.formats.registry import FORMATS
from streamer.inputs.payloads.settings import PayloadSettings
from streamer.inputs.payloads.topics import TopicPattern

_MAX_FIELDS = 2000
_PARSING_STEP_S = 60  # formats require a step, but it affects only held values, which are ignored here


@dataclass
class TopicProfile:
    """What the sample of one topic, or of one Sparkplug node, reveals."""

    topic: str
    sample: TopicSample
    payload_settings: dict[str, Any]  # a `payload` table that exposes the fields
    fields: dict[str, Any] = field(default_factory=dict)  # an example value for each name
    times: list[float] = field(default_factory=list)
    clock_offsets_s: list[float] = field(default_factory=list)  # timestamp minus arrival time
    error: str = ""

    @property
    def format_name(self) -> str:
        return str(self.payload_settings["format"])

    @property
    def clock_offset_s(self) -> float | None:
        return statistics.median(self.clock_offsets_s) if self.clock_offsets_s else None

    @property
    def interval_s(self) -> float | None:
        """The median time between readings."""
        intervals = [later - earlier for earlier, later in pairwise(sorted(set(self.times)))]
        return statistics.median(intervals) if intervals else None

    @property
    def is_named_by_topic(self) -> bool:
        """Whether each message has a single value, whose name is the topic's last level."""
        return self.format_name == "number" or self.has_unnamed_json_value

    @property
    def has_unnamed_json_value(self) -> bool:
        return "value" in self.payload_settings and "name" not in self.payload_settings


def profile_topics(samples: dict[str, TopicSample]) -> list[TopicProfile]:
    return [_profile_topic(topic, sample) for topic, sample in sorted(samples.items())]


def _profile_topic(topic: str, sample: TopicSample) -> TopicProfile:
    """Profile `sample` with the first candidate format that finds a numeric field in it."""
    error = "no format can parse it"
    for payload_settings in _iter_candidate_settings(topic, sample.messages[-1].payload):
        profile = TopicProfile(topic, sample, payload_settings)
        try:
            _parse_sample(profile)
        except ValueError:  # a key in the message is not a valid setting value
            continue
        if profile.fields or profile.format_name == "sparkplug":
            return profile
        error = profile.error or "it contains no numbers"
    return TopicProfile(topic, sample, {"format": "unknown"}, error=error)


def _iter_candidate_settings(topic: str, payload: bytes) -> Iterator[dict[str, Any]]:
    """Yield the `payload` tables that may parse `payload`, most specific first."""
    if topic.startswith(f"{SPARKPLUG_NAMESPACE}/"):
        yield {"format": "sparkplug"}
        return
    try:
        document = parse_json(payload)
    except BadMessage:
        document = None
    first_item = next(iter(as_list(document)), None)
    if type(first_item) is not dict:
        yield from ({"format": "influx"}, {"format": "number"})
        return
    for name, spec in FORMATS.items():
        if any(key in first_item for key in spec.signature_keys):
            yield {"format": name}
    yield infer_json_settings(document)


def _parse_sample(profile: TopicProfile) -> None:
    """Fill in the fields, times and error of `profile` by parsing its sample."""
    settings = PayloadSettings.model_validate(profile.payload_settings)
    payload_format = create_format(_make_parsing_pattern(profile), settings, _PARSING_STEP_S)
    has_nested_fields = isinstance(payload_format, JsonFormat) and not settings.value
    for topic, payload, arrival, retained in profile.sample.messages:
        try:
            route = payload_format.resolve_route(topic)
            records = payload_format.parse_records(topic, route, payload, arrival) if route else []
        except BadMessage as error:
            profile.error = str(error)
            continue
        for record in records:
            if len(profile.fields) < _MAX_FIELDS:
                profile.fields |= _extract_numeric_fields(record, has_nested_fields, settings.time)
        if not retained:
            timestamps = [record.time for record in records if record.time is not None and not record.held]
            profile.times += timestamps or [arrival]
            if timestamps:
                profile.clock_offsets_s.append(max(timestamps) - arrival)


def _make_parsing_pattern(profile: TopicProfile) -> TopicPattern:
    if profile.format_name == "sparkplug":
        return TopicPattern(f"{SPARKPLUG_NAMESPACE}/#")
    if profile.has_unnamed_json_value:
        parent, separator, _ = profile.topic.rpartition("/")
        return TopicPattern(re.sub(r"[^/]+", "+", parent) + separator + "{signal}")
    return TopicPattern("#")


def _extract_numeric_fields(record: Record, has_nested_fields: bool, time_path: str | None) -> dict[str, Any]:
    fields = iter_numeric_fields(record.fields) if has_nested_fields else record.fields.items()
    return {name: value for name, value in fields if is_numeric(value) and name not in (*TIME_KEYS, time_path)}
