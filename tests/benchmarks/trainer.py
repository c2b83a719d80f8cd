"""Peak memory of the trainer's process, on the largest history that it reads."""

import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np
import psutil

from streamer.daemon.trainer_process import MAX_TRAINING_SLOTS, encode_request
from streamer.daemon.training import TRAINER_COMMAND, build_training_request
from streamer.engine.slots import Slots
from streamer.storage import database, history, journal
from streamer.training.outcome import Outcome
from tests.support.simulations import Simulation
from tests.support.sites import STEPS, make_site, to_payloads

STREAM_COUNT = 16
GRADIENT_STEPS = 10  # memory does not depend on it
POLL_INTERVAL_S = 0.02


def prepare_request(directory, kind):
    """Store `MAX_TRAINING_SLOTS` slots in `directory`, and return the request to train on them."""
    site = make_site(kind, MAX_TRAINING_SLOTS // STREAM_COUNT)
    readings = to_payloads(site)[-3:]
    tables = f'[groups.g]\nkind = "{kind}"\ntopic = "in/{{asset}}"\nstep = "{STEPS[kind]}s"\n'
    with Simulation(directory, tables) as simulation:
        for index in range(STREAM_COUNT):
            simulation.publish(readings[-1]["time"] + 1, f"in/{index}", readings)
        (group,) = simulation.runtime.groups
        request = build_training_request(simulation.runtime, group)
        simulation.stop()
    missing_values = np.full(len(site.times), np.nan)
    values = np.column_stack([site.values.get(name, missing_values) for name in group.pipeline.kind.signals])
    slots = (site.times // STEPS[kind]).astype(np.int64)
    with database.open_store(directory / "state", writable=True) as db:
        for row in range(STREAM_COUNT):
            journal.append_entry(
                db, request.series_id, b"", [Slots.from_values(np.full_like(slots, row), slots, values)]
            )
            history.compact_journal(db, request.series_id, 0)
    return msgspec.structs.replace(request, steps=GRADIENT_STEPS)


def report_peak_memory(kind):
    """Anonymous memory is what a cgroup's limit cannot reclaim; the rest is mostly torch's shared libraries."""
    peak_bytes = peak_anonymous_bytes = 0
    with tempfile.TemporaryDirectory() as directory, tempfile.TemporaryFile() as output:
        request = prepare_request(Path(directory), kind)
        with psutil.Popen(TRAINER_COMMAND, stdin=subprocess.PIPE, stdout=output) as trainer:
            trainer.stdin.write(encode_request(request))
            trainer.stdin.flush()
            while trainer.poll() is None:
                with suppress(psutil.NoSuchProcess):
                    memory = trainer.memory_info()
                    peak_bytes = max(peak_bytes, memory.rss)
                    peak_anonymous_bytes = max(peak_anonymous_bytes, memory.rss - memory.shared)
                time.sleep(POLL_INTERVAL_S)
        output.seek(0)
        example_count = msgspec.msgpack.decode(output.read(), type=Outcome).report["examples"]
    memory_mb = f"{peak_bytes / 1e6:.0f} MB resident, {peak_anonymous_bytes / 1e6:.0f} MB anonymous"
    print(f"{kind:<6} {example_count:,} examples: {memory_mb}", flush=True)


def main():
    for kind in STEPS:
        report_peak_memory(kind)
