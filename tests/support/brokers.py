"""A private Mosquitto on loopback, and an MQTT client for tests."""

import getpass
import json
import os
import shutil
import socket
import subprocess
import threading
import time

import paho.mqtt.client as mqtt

POLL_INTERVAL_S = 0.02


def find_program(name):
    return shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin")


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, timeout_s=30, description=None):
    """Poll `condition()` until its result is truthy, and return that result."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {description or condition}"
        time.sleep(POLL_INTERVAL_S)
    return result


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Mosquitto:
    """A broker process. `settings` is appended to its mosquitto.conf."""

    def __init__(self, program, directory, settings="allow_anonymous true"):
        self.program = program
        self.port = find_free_port()
        self.process = None
        directory.mkdir(exist_ok=True)
        self.config_path = directory / "mosquitto.conf"
        self.config_path.write_text(
            f"user {getpass.getuser()}\nlog_dest none\nset_tcp_nodelay true\nmax_queued_messages 1000000\n"
            f"persistence true\npersistence_location {directory}/\nlistener {self.port} 127.0.0.1\n{settings}\n"
        )

    def start(self):
        self.process = subprocess.Popen([self.program, "-c", self.config_path], stderr=subprocess.DEVNULL)
        wait_until(lambda: is_listening(self.port), description="mosquitto")

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()


class Client:
    """Publishes at QoS 1 and records the messages that match `topic`. `prepare(client)` runs before it connects."""

    def __init__(self, port, topic="streamer/#", prepare=lambda client: None):
        self.messages = []
        subscribed = threading.Event()
        self.client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        self.client.max_inflight_messages = 0
        self.client.on_socket_open = lambda _, __, sock: sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.client.on_connect = lambda client, *_: client.subscribe(topic)
        self.client.on_subscribe = lambda *_: subscribed.set()
        self.client.on_message = lambda _, __, message: self.messages.append(message)
        self.client.reconnect_delay_set(1, 1)
        prepare(self.client)
        self.client.connect("127.0.0.1", port)
        self.client.loop_start()
        wait_until(subscribed.is_set, description="the subscription")

    def publish(self, topic, payload, retain=False):
        body = payload if isinstance(payload, bytes | str) else json.dumps(payload)
        return self.client.publish(topic, body, qos=1, retain=retain)

    def get_payloads(self, suffix):
        """Return the decoded JSON of each message whose topic ends with `suffix`."""
        return [json.loads(message.payload) for message in list(self.messages) if message.topic.endswith(suffix)]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.disconnect()
        self.client.loop_stop()
