"""Turns a pipeline's outputs into writes to the store."""

import sqlite3
from functools import partial

from streamer.pipeline.events import AssetRenamed, AssetsReset, JournalEvent, encode_events
from streamer.pipeline.outputs import Outputs
from streamer.storage import history, journal, series, snapshots
from streamer.storage.database import Write
from streamer.storage.journal import JournalSize
from streamer.storage.recovery import Recovery

MAX_QUICK_MERGE_RECORDS = 10_000


class Recorder:
    """A write runs later, on another thread, so it holds copies and never reads the pipeline."""

    def __init__(self, series_id: int, recovery: Recovery) -> None:
        self._series_id, self._pipeline = series_id, recovery.pipeline
        self._journal_size, self._is_snapshot_requested = recovery.journal_size, recovery.needs_snapshot
        self.asset_index = recovery.asset_index

    @property
    def has_changes(self) -> bool:
        """Whether the store's snapshot is behind the pipeline."""
        return self._is_snapshot_requested or self._journal_size.entry_count > 0

    @property
    def is_snapshot_slow(self) -> bool:
        """Whether merging a backfill would delay a stop. The journal holds it, so the snapshot can wait."""
        return self._journal_size.partial_slot_count > MAX_QUICK_MERGE_RECORDS

    @property
    def needs_snapshot(self) -> bool:
        limits, stream_count = self._pipeline.spec.settings.spec.limits, len(self._pipeline.engine.assets)
        max_slots = max(limits.max_journal_slots, limits.min_journal_slots_per_stream * stream_count)
        return self._is_snapshot_requested or self._journal_size.is_over_limit(max_slots)

    def record_outputs(self, outputs: Outputs) -> Write:
        series_id, events = self._series_id, encode_events(outputs.journal)
        asset_writes = self._record_assets(outputs.journal)
        slots = list(map(self.asset_index.to_stored_slots, outputs.slots))
        self._journal_size.entry_count += 1
        self._journal_size.byte_count += len(events)
        self._journal_size.add_slots(slots)

        def write(db: sqlite3.Connection) -> None:
            for write_assets in asset_writes:
                write_assets(db)
            journal.append_entry(db, series_id, events, slots)

        return write

    def record_snapshot(self, age_s: float) -> Write:
        series_id, snapshot = self._series_id, self._pipeline.take_snapshot()
        self._journal_size, self._is_snapshot_requested = JournalSize(), False

        def write(db: sqlite3.Connection) -> None:
            snapshots.write_snapshot(db, series_id, snapshot)
            history.compact_journal(db, series_id, age_s)

        return write

    def _record_assets(self, events: list[JournalEvent]) -> list[Write]:
        renames = [event for event in events if isinstance(event, AssetRenamed)]
        # Recovery takes new rows from the table of assets, so no journal entry may use an asset's former name.
        self._is_snapshot_requested |= any(rename.is_same_asset for rename in renames)
        writes = self.asset_index.update_rows(self._pipeline.engine.assets, renames)
        return writes + [
            partial(series.mark_retired, series_id=self._series_id, names=event.assets, now=event.now)
            for event in events
            if isinstance(event, AssetsReset) and event.is_retired
        ]
