"""The groups and assets that the store knows."""

import json
import sqlite3
from typing import NamedTuple

from streamer.core.errors import UserError
from streamer.engine.kind import Kind


class StoredSeries(NamedTuple):
    """A group as it was configured. Changing its kind or step starts another series, and leaves this one stored."""

    id: int
    name: str
    kind: str
    step: float
    signals: tuple[str, ...]


def list_series(db: sqlite3.Connection) -> list[StoredSeries]:
    rows = db.execute("SELECT id, name, kind, step, signals FROM series ORDER BY id")
    return [StoredSeries(id, name, kind, step, tuple(signals.split())) for id, name, kind, step, signals in rows]


def register_series(db: sqlite3.Connection, name: str, kind: Kind) -> int:
    """Return the id of a group's series, which is created if it is new.

    A release may add signals at the end of a kind's list. The series continues, and its older slots lack them.
    """
    key = (name, kind.name, kind.step, " ".join(kind.signals))
    for stored in reversed(list_series(db)):
        if (stored.name, stored.kind, stored.step) == key[:3] and kind.signals[: len(stored.signals)] == stored.signals:
            db.execute("UPDATE OR IGNORE series SET signals = ? WHERE id = ?", (key[3], stored.id))
            break
    db.execute("INSERT OR IGNORE INTO series (name, kind, step, signals) VALUES (?, ?, ?, ?)", key)
    return int(db.execute("SELECT id FROM series WHERE (name, kind, step, signals) = (?, ?, ?, ?)", key).fetchone()[0])


def require_series(db: sqlite3.Connection, name: str, kind_name: str, step: float) -> int:
    """Return the id of a group's series, which must exist."""
    query = "SELECT max(id) FROM series WHERE (name, kind, step) = (?, ?, ?)"
    series_id: int | None = db.execute(query, (name, kind_name, step)).fetchone()[0]
    if series_id is None:
        raise UserError(f"nothing is stored for group {name}; run the daemon with this config first")
    return series_id


def find_resampling_source(candidates: list[StoredSeries], kind_name: str, step: float) -> StoredSeries | None:
    """Return the newest of `candidates` whose slots fit whole into longer slots of `step` seconds."""
    sources = [one for one in candidates if one.kind == kind_name and one.step < step and not step % one.step]
    return sources[-1] if sources else None


def read_signals(db: sqlite3.Connection, series_id: int) -> tuple[str, ...]:
    return tuple(db.execute("SELECT signals FROM series WHERE id = ?", (series_id,)).fetchone()[0].split())


def list_assets(db: sqlite3.Connection, series_id: int) -> list[str]:
    """Return the assets' names, by id."""
    return [name for (name,) in db.execute("SELECT name FROM assets WHERE series = ? ORDER BY row", (series_id,))]


def list_asset_records(db: sqlite3.Connection, series_id: int) -> list[tuple[int, str, bool, float | None]]:
    """Return each asset's id and name, whether it has a row in the engine, and when it was last retired."""
    query = "SELECT row, name, engine_row IS NOT NULL, retired_at FROM assets WHERE series = ?"
    return db.execute(query, (series_id,)).fetchall()


def mark_retired(db: sqlite3.Connection, series_id: int, names: list[str], now: float) -> None:
    query = "UPDATE assets SET retired_at = ? WHERE series = ? AND name IN (SELECT value FROM json_each(?))"
    db.execute(query, (now, series_id, json.dumps(names)))


def read_decoder_state(db: sqlite3.Connection, series_id: int) -> bytes | None:
    state: bytes | None = db.execute("SELECT decoder FROM series WHERE id = ?", (series_id,)).fetchone()[0]
    return state


def write_decoder_state(db: sqlite3.Connection, series_id: int, state: bytes) -> None:
    db.execute("UPDATE series SET decoder = ? WHERE id = ?", (state, series_id))
