"""Delivery guarantees of `MqttConnection` and `Publisher`, tested against Mosquitto."""

import asyncio

import pytest

from streamer.config.sections import MqttSettings
from streamer.core.errors import UserError
from streamer.mqtt.publisher import Publisher
from tests.mqtt.connections import open_connection, publish_payloads
from tests.support.brokers import Mosquitto, find_free_port, wait_until


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_only_unacknowledged_messages_are_redelivered(mosquitto, protocol):
    settings = MqttSettings(port=mosquitto.port, protocol=protocol)

    async def receive_after_reconnect():
        async with open_connection(settings) as (connection, messages):
            publish_payloads(settings, b"acknowledged", b"unacknowledged")
            await asyncio.to_thread(wait_until, lambda: len(messages) == 2)
            connection.make_acknowledger([messages[0].packet_id])()
        publish_payloads(settings, b"queued")
        async with open_connection(settings) as (_, messages):
            await asyncio.to_thread(wait_until, lambda: len(messages) >= 2)
        return [(message.payload, message.redelivered) for message in messages]

    assert asyncio.run(receive_after_reconnect()) == [(b"unacknowledged", True), (b"queued", False)]


def test_a_message_published_while_disconnected_is_dropped_and_counted(mosquitto):
    async def count_dropped_messages():
        async with open_connection(MqttSettings(port=mosquitto.port)) as (connection, _):
            connection.publish("out", b"sent")
        connection.publish("out", b"dropped")
        return connection.dropped_count

    assert asyncio.run(count_dropped_messages()) == 1


def test_the_publisher_reports_an_unreachable_broker():
    with pytest.raises(UserError, match="cannot connect to the broker"):
        Publisher(MqttSettings(port=find_free_port()))


def test_the_publisher_reports_a_refused_login(program, tmp_path):
    with (
        Mosquitto(program("mosquitto"), tmp_path, "allow_anonymous false") as broker,
        pytest.raises(UserError, match=r"refused the login .no username.: Not authorized"),
    ):
        Publisher(MqttSettings(port=broker.port))


def test_the_publisher_reports_a_rejected_message(program, tmp_path):
    (acl_path := tmp_path / "acl").write_text("topic read #\n")
    with (
        Mosquitto(program("mosquitto"), tmp_path, f"allow_anonymous true\nacl_file {acl_path}") as broker,
        pytest.raises(UserError, match="stopped accepting messages: Not authorized"),
    ):
        publish_payloads(MqttSettings(port=broker.port), b"1")
