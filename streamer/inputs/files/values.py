"""Conversion of a column of cells to one signal's values, in that signal's base unit."""

import re
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamer.core.errors import UserError
from streamer.core.signals import SIGNALS
from streamer.inputs.files.columns import find_qualifier_column
from streamer.inputs.files.layout import Layout
from streamer.inputs.files.numbers import parse_numbers
from streamer.inputs.files.options import FileOptions
from streamer.inputs.files.sheets import count_matches, ensure_text, group_rows
from streamer.inputs.names import find_unit_in_name, strip_unit
from streamer.inputs.units import Unit, find_unit, get_value_words, is_unit, make_conversion, require_unit

_UNIT_NAME = re.compile(r"(eng(ineering)?)?(units?|uom|einheit|eenheid|unit[eé]|unidad)(code|name|ofmeasure(ment)?)?")
_QUALITY_NAME = re.compile(r"(opc|data)?(quality|status)(code|flag)?")
_UNIT_LINE = re.compile(r"^\W*units?\W+(.{1,30}?)\W*$", re.IGNORECASE)
_MARKER_LINE = re.compile(r"(?i)(?:null|missing|fill|no.?data|invalid)[a-z_ ]{0,20}\W*?((-\d+|99+)(\.\d+)?)\W*$")
_SUFFIXED_NUMBER = r"^(?P<number>[^\pL]*\d) ?(?P<suffix>[\pL°*][\pL/]*)$"
_ACCEPTED_FLAGS = "AEGPTV"  # approved, estimated, good, provisional, interpolated and valid
_BAD_QUALITY = r"(?i)^(bad|uncertain|questionable|invalid|0x[4-9a-f][\da-f]{7}$)"


