"""Helpers for tests of `MqttConnection`."""

import asyncio
from contextlib import asynccontextmanager

from streamer.mqtt.connection import MqttConnection
from streamer.mqtt.publisher import Publisher
from tests.support.brokers import wait_until


async def wait_for(condition):
    return await asyncio.to_thread(wait_until, condition)


@asynccontextmanager
async def open_connection(settings, filters=("in/#",), filters_path=None):
    """Yield a subscribed connection and the list of the messages that it receives."""
    messages = []
    connection = MqttConnection(
        settings, "edge-1", list(filters), lambda batch, _: messages.extend(batch), lambda: None, filters_path
    )
    task = asyncio.create_task(connection.run())
    try:
        await wait_for(lambda: connection.subscribed)
        yield connection, messages
    finally:
        task.cancel()
        connection.close()


def publish_payloads(settings, *payloads, topic="in/a"):
    with Publisher(settings) as publisher:
        for payload in payloads:
            publisher.send(topic, payload)
