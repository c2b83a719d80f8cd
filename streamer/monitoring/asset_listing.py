"""The rows of `streamer assets list`."""

import sqlite3

import numpy as np

from streamer.core.times import format_time
from streamer.monitoring.health import STALE_AFTER_STEPS
from streamer.storage import history, series


def describe_assets(db: sqlite3.Connection, series_id: int, step: float, now: float) -> list[dict[str, object]]:
    spans: dict[int, tuple[int, float | None, float | None]] = {}
    for slots in map(history.deduplicate_slots, history.iter_shards(db, series_id)):
        asset_ids, first_indices, counts = np.unique(slots.rows, return_index=True, return_counts=True)
        first_times, last_times = slots.slots[first_indices] * step, slots.slots[first_indices + counts - 1] * step
        spans |= zip(
            asset_ids.tolist(),
            zip(counts.tolist(), first_times.tolist(), last_times.tolist(), strict=True),
            strict=True,
        )
    rows: list[dict[str, object]] = []
    for asset_id, name, is_served, retired_at in series.list_asset_records(db, series_id):
        slot_count, first_time, last_time = spans.get(asset_id, (0, None, None))
        if not is_served:
            state = "evicted"
        elif retired_at is not None and (last_time or 0) <= retired_at + step:
            state = "retired"
        else:
            state = "live" if now - (last_time or 0) <= STALE_AFTER_STEPS * step else "stale"
        span = {"first slot": first_time and format_time(first_time), "last slot": last_time and format_time(last_time)}
        rows.append({"asset": name, "state": state, "slots": slot_count, **span})
    return sorted(rows, key=lambda row: str(row["asset"]))
