"""The CSV format that `streamer export` writes and `streamer import` reads back: one row for each stored slot."""

import csv
from collections.abc import Iterator
from datetime import datetime
from math import nan
from pathlib import Path

import numpy as np

from streamer.core.errors import UserError
from streamer.core.quality import Quality, get_flag_names
from streamer.core.signals import SIGNALS, wrap_degrees
from streamer.core.times import format_time
from streamer.engine.slots import CLOSED, Slots
from streamer.rendering.cells import escape_formula, unescape_formula
from streamer.storage.series import StoredSeries

LEADING_COLUMNS = ["asset", "time", "readings"]
TRAILING_COLUMNS = ["step_s", "lag_s", "stuck_signals", "verdicts"]
VALUE_DECIMALS, LAG_DECIMALS = 6, 3
_MAX_HEADER_BYTES = 4096


def format_rows(series: StoredSeries, assets: list[str], slots: Slots, signals: list[str]) -> Iterator[list[object]]:
    """Yield the rows of `slots`, with one value column for each of `signals`."""
    values = slots.values.copy()
    if "vane_angle" in series.signals:
        values[:, series.signals.index("vane_angle")] = wrap_degrees(values[:, series.signals.index("vane_angle")])
    cells = np.full((len(slots.rows), len(signals)), None)
    cells[:, list(map(signals.index, series.signals))] = np.where(
        np.isnan(values), np.array(None), values.round(VALUE_DECIMALS)
    )
    columns = (slots.rows, slots.slots, slots.readings, slots.lags.round(LAG_DECIMALS), slots.frozen, slots.quality)
    for row, slot, count, lag_s, frozen, quality, row_cells in zip(
        *map(np.ndarray.tolist, (*columns, cells)), strict=True
    ):
        stuck = " ".join(name for bit, name in enumerate(series.signals) if frozen >> bit & 1) if frozen else ""
        leading = [escape_formula(assets[row]), format_time(slot * series.step), count]
        yield [*leading, *row_cells, int(series.step), lag_s, stuck, " ".join(get_flag_names(quality))]


def read_header(path: Path) -> list[str]:
    """Return the comma-separated names in the file's first line, or none if it cannot be read."""
    try:
        with path.open("rb") as file:
            return file.readline(_MAX_HEADER_BYTES).decode("utf-8-sig", "replace").strip().split(",")
    except OSError:
        return []


def is_history_file(path: Path) -> bool:
    header = read_header(path)
    return header[: len(LEADING_COLUMNS)] == LEADING_COLUMNS and header[-len(TRAILING_COLUMNS) :] == TRAILING_COLUMNS


def read_history_file(path: Path, signals: tuple[str, ...]) -> dict[str, dict[float, Slots]]:
    """Return the slots of each asset, by step, with the values of `signals`. Their rows are 0."""
    rows: dict[str, dict[float, list[list[float]]]] = {}
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        reader = csv.DictReader(file)
        try:
            for cells in reader:
                step, row = _parse_row(cells, signals)
                rows.setdefault(unescape_formula(cells["asset"]), {}).setdefault(step, []).append(row)
        except (ValueError, KeyError, TypeError, AttributeError, csv.Error) as error:
            fix = "correct it, or remove the column step_s to read the file as plain readings"
            raise UserError(f"{path}, line {reader.line_num}: not a row of an export ({error}); {fix}") from None
    return {
        asset: {step: Slots.from_table(np.array(table)) for step, table in tables.items()}
        for asset, tables in rows.items()
    }


def _parse_row(cells: dict[str, str], signals: tuple[str, ...]) -> tuple[float, list[float]]:
    """Return the step, and the row of `Slots.to_table`."""
    step, time, lag_s = int(cells["step_s"]), datetime.fromisoformat(cells["time"]), float(cells["lag_s"])
    if step <= 0 or time.tzinfo is None or time.timestamp() < 0 or time.timestamp() % step or not abs(lag_s) <= step:
        raise ValueError("time must be the end of a slot of step_s, with a zone, and lag_s must be within that slot")
    frozen = sum(1 << signals.index(name) for name in set(cells["stuck_signals"].split()) if name in signals)
    quality = sum(Quality[name.upper()].value for name in set(cells["verdicts"].split()))
    row = [0, time.timestamp() // step, max(int(cells["readings"]), 0), lag_s, quality, frozen, CLOSED]
    return step, row + [_parse_value(name, cells.get(name)) for name in signals]


def _parse_value(signal: str, cell: str | None) -> float:
    if not cell:
        return nan
    value, (_, low, high, is_angle) = float(cell), SIGNALS[signal]
    if not low <= value <= high:
        raise ValueError(f"{signal} = {cell} is outside {low:g} to {high:g}")
    return value % 360 if is_angle else value
