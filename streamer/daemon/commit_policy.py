"""Decides when messages that caused no forecast are committed, and so acknowledged.

Each commit costs the flash several pages, so slow traffic waits. But a broker stops sending when too many messages are
unacknowledged, and that limit is not announced.
"""

from streamer.storage.writer import COMMIT_DELAY_S

SAFE_MESSAGE_COUNT = 10  # half of the smallest limit in common use
MQTT_5_MESSAGE_COUNT = 30  # our Receive Maximum lifts that limit, though some brokers still stop at 32
PAUSE_S = 2.0


class CommitPolicy:
    """Times are monotonic seconds."""

    def __init__(self) -> None:
        self.uses_mqtt_5 = False
        self._message_count = 0
        self._first_time = self._last_time = 0.0

    def add_messages(self, count: int, now: float, has_forecasts: bool) -> bool:
        """Count a batch, and return whether to commit now."""
        if not self._message_count or now - self._first_time > COMMIT_DELAY_S:
            self._message_count, self._first_time = 0, now
        self._message_count += count
        self._last_time = now
        is_slow = self.uses_mqtt_5 and now - self._first_time > PAUSE_S
        is_due = has_forecasts or self._message_count >= (MQTT_5_MESSAGE_COUNT if is_slow else SAFE_MESSAGE_COUNT)
        if is_due:
            self._message_count = 0
        return is_due

    def detect_stall(self, now: float) -> bool:
        """Return whether to commit now, because the broker may be waiting for acknowledgements."""
        is_due = self._message_count >= SAFE_MESSAGE_COUNT and now - self._last_time >= PAUSE_S
        if is_due:
            self._message_count = 0
        return is_due
