import argparse
import sys

from streamer.cli.options import add_config
from streamer.config.settings import load_settings
from streamer.core.logs import configure_logging
from streamer.daemon.simulation import run_simulation


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    parser.epilog = (
        'Each input line is JSON, such as {"arrival": 1767571260, "topic": "sensors/a", "payload": "7.1"}, as '
        "`streamer record` writes. Each gets one output line: a list of the messages published by that time."
    )


def run(args: argparse.Namespace) -> None:
    settings = load_settings(args.config)
    configure_logging(settings.log.level)
    run_simulation(settings, sys.stdin.buffer, sys.stdout.buffer)
