"""Gives the rows of idle assets to new ones, once a group has `max_streams`."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from streamer.core.times import DAY
from streamer.engine.engine import Engine
from streamer.pipeline.events import AssetRenamed, AssetsReset, Event, ReadingsReceived

MIN_IDLE_S = DAY  # so that a communication outage does not cost a real asset its learned state
RESCAN_INTERVAL_S = 10.0  # a flood of new names must not cause a scan of every stream for each batch


class Eviction(NamedTuple):
    """Apply `reset` and record its outputs first, because its slots still belong to the idle assets."""

    reset: AssetsReset
    renames: list[AssetRenamed]


class EvictionPlanner:
    def __init__(self) -> None:
        self._failed_scan_time = -math.inf

    def plan_eviction(self, engine: Engine, events: Sequence[Event]) -> Eviction | None:
        """Return the changes that make room for the new assets in `events`, if any are needed and possible."""
        resampler = engine.resampler
        live_events = [event for event in events if isinstance(event, ReadingsReceived) and event.arrival is not None]
        free_row_count = max(resampler.max_streams - len(resampler.assets), 0)
        if sum(len(event.readings) for event in live_events) <= free_row_count:
            return None
        now = max(event.arrival or 0.0 for event in live_events)
        senders = dict.fromkeys(reading.asset for event in live_events for reading in event.readings)
        new_names = [name for name in senders if name not in resampler.rows][free_row_count:]
        if not new_names or abs(now - self._failed_scan_time) < RESCAN_INTERVAL_S:
            return None
        protected_names = senders.keys() | {site.total_name for site in engine.site_config.sites}
        idle_rows = sorted(
            (arrival, row)
            for row, name in enumerate(resampler.assets)
            if (arrival := resampler.get_newest_arrival(row)) < now - MIN_IDLE_S and name not in protected_names
        )
        renames = [
            AssetRenamed(row, resampler.assets[row], new_name, is_same_asset=False)
            for (_, row), new_name in zip(idle_rows, new_names, strict=False)
        ]
        if not renames:
            self._failed_scan_time = now
            return None
        return Eviction(AssetsReset(now, [rename.name for rename in renames], is_retired=True), renames)
