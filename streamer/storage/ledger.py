"""Hourly counters of each asset's advice and its effect. They are small, so they outlast the advice log by years."""

import sqlite3
import zlib
from collections import defaultdict

import msgspec

from streamer.pipeline.outputs import Ledger

MAX_LEDGER_BYTES = 256 << 20  # for the whole store; the oldest hours are deleted first


def add_ledger(db: sqlite3.Connection, series_id: int, hour_start: float, ledger: Ledger) -> None:
    counters = zlib.compress(msgspec.msgpack.encode(ledger), 3)
    row = (series_id, hour_start, len(counters), counters)
    db.execute("INSERT INTO ledger (series, time, byte_count, counters) VALUES (?, ?, ?, ?)", row)


def sum_ledgers(db: sqlite3.Connection, series_id: int, start: float, end: float) -> dict[str, dict[str, float]]:
    """Return each asset's counters, summed over the hours that start from `start` until `end`."""
    totals: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    query = "SELECT counters FROM ledger WHERE series = ? AND time >= ? AND time < ?"
    for (compressed,) in db.execute(query, (series_id, start, end)):
        ledger = msgspec.msgpack.decode(zlib.decompress(compressed), type=Ledger)
        for name, values in ledger.counters.items():
            for asset, value in zip(ledger.assets, values, strict=True):
                totals[asset][name] += value
    return totals


def prune_ledgers(db: sqlite3.Connection) -> None:
    newer_bytes = "SELECT id, sum(byte_count) OVER (ORDER BY id DESC) AS total FROM ledger INDEXED BY ledger_sizes"
    db.execute(
        f"DELETE FROM ledger WHERE id <= (SELECT max(id) FROM ({newer_bytes}) WHERE total > ?)", (MAX_LEDGER_BYTES,)
    )
