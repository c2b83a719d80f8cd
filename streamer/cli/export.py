import argparse
import csv
import sys

from streamer.cli.history_file import LEADING_COLUMNS, TRAILING_COLUMNS, format_rows
from streamer.cli.options import add_config
from streamer.config.settings import load_settings
from streamer.core.errors import UserError
from streamer.storage import database, history
from streamer.storage.series import list_assets, list_series


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser, group=True)


def run(args: argparse.Namespace) -> None:
    settings = load_settings(args.config)
    with database.open_store(settings.state.dir) as db:
        stored = list_series(db)
        # A group that has left the config can still be exported.
        name = args.group if any(series.name == args.group for series in stored) else settings.get_group(args.group)[0]
        stored = [series for series in stored if series.name == name]
        if not stored:
            raise UserError(f"nothing is stored for group {name}; run the daemon with this config first")
        signals = list(dict.fromkeys(signal for series in stored for signal in series.signals))
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow([*LEADING_COLUMNS, *signals, *TRAILING_COLUMNS])
        for series in stored:
            assets = list_assets(db, series.id)
            for slots in map(history.deduplicate_slots, history.iter_shards(db, series.id)):
                writer.writerows(format_rows(series, assets, slots, signals))
