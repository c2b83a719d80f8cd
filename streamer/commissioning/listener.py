"""A passive broker subscription: a random client id, no persistent session, and nothing published."""

import logging
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import NamedTuple

from paho.mqtt.client import MQTTMessage
from paho.mqtt.reasoncodes import ReasonCode

from streamer.config.sections import MqttSettings
from streamer.core.errors import UserError
from streamer.mqtt.client import merge_overlapping_filters
from streamer.mqtt.session import open_session

log = logging.getLogger(__name__)

RESPONSE_TIMEOUT_S = 10
_POLL_INTERVAL_S = 0.1


class ReceivedMessage(NamedTuple):
    topic: str
    payload: bytes
    arrival: float  # seconds since the epoch
    retained: bool


def iter_messages(settings: MqttSettings, filters: list[str], duration_s: float) -> Iterator[ReceivedMessage]:
    """Yield the messages that arrive within `duration_s` of subscribing, or until Ctrl-C.

    The daemon's own output, under `settings.prefix`, is skipped. Raises UserError if the broker fails or refuses.
    """
    with suppress(KeyboardInterrupt), closing(_Listener(settings)) as listener:
        for topic_filter in merge_overlapping_filters(filters):
            listener.subscribe(topic_filter)
        yield from listener.receive_messages(duration_s)


class _Listener:
    """A paho client with blocking calls, driven from the calling thread."""

    def __init__(self, settings: MqttSettings) -> None:
        self.address = settings.address
        self._settings = settings
        self._received: list[ReceivedMessage] = []
        self._reason_codes: list[ReasonCode] = []  # from the SUBACK that is being waited for
        session = open_session(settings)
        for limitation in session.describe_limitations(settings):
            log.warning(limitation)
        self._client = session.client
        self._client.on_subscribe = lambda _client, _data, _id, codes, _properties: self._reason_codes.extend(codes)
        self._client.on_message = self._on_message

    def subscribe(self, topic_filter: str) -> None:
        self._client.subscribe(topic_filter)
        deadline = time.monotonic() + RESPONSE_TIMEOUT_S
        while not self._reason_codes:
            if (self._client.loop(_POLL_INTERVAL_S) or time.monotonic() > deadline) and not self._reason_codes:
                raise UserError(f"the broker at {self.address} does not answer the subscription to {topic_filter}")
        if (code := self._reason_codes.pop()).is_failure:
            hint = "narrow it, or check the ACL"
            raise UserError(f"the broker refused the subscription to {topic_filter} ({code}); {hint}")

    def receive_messages(self, duration_s: float) -> Iterator[ReceivedMessage]:
        deadline = time.monotonic() + duration_s
        while time.monotonic() < deadline:
            error_code = self._client.loop(_POLL_INTERVAL_S)
            yield from self._received
            self._received.clear()
            if error_code:
                raise UserError(f"the broker at {self.address} closed the connection; see its log")

    def close(self) -> None:
        self._client.disconnect()

    def _on_message(self, _client: object, _data: object, message: MQTTMessage) -> None:
        if not message.topic.startswith(f"{self._settings.prefix}/"):
            payload, retained = bytes(message.payload), bool(message.retain)
            self._received.append(ReceivedMessage(message.topic, payload, time.time(), retained))
