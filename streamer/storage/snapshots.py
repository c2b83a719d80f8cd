"""Each component's arrays in the store, in compressed pieces that are small enough not to delay serving."""

import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from compression import zstd
from contextlib import closing

import numpy as np
import safetensors.numpy

from streamer.engine.kind import State
from streamer.pipeline.state import ComponentSnapshot, Snapshot

PIECE_BYTES = 1 << 19
COMPRESSION_LEVEL = 1
_POSITION_KEY = ""  # in each piece: its first row, and the row count of the whole array


def write_snapshot(db: sqlite3.Connection, series_id: int, snapshot: Snapshot) -> None:
    db.execute("DELETE FROM snapshots WHERE series = ?", (series_id,))
    for component, (version, arrays) in snapshot.items():
        for index, piece in enumerate(_split_arrays(arrays)):
            row = (series_id, component, index, version, zlib.crc32(piece), piece)
            db.execute("INSERT INTO snapshots VALUES (?, ?, ?, ?, ?, ?)", row)


def read_snapshot(db: sqlite3.Connection, series_id: int) -> tuple[Snapshot, dict[str, Exception]]:
    """Return the readable components, and the error of each unreadable one."""
    snapshot: Snapshot = {}
    errors: dict[str, Exception] = {}
    components = db.execute("SELECT component, version FROM snapshots WHERE series = ? AND piece = 0", (series_id,))
    query = "SELECT crc, arrays FROM snapshots WHERE series = ? AND component = ? ORDER BY piece"
    for component, version in components.fetchall():
        try:
            with closing(db.execute(query, (series_id, component))) as pieces:  # an open cursor blocks checkpoints
                snapshot[component] = ComponentSnapshot(version, _join_pieces(pieces))
        except (ValueError, zstd.ZstdError) as error:
            errors[component] = error
    return snapshot, errors


def _split_arrays(arrays: State) -> Iterator[bytes]:
    """The first piece is empty, so that a component with no arrays is stored too."""
    yield b""
    for name, array in arrays.items():
        rows_per_piece = max(1, PIECE_BYTES * len(array) // max(array.nbytes, 1))
        for start in range(0, max(len(array), 1), rows_per_piece):
            rows = np.ascontiguousarray(array[start : start + rows_per_piece])
            tensors = {name: rows, _POSITION_KEY: np.array([start, len(array)])}
            yield zstd.compress(safetensors.numpy.save(tensors), COMPRESSION_LEVEL)


def _join_pieces(pieces: Iterable[tuple[int, bytes]]) -> State:
    arrays: State = {}
    for expected_crc, piece in pieces:
        if (actual_crc := zlib.crc32(piece)) != expected_crc:
            raise ValueError(f"snapshot CRC mismatch: expected {expected_crc}, got {actual_crc}")
        if not piece:
            continue
        tensors = safetensors.numpy.load(zstd.decompress(piece))
        start, row_count = tensors.pop(_POSITION_KEY).tolist()
        name, rows = tensors.popitem()
        if not start:
            arrays[name] = np.empty((row_count, *rows.shape[1:]), rows.dtype)
        arrays[name][start : start + len(rows)] = rows
    return arrays
