import argparse
import asyncio

from streamer.cli.options import add_config
from streamer.config.settings import load_settings
from streamer.core.clock import Clock
from streamer.core.logs import configure_logging
from streamer.daemon.service import run_daemon


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)


def run(args: argparse.Namespace) -> None:
    settings = load_settings(args.config)
    configure_logging(settings.log.level)
    asyncio.run(run_daemon(settings, Clock(), config_path=args.config))
