"""Brokers with restrictive settings, and the subscriptions of a persistent session."""

import asyncio

import pytest

from streamer.commissioning.listener import iter_messages
from streamer.config.sections import MqttSettings
from streamer.core.errors import UserError
from streamer.mqtt import session
from streamer.mqtt.embedded_broker import run_embedded_broker
from streamer.mqtt.publisher import Publisher
from tests.mqtt.connections import open_connection, publish_payloads, wait_for
from tests.support.brokers import Client, Mosquitto, find_free_port


@pytest.fixture
def make_broker(program, tmp_path):
    return lambda settings: Mosquitto(program("mosquitto"), tmp_path / "broker", f"allow_anonymous true\n{settings}")


async def receive_payload(settings):
    """Return the payloads that a connection receives from a publisher, and the connection's `is_limited`."""
    async with open_connection(settings) as (connection, messages):
        await asyncio.to_thread(publish_payloads, settings, b"reading")
        await wait_for(lambda: messages)
        assert connection.connection_count == 1
        return [message.payload for message in messages], connection.is_limited


@pytest.mark.parametrize(
    ("broker_settings", "protocol", "warning"),
    [
        ("retain_available false", "5", "retains no message"),
        ("retain_available false", "3.1.1", "retains no message"),
        ("max_qos 0", "5", "granted in/# only QoS 0"),
        ("max_qos 0\nretain_available false", "5", "supports only QoS 0"),
    ],
)
def test_broker_limit_is_respected_and_reported(make_broker, caplog, broker_settings, protocol, warning):
    with make_broker(broker_settings) as broker:
        assert asyncio.run(receive_payload(MqttSettings(port=broker.port, protocol=protocol))) == ([b"reading"], True)
    assert warning in caplog.text


def test_default_broker_is_not_reported_as_limited(mosquitto, caplog):
    assert asyncio.run(receive_payload(MqttSettings(port=mosquitto.port))) == ([b"reading"], False)
    assert "WARNING" not in caplog.text


def test_shorter_session_expiry_is_reported():
    limited = session.Session(None, False, 1, True, 1000, 20, expiry_s=3600)
    assert "keeps readings for 1h" in limited.describe_limitations(MqttSettings())[0]
    assert not limited.describe_limitations(MqttSettings(session_expiry="1h"))


def test_oversize_packet_is_not_sent(make_broker):
    async def publish_both_sizes(settings, client):
        async with open_connection(settings) as (connection, _):
            connection.publish("out", b"x" * 500)
            connection.publish("out", b"small")
            connection.flush()
            await wait_for(lambda: client.messages)
            return connection.dropped_count, connection.connection_count

    with make_broker("max_packet_size 500") as broker, Client(broker.port, "out") as client:
        settings = MqttSettings(port=broker.port)
        assert asyncio.run(publish_both_sizes(settings, client)) == (1, 1)
        assert [message.payload for message in client.messages] == [b"small"]
        with pytest.raises(UserError, match=r"packet size limit .* 500 bytes"):
            publish_payloads(settings, b"x" * 500)


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_commands_send_a_client_id(make_broker, protocol):
    with make_broker("allow_zero_length_clientid false") as broker:
        settings = MqttSettings(port=broker.port, protocol=protocol)
        with Publisher(settings) as publisher:
            publisher.send("in/a", b"retained", retain=True)
        assert next(iter_messages(settings, ["in/#"], 30)).payload == b"retained"


def test_broker_without_mqtt_5_gets_3_1_1(monkeypatch, caplog):
    monkeypatch.setattr(session, "MQTT_5_CONNACK_TIMEOUT_S", 0.3)
    with run_embedded_broker("127.0.0.1", port := find_free_port()):
        settings = MqttSettings(port=port)
        assert asyncio.run(receive_payload(settings)) == ([b"reading"], False)
        with Publisher(settings) as publisher:
            publisher.send("other/a", b"retained", retain=True)
        assert next(iter_messages(settings, ["other/#"], 30)).payload == b"retained"
    assert "using 3.1.1" in caplog.text


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
@pytest.mark.parametrize("is_reloaded", [False, True])
def test_obsolete_filter_does_not_fill_the_queue(make_broker, tmp_path, protocol, is_reloaded):
    path = tmp_path / "subscriptions.json"

    async def change_filter(settings):
        async with open_connection(settings, ["old/#"], path) as (connection, _):
            if is_reloaded:
                connection.set_filters(["in/#"])
                assert not connection.subscribed
                await wait_for(lambda: connection.subscribed and "old" not in path.read_text())
        async with open_connection(settings, ["in/#"], path):
            await wait_for(lambda: "old" not in path.read_text())
        publish_payloads(settings, *[b"old"] * 15, topic="old/a")
        publish_payloads(settings, b"new")
        async with open_connection(settings, ["in/#"], path) as (_, messages):
            return (await wait_for(lambda: messages))[0].payload

    with make_broker("max_queued_messages 10\nmax_inflight_messages 1") as broker:
        assert asyncio.run(change_filter(MqttSettings(port=broker.port, protocol=protocol))) == b"new"
