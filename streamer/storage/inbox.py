"""Events that a command leaves for the running daemon, which is the only process that may apply them."""

import sqlite3
from typing import NamedTuple

import msgspec


class InboxRequest(NamedTuple):
    id: int
    series_id: int
    events: bytes


class RequestResult(msgspec.Struct):
    accepted_count: int = 0  # readings
    rejected_counts: dict[str, int] = {}  # readings or values, by verdict
    error: str | None = None


def add_request(db: sqlite3.Connection, series_id: int, events: bytes) -> int:
    query = "INSERT INTO inbox (series, events) VALUES (?, ?) RETURNING id"
    return int(db.execute(query, (series_id, events)).fetchall()[0][0])


def find_next_request(db: sqlite3.Connection, after_id: int) -> InboxRequest | None:
    query = "SELECT id, series, events FROM inbox WHERE id > ? AND result IS NULL ORDER BY id LIMIT 1"
    rows = db.execute(query, (after_id,)).fetchall()
    return InboxRequest(*rows[0]) if rows else None


def finish_request(db: sqlite3.Connection, request_id: int, result: RequestResult) -> None:
    db.execute("UPDATE inbox SET events = NULL, result = ? WHERE id = ?", (msgspec.json.encode(result), request_id))


def read_result(db: sqlite3.Connection, request_id: int) -> RequestResult | None:
    rows = db.execute("SELECT result FROM inbox WHERE id = ? AND result IS NOT NULL", (request_id,)).fetchall()
    return msgspec.json.decode(rows[0][0], type=RequestResult) if rows else None


def delete_request(db: sqlite3.Connection, request_id: int) -> None:
    db.execute("DELETE FROM inbox WHERE id = ?", (request_id,))
