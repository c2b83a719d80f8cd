"""Selection of the columns that hold signals, timestamps and asset names."""

import re

from streamer.core.errors import UserError
from streamer.core.signals import SIGNALS
from streamer.inputs.files.dates import DATE_PATTERN, TIME_OF_DAY_PATTERN
from streamer.inputs.files.layout import MAX_NAME_LENGTH, Layout
from streamer.inputs.files.options import FileOptions
from streamer.inputs.names import find_signal, normalize_name, strip_unit

ASSET_NAME = re.compile(r"(asset|(wind)?turbine|turb|wtg|station|device)(id|name|no|number)?")
_PREFERRED_TIME_NAMES = ("time", "timestamp", "datetime")
_TIME_NAME = re.compile(r"time|dat[eau]|zeit|stamp|epoch|yymmdd|fecha|hora|heure|tijd|utc|gmt|^ts?$|^tid$|时间|日期")
_TIME_OF_DAY_NAME = re.compile(
    r"(time|hhmm|hour(ending)?|he|(uhr)?zeit|stunde|hora|heure|tijd|tid)(utc|gmt|lst|local)?"
)
_DATE_PART_NAMES = (("year", "yyyy", "yy", "yr"), ("month", "mm", "mo", "mon"), ("day", "dd", "dy"))
_TIME_PART_NAMES = (("hour", "hh", "hr"), ("minute", "mm", "min", "mn", "mi"), ("second", "ss", "sec"))
_NUMERIC_TIMESTAMP = re.compile(r"^\d{8}")
_PARTIAL_TIMESTAMP = re.compile(r"^\d{1,2}:|^\d{1,4}$")  # a time of day, or one part of a date


def find_named_columns(layout: Layout, pattern: re.Pattern[str], prefix: str = "") -> list[int]:
    """Return the columns whose normalised name, less an optional `prefix`, matches `pattern`."""
    names = (normalize_name(name).removeprefix(prefix) for name in layout.column_names[: layout.width])
    return [index for index, name in enumerate(names) if pattern.fullmatch(name)]


def find_qualifier_column(layout: Layout, index: int, pattern: re.Pattern[str]) -> int | None:
    """Return the unit or quality column of column `index`: one named after it, or else the next, or else any."""
    shared = find_named_columns(layout, pattern)
    matches = find_named_columns(layout, pattern, normalize_name(strip_unit(layout.column_names[index])))
    return min(matches, key=lambda other: (other in shared, other < index), default=None)


def find_signal_columns(layout: Layout, options: FileOptions, notes: list[str]) -> dict[str, int]:
    """Return the column index of each signal, from `options.columns` or else from the column names."""
    requested = {signal: layout.find_column(name) for signal, name in options.requested_columns.items()}
    detected = {
        index: find_signal(name[:MAX_NAME_LENGTH])
        for index, name in enumerate(layout.column_names)
        if index not in requested.values()
    }
    columns = {}
    for signal in SIGNALS:
        matches = [index for index in detected if detected[index] == signal]
        matches = [index for index in matches if layout.column_names[index].lower() == signal] or matches
        if signal in requested:
            columns[signal] = requested[signal]
        elif signal in options.columns or not matches:
            continue
        elif len(matches) == 1:
            columns[signal] = matches[0]
        else:
            candidates = " and ".join(f"{layout.format_column(index)} (#{index + 1})" for index in matches)
            message = f"{candidates} could each be {signal}; choose with --column {signal}=NAME"
            if not requested:
                raise UserError(message)
            notes.append(f"{signal} is skipped: {message}")
    if not columns:
        hint = f"select one with --column SIGNAL=NAME, where SIGNAL is one of {', '.join(SIGNALS)}"
        raise UserError(f"no column is named after a signal; {hint}. The columns are {layout.format_column_list()}")
    if unused := {*options.units, *options.scales, *options.offsets} - set(columns):
        raise UserError(f"no column is read as {min(unused)}; select one with --column, or omit its other options")
    return columns


