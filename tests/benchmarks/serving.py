"""The daemon on live readings, advice included: CPU time, latency, memory, scrapes, idle load and restarts."""

import json
import signal
import socket
import subprocess
import sys
import time
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import paho.mqtt.client as mqtt
import psutil

from streamer.kinds.registry import get_kind_spec
from tests.benchmarks.harness import (
    get_cpu_time_s,
    measure_paho_receive_s,
    start_broker,
    suspend_process,
    wait_until_idle,
)
from tests.support.brokers import wait_until
from tests.support.daemons import Daemon, set_clock_shift
from tests.support.sites import STEPS, make_site, to_payloads

STREAM_COUNTS = {"wind": (1000, 10_000), "power": (100, 1000), "tide": (20, 200)}
ROUND_COUNTS = {"wind": 16, "power": 24, "tide": 24}  # whole blocks of online learning
WARM_UP_SLOTS = 150  # enough for a fine-tune to be due
STREAM_OFFSET_SLOTS = 37  # streams replay one series at different offsets
LATENCY_SAMPLE_COUNT = 400
MAX_JOURNAL_ROUNDS = 40
IDLE_DURATION_S = 3
TIMEOUT_S = 900
RIVER_WARM_UP_SLOTS = 20  # fills its lags
RIVER_COMMAND = [sys.executable, "-m", "tests.benchmarks.river_daemon"]
LAUNCHER = [sys.executable, "-m", "tests.benchmarks.launcher"]
SCRAPER_SCRIPT = """
import sys, time, urllib.request
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
while True:
    opener.open(sys.argv[1]).read()
    time.sleep(0.05)
"""


class Cost(NamedTuple):
    forecast_cpu_s: float
    memory_bytes: int


class Fleet:
    """Publishes for each stream in round-robin order, and shifts the daemon's clock so that readings are current."""

    def __init__(self, daemon, directory, kind, stream_count):
        self.daemon = daemon
        self.directory = directory
        self.kind = kind
        self.stream_count = stream_count
        self.readings = to_payloads(make_site(kind, 4000))
        self.slot_count = 0
        self.stream_index = 0
        self.forecast_count = 0
        set_clock_shift(directory, self.readings[0]["time"] - time.time())
        self.client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        self.client.max_inflight_messages = 0
        self.client.on_message = self._count_forecast
        self.client.connect("127.0.0.1", daemon.port, keepalive=0)
        self.client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.client.subscribe("streamer/+/+/forecast")

    @property
    def process(self):
        return psutil.Process(self.daemon.process.pid)

    def _count_forecast(self, _client, _userdata, _message):
        self.forecast_count += 1

    def publish_next(self, slot_count=1):
        """Publish `slot_count` readings of the next stream in one message."""
        if self.stream_index == 0:
            self.slot_count += slot_count
            set_clock_shift(self.directory, self.readings[self.slot_count - 1]["time"] - time.time())
        offset = STREAM_OFFSET_SLOTS * self.stream_index
        readings = [
            self.readings[(slot + offset) % len(self.readings)] | {"time": self.readings[slot]["time"]}
            for slot in range(self.slot_count - slot_count, self.slot_count)
        ]
        payload = json.dumps(readings if slot_count > 1 else readings[0])
        message_info = self.client.publish(f"in/{self.stream_index}", payload, qos=1)
        self.stream_index = (self.stream_index + 1) % self.stream_count
        return message_info

    def poll_until(self, condition):
        deadline = time.monotonic() + TIMEOUT_S
        while not condition():
            assert time.monotonic() < deadline, self.daemon.log
            self.client.loop(0.05)

    def wait_for_forecasts(self, expected_count):
        self.forecast_count = 0
        self.poll_until(lambda: self.forecast_count >= expected_count)

    def run_round(self, slot_count=1):
        """Publish for every stream in one burst, and wait for their forecasts."""
        with suspend_process(self.process):
            message_infos = [self.publish_next(slot_count) for _ in range(self.stream_count)]
            self.poll_until(message_infos[-1].is_published)
        self.wait_for_forecasts(self.stream_count)

    def measure_latency_ms(self):
        """Return the median and the 99th percentile of the time from publishing a reading to receiving its forecast."""
        latencies_s = []
        for _ in range(LATENCY_SAMPLE_COUNT):
            start = time.perf_counter()
            self.publish_next()
            self.wait_for_forecasts(1)
            latencies_s.append(time.perf_counter() - start)
            time.sleep(0.003)
        return 1e3 * np.percentile(latencies_s, [50, 99])

    def disable_training(self):
        self.daemon.run_command("models", "--pin", 0)

    def enable_training(self):
        self.daemon.run_command("models", "--unpin")


def measure_cost(fleet):
    process, round_count = fleet.process, ROUND_COUNTS[fleet.kind]
    start_cpu_s = wait_until_idle(process)
    for _ in range(round_count):
        fleet.run_round()
    forecast_s = (wait_until_idle(process) - start_cpu_s) / round_count / fleet.stream_count
    return Cost(forecast_s, process.memory_info().rss)


