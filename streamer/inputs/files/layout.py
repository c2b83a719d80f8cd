"""Detection of a table's header and first data row."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from streamer.core.errors import UserError
from streamer.inputs.files.dates import DATE_PATTERN
from streamer.inputs.files.options import FileOptions
from streamer.inputs.files.sheets import MAX_PREAMBLE_ROWS, Sheet, ensure_text
from streamer.inputs.names import find_signal, normalize_name, strip_unit
from streamer.inputs.units import is_unit

MAX_NAME_LENGTH = 100  # longer cells are not signal names
_MAX_HEADER_ROWS = 8  # names, units, aggregation methods and so on
_MAX_LISTED_COLUMNS = 80
_SAMPLE_ROWS = 20
_REQUESTED_COLUMN_SCORE = 100  # one column that the user named outweighs all recognised signal names
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*(e[-+]?\d+)?", re.IGNORECASE)
_CUSTOM_TIMESTAMP = re.compile(r"\d{8}|\d++\D{1,12}\d++\D{1,12}\d")  # an epoch number, or one for --time-format
_TIMESTAMP = re.compile(rf"\d{{8}}|{DATE_PATTERN.pattern}", re.IGNORECASE)
_TAG_NAME = re.compile(r"^name$|tag|signal|param|variable|metric|channel|point|item|sensor|field")
_VALUE_NAME = re.compile(r"(tag|numeric|float|double)?val(ue)?|(mess)?wert|waarde|valeur|valore?|reading|result")
_find_signal_cached = lru_cache(4096)(find_signal)


@dataclass
class Layout:
    """The position of a table in a sheet."""

    sheet: Sheet
    leading_rows: list[list[str]]  # every row before the data
    header_index: int | None  # the leading row that holds the column names
    header_score: int  # 0 if the header names no signal and no requested column
    sample_rows: list[list[str]] = field(default_factory=list)  # the first data rows
    # In long format, with one row for each tag and time, the tags follow the header's names as further columns.
    tags: list[str] = field(default_factory=list)
    tag_index: int | None = None
    value_index: int | None = None

    @property
    def column_names(self) -> list[str]:
        if self.header_index is None:
            return [""] * len(self.sample_rows[0])
        return self.leading_rows[self.header_index] + self.tags

    @property
    def width(self) -> int:
        return len(self.column_names) - len(self.tags)

    @property
    def first_line_number(self) -> int:
        """The 1-based line number of data row 0."""
        return len(self.leading_rows) + 1

    def find_preamble_matches(self, pattern: re.Pattern[str]) -> list[re.Match[str]]:
        lines = (" ".join(row).strip()[:1000] for row in self.leading_rows[: self.header_index])
        return list(filter(None, map(pattern.search, lines)))

    def get_sample_cells(self, index: int) -> list[str]:
        return _get_nonempty_cells(self.sample_rows, index)

    def get_header_cells(self, index: int) -> list[str]:
        """Return a column's name, followed by the cells between it and the data, such as a unit."""
        subheader = [] if self.header_index is None else self.leading_rows[self.header_index + 1 :]
        return [self.column_names[index], *_get_nonempty_cells(subheader, index)]

    def format_column(self, index: int) -> str:
        return repr(self.column_names[index][:80] or f"#{index + 1}")

    def format_column_list(self, indexes: Sequence[int] = (), limit: int = _MAX_LISTED_COLUMNS) -> str:
        """List the columns `indexes`, or all columns if it is empty."""
        indexes = indexes or range(len(self.column_names))
        return ", ".join([*map(self.format_column, indexes[:limit]), *["..."] * (len(indexes) > limit)])

    def find_column(self, name: str) -> int:
        """Return the index of the one column that matches `name`, which may be a 1-based number such as "#3"."""
        matches = _match_columns(name, self.column_names)
        if not matches and re.fullmatch(r"#[1-9]\d{0,5}", name) and int(name[1:]) <= len(self.column_names):
            return int(name[1:]) - 1
        if not matches:
            raise UserError(f"there is no column {name!r}; the columns are {self.format_column_list()}")
        if len(matches) > 1:
            numbers = " or ".join(f"'#{index + 1}'" for index in matches)
            raise UserError(f"{len(matches)} columns are named {name!r}; select one by its number, as {numbers}")
        return matches[0]


def find_layout(sheets: list[Sheet], options: FileOptions) -> Layout:
    """Return the table whose header scores highest. Lines of a preamble can look like short tables."""
    layouts = [layout for sheet in sheets for layout in _iter_layouts(sheet, options)]
    if not layouts:
        raise UserError(f"found no row with a time and a value in the first {MAX_PREAMBLE_ROWS} lines")
    best = max(layouts, key=_rank_layout)
    tied_sheets = list(dict.fromkeys(other.sheet.name for other in layouts if other.header_score == best.header_score))
    if best.header_score and len(tied_sheets) > 1:
        raise UserError(f"the sheets {tied_sheets} each hold readings; choose one with --sheet")
    return best if best.header_score else _detect_long_format(best, options)


