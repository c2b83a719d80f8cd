"""Parsing of whole timestamp columns. Each distinct string is parsed once."""

import math
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamer.core.errors import UserError
from streamer.core.times import DAY, HOUR
from streamer.inputs.files.dates import DATE_ORDERS, parse_date_and_hour, parse_time_suffix, parse_with_format
from streamer.inputs.files.options import FileOptions
from streamer.inputs.files.sheets import count_matches
from streamer.inputs.timestamps import EPOCH_UNITS, infer_ticks_per_second

_COMPACT = r"^((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)[T _]?([0-2]\d)?([0-5]\d)?([0-5]\d)?(Z|[-+][\d:]+)?$"
_INTERVAL = r"^(?P<start>.*:\d\d.*?)(?: (?:-|\x{2013}|to) |/)(?P<end>.*\d:\d\d.*)$"
_NUMERIC = r"^[\d.]+([eE]\+?\d+)?$"
_EXCEL_UNIX_EPOCH_DAYS = 25569  # 1970-01-01 as a spreadsheet serial date
_MIN_EPOCH_S = 1e8  # 1973; a smaller number is more likely the logger's uptime
_SAMPLE_SIZE = 200
_MISSING_TIME = "?"  # makes a timestamp unparsable, so that an empty time of day is not read as midnight


class LocalTimestamps(NamedTuple):
    times: np.ndarray  # [N] wall-clock time as seconds since 1970; NaN if invalid
    utc_offsets: np.ndarray  # [N] seconds ahead of UTC; NaN if not stated
    durations: np.ndarray | float = 0.0  # [N] seconds from `times` to the end of a cell's interval


def join_time_columns(columns: list[pa.Array]) -> pa.Array:
    """Join a date or its three parts, and a time of day or its parts, into one column of timestamps."""
    if len(columns) == 1:
        return columns[0]
    date_part_count = 3 if len(columns) >= 3 and count_matches(columns[0], r"^(\d\d){1,2}$") else 1
    days = pc.binary_join_element_wise(*columns[:date_part_count], "-")
    days = _map_to_text(days, lambda text: re.sub(r"[ T]0?0:00(:00(\.0+)?)?$", "", text))
    if len(columns) == date_part_count:
        return days
    times = pc.binary_join_element_wise(*columns[date_part_count:], ":")
    is_hhmm = count_matches(times, r"^\d{3,4}$") > 0

    def normalize_time(text: str) -> str:
        if text.isdigit():
            return f"{text.zfill(4)[:-2]}:{text.zfill(4)[-2:]}" if is_hhmm else f"{text}:00"
        return re.sub(r"^(\d\d?)[.h]([0-5]\d)$", r"\1:\2", text) or _MISSING_TIME

    timestamps = pc.binary_join_element_wise(days, _map_to_text(times, normalize_time), " ")
    return pc.if_else(pc.equal(timestamps, f" {_MISSING_TIME}"), "", timestamps)


def parse_timestamps(cells: pa.Array, options: FileOptions) -> LocalTimestamps:
    """Parse `cells` with `options.time_format`, or else with the format that a sample of them has."""
    if time_format := options.time_format:
        if "%" in time_format:
            encoded = cells.dictionary_encode()
            parsed = np.array([parse_with_format(text, time_format) for text in encoded.dictionary.to_pylist()])
            return LocalTimestamps(*parsed[encoded.indices.to_numpy()].T)
        return _parse_numeric(cells, time_format)
    sample = cells.take(np.linspace(0, len(cells) - 1, _SAMPLE_SIZE, dtype=int))
    nonempty_count = count_matches(sample, r"\d")
    if count_matches(sample, _INTERVAL) > nonempty_count / 2:
        return _parse_intervals(cells, options)
    if count_matches(sample, _COMPACT) > 0.9 * nonempty_count:
        cells = _map_to_text(cells, _expand_compact)
    elif count_matches(sample, _NUMERIC) > nonempty_count / 2 and not count_matches(sample, r"\d\.\d+\.\d"):
        return _parse_numeric(cells, None)
    return _parse_iso(cells) or _parse_text(cells, options)


def _parse_intervals(cells: pa.Array, options: FileOptions) -> LocalTimestamps:
    """Parse "start - end". Up to an hour, the start and the duration are returned: the end is ambiguous around DST."""
    starts, ends = (pc.fill_null(half, "") for half in pc.extract_regex(cells, _INTERVAL).flatten())
    dated_ends = pc.binary_join_element_wise(pc.replace_substring_regex(starts, r"\d\d?:.*", ""), ends, "")
    has_date = ~pc.match_substring_regex(ends, r"^\d\d?:").to_numpy(zero_copy_only=False)
    both = _parse_text(pa.concat_arrays([starts, pc.if_else(has_date, ends, dated_ends)]), options)
    (start, end), (start_offset, end_offset) = both.times.reshape(2, -1), both.utc_offsets.reshape(2, -1)
    end[~has_date & (end < start - HOUR)] += DAY
    uses_start = (np.abs(end - start) <= HOUR) & np.isnan(end_offset)
    durations = np.where(end > start, end - start, end - start + HOUR)  # 02:45 - 02:00 spans the end of DST
    offsets = np.where(uses_start, start_offset, end_offset)
    return LocalTimestamps(np.where(uses_start, start, end), offsets, np.where(uses_start, durations, 0))


