"""`streamer demo`: the daemon, an embedded broker and simulated sensors on an accelerated clock."""

import argparse
import asyncio
import socket
import sys
import tempfile
import threading
import time
from functools import partial
from pathlib import Path

from streamer.cli.tables import print_table
from streamer.core.clock import FastClock
from streamer.core.errors import UserError
from streamer.core.logs import configure_logging
from streamer.core.times import format_time
lazy from streamer.advice.message import Advice
lazy from streamer.commissioning.demo import DemoSite, build_summary_rows, make_demo_settings, send_messages
lazy from streamer.config.settings import Settings
lazy from streamer.daemon.service import Daemon, run_daemon
lazy from streamer.daemon.simulation import SimulatedClock, Simulator
lazy from streamer.daemon.startup import BufferingDriver, open_synchronous_runtime
lazy from streamer.monitoring.status import DaemonStatus

MAX_SPEED = 600
POLL_INTERVAL_S = 0.1
PRINT_INTERVAL_S = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--speed", type=float, default=60, help="multiple of real time; default: 60")
    parser.add_argument("--seconds", type=float, help="stop after this long; default: run until Ctrl-C")
    parser.add_argument("--port", type=int, help="the embedded broker's port; default: 1883 if it is free")
    parser.add_argument("--metrics-port", type=int, help="the HTTP port; default: 9464 if it is free")


def run(args: argparse.Namespace) -> None:
    if not 1 <= args.speed <= MAX_SPEED:
        raise UserError(f"--speed {args.speed:g}: use a number from 1 to {MAX_SPEED}")

    configure_logging("error")
    port = args.port or _find_free_port(1883)
    metrics_port = args.metrics_port or _find_free_port(9464)
    print(f"Status page  http://127.0.0.1:{metrics_port}/")
    print(f"Metrics      http://127.0.0.1:{metrics_port}/metrics")
    print(f"Forecasts    mosquitto_sub -p {port} -t 'streamer/#' -v", flush=True)
    with tempfile.TemporaryDirectory(prefix="streamer-demo-") as state_directory:
        settings = make_demo_settings(Path(state_directory), port, metrics_port)
        start_time = time.time()
        site = DemoSite(settings, start_time)
        _replay_history(site, settings)
        clock = FastClock(args.speed, start_time)
        asyncio.run(run_daemon(settings, clock, partial(_run_demo, site=site, duration_s=args.seconds)))


def _replay_history(site: DemoSite, settings: Settings) -> None:
    """Fill the store on a simulated clock. Fine-tuning is left to the daemon."""
    settings = settings.model_copy(update={"training": settings.training.model_copy(update={"enabled": False})})
    driver, clock = BufferingDriver(), SimulatedClock()
    with open_synchronous_runtime(settings, driver, clock) as runtime:
        simulator = Simulator(runtime, driver, clock)
        for line in site.iter_power_history():
            simulator.handle_line(line)


def _find_free_port(preferred_port: int) -> int:
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", preferred_port))
        except OSError:
            probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


async def _run_demo(daemon: Daemon, site: DemoSite, duration_s: float | None) -> None:
    """Once the daemon has subscribed, publish readings from a thread and print a summary periodically."""
    while not daemon.connection.subscribed:
        await asyncio.sleep(POLL_INTERVAL_S)
    if duration_s is not None:
        daemon.loop.call_later(duration_s, daemon.stopping.set)
    stop = threading.Event()
    latest_advice = {group.name: group.statistics.latest_advice for group in daemon.get_status().groups}

    def get_advice(group: str, asset: str) -> Advice | None:
        return latest_advice[group].get(asset)  # one lookup, so another thread may make it

    sensor_task = asyncio.create_task(
        asyncio.to_thread(send_messages, site, daemon.settings, daemon.clock, get_advice, stop)
    )
    try:
        while not sensor_task.done():
            status = daemon.get_status()
            if all(group.statistics.latest_forecasts for group in status.groups):
                _print_summary(status)
                await asyncio.sleep(PRINT_INTERVAL_S)
            else:
                await asyncio.sleep(POLL_INTERVAL_S)
    finally:
        stop.set()
        await sensor_task


def _print_summary(status: DaemonStatus) -> None:
    print(f"\n{format_time(round(status.now))} (simulated; Ctrl-C stops)")
    print_table([row for group in status.groups for row in build_summary_rows(group)])
    sys.stdout.flush()
