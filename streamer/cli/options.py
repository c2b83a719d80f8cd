"""Arguments that several commands share."""

import argparse
from pathlib import Path

from streamer.core.errors import UserError
from streamer.inputs.payloads.topics import MAX_ASSET_LENGTH


def add_config(parser: argparse.ArgumentParser, group: bool = False) -> None:
    parser.add_argument("--config", type=Path, default=Path("config.toml"), metavar="FILE")
    if group:
        parser.add_argument("--group", metavar="NAME", help="default: the config's only group")


def add_asset(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--asset", metavar="NAME", help="for a file of one asset (default: the file's name)")


def get_asset_name(args: argparse.Namespace) -> str:
    asset: str = args.file.stem if args.asset is None else args.asset
    if not 0 < len(asset) <= MAX_ASSET_LENGTH:
        raise UserError(f"--asset {asset!r:.60}: use a name of 1 to {MAX_ASSET_LENGTH} characters")
    return asset
