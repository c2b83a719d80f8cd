"""The health of each stream, for the metrics and the status page."""

import numpy as np

from streamer.core.quality import Quality
from streamer.engine.engine import Engine
from streamer.engine.kind import Array

HEALTH_STATES = ("stale", "suspect", "ok")  # worst first
_STALE, _SUSPECT, _OK = np.arange(len(HEALTH_STATES), dtype=np.int8)
STALE_AFTER_STEPS = 3


def compute_ages(engine: Engine, rows: Array, now: float) -> Array:
    """Return the seconds since the end of each stream's newest slot."""
    return now - engine.get_newest_slots(rows) * engine.step


def get_latest_actuals(engine: Engine, rows: Array) -> Array:
    """Return [N, targets] at each stream's newest slot. Limited power is NaN: the engine holds only an estimate."""
    actuals = engine.kind.extract_targets(engine.get_recent_channels(rows, 1))[..., 0]
    if not engine.schedules:
        return actuals
    slot_ends = engine.get_newest_slots(rows)[:, None] * engine.step
    limits = engine.availability.compute_limits(rows, slot_ends, engine.forecaster.covariates.get_capacities(rows))
    return np.where(limits.factors < 1, np.nan, actuals)


def classify_streams(engine: Engine, rows: Array, now: float) -> Array:
    """Return indices into `HEALTH_STATES`, as int8, which NumPy sorts in linear time."""
    is_stale = compute_ages(engine, rows, now) > STALE_AFTER_STEPS * engine.step
    is_suspect = engine.get_quality(rows) & Quality.SUSPECT.value != 0
    return np.where(is_stale, _STALE, np.where(is_suspect, _SUSPECT, _OK))


def count_streams_by_health(engine: Engine, now: float) -> dict[str, int]:
    states = classify_streams(engine, engine.get_started_rows(), now)
    counts = np.bincount(states, minlength=len(HEALTH_STATES))
    return dict(zip(HEALTH_STATES, counts.tolist(), strict=True))
