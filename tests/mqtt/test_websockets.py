"""MQTT over WebSockets, against Mosquitto, and the framing against a `websockets` server."""

import asyncio
import socket
import threading
from contextlib import contextmanager

import pytest
from websockets.sync.server import serve

from streamer.cli import main
from streamer.config.sections import MqttSettings
from streamer.core.errors import UserError
from streamer.mqtt.publisher import Publisher
from streamer.mqtt.websocket import WebSocketStream
from tests.mqtt.connections import open_connection, publish_payloads, wait_for
from tests.support.brokers import Client, Mosquitto, find_free_port, is_listening, wait_until


@pytest.fixture
def broker(program, tmp_path):
    """Mosquitto with a TCP listener on `port` and a WebSocket listener on `websocket_port`."""
    port = find_free_port()
    settings = f"allow_anonymous true\nlistener {port} 127.0.0.1\nprotocol websockets\nsocket_domain ipv4"
    with Mosquitto(program("mosquitto"), tmp_path, settings) as broker:
        wait_until(lambda: is_listening(port))
        broker.websocket_port = port
        yield broker


@contextmanager
def open_stream(handle_connection):
    with serve(handle_connection, "127.0.0.1", 0, subprotocols=["mqtt"], max_size=None) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with socket.create_connection(address := server.socket.getsockname(), timeout=30) as sock:
            yield WebSocketStream(sock, *address, "/mqtt")


def receive_bytes(stream, byte_count):
    received = b""
    while len(received) < byte_count:
        try:
            received += stream.recv(byte_count - len(received))
        except BlockingIOError:  # only a control frame or part of a frame has arrived
            continue
    return received


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_backlog_and_large_messages_are_delivered_in_order(broker, protocol):
    settings = MqttSettings(port=broker.websocket_port, transport="websockets", protocol=protocol)
    payloads = [b"%d" % index for index in range(15)] + [b"x" * 20_000]

    async def exchange_messages(client):
        async with open_connection(settings):
            pass
        publish_payloads(settings, *payloads)
        async with open_connection(settings) as (connection, messages):
            await wait_for(lambda: len(messages) == len(payloads))
            for message in messages:
                connection.publish("out", message.payload)
            connection.flush()
            await wait_for(lambda: len(client.messages) == len(payloads))

    with Client(broker.port, "out") as client:
        asyncio.run(exchange_messages(client))
    assert [message.payload for message in client.messages] == payloads


def test_discover_connects_and_drafts_the_transport(broker, capsys):
    with Publisher(MqttSettings(port=broker.port)) as publisher:
        publisher.send("sensors/wt1", b'{"wind_speed": 7.5, "wind_direction": 200}', retain=True)
    main(["discover", "--port", str(broker.websocket_port), "--transport", "websockets", "--listen", "1s"])
    assert 'transport = "websockets"' in capsys.readouterr().out


def test_wrong_transport_is_reported(broker):
    with pytest.raises(UserError, match=r"WebSocket handshake failed|reset"):
        Publisher(MqttSettings(port=broker.port, transport="websockets"))


def test_frames_are_a_byte_stream_and_pings_are_answered():
    def handle_connection(connection):
        connection.send([b"ab", b"cd"])  # one fragmented message
        connection.send(b"ponged" if connection.ping().wait(30) else b"silent")

    with open_stream(handle_connection) as stream:
        assert receive_bytes(stream, 1) == b"a"
        assert stream.pending() >= 1
        assert receive_bytes(stream, 9) == b"bcdponged"


def test_interrupted_send_is_not_duplicated():
    payload, received = b"x" * 8_000_000, []

    def try_send(stream, data):
        try:
            return stream.send(data)
        except BlockingIOError:
            return 0

    with open_stream(lambda connection: received.extend([connection.recv(), connection.recv()])) as stream:
        stream.setblocking(False)
        for data in (payload, b"next"):
            wait_until(lambda data=data: try_send(stream, data))
        assert wait_until(lambda: received) == [payload, b"next"]