def _detect_long_format(layout: Layout, options: FileOptions) -> Layout:
    """Return `layout` with its tags, if it has a column of values and one that names their signals."""
    names = list(map(normalize_name, layout.column_names))
    value_index = next((index for index, name in enumerate(names) if _VALUE_NAME.fullmatch(name)), None)
    if value_index is None or any(name.startswith("#") for name in options.columns.values()):
        return layout
    scores = [_score_header(layout.get_sample_cells(index), options) for index in range(len(names))]
    index = max(range(len(names)), key=lambda index: (scores[index], bool(_TAG_NAME.search(names[index]))))
    if not (scores[index] or _TAG_NAME.search(names[index])):
        return layout
    tags = ensure_text(layout.sheet.read_columns([index], len(layout.leading_rows), layout.width)[index]).unique()
    return replace(layout, tags=list(filter(None, tags.to_pylist())), tag_index=index, value_index=value_index)


def _rank_layout(layout: Layout) -> tuple[int, ...]:
    row = [] if layout.header_score else layout.sample_rows[0]
    value_count = sum(bool(_NUMBER.fullmatch(cell) or DATE_PATTERN.search(cell)) for cell in row)
    return layout.header_score, min(len(layout.sample_rows), 3), value_count, len(row)


def _iter_layouts(sheet: Sheet, options: FileOptions) -> Iterator[Layout]:
    """Yield a layout for each run of data rows. Its `sample_rows` fill as the iteration continues."""
    rows: list[list[str]] = []
    header_candidates: list[int] = []
    layout = None
    for row in sheet.iter_first_rows():
        # A data row may name a signal, but a header never holds a timestamp.
        if _is_data_row(row) and (any(map(_TIMESTAMP.match, row)) or not _score_header(row, options)):
            if layout is None or header_candidates:
                layout = Layout(sheet, rows.copy(), *_choose_header(rows, header_candidates, row, options))
                header_candidates = []
                yield layout
            if len(layout.sample_rows) < _SAMPLE_ROWS:
                layout.sample_rows.append(row)
            elif layout.header_score:
                return
        elif len(row) > 1 and any(row):
            header_candidates.append(len(rows))
        rows.append(row)


def _choose_header(
    rows: list[list[str]], candidates: list[int], data_row: list[str], options: FileOptions
) -> tuple[int | None, int]:
    """Return the index and the score of the most likely header among the row indexes `candidates`."""
    # The header starts at the first row that is as wide as the data. Without one, a narrower row must name a signal.
    candidates, width = candidates[-_MAX_HEADER_ROWS:], _get_width(data_row)
    start = next((index for index in candidates if width <= _get_width(rows[index]) <= len(data_row)), 0)
    scores = {index: _score_header(rows[index], options) for index in candidates if index >= start}
    scores = {index: score for index, score in scores.items() if score or len(rows[index]) >= width}

    def rank_header(index: int) -> tuple[int, ...]:
        row = rows[index]
        if scores[index]:
            return scores[index], sum(map(bool, row)), index
        # Without a recognised name, prefer a row of distinct cells that are not units, and then a later row.
        distinct_count = min(len(set(filter(None, row))), sum(map(bool, data_row)))
        return 0, distinct_count, -sum(is_unit(cell[:40]) for cell in row[:20]), index

    return (best := max(scores, key=rank_header), scores[best]) if scores else (None, 0)


def _get_width(row: list[str]) -> int:
    """Return the number of cells up to the last one that is not empty."""
    return max((count for count, cell in enumerate(row, 1) if cell), default=0)


def _is_data_row(row: list[str]) -> bool:
    if len(row) < 2:
        return False
    number_count = sum(bool(_NUMBER.fullmatch(cell)) for cell in row)
    is_numeric = number_count >= max(2, sum(map(bool, row)) / 2)
    return is_numeric or any(DATE_PATTERN.search(cell) or _CUSTOM_TIMESTAMP.match(cell) for cell in row)


def _score_header(row: list[str], options: FileOptions) -> int:
    requested_count = sum(bool(_match_columns(name, row)) for name in options.requested_columns.values())
    signals = {_find_signal_cached(cell) for cell in row if len(cell) < MAX_NAME_LENGTH} - {None}
    return _REQUESTED_COLUMN_SCORE * requested_count + len(signals)


def _match_columns(name: str, column_names: list[str]) -> list[int]:
    """Match exactly; failing that, ignore case and spacing; failing that, also ignore the columns' units."""
    if name.strip() in column_names:
        return [index for index, other in enumerate(column_names) if other == name.strip()]
    normalized = normalize_name(name)
    if not re.search(r"[^\W\d]", normalized):  # no letter
        return []
    return [index for index, other in enumerate(column_names) if normalize_name(other) == normalized] or [
        index for index, other in enumerate(column_names) if normalize_name(strip_unit(other[:200])) == normalized
    ]


def _get_nonempty_cells(rows: list[list[str]], index: int) -> list[str]:
    return [row[index] for row in rows if index < len(row) and row[index]]
