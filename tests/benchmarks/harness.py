"""A broker and CPU time measurements shared by the benchmarks."""

import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import paho.mqtt.client as mqtt

from tests.support.brokers import Client, Mosquitto, find_program

IDLE_POLL_INTERVAL_S = 0.3
IDLE_CPU_THRESHOLD_S = 0.005  # per poll interval
UNUSED_TOPIC = "unused"  # subscription of a client that only publishes


@contextmanager
def start_broker():
    """Yield a running Mosquitto and a temporary directory."""
    program = find_program("mosquitto") or sys.exit("this benchmark needs mosquitto")
    with tempfile.TemporaryDirectory() as directory, Mosquitto(program, Path(directory, "broker")) as broker:
        yield broker, Path(directory)


@contextmanager
def suspend_process(process):
    """Messages published while `process` is suspended reach it as one burst, whatever the publisher's rate."""
    process.suspend()
    try:
        yield
    finally:
        process.resume()


def get_cpu_time_s(process):
    """Return the CPU time of all threads of `process`, excluding its children."""
    clock_id = ~process.pid << 3 | 2  # Linux's per-process CPU clock; psutil's resolution is only 10 ms
    return time.clock_gettime(clock_id)


def wait_until_idle(process):
    """Wait until `process` stops using CPU, and return its CPU time in seconds."""
    previous_s = -1
    while (cpu_time_s := get_cpu_time_s(process)) - previous_s > IDLE_CPU_THRESHOLD_S:
        previous_s = cpu_time_s
        time.sleep(IDLE_POLL_INTERVAL_S)
    return cpu_time_s


def publish_all(client, topic, payloads):
    """Publish `payloads`, and wait for the broker to acknowledge the last."""
    message_infos = [client.publish(topic, payload) for payload in payloads]
    message_infos[-1].wait_for_publish()


def measure_paho_receive_s(port, topic, payloads):
    """Return the CPU seconds per message that paho alone takes to receive and acknowledge `payloads` in a burst."""
    received_topics, subscription_acks = [], []
    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, protocol=mqtt.MQTTv5)
    client.on_message = lambda _client, _userdata, message: received_topics.append(message.topic)
    client.on_subscribe = lambda *_: subscription_acks.append(True)
    client.connect("127.0.0.1", port)
    client.subscribe(f"paho/{topic}", qos=1)
    while not subscription_acks:
        client.loop()
    with Client(port, UNUSED_TOPIC) as publisher:
        publish_all(publisher, f"paho/{topic}", payloads)
    start = time.thread_time()
    while len(received_topics) < len(payloads):
        client.loop()
    cpu_time_s = time.thread_time() - start
    client.disconnect()
    return cpu_time_s / len(payloads)
