import argparse
from pathlib import Path

from streamer.cli.options import add_config
from streamer.config.settings import load_settings
from streamer.storage.backups import restore_backup


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, metavar="FILE", help="made by `streamer backup`; stop the daemon first")
    add_config(parser)


def run(args: argparse.Namespace) -> None:
    previous_path = restore_backup(args.source, load_settings(args.config).state.dir)
    print(f"restored {args.source}" + (f"; the previous store is kept as {previous_path}" if previous_path else ""))
