"""Carries a group's history over to a longer step."""

import logging
import math
import sqlite3
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import safetensors.numpy

from streamer.core.signals import Reading
from streamer.core.times import format_duration
from streamer.engine.slots import Slots
from streamer.pipeline.events import AdvisorUpdated, JournalEvent, ReadingsReceived
from streamer.pipeline.pipeline import Pipeline, PipelineSpec
from streamer.storage import history, series
from streamer.storage.recovery import recover_pipeline
from streamer.storage.series import StoredSeries

log = logging.getLogger(__name__)

MAX_CARRIED_SLOTS = 2_000_000  # the newest; more would keep a reload from serving for over half a minute


def iter_carried_events(db: sqlite3.Connection, pipeline: Pipeline) -> Iterator[JournalEvent]:
    """Yield the events that give a new series its predecessor's history. Apply each to `pipeline` before the next."""
    spec = pipeline.spec
    candidates = [stored for stored in series.list_series(db) if stored.name == spec.name]
    if (source := series.find_resampling_source(candidates, spec.settings.kind, spec.settings.step)) is None:
        return
    log.info("group %s: resampling its history from a step of %s", spec.name, format_duration(source.step))
    assets = series.list_assets(db, source.id)
    max_slots = MAX_CARRIED_SLOTS / max(1, math.ceil(len(assets) / history.SHARD_SIZE))
    total_names = {site.total_name for site in spec.site_config.sites}
    for stored in map(history.deduplicate_slots, history.iter_shards(db, source.id, max_slots=max_slots)):
        readings = _to_readings(stored.select(np.argsort(stored.slots, kind="stable")), source, assets)
        yield ReadingsReceived(None, 0, [reading for reading in readings if reading.asset not in total_names])
    yield from _iter_advisor_updates(db, source, spec, pipeline.engine.resampler.rows)


def _to_readings(slots: Slots, source: StoredSeries, assets: list[str]) -> Iterator[Reading]:
    """Each old slot becomes one reading, at the mean time of its own readings."""
    times = slots.slots * source.step - slots.lags
    for asset_id, time, row in zip(
        slots.rows.tolist(), times.tolist(), slots.mask_stuck_values().tolist(), strict=True
    ):
        if values := {name: value for name, value in zip(source.signals, row, strict=True) if not math.isnan(value)}:
            yield Reading(assets[asset_id], time, values)


def _iter_advisor_updates(
    db: sqlite3.Connection, source: StoredSeries, spec: PipelineSpec, new_rows: dict[str, int]
) -> Iterator[AdvisorUpdated]:
    """Cable twist and basin level belong to the machine, whatever the step."""
    old_settings = spec.settings.model_copy(update={"step": source.step})
    old = recover_pipeline(db, source.id, replace(spec, settings=old_settings, load_network=lambda _: None)).pipeline
    rows = {row: new_rows[asset] for row, asset in enumerate(old.engine.assets) if asset in new_rows}
    for name, table in old.advisor.tables.items() if old.advisor and rows else ():
        yield AdvisorUpdated(name, list(rows.values()), safetensors.numpy.save(table.export_rows(np.array(list(rows)))))
