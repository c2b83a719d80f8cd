"""The interface that every file format implements, its size limits, and helpers for columns of cells."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MAX_FILE_BYTES = 1 << 30
MAX_PREAMBLE_ROWS = 2000
OVERFLOW_COLUMN = -1  # the key under which `read_columns` returns the cells beyond the table's width
_TRIMMED_CHARACTERS = ' \t"\xa0\u202f\u200b\u3000\ufeff\x1a\0'

type RowIndexes = np.ndarray | slice  # row indexes


class Sheet(Protocol):
    """A view of a file as rows: a worksheet, or text split on one delimiter. Row indexes start at 0."""

    name: str

    def iter_first_rows(self) -> Iterator[list[str]]:
        """Yield enough leading rows to locate the table."""

    def read_columns(self, indexes: Sequence[int], start_row: int, width: int) -> dict[int, pa.Array]:
        """Return the columns `indexes` from `start_row` on, as strings or doubles. The table has `width` columns."""


def take_rows(cells: pa.Array, rows: np.ndarray) -> pa.Array:
    """Return `cells[rows]` for ascending, unique `rows`, without a copy if they are contiguous."""
    return cells.slice(rows[0], len(rows)) if len(rows) and rows[-1] - rows[0] < len(rows) else cells.take(rows)


def group_rows(columns: list[pa.Array]) -> dict[str, RowIndexes]:
    """Return the ascending row indexes of each distinct combination of cells, which is joined with slashes."""
    encoded = pc.binary_join_element_wise(*map(ensure_text, columns), "/").dictionary_encode()
    codes = encoded.indices.to_numpy()
    groups = np.split(np.argsort(codes, stable=True), np.cumsum(np.bincount(codes)))
    return dict(zip(encoded.dictionary.to_pylist(), groups[:-1], strict=True))


def count_matches(cells: pa.Array, pattern: str) -> int:
    return int(pc.match_substring_regex(cells, pattern).true_count)


def trim_cells(column: pa.ChunkedArray) -> pa.Array:
    """Strip whitespace, quotes and control characters, and replace nulls with empty strings."""
    cells = pc.fill_null(column, "").combine_chunks()
    signed_bytes = np.frombuffer(cells.buffers()[2] or b"", np.int8)  # non-ASCII bytes are negative
    if signed_bytes.min(initial=127) > ord('"'):  # fast path: no byte can need trimming
        return cells
    return pc.utf8_trim(cells, _TRIMMED_CHARACTERS)


def ensure_text(cells: pa.Array) -> pa.Array:
    """Convert a column from `read_columns` to strings, if it holds doubles."""
    return convert_to_text(pa.chunked_array([cells])) if pa.types.is_float64(cells.type) else cells


def convert_to_text(column: pa.ChunkedArray) -> pa.Array:
    """Convert a column of any Arrow type to trimmed strings."""
    try:
        if pa.types.is_timestamp(column.type) and column.type.tz:  # stored in UTC; formatting with a zone is slow
            text = column.cast(pa.timestamp(column.type.unit)).cast(pa.string())
            return trim_cells(pc.binary_join_element_wise(text, "Z", ""))
        return trim_cells(column.cast(pa.string()))
    except pa.ArrowException:  # nested types, such as lists
        return pa.repeat("(not a value)", len(column))
