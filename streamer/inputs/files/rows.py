"""Selection of the rows that hold readings, and their UTC times."""

import re
from dataclasses import dataclass
from datetime import UTC, tzinfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamer.core.errors import UserError
from streamer.inputs.files.columns import find_named_columns
from streamer.inputs.files.dates import DATE_PATTERN, TIME_OF_DAY_PATTERN
from streamer.inputs.files.layout import Layout
from streamer.inputs.files.options import FileOptions
from streamer.inputs.files.sheets import OVERFLOW_COLUMN, count_matches, ensure_text, group_rows, take_rows
from streamer.inputs.files.timestamps import LocalTimestamps, join_time_columns, parse_timestamps
from streamer.inputs.files.timezones import ZONE_LABEL, convert_to_utc, find_labelled_zone
from streamer.inputs.timestamps import LAST_TIME, parse_zone

_MIN_TIME = -5_364_662_400.0  # 1800, before the first tide gauge
_COMMENT = re.compile(r"```|#(?!#+$|[A-Z/0]+[!?]?$)")  # excludes a spreadsheet's #### and #REF!
ZONE_NAME = re.compile(r"(timezone|tz|zeitzone)(cd|code|name|id)?|utcoffset")
_CELL_LABEL = r":\d[^A-Za-z]*(?:[AP]M\W+)?(?P<label>[A-Z][a-z]+/[\w/-]+|[A-Za-z]{3,5})\W*$"
_ZONE_HINT = re.compile(
    r"(?i:(time[ _]?zone|zeitzone)(?!\W*(UTC|GMT)\W*$)|local|ortszeit|(UTC|GMT) ?[-+\u2212] ?0?[1-9])"
    r"|\b(L[SD]T|[A-Z]{1,2}[ESD]T|MES?Z)\b"
)
_MAX_FOOTER_ROWS = 20  # or as many as the data rows, if that is more


