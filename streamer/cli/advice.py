import argparse
from fnmatch import fnmatchcase
from itertools import islice

from streamer.cli.options import add_config
from streamer.cli.periods import add_period_arguments, get_period
from streamer.cli.tables import print_table
from streamer.config.settings import load_settings
from streamer.core.times import parse_time
from streamer.rendering.submission import format_local_time
from streamer.storage import advice_log, database


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser, group=True)
    add_period_arguments(parser)
    parser.add_argument("--asset", default="*", metavar="PATTERN", help="such as 'north-*' (default: all)")
    parser.add_argument("--action", choices=["yaw", "hold", "operate", "none"])
    parser.add_argument("--limit", type=int, default=50, metavar="N", help="the newest N messages (default: 50)")


def run(args: argparse.Namespace) -> None:
    settings = load_settings(args.config)
    name, _ = settings.get_group(args.group)
    with database.open_store(settings.state.dir) as db:
        matches = (
            message
            for message in advice_log.iter_advice(db, name, *get_period(args))
            if fnmatchcase(message["asset"], args.asset) and args.action in (None, message["action"])
        )
        rows = [
            {"id": message["id"], "issued": format_local_time(parse_time(message["issued"]), args.timezone)}
            | {key: message[key] for key in ("asset", "action", "reason")}
            for message in islice(matches, max(args.limit, 0))
        ]
    if rows:
        print_table(rows[::-1])
    else:
        print(f"group {name} has no such advice in that period")
