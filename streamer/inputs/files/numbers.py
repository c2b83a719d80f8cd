"""Parsing of numeric columns, with a decimal point or a decimal comma."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamer.core.errors import UserError
from streamer.inputs.files.options import FileOptions
from streamer.inputs.units import MISSING_WORDS

_DECIMAL_MARKS = {"point": ".", "comma": ","}
_OTHER_MARK = {".": ",", ",": "."}
_SAMPLE_SIZE = 2000


def _detect_decimal_marks(cells: Iterable[str]) -> set[str]:
    """Return the decimal marks that `cells` imply: 1,5 and 0,123 and 1.234.567 imply a comma, and 1,234 nothing."""
    marks = set()
    for cell in cells:
        if match := re.fullmatch(r"[-+\u2212]?([\d.,]*)([.,])(\d+)([eE][-+]?\d+)?", cell):
            prefix, mark, suffix, exponent = match.groups()
            may_be_grouped = not exponent and re.fullmatch(rf"[1-9]\d{{0,2}}([{mark}]\d{{3}})+", prefix + mark + suffix)
            if may_be_grouped and mark in prefix:
                marks.add(_OTHER_MARK[mark])
            elif not may_be_grouped and mark not in prefix:
                marks.add(mark)
    return marks


def parse_numbers(cells: pa.Array, options: FileOptions, sample_rows: list[list[str]]) -> tuple[np.ndarray, np.ndarray]:
    """Return the values, and a mask of the cells that are neither a number nor a missing-value marker.

    Without `options.decimal`, the decimal mark is inferred from `cells`, or else from all of `sample_rows`.
    """
    decimal_mark = _DECIMAL_MARKS.get(options.decimal or "")
    file_marks = _detect_decimal_marks(cell for row in sample_rows for cell in row)
    if pa.types.is_float64(cells.type) or decimal_mark == "." or (not decimal_mark and "," not in file_marks):
        with suppress(pa.ArrowInvalid):  # fast path for plain numbers
            cells[:100].cast(pa.float64())  # fail early, as a failing cast of a whole column is slow
            return cells.cast(pa.float64()).to_numpy(zero_copy_only=False), np.zeros(len(cells), bool)
    encoded = cells.dictionary_encode()
    distinct = _normalize_cells(encoded.dictionary, options.missing)
    mark = decimal_mark or _infer_decimal_mark(distinct, file_marks)
    group_separator = rf"[{_OTHER_MARK[mark]} '\x{{2019}}]"
    integer_part = rf"\d+|[1-9]\d{{0,2}}({group_separator}\d{{3}})+"
    pattern = rf"(?i)^[-+]?((({integer_part})([{mark}]\d*)?|[{mark}]\d+)(e[-+]?\d+)?|nan|inf|infinity)$"
    is_number = pc.match_substring_regex(distinct, pattern)
    canonical = pc.replace_substring(pc.replace_substring_regex(distinct, group_separator, ""), ",", ".")
    values = pc.if_else(is_number, canonical, "nan").cast(pa.float64()).to_numpy()
    indexes = encoded.indices.to_numpy()
    return values[indexes], ~is_number.to_numpy(zero_copy_only=False)[indexes]


def _normalize_cells(cells: pa.Array, missing_markers: Iterable[str]) -> pa.Array:
    """Replace missing-value markers with "nan", and Unicode digits and minus signs with ASCII ones."""
    markers = pa.array(sorted(MISSING_WORDS | {marker.lower() for marker in missing_markers}))
    cells = pc.if_else(pc.is_in(pc.ascii_lower(cells), markers), "nan", cells)
    if pc.string_is_ascii(cells).false_count:
        return pa.array(unicodedata.normalize("NFKC", text).replace("\u2212", "-") for text in cells.to_pylist())
    return cells


def _infer_decimal_mark(cells: pa.Array, file_marks: set[str]) -> str:
    cells_by_mark = {mark: cells.filter(pc.match_substring(cells, mark)) for mark in _OTHER_MARK}
    sample = (cell for marked in cells_by_mark.values() for cell in marked[:_SAMPLE_SIZE].to_pylist())
    column_marks = _detect_decimal_marks(sample)
    if len(column_marks) > 1:  # cells with the rarer mark are then reported as invalid
        return max(column_marks, key=lambda mark: (len(cells_by_mark[mark]), mark))
    if len(marks := column_marks or file_marks) == 1:
        return next(iter(marks))
    ambiguous = cells_by_mark[","].filter(pc.match_substring_regex(cells_by_mark[","], r"^[-+]?\d+,\d{3}$"))
    if len(ambiguous):
        hint = "give --decimal comma if that is a fraction, or --decimal point if the comma separates thousands"
        raise UserError(f"it has numbers such as {ambiguous[0]}; {hint}")
    return "."
