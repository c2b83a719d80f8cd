"""Migrates format 1 to format 2."""

import sqlite3

from streamer.storage.migrations.format_2_snapshots import read_format_1_snapshot
from streamer.storage.snapshots import write_snapshot

_SCHEMA_CHANGES = """
ALTER TABLE snapshots RENAME TO format_1_snapshots;
CREATE TABLE snapshots (
    series INTEGER, component TEXT, piece INTEGER, version INTEGER, crc INTEGER, arrays BLOB,
    PRIMARY KEY (series, component, piece));
ALTER TABLE journal ADD COLUMN has_advisor_state INTEGER NOT NULL DEFAULT 0;
CREATE TABLE forecast_log (
    id INTEGER PRIMARY KEY, series INTEGER NOT NULL, first_time REAL, last_time REAL, age REAL, forecasts BLOB);
CREATE INDEX forecast_log_by_age ON forecast_log (series, age);
CREATE TABLE ledger (id INTEGER PRIMARY KEY, series INTEGER NOT NULL, time REAL, byte_count INTEGER, counters BLOB);
CREATE INDEX ledger_sizes ON ledger (id, byte_count);
ALTER TABLE history ADD COLUMN first_slot INTEGER NOT NULL DEFAULT 0;
ALTER TABLE history ADD COLUMN last_slot INTEGER NOT NULL DEFAULT 0x10000000000;
CREATE INDEX history_by_slot ON history (series, shard, last_slot, first_slot);
ALTER TABLE assets ADD COLUMN engine_row INTEGER;
ALTER TABLE assets ADD COLUMN retired_at REAL;
UPDATE assets SET engine_row = row;
CREATE TABLE inbox (id INTEGER PRIMARY KEY AUTOINCREMENT, series INTEGER NOT NULL, events BLOB, result BLOB);
"""


def migrate_store(db: sqlite3.Connection) -> None:
    for statement in _SCHEMA_CHANGES.split(";"):
        db.execute(statement)
    for (series_id,) in db.execute("SELECT DISTINCT series FROM format_1_snapshots").fetchall():
        write_snapshot(db, series_id, read_format_1_snapshot(db, series_id))
    db.execute("DROP TABLE format_1_snapshots")
