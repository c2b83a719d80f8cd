"""Parquet files."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
lazy from pyarrow.parquet import ParquetFile

from streamer.core.errors import UserError
from streamer.inputs.files.sheets import MAX_FILE_BYTES, convert_to_text

_BYTES_PER_CELL = 8
_SAMPLE_ROWS = 100


class ParquetSheet:
    """Row 0 holds the column names, and the data starts at row 1."""

    name = ""

    def __init__(self, content: bytes) -> None:
        try:
            file = ParquetFile(pa.BufferReader(content))
            if file.metadata.num_rows * file.metadata.num_columns * _BYTES_PER_CELL > MAX_FILE_BYTES:
                raise UserError(f"the file is larger than {MAX_FILE_BYTES >> 20} MiB uncompressed; split it")
            self._table = file.read()
        except (pa.ArrowException, OSError, ValueError) as error:
            raise UserError(f"not a readable Parquet file ({error}); export it again") from None

    def iter_first_rows(self) -> Iterator[list[str]]:
        yield self._table.column_names
        columns = [convert_to_text(column[:_SAMPLE_ROWS]).to_pylist() for column in self._table.columns]
        yield from map(list, zip(*columns, strict=True))

    def read_columns(self, indexes: Sequence[int], start_row: int, width: int) -> dict[int, pa.Array]:
        columns = {}
        for index in indexes:
            column = self._table.column(index)[max(start_row - 1, 0) :]
            columns[index] = column.combine_chunks() if pa.types.is_float64(column.type) else convert_to_text(column)
        return columns
