"""The --from, --to and --timezone arguments of the commands that work on a period."""

import argparse
import time
from datetime import UTC, datetime, tzinfo

from streamer.core.errors import UserError
from streamer.core.times import DAY
from streamer.inputs.timestamps import parse_zone

DEFAULT_PERIOD_DAYS = 7


def add_timezone_argument(parser: argparse.ArgumentParser) -> None:
    summary = "of times without an offset, such as Europe/London (default: UTC)"
    parser.add_argument("--timezone", type=_parse_zone_argument, default=UTC, metavar="ZONE", help=summary)


def add_period_arguments(parser: argparse.ArgumentParser, required: bool = False) -> None:
    start_default, end_default = (
        ("", "") if required else (f" (default: {DEFAULT_PERIOD_DAYS} days before --to)", " (default: now)")
    )
    parser.add_argument("--from", dest="start", required=required, metavar="TIME", help=f"ISO 8601{start_default}")
    end_help = f"ISO 8601; a date alone means the start of that day{end_default}"
    parser.add_argument("--to", dest="end", required=required, metavar="TIME", help=end_help)
    add_timezone_argument(parser)


def get_period(args: argparse.Namespace) -> tuple[float, float]:
    """Return the start and end in epoch seconds."""
    end = parse_time_argument("--to", args.end, args.timezone) if args.end else float(int(time.time()))
    start = parse_time_argument("--from", args.start, args.timezone) if args.start else end - DEFAULT_PERIOD_DAYS * DAY
    if start >= end:
        raise UserError(f"--from {args.start} is not before --to {args.end or '(now)'}")
    return start, end


def parse_time_argument(flag: str, text: str, zone: tzinfo) -> float:
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        raise UserError(f"{flag} {text}: write a date or time such as 2027-01-04 or 2027-01-04T06:00") from None
    return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp()


def _parse_zone_argument(name: str) -> tzinfo:
    try:
        return parse_zone(name)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
