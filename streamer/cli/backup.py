import argparse
from pathlib import Path

from streamer.cli.options import add_config
from streamer.config.settings import load_settings
from streamer.storage.backups import create_backup
from streamer.storage.database import STORE_FILE


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", type=Path, metavar="FILE", help="`streamer restore FILE` puts it back")
    add_config(parser)


def run(args: argparse.Namespace) -> None:
    target = args.target / STORE_FILE if args.target.is_dir() else args.target
    create_backup(load_settings(args.config).state.dir, target)
    print(f"copied the store to {target} ({target.stat().st_size:,} bytes)")
