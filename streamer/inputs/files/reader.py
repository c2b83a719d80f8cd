"""Reading of logger, SCADA and agency exports into a table of signals."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamer.core.errors import UserError
from streamer.core.signals import Reading
from streamer.core.times import format_duration
from streamer.inputs.files.columns import ASSET_NAME, find_named_columns, find_signal_columns, find_time_columns
from streamer.inputs.files.duplicates import deduplicate_rows
from streamer.inputs.files.formats import open_sheets
from streamer.inputs.files.layout import Layout, find_layout
from streamer.inputs.files.options import FileOptions
from streamer.inputs.files.rows import ZONE_NAME, RowParser
from streamer.inputs.files.sheets import RowIndexes, ensure_text, group_rows, take_rows
from streamer.inputs.files.values import SignalColumn

__all__ = ["FileOptions", "Table", "read_file", "read_file_by_asset"]

_CHUNK_ROWS = 10_000
_MAX_CADENCE_JITTER = 0.02  # a cadence within this fraction of a whole number of seconds is rounded to it
_MAX_NOTED_COLUMNS = 8
_FORMULA_ESCAPE = re.compile(r"^'(?=[-=+@\t\r])")  # `export` writes it, so that a spreadsheet evaluates no name
_START_LABEL_REMARK = re.compile(r"stamps?\b.{0,30}\b(beginning|start) of", re.IGNORECASE)


@dataclass(frozen=True)
class Table:
    times: np.ndarray  # [N] epoch seconds, strictly ascending
    values: dict[str, np.ndarray]  # [N] by signal; NaN is missing
    notes: list[str] = field(default_factory=list)  # assumptions and skipped data, to show to the user

    @property
    def cadence(self) -> float:
        """The median interval between rows, in seconds."""
        if len(self.times) < 2:
            raise UserError("the file has only one row, so its cadence is unknown")
        interval = float(np.quantile(np.diff(self.times), 0.5, method="lower"))
        is_whole = abs(interval - round(interval)) < _MAX_CADENCE_JITTER * interval
        return float(round(interval)) if is_whole else round(interval, 6)

    def iter_readings(self, asset: str) -> Iterator[Reading]:
        """Yield one reading for each row, without its NaN values."""
        for start in range(0, len(self.times), _CHUNK_ROWS):
            columns = (column[start : start + _CHUNK_ROWS].tolist() for column in (self.times, *self.values.values()))
            for time, *row in zip(*columns, strict=True):
                cells = zip(self.values, row, strict=True)
                yield Reading(asset, time, {signal: value for signal, value in cells if value == value})


def read_file(path: Path | str, options: FileOptions = FileOptions()) -> Table:  # noqa: B008 (it is frozen)
    """Like `read_file_by_asset`, for a file with one asset."""
    tables = read_file_by_asset(path, options)
    if len(tables) > 1:
        raise UserError(f"{path} has {len(tables)} assets, such as {[*tables][:3]}; choose with --where COLUMN=VALUE")
    return tables.popitem()[1]


def read_file_by_asset(path: Path | str, options: FileOptions = FileOptions()) -> dict[str, Table]:  # noqa: B008
    """Read delimited text, a workbook or Parquet into a table for each asset, or one keyed "" if none is named.

    The tables share their `notes`. A UserError names the path, the cause and the option to give.
    """
    try:
        layout = find_layout(open_sheets(Path(path), options), options)
        tables = _read_tables(layout, options)
        return {asset: _align_to_interval_end(table, layout, options) for asset, table in tables.items()}
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def _read_tables(layout: Layout, options: FileOptions) -> dict[str, Table]:
    notes: list[str] = []
    detected = find_signal_columns(layout, options, notes)
    signal_columns = [SignalColumn(signal, index, layout, options, notes) for signal, index in detected.items()]
    time_indexes = find_time_columns(layout, options, {*detected.values()}, notes)
    filters = {layout.find_column(name): value for name, value in options.where.items()}
    asset_indexes = find_named_columns(layout, ASSET_NAME)
    asset_indexes = [index for index in asset_indexes if index in filters] or asset_indexes

    text_indexes = {*time_indexes, *filters, *asset_indexes, *find_named_columns(layout, ZONE_NAME)}
    indexes = text_indexes.union(*(column.indexes for column in signal_columns))
    if ignored := sorted({*range(len(layout.column_names))} - indexes - {*detected.values()}):
        notes.append(f"not read: {layout.format_column_list(ignored, _MAX_NOTED_COLUMNS)}; --column selects one")
    columns = layout.sheet.read_columns(sorted(indexes), len(layout.leading_rows), layout.width)
    columns |= {index: ensure_text(columns[index]) for index in text_indexes}

    row_parser = RowParser(columns, time_indexes, layout, options, notes)
    rows, timestamps = row_parser.parse_rows(_filter_rows(columns, filters, layout))
    values = _parse_signals(signal_columns, {index: take_rows(columns[index], rows) for index in indexes}, rows)
    times = row_parser.convert_times(rows, timestamps, values, asset_indexes)
    tables = {}
    for asset, group in _group_by_asset([take_rows(columns[index], rows) for index in asset_indexes]).items():
        asset_values = {signal: column[group] for signal, column in values.items()}
        tables[asset] = Table(*deduplicate_rows(times[group], asset_values, options, notes), notes)
    notes[:] = dict.fromkeys(notes)
    return tables


def _parse_signals(inputs: list[SignalColumn], columns: dict[int, pa.Array], rows: np.ndarray) -> dict[str, np.ndarray]:
    values = {}
    for column in inputs:
        try:
            values[column.signal] = column.parse_values(columns, rows)
        except UserError as error:
            if not column.options.requested_columns or column.signal in column.options.requested_columns:
                raise UserError(f"{column.label}: {error}") from None
            column.notes.append(f"{column.signal} is skipped: {error}")  # the user requested other columns
    return values


def _filter_rows(columns: dict[int, pa.Array], filters: dict[int, str], layout: Layout) -> np.ndarray:
    """Return the indexes of the rows that have the required value in each column of `filters`."""
    is_selected = np.ones(len(next(iter(columns.values()))), bool)
    for index, value in filters.items():
        is_selected &= pc.equal(columns[index], value).to_numpy(zero_copy_only=False)
        if not is_selected.any():
            examples = columns[index].unique()[:10].to_pylist()
            raise UserError(f"no row has {value!r} in column {layout.format_column(index)}, which holds {examples}")
    return np.flatnonzero(is_selected)


def _group_by_asset(columns: list[pa.Array]) -> dict[str, RowIndexes]:
    """Return the rows of each asset. The values of several `columns` that vary are joined with slashes."""
    varying = [cells for cells in columns if len(set(cells.unique().to_pylist()) - {""}) > 1]
    groups = group_rows(varying) if varying else {pc.max(columns[0]).as_py() if columns else "": slice(None)}
    if varying and "" in groups:
        raise UserError("the file has several assets, and some rows name none; fill in the asset column")
    return {_FORMULA_ESCAPE.sub("", asset): rows for asset, rows in groups.items()}


def _align_to_interval_end(table: Table, layout: Layout, options: FileOptions) -> Table:
    """Shift timestamps that label the start of their interval, or add a note if only the preamble says that they do."""
    if options.stamp == "start":
        return replace(table, times=table.times + table.cadence)
    if len(table.times) > 1 and layout.find_preamble_matches(_START_LABEL_REMARK):
        hint = f"--stamp start shifts them by {format_duration(table.cadence)}, to its end"
        table.notes.append(f"the file says that timestamps mark the start of their interval; {hint}")
    return table
