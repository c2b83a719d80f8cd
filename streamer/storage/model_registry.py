"""A group's fine-tuned networks in the store, and which of them is to be served."""

import json
import sqlite3
from typing import Any, NamedTuple

from streamer.training.outcome import Outcome

RETAINED_VERSION_COUNT = 20


class ModelVersion(NamedTuple):
    version: int
    created: float
    trained_until: float
    withdrawn: bool
    report: dict[str, Any]


SHIPPED_VERSION = ModelVersion(0, 0, 0, False, {})


def list_versions(db: sqlite3.Connection, series_id: int) -> list[ModelVersion]:
    query = "SELECT version, created, trained_until, withdrawn, report FROM models WHERE series = ? ORDER BY version"
    return [SHIPPED_VERSION] + [
        ModelVersion(version, created, trained_until, bool(withdrawn), json.loads(report))
        for version, created, trained_until, withdrawn, report in db.execute(query, (series_id,))
    ]


def get_pinned_version(db: sqlite3.Connection, series_id: int) -> int | None:
    version: int | None = db.execute("SELECT pinned FROM series WHERE id = ?", (series_id,)).fetchone()[0]
    return version


def get_active_version(db: sqlite3.Connection, series_id: int) -> ModelVersion:
    """Return the pinned version, or else the newest that has not been withdrawn."""
    versions, pinned = list_versions(db, series_id), get_pinned_version(db, series_id)
    return [model for model in versions if (not model.withdrawn if pinned is None else model.version == pinned)][-1]


def read_weights(db: sqlite3.Connection, series_id: int, version: int) -> bytes | None:
    """Return None for the shipped version."""
    row = db.execute("SELECT weights FROM models WHERE series = ? AND version = ?", (series_id, version)).fetchone()
    return row[0] if row else None


def add_version(db: sqlite3.Connection, series_id: int, created: float, outcome: Outcome) -> None:
    version = list_versions(db, series_id)[-1].version + 1
    row = (series_id, version, created, outcome.trained_until, json.dumps(outcome.report), outcome.weights)
    db.execute("INSERT INTO models VALUES (?, ?, ?, ?, 0, ?, ?)", row)
    expired = (series_id, version - RETAINED_VERSION_COUNT, get_pinned_version(db, series_id))
    db.execute("DELETE FROM models WHERE series = ? AND version <= ? AND version IS NOT ?", expired)


def pin_version(db: sqlite3.Connection, series_id: int, version: int | None) -> None:
    db.execute("UPDATE series SET pinned = ? WHERE id = ?", (version, series_id))


def withdraw_version(db: sqlite3.Connection, series_id: int, version: int) -> None:
    """Withdraw `version` and all later ones, which were fine-tuned from it."""
    db.execute("UPDATE models SET withdrawn = 1 WHERE series = ? AND version >= ?", (series_id, version))
    pin_version(db, series_id, None)
