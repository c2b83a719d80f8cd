"""One group's weather and schedule messages into pipeline events."""

import zlib

from streamer.config.groups import GroupSettings
from streamer.core.errors import BadMessage
from streamer.core.weather import WeatherRun
from streamer.mqtt.message import Message
from streamer.pipeline.events import ScheduleReceived, WeatherReceived
from streamer.pipeline.pipeline import Pipeline

MAX_STORED_PERIODS = 1_000_000  # per group
RECOUNT_INTERVAL_PERIODS = 10_000  # counting visits every asset, so it is not done for each message


class AdvanceReader:
    def __init__(self, settings: GroupSettings) -> None:
        self._decoder = settings.make_advance_decoder()
        self._uncounted_period_count = RECOUNT_INTERVAL_PERIODS

    def matches_topic(self, topic: str) -> bool:
        return self._decoder.matches_topic(topic)

    def read_message(
        self, message: Message, now: float, pipeline: Pipeline
    ) -> WeatherReceived | ScheduleReceived | None:
        """Return None for a message that needs no action. Raises BadMessage."""
        checksum = zlib.crc32(message.payload, zlib.crc32(message.topic.encode()))
        # Applying a stored message again would undo the ones that came after it.
        is_repeat = (message.retained or message.redelivered) and checksum in pipeline.advance_receipts
        if is_repeat or (decoded := self._decoder.decode(message.topic, message.payload, now)) is None:
            return None
        if isinstance(decoded, WeatherRun):
            return WeatherReceived(now, decoded, checksum)
        self._check_capacity(len(decoded.periods), now, pipeline)
        return ScheduleReceived(now, decoded.asset, decoded.periods, checksum)

    def _check_capacity(self, period_count: int, now: float, pipeline: Pipeline) -> None:
        self._uncounted_period_count += period_count
        if self._uncounted_period_count >= RECOUNT_INTERVAL_PERIODS:
            if pipeline.engine.schedules.count_periods(now) + period_count > MAX_STORED_PERIODS:
                raise BadMessage(
                    "too_large", f"the group's schedules are at their limit of {MAX_STORED_PERIODS} periods"
                )
            self._uncounted_period_count = 0
