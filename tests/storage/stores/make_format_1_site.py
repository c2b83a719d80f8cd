"""Generate format-1-site.db.xz and its expected outputs from synthetic data.

This script runs only at commit 3274b61, the release that wrote format 1. In a checkout of that commit:

    PYTHONPATH=. python path/to/make_format_1_site.py

It drives the daemon's ServedGroup on a simulated clock. The store is copied at COPY_TIME, as a crash would leave it.
The expected messages are those that the uninterrupted groups publish afterwards.
"""

# ruff: noqa: I001 (import order depends on modules that exist only at that commit)
import base64
import json
import lzma
import math
import tempfile
from pathlib import Path
from types import SimpleNamespace

import msgspec
import numpy as np
import torch

from streamer.config import load_settings
from streamer.networks.model import Model
from streamer.service import store, trainer, versions
from streamer.service.journal import Train
from streamer.service.link import Message
from streamer.service.served import ServedGroup
from streamer.service.training import Training
from streamer.simulate.power import power
from streamer.simulate.tide import tide
from streamer.simulate.wind import wind
from streamer.training import tune
from streamer.training.outcome import Outcome
from tests.forked import output as run_cli
from tests.inputs import messages as sparkplug

END_TIME = sparkplug.NOON
LIVE_TIME = END_TIME - 2 * 3600  # Earlier readings arrive as one backlog.
SNAPSHOT_TIME = END_TIME - 4440
COPY_TIME = END_TIME - 1469  # Every JSON stream has an open slot at this time.
YAW_RATES_DEG_S = {"a": 5 / 60, "b": -4 / 60}
SLOT_COUNTS = {"wind": 600, "power": 400, "tide": 500}
CONFIG = """
[state]
dir = "state"
[training]
enabled = false
[groups]
wind = {kind = "wind", topic = "wind/{asset}", step = "60s", arrangement = "per-cluster", regimes = 2}
power = {kind = "power", topic = "power/{asset}", step = "600s", horizon = 6}
tide = {kind = "tide", topic = "tide/{asset}", step = "1h", horizon = 13, latitude = 51.5, sluice.plant = "plant.toml"}
[groups.edge]
kind = "wind"
topic = "spBv1.0/coast/+/node/{asset}"
step = "60s"
horizon = 2
payload = "sparkplug"
yaw.enabled = false
"""


def generate_readings(kind, step_s, asset):
    """Return two readings per slot, with a periodic component for fine-tuning to learn."""
    random = np.random.default_rng(ord(asset))
    times = END_TIME - step_s / 2 * np.arange(2 * SLOT_COUNTS[kind])[::-1]
    oscillation = np.sin(0.45 * np.arange(len(times)))
    if kind == "wind":
        heading = 100 + YAW_RATES_DEG_S[asset] * np.maximum(times - LIVE_TIME, 0)
        values = {
            "wind_speed": wind(random, len(times), 8)["wind_speed"] + 3 + 3 * oscillation,
            "wind_direction": (heading + random.normal(35, 4, len(times))) % 360,
            "nacelle_position": heading % 360,
        }
    elif kind == "power":
        values = power(random, times)
        values["power"] = values["power"] + 0.2 * np.nanmax(values["power"]) * (1 + oscillation)
    else:
        values = {"level": 4.1 + tide(random, times, 3)["level"] + 0.1 * oscillation}
    columns = {"time": times} | {name: column.astype(float).round(3) for name, column in values.items()}
    return [{name: float(column[index]) for name, column in columns.items()} for index in range(len(times))]


def generate_sparkplug_traffic():
    """Yield (arrival, topic, payload) for two devices that assign the same aliases to different signals."""
    random = np.random.default_rng(0)
    for index, time in enumerate(range(SNAPSHOT_TIME - 1800, END_TIME + 1, 60)):
        for device_index, asset in enumerate("ab"):
            values = {"wind_speed": random.normal(9, 1), "wind_direction": random.normal(250, 5)}
            metrics = [
                sparkplug.metric(None if index else name, value, alias=1 + (offset + device_index) % 2, kind=10)
                for offset, (name, value) in enumerate(values.items())
            ]
            payload = sparkplug.sparkplug(time - sparkplug.NOON, *metrics, seq=(2 * index + device_index) % 256)
            yield time + 0.5, f"spBv1.0/coast/{'DDATA' if index else 'DBIRTH'}/node/{asset}", payload


