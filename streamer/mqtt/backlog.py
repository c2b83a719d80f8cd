"""Estimates when a resumed session's backlog ends. MQTT does not mark queued messages, but they come faster."""

from collections.abc import Sequence

from streamer.mqtt.message import Message

PERIOD_S = 0.5
MIN_PERIOD_MESSAGES = 100
MAX_LIVE_MESSAGES_PER_TOPIC = 6  # in one period
MAX_BACKLOG_DURATION_S = 600


class BacklogDetector:
    """A backlog lasts while each period has a full batch, or many messages that repeat their topics.

    Times are monotonic seconds.
    """

    def __init__(self) -> None:
        self._deadline = self._max_deadline = 0.0
        self._message_count = 0
        self._topics: set[str] = set()

    def start_backlog(self, now: float) -> None:
        self._max_deadline = now + MAX_BACKLOG_DURATION_S
        self._extend_backlog(now)

    def is_receiving_backlog(self, now: float) -> bool:
        return now < self._deadline

    def add_batch(self, messages: Sequence[Message], is_full: bool, read_time: float, now: float) -> None:
        """Count `messages`, which were read at `read_time` and have been handled by `now`."""
        if read_time >= self._deadline:
            return
        self._message_count += len(messages)
        self._topics.update(message.topic for message in messages)
        if is_full or self._message_count > max(MIN_PERIOD_MESSAGES, MAX_LIVE_MESSAGES_PER_TOPIC * len(self._topics)):
            self._extend_backlog(now)

    def _extend_backlog(self, now: float) -> None:
        self._deadline, self._message_count, self._topics = min(now + PERIOD_S, self._max_deadline), 0, set()
