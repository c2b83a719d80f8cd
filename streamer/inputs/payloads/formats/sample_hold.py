"""Sample-and-hold for report-by-exception senders: unchanged values are repeated so that every slot has one."""

import math
from typing import Any, NamedTuple

from streamer.engine.slots import get_boundary_tolerance
from streamer.inputs.payloads.formats.base import Record

JITTER_TOLERANCE_S = 2.0  # how much longer than its predecessor a message may take to arrive
_MAX_FILL_SLOTS = 1000  # a longer gap is treated as a step of the sender's clock, and is not filled
_BOUNDARY_MARGIN_S = 0.001


class _HeldValue(NamedTuple):
    time: float
    value: Any
    record: Record


class SampleHold:
    """One sender's latest values. It runs on the sender's clock, so a repeat never makes a real reading late."""

    def __init__(self, step: float, time: float, arrival: float) -> None:
        self._step, self._tolerance_s = step, get_boundary_tolerance(step)
        self._held_values: dict[str, _HeldValue] = {}
        self._clock_offset_s = time - arrival  # sender's clock minus local clock
        self._filled_until = self._get_slot_start(time)  # the end of the last slot that needs no repeats
        self._newest_time = -math.inf

    def synchronize_clock(self, time: float, arrival: float) -> None:
        """Update the clock offset from a message whose earliest live value has the timestamp `time`."""
        self._clock_offset_s = time - arrival
        if time < self._newest_time - self._step:  # the sender's clock stepped back
            self._newest_time = time
            self._filled_until = self._get_slot_start(time)

    def add_record(self, record: Record, arrival: float) -> list[Record]:
        """Hold the values of `record`, and return the repeats that must precede it."""
        time = arrival if record.time is None else record.time
        # A timestamp far ahead of the sender's usual clock must not produce repeats in the future.
        latest_plausible_time = arrival + max(self._clock_offset_s, 0) + JITTER_TOLERANCE_S
        repeats = self._fill_slots(min(time, latest_plausible_time), record)
        for name, value in record.fields.items():
            self._held_values[name] = _HeldValue(time, value, record)
        self._newest_time = max(self._newest_time, time)
        return repeats

    def emit_repeats(self, now: float) -> list[Record]:
        """Return the repeats for the slots that ended by the local time `now`."""
        return self._fill_slots(now + self._clock_offset_s - JITTER_TOLERANCE_S)

    def get_next_deadline(self) -> float:
        """Return the local time at which `emit_repeats` next fills a slot."""
        return self._filled_until + self._step + JITTER_TOLERANCE_S - self._clock_offset_s

    def _fill_slots(self, until: float, next_record: Record | None = None) -> list[Record]:
        slot_count = int((until - self._filled_until) // self._step)
        if slot_count < 1:
            return []
        start = self._filled_until
        self._filled_until += slot_count * self._step
        if slot_count > _MAX_FILL_SLOTS:
            return []
        slot_ends = (start + self._step * (index + 1) for index in range(slot_count))
        return [repeat for slot_end in slot_ends for repeat in self._build_repeats(slot_end, next_record)]

    def _build_repeats(self, slot_end: float, next_record: Record | None) -> list[Record]:
        """Repeat each valid value that received no update in the slot that ends at `slot_end`."""
        time, updated_fields = slot_end, {}
        if next_record and next_record.time is not None and 0 <= next_record.time - slot_end <= self._tolerance_s:
            # That record closes the slot, so the repeats must precede it.
            time, updated_fields = slot_end - _BOUNDARY_MARGIN_S, next_record.fields
        if time <= self._newest_time:
            return []
        return [
            Record({name: held.value}, time, held.record.asset, held.record.units, held=True, sender=held.record.sender)
            for name, held in self._held_values.items()
            if held.time <= slot_end - self._step + self._tolerance_s
            and held.value is not None
            and name not in updated_fields
        ]

    def _get_slot_start(self, time: float) -> float:
        return math.ceil((time - self._tolerance_s) / self._step) * self._step - self._step
