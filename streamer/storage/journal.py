"""The events since a group's snapshot, with the slots that they closed."""

import sqlite3
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamer.engine.slot_encoding import pack_slots
from streamer.engine.slots import Slots, concatenate_slots

MAX_JOURNAL_BYTES, MAX_JOURNAL_ENTRIES = 32 << 20, 100_000


class JournalEntry(NamedTuple):
    id: int
    events: bytes
    has_advisor_state: bool  # false in entries of format 1, whose advice recovery must compute again


@dataclass
class JournalSize:
    entry_count: int = 0
    byte_count: int = 0
    slot_count: int = 0
    partial_slot_count: int = 0  # late readings and imported slots, which a snapshot must merge

    def add_slots(self, parts: list[Slots]) -> None:
        for slots in parts:
            self.slot_count += len(slots.rows)
            self.partial_slot_count += int(np.count_nonzero(slots.modes))

    def is_over_limit(self, max_slots: int) -> bool:
        """Return whether recovery would take more than a few seconds."""
        is_too_long = self.entry_count >= MAX_JOURNAL_ENTRIES or self.byte_count >= MAX_JOURNAL_BYTES
        return is_too_long or self.slot_count >= max_slots


def append_entry(db: sqlite3.Connection, series_id: int, events: bytes, slots: list[Slots]) -> None:
    row = (series_id, events, pack_slots(concatenate_slots(slots)) if slots else None)
    db.execute("INSERT INTO journal (series, events, slots, has_advisor_state) VALUES (?, ?, ?, 1)", row)


def read_entries(db: sqlite3.Connection, series_id: int) -> list[JournalEntry]:
    query = "SELECT id, events, has_advisor_state FROM journal WHERE series = ? AND events IS NOT NULL ORDER BY id"
    return [JournalEntry(*row) for row in db.execute(query, (series_id,))]


def replace_events(db: sqlite3.Connection, entry_id: int, events: bytes) -> None:
    """Replace an entry's events. Its slots stay."""
    db.execute("UPDATE journal SET events = ? WHERE id = ?", (events, entry_id))
