"""Act on one asset's advice: python advice_client.py HOST PORT GROUP ASSET

It prints each command. Replace `send_command` with a write to your controller, which keeps all of its interlocks.
"""

import json
import sys
import time
from datetime import datetime

import paho.mqtt.client as mqtt

OWN_CONTROL = "use your own control"


def parse_time(timestamp):
    return datetime.fromisoformat(timestamp).timestamp()


def get_command(advice, now):
    """Return the command that `advice` gives at `now`, in epoch seconds."""
    if advice is None or now >= parse_time(advice["expires"]):
        return OWN_CONTROL
    if advice["action"] == "yaw":
        return f"turn {advice['turn']} to {advice['target_deg']}"
    if advice["action"] == "hold":
        return "start no move"
    if advice["action"] == "operate":
        started_stages = [stage for stage in advice["schedule"] if parse_time(stage["start"]) <= now]
        stage = started_stages[-1] if started_stages else advice
        return f"turbines {stage['turbines']}, sluices {stage['sluices']}"
    return OWN_CONTROL  # "none", and any action that a later version adds


def send_command(command):
    print(command, flush=True)


def main(host, port, group, asset):
    advice = last_command = None

    def on_message(client, userdata, message):
        nonlocal advice
        body = json.loads(message.payload or "{}")
        if message.topic.endswith("/advice"):
            advice = body
        elif advice and message.topic == f"streamer/status/{advice['instance']}" and body.get("status") == "offline":
            advice = None  # the last will of the daemon that gave this advice

    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)  # a clean session, so that no advice is queued for it
    client.on_connect = lambda *_: client.subscribe([(f"streamer/{group}/{asset}/advice", 0), ("streamer/status/+", 0)])
    client.on_subscribe = lambda *_: print("listening", file=sys.stderr, flush=True)
    client.on_message = on_message
    client.connect_async(host, int(port))
    client.loop_start()
    while True:
        # Without the broker, a withdrawal would not be received.
        if not client.is_connected():
            advice = None
        if (command := get_command(advice, time.time())) != last_command:
            send_command(command)
            last_command = command
        time.sleep(0.05)


if __name__ == "__main__":
    main(*sys.argv[1:])
