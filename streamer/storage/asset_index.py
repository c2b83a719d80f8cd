"""An asset's id in the store is permanent. Its row in the engine is not: an idle asset's row may go to a new asset."""

import sqlite3
from collections.abc import Sequence
from functools import partial

import numpy as np

from streamer.engine.slots import Slots
from streamer.engine.types import Array
from streamer.pipeline.events import AssetRenamed
from streamer.storage.database import Write

NO_ROW = -1


class AssetIndex:
    """In the table `assets`, the column `row` is the id, which the history is keyed by."""

    def __init__(self, db: sqlite3.Connection, series_id: int) -> None:
        self._series_id = series_id
        records = db.execute("SELECT row, name, engine_row FROM assets WHERE series = ?", (series_id,)).fetchall()
        self._ids_by_name: dict[str, int] = {name: asset_id for asset_id, name, _ in records}
        served = sorted((row, asset_id, name) for asset_id, name, row in records if row is not None)
        self.ids_by_row: Array = np.array([asset_id for _, asset_id, _ in served], np.int64)
        self.stored_names_by_row: list[str] = [name for _, _, name in served]  # as they were when this was read

    def to_stored_slots(self, slots: Slots) -> Slots:
        return slots._replace(rows=self.ids_by_row[slots.rows])

    def to_engine_slots(self, stored: Slots) -> Slots:
        """Leave out the slots of the assets that have no row."""
        rows_by_id = np.full(len(self._ids_by_name), NO_ROW)
        rows_by_id[self.ids_by_row] = np.arange(len(self.ids_by_row))
        rows = rows_by_id[stored.rows]
        return stored._replace(rows=rows).select(rows != NO_ROW)

    def update_rows(self, names_by_row: list[str], renames: Sequence[AssetRenamed]) -> list[Write]:
        """Follow the engine's assets, of which only `renames` and new rows may have changed."""
        writes: list[Write] = []
        for rename in renames:
            previous_id = int(self.ids_by_row[rename.row])
            if rename.is_same_asset:
                self._ids_by_name[rename.new_name] = self._ids_by_name.pop(rename.name)
                writes.append(partial(self._write_assets, [(previous_id, rename.new_name, rename.row)]))
            else:
                self.ids_by_row[rename.row] = new_id = self._assign_id(rename.new_name)
                records = [(previous_id, rename.name, None), (new_id, rename.new_name, rename.row)]
                writes.append(partial(self._write_assets, records))
        if (first_row := len(self.ids_by_row)) < len(names_by_row):
            added = [(self._assign_id(name), name, row) for row, name in enumerate(names_by_row[first_row:], first_row)]
            self.ids_by_row = np.append(self.ids_by_row, [asset_id for asset_id, _, _ in added])
            writes.append(partial(self._write_assets, added))
        return writes

    def _assign_id(self, name: str) -> int:
        return self._ids_by_name.setdefault(name, len(self._ids_by_name))

    def _write_assets(self, records: Sequence[tuple[int, str, int | None]], db: sqlite3.Connection) -> None:
        query = "INSERT OR REPLACE INTO assets (series, row, name, engine_row) VALUES (?, ?, ?, ?)"
        db.executemany(query, [(self._series_id, *record) for record in records])
