"""The trainer's process: one request from standard input, one outcome to standard output.

Its imports are lazy so that it watches for the daemon's exit before it spends seconds loading torch.
"""

import contextlib
import json
import os
import signal
import sys
import threading
from pathlib import Path
from typing import Any

import msgspec
lazy import numpy as np

lazy from streamer.config.groups import ModelSettings
lazy from streamer.networks.runtime import limit_to_one_thread
lazy from streamer.storage import database, history, model_registry
lazy from streamer.training.fine_tuning import fine_tune
lazy from streamer.training.history import build_series
lazy from streamer.training.outcome import Outcome

MAX_TRAINING_SLOTS = 600_000  # read from the store


class TrainingRequest(msgspec.Struct):
    state_directory: str
    series_id: int
    settings: dict[str, Any]  # of ModelSettings
    version: int  # the model to start from
    trained_until: float
    shard: int
    summaries: dict[int, list[float]]  # the covariates of each row to train on
    live_centres: list[list[float]]
    seed: int
    steps: int


def encode_request(request: TrainingRequest) -> bytes:
    """Return one line. Unlike msgspec, `json` preserves the infinite limits that `summaries` may hold."""
    return json.dumps(msgspec.to_builtins(request)).encode() + b"\n"


def decode_request(line: bytes) -> TrainingRequest:
    return msgspec.convert(json.loads(line), TrainingRequest, str_keys=True)


def train_network(request: TrainingRequest) -> Outcome:
    limit_to_one_thread()
    settings = ModelSettings.model_validate(request.settings)
    kind, summaries = settings.make_kind(), {row: np.array(summary) for row, summary in request.summaries.items()}
    with database.open_store(Path(request.state_directory)) as db:
        slots = next(history.iter_shards(db, request.series_id, request.shard, MAX_TRAINING_SLOTS), None)
        weights = model_registry.read_weights(db, request.series_id, request.version)
    current = settings.load_model(weights, request.version if weights else 0)
    assert current is not None
    series = build_series(kind, slots, summaries) if slots else []
    strategy, live_centres = settings.create_training_strategy(), np.array(request.live_centres)
    return fine_tune(kind, strategy, series, current, request.trained_until, live_centres, request.seed, request.steps)


def _wait_for_daemon_exit() -> None:
    """Standard input closes when the daemon ends, even by SIGKILL."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the daemon handles Ctrl-C
    with contextlib.suppress(OSError):  # under a memory limit, the kernel must kill the trainer and not the daemon
        Path("/proc/self/oom_score_adj").write_text("1000")
    if line := sys.stdin.buffer.readline():
        threading.Thread(target=_wait_for_daemon_exit, daemon=True).start()
        sys.stdout.buffer.write(msgspec.msgpack.encode(train_network(decode_request(line))))


if __name__ == "__main__":
    main()
