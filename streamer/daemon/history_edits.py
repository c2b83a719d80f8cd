"""Builds the events that delete or correct a span of an asset's history."""

import sqlite3
from typing import NamedTuple

import numpy as np

from streamer.core.errors import UserError
from streamer.core.signals import SIGNALS
from streamer.engine.types import Array
from streamer.pipeline.events import HistoryEdited
from streamer.storage import history, series
from streamer.storage.asset_index import AssetIndex

SLOTS_PER_EVENT = 5000


class HistoryEdit(NamedTuple):
    """It applies to the slots that end after `start` and by `end`."""

    asset: str
    start: float
    end: float
    signal: str | None  # None for all
    scale: float  # NaN deletes
    offset: float = 0.0


def build_edit_events(
    db: sqlite3.Connection, series_id: int, step: float, edit: HistoryEdit
) -> tuple[list[HistoryEdited], int]:
    """Return the events, and the number of slots that they change."""
    signals, asset_id = series.read_signals(db, series_id), series.list_assets(db, series_id).index(edit.asset)
    if edit.signal not in (None, *signals):
        raise UserError(f"--signal {edit.signal}: this group stores {', '.join(signals)}")
    if edit.asset not in AssetIndex(db, series_id).stored_names_by_row:
        raise UserError(f"asset {edit.asset!r} has been evicted; its history can be edited once it is served again")
    columns = [index for index, signal in enumerate(signals) if edit.signal in (None, signal)]
    events, slot_count = [], 0
    for stored in map(history.deduplicate_slots, history.iter_shards(db, series_id, asset_id // history.SHARD_SIZE)):
        times, has_value = stored.slots * step, np.isfinite(stored.values[:, columns]).any(axis=1)
        slots = stored.select((stored.rows == asset_id) & (times > edit.start) & (times <= edit.end) & has_value)
        for column in columns:
            slots.values[:, column] = _convert_values(slots.values[:, column], signals[column], edit)
        slots.readings[np.isnan(slots.values).all(axis=1)] = 0
        slot_count = len(slots.rows)
        for start in range(0, slot_count, SLOTS_PER_EVENT):
            part = slots.select(slice(start, start + SLOTS_PER_EVENT))
            events.append(HistoryEdited(edit.asset, part.to_table().tolist(), part.weights.tolist()))
    return events, slot_count


def _convert_values(values: Array, name: str, edit: HistoryEdit) -> Array:
    signal, converted = SIGNALS[name], np.asarray(values * edit.scale + edit.offset)
    if signal.angle:
        return np.asarray(converted % 360)
    if (is_invalid := (converted < signal.low) | (converted > signal.high)).any():
        limits = f"{signal.low:g} to {signal.high:g} {signal.unit}"
        raise UserError(f"that would give {name} = {converted[is_invalid][0]:g}, outside {limits}; nothing was changed")
    return converted
