"""Runs the trainer's process for the groups that are due, and stores the networks that it promotes."""

import asyncio
import logging
import os
import sqlite3
import sys
import time

import msgspec
import numpy as np

from streamer.daemon.group import Group
from streamer.daemon.runtime import Runtime
from streamer.daemon.trainer_process import TrainingRequest, encode_request
from streamer.pipeline.events import TrainingFinished
from streamer.storage import model_registry
from streamer.storage.history import SHARD_SIZE
from streamer.storage.writer import Writer
from streamer.training.outcome import Outcome

log = logging.getLogger(__name__)

TRAINER_NICENESS = 15
TRAINER_COMMAND = [sys.executable, "-P", "-m", "streamer.daemon.trainer_process"]


async def wait_for_commit(writer: Writer) -> None:
    """Wait until all that has been submitted is committed."""
    committed = asyncio.Event()
    writer.submit([], committed.set)
    await committed.wait()


async def train_due_groups(runtime: Runtime) -> None:
    """Fine-tune each group that is due, one at a time."""
    for group in runtime.groups:
        if group.needs_training:
            await _train_group(runtime, group)


def build_training_request(runtime: Runtime, group: Group) -> TrainingRequest:
    """A large fleet trains on one shard of streams per run, and the runs rotate through the shards."""
    engine = group.pipeline.engine
    rows = engine.get_started_rows()
    asset_ids = group.recorder.asset_index.ids_by_row[rows]
    shards = np.unique(asset_ids // SHARD_SIZE)
    shard = int(shards[group.pipeline.model_state.training_run_count % len(shards)])
    covariates = engine.forecaster.covariates
    return TrainingRequest(
        state_directory=str(runtime.settings.state.dir),
        series_id=group.series_id,
        settings=group.settings.dump_model_settings(),
        version=group.model_version.version,
        trained_until=group.model_version.trained_until,
        shard=shard,
        summaries={
            asset_id: covariates.get_summary(row).tolist()
            for asset_id, row in zip(asset_ids.tolist(), rows.tolist(), strict=True)
            if asset_id // SHARD_SIZE == shard
        },
        live_centres=engine.regimes.seeded_centres.tolist(),
        seed=engine.training_schedule.max_stream_slots,
        steps=runtime.settings.training.steps,
    )


async def _train_group(runtime: Runtime, group: Group) -> None:
    await wait_for_commit(runtime.writer)  # the trainer reads the newest slots from the store
    runtime.poll_model_registry()
    started, request = time.monotonic(), build_training_request(runtime, group)
    group.is_training = True
    try:
        outcome = await _run_trainer_with_timeout(request, runtime.settings.training.timeout)
    finally:
        group.is_training = False
    runtime.apply_events(group, [TrainingFinished()])

    def store_version(db: sqlite3.Connection) -> None:
        # Otherwise the user has rolled back the version that this one was fine-tuned from.
        if model_registry.get_active_version(db, request.series_id).version == request.version:
            model_registry.add_version(db, request.series_id, runtime.clock.get_time(), outcome)

    if outcome.verdict == "adopted":
        runtime.writer.submit([store_version])
        await wait_for_commit(runtime.writer)
        runtime.poll_model_registry()
    group.statistics.training_runs[outcome.verdict] += 1
    group.statistics.training_time.observe(time.monotonic() - started)
    level = logging.ERROR if outcome.verdict == "failed" else logging.INFO
    log.log(level, "group %s: fine-tune %s: %s", group.name, outcome.verdict, outcome.report)


async def _run_trainer_with_timeout(request: TrainingRequest, timeout_s: float) -> Outcome:
    try:
        return await asyncio.wait_for(_run_trainer(request), timeout_s)
    except TimeoutError:
        return Outcome("failed", report={"why": f"it took over {timeout_s:g} s (training.timeout)"})
    except (OSError, msgspec.DecodeError) as error:
        return Outcome("failed", report={"why": str(error)})


async def _run_trainer(request: TrainingRequest) -> Outcome:
    pipe = asyncio.subprocess.PIPE
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("STREAMER_", "NOTIFY_"))}
    process = await asyncio.create_subprocess_exec(*TRAINER_COMMAND, stdin=pipe, stdout=pipe, env=environment)
    assert process.stdin
    assert process.stdout
    try:
        os.setpriority(os.PRIO_PROCESS, process.pid, min(19, os.getpriority(os.PRIO_PROCESS, 0) + TRAINER_NICENESS))
        process.stdin.write(encode_request(request))
        output = await process.stdout.read()
        if exit_status := await process.wait():
            return Outcome("failed", report={"why": f"the trainer ended with status {exit_status}"})
        return msgspec.msgpack.decode(output, type=Outcome)
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
        process.stdin.close()
