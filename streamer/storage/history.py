"""Stored slots. They enter with the journal, and move into compressed chunks at each snapshot.

A chunk holds only whole slots, each of which supersedes its earlier versions. The journal also holds late readings and
imported slots, which are merged with the stored slots whenever the journal is read or compacted.
"""

import sqlite3
import zlib
from collections.abc import Iterator

import numpy as np

from streamer.engine.slot_encoding import PackedSlots, pack_slots
from streamer.engine.slots import AMENDED, Slots, concatenate_slots
from streamer.engine.types import Array
from streamer.storage import series
from streamer.storage.slot_merging import SlotMerger, compute_slot_keys

SHARD_SIZE = 64  # streams per chunk, so that training and export need not read a whole fleet at once


def compact_journal(db: sqlite3.Connection, series_id: int, age_s: float) -> None:
    """Move the journal's slots into history, and delete its events. Call it in a snapshot's transaction."""
    if slots := _read_journal_slots(db, series_id, series.read_signals(db, series_id)):
        shards = slots.rows // SHARD_SIZE
        order = np.argsort(shards, kind="stable")
        query = "INSERT INTO history (series, shard, age, first_slot, last_slot, slots) VALUES (?, ?, ?, ?, ?, ?)"
        for indices in np.split(order, np.flatnonzero(np.diff(shards[order])) + 1):
            chunk = slots.select(indices)
            slot_range, compressed = (
                (int(chunk.slots.min()), int(chunk.slots.max())),
                zlib.compress(pack_slots(chunk), 1),
            )
            db.execute(query, (series_id, int(shards[indices[0]]), age_s, *slot_range, compressed))
    db.execute("DELETE FROM journal WHERE series = ?", (series_id,))


def iter_shards(
    db: sqlite3.Connection,
    series_id: int,
    shard: int | None = None,
    max_slots: float = np.inf,
    include_journal: bool = True,
) -> Iterator[Slots]:
    """Yield about the newest `max_slots` slots of `shard`, or of each shard, in the order written."""
    signals = series.read_signals(db, series_id)
    journal_slots = _read_journal_slots(db, series_id, signals) if include_journal else None
    asset_count = db.execute("SELECT count(*) FROM assets WHERE series = ?", (series_id,)).fetchone()[0]
    query = "SELECT slots FROM history WHERE series = ? AND shard = ? ORDER BY age DESC, id DESC"
    for index in range(-(-asset_count // SHARD_SIZE)) if shard is None else [shard]:
        newest_first = [journal_slots.select(journal_slots.rows // SHARD_SIZE == index)] if journal_slots else []
        slot_count = sum(len(part.rows) for part in newest_first)
        for (compressed,) in db.execute(query, (series_id, index)):
            if slot_count >= max_slots:
                break
            newest_first.append(PackedSlots(zlib.decompress(compressed), len(signals)).slots)
            slot_count += len(newest_first[-1].rows)
        if slot_count:
            yield concatenate_slots(newest_first[::-1])


def deduplicate_slots(slots: Slots) -> Slots:
    """Return each slot once, as it was last written, sorted by stream and time."""
    order = np.lexsort((slots.slots, slots.rows))
    is_superseded = (np.diff(slots.rows[order]) == 0) & (np.diff(slots.slots[order]) == 0)
    return slots.select(order[np.append(~is_superseded, True)])


def _read_journal_slots(db: sqlite3.Connection, series_id: int, signals: tuple[str, ...]) -> Slots | None:
    """Return the journal's records as whole slots. Those that change nothing are left out."""
    query = "SELECT slots FROM journal WHERE series = ? AND slots IS NOT NULL ORDER BY id"
    parts = [
        PackedSlots(packed, len(signals)).unpack_with_timestamps() for (packed,) in db.execute(query, (series_id,))
    ]
    if not parts:
        return None
    slots = concatenate_slots(parts)
    if not (is_partial := slots.modes > AMENDED).any():
        return slots
    keys = compute_slot_keys(slots)
    needs_merge = np.isin(keys, keys[is_partial])
    stored = _read_stored_slots(db, series_id, len(signals), slots.select(is_partial))
    # Most records of a backfill or an import are alone in their slots, and so are whole already.
    all_keys = np.concatenate([keys, compute_slot_keys(stored)]) if stored else keys
    _, positions, counts = np.unique(all_keys, return_inverse=True, return_counts=True)
    is_alone = is_partial & (counts[positions[: len(keys)]] == 1)
    slots.modes[is_alone], needs_merge[is_alone] = AMENDED, False
    merged = SlotMerger(signals).merge_records(stored, slots.select(needs_merge))
    if merged:
        # Each merged slot takes the position of its last whole record, so that the order of closing is kept.
        whole_indices = dict(zip(keys[~is_partial].tolist(), np.flatnonzero(~is_partial).tolist(), strict=True))
        merged_positions = [whole_indices.get(key, -1) for key in compute_slot_keys(merged).tolist()]
        order = np.argsort(np.concatenate([np.flatnonzero(~needs_merge), merged_positions]), kind="stable")
        return concatenate_slots([slots.select(~needs_merge), merged]).select(order)
    return None if needs_merge.all() else slots.select(~needs_merge)


def _read_stored_slots(db: sqlite3.Connection, series_id: int, signal_count: int, requested: Slots) -> Slots | None:
    """Return the chunks' versions of the slots in `requested`, with their timestamps, in the order written."""
    keys, shards, parts = compute_slot_keys(requested), requested.rows // SHARD_SIZE, []
    for shard in np.unique(shards).tolist():
        for chunk_id in _find_chunks(db, series_id, shard, np.unique(requested.slots[shards == shard])):
            (compressed,) = db.execute("SELECT slots FROM history WHERE id = ?", (chunk_id,)).fetchone()
            chunk = PackedSlots(zlib.decompress(compressed), signal_count)
            parts.append(chunk.select_with_timestamps(np.flatnonzero(np.isin(compute_slot_keys(chunk.slots), keys))))
    return concatenate_slots(parts) if parts else None


def _find_chunks(db: sqlite3.Connection, series_id: int, shard: int, slots: Array) -> list[int]:
    """Return the ids of the chunks whose range holds one of `slots`, which are sorted."""
    query = "SELECT id, first_slot, last_slot FROM history WHERE series = ? AND shard = ? AND last_slot >= ?"
    chunks = db.execute(query, (series_id, shard, int(slots[0]))).fetchall()
    return sorted(id for id, first, last in chunks if slots.searchsorted(first) < slots.searchsorted(last, "right"))