@dataclass(frozen=True)
class RowParser:
    """Assumptions and skipped rows are appended to `notes`."""

    columns: dict[int, pa.Array]  # cells by column index
    time_columns: list[int]
    layout: Layout
    options: FileOptions
    notes: list[str]

    def parse_rows(self, rows: np.ndarray) -> tuple[np.ndarray, LocalTimestamps]:
        """Return the indexes among `rows` that hold a reading, and their timestamps."""
        timestamps = join_time_columns([self.columns[index] for index in self.time_columns])
        parsed = parse_timestamps(take_rows(timestamps, rows), self.options)
        is_valid = (parsed.times >= _MIN_TIME) & (parsed.times < LAST_TIME)
        if not is_valid.any():
            line_number = rows[0] + self.layout.first_line_number
            hint = 'select its column with --time-column, or give a pattern such as --time-format "%d.%m.%Y %H:%M"'
            raise UserError(f"line {line_number}: {timestamps[rows[0]].as_py()!r:.60} is not a timestamp; {hint}")

        errors = {} if is_valid.all() else self._find_timestamp_errors(rows[~is_valid], rows[is_valid], timestamps)
        if OVERFLOW_COLUMN in self.columns:
            has_overflow = pc.not_equal(self.columns[OVERFLOW_COLUMN], "").to_numpy(zero_copy_only=False)[rows]
            cause = f"it has more cells than the header's {self.layout.width}, as when a decimal comma is not quoted"
            errors |= dict.fromkeys(rows[is_valid & has_overflow].tolist(), cause)
            is_valid &= ~has_overflow
        if errors:
            self._report_errors(errors, can_skip=self.options.skip_bad_rows and bool(is_valid.any()))
        durations = parsed.durations[is_valid] if isinstance(parsed.durations, np.ndarray) else parsed.durations
        return rows[is_valid], LocalTimestamps(parsed.times[is_valid], parsed.utc_offsets[is_valid], durations)

    def convert_times(
        self, rows: np.ndarray, timestamps: LocalTimestamps, values: dict[str, np.ndarray], asset_columns: list[int]
    ) -> np.ndarray:
        """Return epoch seconds. The order of rows resolves a repeated hour within each asset and tag."""
        local_times, utc_offsets, durations = timestamps
        times: np.ndarray = local_times - utc_offsets
        key_columns = [self.columns[index] for index in (*asset_columns, self.layout.tag_index) if index is not None]
        if len(naive := np.flatnonzero(np.isnan(times))):
            zone = self._resolve_timezone(rows[naive], local_times[naive], bool(np.any(np.abs(utc_offsets) > 0)))
            is_empty = np.all([np.isnan(column) for column in values.values()], axis=0)
            keys = [cells.take(rows[naive]) for cells in key_columns]
            for series in (naive[group] for group in group_rows(keys).values()) if keys else [naive]:
                times[series] = convert_to_utc(local_times[series], zone, is_empty[series], self.notes)
        return np.asarray(times + durations)

    def _report_errors(self, errors: dict[int, str], can_skip: bool) -> None:
        row = min(errors)
        message = f"line {row + self.layout.first_line_number}: {errors[row]}"
        if not can_skip:
            raise UserError(f"{message}; correct it, or skip such rows ({len(errors)}) with --skip-bad-rows")
        self.notes.append(f"{len(errors)} rows were skipped; the first is {message}")

    def _find_timestamp_errors(
        self, invalid_rows: np.ndarray, valid_rows: np.ndarray, timestamps: pa.Array
    ) -> dict[int, str]:
        """Return an error message by row. Empty rows, comments, repeated headers and footers are not errors."""
        indexes = [index for index in self.columns if index != OVERFLOW_COLUMN]
        columns = [ensure_text(self.columns[index].take(invalid_rows)).to_pylist() for index in indexes]
        # Concatenated files repeat their leading rows.
        headers = {tuple("".join(row[index : index + 1]) for index in indexes) for row in self.layout.leading_rows}
        errors, outer_errors = {}, {}
        texts = timestamps.take(invalid_rows).to_pylist()
        for row, text, *cells in zip(invalid_rows.tolist(), texts, *columns, strict=True):
            if not any(cells) or tuple(cells) in headers or _COMMENT.match(text):
                continue
            is_inside_table = valid_rows[0] < row < valid_rows[-1]
            is_truncated = row == len(timestamps) - 1 and not all(cells)
            if is_inside_table or (not is_truncated and _is_like_timestamp(text)):
                errors[row] = f"{text!r:.60} is not a timestamp in the format of the other rows"
            else:
                outer_errors[row] = f"{text!r:.60} is not a timestamp"
        if len(outer_errors) > max(_MAX_FOOTER_ROWS, len(valid_rows)):
            return errors | outer_errors
        if outer_errors:
            line_number = min(outer_errors) + self.layout.first_line_number
            self.notes.append(
                f"{len(outer_errors)} rows outside the table, with no timestamp, were skipped, from line {line_number}"
            )
        return errors

    def _resolve_timezone(self, rows: np.ndarray, local_times: np.ndarray, has_offsets: bool) -> tzinfo:
        """Return the zone of `rows`: the option, or else the label in their cells, a zone column or the header."""
        if self.options.timezone:
            return parse_zone(self.options.timezone)
        header = " ".join(cell for index in self.time_columns for cell in self.layout.get_header_cells(index))
        cells = take_rows(self.columns[self.time_columns[-1]], rows)
        labels = set()
        if count_matches(cells[:: len(cells) // 100 + 1], _CELL_LABEL):
            labels.update(pc.extract_regex(cells, _CELL_LABEL).flatten()[0].unique().to_pylist())
        for index in find_named_columns(self.layout, ZONE_NAME):
            labels.update(self.columns[index].take(rows).unique().to_pylist())
        if labels := set(filter(None, labels)) or set(ZONE_LABEL.findall(header.replace("\u2212", "-"))):
            return find_labelled_zone(labels, local_times)
        if has_offsets:
            raise UserError("some timestamps have a UTC offset and others have none; give --timezone for those")
        # A zone in the preamble may describe only the site.
        if hint := next(iter(self.layout.find_preamble_matches(_ZONE_HINT)), _ZONE_HINT.search(header)):
            self.notes.append(f"times are read as UTC, but the file says {hint.string!r:.80}; give --timezone if not")
        return UTC


def _is_like_timestamp(text: str) -> bool:
    return bool(DATE_PATTERN.search(text) or TIME_OF_DAY_PATTERN.match(text.strip()))
