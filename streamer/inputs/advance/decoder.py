"""Routes one group's weather and schedule messages by topic, and decodes them."""

from collections.abc import Callable, Collection

from streamer.core.errors import BadMessage
from streamer.core.periods import Schedule
from streamer.core.weather import ALL_ASSETS, WeatherRun
from streamer.inputs.advance.schedules import decode_schedule
from streamer.inputs.advance.weather import decode_weather_run
from streamer.inputs.payloads.topics import MAX_ASSET_LENGTH, TopicPattern


class AdvanceDecoder:
    def __init__(
        self,
        weather_topic: str | None,
        schedule_topic: str | None,
        height_m: float,
        is_asset_served: Callable[[str], bool],
        aggregate_names: Collection[str],
    ) -> None:
        """`aggregate_names` are those of sites and totals, which may have weather but no schedule."""
        self._weather_pattern = TopicPattern(weather_topic) if weather_topic else None
        self._patterns = [TopicPattern(topic) for topic in (weather_topic, schedule_topic) if topic]
        self._height_m, self._is_asset_served, self._aggregate_names = height_m, is_asset_served, aggregate_names

    def matches_topic(self, topic: str) -> bool:
        return any(pattern.match(topic) is not None for pattern in self._patterns)

    def decode(self, topic: str, payload: bytes, arrival: float) -> WeatherRun | Schedule | None:
        """Return None for a message that needs no action. Raises BadMessage."""
        location = self._find_location(topic)
        if location is None or not payload:  # an empty payload deletes a retained message
            return None
        if self._weather_pattern and self._weather_pattern.match(topic) is not None:
            return decode_weather_run(payload, location, arrival, self._height_m)
        if location in self._aggregate_names:
            raise BadMessage("shape", f"{location} is a site or its total; publish a schedule for each of its assets")
        return Schedule(location, decode_schedule(payload))

    def _find_location(self, topic: str) -> str | None:
        """Return the asset or site that `topic` names, or None if the group does not serve it."""
        placeholders = next(found for pattern in self._patterns if (found := pattern.match(topic)) is not None)
        if (name := placeholders.get("asset")) is None:
            return ALL_ASSETS
        if len(name) > MAX_ASSET_LENGTH:
            raise BadMessage("too_large", f"the asset name has {len(name)} characters; the limit is {MAX_ASSET_LENGTH}")
        return name if name in self._aggregate_names or self._is_asset_served(name) else None