def measure_river_cost(stream_count):
    with start_broker() as (broker, directory):
        process = subprocess.Popen([*RIVER_COMMAND, str(broker.port)], stdout=subprocess.PIPE)
        try:
            assert process.stdout.readline(), "the river daemon ended before it subscribed"
            daemon = SimpleNamespace(port=broker.port, process=process, log="the river daemon does not answer")
            fleet = Fleet(daemon, directory, "wind", stream_count)
            fleet.run_round(RIVER_WARM_UP_SLOTS)
            return measure_cost(fleet)
        finally:
            process.kill()
            process.communicate()


def report_cpu_and_memory(fleet):
    process, (forecast_s, memory_bytes) = fleet.process, measure_cost(fleet)
    paho_s = measure_paho_receive_s(fleet.daemon.port, "in", fleet.readings)
    print(f"{fleet.kind}, {fleet.stream_count} streams, {memory_bytes / 1e6:.0f} MB")
    print(f"  per forecast: {forecast_s * 1e6:.0f} µs of CPU, {forecast_s / paho_s:.1f} times paho's receive cost")
    if fleet.kind == "wind":
        river = measure_river_cost(fleet.stream_count)
        print(f"  bare river daemon: {river.forecast_cpu_s * 1e6:.0f} µs of CPU, {river.memory_bytes / 1e6:.0f} MB")
        cpu_ratio, memory_ratio = forecast_s / river.forecast_cpu_s, memory_bytes / river.memory_bytes
        print(f"  relative to it: {cpu_ratio:.2f} times the CPU, {memory_ratio:.2f} times the memory")

    start_cpu_s = get_cpu_time_s(process)
    time.sleep(IDLE_DURATION_S)
    print(f"  idle: {(get_cpu_time_s(process) - start_cpu_s) / IDLE_DURATION_S:.2%} of a core")


def report_scrape(fleet):
    start = time.perf_counter()
    size_bytes = len(fleet.daemon.fetch_page("/metrics"))
    print(f"  scrape: {(time.perf_counter() - start) * 1e3:.0f} ms, {size_bytes / 1e3:.0f} kB")


def measure_loaded_p99_ms(fleet):
    """Return the 99th percentile latency under each background load."""
    p99_ms = {}
    metrics_url = f"http://127.0.0.1:{fleet.daemon.metrics_port}/metrics"
    with subprocess.Popen([sys.executable, "-c", SCRAPER_SCRIPT, metrics_url]) as scraper:
        try:
            _, p99_ms["scrapes"] = fleet.measure_latency_ms()
        finally:
            scraper.kill()

    fleet.process.send_signal(signal.SIGUSR1)
    _, p99_ms["a snapshot"] = fleet.measure_latency_ms()

    fleet.enable_training()
    wait_until(fleet.process.children, description="the trainer process")
    _, p99_ms["a fine-tune"] = fleet.measure_latency_ms()
    fleet.disable_training()
    return p99_ms


def report_latency(fleet):
    start_bytes = fleet.process.io_counters().write_bytes
    median_ms, p99_ms = fleet.measure_latency_ms()
    written_bytes = fleet.process.io_counters().write_bytes - start_bytes
    print(f"  written per unbatched forecast: {written_bytes / LATENCY_SAMPLE_COUNT / 1e3:.0f} kB")
    print(f"  latency: median {median_ms:.1f} ms, 99th percentile {p99_ms:.1f} ms")
    for load, loaded_p99_ms in measure_loaded_p99_ms(fleet).items():
        print(f"  99th percentile during {load}: {loaded_p99_ms / p99_ms:.1f} times")


def measure_restart_s(fleet, stop_daemon):
    """Return the duration of `stop_daemon()`, and the time from then to the next forecast."""
    start = time.perf_counter()
    stop_daemon()
    stop_time = time.perf_counter()
    fleet.publish_next()
    fleet.daemon.launch(LAUNCHER)
    fleet.wait_for_forecasts(1)
    return stop_time - start, time.perf_counter() - stop_time


def report_restarts(fleet):
    shutdown_s, clean_start_s = measure_restart_s(fleet, fleet.daemon.stop)
    # For a large fleet, this leaves the longest journal that does not trigger a snapshot.
    round_count = get_kind_spec(fleet.kind).limits.max_journal_slots // fleet.stream_count - 1
    for _ in range(min(round_count, MAX_JOURNAL_ROUNDS)):
        fleet.run_round()
    _, recovery_s = measure_restart_s(fleet, fleet.daemon.kill)
    print(f"  shutdown on SIGTERM: {shutdown_s:.1f} s")
    print(f"  first forecast: {clean_start_s:.1f} s after SIGTERM, {recovery_s:.1f} s after SIGKILL")


def run_benchmark(kind, stream_count):
    tables = f'[groups.g]\nkind = "{kind}"\ntopic = "in/{{asset}}"\nstep = "{STEPS[kind]}s"\n'
    with start_broker() as (broker, directory):
        daemon = Daemon(directory, broker.port, tables, training=True)
        fleet = Fleet(daemon, directory, kind, stream_count)
        try:
            daemon.start(launcher=LAUNCHER)
            fleet.disable_training()
            fleet.run_round(WARM_UP_SLOTS)
            report_cpu_and_memory(fleet)
            report_scrape(fleet)
            report_latency(fleet)
            report_restarts(fleet)
        finally:
            daemon.kill()


def main():
    for kind, stream_counts in STREAM_COUNTS.items():
        for stream_count in stream_counts:
            run_benchmark(kind, stream_count)