def find_time_columns(layout: Layout, options: FileOptions, excluded: set[int], notes: list[str]) -> list[int]:
    """Return one column of timestamps; or a date and a time of day; or a year, a month, a day and so on."""
    if options.time_columns:
        return [layout.find_column(name) for name in options.time_columns]
    names = {index: normalize_name(layout.column_names[index]) for index in sorted({*range(layout.width)} - excluded)}
    date_columns = [index for index in names if _matches_majority(layout, index, DATE_PATTERN)]
    if not date_columns and (part_columns := _find_calendar_columns(layout, names)):
        return part_columns

    candidates = date_columns or [index for index in names if _is_timestamp_column(layout, index, names, options)]
    if not candidates:
        hint = f"select it with --time-column. The columns are {layout.format_column_list()}"
        raise UserError(f"found no column of dates; {hint}")

    def rank_column(index: int) -> tuple[bool, bool, bool]:
        varies = len(set(layout.get_sample_cells(index))) > 1  # a constant may be the date of the export
        return varies, names[index] in _PREFERRED_TIME_NAMES, bool(re.search("utc|gmt", names[index]))

    best = max(candidates, key=rank_column)
    if all(map(_is_date_only, layout.get_sample_cells(best))):
        nearest_first = sorted(set(names) - {*date_columns, best}, key=lambda index: (abs(index - best), -index))
        if time_columns := _find_time_of_day_columns(layout, nearest_first, names):
            return [best, *time_columns]
    if len(candidates) > 1:
        notes.append(f"timestamps are read from {layout.format_column(best)}; --time-column selects another column")
    return [best]


def _matches_majority(layout: Layout, index: int, pattern: re.Pattern[str]) -> bool:
    cells = layout.get_sample_cells(index)
    return 2 * sum(bool(pattern.search(cell)) for cell in cells) > len(cells)


def _is_timestamp_column(layout: Layout, index: int, names: dict[int, str], options: FileOptions) -> bool:
    """Return whether a column that holds no recognised dates may hold epoch numbers or a custom format."""
    if not options.time_format and _matches_majority(layout, index, _PARTIAL_TIMESTAMP):
        return False
    return bool(_TIME_NAME.search(names[index])) or (index == 0 and _matches_majority(layout, 0, _NUMERIC_TIMESTAMP))


def _find_calendar_columns(layout: Layout, names: dict[int, str]) -> list[int]:
    """Return the year, month and day columns, followed by those of the time of day. Empty if one is absent."""
    columns = _find_part_columns(names, _DATE_PART_NAMES + _TIME_PART_NAMES)
    if len(columns) < len(_DATE_PART_NAMES):
        return []
    if len(columns) == len(_DATE_PART_NAMES):
        columns += [index for index in names if _matches_majority(layout, index, TIME_OF_DAY_PATTERN)][:1]
    return columns


def _find_time_of_day_columns(layout: Layout, candidates: list[int], names: dict[int, str]) -> list[int]:
    by_content = [index for index in candidates if _matches_majority(layout, index, TIME_OF_DAY_PATTERN)]
    by_name = [index for index in candidates if _TIME_OF_DAY_NAME.fullmatch(names[index])]
    return by_content[:1] or _find_part_columns(names, _TIME_PART_NAMES) or by_name[:1]


def _find_part_columns(names: dict[int, str], parts: tuple[tuple[str, ...], ...]) -> list[int]:
    """Return a column for each part up to the first absent one. The first "mm" is the month, the next the minute."""
    columns: list[int] = []
    for aliases in parts:
        index = next((index for index, name in names.items() if name in aliases and index not in columns), None)
        if index is None:
            break
        columns.append(index)
    return columns


def _is_date_only(cell: str) -> bool:
    """Return whether `cell` has no time of day, or midnight, which is how spreadsheets write a date."""
    if re.search(r"\d{9}|\d{8}[T _]\d{4}", cell):  # an epoch number or a compact timestamp
        return False
    time_of_day = re.search(r"\d+:[\d:]+", cell)
    return not (time_of_day and time_of_day[0].strip("0:"))
