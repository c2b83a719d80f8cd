"""Reading of weather runs and forecast origins from CSV or Parquet files."""

from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import csv, parquet

from streamer.core.errors import BadMessage, UserError
from streamer.core.times import format_time
from streamer.core.weather import ALL_ASSETS, WeatherRun
from streamer.inputs.advance.documents import parse_times
from streamer.inputs.advance.weather_variables import identify_variable, select_signals
from streamer.inputs.timestamps import EPOCH_UNITS

_PARQUET_MAGIC = b"PAR1"
_CSV_OPTIONS = csv.ConvertOptions(column_types=dict.fromkeys(("issued", "time", "origin", "asset"), pa.string()))


def read_weather_file(path: Path, height_m: float) -> list[WeatherRun]:
    """Return the runs in order of issue. The columns are issued, time, signals and, optionally, asset."""
    try:
        return _build_runs(_read_table(path), height_m)
    except (BadMessage, pa.ArrowException) as error:
        raise UserError(f"{path}: {error!s:.300}") from None


def read_origins_file(path: Path) -> NDArray[np.float64]:
    """Return the epoch seconds in the column origin."""
    try:
        return _read_times(_read_table(path), "origin")
    except (BadMessage, pa.ArrowException) as error:
        raise UserError(f"{path}: {error!s:.300}") from None


def _read_table(path: Path) -> pa.Table:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}; check the path and its permissions") from None
    source = pa.BufferReader(data)
    if data.startswith(_PARQUET_MAGIC):
        table = parquet.ParquetFile(source).read()
    else:
        table = csv.read_csv(source, convert_options=_CSV_OPTIONS)
    if len(set(table.column_names)) < table.num_columns:
        raise UserError(f"{path} has two columns with the same name; remove one")
    if not table.num_rows:
        raise UserError(f"{path} has no rows")
    return table


def _read_times(table: pa.Table, name: str) -> NDArray[np.float64]:
    if name not in table.column_names:
        raise BadMessage("shape", f"there is no column {name}; the columns are {', '.join(table.column_names)}")
    column = table[name].combine_chunks()
    if column.null_count:
        raise BadMessage("time", f"column {name} is empty in {column.null_count} rows")
    if pa.types.is_timestamp(column.type):
        return np.asarray(column.cast(pa.int64()).to_numpy() / EPOCH_UNITS[column.type.unit])
    encoded = column.dictionary_encode()
    return np.asarray(np.array(parse_times(encoded.dictionary.to_pylist()))[encoded.indices.to_numpy()])


def _build_runs(table: pa.Table, height_m: float) -> list[WeatherRun]:
    issued, times = _read_times(table, "issued"), _read_times(table, "time")
    names = [name for name in table.column_names if identify_variable(name, height_m)]
    columns = {name: table[name].cast(pa.float64()).to_numpy() for name in names}
    signals = select_signals(columns or dict.fromkeys(table.column_names, ()), {}, height_m)
    assets = table["asset"] if "asset" in table.column_names else pa.chunked_array([pa.nulls(table.num_rows)])
    locations = assets.cast(pa.string()).fill_null(ALL_ASSETS).combine_chunks().dictionary_encode()
    location_names, location_indices = locations.dictionary.to_pylist(), locations.indices.to_numpy()

    order = np.lexsort((times, location_indices, issued))
    begins_run = (np.diff(issued[order]) != 0) | (np.diff(location_indices[order]) != 0)
    runs = []
    for rows in np.split(order, np.flatnonzero(begins_run) + 1):
        values = {signal: column[rows].tolist() for signal, column in signals.items()}
        run = WeatherRun(
            location_names[location_indices[rows[0]]], float(issued[rows[0]]), times[rows].tolist(), values
        )
        if len(set(run.times)) < len(run.times):
            hint = "remove the repeated rows, or tell them apart with a column named asset"
            raise BadMessage("time", f"the run issued at {format_time(run.issued)} has a time twice; {hint}")
        runs.append(run)
    return runs
