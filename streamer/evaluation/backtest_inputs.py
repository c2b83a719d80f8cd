"""Puts a backtest's readings and weather runs in the order in which a daemon would receive them."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import numpy as np

from streamer.core.weather import WeatherRun
from streamer.inputs.files.reader import Table
from streamer.pipeline.events import Event, ReadingsReceived, WeatherReceived


def iter_event_batches(
    tables: Mapping[str, Table], weather_runs: Sequence[WeatherRun], step: float, batch_slots: int
) -> Iterator[list[Event]]:
    """Yield the events of each `batch_slots` slots. A run precedes the readings of the first origin that may see it."""
    runs = deque(sorted(weather_runs, key=lambda run: run.issued))
    slots = {asset: np.ceil(table.times / step) for asset, table in tables.items()}
    readings = {asset: table.iter_readings(asset) for asset, table in tables.items()}
    reading_slots = np.unique(np.concatenate(list(slots.values())))
    run_counts = np.searchsorted([run.issued for run in runs], reading_slots * step, "right")
    begins_batch = np.diff(reading_slots // batch_slots, prepend=-np.inf) > 0
    new_run_counts = np.diff(run_counts, prepend=0)
    starts = np.flatnonzero(begins_batch | (new_run_counts > 0))
    reading_counts = {
        asset: np.diff(np.searchsorted(asset_slots, reading_slots[starts]), append=len(asset_slots))
        for asset, asset_slots in slots.items()
    }

    events: list[Event] = []
    for index, start in enumerate(starts.tolist()):
        if events and begins_batch[start]:
            yield events
            events = []
        events += [WeatherReceived(None, runs.popleft()) for _ in range(new_run_counts[start])]
        segment = [reading for asset in tables for reading in islice(readings[asset], reading_counts[asset][index])]
        events.append(ReadingsReceived(None, 0, segment))
    yield events
