import argparse
import json
import re

from streamer.cli.options import add_config
from streamer.config.settings import load_settings
from streamer.storage import advice_log, database


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="the id in the advice message")
    add_config(parser)


def run(args: argparse.Namespace) -> None:
    with database.open_store(load_settings(args.config).state.dir) as db:
        text = json.dumps(advice_log.explain_advice(db, args.id.strip()), indent=2)
    # Each series on one line. JSON strings hold no raw line break, so none can match.
    print(re.sub(r"\[\n(?: +(?:-?[\d.e+-]+|null),?\n)+ *\]", lambda match: json.dumps(json.loads(match[0])), text))
