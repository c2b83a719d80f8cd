"""Each piece of advice with what it rested on, for `streamer explain`."""

import json
import math
import sqlite3
import zlib
from collections.abc import Iterator
from typing import Any

import msgspec
import safetensors.numpy

from streamer.advice.message import parse_id
from streamer.core.errors import UserError
from streamer.core.quality import get_flag_names
from streamer.core.times import format_time
from streamer.engine.forecasts import EXPERTS
from streamer.engine.kind import Array, Kind, State
from streamer.pipeline.outputs import AdviceBatch


class LogEntry(msgspec.Struct):
    """Advice that was issued together. Row i of each array in `basis` belongs to message i."""

    messages: list[bytes]
    basis: bytes


def register_settings(db: sqlite3.Connection, group_name: str, description: dict[str, Any], kind: Kind) -> int:
    """Store a group's settings once, and return the id by which its advice refers to them."""
    layout = {"channels": kind.channels, "targets": kind.targets}
    text = json.dumps({"group": group_name, **description, "layout": layout})
    db.execute("INSERT OR IGNORE INTO settings (json) VALUES (?)", (text,))
    return int(db.execute("SELECT id FROM settings WHERE json = ?", (text,)).fetchone()[0])


def add_advice(db: sqlite3.Connection, batch: AdviceBatch, settings_id: int, age_s: float) -> None:
    entry = LogEntry(list(map(msgspec.json.encode, batch.messages)), safetensors.numpy.save(batch.basis))
    row = (int(parse_id(batch.messages[0].id)), age_s, settings_id, zlib.compress(msgspec.msgpack.encode(entry), 1))
    db.execute("INSERT INTO advice (issued, age, settings, entries) VALUES (?, ?, ?, ?)", row)


def prune_advice(db: sqlite3.Connection, min_age_s: float) -> None:
    """Ages rise with ids, so this reads only the rows that it deletes."""
    first_retained = db.execute("SELECT id FROM advice WHERE age >= ? ORDER BY id LIMIT 1", (min_age_s,)).fetchone()
    db.execute("DELETE FROM advice WHERE id < ?", first_retained or (2**62,))


def iter_advice(db: sqlite3.Connection, group_name: str, start: float, end: float) -> Iterator[dict[str, Any]]:
    """Yield the messages that a group issued from `start` until `end`, newest first."""
    query = """SELECT entries FROM advice WHERE issued >= ? AND issued < ?
        AND settings IN (SELECT id FROM settings WHERE json_extract(json, '$.group') = ?)
        ORDER BY issued DESC, id DESC"""
    for (compressed,) in db.execute(query, (start, end, group_name)):
        yield from map(
            json.loads, reversed(msgspec.msgpack.decode(zlib.decompress(compressed), type=LogEntry).messages)
        )


def explain_advice(db: sqlite3.Connection, advice_id: str) -> dict[str, Any]:
    query = "SELECT entries, json FROM advice JOIN settings ON settings.id = settings WHERE issued = ?"
    for compressed, settings in db.execute(query, (int(parse_id(advice_id)),)):
        entry = msgspec.msgpack.decode(zlib.decompress(compressed), type=LogEntry)
        for index, message in enumerate(entry.messages):
            if (advice := json.loads(message))["id"] == advice_id:
                basis = {name: array[index] for name, array in safetensors.numpy.load(entry.basis).items()}
                return {"advice": advice, **_describe_basis(basis, json.loads(settings))}
    raise UserError(f"the store has no advice {advice_id!r}; check the id, or it is older than state.advice")


def _describe_basis(basis: State, settings: dict[str, Any]) -> dict[str, Any]:
    layout = settings.pop("layout")
    return {
        "model": None if basis["model"] < 0 else int(basis["model"]),
        "origin": format_time(float(basis["origin"])),
        "quality": get_flag_names(int(basis["quality"])),
        "weights": dict(zip(EXPERTS, _to_json_numbers(basis["weights"]), strict=True)),
        "window": dict(zip(layout["channels"], map(_to_json_numbers, basis["window"]), strict=True)),
        "forecast": {
            target: dict(zip(("value", "p10", "p50", "p90"), map(_to_json_numbers, values), strict=True))
            for target, values in zip(layout["targets"], basis["forecast"], strict=True)
        },
        "settings": settings,
    }


def _to_json_numbers(array: Array) -> list[float | None]:
    return [None if math.isnan(value) else round(value, 4) for value in array.tolist()]
