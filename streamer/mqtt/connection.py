"""The daemon's broker connection: a paho client driven by the event loop and read in batches."""

import asyncio
import contextlib
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import paho.mqtt.client as mqtt
from paho.mqtt.reasoncodes import ReasonCode

from streamer.config.sections import MqttSettings
from streamer.core.errors import UserError
from streamer.core.logs import RateLimitedLogger
from streamer.mqtt.backlog import BacklogDetector
from streamer.mqtt.client import has_buffered_bytes, make_client
from streamer.mqtt.message import Message
from streamer.mqtt.session import LoginRefusedError, Session, Will, open_session
from streamer.mqtt.subscriptions import Subscriptions

log = logging.getLogger(__name__)

ONLINE_PAYLOAD = b'{"status":"online"}'
OFFLINE_PAYLOAD = b'{"status":"offline"}'
MAX_BATCH_MESSAGES = 1024
MAX_BATCH_BYTES = 1 << 20
MIN_RECONNECT_DELAY_S = 0.25
MAX_RECONNECT_DELAY_S = 10
IDLE_WARNING_INTERVAL_S = 600


class MqttConnection:
    """A persistent session with manual acknowledgement and automatic reconnection.

    Outgoing messages are never queued across connections, because late advice is worse than none.
    `on_batch` receives the messages and the `time.perf_counter()` value from before they were read.
    `filters_path` is the file in which the session's filters are recorded.
    """

    def __init__(
        self,
        settings: MqttSettings,
        client_id: str,
        filters: list[str],
        on_batch: Callable[[list[Message], float], None],
        on_disconnect: Callable[[], None],
        filters_path: Path | None = None,
    ) -> None:
        self.settings = settings
        self.client_id = client_id
        self.subscriptions = Subscriptions(filters, filters_path)
        self.is_reading_enabled = True
        self.connection_count = 0
        self.dropped_count = 0
        self._on_batch = on_batch
        self._on_disconnect = on_disconnect
        self._status_topic = f"{settings.prefix}/status/{client_id}"
        self._client = make_client(settings, client_id, persistent=True)  # fails at startup on invalid TLS files
        self._loop = asyncio.get_running_loop()
        self._log_rate_limited = RateLimitedLogger(log)
        self._socket: Any = None
        self._socket_closed = asyncio.Event()
        self._received: list[Message] = []
        self._is_write_blocked = False
        self._session: Session | None = None
        self._is_status_published = False
        self._backlog_detector = BacklogDetector()
        self._is_reading_paused = False
        self._idle_since = 0.0  # monotonic seconds

    @property
    def connected(self) -> bool:
        return self._session is not None

    @property
    def subscribed(self) -> bool:
        return self.connected and self.subscriptions.are_granted

    @property
    def is_limited(self) -> bool:
        """Whether a limit of the broker weakens a delivery guarantee."""
        limitations = self._session and self._session.describe_limitations(self.settings)
        return bool(limitations) or self.subscriptions.has_qos_0_grant

    @property
    def can_publish(self) -> bool:
        return self.connected and not self._is_write_blocked

    @property
    def is_receiving_backlog(self) -> bool:
        """Whether incoming messages may have been queued by the broker while this client was disconnected."""
        return not self.connected or self._backlog_detector.is_receiving_backlog(time.monotonic())

    async def run(self) -> None:
        """Connect, and reconnect with exponential backoff, until cancelled."""
        delay_s = MIN_RECONNECT_DELAY_S
        while True:
            if self.is_reading_enabled:
                attempt_start = time.monotonic()
                try:
                    await self._connect()
                except LoginRefusedError as error:
                    self._log_rate_limited("login", "%s", error, level=logging.ERROR)
                except UserError as error:
                    self._log_rate_limited("connect", "%s", error)
                else:
                    await self._socket_closed.wait()
                if time.monotonic() - attempt_start > MAX_RECONNECT_DELAY_S:
                    delay_s = MIN_RECONNECT_DELAY_S
                else:
                    delay_s = min(2 * delay_s, MAX_RECONNECT_DELAY_S)
            await asyncio.sleep(delay_s)

    def set_filters(self, filters: list[str]) -> None:
        """Replace the subscriptions without reconnecting. `subscribed` is false until the new ones are granted."""
        self.subscriptions.filters = filters
        if self.connected:
            self.subscriptions.send_changes(self._client)
            self.flush()

    def publish(self, topic: str, payload: bytes) -> None:
        """Queue a QoS 0 message for the next `flush`. Drop it if the socket is closed or its send buffer is full."""
        if self._session is None or self._is_write_blocked:
            self.dropped_count += 1
        elif self._session.accepts_packet(topic, payload):
            self._client.publish(topic, payload)
        else:
            self.dropped_count += 1
            message = "dropped %d bytes on %s: the broker's packet size limit is %d bytes"
            self._log_rate_limited("size", message, len(payload), topic, self._session.max_packet_bytes)

    def make_acknowledger(self, packet_ids: list[int]) -> Callable[[], None]:
        """Return a callback that acknowledges `packet_ids`, unless the connection that delivered them has ended."""
        client = self._client

        def acknowledge() -> None:
            if client is self._client and self.connected:
                for packet_id in packet_ids:
                    client.ack(packet_id, qos=1)
                self.flush()

        return acknowledge

    def flush(self) -> None:
        """Write the queued packets. If the send buffer fills, continue when the socket is writable."""
        if self._socket is None:
            return
        self._client.loop_write()
        if self._socket is None:  # the write failed
            return
        if self._client.want_write() != self._is_write_blocked:
            self._is_write_blocked = not self._is_write_blocked
            if self._is_write_blocked:
                self._loop.add_writer(self._socket, self.flush)
            else:
                self._loop.remove_writer(self._socket)

    def check_keepalive(self) -> None:
        """Send a ping if one is due, and warn if the subscriptions are idle. Call about once a second."""
        if self._socket is not None:
            if self._is_reading_paused:  # PINGRESP cannot be read
                self._client.reset_receive_timeout()
            self._client.loop_misc()
            self.flush()
        if self.subscribed and time.monotonic() - self._idle_since > IDLE_WARNING_INTERVAL_S:
            self._idle_since = time.monotonic()
            log.warning(
                "no message received on %s for %d s; check the sensors and the broker's ACL",
                self.subscriptions.filters,
                IDLE_WARNING_INTERVAL_S,
            )

    def set_reading_paused(self, is_paused: bool) -> None:
        """Leave incoming messages in the socket for a few seconds, or resume. A new connection is not paused."""
        if is_paused == self._is_reading_paused or self._socket is None or not self.is_reading_enabled:
            return
        self._is_reading_paused = is_paused
        if is_paused:
            self._loop.remove_reader(self._socket)
        else:
            self._loop.add_reader(self._socket, self._handle_readable)
            self._loop.call_soon(self._handle_readable)

    def stop_reading(self) -> None:
        """Stop reading from the socket, and do not reconnect until `is_reading_enabled` is set again."""
        self.is_reading_enabled = False
        if self._socket is not None:
            self._loop.remove_reader(self._socket)

    def close(self) -> None:
        """Publish the offline status and disconnect."""
        if self.connected:
            self._publish_status(OFFLINE_PAYLOAD)  # DISCONNECT discards the will
            self._client.disconnect()
            self._discard_unread_bytes()
            self.flush()
        self._close_socket()

    def _discard_unread_bytes(self) -> None:
        """Empty the receive buffer: closing a socket with unread data sends RST and loses the last packets."""
        with contextlib.suppress(OSError):
            while self._socket.recv(1 << 16):
                pass

    async def _connect(self) -> None:
        """Connect with a new paho client, so that no packet queued for the previous connection is sent."""
        will = Will(self._status_topic, OFFLINE_PAYLOAD)
        self._session = session = await _run_in_thread(lambda: open_session(self.settings, self.client_id, will))
        self._client = client = session.client
        client.on_socket_register_write = lambda *_: None  # defers paho's writes to `flush`
        client.on_socket_close = lambda *_: self._close_socket()
        client.on_subscribe = self._handle_suback
        client.on_unsubscribe = lambda _client, _userdata, packet_id, *_: self.subscriptions.handle_unsuback(packet_id)
        client.on_message, client.on_plain_message = self._handle_message, self._received.append
        client.on_disconnect = self._log_disconnect
        self._socket = client.socket()
        self._socket_closed.clear()
        self._is_status_published = False
        self.connection_count += 1
        self._idle_since = now = time.monotonic()
        if session.is_resumed:
            self._backlog_detector.start_backlog(now)
        self._is_reading_paused = False
        log.info("connected to %s as %s", self.settings.address, self.client_id)
        for limitation in session.describe_limitations(self.settings):
            log.warning(limitation)
        self.subscriptions.send_changes(client)
        self._loop.add_reader(self._socket, self._handle_readable)
        self.flush()
        self._loop.call_soon(self._handle_readable)  # bytes that followed CONNACK may already be buffered

    def _handle_readable(self) -> None:
        if self._socket is None or not self.is_reading_enabled or self._is_reading_paused:
            return  # this call was scheduled before reading stopped
        read_start = time.perf_counter()
        batch = self._read_batch()
        if has_buffered_bytes(self._socket):
            self._loop.call_soon(self._handle_readable)
        if batch:
            self._idle_since = time.monotonic()
            self._on_batch(batch, read_start)
            self._backlog_detector.add_batch(
                batch, len(batch) >= MAX_BATCH_MESSAGES, self._idle_since, time.monotonic()
            )
        if self._client.want_write():
            self.flush()

    def _read_batch(self) -> list[Message]:
        """Read until a read yields no message or a batch limit is reached."""
        batch = self._received
        client = self._client
        payload_bytes = 0
        try:
            while len(batch) < MAX_BATCH_MESSAGES and payload_bytes < MAX_BATCH_BYTES:
                previous_count = len(batch)
                client.loop_read()
                if len(batch) == previous_count:
                    break
                payload_bytes += len(batch[-1].payload)
        except Exception as error:
            self._log_rate_limited("packet", "cannot parse a packet from the broker (%r); reconnecting", error)
            self._close_socket()
        messages = batch.copy()
        batch.clear()
        return messages

    def _handle_message(self, _client: mqtt.Client, _userdata: object, message: mqtt.MQTTMessage) -> None:
        """Copy the fields, so that paho's message (several kB of property tables) is freed while in the CPU cache."""
        try:
            topic = message.topic
        except UnicodeDecodeError:  # a protocol violation; the empty topic matches no group
            topic = ""
        packet_id = message.mid if message.qos else 0
        self._received.append(Message(topic, bytes(message.payload), packet_id, message.retain, message.dup))

    def _handle_suback(
        self, _client: mqtt.Client, _userdata: object, packet_id: int, reasons: list[ReasonCode], _properties: object
    ) -> None:
        self.subscriptions.handle_suback(packet_id, reasons[0])
        if self.subscriptions.are_answered and not self._is_status_published:
            self._is_status_published = True
            self._publish_status(ONLINE_PAYLOAD)

    def _publish_status(self, payload: bytes) -> None:
        if self._session:
            self._client.publish(self._status_topic, payload, retain=self._session.is_retain_available)

    def _log_disconnect(
        self, _client: mqtt.Client, _userdata: object, flags: mqtt.DisconnectFlags, reason: ReasonCode, _: object
    ) -> None:
        if self.is_reading_enabled and (reason.is_failure or flags.is_disconnect_packet_from_server):
            hint = "check that no other client has this id"
            message = "the connection to the broker ended (%s); if this repeats, %s"
            self._log_rate_limited("disconnect", message, reason, hint)

    def _close_socket(self) -> None:
        if self._socket is None:
            return
        self._loop.remove_reader(self._socket)
        self._loop.remove_writer(self._socket)
        self._socket.close()
        self._socket = self._session = None
        self._is_write_blocked = False
        self.subscriptions.reset_connection()
        self._socket_closed.set()
        self._on_disconnect()


async def _run_in_thread[Result](function: Callable[[], Result]) -> Result:
    """Call `function` in a daemon thread. An executor's thread would block exit during a slow DNS lookup."""
    future: Future[Result] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name="connect", daemon=True).start()
    return await asyncio.wrap_future(future)
