"""SIGKILL at seeded moments under load, with a record of what was sent."""

import random
import threading
import time
from collections import Counter, defaultdict

import psutil

from streamer.core.times import format_time
from streamer.storage import journal, snapshots
from tests.support.brokers import Client, wait_until
from tests.support.daemons import WIND_GROUP_TOML
from tests.support.forked import ForkedDaemon
from tests.support.sites import START

ASSET_COUNT = 20
DRAIN_TIMEOUT_S = 75
UNSTAMPED_GROUP_TOML = WIND_GROUP_TOML.replace("turbines", "unstamped").replace("sensors", "bare")


def inject_slow_snapshots(directory):
    """Make snapshots frequent and slow, so that some kills interrupt one."""
    journal.JournalSize.is_over_limit = lambda size, _: size.slot_count >= 100
    write_snapshot = snapshots.write_snapshot

    def write_with_marker(*args):
        write_snapshot(*args)
        (directory / "snapshot").touch()
        time.sleep(0.03)
        (directory / "snapshot").unlink()

    snapshots.write_snapshot = write_with_marker


def kill_repeatedly(port, directory, kills, max_lifetime_s):
    """Each process runs up to `max_lifetime_s` seconds, or until its next snapshot."""
    generator, stop, counts = random.Random(0), threading.Event(), Counter()
    sent_speeds = defaultdict(list)
    daemon = ForkedDaemon(
        directory,
        port,
        WIND_GROUP_TOML + UNSTAMPED_GROUP_TOML + "[training]\nsteps = 20\n",
        training=True,
        fault=inject_slow_snapshots,
    )

    def send_readings(client):
        speeds, batch_index = random.Random(1), 0
        while not stop.wait(0.03) or batch_index % 3:
            batch_index += 1
            for asset in range(ASSET_COUNT):
                sent_speeds[f"wt{asset}", format_time(START + -(-batch_index // 3) * 60)].append(
                    speed := speeds.uniform(5, 9)
                )
                client.publish(f"sensors/wt{asset}/wind", {"time": START + 20 * batch_index, "wind_speed": speed})
            client.publish("bare/mast/wind", {"wind_speed": speed})
            counts["sent"] += ASSET_COUNT + 1

    with daemon, Client(port, "nothing") as client:
        past = [{"time": START - 60 * minute, "wind_speed": generator.uniform(5, 9)} for minute in range(600, 0, -1)]
        client.publish("sensors/past/wind", past)  # so that training is due at once
        (sender := threading.Thread(target=send_readings, args=(client,))).start()
        try:
            for kill in range(kills):
                (directory / "snapshot").unlink(missing_ok=True)
                time.sleep(max_lifetime_s * generator.random() ** 2)
                process = psutil.Process(daemon.process.pid)
                if trigger := (None, (directory / "snapshot").exists, None, process.children)[kill % 4]:
                    deadline = time.monotonic() + 3
                    wait_until(lambda trigger=trigger, deadline=deadline: trigger() or time.monotonic() > deadline)
                counts["during training"] += bool(process.children())
                assert daemon.process.poll() is None, daemon.log
                daemon.kill()
                counts["during a snapshot"] += (directory / "snapshot").exists()
                daemon.launch()
        finally:
            stop.set()
            sender.join()
        for offset_s in (63, 64):  # these close the last slot; one alone could be a bad timestamp
            client.publish("bare/mast/wind", {"time": time.time() + offset_s, "wind_speed": 1})
        deadline = time.monotonic() + DRAIN_TIMEOUT_S
        while True:
            slots = {(slot["asset"], slot["time"]): slot for slot in daemon.export_slots() if slot["asset"] != "past"}
            unstamped_slots = [slot for slot in daemon.export_slots("unstamped") if slot["wind_speed"] != "1.0"]
            counts["stored"] = sum(int(slot["readings"]) for slot in [*slots.values(), *unstamped_slots])
            if counts["stored"] >= counts["sent"] or time.monotonic() > deadline:
                break
            time.sleep(0.3)

    counts["wrong slots"] = len(slots.keys() ^ sent_speeds.keys()) + sum(
        int(slot["readings"]) != len(sent_speeds[key])
        or abs(float(slot["wind_speed"]) - sum(sent_speeds[key]) / 3) > 1e-5
        for key, slot in slots.items()
    )
    return counts
