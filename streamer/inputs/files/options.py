"""User-supplied options for what cannot be inferred from a file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class FileOptions:
    """Fields mirror the flags in docs/files.md. A column is given by its name, or by its number as "#3"."""

    columns: Mapping[str, str] = field(default_factory=dict)  # column by signal; "" excludes the signal
    time_columns: Sequence[str] = ()
    where: Mapping[str, str] = field(default_factory=dict)  # required value by column
    units: Mapping[str, str] = field(default_factory=dict)
    scales: Mapping[str, float] = field(default_factory=dict)
    offsets: Mapping[str, float] = field(default_factory=dict)
    missing: Sequence[str] = ()  # additional missing-value markers
    timezone: str | None = None
    time_format: str | None = None
    date_order: str | None = None  # dmy, mdy or ymd
    stamp: str = "end"  # whether a timestamp marks the start or the end of its interval
    decimal: str | None = None  # point or comma
    repeats: str | None = None  # how to merge duplicate timestamps: first, last or mean
    encoding: str = "utf-8"
    sheet: str | None = None
    skip_bad_rows: bool = False

    @property
    def requested_columns(self) -> dict[str, str]:
        """The column of each signal that the user named explicitly."""
        return {signal: name for signal, name in self.columns.items() if name}
