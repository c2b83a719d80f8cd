"""The CONNECT handshake that the daemon and every command share, and the limits that the broker declares in it."""

import logging
import secrets
import selectors
import time
from dataclasses import dataclass
from typing import Any, NamedTuple

import paho.mqtt.client as mqtt
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from streamer.config.sections import MqttSettings
from streamer.core.errors import UserError
from streamer.core.times import format_duration
from streamer.inputs.payloads.decoder import MAX_PAYLOAD_BYTES
from streamer.mqtt.client import BatchingClient, has_buffered_bytes, make_client, uses_mqtt_5

log = logging.getLogger(__name__)

MQTT_5_CONNACK_TIMEOUT_S = 5  # some brokers that lack MQTT 5 never answer its CONNECT
RECEIVE_MAXIMUM = 65535  # Mosquitto's default of 20 would throttle a client that acknowledges after group commits
_MAX_PACKET_BYTES = 1 << 28
_MAX_PUBLISH_HEADER_BYTES = 10
_WILL_REFUSALS = ("Retain not supported", "QoS not supported")


class LoginRefusedError(UserError):
    """The broker answered CONNECT with a failure that no fallback avoids."""


class Will(NamedTuple):
    topic: str
    payload: bytes
    qos: int = 1
    retain: bool = True


class _Connack(NamedTuple):
    flags: mqtt.ConnectFlags
    reason: ReasonCode
    properties: Properties | None


@dataclass(frozen=True)
class Session:
    """An accepted connection. The limits default to the protocol's, as a 3.1.1 broker declares none."""

    client: BatchingClient
    is_resumed: bool
    max_qos: int
    is_retain_available: bool
    max_packet_bytes: int
    receive_maximum: int
    expiry_s: float | None  # set if the broker overrides the session expiry interval

    def accepts_packet(self, topic: str, payload: bytes) -> bool:
        return len(topic.encode()) + len(payload) + _MAX_PUBLISH_HEADER_BYTES <= self.max_packet_bytes

    def describe_limitations(self, settings: MqttSettings) -> list[str]:
        """Return a sentence for each limit of the broker that weakens a delivery guarantee."""
        limitations = []
        if not self.max_qos:
            limitations.append("the broker supports only QoS 0, so readings are lost while the daemon is down")
        if not self.is_retain_available:
            limitations.append("the broker retains no message, so a new subscriber does not receive the status")
        if self.expiry_s is not None and self.expiry_s < int(settings.session_expiry):
            expiry = format_duration(self.expiry_s)
            limitations.append(f"the broker keeps readings for {expiry}, which is less than mqtt.session_expiry")
        return limitations


def open_session(settings: MqttSettings, client_id: str | None = None, will: Will | None = None) -> Session:
    """Connect, and block until the broker accepts. Raise UserError if it is unreachable or refuses.

    With `client_id` the session is persistent. If the broker rejects MQTT 5 or the flags of `will`, or closes the
    connection without a reason, fall back to 3.1.1 and to weaker flags.
    """
    wills = [will, will._replace(qos=0), will._replace(qos=0, retain=False)] if will else [None]
    fallbacks = [settings.model_copy(update={"protocol": "3.1.1"})] if uses_mqtt_5(settings) else []
    for variant in (settings, *fallbacks):
        for will_variant in wills:
            client = make_client(variant, client_id or f"streamer{secrets.token_hex(6)}", persistent=bool(client_id))
            if will_variant:
                client.will_set(*will_variant)
            connack = _request_connack(client, variant, is_persistent=bool(client_id))
            if connack and not connack.reason.is_failure:
                if variant is not settings:
                    log.warning('the broker does not support MQTT 5; using 3.1.1 (set mqtt.protocol = "3.1.1")')
                return _build_session(client, connack, will_variant)
            if uses_mqtt_5(variant) and (not connack or connack.reason == "Unsupported protocol version"):
                break
            if connack and str(connack.reason) not in _WILL_REFUSALS:
                login = f"({settings.username or 'no username'}): {connack.reason}"
                raise LoginRefusedError(f"{settings.address}: the broker refused the login {login}")
    hint = "check mqtt.port, mqtt.tls, mqtt.transport and the client certificate"
    raise UserError(f"cannot connect to the broker at {settings.address}: it does not answer CONNECT; {hint}")


def _request_connack(client: mqtt.Client, settings: MqttSettings, is_persistent: bool) -> _Connack | None:
    """Send CONNECT, and read no further than CONNACK. Close the socket unless the broker accepts."""
    connacks: list[_Connack] = []
    client.on_connect = lambda _client, _userdata, *fields: connacks.append(_Connack(*fields))
    options = _build_persistence_options(settings) if is_persistent and uses_mqtt_5(settings) else {}
    try:
        client.connect(settings.host, settings.port, int(settings.keepalive), **options)
    except (OSError, ValueError) as error:
        hint = "; the embedded broker runs only with the daemon" if settings.embedded else ""
        raise UserError(f"cannot connect to the broker at {settings.address}: {error}{hint}") from None
    deadline = time.monotonic() + (MQTT_5_CONNACK_TIMEOUT_S if uses_mqtt_5(settings) else settings.keepalive)
    while not connacks and (sock := client.socket()) and time.monotonic() < deadline:
        with selectors.DefaultSelector() as selector:
            selector.register(sock, selectors.EVENT_READ)
            selector.select(0 if has_buffered_bytes(sock) else deadline - time.monotonic())
        try:
            client.loop_read()
        except Exception:  # paho raises many types for bytes that are not MQTT
            break
    client.on_connect = None
    if (not connacks or connacks[0].reason.is_failure) and (sock := client.socket()):
        sock.close()
    return connacks[0] if connacks else None


def _build_persistence_options(settings: MqttSettings) -> dict[str, Any]:
    """Return the keyword arguments of `Client.connect` for a persistent MQTT 5 session."""
    properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
    properties.SessionExpiryInterval = int(settings.session_expiry)
    properties.ReceiveMaximum = RECEIVE_MAXIMUM
    properties.MaximumPacketSize = 4 * MAX_PAYLOAD_BYTES  # above the decoder's limit, so oversize payloads are counted
    return {"clean_start": False, "properties": properties}


def _build_session(client: BatchingClient, connack: _Connack, will: Will | None) -> Session:
    properties = connack.properties
    return Session(
        client=client,
        is_resumed=connack.flags.session_present,
        max_qos=min(getattr(properties, "MaximumQoS", 1), 1),
        is_retain_available=bool(getattr(properties, "RetainAvailable", will is None or will.retain)),
        max_packet_bytes=getattr(properties, "MaximumPacketSize", _MAX_PACKET_BYTES),
        receive_maximum=getattr(properties, "ReceiveMaximum", RECEIVE_MAXIMUM),
        expiry_s=getattr(properties, "SessionExpiryInterval", None),
    )
