"""Delimited text: CSV, TSV and space-aligned columns."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from streamer.core.errors import UserError
from streamer.inputs.files.sheets import MAX_PREAMBLE_ROWS, OVERFLOW_COLUMN, Sheet, trim_cells

MAX_LINE_LENGTH = 100_000
_MAX_RECORD_LINES = 50
_TIMESTAMP = re.compile(rb"\d:\d\d|\d{8}|\d[-/.]\d+[-/.]\d")
_DELIMITERS = ",;\t|"


def open_delimited_text(content: bytes, encoding: str) -> list[Sheet]:
    """Return one sheet for each delimiter that occurs in `content`."""
    try:
        text = content.decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise UserError(f"--encoding {encoding} is not an encoding; try cp1252, utf-16 or gbk") from None
    except UnicodeError as error:
        hint = "specify its encoding with --encoding, such as cp1252, utf-16 or gbk"
        raise UserError(f"the file is not {encoding} text ({error}); {hint}") from None
    if not text or text.isspace():
        raise UserError("the file is empty")
    # Spaces also occur in preambles and timestamps, so they are a candidate only if the data has no other delimiter.
    data_sample = text[len(text) * 3 // 4 :][:200]
    delimiters = _DELIMITERS if re.search("[,;|]", data_sample) else _DELIMITERS + " "
    return [DelimitedSheet(text, delimiter) for delimiter in delimiters if delimiter in text]


class DelimitedSheet:
    name = ""

    def __init__(self, text: str, delimiter: str) -> None:
        self._text = text
        self._delimiter = delimiter
        self._first_lines = list(islice(re.finditer(r"([^\r\n]*)(?:\r\n?|\n|\Z)", text), MAX_PREAMBLE_ROWS))

    def iter_first_rows(self) -> Iterator[list[str]]:
        """A row that spans lines is followed by an empty row for each further line, so that indexes count lines."""
        index = 0
        while index < len(self._first_lines):
            cells, line_count = self._read_record(index)
            yield from [cells] + [[]] * (line_count - 1)
            index += line_count

    def read_columns(self, indexes: Sequence[int], start_row: int, width: int) -> dict[int, pa.Array]:
        cell_count = len(self._read_record(start_row)[0])
        body = self._text[self._first_lines[start_row].start() :].encode()
        if self._delimiter == " ":  # collapse the runs of spaces that align columns
            body = re.sub(rb"(?<![^\r\n]) | (?![^\r\n])", b"", re.sub(rb"[ \t]+", b" ", body))

        table, ragged_lines = self._parse_body(body, cell_count, sorted({*indexes, *range(width, cell_count)}))
        if b'"' in body and len(table) + len(ragged_lines) < len(body.rstrip().splitlines()):  # a row spans lines
            self._check_quotes(body, start_row, cell_count)
        columns = {int(name): trim_cells(table[name]) for name in table.column_names}
        if ragged_lines:
            ragged_rows = {row: self._split_line(line, start_row + row + 1) for row, line in ragged_lines.items()}
            columns = _insert_rows({width: pa.repeat("", len(table))} | columns, ragged_rows, width)

        # Cells beyond the header mean that a row's values are shifted, and may be in the wrong columns.
        overflow = [column for index, column in columns.items() if index >= width]
        if overflow:
            columns[OVERFLOW_COLUMN] = pc.binary_join_element_wise(*overflow, "")
        return columns

    def _parse_body(self, body: bytes, cell_count: int, indexes: list[int]) -> tuple[pa.Table, dict[int, str]]:
        """Return the columns `indexes` of the rows with `cell_count` cells, and the other lines by row index."""
        ragged_lines: dict[int, str] = {}

        def collect_ragged_line(row: pyarrow.csv.InvalidRow) -> str:
            ragged_lines[row.number - 1] = row.text
            return "skip"

        names = [str(index) for index in indexes]
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(body if body.endswith((b"\r", b"\n")) else body + b"\n"),
                pyarrow.csv.ReadOptions(use_threads=False, column_names=list(map(str, range(cell_count)))),
                pyarrow.csv.ParseOptions(
                    delimiter=self._delimiter,
                    newlines_in_values=b'"' in body,
                    ignore_empty_lines=False,
                    invalid_row_handler=collect_ragged_line,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    include_columns=names,
                    include_missing_columns=True,
                ),
            )
        except pa.ArrowInvalid:
            raise UserError("a row is longer than a megabyte; look for a quote that is not closed") from None
        return table, ragged_lines

    def _check_quotes(self, body: bytes, start_row: int, cell_count: int) -> None:
        """Reject an unbalanced quote, which would silently merge rows. A quoted cell may still span lines."""
        lines, delimiter = enumerate(body.splitlines(), start_row + 1), self._delimiter.encode()
        unbalanced = [(line_number, line) for line_number, line in lines if line.count(b'"') % 2]
        is_full_row = [line.count(delimiter) >= cell_count - 1 and _TIMESTAMP.search(line) for _, line in unbalanced]
        for index in range(0, len(unbalanced), 2):
            if index == len(unbalanced) - 1 or all(is_full_row[index : index + 2]):
                raise UserError(f"line {unbalanced[index][0]} opens a quote that is not closed; remove it")

    def _read_record(self, index: int) -> tuple[list[str], int]:
        """Return the cells of the row that starts on line `index`, and its number of lines."""
        lines = [self._first_lines[index][1]]
        if lines[0].count('"') % 2:
            following = (line[1] for line in self._first_lines[index : index + _MAX_RECORD_LINES])
            reader = csv.reader(following, delimiter=self._delimiter, skipinitialspace=True, strict=True)
            with suppress(csv.Error):  # an unclosed quote affects only its own line
                next(reader)
                lines = [line[1] for line in self._first_lines[index : index + reader.line_num]]
        return self._split_line(" ".join(lines), index + 1), len(lines)

    def _split_line(self, line: str, line_number: int) -> list[str]:
        if len(line) > MAX_LINE_LENGTH:
            raise UserError(f"line {line_number} has more than {MAX_LINE_LENGTH} characters, or an unclosed quote")
        if self._delimiter == " ":
            line = " ".join(line.split())
        cells = next(csv.reader([line], delimiter=self._delimiter, skipinitialspace=True), [])
        return [cell.strip() for cell in cells]


def _insert_rows(columns: dict[int, pa.Array], rows: dict[int, list[str]], width: int) -> dict[int, pa.Array]:
    """Insert `rows`, keyed by their final index. Their cells beyond `width` are concatenated into column `width`."""
    row_count = len(columns[width])
    inserted = np.arange(len(rows))
    order = np.insert(np.arange(row_count), np.array(list(rows)) - inserted, row_count + inserted)
    merged = {}
    for index, column in columns.items():
        stop = None if index == width else index + 1
        cells = ["".join(row[index:stop]) for row in rows.values()]
        merged[index] = pa.concat_arrays([column, pa.array(cells, pa.string())]).take(order)
    return merged
