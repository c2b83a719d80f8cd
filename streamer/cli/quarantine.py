import argparse

import msgspec

from streamer.cli.options import add_config
from streamer.cli.tables import print_table
from streamer.config.settings import load_settings
from streamer.core.errors import UserError
from streamer.core.signals import Reading
from streamer.core.times import format_time
from streamer.daemon.requests import open_request_channel
from streamer.pipeline.events import ReadingsReceived, decode_events
from streamer.storage import database, quarantine, series
from streamer.storage.quarantine import QuarantineEntry


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser, group=True)
    parser.add_argument("--replay", action="store_true", help="apply them again, as after an upgrade")


def run(args: argparse.Namespace) -> None:
    settings = load_settings(args.config)
    name, group = settings.get_group(args.group)
    with database.open_store(settings.state.dir) as db:
        entries = quarantine.list_entries(db, series.require_series(db, name, group.kind, group.step))
    if not entries:
        print(f"group {name} has nothing in quarantine")
    elif not args.replay:
        print_table(list(map(_describe_entry, entries)))
    else:
        with open_request_channel(settings, name) as submit_events:
            results = {
                entry.id: submit_events([ReadingsReceived(None, 0, readings)])
                for entry in entries
                if (readings := _decode_readings(entry))
            }
        with database.open_store(settings.state.dir, writable=True) as db:
            for entry_id in results:  # readings that failed again have a new entry
                quarantine.delete_entry(db, entry_id)
        if error := next((result.error for result in results.values() if result.error), None):
            raise UserError(error)
        print(f"replayed {sum(result.accepted_count for result in results.values())} readings into group {name}")


def _decode_readings(entry: QuarantineEntry) -> list[Reading]:
    try:
        events = decode_events(entry.events)
    except msgspec.DecodeError:
        return []
    return [reading for event in events if isinstance(event, ReadingsReceived) for reading in event.readings]


def _describe_entry(entry: QuarantineEntry) -> dict[str, object]:
    readings = _decode_readings(entry)
    description: dict[str, object] = {"id": entry.id, "readings": len(readings), "error": entry.error}
    if readings:
        description |= {"first asset": readings[0].asset, "first time": format_time(readings[0].time)}
    return description
