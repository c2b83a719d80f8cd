"""One bare value per message."""

from streamer.core.errors import BadMessage
from streamer.inputs.payloads.formats.base import PayloadFormat, Record, Route
from streamer.inputs.payloads.formats.documents import decode_text
from streamer.inputs.payloads.settings import PayloadSettings
from streamer.inputs.payloads.topics import TopicPattern
from streamer.inputs.units import MISSING_WORDS


class NumberFormat(PayloadFormat):
    """The field name is the topic's {signal}, or else its last level."""

    def __init__(self, pattern: TopicPattern, settings: PayloadSettings, step: float) -> None:
        super().__init__(pattern, settings, step)
        self.allows_partial_messages = "signal" in pattern.placeholders or pattern.levels[-1] in ("+", "#")
        # If exactly one signal is configured, a topic with a literal last level need not name it.
        self._default_signal = ""
        if len(settings.signals) == 1 and not self.allows_partial_messages:
            [(signal, signal_settings)] = settings.signals.items()
            self._default_signal = "" if signal_settings.source else signal

    def resolve_route(self, topic: str) -> Route | None:
        route = super().resolve_route(topic)
        if not route or route.field_name:
            return route
        default_asset = route.asset or self.pattern.derive_asset_name(topic.split("/")[:-1])
        uses_default_signal = self._default_signal and not self.is_field_mapped(topic)
        return Route(route.asset, default_asset, self._default_signal if uses_default_signal else topic)

    def strip_device_prefix(self, name: str) -> str:
        return name.rpartition("/")[2]

    def parse_records(self, topic: str, route: Route, payload: bytes, arrival: float) -> list[Record]:
        if self.allows_partial_messages and not self.is_field_mapped(route.field_name):
            return []
        return [parse_bare_value(route.field_name, payload)]


def parse_bare_value(field_name: str, payload: bytes) -> Record:
    """Parse a number, a quoted number, or a word such as "on" or "unavailable"."""
    try:
        return Record({field_name: float(payload)})
    except ValueError:
        text = decode_text(payload).strip().strip('"')
    if not text:
        raise BadMessage("syntax", "the message is empty")
    is_decimal = text.lstrip("-").replace(".", "", 1).isdigit()
    if not (is_decimal or text.isalpha() or text.lower() in MISSING_WORDS):
        raise BadMessage("syntax", f"{text[:60]!r} is not a number such as 7.5; check payload.format")
    return Record({field_name: text})
