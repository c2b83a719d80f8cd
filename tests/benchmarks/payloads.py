"""CPU time per message in each format, for 1 Hz readings and 1-minute slots, relative to paho's receive cost."""

import json

import psutil

from streamer.core.times import format_time
from tests.benchmarks.harness import (
    UNUSED_TOPIC,
    get_cpu_time_s,
    measure_paho_receive_s,
    publish_all,
    start_broker,
    suspend_process,
    wait_until_idle,
)
from tests.inputs.payloads.messages import DOUBLE, NOON, encode_metric, encode_payload, encode_sparkplug
from tests.support.brokers import Client, wait_until
from tests.support.daemons import WIND_GROUP_TOML
from tests.support.forked import ForkedDaemon

WARM_UP_COUNT = 200
MESSAGE_COUNT = 5500  # bare numbers have no timestamp, and one slot accepts at most 6,000 readings
SIGNALS = ("wind_speed", "wind_direction")


def build_messages(second):
    """Return a message with a wind speed and direction, by format name."""
    iso_time, milliseconds = format_time(NOON + second), (NOON + second) * 1000
    values = {"wind_speed": 5 + second % 50 / 10, "wind_direction": 200.5 + second % 90}
    pairs = values.items()
    fields = [{"name": name, "units": unit} for name, unit in zip(values, ("m/s", "deg"), strict=True)]
    paths = ("environment.wind.speedTrue", "environment.wind.directionTrue")
    return {
        "json": {"time": iso_time, **values},
        "number": json.dumps(values["wind_speed"]),
        "influx": f"met,asset=a {','.join(f'{name}={value}' for name, value in pairs)} {milliseconds}000000",
        "senml": [{"bn": "a:", "bt": NOON + second, "n": name, "v": value} for name, value in pairs],
        "campbell": {"head": {"fields": fields}, "data": [{"time": iso_time[:-1], "vals": list(values.values())}]},
        "kepware": {
            "values": [{"id": f"Park.a.{name}", "v": value, "q": True, "t": milliseconds} for name, value in pairs]
        },
        "opcua": {
            "Messages": [{"Payload": {name: {"Value": value, "SourceTimestamp": iso_time} for name, value in pairs}}]
        },
        "telegraf": {"name": "met", "tags": {"asset": "a"}, "fields": values, "timestamp": NOON + second},
        "things-stack": {
            "end_device_ids": {"device_id": "a"},
            "received_at": iso_time,
            "uplink_message": {"decoded_payload": values},
        },
        "neuron": {"node": "a", "timestamp": milliseconds, "values": values, "errors": {}},
        "signalk": {"updates": [{"timestamp": iso_time, "values": [{"path": path, "value": 1.5} for path in paths]}]},
        "sparkplug": encode_sparkplug(
            second,
            *(encode_metric(value=value, alias=alias, at=second) for alias, value in enumerate(values.values())),
            seq=second % 256,
        ),
    }


def measure_daemon_cpu_s(broker, directory, format_name, topic, payloads):
    """Return the CPU seconds per message to receive, validate, resample, forecast, commit and acknowledge."""
    pattern = "spBv1.0/#" if format_name == "sparkplug" else "{asset}/wind_speed"
    tables = WIND_GROUP_TOML.replace("sensors/{asset}/wind", pattern) + f'payload = "{format_name}"\n'
    with (
        ForkedDaemon(directory / format_name, broker.port, tables) as daemon,
        Client(broker.port, UNUSED_TOPIC) as client,
    ):
        if format_name == "sparkplug":
            metrics = (encode_metric(signal, 1.0, alias=alias, kind=DOUBLE) for alias, signal in enumerate(SIGNALS))
            client.publish(topic.replace("DDATA", "DBIRTH"), encode_sparkplug(0, *metrics))
        for payload in payloads[:WARM_UP_COUNT]:
            client.publish(topic, payload)
        wait_until(lambda: daemon.get_metric("messages_total") >= WARM_UP_COUNT)
        process = psutil.Process(daemon.process.pid)
        with suspend_process(process):
            publish_all(client, topic, payloads[WARM_UP_COUNT:])
            start_cpu_s = get_cpu_time_s(process)
        cpu_time_s = wait_until_idle(process) - start_cpu_s
        assert daemon.get_metric("readings_total") >= len(payloads) - 1
        return cpu_time_s / MESSAGE_COUNT


def main():
    series = [build_messages(second) for second in range(1, 1 + WARM_UP_COUNT + MESSAGE_COUNT)]
    for name in series[0]:
        topic = "spBv1.0/park/DDATA/edge/a" if name == "sparkplug" else "a/wind_speed"
        payloads = [encode_payload(formats[name]) for formats in series]
        daemon_times_s, paho_times_s = [], []
        for _ in range(3):  # take the minimum, because other load only adds time
            with start_broker() as (broker, directory):
                daemon_times_s.append(measure_daemon_cpu_s(broker, directory, name, topic, payloads))
                paho_times_s.append(measure_paho_receive_s(broker.port, topic, payloads))
        ratio = min(daemon_times_s) / min(paho_times_s)
        print(f"{name:<13} {min(daemon_times_s) * 1e6:5.1f} µs per message  {ratio:4.2f} times paho's receive cost")
