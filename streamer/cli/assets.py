import argparse
import math
import time
from collections.abc import Sequence

from streamer.cli.options import add_config
from streamer.cli.periods import add_period_arguments, get_period
from streamer.cli.tables import print_table
from streamer.config.settings import Settings, load_settings
from streamer.core.errors import UserError
from streamer.daemon.history_edits import HistoryEdit, build_edit_events
from streamer.daemon.requests import open_request_channel
from streamer.inputs.payloads.topics import MAX_ASSET_LENGTH
from streamer.monitoring.asset_listing import describe_assets
from streamer.pipeline.events import AssetRenamed, AssetsReset, JournalEvent
from streamer.storage import database, series
from streamer.storage.asset_index import AssetIndex

_ACTIONS = {
    "list": "show each asset's state and stored history",
    "retire": "stop serving an asset and raising alerts for it; its history stays",
    "reset": "discard what was learned about an asset, as after a new sensor; its history stays",
    "rename": "give an asset's history and learned state to a new name",
    "delete": "delete a span of an asset's history",
    "correct": "scale or shift one signal over a span of an asset's history",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    subparsers = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    actions = {name: subparsers.add_parser(name, help=text, description=text) for name, text in _ACTIONS.items()}
    for name, action in actions.items():
        add_config(action, group=True)
        if name != "list":
            action.add_argument("asset")
    actions["rename"].add_argument("new_name")
    for name in ("delete", "correct"):
        add_period_arguments(actions[name], required=True)
    actions["delete"].add_argument("--signal", help="only this signal (default: all)")
    actions["correct"].add_argument("--signal", required=True)
    actions["correct"].add_argument("--scale", type=float, default=1.0, help="applied first (default: 1)")
    actions["correct"].add_argument("--offset", type=float, default=0.0, help="in the signal's unit (default: 0)")


def run(args: argparse.Namespace) -> None:
    settings = load_settings(args.config)
    group_name, group = settings.get_group(args.group)
    events: Sequence[JournalEvent]
    with database.open_store(settings.state.dir) as db:
        series_id = series.require_series(db, group_name, group.kind, group.step)
        if args.action == "list":
            rows = describe_assets(db, series_id, group.step, time.time())
            print_table(rows) if rows else print(f"group {group_name} has no asset yet")
            return
        names, served_names = series.list_assets(db, series_id), AssetIndex(db, series_id).stored_names_by_row
        if args.asset not in names:
            raise UserError(f"group {group_name} has no asset {args.asset!r}; `streamer assets list` shows them")
        if args.action in ("delete", "correct"):
            events, slot_count = build_edit_events(db, series_id, group.step, _build_edit(args))
            summary = f"changed {slot_count} slots of {args.asset}"
        elif args.action == "rename":
            events, summary = [_build_rename(args, names, served_names)], f"renamed {args.asset} to {args.new_name}"
        else:
            events = [AssetsReset(time.time(), [args.asset], is_retired=args.action == "retire")]
            summary = f"{'retired' if args.action == 'retire' else 'reset'} {args.asset}"
    _submit_events(settings, group_name, events)
    print(summary)


def _build_edit(args: argparse.Namespace) -> HistoryEdit:
    if args.action == "delete":
        return HistoryEdit(args.asset, *get_period(args), args.signal, scale=math.nan)
    if not math.isfinite(args.scale + args.offset):
        raise UserError(f"--scale {args.scale:g} and --offset {args.offset:g} must be finite")
    return HistoryEdit(args.asset, *get_period(args), args.signal, args.scale, args.offset)


def _build_rename(args: argparse.Namespace, names: list[str], served_names: list[str]) -> AssetRenamed:
    if not 0 < len(args.new_name) <= MAX_ASSET_LENGTH:
        raise UserError(f"the new name must have 1 to {MAX_ASSET_LENGTH} characters")
    fix = "move its history with `streamer export` and `streamer import`"
    if args.new_name in names:
        raise UserError(f"asset {args.new_name!r} exists already; rename that one first, or {fix}")
    if args.asset not in served_names:
        raise UserError(f"asset {args.asset!r} has been evicted, so it has no learned state; {fix}")
    return AssetRenamed(served_names.index(args.asset), args.asset, args.new_name, is_same_asset=True)


def _submit_events(settings: Settings, group_name: str, events: Sequence[JournalEvent]) -> None:
    with open_request_channel(settings, group_name) as submit_events:
        for event in events:
            if error := submit_events([event]).error:
                raise UserError(error)
