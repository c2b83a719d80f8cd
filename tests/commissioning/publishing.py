"""Publishes to a broker while a command listens to it."""

import threading
from contextlib import contextmanager

from tests.support.brokers import Client


@contextmanager
def publish_repeatedly(port, make_messages):
    """Publish the (topic, payload) pairs of `make_messages()` every 50 ms. Yield a client subscribed to #."""
    done = threading.Event()

    def publish_until_done():
        while not done.wait(0.05):
            for topic, payload in make_messages():
                client.publish(topic, payload)

    with Client(port, "#") as client:
        thread = threading.Thread(target=publish_until_done)
        thread.start()
        try:
            yield client
        finally:
            done.set()
            thread.join()
