import argparse
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tqdm import tqdm

from streamer.cli.file_options import add_file_arguments
from streamer.cli.import_sources import FileSlots, stack_assets
from streamer.cli.options import add_asset, add_config
from streamer.cli.weather_import import merge_events, read_weather_runs
from streamer.config.groups import GroupSettings
from streamer.config.settings import Settings, load_settings
from streamer.core.clock import Clock
from streamer.core.errors import UserError
from streamer.core.quality import Quality, get_flag_names
from streamer.core.times import format_time
from streamer.daemon.requests import open_request_channel
from streamer.engine.slots import FILL, REPLACE, Slots
from streamer.engine.types import Array
from streamer.pipeline.events import WeatherReceived
from streamer.storage import database, history, series
from streamer.storage.inbox import RequestResult
from streamer.storage.slot_merging import compute_slot_keys

BATCH_SIZE = 1000  # slots; a running daemon serves no message while it applies a batch


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file_arguments(parser)
    add_config(parser, group=True)
    add_asset(parser)
    parser.add_argument("--replace", action="store_true", help="overwrite stored values; by default, only fill gaps")
    parser.add_argument("--weather", type=Path, metavar="FILE", help="past weather runs, as for backtest")


def run(args: argparse.Namespace) -> None:
    settings = load_settings(args.config)
    name, group = settings.get_group(args.group)
    source = FileSlots(args, group)
    assets, slots = list(source.slots_by_asset), stack_assets(source.slots_by_asset.values())
    _check_slots(slots, group, args.file)
    slots.modes[:] = REPLACE if args.replace else FILL
    runs = read_weather_runs(args.weather, group, assets) if args.weather else deque()
    with open_request_channel(settings, name) as submit_events:
        is_stored = np.zeros(len(slots.rows), bool) if args.replace else _find_stored(settings, name, assets, slots)
        slots = slots.select(~is_stored)
        with tqdm(total=len(slots.rows), unit="slot", disable=None, leave=False) as progress_bar:
            for batch in _iter_batches(slots):
                _check_result(submit_events(merge_events(assets, batch, group.step, runs)))
                progress_bar.update(len(batch.rows))
        if runs:
            _check_result(submit_events([WeatherReceived(None, run) for run in runs]))
    subject = assets[0] if len(assets) == 1 else f"{len(assets)} assets"
    del source.rejected_counts[Quality.LATE.value]  # those readings are in their slots
    rejections = "".join(f", {count} {get_flag_names(flag)[0]}" for flag, count in source.rejected_counts.items())
    print(f"imported {slots.readings.sum()} readings of {subject} into group {name}{rejections}")
    if is_stored.any():
        print(f"kept {is_stored.sum()} slots that were already stored; --replace overwrites them")


def _check_slots(slots: Slots, group: GroupSettings, path: Path) -> None:
    kind_type = group.spec.kind_type
    columns = zip(kind_type.signals, slots.values.T, strict=True)
    kind_type.require_target({signal: values for signal, values in columns if np.isfinite(values).any()})
    if (last_time := float((slots.slots * group.step - slots.lags).max())) > Clock().get_time() + group.step:
        raise UserError(f"{path} runs to {format_time(last_time)}, in the future; check --timezone")


def _check_result(result: RequestResult) -> None:
    if result.error:
        raise UserError(result.error)
    if "streams" in result.rejected_counts:
        raise UserError("the file has more assets than the group has room for; raise max_streams, and import it again")


def _find_stored(settings: Settings, group_name: str, assets: list[str], slots: Slots) -> Array:
    """Return a mask of the slots that have no signal which the store lacks. Their rows index `assets`."""
    group, is_stored = settings.groups[group_name], np.zeros(len(slots.rows), bool)
    with database.open_store(settings.state.dir) as db:
        series_id = series.require_series(db, group_name, group.kind, group.step)
        stored_rows = {asset: row for row, asset in enumerate(series.list_assets(db, series_id))}
        rows = np.array([stored_rows.get(asset, -1) for asset in assets])[slots.rows]
        keys = compute_slot_keys(slots._replace(rows=rows))
        for shard in np.unique(rows[rows >= 0] // history.SHARD_SIZE).tolist():
            for stored in map(history.deduplicate_slots, history.iter_shards(db, series_id, shard)):
                _, indices, stored_indices = np.intersect1d(keys, compute_slot_keys(stored), return_indices=True)
                is_gap = np.isfinite(slots.values[indices]) & np.isnan(stored.values[stored_indices])
                is_stored[indices] = ~is_gap.any(1)
    return is_stored


def _iter_batches(slots: Slots) -> Iterator[Slots]:
    """Split `slots`, which are in time order, between times, so that a site's members stay together."""
    start = 0
    while start < len(slots.rows):
        last_slot = slots.slots[min(start + BATCH_SIZE, len(slots.rows)) - 1]
        end = int(slots.slots.searchsorted(last_slot, "right"))
        yield slots.select(slice(start, end))
        start = end
