"""One group's MQTT messages into pipeline events."""

import logging
import zlib
from collections.abc import Sequence
from itertools import groupby

from streamer.config.groups import GroupSettings
from streamer.core.cache import BoundedCache
from streamer.core.errors import BadMessage
from streamer.core.logs import RateLimitedLogger
from streamer.core.quality import Quality
from streamer.core.signals import Reading
from streamer.daemon.advance_reader import AdvanceReader
from streamer.monitoring.status import GroupStatistics
from streamer.mqtt.message import Message
from streamer.pipeline.events import AdvanceEvent, ReadingsReceived
from streamer.pipeline.pipeline import Pipeline

log = logging.getLogger(__name__)


class MessageReader:
    def __init__(self, group_name: str, settings: GroupSettings, statistics: GroupStatistics) -> None:
        self.decoder = settings.make_decoder()
        self._group_name, self._statistics = group_name, statistics
        self._total_names = set(filter(settings.is_asset_served, settings.total_names))
        self._is_served: BoundedCache[bool] | None = None
        if settings.assets or self._total_names:
            self._is_served = BoundedCache(
                lambda name: settings.is_asset_served(name) and name not in self._total_names
            )
        self._advance_reader = AdvanceReader(settings) if settings.advance_topics else None
        self._log_rate_limited = RateLimitedLogger(log)

    def read_messages(
        self, messages: list[Message], now: float, is_backlog: bool, pipeline: Pipeline
    ) -> Sequence[ReadingsReceived | AdvanceEvent]:
        """Decode the messages on this group's topics, in order."""
        if (reader := self._advance_reader) is None:
            return self._read_readings(messages, now, is_backlog, pipeline)
        events: list[ReadingsReceived | AdvanceEvent] = []
        for is_advance, batch in groupby(messages, lambda message: reader.matches_topic(message.topic)):
            if not is_advance:
                events += self._read_readings(list(batch), now, is_backlog, pipeline)
                continue
            for message in batch:
                self._statistics.message_count += 1
                try:
                    events += filter(None, [reader.read_message(message, now, pipeline)])
                except Exception as error:  # no message may stop the others
                    self._report_bad_message(message, error)
        return events

    def _read_readings(
        self, messages: list[Message], now: float, is_backlog: bool, pipeline: Pipeline
    ) -> list[ReadingsReceived]:
        """Consecutive messages with the same delivery flag share an event."""
        live_flag = Quality.CLOCK.value if is_backlog else 0
        events = [ReadingsReceived(now, live_flag, [])]
        matches_topic, decode = self.decoder.matches_topic, self.decoder.decode
        for message in messages:
            if not matches_topic(message.topic):
                continue
            self._statistics.message_count += 1
            try:
                readings = decode(message.topic, message.payload, now)
            except Exception as error:  # no message may stop the others
                self._report_bad_message(message, error)
                continue
            if not readings:
                continue
            if self._total_names:
                self._report_total_readings(message, readings)
            delivery_flag = Quality.RETAINED.value if message.retained else live_flag
            if delivery_flag != events[-1].delivery_flag:
                events.append(ReadingsReceived(now, delivery_flag, []))
            if not readings[-1].stamped and message.packet_id:
                # Without a timestamp, only the packet shows that this is a redelivery of a stored message.
                checksum = zlib.crc32(message.payload, zlib.crc32(message.topic.encode()))
                if message.redelivered and pipeline.receipts.checksums.get(message.packet_id) == checksum:
                    pipeline.engine.resampler.rejected[Quality.DUPLICATE.value] += len(readings)
                    continue
                events[-1].receipts.append((message.packet_id, checksum))
            events[-1].readings += readings
        return self._filter_assets(events)

    def read_held_values(self, now: float) -> list[ReadingsReceived]:
        """Repeat the values that are reported by exception, for the slots that have ended by `now`."""
        return self._filter_assets([ReadingsReceived(now, 0, self.decoder.emit_held_readings(now))])

    def _filter_assets(self, events: list[ReadingsReceived]) -> list[ReadingsReceived]:
        if (is_served := self._is_served) is not None:
            for event in events:
                event.readings = [reading for reading in event.readings if is_served[reading.asset]]
        return [event for event in events if event.readings]

    def _report_total_readings(self, message: Message, readings: list[Reading]) -> None:
        """`_filter_assets` drops the readings of a total, and keeps the message's other readings."""
        if names := self._total_names.intersection(reading.asset for reading in readings):
            detail = f"{min(names)} is a site's total, so its readings are ignored; give the total another name"
            self._report_bad_message(message, BadMessage("asset", detail))

    def _report_bad_message(self, message: Message, error: Exception) -> None:
        reason = error.reason if isinstance(error, BadMessage) else "internal"
        self._statistics.bad_messages[reason] += 1
        self._log_rate_limited(
            reason, "group %s: bad message on %.200r: %.500s", self._group_name, message.topic, error
        )
