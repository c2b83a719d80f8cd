"""Reads the file of `streamer import` into each asset's slots."""

import argparse
import sys
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from streamer.cli.file_options import build_file_options, read_tables
from streamer.cli.history_file import is_history_file, read_header, read_history_file
from streamer.cli.options import get_asset_name
from streamer.config.groups import GroupSettings
from streamer.core.errors import UserError
from streamer.engine.resampler import Resampler
from streamer.engine.slots import Slots, concatenate_slots
from streamer.inputs.files.formats import open_sheets
from streamer.inputs.files.layout import find_layout
from streamer.inputs.files.reader import FileOptions, Table
from streamer.inputs.payloads.rules import get_last_segment
from streamer.inputs.payloads.topics import MAX_ASSET_LENGTH
from streamer.storage.history import deduplicate_slots
from streamer.storage.slot_merging import SlotMerger


class FileSlots:
    """A file's slots at a group's step. Each asset's are in time order, with row 0."""

    def __init__(self, args: argparse.Namespace, group: GroupSettings) -> None:
        self._args, self._group, self._signals = args, group, group.spec.kind_type.signals
        self.rejected_counts: Counter[int] = Counter()  # by `Quality` flag
        options = build_file_options(args)
        # Any option but `--where asset=NAME` makes an export a file of plain readings.
        selected_asset = options.where.get("asset")
        is_unchanged = options == FileOptions(time_columns=[], missing=[], where=options.where)
        if is_history_file(args.file) and is_unchanged and options.where.keys() <= {"asset"}:
            self.slots_by_asset = self._read_history(selected_asset)
        else:
            self.slots_by_asset = self._read_readings(options)

    def _read_history(self, selected_asset: str | None) -> dict[str, Slots]:
        """Take the slots of the group's step as they are. Those of another step are readings at their mean times."""
        contents, slots_by_asset = read_history_file(self._args.file, self._signals), {}
        if selected_asset is not None:
            contents = _select_asset(contents, selected_asset)
        for asset, by_step in self._select_assets(contents).items():
            parts = [
                self._resample_table(self._convert_to_table(slots, step))
                for step, slots in by_step.items()
                if step != self._group.step
            ]
            parts += [by_step[self._group.step]] if self._group.step in by_step else []
            slots_by_asset[asset] = deduplicate_slots(concatenate_slots(parts))
        return slots_by_asset

    def _read_readings(self, options: FileOptions) -> dict[str, Slots]:
        tables = read_tables(self._args, self._apply_payload_mapping(options))
        if len(tables) == 1 and read_header(self._args.file)[:1] != ["asset"]:
            tables = {"": tables.popitem()[1]}  # a station's number in an agency's file is rarely the asset's name
        return {asset: self._resample_table(table) for asset, table in self._select_assets(tables).items()}

    def _select_assets[Content](self, contents: dict[str, Content]) -> dict[str, Content]:
        """`--asset` names a file's only asset, or selects one of several."""
        requested = self._args.asset
        if not contents:
            raise UserError(f"{self._args.file} has no rows")
        if len(contents) == 1 and (requested is not None or "" in contents):
            return {get_asset_name(self._args): contents.popitem()[1]}
        if requested is not None:
            return _select_asset(contents, requested)
        if invalid := [asset for asset in contents if not 0 < len(asset) <= MAX_ASSET_LENGTH]:
            raise UserError(f"the asset {invalid[0]!r:.60} is not a name of 1 to {MAX_ASSET_LENGTH} characters")
        served = {asset: content for asset, content in contents.items() if self._group.is_asset_served(asset)}
        if not served:
            raise UserError(f"the group's assets match none of the file's, such as {[*contents][:3]}")
        if len(served) < len(contents):
            _print_note(f"{len(contents) - len(served)} assets are skipped, because the group's assets exclude them")
        return served

    def _apply_payload_mapping(self, options: FileOptions) -> FileOptions:
        """Add the group's `payload.signals` for the columns that the file has. Explicit options take precedence."""
        payload = self._group.payload
        for signal, rule in payload.signals.items():
            if signal in options.columns:
                continue
            if rule.ignore:
                options = replace(options, columns={signal: "", **options.columns})
            elif rule.source and (column := self._find_column(signal, rule.source, options)):
                _print_note(f"{signal} is read from {column!r}, as the group's payload.signals.{signal} says")
                options = replace(
                    options,
                    columns={signal: column, **options.columns},
                    units={**({signal: rule.unit} if rule.unit else {}), **options.units},
                    scales={**({signal: rule.scale} if rule.scale != 1 else {}), **options.scales},
                    offsets={**({signal: rule.offset} if rule.offset else {}), **options.offsets},
                    missing=[*options.missing, *map(_format_marker, payload.missing + rule.missing)],
                )
            elif rule.unit or rule.scale != 1 or rule.offset:
                hint = "if the file needs it too, give --unit, --scale or --offset"
                _print_note(f"the conversion in payload.signals.{signal} is not applied; {hint}")
        return options

    def _find_column(self, signal: str, source: str, options: FileOptions) -> str | None:
        source = source.replace("{asset}", get_asset_name(self._args))
        for name in dict.fromkeys([source, get_last_segment(source)]):
            trial = replace(options, columns={signal: name, **options.columns})
            with suppress(UserError):  # a fault of the file itself is reported when it is read
                find_layout(open_sheets(self._args.file, trial), trial).find_column(name)
                return name
        return None

    def _convert_to_table(self, slots: Slots, step: float) -> Table:
        slots = deduplicate_slots(slots)
        return Table(
            slots.slots * step - slots.lags, dict(zip(self._signals, slots.mask_stuck_values().T, strict=True))
        )

    def _resample_table(self, table: Table) -> Slots:
        resampler = Resampler(self._signals, self._group.step)
        resampler.add_readings(table.iter_readings(""))
        resampler.close_all_slots()
        self.rejected_counts += resampler.rejected
        slots = resampler.drain_slots()
        if slots and slots.modes.any():
            slots = SlotMerger(self._signals).merge_records(None, slots)
        if slots is None:
            raise UserError(f"{self._args.file} has no readings after 1970; check --time-format")
        return slots


def stack_assets(slots_by_asset: Iterable[Slots]) -> Slots:
    """Return all the slots in time order, with each asset's index as their row."""
    parts = [slots._replace(rows=np.full(len(slots.rows), index)) for index, slots in enumerate(slots_by_asset)]
    slots = concatenate_slots(parts)
    return slots.select(np.argsort(slots.slots, kind="stable"))


def _select_asset[Content](contents: dict[str, Content], asset: str) -> dict[str, Content]:
    if asset not in contents:
        raise UserError(f"the file has no asset {asset!r}; it has {[*contents][:10]}")
    return {asset: contents[asset]}


def _format_marker(marker: float | str) -> str:
    return marker if isinstance(marker, str) else f"{marker:.15g}"


def _print_note(note: str) -> None:
    print(f"streamer: note: {note}", file=sys.stderr)
