"""Packets keep their content and order when many share one read or one write."""

import asyncio
import random
import signal

import paho.mqtt.client as mqtt
import pytest
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from streamer.config.sections import MqttSettings
from streamer.mqtt.session import open_session
from tests.mqtt.connections import open_connection, wait_for
from tests.support.brokers import Client, wait_until


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_messages_arrive_unchanged_with_any_qos_topic_size_and_properties(mosquitto, protocol):
    generator = random.Random(0)
    properties = Properties(PacketTypes.PUBLISH)
    properties.ContentType = "application/json"
    topics, sizes = ["in/a", "in/mølle", "in/" + "x" * 300], [0, 1, 100, 70_000]
    sent = [
        (generator.choice(topics), generator.randbytes(generator.choice(sizes)), generator.randrange(2))
        for _ in range(30)
    ]

    async def receive_messages():
        async with open_connection(MqttSettings(port=mosquitto.port, protocol=protocol)) as (_, messages):
            sender = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, protocol=mqtt.MQTTv5)
            sender.connect("127.0.0.1", mosquitto.port)
            sender.loop_start()
            for topic, payload, qos in sent:
                sender.publish(topic, payload, qos, properties=generator.choice([None, properties]))
            await wait_for(lambda: len(messages) == len(sent))
            sender.disconnect()
            sender.loop_stop()
            return [(message.topic, message.payload, int(message.packet_id > 0)) for message in messages]

    assert sorted(asyncio.run(receive_messages())) == sorted(sent)


def test_packets_that_were_queued_when_the_send_buffer_filled_arrive_once_and_in_order(mosquitto):
    payloads = []

    async def publish_to_suspended_broker(subscriber):
        async with open_connection(MqttSettings(port=mosquitto.port)) as (connection, _):
            mosquitto.process.send_signal(signal.SIGSTOP)
            try:
                while connection.can_publish:
                    for _ in range(20):
                        payloads.append(b"%10000d" % len(payloads))
                        connection.publish("out", payloads[-1])
                    connection.flush()
            finally:
                mosquitto.process.send_signal(signal.SIGCONT)
            await wait_for(lambda: len(subscriber.messages) >= len(payloads))

    with Client(mosquitto.port, "out") as subscriber:
        asyncio.run(publish_to_suspended_broker(subscriber))
        assert [message.payload for message in subscriber.messages] == payloads


@pytest.mark.parametrize("has_received_packet", [True, False])
def test_an_unanswered_ping_ends_the_connection_only_if_no_other_packet_arrives(mosquitto, has_received_packet):
    client, subscription_acks = open_session(MqttSettings(port=mosquitto.port)).client, []
    client.on_subscribe = lambda *_: subscription_acks.append(True)
    client._last_bytes_received -= 2 * client.keepalive
    client._ping_t = client._last_bytes_received + 1
    client.subscribe("in/#")
    if has_received_packet:
        wait_until(lambda: client.loop_read() == mqtt.MQTT_ERR_SUCCESS and subscription_acks)
    client.loop_misc()
    assert client.is_connected() == has_received_packet
    client.disconnect()


def test_a_ping_does_not_time_out_while_reading_is_paused(mosquitto):
    async def check_keepalive_after_long_pause():
        async with open_connection(MqttSettings(port=mosquitto.port)) as (connection, _):
            connection.set_reading_paused(True)
            client = connection._client
            client._last_bytes_received -= 2 * client.keepalive
            client._ping_t = client._last_bytes_received + 1
            connection.check_keepalive()
            return connection.connected

    assert asyncio.run(check_keepalive_after_long_pause())
