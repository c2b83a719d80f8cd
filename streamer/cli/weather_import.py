"""The option --weather of `streamer import`."""

from collections import deque
from collections.abc import Collection
from pathlib import Path

from streamer.config.groups import GroupSettings
from streamer.core.errors import UserError
from streamer.core.weather import ALL_ASSETS, WeatherRun
from streamer.engine.slot_encoding import pack_slots
from streamer.engine.slots import Slots
from streamer.pipeline.events import JournalEvent, SlotsImported, WeatherReceived
lazy from streamer.inputs.advance.files import read_weather_file


def read_weather_runs(path: Path, group: GroupSettings, assets: Collection[str]) -> deque[WeatherRun]:
    """Return the runs that serve `assets`, in order of issue."""
    if group.weather.topic is None:
        raise UserError("the group does not use weather; add weather.topic to it")
    sites = [site.name for site in group.site_config.sites if any(map(site.has_member, assets))]
    locations = {ALL_ASSETS, *assets, *sites}
    runs = deque(run for run in read_weather_file(path, group.weather_height_m) if run.location in locations)
    if not runs:
        raise UserError(f"{path} has no run for {min(assets)}; check its column asset, or leave that empty")
    return runs


def merge_events(assets: list[str], slots: Slots, step: float, runs: deque[WeatherRun]) -> list[JournalEvent]:
    """Return `slots`, which are in time order, with the runs issued up to their end. Those leave `runs`."""
    events: list[JournalEvent] = []
    start, slot_ends = 0, slots.slots * step
    while runs and runs[0].issued <= slot_ends[-1]:
        run = runs.popleft()
        if (end := int(slot_ends.searchsorted(run.issued))) > start:
            events.append(SlotsImported(assets, pack_slots(slots.select(slice(start, end)))))
            start = end
        events.append(WeatherReceived(None, run))
    return [*events, SlotsImported(assets, pack_slots(slots.select(slice(start, None))))]