@dataclass
class SignalColumn:
    """Assumptions and skipped cells are appended to `notes`."""

    signal: str
    index: int  # of a column, or in long format of a tag
    layout: Layout
    options: FileOptions
    notes: list[str]

    def __post_init__(self) -> None:
        self.label = f"column {self.layout.format_column(self.index)}"
        self._value_index = self.index if self.layout.value_index is None else self.layout.value_index
        self._unit_index = find_qualifier_column(self.layout, self._value_index, _UNIT_NAME)
        self._quality_index = find_qualifier_column(self.layout, self._value_index, _QUALITY_NAME)
        indexes = (self._value_index, self.layout.tag_index, self._unit_index, self._quality_index)
        self.indexes = {index for index in indexes if index is not None}  # the columns that `parse_values` needs

    def parse_values(self, columns: dict[int, pa.Array], rows: np.ndarray) -> np.ndarray:
        """Return the values, NaN where missing. `rows` locates the cells of `columns` for error messages."""
        cells = self._select_cells(columns)
        unit_cells = None if self._unit_index is None else columns[self._unit_index]
        raw, is_invalid = parse_numbers(cells, self.options, self.layout.sample_rows)
        if not is_invalid.any():
            return self._check_range(self._convert_by_unit(raw, unit_cells))

        words = get_value_words(self.signal)
        word_indexes = pc.index_in(pc.ascii_lower(cells), pa.array(words, pa.string()))
        cells, unit_cells = self._strip_suffixes(pc.if_else(word_indexes.is_valid(), "", cells), unit_cells)
        raw, is_invalid = parse_numbers(cells, self.options, self.layout.sample_rows)
        if is_invalid.any():
            row = int(is_invalid.argmax())
            message = f"line {rows[row] + self.layout.first_line_number}: {cells[row].as_py()!r:.60} is not a number"
            if not self.options.skip_bad_rows:
                raise UserError(f"{message}; correct it, give --missing if it means no value, or --skip-bad-rows")
            self.notes.append(f"{is_invalid.sum()} cells of {self.label} are not read; the first is at {message}")
        word_values = pa.array(words.values(), pa.float64()).take(word_indexes).to_numpy(zero_copy_only=False)
        if SIGNALS[self.signal].angle:  # a compass point has no unit or scale, but shares the sensor's offset
            word_values = (word_values + self.options.offsets.get(self.signal, 0.0)) % 360
        return self._check_range(np.fmax(self._convert_by_unit(raw, unit_cells), word_values))

    def _select_cells(self, columns: dict[int, pa.Array]) -> pa.Array:
        """Return the column of values, with empty cells in the rows of other tags and of bad quality."""
        cells = columns[self._value_index]
        if self.layout.tag_index is not None:
            has_tag = pc.equal(ensure_text(columns[self.layout.tag_index]), self.layout.column_names[self.index])
            cells = pc.if_else(has_tag, ensure_text(cells), "")
        if self._quality_index is not None:
            is_bad = pc.match_substring_regex(ensure_text(columns[self._quality_index]), _BAD_QUALITY)
            if is_bad.true_count:
                self.notes.append(f"{is_bad.true_count} rows have a bad quality, so their values are not read")
                cells = pc.if_else(is_bad, "", ensure_text(cells))
        return cells

    def _strip_suffixes(self, cells: pa.Array, unit_cells: pa.Array | None) -> tuple[pa.Array, pa.Array | None]:
        """Remove the unit or flag letter after each number. Return the cells, and the unit of each row."""
        numbers, suffixes = pc.extract_regex(cells, _SUFFIXED_NUMBER).flatten()
        is_uniform = suffixes.null_count == len(cells) - count_matches(cells, r"\d")
        for suffix in suffixes.drop_null().unique().to_pylist()[:100]:
            has_suffix = pc.fill_null(pc.equal(suffixes, suffix), False)
            is_flag = re.fullmatch(r"[A-Z*]", suffix)
            if find_unit(self.signal, suffix) and (is_uniform or not is_flag):  # an occasional M is not metres
                unit_cells = pc.if_else(has_suffix, suffix, "" if unit_cells is None else ensure_text(unit_cells))
            elif is_flag and suffix not in _ACCEPTED_FLAGS:
                self.notes.append(f"{has_suffix.true_count} values of {self.label} are flagged {suffix}, so not read")
                numbers = pc.if_else(has_suffix, "", numbers)
            elif not is_flag:
                continue
            cells = pc.if_else(has_suffix, numbers, cells)
        return cells, unit_cells

    def _convert_by_unit(self, raw: np.ndarray, unit_cells: pa.Array | None) -> np.ndarray:
        if unit_cells is None:
            return self._convert_values(raw, "")
        values = np.full(len(raw), np.nan)
        present = np.flatnonzero(~np.isnan(raw))
        for symbol, rows in group_rows([unit_cells.take(present)]).items():
            values[present[rows]] = self._convert_values(raw[present[rows]], symbol)
        return values

    def _convert_values(self, raw: np.ndarray, row_symbol: str) -> np.ndarray:
        """Apply the unit, scale and offset, and replace numeric missing-value markers with NaN."""
        markers = [float(match[1]) for match in self.layout.find_preamble_matches(_MARKER_LINE)]
        for marker in self.options.missing:
            with suppress(ValueError):  # non-numeric markers are handled by `parse_numbers`
                markers.append(float(marker.replace(",", ".")))
        scale = self.options.scales.get(self.signal, 1.0)
        offset = self.options.offsets.get(self.signal, 0.0)
        unit = self._resolve_unit(row_symbol) if abs(scale) == 1 or self.signal in self.options.units else Unit()
        factor, shift, sentinels, wraps_angles = make_conversion(self.signal, unit, scale, offset, markers)
        with np.errstate(over="ignore", invalid="ignore"):
            values: np.ndarray = raw * factor + shift
            if wraps_angles:
                values = np.where(np.abs(raw * factor) <= 360, values % 360, values)
        minimum, maximum = np.fmin.reduce(raw), np.fmax.reduce(raw)
        is_sentinel = np.isin(raw, [sentinel for sentinel in sentinels if minimum <= sentinel <= maximum])
        values[is_sentinel | np.isinf(values)] = np.nan
        return values

    def _check_range(self, values: np.ndarray) -> np.ndarray:
        """Replace the values that the daemon would reject with NaN."""
        unit, low, high, _ = SIGNALS[self.signal]
        is_outside = (values < low) | (values > high)
        if np.isnan(values).all():
            self.notes.append(f"{self.label} holds no values")
        elif is_outside.any():
            self.notes.append(
                f"{is_outside.sum()} values of {self.signal}, such as {values[is_outside][0]:g}, are outside {low:g} "
                f"to {high:g} {unit}, so not read; if they are in another unit, give --unit {self.signal}=UNIT"
            )
            values[is_outside] = np.nan
        return values

    def _resolve_unit(self, row_symbol: str) -> Unit:
        """Use the option, or else the unit that the column, the row or the preamble states, or else the base unit."""
        (name, *subheader), base_unit = self.layout.get_header_cells(self.index), SIGNALS[self.signal].unit
        symbols = list(filter(None, [find_unit_in_name(self.signal, name), next(filter(is_unit, subheader), None)]))
        is_own_unit = self._unit_index == self.index + 1 or bool(self.layout.tags)
        if not symbols and (find_unit(self.signal, row_symbol) or (is_own_unit and is_unit(row_symbol))):
            symbols = [row_symbol]  # a column of units elsewhere may describe another signal
        if not symbols:
            stated = (match[1] for match in self.layout.find_preamble_matches(_UNIT_LINE))
            symbols = [symbol for symbol in stated if find_unit(self.signal, symbol)]
        try:
            if self.signal in self.options.units:
                return require_unit(self.signal, self.options.units[self.signal])
            units = {require_unit(self.signal, symbol): symbol for symbol in symbols}
            if len(units) > 1:
                raise ValueError(f"the file gives both {' and '.join(units.values())} as its unit")
        except ValueError as error:
            raise UserError(f"{error}; give --unit {self.signal}=UNIT") from None
        unit = next(iter(units), Unit())
        if unit != Unit():
            self.notes.append(f"{self.label} is converted from {symbols[0]} to {base_unit}")
        elif not symbols and (strip_unit(name) != name or subheader or row_symbol):
            self.notes.append(f"{self.label} names no known unit, so is read as {base_unit}; --unit sets another")
        return unit