class Site:
    """The groups of CONFIG and their store. It replaces the MQTT connection and records published messages."""

    def __init__(self, directory):
        self.config_path, self.settings = directory / "config.toml", load_settings(directory / "config.toml")
        self.settings.state.dir.mkdir()
        self.db, self.published = store.create(self.settings.state.dir), []
        self.groups = {
            name: ServedGroup(self.db, name, group, None, "streamer") for name, group in self.settings.groups.items()
        }

    def publish(self, topic, payload):
        self.published.append({"topic": topic, "payload": json.loads(payload)})

    def flush(self):
        pass

    def process_traffic(self, traffic):
        for arrival, topic, payload in traffic:
            for group in self.groups.values():
                group.take([Message(topic, payload, 0, False, False)], arrival, False)
                age_s = arrival - LIVE_TIME
                writes = group.respond(self, arrival, age_s)[1]
                for job in group.advisor.jobs() if group.advisor else ():
                    writes += group.issue(self, group.advisor.finish(job(), arrival), age_s)
                for write in writes:
                    write(self.db)
                group.group.settle()

    def fine_tune(self, name, seed):
        group = self.groups[name]
        training = SimpleNamespace(folder=self.settings.state.dir, settings=SimpleNamespace(steps=60))
        job = msgspec.structs.replace(Training._job(training, group), seed=seed)
        outcome = msgspec.msgpack.decode(trainer.train(job), type=Outcome)
        model = Model.load(name, outcome.weights, 0)
        weights = Model.load(name, model.dump(torch.bfloat16), 0).dump()  # Rounded float32 compresses well.
        versions.add(self.db, group.series, LIVE_TIME + seed, outcome.trained_until, outcome.report, weights)
        group.record(Train())
        self.activate_model(name)

    def activate_model(self, name):
        group = self.groups[name]
        version = versions.wanted(self.db, group.series)
        group.serve(version, versions.weights(self.db, group.series, version.version))
        group.advance()[1](self.db)

    def run_command(self, *arguments):
        return run_cli(*arguments, "--config", self.config_path)


def generate_fixture(directory):
    files = {"config.toml": CONFIG, "plant.toml": Path("deploy/plant.toml").read_text()}
    for name, text in files.items():
        (directory / name).write_text(text)
    site, traffic = Site(directory), list(generate_sparkplug_traffic())
    for kind in SLOT_COUNTS:
        for asset in "ab":
            readings = generate_readings(kind, site.groups[kind].kind.step, asset)
            backlog = [reading for reading in readings if reading["time"] < LIVE_TIME - 120]
            traffic.append((LIVE_TIME - 1, f"{kind}/{asset}", json.dumps(backlog).encode()))
            live = [reading for reading in readings if reading["time"] >= LIVE_TIME - 120]
            traffic += [
                (max(row["time"], LIVE_TIME) + 0.5, f"{kind}/{asset}", json.dumps(row).encode()) for row in live
            ]
    traffic.sort(key=lambda message: message[0])

    site.process_traffic(message for message in traffic if message[0] < SNAPSHOT_TIME)
    tune.CHANCE = -math.inf  # Promote every candidate.
    for seed, name in enumerate(["wind", "power", "power", "tide", "tide"]):
        site.fine_tune(name, seed)
    for group in site.groups.values():
        group.snapshot(SNAPSHOT_TIME - LIVE_TIME)(site.db)
    site.run_command("models", "--group", "power", "--rollback")
    site.run_command("models", "--group", "tide", "--pin", 1)
    site.activate_model("power")
    site.activate_model("tide")
    site.process_traffic(message for message in traffic if SNAPSHOT_TIME <= message[0] < COPY_TIME)

    site.db.execute("VACUUM INTO ?", (str(directory / "copy.db"),))
    advice = [message["payload"] for message in site.published if message["topic"].endswith("/advice")]
    advice_ids = {message["action"]: message["id"] for message in advice}
    expected = {
        "files": files,
        "exports": {name: site.run_command("export", "--group", name) for name in site.groups},
        "models": site.run_command("models"),
        "explanations": [json.loads(site.run_command("explain", advice_id)) for advice_id in advice_ids.values()],
        "twist": {"start_time": LIVE_TIME, "rates_deg_s": YAW_RATES_DEG_S},
        "copy_time": COPY_TIME,
    }
    site.published.clear()
    next_traffic = [message for message in traffic if message[0] >= COPY_TIME]
    site.process_traffic(next_traffic)
    expected["next_traffic"] = [
        {"arrival": arrival, "topic": topic, "payload_base64": base64.b64encode(payload).decode()}
        for arrival, topic, payload in next_traffic
    ]
    expected["next_messages"] = site.published
    return (directory / "copy.db").read_bytes(), json.dumps(expected, indent=1).encode()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        for suffix, content in zip(("db", "json"), generate_fixture(Path(temporary_directory)), strict=True):
            compressed = lzma.compress(content, preset=9 | lzma.PRESET_EXTREME)
            Path(__file__).with_name(f"format-1-site.{suffix}.xz").write_bytes(compressed)
