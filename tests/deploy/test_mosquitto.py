"""The shipped settings and ACL, in a real Mosquitto."""

import asyncio
import getpass
import subprocess
from pathlib import Path
from queue import SimpleQueue

import paho.mqtt.client as mqtt
import pytest

from streamer.config.sections import MqttSettings
from tests.mqtt.connections import open_connection, wait_for
from tests.support.brokers import Client, Mosquitto, wait_until
from tests.support.daemons import WIND_GROUP_TOML, Daemon, get_minute_start

CONFIG_DIRECTORY = Path(__file__).parents[2] / "deploy/mosquitto"
USERS = ("streamer", "gateway", "controller")


def create_broker(program, directory, edit_acl=str):
    broker = Mosquitto(program("mosquitto"), directory)
    (directory / "conf.d").mkdir()
    settings = (CONFIG_DIRECTORY / "streamer.conf").read_text().replace("/etc/mosquitto", str(directory))
    (directory / "conf.d/streamer.conf").write_text(settings.replace("listener 1883", f"listener {broker.port}"))
    (directory / "streamer.acl").write_text(edit_acl((CONFIG_DIRECTORY / "streamer.acl").read_text()))
    (directory / "streamer.passwords").write_text("".join(f"{user}:{user}-password\n" for user in USERS))
    subprocess.run([program("mosquitto_passwd"), "-U", directory / "streamer.passwords"], check=True)
    debian_defaults = f"persistence true\npersistence_location {directory}/\ninclude_dir {directory}/conf.d\n"
    broker.config_path.write_text(f"user {getpass.getuser()}\nlog_dest none\n{debian_defaults}")
    return broker


def connect_client(broker, user, topic="#"):
    return Client(broker.port, topic, lambda client: client.username_pw_set(user, f"{user}-password"))


def try_publish(broker, user, topic):
    """Return "unauthenticated", "denied" or "allowed", from the MQTT 5 reason codes."""
    reason_codes = SimpleQueue()
    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, protocol=mqtt.MQTTv5)
    client.on_connect = lambda _client, _userdata, _flags, reason, _properties: reason_codes.put(reason)
    client.on_publish = lambda _client, _userdata, _packet_id, reason, _properties: reason_codes.put(reason)
    if user:
        client.username_pw_set(user, f"{user}-password")
    client.connect("127.0.0.1", broker.port)
    client.loop_start()
    try:
        if reason_codes.get(timeout=30).is_failure:
            return "unauthenticated"
        client.publish(topic, "{}", qos=1)
        return "denied" if reason_codes.get(timeout=30).is_failure else "allowed"
    finally:
        client.disconnect()
        client.loop_stop()


def test_each_user_may_write_only_its_own_topics(program, tmp_path):
    expected_writers = {
        "sensors/wt1/wind": ["gateway"],
        "streamer/turbines/wt1/forecast": ["streamer"],
        "streamer/turbines/wt1/advice": ["streamer"],
        "streamer/status/streamer-1": ["streamer"],
        "spBv1.0/coast/NCMD/gateway1": [],
        "plant/wt1/setpoint": [],
    }
    with create_broker(program, tmp_path) as broker:
        actual_writers = {
            topic: [user for user in USERS if try_publish(broker, user, topic) == "allowed"]
            for topic in expected_writers
        }
        assert try_publish(broker, None, "sensors/wt1/wind") == "unauthenticated"
    assert actual_writers == expected_writers


@pytest.mark.parametrize(("topic", "expected"), [("NCMD/gateway1", "allowed"), ("DCMD/gateway1/wt1", "denied")])
def test_the_sparkplug_lines_allow_a_rebirth(program, tmp_path, topic, expected):
    with create_broker(program, tmp_path, lambda acl: acl.replace("#topic", "topic")) as broker:
        assert try_publish(broker, "streamer", f"spBv1.0/coast/{topic}") == expected


def test_qos_0_readings_are_queued_for_the_daemon(program, tmp_path):
    """Sparkplug requires publishers to use QoS 0."""

    async def receive_after_restart(broker):
        settings = MqttSettings(port=broker.port, username="streamer", password="streamer-password")
        async with open_connection(settings, ["sensors/#"]):
            pass
        with connect_client(broker, "gateway") as gateway:
            gateway.client.publish("sensors/a", b"first", qos=0)
            gateway.publish("sensors/a", b"last").wait_for_publish(30)
        broker.stop()
        broker.start()
        async with open_connection(settings, ["sensors/#"]) as (_, messages):
            await wait_for(lambda: messages and messages[-1].payload == b"last")
            return [message.payload for message in messages]

    with create_broker(program, tmp_path) as broker:
        assert asyncio.run(receive_after_restart(broker)) == [b"first", b"last"]


def test_a_long_backlog_survives_a_broker_restart_and_is_processed(program, tmp_path):
    reading_count = 1100  # Mosquitto queues 1,000 by default
    end_time = get_minute_start(0)
    login = 'username = "streamer"\npassword = "streamer-password"\n'
    with (
        create_broker(program, tmp_path / "mosquitto") as broker,
        Daemon(tmp_path / "daemon", broker.port, login + WIND_GROUP_TOML) as daemon,
    ):
        daemon.kill()
        with connect_client(broker, "gateway") as gateway:
            for index in range(reading_count):
                reading = {
                    "time": end_time - 60 * (reading_count - 1 - index),
                    "wind_speed": 8 + index % 7 / 5,
                    "wind_direction": 90 + index % 9,
                }
                message_info = gateway.publish("sensors/wt1/wind", reading)
            message_info.wait_for_publish(60)
            assert gateway.messages == []  # the ACL also hides the daemon's retained status
        broker.stop()
        broker.start()
        with connect_client(broker, "controller") as controller:
            daemon.start()
            wait_until(lambda: daemon.get_metric("readings_total") == reading_count)
            wait_until(lambda: controller.get_payloads("/forecast") and controller.get_payloads("/advice"))
        statuses = [message.payload for message in controller.messages if "/status/" in message.topic]
    assert statuses == [b'{"status":"offline"}', b'{"status":"online"}']
