"""Deletes expired rows.

Retention is measured in the store's age: the seconds that daemons have run on it. So a clock jump deletes nothing.
"""

import sqlite3

from streamer.config.sections import StateSettings
from streamer.storage import advice_log, ledger, series


def read_store_age(db: sqlite3.Connection) -> float:
    row = db.execute("SELECT value FROM meta WHERE key = 'age'").fetchone()
    return float(row[0]) if row else 0.0


def prune_store(db: sqlite3.Connection, settings: StateSettings, age_s: float) -> None:
    """SQLite reuses the pages that this frees, so the file stops growing."""
    db.execute("INSERT OR REPLACE INTO meta VALUES ('age', ?)", (age_s,))
    for stored in series.list_series(db):
        min_age_s = age_s - settings.get_history_retention_s(stored.step)
        db.execute("DELETE FROM history WHERE series = ? AND age < ?", (stored.id, min_age_s))
        db.execute("DELETE FROM quarantine WHERE series = ? AND age < ?", (stored.id, min_age_s))
        db.execute("DELETE FROM forecast_log WHERE series = ? AND age < ?", (stored.id, min_age_s))
    ledger.prune_ledgers(db)
    advice_log.prune_advice(db, age_s - settings.advice)
