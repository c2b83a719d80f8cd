"""Detection of a file's format from its content."""

from pathlib import Path

from streamer.core.errors import UserError
from streamer.inputs.files.delimited import open_delimited_text
from streamer.inputs.files.options import FileOptions
from streamer.inputs.files.parquet import ParquetSheet
from streamer.inputs.files.sheets import MAX_FILE_BYTES, Sheet
from streamer.inputs.files.workbook import open_workbook

_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # ZIP (xlsx, ods) and OLE2 (xls)
_PARQUET_SIGNATURE = b"PAR1"


def open_sheets(path: Path, options: FileOptions) -> list[Sheet]:
    """Return the candidate sheets of a workbook, a Parquet file or delimited text."""
    content = _read_content(path)
    if content.startswith(_WORKBOOK_SIGNATURES):
        return open_workbook(content, options.sheet)
    if options.sheet:
        raise UserError("only a workbook has sheets; omit --sheet")
    if content.startswith(_PARQUET_SIGNATURE):
        return [ParquetSheet(content)]
    return open_delimited_text(content, options.encoding)


def _read_content(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            is_too_large = path.stat().st_size > MAX_FILE_BYTES
            content = b"" if is_too_large else file.read(MAX_FILE_BYTES + 1)  # a pipe reports no size
    except OSError as error:
        raise UserError(f"{error.strerror}; check the path and its permissions") from None
    if is_too_large or len(content) > MAX_FILE_BYTES:
        raise UserError(f"the file is larger than {MAX_FILE_BYTES >> 20} MiB; split it")
    return content
