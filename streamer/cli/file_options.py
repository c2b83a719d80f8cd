"""Arguments shared by every command that reads a file."""

import argparse
import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from streamer.core.errors import UserError
from streamer.core.signals import SIGNALS
from streamer.inputs.files.reader import FileOptions, Table, read_file, read_file_by_asset
from streamer.inputs.timestamps import check_time_format, parse_zone


def add_file_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="delimited text, a workbook or Parquet")
    group = parser.add_argument_group("reading the file")

    def add_repeatable(flag: str, metavar: str, parse: Callable[[str], Any], help_text: str) -> None:
        group.add_argument(flag, metavar=metavar, type=_wrap_parser(parse), action="append", default=[], help=help_text)

    add_repeatable(
        "--column", "SIGNAL=NAME", _parse_column, "a signal's column, by name or as '#3'; an empty name skips it"
    )
    add_repeatable("--time-column", "NAME", str, "the column of times; give it twice for a date and a time of day")
    add_repeatable("--where", "COLUMN=VALUE", _parse_pair, "read only the rows with this value, such as one turbine's")
    add_repeatable("--unit", "SIGNAL=UNIT", _parse_signal_pair, "a column's unit, if the file does not state it")
    add_repeatable("--scale", "SIGNAL=NUMBER", _parse_signal_number, "multiply a column by this")
    add_repeatable("--offset", "SIGNAL=NUMBER", _parse_signal_number, "then add this, in the signal's own unit")
    add_repeatable("--missing", "TEXT", str, "an additional missing-value marker")
    add = group.add_argument
    add(
        "--timezone",
        metavar="ZONE",
        type=_wrap_parser(_validate_timezone),
        help="of naive timestamps, such as Europe/Berlin",
    )
    add("--date-order", choices=("dmy", "mdy", "ymd"), help="if day and month are ambiguous")
    add(
        "--time-format",
        metavar="FORMAT",
        type=_wrap_parser(_validate_time_format),
        help="s, ms, us, ns, excel or a %%-pattern",
    )
    add("--stamp", choices=("end", "start"), default="end", help="which end of its interval a timestamp marks")
    add("--decimal", choices=("point", "comma"), help="the decimal mark, if it is ambiguous")
    add("--repeats", choices=("first", "last", "mean"), help="how to merge rows with equal timestamps")
    add("--encoding", default="utf-8", metavar="NAME", help="of a text file, such as cp1252 (default: utf-8)")
    add("--sheet", metavar="NAME", help="of a workbook")
    add("--skip-bad-rows", action="store_true", help="skip invalid rows and cells, and report their count")


def read_table(args: argparse.Namespace) -> Table:
    """Read the file of one asset, and print its notes to standard error."""
    table = read_file(args.file, build_file_options(args))
    _print_notes(table)
    return table


def read_tables(args: argparse.Namespace, options: FileOptions | None = None) -> dict[str, Table]:
    """Like `read_table`, by asset. A file without an asset column gives the one key ""."""
    tables = read_file_by_asset(args.file, options or build_file_options(args))
    _print_notes(next(iter(tables.values())))
    return tables


def build_file_options(args: argparse.Namespace) -> FileOptions:
    columns = [(signal, name) for signal, name in args.column if signal != "time"]
    if len(dict(columns)) < len(set(columns)):
        raise UserError("--column gives one signal two columns; keep one")
    return FileOptions(
        columns=dict(columns),
        time_columns=args.time_column + [name for signal, name in args.column if signal == "time"],
        where=dict(args.where),
        units=dict(args.unit),
        scales=dict(args.scale),
        offsets=dict(args.offset),
        missing=args.missing,
        timezone=args.timezone,
        time_format=args.time_format,
        date_order=args.date_order,
        stamp=args.stamp,
        decimal=args.decimal,
        repeats=args.repeats,
        encoding=args.encoding,
        sheet=args.sheet,
        skip_bad_rows=args.skip_bad_rows,
    )


def _print_notes(table: Table) -> None:
    for note in table.notes:
        print(f"streamer: note: {note}", file=sys.stderr)


def _wrap_parser(parse: Callable[[str], Any]) -> Callable[[str], Any]:
    """Re-raise a ValueError as ArgumentTypeError, as argparse discards the message of the former."""

    def parse_argument(text: str) -> Any:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(f"{text!r}: {error}") from None

    return parse_argument


def _parse_pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise ValueError("expected NAME=VALUE")
    return key.strip(), value.strip()


def _parse_signal_pair(text: str) -> tuple[str, str]:
    signal, value = _parse_pair(text)
    if signal not in SIGNALS:
        raise ValueError(f"the part before = must be a signal: {', '.join(SIGNALS)}")
    return signal, value


def _parse_column(text: str) -> tuple[str, str]:
    return _parse_pair(text) if text.startswith("time=") else _parse_signal_pair(text)


def _parse_signal_number(text: str) -> tuple[str, float]:
    signal, value = _parse_signal_pair(text)
    if not math.isfinite(float(value)):
        raise ValueError("expected a finite number")
    return signal, float(value)


def _validate_timezone(name: str) -> str:
    parse_zone(name)
    return name


def _validate_time_format(text: str) -> str:
    return text if text == "excel" else check_time_format(text)
