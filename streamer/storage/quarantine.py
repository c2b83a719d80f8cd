"""Events that made the pipeline raise, kept so that a later release can apply them."""

import sqlite3
from typing import NamedTuple


class QuarantineEntry(NamedTuple):
    id: int
    error: str
    events: bytes


def add_entry(db: sqlite3.Connection, series_id: int, error: BaseException, events: bytes) -> None:
    age = "coalesce((SELECT value FROM meta WHERE key = 'age'), 0)"
    row = (series_id, repr(error), events)
    db.execute(f"INSERT INTO quarantine (series, age, error, events) VALUES (?, {age}, ?, ?)", row)


def list_entries(db: sqlite3.Connection, series_id: int) -> list[QuarantineEntry]:
    query = "SELECT id, error, events FROM quarantine WHERE series = ? ORDER BY id"
    return [QuarantineEntry(*row) for row in db.execute(query, (series_id,))]


def delete_entry(db: sqlite3.Connection, entry_id: int) -> None:
    db.execute("DELETE FROM quarantine WHERE id = ?", (entry_id,))
