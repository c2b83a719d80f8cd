"""The reference for the daemon's cost: river's SNARIMAX behind paho, with no validation, intervals or storage."""

import json
import socket
import sys
from collections import defaultdict
from functools import partial

import paho.mqtt.client as mqtt
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from river.time_series import SNARIMAX

SIGNALS = ("wind_speed", "wind_direction")
LAG_COUNT = HORIZON = 10
RECEIVE_MAXIMUM = 65535  # as the daemon sets it

models = defaultdict(partial(SNARIMAX, p=LAG_COUNT, d=1, q=0))  # by asset and signal


def forecast_signal(asset, signal, readings):
    model = models[asset, signal]
    for reading in readings:
        model.learn_one(reading[signal])
    return model.forecast(HORIZON)


def handle_message(client, _userdata, message):
    asset, document = message.topic.removeprefix("in/"), json.loads(message.payload)
    readings = document if isinstance(document, list) else [document]
    forecast = {signal: forecast_signal(asset, signal, readings) for signal in SIGNALS}
    client.publish(f"streamer/g/{asset}/forecast", json.dumps({"origin": readings[-1]["time"], **forecast}))


def serve_forever(port):
    """Print one line once the subscription is granted."""
    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, protocol=mqtt.MQTTv5)
    client.on_message = handle_message
    client.on_subscribe = lambda *_: print("subscribed", flush=True)
    properties = Properties(PacketTypes.CONNECT)
    properties.ReceiveMaximum = RECEIVE_MAXIMUM
    client.connect("127.0.0.1", port, properties=properties)
    client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    client.subscribe("in/+", qos=1)
    client.loop_forever()


if __name__ == "__main__":
    serve_forever(int(sys.argv[1]))
