"""Construction of paho clients, and topic filter merging."""

import socket
import ssl
import time
from collections.abc import Callable
from itertools import combinations, zip_longest
from typing import Any

import paho.mqtt.client as mqtt
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode

from streamer.config.sections import MqttSettings
from streamer.core.errors import UserError
from streamer.mqtt.buffered_socket import BufferedSocket
from streamer.mqtt.message import Message
lazy from streamer.mqtt.websocket import WebSocketStream

SEND_BYTES = 1 << 15
_RETAIN_FLAG, _QOS_1_FLAG, _QOS_2_FLAG, _DUP_FLAG = 1, 2, 4, 8  # in the first byte of a PUBLISH packet


def uses_mqtt_5(settings: MqttSettings) -> bool:
    return settings.protocol == "5" and not settings.embedded


class BatchingClient(mqtt.Client):
    """Reads and writes many packets with one system call."""

    websocket_path: str | None = None
    # With manual acknowledgement, this may replace `on_message` for QoS 0 and 1 messages without properties.
    on_plain_message: Callable[[Message], None] | None = None

    def loop_misc(self) -> MQTTErrorCode:
        """Accept any packet as the answer to a ping, because PINGRESP may be queued behind a long backlog."""
        if self._last_bytes_received > self._ping_t:
            self._ping_t = 0.0
        return super().loop_misc()

    def reset_receive_timeout(self) -> None:
        """Count now as a time at which the broker sent a packet."""
        self._last_bytes_received = time.monotonic()

    def _create_socket(self) -> Any:
        self._outgoing, self._is_send_incomplete = bytearray(), False
        sock: Any = super()._create_socket()
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            stream = WebSocketStream(sock, self.host, self.port, self.websocket_path) if self.websocket_path else sock
        except OSError:
            sock.close()
            raise
        return BufferedSocket(stream)

    def _handle_publish(self) -> MQTTErrorCode:
        """Bypass paho's message object, whose property tables take longer to build than the rest of a read."""
        if self.on_plain_message and (message := self._decode_plain_message()):
            self.on_plain_message(message)
            return MQTTErrorCode.MQTT_ERR_SUCCESS
        return super()._handle_publish()

    def _decode_plain_message(self) -> Message | None:
        """Return None unless the packet is a topic, a packet id at QoS 1, no properties, and a payload."""
        flags, packet = self._in_packet["command"], bytes(self._in_packet["packet"])
        topic_end = 2 + int.from_bytes(packet[:2])
        id_end = topic_end + 2 if flags & _QOS_1_FLAG else topic_end
        empty_properties = b"\0" if self._protocol == mqtt.MQTTv5 else b""
        topic = packet[2:topic_end]
        if flags & _QOS_2_FLAG or not (topic.isascii() and packet.startswith(empty_properties, id_end)):
            return None
        payload, packet_id = packet[id_end + len(empty_properties) :], int.from_bytes(packet[topic_end:id_end])
        return Message(topic.decode(), payload, packet_id, bool(flags & _RETAIN_FLAG), bool(flags & _DUP_FLAG))

    def _sock_send(self, buf: bytes | bytearray) -> int:
        """Hold the packet `buf` while more are queued. After BlockingIOError, paho calls again with the same one."""
        if not self._is_send_incomplete:
            self._outgoing += buf
            is_last = not self.want_write() or buf[0] == mqtt.DISCONNECT
            if not is_last and len(self._outgoing) < SEND_BYTES:
                return len(buf)
        self._is_send_incomplete = True
        while self._outgoing:
            del self._outgoing[: super()._sock_send(self._outgoing)]
        self._is_send_incomplete = False
        return len(buf)


def make_client(settings: MqttSettings, client_id: str = "", persistent: bool = False) -> BatchingClient:
    """Return an unconnected client. A `persistent` one keeps its session and acknowledges messages manually."""
    if uses_mqtt_5(settings):
        client = BatchingClient(CallbackAPIVersion.VERSION2, client_id, protocol=mqtt.MQTTv5, manual_ack=persistent)
    else:
        client = BatchingClient(
            CallbackAPIVersion.VERSION2, client_id, clean_session=not persistent, manual_ack=persistent
        )
    if settings.transport == "websockets":
        client.websocket_path = settings.websocket_path
    if settings.username:
        client.username_pw_set(settings.username, settings.password.get_secret_value() if settings.password else None)
    if settings.encrypted:
        client.tls_set_context(_make_tls_context(settings))
    return client


def has_buffered_bytes(sock: Any) -> bool:
    """Return whether `sock`, which is None once closed, holds received bytes, which a selector does not report."""
    return sock is not None and sock.pending() > 0


def _make_tls_context(settings: MqttSettings) -> ssl.SSLContext:
    setting_name = "ca_file"
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # it rejects a CA without key usage, as mosquitto-tls(7) makes
        if settings.cert_file:
            setting_name = "cert_file"
            context.load_cert_chain(settings.cert_file, settings.key_file, password="")  # disables the prompt
    except OSError as error:
        fix = "use a readable PEM file" + (", with its key unencrypted" if setting_name == "cert_file" else "")
        raise UserError(f"mqtt.{setting_name} = {str(getattr(settings, setting_name))!r}: {error}; {fix}") from None
    return context


def merge_overlapping_filters(filters: list[str]) -> list[str]:
    """Return disjoint filters that match every topic that `filters` match, and possibly more.

    A broker may deliver a message once per matching subscription, so overlapping filters would duplicate readings.
    """
    filters = sorted(set(filters))
    for first, second in combinations(filters, 2):
        if merged := _merge_filter_pair(first, second):
            remaining = [topic_filter for topic_filter in filters if topic_filter not in (first, second)]
            return merge_overlapping_filters([merged, *remaining])
    return filters


def _merge_filter_pair(first: str, second: str) -> str | None:
    """Return a filter that covers both, or None if no topic matches both."""
    levels: list[str] = []
    for first_level, second_level in zip_longest(first.split("/"), second.split("/")):
        pair = (first_level, second_level)
        if "#" in pair:
            return "/".join([*levels, "#"])
        if None in pair or (first_level != second_level and "+" not in pair):
            return None
        levels.append(first_level if first_level == second_level else "+")
    return "/".join(levels)
