"""Combines the records of a slot into one, so that each timestamp of each signal counts once."""

from cmath import phase, rect
from dataclasses import dataclass
from math import degrees, isnan, radians

import numpy as np

from streamer.core.signals import SIGNALS
from streamer.engine.slots import (
    AMENDED,
    CLOSED,
    COUNTED_BIT,
    LATE,
    REPLACE,
    STATE_SIGNALS,
    SignalMasks,
    Slots,
)
from streamer.engine.types import Array

_ROW_SHIFT = 40  # slot numbers are below 2**40


def compute_slot_keys(slots: Slots) -> Array:
    """Return one integer for each record, which identifies its row and slot."""
    keys: Array = (slots.rows << _ROW_SHIFT) + slots.slots
    return keys


@dataclass(slots=True)
class _Record:
    """One row of `Slots`, with its stored fields in the same order."""

    row: int
    slot: int
    reading_count: int
    lag_s: float
    quality: int
    frozen: int
    mode: int
    values: list[float]
    weights: list[float]
    signal_masks: SignalMasks


class SlotMerger:
    def __init__(self, signals: tuple[str, ...]) -> None:
        self._signals = signals

    def merge_records(self, stored: Slots | None, written: Slots) -> Slots | None:
        """Apply `written`, in order, to `stored`. Return one CLOSED or AMENDED record for each slot that changed."""
        records = {(record.row, record.slot): record for record in _split_records(stored)} if stored else {}
        changed: dict[tuple[int, int], _Record] = {}
        for record in records.values():
            record.mode = AMENDED
        for record in _split_records(written):
            key = (record.row, record.slot)
            if record.mode in (CLOSED, AMENDED) or key not in records:
                record.mode = CLOSED if record.mode == CLOSED else AMENDED
                changed.pop(key, None)
                records[key] = changed[key] = record
            elif (self._add_reading if record.mode == LATE else self._copy_signals)(records[key], record):
                changed[key] = records[key]
        return _join_records(list(changed.values())) if changed else None

    def _add_reading(self, target: _Record, late: _Record) -> bool:
        """Average the reading `late` into `target`. Return whether it had anything new."""
        ((time, late_mask),) = late.signal_masks.items()
        known_mask = target.signal_masks.get(time, 0)
        new_mask, has_timestamps, is_added = late_mask & ~known_mask & ~COUNTED_BIT, bool(target.signal_masks), False
        for index, value in enumerate(late.values if new_mask else ()):
            bit = 1 << index
            if not new_mask & bit or isnan(value):
                continue
            if isnan(target.values[index]):
                target.values[index], target.weights[index] = value, late.weights[index]
            elif isnan(target.weights[index]):  # its timestamps are unknown, so it may hold this one
                new_mask &= ~bit
                continue
            else:
                self._merge_value(target, index, value, late.weights[index])
            target.frozen |= late.frozen & bit
            is_added = True
        if not new_mask:
            return False
        if is_added and not known_mask & COUNTED_BIT and (has_timestamps or not target.reading_count):
            target.reading_count += 1
            target.lag_s += (late.lag_s - target.lag_s) / target.reading_count
        target.signal_masks[time] = known_mask | new_mask | (COUNTED_BIT if is_added else 0)
        return True

    def _merge_value(self, target: _Record, index: int, value: float, weight: float) -> None:
        name, old_value, old_weight = self._signals[index], target.values[index], target.weights[index]
        if name in STATE_SIGNALS:
            merged = (value, weight) if weight > old_weight else (old_value, old_weight)
        elif SIGNALS[name].angle:
            resultant = rect(old_weight, radians(old_value)) + rect(weight, radians(value))
            merged = (round(degrees(phase(resultant)), 9) % 360, abs(resultant))
        else:
            merged = ((old_value * old_weight + value * weight) / (old_weight + weight), old_weight + weight)
        target.values[index], target.weights[index] = merged

    def _copy_signals(self, target: _Record, source: _Record) -> bool:
        """Copy the signals that a FILL or REPLACE record supplies. Return whether there were any."""
        copied_mask = kept_mask = 0
        for index, value in enumerate(source.values):
            if not isnan(value) and (source.mode == REPLACE or isnan(target.values[index])):
                target.values[index], target.weights[index] = value, source.weights[index]
                copied_mask |= 1 << index
            elif not isnan(target.values[index]):
                kept_mask |= 1 << index
        if not copied_mask:
            return False
        target.frozen = target.frozen & ~copied_mask | source.frozen & copied_mask
        if source.mode == REPLACE or not kept_mask:
            target.reading_count, target.lag_s = source.reading_count, source.lag_s
        # The timestamps of replaced values stay, so that a redelivery cannot bring those values back.
        for time, mask in source.signal_masks.items():
            target.signal_masks[time] = target.signal_masks.get(time, 0) | mask & copied_mask | COUNTED_BIT
        return True


def _split_records(slots: Slots) -> list[_Record]:
    *columns, signal_masks, _tails = (column.tolist() for column in slots)
    return list(map(_Record, *columns, [masks or {} for masks in signal_masks], strict=True))


def _join_records(records: list[_Record]) -> Slots:
    table = np.array(
        [(r.row, r.slot, r.reading_count, r.lag_s, r.quality, r.frozen, r.mode, *r.values) for r in records]
    )
    signal_masks = np.fromiter((dict(sorted(record.signal_masks.items())) for record in records), object, len(records))
    return Slots.from_table(table, np.array([record.weights for record in records]), signal_masks)
