"""Validates readings and averages them into slots.

This stage is plain Python, because each check depends on the previous reading and most batches are small.
"""

from bisect import insort
from collections import Counter
from collections.abc import Iterable
from math import ceil, cos, inf, nan, pi, sin
from operator import attrgetter
from typing import ClassVar

import msgspec
import numpy as np

from streamer.core.quality import Quality
from streamer.core.signals import SIGNALS, Reading
from streamer.engine.accumulators import SlotAccumulator, SlotBuilder, Stream
from streamer.engine.cadence import GRACE_PERIOD_S, STEADY_TOLERANCE, Cadence, ClosingRule, add_source
from streamer.engine.deadlines import DeadlineQueue
from streamer.engine.future_buffer import MAX_CLOCK_SKEW_S, FutureReadingBuffer
from streamer.engine.slots import (
    CLOSED,
    COUNTED_BIT,
    LATE,
    STATE_SIGNALS,
    TAIL_FRACTIONS,
    Slots,
    get_boundary_tolerance,
)
from streamer.engine.state import StateMismatchError, check_shapes
from streamer.engine.types import Array, State
from streamer.engine.validation import ICED, STUCK, Sensor, check_value

MAX_READINGS_PER_SECOND, MAX_READINGS_PER_SLOT = 100, 100_000  # per stream, by its own timestamps
MAX_BUFFERED_READINGS = 100_000  # with future timestamps, per group
MAX_OPEN_SLOTS = 128  # per stream
MIN_BACKLOG_AGE_S, BACKLOG_AGE_RATIO = 60, 0.1  # the longer of these is the error that an arrival time may have
DELAY_CHANGE_S = 1.0  # a larger change of a source's delay moves its slot's deadline

# Plain integers, because arithmetic on enum members would dominate the cost of a reading.
DUPLICATE, RETAINED, CLOCK = int(Quality.DUPLICATE), int(Quality.RETAINED), int(Quality.CLOCK)

RADIANS_PER_DEGREE = pi / 180
_EMPTY_AGGREGATE = (0, 0.0, 0.0)