def _parse_iso(cells: pa.Array) -> LocalTimestamps | None:
    """Fast path: use Arrow's parser, or return None unless every cell is ISO 8601."""
    for zone, offset in (("UTC", 0.0), (None, math.nan)):
        try:
            cells[:1].cast(pa.timestamp("us", zone))  # fail early, as a failing cast of a whole column is slow
            microseconds = cells.cast(pa.timestamp("us", zone)).cast(pa.int64()).to_numpy()
        except pa.ArrowInvalid:
            continue
        return LocalTimestamps(microseconds / 1e6, np.full(len(cells), offset))
    return None


def _parse_numeric(cells: pa.Array, unit: str | None) -> LocalTimestamps:
    """Parse epoch numbers or spreadsheet serial dates. If `unit` is None, it is inferred from their magnitude."""
    is_number = pc.match_substring_regex(cells, r"^\d{1,20}([.,]\d*)?([eE]\+?\d\d?)?$")
    numbers = pc.replace_substring(pc.if_else(is_number, cells, "nan"), ",", ".").cast(pa.float64()).to_numpy()
    if unit == "excel":
        return LocalTimestamps(np.round((numbers - _EXCEL_UNIX_EPOCH_DAYS) * DAY), np.full(len(cells), math.nan))
    if unit:
        seconds = numbers / EPOCH_UNITS[unit]
    else:
        median = float(np.nanmedian(numbers)) if is_number.true_count else math.inf
        if median < _MIN_EPOCH_S:
            hint = "--time-format excel reads spreadsheet serial dates, and --time-format s seconds since 1970"
            raise UserError(f"timestamps such as {median:.10g} are not dates; {hint}")
        seconds = numbers / infer_ticks_per_second(median)
        seconds[seconds < _MIN_EPOCH_S] = math.nan
    return LocalTimestamps(np.round(seconds, 6), np.zeros(len(cells)))


def _parse_text(cells: pa.Array, options: FileOptions) -> LocalTimestamps:
    """Split at the first colon, which leaves few distinct strings on either side, and parse each side."""
    texts, head_codes, tail_codes = _split_at_colon(cells)
    *days_by_order, hours = np.array([parse_date_and_hour(text) for text in texts]).T
    seconds, meridiem_hours, offsets = np.array([parse_time_suffix(text) for text in texts]).T
    hours = hours[head_codes]
    if "" in texts:  # a date without a time of day is midnight
        hours[np.isnan(hours) & (tail_codes == texts.index(""))] = 0
    if not np.isnan(meridiem_hours).all():
        shifts = meridiem_hours[tail_codes]
        hours = np.where(np.isnan(shifts), hours, np.where(hours <= 12, hours % 12 + shifts, math.nan))
    time_of_day = hours * HOUR + seconds[tail_codes]
    time_of_day[time_of_day > DAY] = math.nan  # 24:00 is valid: some loggers end a day with it
    times = {order: (days_by_order[index] * DAY)[head_codes] + time_of_day for index, order in enumerate(DATE_ORDERS)}
    return LocalTimestamps(times[options.date_order or _infer_date_order(times, cells)], offsets[tail_codes])


def _split_at_colon(cells: pa.Array) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Return the distinct halves, and each cell's indexes into them. The halves share the buffer of `cells`."""
    bounds = np.frombuffer(cells.buffers()[1], np.int32, len(cells) + 1, cells.offset * 4)
    colons, offsets = pc.find_substring(cells, ":").to_numpy(), np.repeat(bounds, 2)[:-1]
    offsets[1::2] = np.where(colons < 0, bounds[1:], bounds[:-1] + colons)
    halves = pa.StringArray.from_buffers(2 * len(cells), pa.py_buffer(offsets), cells.buffers()[2]).dictionary_encode()
    return halves.dictionary.to_pylist(), *halves.indices.to_numpy().reshape(-1, 2).T.astype(np.intp, order="C")


def _infer_date_order(times_by_order: dict[str, np.ndarray], cells: pa.Array) -> str:
    """Return the order with the most valid dates and then the fewest gaps. Raise UserError on a tie."""
    valid_counts = {order: int(np.count_nonzero(~np.isnan(times))) for order, times in times_by_order.items()}
    candidates: dict[str, np.ndarray] = {}
    for order, times in times_by_order.items():
        if valid_counts[order] < max(valid_counts.values()):
            continue
        if not any(np.array_equal(times, other, equal_nan=True) for other in candidates.values()):
            candidates[order] = times
    gap_counts = {order: _count_gaps(times) if len(candidates) > 1 else 0 for order, times in candidates.items()}
    best = [order for order in gap_counts if gap_counts[order] == min(gap_counts.values())]
    if len(best) > 1:
        row = int(np.argmax(np.nan_to_num(candidates[best[0]]) != np.nan_to_num(candidates[best[1]])))
        choices = " or ".join(f"--date-order {order}" for order in best)
        raise UserError(f"day and month are ambiguous in {cells[row].as_py()!r}; give {choices}")
    return best[0]


def _count_gaps(times: np.ndarray) -> int:
    intervals = np.diff(np.unique(times[~np.isnan(times)]))
    return int(np.count_nonzero(intervals > 1.5 * np.median(intervals))) if len(intervals) else 0


def _expand_compact(text: str) -> str:
    """Rewrite 202703042340 as 2027-03-04 23:40:00."""
    match = re.match(_COMPACT, text)
    return "{}-{}-{} {}:{}:{}".format(*match.groups("00")[:6]) + (match[7] or "") if match else text


def _map_to_text(cells: pa.Array, transform: Callable[[str], str]) -> pa.Array:
    """Apply `transform` once to each distinct cell."""
    encoded = cells.dictionary_encode()
    return pa.array(map(transform, encoded.dictionary.to_pylist()), pa.string()).take(encoded.indices)
