"""A blocking publisher for commands, at QoS 1 unless the broker supports only QoS 0."""

import logging
from collections import deque
from typing import Self

from paho.mqtt.client import Client, MQTTMessageInfo
from paho.mqtt.reasoncodes import ReasonCode

from streamer.config.sections import MqttSettings
from streamer.core.errors import UserError
from streamer.mqtt.session import open_session

log = logging.getLogger(__name__)

MAX_IN_FLIGHT_MESSAGES = 20
PUBACK_TIMEOUT_S = 30


class Publisher:
    """Connects on construction. Leaving its context waits for the remaining acknowledgements and disconnects."""

    def __init__(self, settings: MqttSettings) -> None:
        self._address = settings.address
        self._in_flight: deque[MQTTMessageInfo] = deque()
        self._failure_reason = ""
        self._session = open_session(settings)
        self._client = self._session.client
        self._client.on_publish = self._handle_puback
        self._client.loop_start()
        for limitation in self._session.describe_limitations(settings):
            log.warning(limitation)

    def send(self, topic: str, payload: bytes, retain: bool = False) -> None:
        """Publish a message, and block while the maximum number of messages is unacknowledged."""
        session = self._session
        if not session.accepts_packet(topic, payload):
            limit = f"the packet size limit of the broker at {self._address}, {session.max_packet_bytes} bytes"
            raise UserError(f"a payload of {len(payload)} bytes on {topic} exceeds {limit}")
        retain = retain and session.is_retain_available
        self._in_flight.append(self._client.publish(topic, payload, session.max_qos, retain))
        self._wait_for_acknowledgements(min(MAX_IN_FLIGHT_MESSAGES, session.receive_maximum - 1))

    def _handle_puback(
        self, _client: Client, _userdata: object, _packet_id: int, reason: ReasonCode, _properties: object
    ) -> None:
        if reason.is_failure:
            self._failure_reason = str(reason)

    def _wait_for_acknowledgements(self, max_in_flight: int) -> None:
        while len(self._in_flight) > max_in_flight:
            message = self._in_flight.popleft()
            try:
                message.wait_for_publish(PUBACK_TIMEOUT_S)
                is_acknowledged = message.is_published()
            except RuntimeError:  # paho could not send it
                is_acknowledged = False
            if self._failure_reason or not is_acknowledged:
                cause = self._failure_reason or "no acknowledgement"
                raise UserError(f"the broker at {self._address} stopped accepting messages: {cause}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *_: object) -> None:
        try:
            if exception_type is None:
                self._wait_for_acknowledgements(0)
        finally:
            self._client.disconnect()
            self._client.loop_stop()
