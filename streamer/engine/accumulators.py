"""The resampler's state, which is stored by field name.

These are dataclasses with slots, because assigning to a field of a msgspec struct is several times slower.
"""

from dataclasses import dataclass, field
from math import atan2, degrees, hypot, inf, nan

import numpy as np

from streamer.core.signals import SIGNALS, wrap_degrees
from streamer.engine.cadence import Cadences
from streamer.engine.future_buffer import FutureReadingBuffer
from streamer.engine.slots import SCALAR_FIELD_COUNT, STATE_SIGNALS, SignalMasks, Slots, concatenate_slots
from streamer.engine.validation import Sensor

type Aggregates = dict[str, tuple[float, float, float]]


@dataclass(slots=True)
class SlotAccumulator:
    slot: int
    # Per signal: (count, sum, 0); for an angle (count, sum of sines, sum of cosines); for a state (1, value, time).
    aggregates: Aggregates
    signal_masks: SignalMasks
    reading_count: int = 0
    lag_sum_s: float = 0
    stuck_signal_mask: int = 0
    heads: tuple[Aggregates, ...] = ()  # `aggregates` as they were before each of TAIL_FRACTIONS began


@dataclass(slots=True)
class Stream:
    # Oldest first. There are several while one source lags behind another.
    open_slots: list[SlotAccumulator] = field(default_factory=list)
    closed_slot: int = -1  # the newest; a reading for this slot or an earlier one is late
    closed_signal_masks: SignalMasks = field(default_factory=dict)  # of that slot, until the next one opens
    deadline: float = inf  # the host time at which the oldest open slot times out
    quality: int = 0  # the flags for the next slot that closes
    newest_time: float = -1
    newest_arrival: float = -1
    cadences: Cadences = field(default_factory=dict)
    sensors: dict[str, Sensor] = field(default_factory=dict)
    future_buffer: FutureReadingBuffer | None = None
    late_sensors: dict[str, Sensor] | None = None  # validates a backfill, apart from the live readings


class SlotBuilder:
    """Collects accumulators into `Slots`."""

    def __init__(self, signals: tuple[str, ...], step: float) -> None:
        self._step, self._signal_count = step, len(signals)
        # Per signal: (index, is an angle, is a state).
        self._traits = {name: (i, SIGNALS[name].angle, name in STATE_SIGNALS) for i, name in enumerate(signals)}
        self._blank_values = [nan] * (2 * len(signals))
        self._table: list[float] = []  # per slot: the scalar fields, the values, and the weights
        self._signal_masks: list[SignalMasks] = []
        self._tails: dict[tuple[int, int, int], float] = {}  # by index into `Slots.tails`
        self._earlier_slots: Slots | None = None

    def add_slot(self, row: int, source: SlotAccumulator, quality: int, mode: int) -> None:
        """`source` must not change afterwards."""
        table, count = self._table, source.reading_count
        lag_s = source.lag_sum_s / count if count else 0
        table += (row, source.slot, count, lag_s, quality, source.stuck_signal_mask, mode)
        values = len(table)
        weights = values + self._signal_count
        table += self._blank_values
        for name, (value_count, first, second) in source.aggregates.items():
            index, is_angle, is_state = self._traits[name]
            if is_state:
                table[values + index], table[weights + index] = first, second - (source.slot - 1) * self._step
            elif is_angle:
                # Rounding keeps a tiny negative angle from wrapping to 360.
                table[values + index] = round(degrees(atan2(first, second)) * 1e9) / 1e9 % 360
                table[weights + index] = hypot(first, second)
            else:
                table[values + index], table[weights + index] = first / value_count, value_count
        if source.heads:
            self._add_tails(source)
        self._signal_masks.append(source.signal_masks)

    def _add_tails(self, source: SlotAccumulator) -> None:
        slot_index = len(self._signal_masks)
        for tail_index, head in enumerate(source.heads):
            for name, (head_count, head_first, head_second) in head.items():
                (index, is_angle, is_state), (count, first, second) = self._traits[name], source.aggregates[name]
                if is_state or count == head_count:
                    continue
                if is_angle:
                    tail = wrap_degrees(degrees(atan2(first - head_first, second - head_second) - atan2(first, second)))
                else:
                    tail = (first - head_first) / (count - head_count) - first / count
                self._tails[slot_index, index, tail_index] = tail

    def add_records(self, records: Slots) -> None:
        earlier = self.drain_slots()
        self._earlier_slots = concatenate_slots([earlier, records]) if earlier else records

    def drain_slots(self) -> Slots | None:
        earlier, self._earlier_slots = self._earlier_slots, None
        if not (slot_count := len(self._signal_masks)):
            return earlier
        table = np.array(self._table, float).reshape(slot_count, -1)
        signal_masks = np.fromiter(self._signal_masks, object, slot_count)
        self._table, self._signal_masks = [], []
        first_weight = SCALAR_FIELD_COUNT + self._signal_count
        slots = Slots.from_table(table[:, :first_weight], table[:, first_weight:], signal_masks)
        if self._tails:
            slots.tails[*zip(*self._tails, strict=True)], self._tails = list(self._tails.values()), {}
        return concatenate_slots([earlier, slots]) if earlier else slots
