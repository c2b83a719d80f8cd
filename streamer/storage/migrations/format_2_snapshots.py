"""Splits format 1's snapshots, one dictionary per group, into components."""

import sqlite3
import zlib

import numpy as np
import safetensors.numpy

from streamer.engine.kind import State
from streamer.kinds.tide.moments import Moments
from streamer.pipeline.state import ComponentSnapshot, Snapshot
from streamer.storage.migrations.format_2_resampler import convert_resampler_state

# For each component, the format 1 key of each of its arrays. A group has only those of its kind.
_FORMAT_1_KEYS = {
    "resampler": {"msgpack": "group.slotter"},
    "windows": {"channels": "group.rows.past", "block_start": "group.rows.start", "newest_slot": "group.rows.last"},
    "streams": {"slot_count": "group.rows.slots", "regime": "group.rows.regime", "quality": "group.rows.quality"},
    "pending": {"origin_slots": "group.rows.origins", "offsets": "group.rows.offsets", "features": "group.rows.frames"},
    "linear": {
        "moments": "group.rows.moments",
        "coefficients": "group.rows.coefficients",
        "sample_count": "group.rows.examples",
    },
    "outliers": {"typical_magnitude": "group.rows.typical"},
    "ensemble": {
        "weights": "group.rows.weights",
        "error_products": "group.rows.products",
        "sample_count": "group.rows.evidence",
    },
    "calibration": {"width_factors": "group.rows.widths", "sample_count": "group.rows.calibrated"},
    "scores": {
        "age_slots": "group.scores.age",
        "sample_count": "group.scores.count",
        "covered_count": "group.scores.covered",
        "absolute_error_sum": "group.scores.absolute",
        "squared_error_sum": "group.scores.squared",
    },
    "regimes": {"centres": "group.regimes.centres", "update_counts": "group.regimes.learned"},
    "training_schedule": {"counters": "group.schedule.counts", "detector_samples": "group.schedule.watched"},
    "covariates": {
        "peak_kw": "group.knowledge.peak",
        "valid_slot_count": "group.knowledge.seen",
        "moments": "group.knowledge.moments",
        "terms": "group.knowledge.terms",
        "lags": "group.knowledge.lags",
        "progress": "group.knowledge.progress",
    },
    "advisor": {"cause_code": "advisor.cause", "stale_at": "advisor.stale_at"},
    "yaw": {
        "position_deg": "advisor.position",
        "twist_deg": "advisor.twist",
        "remaining_travel_deg": "advisor.to_go",
        "updated_at": "advisor.seen_at",
        "free_at": "advisor.free_at",
        "is_withdrawn": "advisor.lapsed",
    },
    "yaw_hold": {"renew_at": "advisor.renew_at"},
    "yaw_conventional": {"filtered_direction_deg": "advisor.filtered", "position_deg": "advisor.conventional"},
    "sluice": {"due_at": "advisor.due", "reported_in_service": "advisor.in_service"},
    "sluice_plan": {
        "modes": "advisor.orders",
        "expected_levels_m": "advisor.expected",
        "turbines_in_service": "advisor.planned_in_service",
        "basin_levels_m": "advisor.levels",
        "basin_modes": "advisor.modes",
        "basin_energy_mwh": "advisor.energy_mwh",
        "basin_revenue": "advisor.revenue",
        "basin_switch_counts": "advisor.switches",
        "start": "advisor.times.0",
        "end": "advisor.times.1",
        "first_mode_start": "advisor.times.2",
    },
    "slot_tails": {},
    "receipts": {"checksums": "receipts"},
    "model": {"version": "version", "training_run_count": "training_run_count"},
}


def read_format_1_snapshot(db: sqlite3.Connection, series_id: int) -> Snapshot:
    """Leave out the components that a damaged piece may belong to, so that recovery rebuilds them from history."""
    arrays, is_damaged = _read_arrays(db, series_id)
    arrays["training_run_count"] = np.zeros(1, np.int64)
    arrays.setdefault("version", np.zeros(1, np.int64))
    for column, times in enumerate(arrays.get("advisor.times", np.zeros((0, 0))).T):
        arrays[f"advisor.times.{column}"] = times
    snapshot: Snapshot = {}
    for component, keys in _FORMAT_1_KEYS.items():
        state = {name: arrays[key] for name, key in keys.items() if key in arrays}
        if len(state) == len(keys) or (component == "covariates" and not is_damaged):
            snapshot[component] = ComponentSnapshot(1, state)
    if "resampler" in snapshot:
        (step,) = db.execute("SELECT step FROM series WHERE id = ?", (series_id,)).fetchone()
        snapshot["resampler"] = ComponentSnapshot(2, convert_resampler_state(snapshot["resampler"].arrays, step))
    if "covariates" in snapshot and "moments" in snapshot["covariates"].arrays:
        _pack_moments(snapshot["covariates"].arrays)
    return snapshot


def _pack_moments(gauges: State) -> None:
    """Replace the full matrices in a tide group's state with their packed form."""
    moments = list(map(Moments.from_matrix, gauges.pop("moments")))
    gauges["moment_borders"] = np.array([one.border for one in moments])
    gauges["moment_triangles"] = np.array([one.triangle for one in moments])


def _read_arrays(db: sqlite3.Connection, series_id: int) -> tuple[State, bool]:
    """Return the complete arrays, and whether any piece was damaged."""
    arrays: State = {}
    missing_row_counts: dict[str, int] = {}
    is_damaged = False
    query = "SELECT crc, arrays FROM format_1_snapshots WHERE series = ? ORDER BY piece"
    for crc, piece in db.execute(query, (series_id,)):
        if zlib.crc32(piece) != crc:
            is_damaged = True
            continue
        tensors = safetensors.numpy.load(piece)
        start, row_count = tensors.pop("").tolist()
        name, rows = tensors.popitem()
        if name not in arrays:
            arrays[name], missing_row_counts[name] = np.empty((row_count, *rows.shape[1:]), rows.dtype), row_count
        arrays[name][start : start + len(rows)] = rows
        missing_row_counts[name] -= len(rows)
    return {name: array for name, array in arrays.items() if not missing_row_counts[name]}, is_damaged
