"""The daemon through many simulated days, on a clock that moves an hour at a time."""

import asyncio
import gc
import sys
import time

import psutil

from streamer.config.settings import Settings
from streamer.core.clock import Clock
from streamer.core.times import DAY, HOUR
from streamer.daemon import service
from streamer.inputs.files.reader import Table
from streamer.storage import database, history
from tests.support.brokers import Client
from tests.support.sites import START, STEPS, make_site, to_payloads


class HourlyClock(Clock):
    speed, hours = HOUR, 0

    def get_time(self):
        return START + self.get_monotonic_time()

    def get_monotonic_time(self):
        return self.hours * HOUR


def run_simulated_days(port, directory, days, period_days, state=None, training=False):
    """A stream of each kind sends an hour of readings at a time. Return one row of figures per period."""
    groups = {kind: {"kind": kind, "topic": f"{kind}/{{asset}}", "step": f"{step}s"} for kind, step in STEPS.items()}
    tables = {"mqtt": {"port": port}, "metrics": {"enabled": False}, "state": {"dir": directory, **(state or {})}}
    settings = Settings.model_validate(tables | {"groups": groups, "training": {"enabled": training}})
    sites = {kind: make_site(kind, days * DAY // step) for kind, step in STEPS.items()}
    clock, rows, process = HourlyClock(), [], psutil.Process()

    def get_hour_payloads(kind):
        table, count = sites[kind], HOUR // STEPS[kind]
        part = slice((clock.hours - 1) * count, clock.hours * count)
        return to_payloads(Table(table.times[part], {name: column[part] for name, column in table.values.items()}))

    def measure_period(daemon, written):
        with database.open_store(directory) as db:
            oldest = (
                min(slots.slots.min() for slots in history.iter_shards(db, daemon.runtime.groups[0].series_id)) * 60
            )
            size = db.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0]
        return {
            "day": clock.hours // 24,
            "memory, MB": process.memory_info().rss / 1e6,
            "store, MB": size / 1e6,
            "written a day, MB": (process.io_counters().write_bytes - written) / period_days / 1e6,
            "oldest slot, days": float(clock.get_time() - oldest) / DAY,
            "fine-tunes": sum(group.statistics.training_runs.total() for group in daemon.runtime.groups),
        }

    async def send_readings(daemon):
        while not daemon.connection.subscribed:
            await asyncio.sleep(0.01)
        with Client(port, "nothing") as client:
            while clock.hours < 24 * days:
                written = process.io_counters().write_bytes
                for _ in range(24 * period_days):
                    clock.hours += 1
                    for kind in STEPS:
                        client.publish(f"{kind}/site", get_hour_payloads(kind))
                    deadline = time.monotonic() + 30
                    while any(group.statistics.message_count < clock.hours for group in daemon.runtime.groups):
                        assert time.monotonic() < deadline
                        await asyncio.sleep(0.001)
                rows.append(measure_period(daemon, written))
        daemon.stopping.set()

    interval, thresholds = sys.getswitchinterval(), gc.get_threshold()
    try:
        asyncio.run(service.run_daemon(settings, clock, send_readings))
    finally:
        sys.setswitchinterval(interval)
        gc.set_threshold(*thresholds)
    return rows