class Resampler:
    """Assigns each asset a row, and turns its readings into slots.

    A reading's slot depends on its timestamp alone. A slot closes when `ClosingRule` expects no more readings for it.
    A reading for a closed slot becomes a LATE record, which the store merges and deduplicates.
    """

    state_version: ClassVar[int] = 2

    def __init__(self, signals: tuple[str, ...], step: float, max_streams: int = 2**31) -> None:
        self.signals, self.step, self.max_streams = signals, float(step), max_streams
        self.assets: list[str] = []
        self.rows: dict[str, int] = {}
        self.accepted = 0
        self.rejected: Counter[int] = Counter()  # by `Quality` flag
        self.last_rejected: dict[int, Reading] = {}
        self._streams: list[Stream] = []
        # Per signal: (mask bit, is an angle, is a state).
        self._signal_traits = {
            name: (1 << index, SIGNALS[name].angle, name in STATE_SIGNALS) for index, name in enumerate(signals)
        }
        self._max_slot_readings = min(MAX_READINGS_PER_SECOND * step, MAX_READINGS_PER_SLOT)
        self._tolerance_s, self._skew_tolerance_s = get_boundary_tolerance(step), step + MAX_CLOCK_SKEW_S
        state_signal_mask = sum(bit for bit, _, is_state in self._signal_traits.values() if is_state)
        self._tail_lengths_s = [*(step * fraction for fraction in TAIL_FRACTIONS), -inf]
        self._closing_rule = ClosingRule(step, self._tolerance_s, state_signal_mask)
        self._builder, self._deadlines = SlotBuilder(signals, step), DeadlineQueue()

    def add_readings(self, readings: Iterable[Reading], arrival: float | None = None, delivery_flag: int = 0) -> None:
        """Add readings that arrived at `arrival`, or each at its own timestamp if that is None.

        `delivery_flag` is RETAINED for a broker's retained messages, and CLOCK for its backlog, whose arrival time
        is no estimate of the measurement time.
        """
        tolerance = self._skew_tolerance_s
        for reading in readings:
            row = self.rows.get(reading.asset)
            if row is None and (row := self._register_new_asset(reading)) is None:
                continue
            stream, time = self._streams[row], reading.time
            if arrival is None:
                self._add_reading(row, stream, reading, time, is_live=False)
            elif delivery_flag and not self._is_time_known(stream, reading, arrival, delivery_flag):
                self._reject_reading(stream, reading, RETAINED)
            elif time > arrival + tolerance:
                self._add_future_reading(row, stream, reading, arrival)
            else:
                if stream.newest_time > arrival + tolerance and time < stream.newest_time - tolerance:
                    self._rewind_stream(row, stream)
                stream.future_buffer = None
                self._add_reading(row, stream, reading, arrival, True)

    def add_slots(self, assets: list[str], slots: Slots) -> None:
        """Add FILL or REPLACE records in time order, whose rows index `assets`. A stream's new slots become CLOSED."""
        rows, closed_slots = np.full((2, len(assets)), -1)
        for index, last_slot in dict(zip(slots.rows.tolist(), slots.slots.tolist(), strict=True)).items():
            reading = Reading(assets[index], last_slot * self.step, {})
            if (row := self.rows.get(reading.asset)) is None and (row := self._register_new_asset(reading)) is None:
                continue
            stream = self._streams[row]
            self._close_slots_before(row, stream, last_slot + 1)
            if stream.open_slots and stream.deadline == inf:
                self._set_deadline(row, stream, stream.open_slots[0].slot * self.step + GRACE_PERIOD_S)
            stream.newest_arrival = max(stream.newest_arrival, reading.time)
            rows[index], closed_slots[index] = row, stream.closed_slot
        modes = np.where(slots.slots > closed_slots[slots.rows], CLOSED, slots.modes)
        slots = slots._replace(rows=rows[slots.rows], modes=modes).select(rows[slots.rows] >= 0)
        if len(slots.rows):
            self.accepted += int(slots.readings.sum())
            self.resume_after(slots)
            self._builder.add_records(slots)

    def close_timed_out_slots(self, now: float) -> bool:
        """Close the slots whose deadline is at or before `now`. Return whether any closed."""
        has_closed = False
        for row in self._deadlines.pop_due_rows(now):
            stream = self._streams[row]
            if stream.deadline > now:
                self._deadlines.add_deadline(row, stream.deadline)
                continue
            if now - stream.newest_arrival > self.step + 2 * GRACE_PERIOD_S:
                stream.quality |= Quality.STALE.value
            self._close_oldest_slot(row, stream)
            self._close_complete_slots(row, stream, now)
            has_closed = True
        return has_closed

    def close_all_slots(self) -> None:
        for row, stream in enumerate(self._streams):
            self._close_slots_before(row, stream, inf)

    def drain_slots(self) -> Slots | None:
        """Return the CLOSED and LATE records since the last call, or None if there are none."""
        return self._builder.drain_slots()

    def register_assets(self, names: Iterable[str]) -> None:
        """Assign a row to each asset that has none."""
        for asset in names:
            if asset not in self.rows:
                self.rows[asset] = len(self.assets)
                self.assets.append(asset)
                self._streams.append(Stream())

    def reset_rows(self, rows: Array) -> None:
        """Discard the state of `rows`, with their open slots. Their assets stay registered."""
        for row in rows.tolist():
            self._streams[row] = Stream()

    def restart_streams(self, rows: Array) -> None:
        """Close the open slots of `rows`, and discard all but their position, so that old readings stay late."""
        for row in rows.tolist():
            self._close_slots_before(row, previous := self._streams[row], inf)
            self._streams[row] = Stream(closed_slot=previous.closed_slot, newest_time=previous.newest_time)

    def rename_row(self, row: int, name: str) -> None:
        if self.rows.setdefault(name, row) != row:
            raise ValueError(f"asset {name!r} already has row {self.rows[name]}")
        if name != self.assets[row]:
            del self.rows[self.assets[row]]
            self.assets[row] = name

    def resume_after(self, slots: Slots) -> None:
        """Treat `slots`, which come from stored history, as closed, so that readings for them are late."""
        for row, slot in dict(zip(slots.rows.tolist(), slots.slots.tolist(), strict=True)).items():
            stream = self._streams[row]
            if slot > stream.closed_slot:
                stream.closed_slot, stream.closed_signal_masks = slot, {}
                stream.newest_time = max(stream.newest_time, slot * self.step)

    def get_next_deadline(self) -> float:
        """Return a lower bound on the next time at which a slot times out, or inf if none can."""
        return self._deadlines.get_earliest_deadline()

    def get_newest_time(self, asset: str) -> float:
        """Return the newest timestamp received from `asset`, or -1 if there is none."""
        return self._streams[self.rows[asset]].newest_time if asset in self.rows else -1

    def get_newest_arrival(self, row: int) -> float:
        """Return the host time at which the newest timestamp of `row` arrived, or -1 if there is none."""
        return self._streams[row].newest_arrival

    def export_state(self) -> State:
        return {"msgpack": np.frombuffer(msgspec.msgpack.encode((self.assets, self._streams)), np.uint8)}

    def restore_state(self, state: State) -> None:
        check_shapes(state, {"msgpack": (None,)})
        try:
            assets, streams = msgspec.msgpack.decode(state["msgpack"].tobytes(), type=tuple[list[str], list[Stream]])
        except msgspec.DecodeError as error:
            raise StateMismatchError(f"cannot decode the resampler's state: {error}") from error
        self.assets[:] = assets  # the engine shares this list
        self.rows = {asset: row for row, asset in enumerate(assets)}
        self._streams, self._deadlines = streams, DeadlineQueue()
        for row, stream in enumerate(streams):
            self._deadlines.add_deadline(row, stream.deadline)

    def _register_new_asset(self, reading: Reading) -> int | None:
        """Return a new row for the reading's asset, or reject the reading if `max_streams` is reached."""
        if len(self.assets) >= self.max_streams:
            self._reject_reading(Stream(), reading, Quality.STREAMS.value)
            return None
        self.register_assets([reading.asset])
        return self.rows[reading.asset]

    def _reject_reading(self, stream: Stream, reading: Reading, reason: int) -> None:
        stream.quality |= reason
        self.rejected[reason] += 1
        self.last_rejected[reason] = reading

    # Clocks

    def _is_time_known(self, stream: Stream, reading: Reading, arrival: float, delivery_flag: int) -> bool:
        """Return whether a reading that the broker has kept can be assigned to a slot."""
        if delivery_flag == RETAINED:
            return reading.stamped and reading.time > stream.newest_time
        if reading.stamped:
            return True
        if stream.newest_arrival < 0:  # nothing bounds its age, and a stream's first slot is never acted on
            stream.quality |= CLOCK
            return True
        # It was measured after the stream's previous reading, and at most one interval later.
        interval_s = max((cadence.interval_s for cadence in stream.cadences.values()), default=0)
        max_age_s = max(MIN_BACKLOG_AGE_S, BACKLOG_AGE_RATIO * self.step)
        return arrival - stream.newest_arrival <= min(interval_s, self.step) + max_age_s

    def _rewind_stream(self, row: int, stream: Stream) -> None:
        """Let a stream continue at an earlier time, after its clock or the host's was set back."""
        self._close_slots_before(row, stream, inf)
        stream.closed_slot, stream.newest_time, stream.sensors, stream.cadences = -1, -1, {}, {}

    def _add_future_reading(self, row: int, stream: Stream, reading: Reading, now: float) -> None:
        """Buffer a reading that is ahead of the host's clock until the skew is confirmed, then add it with CLOCK."""
        readings, tolerance = [reading], self._skew_tolerance_s
        expected_time = stream.newest_time + max(now - stream.newest_arrival, 0)
        is_skewed = stream.newest_time > min(stream.newest_arrival, now) + tolerance
        max_time = expected_time + (tolerance if is_skewed else GRACE_PERIOD_S)
        if stream.newest_time < 0 or reading.time > max_time:
            buffer = stream.future_buffer = stream.future_buffer or FutureReadingBuffer(now)
            buffer.add_reading(reading, now, capacity=MAX_BUFFERED_READINGS // len(self.assets))
            if not buffer.is_skew_confirmed(now, stream.newest_time, tolerance):
                self._reject_reading(stream, reading, Quality.FUTURE.value)
                return
            readings, stream.future_buffer = buffer.readings, None
        for confirmed in readings:
            stream.quality |= CLOCK
            self._add_reading(row, stream, confirmed, now, is_live=False)

    # Averaging

    def _add_reading(self, row: int, stream: Stream, reading: Reading, now: float, is_live: bool) -> None:
        """Add one reading to its slot. This is the hot path, so it makes few calls.

        `is_live` is true if `now` is a host time that the reading's timestamp agrees with.
        """
        time, open_slots, step = reading.time, stream.open_slots, self.step
        slot = ceil((time - self._tolerance_s) / step)
        if slot <= stream.closed_slot:
            if reading.stamped:
                return self._add_late_reading(row, stream, reading, slot, now)
            slot = stream.closed_slot + 1  # a reading that is timed by its arrival cannot be late
        remaining_s = slot * step - time
        may_close = not open_slots or (target := open_slots[-1]).slot != slot or target is not open_slots[0]
        if may_close:
            target = _find_or_open_slot(stream, slot)
        if target.signal_masks:
            if target.reading_count >= self._max_slot_readings or len(target.signal_masks) >= self._max_slot_readings:
                return self._reject_reading(stream, reading, Quality.RATE.value)
            while remaining_s < self._tail_lengths_s[len(target.heads)] and target.aggregates:
                target.heads += (target.aggregates.copy(),)
        source_mask = self._aggregate_reading(stream, stream.sensors, target, reading, remaining_s)

        if (cadence := stream.cadences.get(source_mask)) is None:
            if source_mask:
                add_source(stream.cadences, source_mask, time, now, step)
            may_close = True
        elif time - now > GRACE_PERIOD_S and is_live and _is_first_jump_ahead(cadence, time, now):
            return self._close_complete_slots(row, stream, now)
        elif _update_cadence(cadence, time, now) or cadence.interval_s > remaining_s:
            may_close = True
        if time > stream.newest_time:
            stream.newest_time, stream.newest_arrival = time, now
        if not may_close:
            return None
        # A file's slot has no reason to close before its end, and another reading may follow.
        if is_live or len(open_slots) > 1 or remaining_s <= 0 or now != time:
            self._close_complete_slots(row, stream, now)
        elif stream.deadline == inf:
            self._set_deadline(row, stream, slot * step + GRACE_PERIOD_S)
        return None

    def _add_late_reading(self, row: int, stream: Stream, reading: Reading, slot: int, now: float) -> None:
        """Emit a LATE record. Only a duplicate in the newest closed slot is recognised here."""
        if stream.late_sensors is None:
            stream.late_sensors = {}
        time, record = reading.time, SlotAccumulator(slot, {}, {})
        known_mask = stream.closed_signal_masks.get(time, 0) & ~COUNTED_BIT
        record.signal_masks[time] = known_mask
        lag_s = slot * self.step - time
        if not (source_mask := self._aggregate_reading(stream, stream.late_sensors, record, reading, lag_s)):
            return
        record.signal_masks[time] &= ~known_mask
        self._builder.add_slot(row, record, stream.quality & CLOCK, LATE)
        self._reject_reading(stream, reading, Quality.LATE.value)
        if cadence := stream.cadences.get(source_mask):
            _update_cadence(cadence, time, now)
        else:
            add_source(stream.cadences, source_mask, time, now, self.step)

    def _aggregate_reading(
        self, stream: Stream, sensors: dict[str, Sensor], target: SlotAccumulator, reading: Reading, lag_s: float
    ) -> int:
        """Validate the reading's values and add them to `target`. Return the mask of those that are not duplicates.

        Several messages may share a timestamp, each with some of the signals.
        """
        time, values = reading.time, reading.values
        traits, aggregates = self._signal_traits, target.aggregates
        if "vane_angle" in values and "wind_direction" not in values:
            values = values | {"wind_direction": _derive_wind_direction(values, sensors)}
        previous_mask = target.signal_masks.get(time, 0) if reading.stamped else 0
        new_mask, is_accepted = 0, False
        for name, value in values.items():
            if (signal_traits := traits.get(name)) is None:
                continue
            bit, is_angle, is_state = signal_traits
            if previous_mask & bit:
                stream.quality |= DUPLICATE
                continue
            new_mask |= bit
            if reason := check_value(sensors, name, value, time, reading.held):
                self._reject_reading(stream, reading, reason)
                if reason not in (STUCK, ICED):
                    continue
                target.stuck_signal_mask |= bit
            is_accepted = True
            if is_state:
                count, _, state_time = aggregates.get(name, _EMPTY_AGGREGATE)
                if not count or time >= state_time:
                    aggregates[name] = (1, value, time)
            elif is_angle:
                count, sine_sum, cosine_sum = aggregates.get(name, _EMPTY_AGGREGATE)
                angle = value * RADIANS_PER_DEGREE
                aggregates[name] = (count + 1, sine_sum + sin(angle), cosine_sum + cos(angle))
            else:
                count, total, _ = aggregates.get(name, _EMPTY_AGGREGATE)
                aggregates[name] = (count + 1, total + value, 0)

        if not is_accepted:
            target.signal_masks[time] = previous_mask | new_mask
            if previous_mask and not new_mask:
                self._reject_reading(stream, reading, DUPLICATE)
            return new_mask
        target.signal_masks[time] = previous_mask | new_mask | COUNTED_BIT
        self.accepted += 1
        if not previous_mask & COUNTED_BIT:
            target.reading_count += 1
            target.lag_sum_s += lag_s
        return new_mask

    # Closing

    def _close_complete_slots(self, row: int, stream: Stream, now: float) -> None:
        """Close the slots that are complete or have timed out, oldest first, and set the deadline of the next."""
        open_slots = stream.open_slots
        while open_slots:
            deadline = self._closing_rule.compute_deadline(stream.cadences, open_slots[0].slot, now)
            if deadline > now and len(open_slots) <= MAX_OPEN_SLOTS:
                self._set_deadline(row, stream, deadline)
                return
            self._close_oldest_slot(row, stream)

    def _set_deadline(self, row: int, stream: Stream, deadline: float) -> None:
        stream.deadline = deadline
        self._deadlines.add_deadline(row, deadline)

    def _close_slots_before(self, row: int, stream: Stream, end_slot: float) -> None:
        while stream.open_slots and stream.open_slots[0].slot < end_slot:
            self._close_oldest_slot(row, stream)

    def _close_oldest_slot(self, row: int, stream: Stream) -> None:
        closed = stream.open_slots.pop(0)
        self._builder.add_slot(row, closed, stream.quality, CLOSED)
        if stream.late_sensors is not None and not stream.quality & Quality.LATE.value:
            stream.late_sensors = None
        stream.closed_slot, stream.closed_signal_masks = closed.slot, closed.signal_masks
        stream.quality, stream.deadline = stream.quality & CLOCK if stream.open_slots else 0, inf


def _find_or_open_slot(stream: Stream, slot: int) -> SlotAccumulator:
    open_slots = stream.open_slots
    for target in open_slots:
        if target.slot == slot:
            return target
    target = SlotAccumulator(slot, {}, {})
    if open_slots:
        insort(open_slots, target, key=attrgetter("slot"))
    else:
        open_slots.append(target)
    if len(stream.closed_signal_masks) > 1:  # two slots of timestamps would double a fast sensor's memory
        stream.closed_signal_masks = {}
    return target


def _update_cadence(cadence: Cadence, time: float, arrival: float) -> bool:
    """Learn from a reading of the source. Return whether its delay has changed."""
    interval_s = time - cadence.newest_time
    if interval_s <= 0:
        return False
    is_steady = abs(interval_s - cadence.interval_s) < STEADY_TOLERANCE * cadence.interval_s
    cadence.steady_count = cadence.steady_count + 1 if is_steady else 0
    cadence.newest_time, cadence.interval_s = time, interval_s
    if arrival == cadence.newest_arrival:
        return False
    cadence.previous_delay_s, cadence.delay_s = cadence.delay_s, arrival - time
    cadence.newest_arrival, cadence.has_jumped_ahead = arrival, False
    return abs(cadence.delay_s - cadence.previous_delay_s) >= DELAY_CHANGE_S


def _is_first_jump_ahead(cadence: Cadence, time: float, arrival: float) -> bool:
    """Return whether `time` may be one bad timestamp, which must not make the slots before it look complete."""
    if cadence.has_jumped_ahead or time - arrival <= cadence.newest_time - cadence.newest_arrival + GRACE_PERIOD_S:
        return False
    cadence.has_jumped_ahead = True
    return True


def _derive_wind_direction(values: dict[str, float], sensors: dict[str, Sensor]) -> float:
    """Return the vane angle plus the newest nacelle position, in degrees, or NaN if either is invalid."""
    last_position = sensors["nacelle_position"].value if "nacelle_position" in sensors else nan
    position, vane_angle = values.get("nacelle_position", last_position), values["vane_angle"]
    is_valid = SIGNALS["vane_angle"].low <= vane_angle <= SIGNALS["vane_angle"].high and 0 <= position <= 360
    return (position + vane_angle) % 360 if is_valid else nan
