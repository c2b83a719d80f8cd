"""Finds the tidal plants whose `mean_sea_level_m` contradicts their stored or received sea levels."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from streamer.advice.sluice.advisor import SluiceAdvisor
from streamer.advice.sluice.datum import find_datum_error, find_reading_datum_error
from streamer.advice.sluice.plant import Plant
from streamer.config.groups import GroupSettings
from streamer.config.settings import Settings
from streamer.core.per_asset import PerAsset
from streamer.core.signals import Reading
from streamer.pipeline.pipeline import Pipeline, PipelineSpec
from streamer.storage import database, series
from streamer.storage.stored_pipeline import read_pipeline


def iter_stored_datum_errors(settings: Settings) -> Iterator[str]:
    if not database.has_current_store(settings.state.dir):
        return
    with database.open_store(settings.state.dir) as db:
        stored_keys = {(one.name, one.kind, one.step) for one in series.list_series(db)}
        for name, group in settings.groups.items():
            plants = _read_group_plants(group)
            if (name, group.kind, group.step) not in stored_keys or not any(plants.list_values()):
                continue
            engine = read_pipeline(db, name, settings).engine
            for row in engine.get_started_rows().tolist():
                plant = plants.get_value(asset := engine.assets[row])
                if plant and (error := find_datum_error(plant, engine.recompute_forecasts(np.array([row])), 0)):
                    yield f"group {name}, asset {asset!r}: {error}"


def iter_received_datum_errors(name: str, group: GroupSettings, readings: Iterable[Reading]) -> Iterator[str]:
    """`readings` must each have a valid level."""
    samples, plants = defaultdict(list), _read_group_plants(group)
    for reading in readings:
        samples[reading.asset].append((reading.time, reading.values["level"]))
    for asset, pairs in samples.items():
        if (plant := plants.get_value(asset)) and (error := find_reading_datum_error(plant, *np.transpose(pairs))):
            yield f"group {name}, asset {asset!r}: {error}"


def _read_group_plants(group: GroupSettings) -> PerAsset[Plant | None]:
    advisor = Pipeline(PipelineSpec("", group, lambda _: None)).advisor
    return advisor.plants if isinstance(advisor, SluiceAdvisor) else PerAsset(None)
