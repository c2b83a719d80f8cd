"""Rebuilds a pipeline from its snapshot and journal."""

import logging
import sqlite3
from dataclasses import dataclass, field
from functools import partial

import msgspec
import numpy as np

from streamer.engine.slots import CLOSED
from streamer.pipeline.events import JournalEvent, decode_events, encode_events
from streamer.pipeline.isolation import isolate_failure
from streamer.pipeline.pipeline import Pipeline, PipelineSpec
from streamer.storage import history, journal, quarantine, snapshots
from streamer.storage.asset_index import AssetIndex
from streamer.storage.database import Write
from streamer.storage.journal import JournalEntry, JournalSize

log = logging.getLogger(__name__)

REPLAY_BATCH_BYTES = 4 << 20  # of journal entries that go through the engine together
REBUILD_JOURNAL_LENGTHS = 4  # a lost component is rebuilt from this many times the journal's limit of slots


@dataclass
class Recovery:
    pipeline: Pipeline
    asset_index: AssetIndex
    needs_snapshot: bool  # some components were rebuilt, which should not be repeated at the next start
    journal_size: JournalSize = field(default_factory=JournalSize)
    repairs: list[Write] = field(default_factory=list)  # one for each entry whose events were quarantined


def recover_pipeline(db: sqlite3.Connection, series_id: int, spec: PipelineSpec) -> Recovery:
    """Return the pipeline as of the last commit. This only reads `db`; the caller commits `repairs`."""
    entries = journal.read_entries(db, series_id)
    recovery = _load_snapshot(db, series_id, spec)
    try:
        for batch in _group_entries(entries):
            _replay_entries(recovery, batch)
    except sqlite3.Error:
        raise
    except Exception:
        recovery = _replay_with_quarantine(db, series_id, spec, entries)
    resampler = recovery.pipeline.engine.resampler
    resampler.accepted = 0
    resampler.rejected.clear()
    resampler.last_rejected.clear()
    if advisor := recovery.pipeline.advisor:
        advisor.resume()
    return recovery


def _load_snapshot(db: sqlite3.Connection, series_id: int, spec: PipelineSpec) -> Recovery:
    pipeline, asset_index = Pipeline(spec), AssetIndex(db, series_id)
    snapshot, errors = snapshots.read_snapshot(db, series_id)
    if snapshot:
        errors = {name: KeyError(name) for name in pipeline.engine.components if name not in snapshot} | errors
    errors |= pipeline.restore_snapshot(snapshot)
    for name, error in errors.items():
        action = "rebuilding it from history" if name in pipeline.engine.components else "it starts empty"
        log.warning("group %s: cannot restore component %s (%r); %s", spec.name, name, error, action)
    if lost_names := errors.keys() & pipeline.engine.components.keys():
        rebuilt = _learn_from_history(db, series_id, spec, asset_index).take_snapshot()
        pipeline.restore_snapshot({name: rebuilt[name] for name in lost_names})
    pipeline.engine.resampler.register_assets(asset_index.stored_names_by_row[len(pipeline.engine.assets) :])
    pipeline.engine.finish_restore()
    return Recovery(pipeline, asset_index, needs_snapshot=bool(errors))


def _learn_from_history(
    db: sqlite3.Connection, series_id: int, spec: PipelineSpec, asset_index: AssetIndex
) -> Pipeline:
    """Return a new pipeline whose engine has seen the recent history, up to the snapshot."""
    pipeline = Pipeline(spec)
    engine, assets = pipeline.engine, asset_index.stored_names_by_row
    engine.resampler.register_assets(assets)
    shard_count = max(1, -(-len(assets) // history.SHARD_SIZE))
    max_slots = max(1, REBUILD_JOURNAL_LENGTHS * spec.settings.spec.limits.max_journal_slots // shard_count)
    for stored_slots in history.iter_shards(db, series_id, max_slots=max_slots, include_journal=False):
        slots = asset_index.to_engine_slots(history.deduplicate_slots(stored_slots))
        engine.process_slots(slots._replace(modes=np.full_like(slots.modes, CLOSED)))
        engine.resampler.resume_after(slots)
    return pipeline


def _group_entries(entries: list[JournalEntry]) -> list[list[JournalEntry]]:
    """Batch entries for speed. One whose advice must be computed again stays alone, to keep its own time."""
    batches: list[list[JournalEntry]] = []
    byte_count = 0
    for entry in entries:
        can_extend = batches and batches[-1][-1].has_advisor_state and entry.has_advisor_state
        if not can_extend or byte_count >= REPLAY_BATCH_BYTES:
            batches.append([])
            byte_count = 0
        batches[-1].append(entry)
        byte_count += len(entry.events)
    return batches


def _replay_entries(recovery: Recovery, entries: list[JournalEntry]) -> None:
    events = [event for entry in entries for event in decode_events(entry.events)]
    outputs = recovery.pipeline.apply(*events, advise=not entries[0].has_advisor_state)
    recovery.journal_size.entry_count += len(entries)
    recovery.journal_size.byte_count += sum(len(entry.events) for entry in entries)
    recovery.journal_size.add_slots(outputs.slots)


def _replay_with_quarantine(
    db: sqlite3.Connection, series_id: int, spec: PipelineSpec, entries: list[JournalEntry]
) -> Recovery:
    """Replay entry by entry. After a failure, go back to before that entry, and keep the events that apply."""
    recovery, repairs = _load_snapshot(db, series_id, spec), []
    for index, entry in enumerate(entries):
        try:
            _replay_entries(recovery, [entry])
        except sqlite3.Error:
            raise
        except Exception as error:
            log.error("group %s: a stored batch fails (%r); it is kept in the table quarantine", spec.name, error)
            recovery = _load_snapshot(db, series_id, spec)
            for batch in _group_entries(entries[:index]):
                _replay_entries(recovery, batch)
            accepted, rejected = _isolate_entry(recovery.pipeline, entry)
            entries[index] = entry._replace(events=encode_events(accepted))
            _replay_entries(recovery, [entries[index]])
            repairs.append(partial(_repair_entry, series_id, entries[index], error, rejected))
    recovery.repairs += repairs
    return recovery


def _isolate_entry(pipeline: Pipeline, entry: JournalEntry) -> tuple[list[JournalEvent], bytes]:
    """Return the events that apply, and the others in encoded form."""
    try:
        events = decode_events(entry.events)
    except msgspec.DecodeError:
        return [], entry.events
    accepted, rejected = isolate_failure(pipeline, events, advise=not entry.has_advisor_state)
    return accepted, encode_events(rejected)


def _repair_entry(
    series_id: int, entry: JournalEntry, error: Exception, rejected: bytes, db: sqlite3.Connection
) -> None:
    journal.replace_events(db, entry.id, entry.events)
    quarantine.add_entry(db, series_id, error, rejected)
