"""Creates the tables of format 1."""

import sqlite3

_SCHEMA = """
CREATE TABLE meta (key TEXT PRIMARY KEY, value) WITHOUT ROWID;
CREATE TABLE series (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL, kind TEXT NOT NULL, step REAL NOT NULL, signals TEXT NOT NULL,
    pinned INTEGER, decoder BLOB, UNIQUE (name, kind, step, signals));
CREATE TABLE assets (series INTEGER, row INTEGER, name TEXT NOT NULL, PRIMARY KEY (series, row)) WITHOUT ROWID;
CREATE TABLE journal (id INTEGER PRIMARY KEY, series INTEGER NOT NULL, events BLOB, slots BLOB);
CREATE TABLE quarantine (id INTEGER PRIMARY KEY, series INTEGER, age REAL, error TEXT, events BLOB);
CREATE TABLE snapshots (series INTEGER, piece INTEGER, crc INTEGER, arrays BLOB, PRIMARY KEY (series, piece));
CREATE TABLE history (id INTEGER PRIMARY KEY, series INTEGER, shard INTEGER, age REAL, slots BLOB);
CREATE INDEX history_by_age ON history (series, age, shard);
CREATE TABLE models (
    series INTEGER, version INTEGER, created REAL, trained_until REAL, withdrawn INTEGER DEFAULT 0, report TEXT,
    weights BLOB, PRIMARY KEY (series, version));
CREATE TABLE settings (id INTEGER PRIMARY KEY, json TEXT UNIQUE);
CREATE TABLE advice (id INTEGER PRIMARY KEY, issued INTEGER, age REAL, settings INTEGER, entries BLOB);
CREATE INDEX advice_by_time ON advice (issued)
"""


def migrate_store(db: sqlite3.Connection) -> None:
    for statement in _SCHEMA.split(";"):  # executescript would commit the caller's transaction
        db.execute(statement)
