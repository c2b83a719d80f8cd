"""Spreadsheet workbooks: xlsx, xls and ods."""

import io
import zipfile
from collections.abc import Iterator, Sequence
from datetime import MAXYEAR, datetime, timedelta

import pyarrow as pa
lazy from python_calamine import CalamineError, CalamineWorkbook

from streamer.core.errors import UserError
from streamer.inputs.files.sheets import MAX_FILE_BYTES, MAX_PREAMBLE_ROWS, Sheet

# Timestamps computed by adding a step to the previous cell drift from whole seconds by up to this much.
_MAX_DRIFT = timedelta(milliseconds=5)


class Worksheet:
    def __init__(self, name: str, rows: Sequence[Sequence[object]]) -> None:
        self.name = name
        self._rows = rows

    def iter_first_rows(self) -> Iterator[list[str]]:
        return ([_format_cell(cell) for cell in row] for row in self._rows[:MAX_PREAMBLE_ROWS])

    def read_columns(self, indexes: Sequence[int], start_row: int, width: int) -> dict[int, pa.Array]:
        return {index: pa.array([_format_cell(row[index]) for row in self._rows[start_row:]]) for index in indexes}


def open_workbook(content: bytes, sheet_name: str | None) -> list[Sheet]:
    """Return the worksheet `sheet_name`, or all worksheets if it is None."""
    try:
        if content.startswith(b"PK"):
            _check_uncompressed_size(content)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if sheet_name and sheet_name not in workbook.sheet_names:
            raise UserError(f"there is no sheet {sheet_name!r}; give --sheet one of {workbook.sheet_names}")
        names = [sheet_name] if sheet_name else workbook.sheet_names
        sheets = (workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        return [Worksheet(sheet.name, sheet.to_python(skip_empty_area=False)) for sheet in sheets]
    except (CalamineError, zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise UserError(f"not a readable workbook ({error}); extract it, or save it as xlsx or CSV") from None


def _check_uncompressed_size(content: bytes) -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_FILE_BYTES:
            raise UserError(f"the workbook is larger than {MAX_FILE_BYTES >> 20} MiB uncompressed; split it")


def _format_cell(cell: object) -> str:
    if isinstance(cell, timedelta):  # a time of day, formatted as a duration
        minutes, seconds = divmod(round(cell.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    if isinstance(cell, datetime) and cell.year < MAXYEAR:
        whole_second = (cell + _MAX_DRIFT).replace(microsecond=0)
        return str(whole_second if abs(cell - whole_second) <= _MAX_DRIFT else cell)
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell).strip()
