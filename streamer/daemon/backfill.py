"""Applies a large batch of readings in pieces, between which the event loop serves the live streams."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

from streamer.core.signals import Reading
from streamer.engine.resampler import Resampler
from streamer.pipeline.events import Event, ReadingsReceived
from streamer.storage.writer import Callback

MAX_LIVE_READINGS = 8  # per asset in one batch; an asset with more is backfilling
MIN_BACKFILL_READINGS = 300  # a batch with fewer readings of such assets is applied at once
FINAL_READING_COUNT = 3  # each asset's last readings are applied together, and give its only forecast
MAX_QUEUED_READINGS = 200_000  # beyond this, the daemon stops reading from the broker until the queue is shorter
PIECE_DURATION_S = 0.05
TURN_READING_COUNT = 32  # consecutive readings of one asset, before the next asset has its turn
MIN_PIECE_SIZE, MAX_PIECE_SIZE = 64, 5000  # readings


@dataclass(slots=True)
class _Backfill:
    group_name: str
    delivery_flag: int
    readings: deque[Reading]
    is_partial: bool
    ordered_assets: list[str]  # their later readings wait for this backfill, which would otherwise become late


class BackfillQueue:
    def __init__(self) -> None:
        self.reading_count = 0
        self._entries: deque[_Backfill | Callback] = deque()
        self._ordered_counts: Counter[tuple[str, str]] = Counter()  # by group name and asset
        self._piece_size = MIN_PIECE_SIZE

    def __bool__(self) -> bool:
        return bool(self._entries)

    def defer_readings(self, group_name: str, events: Sequence[Event], resampler: Resampler) -> bool:
        """Move the readings that must wait from `events` into the queue. Return whether there were any."""
        previous_count = self.reading_count
        for event in events:
            if isinstance(event, ReadingsReceived) and (self._entries or len(event.readings) >= MIN_BACKFILL_READINGS):
                self._defer_event(group_name, event, resampler)
        return self.reading_count > previous_count

    def add_callback(self, callback: Callback) -> None:
        """Make `take_piece` return `callback` after the readings that are now queued."""
        self._entries.append(callback)

    def take_piece(self, now: float) -> tuple[str, ReadingsReceived] | Callback:
        """Remove and return the next readings, with their group's name, or the next callback."""
        backfill = self._entries[0]
        if not isinstance(backfill, _Backfill):
            self._entries.popleft()
            return backfill
        readings = [backfill.readings.popleft() for _ in range(min(self._piece_size, len(backfill.readings)))]
        self.reading_count -= len(readings)
        if not backfill.readings:
            self._entries.popleft()
            self._ordered_counts -= Counter((backfill.group_name, asset) for asset in backfill.ordered_assets)
        return backfill.group_name, ReadingsReceived(now, backfill.delivery_flag, readings, [], backfill.is_partial)

    def adapt_piece_size(self, reading_count: int, duration_s: float) -> None:
        """Aim for PIECE_DURATION_S, given that `reading_count` readings took `duration_s`."""
        size = min(reading_count * PIECE_DURATION_S / max(duration_s, 1e-6), 2 * self._piece_size)
        self._piece_size = int(min(max(size, MIN_PIECE_SIZE), MAX_PIECE_SIZE))

    def _defer_event(self, group_name: str, event: ReadingsReceived, resampler: Resampler) -> None:
        counts = Counter(reading.asset for reading in event.readings if reading.stamped)
        assets = {asset for asset, count in counts.items() if count > MAX_LIVE_READINGS}
        if sum(counts[asset] for asset in assets) < MIN_BACKFILL_READINGS:
            assets.clear()
        assets.update(asset for asset in counts if (group_name, asset) in self._ordered_counts)
        if not assets:
            return
        immediate, leading, final = list[Reading](), deque[Reading](), deque[Reading]()
        for reading in event.readings:
            if not (reading.stamped and reading.asset in assets):
                immediate.append(reading)
                continue
            counts[reading.asset] -= 1
            (final if counts[reading.asset] < FINAL_READING_COUNT else leading).append(reading)
        event.readings = immediate
        ordered = list({reading.asset for reading in final if reading.time > resampler.get_newest_time(reading.asset)})
        self._ordered_counts.update((group_name, asset) for asset in ordered)
        if leading:
            self._entries.append(_Backfill(group_name, event.delivery_flag, _interleave_assets(leading), True, []))
        self._entries.append(_Backfill(group_name, event.delivery_flag, final, False, ordered))
        self.reading_count += len(leading) + len(final)


def _interleave_assets(readings: Iterable[Reading]) -> deque[Reading]:
    """Keep each asset's order, but spread it over the pieces, because the engine is fast only on many streams."""
    counts = Counter[str]()
    turns: defaultdict[int, list[Reading]] = defaultdict(list)
    for reading in readings:
        turns[counts[reading.asset] // TURN_READING_COUNT].append(reading)
        counts[reading.asset] += 1
    return deque(chain.from_iterable(turns.values()))
