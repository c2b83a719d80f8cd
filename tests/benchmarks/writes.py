"""Disk writes of one 1 Hz sensor under MQTT 5, and of the snapshots of a power fleet."""

import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psutil

from streamer.core.times import DAY
from streamer.daemon.runtime import SNAPSHOT_INTERVAL_S
from streamer.kinds.registry import get_kind_spec
from streamer.storage.database import STORE_FILE
from tests.benchmarks.harness import UNUSED_TOPIC, start_broker
from tests.support.brokers import Client
from tests.support.daemons import Daemon
from tests.support.simulations import Simulation
from tests.support.sites import STEPS, make_site, to_payloads

SENSOR_WARM_UP_S, SENSOR_DURATION_S = 60, 180  # whole slots
MEASURED_STREAM_COUNT = 48
WINDOW_SLOTS = 1500  # fills the power kind's window
POWER_GROUP_TOML = f'[groups.g]\nkind = "power"\ntopic = "in/{{asset}}"\nstep = "{STEPS["power"]}s"\n'


def publish_each_second(client, readings):
    for reading in readings:
        time.sleep(1 - time.time() % 1)
        client.publish("sensors/wt1/wind", reading | {"time": int(time.time())})


def report_sensor_writes():
    readings = to_payloads(make_site("wind", SENSOR_WARM_UP_S + SENSOR_DURATION_S))
    with (
        start_broker() as (broker, directory),
        Daemon(directory, broker.port) as daemon,
        Client(broker.port, UNUSED_TOPIC) as client,
    ):
        process = psutil.Process(daemon.process.pid)
        publish_each_second(client, readings[:SENSOR_WARM_UP_S])
        start_bytes = process.io_counters().write_bytes
        publish_each_second(client, readings[SENSOR_WARM_UP_S:])
        written_bytes = process.io_counters().write_bytes - start_bytes
    daily_mb = written_bytes * DAY / SENSOR_DURATION_S / 1e6
    print(f"one 1 Hz sensor: {daily_mb:.0f} MB a day, scaled from {SENSOR_DURATION_S} s without a snapshot")


def publish_slots(simulation, readings_by_stream, slots):
    for index, readings in enumerate(readings_by_stream):
        simulation.publish(readings[slots][-1]["time"] + 1, f"in/{index}", readings[slots])


def measure_start_cpu_s(simulation):
    start = time.process_time()
    simulation.start()
    return time.process_time() - start


def measure_snapshot_bytes(simulation):
    """Return the bytes that a snapshot writes to the write-ahead log and then to the database."""
    with closing(sqlite3.connect(simulation.directory / "state" / STORE_FILE)) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        start_bytes = psutil.Process().io_counters().write_bytes
        simulation.runtime.run_maintenance(is_final=True)
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return psutil.Process().io_counters().write_bytes - start_bytes


def report_snapshot_writes():
    limits, step = get_kind_spec("power").limits, STEPS["power"]
    interval_slots = min(int(SNAPSHOT_INTERVAL_S // step), limits.min_journal_slots_per_stream)
    slot_count = WINDOW_SLOTS + interval_slots - 1  # the longest journal that causes no snapshot
    sites = [to_payloads(make_site("power", slot_count, seed)) for seed in range(MEASURED_STREAM_COUNT)]
    with tempfile.TemporaryDirectory() as directory, Simulation(Path(directory), POWER_GROUP_TOML) as simulation:
        publish_slots(simulation, sites, slice(WINDOW_SLOTS))
        simulation.stop()
        clean_start_s = measure_start_cpu_s(simulation)
        publish_slots(simulation, sites, slice(WINDOW_SLOTS, None))
        simulation.kill()
        replay_s = measure_start_cpu_s(simulation) - clean_start_s
        snapshot_bytes = measure_snapshot_bytes(simulation)
    scale, daily_count = limits.default_max_streams / MEASURED_STREAM_COUNT, DAY / step / interval_slots
    print(f"{limits.default_max_streams:,} power streams, scaled from {MEASURED_STREAM_COUNT}:")
    print(f"  {daily_count:.0f} snapshots and {scale * daily_count * snapshot_bytes / 1e9:.2f} GB a day")
    print(f"  replay of the longest journal: {scale * replay_s:.0f} s of CPU")


def main():
    report_snapshot_writes()
    report_sensor_writes()
