import argparse
import csv
import math
import sys
from pathlib import Path

from streamer.cli.options import add_config
from streamer.cli.periods import add_period_arguments, get_period
from streamer.cli.tables import print_table
from streamer.config.settings import load_settings
from streamer.core.errors import UserError
from streamer.evaluation.operation_report import ReportQuery, Row, build_report_tables
from streamer.rendering.cells import escape_formula
from streamer.rendering.submission import format_local_time
from streamer.storage import database, series
lazy from streamer.rendering.html import render_template

_KEY_COLUMNS = ("asset", "signal", "lead time", "unit")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser, group=True)
    add_period_arguments(parser)
    parser.add_argument("--asset", default="*", metavar="PATTERN", help="such as 'north-*' (default: all)")
    parser.add_argument("--rated-kw", type=float, metavar="KW", help="a turbine's rating, to give yaw's gain in MWh")
    parser.add_argument("--price", type=float, metavar="PER_MWH", help="to value a gain where no prices were known")
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--csv", action="store_true", help="print one figure per row, with every lead")
    output.add_argument("--html", type=Path, metavar="OUT.html", help="write the tables to one file")


def run(args: argparse.Namespace) -> None:
    settings = load_settings(args.config)
    name, group = settings.get_group(args.group)
    start, end = get_period(args)
    if args.rated_kw is not None and not 0 < args.rated_kw < math.inf:
        raise UserError(f"--rated-kw {args.rated_kw:g}: use a positive number")
    query = ReportQuery(start, end, args.asset, args.csv, args.rated_kw, args.price)
    period = f"from {format_local_time(start, args.timezone)} to {format_local_time(end, args.timezone)}"
    with database.open_store(settings.state.dir) as db:
        series_id = series.require_series(db, name, group.kind, group.step)
        (stored,) = (one for one in series.list_series(db) if one.id == series_id)
        tables = build_report_tables(db, stored, group.spec.kind_type.targets, query)
    if not tables:
        raise UserError(f"group {name} has nothing stored for assets {args.asset!r} {period}; check --from and --to")
    if args.html:
        html = render_template("evaluation/operation_report.html", group=name, period=period, tables=tables)
        args.html.write_bytes(html)
    elif args.csv:
        _print_csv(tables)
    else:
        print(f"Group {name}, {period}")
        for title, rows in tables.items():
            print(f"\n{title}")
            print_table(rows)


def _print_csv(tables: dict[str, list[Row]]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["table", *_KEY_COLUMNS, "figure", "value"])
    for title, rows in tables.items():
        for row in rows:
            keys = [escape_formula(str(row.get(column, ""))) for column in _KEY_COLUMNS]
            writer.writerows(
                [title, *keys, figure, round(value, 6)]
                for figure, value in row.items()
                if isinstance(value, int | float) and not math.isnan(value)
            )
